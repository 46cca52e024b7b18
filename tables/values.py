"""What a cell means: a number, a category, or a gap."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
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


_DAYS = r"(?-u)^(?<days>-?\d+(?:\.\d+)?) days?(?:,? \+?(?<h>\d\d?):(?<m>\d\d):(?<s>\d\d)(?:\.(?<ns>\d{1,9}))?)?$"
"""A duration as people, pandas and Python write it: `3 days`, or `3 days 04:00:00`."""

_ISO_DAYS = (
    r"(?-u)^(?<sign>-)?P(?:(?<days>\d+)D)?(?:T(?:(?<h>\d+)H)?(?:(?<m>\d+)M)?(?:(?<s>\d+)(?:\.(?<ns>\d{1,9}))?S)?)?$"
)
"""And as ISO 8601 and kferry's own text output do: `P3DT4H`."""

_UNITS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MOMENT = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9]{2}:[0-9]{2})(:[0-9]{2})?(\.[0-9]+)?(Z|[-+][0-9:]{5})?)?"
)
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
        """Those of `missing` that are numbers, such as -999, and what a float32 column holds for one such as -999.9."""
        spellings = [text for text in self.missing if re.search("[0-9]", text)]
        if not spellings:
            return np.empty(0)
        numbers = parse_numbers(pl.Series(spellings), Notation(self.decimal))
        with np.errstate(over="ignore"):
            singles = numbers.astype(np.float32).astype(np.float64)
        # A rounded code that a person might write, as 1e8 is for 99999999, could be a real value.
        unwritten = [each for each in singles if float(f"{each:.12g}") != each and each not in numbers]
        codes = np.append(numbers, unwritten)
        return codes[np.isfinite(codes)]


PLAIN = Notation()


def parse_numbers(series: pl.Series, notation: Notation = PLAIN, truths: bool = True) -> NDArray[np.float64]:
    """Any column as correctly rounded float64, perhaps a read-only view.

    A gap is NaN. A value that is not a finite number is infinite, so that the engine too calls its row bad.
    A duration is a number of days. With `truths`, the words true and false are 1 and 0, as booleans are.
    """
    dtype = series.dtype
    if dtype.is_decimal():
        values = as_floats(series.cast(pl.String))  # Text is rounded once, whatever its length.
    elif dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        values = as_floats(series)
    elif isinstance(dtype, pl.Duration):
        ticks, a_day = unnamed(series).to_physical(), _UNITS_A_DAY[dtype.time_unit]
        values = as_floats(ticks // a_day) + as_floats(ticks % a_day) / a_day
    else:
        values = _parse_text(unnamed(category_text(series)), notation, truths)
    if notation.missing_codes.size:
        return np.where(np.isin(values, notation.missing_codes), np.nan, values)
    return values


def as_floats(series: pl.Series) -> NDArray[np.float64]:
    """With NaN for null. Filling first is several times faster than leaving that to `to_numpy`."""
    floats = series if series.dtype == pl.Float64 else series.cast(pl.Float64)
    return (floats.zip_with(unnamed(floats).is_not_null(), _NAN) if floats.has_nulls() else floats).to_numpy()


def _parse_text(text: pl.Series, notation: Notation, truths: bool) -> NDArray[np.float64]:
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
    if (left := np.flatnonzero(np.isinf(values))).size:
        values[left] = _parse_words(text.gather(left).str.strip_chars(), truths)
    return values


def _parse_words(text: pl.Series, truths: bool) -> NDArray[np.float64]:
    values = _days(text.str.extract_groups(_DAYS).struct.unnest())
    if (iso := text.str.contains("^-?P.*[DHMS]$") & text.str.contains(_ISO_DAYS)).any():
        parts = text.filter(iso).str.extract_groups(_ISO_DAYS).struct.unnest()
        days = _days(parts.with_columns(pl.col("days").fill_null("0")))
        values[iso.to_numpy()] = np.where(parts["sign"].is_null(), days, -days)
    for word, value in {"false": 0.0, "true": 1.0}.items() if truths else ():
        values[(text.str.to_lowercase() == word).to_numpy()] = value
    return np.where(np.isnan(values), INVALID, values)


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


def _days(parts: pl.DataFrame) -> NDArray[np.float64]:
    parts = parts.with_columns(pl.col("ns").str.pad_end(9, "0"))
    hours, minutes, seconds, nanoseconds = (as_floats(parts[name].fill_null("0")) for name in ("h", "m", "s", "ns"))
    return as_floats(parts["days"]) + (((hours * 60 + minutes) * 60 + seconds) * 1e9 + nanoseconds) / _UNITS_A_DAY["ns"]


def category_text(series: pl.Series) -> pl.Series:
    """Any column as the text of categories: `true` and `false`, and whole numbers with no decimal point.

    NaN becomes null. Text is left as it is.
    """
    if series.dtype == pl.String:
        return series
    if series.dtype.is_float() or series.dtype in (pl.Decimal, pl.Datetime, pl.Duration):
        distinct = unnamed(series).drop_nulls().unique()
        if series.dtype == pl.Datetime:
            texts = [moment_text(text) or text for text in distinct.cast(pl.String)]
        else:
            texts = [value_text(value) for value in (distinct.to_numpy() if series.dtype.is_float() else distinct)]
        replaced = unnamed(series).replace_strict(distinct, texts, default=None, return_dtype=pl.String)
        return replaced.alias(series.name)
    if series.dtype == pl.Object:
        return pl.Series(series.name, [value_text(value) for value in series], dtype=pl.String)
    if series.dtype.is_nested() or series.dtype == pl.Binary:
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
    if isinstance(value, timedelta):
        rest = timedelta(0, value.seconds, value.microseconds)
        return f"{value.days} days {rest}" if rest else f"{value.days} days"
    return str(value)


def moment_text(text: str) -> str | None:
    """The one spelling of an ISO date or timestamp, with no needless zeros. None for any other text."""
    if not (found := _MOMENT.fullmatch(text)):
        return None
    day, minutes, seconds, fraction, zone = found.groups("")
    time = (minutes or "00:00") + (seconds or ":00") + fraction.rstrip("0").rstrip(".") + zone.replace("Z", "+00:00")
    return day if time == "00:00:00" else f"{day} {time}"


def texts_at(series: pl.Series, rows: NDArray[np.intp]) -> pl.Series:
    return category_text(unnamed(series).gather(rows))


def unnamed(series: pl.Series) -> pl.Series:
    """Many methods of a Series look it up by name, and would take a user's `^a.*$` for a pattern."""
    return series.alias("")
