"""A table that this process reads for itself, and keeps in memory or, if it is too large, in a scratch file."""

import mmap
import operator
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import BinaryIO

from ...model import OutputError, option
from ...tables import Batch, Table
from .budget import size_text
from .dataset import Block, Dataset, Total
from .memory import MemoryDataset, Result


@dataclass(frozen=True)
class LocalSource:
    table: Table
    threads: int
    budget: int
    notify: Callable[[str], None]
    wanted: Sequence[str] | None = None
    numbers: Collection[str] = ()
    bound_next: bool = False

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def columns(self) -> Sequence[str]:
        return self.table.columns

    @property
    def vectors(self) -> Sequence[str]:
        return self.table.vectors

    @property
    def paths(self) -> Sequence[Path]:
        return self.table.paths

    def narrowed(
        self, columns: Sequence[str], numbers: Collection[str] = (), bound_next: bool = False
    ) -> "LocalSource":
        return replace(self, wanted=columns, numbers=numbers, bound_next=bound_next)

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
        with _scratch_copy(blocks, self.threads) as copy:
            yield copy

    def _map(self, job: Callable[[Batch], Result]) -> Iterator[Result]:
        spare = self.budget // 2 if self.bound_next else 0
        return self.table.map(job, self.wanted, self.numbers, threads=self.threads, whole=False, spare_bytes=spare)


@dataclass(frozen=True)
class _ScratchDataset:
    file: BinaryIO
    extents: MemoryDataset[tuple[int, int]]
    """The offset and length of each block."""

    def reduce(self, job: Callable[[Block], Total]) -> Total:
        def run(extent: tuple[int, int]) -> Total:
            # Each block is mapped only while it is in use, so the process never grows.
            offset, length = extent
            return job(Block.from_bytes(mmap.mmap(self.file.fileno(), length, access=mmap.ACCESS_READ, offset=offset)))

        return self.extents.reduce(run)


@contextmanager
def _scratch_copy(blocks: Iterable[Block], threads: int) -> Iterator[Dataset[Block]]:
    """The file has no name, so the system removes it however the process ends."""
    with tempfile.TemporaryFile(prefix="kferry-") as file:
        extents = []
        for block in blocks:
            data = block.to_bytes()
            offset = file.tell() + -file.tell() % mmap.ALLOCATIONGRANULARITY
            try:
                file.seek(offset)
                file.write(data)
                file.flush()
            except OSError as error:
                raise OutputError(
                    f"cannot write a scratch copy of the table in {tempfile.gettempdir()}: {error.strerror}. "
                    f"Set TMPDIR to a folder with more room, or raise {option('memory_limit')}"
                ) from None
            extents.append((offset, len(data)))
        yield _ScratchDataset(file, MemoryDataset(extents, threads))
