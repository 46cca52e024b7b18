"""Decides, row by row, whether a runtime's answer is kferry's.

kferry's own files must agree to the last bit. Another tool's file leaves its runtime free to round in its own way,
so there a difference counts only if rounding cannot account for it, or if rounding has changed a clear answer.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine import BAD_ROW, Assignment, Engine, Floats
from ...model import NumberInput
from ...model.graph import is_portable
from ...scorers.runtimes import Runtime, Scores

_UNKNOWN_ID = -2
_CLEAR_LEAD = 1e-3
"""Two centers are not tied if one is nearer by this share, however coarse the file's arithmetic."""


class Verdict(IntEnum):
    AGREES = 0
    TIE = 1
    """The runtime chose another center, which is as near as the file's precision can tell."""
    BAD_ROW = 2
    """kferry gives the row no cluster. Runtimes are not bound to anything on such a row."""
    NO_ANSWER = 3
    OTHER_CLUSTER = 4
    OTHER_DISTANCE = 5
    CANCELLATION = 6
    """The runtime chose a center that is clearly farther, by no more than its graph loses in rounding."""

    @property
    def differs(self) -> bool:
        return self >= Verdict.NO_ANSWER


class Precision(NamedTuple):
    name: str
    digits: int
    """How many significant digits of a distance must agree."""
    rounding: float
    """The relative error that a few operations in this precision may leave."""


EXACT = Precision("exact", 17, 0.0)
DOUBLE = Precision("float64", 9, 2.0**-50)
SINGLE = Precision("float32", 4, 2.0**-21)


def precision_of(runtime: Runtime) -> Precision:
    model = runtime.model
    if model.producer.partition(" ")[0] == "kferry" and model.has_portable_measure and is_portable(model.steps):
        return EXACT
    return SINGLE if runtime.interface.single_precision else DOUBLE


class Judgement(NamedTuple):
    verdicts: NDArray[np.intp]
    ours: Assignment
    true_distances: Floats
    """kferry's distance to the center that the runtime chose."""


class Judge:
    def __init__(self, runtime: Runtime, threads: int | None = None) -> None:
        self.model, self.engine = runtime.model, Engine(runtime.model, threads)
        self.precision = precision_of(runtime)
        self.has_distances = runtime.interface.distance is not None
        # Other tools' graphs take |x|² - 2 x·c + |c|² for the squared distance.
        self.may_cancel = runtime.file.format == "onnx" and self.precision is not EXACT
        self._positions: dict[str | None, int] = {str(id): position for position, id in enumerate(self.model.ids)}
        self._positions[None] = BAD_ROW

    @np.errstate(all="ignore")
    def judge(self, values: Floats, scores: Scores) -> Judgement:
        """`values` is the engine's matrix for the rows behind `scores`."""
        ours = self.engine.assign(values)
        theirs = np.array([self._positions.get(id, _UNKNOWN_ID) for id in scores.ids], dtype=np.intp)
        moved = (theirs != ours.positions) & (ours.positions != BAD_ROW)
        true = np.where(moved, np.nan, ours.distances)
        if (rivals := np.flatnonzero(moved & (theirs >= 0))).size:
            true[rivals] = self.engine.all_distances(values[rivals])[np.arange(rivals.size), theirs[rivals]]

        found, gap = scores.distances, true - ours.distances
        close = (found == true) | (not self.has_distances)
        tied = cancelled = np.zeros(len(values), bool)
        if self.precision is not EXACT:
            features = self.engine.features(values)
            allowed = true / 10**self.precision.digits + self._rounding_in_features(values, features)
            lost = self._rounding_in_squares(features, theirs) if self.may_cancel else 0.0
            if self.may_cancel:
                found = np.nan_to_num(found)  # The root of a square that rounding took below zero.
            close |= _within(found, true, allowed, lost)
            cancelled = _within(ours.distances, true, 2 * allowed, 2 * lost)
            tied = cancelled & (gap <= _CLEAR_LEAD * true)

        cases = {
            Verdict.BAD_ROW: ours.positions == BAD_ROW,
            Verdict.NO_ANSWER: theirs == BAD_ROW,
            Verdict.TIE: moved & tied & close,
            Verdict.CANCELLATION: moved & cancelled & close,
            Verdict.OTHER_CLUSTER: moved,
            Verdict.OTHER_DISTANCE: ~close,
        }
        return Judgement(np.select(list(cases.values()), list(cases), Verdict.AGREES), ours, true)

    def _rounding_in_features(self, values: Floats, features: Floats) -> Floats:
        """How far a row may move when its inputs and features are rounded. Scaling can magnify the first."""
        numbers = np.array([isinstance(column, NumberInput) for column in self.model.inputs])
        nudged = self.engine.features(values * (1 + self.precision.rounding * numbers))
        shifts = np.abs(nudged - features) + self.precision.rounding * np.abs(features)
        weights = np.array([max(feature.weight, 1.0) for feature in self.model.features])
        return np.nan_to_num(shifts, posinf=0.0) @ weights

    def _rounding_in_squares(self, features: Floats, theirs: NDArray[np.intp]) -> Floats:
        """What the expanded form may lose of a squared distance: it subtracts sums as large as |x|² and |c|²."""
        size = np.nansum(features**2, axis=1) + (self.model.centers**2).sum(axis=1)[np.maximum(theirs, 0)]
        return self.precision.rounding * np.sqrt(features.shape[1]) * size


def _within(found: Floats, true: Floats, allowed: Floats, allowed_in_square: Floats | float) -> NDArray[np.bool_]:
    return np.abs(found - true) * (found + true) <= allowed * (found + true) + allowed_in_square
