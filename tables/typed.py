"""Tables whose columns have types, and whose rows can be fetched by position: frames, Parquet and Arrow IPC."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from ..model import DataError
from .batch import Batch, Places, pick
from .formats import ARROW_STREAM_START, TableFormat
from .header import column_names
from .part import Piece, Request
from .streams import Stream
from .values import category_text

_BATCH_CELLS = 2**22
_BATCH_ROWS = 2**18

Fetch = Callable[[int, int, Sequence[str]], pl.DataFrame]
"""From the first row, the number of rows and the columns."""


class TypedPart:
    is_text = False
    delimiter: str | None = None

    def __init__(
        self,
        name: str,
        schema: Mapping[str, pl.DataType],
        height: int,
        fetch: Fetch,
        first: int = 1,
        coded: Collection[str] = (),
    ) -> None:
        """`coded` names columns of numbers that their owner has declared to be categories."""
        self.name, self._height, self._fetch, self._first = name, height, fetch, first
        self._coded = frozenset(coded)
        self.columns = self.header = list(schema)
        self.text_columns: Sequence[str] = [name for name, dtype in schema.items() if dtype == pl.String]

    def pieces(self, request: Request) -> Iterator[Piece]:
        for rows, progress in batch_ranges(self._height, len(self.columns)):
            yield Piece(partial(self._parse, rows, request), progress)

    def _parse(self, rows: range, request: Request) -> Batch:
        frame = self._fetch(rows.start, len(rows), self.columns if request.whole else request.columns)
        places = Places(f"{self.name}, row", range(rows.start + self._first, rows.stop + self._first))
        picked = pick(frame, request.columns)
        if coded := self._coded.intersection(request.columns) - request.numbers:
            picked = picked.with_columns(category_text(frame[name]).cast(pl.Categorical) for name in coded)
        return Batch(picked, request.notation, places, original=frame.clone)


def batch_ranges(height: int, width: int) -> Iterator[tuple[range, float]]:
    """At least one range of rows, each with the share of the table that it completes."""
    step = max(min(_BATCH_CELLS // width, _BATCH_ROWS), 1)
    for start in range(0, max(height, 1), step):
        stop = min(start + step, height)
        yield range(start, stop), stop / height if height else 1.0


def frame_part(frame: pl.DataFrame, name: str, expected: Collection[str], coded: Collection[str]) -> TypedPart:
    if not frame.width:
        raise DataError(f"{name} has no columns")
    frame = frame.clone()
    frame.columns = column_names(frame.columns, expected, name)

    def fetch(start: int, rows: int, columns: Sequence[str]) -> pl.DataFrame:
        return pick(frame, columns).slice(start, rows)

    return TypedPart(name, frame.schema, frame.height, fetch, 0, coded)


class ColumnarFile:
    """A Parquet or Arrow IPC file. Each batch is a query of its own, so nothing is held between batches."""

    def __init__(self, stream: Stream, format: TableFormat, constants: Sequence[pl.Series]) -> None:
        self._name, self._format = stream.name, format
        with self._errors():
            start = stream.read(len(ARROW_STREAM_START))
            source = stream.source if isinstance(stream.source, Path) and not stream.is_gzip else stream.read(-1)
            if format is TableFormat.PARQUET:
                self._rows = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            elif start == ARROW_STREAM_START:
                self._rows = pl.read_ipc_stream(io.BytesIO(stream.read(-1))).lazy()
            else:
                self._rows = pl.scan_ipc(source, glob=False, hive_partitioning=False)
            stored = self._rows.collect_schema()
            self._height = self._rows.select(pl.len()).collect().item()
        if not stored:
            raise DataError(f"{self._name} has no columns")
        self._positions = {name: position for position, name in enumerate(stored)}
        self._constants = {column.name: column for column in constants if column.name not in stored}
        self.schema = pl.Schema({**stored, **{name: column.dtype for name, column in self._constants.items()}})

    def part(self, schema: pl.Schema) -> TypedPart:
        """With the types and order of `schema`, which all the files of the table share."""
        shared = {name: schema[name] for name in schema if name in self.schema}
        return TypedPart(self._name, shared, self._height, partial(self._fetch, schema))

    def _fetch(self, schema: pl.Schema, start: int, rows: int, columns: Sequence[str]) -> pl.DataFrame:
        positions = [self._positions[name] for name in columns if name in self._positions] or [0]
        with self._errors():
            frame = self._rows.slice(start, rows).select(pl.nth(positions)).collect()
            found = (
                self._constants[name].new_from_index(0, rows) if name in self._constants else frame[name]
                for name in columns
            )
            return pl.DataFrame(
                [each if each.dtype == schema[each.name] else each.cast(schema[each.name]) for each in found]
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            reason = str(error).partition("\n")[0][:200]
            raise DataError(f"{self._name} cannot be read as {self._format.value}: {reason}") from None


def common_schema(schemas: Sequence[pl.Schema], name: str) -> pl.Schema:
    """Every column, with a type that holds its values from each of `schemas`."""
    try:
        return pl.concat([schema.to_frame() for schema in schemas], how="diagonal_relaxed").schema
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{name} has a column whose type changes: {str(error).splitlines()[0]}") from None
