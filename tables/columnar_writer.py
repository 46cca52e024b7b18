"""Parquet and Arrow IPC output. Polars pulls rows into a file, so it runs on a thread that each write feeds."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, Full, Queue
from types import TracebackType
from typing import IO, Any, Self, cast

import polars as pl
from polars.io.plugins import register_io_source

from ..model import DataError
from .batch import Batch
from .carried import carried_kind, check_restorable, to_arrow
from .formats import TableFormat

_POLL_SECONDS = 0.05


class _Recording:
    """A file that remembers the system's error, which Polars would give back only as words of its own."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.error = file, cast(OSError | None, None)

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.error = error
            raise

    def flush(self) -> None:
        pass


class ColumnarWriter:
    def __init__(self, file: IO[bytes], format: TableFormat) -> None:
        self._file: Any = _Recording(file)
        self._raw_file, self._format = file, format
        self._frames = Queue[pl.DataFrame | None](maxsize=1)
        self._abandoned = threading.Event()
        self._thread = ThreadPoolExecutor(1, "kferry-writer")
        self._sinking: Future[None] | None = None
        self._schema = pl.Schema()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            if self._sinking is not None and error is None:
                self._put(None, self._sinking)
                self._sinking.result()
        finally:
            self._abandoned.set()
            self._thread.shutdown()

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        frame = batch.whole().hstack(added)
        for name, dtype in frame.schema.items():
            if kind := carried_kind(dtype):
                check_restorable(name, kind)
        if pl.Int128 in frame.dtypes:  # Only Polars can read that type back.
            frame = frame.cast({pl.Int128: pl.Decimal(38, 0)})
        return partial(self._write, frame, batch.places.prefix)

    def _write(self, frame: pl.DataFrame, place: str) -> None:
        if self._sinking is None:
            self._schema = frame.schema
            sink = self._sink_with_pyarrow if any(map(carried_kind, frame.dtypes)) else self._sink
            self._sinking = self._thread.submit(sink, self._schema)
        elif changed := [name for name, dtype in frame.schema.items() if dtype != self._schema[name]]:
            raise DataError(f"{place}s: column {changed[0]!r} has another type than before. Write CSV instead")
        self._put(frame, self._sinking)

    def _put(self, frame: pl.DataFrame | None, sinking: Future[None]) -> None:
        while not sinking.done():
            with suppress(Full):
                return self._frames.put(frame, timeout=_POLL_SECONDS)
        return sinking.result()

    def _pull(self, *_: object) -> Iterator[pl.DataFrame]:
        while not self._abandoned.is_set():
            with suppress(Empty):
                if (frame := self._frames.get(timeout=_POLL_SECONDS)) is None:
                    return
                yield frame

    def _sink_with_pyarrow(self, schema: pl.Schema) -> None:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter

        def table(frame: pl.DataFrame) -> Any:
            return pa.table([*map(to_arrow, frame)], frame.columns)

        parquet = partial(ParquetWriter, compression="zstd", compression_level=1)
        open_file = parquet if self._format is TableFormat.PARQUET else pa.ipc.new_file
        with open_file(self._raw_file, table(schema.to_frame()).schema) as writer:
            for frame in self._pull():
                writer.write_table(table(frame))

    def _sink(self, schema: pl.Schema) -> None:
        rows = register_io_source(self._pull, schema=schema)
        try:
            if self._format is TableFormat.PARQUET:
                rows.sink_parquet(self._file, compression="zstd", compression_level=1)
            else:
                rows.sink_ipc(self._file, compat_level=pl.CompatLevel.oldest())
        except (OSError, pl.exceptions.PolarsError) as error:
            raise self._file.error or OSError(str(error).splitlines()[0]) from None
