"""A model's input columns, with their rules for missing, invalid and outlying values.

The rules take effect through the expressions that an input builds (`value`, `indicator`, `lookup`). A
format with no words for a rule carries it in those expressions, so inputs are equal by name and kind alone.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from .expressions import INVALID, MISSING, Expression, Reference, choose, fill_missing, lookup

InvalidTreatment = Literal["as_is", "as_missing", "as_value", "return_invalid"]
OutlierTreatment = Literal["as_is", "as_missing", "as_extreme"]

UNSEEN = -1
"""The code of a text value that is not in its input's vocabulary."""


@dataclass(frozen=True)
class Interval:
    """A range of valid numbers. A single valid value has `low == high`."""

    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = True
    high_closed: bool = True

    def contains(self, value: Expression) -> Expression:
        """1 inside, else 0."""
        inside = value * 0.0 + 1.0
        if math.isfinite(self.low):
            inside = choose(value, ">=" if self.low_closed else ">", self.low, inside, 0.0)
        if math.isfinite(self.high):
            inside = choose(value, "<=" if self.high_closed else "<", self.high, inside, 0.0)
        return inside


@dataclass(frozen=True)
class NumberRules:
    """Applied in the order of the fields. With no `valid` intervals, every number is valid."""

    missing_values: tuple[float, ...] = ()
    invalid_values: tuple[float, ...] = ()
    valid: tuple[Interval, ...] = ()
    invalid: InvalidTreatment = "as_is"
    invalid_replacement: float = MISSING
    outliers: OutlierTreatment = "as_is"
    low: float = -math.inf
    high: float = math.inf
    replacement: float = MISSING
    """What a missing value becomes. `MISSING` leaves it so, and `INVALID` refuses the row."""
    missing_words: tuple[str, ...] = ()
    """Texts that stand for a gap, such as `.`. No expression can hold this rule, so it acts as a table is read."""

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)  # Field by field, MISSING would differ from itself.

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True)
class NumberInput:
    tag: ClassVar[str] = "NumberInput"
    """Stands for the kind of input in every fingerprint. It must never change."""
    name: str
    rules: NumberRules = field(default=NumberRules(), compare=False)
    vector: str | None = field(default=None, compare=False)
    """The vector column that this is an element of. Build those with `vector_inputs`."""

    @cached_property
    def value(self) -> Expression:
        """The column after its rules. Features are built on this."""
        rules = self.rules
        value: Expression = Reference(self.name)
        for marker in rules.missing_values:
            value = choose(value, "==", marker, MISSING, value)

        raw = value
        if rules.outliers != "as_is":
            clipped = rules.outliers == "as_extreme"
            if math.isfinite(rules.low):
                value = choose(value, "<", rules.low, rules.low if clipped else MISSING, value)
            if math.isfinite(rules.high):
                value = choose(value, ">", rules.high, rules.high if clipped else MISSING, value)

        if rules.invalid != "as_is":
            outcomes = {
                "as_missing": MISSING,
                "as_value": rules.invalid_replacement,
                "return_invalid": INVALID,
            }
            if rules.valid:
                hits = sum((each.contains(raw) for each in rules.valid[1:]), rules.valid[0].contains(raw))
                value = choose(hits, "==", 0.0, outcomes[rules.invalid], value)
            for marker in rules.invalid_values:
                value = choose(raw, "==", marker, outcomes[rules.invalid], value)
        return fill_missing(value, rules.replacement)


@dataclass(frozen=True)
class TextRules:
    """With `closed`, a value outside the input's categories is invalid. Empty text is always missing."""

    missing_values: tuple[str, ...] = ()
    invalid_values: tuple[str, ...] = ()
    closed: bool = False
    invalid: InvalidTreatment = "as_is"
    invalid_replacement: str | None = None
    replacement: str | None = None
    required: bool = False
    """Whether a missing value refuses the row."""


@dataclass(frozen=True)
class TextInput:
    tag: ClassVar[str] = "TextInput"
    name: str
    categories: tuple[str, ...] = field(default=(), compare=False)
    aliases: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """Pairs of another spelling and the category that it stands for."""
    rules: TextRules = field(default=TextRules(), compare=False)

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        """Every spelling that the model tells apart, categories first. A value's code is its position here."""
        spellings = (spelling for spelling, _ in self.aliases)
        known = (*self.categories, *spellings, *self.rules.missing_values, *self.rules.invalid_values)
        return tuple(text for text in dict.fromkeys(known) if text)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {text: code for code, text in enumerate(self.vocabulary)}

    def indicator(self, category: str, if_missing: float = 0.0) -> Expression:
        """1 for `category`, and 0 for any other."""
        return self.lookup({category: 1.0}, 0.0, if_missing)

    def lookup(self, table: Mapping[str, float], otherwise: float, if_missing: float) -> Expression:
        """A number for each category, after the aliases and rules."""
        rules = self.rules
        if_missing = self._if_missing(table, otherwise, if_missing)
        raw, unlisted = dict(table), otherwise
        if rules.invalid != "as_is":
            treated = self.if_invalid(table, otherwise, if_missing)
            if rules.closed:
                raw, unlisted = {text: table.get(text, otherwise) for text in self.categories}, treated
            raw |= dict.fromkeys(rules.invalid_values, treated)
        raw |= {spelling: table.get(category, otherwise) for spelling, category in self.aliases}
        raw |= dict.fromkeys(rules.missing_values, if_missing)
        return lookup(self.name, raw, unlisted, if_missing)

    def if_invalid(self, table: Mapping[str, float], otherwise: float, if_missing: float) -> float:
        """What `lookup` gives for an invalid value, where those do not pass as they are."""
        if self.rules.invalid == "as_value":
            return table.get(self.rules.invalid_replacement or "", otherwise)
        return self._if_missing(table, otherwise, if_missing) if self.rules.invalid == "as_missing" else INVALID

    def _if_missing(self, table: Mapping[str, float], otherwise: float, if_missing: float) -> float:
        if self.rules.required:
            return INVALID
        return if_missing if self.rules.replacement is None else table.get(self.rules.replacement, otherwise)


Input = NumberInput | TextInput


def boolean_aliases(texts: Iterable[str] = ("false", "true")) -> dict[str, str]:
    """The other spellings of these booleans, as pandas and spreadsheets write them, each with its category."""
    forms = (form for text in texts for form in (text, text.upper(), text.title()))
    return {form: form.lower() for form in forms if not form.islower()}


def positional_names(count: int) -> tuple[str, ...]:
    """The names given to the columns of an array."""
    return tuple(f"x{position}" for position in range(count))


def element_name(column: str, position: int) -> str:
    return f"{column}[{position}]"


def vector_inputs(column: str, length: int, rules: NumberRules | None = None) -> tuple[NumberInput, ...]:
    """The elements of a vector column, which stand together and in this order among a model's inputs."""
    return tuple(NumberInput(element_name(column, at), rules or NumberRules(), column) for at in range(length))


def vector_spans(inputs: Sequence[Input]) -> dict[str, slice]:
    """For each vector column, where its elements are among `inputs`."""
    spans: dict[str, slice] = {}
    for position, each in enumerate(inputs):
        if isinstance(each, NumberInput) and each.vector is not None:
            spans[each.vector] = slice(spans.get(each.vector, slice(position, position)).start, position + 1)
    return spans


def column_of(each: Input) -> str:
    """The table's column that an input comes from: its vector, or itself."""
    return each.vector if isinstance(each, NumberInput) and each.vector is not None else each.name


def column_spans(inputs: Sequence[Input]) -> dict[str, slice]:
    """For each column, single or vector, where it is among `inputs`."""
    return {column_of(each): slice(at, at + 1) for at, each in enumerate(inputs)} | vector_spans(inputs)


def with_vectors(inputs: Sequence[Input], lengths: Mapping[str, int]) -> list[Input]:
    """`inputs`, with the elements of these vector columns marked as such wherever they are all there and in order."""
    marked, places = list(inputs), {each.name: at for at, each in enumerate(inputs)}
    for column, length in lengths.items():
        start = places.get(element_name(column, 0), len(inputs))
        found = tuple(each for each in inputs[start : start + length] if isinstance(each, NumberInput))
        if column not in places and len(found) == length and found == vector_inputs(column, length):
            marked[start : start + length] = [replace(each, vector=column) for each in found]
    return marked
