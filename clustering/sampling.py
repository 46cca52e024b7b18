"""Weighted samples that depend on a table's content alone, not on its order or its parts.

A distinct row is taken when its hash, read as a fraction, falls under its chance, and then counts for its
copies over that chance. So a sample is unbiased whatever the chances are. They are raised for rows with many
copies, and for rows that an `emphasis` picks out, which would otherwise be all in or all out by luck.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats, Hashes, row_hashes
from ..engine.sums import Sums
from .datasets import Block, Dataset

SAMPLE_ROWS = 32_768

_SAMPLE_VALUES = 2**22
_BUCKETS = 2**16
_TABLES = 3
_PIECE_ROWS = 2**16

_Drawn = tuple[Floats, Floats, Floats, NDArray[np.intp]]
"""Distinct rows, with the weight, the chance and the number of copies of each."""


@dataclass(frozen=True, eq=False)
class Sample:
    values: Floats
    """Distinct rows, in a shuffled order that their content decides."""
    weights: Floats
    """How much of the table's weight each row stands for."""
    whole: bool
    """Whether every row of the table is here, at its own weight."""


class Sampler:
    """Counts a table in one pass, and then draws each sample in one more."""

    def __init__(self, blocks: Dataset[Block], seed: int) -> None:
        self.blocks, self._seed = blocks, seed
        self._even_samples: dict[int, Sample] = {}

    @cached_property
    def _census(self) -> "_Census":
        return self.blocks.reduce(partial(_Census.of, seed=self._seed))

    @property
    def rows(self) -> int:
        return self._census.rows

    def draw(self, size: int) -> Sample:
        """About `size` rows, or the whole table if it is no larger. Asking again costs no pass."""
        if (size := min(size, self.rows)) not in self._even_samples:
            self._even_samples[size] = self.draw_with(size, None)
        return self._even_samples[size]

    def draw_with(self, size: int, emphasis: Callable[[Block], Floats] | None) -> Sample:
        """`emphasis` multiplies each row's chance, and should average about 1."""
        census = self._census
        rate = np.inf if census.rows <= size else size / census.total_weight()
        repeats = None if census.rows <= size else census.repeats()
        draw = partial(_draw, seed=self._seed, rate=rate, repeats=repeats, emphasis=emphasis)
        values, weights, chances, copies = map(
            np.concatenate, zip(*self.blocks.reduce(partial(_in_pieces, draw)), strict=True)
        )
        # Equal rows from different blocks are counted together before any rounding.
        _, first, inverse = np.unique(_identities(values, weights, self._seed), return_index=True, return_inverse=True)
        shares = np.bincount(inverse, copies) * weights[first] / chances[first]
        whole = copies.sum() == census.rows and (chances == 1).all()
        values = values[first]
        return Sample(*merge_repeats(values, shares, self._seed), bool(whole))


def usual_size(width: int) -> int:
    """The rows of a sample that has `width` values to a row."""
    return max(min(SAMPLE_ROWS, _SAMPLE_VALUES // width), SAMPLE_ROWS // 8)


def merge_repeats(values: Floats, weights: Floats, seed: int) -> tuple[Floats, Floats]:
    """The distinct rows in hash order, each with the weight of all its copies."""
    _, first, inverse = np.unique(row_hashes(values, seed + 1), return_index=True, return_inverse=True)
    distinct = values if np.array_equal(first, np.arange(len(values))) else values[first]
    return np.ascontiguousarray(distinct), np.bincount(inverse, weights).astype(np.float64)


def weighted_quantile(column: Floats, weights: Floats, share: float) -> float:
    """The quantile of the values present, each repeated by its weight, interpolated as `np.quantile` does."""
    order = np.argsort(column, kind="stable")[: np.count_nonzero(~np.isnan(column))]
    if not len(order):
        return np.nan
    values, weights = column[order], weights[order]
    ends = np.cumsum(weights / min(weights.min(), 1.0))
    rank = share * (ends[-1] - 1)
    neighbors = np.searchsorted(ends, np.floor(rank) + np.arange(2), side="right")
    return float(np.quantile(values[np.minimum(neighbors, len(values) - 1)], rank % 1))


@dataclass(frozen=True, eq=False)
class _Census:
    rows: int
    weight: Sums | None
    buckets: NDArray[np.intp]
    """A count-min sketch of the rows, with shape (_TABLES, _BUCKETS)."""

    @classmethod
    def of(cls, block: Block, seed: int) -> "_Census":
        keys = _bucket_keys(_identities(block.values, block.weights, seed))
        weight = None if block.weights is None else Sums.of(block.weights[:, None])
        return cls(
            len(block.values) if block.weights is None else int(np.count_nonzero(block.weights)),
            weight,
            np.array([np.bincount(key, minlength=_BUCKETS) for key in keys]),
        )

    def __add__(self, other: "_Census") -> "_Census":
        weight = self.weight + other.weight if self.weight and other.weight else None
        return _Census(self.rows + other.rows, weight, self.buckets + other.buckets)

    def total_weight(self) -> float:
        return float(self.weight.total()[0, 0]) if self.weight else self.rows

    def repeats(self) -> Floats | None:
        """Per bucket, about how many copies its commonest row has. None if no row stands out from the noise."""
        usual = np.median(self.buckets[0])
        heavy = self.buckets > usual + 6 * np.sqrt(usual + 1)
        return np.where(heavy, self.buckets - usual, 1.0) if heavy.any(axis=1).all() else None


def _in_pieces(draw: Callable[[Block], _Drawn], block: Block) -> list[_Drawn]:
    return [draw(block.cut(slice(start, start + _PIECE_ROWS))) for start in range(0, len(block.values), _PIECE_ROWS)]


def _draw(
    block: Block, seed: int, rate: float, repeats: Floats | None, emphasis: Callable[[Block], Floats] | None
) -> _Drawn:
    hashes = _identities(block.values, block.weights, seed)
    chances = np.full(len(hashes), rate) if block.weights is None else _scaled(block.weights, rate)
    if repeats is not None:
        chances *= np.minimum.reduce([table[key] for table, key in zip(repeats, _bucket_keys(hashes), strict=True)])
    if emphasis is not None:
        chances = _scaled(chances, emphasis(block))
    taken = np.flatnonzero((hashes >> np.uint64(11)).view(np.int64) * 2.0**-53 < chances)
    _, first, copies = np.unique(hashes[taken], return_index=True, return_counts=True)
    taken = taken[first]
    weights = np.ones(len(taken)) if block.weights is None else block.weights[taken]
    return block.values[taken], weights, np.minimum(chances[taken], 1), copies


def _scaled(chances: Floats, factors: Floats | float) -> Floats:
    """A chance of 0 stays 0, even by an infinite factor."""
    return np.multiply(chances, factors, out=np.zeros(len(chances)), where=chances > 0)


def _identities(values: Floats, weights: Floats | None, seed: int) -> Hashes:
    hashes = row_hashes(values, seed)
    if weights is not None:  # A weight of 1 adds nothing, so it is the same as no weight.
        hashes += row_hashes(weights[:, None], ~seed) - row_hashes(np.ones((1, 1)), ~seed)
    return hashes


def _bucket_keys(hashes: Hashes) -> NDArray[np.uint16]:
    return hashes.astype("<u8", copy=False).view("<u2").reshape(-1, 4).T[:_TABLES]
