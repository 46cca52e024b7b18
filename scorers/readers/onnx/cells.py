"""What one entry of a tensor is, for any row: a constant, an expression, or something on the way to one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from ....model import UnsupportedModelError, expressions as ex
from ....model.formulas import is_missing

Scalar = float | int | bool | str


@dataclass(frozen=True, eq=False)
class Coded:
    """A value decided by one text input. Empty text is a missing value. `otherwise=None` is the text itself."""

    column: str
    table: Mapping[str, Any]
    otherwise: Any = None

    def at(self, text: str) -> Any:
        return self.table.get(text, text if self.otherwise is None else self.otherwise)

    def map(self, change: Callable[[Any], Any]) -> "Coded":
        return Coded(self.column, {text: change(value) for text, value in self.table.items()}, change(self.otherwise))

    def translate(self, mapping: Mapping[Any, Any], default: Any) -> "Coded":
        changed = self.map(lambda value: mapping.get(value, default))
        return Coded(self.column, {**mapping, **changed.table}, default) if self.otherwise is None else changed

    def equals(self, value: Scalar) -> "Coded":
        """Holds only the texts that match, so that one-hot coding takes linear time."""
        if self.otherwise in (None, value):
            return self.translate({value: True}, False)
        return Coded(self.column, dict.fromkeys(self._texts.get(value, ()), True), False)

    @cached_property
    def expression(self) -> ex.Expression:
        if self.otherwise is None or isinstance(self.otherwise, str):
            raise UnsupportedModelError(f"it uses the text of {self.column!r} as a number")
        return ex.lookup(self.column, self.table, self.otherwise, self.at(""))

    @cached_property
    def _texts(self) -> dict[Any, list[str]]:
        texts: dict[Any, list[str]] = {}
        for text, value in self.table.items():
            texts.setdefault(value, []).append(text)
        return texts


@dataclass(frozen=True)
class Comparison:
    left: ex.Expression
    symbol: ex.Comparison
    right: ex.Expression


@dataclass(frozen=True)
class AnyOf:
    """Whether any of the values is NaN, or whether any is infinite."""

    test: Literal["IsNaN", "IsInf"]
    values: frozenset[ex.Expression]


@dataclass(frozen=True)
class Unguarded:
    """A choice that takes its second branch, as IEEE does, when a compared value is missing."""

    choice: ex.Choose


Cell = Scalar | ex.Expression | Coded | Comparison | AnyOf | Unguarded

_constant = lru_cache(maxsize=256)(ex.Constant)
_ONE = ex.Constant(1.0)


def number(cell: Cell) -> ex.Expression:
    match cell:
        case ex.Expression():
            return cell
        case float() | int():
            return _constant(float(cell))
        case Coded():
            return cell.expression
        case Unguarded(choice):
            return _unless_missing(choice, [choice.left, choice.right], choice.otherwise)
        case Comparison() | AnyOf():
            return number(select(cell, 1.0, 0.0))
    raise UnsupportedModelError(f"it uses the text {cell!r} as a number")


def select(condition: Cell, then: Cell, otherwise: Cell) -> Cell:
    """ONNX's Where. The guards that give IEEE arithmetic the Model's rules fold back into the steps they guard."""
    match condition:
        case bool():
            return then if condition else otherwise
        case Comparison():
            return _choice(condition, number(then), number(otherwise))
        case AnyOf("IsNaN", values):
            return _if_missing(values, number(then), otherwise)
        case AnyOf("IsInf", values):
            result = number(otherwise)
            if then != math.inf or not values <= set(_deciding(result)):
                raise UnsupportedModelError("IsInf is supported only to pass an infinity on")
            return result
        case Coded() if merged := _merge(condition, then, otherwise):
            return merged
    return ex.choose(number(condition), "==", 0.0, number(otherwise), number(then))


def _choice(condition: Comparison, then: ex.Expression, otherwise: ex.Expression) -> Cell:
    left, right = condition.left, condition.right
    choice = ex.Choose(left, condition.symbol, right, then, otherwise)
    if right == _ONE and choice == _log1p_formula(then):
        return ex.call("log1p", then)
    return Unguarded(choice) if left.may_be_missing or right.may_be_missing else choice


def _log1p_formula(value: ex.Expression) -> ex.Expression:
    whole = value + 1.0
    return ex.choose(whole, "==", 1.0, value, ex.call("ln", whole) * (value / (whole - 1.0)))


def _if_missing(values: frozenset[ex.Expression], then: ex.Expression, otherwise: Cell) -> ex.Expression:
    if isinstance(then, ex.Constant) and math.isnan(then.value):
        match otherwise:
            case Unguarded(step) | ex.FillMissing(step, ex.INVALID):
                if values == {each for each in _deciding(step) if each.may_be_missing}:
                    return step
    result = number(otherwise)
    if isinstance(then, ex.Constant) and values == {result}:
        return ex.fill_missing(result, then.value)
    return _unless_missing(result, sorted(values, key=lambda each: each.digest), then)


def _unless_missing(result: ex.Expression, values: list[ex.Expression], instead: ex.Expression) -> ex.Expression:
    for value in values:
        if value.may_be_missing:
            result = ex.choose(is_missing(value), "==", 1.0, instead, result)
    return result


def _deciding(step: ex.Expression) -> tuple[ex.Expression, ...]:
    """The operands that make a step invalid by being so."""
    return step.operands[:2] if isinstance(step, ex.Choose) else step.operands


def _merge(condition: Coded, then: Cell, otherwise: Cell) -> Coded | None:
    """A choice in which one text input decides everything."""
    column = condition.column
    first, second = (Coded(column, {}, each) if isinstance(each, Scalar) else each for each in (then, otherwise))
    if not (isinstance(first, Coded) and isinstance(second, Coded) and first.column == second.column == column):
        return None
    texts = {**condition.table, **first.table, **second.table}
    table = {text: (first if condition.at(text) else second).at(text) for text in texts}
    return Coded(column, table, (first if condition.otherwise else second).otherwise)
