"""Which clusters, columns and features the page has room for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...model import Model
from ..cells import scaled_total
from ..measuring import Outline, largest_clusters
from ..records import Cluster
from ..summary import Summary

MOST_COLUMNS = 1000
TELLING_COLUMNS = 50
"""What is shown of a table with more than `MOST_COLUMNS`."""

_MOST_CELLS = 10_000
_LIKELY_CELLS = 2500
"""About what fits. A summary that was cut starts from this, since each try at a page takes a second."""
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
    """Most telling first, like the features. Vectors are not among them."""
    features: list[str]
    sources: list[tuple[str, list[str]]]
    """Each column with its features, largest WCSS first. A feature that mixes columns stands for itself."""

    @staticmethod
    def of(summary: Summary, model: Model) -> "View":
        largest = largest_clusters(np.array([each.weight for each in summary.clusters]))
        clusters = [
            Shown(summary.clusters[place], place, _COLORS[turn % len(_COLORS)], _SHAPES[turn % len(_SHAPES)])
            for turn, place in enumerate(largest)
        ]
        room = (_LIKELY_CELLS if summary.cut else _MOST_CELLS) // len(clusters)
        room = min(room, TELLING_COLUMNS) if len(summary.columns) > MOST_COLUMNS else room
        first = clusters[0].cluster
        within = {name: scaled_total(summary.clusters, summary.cut, [name]) for name in first.scaled.wcss}
        features = sorted(within, key=lambda name: within[name] - (summary.population.scaled.wcss[name] or 0.0))
        sources = [(name, own) for name, own in Outline(model).sources.items() if own[0] in within]
        sources.sort(key=lambda each: -scaled_total(summary.clusters, summary.cut, each[1]))
        columns = [name for name in summary.separation if name in first.profile]
        return View(clusters, columns[:room], features[:room], sources[:room])

    def halved(self) -> "View | None":
        room = max(len(self.columns), len(self.features)) // 2
        return View(self.clusters, self.columns[:room], self.features[:room], self.sources[:room]) if room else None

    def halvings(self) -> Iterator["View"]:
        """This view, and ever smaller ones."""
        view: View | None = self
        while view:
            yield view
            view = view.halved()
