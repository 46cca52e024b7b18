"""Excel output. A cell is a number or a date only if Excel can hold it exactly, and text is never a formula."""

import datetime as dt
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from ..model import OutputError
from .batch import Batch
from .table import Table
from .text_writers import flat
from .values import MISSING_NUMBERS, Notation, parse_numbers, unnamed

MAX_ROWS = 1_048_575
"""Below the header."""
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_DIGITS = 15
_FIRST_DAY = (1900, 3, 1)
_REMEDY = "Write CSV or Parquet instead"
_STYLES = {dt.date: "yyyy-mm-dd", dt.datetime: "yyyy-mm-dd hh:mm:ss", dt.time: "hh:mm:ss", dt.timedelta: "[h]:mm:ss"}
_DAY = dt.timedelta(days=1)
_LONGEST_DAYS = 2_958_465
"""Excel shows no duration past its last date."""


class _Exact(float):
    """XlsxWriter prints 16 digits, and a float64 can need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0")


class ExcelWriter:
    """Whether a column of text is plainly numbers shows only at its end, so the rows wait in `spool` until `finish`."""

    def __init__(self, book: Workbook, table: Table, spool: IO[bytes]) -> None:
        self._sheet, self._table, self._spool, self._row = book.add_worksheet(), table, spool, 0
        self._styles = {kind: book.add_format({"num_format": style}) for kind, style in _STYLES.items()}
        passed = table.columns if table.kept is None else table.kept
        self._plain_numbers = set(passed if table.is_text else ())
        # A workbook's text is meant as text, unless a word such as NA made text of a column of numbers.
        self._untyped = set(passed if table.delimiter else ())
        self._batches = 0

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        return partial(self._hold, batch, added)

    def _hold(self, batch: Batch, added: pl.DataFrame) -> None:
        if not self._batches:
            self._write_header([*self._table.header, *added.columns])
        whole = batch.whole()
        frame = pl.DataFrame([*map(_for_cells, (*whole, *added))])
        for column in frame:
            if column.dtype == pl.String and (long := unnamed(column).str.len_chars() > MAX_CHARACTERS).any():
                place = batch.locate(long.arg_true()[0])
                raise OutputError(f"{place}: an Excel cell holds at most {MAX_CHARACTERS:,} characters. {_REMEDY}")
        for name in [name for name in self._plain_numbers if whole[name].dtype == pl.String]:
            cells = unnamed(whole[name]).str.strip_chars()
            gaps = cells.str.to_lowercase().is_in(list(MISSING_NUMBERS))
            if not _is_plain(cells.filter(~gaps), batch.notation, self._table.delimiter):
                self._plain_numbers.remove(name)
            elif (gaps & (cells != "")).any():
                self._untyped.add(name)
        pickle.dump((frame, batch.notation, batch.numbers), self._spool)
        self._batches += 1

    def finish(self) -> None:
        self._spool.seek(0)
        plain = self._plain_numbers & self._untyped
        for _ in range(self._batches):
            frame, notation, numbers = pickle.load(self._spool)
            columns = [
                _number_cells(each, notation)
                if each.dtype == pl.String and (each.name in numbers or each.name in plain)
                else each.to_list()
                for each in frame
            ]
            for values in zip(*columns, strict=True):
                self._row += 1
                for column, value in enumerate(values):
                    self._write_cell(column, value)

    def _write_header(self, names: list[str]) -> None:
        if len(names) > MAX_COLUMNS:
            raise OutputError(f"An Excel sheet holds at most {MAX_COLUMNS:,} columns, not {len(names):,}. {_REMEDY}")
        for column, name in enumerate(names):
            self._write_cell(column, name)
            self._sheet.set_column(column, column, min(max(len(name) + 2, 19), 40))
        self._sheet.freeze_panes(1, 0)

    def _write_cell(self, column: int, value: Any) -> None:
        match value:
            case None | "":
                pass
            case bool():
                self._sheet.write_boolean(self._row, column, value)
            case float() if math.isfinite(value):
                self._sheet.write_number(self._row, column, _Exact(value))
            case int() | Decimal() if len(Decimal(value).as_tuple().digits) <= _DIGITS:
                self._sheet.write_number(self._row, column, _Exact(value))
            case dt.date() if _fits(value):
                moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
                self._sheet.write_datetime(self._row, column, moment, self._styles[type(value)])
            case dt.time():
                since_midnight = dt.datetime.combine(dt.date.min, value) - dt.datetime.min
                self._sheet.write_number(self._row, column, _Exact(since_midnight / _DAY), self._styles[dt.time])
            case dt.timedelta():
                self._sheet.write_number(self._row, column, _Exact(value / _DAY), self._styles[dt.timedelta])
            case str() if value.startswith("<r>") and value.endswith("</r>"):
                # XlsxWriter takes such text for its own rich-text XML, and would not escape it.
                self._sheet.write_rich_string(self._row, column, value[:1], value[1:2], value[2:])
            case _:
                self._sheet.write_string(self._row, column, str(value))


def _for_cells(column: pl.Series) -> pl.Series:
    """Times that Excel would change, and types that it lacks, become text."""
    values = unnamed(column)
    if column.dtype == pl.Duration:
        # It keeps milliseconds, and shows a negative duration as ####.
        whole = values.cast(pl.Duration("ms")).cast(column.dtype).equals(values)
        if whole and values.is_between(dt.timedelta(0), _LONGEST_DAYS * _DAY).all():
            return column
    elif column.dtype == pl.Time and (values.dt.nanosecond() % 10**6 != 0).any():
        return values.dt.to_string("%T%.f").alias(column.name)
    column = flat(column)
    if column.dtype in (pl.Date, pl.Datetime) and not _python_holds(unnamed(column)):
        return column.cast(pl.String)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _is_plain(cells: pl.Series, notation: Notation, delimiter: str | None) -> bool:
    """Whether each cell is a number that is surely no code, and that a float64 holds to its last digit."""
    # Between semicolons, 1.234 could be thousands.
    mark = notation.decimal or (None if delimiter == ";" else ".")
    fraction = f"([{mark}][0-9]+)?" if mark else ""
    shaped = cells.str.contains(rf"^-?((0|[1-9][0-9]{{0,14}}){fraction}|[1-9]{fraction}[eE][-+][0-9]{{1,2}})$")
    return shaped.all() and (cells.str.replace_all(r"^[-0.,]+|[.,]|0*([eE].*)?$", "").str.len_bytes() <= 17).all()


def _number_cells(column: pl.Series, notation: Notation) -> list[Any]:
    """Text as numbers, so that they can be summed. Codes, gaps and bad values stay as they are."""
    column = unnamed(column)
    values = column.to_list()
    plain = column.str.contains(r"^\s*-?(0|[1-9]\d{0,14})([.,]\d+)*([eE][-+]?\d+)?\s*$")
    numbers = parse_numbers(column, Notation(notation.decimal)).tolist()
    return [
        number if ok and math.isfinite(number) else text
        for text, number, ok in zip(values, numbers, plain, strict=True)
    ]


def _python_holds(times: pl.Series) -> bool:
    whole_microseconds = times.dtype == pl.Date or (times.dt.nanosecond() % 1000 == 0).all()
    return whole_microseconds and times.dt.year().is_between(dt.MINYEAR, dt.MAXYEAR).all()


def _fits(day: dt.date) -> bool:
    exact = not isinstance(day, dt.datetime) or (day.tzinfo is None and day.microsecond % 1000 == 0)
    return exact and (day.year, day.month, day.day) >= _FIRST_DAY


@contextmanager
def excel_writer(file: IO[bytes], table: Table, scratch: Path | None) -> Iterator[ExcelWriter]:
    if table.is_longer_than(MAX_ROWS):
        raise OutputError(f"{table.name} has more than the {MAX_ROWS:,} rows that an Excel sheet holds. {_REMEDY}")
    with tempfile.TemporaryDirectory(dir=scratch) as folder, tempfile.TemporaryFile(dir=folder) as spool:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        try:
            yield (writer := ExcelWriter(book, table, spool))
            writer.finish()
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                if sheet.row_data_fh:
                    sheet.row_data_fh.close()
