"""Finds the category that a value stands for."""

import math
import re
from collections.abc import Hashable, Iterable
from decimal import Decimal
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import UNSEEN, TextInput
from ..tables import Notation, as_floats, category_text, moment_text, tidy, unnamed

_NUMBER = re.compile(r"[+-]?(?P<padding>0*)[0-9]+(\.[0-9]*)?([eE][+-][0-9]{1,3})?")
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}


class CategoryCodes:
    """The codes of one text input. A value matches exactly, or else once tidied, or else by its meaning."""

    def __init__(self, column: TextInput) -> None:
        self.column = column
        self.exact = {text: float(code) for text, code in column.codes.items()}

    def encode(self, series: pl.Series, notation: Notation) -> tuple[NDArray[np.float64], int]:
        """A code for each value, NaN for a gap or `UNSEEN`; and how many values matched, but not exactly."""
        typed = series.dtype.is_numeric()
        if not isinstance(series.dtype, pl.Categorical | pl.Enum):
            series = category_text(series)
        series = unnamed(series)
        known = series.cast(self._enum, strict=False).to_physical()
        codes = as_floats(known)
        if known.null_count() == series.null_count():
            return codes, 0

        failed = (known.is_null() & series.is_not_null()).arg_true()
        texts = series.gather(failed).cast(pl.String)
        distinct = texts.unique()
        matches = pl.Series([self.match(text, notation, typed) for text in distinct.to_list()], dtype=pl.Float64)
        found = texts.replace_strict(distinct, matches).to_numpy()
        codes = np.require(codes, requirements="W")
        codes[failed.to_numpy()] = found
        return codes, int(np.count_nonzero(found >= 0))

    def match(self, text: str, notation: Notation, typed: bool) -> float:
        """The code of a text that has no exact match. `typed` says that it arrived as a number."""
        text = tidy(text)
        if (code := self._loose.get(text)) is not None:
            return code
        if not text or text in notation.missing:
            return math.nan
        number = text.replace(",", ".") if notation.decimal == "," else text
        # Leading zeros make a text a code of its own. A number has lost them, so it may stand for such a code.
        return (self._padded_numbers if typed else self._numbers).get(self._meaning(number, typed), UNSEEN)

    def _meaning(self, text: str, padded: bool) -> Hashable:
        if found := _NUMBER.fullmatch(text):
            return Decimal(text) if padded or not found["padding"] else None
        if (truth := text.lower()) in _TRUTHS:
            return _TRUTHS[truth] if self._is_boolean else truth
        return moment_text(text)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.column.vocabulary)

    @cached_property
    def _is_boolean(self) -> bool:
        return {text.lower() for text in self.column.categories} <= {"true", "false", "0", "1", "0.0", "1.0"}

    @cached_property
    def _loose(self) -> dict[Hashable, float]:
        return self._index(tidy(text) for text in self.exact)

    @cached_property
    def _numbers(self) -> dict[Hashable, float]:
        return self._index(self._meaning(tidy(text), padded=False) for text in self.exact)

    @cached_property
    def _padded_numbers(self) -> dict[Hashable, float]:
        return self._index(self._meaning(tidy(text), padded=True) for text in self.exact)

    def _index(self, keys: Iterable[Hashable]) -> dict[Hashable, float]:
        """From one key for each spelling, each key's code. A key that two categories share matches neither."""
        aliases = dict(self.column.aliases)
        codes: dict[Hashable, set[float]] = {}
        for key, text in zip(keys, self.exact, strict=True):
            if key is not None and key != "":
                codes.setdefault(key, set()).add(self.exact.get(aliases.get(text, text), self.exact[text]))
        return {key: found.pop() for key, found in codes.items() if len(found) == 1}
