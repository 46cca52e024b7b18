"""Seeded hashes of row content, which stand in for random numbers wherever row order must not matter."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner, kernel
from .definition import Floats

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's multipliers.
_HALF = np.uint64(32)
_STEPS = np.arange(1, 9, dtype=np.uint64) * _GOLDEN


def row_hashes(values: Floats, seed: int) -> Hashes:
    """One hash per row. All NaNs hash alike, and so do both zeros."""
    values = values if values.dtype == np.float32 else np.asarray(values, np.float64)
    hashes = np.empty(len(values), np.uint64)
    _hash_rows(values.ctypes.data, values.strides, values.shape[1], values.itemsize, np.uint64(seed % 2**64), hashes)
    return hashes


@inner
def _mix(bits: Any) -> Any:
    """Takes a number or a vector."""
    bits = (bits ^ (bits >> _HALF)) * _FIRST
    bits = (bits ^ (bits >> _HALF)) * _SECOND
    return bits ^ (bits >> _HALF)


@inner
def _mixed_values(values: Any, keys: Any) -> Any:
    return _mix(v.reinterpret(v.where(values != values, np.nan, values + 0.0), np.uint64) + keys)


@kernel
def _hash_rows(address: int, strides: tuple[int, int], width: int, size: int, seed: np.uint64, hashes: Hashes) -> None:
    start = _mix(seed + _GOLDEN)
    in_eights = width // 8 * 8 if strides[1] == size else 0
    for row in range(len(hashes)):
        first, total = address + row * strides[0], start
        if in_eights:
            keys, totals = v.load(_STEPS, (0,), 8) + start, v.splat(np.uint64(0), 8)
            for column in range(0, in_eights, 8):
                v.prefetch(first + column * size + 2048)
                totals = totals + _mixed_values(v.load_doubles(first + column * size, size, 8), keys)
                keys = keys + _STEPS[-1]
            for lane in range(8):
                total += v.lane(totals, lane)
        for column in range(in_eights, width):
            key = start + np.uint64(column + 1) * _GOLDEN
            at = first + column * strides[1]
            if size == 8:
                value = v.load_address(at, np.float64, 1)
            else:
                value = v.convert(v.load_address(at, np.float32, 1), np.float64)
            total += v.lane(_mixed_values(value, key), 0)
        hashes[row] = _mix(total)
