"""Tables whose columns Spark itself reads: DataFrames, Parquet, ORC and JSON Lines."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

import numpy as np
import polars as pl
from pyarrow import RecordBatch
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from ...model import DataError
from ...scorers import by_position, partition_name, regrouped
from ...tables import Batch, Notation, Places
from .delimited import shown_path
from .session import SPARK_ERRORS

_HEAD_LINES = 1000
_KEEPS_ITS_TEXT = re.compile(r"0|-?[1-9][0-9]{0,17}|[0-9]{4}-[0-9]{2}-[0-9]{2}|__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True)
class TypedReader:
    """For a frame whose columns are named by position. Two more may follow them: each row's file, and its index."""

    name: str
    columns: Sequence[str]
    notation: Notation
    rows: int

    def narrowed(
        self, frame: DataFrame, columns: Sequence[str], numbers: Collection[str]
    ) -> tuple[DataFrame, "TypedReader"]:
        kept = [frame.columns[self.columns.index(name)] for name in columns]
        return frame.select(*kept, *frame.columns[len(self.columns) :]), replace(self, columns=list(columns))

    def __call__(self, batches: Iterator[RecordBatch]) -> Iterator[Batch]:
        return (batch for _, batch in self.passing_through(batches, self.columns, (), False))

    def passing_through(
        self, batches: Iterator[RecordBatch], columns: Sequence[str], numbers: Collection[str], keep_faults: bool
    ) -> Iterator[tuple[RecordBatch, Batch]]:
        """Each batch as Spark gave it, and with `columns` as kferry takes it."""
        for number, batch in enumerate(regrouped(batches, self.rows)):
            for part, places in self._placed(batch, number * self.rows + 1):
                frame = pl.DataFrame({name: part.column(self.columns.index(name)) for name in columns})
                yield part, Batch(frame, self.notation, places)

    def _placed(self, batch: RecordBatch, first: int) -> Iterator[tuple[RecordBatch, Places]]:
        if batch.num_columns == len(self.columns):
            yield batch, Places(f"{self.name}, {partition_name()}, row", range(first, first + len(batch)))
            return
        for count, path in pl.Series(batch.column("file_path")).rle().struct.unnest().iter_rows():
            part, batch = batch[:count], batch[count:]
            yield part, Places(f"{shown_path(path)}, row", np.asarray(part.column("row_index")) + 1)


def read_columnar(session: SparkSession, name: str, format: str) -> DataFrame:
    """The value of a key=value folder stays text unless it is a plain whole number or date, so 00123 is kept."""
    frame = session.read.load(name, format, mergeSchema=True)
    pairs = {pair for path in frame.inputFiles() for pair in re.findall("/([^/=]+)=([^/]*)(?=/)", path)}
    texts = {unquote(key) for key, value in pairs if not _KEEPS_ITS_TEXT.fullmatch(value)}
    if not texts:
        return frame
    stored = session.read.load(frame.inputFiles()[0], format).columns
    fields = [
        StructField(each.name, StringType()) if each.name in texts and each.name not in stored else each
        for each in frame.schema
    ]
    return session.read.load(name, format, StructType(fields))


def read_json_lines(session: SparkSession, name: str) -> DataFrame:
    """Spark sorts the keys. The order of columns decides the model, so they go back into the order of the file."""
    place = "struct(_metadata.file_path, _metadata.file_block_start, monotonically_increasing_id()) as line"
    lines = session.read.text(name).selectExpr("value", place)
    try:
        schema = session.read.json(name, mode="FAILFAST").schema
    except SPARK_ERRORS:
        if bad := lines.where("trim(value) != '' and json_object_keys(value) is null").head():
            file, start = shown_path(bad.line.file_path), bad.value[:60]
            raise DataError(f"{file}: the line that starts {start!r} is not one JSON object. Correct it") from None
        raise
    frame = session.read.json(name, schema, mode="FAILFAST")  # Or Spark Connect may find the types anew for each pass.
    first: dict[str, int] = {}
    for some in (lines.limit(_HEAD_LINES), lines):
        keys = some.selectExpr("line", "posexplode(json_object_keys(value))")
        places = keys.selectExpr("col", "struct(line, pos) as place")
        found = places.groupBy("col").agg({"place": "min"}).toDF("col", "first").orderBy("first").collect()
        first = {row[0]: rank for rank, row in enumerate(found)}
        if set(frame.columns) <= set(first):
            break
    order = sorted(frame.columns, key=lambda column: first.get(column, len(first)))
    return by_position(frame).select([f"c{frame.columns.index(column)}" for column in order]).toDF(*order)
