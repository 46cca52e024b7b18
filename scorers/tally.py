"""What was seen while scoring, in a form that adds up and stays small however many rows there are."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import BAD_ROW, Floats
from ..model import UNSEEN, ColumnBaseline, Model, TextInput, column_of, column_spans
from ..tables import texts_at
from .binding import Bound
from .problems import NO_ROWS, Rows, shortened

KEPT_UNSEEN = 20
"""How many of a column's unseen values are remembered."""

_LARGEST_DEVIATION = 1e100
_CACHED_VALUES = 2**16

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class TextTally:
    codes: Counts
    """Rows for each spelling in the input's vocabulary."""
    unseen: int
    tidied: int
    unseen_values: Counter[str]
    """The commonest. Rare ones are dropped along the way, so the counts are lower bounds."""

    def __add__(self, other: Self) -> "TextTally":
        values = sorted((self.unseen_values + other.unseen_values).items(), key=lambda item: (-item[1], item[0]))
        kept = Counter(dict(values[:KEPT_UNSEEN]))
        return TextTally(self.codes + other.codes, self.unseen + other.unseen, self.tidied + other.tidied, kept)


@dataclass(frozen=True)
class ScoringTally:
    """The figures for inputs cover the rows that were given a cluster."""

    sizes: Counts
    """Rows in each cluster, in the order of the centers."""
    bad: int
    far: int
    valueless: int
    """Rows that were given a cluster with no value in any input."""
    gaps: Counts
    """In the order of the model's columns. For a vector, the rows that lack any of it."""
    capped: Counts
    """By input, the values past a cap of the model's, which the distance no longer tells apart."""
    deviations: Floats
    """Shape (inputs, 2). For a number, the sum of its deviations from the training mean, and of their squares.

    They are in units of `deviation_unit`, so that the squares of very large or small values stay in range.
    A vector has those of its Euclidean length, in the place of its first element.
    """
    texts: dict[str, TextTally]

    @property
    def scored(self) -> int:
        return int(self.sizes.sum())

    @property
    def rows(self) -> int:
        return self.scored + self.bad

    @classmethod
    def empty(cls, model: Model) -> Self:
        return cls.of(model, Bound([np.empty(0)] * len(model.inputs)), np.empty(0, np.int32), 0)

    @classmethod
    def of(cls, model: Model, bound: Bound, positions: NDArray[np.int32], far: int) -> Self:
        """`bound` must list gaps and unseen values of scored rows only."""
        sizes = np.bincount(positions - BAD_ROW, minlength=model.k + 1)[1:]
        bad = np.flatnonzero(positions == BAD_ROW)
        gaps = np.array([len(bound.gaps.get(name, ())) for name in model.column_names])
        texts = {
            column.name: _text_tally(column, bound, index, bad)
            for index, column in enumerate(model.inputs)
            if isinstance(column, TextInput)
        }
        empty = _count_empty(model, bound) if gaps.all() else 0
        return cls(sizes, len(bad), far, empty, gaps, _capped(model, bound, bad), _deviations(model, bound, bad), texts)

    def __add__(self, other: Self) -> "ScoringTally":
        return ScoringTally(
            self.sizes + other.sizes,
            self.bad + other.bad,
            self.far + other.far,
            self.valueless + other.valueless,
            self.gaps + other.gaps,
            self.capped + other.capped,
            self.deviations + other.deviations,
            {name: mine + other.texts[name] for name, mine in self.texts.items()},
        )


def deviation_unit(baseline: ColumnBaseline) -> float:
    return baseline.std or abs(baseline.mean or 1.0)


def _count_empty(model: Model, bound: Bound) -> int:
    rows = np.flatnonzero(np.bincount(np.concatenate([*bound.gaps.values()])) == len(model.column_names))
    for span in model.vectors.values():
        rows = rows[np.isnan(bound.vector(span)[rows]).all(axis=1)]
    return len(rows)


def _capped(model: Model, bound: Bound, bad: Rows) -> Counts:
    counts, limits = np.zeros(len(model.inputs), np.int64), model.training.limits if model.training else {}
    for index, (name, values) in enumerate(zip(model.input_names, bound.columns, strict=True)):
        if name in limits and (caps := limits[name].caps) != (-np.inf, np.inf):
            values = np.asarray(values, np.float64)
            outside = (values < caps[0]) | (values > caps[1])
            outside[bound.gaps.get(name, NO_ROWS)] = outside[bad] = False
            counts[index] = np.count_nonzero(outside)
    return counts


def _text_tally(column: TextInput, bound: Bound, index: int, bad: Rows) -> TextTally:
    codes = np.fmax(bound.columns[index], UNSEEN).astype(np.intp)
    codes[bound.gaps.get(column.name, NO_ROWS)] = codes[bad] = UNSEEN
    counts = np.bincount(codes - UNSEEN, minlength=len(column.vocabulary) + 1)[1:]
    unseen = bound.unseen.get(column.name, NO_ROWS)
    values = _commonest(texts_at(bound.sources[index], unseen)) if unseen.size else Counter[str]()
    return TextTally(counts, len(unseen), bound.tidied.get(column.name, 0), values)


def _commonest(texts: pl.Series) -> Counter[str]:
    counts = shortened(texts).alias("text").value_counts()
    return Counter(dict(counts.top_k(KEPT_UNSEEN, by=["count", "text"], reverse=[False, True]).iter_rows()))


def _deviations(model: Model, bound: Bound, bad: Rows) -> Floats:
    sums = np.zeros((len(model.inputs), 2))
    baselines = model.training.baselines if model.training else {}
    found = ((span.start, baselines.get(name)) for name, span in column_spans(model.inputs).items())
    columns = list(bound.columns)
    for span in model.vectors.values():
        matrix = bound.vector(span)
        with np.errstate(over="ignore"):
            columns[span.start] = np.sqrt(np.einsum("ij,ij->i", matrix, matrix, dtype=np.float64))
    means = [(index, each.mean, deviation_unit(each)) for index, each in found if each and each.mean is not None]
    # A wide table comes in batches of few rows, where a call for each column would cost more than the arithmetic.
    step = max(1, _CACHED_VALUES // max(1, len(bound.columns[0])))
    for start in range(0, len(means), step):
        indexes, centers, units = map(list, zip(*means[start : start + step], strict=True))
        block = np.array([columns[index] for index in indexes], np.float64)
        with np.errstate(over="ignore"):
            block -= np.array(centers)[:, None]
            block /= np.array(units)[:, None]
        block.clip(-_LARGEST_DEVIATION, _LARGEST_DEVIATION, out=block)
        block[:, bad] = 0.0
        for values, index in zip(block, indexes, strict=True):
            values[bound.gaps.get(column_of(model.inputs[index]), NO_ROWS)] = 0.0
        sums[indexes, 0] = block.sum(axis=1)
        sums[indexes, 1] = np.square(block, out=block).sum(axis=1)
    return sums
