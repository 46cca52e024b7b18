"""Excel output. A cell is a number or a date only if Excel can hold it exactly, and text is never a formula."""

import datetime as dt
import math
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
from .values import parse_numbers

MAX_ROWS = 1_048_575
"""Below the header."""
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_DIGITS = 15
_FIRST_DAY = (1900, 3, 1)
_REMEDY = "Write CSV or Parquet instead"


class _Exact(float):
    """XlsxWriter prints 16 digits, and a float64 can need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0")


class ExcelWriter:
    def __init__(self, book: Workbook, header: list[str]) -> None:
        self._sheet, self._header, self._row = book.add_worksheet(), header, 0
        self._styles = {
            dt.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            dt.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        }

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        return partial(self._write, batch, added)

    def _write(self, batch: Batch, added: pl.DataFrame) -> None:
        if self._row == 0:
            self._write_header([*self._header, *added.columns])
        columns = [_cells(column, batch) for column in (*batch.whole(), *added)]
        for row, values in enumerate(zip(*columns, strict=True)):
            self._row += 1
            for column, value in enumerate(values):
                if isinstance(value, str) and len(value) > MAX_CHARACTERS:
                    raise OutputError(
                        f"{batch.locate(row)}: an Excel cell holds at most {MAX_CHARACTERS:,} characters. {_REMEDY}"
                    )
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
            case str() if value.startswith("<r>") and value.endswith("</r>"):
                # XlsxWriter takes such text for its own rich-text XML, and would not escape it.
                self._sheet.write_rich_string(self._row, column, value[:1], value[1:2], value[2:])
            case _:
                self._sheet.write_string(self._row, column, str(value))


def _cells(column: pl.Series, batch: Batch) -> list[Any]:
    """The column's values. Text that the reader parsed as numbers is written as numbers, so that it can be summed."""
    if column.dtype in (pl.Date, pl.Datetime) and not _python_holds(column):
        column = column.cast(pl.String)
    values = flat(column).to_list()
    if column.name not in batch.numbers or column.dtype != pl.String:
        return values
    plain = column.str.contains(r"^\s*-?(0|[1-9]\d{0,14})([.,]\d+)*([eE][-+]?\d+)?\s*$")
    numbers = parse_numbers(column, batch.notation).tolist()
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
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        try:
            yield ExcelWriter(book, table.header)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                if sheet.row_data_fh:
                    sheet.row_data_fh.close()
