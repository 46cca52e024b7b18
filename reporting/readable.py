"""A model's rules and preparation as short text, whatever the size of its expression graph."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import assert_never

from ..model import (
    Feature,
    Input,
    Interval,
    Model,
    NumberInput,
    NumberRules,
    TextInput,
    expressions as ex,
    power_transforms,
)
from ..model.graph import divides_by_length, logarithms
from .figure_texts import listed, shortened

_INLINE_LENGTH = 48
_MOST_LENGTH = 240
_SUM, _PRODUCT, _ATOM = 1, 2, 3
_PRECEDENCE = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_COMPARES = {"delta": "counts 1 if it differs", "equal": "counts 1 if it is equal", "gaussian": "Gaussian similarity"}


def measure_text(model: Model) -> str:
    if model.measure == "euclidean" and all(divides_by_length(each.expression) for each in model.features):
        return "cosine"
    return f"Minkowski (p = {model.power:g})" if model.measure == "minkowski" else model.measure.capitalize()


def input_kind(column: Input) -> str:
    return "text" if isinstance(column, TextInput) else "number" if column.vector is None else "vector"


def rule_texts(column: Input) -> list[str]:
    return list(_number_rules(column.rules) if isinstance(column, NumberInput) else _text_rules(column))


def _number_rules(rules: NumberRules) -> Iterator[str]:
    if rules.missing_values:
        yield f"missing if {listed([_constant(each) for each in rules.missing_values])}"
    if rules.invalid != "as_is" and (rules.valid or rules.invalid_values):
        if rules.valid:
            yield f"valid in {listed([_interval(each) for each in rules.valid], 5)}"
        if rules.invalid_values:
            yield f"invalid if {listed([_constant(each) for each in rules.invalid_values])}"
        yield _invalid_rule(rules.invalid, _constant(rules.invalid_replacement))
    if rules.outliers != "as_is":
        limits = _interval(Interval(rules.low, rules.high))
        yield f"clipped to {limits}" if rules.outliers == "as_extreme" else f"missing outside {limits}"
    if not math.isnan(rules.replacement):
        yield "a gap is refused" if math.isinf(rules.replacement) else f"a gap becomes {_constant(rules.replacement)}"


def _text_rules(column: TextInput) -> Iterator[str]:
    rules = column.rules
    if column.categories:
        yield listed([shortened(each, 30) for each in column.categories], 6)
    if column.aliases:
        yield listed([f"{shortened(spelling)!r} means {shortened(meant)!r}" for spelling, meant in column.aliases], 3)
    if rules.missing_values:
        yield f"missing if {listed([repr(shortened(each)) for each in rules.missing_values])}"
    if rules.invalid != "as_is" and (rules.closed or rules.invalid_values):
        yield "other text is invalid" if rules.closed else f"invalid if {listed(rules.invalid_values)}"
        yield _invalid_rule(rules.invalid, repr(rules.invalid_replacement))
    if rules.required or rules.replacement is not None:
        yield "a gap is refused" if rules.required else f"a gap becomes {rules.replacement!r}"


def _invalid_rule(treatment: str, replacement: str) -> str:
    outcomes = {"as_missing": "is a gap", "as_value": f"becomes {replacement}", "return_invalid": "is refused"}
    return f"an invalid value {outcomes[treatment]}"


def _interval(interval: Interval) -> str:
    if interval.low == interval.high:
        return _constant(interval.low)
    opening, closing = "[" if interval.low_closed else "(", "]" if interval.high_closed else ")"
    return f"{opening}{interval.low:g}, {interval.high:g}{closing}"


def _constant(value: float) -> str:
    return "missing" if math.isnan(value) else "invalid" if math.isinf(value) else f"{value:.6g}"


def feature_notes(feature: Feature) -> list[str]:
    """How a feature counts, where that is not as usual."""
    notes = [f"weight {feature.weight:g}"] if feature.weight != 1 else []
    return notes + ([_COMPARES[feature.compare]] if feature.compare in _COMPARES else [])


def formulas(model: Model) -> tuple[list[str], dict[str, str]]:
    """Each feature's formula, and the long shared steps that they use by name.

    A column's name stands for its value after its rules. No formula passes a few lines: the rest becomes an ellipsis.
    """
    columns = {column.value: column.name for column in model.inputs if isinstance(column, NumberInput)}
    logs, powers = logarithms(model.steps), power_transforms(model.steps)

    def operands(step: ex.Expression) -> tuple[ex.Expression, ...]:
        if step in powers:
            return (powers[step].value,)
        return () if step in columns else (logs[step],) if step in logs else step.operands

    uses = Counter(feature.expression for feature in model.features)
    for step in reversed(model.steps):
        if uses[step]:
            uses.update(operands(step))

    texts: dict[ex.Expression, tuple[str, int]] = {}
    shared: dict[str, str] = {}
    for step in filter(uses.__getitem__, model.steps):
        parts = [texts[operand] for operand in operands(step)]
        if step in columns:
            text, precedence = shortened(columns[step]), _ATOM
        elif step in powers:
            text, precedence = f"{powers[step].name}({parts[0][0]}, {_constant(powers[step].power)})", _ATOM
        elif step in logs:
            text, precedence = f"log1p({parts[0][0]})", _ATOM
        else:
            text, precedence = _formula(step, parts)
        text = shortened(text, _MOST_LENGTH)
        if parts and uses[step] > 1 and len(text) > _INLINE_LENGTH:
            name = f"${len(shared) + 1}"
            shared[name], text, precedence = text, name, _ATOM
        texts[step] = text, precedence
    return [texts[feature.expression][0] for feature in model.features], shared


def _formula(step: ex.Step, parts: list[tuple[str, int]]) -> tuple[str, int]:
    plain = [text for text, _ in parts]
    match step:
        case ex.Arithmetic("+" | "-" as symbol, _, ex.Constant(value)) if value < 0:
            return f"{plain[0]} {'+' if symbol == '-' else '-'} {_constant(-value)}", _SUM
        case ex.Arithmetic(symbol):
            precedence = _PRECEDENCE[symbol]
            left = f"({plain[0]})" if parts[0][1] < precedence else plain[0]
            right = f"({plain[1]})" if parts[1][1] < precedence + (symbol in "-/") else plain[1]
            return f"{left} {symbol} {right}", precedence
        case ex.Reference(column):
            return f"raw({shortened(column)})", _ATOM
        case ex.Constant(value):
            return _constant(value), _ATOM
        case ex.Lookup():
            return _lookup(step), _ATOM
        case ex.FillMissing(_, value):
            return f"required({plain[0]})" if math.isinf(value) else f"fill({plain[0]}, {_constant(value)})", _ATOM
        case ex.Choose(left, "<", right, then, otherwise) if then in (left, right) and {then, otherwise} == {
            left,
            right,
        }:
            return f"{'min' if then == left else 'max'}({plain[3]}, {plain[2]})", _ATOM
        case ex.Choose(_, comparison):
            return f"if({plain[0]} {comparison} {plain[1]}, {plain[2]}, {plain[3]})", _ATOM
        case ex.Function(name):
            return f"{name}({', '.join(plain)})", _ATOM
    assert_never(step)


def _lookup(step: ex.Lookup) -> str:
    entries = [f"{shortened(text, 30)}: {_constant(value)}" for text, value in step.table[:6]]
    if len(step.table) > len(entries):
        entries.append(f"{len(step.table) - len(entries):,} more")
    if _constant(step.if_missing) != _constant(step.otherwise):
        entries.append(f"gap: {_constant(step.if_missing)}")
    return f"{shortened(step.column)}{{{', '.join([*entries, f'else {_constant(step.otherwise)}'])}}}"
