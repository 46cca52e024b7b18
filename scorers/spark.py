"""Runs kferry's own code on the partitions of a Spark DataFrame, through `mapInArrow`."""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard

import polars as pl

from ..engine import Engine
from ..model import UsageError
from ..tables import admit_zones, from_arrow, readable
from .problems import Locate
from .step import ScoringStep

if TYPE_CHECKING:
    from pyarrow import RecordBatch
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructField

Task = Callable[[Iterator["RecordBatch"]], Iterator["RecordBatch"]]

ERROR_MARK = "kferry says: "
"""Starts the part of an executor's exception that is meant for the user."""

_BATCH_CELLS = 2**19
_MOST_ELEMENTS = 2**22
_VECTOR_TYPE = re.compile("vector|array<(float|double|tinyint|smallint|int|bigint)>")
_SPARK_TYPES = {pl.Int64: "long", pl.Float64: "double", pl.String: "string"}


def is_spark_frame(rows: Any) -> TypeGuard["DataFrame"]:
    return type(rows).__module__.startswith("pyspark.sql") and hasattr(rows, "mapInArrow")


def map_batches(frame: "DataFrame", task: Task, schema: Any) -> "DataFrame":
    """`frame.mapInArrow`, which gives a remedy if the executors lack kferry, and keeps to the task's cores."""
    from pyspark import cloudpickle

    payload, mark = cloudpickle.dumps(task), ERROR_MARK

    # Spark copies this function by value, so it runs even where kferry is absent.
    def run(batches: Any) -> Any:
        import os

        from pyspark import TaskContext

        context = TaskContext.get()
        os.environ["POLARS_MAX_THREADS"] = str(context.cpus() if context else 1)
        try:
            loaded = pickle.loads(payload)
        except (ImportError, AttributeError) as error:
            message = (
                f"the Spark executors cannot load kferry ({error}). Install this version of it in their "
                "Python, or ship the environment with `spark-submit --archives` and set PYSPARK_PYTHON"
            )
            raise RuntimeError(f"{mark}MissingDependencyError {json.dumps(message)}") from None
        return loaded(batches)

    return frame.mapInArrow(run, schema)


def by_position(frame: "DataFrame") -> "DataFrame":
    """With columns named c0, c1, ..., since Spark reads dots, backticks and letter case in a name its own way."""
    return frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))


def spark_vectors(frame: "DataFrame") -> list[str]:
    """The columns that hold arrays of numbers, or Spark ML vectors."""
    return [name for name, kind in frame.dtypes if _VECTOR_TYPE.fullmatch(kind)]


def batch_rows(frame: "DataFrame", elements: int) -> int:
    """`elements` is about how many values a row has in its vectors."""
    usual = min(max(_BATCH_CELLS // (len(frame.columns) + elements), 1000), 2**18)
    return count_setting(frame, "batchRows") or min(usual, max(_MOST_ELEMENTS // max(elements, 1), 1))


def count_setting(frame: "DataFrame", name: str) -> int | None:
    text = frame.sparkSession.conf.get(f"spark.kferry.{name}", None)
    if text is not None and not (text.isdecimal() and int(text) > 0):
        raise UsageError(f"spark.kferry.{name} must be a whole number above 0, not {text!r}")
    return None if text is None else int(text)


def regrouped(batches: Iterable["RecordBatch"], rows: int) -> Iterator["RecordBatch"]:
    """The same rows in batches of `rows`, whatever size the session gives them."""
    from pyarrow import concat_batches

    held, count = [], 0
    for batch in batches:
        admit_zones(batch.schema)
        while len(batch):
            held.append(batch[: rows - count])
            batch, count = batch[rows - count :], count + len(held[-1])
            if count == rows:
                yield concat_batches(held)
                held, count = [], 0
    if held:
        yield concat_batches(held)


def task_cores() -> int:
    from pyspark import TaskContext

    return context.cpus() if (context := TaskContext.get()) else 1


def partition_name() -> str:
    from pyspark import TaskContext

    return f"partition {context.partitionId() if (context := TaskContext.get()) else 0}"


def scored_frame(
    frame: "DataFrame", fields: Sequence["StructField"], names: Sequence[str], step: ScoringStep, task: Task
) -> "DataFrame":
    """`task` gives `fields`, which are named by position and become `names`, and then the columns of `step`."""
    from pyspark.sql.types import StructType

    schema = StructType(list(fields))
    for position, dtype in enumerate(step.schema.values(), len(names)):
        schema.add(f"c{position}", _SPARK_TYPES[type(dtype)])
    return map_batches(frame, task, schema).toDF(*names, *step.schema)


def with_columns(batch: "RecordBatch | None", added: pl.DataFrame) -> "RecordBatch":
    import pyarrow as pa

    arrays = [] if batch is None else batch.columns
    for column in added:
        array = column.rechunk().to_arrow()
        arrays.append(array.cast(pa.string()) if column.dtype == pl.String else array)
    return pa.record_batch(arrays, [f"c{position}" for position in range(len(arrays))])


def on_task_cores(step: ScoringStep) -> ScoringStep:
    step.engine = Engine(step.model, task_cores())
    return step


def score_spark(frame: "DataFrame", step: ScoringStep) -> "DataFrame":
    """Lazily. A bad row raises when an action runs."""
    positions = step.binder.positions(frame.columns, True, spark_vectors(frame))
    rows = batch_rows(frame, len(positions) - len(set(positions)))
    task = partial(_score_batches, step, frame.columns, positions, rows)
    renamed = by_position(frame)
    return scored_frame(renamed, renamed.schema.fields, frame.columns, step, task)


def _score_batches(
    step: ScoringStep, names: Sequence[str], positions: Sequence[int], rows: int, batches: Iterator["RecordBatch"]
) -> Iterator["RecordBatch"]:
    step = on_task_cores(step)
    for number, batch in enumerate(regrouped(batches, rows)):
        columns = {at: readable(from_arrow(names[at], batch.column(at))) for at in set(positions)}
        bound = step.binder.bind_columns([columns[at] for at in positions])
        locate: Locate = lambda row, first=number * rows + 1: f"{partition_name()}, row {first + row}"  # noqa: E731
        yield with_columns(batch, step.score(bound, locate).added)
