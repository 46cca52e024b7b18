"""The search for many clusters or in many columns, whose passes cost the same for any k (`engine/moves.py`).

It grows from one cluster by splitting the costliest, goes well past k, and drops the least useful. Swaps then do the
same again for as long as that pays. Its distances are approximate, so its centers are only a start for exact steps.
"""

import math
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from ..engine import Coder, Floats, RoughClusters, RoughRows, thread_count
from ..model import stage
from .sampling import SAMPLE_ROWS, Emphasis, Sampler
from .search import most_useful
from .settings import Settings
from .space import Space

COSTLY_WORK, _ROW_WORK = 2**25, 8
"""Rows × (features + 8) × centers. From here on, a full search takes seconds, and soon minutes."""

_ROWS_PER_CLUSTER, _QUICK_ROWS_PER_CLUSTER = 256, (64, 2048)
_MOST_VALUES = 2**26
_PILOT_ROWS = 256
_FIRST_ROWS, _FIRST_CLUSTERS = 4096, 8
"""So few clusters are grown on so few rows."""
_GROWTH = (0.125, 0.5)
"""The least and the usual share of the clusters that are split at once."""
_EXCESS = 0.3
_MOST_SWAPS, _MOST_SETTLING_PASSES = 12, 20
_GAIN_PER_CLUSTER, _MOST_GAIN = 2e-5, 0.01
"""The share of the WCSS that a swap must gain. Among few clusters a misplaced one matters, so little is asked."""
_MOST_BLUR = 0.002
_LAST_GAIN = 4e-4
_PATIENT_CLUSTERS = 200
"""One swap may fail without ending the search at this k, two at half of it, and three at a third."""
_DISTANT_POWER = 4
_CLUSTERS_PER_PASS = 64
"""Comparing every row with this many centers takes about as long as a pass."""
_MOST_QUICK_PASSES = 4


@dataclass(frozen=True, eq=False)
class RoughRun:
    centers: Floats
    wcss: float
    average_distance: float
    passes: int
    is_usable: bool
    """False if rounding may have misled the search, or if it could not tell k rows apart."""


def is_rough(rows: int, width: int, k: int, settings: Settings) -> bool:
    """Whether to use this search, where the full one would have that many rows."""
    if settings.distance == "manhattan" or settings.search == "none" or k > rows:
        return False
    return settings.search == "quick" or rows * (width + _ROW_WORK) * k >= COSTLY_WORK


def rough_size(rows: int, width: int, k: int, settings: Settings) -> int:
    """The rows to sample from a table of that many."""
    if settings.search == "quick":  # A search on an eighth of the rows takes about as long as labeling them all.
        fewest, most = _QUICK_ROWS_PER_CLUSTER
        wanted = max(fewest * k, min(rows // 8, most * k), SAMPLE_ROWS // 4)
    else:
        wanted = max(_ROWS_PER_CLUSTER * k, SAMPLE_ROWS)
    return max(min(wanted, _MOST_VALUES // max(width, 64)), 8 * k)


def rough_runs(sampler: Sampler, space: Space, k: int, settings: Settings, emphasis: Emphasis | None) -> list[RoughRun]:
    """There are none if the rows are too few, or if their clusters are so small that even float32 blurs them."""
    stage("Sampling the rows")
    coder = Coder.near(space.program, sampler.draw(_PILOT_ROWS).values)

    def runs_with(coder: Coder) -> list[RoughRun]:
        drawn = sampler.draw_as(rough_size(sampler.rows, space.width, k, settings), emphasis, coder)
        rows = RoughRows(coder, drawn.pieces, drawn.picked, drawn.weights)
        runs = (_Search(rows, space, k, settings, run).result() for run in range(settings.runs or 1))
        return list(takewhile(lambda each: each.is_usable, runs))

    return runs_with(coder) or (runs_with(replace(coder, narrow=False)) if coder.narrow else [])


class _Search:
    def __init__(self, rows: RoughRows, space: Space, k: int, settings: Settings, run: int) -> None:
        self._weights, self._space, self._k, self._settings = rows.weights, space, k, settings
        self._random, self._depth = settings.random(k, run), math.ceil(_EXCESS * k)
        self._least_gain = min(_GAIN_PER_CLUSTER * k, _MOST_GAIN)
        self._last_look = 0
        on_sphere, threads = space.distance == "cosine", thread_count(settings.threads)
        self._found = RoughClusters(rows, 2 * k, on_sphere, threads)

    def result(self) -> RoughRun:
        if self._settings.init == "random":
            self._scatter()
        else:
            self._grow()
        self._shrink()
        if self._settings.search == "quick":
            self._steps(1)
            return self._state()
        self._settle()
        return self._swapped(self._state())

    def _scatter(self) -> None:
        found, weights = self._found, self._weights
        stage("Searching for centers")
        found.rows = len(weights)
        found.found(np.argsort(self._random.random(len(weights)) / weights)[: self._k].astype(np.int32))
        self._settle()

    def _grow(self) -> None:
        found, most = self._found, self._k + self._depth
        found.rows = min(len(self._weights), _FIRST_ROWS)
        found.found(np.zeros(1, np.int32))
        self._steps(2)
        self._split_until(min(most, _FIRST_CLUSTERS))
        if found.rows < len(self._weights):
            found.rows = len(self._weights)
            self._steps(1)
        self._split_until(most)
        if self._settings.search != "quick" or self._k <= _MOST_QUICK_PASSES * _CLUSTERS_PER_PASS:
            self._look()
        else:
            self._steps(1)

    def _split_until(self, most: int) -> None:
        """It ends early if no cluster can be split."""
        found, before = self._found, 0
        while before < found.k < most:
            stage("Searching for centers", math.log(found.k) / math.log(self._k + self._depth))
            before = found.k
            # Where a few clusters hold most of the cost, splitting the others would waste centers.
            fewest, usual = (math.ceil(share * before) for share in _GROWTH)
            found.split(min(most - before, usual, max(found.costly_count(), fewest)), self._random)
            self._steps(1)

    def _swapped(self, best: RoughRun) -> RoughRun:
        # The first swap splits every cluster, since one that costs little may yet gain most by it.
        depth, patience = self._k, min(_PATIENT_CLUSTERS // self._k, 3)
        for swap in range(_MOST_SWAPS if best.wcss > 0 else 0):
            stage(f"Swapping centers, round {swap + 1}")
            self._found.split(depth, self._random, _DISTANT_POWER if swap % 2 else 1)
            self._settle()
            self._shrink()
            self._settle()
            trial = self._state()
            pays = trial.wcss < best.wcss * (1 - self._least_gain)
            best = min(best, trial, key=lambda each: each.wcss)
            if not pays and (patience := patience - 1) < 0:
                break
            depth = math.ceil(depth * (1 / 2 if pays else 1 / 4))
        stage("Settling the centers")
        self._step_while_gaining(_LAST_GAIN)
        return min(best, self._state(), key=lambda each: each.wcss)

    def _shrink(self) -> None:
        if self._found.k > self._k:
            costs, neighbors = self._found.removal_costs()
            self._found.keep(most_useful(costs, self._k, lambda dropped, _: neighbors[dropped]))

    def _settle(self) -> None:
        """Take passes until one gains little beside what a swap must."""
        self._steps(1)
        if self._found.passes - self._last_look >= self._k / _CLUSTERS_PER_PASS:
            self._look()
        self._step_while_gaining(self._least_gain / 2)

    def _look(self) -> None:
        self._found.look_everywhere()
        self._last_look = self._found.passes
        self._steps(1)

    def _step_while_gaining(self, share: float) -> None:
        for _ in range(_MOST_SETTLING_PASSES):
            before = self._found.cost()
            self._steps(1)
            if self._found.cost() >= before * (1 - share):
                return

    def _steps(self, count: int) -> None:
        for _ in range(count):
            self._found.step()

    def _state(self) -> RoughRun:
        found = self._found
        squares, centers = found.squares(), found.centers()
        wcss, average = (squares * self._weights).sum(), np.average(np.sqrt(squares), weights=self._weights)
        is_usable = found.k == self._k and found.blur() <= _MOST_BLUR * found.cost()
        return RoughRun(self._space.centers(centers, centers), float(wcss), float(average), found.passes, is_usable)
