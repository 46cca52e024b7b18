"""Ties a table's columns to a model's inputs, and turns them into what the engine takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import parallel_map
from ..model import UNSEEN, DataError, Input, Model, NumberInput, TextInput, UsageError, option, quoted
from ..model.graph import missing_markers
from ..model.options import parse_list
from ..tables import PLAIN, Notation, match_columns, parse_numbers, texts_at
from .categories import CategoryCodes
from .problems import Locate, Problem, Rows, first_error, row_in_memory


@dataclass(frozen=True)
class Bound:
    """Some rows, ready for the engine. The dicts go by input name, and list only inputs that have any."""

    columns: list[NDArray[np.float64]] = field(default_factory=list)
    """One for each input. NaN is a gap, infinity is a bad value, and text comes as codes."""
    sources: list[pl.Series] = field(default_factory=list)
    """The same columns as they arrived, under the table's names."""
    gaps: dict[str, Rows] = field(default_factory=dict)
    unseen: dict[str, Rows] = field(default_factory=dict)
    tidied: dict[str, int] = field(default_factory=dict)
    """How many values matched a category, but not exactly."""
    problems: list[Problem] = field(default_factory=list)

    def check(self, locate: Locate = row_in_memory, other_remedy: str = "") -> Self:
        """Raise the error for the first bad value, if there is one."""
        if self.problems:
            raise first_error(self.problems, locate, other_remedy)
        return self

    def unexplained(self, unscored: NDArray[np.bool_]) -> Rows:
        """Those of the marked rows that have no bad value."""
        unscored = unscored.copy()
        for problem in self.problems:
            unscored[problem.rows] = False
        return np.flatnonzero(unscored)

    def without(self, dropped: NDArray[np.bool_]) -> Self:
        """The same rows, with nothing to report about those that `dropped` marks."""

        def kept(lists: dict[str, Rows]) -> dict[str, Rows]:
            return {name: left for name, rows in lists.items() if (left := rows[~dropped[rows]]).size}

        problems = [replace(each, rows=left) for each in self.problems if (left := each.rows[~dropped[each.rows]]).size]
        return replace(self, gaps=kept(self.gaps), unseen=kept(self.unseen), problems=problems)

    def matrix(self) -> NDArray[np.float64]:
        """Shape (rows, inputs), with each column contiguous."""
        return np.array(self.columns).T


class Binder:
    """Binds tables to `inputs`.

    `columns` names the table's column for each input. `positional` says that the inputs have no real names.
    """

    def __init__(self, inputs: Sequence[Input], columns: Sequence[str] | None = None, positional: bool = False) -> None:
        self.inputs = tuple(inputs)
        self.wanted = (
            [each.name for each in inputs] if columns is None else list(parse_list(option("columns"), columns))
        )
        self.renames = columns is not None
        self.positional = positional and not self.renames
        self.categories = {each.name: CategoryCodes(each) for each in inputs if isinstance(each, TextInput)}
        self.markers = {each.name: _markers(each) for each in inputs}
        """The numbers or codes that the model itself declares to be missing."""
        if len(self.wanted) != len(inputs):
            raise UsageError(
                f"{option('columns')} names {len(self.wanted)} columns, but the model has {len(inputs)} inputs"
            )
        if len(set(self.wanted)) != len(inputs):
            raise UsageError(f"{option('columns')} names a column twice: {quoted(self.wanted)}")

    @classmethod
    def of(cls, model: Model, columns: Sequence[str] | None = None) -> Self:
        binder = cls(model.inputs, columns, model.layout == "positional")
        for name, markers in missing_markers(model.steps).items():
            binder.markers[name] |= frozenset(markers)
        return binder

    def positions(self, available: Sequence[str], named: bool = True) -> list[int]:
        """Where each input is among a table's columns. `named` is False for an array."""
        all_found, fits = set(self.wanted) <= set(available), len(available) == len(self.inputs)
        if named:
            by_position = self.positional and not all_found
        else:
            # An array's made-up names count only where someone chose among them.
            by_position = self.positional or not all_found or (fits and not self.renames)
        if by_position or available == self.wanted:
            if not fits:
                raise DataError(self._wrong_width(len(available), named))
            return list(range(len(available)))
        position = {name: index for index, name in enumerate(available)}
        return [position[name] for name in match_columns(self.wanted, available, self.renames)]

    def sources(self, available: Sequence[str], table: str | None = None) -> list[str]:
        """The name of the table's column for each input. An error starts with `table`, the table's name."""
        try:
            return [available[position] for position in self.positions(available)]
        except DataError as error:
            raise error.within(table) if table else error from None

    def bind(self, frame: pl.DataFrame, notation: Notation = PLAIN) -> Bound:
        columns = frame.get_columns()
        return self.bind_columns([columns[position] for position in self.positions(frame.columns)], notation)

    def bind_columns(self, sources: Sequence[pl.Series], notation: Notation = PLAIN, threads: int = 1) -> Bound:
        """Bind one column for each input, in the inputs' order."""

        def convert(index: int) -> tuple[NDArray[np.float64], Rows, Rows, int]:
            """The values, the gaps, the rows that are unseen or bad, and how many were tidied."""
            if categories := self.categories.get(self.inputs[index].name):
                codes, tidied = categories.encode(sources[index], notation)
                odd = np.flatnonzero(~(codes >= 0))
                unseen = codes[odd] == UNSEEN
                return codes, odd[~unseen], odd[unseen], tidied
            values = parse_numbers(sources[index], notation)
            odd = np.flatnonzero(~np.isfinite(values))
            bad = np.isinf(values[odd])
            if bad.any() and isinstance(column := self.inputs[index], NumberInput) and column.rules.missing_words:
                values = values.copy()
                declared = texts_at(sources[index], odd[bad]).str.strip_chars().is_in(column.rules.missing_words)
                values[odd[bad][declared.to_numpy()]] = np.nan
                bad = np.isinf(values[odd])
            return values, odd[~bad], odd[bad], 0

        converted = parallel_map(convert, range(len(sources)), threads)
        bound = Bound(sources=list(sources))
        for column, source, (values, gaps, strange, tidied) in zip(self.inputs, sources, converted, strict=True):
            bound.columns.append(values)
            if markers := self.markers[column.name]:
                gaps = np.flatnonzero(np.isnan(values) | np.isin(values, list(markers)))
            if gaps.size:
                bound.gaps[column.name] = gaps
            if tidied:
                bound.tidied[column.name] = tidied
            if strange.size and isinstance(column, TextInput):
                bound.unseen[column.name] = strange
            elif strange.size:
                bound.problems.extend(_number_problems(source, strange, notation))
        return bound

    def _wrong_width(self, found: int, named: bool) -> str:
        if named:
            return (
                f"the model has {len(self.inputs)} unnamed inputs, and the table has {found} columns. "
                f"Name the ones to use, in the model's order, with {option('columns')}"
            )
        return f"the array has {found} columns, but the model takes {len(self.inputs)}: {quoted(self.wanted)}"


def _markers(column: Input) -> frozenset[float]:
    if isinstance(column, TextInput):
        return frozenset(column.codes[text] for text in column.rules.missing_values if text)
    return frozenset(column.rules.missing_values)


def _number_problems(source: pl.Series, rows: Rows, notation: Notation) -> list[Problem]:
    texts = texts_at(source, rows).str.strip_chars()
    infinite = texts.cast(pl.Float64, strict=False).is_infinite().fill_null(False).to_numpy()
    marked = texts.str.contains(r"^[+-]?[0-9.,' ]*[0-9][.,][0-9][0-9.,' ]*$").to_numpy() & ~infinite
    marks = "is not a number" + (
        f" with the decimal mark {notation.decimal!r}" if notation.decimal else " beyond doubt"
    )
    problems = [
        Problem(rows[infinite], "is not a finite number", source),
        Problem(rows[marked], marks, source, f"Give the decimal mark with {option('decimal')}", unreadable=True),
        Problem(rows[~infinite & ~marked], "is not a number", source, unreadable=True),
    ]
    return [problem for problem in problems if problem.rows.size]
