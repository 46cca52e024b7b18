"""Booleans that depend on the row. Each can `pick` between two numbers."""

import math
from dataclasses import dataclass
from typing import Any

from ....model.expressions import INVALID, Constant, Expression, FillMissing, Lookup, choose, fill_missing, lookup
from ....model.formulas import is_missing
from .values import Symbolic


class Condition(Symbolic):
    description = "a condition on the row"

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        raise NotImplementedError

    def demands(self) -> list[Expression]:
        """Numbers of which one is invalid unless the condition holds."""
        return [self.pick(Constant(0.0), Constant(INVALID))]


@dataclass(frozen=True)
class Not(Condition):
    opposite: Condition

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        return self.opposite.pick(otherwise, then)


@dataclass(frozen=True)
class Compare(Condition):
    left: Expression
    comparison: Any
    right: Expression

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        return choose(self.left, self.comparison, self.right, then, otherwise)


@dataclass(frozen=True)
class Flag(Condition):
    """Holds where `indicator` is 1, and not where it is 0."""

    indicator: Expression

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        test = self.indicator
        if isinstance(test, Lookup) and (first := _as_lookup(then, test)) and (second := _as_lookup(otherwise, test)):
            return _merged(test, first, second)
        return choose(test, "==", 1.0, then, otherwise)


@dataclass(frozen=True)
class Present(Condition):
    """Holds where `value` is not missing. Where it is invalid, so is whatever was picked.

    With `finite`, this is PFA's test for a finite number, which also fails for the NaN that stands for a missing
    value where null is not allowed.
    """

    value: Expression
    finite: bool = False

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        value = self.value
        if isinstance(value, Constant) and math.isfinite(value.value):
            return then
        deciding = (then, *deciding_operands(then))
        if isinstance(otherwise, Constant):
            if math.isnan(otherwise.value) and value in deciding:
                return then
            if self.finite and otherwise.value == INVALID and _invalid_with(value, deciding):
                return then
        if self.finite and isinstance(value, FillMissing) and value.value == INVALID:
            value, then = value.operand, value.operand if then == value else then
        if then == value and isinstance(otherwise, Constant):
            return fill_missing(value, otherwise.value)
        return Flag(is_missing(value)).pick(otherwise, then)

    def demands(self) -> list[Expression]:
        return [fill_missing(self.value, INVALID)]


@dataclass(frozen=True)
class AllPresent(Condition):
    tests: tuple[Present, ...]

    def pick(self, then: Expression, otherwise: Expression) -> Expression:
        for test in self.tests:
            then = test.pick(then, otherwise)
        return then

    def demands(self) -> list[Expression]:
        return [each for test in self.tests for each in test.demands()]


def all_present(tests: list[bool | Present]) -> bool | Condition:
    unknown = [test for test in tests if isinstance(test, Present)]
    if False in tests or not unknown:
        return False not in tests
    return unknown[0] if len(unknown) == 1 else AllPresent(tuple(unknown))


def negation(condition: Condition) -> Condition:
    return condition.opposite if isinstance(condition, Not) else Not(condition)


def deciding_operands(node: Expression) -> tuple[Expression, ...]:
    """The operands that make `node` missing or invalid when they are. A choice's branches are not among them."""
    return () if isinstance(node, FillMissing) else node.operands[:2]


def _invalid_with(value: Expression, nodes: tuple[Expression, ...]) -> bool:
    """Whether `value` fails to be a finite number only where one of `nodes` is invalid."""
    return not value.may_be_missing and any(value in (node, fill_missing(node, 0.0)) for node in nodes)


def _as_lookup(value: Expression, test: Lookup) -> Lookup | None:
    if isinstance(value, Constant):
        return Lookup(test.column, (), value.value, value.value)
    return value if isinstance(value, Lookup) and value.column == test.column else None


def _merged(test: Lookup, then: Lookup, otherwise: Lookup) -> Expression:
    def picked(flag: float, first: float, second: float) -> float:
        return first if flag == 1 else second if flag == 0 else flag

    parts = (test, then, otherwise)
    tables = [(dict(part.table), part.otherwise) for part in parts]
    keys = {key for table, _ in tables for key in table}
    merged = {key: picked(*(table.get(key, default) for table, default in tables)) for key in keys}
    unlisted, if_missing = picked(*(part.otherwise for part in parts)), picked(*(part.if_missing for part in parts))
    return lookup(test.column, merged, unlisted, if_missing)
