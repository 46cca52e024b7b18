"""One sheet of a workbook. Excel limits a sheet's size, so it is read whole."""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from functools import partial
from typing import Any

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import DataError, option, quoted, warn
from .batch import Batch, Places, pick
from .excel_errors import errors_as_text
from .header import SAMPLE_ROWS, best_match, check_header, column_names, find_header, no_header_at, numbered_names
from .odd_rows import find_odd_rows, find_subtotals
from .options import TableOptions
from .part import Piece, Request
from .streams import Stream
from .typed import batch_ranges
from .values import Notation

_MAY_BE_TYPED = r"^(-?\d|true$|false$)"
_DAYS_ZERO = [date(1899, 12, 31), date(1904, 1, 1)]
"""In Excel's two calendars."""


class ExcelPart:
    is_text = True
    vector_columns: Sequence[str] = ()
    delimiter: str | None = None

    def __init__(self, stream: Stream, options: TableOptions, expected: Collection[str]) -> None:
        self._checks_totals = options.totals == "check"
        try:
            self._book = fastexcel.read_excel(errors_as_text(stream.read(-1)))
            self._sheet = self._find_sheet(stream.name, options.sheet, expected)
            self.name = f"{stream.name}, sheet {self._sheet!r}"
            self._read(options.header, expected)
        except fastexcel.FastExcelError as error:
            raise DataError(f"{stream.name} cannot be read as Excel: {str(error).splitlines()[0]}") from None

    def _find_sheet(self, file: str, wanted: str | int | None, expected: Collection[str]) -> str:
        names = self._book.sheet_names
        if wanted is None:
            return names[0] if len(names) == 1 else self._only_table(file, expected)
        choices = {str(position): name for position, name in enumerate(names, 1)}
        choices |= {name.casefold(): name for name in names}
        if (name := choices.get(str(wanted).casefold())) is None:
            raise DataError(f"{file} has no sheet {wanted!r}. {option('sheet')} can be {quoted(names)}")
        return name

    def _only_table(self, file: str, expected: Collection[str]) -> str:
        """The one visible sheet with cells; or the one with the expected names, or with more than a column of notes."""
        load = partial(self._book.load_sheet, header_row=None, dtypes="string", n_rows=SAMPLE_ROWS)
        sheets = [sheet for sheet in map(load, self._book.sheet_names) if sheet.visible == "visible" and sheet.height]
        if len(sheets) < 2:
            return sheets[0].name if sheets else self._book.sheet_names[0]
        if expected:
            tables = [each for each in sheets if best_match(_cells(pl.DataFrame(each)), expected)[0] == len(expected)]
        else:
            tables = [each for each in sheets if each.width > 1 or _has_numbers(pl.DataFrame(each))]
        names = quoted([sheet.name for sheet in sheets])
        if len(tables) != 1:
            raise DataError(f"{file} has the sheets {names}. Choose one with {option('sheet')}")
        warn(f"{file} has the sheets {names}: read {tables[0].name!r}")
        return tables[0].name

    def _load(self, skip: int, **options: Any) -> pl.DataFrame:
        sheet = self._book.load_sheet(self._sheet, header_row=None, skip_rows=skip, **options)
        return pl.DataFrame(sheet)

    def _read(self, header: int | str | None, expected: Collection[str]) -> None:
        text = self._load(0, dtypes="string")
        filled = np.flatnonzero(np.any([column.str.strip_chars().fill_null("") != "" for column in text], axis=0))
        if not filled.size:
            raise DataError(f"{self.name} is empty: it has no header row")
        if header == "none":
            start, self.header = int(filled[0]), numbered_names(text.width)
        else:
            start = header if isinstance(header, int) else self._find_header(text, filled[:SAMPLE_ROWS], expected)
            if start - 1 not in filled:
                raise no_header_at(f"{self.name}, row {start}")
            (self.header,) = _cells(text[start - 1])
        self.columns = column_names([name.strip() for name in self.header], expected, self.name)
        # Blank rows are gaps, except at the end of a table of several columns.
        kept = np.arange(start, filled[-1] + 1 if text.width > 1 else text.height)
        self._filled = filled[filled >= start] - start
        self._lines, self._blank_rows = kept + 1, text.height - start - len(kept)
        body, true_numbers = self._typed(text[start:], start)
        self._frame = body[kept - start]
        self._frame.columns = self.columns
        self._true_numbers = {position: rows[kept - start] for position, rows in true_numbers.items()}
        self.text_columns: Sequence[str] = [column.name for column in self._frame if column.dtype == pl.String]

    def _find_header(self, text: pl.DataFrame, rows: NDArray[np.intp], expected: Collection[str]) -> int:
        sample, numbers = _cells(text[rows]), (rows + 1).tolist()
        index = find_header(sample, expected)
        check_header(sample, numbers, index, expected, f"{self.name}, row")
        return numbers[index]

    def _typed(self, text: pl.DataFrame, skip: int) -> tuple[pl.DataFrame, dict[int, pl.Series]]:
        """A column whose cells are all of one type takes it. Any other is text, with every digit of its numbers.

        Also, by position, which cells of those mixed columns are numbers.
        """
        columns, true_numbers = text.get_columns(), {}
        positions = {each.name: index for index, each in enumerate(columns) if each.str.contains(_MAY_BE_TYPED).any()}

        def load(**options: Any) -> pl.DataFrame:
            wanted = set(positions)
            return (
                self._load(skip, use_columns=lambda each: each.name in wanted, **options) if wanted else pl.DataFrame()
            )

        for column in load(schema_sample_rows=None):
            if column.dtype != pl.String and column.null_count() == text[column.name].null_count():
                columns[positions.pop(column.name)] = _narrowed(column)
        # As text, a number is rounded to 9 decimals. As a boolean, a text cell is null, even if it looks like a number.
        for floats, truths in zip(load(dtypes="float"), load(dtypes="boolean"), strict=True):
            shown = text[floats.name]
            rows = true_numbers[positions[floats.name]] = truths.is_not_null() & ~shown.is_in(
                ["true", "false"]
            ).fill_null(True)
            columns[positions[floats.name]] = floats.cast(pl.String).str.strip_suffix(".0").zip_with(rows, shown)
        # As text, a time of day has day zero before it. As a moment, a text cell is null.
        day_zero = f"^({'|'.join(map(str, _DAYS_ZERO))}) "
        positions = {name: index for name, index in positions.items() if text[name].str.contains(day_zero).any()}
        for moments in load(dtypes="datetime"):
            shown = columns[positions[moments.name]]
            columns[positions[moments.name]] = shown.str.replace(day_zero, "").zip_with(moments.is_not_null(), shown)
        return pl.DataFrame(columns), true_numbers

    def pieces(self, request: Request) -> Iterator[Piece]:
        frame = self._frame.clone()
        for position, rows in self._true_numbers.items():
            # A number cell has no say in which mark the text beside it uses, and must not be misread by that mark.
            column = frame.to_series(position)
            if request.survey:
                frame.replace_column(position, column.set(rows, "0"))
            elif request.notation.decimal == ",":
                frame.replace_column(position, column.str.replace(".", ",", literal=True).zip_with(rows, column))
        faults = _odd_rows(frame, self._filled, request.notation) if self._checks_totals and not request.survey else {}
        for rows, progress in batch_ranges(*frame.shape):
            yield Piece(partial(self._batch, frame[rows.start : rows.stop], rows, faults, request), progress)

    def _batch(self, frame: pl.DataFrame, rows: range, faults: dict[int, str], request: Request) -> Batch:
        return Batch(
            pick(frame, request.columns),
            request.notation,
            Places(f"{self.name}, row", self._lines[rows.start : rows.stop]),
            {row - rows.start: reason for row, reason in faults.items() if row in rows},
            0 if rows.start else self._blank_rows,
            original=frame.clone,
        )


def _cells(text: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in text.rows()]


def _has_numbers(text: pl.DataFrame) -> bool:
    return any(column.cast(pl.Float64, strict=False).count() for column in text)


def _odd_rows(frame: pl.DataFrame, filled: NDArray[np.intp], notation: Notation) -> dict[int, str]:
    at_ends = find_odd_rows(frame.__getitem__, filled, (True, True), notation, lambda: [frame])
    return find_subtotals(frame, notation) | at_ends


def _narrowed(column: pl.Series) -> pl.Series:
    """Excel keeps whole numbers as floats, dates as midnights, and times of day as moments of its day zero."""
    if column.dtype.is_float() and ((column == column.floor()) & (column.abs() <= 2**53)).all():
        return column.cast(pl.Int64)
    if column.dtype == pl.Datetime and (timeless := column.dt.date().is_in(_DAYS_ZERO)).any():
        if timeless.all():
            return column.dt.time()
        return column.dt.to_string("%T%.f").zip_with(timeless, column.dt.to_string("%F %T%.f"))
    if column.dtype == pl.Datetime and (column == column.dt.truncate("1d")).all():
        return column.cast(pl.Date)
    return column
