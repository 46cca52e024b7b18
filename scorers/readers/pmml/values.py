"""PMML's typed values, as the Model's expressions.

A Model computes only numbers. So text stays a promise: asked for a number for each of its possible values, it
builds the expression that gives them.

A number's type decides how it is divided, rounded and compared. As in JPMML, it can differ from row to row: the
result of an `if` has the type of the branch that was taken.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from ....model import expressions as ex
from ....model.expressions import INVALID, MISSING, Constant, Expression
from ....model.formulas import is_missing, maximum
from .budget import Budget
from .nodes import Node, parse_number, quote

DataType = Literal["boolean", "integer", "float", "double", "string"]
DATA_TYPES: tuple[DataType, ...] = ("boolean", "integer", "float", "double", "string")
"""From the narrowest to the widest."""

Table = Mapping[str, float]
Outcome = Callable[[str | None], float]
"""A number for a text, or for None, which is missing."""

_BOOLEANS = {"true": 1.0, "false": 0.0}
_FLOAT32_SPLITTER = 2.0**29 + 1


class UnreadableError(Exception):
    """A value breaks its type. The caller says where in the file."""


class UntranslatableError(Exception):
    """A Model has no way to compute this. The caller says where in the file."""


@contextmanager
def located(node: Node) -> Iterator[None]:
    """Turn those two into errors that name `node`."""
    try:
        yield
    except UnreadableError as error:
        raise node.invalid(str(error)) from None
    except UntranslatableError as error:
        raise node.unsupported(str(error)) from None


@dataclass(frozen=True)
class Typing:
    """The types that a number can have, and which of them it has in each row."""

    types: frozenset[DataType]
    rank: Expression
    """A position in `DATA_TYPES`. It is never missing."""

    @classmethod
    def fixed(cls, data_type: DataType) -> Typing:
        return cls(frozenset([data_type]), Constant(DATA_TYPES.index(data_type)))

    @classmethod
    def chosen(cls, condition: Expression, then: Typing, otherwise: Typing) -> Typing:
        rank = ex.fill_missing(select(condition, then.rank, otherwise.rank), 0.0)
        return cls(then.types | otherwise.types, rank)

    @classmethod
    def widest(cls, numbers: Iterable[Number], skip_missing: bool = False) -> Typing:
        """That of a result, which is at least an integer. With `skip_missing`, a missing argument does not count."""
        least, types, ranks = DATA_TYPES.index("integer"), set[DataType](), []
        for number in numbers:
            typing = number.typing
            types |= typing.types
            if skip_missing and number.expression.may_be_missing:
                ranks.append((number.expression, typing.rank))
            else:
                least = max(least, min(map(DATA_TYPES.index, typing.types)))
                ranks.append((None, typing.rank))
        types = set[DataType](DATA_TYPES[max(least, DATA_TYPES.index(each))] for each in types)
        if len(types) == 1:
            return cls.fixed(*types)
        counted = (rank if value is None else select(is_missing(value), Constant(0.0), rank) for value, rank in ranks)
        return cls(frozenset(types), reduce(maximum, counted, Constant(least)))

    def where(self, data_type: DataType, then: Callable[[], Expression], otherwise: Expression) -> Expression:
        """`then()` in the rows where the number has this type."""
        if data_type not in self.types or (special := then()) == otherwise:
            return otherwise
        if len(self.types) == 1:
            return special
        return ex.choose(self.rank, "==", DATA_TYPES.index(data_type), special, otherwise)

    def number(self, expression: Expression) -> Number:
        """A number of these types, which `expression` already fits."""
        return Number(expression, max(self.types, key=DATA_TYPES.index), varying=self if len(self.types) > 1 else None)

    def result(self, expression: Expression) -> Number:
        """The same, for what was computed in double precision."""
        return self.number(self.where("float", lambda: float32(expression), expression))


@dataclass(frozen=True)
class Number:
    """A boolean is 1 or 0."""

    expression: Expression
    type: DataType = "double"
    literal: str | None = None
    """A constant as text."""
    varying: Typing | None = None
    """Given if the type differs between rows. `type` is then the widest."""

    @property
    def typing(self) -> Typing:
        return self.varying or Typing.fixed(self.type)

    def lookup(self, table: Table, otherwise: float, if_missing: float) -> Expression:
        """A number for each value. The table's keys are read in this value's type, and the first match wins."""
        value = self.expression
        if self.varying:
            single, double = Number(value, "float"), Number(value, "double")
            asked = table, otherwise, if_missing
            return self.varying.where("float", lambda: single.lookup(*asked), double.lookup(*asked))
        keyed = {parse(text, self.type): result for text, result in reversed(list(table.items()))}
        if isinstance(value, ex.Lookup):
            keyed[INVALID] = INVALID
            return value.map_values(lambda found: if_missing if math.isnan(found) else keyed.get(found, otherwise))
        chosen = value * 0.0 + otherwise if not keyed else Constant(otherwise)
        for key, result in keyed.items():
            if math.isfinite(key):
                chosen = ex.choose(value, "==", key, result, chosen)
        return where_missing(value, if_missing, chosen)


@dataclass(frozen=True)
class Text:
    lookup: Callable[[Table, float, float], Expression]
    """From a table, the number for any other text, and the number for missing text."""
    labels: tuple[str, ...] | None
    """Every value that it can take, if that is known."""
    literal: str | None = None
    type: DataType = "string"


Value = Number | Text


def parse(text: str | None, data_type: DataType) -> float:
    if text is None or not text.strip():
        return MISSING
    value = _BOOLEANS.get(text.strip().lower(), parse_number(text))
    if value is None or (data_type == "boolean" and value not in (0, 1)):
        raise UnreadableError(f"{quote(text)} is not a value of type {data_type}")
    if data_type == "float":
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    return value if math.isfinite(value) else INVALID


def constant(text: str | None, data_type: DataType) -> Value:
    if data_type != "string":
        value = parse(text, data_type)
        return Number(Constant(value), data_type, _spelling(value, data_type) if math.isfinite(value) else text or None)
    labels = () if text is None else (text,)
    return Text(lambda *numbers: Constant(outcome(*numbers)(text)), labels, text)


def _spelling(value: float, data_type: DataType) -> str:
    """As Java writes it, which is the text that JPMML compares with a text field."""
    if data_type == "boolean":
        return "true" if value else "false"
    if data_type == "integer" and value.is_integer():
        return str(int(value))
    number = np.float32(value) if data_type == "float" else value
    if not value or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(number, trim="0")
    return np.format_float_scientific(number, trim="0", exp_digits=1).upper().replace("+", "")


def outcome(table: Table, otherwise: float, if_missing: float) -> Outcome:
    return lambda text: if_missing if text is None else table.get(text, otherwise)


def one_of(labels: Iterable[str | None], build: Callable[[Outcome], Expression], budget: Budget) -> Text:
    """Text that is one of `labels`. `build` gives the expression that picks among the numbers for them."""
    labels = list(labels)

    def lookup(table: Table, otherwise: float, if_missing: float) -> Expression:
        budget.spend(len(labels))
        return build(outcome(table, otherwise, if_missing))

    return Text(lookup, tuple(label for label in dict.fromkeys(labels) if label is not None))


def cast(value: Value, data_type: DataType) -> Value:
    return as_text(value) if data_type == "string" else as_number(value, data_type)


def as_number(value: Value, data_type: DataType | None = None) -> Number:
    """With no `data_type`, a number keeps its own."""
    if isinstance(value, Text):
        if value.labels is None:
            raise UntranslatableError("a number made from text whose valid values are not listed")
        data_type = data_type or "double"
        numbers = {label: parse(label, data_type) for label in value.labels}
        return Number(value.lookup(numbers, 0.0, MISSING), data_type)
    if data_type is None:
        return value
    if data_type == value.type:
        return replace(value, varying=None) if value.varying else value
    number = value.expression
    if DATA_TYPES.index(data_type) < DATA_TYPES.index(value.type):
        if data_type == "boolean":
            number = value.lookup({"0": 0.0, "1": 1.0}, INVALID, MISSING)
        elif data_type == "integer":
            number = whole(number, INVALID)
    return Number(float32(number) if data_type == "float" else number, data_type)


def as_text(value: Value) -> Text:
    if isinstance(value, Text):
        return value
    if value.literal is not None or value.expression == Constant(MISSING):
        text = constant(value.literal, "string")
        assert isinstance(text, Text)
        return text
    if value.type not in ("boolean", "integer"):
        raise UntranslatableError(f"text made from a {value.type}, which runtimes spell differently")

    def is_spelling(text: str) -> bool:
        if value.type == "boolean":
            return text in _BOOLEANS
        number = parse_number(text)
        return number is not None and math.isfinite(number) and text == str(int(number))

    def lookup(table: Table, otherwise: float, if_missing: float) -> Expression:
        return value.lookup({text: table[text] for text in table if is_spelling(text)}, otherwise, if_missing)

    return Text(lookup, tuple(_BOOLEANS) if value.type == "boolean" else None)


def compared_with(left: Number, right: Number) -> Expression:
    """`right` as a comparison takes it: in the type of `left`, so that a float 0.7 equals the constant 0.7."""

    def rounded() -> Expression:
        if isinstance(right.expression, Constant):
            single = parse(repr(right.expression.value), "float") if _is_typed(right) else INVALID
            return Constant(single) if math.isfinite(single) else right.expression
        return right.expression if right.typing.types <= {"boolean", "float"} else float32(right.expression)

    return left.typing.where("float", rounded, right.expression)


def _is_typed(number: Number) -> bool:
    """False for the missing and the invalid constant, whose type can never count."""
    return not isinstance(number.expression, Constant) or math.isfinite(number.expression.value)


def whole(number: Expression, otherwise: float) -> Expression:
    """`number` where it has no fraction."""
    return ex.choose(ex.call("floor", number), "==", number, number, otherwise)


def float32(number: Expression) -> Expression:
    match number:
        # Veltkamp's splitting is itself a rounding to single precision.
        case ex.Arithmetic("-", wide, ex.Arithmetic("-", same, value)) if wide == same == value * _FLOAT32_SPLITTER:
            number = value
    return ex.call("float32", number)


def missing_flag(value: Value) -> Expression:
    """1 where `value` is missing, else 0."""
    return value.lookup({}, 0.0, 1.0) if isinstance(value, Text) else is_missing(value.expression)


def filled(value: Value, text: str | None) -> Value:
    """`value`, or the constant `text` where it is missing."""
    if text is None:
        return value
    if isinstance(value, Number):
        number = parse(text, value.type)
        typing = value.typing
        filler = "double" if value.type == "integer" and not number.is_integer() else value.type
        if value.expression.may_be_missing and typing.types != {filler}:
            typing = Typing.chosen(is_missing(value.expression), Typing.fixed(filler), typing)
        return typing.number(ex.fill_missing(value.expression, number))
    labels = None if value.labels is None else (*value.labels, text)
    return Text(lambda table, otherwise, _: value.lookup(table, otherwise, table.get(text, otherwise)), labels)


def where_missing(value: Expression, result: float, otherwise: Expression) -> Expression:
    """`result` where `value` is missing. `otherwise` must itself be missing there."""
    if math.isnan(result) or not value.may_be_missing:
        return otherwise
    return ex.choose(is_missing(value), "==", 1.0, result, otherwise)


def select(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    """`then` where `condition` is 1, and `otherwise` where it is 0, as one node if one can say it."""
    match then, otherwise:
        case Constant(value), ex.Choose() | ex.Function() if math.isnan(value):
            # A guard that says only what the node does anyway.
            if any(each.may_be_missing and condition == is_missing(each) for each in otherwise.operands[:2]):
                return otherwise
    if isinstance(then, Constant) and isinstance(condition, ex.FillMissing) and condition == is_missing(otherwise):
        return ex.fill_missing(otherwise, then.value)
    match condition:
        case ex.Choose(left, comparison, right, Constant(1.0), Constant(0.0)):
            return ex.Choose(left, comparison, right, then, otherwise)
        case ex.Choose(left, comparison, right, Constant(0.0), Constant(1.0)):
            return ex.Choose(left, comparison, right, otherwise, then)
        case ex.Arithmetic("-", Constant(1.0), negated):
            return select(negated, otherwise, then)
        case ex.Lookup() if merged := _select_in_table(condition, then, otherwise):
            return merged
    return ex.choose(condition, "==", 1.0, then, otherwise)


def _select_in_table(condition: ex.Lookup, *branches: Expression) -> Expression | None:
    """A choice that depends on one text column alone is one lookup."""
    lookups = [condition]
    for branch in branches:
        if isinstance(branch, Constant):
            branch = ex.Lookup(condition.column, (), branch.value, branch.value)
        if not isinstance(branch, ex.Lookup) or branch.column != condition.column:
            return None
        lookups.append(branch)

    def pick(test: float, then: float, otherwise: float) -> float:
        return {1.0: then, 0.0: otherwise}.get(test, test)

    outcomes = [outcome(dict(each.table), each.otherwise, each.if_missing) for each in lookups]
    table = {text: pick(*(find(text) for find in outcomes)) for each in lookups for text, _ in each.table}
    unlisted, missing = pick(*(each.otherwise for each in lookups)), pick(*(each.if_missing for each in lookups))
    return ex.lookup(condition.column, table, unlisted, missing)


def select_value(condition: Expression, then: Value, otherwise: Value, budget: Budget) -> Value:
    if isinstance(then, Number) and isinstance(otherwise, Number):
        typings = [each.typing for each in (then, otherwise) if _is_typed(each)] or [then.typing]
        typing = typings[0] if typings[0] == typings[-1] else Typing.chosen(condition, *typings)
        return typing.number(select(condition, then.expression, otherwise.expression))
    if any(each.type in ("float", "double") and each.literal is None for each in (then, otherwise)):
        return select_value(condition, as_number(then), as_number(otherwise), budget)
    first, second = as_text(then), as_text(otherwise)

    def lookup(table: Table, unlisted: float, if_missing: float) -> Expression:
        budget.spend(10)  # Each request fans out to both branches, so nested choices can multiply.
        branches = (branch.lookup(table, unlisted, if_missing) for branch in (first, second))
        return where_missing(condition, if_missing, select(condition, *branches))

    if first.labels is None or second.labels is None:
        return Text(lookup, None)
    budget.spend(len(first.labels) + len(second.labels))
    return Text(lookup, tuple(dict.fromkeys(first.labels + second.labels)))
