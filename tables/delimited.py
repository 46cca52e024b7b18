"""CSV and its kin. Polars parses chunks whose every row is known to have the right number of fields."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import option
from .batch import Batch, Lines, Places, guarded
from .dialect import find_dialect
from .formats import check_is_delimited
from .header import column_names
from .odd_rows import find_odd_rows, find_subtotals, mentions_sums
from .options import WHITESPACE, TableOptions
from .part import Piece, Request
from .records import Chunk, Shape, cut_records, marking_the_end, measure, quote, split_fields
from .streams import Stream, check_utf8
from .values import MISSING_NUMBERS
from .whitespace import with_tabs

_LINE_END = re.compile(rb"\r\n?|\n|\Z")


@dataclass(frozen=True)
class _Rows:
    """Records that all have one field for each of `columns`."""

    data: bytes
    delimiter: str
    columns: Sequence[str]

    def text(self, wanted: Sequence[str] | None = None) -> pl.DataFrame:
        return self.parse(wanted or self.columns, ())

    def parse(
        self, wanted: Sequence[str], numbers: Collection[str], gap: str | None = None, comma: bool = False
    ) -> pl.DataFrame:
        # Polars takes some names for patterns, so it is given positions for names.
        position = {name: str(index) for index, name in enumerate(self.columns)}
        data, skipped = guarded(self.data)
        rows = pl.scan_csv(
            data,
            skip_lines=skipped,
            has_header=False,
            separator=self.delimiter,
            schema={position[name]: pl.Float64 if name in numbers else pl.String for name in self.columns},
            null_values={position[name]: gap for name in numbers} if gap else None,
            decimal_comma=comma,
            quote_char='"' if b'"' in data else None,
        )
        rows = rows if wanted == self.columns else rows.select(position[name] for name in wanted)
        frame = rows.collect(engine="in-memory")
        frame.columns = list(wanted)
        return frame


class DelimitedPart:
    is_text = True
    vector_columns: Sequence[str] = ()

    def __init__(self, stream: Stream, options: TableOptions, expected: Collection[str], usual_delimiter: str) -> None:
        self._stream, self._options, self.name = stream, options, stream.name
        start, _ = next(stream.text(options.codec))
        check_is_delimited(start, self.name)
        if options.delimiter == WHITESPACE:
            start, _ = next(self._text(1))
        check_utf8(start, self.name, 1)
        self._dialect = find_dialect(start.decode(), self.name, options, expected, usual_delimiter)
        self.header = self._dialect.header
        self.delimiter: str | None = self._dialect.delimiter
        self.columns = column_names([name.strip() for name in self.header], expected, self.name)
        self.text_columns: Sequence[str] = self.columns
        self._gap = "NA" if b"NA" in start else None

    def pieces(self, request: Request) -> Iterator[Piece]:
        delimiter, subtotals = self._dialect.delimiter, False
        check_totals = not request.survey and self._options.totals == "check"
        chunks = cut_records(self._body(), delimiter, self.name, self._dialect.lines + 1)
        for chunk in marking_the_end(chunks, delimiter, exact=not request.survey):
            if check_totals and self._is_first(chunk) and mentions_sums(chunk.data):
                subtotals = bool(find_subtotals(self._parse(chunk, Request(self.columns)).frame, request.notation))
            commas = b"," in chunk.data and (delimiter != "," or chunk.quoted is not None)
            yield Piece(partial(self._parse, chunk, request, subtotals), chunk.progress, commas or b"." in chunk.data)

    def _text(self, columns: int) -> Iterator[tuple[bytes, float]]:
        blocks, header = self._stream.text(self._options.codec, columns), self._options.header
        if self._options.delimiter == WHITESPACE:
            return with_tabs(blocks, self.name, header if isinstance(header, int) else 1)
        return blocks

    def _body(self) -> Iterator[tuple[bytes, float]]:
        blocks = self._text(len(self.columns))
        block, progress = next(blocks)
        above = islice(_LINE_END.finditer(block), self._dialect.lines)
        yield block[max((end.end() for end in above), default=0) :], progress
        yield from blocks

    def _is_first(self, chunk: Chunk) -> bool:
        return chunk.first_line == self._dialect.lines + 1

    def _parse(self, chunk: Chunk, request: Request, subtotals: bool = False) -> Batch:
        check_utf8(chunk.data, self.name, chunk.first_line)
        delimiter = self._dialect.delimiter
        shape, blank_rows, faults = measure(chunk, delimiter), 0, {}
        lines = shape.lines
        skipped = self._is_skipped(chunk, shape)
        ragged = ~skipped & self._is_ragged(chunk, shape)
        if skipped.any() or ragged.any():
            chunk, faults = self._mend(chunk, shape, skipped, ragged)
            lines, blank_rows = np.asarray(lines)[~skipped], int(skipped.sum())
            shape = measure(chunk, delimiter)
        rows = _Rows(chunk.data, delimiter, self.columns)
        if not request.survey and self._options.totals == "check":
            faults = self._odd_rows(chunk, shape, request) | faults
        if subtotals:
            faults = find_subtotals(rows.text(), request.notation, self._is_first(chunk)) | faults
        frame = self._typed(rows, request) if request.numbers else rows.text(request.columns)
        text = Lines(rows.data, delimiter) if shape.one_line_each else None
        places = Places(f"{self.name}, line", lines)
        return Batch(frame, request.notation, places, faults, blank_rows, original=rows.text, lines=text)

    def _is_skipped(self, chunk: Chunk, shape: Shape) -> NDArray[np.bool_]:
        """Empty lines, and blank rows at the end. Other blank rows are gaps, as all are in a table of one column."""
        if self._dialect.declared == 1 or not shape.blank.any():
            return np.zeros_like(shape.blank)
        skipped = shape.blank & (shape.fields == 1)
        if not chunk.followed:
            skipped[np.flatnonzero(~shape.blank).max(initial=-1) + 1 :] = True
        return skipped

    def _is_ragged(self, chunk: Chunk, shape: Shape) -> NDArray[np.bool_]:
        ragged = shape.fields != len(self.columns)
        for back in range(1, len(self.columns) - self._dialect.declared + 1):
            ragged |= np.frombuffer(chunk.data, np.uint8).take(shape.ends - back, mode="clip") != ord(
                self._dialect.delimiter
            )
        return ragged

    def _mend(
        self, chunk: Chunk, shape: Shape, skipped: NDArray[np.bool_], ragged: NDArray[np.bool_]
    ) -> tuple[Chunk, dict[int, str]]:
        """Without its skipped rows, and with ragged rows at full width. Surplus fields stay, joined to the last."""
        delimiter, width = self._dialect.delimiter.encode(), len(self.columns)
        kept_before = np.cumsum(~skipped) - 1
        parts, faults, done = [], {}, 0
        for row in np.flatnonzero(skipped | ragged).tolist():
            start, end = int(shape.starts[row]), int(shape.ends[row])
            parts.append(chunk.data[done:start])
            done = end + 1
            if ragged[row]:
                fields = split_fields(chunk.data[start:end], delimiter)
                if not shape.blank[row] and not self._differs_by_empty_columns(fields):
                    is_last = chunk.progress == 1 and done == len(chunk.data)
                    faults[int(kept_before[row])] = self._ragged_reason(len(fields), is_last)
                if len(fields) > width:
                    fields[width - 1 :] = [quote(delimiter.join(fields[width - 1 :]).rstrip(delimiter))]
                parts.append(delimiter.join(fields) + delimiter * (width - len(fields)) + b"\n")
        return chunk.holding(b"".join([*parts, chunk.data[done:]])), faults

    def _differs_by_empty_columns(self, fields: list[bytes]) -> bool:
        """Whether the row has every named field, and only lacks empty ones that other rows end with."""
        named = max(position for position, name in enumerate(self.header, 1) if name.strip())
        return named <= len(fields) <= len(self.columns) and not b"".join(fields[named:]).strip(b' "')

    def _ragged_reason(self, fields: int, is_last: bool) -> str:
        declared = self._dialect.declared
        if fields < declared:
            remedy = "The file may be cut off" if is_last else "Complete or remove it"
        elif self._dialect.delimiter == ",":
            remedy = "Quote values that hold a comma" + (f", or pass {option('decimal', ',')}" if declared == 1 else "")
        else:
            remedy = f"Quote values that hold {self._dialect.delimiter!r}"
        if fields > declared and self._options.header is None:
            remedy += f". If line {self._dialect.lines} is not the header, pass {option('header')}"
        return f"this row has {fields} field{'s' * (fields != 1)}, but the header has {declared}. {remedy}"

    def _odd_rows(self, chunk: Chunk, shape: Shape, request: Request) -> dict[int, str]:
        def frames() -> Iterator[pl.DataFrame]:
            return (piece.parse().frame for piece in self.pieces(Request(self.columns)))

        def window(rows: NDArray[np.intp]) -> pl.DataFrame:
            data = b"".join(chunk.data[shape.starts[row] : shape.ends[row] + 1] for row in rows)
            return _Rows(data, self._dialect.delimiter, self.columns).text()

        ends = self._is_first(chunk), not chunk.followed
        return find_odd_rows(window, np.flatnonzero(~shape.blank), ends, request.notation, frames) if any(ends) else {}

    def _typed(self, rows: _Rows, request: Request) -> pl.DataFrame:
        """Numbers straight to Float64 if they are all plain, and otherwise as text, for the binder to judge."""
        comma = request.notation.decimal == ","
        # Even for a decimal comma, Polars would read the point in 1.234 as a decimal point.
        if comma and (b"." in rows.data or rows.delimiter == ","):
            return rows.text(request.columns)
        with suppress(pl.exceptions.ComputeError):
            return rows.parse(request.columns, request.numbers, self._gap, comma)
        frame = rows.text(request.columns)
        # Polars can be told one spelling of a gap, so later chunks try this chunk's commonest.
        self._gap = _usual_gap(frame, request) or self._gap
        return frame


def _usual_gap(frame: pl.DataFrame, request: Request) -> str | None:
    cells = pl.concat([column.head(1000) for column in frame if column.name in request.numbers])
    gaps = cells.filter(cells.str.to_lowercase().is_in(list(MISSING_NUMBERS)) | cells.is_in(request.notation.missing))
    return next(iter(gaps.mode()), None)
