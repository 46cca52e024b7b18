"""What `auto` scaling makes of a column's distribution, judged on a sample.

k-means spends its clusters where the variance is, and in a raw business table that is a few extreme rows. So long
tails take square roots, what still sticks out is capped, and rare events count no more than a category does. Every
rule is about ranks and ratios, so none depends on a column's unit or origin.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...clustering import Sample
from ...engine import Floats
from ...model import Taming

_JUDGED_ROWS = 4096
_LEAST_ROWS, _SHAPELY_ROWS = 8, 20
"""With fewer than the first, no value is wild. With fewer than the second, only a wild value is acted on."""
_BODY_TAIL, _WILD = 0.03, 10.0
"""The body is all but this share at each end. A value that many widths outside it is wild, and has no say."""
_TRIMMED_SHARE = 0.005
_SKEWED = 1.0
_LUMPY, _MANY_VALUES = 2.0, 20
_MOST_ROOTS = 3
_CAP_DEVIATIONS = 3.0
_CAP_ROUNDS = 50
_GROUP_SHARE = 0.05
"""So many distant rows are a group, and no outliers."""
_USUAL_SHARE = 0.85
"""A column in which one value has this share records rare events."""
_RARE_EVENT_CAP = 2.0
_CATEGORY_GAP = math.sqrt(2)
"""The distance between two one-hot categories."""


@dataclass(frozen=True)
class Shape:
    """All figures are of the values that are present."""

    taming: Taming
    mean: float
    std: float
    """These two are of the tamed values."""
    unit: float | None
    """What to divide by, if not the standard deviation."""
    median: float
    usual_range: tuple[float, float]
    usual_moments: tuple[float, float]
    """The range, and the mean and standard deviation, of the raw values that are not wild."""


class _Values(NamedTuple):
    """Distinct and in rising order, with shares that add up to 1."""

    values: Floats
    shares: Floats

    def at(self, *shares: float) -> list[float]:
        return self.values[np.searchsorted(np.cumsum(self.shares), shares).clip(max=len(self.values) - 1)].tolist()

    def inner_range(self, tail: float, most: float) -> list[float]:
        """Without a `tail` at each end, nor the outermost value if it has under `most` of the weight."""
        first, last = (max(tail, 1.001 * share * (share < most)) for share in self.shares[[0, -1]].tolist())
        return self.at(first, 1 - last)


def shape_of(values: Floats, weights: Floats, low: float, high: float, roots: int | None) -> Shape | None:
    """None for a well-behaved column. `low` and `high` are of all rows, and `roots` overrules the skewness."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if (rows := float(weights[order].sum() / min(weights.min(), 1.0))) < _LEAST_ROWS:
        return None
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    every = _Values(values[order][starts], np.add.reduceat(weights[order], starts) / weights[order].sum())
    usual, usual_range = _without_wild(every, low, high)
    if rows < _SHAPELY_ROWS and usual is every:
        return None

    unit = None
    if len(usual.values) <= 2 or (usual.shares.max() > _USUAL_SHARE and not roots):
        taming, unit = _rare_events(usual, low, high)
    elif (taming := _tails(usual, rows, low, high, 0 if rows < _SHAPELY_ROWS else roots)) == Taming():
        return None
    mean, std = _mean_and_std(taming.apply(every.values), every.shares)
    return Shape(taming, mean, std, unit, every.at(0.5)[0], usual_range, _mean_and_std(*usual))


def _without_wild(every: _Values, low: float, high: float) -> tuple[_Values, tuple[float, float]]:
    """Also the range that the rest may have in the whole table."""
    values, shares = every
    bottom, top = every.inner_range(_BODY_TAIL, most=1 / _LEAST_ROWS + 1e-9)
    if bottom >= top:  # One value fills the body, so the others are measured against a typical one of them.
        bottom, top = bottom - _typical_event(every, high - low), top + _typical_event(every, high - low)
    fences = bottom - _WILD * (top - bottom), top + _WILD * (top - bottom)
    kept = (values >= fences[0]) & (values <= fences[1])
    # Rows that are not in the sample may lie somewhat farther out than those that are.
    least, most = values[kept][[0, -1]].tolist()
    below = low if low >= fences[0] else max(least - (most - least), fences[0])
    above = high if high <= fences[1] else min(most + (most - least), fences[1])
    return every if kept.all() else _Values(values[kept], shares[kept] / shares[kept].sum()), (below, above)


def _typical_event(column: _Values, otherwise: float) -> float:
    """How far the other values usually are from the commonest."""
    gaps = np.abs(column.values - column.values[column.shares.argmax()])
    order = np.argsort(gaps, kind="stable")[1:]
    return (
        _Values(gaps[order], column.shares[order] / column.shares[order].sum()).at(0.5)[0] if len(order) else otherwise
    )


def _rare_events(column: _Values, low: float, high: float) -> tuple[Taming, float]:
    """A typical event lies as far from the commonest value as one category does from another."""
    commonest, typical = float(column.values[column.shares.argmax()]), _typical_event(column, high - low)
    below, above = commonest - _RARE_EVENT_CAP * typical, commonest + _RARE_EVENT_CAP * typical
    return Taming(below if low < below else -math.inf, above if high > above else math.inf), typical / _CATEGORY_GAP


def _tails(column: _Values, rows: float, low: float, high: float, roots: int | None) -> Taming:
    bottom, top = column.inner_range(_TRIMMED_SHARE, most=1 / _SHAPELY_ROWS)
    trimmed = _Values(column.values.clip(bottom, top), column.shares)
    # Roots start from the least value, unless a few values, such as refunds, lie well below the rest.
    tenth, median, upper = column.at(0.1, 0.5, 0.9)
    step = (median - tenth) or (upper - tenth) / 100
    origin = low if low >= tenth - 1.25 * step else tenth - 0.25 * (median - tenth)
    roots = _roots(trimmed, rows, origin) if roots is None else roots
    rooted = Taming(origin, roots=roots) if roots else Taming()

    kept = rooted.apply(trimmed.values)
    mean, std = _mean_and_std(kept, column.shares)
    for _ in range(_CAP_ROUNDS):
        if column.shares[np.abs(kept - mean) > _CAP_DEVIATIONS * std].sum() > _GROUP_SHARE:
            break
        kept, before = kept.clip(mean - _CAP_DEVIATIONS * std, mean + _CAP_DEVIATIONS * std), std
        mean, std = _mean_and_std(kept, column.shares)
        if std >= 0.95 * before:
            break
    # A normal column of this many rows stays within that many deviations, and needs no cap.
    normal = (math.sqrt(2 * math.log(rows)) + 1) * std
    lowest, highest = rooted.apply(np.array([low, high]))
    below, above = (float(rooted.undo(mean + sign * _CAP_DEVIATIONS * std)) for sign in (-1, 1))
    if not below < above:
        return rooted
    return Taming(
        below if lowest < mean - normal and not roots else rooted.low,
        above if highest > mean + normal else math.inf,
        roots,
    )


def _roots(column: _Values, rows: float, origin: float) -> int:
    values, shares = column
    skewness = _moment(values, shares, 3)
    if skewness <= max(_SKEWED, 3 * math.sqrt(6 / rows)):  # Three standard errors, which matters in a small table.
        return 0
    # Groups of unequal size are skewed too, but have no tail. Kurtosis less skewness² is 1 for two points, and 3 or
    # more for the usual skewed laws.
    if len(values) > _MANY_VALUES and _moment(values, shares, 4) - skewness**2 < _LUMPY:
        return 0
    bottom, median, top = column.at(_BODY_TAIL, 0.5, 1 - _BODY_TAIL)
    if 2 * (median - bottom) > top - median:  # Both tails are long, as with profits and losses, or neither is.
        return 0
    for roots in range(_MOST_ROOTS):
        rooted = Taming(origin, roots=roots + 1).apply(values)
        after, (mean, std) = _moment(rooted, shares, 3), _mean_and_std(rooted, shares)
        # Each root pushes the lowest rows farther from the rest, which must not make outliers of them.
        strands = shares[rooted < mean - _CAP_DEVIATIONS * std].sum() > 2 * _TRIMMED_SHARE
        if skewness <= _SKEWED or abs(after) >= skewness or strands:
            return roots
        skewness = after
    return _MOST_ROOTS


def judged_rows(sample: Sample) -> tuple[Floats, Floats]:
    """A few thousand of the sample's rows, with a row for each column, and their weights."""
    values, weights = sample.values, sample.weights
    if len(weights) > 2 * _JUDGED_ROWS:
        # The rows are shuffled, so a row's place serves as its lot. A heavy row is always kept.
        least = weights.sum() / _JUDGED_ROWS
        kept = np.arange(len(weights)) / len(weights) < weights / least
        values, weights = values[kept], np.maximum(weights[kept], least)
    return np.ascontiguousarray(values.T, np.float64), weights


def _mean_and_std(values: Floats, shares: Floats) -> tuple[float, float]:
    mean = float((values * shares).sum())
    size = float(np.abs(values - mean).max()) or 1.0  # Lest squares overflow or underflow.
    return mean, size * math.sqrt((np.square((values - mean) / size) * shares).sum())


def _moment(values: Floats, shares: Floats, power: int) -> float:
    mean, std = _mean_and_std(values, shares)
    standard = (values - mean) / (std or 1.0)
    return float((math.prod([standard] * power) * shares).sum())
