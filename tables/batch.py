"""Some rows of a table, and where they came from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .values import Notation


@dataclass(frozen=True)
class Places:
    """Where the rows of a batch are, counted from 1."""

    prefix: str
    """Such as "file.csv, line"."""
    numbers: range | NDArray[np.int64]

    def __getitem__(self, row: int) -> str:
        return f"{self.prefix} {self.numbers[row]}"


@dataclass(frozen=True)
class Lines:
    """The text of a batch, exactly one line to a row, which a writer of the same form can pass on untouched."""

    data: bytes
    form: str
    """The delimiter, or JSON."""

    JSON = "json"

    def series(self) -> pl.Series:
        data, skipped = guarded(self.data)
        return pl.read_lines(data).to_series()[skipped:]


def guarded(data: bytes) -> tuple[bytes, int]:
    """`data`, after an empty line unless it starts plainly, and the number of lines added.

    Polars would try to decompress text that starts like a zlib stream, as `x^` does.
    """
    return (data, 0) if re.match(rb'[-"{0-9A-Za-wyz]', data) else (b"\n" + data, 1)


def pick(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Unlike `select`, this takes no name for a pattern."""
    if not columns:
        return pl.DataFrame(height=frame.height)
    return frame if frame.columns == columns else pl.DataFrame([frame.get_column(name) for name in columns])


@dataclass(frozen=True)
class Batch:
    """It pickles, and may have no rows."""

    frame: pl.DataFrame
    """The columns asked for. From delimited text they are String, or Float64 if asked for as numbers and clean."""
    notation: Notation
    """How to read a number that is still text."""
    places: Places
    faults: Mapping[int, str] = field(default_factory=dict)
    """Rows that are not data (ragged, totals, units), with the reason. Empty unless `keep_faults` was asked for."""
    blank_rows: int = 0
    numbers: frozenset[str] = frozenset()
    """The columns that were asked for as numbers."""
    original: Callable[[], pl.DataFrame] | None = None
    """Makes `whole`, which for text costs a parse that most writers do not need."""
    lines: Lines | None = None

    def locate(self, row: int) -> str:
        """Such as "file.csv, line 12", for row `row` of the frame, counted from 0."""
        return self.places[row]

    def whole(self) -> pl.DataFrame:
        """Every column, with the exact text or type that it has in the table."""
        return self.frame if self.original is None else self.original()
