"""From inputs to features: fill the gaps, tame or take logarithms, scale or code, weight, project, and normalize."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...clustering import Sampler, usual_size
from ...clustering.datasets import Block
from ...engine import BAD_ROW, LARGEST, Engine
from ...model import (
    ColumnLimits,
    DataError,
    Feature,
    Input,
    Model,
    NumberInput,
    Taming,
    TextInput,
    column_of,
    column_spans,
    option,
    taming_of,
    vector_spans,
)
from ...model.expressions import MISSING, Constant, fill_missing
from ...model.formulas import unit_length
from ...model.graph import columns_by_step
from ...reporting import counted, exact, number, percent
from ...scorers import Bound, all_problems, first_error
from ...scorers.runtimes import raw_rows
from ...tables import value_text
from .components import principal_components
from .limits import column_limits
from .options import PreparationOptions, Scaling
from .rows import RawPart, TrainingRows, empty_rows
from .statistics import NumberColumn, describe_numbers, feature_engine
from .vectors import element_means

_MOSTLY_PRESENT = 0.8
_SCALINGS = {
    "auto": "z-scored",
    "zscore": "z-scored",
    "minmax": "scaled from 0 to 1",
    "robust": "scaled by its quartiles",
    "none": "not scaled",
}


@dataclass(frozen=True)
class Preparation:
    """A model without its centers."""

    inputs: Sequence[Input]
    features: Sequence[Feature]
    warnings: Sequence[str]
    descriptions: Mapping[str, str]
    """What each column got, in words."""
    limits: Mapping[str, ColumnLimits] = field(default_factory=dict)
    usual_moments: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For a column with wild values, the mean and deviation without them, which is what a later batch should have."""

    def engine(self) -> Engine:
        return feature_engine(self.inputs, [feature.expression for feature in self.features])


@dataclass(frozen=True)
class _Prepared:
    """One column. `width` is the range of its features, and `variance` their summed variance."""

    inputs: Sequence[Input]
    features: list[Feature]
    width: float
    variance: float
    steps: Sequence[str]
    """In words."""

    @property
    def name(self) -> str:
        return column_of(self.inputs[0])


def prepare(rows: TrainingRows, sampler: Sampler, *, cosine: bool, older: Model | None = None) -> Preparation:
    """Each number column takes as many roots as it did in the `older` model."""
    options = rows.options
    spans, vectors = column_spans(rows.inputs), vector_spans(rows.inputs)
    is_plain = bool(vectors) and len(spans) == 1 and options.scale in ("auto", "none") and options.impute == "mean"
    numbers = {} if is_plain else describe_numbers(rows, sampler, _roots(older) if older else {})
    singles = [each for each in numbers.values() if each.input.vector is None]
    limits = column_limits(rows, [each for each in singles if each.shape or options.pca])
    columns: list[_Prepared] = []
    for name, span in spans.items():
        column, weight = rows.inputs[span.start], options.column_weights.get(name, 1.0)
        if is_plain:
            prepared = _plain_vector(rows, weight)
        elif name in vectors:
            prepared = _vector([numbers[each.name] for each in rows.inputs[span]], options, weight, len(spans) == 1)
        elif isinstance(column, TextInput):
            prepared = (_ranked if name in options.orders else _one_hot)(column, rows, weight)
        elif numbers[name].two_valued:
            prepared = _two_valued(numbers[name], weight)
        else:
            prepared = _scaled(numbers[name], options, weight, limits[name][1] if name in limits else 0)
        columns.append(replace(prepared, steps=[*prepared.steps, *[f"weighted by {weight:g}"] * (weight != 1)]))
    if 0 < max(column.width for column in columns) < 1 / LARGEST:
        raise DataError(
            f"the values differ so little that their squared distances are all 0. Use {option('scale', 'auto')}"
        )

    inputs, last_steps = [each for column in columns for each in column.inputs], []
    features = _named_apart([feature for column in columns for feature in column.features])
    if options.pca:
        sample = sampler.draw(usual_size(len(features)))
        sampled = feature_engine(inputs, [feature.expression for feature in features]).features(sample.values)
        features, held = principal_components(features, sampled, sample.weights, options.pca)
        last_steps = [
            f"mixed into {counted(len(features), 'principal component')} with {percent(held, 0)} of the variance"
        ]
    if cosine:
        unit = unit_length([feature.expression for feature in features])
        features = [replace(feature, expression=each) for feature, each in zip(features, unit, strict=True)]
    wild = [each for each in numbers.values() if each.has_wild_values]
    preparation = Preparation(
        inputs,
        features,
        [*rows.warnings, *map(_wild_value_warning, wild), *_dominance_warnings(columns, options.scale)],
        {column.name: ", ".join([*column.steps, *last_steps]) for column in columns},
        {name: each for name, (each, _) in limits.items()},
        {each.input.name: each.shape.usual_moments for each in wild if each.shape},
    )
    if cosine:
        refuse_bad_rows(rows, preparation, f"choose another {option('distance')} or {option('scale')}")
    return preparation


def _roots(model: Model) -> dict[str, int]:
    behind, roots = columns_by_step(model.steps), dict.fromkeys(model.input_names, 0)
    for step in model.steps:
        if len(behind[step]) == 1 and (found := taming_of(step)):
            roots[min(behind[step])] = found[0].roots
    return roots


def _one_hot(column: TextInput, rows: TrainingRows, weight: float) -> _Prepared:
    shares = rows.shares[column.name]
    features = [Feature(f"{column.name}={each}", column.indicator(each) * weight) for each in column.categories]
    variance = weight * weight * math.fsum(shares[each] * (1 - shares[each]) for each in column.categories)
    steps = [f"one-hot coded in {len(features):,} {'category' if len(features) == 1 else 'categories'}"]
    return _Prepared([column], features, weight, variance, [*steps, *_rare_steps(column, rows)])


def _rare_steps(column: TextInput, rows: TrainingRows) -> list[str]:
    rare = len(set(rows.shares[column.name]).difference(column.categories))
    return [f"with {counted(rare, 'rare value')} counted as unseen"] * bool(rare)


def _ranked(column: TextInput, rows: TrainingRows, weight: float) -> _Prepared:
    """Ranks are evenly spaced, and scaled as a number column would be. A gap or an unseen value takes the mean."""
    shares = np.array([rows.shares[column.name].get(each, 0.0) for each in column.categories])
    shares /= shares.sum()
    ranks, scale = np.arange(len(shares), dtype=np.float64), rows.options.scale
    mean = float((ranks * shares).sum())
    std = math.sqrt((np.square(ranks - mean) * shares).sum())
    quartiles = tuple(float(np.searchsorted(np.cumsum(shares), share)) for share in (0.25, 0.5, 0.75))
    origin, unit = _origin_and_unit(
        NumberColumn(NumberInput("rank"), Constant(0.0), 0.0, ranks[-1], mean, std, quartiles), scale
    )
    if scale == "auto":  # Or a rare level would stand out as a rare flag does.
        unit = max(unit, 1 / math.sqrt(2))
    value = column.lookup(dict(zip(column.categories, ranks.tolist(), strict=True)), mean, mean)
    steps = [
        f"ranked from {column.categories[0]!r} to {column.categories[-1]!r}",
        _SCALINGS[scale],
        *_rare_steps(column, rows),
    ]
    feature = Feature(column.name, (value - origin) / unit * weight)
    return _Prepared([column], [feature], ranks[-1] / unit * weight, (std / unit * weight) ** 2, steps)


def _two_valued(column: NumberColumn, weight: float) -> _Prepared:
    """The very features that two categories would give, and so 0 in both for a gap."""
    bare = replace(column.input, rules=replace(column.input.rules, replacement=MISSING))
    features = [
        Feature(f"{bare.name}={value_text(own)}", (fill_missing(bare.value, other) - other) / (own - other) * weight)
        for own, other in ((column.low, column.high), (column.high, column.low))
    ]
    variance = 2 * (column.std / (column.high - column.low) * weight) ** 2
    return _Prepared([bare], features, weight, variance, ["two values, coded as two categories"])


def _scaled(column: NumberColumn, options: PreparationOptions, weight: float, capped: int) -> _Prepared:
    name, shape, (origin, unit) = column.input.name, column.shape, _origin_and_unit(column, options.scale)
    if shape and shape.unit:
        unit = shape.unit
    elif options.scale == "auto" and column.present:
        # Filled gaps shrink the deviation, which would make outliers of the few rows that have a value.
        unit /= math.sqrt(min(column.present / _MOSTLY_PRESENT, 1.0))
    low, high = ((each - origin) / unit * weight for each in (column.low, column.high))
    if max(-low, high) >= LARGEST:
        remedy = f"Use {option('scale', 'auto')}, or less {option('column_weight')}"
        raise DataError(f"column {name!r} passes {LARGEST:g} once scaled. {remedy}")
    # A product is quicker than a quotient, which pays for the first root.
    quick = shape and shape.taming.roots and math.isfinite(weight / unit)
    value = (column.value - origin) * (weight / unit) if quick else (column.value - origin) / unit * weight
    steps = ["logarithm of 1 + x"] * (name in options.log) + [*_taming_steps(column, capped)]
    steps.append("scaled like a flag, as it mostly has one value" if shape and shape.unit else _SCALINGS[options.scale])
    return _Prepared([column.input], [Feature(name, value)], high - low, (column.std / unit * weight) ** 2, steps)


def _plain_vector(rows: TrainingRows, weight: float) -> _Prepared:
    """A vector that is clustered alone and unscaled needs only what fills its gaps."""
    means, size = element_means(rows.blocks)
    elements = [each for each in rows.inputs if isinstance(each, NumberInput)]
    filled = [
        replace(each, rules=replace(each.rules, replacement=mean))
        for each, mean in zip(elements, means.tolist(), strict=True)
    ]
    if size * weight >= LARGEST:
        raise DataError(
            f"column {column_of(filled[0])!r} passes {LARGEST:g} once weighted. Use less {option('column_weight')}"
        )
    features = [Feature(each.name, each.value * weight) for each in filled]
    return _Prepared(filled, features, size * weight, 0.0, [f"a vector of length {len(filled):,}", _SCALINGS["none"]])


def _vector(elements: Sequence[NumberColumn], options: PreparationOptions, weight: float, alone: bool) -> _Prepared:
    """Beside other columns, one factor for all its elements makes it count as one column."""
    steps, factor = [f"a vector of length {len(elements):,}"], 1.0
    if options.scale in ("auto", "none"):
        if options.scale == "auto" and not alone:
            factor = 1 / (math.hypot(*(each.std for each in elements)) or 1.0)
        options = replace(options, scale="none")
        steps += [_SCALINGS["none"]] * (factor == 1)
    else:
        factor = 1.0 if alone else 1 / math.sqrt(len(elements))
        steps.append(f"each element {_SCALINGS[options.scale]}")
    parts = [_scaled(each, options, weight * factor, 0) for each in elements]
    return _Prepared(
        [each.input for each in elements],
        [each.features[0] for each in parts],
        max(each.width for each in parts),
        math.fsum(each.variance for each in parts),
        steps + ["scaled as a whole to count as one column"] * (factor != 1),
    )


def _taming_steps(column: NumberColumn, capped: int) -> Iterator[str]:
    low, high, roots = column.shape.taming if column.shape else Taming()
    if capped:
        below, above = (exact(float(f"{each:.4g}")) for each in (low, high))
        caps = [f"below at {below}"] * (column.raw_range[0] < low) + [f"at {above}"] * (column.raw_range[1] > high)
        yield f"{counted(capped, 'row')} capped {' and '.join(caps)}"
    if roots:
        yield (
            f"{('square', 'fourth', 'eighth')[roots - 1]} root"
            + f" of x {'−' if low > 0 else '+'} {number(abs(low))}" * bool(low)
        )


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


def _wild_value_warning(column: NumberColumn) -> str:
    return (
        f"column {column.input.name!r} has a few values far outside the rest. "
        "They are capped, so they take no cluster, "
        "but they do count in the means that are shown. Scoring this table flags their rows as far"
    )


def _dominance_warnings(columns: Sequence[_Prepared], scale: Scaling) -> Iterator[str]:
    varying = [column for column in columns if column.variance > 0]
    if len(varying) < 2:
        return
    largest = max(varying, key=lambda column: column.variance)
    share = 1 / math.fsum(column.variance / largest.variance for column in varying)
    if share > (0.9 if len(varying) < 4 else 0.75):
        remedy = (
            option("column_weight")
            if scale in ("auto", "zscore")
            else f"{option('scale', 'auto')}, {option('log')} or {option('column_weight')}"
        )
        yield (
            f"column {largest.name!r} dominates the distance, with {share:.1%} of all variance, so the other "
            f"columns hardly count. If that is not meant, see {remedy}"
        )


def refuse_bad_rows(rows: TrainingRows, preparation: Preparation, other_remedy: str) -> None:
    """Stop at the first row that has no features, with its place and its cause."""
    if rows.blocks.reduce(partial(_count_bad_rows, engine := preparation.engine())):
        rows.scan(partial(_raise_for_bad_row, engine, other_remedy))


def _raise_for_bad_row(engine: Engine, other_remedy: str, part: RawPart) -> int:
    values = part.block().values
    if (bad := (engine.positions(values) == BAD_ROW) & ~empty_rows(values)).any():
        bound = Bound(list(values.T), raw_rows(engine.model, values.T).get_columns())
        raise first_error(all_problems(engine.model, bound, bad, limit=1), part.locate, other_remedy)
    return 0


def _count_bad_rows(engine: Engine, block: Block) -> int:
    return int(np.count_nonzero(engine.positions(block.values) == BAD_ROW))
