"""A table that this process reads for itself."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

from ...tables import Batch, Table
from .budget import size_text
from .dataset import Block, Dataset, Total
from .memory import MemoryDataset, Result
from .scratch import scratch_copy


@dataclass(frozen=True)
class LocalSource:
    table: Table
    threads: int
    budget: int
    notify: Callable[[str], None]
    wanted: Sequence[str] | None = None
    numbers: Collection[str] = ()

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def columns(self) -> Sequence[str]:
        return self.table.columns

    @property
    def paths(self) -> Sequence[Path]:
        return self.table.paths

    def narrowed(self, columns: Sequence[str], numbers: Collection[str] = ()) -> "LocalSource":
        return replace(self, wanted=columns, numbers=numbers)

    def reduce(self, job: Callable[[Batch], Total]) -> Total:
        return reduce(operator.add, self._map(job))

    @contextmanager
    def bound(self, bind: Callable[[Batch], Block], size: int) -> Iterator[Dataset[Block]]:
        blocks = (block for block in self._map(bind) if len(block.values))
        # Half is left for the process itself and for the work of a pass.
        if 2 * size <= self.budget:
            yield MemoryDataset(list(blocks), self.threads, 0.75 * self.budget - size)
            return
        self.notify(
            f"The rows take {size_text(size)}, over half of the memory limit of {size_text(self.budget)}, "
            "so each pass reads them from a scratch copy"
        )
        with scratch_copy(blocks, self.threads) as copy:
            yield copy

    def _map(self, job: Callable[[Batch], Result]) -> Iterator[Result]:
        return self.table.map(job, self.wanted, self.numbers, threads=self.threads, whole=False)
