"""A database's table or query as a part of a Table.

A job with several passes runs one query, and keeps its rows in a scratch file. So every pass sees the same rows in the
same order, even if the table changes or the query takes a random sample, and no transaction stays open meanwhile.
Scoring needs one pass, which streams.
"""

from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from ...model import DataError, option
from ..batch import Batch, Places, pick
from ..carried import from_arrow, readable
from ..formats import Database
from ..header import column_names
from ..part import Piece, Request
from .names import folded
from .spool import Spool

BATCH_BYTES = 2**23
_BATCH_ROWS = 2**18

Frames = Generator[pl.DataFrame, None, None]
Change = Callable[[pl.Series], pl.Series]


def same(column: pl.Series) -> pl.Series:
    return column


class Selected(NamedTuple):
    """An item of a SELECT."""

    sql: str
    dtype: Any = None
    """For a database whose results have no types."""


class Stamp(NamedTuple):
    """What identifies a stored table, however it is named."""

    home: Hashable
    """Its server or file. None for a server that will not say, which may then be any."""
    table: Hashable

    def may_be(self, other: "Stamp") -> bool:
        return self.table == other.table and (self.home == other.home or None in (self.home, other.home))


def file_stamp(path: Path, *names: str) -> Stamp:
    status = path.stat()
    return Stamp((status.st_dev, status.st_ino), tuple(map(folded, names)))


@dataclass(frozen=True)
class Column:
    """How to fetch a column: as `plain` values for any use, or as `exact` ones for a database of the same kind."""

    declared: str
    """Its type, in SQL."""
    plain: Selected
    exact: Selected
    carrier: str
    """The type that holds `exact`, and casts to the declared one."""
    is_text: bool = False
    for_model: Change = same
    for_output: Change = same
    flawed: Selected | None = None
    """True in a row whose value `plain` cannot give."""
    flaw: str = ""
    """Words for such a value."""


class Source(Protocol):
    """It holds a connection only while it fetches."""

    kind: Database
    name: str
    header: list[str]
    vectors: list[int]
    height: float
    """About how many rows it has, or 0 if that is not known."""
    reads: set[Stamp]
    """The stored tables that its rows come from."""

    def describe(self, positions: Sequence[int]) -> list[Column]: ...

    def fetch(self, selected: Sequence[Selected]) -> Frames:
        """At least one frame, from one query that cannot write."""
        ...


class DatabasePart:
    is_text = False
    delimiter: str | None = None

    def __init__(self, source: Source, expected: Collection[str]) -> None:
        if not source.header:
            raise DataError(f"{source.name} has no columns")
        self.source, self.name, self.header = source, source.name, source.header
        self.columns = column_names(source.header, expected, source.name)
        self.vector_columns: Sequence[str] = [self.columns[position] for position in source.vectors]
        self.gives_exact = False
        """Whether whole batches hold the `exact` values."""
        self._needed, self._streams = self.columns, False
        self._described: dict[str, Column] = {}
        self._copy: _Copy | None = None
        self._open = ExitStack()

    def read_once(self, columns: Collection[str]) -> None:
        """Promise that one pass follows, which needs only these columns."""
        self._needed, self._streams = [name for name in self.columns if name in columns], True

    def close(self) -> None:
        self._open.close()
        self._copy = None

    def column(self, name: str) -> Column:
        if not self._described:
            positions = {name: position for position, name in enumerate(self.columns)}
            found = self.source.describe([positions[name] for name in self._needed])
            self._described = dict(zip(self._needed, found, strict=True))
        return self._described[name]

    @property
    def text_columns(self) -> Sequence[str]:
        return [name for name in self._needed if self.column(name).is_text]

    def pieces(self, request: Request) -> Iterator[Piece]:
        if self._streams:
            passed = request.passed(self.columns)
            exact, plain = (passed, request.columns) if self.gives_exact else ((), [*request.columns, *passed])
            selected = self._selected(plain, exact)
            frames = self._fetch(selected)
        else:
            self._copy = self._copy or self._begin_copy()
            selected, frames = self._copy.selected, self._copy.frames()
        done = 0
        with closing(frames):
            for frame in frames:
                places = Places(f"{self.name}, row", range(done + 1, done + len(frame) + 1))
                done += len(frame)
                progress = min(done / self.source.height, 1.0) if self.source.height > 0 else 0.0
                yield Piece(partial(self._parse, dict(zip(selected, frame, strict=True)), request, places), progress)

    def _selected(self, plain: Iterable[str], exact: Iterable[str] = ()) -> list[Selected]:
        wanted = [each for column in map(self.column, plain) for each in (column.plain, column.flawed) if each]
        return list(dict.fromkeys([*wanted, *(self.column(name).exact for name in exact)]))

    def _fetch(self, selected: Sequence[Selected]) -> Frames:
        return self._open.enter_context(closing(_gathered(self.source.fetch(selected))))

    def _begin_copy(self) -> "_Copy":
        selected = self._selected(self.columns)
        return _Copy(selected, self._fetch(selected), self._open.enter_context(closing(Spool())))

    def _parse(self, fetched: dict[Selected, pl.Series], request: Request, places: Places) -> Batch:
        def plain(name: str, remedy: str) -> pl.Series:
            column = self.column(name)
            if column.flawed and (flawed := fetched[column.flawed]).any():
                raise DataError(f"{places[flawed.arg_true()[0]]}, column {name!r}: {column.flaw}. {remedy}")
            return fetched[column.plain]

        def for_model(name: str) -> pl.Series:
            values = plain(name, f"Change it or leave it out, with {option('query')}")
            return readable(self.column(name).for_model(values)).alias(name)

        def for_output(name: str) -> pl.Series:
            column, remedy = self.column(name), f"Name the other columns in {option('keep')}"
            if self.gives_exact:
                return fetched[column.exact].alias(name)
            try:
                return column.for_output(plain(name, remedy)).alias(name)
            except pl.exceptions.InvalidOperationError:
                raise DataError(
                    f"{self.name}: column {name!r} has a value that only {self.source.kind.value} can hold as "
                    f"{column.declared}. {remedy}"
                ) from None

        frame = pl.DataFrame([*map(for_model, request.columns)])
        whole = pl.DataFrame([*map(for_output, request.passed(self.columns))])
        whole = whole if whole.width else pick(frame, [])
        return Batch(frame, request.notation, places, original=whole.clone)


class _Copy:
    """The rows of one query, which goes on only as far as some pass has asked."""

    def __init__(self, selected: list[Selected], frames: Frames, spool: Spool) -> None:
        self.selected, self._frames, self._spool = selected, frames, spool
        self._failure: BaseException | None = None

    def frames(self) -> Frames:
        for index in count():
            if index < len(self._spool):
                yield self._spool[index]
            elif (frame := self._next()) is not None:
                yield frame
            else:
                return

    def _next(self) -> pl.DataFrame | None:
        if self._failure:  # A query that has failed would otherwise seem to have ended.
            raise self._failure
        try:
            if (frame := next(self._frames, None)) is not None:
                self._spool.append(frame)
        except BaseException as error:
            self._failure = error
            raise
        return frame


def _gathered(frames: Frames) -> Frames:
    """In batches of a size that is worth a thread's while."""
    held, size, rows = list[pl.DataFrame](), 0.0, 0
    with closing(frames):
        for frame in frames:
            held.append(frame)
            size, rows = size + frame.estimated_size(), rows + len(frame)
            if 2 * size >= BATCH_BYTES or rows >= _BATCH_ROWS:
                yield pl.concat(held, rechunk=True)
                held, size, rows = [], 0, 0
    if held:
        yield pl.concat(held, rechunk=True)


def arrow_frames(reader: Any) -> Frames:
    """Those of a pyarrow RecordBatchReader, and at least one."""

    def frame(batch: Any) -> pl.DataFrame:
        return pl.DataFrame([from_arrow(str(position), each) for position, each in enumerate(batch.columns)])

    empty, found = reader.schema.empty_table(), False
    for batch in reader:
        found = True
        yield frame(batch)
    if not found:
        yield frame(empty)


def text_as_number(column: pl.Series) -> pl.Series:
    return column.cast(pl.Float64)


def as_duration(microseconds: pl.Series) -> pl.Series:
    return microseconds.cast(pl.Duration("us"))
