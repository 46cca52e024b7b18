"""Caps and square roots, which tame a column's tails. They are exact in every runtime, and cost a node each."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import expressions as ex
from .expressions import Expression


class Taming(NamedTuple):
    """Cap a value at each limit that is finite, then take `roots` square roots of how far it is above `low`."""

    low: float = -math.inf
    high: float = math.inf
    roots: int = 0

    def on(self, value: Expression) -> Expression:
        if math.isfinite(self.low):
            value = ex.choose(value, "<", self.low, self.low, value)
        if math.isfinite(self.high):
            value = ex.choose(value, ">", self.high, self.high, value)
        for root in range(self.roots):
            value = ex.call("sqrt", value if root else value - self.low)
        return value

    def apply(self, values: Any) -> Any:
        """The same, for an array."""
        values = np.clip(values, self.low, self.high)
        for root in range(self.roots):
            values = np.sqrt(values if root else values - self.low)
        return values

    def undo(self, values: Any) -> Any:
        """The values within the caps that give these."""
        for _ in range(self.roots):
            values = np.square(np.maximum(values, 0.0))
        return values + self.low if self.roots else values


def taming_of(step: Expression) -> tuple[Taming, Expression] | None:
    """The taming and the value that it acts on, if `step` is what `Taming.on` gives."""
    value, roots, low, high = step, 0, -math.inf, math.inf
    while isinstance(value, ex.Function) and value.name == "sqrt":
        value, roots = value.arguments[0], roots + 1
    if roots and isinstance(value, ex.Arithmetic):
        value = value.left
    if isinstance(value, ex.Choose) and isinstance(value.left, ex.Constant):
        value, high = value.otherwise, value.left.value
    if isinstance(value, ex.Choose) and isinstance(value.right, ex.Constant):
        value, low = value.otherwise, value.right.value
    taming = Taming(low, high, roots)
    is_whole = low <= high and (math.isfinite(low) or (math.isfinite(high) and not roots))
    return (taming, value) if is_whole and taming.on(value) == step else None
