"""Exact moments by cluster, also for so many clusters and columns that one table of sums would outgrow the cache."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from ...engine import Floats, Positions
from ...engine.sums import Moments

_SLAB_CELLS, _LEAST_SLAB_COLUMNS = 2048, 32
_EXACT_CELLS = 20_000
_LEAST_VARIANCE = 2.0**-7
"""Of the mean square. Above this, taking the squared mean from that costs about two of a double's sixteen digits."""


@dataclass(frozen=True)
class SlabMoments:
    """As `Moments`, with a few columns in each slab."""

    slabs: list[Moments]

    @staticmethod
    def of(values: Floats, positions: Positions, k: int, weights: Floats | None) -> "SlabMoments":
        step = max(_SLAB_CELLS // k // 8 * 8, _LEAST_SLAB_COLUMNS)
        slabs = (values[:, start : start + step] for start in range(0, max(values.shape[1], 1), step))
        return SlabMoments([Moments.of(np.ascontiguousarray(each), positions, k, weights) for each in slabs])

    def __add__(self, other: "SlabMoments") -> "SlabMoments":
        return SlabMoments(list(map(operator.add, self.slabs, other.slabs)))

    def pooled(self) -> "SlabMoments":
        return SlabMoments([each.pooled() for each in self.slabs])

    def weight(self) -> Floats:
        return np.hstack([each.weight() for each in self.slabs])

    def mean(self) -> Floats:
        return np.hstack([each.mean() for each in self.slabs])

    def variance(self) -> Floats:
        """`Moments.variance` takes microseconds for each cell. In a large table, only the cells that need it get it."""
        is_small = sum(len(each.weights.digits) * each.weights.width for each in self.slabs) <= _EXACT_CELLS
        return np.hstack([each.variance() if is_small else _quick_variance(each) for each in self.slabs])


def _quick_variance(moments: Moments) -> Floats:
    squares = moments.squares.over(moments.weight())
    variance = squares - moments.mean() ** 2
    rows, columns = np.nonzero(variance < _LEAST_VARIANCE * squares)
    cells = (replace(each, digits=each.digits[rows, :, columns, None], width=1) for each in vars(moments).values())
    variance[rows, columns] = Moments(*cells).variance()[:, 0]
    return variance
