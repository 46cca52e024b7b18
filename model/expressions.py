"""The closed set of nodes that derive features from inputs.

Every value is a float64. NaN means *missing* and infinity means *invalid*. An operation gives invalid if
an operand is invalid or its result is not finite (x / 0, the root of a negative number, an overflow), and
otherwise missing if an operand is missing.

Expressions form a graph and are equal when their structure is, so shared work is found rather than
declared. Build them with the operators and the lower-case functions here, which keep one normal form.
Graphs may be thousands of nodes deep: loop over `ordered_steps`, and do not recurse.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, ClassVar, Literal

Operator = Literal["+", "-", "*", "/"]
Comparison = Literal["<", "<=", "=="]
FunctionName = Literal["sqrt", "floor", "float32", "ln", "log1p", "exp", "pow"]

OPERATORS: Mapping[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
COMPARISONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}

MISSING = math.nan
INVALID = math.inf


class Expression:
    """A node. `digest` identifies its whole graph."""

    tag: ClassVar[str]
    """Stands for the kind of node in a digest, and so in every fingerprint. It must never change."""
    operands: tuple[Expression, ...]
    digest: bytes
    may_be_missing: bool

    def _seal(self, label: object, *operands: Expression, may_be_missing: bool | None = None) -> None:
        content = repr((self.tag, label)).encode() + b"".join(each.digest for each in operands)
        if may_be_missing is None:
            may_be_missing = any(each.may_be_missing for each in operands)
        digest = blake2b(content, digest_size=16).digest()
        vars(self).update(operands=operands, digest=digest, may_be_missing=may_be_missing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.digest[:4].hex()}>"

    def __add__(self, other: Operand) -> Expression:
        return arithmetic("+", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return arithmetic("-", self, other)

    def __mul__(self, other: Operand) -> Expression:
        return arithmetic("*", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return arithmetic("/", self, other)


Operand = Expression | float


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Expression):
    """The raw value of a number input."""

    tag = "Reference"
    column: str

    def __post_init__(self) -> None:
        self._seal(str(self.column), may_be_missing=True)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expression):
    """A number, `MISSING` or `INVALID`."""

    tag = "Constant"
    value: float

    def __post_init__(self) -> None:
        vars(self)["value"] = _normal(self.value)
        self._seal(self.value, may_be_missing=math.isnan(self.value))


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Expression):
    """A number for each raw value of a text input. Empty text is missing, so it is never a key."""

    tag = "Lookup"
    column: str
    table: tuple[tuple[str, float], ...]
    otherwise: float
    if_missing: float

    def __post_init__(self) -> None:
        values = (self.otherwise, self.if_missing, *(value for _, value in self.table))
        self._seal(
            (str(self.column), self.table, self.otherwise, self.if_missing),
            may_be_missing=any(map(math.isnan, values)),
        )

    def map_values(self, change: Callable[[float], float]) -> Expression:
        table = {text: change(value) for text, value in self.table}
        return lookup(self.column, table, change(self.otherwise), change(self.if_missing))


@dataclass(frozen=True, eq=False, repr=False)
class FillMissing(Expression):
    """`operand`, or `value` where it is missing. `value` may be `INVALID`."""

    tag = "FillMissing"
    operand: Expression
    value: float

    def __post_init__(self) -> None:
        self._seal(self.value, self.operand, may_be_missing=False)


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(Expression):
    tag = "Arithmetic"
    operator: Operator
    left: Expression
    right: Expression

    def __post_init__(self) -> None:
        self._seal(self.operator, self.left, self.right)


@dataclass(frozen=True, eq=False, repr=False)
class Choose(Expression):
    """`then` where the comparison holds, else `otherwise`. The branch not taken has no effect.

    An invalid or missing `left` or `right` makes the result invalid or missing.
    """

    tag = "Choose"
    left: Expression
    comparison: Comparison
    right: Expression
    then: Expression
    otherwise: Expression

    def __post_init__(self) -> None:
        self._seal(self.comparison, self.left, self.right, self.then, self.otherwise)


@dataclass(frozen=True, eq=False, repr=False)
class Function(Expression):
    """A named function. `float32` rounds to single precision, and only `pow` takes two arguments.

    Runtimes agree to the last bit on `sqrt`, `floor` and `float32`, and not on the others.
    """

    tag = "Function"
    name: FunctionName
    arguments: tuple[Expression, ...]

    def __post_init__(self) -> None:
        self._seal(self.name, *self.arguments)


Step = Reference | Constant | Lookup | FillMissing | Arithmetic | Choose | Function
"""A `match` on a step ends in `assert_never`, so the type checker lists each place that a new kind must be taught."""


def as_expression(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else Constant(value)


def lookup(column: str, table: Mapping[str, float], otherwise: float, if_missing: float) -> Expression:
    otherwise = _normal(otherwise)
    entries = ((str(text), _normal(value)) for text, value in table.items() if text)
    kept = sorted(entry for entry in entries if not _same(entry[1], otherwise))
    return Lookup(column, tuple(kept), otherwise, _normal(if_missing))


def fill_missing(operand: Expression, value: float) -> Expression:
    if not operand.may_be_missing or math.isnan(value):
        return operand
    if isinstance(operand, Constant):
        return Constant(value)
    if isinstance(operand, Lookup):
        return operand.map_values(lambda found: value if math.isnan(found) else found)
    return FillMissing(operand, _normal(value))


def arithmetic(symbol: Operator, left: Operand, right: Operand) -> Expression:
    left, right = as_expression(left), as_expression(right)
    neutral = 0.0 if symbol in "+-" else 1.0
    match left, right:
        case Constant(first), Constant(second):
            return Constant(_fold(symbol, first, second))
        case _, Constant(second) if second == neutral:
            return left
        case Lookup() as table, Constant(second):
            return table.map_values(lambda first: _fold(symbol, first, second))
        case Constant(), _ if symbol in "+*":
            return arithmetic(symbol, right, left)
        case Constant(first), Lookup() as table:
            return table.map_values(lambda second: _fold(symbol, first, second))
    return Arithmetic(symbol, left, right)


def choose(
    left: Operand,
    comparison: Comparison | Literal[">", ">=", "!="],
    right: Operand,
    then: Operand,
    otherwise: Operand,
) -> Expression:
    match comparison:
        case ">":
            return choose(right, "<", left, then, otherwise)
        case ">=":
            return choose(right, "<=", left, then, otherwise)
        case "!=":
            return choose(left, "==", right, otherwise, then)
    return Choose(as_expression(left), comparison, as_expression(right), as_expression(then), as_expression(otherwise))


def call(name: FunctionName, *arguments: Operand) -> Expression:
    return Function(name, tuple(map(as_expression, arguments)))


def ordered_steps(results: Iterable[Expression], given: Container[Expression] = ()) -> tuple[Step, ...]:
    """Each distinct node behind `results`, once, after its operands. The walk stops at nodes in `given`."""
    steps: dict[Step, None] = {}
    pending = [(result, False) for result in reversed(list(results))]
    while pending:
        node, operands_done = pending.pop()
        if operands_done:
            if not isinstance(node, Step):
                raise TypeError(f"unknown expression {node!r}")
            steps[node] = None
        elif node not in steps and node not in given:
            pending.append((node, True))
            pending.extend((operand, False) for operand in reversed(node.operands))
    return tuple(steps)


def _fold(symbol: Operator, left: float, right: float) -> float:
    if math.isinf(left) or math.isinf(right):
        return INVALID
    if math.isnan(left) or math.isnan(right):
        return MISSING
    return INVALID if symbol == "/" and right == 0 else OPERATORS[symbol](left, right)


def _normal(value: float) -> float:
    # The sign of a zero or of an infinity can never change a score.
    return INVALID if math.isinf(value) else float(value) + 0.0


def _same(first: float, second: float) -> bool:
    return first == second or (math.isnan(first) and math.isnan(second))
