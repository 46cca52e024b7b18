"""A table of any size and format, read in batches."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Self, TypeVar

from ..engine import keep_freed_memory
from ..model import DataError, RowError
from .batch import Batch, pick
from .decimals import Notations, Shown
from .options import TableOptions
from .part import Piece, QueriedPart, Request, TablePart
from .streams import Stream

Result = TypeVar("Result")

# Each piece in flight holds some tens of megabytes, and Polars has threads of its own.
_MOST_WORKERS = 3


class Table:
    """Made by `open_table`. It can be read any number of times. Only that of a database has anything to close."""

    def __init__(
        self,
        name: str,
        parts: Sequence[TablePart],
        options: TableOptions,
        paths: Sequence[Path] = (),
        would_read: Callable[[Path], bool] = lambda _: False,
        *,
        expected: Collection[str] = (),
        streams: Sequence[Stream] = (),
        elsewhere: Collection[Shown] = (),
    ) -> None:
        """`streams` must not change while the table is in use. The other keywords are those of `Notations`."""
        self.name = name
        self.paths = list(paths)
        """The files that it is read from. Empty for standard input and frames."""
        self.would_read = would_read
        """Whether a file at this path would be read: it is in the table's folder or glob, or is standard input."""
        self.columns = parts[0].columns
        """Distinct, and never empty text."""
        self.vectors = parts[0].vector_columns
        """Those whose type is a list of numbers."""
        self.header = parts[0].header
        """The names of the columns that a writer gets, as the file spells them."""
        self.kept: list[str] | None = None
        """The columns that a writer gets, if not all."""
        self._read = self.columns
        self.delimiter = parts[0].delimiter
        self.is_text = parts[0].is_text
        """Whether people type such files, so that a word like NA may stand for a gap in any column."""
        self.progress = 0.0
        """How much of the latest pass is done, from 0 to 1. It stays 0 for a query of unknown length."""
        self.blank_rows = 0
        """How many the latest pass has skipped."""
        self.parts, self._streams = parts, {stream.name: stream for stream in streams}
        self._notations = Notations(parts, options, expected, elsewhere)
        for part in parts[1:]:
            if odd := sorted(set(part.columns) ^ set(self.columns)):
                raise DataError(
                    f"{parts[0].name} and {part.name} are not parts of one table: only one has the column {odd[0]!r}"
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for part in self.parts:
            if isinstance(part, QueriedPart):
                part.close()

    def pass_through(self, read: Sequence[str], kept: Sequence[str] | None) -> None:
        """Get ready for a last pass, which works on the columns `read`, and gives a writer those `kept`, or all."""
        self._read = list(read)
        if kept is not None:
            spelled = dict(zip(self.columns, self.parts[0].header, strict=True))
            self.kept, self.header = list(kept), [spelled[name] for name in kept]
        for part in self.parts:
            if isinstance(part, QueriedPart):
                part.read_once({*read, *(self.columns if kept is None else kept)})

    def batches(
        self,
        columns: Sequence[str] | None = None,
        numbers: Collection[str] = (),
        *,
        threads: int = 1,
        keep_faults: bool = False,
        whole: bool = True,
    ) -> Iterator[Batch]:
        """The rows in order, in at least one batch. The arguments are those of `map`."""
        return self.map(lambda batch: batch, columns, numbers, threads=threads, keep_faults=keep_faults, whole=whole)

    def map(
        self,
        work: Callable[[Batch], Result],
        columns: Sequence[str] | None = None,
        numbers: Collection[str] = (),
        *,
        threads: int = 1,
        keep_faults: bool = False,
        whole: bool = True,
        spare_bytes: int = 0,
    ) -> Iterator[Result]:
        """`work` on each batch, with results in order and in bounded memory. Threads parse and work a little ahead.

        columns      What each batch's frame holds: some of `self.columns`, or all by default.
        numbers      Those known to hold numbers. They decide the decimal mark, and clean ones arrive as Float64.
        keep_faults  Report ragged, totals and units rows in Batch.faults. Otherwise they raise a DataError.
        whole        Keep what a writer needs to pass every column through. False saves memory.
        spare_bytes  Memory in which a file's vector columns may wait, decoded, for the next pass.
        """
        columns = list(dict.fromkeys(columns or self.columns))
        numbers = frozenset(numbers).intersection(columns)
        passed = self.columns if self.kept is None else self.kept

        def tasks() -> Iterator[Callable[[], tuple[Result, int, float]]]:
            for done, part in enumerate(self.parts):
                notation = self._notations.of(part, columns, numbers)
                request = Request(columns, numbers, notation, whole, False, spare_bytes // len(self.parts), self.kept)
                yield from (partial(run, piece, done) for piece in part.pieces(request))

        def run(piece: Piece, done: int) -> tuple[Result, int, float]:
            stream = self._streams.get(self.parts[done].name)
            with _unchanged([stream] if stream else []):
                batch = piece.parse()
            if batch.faults and not keep_faults:
                row = min(batch.faults)
                raise RowError(f"{batch.locate(row)}: {batch.faults[row]}")
            if not whole:
                batch = replace(batch, original=None, lines=None)
            elif self.parts[done].columns != passed:
                batch = replace(batch, original=pick(batch.whole(), passed).clone, lines=None)
            return work(replace(batch, numbers=numbers)), batch.blank_rows, (done + piece.progress) / len(self.parts)

        keep_freed_memory()
        self.progress, self.blank_rows = 0.0, 0
        with _unchanged(self._streams.values()):
            for result, blank_rows, progress in _in_order(tasks(), min(threads, _MOST_WORKERS)):
                self.progress = progress
                self.blank_rows += blank_rows
                yield result

    def is_longer_than(self, rows: int) -> bool:
        """Reads no further than it must."""
        request = Request(self._read[:1])
        pieces = (piece for part in self.parts for piece in part.pieces(request))
        with _unchanged(self._streams.values()):
            return any(count > rows for count in accumulate(piece.parse().frame.height for piece in pieces))

    def shown_marks(self) -> set[Shown]:
        """For a table whose files are read apart, to pass on as `elsewhere`."""
        return self._notations.shown()


@contextmanager
def _unchanged(streams: Collection[Stream]) -> Iterator[None]:
    """A change to a file is the true cause of any other error that it brings."""

    def check() -> None:
        for stream in streams:
            stream.check_unchanged()

    check()
    try:
        yield
    except Exception:
        check()
        raise
    check()


def _in_order(tasks: Iterable[Callable[[], Result]], threads: int) -> Iterator[Result]:
    if threads == 1:
        yield from (task() for task in tasks)
        return
    pool, running = ThreadPoolExecutor(threads, "kferry-table"), deque[Future[Result]]()
    try:
        try:
            for task in tasks:
                running.append(pool.submit(task))
                if len(running) > threads:
                    yield running[0].result()
                    running.popleft()
        except DataError:
            # The first fault in the file is the one to report, however far the reader has run ahead.
            for future in running:
                future.result()
            raise
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
