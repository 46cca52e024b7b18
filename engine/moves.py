"""Kernels for the rough search, in which a row is compared with a shortlist of centers and not with all of them.

A row's shortlist holds the best few centers that it has met. On each visit it meets a few more, which other rows found
to lie near those. So a pass costs the same for any k, and rows follow the centers as those move, split and vanish.

Moves are judged as Hartigan's are, by the change in the WCSS once both means have followed. A row of weight w at
squared distance D adds w D n / (n + w) to a cluster of weight n, and takes w D n / (n - w) from its own.

Nothing here is fused or depends on the width of a register, so every processor gives the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner, kernel
from .definition import Floats, Positions
from .screen import Singles

KEPT = 4
"""The length of a shortlist."""
HINTS = 64
NOWHERE = -1

_LARGEST_CODE = 32_767.0
_LARGEST_VALUE = 2.0**40
"""Anything farther out is moved in to here, so that no square overflows a float32."""
_SMALLEST_ROW = 2.0**-60
_LARGEST_COST = 2.0**126
_LEAST_REST = 1e-9
"""A row stays if the rest of its cluster weighs less than this share, which rounding would swamp."""
_AHEAD = 2
_LANES = np.arange(8, dtype=np.int32)


class CodedRows(NamedTuple):
    """Rows in low precision, each padded with zeros to a multiple of eight values."""

    addresses: NDArray[np.int64]
    units: Singles
    """The step between a row's values. For int16 it is what a code of 1 stands for."""
    weights: Floats
    narrow: bool
    """Whether the codes are int16, and not float32."""


class Places(NamedTuple):
    """What each row knows."""

    positions: Positions
    """Its cluster, or `NOWHERE`."""
    shortlists: Positions
    """Shape (rows, KEPT), best first. Any entry may be `NOWHERE`."""
    squares: Singles
    """Its squared distance to its center."""
    seconds: Singles
    """What each unit of its weight would add to the WCSS in its second choice. Infinite if it has none."""


class Clusters(NamedTuple):
    centers: Singles
    sums: Floats
    sizes: Floats
    counts: NDArray[np.int64]
    hints: Positions
    """Shape (clusters, HINTS): centers that lie near each."""
    sphere: Floats
    """For cosine, the center of the unit sphere and then its radius, in the units of the codes. Else empty."""


@kernel
def encode(
    address: int,
    stride: int,
    size: int,
    taken: NDArray[np.intp],
    origin: Floats,
    scale: float,
    work: Singles,
    codes: Any,
    units: Singles,
) -> None:
    """Code the `taken` rows of a row-major array. `origin` and `work` are padded as a row of `codes` is."""
    width = len(origin)
    for row in range(len(taken)):
        start, largest = address + taken[row] * stride, v.splat(np.float32(0), 8)
        ahead = address + taken[min(row + _AHEAD, len(taken) - 1)] * stride
        for at in range(0, width, 8):
            v.prefetch(ahead + at * size)
            value = v.load_doubles(start + size * at, size, width - at)
            value = (value - v.load_first(origin.ctypes.data + 8 * at, np.float64, width - at)) * scale
            single = v.convert(v.larger(v.smaller(value, _LARGEST_VALUE), -_LARGEST_VALUE), np.float32)
            largest = v.larger(largest, v.absolute(single))
            v.store(work, (at,), single)
        size_of_row = max(-v.smallest_lane(largest * -1.0), _SMALLEST_ROW)
        if codes.itemsize == 4:
            units[row] = size_of_row * 2.0**-23
            for at in range(0, width, 8):
                v.store(codes, (row, at), v.load(work, (at,), 8))
        else:
            units[row] = size_of_row / _LARGEST_CODE
            factor = np.float32(1) / units[row]
            for at in range(0, width, 8):
                v.store(codes, (row, at), v.convert(v.round_even(v.load(work, (at,), 8) * factor), np.int16))


@inner
def _decoded(rows: CodedRows, row: int, at: int, ahead: int) -> Any:
    """Eight of a row's values. It also fetches those of the row at the address `ahead`."""
    v.prefetch(ahead + at * (2 if rows.narrow else 4))
    if rows.narrow:
        return v.convert(v.load_address(rows.addresses[row] + 2 * at, np.int16, 8), np.float32) * rows.units[row]
    return v.load_address(rows.addresses[row] + 4 * at, np.float32, 8)


@kernel
def decode(rows: CodedRows, start: int, values: Singles) -> None:
    for index in range(len(values)):
        ahead = rows.addresses[min(start + index + _AHEAD, len(rows.addresses) - 1)]
        for at in range(0, values.shape[1], 8):
            v.store(values, (index, at), _decoded(rows, start + index, at, ahead))


@inner
def _costs(rows: CodedRows, row: int, own: int, clusters: Clusters, centers: Any) -> Any:
    """What each unit of a row's weight adds to the WCSS in each of eight clusters."""
    zero, ahead = v.splat(np.float32(0), 8), rows.addresses[min(row + _AHEAD, len(rows.addresses) - 1)]
    totals = (zero, zero, zero, zero, zero, zero, zero, zero)
    for at in range(0, clusters.centers.shape[1], 8):
        totals = v.add_squared_gaps(totals, _decoded(rows, row, at, ahead), clusters.centers, (0, at), centers)
    parts = v.transpose(totals)
    squares = ((parts[0] + parts[1]) + (parts[2] + parts[3])) + ((parts[4] + parts[5]) + (parts[6] + parts[7]))
    sizes = v.gather(clusters.sizes, (0,), centers)
    after = v.where(centers == own, sizes - rows.weights[row], sizes + rows.weights[row])
    factors = v.convert(v.where(after > sizes * _LEAST_REST, sizes / after, 0.0), np.float32)
    return v.smaller(squares * factors, _LARGEST_COST)  # Never NaN or infinite, so every row has a first choice.


@inner
def _meet(rows: CodedRows, places: Places, clusters: Clusters, row: int, turn: int) -> tuple[Any, Any]:
    """Eight centers and their costs: the row's shortlist and a hint from each, or the best of all if it has none."""
    lanes, known = v.load(_LANES, (0,), 8), np.int32(NOWHERE)
    for rank in range(KEPT):
        known = max(known, places.shortlists[row, rank])
    if known != NOWHERE:
        listed = v.gather(places.shortlists, (row, 0), lanes & (KEPT - 1))
        listed = v.where(listed == NOWHERE, known, listed)
        hinted = v.gather(clusters.hints, (0, 0), listed * HINTS + ((lanes + (row + turn * KEPT)) & (HINTS - 1)))
        centers = v.where(lanes < KEPT, listed, hinted)
        return centers, _costs(rows, row, places.positions[row], clusters, centers)
    best, least, last = lanes, v.splat(np.float32(math.inf), 8), len(clusters.sizes) - 1
    for first in range(0, last + 1, 8):
        centers = v.where(lanes + first > last, last, lanes + first)
        costs = _costs(rows, row, places.positions[row], clusters, centers)
        best, least = v.where(costs < least, centers, best), v.smaller(costs, least)
    return best, least


@kernel
def choose(rows: CodedRows, places: Places, clusters: Clusters, start: int, stop: int, turn: int) -> None:
    """Renew the shortlists of some rows, and move none."""
    lanes = v.load(_LANES, (0,), 8)
    for row in range(start, stop):
        centers, costs = _meet(rows, places, clusters, row, turn)
        # Each cost carries its lane in its last three bits, so a tie goes to the row's own cluster.
        costs = v.reinterpret((v.reinterpret(costs, np.int32) & -8) | lanes, np.float32)
        for rank in range(KEPT):
            least = v.smallest_lane(costs)
            tagged = v.lane(v.reinterpret(v.splat(least, 1), np.int32), 0)
            center = v.lane(centers, tagged & 7)
            costs = v.where(centers == center, math.inf, costs)
            places.shortlists[row, rank] = center if least < math.inf else NOWHERE
            if rank == 0:
                size, weight = clusters.sizes[center], rows.weights[row]
                after = size - weight if center == places.positions[row] else size + weight
                places.squares[row] = least * max(after, 0.0) / size if tagged >= 8 else 0.0
            elif rank == 1:
                places.seconds[row] = least


@kernel
def accept(rows: CodedRows, places: Places, clusters: Clusters, start: int, stop: int, moves: Positions) -> int:
    """Give some rows their first choices, but empty no cluster. Returns how many move.

    `moves` takes a line for each: the row, the cluster that it leaves, and the one that it joins.
    """
    count = 0
    for row in range(start, stop):
        own, target, weight = places.positions[row], places.shortlists[row, 0], rows.weights[row]
        if target == own:
            continue
        if own != NOWHERE:
            if clusters.counts[own] == 1 or clusters.sizes[own] * (1 - _LEAST_REST) <= weight:
                places.shortlists[row, 0], places.shortlists[row, 1] = own, target
                continue
            clusters.sizes[own] -= weight
            clusters.counts[own] -= 1
        clusters.sizes[target] += weight
        clusters.counts[target] += 1
        places.positions[row] = target
        moves[count, 0], moves[count, 1], moves[count, 2] = row, own, target
        count += 1
    return count


@kernel
def follow(
    rows: CodedRows, clusters: Clusters, moves: Positions, low: int, high: int, changed: NDArray[np.bool_]
) -> None:
    """Bring the centers from `low` up to `high` in line with `moves`. `changed` is scratch, and all false."""
    for index in range(len(moves)):
        row, ahead = moves[index, 0], rows.addresses[moves[min(index + _AHEAD, len(moves) - 1), 0]]
        for cluster, weight in ((moves[index, 1], -rows.weights[row]), (moves[index, 2], rows.weights[row])):
            if low <= cluster < high:
                changed[cluster] = True
                for at in range(0, clusters.sums.shape[1], 8):
                    term = v.convert(_decoded(rows, row, at, ahead), np.float64) * weight
                    v.store(clusters.sums, (cluster, at), v.load(clusters.sums, (cluster, at), 8) + term)
    for cluster in range(low, high):
        if changed[cluster]:
            _update(clusters, cluster)


@inner
def _update(clusters: Clusters, cluster: int) -> None:
    sums, sphere, share = clusters.sums, clusters.sphere, 1 / clusters.sizes[cluster]
    stretch = 0.0
    if len(sphere):
        squares = v.splat(0.0, 8)
        for at in range(0, sums.shape[1], 8):
            offset = v.load(sums, (cluster, at), 8) * share - v.load(sphere, (at,), 8)
            squares = squares + offset * offset
        length = 0.0
        for lane in range(8):
            length += v.lane(squares, lane)
        stretch = sphere[-1] / math.sqrt(length) - 1 if length > 0 else 0.0
    for at in range(0, sums.shape[1], 8):
        mean = v.load(sums, (cluster, at), 8) * share
        if len(sphere):
            mean = mean + (mean - v.load(sphere, (at,), 8)) * stretch
        v.store(clusters.centers, (cluster, at), v.convert(mean, np.float32))


@kernel
def note_neighbors(shortlists: Positions, hints: Positions, counts: Positions) -> None:
    """Fill each cluster's hints with the centers that share a shortlist with it. `counts` is scratch, and all 0."""
    for row in range(len(shortlists)):
        for rank, other in ((0, 1), (1, 0), (0, 2), (0, 3)):
            center, near = shortlists[row, rank], shortlists[row, other]
            if center != NOWHERE and near != NOWHERE and counts[center] < HINTS:
                hints[center, counts[center]] = near
                counts[center] += 1
    for center in range(len(hints)):
        for slot in range(counts[center], HINTS):
            hints[center, slot] = hints[center, slot - counts[center]] if counts[center] else center


@kernel
def draw_members(positions: Positions, shares: Floats, left: Floats, members: Positions) -> None:
    """For each cluster, the member at which its `shares` add up to `left`."""
    for row in range(len(positions)):
        cluster = positions[row]
        if left[cluster] >= 0 and shares[row] > 0:
            left[cluster] -= shares[row]
            members[cluster] = row
