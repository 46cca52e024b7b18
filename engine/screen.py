"""Kernels that find the nearest center in low precision, and prove for most rows that it is the exact answer.

Rows and centers are moved to a common origin and scale, giving y and c. A center's score is |c|² - 2 y·c,
its squared distance less |y|². With u = 2⁻²⁴ and d features, a float32 score is off by at most

    e (|y|² + 2 |c|²),   e = 1.05 (d + 24) u,

since 2 |y||c| <= |y|² + |c|², and the roundings are: d + 2 in the sum, 3 in the inputs, 14 for the lane number
kept in the last three bits, and under 1 for float64 (the definition's own error among them). A center that could
beat the winner has |c|² <= 2 |y|² + 2 D, with D the winner's squared distance, so a distant center costs nothing.

The int16 form rounds y and c to vectors of length at most `_LENGTH`, so their product fits int32. Rounding moves
each by at most s = √d / (2 `_LENGTH`) of |y| and of max |c|, which adds at most 4.1 s |y| max |c| to the error.

A winner that leads by more than twice the error is proved. Otherwise only the blocks of centers that come
within that margin need exact arithmetic. `_FLOOR` covers underflow; NaN, and sizes past `_HUGE`, prove nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner
from .definition import Floats
from .exact import BLOCK
from .tiles import ROWS

Singles = NDArray[np.float32]

LANES = 32 if v.HAS_AVX512 else 8
"""Rows screened at once: as many as leave a block's totals in registers."""
MAX_FEATURES = 100_000
"""Keeps e under 1%, as the bound on |c|² assumes."""

_LENGTH = 32_000.0
_FLOOR = 2.0**-100
_HUGE = 2.0**100
_UNUSED = 2.0**126


class Rescaling(NamedTuple):
    """The origin and scale that the screen moves rows and centers to. Any will do for correctness; ones near
    the data prove more rows.
    """

    origin: Floats
    scale: float
    narrow: bool
    """Whether to use int16, two features to a 32-bit word."""


class Verdicts(NamedTuple):
    """What screening says of each row in a tile."""

    positions: NDArray[np.int32]
    """The nearest center, or -1 if unproved."""
    ceilings: Singles
    floors: Singles
    """Shape (blocks, ROWS): each block's best score. A block above the row's ceiling cannot win."""


@inner
def pack_centers(centers: Floats, rescaling: Rescaling, packed: Singles, words: NDArray[np.int32]) -> float:
    """Into shape (blocks, depth + 1, BLOCK), with |c|² last. `words` is the same memory. Returns max |c|²."""
    count, width = centers.shape
    depth, largest = packed.shape[1] - 1, _FLOOR
    for center in range(len(packed) * BLOCK):
        length = 0.0
        for feature in range(width):
            length += ((centers[min(center, count - 1), feature] - rescaling.origin[feature]) * rescaling.scale) ** 2
        packed[center // BLOCK, depth, center % BLOCK] = length if center < count else _UNUSED
        largest = max(largest, length)
    if not largest < _HUGE:
        return math.inf
    factor = rescaling.scale * (_LENGTH / math.sqrt(largest) if rescaling.narrow else -2.0)
    for center in range(len(packed) * BLOCK):
        block, lane = center // BLOCK, center % BLOCK
        for feature in range(width):
            value = (centers[min(center, count - 1), feature] - rescaling.origin[feature]) * factor
            if not rescaling.narrow:
                packed[block, feature, lane] = value
            elif feature % 2:
                words[block, feature // 2, lane] |= int(np.rint(value)) << 16
            else:
                words[block, feature // 2, lane] = int(np.rint(value)) & 0xFFFF
    return largest


@inner
def pack_tile(tile: Floats, slots: NDArray[np.int32], rescaling: Rescaling, work: Singles, packed: Singles) -> None:
    """Into shape (depth + 1, ROWS), with |y|² last. `work` has a row per feature."""
    width, depth = len(slots), len(packed) - 1
    singles = work if rescaling.narrow else packed
    length = v.splat(np.float32(0), ROWS)
    for feature in range(width):
        value = v.convert(
            (v.load(tile, (slots[feature], 0), ROWS) - rescaling.origin[feature]) * rescaling.scale, np.float32
        )
        length = v.multiply_add(value, value, length)
        v.store(singles, (feature, 0), value)
    v.store(packed, (depth, 0), length)
    if rescaling.narrow:
        usable = length < _HUGE
        factor = v.splat(np.float32(_LENGTH), ROWS) / v.square_root(length + _FLOOR)
        for word in range(depth):
            # An odd width repeats its last feature, which meets a zero in the centers.
            low = v.where(usable, v.load(singles, (2 * word, 0), ROWS) * factor, 0.0)
            high = v.where(usable, v.load(singles, (min(2 * word + 1, width - 1), 0), ROWS) * factor, 0.0)
            pair = (v.convert(v.round_even(low), np.int32) & 0xFFFF) | (v.convert(v.round_even(high), np.int32) << 16)
            v.store(packed, (word, 0), v.reinterpret(pair, np.float32))


@inner
def screen_tile(rows: Singles, centers: Singles, largest: float, rescaling: Rescaling, verdicts: Verdicts) -> None:
    width, depth = len(rescaling.origin), len(rows) - 1
    error = 1.05 * (width + 24) * 2.0**-24
    rounding = 4.1 * math.sqrt(width * largest) / (2 * _LENGTH) if rescaling.narrow else 0.0
    for start in range(0, ROWS, LANES):
        length = v.load(rows, (depth, start), LANES) + _FLOOR
        size = v.square_root(length) if rescaling.narrow else length
        best = second = v.splat(np.float32(math.inf), LANES)
        best_block = v.splat(np.int32(0), LANES)
        for block in range(len(centers)):
            if rescaling.narrow:
                low, next_low = _narrow_block(
                    rows, start, centers, block, size * (-2 * math.sqrt(largest) / _LENGTH**2)
                )
            else:
                low, next_low = _float_block(rows, start, centers, block)
            v.store(verdicts.floors, (block, start), low)
            best_block = v.where(low < best, block, best_block)
            second = v.smaller(v.smaller(second, next_low), v.larger(best, low))
            best = v.smaller(best, low)

        slack = size * rounding
        rival = v.smaller((length * 2.0 + best + slack) * 2.2, largest)
        margin = ((length + rival * 2.0) * error + slack + width * _FLOOR) * 2.0
        ceiling = v.where(length < (_HUGE if largest < _HUGE else 0.0), best + margin, math.nan)
        position = (best_block << 3) | (v.reinterpret(best, np.int32) & 7)
        v.store(verdicts.ceilings, (start,), ceiling)
        v.store(verdicts.positions, (start,), v.where(second > ceiling, position, -1))


@inner
def _float_block(rows: Singles, start: int, centers: Singles, block: int) -> tuple[Any, Any]:
    depth = len(rows) - 1
    zero = v.splat(np.float32(-0.0), LANES)
    scores = v.add_products((zero, zero, zero, zero, zero, zero, zero, zero), zero + 1.0, centers, (block, depth, 0))
    for feature in range(depth):
        scores = v.add_products(scores, v.load(rows, (feature, start), LANES), centers, (block, feature, 0))
    low = next_low = v.splat(np.float32(math.inf), LANES)
    for lane in range(BLOCK):
        low, next_low = _rank(scores[lane], lane, low, next_low)
    return low, next_low


@inner
def _narrow_block(rows: Singles, start: int, centers: Singles, block: int, factor: Any) -> tuple[Any, Any]:
    depth = len(rows) - 1
    zero = v.splat(np.int32(0), LANES)
    products = (zero, zero, zero, zero, zero, zero, zero, zero)
    for word in range(depth):
        pairs = v.reinterpret(v.load(rows, (word, start), LANES), np.int32)
        products = v.add_products(products, pairs, centers, (block, word, 0))
    low = next_low = v.splat(np.float32(math.inf), LANES)
    for lane in range(BLOCK):
        length = v.splat(centers[block, depth, lane], LANES)
        low, next_low = _rank(
            v.multiply_add(v.convert(products[lane], np.float32), factor, length), lane, low, next_low
        )
    return low, next_low


@inner
def _rank(score: Any, lane: int, low: Any, next_low: Any) -> tuple[Any, Any]:
    """Keep the two lowest scores. Each carries its lane in its last three bits."""
    score = v.reinterpret((v.reinterpret(score, np.int32) & -BLOCK) | lane, np.float32)
    if lane == 0:
        return score, next_low
    return v.smaller(low, score), v.smaller(next_low, v.larger(low, score))
