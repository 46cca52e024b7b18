"""The passes over all rows. Their partial results add up exactly, in any order."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from ...clustering.datasets import Block
from ...engine import BAD_ROW, LARGEST, Engine, Floats, lookup_table, row_hashes
from ...engine.sums import Moments, Sums
from ...model import DataError, Feature, Model, NumberInput, TextInput
from ...model.expressions import Lookup
from ...model.graph import columns_by_step, missing_markers, prepared_values
from .space import observed
from .states import CategoryStates, Ranges

RESCUED_ROWS = 20
"""The pass keeps up to this many rows of each cluster that the sample has fewer of."""

_CHUNK_VALUES = 2**19
_LEAST_CHUNK_ROWS = 2048


def number_places(model: Model) -> list[int]:
    return [place for place, column in enumerate(model.inputs) if isinstance(column, NumberInput)]


@dataclass(frozen=True)
class Rescued:
    """Of each cluster, the distinct rows with the lowest hashes."""

    values: Floats
    positions: NDArray[np.int32]
    hashes: NDArray[np.uint64]

    @staticmethod
    def of(values: Floats, positions: NDArray[np.int32], hashes: NDArray[np.uint64]) -> "Rescued":
        rows = np.unique(hashes, return_index=True)[1]
        rows = rows[np.argsort(positions[rows], kind="stable")]
        rows = rows[ranks(positions[rows]) < RESCUED_ROWS]
        return Rescued(values[rows], positions[rows], hashes[rows])

    def __add__(self, other: "Rescued") -> "Rescued":
        return Rescued.of(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.positions, other.positions]),
            np.concatenate([self.hashes, other.hashes]),
        )


def ranks(groups: NDArray[np.int32]) -> NDArray[np.intp]:
    """Each item's place within its group, for sorted groups."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


@dataclass(frozen=True)
class Measured:
    numbers: Moments
    distances: Moments

    @staticmethod
    def of(
        numbers: Floats, distances: Floats, positions: NDArray[np.int32], k: int, weights: Floats | None
    ) -> "Measured":
        return Measured(
            Moments.of(numbers, positions, k, weights), Moments.of(distances[:, None], positions, k, weights)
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
    features: Moments
    """Of those that do not follow from the states, and then of the `unmixed` columns."""
    farthest: Floats
    state_rows: NDArray[np.intp]
    """Shape (clusters × the states of all columns,)."""
    state_weights: Sums | None
    rescued: Rescued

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
        )


class Tallier:
    """The job of the main pass. `scarce` marks the clusters to rescue rows of."""

    def __init__(
        self, model: Model, columns: list[Ranges | CategoryStates], scarce: NDArray[np.bool_], seed: int
    ) -> None:
        self.model, self.columns, self.scarce, self.seed = model, columns, scarce, seed
        self.offsets: list[int] = np.cumsum([0, *(len(column.states) for column in columns)]).tolist()
        """Where each column's states start among those of all columns, and then their number."""
        self.by_state = dict(_features_by_state(model, columns))
        """One-hot features need no matrix: their figures follow from the weights of their column's states."""
        self.computed = [place for place in range(len(model.features)) if place not in self.by_state]
        self.own_features = _own_features(model)
        mixed = [model.input_names[at] for at in number_places(model) if model.input_names[at] not in self.own_features]
        prepared = prepared_values(model.steps, [each.expression for each in model.features]) if mixed else {}
        self.unmixed = {name: prepared[name] for name in mixed if name in prepared}
        """Columns that only feed mixtures, such as components, are measured as they stand just before those."""
        self._markers = missing_markers(model.steps)
        self._engine = self._feature_engine = Engine(model, threads=1)
        if self.unmixed or (self.computed and self.by_state):
            features = [*(model.features[place] for place in self.computed), *starmap(Feature, self.unmixed.items())]
            self._feature_engine = Engine(Model(model.inputs, features, np.zeros((1, len(features)))), threads=1)

    def __call__(self, block: Block) -> ClusterTally:
        return reduce(operator.add, (self._tally(part.values, part.weights) for part in self._chunks(block)))

    def deviations(self, centers: Floats, block: Block) -> Sums:
        """The job of the second pass: how far each number is from its cluster's center, which the first one finds."""
        return reduce(operator.add, (self._deviations(centers, part) for part in self._chunks(block)))

    def _chunks(self, block: Block) -> Iterator[Block]:
        step = max(_CHUNK_VALUES // max(len(self.computed), len(self.columns)), _LEAST_CHUNK_ROWS, 32 * self.model.k)
        return (block.cut(slice(start, start + step)) for start in range(0, len(block.values), step))

    def _numbers(self, seen: Floats) -> Floats:
        places = number_places(self.model)
        return np.ascontiguousarray(seen if len(places) == len(self.columns) else seen[:, places])

    def _deviations(self, centers: Floats, block: Block) -> Sums:
        positions = self._engine.positions(block.values)
        if not (good := positions != BAD_ROW).all():
            positions = positions[good]
            block = Block(block.values[good], None if block.weights is None else block.weights[good])
        apart = centers.take(positions, axis=0)
        np.abs(
            np.subtract(self._numbers(observed(block.values, self.model, self._markers)), apart, out=apart), out=apart
        )
        with size_errors():
            return Sums.of(np.fmax(apart, 0.0, out=apart), positions, self.model.k, block.weights)  # A gap adds 0.

    def _tally(self, values: Floats, weights: Floats | None) -> ClusterTally:
        k = self.model.k
        positions, distances = self._engine.assign(values)
        features = self._feature_engine.features(values) if self.computed or self.unmixed else values[:, :0]
        good = positions != BAD_ROW
        if not good.all():
            values, features, positions, distances = values[good], features[good], positions[good], distances[good]
            weights = None if weights is None else weights[good]

        seen = observed(values, self.model, self._markers)
        numbers = self._numbers(seen)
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
                Moments.of(features, positions, k, weights),
                farthest,
                *self._count_states(seen, positions, weights),
                self._rescue(values, positions),
            )

    def _count_states(
        self, values: Floats, positions: NDArray[np.int32], weights: Floats | None
    ) -> tuple[NDArray[np.intp], Sums | None]:
        size = self.model.k * self.offsets[-1]
        first_cells = positions.astype(np.intp) * self.offsets[-1]
        cells = np.empty((len(self.columns), len(values)), dtype=np.intp)
        for place, column in enumerate(self.columns):
            np.add(first_cells, column.classify(values[:, place]), out=cells[place])
            cells[place] += self.offsets[place]
        rows = np.bincount(cells.ravel(), minlength=size)
        if weights is None:
            return rows, None
        return rows, Sums.of(np.tile(weights, len(cells))[:, None], cells.ravel().astype(np.int32), size)

    def _rescue(self, values: Floats, positions: NDArray[np.int32]) -> Rescued:
        rows = np.flatnonzero(self.scarce.take(positions))
        return Rescued.of(values[rows], positions[rows], row_hashes(values[rows], self.seed))


def _own_features(model: Model) -> dict[str, list[int]]:
    """By column, the places of the features that come from it alone."""
    behind, found = columns_by_step(model.steps, past_lengths=True), dict[str, list[int]]()
    for place, feature in enumerate(model.features):
        if len(columns := behind[feature.expression]) == 1:
            found.setdefault(min(columns), []).append(place)
    return found


def _features_by_state(
    model: Model, columns: list[Ranges | CategoryStates]
) -> Iterator[tuple[int, tuple[int, Floats]]]:
    """For each feature that a text column's state decides: its place, the column's place, and its value by state."""
    places = {name: place for place, name in enumerate(model.input_names)}
    for place, feature in enumerate(model.features):
        if isinstance(step := feature.expression, Lookup):
            text, column = model.inputs[places[step.column]], columns[places[step.column]]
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
