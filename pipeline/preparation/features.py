"""From inputs to features: fill the gaps, take logarithms, scale or one-hot code, weight, and normalize."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...clustering.datasets import Block
from ...engine import BAD_ROW, LARGEST, Engine
from ...model import DataError, Feature, Input, TextInput, option
from ...model.formulas import unit_length
from .options import Scaling
from .rows import RawPart, TrainingRows
from .statistics import NumberColumn, describe_numbers, feature_engine


@dataclass(frozen=True)
class Preparation:
    """A model without its centers."""

    inputs: Sequence[Input]
    features: Sequence[Feature]
    warnings: Sequence[str]

    def engine(self) -> Engine:
        return feature_engine(self.inputs, [feature.expression for feature in self.features])


@dataclass(frozen=True)
class _Prepared:
    """One column. `width` is the range of its features, and `variance` their summed variance."""

    input: Input
    features: list[Feature]
    width: float
    variance: float


def prepare(rows: TrainingRows, seed: int, *, cosine: bool) -> Preparation:
    numbers, options = describe_numbers(rows, seed), rows.options
    columns: list[_Prepared] = []
    for column in rows.inputs:
        weight = options.column_weights.get(column.name, 1.0)
        if isinstance(column, TextInput):
            columns.append(_one_hot(column, [rows.shares[column.name][each] for each in column.categories], weight))
        else:
            columns.append(_scaled(numbers[column.name], options.scale, weight))
    if 0 < max(column.width for column in columns) < 1 / LARGEST:
        raise DataError(
            f"the values differ so little that their squared distances are all 0. Use {option('scale', 'zscore')}"
        )

    features = _named_apart([feature for column in columns for feature in column.features])
    if cosine:
        unit = unit_length([feature.expression for feature in features])
        features = [replace(feature, expression=each) for feature, each in zip(features, unit, strict=True)]
    warnings = [*rows.warnings, *_dominance_warnings(columns, options.scale)]
    preparation = Preparation([column.input for column in columns], features, warnings)
    if cosine:
        _refuse_zero_rows(rows, preparation.engine())
    return preparation


def _one_hot(column: TextInput, shares: Sequence[float], weight: float) -> _Prepared:
    features = [Feature(f"{column.name}={each}", column.indicator(each) * weight) for each in column.categories]
    return _Prepared(column, features, weight, weight * weight * math.fsum(share * (1 - share) for share in shares))


def _scaled(column: NumberColumn, scale: Scaling, weight: float) -> _Prepared:
    name, (origin, unit) = column.input.name, _origin_and_unit(column, scale)
    low, high = ((each - origin) / unit * weight for each in (column.low, column.high))
    if max(-low, high) >= LARGEST:
        raise DataError(
            f"column {name!r} passes {LARGEST:g} once scaled. "
            f"Use {option('scale', 'zscore')}, or less {option('column_weight')}"
        )
    feature = Feature(name, (column.value - origin) / unit * weight)
    return _Prepared(column.input, [feature], high - low, (column.std / unit * weight) ** 2)


def _origin_and_unit(column: NumberColumn, scale: Scaling) -> tuple[float, float]:
    """What is subtracted, and what the rest is divided by. A spread of 0 gives way to the next best."""
    if scale == "none":
        return 0.0, 1.0
    if column.low == column.high:
        return column.low, 1.0
    span = column.high - column.low
    if scale == "minmax":
        return column.low, span
    if scale == "robust":
        lower, median, upper = column.quartiles
        return median, upper - lower or column.std or span
    return column.mean, column.std or span


def _named_apart(features: Sequence[Feature]) -> list[Feature]:
    """Figures are listed by feature name, and a column may itself be called `island=Biscoe`."""
    named: dict[str, Feature] = {}
    for feature in features:
        name = feature.name
        while name in named:
            name += "'"
        named[name] = replace(feature, name=name)
    return list(named.values())


def _dominance_warnings(columns: Sequence[_Prepared], scale: Scaling) -> Iterator[str]:
    varying = [column for column in columns if column.variance > 0]
    if len(varying) < 2:
        return
    largest = max(varying, key=lambda column: column.variance)
    share = 1 / math.fsum(column.variance / largest.variance for column in varying)
    if share > (0.9 if len(varying) < 4 else 0.75):
        remedy = (
            "column_weight"
            if scale == "zscore"
            else f"{option('scale', 'zscore')}, {option('log')} or {option('column_weight')}"
        )
        yield (
            f"column {largest.input.name!r} dominates the distance, with {share:.1%} of all variance, so the other "
            f"columns hardly count. If that is not meant, see {remedy}"
        )


def _refuse_zero_rows(rows: TrainingRows, engine: Engine) -> None:
    if rows.blocks.reduce(partial(_count_bad_rows, engine)):
        rows.scan(partial(_raise_for_zero_row, engine, rows.options.scale))


def _count_bad_rows(engine: Engine, block: Block) -> int:
    return int(np.count_nonzero(engine.positions(block.values) == BAD_ROW))


def _raise_for_zero_row(engine: Engine, scale: Scaling, part: RawPart) -> int:
    if (bad := np.flatnonzero(engine.positions(part.block().values) == BAD_ROW)).size:
        cause = "" if scale == "none" else f" once its gaps are filled and {option('scale', scale)} is applied"
        remedy = f"choose another {option('distance')}" + ("" if scale == "none" else f" or {option('scale')}")
        raise DataError(
            f"{part.locate(int(bad[0]))}: the row is all zeros{cause}, so it has no direction for the cosine "
            f"distance. Remove the row, or {remedy}"
        )
    return 0
