"""Weighted samples that depend on a table's content alone, not on its order or its parts.

A distinct row is taken when its hash, read as a fraction, falls under its chance, and then counts for its
copies over that chance. So a sample is unbiased whatever the chances are. They are raised for rows with many
copies, and for rows that an `emphasis` picks out, which would otherwise be all in or all out by luck.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats, Hashes, row_hashes
from ..engine.sums import Sums
from .datasets import Block, Dataset, MemoryDataset, Total, fits_in_memory

SAMPLE_ROWS = 32_768

_SAMPLE_VALUES = 2**22
_BUCKETS = 2**16
_TABLES = 3
_PIECE_ROWS = 2**16

_LEAST_HASHED_WIDTH = 16
_SHUFFLE = np.uint64(0x9E3779B97F4A7C15)

Piece = TypeVar("Piece")
Emphasis = Callable[[Block], Floats]
"""Multiplies each row's chance, and should average about 1."""
Keeper = Callable[[Floats, NDArray[np.intp]], Piece]
"""From some values and the rows that were drawn among them, makes what is kept of those."""


@dataclass(frozen=True, eq=False)
class Sample:
    values: Floats
    """Distinct rows, in a shuffled order that their content decides."""
    weights: Floats
    """How much of the table's weight each row stands for."""
    whole: bool
    """Whether every row of the table is here, at its own weight."""


@dataclass(frozen=True, eq=False)
class Drawn(Generic[Piece]):
    pieces: Sequence[Piece]
    picked: NDArray[np.intp]
    """Where the sample's rows are among those of all the pieces, in an order that their content decides."""
    weights: Floats
    whole: bool


class Sampler:
    """Counts a table in one pass, and then draws each sample in one more."""

    def __init__(self, blocks: Dataset[Block], seed: int) -> None:
        self.blocks, self._seed = blocks, seed
        self._even_samples: dict[int, Sample] = {}

    @cached_property
    def _census(self) -> "_Census":
        return self._reduce(_Census.of)

    @property
    def rows(self) -> int:
        return self._census.rows

    def draw(self, size: int) -> Sample:
        """About `size` rows, or the whole table if it is no larger. Asking again costs no pass."""
        if (size := min(size, self.rows)) not in self._even_samples:
            self._even_samples[size] = self.draw_with(size, None)
        return self._even_samples[size]

    def draw_with(self, size: int, emphasis: Emphasis | None) -> Sample:
        drawn = self._drawn(size, emphasis, operator.getitem)[0]
        values, weights = merge_repeats(np.concatenate(drawn.pieces)[drawn.picked], drawn.weights, self._seed)
        return Sample(values.astype(np.float64, copy=False), weights, drawn.whole)

    def draw_as(self, size: int, emphasis: Emphasis | None, keep: Keeper[Piece]) -> Drawn[Piece]:
        """Distinct rows in a shuffled order, for a sample that is too large to be copied."""
        drawn, value_hashes = self._drawn(size, emphasis, keep)
        first, inverse = _distinct(value_hashes * _SHUFFLE)
        return replace(drawn, picked=drawn.picked[first], weights=np.bincount(inverse, drawn.weights))

    def _drawn(self, size: int, emphasis: Emphasis | None, keep: Keeper[Piece]) -> tuple[Drawn[Piece], Hashes]:
        """Rows that differ in their values or their weight, and the hashes of their values alone."""
        census = self._census
        rate = np.inf if census.rows <= size else size / census.total_weight()
        repeats = None if census.rows <= size else census.repeats()
        draw = partial(_draw, rate=rate, repeats=repeats, emphasis=emphasis, keep=keep)
        pieces, *figures = zip(*self._reduce(partial(_in_pieces, draw)), strict=True)
        identities, weights, chances, copies = map(np.concatenate, figures)
        # Equal rows from different blocks are counted together before any rounding.
        first, inverse = _distinct(identities)
        shares = np.bincount(inverse, copies) * weights[first] / chances[first]
        whole = bool(copies.sum() == census.rows and (chances == 1).all())
        return Drawn(pieces, first, shares, whole), identities[first] - _weight_hashes(weights[first], self._seed)

    def _reduce(self, job: Callable[[Block, Hashes], Total]) -> Total:
        """A pass over each block with its rows' identities."""
        if self._hashed is not None:
            return self._hashed.reduce(lambda part: job(*part))
        return self.blocks.reduce(partial(_with_identities, job, self._seed))

    @cached_property
    def _hashed(self) -> MemoryDataset[tuple[Block, Hashes]] | None:
        """Wide rows in memory are hashed only once."""
        blocks = self.blocks
        if not (fits_in_memory(blocks, 8) and blocks.parts[0].values.shape[1] >= _LEAST_HASHED_WIDTH):
            return None
        return MemoryDataset(blocks.map(partial(_with_identities, lambda *part: part, self._seed)), blocks.threads)


def usual_size(width: int) -> int:
    """The rows of a sample that has `width` values to a row."""
    return max(min(SAMPLE_ROWS, _SAMPLE_VALUES // width), SAMPLE_ROWS // 8)


def merge_repeats(values: Floats, weights: Floats, seed: int) -> tuple[Floats, Floats]:
    """The distinct rows in hash order, each with the weight of all its copies."""
    first, inverse = _distinct(row_hashes(values, seed + 1))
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
    def of(cls, block: Block, identities: Hashes) -> "_Census":
        keys = _bucket_keys(identities)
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


def _in_pieces(draw: Callable[[Block, Hashes], Any], block: Block, hashes: Hashes) -> list[Any]:
    cuts = (slice(start, start + _PIECE_ROWS) for start in range(0, len(hashes), _PIECE_ROWS))
    return [draw(block.cut(cut), hashes[cut]) for cut in cuts]


def _draw(
    block: Block, hashes: Hashes, rate: float, repeats: Floats | None, emphasis: Emphasis | None, keep: Keeper[Piece]
) -> tuple[Piece, Hashes, Floats, Floats, NDArray[np.intp]]:
    """What is kept of the distinct rows drawn, and the identity, weight, chance and number of copies of each."""
    chances = np.full(len(hashes), rate) if block.weights is None else _scaled(block.weights, rate)
    if repeats is not None:
        chances *= np.minimum.reduce([table[key] for table, key in zip(repeats, _bucket_keys(hashes), strict=True)])
    if emphasis is not None:
        chances = _scaled(chances, emphasis(block))
    taken = np.flatnonzero((hashes >> np.uint64(11)).view(np.int64) * 2.0**-53 < chances)
    first, inverse = _distinct(hashes[taken])
    copies = np.bincount(first[inverse], minlength=len(taken))
    taken, copies = taken[copies > 0], copies[copies > 0]
    weights = np.ones(len(taken)) if block.weights is None else block.weights[taken]
    return keep(block.values, taken), hashes[taken], weights, np.minimum(chances[taken], 1), copies


def _scaled(chances: Floats, factors: Floats | float) -> Floats:
    """A chance of 0 stays 0, even by an infinite factor."""
    return np.multiply(chances, factors, out=np.zeros(len(chances)), where=chances > 0)


def _distinct(hashes: Hashes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One place of each hash, in their order, and the rank of each. `np.unique` sorts stably, which is far slower."""
    order = np.argsort(hashes)
    ordered, starts, ranks = hashes[order], np.ones(len(hashes), bool), np.empty(len(hashes), np.intp)
    starts[1:] = ordered[1:] != ordered[:-1]
    ranks[order] = np.cumsum(starts) - 1
    return order[starts], ranks


def _with_identities(job: Callable[[Block, Hashes], Any], seed: int, block: Block) -> Any:
    hashes = row_hashes(block.values, seed)
    return job(block, hashes if block.weights is None else hashes + _weight_hashes(block.weights, seed))


def _weight_hashes(weights: Floats, seed: int) -> Hashes:
    """A weight of 1 gives 0, so it is the same as no weight."""
    return row_hashes(weights[:, None], ~seed) - row_hashes(np.ones((1, 1)), ~seed)


def _bucket_keys(hashes: Hashes) -> NDArray[np.uint16]:
    return hashes.astype("<u8", copy=False).view("<u2").reshape(-1, 4).T[:_TABLES]
