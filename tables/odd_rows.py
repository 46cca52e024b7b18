"""Units rows and totals rows, which spreadsheets put at the ends of a table, and subtotals within it.

A word such as Total is not enough, since it may be a real category. The row's other cells must agree.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .values import Notation, parse_numbers, unnamed

_WINDOW_ROWS = 100
_END_ROWS = 3
_LEAST_ADDENDS = 10
_PEEK_BYTES = 2**19
_SUM_WORD = (
    "(sub|zwischen|gesamt)?(totals?|totale|totaal|totaux|sum|summe|suma|somme|gesamt|ergebnis"
    "|итого?|всего|合计|合計|总计|総計|小计|小計|합계)"
)
_LABEL = re.compile(rf"(?i)\W*((grand|sub|overall)[ -]?)?({_SUM_WORD}|average|mean)( général| general| \(.*\))?\W*")
_GROUP_LABEL = rf"(?i)^\W*{_SUM_WORD}\b|\b{_SUM_WORD}\W*$"

Frames = Callable[[], Iterable[pl.DataFrame]]


def find_odd_rows(
    window: Callable[[slice], pl.DataFrame], height: int, ends: tuple[bool, bool], notation: Notation, frames: Frames
) -> dict[int, str]:
    """The odd rows of a batch, with reasons. `ends` says whether it starts the table, and whether it ends it.

    `window` gives some of its rows. `frames` gives the whole table, in case it must be added up.
    """
    found: dict[int, str] = {}
    if height > 1 and ends[0]:
        found |= _Window(window(slice(_WINDOW_ROWS)), notation, frames).at_start()
    if height > 1 and ends[1]:
        start = max(height - _WINDOW_ROWS, 0)
        last = _Window(window(slice(start, None)), notation, frames).at_end()
        found |= {start + row: reason for row, reason in last.items()}
    return found


def mentions_sums(text: bytes) -> bool:
    """A quick look at the start of a table, which spares most tables the search for subtotals."""
    return bool(pl.Series([text[:_PEEK_BYTES].decode(errors="ignore")]).str.contains(f"(?i){_SUM_WORD}").item())


def find_subtotals(frame: pl.DataFrame, notation: Notation, starts_table: bool = True) -> dict[int, str]:
    """Rows with a label such as `North Total`, if most such rows hold the sums of the rows since the last one.

    A later batch is searched only if the first had subtotals, and so needs no such proof.
    """
    labels = {
        row: text
        for column in map(unnamed, frame)
        if column.dtype == pl.String and (found := column.str.contains(_GROUP_LABEL)).any()
        for row, text in zip(found.arg_true(), column.filter(found), strict=True)
    }
    if not labels:
        return {}
    rows = np.array(sorted(labels))
    values = _values(frame[: int(rows[-1]) + 1], notation)
    stated = values[rows]
    values = np.where(np.isin(np.arange(len(values)), rows)[:, None], np.nan, values)
    starts, sizes = np.r_[0, rows[:-1] + 1], _sizes(values)
    total, size, addends = (np.add.reduceat(each, starts) for each in (np.copysign(sizes, values), sizes, sizes > 0))
    agrees = _close(stated, total, size) & (addends > 0)
    adds_up = 2 * agrees.sum(axis=1) >= np.maximum((_sizes(stated) > 0).sum(axis=1), 1)
    # A total of totals has no group of its own, and the first group may have begun in an earlier batch.
    unjudged = (starts == rows) & (rows > 0)
    unjudged[0] = not starts_table
    real_sums = adds_up & (agrees & (addends > 1)).any(axis=1)
    if starts_table and not (real_sums.any() and adds_up[~unjudged].mean() > 0.5):
        return {}
    return {row: _totals_reason(labels[row]) for row in rows[adds_up | unjudged].tolist()}


def _totals_reason(label: str) -> str:
    return f"this is a totals row ({label.strip()[:60]!r}), not data. Remove it"


class _Window:
    def __init__(self, window: pl.DataFrame, notation: Notation, frames: Frames) -> None:
        self._window, self._notation, self._frames = window, notation, frames
        self._values = _values(window, notation)
        self._words = np.isinf(self._values)
        self._numeric = np.isfinite(self._values).sum(axis=0) >= np.maximum(self._words.sum(axis=0), 1)

    def at_start(self) -> dict[int, str]:
        words = np.flatnonzero(self._words[0] & self._numeric)
        if len(words) > 1 and not np.isfinite(self._values[0]).any():
            shown = ", ".join(repr(str(self._window[0, int(column)])[:20]) for column in words[:3])
            return {0: f"this row holds units or names ({shown}), not data. Remove it"}
        return self._totals([0]) or self._bare_total(0, slice(1, None), slice(1))

    def at_end(self) -> dict[int, str]:
        rows = range(self._window.height)[-_END_ROWS:]
        found: dict[int, str] = {}
        for row in rows:
            found |= self._bare_total(row, slice(row), slice(row, None))
        return found | self._totals(rows)

    def _totals(self, rows: Iterable[int]) -> dict[int, str]:
        labels = {row: column for row in rows if (column := self._label(row)) is not None}
        others = np.delete(np.arange(self._window.height), list(labels))
        return {
            row: _totals_reason(self._window[row, column])
            for row, column in labels.items()
            if others.size and self._is_total(row, column, others, list(labels))
        }

    def _label(self, row: int) -> int | None:
        """The column in which the row alone has a word for a total."""
        for column in np.flatnonzero(self._words[row]).tolist():
            text = self._window[row, column]
            if (
                isinstance(text, str)
                and len(text) < 60
                and _LABEL.fullmatch(text)
                and (self._window[:, column] == text).sum() == 1
            ):
                return column
        return None

    def _is_total(self, row: int, label: int, others: NDArray[np.intp], labelled: list[int]) -> bool:
        if self._numeric[label]:
            return True
        usually_words = self._words[others].mean(axis=0) > 0.9
        usually_words[label] = False
        if usually_words.any() and not self._words[row, usually_words].any():
            return True
        columns = self._numeric & np.isfinite(self._values[row])
        if not columns.any():
            return False
        values = self._values[row, columns]
        if np.mean(np.abs(values) > 3 * _sizes(self._values[others][:, columns]).max(axis=0)) > 0.5:
            return True
        total, size, count, addends = (self._sums - _sums(self._values[labelled]))[:, columns]
        agrees = _close(values, total, size) | _close(values * count, total, size)
        return bool(np.mean(agrees & (addends > 1)) > 0.5)

    def _bare_total(self, row: int, data: slice, rest: slice) -> dict[int, str]:
        """The row, if it holds the sums of the table without the window's `rest`, whatever its label."""
        columns, others = self._numeric & np.isfinite(self._values[row]), self._values[data]
        if len(others) < 2 or not columns.any():
            return {}
        unlabelled = (np.isnan(self._values[row]) & self._words[data].all(axis=0)).any()
        values = self._values[row, columns]
        # Adding up the table is a pass of its own, so only a row that stands out earns one.
        if np.mean(np.abs(values) > (1 if unlabelled else 2) * _sizes(others[:, columns]).max(axis=0)) < 0.5:
            return {}
        total, size, _, addends = (self._sums - _sums(self._values[rest]))[:, columns]
        agrees = _close(values, total, size) & (addends > 2 - unlabelled)
        # A few small numbers can add up by chance.
        if agrees.mean() < 0.5 or addends[agrees].sum() < (4 if unlabelled else _LEAST_ADDENDS):
            return {}
        return {row: "this row holds the totals of the other rows, not data. Remove it"}

    @cached_property
    def _sums(self) -> NDArray[np.float64]:
        return np.sum([_sums(_values(frame, self._notation)) for frame in self._frames()], axis=0)


def _values(frame: pl.DataFrame, notation: Notation) -> NDArray[np.float64]:
    """Shape (rows, columns): NaN for a gap, and infinity for a word."""
    if all(dtype == pl.String for dtype in frame.dtypes):  # One call for all, since there may be thousands.
        return parse_numbers(pl.concat(frame.get_columns()), notation).reshape(frame.width, frame.height).T
    return np.column_stack(
        [parse_numbers(column.to_physical() if column.dtype == pl.Duration else column, notation) for column in frame]
    )


def _sizes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    # Capped, so that no sum overflows.
    return np.where(np.isfinite(values), np.minimum(np.abs(values), 1e150), 0)


def _sums(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each column's total, total size, count of numbers, and count of those that are not zero."""
    sizes = _sizes(values)
    return np.asarray(
        np.array([each.sum(axis=0) for each in (np.copysign(sizes, values), sizes, np.isfinite(values), sizes > 0)]),
        np.float64,
    )


def _close(values: NDArray[np.float64], total: NDArray[np.float64], size: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.abs(values - total) <= 1e-3 * np.abs(total) + 1e-9 * size
