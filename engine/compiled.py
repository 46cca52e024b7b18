"""Calls the kernels on arrays, in the caller's thread."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model import Model
from . import exact, kernels, screen, vectors
from .definition import Columns, Floats, Positions, row_count
from .exact import Metric
from .kernels import Centers, aligned, new_centers, new_scratch, packed_depth, returnable
from .program import Program
from .screen import Rescaling, Singles
from .threads import stop_if_abandoned
from .tiles import ROWS, ColumnAddresses

EUCLIDEAN = Metric(np.zeros((0, 3)), squared=True, largest=False)
MANHATTAN = Metric(np.zeros((0, 3)), squared=False, largest=False)
NO_TOTALS = np.zeros(0)

CALL_WORK = 2**30
"""The most rows × features × centers for one call of a kernel, which nothing can interrupt."""
_COMPARES = {"difference": exact.DIFFERENCE, "delta": exact.DELTA, "equal": exact.EQUAL}
_DIRECT_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


def choose_rescaling(points: Floats, clusters: int, kept: bool = False) -> Rescaling:
    """A rescaling for `clusters` centers that lie about where `points` do. `kept` says that rows are packed once."""
    origin = np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
    with np.errstate(all="ignore"):
        offsets = np.abs(points - origin)
        # A power of two, within limits that keep the definition's squares clear of overflow and underflow.
        scale = 2.0 ** -min(max(math.frexp(offsets.max())[1], -400), 400)
        lengths = np.square(offsets * scale).sum(axis=1)
    # int16 halves the arithmetic and the memory, but takes longer to pack. It proves too few rows where centers
    # are crowded into few dimensions, or where a distant one takes up its whole range.
    width = len(origin)
    narrow = vectors.HAS_INT16_PRODUCTS and width >= 8 and clusters <= 2 ** (width // 2) and (kept or clusters >= 32)
    return Rescaling(origin.copy(), scale, bool(narrow and lengths.max() < 16 * np.median(lengths)))


@dataclass(frozen=True)
class Finder:
    """Finds the nearest of some centers to the features that a program derives."""

    program: Program
    centers: Centers
    rescaling: Rescaling
    metric: Metric
    screened: bool
    _local: threading.local = field(default_factory=threading.local)

    @classmethod
    def for_centers(
        cls, program: Program, centers: Floats, metric: Metric, rescaling: Rescaling | None = None
    ) -> "Finder":
        rescaling = rescaling or choose_rescaling(centers, len(centers))
        plain = metric.squared and bool((metric.terms[:, :2] == (exact.DIFFERENCE, 1)).all())
        screened = plain and centers.shape[1] <= screen.MAX_FEATURES
        return cls(program, new_centers(centers, rescaling), rescaling, metric, screened)

    @classmethod
    def for_model(cls, program: Program, model: Model) -> "Finder":
        terms = np.array(
            [(_COMPARES[each.compare], each.weight, each.missing_weight) for each in model.features], float
        )
        largest = model.measure == "chebyshev"
        if not (largest or model.may_miss_features or (terms[:, :2] != (exact.DIFFERENCE, 1)).any()):
            terms = terms[:0]
        return cls.for_centers(program, model.centers, Metric(terms, model.measure == "euclidean", largest))

    @property
    def k(self) -> int:
        return len(self.centers.values)

    @property
    def _scratch(self) -> kernels.Scratch:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = new_scratch(self.program, self.rescaling, self.k)
        return self._local.scratch

    def assign(self, columns: Columns, positions: Positions, totals: Floats = NO_TOTALS) -> bool:
        """Write each row's nearest center, and its distance before any root if `totals` is given.

        Returns whether any row is as near to a second center.
        """
        columns, tied = _readable(columns), False
        arguments = self.program, self.centers, self.rescaling, self.metric, self.screened, self._scratch
        for cut in self._calls(len(positions)):
            part = columns[cut] if isinstance(columns, np.ndarray) else [each[cut] for each in columns]
            tied |= kernels.assign(_addresses(part), *arguments, positions[cut], totals[cut])
        return tied

    def positions(self, columns: Columns) -> Positions:
        positions = np.empty(row_count(columns), np.int32)
        self.assign(columns, positions)
        return positions

    def nearest(self, columns: Columns) -> tuple[Positions, Floats]:
        positions, totals = np.empty(row_count(columns), np.int32), np.empty(row_count(columns))
        self.assign(columns, positions, totals)
        return positions, totals

    def row_assigner(self, width: int) -> Callable[[Any], tuple[int, float]]:
        """A function from one row's values to its position and plain distance, for use by one thread."""
        values, scratch, squared = np.empty(width), self._scratch, self.metric.squared
        floors = np.zeros(len(self.centers.blocks), np.float32)
        arguments = values, self.program, self.centers.blocks, self.metric, scratch.tile, scratch.row, floors

        def assign(row: Any) -> tuple[int, float]:
            values[:] = row
            position, total = kernels.assign_one(*arguments)
            return position, math.sqrt(total) if squared else total

        return assign

    def all_totals(self, features: Floats) -> Floats:
        totals = np.empty((len(features), len(self.centers.blocks) * exact.BLOCK))
        kernels.all_totals(np.require(features, np.float64, ["C", "W"]), self.centers.blocks, self.metric, totals)
        return totals[:, : self.k]

    def unsettled(self, packed: Singles, positions: Positions, rows: int) -> Positions:
        """`find_unsettled`, on the first `rows` rows of what `pack` gave."""
        found, count = np.empty((3, len(positions)), np.int32), 0
        for cut in self._calls(rows):
            tiles = packed[cut.start // ROWS : cut.stop // ROWS]
            arguments = self.centers, self.rescaling, self._scratch.verdicts, positions
            count = kernels.find_unsettled(tiles, cut.start, *arguments, found, count)
        return found[:, : np.searchsorted(found[0, :count], np.int32(rows))]

    def _calls(self, rows: int) -> Iterator[slice]:
        """Whole tiles, few enough that a job can be stopped between two calls of a kernel."""
        step = -(-CALL_WORK // (self.k * (len(self.rescaling.origin) + 8) * ROWS)) * ROWS
        for start in range(0, rows, step):
            stop_if_abandoned()
            yield slice(start, start + step)


def derive(program: Program, columns: Columns) -> Floats:
    """The features, with shape (rows, features)."""
    columns = _readable(columns)
    features = np.empty((row_count(columns), len(program.feature_slots)))
    tile = aligned((program.slot_count, ROWS), np.float64)
    tile.fill(0)
    kernels.derive(_addresses(columns), program, tile, features)
    return features


def new_packed(rows: int, rescaling: Rescaling) -> Singles:
    return returnable((-(-rows // ROWS), packed_depth(rescaling), ROWS), np.float32)


def pack(program: Program, columns: Columns, rescaling: Rescaling, packed: Singles | None = None) -> Singles:
    """The rows as the screen reads them, for screening many times. They fill the start of `packed`, if given."""
    columns = _readable(columns)
    packed = new_packed(row_count(columns), rescaling) if packed is None else packed[: -(-row_count(columns) // ROWS)]
    kernels.pack(_addresses(columns), program, rescaling, new_scratch(program, rescaling, 1), packed)
    return packed


def _readable(columns: Columns) -> Columns:
    if isinstance(columns, np.ndarray):
        return columns if columns.dtype in _DIRECT_TYPES else columns.astype(np.float64)
    return [each if each.dtype in _DIRECT_TYPES else each.astype(np.float64) for each in columns]


def _addresses(columns: NDArray[Any] | Sequence[NDArray[Any]]) -> ColumnAddresses:
    """The caller must keep `columns` alive while the addresses are in use."""
    if not isinstance(columns, np.ndarray):
        table = np.array([(each.ctypes.data, each.strides[0], each.itemsize) for each in columns], np.int64)
        return ColumnAddresses(table, 0, row_count(columns), False)
    (rows, width), (row_stride, column_stride), size = columns.shape, columns.strides, columns.itemsize
    row_major = width > 1 and column_stride == size
    return ColumnAddresses(_offsets(width, row_stride, column_stride, size), columns.ctypes.data, rows, row_major)


@lru_cache(maxsize=64)
def _offsets(width: int, row_stride: int, column_stride: int, size: int) -> NDArray[np.int64]:
    return np.column_stack([np.arange(width) * column_stride, np.full(width, row_stride), np.full(width, size)])
