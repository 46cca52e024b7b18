"""What `auto` scaling makes of a column's distribution, judged on a sample.

k-means spends its clusters where the variance is, and in a raw business table that is a few extreme rows. So long
tails take square roots, what still sticks out is capped, and rare events count no more than a category does. Every
rule is about ranks and ratios, so none depends on a column's unit or origin.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...clustering import Sample, weighted_quantile
from ...engine import Floats
from ...model import Taming

_JUDGED_ROWS = 4096
_LEAST_ROWS = 20
"""Fewer show no shape."""
_TRIMMED_SHARE = 0.005
"""Of each tail, and at least one row, so that a wild typo has no say in a column's shape."""
_SKEWED = 1.0
_LUMPY, _MANY_VALUES = 2.0, 20
_LONG_TAIL = 3.0
"""In interquartile ranges."""
_MOST_ROOTS = 3
_CAP_DEVIATIONS = 3.0
_CAP_ROUNDS = 3
_USUAL_SHARE = 0.85
"""A column in which one value has this share records rare events."""
_RARE_EVENT_CAP = 2.0
_CATEGORY_GAP = math.sqrt(2)
"""The distance between two one-hot categories."""


@dataclass(frozen=True)
class Shape:
    """The feature is the tamed value, less `mean`, over `unit`. All figures are of the values that are present."""

    taming: Taming
    mean: float
    std: float
    unit: float | None
    """None for the standard deviation."""
    median: float
    bulk: tuple[float, float]
    """The range without its tails."""


def judged_rows(sample: Sample) -> tuple[Floats, Floats]:
    """A few thousand of the sample's rows, with a row for each column, and their weights."""
    values, weights = sample.values, sample.weights
    if len(weights) > 2 * _JUDGED_ROWS:
        # The rows are shuffled, so a row's place serves as its lot. A heavy row is always kept.
        least = weights.sum() / _JUDGED_ROWS
        kept = np.arange(len(weights)) / len(weights) < weights / least
        values, weights = values[kept], np.maximum(weights[kept], least)
    return np.ascontiguousarray(values.T), weights


def shape_of(values: Floats, weights: Floats, low: float, high: float, roots: int | None) -> Shape | None:
    """None for a well-behaved column. `low` and `high` are of all rows, and `roots` overrules the skewness."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return None
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    values, shares = values[order][starts], np.add.reduceat(weights[order], starts)
    rows = float(shares.sum() / min(weights.min(), 1.0))
    if rows < _LEAST_ROWS:
        return None
    shares /= shares.sum()
    ends, trimmed = np.cumsum(shares), max(_TRIMMED_SHARE, 1.001 / rows)
    bottom, median, top = values[np.searchsorted(ends, [trimmed, 0.5, 1 - trimmed]).clip(max=len(values) - 1)].tolist()

    unit = None
    if shares.max() > _USUAL_SHARE and not roots:
        taming, unit = _rare_events(values, shares, low, high)
    elif bottom >= top or (taming := _tails(values, shares, rows, (bottom, top), (low, high), roots)) == Taming():
        return None
    return Shape(taming, *_mean_and_std(taming.apply(values), shares), unit, median, (bottom, top))


def _rare_events(values: Floats, shares: Floats, low: float, high: float) -> tuple[Taming, float]:
    """A typical event lies as far from the usual value as one category does from another."""
    usual = float(values[shares.argmax()])
    rare = values != usual
    typical = weighted_quantile(np.abs(values[rare] - usual), shares[rare], 0.5) if rare.any() else high - low
    below, above = usual - _RARE_EVENT_CAP * typical, usual + _RARE_EVENT_CAP * typical
    return Taming(below if low < below else -math.inf, above if high > above else math.inf), typical / _CATEGORY_GAP


def _tails(
    values: Floats,
    shares: Floats,
    rows: float,
    bulk: tuple[float, float],
    whole: tuple[float, float],
    roots: int | None,
) -> Taming:
    trimmed = np.clip(values, *bulk)
    # Roots start from the least value, unless that lies far below the rest.
    origin = whole[0] if bulk[0] - whole[0] < 0.5 * _mean_and_std(trimmed, shares)[1] else bulk[0]
    if roots is None:
        roots = _roots(trimmed, shares, rows, origin)
    rooted = Taming(origin, roots=roots) if roots else Taming()

    kept = rooted.apply(trimmed)
    mean, std = _mean_and_std(kept, shares)
    for _ in range(_CAP_ROUNDS - 1):
        mean, std = _mean_and_std(kept := kept.clip(mean - _CAP_DEVIATIONS * std, mean + _CAP_DEVIATIONS * std), shares)
    # A normal column of this many rows stays within that many deviations, and needs no cap.
    normal = (math.sqrt(2 * math.log(rows)) + 1) * std
    lowest, highest = rooted.apply(np.array(whole))
    below, above = (float(rooted.undo(mean + sign * _CAP_DEVIATIONS * std)) for sign in (-1, 1))
    return Taming(
        below if lowest < mean - normal and not roots else rooted.low,
        above if highest > mean + normal else math.inf,
        roots,
    )


def _roots(values: Floats, shares: Floats, rows: float, origin: float) -> int:
    skewness = _moment(values, shares, 3)
    if skewness <= max(_SKEWED, 3 * math.sqrt(6 / rows)):  # Three standard errors, which matters in a small table.
        return 0
    # Groups of unequal size are skewed too, but have no tail. Kurtosis less skewness² is 1 for two points, and 3 or
    # more for the usual skewed laws.
    if len(values) > _MANY_VALUES and _moment(values, shares, 4) - skewness**2 < _LUMPY:
        return 0
    lower, median, upper = values[np.searchsorted(np.cumsum(shares), [0.25, 0.5, 0.75])]
    if median - values[0] > _LONG_TAIL * (upper - lower):  # A root would stretch a lower tail, such as losses.
        return 0
    for roots in range(_MOST_ROOTS):
        after = _moment(Taming(origin, roots=roots + 1).apply(values), shares, 3)
        if skewness <= _SKEWED or abs(after) >= skewness:
            return roots
        skewness = after
    return _MOST_ROOTS


def _mean_and_std(values: Floats, shares: Floats) -> tuple[float, float]:
    mean = float((values * shares).sum())
    size = float(np.abs(values - mean).max()) or 1.0  # Lest squares overflow or underflow.
    return mean, size * math.sqrt((np.square((values - mean) / size) * shares).sum())


def _moment(values: Floats, shares: Floats, power: int) -> float:
    mean, std = _mean_and_std(values, shares)
    standard = (values - mean) / (std or 1.0)
    return float((math.prod([standard] * power) * shares).sum())
