"""Kernels for the definition's own arithmetic. Centers lie across vector lanes, eight to a block."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner
from .definition import BAD_ROW, Floats

BLOCK = 8
DIFFERENCE, DELTA, EQUAL = range(3)


class Metric(NamedTuple):
    terms: Floats
    """A row per feature of: compare function, weight, and missing weight. It has no rows if all are plain."""
    squared: bool
    largest: bool
    """Whether the total is the largest term, not their sum."""


@inner
def arrange_centers(centers: Floats, blocks: Floats) -> None:
    """Into shape (blocks, features + 1, BLOCK). The last row starts each total, and shuts out unused lanes."""
    count, width = centers.shape
    for center in range(len(blocks) * BLOCK):
        for feature in range(width):
            blocks[center // BLOCK, feature, center % BLOCK] = centers[min(center, count - 1), feature]
        blocks[center // BLOCK, width, center % BLOCK] = 0.0 if center < count else math.inf


@inner
def block_totals(row: Floats, blocks: Floats, block: int, metric: Metric) -> Any:
    """The distances before any root, from a row to one block of centers. Never NaN."""
    total = v.load(blocks, (block, len(row), 0), BLOCK)
    if len(metric.terms):
        total = _weighted_totals(total, row, blocks, block, metric)
    elif metric.squared:
        for feature in range(len(row)):
            gap = v.load(blocks, (block, feature, 0), BLOCK) - row[feature]
            total = total + gap * gap
    else:
        for feature in range(len(row)):
            total = total + v.absolute(v.load(blocks, (block, feature, 0), BLOCK) - row[feature])
    return v.smaller(total, math.inf)


@inner
def _weighted_totals(total: Any, row: Floats, blocks: Floats, block: int, metric: Metric) -> Any:
    all_weight = present_weight = 0.0
    for feature in range(len(row)):
        compare, value = metric.terms[feature, 0], row[feature]
        all_weight += metric.terms[feature, 2]
        if abs(value) == math.inf:
            return v.splat(math.inf, BLOCK)
        if value == value:
            present_weight += metric.terms[feature, 2]
            gap = v.load(blocks, (block, feature, 0), BLOCK) - value
            if compare != DIFFERENCE:
                gap = v.where(gap != 0.0 if compare == DELTA else gap == 0.0, 1.0, v.splat(0.0, BLOCK))
            term = v.smaller((gap * gap if metric.squared else v.absolute(gap)) * metric.terms[feature, 1], math.inf)
            total = v.larger(total, term) if metric.largest else total + term
    return total * (all_weight / present_weight)


@inner
def nearest(
    row: Floats, blocks: Floats, metric: Metric, floors: NDArray[np.float32], ceiling: float
) -> tuple[int, float, bool]:
    """The first nearest center, its total and whether it is tied, among the blocks with a floor up to `ceiling`."""
    position, smallest, tied = BAD_ROW, math.inf, False
    for block in range(len(blocks)):
        if not floors[block] > ceiling:
            totals = block_totals(row, blocks, block, metric)
            least = v.smallest_lane(totals)
            lanes = v.bits(totals == least)
            position = block * BLOCK + v.lowest_bit(lanes) if least < smallest else position
            tied = lanes & (lanes - 1) != 0 if least < smallest else tied or least == smallest
            smallest = min(least, smallest)
    return position, smallest if position != BAD_ROW else math.nan, tied
