"""The library's functions of numbers, booleans and text."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ....model import InvalidModelError, formulas
from ....model.expressions import COMPARISONS, OPERATORS, Expression, arithmetic, call, fill_missing
from . import distances
from .avro import is_long
from .conditions import Compare, Condition, Flag, Present, negation
from .distances import Coordinate, Matches, Nearest, Term, Total
from .values import Symbolic, Text, Value, expect, finite_constant, number, unexpected


def _in_distance(*values: Value) -> bool:
    return any(isinstance(value, Coordinate | Term | Total) for value in values)


def _plain(symbol: Any, left: Value, right: Value) -> Value:
    if symbol == "/" or not (type(left) is type(right) is int):
        return arithmetic(symbol, number(left), number(right))
    if not is_long(result := OPERATORS[symbol](left, right)):
        raise InvalidModelError("an integer overflows")
    return result


def add(left: Value, right: Value) -> Value:
    return distances.combine("+", left, right) if _in_distance(left, right) else _plain("+", left, right)


def subtract(left: Value, right: Value) -> Value:
    return distances.difference(left, right) if _in_distance(left, right) else _plain("-", left, right)


def multiply(left: Value, right: Value) -> Value:
    return distances.product(left, right) if _in_distance(left, right) else _plain("*", left, right)


def _divide(left: Value, right: Value) -> Value:
    return multiply(left, _plain("/", 1.0, right)) if isinstance(left, Term) else _plain("/", left, right)


def power(base: Value, exponent: Value) -> Value:
    if isinstance(base, Nearest):
        return Nearest(distances.as_total(power(base.total, exponent)))
    if _in_distance(base):
        return distances.raised(base, finite_constant(exponent))
    if type(base) is type(exponent) is int and exponent < 0:
        raise unexpected(exponent, "a power that keeps an integer whole")
    return call("pow", number(base), number(exponent))


def square_root(value: Value) -> Value:
    if isinstance(value, Nearest):
        return power(value, 0.5)
    return power(distances.as_total(value), 0.5) if _in_distance(value) else call("sqrt", number(value))


def absolute(value: Value) -> Value:
    return distances.absolute(value) if isinstance(value, Term) else formulas.absolute(number(value))


def maximum(left: Value, right: Value) -> Value:
    if _in_distance(left, right):
        return distances.combine("max", left, right)
    return max(left, right) if type(left) is type(right) is int else formulas.maximum(number(left), number(right))


def minimum(left: Value, right: Value) -> Value:
    return min(left, right) if type(left) is type(right) is int else formulas.minimum(number(left), number(right))


def _gaussian(left: Value, right: Value, sigma: Value) -> Term:
    term = distances.difference(left, right)
    return replace(term, compare="gaussian", scale=abs(finite_constant(sigma)), power=1.0, weight=1.0)


def _ordered(comparison: str, left: Value, right: Value) -> Value:
    if left is None or right is None:
        raise unexpected(None, "a number")
    if type(left) is type(right) and isinstance(left, int | str):
        return COMPARISONS[comparison](left, right)
    return Compare(number(left), comparison, number(right))


def equal(left: Value, right: Value) -> Value:
    if _in_distance(left, right):
        return Matches(replace(distances.difference(left, right), power=1.0, weight=1.0), negated=False)
    if left is None or right is None:
        return opposite(presence(right if left is None else left))
    for first, second in ((left, right), (right, left)):
        if isinstance(first, Text):
            return Flag(first.lookup({expect(second, str): 1.0}, 0.0))
        if isinstance(first, Condition) and isinstance(second, bool):
            return first if second else opposite(first)
    return _ordered("==", left, right)


def opposite(test: Value) -> Value:
    match test:
        case bool():
            return not test
        case Condition():
            return negation(test)
        case Matches():
            return replace(test, negated=not test.negated)
    raise unexpected(test, "a condition")


def presence(value: Value) -> bool | Present:
    """Whether `value` is not null."""
    match value:
        case Expression():
            return Present(value)
        case Text():
            return Present(value.presence())
        case Flag():
            return Present(value.indicator)
        case Symbolic():
            raise unexpected(value, "a number, text or boolean")
    return value is not None


def _is_finite(value: Value) -> bool | Present:
    # A row with no finite distance is bad in any case.
    return isinstance(value, Nearest) or Present(number(value), finite=True)


def _default_on_null(value: Value, default: Value) -> Value:
    match value:
        case Text():
            return value if value.default is not None else replace(value, default=expect(default, str))
        case Flag() if isinstance(default, bool):
            return Flag(fill_missing(value.indicator, float(default)))
        case Expression():
            return Present(value).pick(value, number(default))
    return value if presence(value) else default


def _default_on_non_number(value: Value, default: Value) -> Value:
    return Present(number(value), finite=True).pick(number(value), number(default))


def _double(value: Value) -> Value:
    return value if isinstance(value, Nearest) or _in_distance(value) else number(value)


def _negative(value: Value) -> Value:
    return multiply(value, -1.0) if isinstance(value, Term) else _plain("-", 0, value)


FUNCTIONS: Mapping[str, tuple[str, Callable[..., Value]]] = {
    "+": ("x y", add),
    "-": ("x y", subtract),
    "*": ("x y", multiply),
    "/": ("x y", _divide),
    "**": ("x y", power),
    "u-": ("x", _negative),
    "min": ("x y", minimum),
    "max": ("x y", maximum),
    "==": ("x y", equal),
    "!=": ("x y", lambda x, y: opposite(equal(x, y))),
    "<": ("x y", partial(_ordered, "<")),
    "<=": ("x y", partial(_ordered, "<=")),
    ">": ("x y", lambda x, y: _ordered("<", y, x)),
    ">=": ("x y", lambda x, y: _ordered("<=", y, x)),
    "!": ("x", opposite),
    "m.abs": ("x", absolute),
    "m.sqrt": ("x", square_root),
    "m.floor": ("x", lambda x: call("floor", number(x))),
    "m.ceil": ("x", lambda x: _negative(call("floor", number(_negative(x))))),
    "m.exp": ("x", lambda x: call("exp", number(x))),
    "m.ln": ("x", lambda x: call("ln", number(x))),
    "m.ln1p": ("x", lambda x: call("log1p", number(x))),
    "m.log10": ("x", lambda x: formulas.log10(number(x))),
    # Engines compute this very quotient, which for 1000 in base 10 is just under 3.
    "m.log": ("x base", lambda x, base: call("ln", number(x)) / call("ln", number(base))),
    "m.pi": ("", lambda: math.pi),
    "m.e": ("", lambda: math.e),
    "cast.double": ("x", _double),
    "cast.float": ("x", lambda x: call("float32", number(x))),
    "cast.int": ("x", lambda x: expect(x, int)),
    "cast.long": ("x", lambda x: expect(x, int)),
    "s.int": ("x", lambda x: str(expect(x, int))),
    "s.number": ("x", lambda x: str(expect(x, int))),
    "s.concat": ("x y", lambda x, y: expect(x, str) + expect(y, str)),
    "impute.isnum": ("x", _is_finite),
    "impute.isnan": ("x", lambda x: opposite(_is_finite(x))),
    "impute.defaultOnNull": ("x default", _default_on_null),
    "impute.defaultOnNonNum": ("x default", _default_on_non_number),
    "metric.absDiff": ("x y", lambda x, y: absolute(subtract(x, y))),
    "metric.gaussianSimilarity": ("x y sigma", _gaussian),
}
"""For each function: its parameters' names in the specification, and its meaning."""
