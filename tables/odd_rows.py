"""Units rows and totals rows, which spreadsheets put at the ends of a table, and subtotals within it.

A word such as Total is not enough, since it may be a real category. The row's numbers must be the sums.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model import option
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

Rows = NDArray[np.intp]
Frames = Callable[[], Iterable[pl.DataFrame]]


def find_odd_rows(
    window: Callable[[Rows], pl.DataFrame], rows: Rows, ends: tuple[bool, bool], notation: Notation, frames: Frames
) -> dict[int, str]:
    """Which of a batch's filled `rows` are odd, and why. `ends` says whether it starts the table, and ends it.

    `window` gives some of its rows. `frames` gives the whole table, in case it must be added up.
    """
    table_sums = cache(lambda: np.sum([_sums(_values(frame, notation)) for frame in frames()], axis=0))
    found: dict[int, str] = {}
    if len(rows) > 1 and ends[0]:
        first = _Window(window(rows[:_WINDOW_ROWS]), notation, table_sums)
        if reason := first.units() or first.totals(0, slice(1)):
            found[int(rows[0])] = reason
    if len(rows) > 1 and ends[1]:
        last = _Window(window(rows[-_WINDOW_ROWS:]), notation, table_sums)
        ending = range(-min(_END_ROWS, len(rows) - 1), 0)
        for row in ending:
            # A row of averages may stand below one of totals, and is no part of the same sums.
            start = next((above for above in ending if above < row and rows[above] in found), row)
            if reason := last.totals(row, slice(start, None)):
                found[int(rows[row])] = reason
        end = rows[-_END_ROWS:]
        found = {int(end[row]): why for row, why in _last_subtotals(window(end), notation, frames).items()} | found
    return found


def mentions_sums(text: bytes) -> bool:
    """A quick look at the start of a table, which spares most tables the search for subtotals."""
    return bool(pl.Series([text[:_PEEK_BYTES].decode(errors="ignore")]).str.contains(f"(?i){_SUM_WORD}").item())


def find_subtotals(frame: pl.DataFrame, notation: Notation, starts_table: bool = True) -> dict[int, str]:
    """Rows with a label such as `North Total`, if most such rows hold the sums of the rows since the last one.

    A later batch is searched only if the first had subtotals, and so needs no such proof.
    """
    labels = _group_labels(frame)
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
    unjudged = addends.sum(axis=1) == 0
    unjudged[0] = not starts_table
    real_sums = adds_up & (agrees & (addends > 1)).any(axis=1)
    if starts_table and not (real_sums.any() and adds_up[~unjudged].mean() > 0.5):
        return {}
    return {row: _totals_reason(labels[row]) for row in rows[adds_up | unjudged].tolist()}


def _group_labels(frame: pl.DataFrame) -> dict[int, str]:
    return {
        row: text
        for column in map(unnamed, frame)
        if column.dtype == pl.String and (found := column.str.contains(_GROUP_LABEL)).any()
        for row, text in zip(found.arg_true(), column.filter(found), strict=True)
    }


def _last_subtotals(end: pl.DataFrame, notation: Notation, frames: Frames) -> dict[int, str]:
    """Those among the table's last rows that sum up a group so long that no search of the table's start could tell."""
    if not mentions_sums(str(end.rows()).encode()) or not (labels := _group_labels(end)):
        return {}
    verdicts, sums = [], np.zeros((4, end.width))
    for frame in frames():
        values, start = _values(frame, notation), 0
        for row in sorted(_group_labels(frame)):
            total, size, _, addends = sums + _sums(values[start:row])
            agrees = _close(values[row], total, size) & (addends >= _WINDOW_ROWS)
            verdicts.append(2 * agrees.sum() >= max(np.isfinite(values[row]).sum(), 1))
            sums, start = np.zeros_like(sums), row + 1
        sums += _sums(values[start:])
    last = zip(sorted(labels), verdicts[-len(labels) :], strict=True)
    return {row: _totals_reason(labels[row]) for row, is_sum in last if is_sum}


def _totals_reason(label: str | None) -> str:
    what = f"is a totals row ({label.strip()[:60]!r})" if label else "row holds the totals of the other rows"
    return f"this {what}, not data. Remove it, or pass {option('totals', 'keep')} if it is data"


class _Window:
    """The rows at one end of a table."""

    def __init__(self, rows: pl.DataFrame, notation: Notation, table_sums: Callable[[], NDArray[np.float64]]) -> None:
        self._rows, self._table_sums = rows, table_sums
        self._values = _values(rows, notation)
        self._words = np.isinf(self._values)
        self._numeric = np.isfinite(self._values).sum(axis=0) >= np.maximum(self._words.sum(axis=0), 1)

    def units(self) -> str | None:
        words = np.flatnonzero(self._words[0] & self._numeric)
        if len(words) < 2 or np.isfinite(self._values[0]).any():
            return None
        shown = ", ".join(repr(str(self._rows[0, int(column)])[:20]) for column in words[:3])
        return f"this row holds units or names ({shown}), not data. Remove it, or name it with {option('header')}"

    def totals(self, row: int, rest: slice) -> str | None:
        """Why the row is no data, if it holds the sums of the table without the window's `rest`."""
        columns, others = self._numeric & np.isfinite(self._values[row]), np.delete(self._values, rest, axis=0)
        if len(others) < 2 or not columns.any():
            return None
        values, label = self._values[row, columns], self._label(row)
        unlabelled = (np.isnan(self._values[row]) & np.isinf(others).all(axis=0)).any()
        # Adding up the table is a pass of its own, so only a row that stands out earns one.
        larger = np.abs(values) > (1 if unlabelled else 2) * _sizes(others[:, columns]).max(axis=0)
        if not label and larger.mean() < 0.5:
            return None
        total, size, count, addends = (self._table_sums() - _sums(self._values[rest]))[:, columns]
        agrees = _close(values, total, size) | (bool(label) & _close(values * count, total, size))
        # A few small numbers can add up by chance.
        agrees &= addends > (1 if label or unlabelled else 2)
        enough = addends[agrees].sum() >= (2 if label else 4 if unlabelled else _LEAST_ADDENDS)
        return _totals_reason(label) if enough and agrees.mean() >= 0.5 else None

    def _label(self, row: int) -> str | None:
        """A word for a total that the row alone has."""
        for column in np.flatnonzero(self._words[row]).tolist():
            cells = self._rows.to_series(column)
            text = cells[row]
            if isinstance(text, str) and len(text) < 60 and _LABEL.fullmatch(text) and (cells == text).sum() == 1:
                return text
        return None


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
