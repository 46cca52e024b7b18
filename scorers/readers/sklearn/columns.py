"""The columns that flow between the steps of a scikit-learn pipeline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from ....model import Input, NumberInput, NumberRules, TextInput, UnsupportedModelError, boolean_aliases
from ....model.expressions import INVALID, Constant, Expression, Reference, as_expression, choose, fill_missing, lookup
from ....model.formulas import is_missing

Category = str | float | None
"""Text, a number, or None for a missing value. Booleans are the text `true` and `false`."""

Arithmetic = Literal["none", "scaling", "other"]
"""What lies behind a number. Scaling in float64 gives the same bits here as in scikit-learn. Other work need not."""

_BOOLEANS: Mapping[Category, float] = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Derived:
    name: str
    value: Expression
    made_by: Arithmetic = "none"
    fills: tuple[tuple[float, float], ...] = ()
    """Imputed numbers that scikit-learn rounds to its input's precision: as it holds them, and as `value` does."""


@dataclass(frozen=True)
class Raw:
    """An input that is not yet a number. The step that uses it says whether it is a number or text."""

    name: str
    replaced: tuple[tuple[str | None, str], ...] = ()
    """The texts that imputers have put in, in order. They may have put them in a column of numbers."""

    def after_imputing(self, text: str | None) -> str | None:
        for marker, replacement in self.replaced:
            text = replacement if text == marker else text
        return text


Column = Derived | Raw


def computed(source: Column, value: Expression, by: Arithmetic, name: str | None = None) -> Derived:
    return Derived(name or source.name, value, "other" if arithmetic_of(source) == "other" else by)


def arithmetic_of(column: Column) -> Arithmetic:
    return column.made_by if isinstance(column, Derived) else "none"


def require_exact(step: Any, column: Column, dtype: np.dtype[Any]) -> None:
    """For a step that tests `column` for equality, where a last bit would decide."""
    made_by = arithmetic_of(column)
    if made_by == "other" or (made_by == "scaling" and is_narrow(dtype)):
        raise UnsupportedModelError(
            f"{type(step).__name__} looks for exact values in {column.name!r}, which an earlier step computes and "
            f"kferry may round differently. Put the {type(step).__name__} before that step, and fit again"
        )


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" and dtype.itemsize < 8


def equals_of(column: Column, number: float) -> list[float]:
    """The values of `column` for which scikit-learn holds `number`."""
    return [number, *(ours for held, ours in (column.fills if isinstance(column, Derived) else ()) if held == number)]


def category_of(value: Any) -> Category:
    """kferry has one missing value, which stands for None, NaN, pandas.NA and empty text."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str):
        return str(value) or None
    if value is None or type(value).__name__ == "NAType":
        return None
    if isinstance(value, Real) and (math.isnan(value) or float(value) == np.asarray(value).item()):
        return None if math.isnan(value) else float(value)
    raise UnsupportedModelError(f"the category {value!r} is not text, a boolean, or a number that a double holds")


def _number_in(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return INVALID


class Inputs:
    """Learns the kind of each input from the steps that use it."""

    def __init__(self) -> None:
        self._numbers: set[str] = set()
        self._texts: dict[str, dict[str, None]] = {}
        self._filled_with_text: set[str] = set()
        """These are text unless a later step takes them as numbers."""
        self._missing_words: dict[str, dict[str, None]] = {}
        self._aliases: dict[str, tuple[tuple[str, str], ...]] = {}

    def number(self, column: Column) -> Expression:
        if isinstance(column, Derived):
            return column.value
        if any(text in _BOOLEANS for _, text in column.replaced):
            self.mark_text(column, [])
            self.mark_boolean(column)
            return self.coded(column, _BOOLEANS, INVALID)
        self.mark_number(column)
        return self._number_from_text(column)

    def _number_from_text(self, column: Raw) -> Expression:
        """Digits that were imputed as text, such as a column with `?` for its gaps, and then taken as numbers."""
        value = raw = Reference(column.name)
        for_gaps: set[float] = set()
        for marker, _ in column.replaced:
            replacement = _number_in(column.after_imputing(marker))
            if math.isfinite(number := _number_in(marker)):
                value = choose(raw, "==", number, replacement, value)
            else:
                for_gaps.add(replacement)
                if marker:
                    self._missing_words.setdefault(column.name, {})[marker.strip()] = None
        if len(for_gaps) > 1:
            raise UnsupportedModelError(f"the number column {column.name!r} has gaps that are imputed in several ways")
        return fill_missing(value, *for_gaps) if for_gaps else value

    def coded(self, column: Column, codes: Mapping[Category, float], otherwise: float) -> Expression:
        """A number for each category, and `otherwise` for the rest."""
        texts = [category for category in codes if isinstance(category, str)]
        if isinstance(column, Raw) and (self._is_text(column.name) or (texts and column.name not in self._numbers)):
            self.mark_text(column, texts)
            spellings = [*texts, *(marker for marker, _ in column.replaced if marker)]
            table = {text: codes.get(column.after_imputing(text), otherwise) for text in spellings}
            table |= {alias: table.get(text, otherwise) for alias, text in self._aliases.get(column.name, ())}
            return lookup(column.name, table, otherwise, codes.get(column.after_imputing(None), otherwise))

        gap = column.after_imputing(None) if isinstance(column, Raw) else None
        if not set(texts) <= {*_BOOLEANS, gap}:
            raise UnsupportedModelError(f"the column {column.name!r} mixes numbers with text")

        value = self.number(Raw(column.name) if isinstance(column, Raw) else column)
        result = as_expression(otherwise)
        for category, code in codes.items():
            if category is not None and category != gap:
                for known in equals_of(column, _BOOLEANS[category] if isinstance(category, str) else category):
                    result = choose(value, "==", known, code, result)
        if_missing = codes.get(gap, otherwise)
        if math.isnan(otherwise) or isinstance(result, Constant):
            return choose(is_missing(value), "==", 1.0, if_missing, result)
        return fill_missing(result, if_missing)

    def _is_text(self, name: str) -> bool:
        return name in self._texts or (name in self._filled_with_text and name not in self._numbers)

    def mark_number(self, column: Raw) -> None:
        self._numbers.add(column.name)

    def mark_filled_with_text(self, column: Raw) -> None:
        self._filled_with_text.add(column.name)

    def mark_text(self, column: Raw, categories: list[str]) -> None:
        self._texts.setdefault(column.name, {}).update(dict.fromkeys(categories))

    def mark_boolean(self, column: Raw) -> None:
        self._aliases[column.name] = tuple(boolean_aliases().items())

    def declared(self, names: list[str], keep_unused: bool) -> list[Input]:
        if both := sorted(self._numbers & self._texts.keys()):
            raise UnsupportedModelError(f"the column {both[0]!r} is used both as a number and as text or booleans")
        inputs: list[Input] = []
        any_text = any(map(self._is_text, names))
        for name in names:
            if self._is_text(name):
                inputs.append(TextInput(name, tuple(self._texts.get(name, ())), self._aliases.get(name, ())))
            elif name in self._numbers:
                inputs.append(NumberInput(name, NumberRules(missing_words=tuple(self._missing_words.get(name, ())))))
            elif keep_unused:  # Text takes any value, but only numbers can come as one matrix.
                inputs.append(TextInput(name) if any_text else NumberInput(name))
        return inputs
