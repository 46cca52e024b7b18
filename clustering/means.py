"""One Lloyd pass over a data set, for centers that are means."""

import operator
from functools import partial, reduce

from ..engine import Finder, Floats, PackedRows, Positions, Rescaling, choose_rescaling
from ..engine.sums import NO_GROUPS, Sums, chunks
from .datasets import Block, Dataset, MemoryDataset, fits_in_memory
from .space import Space


class MeanStep:
    """Call it with centers to get each cluster's mean and weight.

    Blocks in memory keep their packed rows and their labels. A later pass then only screens, and moves the
    few rows that change from one exact sum to another, which gives the very sums that a fresh pass would.
    """

    def __init__(self, blocks: Dataset[Block], space: Space) -> None:
        self._blocks, self._space = blocks, space
        self._kept: MemoryDataset[_KeptBlock] | None = None
        self._rescaling: Rescaling | None = None
        self._sums: Sums | None = None

    def __call__(self, centers: Floats) -> tuple[Floats, Floats]:
        space, blocks = self._space, self._blocks
        if not fits_in_memory(blocks, 4 * space.width + 8):
            self._sums = blocks.reduce(partial(_fresh_sums, space, centers))
        elif self._kept is None or self._rescaling is None or self._sums is None:
            self._rescaling = choose_rescaling(centers, len(centers), kept=True)
            self._kept = MemoryDataset(
                [_KeptBlock(block, space, self._rescaling) for block in blocks.parts], blocks.threads
            )
            self._sums = self._kept.reduce(partial(_KeptBlock.start, finder=space.finder(centers)))
        else:
            self._sums += self._kept.reduce(partial(_KeptBlock.advance, finder=space.finder(centers, self._rescaling)))
        return self._sums.mean(), self._sums.weight()


class _KeptBlock:
    def __init__(self, block: Block, space: Space, rescaling: Rescaling) -> None:
        self._block, self._space, self._rows = block, space, PackedRows(space.program, block.values, rescaling)

    def start(self, finder: Finder) -> Sums:
        block, space = self._block, self._space
        cuts = chunks(len(block.values), space.width, finder.k)
        return reduce(
            operator.add, (_sums(block.cut(cut), space, self._rows.start(finder, cut), finder.k) for cut in cuts)
        )

    def advance(self, finder: Finder) -> Sums:
        """The change in the sums."""
        weights = self._block.weights
        changes = (
            _sums(Block(values, None if weights is None else weights[rows]), self._space, after, finder.k, before)
            for rows, values, before, after in self._rows.moves(finder)
        )
        return reduce(operator.add, changes)


def _fresh_sums(space: Space, centers: Floats, block: Block) -> Sums:
    return _sums(block, space, space.finder(centers).positions(block.values), len(centers))


def _sums(block: Block, space: Space, positions: Positions, count: int, former: Positions = NO_GROUPS) -> Sums:
    def of_chunk(cut: slice) -> Sums:
        part = block.cut(cut)
        return Sums.of(space.features(part.values), positions[cut], count, part.weights, former[cut])

    return reduce(operator.add, map(of_chunk, chunks(len(positions), space.width, count)))
