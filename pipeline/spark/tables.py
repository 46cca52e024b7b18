"""A table on Spark: how it is read, and how it is cut up."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField

from ...model import DataError, UsageError, option, user_location
from ...scorers import batch_rows, by_position, is_spark_frame, spark_vectors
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
from .sizing import Extent, Plan, extent_of, plan_tasks
from .storage import first_file
from .typed import TypedReader, read_columnar, read_json_lines

Reader = TypedReader | DelimitedReader
"""The part of a table that travels to the executors."""


@dataclass
class SparkTable:
    frame: DataFrame
    """What the reader takes."""
    reader: Reader
    fields: list[StructField]
    """The table's columns, named by position."""
    plan: Plan
    notify: Callable[[str], None]
    placed: DataFrame | None = None
    """`frame` with each row's file and index, if Spark can tell them. They cost time, so only an error reads them."""
    snapshot: Snapshot | None = None
    reads: int = 0
    has_few_files: bool = False
    """Whether it is text in fewer files than the plan has partitions."""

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
        return results.repartition(self.plan.partitions) if self.has_few_files else results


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
                    yield _delimited_table(lines, reader, notify, snapshot)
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
    elements = _elements(by_position(frame))
    reader = TypedReader(name, frame.columns, notation, batch_rows(frame, elements))
    frame, extent = by_position(frame), extent_of(frame, 8 * (len(frame.columns) + elements))
    plan = plan_tasks(frame, extent, f"batches of {reader.rows:,} rows (spark.kferry.batchRows)", notify)
    if (partitions := plan.partitions) != extent.partitions:
        frame = frame.repartition(partitions) if partitions > extent.partitions else frame.coalesce(partitions)
    return SparkTable(frame, reader, frame.schema.fields, plan, notify, snapshot=snapshot)


def _elements(frame: DataFrame) -> int:
    """How many values a row has in its vectors, as the first of each column shows."""
    firsts = (frame.select(name).dropna().head() for name in spark_vectors(frame))
    return sum(min(len(row[0]), LONGEST_VECTOR) for row in firsts if row)


def _delimited_table(
    lines: DataFrame, reader: DelimitedReader, notify: Callable[[str], None], snapshot: Snapshot
) -> SparkTable:
    sizes = [size for _, size, _ in snapshot.files if size]
    files = max(len(sizes), 1)
    plan = plan_tasks(lines, Extent(files, sum(sizes)), "each text file read by one task", notify)
    fields = [StructField(f"c{position}", StringType()) for position in range(len(reader.columns))]
    lines = lines.coalesce(min(plan.partitions, files))
    return SparkTable(lines, reader, fields, plan, notify, snapshot=snapshot, has_few_files=files < plan.partitions)
