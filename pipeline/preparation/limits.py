"""What a model must remember of a column whose caps, roots or components can hide an extreme value."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...clustering.datasets import Block
from ...model import ColumnLimits, Taming
from .rows import TrainingRows
from .statistics import NumberColumn

_MARGIN = 0.25


def column_limits(rows: TrainingRows, columns: Sequence[NumberColumn]) -> dict[str, tuple[ColumnLimits, int]]:
    """Each column's limits, and how many rows were capped. Counting those takes a pass."""
    places = {each.name: place for place, each in enumerate(rows.inputs)}
    caps = {places[each.input.name]: each.shape.taming for each in columns if each.shape and _caps_rows(each)}
    counts = dict(zip(caps, rows.blocks.reduce(partial(_count_capped, caps)).tolist(), strict=True)) if caps else {}
    found = {}
    for column in columns:
        capped, present = counts.get(places[column.input.name], (0, 1))
        below, above, _ = column.shape.taming if column.shape else Taming()
        finite = (each if math.isfinite(each) else None for each in (below, above))
        found[column.input.name] = ColumnLimits(*_far_limits(column), *finite, capped_share=capped / present), capped
    return found


def _caps_rows(column: NumberColumn) -> bool:
    low, high = column.raw_range
    return column.shape is not None and (low < column.shape.taming.low or high > column.shape.taming.high)


def _count_capped(caps: Mapping[int, Taming], block: Block) -> NDArray[np.int64]:
    counts = np.empty((len(caps), 2), np.int64)
    for count, (place, (low, high, _)) in zip(counts, caps.items(), strict=True):
        values = np.ascontiguousarray(block.values[:, place], np.float64)
        count[:] = np.count_nonzero((values < low) | (values > high)), np.count_nonzero(values == values)
    return counts


def _far_limits(column: NumberColumn) -> tuple[float, float]:
    """A margin past the training values that are not wild. They are rounded outward, so they reveal no row's value."""
    low, high = column.shape.usual_range if column.shape else column.raw_range
    middle = column.shape.median if column.shape else (low + high) / 2
    # A column that piles up on its floor may well step a little below it.
    least = 0.1 * (column.shape.usual_moments[1] if column.shape else 0.0)
    limits = []
    for edge, sign, rounding in ((low, -1, ROUND_FLOOR), (high, 1, ROUND_CEILING)):
        margin = max(_MARGIN * abs(edge - middle), least)
        digits = 2 + max(math.ceil(math.log10(abs(edge) / margin)) - 1, 0) if margin and edge else 17
        limits.append(float(Context(digits, rounding).create_decimal(edge + sign * margin)))
    return limits[0], limits[1]
