"""Exact statistics of the number columns, as they stand just before scaling."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...clustering import SAMPLE_ROWS, Sample, Sampler, usual_size, weighted_quantile
from ...clustering.datasets import Block
from ...engine import Engine, Floats
from ...engine.sums import Moments, Sums
from ...model import DataError, Feature, Input, Model, NumberInput, column_spans, option, vector_spans
from ...model.expressions import Expression
from ...model.formulas import portable_log1p
from .rows import TrainingRows
from .shapes import Shape, judged_rows, shape_of

_SMALLEST_PLAIN = 2.0**-100
"""A column with no larger value is magnified first, lest its squares underflow."""


@dataclass(frozen=True)
class NumberColumn:
    """The figures are those of `value`: with the gaps filled, and then after any logarithm."""

    input: NumberInput
    value: Expression
    low: float
    high: float
    mean: float
    std: float
    quartiles: tuple[float, ...] = ()
    """From the sample, and only for robust scaling."""
    present: float = 1.0
    """The share of the rows that have a value."""
    two_valued: bool = False
    shape: Shape | None = None
    """What auto scaling found, unless the column is well-behaved. `value` and its figures are then after the taming."""
    raw_range: tuple[float, float] = (0.0, 0.0)
    raw_std: float = 0.0

    @property
    def has_wild_values(self) -> bool:
        """Whether a few values decide the raw mean and deviation."""
        return self.shape is not None and self.raw_std > 3 * self.shape.usual_moments[1] > 0


def describe_numbers(rows: TrainingRows, sampler: Sampler, older_roots: Mapping[str, int]) -> dict[str, NumberColumn]:
    """One pass over the blocks. Logarithms and tiny values take another, and quantiles need a sample.

    `older_roots` has the roots that an older model took of each column, which are kept.
    """
    options = rows.options
    if not any(isinstance(column, NumberInput) for column in rows.inputs):
        return {}
    by_median, robust = options.impute == "median", options.scale == "robust"
    sample = sampler.draw(SAMPLE_ROWS) if by_median or robust else None
    singles = column_spans(rows.inputs).keys() - vector_spans(rows.inputs).keys()
    columns = dict(_imputed_columns(rows, sample if by_median else None))
    if options.scale == "auto" and not singles.isdisjoint(columns):
        size = usual_size(len(rows.inputs))  # The search draws the same, so this takes no pass of its own.
        sampled, weights = judged_rows(sampler.draw(size if sampler.rows <= size else size // 8))
        for name, values in zip((each.name for each in rows.inputs), sampled, strict=True):
            if name in columns and name in singles and name not in options.log:
                columns[name] = _shaped(columns[name], values, weights, older_roots.get(name), by_median)
    inputs = [columns[each.name].input if each.name in columns else each for each in rows.inputs]

    for name in options.log:
        columns[name] = replace(columns[name], value=portable_log1p(columns[name].value), two_valued=False)
    if again := [
        each for name, each in columns.items() if name in options.log or (_magnifier(each) > 1 and not each.shape)
    ]:
        columns |= {each.input.name: each for each in _measured(again, inputs, rows)}
    if sample and robust:
        values = feature_engine(inputs, [each.value for each in columns.values()]).features(sample.values)
        for (name, column), sampled in zip(columns.items(), values.T, strict=True):
            quartiles = tuple(weighted_quantile(sampled, sample.weights, share) for share in (0.25, 0.5, 0.75))
            columns[name] = replace(column, quartiles=quartiles)
    return columns


def feature_engine(inputs: Sequence[Input], expressions: Sequence[Expression]) -> Engine:
    """Evaluates `expressions` on blocks, to the same bits as scoring will."""
    features = [Feature(str(place), expression) for place, expression in enumerate(expressions)]
    return Engine(Model(inputs, features, np.zeros((1, len(features)))), threads=1)


def _imputed_columns(rows: TrainingRows, for_medians: Sample | None) -> Iterator[tuple[str, NumberColumn]]:
    try:
        tally = rows.blocks.reduce(_tally_inputs)
    except OverflowError:
        raise DataError(
            f"a squared value overflows once weighted. Use smaller units, or a smaller {option('weight')}"
        ) from None
    moments, options = tally.moments, rows.options
    shares_present = moments.weight()[0] / tally.all_rows.weight()[0]
    # Only an array can have a column with no values. It is filled with 0.
    figures = np.nan_to_num([tally.low, tally.high, moments.mean()[0], moments.variance()[0], shares_present])
    for place, bare in enumerate(rows.inputs):
        if isinstance(bare, NumberInput):
            low, high, mean, variance, present = figures[:, place].tolist()
            fill = mean = min(max(mean, low), high)
            if for_medians and not np.isnan(sampled := for_medians.values[:, place]).all():
                fill = weighted_quantile(sampled.astype(np.float64), for_medians.weights, 0.5)
            column = replace(bare, rules=replace(bare.rules, replacement=fill))
            # The figures of a mixture: the observed values, and the gaps, which all lie at `fill`.
            shift = fill - mean
            std = math.sqrt(present * (variance + (1 - present) * shift * shift))
            # Only a column of two values has the greatest variance that its range and mean allow.
            two_valued = (
                options.scale == "auto"
                and bare.vector is None
                and low < high
                and math.isclose(variance, (mean - low) * (high - mean), abs_tol=4 * math.ulp(mean) * (high - low))
            )
            described = NumberColumn(column, column.value, low, high, mean + (1 - present) * shift, std)
            yield (
                bare.name,
                replace(
                    described,
                    present=present,
                    two_valued=two_valued,
                    raw_range=(low, high),
                    raw_std=math.sqrt(variance),
                ),
            )


def _shaped(column: NumberColumn, values: Floats, weights: Floats, roots: int | None, by_median: bool) -> NumberColumn:
    low, high, present = column.low, column.high, column.present
    if low == high or (column.two_valued and not ((values > low) & (values < high)).any()):
        return column
    if (shape := shape_of(values, weights, low, high, roots)) is None:
        return replace(column, two_valued=False)
    # A long tail drags the raw mean far from the ordinary rows, so a gap takes the mean of the tamed values.
    taming, rules = shape.taming, column.input.rules
    fill = rules.replacement if by_median else float(taming.undo(shape.mean))
    filled, shift = (
        replace(column.input, rules=replace(rules, replacement=fill)),
        float(taming.apply(fill)) - shape.mean,
    )
    mean, std = (
        shape.mean + (1 - present) * shift,
        math.sqrt(present) * math.hypot(shape.std, math.sqrt(1 - present) * shift),
    )
    tamed_low, tamed_high = taming.apply(np.array([low, high])).tolist()
    value = taming.on(filled.value)
    return replace(
        column,
        input=filled,
        value=value,
        low=tamed_low,
        high=tamed_high,
        mean=mean,
        std=std,
        two_valued=False,
        shape=shape,
    )


def _magnifier(column: NumberColumn) -> float:
    """A power of two, so that using it rounds nothing."""
    largest = max(-column.low, column.high)
    return 2.0 ** min(-math.frexp(largest)[1], 1000) if 0 < largest < _SMALLEST_PLAIN else 1.0


def _measured(columns: Sequence[NumberColumn], inputs: Sequence[Input], rows: TrainingRows) -> list[NumberColumn]:
    magnifiers = np.array([_magnifier(column) for column in columns])
    engine = feature_engine(
        inputs, [each.value * float(factor) for each, factor in zip(columns, magnifiers, strict=True)]
    )
    tally = rows.blocks.reduce(partial(_tally_features, engine))
    figures = np.array([tally.low, tally.high, tally.moments.mean()[0], np.sqrt(tally.moments.variance()[0])])
    return [
        replace(column, low=low, high=high, mean=mean, std=std)
        for column, (low, high, mean, std) in zip(columns, (figures / magnifiers).T.tolist(), strict=True)
    ]


@dataclass(frozen=True)
class _ColumnTally:
    moments: Moments
    all_rows: Sums
    """Only its weight matters."""
    low: Floats
    high: Floats

    def __add__(self, other: "_ColumnTally") -> "_ColumnTally":
        extremes = np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        return _ColumnTally(self.moments + other.moments, self.all_rows + other.all_rows, *extremes)


def _tally_inputs(block: Block) -> _ColumnTally:
    values, weights = block.values, block.weights
    counted = values if weights is None or weights.all() else values[weights > 0]
    return _ColumnTally(
        Moments.of(values, weights=weights),
        Sums.of(np.zeros((len(values), 1)), weights=weights),
        _extreme(np.fmin, counted),
        _extreme(np.fmax, counted),
    )


def _tally_features(engine: Engine, block: Block) -> _ColumnTally:
    return _tally_inputs(Block(engine.features(block.values), block.weights))


def _extreme(pick: np.ufunc, values: Floats) -> Floats:
    """Of each column. NumPy is slow down narrow rows, so those are first laid side by side."""
    rows, width = values.shape
    together = 1024 // width
    if values.flags.c_contiguous and rows >= together > 1:
        even = rows - rows % together
        folded = pick.reduce(values[:even].reshape(-1, together * width), axis=0).reshape(together, width)
        values = np.concatenate([folded, values[even:]])
    return pick.reduce(values, axis=0, initial=np.nan)
