"""Rows kept as the screen reads them, so that a Lloyd step only has to find those that change their cluster."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiled import Finder, new_packed, pack
from .compiling import kernel
from .definition import Floats, Positions
from .program import Program
from .screen import Rescaling
from .sums import chunks
from .tiles import ROWS


class PackedRows:
    """`values` must not change while this is in use. With no `rescaling`, only the rows' positions are kept."""

    def __init__(self, program: Program, values: Floats, rescaling: Rescaling | None) -> None:
        self._program, self._values, self._rescaling = program, values, rescaling
        self._packed = None if rescaling is None else new_packed(len(values), rescaling)
        self._positions = np.zeros(-(-len(values) // ROWS) * ROWS, np.int32)

    def start(self, finder: Finder, cut: slice) -> Positions:
        """Pack and assign one of the `chunks` of the rows. The caller can then add it up while it is in the cache."""
        values, positions = self._values[cut], self._positions[: len(self._values)][cut]
        if self._rescaling is not None and self._packed is not None:
            pack(self._program, values, self._rescaling, self._packed[cut.start // ROWS :])
        finder.assign(values, positions)
        return positions

    def moves(self, finder: Finder) -> Iterator[tuple[Positions, Floats, Positions, Positions]]:
        """The rows that may have moved, in chunks: their numbers, their values, and their old and new positions."""
        values = self._values
        if self._packed is None:
            rows = np.flatnonzero((after := finder.positions(values)) != self._positions[: len(values)])
            found = np.array([rows, self._positions[rows], after[rows]], np.int32)
        else:
            found = finder.unsettled(self._packed, self._positions, len(values))
        for cut in chunks(found.shape[1], values.shape[1]):
            rows, before, after = found[:, cut]
            moved = np.empty((len(rows), values.shape[1]), values.dtype)
            _copy_rows(values.ctypes.data, values.strides, values.itemsize, rows, moved.view(np.uint32))
            if len(unproved := np.flatnonzero(after < 0)):
                after[unproved] = finder.positions(moved[unproved])
            self._positions.put(rows, after)
            yield rows, moved, before, after


@kernel
def _copy_rows(address: int, strides: tuple[int, int], size: int, rows: Positions, words: NDArray[np.uint32]) -> None:
    """`values[rows]`, but fetching ahead, since nearly every row misses the cache."""
    width = words.shape[1] * 4 // size
    for index in range(len(rows)):
        start, ahead = address + rows[index] * strides[0], address + rows[min(index + 16, len(rows) - 1)] * strides[0]
        done = 0
        if strides[1] == size:
            for done in range(16, words.shape[1] + 1, 16):
                v.prefetch(ahead + 4 * done - 64)
                v.store(words, (index, done - 16), v.load_address(start + 4 * done - 64, np.uint32, 16))
        v.prefetch(ahead + (width - 1) * strides[1])
        for column in range(done * 4 // size, width):
            v.prefetch(ahead + column * strides[1])
            if size == 8:
                v.store(words, (index, 2 * column), v.load_address(start + column * strides[1], np.uint32, 2))
            else:
                v.store(words, (index, column), v.load_address(start + column * strides[1], np.uint32, 1))
