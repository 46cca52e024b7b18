"""Reads the table's columns, whatever their types and collations."""

import math
import re
from collections import Counter

from ...model import UNSEEN, Model, TextInput, expressions as ex
from .values import ANY, FINITE, Columns, Range, Value, built

TABLE = "t"
_GAP = -2
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-?[0-9]+)?")
_TRUTHS = {"false": 0.0, "true": 1.0}


class Inputs:
    def __init__(self, model: Model, columns: Columns) -> None:
        self.model, self.columns, self.sql = model, columns, columns.dialect
        self._texts = {each.name: each for each in model.inputs if isinstance(each, TextInput)}
        self._codes: dict[str, Value] = {}
        self._elements: dict[str, Value] = {}
        self.arrays: dict[str, Value] = {}
        self.checks: list[Value] = []
        """What must hold of a row: that each vector has its length."""
        for vector, span in model.vectors.items():
            arrays = self.sql.arrays
            assert arrays  # `check_inputs` has refused the others.
            names, array = model.input_names[span], columns.named(built(arrays.whole.format(self._column(vector))))
            self.arrays[vector] = array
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
        codes = column.codes | {word: _GAP for word in ["", *self._gap_words()] if word not in column.codes}
        is_boolean = all(_number_meant(text, True) in (0, 1) for text in column.categories)
        texts = [*column.categories, *(text for text, code in codes.items() if code == _GAP)]
        meant = {text: _number_meant(text, is_boolean) for text in texts if text in codes}
        counts = Counter(meant.values())
        numbers = {number: codes[text] for text, number in meant.items() if number is not None and counts[number] == 1}
        if is_boolean:
            codes |= {
                word: numbers[number] for word, number in _TRUTHS.items() if number in numbers and word not in codes
            }

        # Each engine prints a number in its own way, such as 2.00 or 1.2345678E7, so those are matched by value.
        by_value = [f"WHEN {self.columns.number(number)} THEN {code}" for number, code in numbers.items()]
        by_value += [f"WHEN CAST('NaN' AS {sql.double}) THEN {_GAP}"] * (sql.holds_nan and bool(numbers))
        otherwise = f"CASE {sql.as_code.format(raw)} {' '.join(by_value)} ELSE {UNSEEN} END" if numbers else UNSEEN
        by_text = (f"WHEN {sql.exact_literal.format(sql.text(text))} THEN {code}" for text, code in codes.items())
        found = f"CASE {sql.exact.format(sql.as_text.format(raw))} {' '.join(by_text)} ELSE {otherwise} END"
        return built(f"CASE WHEN {raw} IS NULL THEN {_GAP} ELSE {found} END")

    def _gap_words(self) -> list[str]:
        words = self.model.training.settings.get("missing") if self.model.training else None
        return [str(each) for each in words] if isinstance(words, list | tuple) else []

    def _column(self, name: str) -> Value:
        return Value(self.sql.column(TABLE, name) if self.sql.column else f"{TABLE}.{self.sql.name(name)}")


def _number_meant(text: str, is_boolean: bool) -> float | None:
    """What a column of numbers or booleans would hold for `text`. From 2 ** 53 on, whole numbers share a double."""
    if is_boolean and text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    return float(text) if _NUMBER.fullmatch(text) and abs(float(text)) < 2**53 else None
