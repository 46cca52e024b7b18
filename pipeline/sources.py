"""Opens a table for passes, in this process or on Spark."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ..clustering.datasets import LocalSource, TableSource, memory_budget
from ..engine import thread_count
from ..tables import Batch, TableOptions, open_table
from .options import MemoryOptions


@contextmanager
def open_source(
    data: Any, options: TableOptions, where: MemoryOptions, expected: Collection[str] = ()
) -> Iterator[TableSource[Batch]]:
    budget, options = memory_budget(where.memory_limit), TableOptions.of(options)
    if where.uses_spark(data):
        from .spark import SparkSource, open_spark_table

        with open_spark_table(data, options, where, expected) as table:
            yield SparkSource(table)
    else:
        with open_table(data, options, expected) as table:
            yield LocalSource(table, thread_count(where.threads), budget, where.notify)
