"""One Lloyd pass over a data set, for centers that are means."""

from collections.abc import Iterable, Sequence
from functools import partial

from ..engine import Finder, Floats, PackedRows, Positions, Rescaling, choose_rescaling
from ..engine.sums import NO_GROUPS, Sums, chunks
from .datasets import Block, Dataset, MemoryDataset, fits_in_memory
from .space import Space

_SMALL_TABLE = 2**14
_MOST_PACKED_CLUSTERS = 512
"""With more, packing a row again takes little time beside screening it, and so keeping it would waste memory."""


class MeanStep:
    """Call it with centers to get each cluster's mean and weight.

    Blocks in memory keep their packed rows and their labels. A later pass then only screens, and moves the
    few rows that change from one exact sum to another, which gives the very sums that a fresh pass would.
    """

    def __init__(self, blocks: Dataset[Block], space: Space) -> None:
        self._blocks, self._space = blocks, space
        self._kept: MemoryDataset[_KeptBlocks] | None = None
        self._rescaling: Rescaling | None = None
        self._sums: Sums | None = None

    def __call__(self, centers: Floats) -> tuple[Floats, Floats]:
        space, blocks = self._space, self._blocks
        packs = len(centers) < _MOST_PACKED_CLUSTERS
        if not fits_in_memory(blocks, 4 * space.width * packs + 8):
            self._sums = blocks.reduce(partial(_fresh_sums, space, centers))
        elif self._kept is None or self._sums is None:
            self._rescaling = choose_rescaling(centers, len(centers), kept=True) if packs else None
            # Each group of blocks makes one table of sums, which is large when k and the width are.
            count = min(len(blocks.parts), blocks.threads if centers.size > _SMALL_TABLE else len(blocks.parts))
            groups = [_KeptBlocks(blocks.parts[first::count], space, self._rescaling) for first in range(count)]
            self._kept = MemoryDataset(groups, blocks.threads)
            self._sums = self._kept.reduce(partial(_KeptBlocks.start, finder=space.finder(centers)))
        else:
            self._sums += self._kept.reduce(partial(_KeptBlocks.advance, finder=space.finder(centers, self._rescaling)))
        return self._sums.mean(), self._sums.weight()


class _KeptBlocks:
    def __init__(self, blocks: Sequence[Block], space: Space, rescaling: Rescaling | None) -> None:
        self._space = space
        self._blocks = [(block, PackedRows(space.program, block.values, rescaling)) for block in blocks]

    def start(self, finder: Finder) -> Sums:
        placed = (
            (block.cut(cut), rows.start(finder, cut), NO_GROUPS)
            for block, rows in self._blocks
            for cut in chunks(len(block.values), self._space.width)
        )
        return _sums(placed, self._space, finder.k)

    def advance(self, finder: Finder) -> Sums:
        """The change in the sums."""
        moves = (
            (Block(values, None if block.weights is None else block.weights[moved]), after, before)
            for block, rows in self._blocks
            for moved, values, before, after in rows.moves(finder)
        )
        return _sums(moves, self._space, finder.k)


def _fresh_sums(space: Space, centers: Floats, block: Block) -> Sums:
    positions, cuts = space.finder(centers).positions(block.values), chunks(len(block.values), space.width)
    return _sums(((block.cut(cut), positions[cut], NO_GROUPS) for cut in cuts), space, len(centers))


def _sums(placed: Iterable[tuple[Block, Positions, Positions]], space: Space, count: int) -> Sums:
    """Of at least one chunk of rows, each with its positions and any former ones."""
    sums = None
    for rows, positions, former in placed:
        sums = Sums.of(space.features(rows.values), positions, count, rows.weights, former, sums)
    assert sums is not None
    return sums
