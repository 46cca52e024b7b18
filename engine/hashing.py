"""Seeded hashes of row content, which stand in for random numbers wherever row order must not matter."""

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner, kernel
from .definition import Floats

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # SplitMix64's multipliers.
_HALF = np.uint64(32)


def row_hashes(values: Floats, seed: int) -> Hashes:
    """One hash per row. All NaNs hash alike, and so do both zeros."""
    values = np.asarray(values, np.float64)
    hashes = np.empty(len(values), np.uint64)
    _hash_rows(values.ctypes.data, values.strides, values.shape[1], np.uint64(seed % 2**64), hashes)
    return hashes


@inner
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> _HALF)) * _FIRST
    bits = (bits ^ (bits >> _HALF)) * _SECOND
    return bits ^ (bits >> _HALF)


@kernel
def _hash_rows(address: int, strides: tuple[int, int], width: int, seed: np.uint64, hashes: Hashes) -> None:
    start = _mix(seed + _GOLDEN)
    for row in range(len(hashes)):
        total = key = start
        for column in range(width):
            value = v.load_address(address + row * strides[0] + column * strides[1], np.float64, 1)
            key += _GOLDEN
            total += _mix(v.lane(v.reinterpret(v.where(value != value, np.nan, value + 0.0), np.uint64), 0) + key)
        hashes[row] = _mix(total)
