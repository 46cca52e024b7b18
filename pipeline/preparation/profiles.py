"""The one pass over a raw table that tells what each column holds.

Profiles add up exactly and take bounded memory, so they depend on the rows alone: not on their order, nor on
how they are cut into batches.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...tables import Batch, Notation, category_text, element_type, parse_numbers, tidy, unnamed
from .validity import row_weights
from .vectors import Lists

DeclaredKind = Literal["number", "category", "date", "nested"]

_SKETCH_SIZE = 256
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplying by it keeps distinct numbers distinct.
_LONG_CODE = 1e15
_CODE = r"^(?:0[0-9]{4,}|-?[0-9]{16,})$"
_NEVER_IN_A_NUMBER = "[a-df-zA-DF-Z:/]"
_MANTISSA_BITS = 53
_LEAST_EXPONENT = -1073


@dataclass(frozen=True)
class Numbers:
    """The values of a column that are numbers."""

    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    whole: bool = True
    coded: bool = False
    """Whether any is written as only a code is: like 02134, or with over 15 digits. Kept only while `whole`."""
    sketch: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """The smallest hashes, with their repeats: a fair sample of the distinct values. Kept only while `whole`."""
    spelled_days: bool = False
    """Whether any is written like `30 days`."""

    def __add__(self, other: "Numbers") -> "Numbers":
        return Numbers(
            self.count + other.count,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.coded or other.coded,
            np.sort(np.concatenate([self.sketch, other.sketch]))[:_SKETCH_SIZE],
            self.spelled_days or other.spelled_days,
        )

    @property
    def look_distinct(self) -> bool:
        return self.whole and bool((self.sketch[1:] != self.sketch[:-1]).all())


@dataclass(frozen=True)
class Words:
    """The other values, spelled as they came. Some may spell a gap."""

    limit: int
    count: int = 0
    examples: tuple[str, ...] = ()
    """The first and last in sorted order."""
    rows: Counter[str] | None = field(default_factory=Counter)
    """How many rows hold each spelling. None if there are more than `limit` spellings."""
    masses: Counter[str] = field(default_factory=Counter)
    """The exact weight of those rows, in units of no interest. Empty if rows have no weights."""

    def __add__(self, other: "Words") -> "Words":
        count, examples = self.count + other.count, self.examples + other.examples
        examples = (min(examples), max(examples)) if examples else ()
        if self.rows is None or other.rows is None or len(rows := self.rows + other.rows) > self.limit:
            return Words(self.limit, count, examples, None)
        return Words(self.limit, count, examples, rows, self.masses + other.masses)


@dataclass(frozen=True)
class ColumnProfile:
    declared: frozenset[DeclaredKind]
    """What the column's type says that it holds. Text says nothing, and the files of one table may differ."""
    numbers: Numbers
    words: Words
    lists: Lists | None = None

    def __add__(self, other: "ColumnProfile") -> "ColumnProfile":
        lists = self.lists + other.lists if self.lists and other.lists else self.lists or other.lists
        return ColumnProfile(
            self.declared | other.declared, self.numbers + other.numbers, self.words + other.words, lists
        )


@dataclass(frozen=True)
class TableProfile:
    """Of the rows whose weight is above 0."""

    rows: int
    weightless_rows: int
    blank_rows: int
    empty_rows: int
    """Those with no value in any profiled column, which count in nothing else here."""
    decimal_marks: frozenset[str]
    """Those that the model should remember."""
    missing: frozenset[str]
    """The spellings of a gap in any column."""
    missing_codes: frozenset[float]
    """Those of them that are numbers."""
    columns: dict[str, ColumnProfile]

    def may_have_gaps(self, name: str) -> bool:
        column = self.columns[name]
        spelled_gaps = column.words.rows is None or any(
            not tidy(each) or tidy(each) in self.missing for each in column.words.rows
        )
        values = column.numbers.count or column.words.count * (not spelled_gaps)
        return values < self.rows + self.weightless_rows + self.empty_rows

    def __add__(self, other: "TableProfile") -> "TableProfile":
        return TableProfile(
            self.rows + other.rows,
            self.weightless_rows + other.weightless_rows,
            self.blank_rows + other.blank_rows,
            self.empty_rows + other.empty_rows,
            self.decimal_marks | other.decimal_marks,
            self.missing | other.missing,
            self.missing_codes | other.missing_codes,
            {name: column + other.columns[name] for name, column in self.columns.items()},
        )


@dataclass(frozen=True)
class Profiler:
    """The job that profiles one batch."""

    limits: Mapping[str, int]
    """The columns to profile, each with the most spellings to count."""
    categorical: frozenset[str]
    """Those whose numbers are to be counted as words."""
    weight: str | None

    def __call__(self, batch: Batch) -> TableProfile:
        frame, empty = batch.frame, self._empty_rows(batch)
        weights = row_weights(batch, self.weight, empty)
        if not (kept := ~empty if weights is None else weights > 0).all():
            frame, weights = frame.filter(kept), None if weights is None else weights[kept]
        columns = {name: self._column(frame.get_column(name), batch.notation, weights) for name in self.limits}
        missing = frozenset(batch.notation.missing), frozenset(batch.notation.missing_codes.tolist())
        marks, empties = frozenset(filter(None, [batch.notation.carried])), int(empty.sum())
        weightless = len(batch.frame) - len(frame) - empties
        return TableProfile(len(frame), weightless, batch.blank_rows, empties, marks, *missing, columns)

    def _empty_rows(self, batch: Batch) -> NDArray[np.bool_]:
        # In a lone column, NA may yet turn out to be a category.
        gaps = ["", *batch.notation.missing] if len(self.limits) > 1 else [""]
        empty = np.ones(len(batch.frame), bool)
        for name in self.limits:
            if not empty.any():
                break
            cells = unnamed(batch.frame.get_column(name))
            cells = cells if empty.all() else cells.filter(empty)
            found = (
                cells.is_in(gaps)
                if cells.dtype == pl.String
                else cells.is_nan()
                if cells.dtype.is_float()
                else cells.is_null()
            )
            empty[empty] = found.fill_null(True).to_numpy()
        return empty

    def _column(self, series: pl.Series, notation: Notation, weights: NDArray[np.float64] | None) -> ColumnProfile:
        kind, limit = _declared_kind(series.dtype), self.limits[series.name]
        declared: frozenset[DeclaredKind] = frozenset([kind] if kind else [])
        if kind == "category" or (series.name in self.categorical and kind != "nested"):
            words = _words(category_text(series), weights, limit)
            return ColumnProfile(frozenset(["category"]), Numbers(), words, Lists.among(series))
        if kind == "number":
            values = parse_numbers(series, notation)
            return ColumnProfile(declared, _numbers(values[~np.isnan(values)], series), Words(limit))
        if kind is not None:
            lists = Lists.among(series) if element_type(series.dtype) is None else Lists.of(series)
            return ColumnProfile(declared, Numbers(), Words(limit), lists)

        text = category_text(series)
        values = _numbers_among(text, notation)
        found = np.isfinite(values)
        others = np.flatnonzero(~found)
        words = _words(text.gather(others), None if weights is None else weights[others], limit)
        days = bool(found.any() and (text.str.contains(" day", literal=True).fill_null(False).to_numpy() & found).any())
        return ColumnProfile(
            declared, replace(_numbers(values[found], text), spelled_days=days), words, Lists.among(text)
        )


def _declared_kind(dtype: pl.DataType) -> DeclaredKind | None:
    if dtype.is_numeric() or dtype == pl.Duration:
        return "number"
    if isinstance(dtype, pl.Boolean | pl.Categorical | pl.Enum):
        return "category"
    if dtype.is_temporal():
        return "date"
    return "nested" if dtype.is_nested() or dtype == pl.Binary else None


def _numbers_among(text: pl.Series, notation: Notation) -> NDArray[np.float64]:
    """The number that each text spells, and something not finite for the rest."""
    if not text.head(3).str.contains(_NEVER_IN_A_NUMBER).all():
        return parse_numbers(text, notation, truths=False)
    # The same result, but sooner for a column of words: failing to parse is slow.
    possible = (~text.str.contains(_NEVER_IN_A_NUMBER) | text.str.contains(" day|^-?P[0-9T]")).arg_true()
    values = np.full(len(text), np.nan)
    values[possible.to_numpy()] = parse_numbers(text.gather(possible), notation, truths=False)
    return values


def _numbers(values: NDArray[np.float64], source: pl.Series) -> Numbers:
    if not values.size:
        return Numbers()
    low, high = float(values.min()), float(values.max())
    if not (low.is_integer() and high.is_integer() and np.array_equal(values, np.floor(values))):
        return Numbers(len(values), low, high, whole=False)

    if source.dtype == pl.String:
        coded = bool(source.str.contains(_CODE).any())
    else:
        coded = not source.dtype.is_float() and max(-low, high) >= _LONG_CODE
    # A whole number's information is in the high bits of its float, and multiplying only carries bits upward.
    hashes = (values + 0.0).view(np.uint64).byteswap() * _SCRAMBLER
    return Numbers(len(values), low, high, True, coded, smallest(hashes, _SKETCH_SIZE))


def smallest(hashes: NDArray[np.uint64], count: int) -> NDArray[np.uint64]:
    """In rising order. `np.partition` would take ten times as long on a flag, where one value fills most rows."""
    if len(some := hashes[::32]) >= count:
        bound = np.sort(some)[count - 1]
        hashes = np.concatenate([hashes[hashes < bound], np.full(count, bound)])
    return np.sort(hashes)[:count].copy()


def _words(text: pl.Series, weights: NDArray[np.float64] | None, limit: int) -> Words:
    present = text.drop_nulls().alias("text")
    if present.is_empty():
        return Words(limit)
    if present.head(limit + 1).n_unique() > limit or len(counts := present.value_counts()) > limit:
        return Words(limit, len(present), (str(present.min()), str(present.max())), None)
    rows: Counter[str] = Counter(dict(counts.iter_rows()))
    masses = Counter() if weights is None else _exact_masses(text, weights)
    return Words(limit, len(present), (min(rows), max(rows)), rows, masses)


def _exact_masses(text: pl.Series, weights: NDArray[np.float64]) -> Counter[str]:
    fractions, exponents = np.frexp(weights)
    mantissas = pl.Series(np.ldexp(fractions, _MANTISSA_BITS).astype(np.int64)).cast(pl.Int128)
    parts = pl.DataFrame({"text": text, "exponent": exponents, "mantissa": mantissas}).drop_nulls()
    masses: Counter[str] = Counter()
    for spelling, exponent, mantissa in parts.group_by("text", "exponent").sum().iter_rows():
        masses[spelling] += mantissa << (exponent - _LEAST_EXPONENT)
    return masses
