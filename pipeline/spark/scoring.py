"""Scores a table on Spark into a folder of part files."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pyarrow import RecordBatch
from pyspark import Accumulator, AccumulatorParam
from pyspark.sql import DataFrame, functions

from ...model import Alongside, NumberInput, UsageError, option, user_location
from ...scorers import ScoringStep, ScoringTally, by_position, on_task_cores, scored_frame, spark_vectors, with_columns
from ...tables import TableFormat, TableOptions, format_by_name, is_gzip_name, without_formulas
from ..options import EngineOptions
from .session import plain_errors, sending_errors, uses_connect
from .source import SparkSource
from .storage import staged_folder
from .tables import Reader, SparkTable, open_spark_table

# By default Spark writes Parquet times in an obsolete type, and cuts those in text to milliseconds.
_STANDARD_TIMES = {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
_TIME = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_EXACT_TIMES = {"timestampFormat": _TIME + "XXX", "timestampNTZFormat": _TIME}
_CSV = _EXACT_TIMES | {
    "header": True,
    "escape": '"',
    "emptyValue": "",
    "ignoreLeadingWhiteSpace": False,
    "ignoreTrailingWhiteSpace": False,
}
_WRITERS: dict[TableFormat | None, tuple[str, dict[str, Any]]] = {
    None: ("parquet", {}),
    TableFormat.PARQUET: ("parquet", {}),
    TableFormat.CSV: ("csv", _CSV),
    TableFormat.TSV: ("csv", _CSV | {"sep": "\t"}),
    TableFormat.JSON_LINES: ("json", _EXACT_TIMES | {"ignoreNullFields": False}),
}


class _Tallies(AccumulatorParam[Any]):
    def zero(self, value: Any) -> None:
        return None

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        return value2 if value1 is None else value1 if value2 is None else value1 + value2


@contextmanager
def open_spark_job(
    data: Any, options: TableOptions, where: EngineOptions, expected: Collection[str]
) -> Iterator["SparkJob"]:
    if uses_connect(data, where.master, where.spark_conf):
        raise UsageError(
            "Spark Connect cannot rename a folder, so kferry cannot write one there whole or not at all. In Python, "
            "pass a DataFrame to kferry.load(model).score, and write the DataFrame that it returns"
        )
    where = EngineOptions.of(where, spark_conf=_STANDARD_TIMES | dict(where.spark_conf or {}))
    with open_spark_table(data, options, where, expected) as table:
        yield SparkJob(table)


class SparkJob:
    def __init__(self, table: SparkTable) -> None:
        self._table, self.columns, self.paths = table, table.reader.columns, table.paths

    @contextmanager
    def written(
        self,
        step: ScoringStep,
        out: str | os.PathLike[str],
        overwrite: bool,
        inputs: Sequence[Path],
        alongside: Alongside,
        kept: Sequence[str] | None = None,
    ) -> Iterator[tuple[ScoringTally, int]]:
        """As `LocalJob.written`. The extension of the folder's name picks the format, and none means Parquet."""
        name, frame, reader = user_location(out), self._table.frame, self._table.reader
        if name == "-" or (format := format_by_name(name)) not in _WRITERS:
            raise UsageError(
                f"{option('engine', 'spark')} writes a folder of Parquet, CSV, TSV or JSON Lines. "
                f"Choose another {option('out')}"
            )
        if name.rstrip("/").lower().endswith(".delta"):
            raise UsageError(
                f"{option('engine', 'spark')} writes no Delta table. Use {option('engine', 'local')}, or pass a "
                "DataFrame to kferry.load(model).score, and write the one that it returns"
            )
        source, options = _WRITERS[format]
        sources = step.binder.sources(reader.columns, reader.name, self._table.vectors)
        context = frame.sparkSession.sparkContext
        # Spark counts a final stage's accumulators once, however often a task is tried.
        total, blank_rows = context.accumulator(ScoringTally.empty(step.model), _Tallies()), context.accumulator(0)
        task = partial(_score_batches, step, reader, sources, source == "csv", total, blank_rows)
        scored = scored_frame(frame, self._table.fields, reader.columns, step, sending_errors(task))
        passed = reader.columns if kept is None else kept
        if kept is not None:
            cells, names = by_position(scored), [*kept, *step.schema]
            chosen = [cells.columns[reader.columns.index(name)] for name in kept]
            scored = cells.select(*chosen, *cells.columns[len(reader.columns) :]).toDF(*names)
        if source == "csv":
            scored = _with_vectors_as_text(scored)
            scored = scored.toDF(*passed, *without_formulas(pl.Series(step.schema.names())))
        writer = scored.write.options(**options)
        placing = SparkSource(self._table, sources).placing_errors(
            lambda batch: step(batch.frame, batch.notation, batch.locate)
        )
        with staged_folder(frame.sparkSession, name, overwrite, frame.inputFiles(), alongside) as folder:
            with placing, plain_errors():
                writer.save(folder, source, **({"compression": "gzip"} if is_gzip_name(name) else {}))
            yield total.value, blank_rows.value


def _with_vectors_as_text(frame: DataFrame) -> DataFrame:
    """As JSON, since a cell of CSV holds no list. Its columns are then named by position."""
    frame = by_position(frame)
    kinds = dict(frame.dtypes)
    for name in spark_vectors(frame):
        cells = functions.unwrap_udt(frame[name]) if kinds[name] == "vector" else frame[name]
        frame = frame.withColumn(name, functions.to_json(cells))
    return frame


def _score_batches(
    step: ScoringStep,
    reader: Reader,
    sources: Sequence[str],
    is_delimited: bool,
    total: Accumulator[Any],
    blank_rows: Accumulator[int],
    batches: Iterator[RecordBatch],
) -> Iterator[RecordBatch]:
    step = on_task_cores(step)
    numbers = [name for name, each in zip(sources, step.model.inputs, strict=True) if isinstance(each, NumberInput)]
    columns = list(dict.fromkeys(sources))
    for original, batch in reader.passing_through(batches, columns, numbers, step.options.bad_rows == "keep"):
        added, tally = step(batch.frame, batch.notation, batch.locate, batch.faults)
        total.add(tally)
        blank_rows.add(batch.blank_rows)
        yield with_columns(original, pl.DataFrame([*map(without_formulas, added)]) if is_delimited else added)
