"""One Lloyd pass for Manhattan distance, whose centers are exact medians. It needs the rows in memory."""

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats, fill_medians, parallel_map
from ..engine.sums import Sums
from ..model import UsageError, option
from .datasets import Block, Dataset, MemoryDataset, fits_in_memory
from .space import Space


def room_for_medians(blocks: Dataset[Block], space: Space) -> MemoryDataset[Block]:
    if not fits_in_memory(blocks, 12 * space.width):
        raise UsageError(
            f"{option('distance', 'manhattan')} needs exact medians, so the table must fit in one machine's memory. "
            f"Raise {option('memory_limit')}, or choose another distance"
        )
    return blocks


class MedianStep:
    """Call it with centers to get each cluster's medians and weight. Each feature is sorted once."""

    def __init__(self, blocks: Dataset[Block], space: Space) -> None:
        blocks = room_for_medians(blocks, space)
        self._blocks, self._space = blocks, space
        parts: list[Block] = list(blocks.parts)
        self._columns = np.empty((space.width, sum(len(block.values) for block in parts)))
        start = 0
        for block in parts:
            self._columns[:, start : start + len(block.values)] = space.features(block.values).T
            start += len(block.values)
        weights = [block.weights for block in parts if block.weights is not None]
        self._weights = np.concatenate(weights) if weights else None
        self._orders = parallel_map(self._order, list(self._columns), blocks.threads)

    def __call__(self, centers: Floats) -> tuple[Floats, Floats]:
        finder, count = self._space.finder(centers), len(centers)
        positions = np.concatenate(self._blocks.map(lambda block: finder.positions(block.values)))
        if self._weights is None:
            sizes = np.bincount(positions, minlength=count).astype(np.float64)
        else:
            sizes = Sums.of(self._weights[:, None], positions, count).total()[:, 0]
        weights = np.empty(0) if self._weights is None else self._weights
        medians = np.full((self._space.width, count), np.nan)

        def fill(feature: int) -> None:
            fill_medians(self._columns[feature], self._orders[feature], positions, weights, sizes / 2, medians[feature])

        parallel_map(fill, range(self._space.width), self._blocks.threads)
        return np.ascontiguousarray(medians.T), sizes

    def _order(self, column: Floats) -> NDArray[np.uint32]:
        # Equal values go by weight, so that weights add up in an order that the row order cannot change.
        return (np.argsort(column) if self._weights is None else np.lexsort((self._weights, column))).astype(np.uint32)
