"""A table on Spark: how it is read, and how it is cut up."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField

from ...clustering.datasets import size_text
from ...model import DataError, UsageError, option, user_location
from ...scorers import batch_rows, by_position, count_setting, is_spark_frame, spark_vectors
from ...tables import (
    LONGEST_VECTOR,
    Notation,
    TableFormat,
    TableOptions,
    TrainedOptions,
    format_by_content,
    format_by_name,
)
from ..options import EngineOptions
from .delimited import DelimitedReader, open_delimited
from .listing import Snapshot
from .session import configured, open_session
from .storage import first_file
from .typed import TypedReader, read_columnar, read_json_lines

_PARTITION_BYTES = 128_000_000
_LEAST_PARTITION_BYTES = 8_000_000
_UNKNOWN_SIZE = 2**60

Reader = TypedReader | DelimitedReader
"""The part of a table that travels to the executors."""


@dataclass
class SparkTable:
    frame: DataFrame
    """What the reader takes."""
    reader: Reader
    fields: list[StructField]
    """The table's columns, named by position."""
    partitions: int
    notify: Callable[[str], None]
    placed: DataFrame | None = None
    """`frame` with each row's file and index, if Spark can tell them. They cost time, so only an error reads them."""
    snapshot: Snapshot | None = None
    reads: int = 0

    @property
    def paths(self) -> list[Path]:
        return [Path(self.reader.name)] if Path(self.reader.name).is_file() else []

    @property
    def vectors(self) -> list[str]:
        if not isinstance(self.reader, TypedReader):
            return []
        return [self.reader.columns[self.frame.columns.index(name)] for name in spark_vectors(self.frame)]

    def spread(self, results: DataFrame) -> DataFrame:
        """The lines of a file must stay together, so only what is made from them can be cut up as planned."""
        is_planned = isinstance(self.reader, TypedReader) or self.partitions == _partition_count(self.frame)
        return results if is_planned else results.repartition(self.partitions)


@contextmanager
def open_spark_table(
    data: Any, options: TableOptions, where: EngineOptions, expected: Collection[str]
) -> Iterator[SparkTable]:
    name, notify = user_location(data) if isinstance(data, str | os.PathLike) else None, where.notify
    if name == "-" or (name is None and not is_spark_frame(data)):
        raise UsageError(
            f"{option('engine', 'spark')} takes a path that Spark can read, or a Spark DataFrame. "
            f"Use {option('engine', 'local')}"
        )
    if options.sheet is not None:
        raise UsageError(
            f"{option('sheet')} is for Excel workbooks, which Spark does not read. Use {option('engine', 'local')}"
        )
    with open_session(data, where.master, where.spark_conf) as session:
        if name is None:
            yield _typed_table("the table", cast(DataFrame, data), options, notify)
            return
        example, start = first_file(session, name)
        snapshot = Snapshot(session, name)
        format = format_by_content(start) or format_by_name(example)
        if example.endswith((".json", ".json.gz")):
            format = TableFormat.JSON_LINES
        elif format is None and not example.endswith(".orc"):
            format = TableFormat.CSV
        if options.header is not None and format not in (TableFormat.CSV, TableFormat.TSV, TableFormat.EXCEL):
            raise UsageError(f"{option('header')} is for delimited text and Excel, and {name} is neither")
        match format:
            case TableFormat.CSV | TableFormat.TSV:
                lines, reader, whole_files = open_delimited(session, name, options, expected)
                with configured(session, whole_files):
                    if len(snapshot.files) > 1:
                        reader = reader.knowing_all_files(lines)
                    yield replace(_delimited_table(lines, reader, notify), snapshot=snapshot)
            case TableFormat.JSON_LINES:
                yield _typed_table(name, read_json_lines(session, name), options, notify, snapshot)
            case TableFormat.ARROW | TableFormat.EXCEL | TableFormat.NUMPY as other:
                raise UsageError(f"Spark does not read {other.value} files. Use {option('engine', 'local')}")
            case None:
                yield _typed_table(name, read_columnar(session, name, "orc"), options, notify, snapshot)
            case TableFormat.PARQUET:
                frame = read_columnar(session, name, "parquet")
                table = _typed_table(name, frame, options, notify, snapshot)
                if "_metadata" not in frame.columns:
                    placed = frame.select("*", "_metadata.file_path", "_metadata.row_index")
                    table.placed = placed.toDF(*table.frame.columns, "file_path", "row_index")
                yield table


def _typed_table(
    name: str, frame: DataFrame, options: TableOptions, notify: Callable[[str], None], snapshot: Snapshot | None = None
) -> SparkTable:
    if not frame.columns:
        raise DataError(f"{name} has no columns")
    if len(set(frame.columns)) < len(frame.columns):
        twice = next(column for column in frame.columns if frame.columns.count(column) > 1)
        raise DataError(f"{name} has several columns named {twice!r}. Rename or drop all but one")
    trained = options.trained_decimal if isinstance(options, TrainedOptions) else None
    notation = Notation(options.decimal or trained, options.gaps(is_text=False), options.decimal)
    reader = TypedReader(name, frame.columns, notation, batch_rows(frame, _elements(by_position(frame))))
    frame, current = by_position(frame), _partition_count(frame)
    partitions = _plan(frame, current, f"batches of {reader.rows:,} rows (spark.kferry.batchRows)", notify)
    if partitions != current:
        frame = frame.repartition(partitions) if partitions > current else frame.coalesce(partitions)
    return SparkTable(frame, reader, frame.schema.fields, partitions, notify, snapshot=snapshot)


def _elements(frame: DataFrame) -> int:
    """How many values a row has in its vectors, as the first of each column shows."""
    firsts = (frame.select(name).dropna().head() for name in spark_vectors(frame))
    return sum(min(len(row[0]), LONGEST_VECTOR) for row in firsts if row)


def _delimited_table(lines: DataFrame, reader: DelimitedReader, notify: Callable[[str], None]) -> SparkTable:
    files = _partition_count(lines)
    partitions = _plan(lines, files, "each text file read by one task", notify)
    fields = [StructField(f"c{position}", StringType()) for position in range(len(reader.columns))]
    return SparkTable(lines.coalesce(min(partitions, files)), reader, fields, partitions, notify)


def _plan(frame: DataFrame, current: int, batches: str, notify: Callable[[str], None]) -> int:
    context, size = frame.sparkSession.sparkContext, _estimated_size(frame)
    partitions = count_setting(frame, "partitions") or _partitions_for(size, context.defaultParallelism, current)
    about = "" if size is None else f"about {size_text(size)}, "
    notify(
        f"Spark {context.master}: {about}cores {context.defaultParallelism}, "
        f"partitions {partitions} (spark.kferry.partitions), {batches}"
    )
    return partitions


def _partition_count(frame: DataFrame) -> int:
    return max(frame.rdd.getNumPartitions(), 1)


def _estimated_size(frame: Any) -> int | None:
    size = int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return size if size < _UNKNOWN_SIZE else None


def _partitions_for(size: int | None, cores: int, current: int) -> int:
    """Whole waves of tasks. Rows are shuffled only when cores would otherwise stand idle."""
    if size is None:
        return current
    wanted = min(cores * -(-size // (cores * _PARTITION_BYTES)), max(size // _LEAST_PARTITION_BYTES, 1))
    if wanted >= 2 * current:
        return wanted
    wanted = max(wanted, cores)
    return wanted if current > 2 * wanted else current
