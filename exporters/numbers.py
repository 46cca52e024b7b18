"""Spells many numbers at once."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray


def number_texts(values: Sequence[float] | NDArray[np.float64]) -> list[str]:
    """The `repr` of each. msgspec finds the same digits several times as fast, but spells exponents its own way."""
    numbers = np.asarray(values, np.float64)
    listed, sizes = numbers.tolist(), np.abs(numbers)
    texts = msgspec.json.encode(listed)[1:-1].decode().split(",") if listed else []
    for place in np.flatnonzero(~((sizes >= 1e-4) & (sizes < 1e15))):
        texts[place] = repr(listed[place])
    return texts
