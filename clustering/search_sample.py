"""A weighted sample in feature space, with the measurements and descents that a search needs."""

import threading
from dataclasses import dataclass

import numpy as np

from ..engine import Floats, PackedSample, Positions, own_squares
from ..engine.sums import Sums
from .datasets import array_dataset
from .lloyd import Lloyd
from .sampling import Sample, merge_repeats
from .settings import Settings
from .space import Space

_ROUGH_STEPS = 5
_MOST_SCATTER = 10
"""The most that the scatter of all rows counts for in stopping a descent, as a multiple of the cost."""
_HARTIGAN_ROWS_PER_CLUSTER = 100
"""With more rows than this, one row hardly moves a mean, and Hartigan steps find nothing that Lloyd's miss."""


@dataclass(frozen=True, eq=False)
class Solution:
    centers: Floats
    positions: Positions
    totals: Floats
    """Each row's distance to its center, before any root."""
    cost: float
    iterations: int
    converged: bool


class SearchSample:
    """The distinct sampled rows that a search tries its centers on, as features. Threads may share one."""

    def __init__(self, sample: Sample, space: Space, settings: Settings) -> None:
        self.features, self.weights = merge_repeats(space.features(sample.values), sample.weights, settings.seed)
        self.sample, self.whole = sample, sample.whole
        self.space = Space.plain(space.width, space.distance)
        self._packed = PackedSample(
            self.features, self.weights, space.metric, space.distance == "cosine", settings.largest_k
        )
        scatter = self.within_squares(np.zeros(len(self.weights), np.int32), 1)
        self._tolerance = settings.tol / (float(self.weights.sum()) * space.width)
        self.least_shift = self._tolerance * scatter
        self._local = threading.local()
        self._max_iter = settings.max_iter

    def measure(self, centers: Floats, iterations: int = 0, converged: bool = False) -> Solution:
        """With the labels and distances that scoring gives."""
        positions, totals = self.space.finder(centers).nearest(self.features)
        return Solution(centers, positions, totals, self._total(totals), iterations, converged)

    def removal_costs(self, centers: Floats) -> Floats:
        """For each center, how much the cost would rise without it."""
        return self._packed.removal_costs(centers)

    def within_squares(self, positions: Positions, k: int) -> float:
        """The WCSS, about each cluster's mean."""
        return self._total(
            own_squares(self.features, Sums.of(self.features, positions, k, self.weights).mean(), positions)
        )

    def descend(self, centers: Floats, roughly: bool = False, cost: float | None = None) -> Solution:
        """To a local optimum, or `roughly`, only as near as is needed to judge the centers.

        `cost` is about where it will end. An outlier inflates the variance, and would otherwise stop it at once.
        """
        steps = min(self._max_iter, _ROUGH_STEPS) if roughly else self._max_iter
        if self.space.distance == "manhattan":
            if not hasattr(self._local, "lloyd"):
                self._local.lloyd = Lloyd(array_dataset(self.features, self.weights, 1), self.space, self.least_shift)
            outcome = self._local.lloyd.run(centers, steps)
            return self.measure(outcome.centers, outcome.iterations, outcome.converged)

        shift = self.least_shift if cost is None else min(self.least_shift, self._tolerance * _MOST_SCATTER * cost)
        hartigan = self.whole and not roughly and len(self.features) <= _HARTIGAN_ROWS_PER_CLUSTER * len(centers)
        centers, positions, steps_taken, converged = self._packed.descend(centers, steps, shift, hartigan)
        totals = own_squares(self.features, centers, positions)
        return Solution(centers, positions, totals, self._total(totals), steps_taken, converged)

    def _total(self, values: Floats) -> float:
        return float((values * self.weights).sum())
