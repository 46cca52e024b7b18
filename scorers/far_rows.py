"""Rows that lie much farther out than the training rows did."""

import math
from collections.abc import Container, Sequence

import numpy as np

from ..engine import BAD_ROW, Floats, Positions
from ..model import Model
from .binding import Bound
from .problems import NO_ROWS, Rows

_CACHED_ROWS = 65_536


class FarRows:
    """A row is far if its distance is past its cluster's reach, or a value is past the limits of its column.

    The second test is for what the distance cannot show, such as a value a thousand times its cap.
    """

    def __init__(self, model: Model) -> None:
        limits = model.training.limits if model.training else {}
        self._reach = np.array(model.training.reach if model.training else [math.inf] * model.k)
        self._least_reach = self._reach.min()
        self._limits = [
            (place, name, limits[name].far_below, limits[name].far_above)
            for place, name in enumerate(model.input_names)
            if name in limits
        ]

    def among(self, bound: Bound, positions: Positions, distances: Floats) -> Rows:
        beyond = np.flatnonzero(distances > self._least_reach)
        far = [beyond[distances[beyond] > self._reach[positions[beyond]]]]
        for place, name, low, high in self._limits:
            for start in range(0, len(positions), _CACHED_ROWS):
                values = np.asarray(bound.columns[place][start : start + _CACHED_ROWS], np.float64)
                if np.fmin.reduce(values) < low or np.fmax.reduce(values) > high:
                    outside = start + np.flatnonzero((values < low) | (values > high))
                    # A marker such as -999 is no value.
                    far.append(
                        outside[(positions[outside] != BAD_ROW) & ~np.isin(outside, bound.gaps.get(name, NO_ROWS))]
                    )
        return far[0] if len(far) == 1 else np.unique(np.concatenate(far))

    def holds(self, values: Sequence[float], gaps: Container[str], position: int, distance: float) -> bool:
        """The same, for one row."""
        for place, name, low, high in self._limits:
            if not low <= values[place] <= high and name not in gaps:
                return True
        return distance > self._reach[position]
