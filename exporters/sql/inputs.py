"""Reads the table's columns, whatever their types and collations."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from ...model import UNSEEN, Model, TextInput, UnsupportedModelError, expressions as ex
from .values import ANY, FINITE, Columns, Range, Value, built

TABLE = "t"
_GAP = -2
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_TRUTHS = {"false": "0", "true": "1"}


class Inputs:
    def __init__(self, model: Model, columns: Columns) -> None:
        self.model, self.columns, self.sql = model, columns, columns.dialect
        self._texts = {each.name: each for each in model.inputs if isinstance(each, TextInput)}
        self._codes: dict[str, Value] = {}
        self._elements: dict[str, Value] = {}
        self.checks: list[Value] = []
        """What must hold of a row: that each vector has its length."""
        for vector, span in model.vectors.items():
            if (arrays := self.sql.arrays) is None:
                raise UnsupportedModelError(f"{vector!r} is a vector column, and {self.sql.title} has no arrays")
            names, array = model.input_names[span], columns.named(built(arrays.whole.format(self._column(vector))))
            self.checks.append(built(f"({array} IS NULL OR {arrays.has_length.format(array, len(names))})", array))
            for position, name in enumerate(names, 1):
                self._elements[name] = built(arrays.element.format(array, position), array)

    def number(self, name: str, if_missing: float = math.nan) -> Value:
        raw = self._elements.get(name) or self._column(name)
        gap, number = self.sql.is_gap.format(raw), self.sql.read_number.format(raw)
        text = f"CASE WHEN {gap} THEN {self.columns.number(if_missing)} {number} END"
        return built(text, raw, range=ANY if self.sql.reads_infinity else FINITE)

    def is_gap(self, name: str) -> Value:
        raw = self._elements.get(name) or self._column(name)
        return built(self.sql.is_gap.format(raw), raw, is_open=True)

    def lookup(self, step: ex.Lookup) -> Value:
        if step.column not in self._codes:
            self._codes[step.column] = self.columns.named(self._code(self._texts[step.column]), is_whole=True)
        code, codes, number = self._codes[step.column], self._texts[step.column].codes, self.columns.number
        results = {codes[text]: value for text, value in step.table} | {_GAP: step.if_missing}
        arms = [f"WHEN {each} THEN {number(value)}" for each, value in results.items() if value != step.otherwise]
        text = f"CASE {code} {' '.join(arms)} ELSE {number(step.otherwise)} END" if arms else number(step.otherwise)
        return built(str(text), code, range=Range.of(step.otherwise, *results.values()))

    def _code(self, column: TextInput) -> Value:
        """The position of a text in the vocabulary."""
        sql, raw = self.sql, self._column(column.name)
        text, numbers = sql.as_text.format(raw), _numbers_meant(column)
        codes = dict(column.codes)
        for spelling, code in [*dict.fromkeys(["", *self._gap_words()], _GAP).items(), *numbers.items()]:
            codes.setdefault(spelling, code)

        def case(value: str, arms: Iterable[tuple[str, int]], otherwise: object) -> str:
            whens = (f"WHEN {sql.exact_literal.format(sql.text(each))} THEN {code}" for each, code in arms)
            return f"CASE {sql.exact.format(value)} {' '.join(whens)} ELSE {otherwise} END"

        # A real or decimal column writes 2 as 2.0 or 2.00.
        pointed = [(each + "." * ("." not in each), code) for each, code in numbers.items() if each not in _TRUTHS]
        otherwise = case(sql.without_zeros.format(text), pointed, UNSEEN) if pointed else UNSEEN
        return built(f"CASE WHEN {raw} IS NULL THEN {_GAP} ELSE {case(text, codes.items(), otherwise)} END")

    def _gap_words(self) -> list[str]:
        words = self.model.training.settings.get("missing") if self.model.training else None
        return [str(each) for each in words] if isinstance(words, list | tuple) else []

    def _column(self, name: str) -> Value:
        return Value(self.sql.column(TABLE, name) if self.sql.column else f"{TABLE}.{self.sql.name(name)}")


def _numbers_meant(column: TextInput) -> dict[str, int]:
    """The codes of the categories that a column of numbers or booleans may hold, by what such a column writes."""
    is_boolean = {text.lower() for text in column.categories} <= {*_TRUTHS, "0", "1", "0.0", "1.0"}
    meant = []
    for text in column.categories:
        number = _TRUTHS.get(text.lower(), text) if is_boolean else text
        if _PLAIN_NUMBER.fullmatch(number):
            number = number.rstrip("0").rstrip(".") if "." in number else number
            meant.append((number, column.codes[text]))
            meant += [(word, column.codes[text]) for word in _TRUTHS if is_boolean and _TRUTHS[word] == number]
    counts = Counter(number for number, _ in meant)
    return {number: code for number, code in meant if counts[number] == 1}
