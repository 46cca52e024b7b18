"""The last pass of a fit, which weighs the clusters exactly and puts the largest first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine import Finder, Floats, Positions
from ..engine.sums import Sums
from ..model import stage
from .datasets import Block, Dataset, MemoryDataset
from .lloyd import Lloyd
from .space import Space

COSTLY_LABEL = 2048
"""Clusters × features. From here on, keeping a row's label costs less than finding it again."""


@dataclass(frozen=True, eq=False)
class Labels:
    """Room for each row's cluster, and for its distance before any root, in the order of blocks that are in memory."""

    positions: Positions
    totals: Floats

    @classmethod
    def for_rows(cls, rows: int) -> "Labels":
        return cls(np.empty(rows, np.int32), np.empty(rows))

    def of_blocks(self, blocks: Sequence[Block]) -> list["Labels"]:
        ends = np.cumsum([len(block.values) for block in blocks])[:-1]
        return list(map(Labels, np.split(self.positions, ends), np.split(self.totals, ends)))


def largest_first(blocks: Dataset[Block], space: Space, centers: Floats, labels: Labels | None = None) -> Floats:
    """The centers, with any that has no rows moved. Equal sizes go by coordinates. It fills `labels`, if given."""
    stage("Labeling the rows")
    for _ in range(len(centers)):
        weights = _weigh(blocks, space, centers, labels)
        if not (sizes := weights.sums.weight()).all():
            centers = Lloyd(blocks, space, 0.0).assign(centers)[0]
            continue
        order = order_by_size(centers, sizes)
        centers = centers[order]
        # A tied row goes to the earlier center, so only then can a new order change the sizes.
        if not weights.any_tied or (order == np.arange(len(order))).all():
            if labels:
                np.take(np.argsort(order).astype(np.int32), labels.positions, out=labels.positions)
            return centers
    _weigh(blocks, space, centers, labels)
    return centers


def order_by_size(centers: Floats, sizes: Floats) -> np.ndarray:
    order = np.lexsort((centers[:, 0], -sizes))
    is_settled = (np.diff(sizes[order]) != 0) | (np.diff(centers[order, 0]) != 0)
    return order if is_settled.all() else np.lexsort((*centers.T[::-1], -sizes))


@dataclass(frozen=True, eq=False)
class _Weights:
    sums: Sums
    any_tied: bool

    def __add__(self, other: "_Weights") -> "_Weights":
        return _Weights(self.sums + other.sums, self.any_tied or other.any_tied)


def _weigh(blocks: Dataset[Block], space: Space, centers: Floats, labels: Labels | None) -> _Weights:
    if not isinstance(blocks, MemoryDataset):
        return blocks.reduce(lambda block: _weigh_block(space.finder(centers), block, None))
    finder, rooms = space.finder(centers), labels.of_blocks(blocks.parts) if labels else [None] * len(blocks.parts)
    placed = MemoryDataset(list(zip(blocks.parts, rooms, strict=True)), blocks.threads)
    return placed.reduce(lambda part: _weigh_block(finder, *part))


def _weigh_block(finder: Finder, block: Block, labels: Labels | None) -> _Weights:
    positions = labels.positions if labels else np.empty(len(block.values), np.int32)
    any_tied = finder.assign(block.values, positions, labels.totals if labels else np.zeros(0))
    return _Weights(Sums.of(block.values[:, :0], positions, finder.k, block.weights), any_tied)
