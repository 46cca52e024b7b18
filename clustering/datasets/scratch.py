"""Blocks in a scratch file, for tables too large for memory."""

import mmap
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from ...model import OutputError, option
from .dataset import Block, Total
from .memory import MemoryDataset


@dataclass(frozen=True)
class ScratchDataset:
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
def scratch_copy(blocks: Iterable[Block], threads: int) -> Iterator[ScratchDataset]:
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
        yield ScratchDataset(file, MemoryDataset(extents, threads))
