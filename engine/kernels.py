"""The engine's compiled entry points, and the buffers that they work in."""

import math
import mmap
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner, kernel
from .definition import Floats, Positions
from .exact import BLOCK, Metric, arrange_centers, block_totals, nearest
from .program import Program
from .screen import Rescaling, Singles, Verdicts, pack_centers, pack_tile, screen_tile
from .tiles import ROWS, ColumnAddresses, copy_row, load_tile, run_program

_LEAST_MAPPED_BYTES = 2**20


class Centers(NamedTuple):
    """Centers in each form that the kernels read. `prepare_centers` fills the others from `values`."""

    values: Floats
    blocks: Floats
    packed: Singles
    words: NDArray[np.int32]
    largest: Floats


class Scratch(NamedTuple):
    tile: Floats
    row: Floats
    singles: Singles
    packed: Singles
    verdicts: Verdicts


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An uninitialized array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def returnable(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """As `aligned`, in pages that go back to the system once it is freed. The C library would keep them."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _LEAST_MAPPED_BYTES:
        return aligned(shape, dtype)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # Only Linux has these, and not every build of it.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def packed_depth(rescaling: Rescaling) -> int:
    width = len(rescaling.origin)
    return (-(-width // 2) if rescaling.narrow else width) + 1


def new_centers(values: Floats, rescaling: Rescaling) -> Centers:
    count, width = values.shape
    blocks = -(-count // BLOCK)
    packed = aligned((blocks, packed_depth(rescaling), BLOCK), np.float32)
    exact = aligned((blocks, width + 1, BLOCK), np.float64)
    centers = Centers(np.array(values, np.float64, order="C"), exact, packed, packed.view(np.int32), np.empty(1))
    prepare_centers(centers, rescaling)
    return centers


def new_scratch(program: Program, rescaling: Rescaling, clusters: int) -> Scratch:
    width = len(rescaling.origin)
    tile = aligned((program.slot_count, ROWS), np.float64)
    tile.fill(0)  # Stale bits could be subnormal numbers, which are slow.
    singles = aligned((width + packed_depth(rescaling) + -(-clusters // BLOCK) + 2, ROWS), np.float32)
    packed, rest = singles[width : width + packed_depth(rescaling)], singles[width + packed_depth(rescaling) :]
    return Scratch(tile, np.empty(width), singles[:width], packed, Verdicts(rest[0].view(np.int32), rest[1], rest[2:]))


@kernel
def prepare_centers(centers: Centers, rescaling: Rescaling) -> None:
    arrange_centers(centers.values, centers.blocks)
    centers.largest[0] = pack_centers(centers.values, rescaling, centers.packed, centers.words)


@inner
def derive_tile(source: ColumnAddresses, start: int, program: Program, tile: Floats) -> int:
    """Fill the tile with the features of the rows from `start`. Returns how many rows there are."""
    count = min(ROWS, source.rows - start)
    load_tile(source, start, count, tile)
    run_program(program, tile)
    return count


@kernel
def derive(source: ColumnAddresses, program: Program, tile: Floats, features: Floats) -> None:
    for start in range(0, source.rows, ROWS):
        for row in range(derive_tile(source, start, program, tile)):
            copy_row(tile, program.feature_slots, row, features[start + row])


@kernel
def pack(source: ColumnAddresses, program: Program, rescaling: Rescaling, scratch: Scratch, packed: Singles) -> None:
    for index in range(len(packed)):
        derive_tile(source, index * ROWS, program, scratch.tile)
        pack_tile(scratch.tile, program.feature_slots, rescaling, scratch.singles, packed[index])


@kernel
def assign(
    source: ColumnAddresses,
    program: Program,
    centers: Centers,
    rescaling: Rescaling,
    metric: Metric,
    screened: bool,
    scratch: Scratch,
    positions: Positions,
    totals: Floats,
) -> bool:
    """Each row's nearest center, and its total unless `totals` is empty. Returns whether any row is tied."""
    any_tied = False
    tile, slots, verdicts = scratch.tile, program.feature_slots, scratch.verdicts
    for start in range(0, source.rows, ROWS):
        count = derive_tile(source, start, program, tile)
        unproved = np.int64(-1)
        if screened:
            pack_tile(tile, slots, rescaling, scratch.singles, scratch.packed)
            screen_tile(scratch.packed, centers.packed, centers.largest[0], rescaling, verdicts)
            proved = v.load(verdicts.positions, (0,), ROWS)
            unproved = v.bits(proved < 0)
            if count == ROWS:
                v.store(positions, (start,), proved)
            else:
                for row in range(count):
                    positions[start + row] = verdicts.positions[row]
            if len(totals):
                _own_totals(tile, slots, centers.values, verdicts.positions, totals[start : start + count])
        if count < ROWS:
            unproved &= (1 << count) - 1
        while unproved:
            row = v.lowest_bit(unproved)
            unproved &= unproved - 1
            copy_row(tile, slots, row, scratch.row)
            ceiling = verdicts.ceilings[row] if screened else math.inf
            position, total, tied = nearest(scratch.row, centers.blocks, metric, verdicts.floors[:, row], ceiling)
            positions[start + row], any_tied = position, any_tied or tied
            if len(totals):
                totals[start + row] = total
    return any_tied


@inner
def _own_totals(tile: Floats, slots: NDArray[np.int32], centers: Floats, positions: Positions, totals: Floats) -> None:
    """Exact squared distances to the given centers, eight rows at a time."""
    for start in range(0, len(totals), 8):
        own = v.load(positions, (start,), 8)
        offsets = v.where(own < 0, 0, own) * len(slots)
        total = v.splat(0.0, 8)
        for feature in range(len(slots)):
            gap = v.load(tile, (slots[feature], start), 8) - v.gather(centers, (0, feature), offsets)
            total = total + gap * gap
        if start + 8 <= len(totals):
            v.store(totals, (start,), total)
        else:
            for row in range(start, len(totals)):
                totals[row] = v.lane(total, row - start)


@kernel
def assign_one(
    values: Floats, program: Program, blocks: Floats, metric: Metric, tile: Floats, row: Floats, floors: Singles
) -> tuple[int, float]:
    for slot in range(len(values)):
        tile[slot, 0] = values[slot]
    run_program(program, tile)
    copy_row(tile, program.feature_slots, 0, row)
    return nearest(row, blocks, metric, floors, math.inf)[:2]


@kernel
def all_totals(features: Floats, blocks: Floats, metric: Metric, totals: Floats) -> None:
    """Into shape (rows, blocks * BLOCK)."""
    for row in range(len(features)):
        for block in range(len(blocks)):
            v.store(totals, (row, block * BLOCK), block_totals(features[row], blocks, block, metric))


@kernel
def find_unsettled(
    packed: Singles,
    start: int,
    centers: Centers,
    rescaling: Rescaling,
    verdicts: Verdicts,
    positions: Positions,
    found: Positions,
    count: int,
) -> int:
    """List the rows not proved to stay at `positions`, which is padded to whole tiles. Returns the list's length.

    `packed` holds the rows from `start` on, and the list is `count` long so far.
    `found` takes the rows, under each its old position, and under that the one proved for it, or -1.
    """
    size = packed.strides[0]
    for index in range(len(packed)):
        for ahead in range(0, min(size, 4096), 64):
            v.prefetch(packed.ctypes.data + (index + 1 + 4096 // size) * size + ahead)
        screen_tile(packed[index], centers.packed, centers.largest[0], rescaling, verdicts)
        proved = v.load(verdicts.positions, (0,), ROWS)
        unsettled = v.bits((proved < 0) | (proved != v.load(positions, (start + index * ROWS,), ROWS)))
        while unsettled:
            row = start + index * ROWS + v.lowest_bit(unsettled)
            unsettled &= unsettled - 1
            found[0, count], found[1, count], found[2, count] = row, positions[row], verdicts.positions[row % ROWS]
            count += 1
    return count
