"""The states that a column is broken down into: its ranges or its categories."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...engine import Floats
from ...model import TextInput
from ..figure_texts import exact
from ..records import State

_GAP = State("gap", "missing")
_OTHER = State("other", "other")


@dataclass(frozen=True)
class Ranges:
    """A range holds its lower edge. The last state is the gap."""

    states: list[State]
    edges: list[float]

    @staticmethod
    def of(values: Floats, weights: Floats, splits: int, whole: bool) -> "Ranges":
        """Ranges of about equal weight, from a sample. `whole` says that the sample has every value."""
        observed = np.isfinite(values)
        distinct, which = np.unique(values[observed], return_inverse=True)
        if whole and 0 < len(distinct) <= splits:
            edges, labels = distinct[1:].tolist(), [exact(value) for value in distinct]
        else:
            edges = _edges(distinct, np.bincount(which, weights[observed]), splits) if len(distinct) else []
            labels = _range_labels([exact(edge) for edge in edges])
        return Ranges([*(State("range", label) for label in labels), _GAP], edges)

    def classify(self, values: Floats) -> NDArray[np.integer]:
        values = np.ascontiguousarray(values)
        states = np.isnan(values).view(np.uint8) * np.uint8(len(self.edges) + 1)
        for edge in self.edges:  # A few comparisons cost far less than a binary search of each value.
            states += (values >= edge).view(np.uint8)
        return states


@dataclass(frozen=True)
class CategoryStates:
    """The model's categories, then any other text, then the gap."""

    states: list[State]
    by_code: NDArray[np.int32]
    """The state of a gap, of unseen text, and then of each code."""

    @staticmethod
    def of(column: TextInput) -> "CategoryStates":
        rules, aliases = column.rules, dict(column.aliases)
        not_categories = {"", *aliases, *rules.missing_values, *rules.invalid_values}
        names = [text for text in dict.fromkeys(column.categories) if text not in not_categories]
        other, gap = len(names), len(names) + 1
        state = {text: index for index, text in enumerate(names)} | dict.fromkeys(rules.missing_values, gap)
        known = [state.get(aliases.get(text, text), other) for text in column.vocabulary]
        states = [*(State("category", name) for name in names), _OTHER, _GAP]
        return CategoryStates(states, np.array([gap, other, *known], dtype=np.int32))

    def classify(self, codes: Floats) -> NDArray[np.integer]:
        return self.by_code.take(np.fmax(codes, -2.0).astype(np.intp) + 2)


def _edges(distinct: Floats, weights: NDArray[Any], splits: int) -> list[float]:
    steps = np.arange(1, splits)
    running = np.cumsum(weights)
    firsts = np.searchsorted(running, running[-1] * steps / splits, side="right")
    # A value that fills several ranges gets one, and the next range starts right after it.
    firsts = np.maximum.accumulate(np.maximum(firsts - steps, 0)) + steps
    bounds = [distinct[0], *distinct[firsts[firsts < len(distinct)]], np.inf]
    return [
        _rounded_down(float(edge), float(min(edge - below, above - edge)))
        for below, edge, above in zip(bounds, bounds[1:], bounds[2:], strict=False)
    ]


def _rounded_down(edge: float, room: float) -> float:
    """`edge` with few digits, moved by under a tenth of `room`."""
    step = Decimal(1).scaleb(Decimal(min(room, abs(edge) or room)).adjusted() - 1)
    return float(Decimal(repr(edge)).quantize(step, ROUND_FLOOR))


def _range_labels(edges: list[str]) -> list[str]:
    if not edges:
        return ["any value"]
    return [f"< {edges[0]}", *(f"{low} to < {high}" for low, high in pairwise(edges)), f"≥ {edges[-1]}"]
