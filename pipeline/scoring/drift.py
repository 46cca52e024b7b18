"""How far a batch has moved from the training rows.

Each sign of drift is an effect size in standard deviations, less all that chance could give with so few rows. So a
sample of the training population scores 0 at any size, and a large batch is not blamed for a trifling change.

That allowance would excuse anything in a handful of rows. So it is not made where most rows are far or bad, which the
training population all but never gives.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...engine import Floats
from ...model import ColumnBaseline, Model, TextInput, TrainingRecord, column_spans
from ...scorers import ScoringTally, TextTally, deviation_unit

CLEAR_DRIFT = 0.5
LEAST_ROWS = 5
"""Fewer rows say nothing of shares, and cannot show that a wild value is an exception."""

_STANDARD_ERRORS = 4.0
_FAR_SHARE = 1 / 65
"""The most training rows that can lie 8 standard deviations above their mean distance, by Cantelli's inequality."""
_LEAST_SPREAD_ROWS = 30
_CHANCE_NARROWING = 100.0
_LEAST_LENGTH_SPREAD = 0.01
"""As a share of the mean. The lengths of unit vectors differ only by rounding."""


@dataclass(frozen=True)
class Sign:
    score: float
    column: str | None
    description: str


def drift_signs(model: Model, tally: ScoringTally) -> list[Sign]:
    """The changes that chance does not explain, largest first."""
    signs = _signs(model, model.training, tally) if model.training else ()
    return sorted((sign for sign in signs if sign.score > 0), key=lambda sign: -sign.score)


def _signs(model: Model, training: TrainingRecord, tally: ScoringTally) -> Iterator[Sign]:
    rows, trained = tally.scored, training.rows
    score = _excess(tally.bad, tally.rows, 0.0, trained)
    yield Sign(score, None, f"{tally.bad / max(tally.rows, 1):.1%} of the rows cannot be scored")
    if not rows:
        return
    if tally.far > _FAR_SHARE * rows:
        score = _excess(tally.far, rows, _FAR_SHARE, trained)
        yield Sign(score, None, f"{tally.far / rows:.1%} of the rows are far from their center")
    labels = [f"in cluster {cluster_id}" for cluster_id in model.ids]
    yield _share_sign(None, labels, tally.sizes.tolist(), training.sizes, trained)

    suspect = tally.far > 0 and rows - tally.valueless < LEAST_ROWS
    for (name, span), gaps in zip(column_spans(model.inputs).items(), tally.gaps.tolist(), strict=True):
        column, capped = model.inputs[span.start], int(tally.capped[span.start])
        if (baseline := training.baselines.get(name)) is None:
            continue
        if isinstance(column, TextInput):
            yield _category_sign(column, gaps, tally.texts[name], baseline, trained)
        else:
            shares = [baseline.missing_share, 1 - baseline.missing_share]
            yield _share_sign(name, ["missing"], [gaps, rows - gaps], shares, trained)
            limits, sums = training.limits.get(name), tally.deviations[span.start].tolist()
            if name in model.vectors:
                yield from _length_sign(name, sums, rows - gaps, baseline, trained * shares[1])
            else:
                yield from _number_signs(name, sums, rows - gaps, baseline, trained * shares[1], suspect)
            # A wild value in training inflates the deviation that a mean is judged by, but not this share.
            if limits and capped > limits.capped_share * (rows - gaps):
                usual = [limits.capped_share, 1 - limits.capped_share]
                yield _share_sign(column.name, ["beyond its cap"], [capped, rows - gaps - capped], usual, trained)


def _length_sign(name: str, sums: list[float], rows: int, baseline: ColumnBaseline, trained: float) -> Iterator[Sign]:
    """Vectors of another scale, or from another embedding model, seldom have the same Euclidean length."""
    if rows < 2 or not baseline.mean:
        return
    unit = deviation_unit(baseline)
    shift, scale = sums[0] / rows * unit, max(baseline.std or 0.0, _LEAST_LENGTH_SPREAD * baseline.mean)
    spread = unit * math.sqrt(max(sums[1] / rows - (sums[0] / rows) ** 2, 0.0))
    error = math.hypot(max(spread, scale) / math.sqrt(rows), scale / math.sqrt(max(trained, 1)))
    means = f"{baseline.mean + shift:.6g}, against {baseline.mean:.6g} in training"
    yield Sign((abs(shift) - _STANDARD_ERRORS * error) / scale, name, f"the mean norm of {name!r} is {means}")


def _category_sign(column: TextInput, gaps: int, seen: TextTally, baseline: ColumnBaseline, trained: int) -> Sign:
    aliases, counts = dict(column.aliases), Counter[str]()
    for spelling, count in zip(column.vocabulary, seen.codes.tolist(), strict=True):
        counts[aliases.get(spelling, spelling)] += count
    known = [counts.pop(category, 0) for category in baseline.shares]
    return _share_sign(
        column.name,
        ["missing", "unseen", *map(repr, baseline.shares)],
        [gaps, seen.unseen + counts.total(), *known],
        [baseline.missing_share, baseline.unseen_share, *baseline.shares.values()],
        trained,
    )


def _share_sign(
    column: str | None, labels: Sequence[str], counts: Sequence[int], expected: Sequence[float], trained: int
) -> Sign:
    """The description tells of the labeled share that moved most."""
    now, before = _shares(counts), _shares(expected)
    at = int(np.abs(np.sqrt(now) - np.sqrt(before))[: len(labels)].argmax())
    subject = "the rows are" if column is None else f"{column!r} is"
    description = f"{now[at]:.1%} of {subject} {labels[at]}, against {before[at]:.1%} in training"
    return Sign(_share_shift(counts, expected, trained), column, description)


def _excess(count: int, rows: int, usual: float, trained: int) -> float:
    """How far the share of a rare kind of row is above the most that is `usual`."""
    if 2 * count > rows:
        return 2 * (math.asin(math.sqrt(count / rows)) - math.asin(math.sqrt(usual)))
    return _share_shift([count, rows - count], [usual, 1 - usual], trained)


def _share_shift(counts: Sequence[int], expected: Sequence[float], trained: int) -> float:
    """Cohen's h, for any number of shares: twice the angle between their square roots.

    By chance alone, rows * h² is about chi-squared, with one degree of freedom less than there are shares. It runs
    higher where most counts are 0 or 1, which the factor 1.5 covers.
    """
    rows = sum(counts)
    if rows < LEAST_ROWS:
        return 0.0
    now, before = _shares(counts), _shares(expected)
    angle = 2 * math.acos(min(1.0, float(np.sqrt(now * before).sum())))
    freedom = int(np.count_nonzero(now + before)) - 1
    return angle - (1.5 * math.sqrt(freedom) + _STANDARD_ERRORS) * math.sqrt(1 / rows + 1 / max(trained, 1))


def _shares(amounts: Sequence[float]) -> Floats:
    shares = np.maximum(np.array(amounts, dtype=np.float64), 0.0)
    return shares / (shares.sum() or 1.0)


def _number_signs(
    name: str,
    sums: list[float],
    rows: int,
    baseline: ColumnBaseline,
    trained: float,
    suspect: bool,
) -> Iterator[Sign]:
    """`suspect` says that the batch has a far row, and too few others to call that an exception."""
    if rows < (1 if suspect else 2) or baseline.mean is None or baseline.std is None:
        return
    unit = deviation_unit(baseline)
    shift, mean_square = sums[0] / rows, sums[1] / rows
    spread = math.sqrt(max(mean_square - shift * shift, 0.0))
    # A column that was constant has no scale but the size of its new deviations.
    if not (scale := baseline.std / unit or math.sqrt(mean_square)):
        return
    # The batch's own spread counts where it is larger, so that a few wild values are not taken for a shift.
    error = math.hypot((scale if suspect else max(spread, scale)) / math.sqrt(rows), scale / math.sqrt(max(trained, 1)))
    means = f"{baseline.mean + shift * unit:.6g}, against {baseline.mean:.6g} in training"
    yield Sign((abs(shift) - _STANDARD_ERRORS * error) / scale, name, f"the mean of {name!r} is {means}")

    # A smaller unit moves a mean near 0 by little, but it collapses the spread. Below 1e-6, that is rounding error.
    if rows >= _LEAST_SPREAD_ROWS and spread > 1e-6 * abs(shift):
        spreads = f"{spread * unit:.4g}, against {scale * unit:.4g} in training"
        score = math.log(scale) - math.log(spread * _CHANCE_NARROWING)
        yield Sign(score, name, f"the standard deviation of {name!r} is {spreads}")
