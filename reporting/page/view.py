"""Which clusters, columns and features the page has room for."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...model import Model
from ...model.graph import columns_by_step
from ..cells import within_scaled
from ..measuring import feature_names
from ..records import Cluster
from ..summary import Summary

MOST_CLUSTERS = 100
MOST_COLUMNS = 1000
TELLING_COLUMNS = 50
"""What is shown of a table with more than `MOST_COLUMNS`."""

_MOST_CELLS = 10_000
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#7f7f26")
"""Mostly Okabe and Ito's palette, which color-blind readers can tell apart."""
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "x")
"""One fewer than the colors, so that no pair repeats for 56 clusters."""


@dataclass(frozen=True)
class Shown:
    cluster: Cluster
    position: int
    color: str
    shape: str


@dataclass(frozen=True)
class View:
    clusters: list[Shown]
    """The largest, in the model's order."""
    columns: list[str]
    """Most telling first, like the features."""
    features: list[str]
    sources: list[tuple[str, list[str]]]
    """Each column with its features, largest WCSS first. A feature that mixes columns stands for itself."""

    @staticmethod
    def of(summary: Summary, model: Model) -> "View":
        largest = sorted(range(model.k), key=lambda place: -summary.clusters[place].weight)[:MOST_CLUSTERS]
        clusters = [
            Shown(summary.clusters[place], place, _COLORS[turn % len(_COLORS)], _SHAPES[turn % len(_SHAPES)])
            for turn, place in enumerate(sorted(largest))
        ]
        room = TELLING_COLUMNS if len(summary.columns) > MOST_COLUMNS else _MOST_CELLS // len(clusters)
        between = {
            name: (total or 0.0) - within_scaled(summary.clusters, [name])
            for name, total in summary.population.scaled.wcss.items()
        }
        features = sorted(between, key=lambda name: -between[name])
        sources = sorted(_features_by_column(model).items(), key=lambda each: -within_scaled(summary.clusters, each[1]))
        return View(clusters, list(summary.separation)[:room], features[:room], sources[:room])

    def halved(self) -> "View | None":
        room = max(len(self.columns), len(self.features)) // 2
        return View(self.clusters, self.columns[:room], self.features[:room], self.sources[:room]) if room else None

    def halvings(self) -> Iterator["View"]:
        """This view, and ever smaller ones."""
        view: View | None = self
        while view:
            yield view
            view = view.halved()


def _features_by_column(model: Model) -> dict[str, list[str]]:
    behind = columns_by_step(model.steps, past_lengths=True)
    found: dict[str, list[str]] = {}
    for name, feature in zip(feature_names(model), model.features, strict=True):
        columns = behind[feature.expression]
        found.setdefault(min(columns) if len(columns) == 1 else name, []).append(name)
    return found
