"""Binds a column of vectors to a run of a model's inputs, as one matrix."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..tables import NO_VECTOR, NOT_A_VECTOR, Notation, vector_matrix
from .problems import NO_ROWS, Problem, Rows


def bind_vector(source: pl.Series, length: int, notation: Notation) -> tuple[NDArray[Any], Rows, list[Problem]]:
    """The matrix, the rows that have a gap, and the bad rows."""
    matrix, lengths = vector_matrix(source, length)
    if notation.missing_codes.size:
        matrix = np.where(np.isin(matrix, notation.missing_codes), np.nan, matrix)
    if (finite := np.isfinite(matrix)).all():
        return matrix, NO_ROWS, []
    odd = np.flatnonzero(~finite.all(axis=1))
    bad = odd[np.isinf(matrix[odd]).any(axis=1)]
    return matrix, odd[np.isnan(matrix[odd]).any(axis=1)], list(_problems(source, bad, lengths[bad], length))


def _problems(source: pl.Series, rows: Rows, lengths: NDArray[np.int64], expected: int) -> Iterator[Problem]:
    for found in np.unique(lengths).tolist():
        assert found != NO_VECTOR
        if found == NOT_A_VECTOR:
            reason = f"is not a list of {expected:,} numbers"
        elif found == expected:
            reason = "has an element that is not a finite number"
        else:
            reason = f"has length {found}, but the model's vectors have length {expected}"
        yield Problem(rows[lengths == found], reason, source)
