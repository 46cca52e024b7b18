"""A model's expressions as SQL.

NULL stands for both a missing value and an invalid one. Where the model treats them differently, in filling a gap or
skipping a feature, a second value says which it is.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from ...model import Model, expressions as ex
from ...model.graph import divides_by_length, logarithms
from .arithmetic import Arithmetic
from .inputs import Inputs
from .values import DEEPEST, FINITE, LARGEST, Range, Value, built

_OPPOSITES = {"<": ("<", ">="), "<=": ("<=", ">"), "==": ("=", "<>")}
_NEVER, _ALWAYS = Value("1 = 0", is_open=True), Value("1 = 1", is_open=True)
_LOGARITHMS = Range(-38.0, 710.0)


class Features:
    def __init__(self, model: Model, math: Arithmetic, inputs: Inputs) -> None:
        self._math, self._inputs = math, inputs
        self._values: dict[ex.Expression, Value] = {}
        self._gaps: dict[ex.Expression, Value] = {}
        self._ceilings = _ceilings(model)
        self._squares: dict[ex.Expression, set[ex.Expression]] = {}

        # The ranges cannot show it, but no step of the portable logarithm overflows or underflows.
        logs = {log: x for log, x in logarithms(model.steps).items() if log.tag == ex.Arithmetic.tag}
        self._in_logarithms = {step for log, x in logs.items() for step in ex.ordered_steps([log], {x})}

        results = [feature.expression for feature in model.features]
        names = {result: f"f{place}" for place, result in reversed(list(enumerate(results, 1)))}
        uses, may_ask = Counter(each for step in model.steps for each in step.operands), _asked_about_gaps(model, logs)
        for step in model.steps:
            value = self._value(step)
            if step in logs:
                value = replace(value, range=_LOGARITHMS)
            if step in names and value.depth:
                value = math.named(value, names[step])
            elif uses[step] > 1 or value.depth > DEEPEST or _reads_the_table(step):
                value = math.shared(value)
            self._values[step] = value
            if step in may_ask:
                self._gaps[step] = self.is_missing(logs[step]) if step in logs else self._gap(step)

    def value(self, step: ex.Expression) -> Value:
        return self._values[step]

    def is_missing(self, step: ex.Expression) -> Value:
        """A condition that is never NULL."""
        return self._gaps.get(step, _NEVER)

    def _value(self, step: ex.Step) -> Value:
        math, operands = self._math, [self._values[each] for each in step.operands]
        match step:
            case ex.Constant(number):
                return math.number(number)
            case ex.Reference(name):
                return self._inputs.number(name)
            case ex.Lookup():
                return self._inputs.lookup(step)
            case ex.FillMissing(ex.Reference(name), number):
                return self._inputs.number(name, number)
            case ex.FillMissing(operand, number):
                gap, fill, value = self.is_missing(operand), math.number(number), operands[0]
                text = f"CASE WHEN {gap.text} THEN {fill} ELSE {value.text} END"
                return built(text, gap, value, range=value.range | fill.range)
            case ex.Arithmetic():
                return self._arithmetic(step, *operands)
            case ex.Choose():
                return self._choice(step, *operands[2:])
            case ex.Function(name):
                return math.function(name, *operands)
        assert_never(step)

    def _arithmetic(self, step: ex.Arithmetic, left: Value, right: Value) -> Value:
        math, symbol, ceiling = self._math, step.operator, self._ceilings.get(step, LARGEST)
        if step in self._in_logarithms:
            right = math.nonzero(right) if symbol == "/" else right
            return replace(math.plain(symbol, math.finite(left), math.finite(right)), range=FINITE)
        if symbol == "/":
            return math.divide(left, right, ceiling, Range(-2.0, 2.0) if self._is_part_of_unit_vector(step) else None)
        if symbol == "*":
            return math.multiply(left, right, ceiling)
        if math.dialect.overflow_aborts and _is_sum(step) and left.range.size + right.range.size > ceiling:
            left, right = (
                value if _is_sum(term) else math.limited(value, self._ceilings[term])
                for term, value in zip(step.operands, (left, right), strict=True)
            )
        return math.add(symbol, left, right)

    def _is_part_of_unit_vector(self, step: ex.Arithmetic) -> bool:
        """Whether `step` divides by the root of a sum of squares, of which its own is one."""
        if not divides_by_length(step):
            return False
        if step.right not in self._squares:
            terms = set(_terms(step.right.operands[0]))
            are_squares = all(
                isinstance(each, ex.Arithmetic) and each.operator == "*" and each.left == each.right for each in terms
            )
            self._squares[step.right] = {each.operands[0] for each in terms if are_squares}
        return step.left in self._squares[step.right]

    def _choice(self, step: ex.Choose, then: Value, otherwise: Value) -> Value:
        left, right = self._checked(step.left), self._checked(step.right)
        below, above = left.range.within(-math.inf, right.range.high), right.range.within(left.range.low, math.inf)
        not_below = left.range.within(right.range.low, math.inf)
        not_above = right.range.within(-math.inf, left.range.high)

        def branch(taken: ex.Expression, value: Value, left_range: Range, right_range: Range) -> Value:
            """A branch that is one side of the comparison is bounded by the other, as in a cap."""
            if taken not in (step.left, step.right):
                return value
            side, bounded = (left, left_range) if taken == step.left else (right, right_range)
            return side if step.comparison == "==" else replace(side, range=bounded)

        then, otherwise = branch(step.then, then, below, above), branch(step.otherwise, otherwise, not_below, not_above)
        holds, fails = _OPPOSITES[step.comparison]
        text = (
            f"CASE WHEN {left} {holds} {right} THEN {then.text} WHEN {left} {fails} {right} THEN {otherwise.text} END"
        )
        return built(text, left, right, then, otherwise, range=then.range | otherwise.range)

    def _checked(self, step: ex.Expression) -> Value:
        """The value in a column, where it is NULL unless it is a number."""
        return self._math.shared(self._math.finite(self._values[step]))

    def _gap(self, step: ex.Step) -> Value:
        match step:
            case ex.Constant():
                return _ALWAYS
            case ex.Reference(name):
                gap = self._inputs.is_gap(name)
            case ex.Lookup():
                flag = step.map_values(lambda value: float(math.isnan(value)))
                assert isinstance(flag, ex.Lookup)
                found = self._inputs.lookup(flag)
                gap = built(f"{found} = 1", found)
            case ex.Arithmetic() | ex.Function():
                gap = self._any_gap(step.operands)
                if not gap.depth:
                    return gap
            case ex.Choose(left, comparison, right, then, otherwise):
                x, y, (holds, fails) = self._checked(left), self._checked(right), _OPPOSITES[comparison]
                gaps = self.is_missing(then), self.is_missing(otherwise), self._any_gap((left, right))
                text = (
                    f"CASE WHEN {x} {holds} {y} THEN {gaps[0]} WHEN {x} {fails} {y} THEN {gaps[1]} ELSE {gaps[2]} END"
                )
                gap = built(text, x, y, *gaps)
            case ex.FillMissing():
                return _NEVER
            case _:
                assert_never(step)
        flag = self._math.named(built(f"CASE WHEN {gap.text} THEN 1 ELSE 0 END", gap), is_whole=True)
        return Value(f"{flag} = 1", reads=flag.reads, is_open=True)

    def _any_gap(self, operands: tuple[ex.Expression, ...]) -> Value:
        """Whether an operand is missing, and none is invalid."""
        steps = [each for each in dict.fromkeys(operands) if self._values[each].constant is None]
        gaps = [self.is_missing(each) for each in steps]
        if len(steps) < 2:
            return gaps[0] if gaps else _NEVER
        (first, second), (x, y) = gaps, map(self._checked, steps)
        text = f"{first} AND ({second} OR {y} IS NOT NULL) OR {second} AND {x} IS NOT NULL"
        return built(text, first, second, x, y, is_open=True)


def _reads_the_table(step: ex.Step) -> bool:
    """Only the first step of a query can."""
    return isinstance(step.operand if isinstance(step, ex.FillMissing) else step, ex.Reference)


def _asked_about_gaps(model: Model, logs: Mapping[ex.Expression, ex.Expression]) -> set[ex.Expression]:
    """The steps for which it matters whether a NULL is a missing value. A logarithm is one if its argument is."""
    asked = {feature.expression for feature in model.features}
    for step in reversed(model.steps):
        if isinstance(step, ex.FillMissing) or (step in asked and step.may_be_missing):
            asked.update([logs[step]] if step in logs else step.operands)
    return {step for step in asked if step.may_be_missing}


def _is_sum(step: ex.Expression) -> bool:
    """Of two values, neither of which is a constant."""
    is_constant = any(isinstance(each, ex.Constant) for each in step.operands)
    return isinstance(step, ex.Arithmetic) and step.operator in "+-" and not is_constant


def _terms(total: ex.Expression) -> Iterator[ex.Expression]:
    pending, seen = [total], set()
    while pending:
        if (step := pending.pop()) not in seen:
            seen.add(step)
            if isinstance(step, ex.Arithmetic) and step.operator == "+":
                pending += step.operands
            else:
                yield step


def _ceilings(model: Model) -> dict[ex.Expression, float]:
    """For each term of a sum, its share of the largest double."""
    counts: dict[ex.Expression, int] = {}
    for step in filter(_is_sum, model.steps):
        counts[step] = min(sum(counts.get(each, 1) for each in step.operands), len(model.steps))
    ceilings: dict[ex.Expression, float] = {}
    for step in filter(_is_sum, reversed(model.steps)):
        share = ceilings.get(step, LARGEST / (counts[step] + 1))
        ceilings |= {each: min(share, ceilings.get(each, LARGEST)) for each in step.operands}
    return ceilings
