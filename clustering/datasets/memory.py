"""A table whose parts this process can reach at any time."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...engine import parallel_map
from .dataset import Block, Dataset, PartT, Total

Result = TypeVar("Result")

_BLOCK_VALUES = 2**22
_LEAST_SHARED_VALUES = 2**15


@dataclass(frozen=True)
class MemoryDataset(Generic[PartT]):
    parts: Sequence[PartT]
    threads: int
    spare_bytes: float = math.inf
    """How much more memory may be spent on making passes faster."""

    def reduce(self, job: Callable[[PartT], Total]) -> Total:
        totals: list[Any] = []
        lock = threading.Lock()

        def add(part: PartT) -> None:
            result = job(part)
            with lock:  # Added as they come, so that memory holds one total and not one per part.
                totals[:] = [totals[0] + result if totals else result]

        self.map(add)
        return totals[0]

    def map(self, job: Callable[[PartT], Result]) -> list[Result]:
        """The result for each part, in row order."""
        return parallel_map(job, self.parts, self.threads)


def fits_in_memory(blocks: Dataset[Block], row_bytes: int) -> TypeGuard[MemoryDataset[Block]]:
    """Whether the blocks are in memory, with room for `row_bytes` more for each row."""
    if not isinstance(blocks, MemoryDataset):
        return False
    return row_bytes * sum(len(block.values) for block in blocks.parts) <= blocks.spare_bytes


def array_dataset(
    values: NDArray[np.float64], weights: NDArray[np.float64] | None, threads: int
) -> MemoryDataset[Block]:
    """Views of a (rows, inputs) array, in equal blocks that the threads can share."""
    most_rows = max(_BLOCK_VALUES // max(values.shape[1], 8), 1)
    count = 1 if values.size < _LEAST_SHARED_VALUES else -(-len(values) // (most_rows * threads)) * threads
    step = -(-len(values) // count)
    whole = Block(values, weights)
    return MemoryDataset([whole.cut(slice(start, start + step)) for start in range(0, len(values), step)], threads)
