"""PMML's built-in functions."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from ....model import expressions as ex
from ....model.expressions import MISSING, Constant, Expression
from ....model.formulas import absolute, expm1, is_missing, log10, maximum, minimum, total
from .values import (
    DataType,
    Number,
    Text,
    Typing,
    UntranslatableError,
    Value,
    as_number,
    as_text,
    compared_with,
    missing_flag,
    select,
)

ANY = sys.maxsize


class Builtin(NamedTuple):
    fewest: int
    most: int
    """How many arguments it takes."""
    translate: Callable[..., Value]
    undefined: Callable[..., Expression] | None = None
    """1 for the arguments that give an invalid result, for `invalidValueTreatment="asMissing"`."""
    nodes: int = 1
    """About how many nodes it builds for one or two arguments."""


def _numeric(
    formula: Callable[..., Expression], result: DataType | None = None, skip_missing: bool = False
) -> Callable[..., Number]:
    """The result has the type `result`, or else that of the widest argument."""

    def translate(*arguments: Value) -> Number:
        numbers = [as_number(argument) for argument in arguments]
        typing = Typing.fixed(result) if result else Typing.widest(numbers, skip_missing)
        return typing.result(formula(*(number.expression for number in numbers)))

    return translate


def _test(left: ex.Operand, comparison: ex.Comparison, right: ex.Operand) -> Expression:
    return ex.choose(left, comparison, right, 1.0, 0.0)


def _negated(value: Expression) -> Expression:
    return ex.arithmetic("-", 0.0, value)


def _not(condition: Expression) -> Expression:
    return ex.arithmetic("-", 1.0, condition)


def _floor(value: Expression) -> Expression:
    return ex.call("floor", value)


def _ceil(value: Expression) -> Expression:
    return _negated(_floor(_negated(value)))


def _round(value: Expression) -> Expression:
    """Halves go up."""
    below = _floor(value)
    return ex.choose(value - below, "<", 0.5, below, below + 1.0)


def _rint(value: Expression) -> Expression:
    """Halves go to the even number."""
    return ex.choose(value - _floor(value), "==", 0.5, _round(value / 2.0) * 2.0, _round(value))


def _subtract(left: Expression, right: Expression) -> Expression:
    match right:
        case ex.Arithmetic("-", value, ex.Function("floor", (same,)) as floor) if left == value == same:
            return floor  # x - modulo(x, 1) is exactly that.
    return left - right


def _divide(left: Value, right: Value) -> Value:
    dividend, divisor = as_number(left), as_number(right)
    quotient = dividend.expression / divisor.expression

    def truncated() -> Expression:
        if isinstance(quotient, Constant):
            return Constant(math.trunc(quotient.value)) if math.isfinite(quotient.value) else quotient
        return ex.choose(quotient, "<", 0.0, _ceil(quotient), _floor(quotient))

    typing = Typing.widest((dividend, divisor))
    return typing.result(typing.where("integer", truncated, quotient))


def _double_where(condition: Expression, number: Number) -> Number:
    """`number`, but a double where it would be an integer and `condition` holds."""
    typing = number.typing
    if "integer" not in typing.types:
        return number
    is_integer = typing.where("integer", lambda: Constant(1.0), Constant(0.0))
    return Typing.chosen(is_integer * condition, Typing.fixed("double"), typing).number(number.expression)


def _power(base: Value, exponent: Value) -> Value:
    result = _numeric(partial(ex.call, "pow"))(base, exponent)
    match as_number(exponent).expression:
        case Constant(value) if value >= 0:
            return result
    return _double_where(_test(_floor(result.expression), "<", result.expression), result)


def _modulo(left: Expression, right: Expression) -> Expression:
    return left - _floor(left / right) * right


def _power_is_undefined(base: Expression, exponent: Expression) -> Expression:
    of_zero = _test(base, "==", 0.0) * _test(exponent, "<", 0.0)
    return of_zero + _test(base, "<", 0.0) * _test(_floor(exponent), "<", exponent)


def _count_present(values: Sequence[Expression]) -> Expression:
    return total(_not(is_missing(value)) if value.may_be_missing else Constant(1.0) for value in values)


def _skipping_missing(combine: Callable[..., Expression], neutral: float) -> Callable[..., Expression]:
    """An aggregate of the values that are present, which is missing only if all are."""

    def aggregate(*values: Expression) -> Expression:
        result = reduce(combine, (ex.fill_missing(value, neutral) for value in values))
        if all(value.may_be_missing for value in values):
            return ex.choose(_count_present(values), "==", 0.0, MISSING, result)
        return result

    return aggregate


def _aggregate(combine: Callable[..., Expression], neutral: float) -> Callable[..., Value]:
    return _numeric(_skipping_missing(combine, neutral), skip_missing=True)


def _average(*arguments: Value) -> Value:
    def mean(*values: Expression) -> Expression:
        return _skipping_missing(operator.add, 0.0)(*values) / _count_present(values)

    result = _numeric(mean, skip_missing=True)(*arguments)
    return _double_where(Constant(1.0), result) if "float" in result.typing.types else Number(result.expression)


def _all(*conditions: Expression) -> Expression:
    """False if any is false, even beside a missing one."""
    product = reduce(operator.mul, conditions)
    if not product.may_be_missing:
        return product
    none_false = reduce(operator.mul, (ex.fill_missing(each, 1.0) for each in conditions))
    return select(none_false, product, Constant(0.0))


def _equal(left: Value, right: Value) -> Number:
    if isinstance(left, Number) and isinstance(right, Number):
        return Number(_test(left.expression, "==", compared_with(left, right)), "boolean")
    variable, fixed = (right, left) if left.literal is not None else (left, right)
    if fixed.literal is None:
        raise UntranslatableError("a comparison of text with anything but a constant")
    return Number(variable.lookup({fixed.literal: 1.0}, 0.0, MISSING), "boolean")


def _ordered(comparison: ex.Comparison, swapped: bool = False) -> Callable[[Value, Value], Value]:
    def translate(left: Value, right: Value) -> Value:
        if any(isinstance(side, Text) and side.literal is None for side in (left, right)):
            raise UntranslatableError("putting text in order")
        number = as_number(left)
        sides = number.expression, compared_with(number, as_number(right))
        first, second = reversed(sides) if swapped else sides
        return Number(_test(first, comparison, second), "boolean")

    return translate


def _is_in(value: Value, *members: Value) -> Number:
    def text_of(member: Value, literal: str) -> str:
        match value, member:
            case Number(), Number(Constant(number), "float") if math.isfinite(number):
                return repr(number)  # All its digits, which a double tells from those that were written.
        return literal

    texts = [text_of(member, member.literal) for member in members if member.literal is not None]
    if len(texts) < len(members):
        raise UntranslatableError("a list whose members are not constants")
    return Number(value.lookup(dict.fromkeys(texts, 1.0), 0.0, 0.0), "boolean")


def _is_missing(value: Value) -> Number:
    return Number(missing_flag(value), "boolean")


def _opposite(predicate: Callable[..., Number]) -> Callable[..., Value]:
    return lambda *arguments: Number(_not(predicate(*arguments).expression), "boolean")


def _logical(formula: Callable[..., Expression]) -> Callable[..., Value]:
    return lambda *arguments: Number(formula(*(as_number(each, "boolean").expression for each in arguments)), "boolean")


def _respelled(change: Callable[[str], str]) -> Callable[[Value], Value]:
    def translate(value: Value) -> Value:
        text = as_text(value)
        if text.labels is None:
            raise UntranslatableError("changing text whose valid values are not listed")
        changed = {label: change(label) for label in text.labels}
        return Text(
            lambda table, otherwise, if_missing: text.lookup(
                {label: table.get(new, otherwise) for label, new in changed.items()}, otherwise, if_missing
            ),
            tuple(changed.values()),
        )

    return translate


def _substring(value: Value, *bounds: Value) -> Value:
    match [as_number(bound).expression for bound in bounds]:
        case [Constant(start), Constant(length)] if 1 <= start < math.inf and 0 <= length < math.inf:
            return _respelled(lambda text: text[int(start) - 1 :][: int(length)])(value)
    raise UntranslatableError("a substring whose start and length are not positive constants")


def _named(name: ex.FunctionName) -> Callable[..., Value]:
    return _numeric(partial(ex.call, name), "double")


def _is_zero_divisor(_: Expression, divisor: Expression) -> Expression:
    return _test(divisor, "==", 0.0)


def _at_most(limit: float) -> Callable[[Expression], Expression]:
    return lambda value: _test(value, "<=", limit)


BUILTINS = {
    "+": Builtin(2, 2, _numeric(operator.add)),
    "-": Builtin(2, 2, _numeric(_subtract)),
    "*": Builtin(2, 2, _numeric(operator.mul)),
    "/": Builtin(2, 2, _divide, _is_zero_divisor),
    "modulo": Builtin(2, 2, _numeric(_modulo), _is_zero_divisor, nodes=4),
    "sum": Builtin(1, ANY, _aggregate(operator.add, 0.0)),
    "product": Builtin(1, ANY, _aggregate(operator.mul, 1.0)),
    "min": Builtin(1, ANY, _aggregate(minimum, sys.float_info.max)),
    "max": Builtin(1, ANY, _aggregate(maximum, -sys.float_info.max)),
    "avg": Builtin(1, ANY, _average),
    "abs": Builtin(1, 1, _numeric(absolute), nodes=2),
    "floor": Builtin(1, 1, _numeric(_floor, "integer")),
    "ceil": Builtin(1, 1, _numeric(_ceil, "integer"), nodes=3),
    "round": Builtin(1, 1, _numeric(_round, "integer"), nodes=4),
    "rint": Builtin(1, 1, _numeric(_rint), nodes=12),
    "threshold": Builtin(2, 2, _numeric(lambda value, limit: _test(limit, "<", value))),
    "sqrt": Builtin(1, 1, _named("sqrt"), lambda value: _test(value, "<", 0.0)),
    "hypot": Builtin(2, 2, _numeric(lambda x, y: ex.call("sqrt", x * x + y * y), "double"), nodes=4),
    "pow": Builtin(2, 2, _power, _power_is_undefined),
    "exp": Builtin(1, 1, _named("exp")),
    "expm1": Builtin(1, 1, _numeric(expm1, "double"), nodes=9),
    "ln": Builtin(1, 1, _named("ln"), _at_most(0.0)),
    "ln1p": Builtin(1, 1, _named("log1p"), _at_most(-1.0)),
    "log10": Builtin(1, 1, _numeric(log10, "double"), _at_most(0.0), nodes=22),
    "equal": Builtin(2, 2, _equal),
    "notEqual": Builtin(2, 2, _opposite(_equal)),
    "lessThan": Builtin(2, 2, _ordered("<")),
    "lessOrEqual": Builtin(2, 2, _ordered("<=")),
    "greaterThan": Builtin(2, 2, _ordered("<", swapped=True)),
    "greaterOrEqual": Builtin(2, 2, _ordered("<=", swapped=True)),
    "isMissing": Builtin(1, 1, _is_missing),
    "isNotMissing": Builtin(1, 1, _opposite(_is_missing)),
    "isIn": Builtin(2, ANY, _is_in),
    "isNotIn": Builtin(2, ANY, _opposite(_is_in)),
    "not": Builtin(1, 1, _logical(_not)),
    "and": Builtin(2, ANY, _logical(_all)),
    "or": Builtin(2, ANY, _logical(lambda *conditions: _not(_all(*map(_not, conditions))))),
    "lowercase": Builtin(1, 1, _respelled(str.lower)),
    "uppercase": Builtin(1, 1, _respelled(str.upper)),
    "substring": Builtin(3, 3, _substring),
    "trimBlanks": Builtin(1, 1, _respelled(lambda text: text.strip(" \t\r\n"))),
}
"""All but `if`, which treats missing values in its own way."""
