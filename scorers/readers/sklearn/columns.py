"""The columns that flow between the steps of a scikit-learn pipeline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ....model import Input, NumberInput, TextInput, UnsupportedModelError, boolean_aliases
from ....model.expressions import INVALID, Constant, Expression, Reference, as_expression, choose, fill_missing, lookup
from ....model.formulas import is_missing

Category = str | float | None
"""Text, a number, or None for a missing value. Booleans are the text `true` and `false`."""

_BOOLEANS: Mapping[Category, float] = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Derived:
    name: str
    value: Expression


@dataclass(frozen=True)
class Raw:
    """An input that is not yet a number. The step that uses it says whether it is a number or text."""

    name: str
    replaced: tuple[tuple[str | None, str], ...] = ()
    """What imputers have done to text, in order."""

    def after_imputing(self, text: str | None) -> str | None:
        for marker, replacement in self.replaced:
            text = replacement if text == marker else text
        return text


Column = Derived | Raw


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


class Inputs:
    """Learns the kind of each input from the steps that use it."""

    def __init__(self) -> None:
        self._numbers: set[str] = set()
        self._texts: dict[str, dict[str, None]] = {}
        self._aliases: dict[str, tuple[tuple[str, str], ...]] = {}

    def number(self, column: Column) -> Expression:
        if isinstance(column, Derived):
            return column.value
        if column.replaced:  # Only booleans can be imputed as text and then used as numbers.
            self.mark_boolean(column)
            return self.coded(column, _BOOLEANS, INVALID)
        self._numbers.add(column.name)
        return Reference(column.name)

    def coded(self, column: Column, codes: Mapping[Category, float], otherwise: float) -> Expression:
        """A number for each category, and `otherwise` for the rest."""
        texts = [category for category in codes if isinstance(category, str)]
        if isinstance(column, Raw) and (texts or column.replaced or column.name in self._texts):
            self.mark_text(column, texts)
            spellings = [*texts, *(marker for marker, _ in column.replaced if marker)]
            table = {text: codes.get(column.after_imputing(text), otherwise) for text in spellings}
            table |= {alias: table.get(text, otherwise) for alias, text in self._aliases.get(column.name, ())}
            return lookup(column.name, table, otherwise, codes.get(column.after_imputing(None), otherwise))
        if not set(texts) <= _BOOLEANS.keys():
            raise UnsupportedModelError(f"the column {column.name!r} mixes numbers with text")

        value = self.number(column)
        result = as_expression(otherwise)
        for category, code in codes.items():
            if category is not None:
                known = _BOOLEANS[category] if isinstance(category, str) else category
                result = choose(value, "==", known, code, result)
        if_missing = codes.get(None, otherwise)
        if math.isnan(otherwise) or isinstance(result, Constant):
            return choose(is_missing(value), "==", 1.0, if_missing, result)
        return fill_missing(result, if_missing)

    def mark_text(self, column: Raw, categories: list[str]) -> None:
        self._texts.setdefault(column.name, {}).update(dict.fromkeys(categories))

    def mark_boolean(self, column: Raw) -> None:
        self._aliases[column.name] = tuple(boolean_aliases().items())

    def declared(self, names: list[str], keep_unused: bool) -> list[Input]:
        if both := sorted(self._numbers & self._texts.keys()):
            raise UnsupportedModelError(f"the column {both[0]!r} is used both as a number and as text or booleans")
        inputs: list[Input] = []
        for name in names:
            if name in self._texts:
                inputs.append(TextInput(name, tuple(self._texts[name]), self._aliases.get(name, ())))
            elif name in self._numbers:
                inputs.append(NumberInput(name))
            elif keep_unused:  # Text takes any value, but only numbers can come as one matrix.
                inputs.append(TextInput(name) if self._texts else NumberInput(name))
        return inputs
