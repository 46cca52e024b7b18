"""Scores columns of numbers with one model, by the definition or by the kernels, whichever ends sooner."""

import math
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..model import Model
from ..model.graph import is_portable
from . import definition, program
from .definition import Columns, Floats, row_count
from .threads import parallel_map, thread_count

if TYPE_CHECKING:
    from .compiled import Finder

# Work is counted in rows x clusters x features.
_LOADING_WORK = 200_000_000
"""About what the definition does while Numba loads. Once that much is asked for, loading has paid."""
_LEAST_CALL_WORK = _LOADING_WORK // 16
_THREAD_WORK = 4_000_000
_DEFINITION_CELLS = 2**16
_LARGEST_CHUNK_VALUES = 2**22


class Assignment(NamedTuple):
    positions: NDArray[np.int32]
    """The row of `model.centers` that is nearest, or `BAD_ROW`."""
    distances: Floats
    """Plain, never squared. NaN for a bad row."""


class Engine:
    """Safe to call from many threads. `threads=None` uses every available core.

    In `columns`, NaN is missing, and text comes as codes: a position in the input's vocabulary, or `UNSEEN`.
    `compiled` forces the kernels on or off. The results are the same either way.
    """

    def __init__(self, model: Model, threads: int | None = None, compiled: bool | None = None) -> None:
        self.model = model
        self._threads = thread_count(threads)
        self._expressions = [feature.expression for feature in model.features]
        self._row_work = (model.k + 4) * len(model.features) + len(model.steps)
        self._work_left = {None: _LOADING_WORK, True: 0, False: math.inf}[compiled]
        if not model.has_portable_measure:
            self._work_left = math.inf
        self._local = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.model, self._threads)

    def positions(self, columns: Columns) -> NDArray[np.int32]:
        """The positions of `assign`, at less cost."""
        if isinstance(columns, np.ndarray) and columns.shape == (1, len(self.model.inputs)):
            return np.array([self.assign_one(columns[0])[0]], np.int32)
        return self._nearest(columns, np.empty(0))

    def assign(self, columns: Columns) -> Assignment:
        distances = np.empty(row_count(columns))
        return Assignment(self._nearest(columns, distances), distances)

    def assign_one(self, values: Sequence[float] | NDArray[Any]) -> tuple[int, float]:
        """The position and distance of one row, with the least overhead."""
        assign = getattr(self._local, "assign", None)
        if assign is None:
            if not (self._is_compiled() and self._translatable):
                positions, distances = self.assign(np.array([values], dtype=np.float64))
                return int(positions[0]), float(distances[0])
            assign = self._local.assign = self._finder.row_assigner(len(self.model.inputs))
        return assign(values)

    def all_distances(self, columns: Columns) -> Floats:
        """Plain distances, with shape (rows, clusters). They are infinite for a bad row."""
        distances = np.empty((row_count(columns), self.model.k))

        def fill(rows: slice, chunk: Columns, compiled: bool) -> None:
            if compiled:
                totals = self._finder.all_totals(self._features(chunk, compiled))
            else:
                totals = definition.totals(self.model, self._evaluate(chunk)).T
            distances[rows] = definition.root(self.model, totals)

        self._run(columns, fill)
        return distances

    def features(self, columns: Columns) -> Floats:
        """Shape (rows, features). NaN is missing, and infinity is invalid."""
        features = np.empty((row_count(columns), len(self._expressions)))

        def fill(rows: slice, chunk: Columns, compiled: bool) -> None:
            features[rows] = self._features(chunk, compiled)

        self._run(columns, fill)
        return features

    def _nearest(self, columns: Columns, distances: Floats) -> NDArray[np.int32]:
        positions = np.empty(row_count(columns), np.int32)

        def fill(rows: slice, chunk: Columns, compiled: bool) -> None:
            totals = distances[rows]
            if compiled:
                self._finder.assign(chunk if self._translatable else self._evaluate(chunk).T, positions[rows], totals)
            else:
                positions[rows], totals = definition.nearest(definition.totals(self.model, self._evaluate(chunk)))
            if len(distances):
                distances[rows] = definition.root(self.model, totals)

        self._run(columns, fill)
        return positions

    def _run(self, columns: Columns, fill: Callable[[slice, Columns, bool], None]) -> None:
        rows = self._checked_rows(columns)
        work = rows * self._row_work
        self._work_left -= max(work, _LEAST_CALL_WORK)
        compiled = self._is_compiled()
        threads = self._threads if work > _THREAD_WORK else 1
        width = max(len(self.model.inputs), len(self._expressions))
        if compiled:
            step = min(-(-rows // (4 * threads if threads > 1 else 1)), _LARGEST_CHUNK_VALUES // width)
            step = -(-max(step, 1) // 64) * 64
            _ = self._finder  # Built once, before the threads start.
        else:
            step = max(min(_DEFINITION_CELLS // self.model.k, _LARGEST_CHUNK_VALUES // width), 1)

        def run_chunk(start: int) -> None:
            cut = slice(start, start + step)
            fill(cut, columns[cut] if isinstance(columns, np.ndarray) else [each[cut] for each in columns], compiled)

        parallel_map(run_chunk, range(0, rows, step), threads)

    def _is_compiled(self) -> bool:
        return self._work_left <= 0 or (self._work_left < math.inf and f"{__package__}.compiled" in sys.modules)

    def _checked_rows(self, columns: Columns) -> int:
        """The kernels read by address, so a wrong shape must never reach them."""
        rows, width = row_count(columns), len(self.model.inputs)
        if isinstance(columns, np.ndarray):
            fits = columns.shape == (rows, width)
        else:
            fits = len(columns) == width and all(each.shape == (rows,) for each in columns)
        if not fits:
            raise ValueError(f"expected {width} columns of equal length")
        return rows

    def _evaluate(self, columns: Columns) -> Floats:
        split = columns.T if isinstance(columns, np.ndarray) else columns
        return definition.evaluate(self.model.inputs, self._expressions, [each.astype(np.float64) for each in split])

    def _features(self, columns: Columns, compiled: bool) -> Floats:
        if not (compiled and self._translatable):
            return self._evaluate(columns).T
        from .compiled import derive

        return derive(self._finder.program, columns)

    @cached_property
    def _translatable(self) -> bool:
        return is_portable(self.model.steps)

    @cached_property
    def _finder(self) -> "Finder":
        from .compiled import Finder

        if self._translatable:
            return Finder.for_model(program.translate(self.model.inputs, self._expressions), self.model)
        return Finder.for_model(program.identity_program(len(self._expressions)), self.model)
