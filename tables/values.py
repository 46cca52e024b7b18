"""What a cell means: a number, a category, or a gap."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import DataError
from ..model.expressions import INVALID

MISSING_NUMBERS = frozenset({"", "na", "n/a", "nan", "null", "none", "?", "#n/a", "<na>", "\\n"})
"""The usual spellings of a missing number, in lower case. They match in any case, with any spaces around them."""


_NAN = pl.Series([math.nan])
_LARGEST_CODE = 1e38
_SPACERS = " \u00a0\u202f\u2009'’"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"


def _grouped(separators: str) -> str:
    return rf"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+"


def _number_pattern(point: str, separators: str) -> str:
    return rf"(?:(?:[0-9]+|{_grouped(separators)})(?:[{point}][0-9]*)?|[{point}][0-9]+){_EXPONENT}"


_NUMBER_PATTERNS = {
    ".": _number_pattern(".", _SPACERS + ","),
    ",": _number_pattern(",", _SPACERS + "."),
    None: _number_pattern(".", _SPACERS) + rf"|{_grouped(',')}(?:\.[0-9]*|,[0-9]{{3}})",
}


@dataclass(frozen=True)
class Notation:
    """How one table spells its numbers and gaps. The default suits a table in memory."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark, which makes the other mark a thousands separator.

    None means that it is not known: a point is then a decimal point, and `1,234` or `1,5` cannot be read.
    """
    missing: tuple[str, ...] = ()
    """Further spellings of a gap, in any column. A category that the model knows stays a category."""
    carried: Literal[".", ","] | None = None
    """The decimal mark, if a model trained on this table should remember it."""

    @cached_property
    def missing_codes(self) -> NDArray[np.float64]:
        """Those of `missing` that are numbers, such as -999."""
        spellings = [text for text in self.missing if re.search("[0-9]", text)]
        if not spellings:
            return np.empty(0)
        numbers = parse_numbers(pl.Series(spellings), Notation(self.decimal))
        return numbers[np.isfinite(numbers)]


PLAIN = Notation()


def parse_numbers(series: pl.Series, notation: Notation = PLAIN) -> NDArray[np.float64]:
    """Any column as correctly rounded float64, perhaps a read-only view.

    A gap is NaN. A value that is not a finite number is infinite, so that the engine too calls its row bad.
    """
    dtype = series.dtype
    if dtype.is_decimal():
        values = as_floats(series.cast(pl.String))  # Text is rounded once, whatever its length.
    elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        values = as_floats(series)
    else:
        values = _parse_text(unnamed(category_text(series)), notation)
    if notation.missing_codes.size:
        return np.where(np.isin(values, notation.missing_codes), np.nan, values)
    return values


def as_floats(series: pl.Series) -> NDArray[np.float64]:
    """With NaN for null. Filling first is several times faster than leaving that to `to_numpy`."""
    floats = series if series.dtype == pl.Float64 else series.cast(pl.Float64)
    return (floats.zip_with(unnamed(floats).is_not_null(), _NAN) if floats.has_nulls() else floats).to_numpy()


def _parse_text(text: pl.Series, notation: Notation) -> NDArray[np.float64]:
    plain = text
    if notation.decimal == ",":
        # The cast must not take a point for the decimal mark, so those values are spoiled for it.
        plain = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return as_floats(numbers)
    failed = (numbers.is_null() & text.is_not_null()).arg_true()
    values = numbers.to_numpy(writable=True)
    values[failed.to_numpy()] = _parse_untidy(text.gather(failed), notation)
    return values


def _parse_untidy(text: pl.Series, notation: Notation) -> NDArray[np.float64]:
    cell = pl.first().str.strip_chars()
    signed = cell.str.replace("\u2212", "-", literal=True)
    digits = signed.str.replace_all(f"[{_SPACERS}{'.' if notation.decimal == ',' else ','}]", "")
    number = (
        pl.when(cell.str.to_lowercase().is_in(list(MISSING_NUMBERS)) | cell.is_in(list(notation.missing)))
        .then(math.nan)
        .when(signed.str.contains(f"^[+-]?(?:{_NUMBER_PATTERNS[notation.decimal]})$"))
        .then(digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
    )
    return text.to_frame("cell").select(number.fill_null(INVALID)).to_series().to_numpy()


def category_text(series: pl.Series) -> pl.Series:
    """Any column as the text of categories: `true` and `false`, and whole numbers with no decimal point.

    NaN becomes null. Text is left as it is.
    """
    if series.dtype == pl.String:
        return series
    if series.dtype.is_float() or series.dtype.is_decimal():
        distinct = unnamed(series).drop_nulls().unique()
        texts = [value_text(value) for value in (distinct if series.dtype.is_decimal() else distinct.to_numpy())]
        replaced = unnamed(series).replace_strict(distinct, texts, default=None, return_dtype=pl.String)
        return replaced.alias(series.name)
    if series.dtype == pl.Object:
        return pl.Series(series.name, [value_text(value) for value in series], dtype=pl.String)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        raise DataError(f"column {series.name!r} holds {series.dtype} values, which are neither numbers nor text")
    return series.cast(pl.String)


def value_text(value: Any) -> str | None:
    """`category_text` for one Python value."""
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating | Decimal):
        if math.isnan(value):
            return None
        if abs(float(value)) < _LARGEST_CODE and value == int(value):
            return str(int(value))
        return repr(float(str(value)))  # The shortest text in its own precision, so a float32 0.1 stays 0.1.
    return str(value)


def texts_at(series: pl.Series, rows: NDArray[np.intp]) -> pl.Series:
    return category_text(unnamed(series).gather(rows))


def unnamed(series: pl.Series) -> pl.Series:
    """Many methods of a Series look it up by name, and would take a user's `^a.*$` for a pattern."""
    return series.alias("")
