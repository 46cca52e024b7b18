"""Kernels for fixed-point sums. Place p holds multiples of 2 ** (LOWEST_EXPONENT + PLACE_BITS * p)."""

import math

import numpy as np
from numpy.typing import NDArray

from .. import vectors as v
from ..compiling import kernel
from ..definition import Floats

Groups = NDArray[np.int32]

PLACE_BITS = 40
LOWEST_EXPONENT = -1074

_UNITS = np.ldexp(1.0, np.arange(LOWEST_EXPONENT, 1024, PLACE_BITS))
# Adding one of these rounds a value to its place's unit, and leaves the digit in the low bits.
_ROUNDERS = _UNITS[:-1] * (1.5 * 2.0**52)


@kernel
def magnitudes(address: int, count: int, size: int) -> tuple[float, float]:
    """The smallest size above zero and the largest, among `count` floats of `size` bytes. NaN counts as infinite."""
    low, high = v.splat(math.inf, 8), v.splat(0.0, 8)
    for start in range(0, count, 8):
        v.prefetch(address + size * start + 2048)
        value = v.smaller(v.absolute(v.load_doubles(address + size * start, size, min(count - start, 8))), math.inf)
        low = v.smaller(low, v.where(value == 0.0, math.inf, value))
        high = v.larger(high, value)
    return v.smallest_lane(low), -v.smallest_lane(high * -1.0)


@kernel
def accumulate(
    address: int,
    width: int,
    groups: Groups,
    former: Groups,
    lowest: int,
    first: int,
    end: int,
    digits: NDArray[np.int64],
) -> None:
    """Add each row of a C-ordered array to its group's digits, of shape (groups, places, width padded to 8).

    The digits start at the place `lowest`, and the values lie in those from `first` up to `end`.
    Unless `former` is empty, also take it from the group named there.
    """
    for row in range(len(groups)):
        group = groups[row]
        for column in range(0, width, 8):
            rest = v.load_first(address + 8 * (row * width + column), np.float64, width - column)
            for place in range(end - lowest - 1, first - lowest - 1, -1):
                rounder = v.splat(_ROUNDERS[lowest + place], 8)
                rounded = rest + rounder
                rest = rest - (rounded - rounder)
                digit = v.reinterpret(rounded, np.int64) - v.reinterpret(rounder, np.int64)
                v.store(digits, (group, place, column), v.load(digits, (group, place, column), 8) + digit)
                if len(former):
                    v.store(
                        digits, (former[row], place, column), v.load(digits, (former[row], place, column), 8) - digit
                    )


@kernel
def divide(digits: NDArray[np.int64], first: int, divisors: Floats, quotients: Floats) -> None:
    """Round each sum over its divisor. Digits are carried first, so the result depends on the value alone."""
    places = digits.shape[1]
    for group in range(quotients.shape[0]):
        for column in range(quotients.shape[1]):
            carry, high, low = 0, 0.0, 0.0
            for place in range(min(places + 1, len(_UNITS) - first)):
                digit = carry + (digits[group, place, column] if place < places else 0)
                carry = (digit + (1 << (PLACE_BITS - 1))) >> PLACE_BITS
                part = (digit - (carry << PLACE_BITS)) * _UNITS[first + place]
                total = part + high  # A digit that is not zero outweighs all below it, so this error term is exact.
                low += high - (total - part) if part else 0.0
                high = total
            divisor = divisors[group, column]
            quotient = high / divisor
            remainder = (high - quotient * divisor) - v.product_error(quotient, divisor) + low
            quotients[group, column] = quotient + remainder / divisor


@kernel
def split_products(left: Floats, right: Floats, rounded: Floats, errors: Floats) -> None:
    """Each product as two doubles that add up to it exactly."""
    for index in range(len(left)):
        rounded[index] = left[index] * right[index]
        errors[index] = v.product_error(left[index], right[index])


@kernel
def split_gaps(address: int, strides: tuple[int, int], filled: Floats, present: Floats) -> None:
    """Copy an array of any order with 0 for NaN, and mark the other values with 1."""
    for row in range(filled.shape[0]):
        for column in range(filled.shape[1]):
            value = v.lane(v.load_address(address + row * strides[0] + column * strides[1], np.float64, 1), 0)
            filled[row, column] = value if value == value else 0.0
            present[row, column] = 1.0 if value == value else 0.0


@kernel
def count_rows(groups: Groups, former: Groups, sizes: NDArray[np.int64]) -> None:
    """`np.bincount` of `groups` less that of `former`, without its copies and without the GIL."""
    for group in groups:
        sizes[group] += 1
    for group in former:
        sizes[group] -= 1
