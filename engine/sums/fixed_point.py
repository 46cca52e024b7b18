"""A table of sums, each held exactly in as many 40-bit places as its terms span."""

import math
import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..definition import LARGEST, Floats
from . import kernels
from .kernels import LOWEST_EXPONENT, PLACE_BITS, Groups

NO_GROUPS = np.empty(0, np.int32)
MOST_TERMS = 2**21
"""Two sums of this many digits can be added in int64 without a carry."""


@dataclass(frozen=True, eq=False)
class FixedPoint:
    digits: NDArray[np.int64]
    """Shape (groups, places, width padded to 8)."""
    first: int
    """The lowest place."""
    width: int
    terms: int
    """At most this many digits were added into any one."""

    @classmethod
    def of(
        cls, values: Floats, groups: Groups, count: int, former: Groups = NO_GROUPS, onto: "FixedPoint | None" = None
    ) -> "FixedPoint":
        """The column sums by group, less those by any `former` groups, for up to `MOST_TERMS` rows.

        With `onto`, they are added to that table, which is used up. That saves making and adding a large one.
        """
        values = np.ascontiguousarray(values, np.float64)
        width, address = values.shape[1], values.ctypes.data
        smallest, largest = kernels.magnitudes(address, values.size, 8)
        if largest > LARGEST * LARGEST:
            raise OverflowError(f"cannot sum a value of size {largest:g}")
        if largest == 0:
            return onto or cls(np.zeros((count, 0, -(-width // 8) * 8), np.int64), 0, width, 0)
        first, end = _place(math.frexp(smallest)[1] - 53), _place(math.frexp(largest)[1] - 1) + 1
        if not (onto and onto.terms):
            onto = cls(np.zeros((count, end - first, -(-width // 8) * 8), np.int64), first, width, 0)
        onto = onto._spanning(first, end)
        kernels.accumulate(address, width, groups, former, onto.first, first, end, onto.digits)
        return replace(onto, terms=onto.terms + len(values))._within_limit()

    def __add__(self, other: "FixedPoint") -> "FixedPoint":
        if not (self.terms and other.terms):
            return self if self.terms else other
        left, right = self._spanning(other.first, other._end), other._spanning(self.first, self._end)
        return replace(left, digits=left.digits + right.digits, terms=self.terms + other.terms)._within_limit()

    def pooled(self) -> "FixedPoint":
        """All groups as one. A few are carried at a time, since that copies them."""
        parts = (replace(self, digits=self.digits[start : start + 64]) for start in range(0, len(self.digits), 64))
        sums = (part._carried().digits.sum(axis=0, keepdims=True) for part in parts)
        return reduce(operator.add, (FixedPoint(digits, self.first, self.width, 64) for digits in sums))

    def over(self, divisors: Floats | float = 1.0) -> Floats:
        """Each sum divided and then rounded, with shape (groups, width)."""
        quotients = np.empty((len(self.digits), self.width))
        kernels.divide(self.digits, self.first, np.full(quotients.shape, divisors, np.float64), quotients)
        return quotients

    def integers(self) -> tuple[NDArray[Any], int]:
        """The sums as Python integers, and the power of two that is their unit."""
        total = np.zeros((len(self.digits), self.width), object)
        for place in range(self.digits.shape[1]):
            total += self.digits[:, place, : self.width].astype(object) << (PLACE_BITS * place)
        return total, LOWEST_EXPONENT + PLACE_BITS * self.first

    @property
    def _end(self) -> int:
        return self.first + self.digits.shape[1]

    def _spanning(self, first: int, end: int) -> "FixedPoint":
        """With at least the places from `first` up to `end`."""
        below, above = max(self.first - first, 0), max(end - self._end, 0)
        if not (below or above):
            return self
        digits = np.zeros((len(self.digits), below + self.digits.shape[1] + above, self.digits.shape[2]), np.int64)
        digits[:, below : below + self.digits.shape[1]] = self.digits
        return FixedPoint(digits, self.first - below, self.width, self.terms)

    def _within_limit(self) -> "FixedPoint":
        return self if self.terms <= MOST_TERMS else self._carried()

    def _carried(self) -> "FixedPoint":
        carries = (self.digits + 2 ** (PLACE_BITS - 1)) >> PLACE_BITS
        digits = np.pad(self.digits - (carries << PLACE_BITS), ((0, 0), (0, 1), (0, 0)))
        digits[:, 1:] += carries
        digits = digits if digits[:, -1].any() else digits[:, :-1].copy()
        return FixedPoint(digits, self.first, self.width, 1)


def largest_size(values: NDArray[Any]) -> float:
    """The largest absolute value, or infinity if any is NaN."""
    flat = np.ravel(values if values.dtype == np.float32 else np.asarray(values, np.float64), "K")
    return kernels.magnitudes(flat.ctypes.data, flat.size, flat.itemsize)[1]


def _place(exponent: int) -> int:
    return max(exponent - LOWEST_EXPONENT, 0) // PLACE_BITS
