"""Rows that cannot be scored, and the words for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import DataError, RowError
from ..tables import texts_at

Rows = NDArray[np.intp]
Locate = Callable[[int], str]

NO_ROWS: Rows = np.empty(0, np.intp)
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Problem:
    """Rows that are bad for one reason."""

    rows: Rows
    """In rising order, and at least one."""
    reason: str
    """What follows the value in a sentence, or a sentence of its own if no one column is at fault."""
    source: pl.Series | None = None
    """The whole column at fault, as it arrived."""
    remedy: str = ""
    unreadable: bool = False
    """Whether the values are text that spells no number."""

    def descriptions(self) -> pl.Series:
        """For each row, the value and what is wrong with it."""
        if self.source is None or self.source.dtype.is_nested():
            return pl.repeat(self.reason, len(self.rows), eager=True)
        values = shortened(texts_at(self.source, self.rows))
        return ("'" + values + "' " + self.reason).fill_null(f"has no value, which {self.reason}")


def problems_of(reasons: Mapping[int, str]) -> list[Problem]:
    """From a reason for each of some rows."""
    rows: dict[str, list[int]] = {}
    for row in sorted(reasons):
        rows.setdefault(reasons[row], []).append(row)
    return [Problem(np.array(found, dtype=np.intp), reason) for reason, found in rows.items()]


def shortened(texts: pl.Series) -> pl.Series:
    cut = texts.str.head(_SHOWN_CHARACTERS)
    return cut.zip_with(cut == texts, cut + "...")


def row_in_memory(row: int) -> str:
    return f"row {row} (counting from 0)"


def first_error(problems: Sequence[Problem], locate: Locate = row_in_memory, other_remedy: str = "") -> DataError:
    """The error for the earliest bad row. `other_remedy` is a further remedy, such as an option."""
    problem = min(problems, key=lambda each: each.rows[0])
    column = "" if problem.source is None else f", column {problem.source.name!r}"
    remedy = problem.remedy or ("Correct the row" if problem.source is None else "Correct the value")
    advice = f"{remedy}, or {other_remedy}" if other_remedy else remedy
    return RowError(f"{locate(int(problem.rows[0]))}{column}: {problem.descriptions()[0]}. {advice}")
