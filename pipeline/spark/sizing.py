"""How large a table and its cluster are, and how many tasks suit them.

A classic session tells these for nothing. Spark Connect hides them, so there small jobs find them out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from ...clustering.datasets import size_text
from ...scorers import count_setting
from .connect import is_connect

_PARTITION_BYTES = 128_000_000
_LEAST_PARTITION_BYTES = 8_000_000
_UNKNOWN_SIZE = 2**60
_MOST_CORES = 2**20


@dataclass(frozen=True)
class Extent:
    partitions: int
    size: int | None
    """In bytes."""


@dataclass(frozen=True)
class Plan:
    partitions: int
    cores: int


def extent_of(frame: Any, row_size: int) -> Extent:
    if is_connect(frame.sparkSession):
        # No column is read, so of Parquet this takes only the footers.
        counts = frame.selectExpr("spark_partition_id() as part").groupBy("part").count().collect()
        return Extent(max(len(counts), 1), row_size * sum(count for _, count in counts))
    size = int(str(frame._jdf.queryExecution().optimizedPlan().stats().sizeInBytes()))
    return Extent(max(frame.rdd.getNumPartitions(), 1), size if size < _UNKNOWN_SIZE else None)


def plan_tasks(frame: DataFrame, extent: Extent, batches: str, notify: Callable[[str], None]) -> Plan:
    cluster, cores = _cluster(frame.sparkSession)
    partitions = count_setting(frame, "partitions") or _partitions_for(extent.size, cores, extent.partitions)
    about = "" if extent.size is None else f"about {size_text(extent.size)}, "
    notify(f"Spark {cluster}: {about}cores {cores}, partitions {partitions} (spark.kferry.partitions), {batches}")
    return Plan(partitions, cores)


def _cluster(session: SparkSession) -> tuple[str, int]:
    """Its name and its cores."""
    if is_connect(session):
        # Spark cuts a range into one partition for each core.
        return "Connect", session.range(_MOST_CORES).selectExpr("spark_partition_id()").tail(1)[0][0] + 1
    return str(session.sparkContext.master), session.sparkContext.defaultParallelism


def _partitions_for(size: int | None, cores: int, current: int) -> int:
    """Whole waves of tasks. Rows are shuffled only when cores would otherwise stand idle."""
    if size is None:
        return current
    wanted = min(cores * -(-size // (cores * _PARTITION_BYTES)), max(size // _LEAST_PARTITION_BYTES, 1))
    if wanted >= 2 * current:
        return wanted
    wanted = max(wanted, cores)
    return wanted if current > 2 * wanted else current
