"""Passes over a table on Spark. Each task adds up its own batches, so only sums and samples travel."""

import math
import operator
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from ...clustering.datasets import Block, Total, size_text
from ...model import KferryError, RowError, UsageError
from ...scorers import map_batches
from ...tables import PLAIN, Batch, Places
from .session import configured, plain_errors, sending_errors
from .tables import Reader, SparkTable

_BLOBS = "blob binary"
# Spark's defaults group 10,000 rows, but here a row is a whole block, and does not compress.
_ONE_BLOB_AT_A_TIME = {
    "spark.sql.inMemoryColumnarStorage.batchSize": "1",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
}
_MOST_DRIVER_RESULTS = 64
_CACHES = {"memory": StorageLevel.MEMORY_AND_DISK, "disk": StorageLevel.DISK_ONLY, "none": StorageLevel.NONE}
_BYTES_PER_CORE = 1_000_000_000

Batches = Iterator[pa.RecordBatch]


@dataclass(frozen=True)
class SparkSource:
    table: SparkTable
    wanted: Sequence[str] | None = None
    numbers: Collection[str] = ()

    @property
    def name(self) -> str:
        return self.table.reader.name

    @property
    def columns(self) -> Sequence[str]:
        return self.table.reader.columns

    @property
    def vectors(self) -> Sequence[str]:
        return self.table.vectors

    @property
    def paths(self) -> Sequence[Path]:
        return self.table.paths

    def narrowed(
        self, columns: Sequence[str], numbers: Collection[str] = (), bound_next: bool = False
    ) -> "SparkSource":
        return replace(self, wanted=list(dict.fromkeys(columns)), numbers=numbers)

    def reduce(self, job: Callable[[Batch], Total]) -> Total:
        with self.placing_errors(job):
            results = self._read(self.table.frame, job)
        if results:
            return results[0]
        no_rows = pl.DataFrame(schema=dict.fromkeys(self.wanted or self.columns, pl.String))
        return job(Batch(no_rows, PLAIN, Places(self.name, range(0))))

    @contextmanager
    def bound(self, bind: Callable[[Batch], Block], size: int) -> Iterator["SparkBlocks"]:
        table, session = self.table, self.table.frame.sparkSession
        fits = size <= _BYTES_PER_CORE * table.plan.cores
        cache = session.conf.get("spark.kferry.cache", None) or ("memory" if fits else "disk")
        if cache not in _CACHES:
            raise UsageError(f"spark.kferry.cache must be one of {', '.join(_CACHES)}, not {cache!r}")
        table.notify(f"The prepared rows take {size_text(size)}, with cache {cache} (spark.kferry.cache)")
        frame, reader = self._narrowed(table.frame)
        blobs = table.spread(map_batches(frame, sending_errors(partial(_bind_batches, bind, reader)), _BLOBS))
        blocks = SparkBlocks(blobs, table.plan.partitions)
        try:
            with configured(session, _ONE_BLOB_AT_A_TIME), self.placing_errors(bind):
                if cache != "none":
                    blobs.persist(_CACHES[cache])
                yield blocks
        finally:
            if cache != "none":
                blobs.unpersist()
        cached = 0 if cache == "none" else blocks.passes - 1
        passes = table.reads + blocks.passes
        table.notify(f"Spark made {passes} passes: {passes - cached} over the table, and {cached} over the cache")

    @contextmanager
    def placing_errors(self, job: Callable[[Batch], Any]) -> Iterator[None]:
        """If an error names only a partition, run `job` again in a way that can name the file and the row.

        Every pass over the table is within this block, so it also sees to it that no file has changed.
        """
        check_unchanged = self.table.snapshot.check_unchanged if self.table.snapshot else lambda: None
        try:
            yield
        except Exception as error:
            check_unchanged()
            if isinstance(error, RowError) and self.table.placed is not None:
                self._read(self.table.placed, lambda batch: len([job(batch)]))
            raise
        check_unchanged()

    def _read(self, frame: DataFrame, job: Callable[[Batch], Any]) -> list[Any]:
        self.table.reads += 1
        frame, reader = self._narrowed(frame)
        return _collect(frame, self.table.plan.partitions, partial(_on_batches, job, reader))

    def _narrowed(self, frame: DataFrame) -> tuple[DataFrame, Reader]:
        return self.table.reader.narrowed(frame, self.wanted or self.columns, self.numbers)


@dataclass
class SparkBlocks:
    blobs: DataFrame
    partitions: int
    passes: int = 0

    def reduce(self, job: Callable[[Block], Total]) -> Total:
        self.passes += 1
        return _collect(self.blobs, self.partitions, partial(_on_blocks, job))[0]


def _collect(frame: DataFrame, partitions: int, results: Callable[[Batches], Iterable[Any]]) -> list[Any]:
    """The sum of all results, or an empty list if there are none."""
    totals = map_batches(frame, partial(_add_up, results), _BLOBS)
    if partitions > _MOST_DRIVER_RESULTS:
        totals = map_batches(totals.repartition(math.isqrt(partitions)), partial(_add_up, _unpickled), _BLOBS)
    with plain_errors():
        return _sum(_raised(pickle.loads(row[0])) for row in totals.collect())


def _add_up(results: Callable[[Batches], Iterable[Any]], batches: Batches) -> Batches:
    try:
        totals = _sum(results(batches))
    except KferryError as error:  # Sent as a result, because trying the task again cannot help.
        totals = [error]
    return (_blob(pickle.dumps(total)) for total in totals)


def _sum(results: Iterable[Any]) -> list[Any]:
    results = iter(results)
    return [reduce(operator.add, results, first) for first in results]


def _raised(result: Any) -> Any:
    if isinstance(result, KferryError):
        raise result
    return result


def _on_batches(job: Callable[[Batch], Any], reader: Reader, batches: Batches) -> Iterator[Any]:
    return map(job, reader(batches))


def _on_blocks(job: Callable[[Block], Any], batches: Batches) -> Iterator[Any]:
    return (job(Block.from_bytes(blob)) for blob in _blobs(batches))


def _unpickled(batches: Batches) -> Iterator[Any]:
    return (_raised(pickle.loads(blob)) for blob in _blobs(batches))


def _bind_batches(bind: Callable[[Batch], Block], reader: Reader, batches: Batches) -> Batches:
    return (_blob(block.to_bytes()) for block in _on_batches(bind, reader, batches) if len(block.values))


def _blob(data: bytes) -> pa.RecordBatch:
    return pa.record_batch({"blob": pa.array([data], pa.binary())})


def _blobs(batches: Batches) -> Iterator[Any]:
    return (cell.as_buffer() for batch in batches for cell in batch.column(0))
