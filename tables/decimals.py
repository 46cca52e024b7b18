"""Which mark is a file's decimal mark. `1,5` and `1.234,5` tell, while `1,234` and `1.234` leave a doubt."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import polars as pl

from ..model import DataError, option
from .batch import Batch
from .part import Request, TablePart
from .values import MISSING_NUMBERS

Mark = Literal[".", ","]

_FIRST_CELLS = 10_000
_SIGN = "^[-+\u2212]?"
_DOUBTFUL = _SIGN + "[1-9][0-9]{0,2}[.,][0-9]{3}$"
_NUMBER_LIKE = _SIGN + r"[.,]?[0-9][0-9.,\s'’]*([eE][-+]?[0-9]+)?$"


def _shows(mark: str, other: str) -> str:
    grouped = "[1-9][0-9]{0,2}"
    fraction = rf"([0-9]*|{grouped}([{other}\s'’][0-9]{{3}})+)[{mark}][0-9]+([eE][-+]?[0-9]+)?"
    return rf"{_SIGN}({fraction}|{grouped}([{other}][0-9]{{3}}){{2,}})$"


@dataclass(frozen=True)
class _Doubt:
    place: str
    column: str
    value: str


def find_decimal(part: TablePart, columns: Collection[str]) -> Mark | None:
    """The mark that `columns` show, however far down. Other columns are asked only to settle a doubt.

    None leaves a point as the decimal mark, and lets no comma be guessed at.
    """
    voters = [name for name in part.text_columns if name in columns]
    if not voters:
        return None
    verdict = _vote(part, voters)
    if not isinstance(verdict, _Doubt):
        return verdict
    has_point = "." in verdict.value
    if has_point and part.delimiter in (",", None):
        return None
    others = [name for name in part.text_columns if name not in columns]
    if others and isinstance(second := _vote(part, others), str):
        return second
    # Semicolons are the sign of a country where a point separates thousands.
    if has_point and part.delimiter != ";":
        return None
    raise DataError(
        f"{verdict.place}, column {verdict.column!r}: {verdict.value!r} could be a fraction or thousands, and nothing "
        "else in the table tells. "
        f"Pass {option('decimal', '.')} or {option('decimal', ',')} to say which is the decimal mark"
    )


def _vote(part: TablePart, columns: list[str]) -> Mark | _Doubt | None:
    doubt = None
    for batch, cells in _marked_numbers(part, columns):
        doubtful = cells["value"].str.contains(_DOUBTFUL)
        telling = cells["value"].filter(~doubtful)
        points, commas = (telling.str.contains(_shows(*marks)).sum() for marks in ((".", ","), (",", ".")))
        # Between commas, a quoted 1,2 beside a bare 1.5 is more likely a list than a number.
        if commas > points and not (points and part.delimiter == ","):
            return ","
        if points:
            return None if commas else "."
        doubts = cells.filter(doubtful).sort(pl.col("value").str.contains(".", literal=True), "row")
        # A doubtful comma outranks a doubtful point, which may be taken as usual.
        if doubts.height and (doubt is None or ("." in doubt.value and "," in doubts["value"][0])):
            row, column, value = doubts.row(0)
            doubt = _Doubt(batch.locate(row), columns[int(column)], value)
    return doubt


def _marked_numbers(part: TablePart, columns: list[str]) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Row, column and value of cells with a mark, in columns that hold mostly numbers. The first few come alone."""
    value, size = pl.col("value"), max(_FIRST_CELLS // len(columns), 20)
    for batch in _survey(part, columns):
        frame = pl.DataFrame({str(position): batch.frame[name] for position, name in enumerate(columns)})
        frame = frame.with_row_index("row").filter(~pl.col("row").is_in(list(batch.faults)))
        for rows in (frame[:size], frame) if frame.height > size else (frame,):
            cells = rows.unpivot(index="row").with_columns(value.str.strip_chars())
            cells = cells.filter(value.str.contains("[.,]").any().over("variable"))
            cells = cells.filter(~value.str.to_lowercase().is_in(list(MISSING_NUMBERS)))
            cells = cells.filter(value.str.contains(_NUMBER_LIKE).mean().over("variable") >= 0.5)
            yield batch, cells.filter(value.str.contains("[.,]"))


def _survey(part: TablePart, columns: list[str]) -> Iterator[Batch]:
    # The pass that follows meets the same fault, and may have an earlier one to report.
    with suppress(DataError):
        yield from (piece.parse() for piece in part.pieces(Request(columns)) if piece.may_have_marks)
