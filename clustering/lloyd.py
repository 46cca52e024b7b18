"""Lloyd's algorithm on all rows: the one stopping rule, and the repair of empty clusters."""

from dataclasses import dataclass

import numpy as np

from ..engine import LARGEST, Floats, row_hashes
from ..engine.sums import largest_size
from ..model import DataError, option, stage
from .datasets import Block, Dataset
from .means import MeanStep
from .medians import MedianStep
from .space import Space


class TooFewRowsError(DataError):
    def __init__(self, k: int, distinct: int) -> None:
        rows = "1 distinct row" if distinct == 1 else f"{distinct:,} distinct rows"
        super().__init__(
            f"k is {k:,}, but the table has only {rows} in the columns used. Use {option('k', distinct)} or less"
        )
        self.distinct = distinct


@dataclass(frozen=True, eq=False)
class Outcome:
    centers: Floats
    sizes: Floats
    """The weight of the rows nearest to each center. None is zero."""
    iterations: int
    converged: bool


class Lloyd:
    """Runs from any number of starts on one data set, keeping what it can between them."""

    def __init__(self, blocks: Dataset[Block], space: Space, least_shift: float, *, is_final: bool = False) -> None:
        """It stops when the centers' squared movements add up to `least_shift` or less."""
        self._blocks, self._space, self._least_shift, self._is_final = blocks, space, least_shift, is_final
        self._step = (MedianStep if space.distance == "manhattan" else MeanStep)(blocks, space)

    def run(self, centers: Floats, max_iter: int, least_gain: float = 0.0) -> Outcome:
        """It also stops once moving the centers to their means lowers the WCSS by under `least_gain`.

        That stop spends no pass on the moved centers, so its sizes are those from before the move.
        """
        if largest_size(centers) >= LARGEST:
            raise DataError(f"a starting center has a value of {LARGEST:g} or more, too large to square")
        self._announce(1)
        centers, middles, sizes = self.assign(centers)
        for iteration in range(1, max_iter + 1):
            self._announce(iteration)
            moved = self._space.centers(middles, centers)
            if np.array_equal(moved, centers):
                return Outcome(centers, sizes, iteration, True)
            if least_gain > 0 and (sizes * np.square(moved - centers).sum(axis=1)).sum() < least_gain:
                return Outcome(moved, sizes, iteration, True)
            previous = centers
            centers, middles, sizes = self.assign(moved)
            if self._least_shift > 0 and np.square(centers - previous).sum() <= self._least_shift:
                return Outcome(centers, sizes, iteration, True)
        settled = np.array_equal(self._space.centers(middles, centers), centers)
        return Outcome(centers, sizes, max_iter, settled)

    def assign(self, centers: Floats) -> tuple[Floats, Floats, Floats]:
        """A pass, after moving each center that has no rows onto one of the farthest rows."""
        middles, sizes = self._step(centers)
        while len(empty := np.flatnonzero(sizes == 0)):
            farthest = self._farthest(centers, len(empty))
            if not len(farthest):
                raise TooFewRowsError(len(centers), len(centers) - len(empty))
            centers = centers.copy()
            centers[empty[: len(farthest)]] = farthest
            middles, sizes = self._step(centers)
        return centers, middles, sizes

    def _announce(self, iteration: int) -> None:
        if self._is_final:
            stage(f"Refining the centers on all rows, step {iteration}")

    def _farthest(self, centers: Floats, count: int) -> Floats:
        space = self._space

        def of_block(block: Block) -> list[tuple[Floats, Floats]]:
            totals = space.finder(centers).nearest(block.values)[1]
            if block.weights is not None:
                totals[block.weights == 0] = 0
            least = np.unique(totals)[-count:][0]
            rows = np.flatnonzero((totals >= least) & (totals > 0))
            return [_farthest_distinct(space.features(block.values[rows]), totals[rows], count)]

        features, totals = map(np.concatenate, zip(*self._blocks.reduce(of_block), strict=True))
        return _farthest_distinct(features, totals, count)[0]


def _farthest_distinct(features: Floats, totals: Floats, count: int) -> tuple[Floats, Floats]:
    distinct = np.unique(row_hashes(features, 0), return_index=True)[1]
    kept = distinct[np.argsort(-totals[distinct], kind="stable")[:count]]
    return features[kept], totals[kept]
