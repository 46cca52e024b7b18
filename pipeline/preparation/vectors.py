"""Which columns of lists are vectors, and the little that must be measured of one that stays as it is."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...clustering.datasets import Block, Dataset
from ...engine import Floats
from ...engine.sums import Sums
from ...tables import LONGEST_VECTOR, NO_VECTOR, element_type, matrix_type, vector_lengths, vector_matrix, written_lists

_USUAL_SHARE = 0.9
_EMBEDDING_LENGTH, _FEW_LENGTHS = 8, 3


@dataclass(frozen=True)
class Lists:
    """The profile of a column that holds lists of numbers."""

    lengths: Counter[int]
    """How many rows have each, gaps aside."""
    floats: bool
    element_bytes: int
    """In a block."""
    only: frozenset[bytes] | None
    """The one list that all those rows hold, or None if they differ."""
    written: bool = False
    """Whether they are text. One stray value makes text of a whole column in JSON Lines, or of Python objects."""

    @classmethod
    def among(cls, column: pl.Series) -> "Lists | None":
        """Those that are written as text in a column with no `element_type`, if there are any."""
        if (texts := written_lists(column)).is_empty():
            return None
        lengths = Counter((texts.str.count_matches(",", literal=True) + 1).to_list())
        return cls(lengths, bool(texts.str.contains(".", literal=True).any()), 8, None, written=True)

    @classmethod
    def of(cls, column: pl.Series) -> "Lists":
        lengths, inner = vector_lengths(column), element_type(column.dtype)
        present = np.flatnonzero(lengths != NO_VECTOR)
        found, counts = np.unique(lengths[present], return_counts=True)
        profile = cls(
            Counter(dict(zip(found.tolist(), counts.tolist(), strict=True))),
            inner is not None and inner.is_float(),
            np.dtype(matrix_type(column.dtype)).itemsize,
            None if len(found) else frozenset(),
        )
        if len(found) != 1 or not 0 < found[0] <= LONGEST_VECTOR:
            return profile
        for rows in (present[[0, -1]], present):  # Two rows nearly always settle it.
            matrix = vector_matrix(column.gather(rows), int(found[0]))[0]
            if not np.array_equal(matrix[:-1], matrix[1:], equal_nan=True):
                return profile
        return replace(profile, only=frozenset([(matrix[0].astype(np.float64) + 0.0).tobytes()]))

    def __add__(self, other: "Lists") -> "Lists":
        only = None if self.only is None or other.only is None else self.only | other.only
        return Lists(
            self.lengths + other.lengths,
            self.floats or other.floats,
            max(self.element_bytes, other.element_bytes),
            only if only is not None and len(only) < 2 else None,
            self.written and other.written,
        )

    @property
    def are_embeddings(self) -> bool:
        return self.floats and self.length >= _EMBEDDING_LENGTH

    @property
    def length(self) -> int:
        """The commonest above 0, or else 0."""
        return max((each for each in self.lengths if each > 0), key=lambda each: (self.lengths[each], each), default=0)

    def fault(self, rows: int) -> str | None:
        """Why they are no vectors to cluster unasked. A few of another length are errors, which binding will name."""
        present, usual = self.lengths.total(), self.lengths[self.length]
        nearly_all = usual >= _USUAL_SHARE * present or usual == present - 1 > 1
        # As when the rows of two embedding models are mixed.
        few_kinds = self.are_embeddings and len(self.lengths) <= _FEW_LENGTHS
        if not (nearly_all or few_kinds):
            return "lists of different lengths"
        if self.length == 1:
            return "lists of one number"
        return "lists that most rows lack" if 2 * present < rows else None


def element_means(blocks: Dataset[Block]) -> tuple[Floats, float]:
    """The mean of the values present in each input, or else 0, and the largest size of any value.

    They cost a fraction of what the moments do.
    """
    sums = blocks.reduce(_ElementSums.of)
    weights = sums.values.weight()[0] - sums.gaps.total()[0]
    return np.divide(sums.values.total()[0], weights, out=np.zeros(len(weights)), where=weights > 0), sums.size


@dataclass(frozen=True)
class _ElementSums:
    values: Sums
    gaps: Sums
    size: float

    @classmethod
    def of(cls, block: Block) -> "_ElementSums":
        values, weights = block.values, block.weights
        gaps = np.isnan(values)
        rows = np.flatnonzero(gaps.any(axis=1)) if gaps.any() else np.empty(0, np.intp)
        return cls(
            Sums.of(np.where(gaps, 0.0, values) if rows.size else values, weights=weights),
            Sums.of(gaps[rows].astype(np.float64), weights=None if weights is None else weights[rows]),
            float(max(np.fmax.reduce(values, None, initial=0.0), -np.fmin.reduce(values, None, initial=0.0))),
        )

    def __add__(self, other: "_ElementSums") -> "_ElementSums":
        return _ElementSums(self.values + other.values, self.gaps + other.gaps, max(self.size, other.size))
