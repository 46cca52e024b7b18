"""The space that is clustered: how rows become features, and how distance is measured there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine import (
    EUCLIDEAN,
    MANHATTAN,
    Finder,
    Floats,
    Metric,
    Program,
    Rescaling,
    derive,
    identity_program,
    translate,
)
from ..model import Input
from ..model.expressions import Expression
from .settings import Distance


@dataclass(frozen=True, eq=False)
class Space:
    program: Program
    distance: Distance

    @classmethod
    def of(cls, inputs: Sequence[Input], features: Sequence[Expression], distance: Distance) -> "Space":
        return cls(translate(inputs, features), distance)

    @classmethod
    def plain(cls, width: int, distance: Distance) -> "Space":
        """For rows that are features already."""
        return cls(identity_program(width), distance)

    @property
    def width(self) -> int:
        return len(self.program.feature_slots)

    def features(self, values: Floats) -> Floats:
        if self.program.changes_nothing(values.shape[1]):
            return values.astype(np.float64, copy=False)
        return derive(self.program, values)

    @property
    def metric(self) -> Metric:
        return MANHATTAN if self.distance == "manhattan" else EUCLIDEAN

    def finder(self, centers: Floats, rescaling: Rescaling | None = None) -> Finder:
        return Finder.for_centers(self.program, centers, self.metric, rescaling)

    def distances(self, totals: Floats) -> Floats:
        return totals if self.distance == "manhattan" else np.sqrt(totals)

    def centers(self, middles: Floats, previous: Floats) -> Floats:
        """From each cluster's mean or median. A cluster with none, or with no direction, stays where it was."""
        if self.distance == "cosine":
            with np.errstate(all="ignore"):
                middles = middles / np.sqrt(np.square(middles).sum(axis=1, keepdims=True))
        return np.where(np.isfinite(middles).all(axis=1, keepdims=True), middles, previous)
