"""Rows that lie much farther out than the training rows did."""

import math
from collections.abc import Container, Sequence

import numpy as np

from ..engine import BAD_ROW, Floats, Positions
from ..model import Model
from .binding import Bound
from .problems import NO_ROWS, Rows


class FarRows:
    """A row is far if its distance is past its cluster's reach, or a value is past the limits of its column.

    The second test is for what the distance cannot show, such as a value a thousand times its cap.
    """

    def __init__(self, model: Model) -> None:
        limits = model.training.limits if model.training else {}
        self._reach = np.array(model.training.reach if model.training else [math.inf] * model.k)
        self._limits = [
            (place, name, limits[name].far_below, limits[name].far_above)
            for place, name in enumerate(model.input_names)
            if name in limits
        ]

    def among(self, bound: Bound, positions: Positions, distances: Floats) -> Rows:
        far = distances > self._reach[positions]
        for place, name, low, high in self._limits:
            values = bound.columns[place]
            if np.fmin.reduce(values, initial=low) < low or np.fmax.reduce(values, initial=high) > high:
                outside = ((values < low) | (values > high)) & (positions != BAD_ROW)
                outside[bound.gaps.get(name, NO_ROWS)] = False  # A marker such as -999 is no value.
                far |= outside
        return np.flatnonzero(far)

    def holds(self, values: Sequence[float], gaps: Container[str], position: int, distance: float) -> bool:
        """The same, for one row."""
        for place, name, low, high in self._limits:
            if not low <= values[place] <= high and name not in gaps:
                return True
        return distance > self._reach[position]
