"""The passes over all rows. Their partial results add up exactly, in any order."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from ...clustering import COSTLY_LABEL, Labels
from ...clustering.datasets import Block, Dataset, MemoryDataset, fits_in_memory
from ...engine import BAD_ROW, LARGEST, Assignment, Engine, Floats, lookup_table, root, row_hashes
from ...engine.sums import Moments, Sums
from ...model import DataError, Feature, Model, TextInput
from ...model.expressions import Lookup
from ...model.graph import missing_markers, prepared_values
from .moments import SlabMoments
from .outline import Outline
from .space import observed
from .states import CategoryStates, Ranges
from .vectors import VectorTallier, VectorTally

RESCUED_ROWS = 20
"""The pass keeps up to this many rows of each cluster that the sample has fewer of."""

_CHUNK_VALUES = 2**19
_LEAST_CHUNK_ROWS, _MOST_CHUNK_VALUES = 2048, 2**22
_COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class _Labeled(Block):
    assignment: Assignment = field(kw_only=True)

    def cut(self, rows: slice) -> "_Labeled":
        block, (positions, distances) = super().cut(rows), self.assignment
        return _Labeled(block.values, block.weights, assignment=Assignment(positions[rows], distances[rows]))


@dataclass(frozen=True)
class Rescued:
    """Of each cluster, the distinct rows with the lowest hashes."""

    values: Floats
    positions: NDArray[np.int32]
    hashes: NDArray[np.uint64]
    most: int

    @staticmethod
    def of(values: Floats, positions: NDArray[np.int32], hashes: NDArray[np.uint64], most: int) -> "Rescued":
        rows = np.unique(hashes, return_index=True)[1]
        rows = rows[np.argsort(positions[rows], kind="stable")]
        rows = rows[ranks(positions[rows]) < most]
        return Rescued(values[rows], positions[rows], hashes[rows], most)

    def __add__(self, other: "Rescued") -> "Rescued":
        return Rescued.of(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.hashes, other.hashes]),
            self.most,
        )


def ranks(groups: NDArray[np.int32]) -> NDArray[np.intp]:
    """Each item's place within its group, for sorted groups."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


@dataclass(frozen=True)
class Measured:
    numbers: SlabMoments
    distances: Moments

    @staticmethod
    def of(
        numbers: Floats, distances: Floats, positions: NDArray[np.int32], k: int, weights: Floats | None
    ) -> "Measured":
        return Measured(
            SlabMoments.of(numbers, positions, k, weights), Moments.of(distances[:, None], positions, k, weights)
        )

    def __add__(self, other: "Measured") -> "Measured":
        return Measured(self.numbers + other.numbers, self.distances + other.distances)


@dataclass(frozen=True)
class ClusterTally:
    """Every part is by cluster."""

    bad_rows: int
    sizes: NDArray[np.intp]
    sizes_with_weight: NDArray[np.intp]
    weighted: Measured
    unweighted: Measured
    features: SlabMoments
    """Of those that do not follow from the states, and then of the `unmixed` columns."""
    farthest: Floats
    state_rows: NDArray[np.intp]
    """Shape (the states of all columns, clusters)."""
    state_weights: Sums | None
    rescued: Rescued
    vectors: dict[str, VectorTally]

    def __add__(self, other: "ClusterTally") -> "ClusterTally":
        return ClusterTally(
            self.bad_rows + other.bad_rows,
            self.sizes + other.sizes,
            self.sizes_with_weight + other.sizes_with_weight,
            self.weighted + other.weighted,
            self.unweighted + other.unweighted,
            self.features + other.features,
            np.maximum(self.farthest, other.farthest),
            self.state_rows + other.state_rows,
            self.state_weights and other.state_weights and self.state_weights + other.state_weights,
            self.rescued + other.rescued,
            {name: each + other.vectors[name] for name, each in self.vectors.items()},
        )


class Tallier:
    """The job of the main pass. `columns` follow `outline.singles`.

    It rescues up to `rescued_rows` of each cluster that `scarce` marks.
    """

    def __init__(
        self,
        outline: Outline,
        engine: Engine,
        columns: list[Ranges | CategoryStates],
        scarce: NDArray[np.bool_],
        rescued_rows: int,
        seed: int,
    ) -> None:
        self.outline, self.model, self.columns = outline, (model := outline.model), columns
        self._scarce, self._rescued_rows, self._seed = scarce, rescued_rows, seed
        self.names = [model.input_names[place] for place in outline.singles]
        self.offsets: list[int] = np.cumsum([0, *(len(column.states) for column in columns)]).tolist()
        """Where each column's states start among those of all columns, and then their number."""
        self.by_state = dict(_features_by_state(outline, columns))
        """One-hot features need no matrix: their figures follow from the weights of their column's states."""
        self.computed = [place for place in outline.single_features if place not in self.by_state]
        self.vectors = {name: VectorTallier(outline, engine, name) for name in model.vectors}
        mixed = [name for at in outline.numbers if (name := model.input_names[at]) not in outline.own_features]
        prepared = prepared_values(model.steps, [each.expression for each in model.features]) if mixed else {}
        self.unmixed = {name: prepared[name] for name in mixed if name in prepared}
        """Columns that only feed mixtures, such as components, are measured as they stand just before those."""
        self._markers = missing_markers(model.steps)
        self._numbers = [at for at, column in enumerate(columns) if isinstance(column, Ranges)]
        self._engine = self._feature_engine = engine
        if self.unmixed or 0 < len(self.computed) < len(model.features):
            features = [*(model.features[place] for place in self.computed), *starmap(Feature, self.unmixed.items())]
            self._feature_engine = Engine(Model(model.inputs, features, np.zeros((1, len(features)))), threads=1)

    def labeled(self, blocks: Dataset[Block], known: Labels | None) -> Dataset[Block]:
        """The same rows, with the labels `known` from training, or else with labels for both passes where that pays."""
        if known and isinstance(blocks, MemoryDataset):
            found = (
                Assignment(each.positions, root(self.model, each.totals)) for each in known.of_blocks(blocks.parts)
            )
            pairs = zip(blocks.parts, found, strict=True)
            return replace(
                blocks, parts=[_Labeled(block.values, block.weights, assignment=own) for block, own in pairs]
            )
        if self._numbers and self.model.centers.size >= COSTLY_LABEL and fits_in_memory(blocks, row_bytes=12):
            return replace(blocks, parts=blocks.map(self._label))
        return blocks

    def __call__(self, block: Block) -> ClusterTally:
        return reduce(operator.add, map(self._tally, self._chunks(block)))

    def deviations(self, clusters: list[int], places: list[int], centers: Floats, block: Block) -> Sums:
        """The job of the second pass: how far each number is from its cluster's center, which the first one finds.

        It measures the inputs at `places` in `clusters`, and `centers` has those rows and columns.
        """
        turns = np.full(self.model.k + 1, BAD_ROW, np.int32)  # The last is for a bad row.
        turns[clusters] = range(len(clusters))
        return reduce(operator.add, (self._deviations(turns, places, centers, part) for part in self._chunks(block)))

    def _label(self, block: Block) -> _Labeled:
        if isinstance(block, _Labeled):
            return block
        return _Labeled(block.values, block.weights, assignment=self._engine.assign(block.values))

    def _chunks(self, block: Block) -> Iterator[Block]:
        step = max(_CHUNK_VALUES // max(len(self.computed), len(self.columns), 1), 32 * self.model.k)
        step = max(min(step, _MOST_CHUNK_VALUES // len(self.model.inputs)), _LEAST_CHUNK_ROWS)
        return (block.cut(slice(start, start + step)) for start in range(0, len(block.values), step))

    def _deviations(self, turns: NDArray[np.int32], places: list[int], centers: Floats, block: Block) -> Sums:
        positions = block.assignment.positions if isinstance(block, _Labeled) else self._engine.positions(block.values)
        positions, weights = turns.take(positions), block.weights
        values = observed(block.values, self.model, self._markers, places)
        if not (good := positions != BAD_ROW).all():
            values, positions, weights = values[good], positions[good], None if weights is None else weights[good]
        apart = centers.take(positions, axis=0)
        np.abs(np.subtract(values, apart, out=apart), out=apart)
        with size_errors():
            return Sums.of(np.fmax(apart, 0.0, out=apart), positions, len(centers), weights)  # A gap adds 0.

    def _tally(self, block: Block) -> ClusterTally:
        k, values, weights = self.model.k, block.values, block.weights
        positions, distances = self._label(block).assignment
        features = self._feature_engine.features(values) if self.computed or self.unmixed else values[:, :0]
        good = positions != BAD_ROW
        if not good.all():
            values, features, positions, distances = values[good], features[good], positions[good], distances[good]
            weights = None if weights is None else weights[good]

        seen = observed(values, self.model, self._markers, self.outline.singles)
        numbers = seen if len(self._numbers) == len(self.columns) else seen[:, self._numbers]
        sizes, farthest = np.bincount(positions, minlength=k), np.zeros(k)
        np.maximum.at(farthest, positions, distances)
        with size_errors():
            weighted = Measured.of(numbers, distances, positions, k, weights)
            return ClusterTally(
                len(good) - len(positions),
                sizes,
                sizes if weights is None else np.bincount(positions[weights > 0], minlength=k),
                weighted,
                weighted if weights is None else Measured.of(numbers, distances, positions, k, None),
                SlabMoments.of(features, positions, k, weights),
                farthest,
                *self._count_states(seen, positions, weights),
                self._rescue(values, positions),
                {name: each(values, positions, weights) for name, each in self.vectors.items()},
            )

    def _count_states(
        self, values: Floats, positions: NDArray[np.int32], weights: Floats | None
    ) -> tuple[NDArray[np.intp], Sums | None]:
        k, own, total = self.model.k, positions.astype(np.intp), self.offsets[-1]
        rows = np.empty((total, k), np.intp)
        cells = np.empty((len(self.columns), 0 if weights is None else len(values)), np.int32)
        for place, (column, offset, own_values) in enumerate(
            zip(self.columns, self.offsets, _columns(values), strict=False)
        ):
            found, count = column.classify(own_values).astype(np.intp) * k + own, len(column.states)
            rows[offset : offset + count] = np.bincount(found, minlength=count * k).reshape(count, k)
            if weights is not None:
                cells[place] = found + offset * k
        if weights is None or not total:
            return rows, None
        return rows, Sums.of(np.tile(weights, len(cells))[:, None], cells.ravel(), rows.size)

    def _rescue(self, values: Floats, positions: NDArray[np.int32]) -> Rescued:
        rows = np.flatnonzero(self._scarce.take(positions))
        return Rescued.of(values[rows], positions[rows], row_hashes(values[rows], self._seed), self._rescued_rows)


def _columns(values: Floats) -> Iterator[Floats]:
    """A few are copied out at a time, since each step down one column of a wide table misses the cache."""
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        few = values[:, start : start + _COLUMNS_AT_ONCE]
        yield from (few if values.flags.f_contiguous else np.ascontiguousarray(few)).T


def _features_by_state(
    outline: Outline, columns: list[Ranges | CategoryStates]
) -> Iterator[tuple[int, tuple[int, Floats]]]:
    """For each feature that a text column's state decides: its place, the column's place, and its value by state."""
    model = outline.model
    places = {model.input_names[place]: turn for turn, place in enumerate(outline.singles)}
    for place, feature in enumerate(model.features):
        if isinstance(step := feature.expression, Lookup):
            text, column = model.inputs[outline.singles[places[step.column]]], columns[places[step.column]]
            assert isinstance(text, TextInput) and isinstance(column, CategoryStates)
            by_code, by_state = lookup_table(text, step), np.zeros(len(column.states))
            by_state[column.by_code] = by_code
            if np.array_equal(by_state[column.by_code], by_code, equal_nan=True):
                yield place, (places[step.column], by_state)


@contextmanager
def size_errors() -> Iterator[None]:
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            yield
    except OverflowError:
        raise DataError(f"a value or distance is past {LARGEST:g}, too large to describe. Rescale its column") from None
