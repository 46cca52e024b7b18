"""Which mark is a file's decimal mark. `1,5` and `1.234,5` tell, while `1,234` and `1.234` leave a doubt."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from ..model import ColumnBaseline, DataError, option
from .batch import Batch
from .options import TableOptions, TrainedOptions
from .part import Request, TablePart
from .values import MISSING_NUMBERS, Notation

Mark = Literal[".", ","]
Shown = tuple[str | None, Mark]
"""The delimiter of a file, and the decimal mark that its values show."""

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
    """The values of one column that both marks can read."""

    place: str
    column: str
    value: str
    """The first of them."""
    count: int
    total: float
    """Of their sizes, read as fractions."""

    def fits(self, mark: Mark, baseline: ColumnBaseline | None) -> bool:
        """Whether `mark` gives them the size of the training values. The bounds are too close for both marks to."""
        if baseline is None or baseline.mean is None or baseline.std is None:
            return False
        size = self.total / self.count * (1 if mark in self.value else 1000)
        middle, reach = abs(baseline.mean), 6 * baseline.std
        return max(middle - reach, math.hypot(middle, baseline.std) / 100) <= size <= middle + reach

    def error(self, reason: str) -> DataError:
        return DataError(
            f"{self.place}, column {self.column!r}: {self.value!r} could be a fraction or thousands, and {reason}. "
            f"Pass {option('decimal', '.')} or {option('decimal', ',')} to say which is the decimal mark"
        )


@dataclass(frozen=True)
class _Evidence:
    """What some columns show, up to the first values that tell."""

    points: int = 0
    commas: int = 0
    doubts: Sequence[_Doubt] = ()
    """A doubtful comma comes before a doubtful point, which may be taken as usual."""
    mark: Mark | None = None
    holds_comma: bool = False


class Notations:
    """The notation of each file of a table. The first pass settles it, so that all passes agree."""

    def __init__(
        self,
        parts: Sequence[TablePart],
        options: TableOptions,
        expected: Collection[str],
        elsewhere: Collection[Shown] = (),
    ) -> None:
        """`elsewhere` is what any files of the table show that are not among `parts`."""
        self._parts, self._options, self._elsewhere = parts, options, elsewhere
        self._trained: Mark | None = None
        self._baselines: dict[str, ColumnBaseline | None] = {}
        if isinstance(options, TrainedOptions):
            self._trained = options.trained_decimal
            self._baselines = options.number_columns(parts[0].columns, expected)
        self._evidence: dict[TablePart, _Evidence] = {}
        self._shown: set[Shown] | None = None
        self._settled: dict[TablePart, Notation] = {}

    def of(self, part: TablePart, columns: Collection[str], numbers: Collection[str]) -> Notation:
        if part not in self._settled:
            mark = carried = self._options.decimal
            if mark is None:
                voters = {*numbers, *self._baselines} or set(columns if part.is_text else ())
                mark = self._decide(part, voters)
                # A plain decimal point goes without saying, so that CSV and Parquet give one model file.
                if mark == "," or part.delimiter == ";" or self._evidence[part].holds_comma:
                    carried = mark
            self._settled[part] = Notation(mark, self._options.gaps(part.is_text), carried)
        return self._settled[part]

    def shown(self, voters: Collection[str] = ()) -> set[Shown]:
        """What all the files show. By default the model's columns of numbers vote, or with no model, all columns."""
        voters = voters or self._baselines or self._parts[0].columns
        if self._shown is None:
            self._shown = {*self._elsewhere}
            for part in self._parts:
                if mark := self._examine(part, voters).mark:
                    self._shown.add((part.delimiter, mark))
        return self._shown

    def _examine(self, part: TablePart, voters: Collection[str]) -> _Evidence:
        if part not in self._evidence:
            self._evidence[part] = _vote(part, [name for name in part.text_columns if name in voters])
        return self._evidence[part]

    def _decide(self, part: TablePart, voters: Collection[str]) -> Mark | None:
        """None leaves a point as the decimal mark, and lets no comma be guessed at."""
        found, trained = self._examine(part, voters), self._trained
        if found.points or found.commas:
            if trained and (found.points if trained == "." else found.commas):
                return trained
            if (found.mark or ".") != (trained or "."):
                self._check_range(found.doubts, found.mark or ".")
            return found.mark
        if not found.doubts:
            return trained
        mark = trained or self._settle(part, voters, found.doubts[0])
        # Between commas a bare point is nearly always a decimal point, so training alone does not overrule that.
        self._check_range(found.doubts, mark or ".", trained == "," and _is_usual(part, found.doubts[0]))
        return mark

    def _settle(self, part: TablePart, voters: Collection[str], doubt: _Doubt) -> Mark | None:
        """Ask the file's other columns, and then the table's other files of the same kind."""
        others = [name for name in part.text_columns if name not in voters]
        if not _is_usual(part, doubt) and (mark := _vote(part, others).mark):
            return mark
        marks: set[Mark] = {mark for delimiter, mark in self.shown(voters) if delimiter == part.delimiter}
        if len(marks) == 1:
            return marks.pop()
        # Semicolons are the sign of a country where a point separates thousands.
        if marks or "," in doubt.value or part.delimiter == ";":
            raise doubt.error("the other files use both marks" if marks else "nothing else in the table tells")
        return None

    def _check_range(self, doubts: Sequence[_Doubt], mark: Mark, must_fit: bool = False) -> None:
        if any(doubt.fits(mark, self._baselines.get(doubt.column)) for doubt in doubts):
            return
        other = "," if mark == "." else "."
        for doubt in doubts:
            if doubt.fits(other, self._baselines.get(doubt.column)):
                raise doubt.error(f"only the decimal mark {other!r} gives it the size of the training values")
        if must_fit:
            raise doubts[0].error("the model was trained with a decimal comma")


def _is_usual(part: TablePart, doubt: _Doubt) -> bool:
    return "." in doubt.value and part.delimiter in (",", None)


def _vote(part: TablePart, columns: list[str]) -> _Evidence:
    doubts: dict[tuple[bool, str], _Doubt] = {}
    value, points, commas, holds_comma = pl.col("value"), 0, 0, False
    for batch, cells in _marked_numbers(part, columns) if columns else ():
        doubtful = cells["value"].str.contains(_DOUBTFUL)
        size = value.str.replace(_SIGN, "").str.replace(",", ".", literal=True).cast(pl.Float64)
        groups = cells.filter(doubtful).group_by("variable", point=value.str.contains(".", literal=True))
        found = groups.agg(pl.col("row").first(), value.first(), pl.len(), size=size.sum())
        for position, point, row, text, count, total in found.sort("row", "variable").rows():
            column = columns[int(position)]
            old = doubts.get((point, column)) or _Doubt(batch.locate(row), column, text, 0, 0)
            doubts[point, column] = replace(old, count=old.count + count, total=old.total + total)
        holds_comma |= cells["value"].str.contains(",", literal=True).any()
        telling = cells["value"].filter(~doubtful)
        points, commas = (int(telling.str.contains(_shows(*marks)).sum()) for marks in ((".", ","), (",", ".")))
        if points or commas:
            break
    # Between commas, a quoted 1,2 beside a bare 1.5 is more likely a list than a number.
    is_comma = commas > points and not (points and part.delimiter == ",")
    mark = "," if is_comma else "." if points and not commas else None
    return _Evidence(points, commas, sorted(doubts.values(), key=lambda each: "." in each.value), mark, holds_comma)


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
