"""Which clusters, columns and features the page has room for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...model import Model
from ..cells import within_scaled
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

    @staticmethod
    def of(summary: Summary, model: Model) -> "View":
        largest = sorted(range(model.k), key=lambda place: -summary.clusters[place].weight)[:MOST_CLUSTERS]
        clusters = [
            Shown(summary.clusters[place], place, _COLORS[turn % len(_COLORS)], _SHAPES[turn % len(_SHAPES)])
            for turn, place in enumerate(sorted(largest))
        ]
        room = TELLING_COLUMNS if len(summary.columns) > MOST_COLUMNS else _MOST_CELLS // len(clusters)
        between = {
            name: (total or 0.0) - within_scaled(summary.clusters, name)
            for name, total in summary.population.scaled.wcss.items()
        }
        features = sorted(between, key=lambda name: -between[name])
        return View(clusters, list(summary.separation)[:room], features[:room])

    def halved(self) -> "View | None":
        room = max(len(self.columns), len(self.features)) // 2
        return replace(self, columns=self.columns[:room], features=self.features[:room]) if room else None

    def halvings(self) -> Iterator["View"]:
        """This view, and ever smaller ones."""
        view: View | None = self
        while view:
            yield view
            view = view.halved()
