"""Totals, means and variances by group, from exact sums."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..definition import Floats
from ..tiles import ROWS
from . import kernels
from .fixed_point import MOST_TERMS, NO_GROUPS, FixedPoint
from .kernels import Groups

_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Sums:
    """Weighted column sums for each group of rows. Each product with a weight is rounded, and no sum is."""

    totals: FixedPoint
    weights: Any
    """A FixedPoint, or an array of row counts if rows have no weights."""

    @classmethod
    def of(
        cls,
        values: Floats,
        groups: Groups | None = None,
        count: int = 1,
        weights: Floats | None = None,
        former: Groups = NO_GROUPS,
        onto: "Sums | None" = None,
    ) -> "Sums":
        """`values` has shape (rows, columns), and `groups` numbers each row from 0 to `count` - 1.

        With `former`, this is the change in the sums as the rows move from those groups.
        With `onto`, it is added to those sums, which are used up.
        """
        groups = _checked(groups, len(values), count)
        former = _checked(former, len(values), count) if len(former) else former

        totals = onto and onto.totals
        sizes: Any = onto and onto.weights
        for cut in chunks(len(values), values.shape[1]):
            column = None if weights is None else weights[cut, None]
            terms = values[cut] if column is None else values[cut] * column
            totals = FixedPoint.of(terms, groups[cut], count, former[cut], totals)
            if column is None:
                sizes = np.zeros(count, np.int64) if sizes is None else sizes
                kernels.count_rows(groups[cut], former[cut], sizes)
            else:
                sizes = FixedPoint.of(column, groups[cut], count, former[cut], sizes)
        assert totals is not None
        return cls(totals, sizes)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.weights + other.weights)

    def weight(self) -> Floats:
        """Shape (groups,)."""
        return self.weights.over()[:, 0] if isinstance(self.weights, FixedPoint) else self.weights.astype(np.float64)

    def total(self) -> Floats:
        return self.totals.over()

    def mean(self) -> Floats:
        """NaN for an empty group."""
        return self.totals.over(self.weight()[:, None])


@dataclass(frozen=True, eq=False)
class Moments:
    """The weight, mean and variance of the values present, each with shape (groups, columns)."""

    weights: FixedPoint
    totals: FixedPoint
    squares: FixedPoint

    @classmethod
    def of(
        cls, values: Floats, groups: Groups | None = None, count: int = 1, weights: Floats | None = None
    ) -> "Moments":
        """As `Sums.of`, but NaN is skipped, and products are exact too."""

        groups = _checked(groups, len(values), count)

        def of_chunk(cut: slice) -> Moments:
            def summed(terms: list[Floats]) -> FixedPoint:
                return reduce(operator.add, (FixedPoint.of(term, groups[cut], count) for term in terms))

            filled, present = np.empty(values[cut].shape), np.empty(values[cut].shape)
            kernels.split_gaps(values[cut].ctypes.data, values.strides, filled, present)
            if weights is not None:
                present *= weights[cut, None]
            totals = [filled] if weights is None else _exact_products([present], filled)
            return cls(summed([present]), summed(totals), summed(_exact_products(totals, filled)))

        values = np.asarray(values, np.float64)
        return reduce(operator.add, map(of_chunk, chunks(len(values), 4 * values.shape[1], count)))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.weights + other.weights, self.totals + other.totals, self.squares + other.squares)

    def pooled(self) -> "Moments":
        """All groups as one."""
        return Moments(self.weights.pooled(), self.totals.pooled(), self.squares.pooled())

    def weight(self) -> Floats:
        return self.weights.over()

    def mean(self) -> Floats:
        """NaN where no value is present."""
        return self.totals.over(self.weight())

    def variance(self) -> Floats:
        """About the mean, divided by the weight. In whole numbers, (W Σx² - (Σx)²) / W² cannot cancel away."""
        (weight, weight_unit), (total, total_unit), (square, square_unit) = (
            each.integers() for each in (self.weights, self.totals, self.squares)
        )
        unit = min(weight_unit + square_unit, 2 * total_unit, 2 * weight_unit)
        spread = ((weight * square) << (weight_unit + square_unit - unit)) - ((total**2) << (2 * total_unit - unit))
        empty = weight == 0
        variance = np.maximum(spread, 0) / np.where(empty, 1, (weight**2) << (2 * weight_unit - unit))
        return np.where(empty, np.nan, variance.astype(np.float64))


def _exact_products(terms: list[Floats], factor: Floats) -> list[Floats]:
    products = np.empty((len(terms), 2, factor.size))
    for term, (rounded, errors) in zip(terms, products, strict=True):
        kernels.split_products(term.ravel(), factor.ravel(), rounded, errors)
    return list(products.reshape(2 * len(terms), *factor.shape))


def chunks(rows: int, width: int, count: int = 0) -> list[slice]:
    """At least one, in whole tiles. They stay in the cache, yet are large beside any `count` sums that each makes."""
    step = min(-(-max(_CHUNK_VALUES // max(width, 1), 32 * count, 1) // ROWS) * ROWS, MOST_TERMS)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


def _checked(groups: Groups | None, rows: int, count: int) -> Groups:
    groups = np.zeros(rows, np.int32) if groups is None else np.require(groups, np.int32, ["C", "W"])
    if len(groups) != rows or groups.view(np.uint32).max(initial=0) >= count:
        raise ValueError(f"expected a group from 0 to {count - 1} for each of {rows} rows")
    return groups
