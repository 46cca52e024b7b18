"""The values that training refuses although they are numbers."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...engine import LARGEST, Floats
from ...model import NumberInput, option
from ...scorers import Binder, Locate, Problem, first_error
from ...tables import Batch


def are_in_range(values: Floats, logged: bool) -> bool:
    """Whether `range_problems` would find none, at a fraction of its cost."""
    low, high = np.fmin.reduce(values, axis=None, initial=0.0), np.fmax.reduce(values, axis=None, initial=0.0)
    return float(low) > (-1 if logged else -LARGEST) and float(high) < LARGEST


def range_problems(values: Floats, source: pl.Series, logged: bool) -> Iterator[Problem]:
    """`values` are the numbers in `source`, and `logged` says that their logarithm will be taken."""
    too_large = np.abs(values) >= np.float64(LARGEST)
    if (rows := np.flatnonzero(too_large.any(axis=1) if values.ndim == 2 else too_large)).size:
        yield Problem(rows, f"is too large to cluster: the limit is {LARGEST:g}", source)
    if logged and (rows := np.flatnonzero(values <= -1)).size:
        yield Problem(rows, f"has no logarithm: {option('log')} takes ln(1 + x), so x must be above -1", source)


def check_weights(weights: Floats, source: pl.Series, locate: Locate) -> None:
    if (rows := np.flatnonzero(~((weights >= 0) & (weights < LARGEST)))).size:
        raise first_error([Problem(rows, f"is not a weight: a number from 0 to under {LARGEST:g}", source)], locate)


def row_weights(batch: Batch, column: str | None, ignored: NDArray[np.bool_]) -> Floats | None:
    """An `ignored` row needs no weight, and gets 0."""
    if column is None:
        return None
    bound = Binder([NumberInput(column)]).bind(batch.frame, batch.notation).check(batch.locate)
    weights = np.where(ignored, 0.0, bound.columns[0])
    check_weights(weights, bound.sources[0], batch.locate)
    return weights
