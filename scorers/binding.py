"""Ties a table's columns to a model's inputs, and turns them into what the engine takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import parallel_map
from ..model import (
    UNSEEN,
    DataError,
    Input,
    Model,
    NumberInput,
    TextInput,
    UsageError,
    column_of,
    column_spans,
    option,
    quoted,
    vector_spans,
)
from ..model.graph import missing_markers
from ..model.options import parse_list
from ..tables import (
    ARRAY_COLUMN,
    PLAIN,
    Notation,
    cell_vector,
    match_columns,
    name_key,
    parse_numbers,
    texts_at,
    vector_columns,
)
from .categories import CategoryCodes
from .problems import Locate, Problem, Rows, first_error, row_in_memory
from .vectors import bind_vector

_NO_VALUES = np.empty(0)


@dataclass(frozen=True)
class Bound:
    """Some rows, ready for the engine. The dicts go by the model's column names, and list only those that have any."""

    columns: list[NDArray[Any]] = field(default_factory=list)
    """One for each input. NaN is a gap, infinity is a bad value, and text comes as codes.

    They are float64, but for the elements of a vector, which are views of its matrix and may be float32.
    """
    sources: list[pl.Series] = field(default_factory=list)
    """The same columns as they arrived, under the table's names."""
    gaps: dict[str, Rows] = field(default_factory=dict)
    unseen: dict[str, Rows] = field(default_factory=dict)
    tidied: dict[str, int] = field(default_factory=dict)
    """How many values matched a category, but not exactly."""
    problems: list[Problem] = field(default_factory=list)
    matrices: dict[int, NDArray[Any]] = field(default_factory=dict)
    """The vector columns as they arrived, each by the place of its first element among the inputs."""

    @property
    def values(self) -> NDArray[Any] | list[NDArray[Any]]:
        """What the engine reads fastest."""
        return self.matrix() if self.matrices else self.columns

    def vector(self, span: slice) -> NDArray[Any]:
        """The matrix of the vector whose elements these inputs are."""
        found = self.matrices.get(span.start)
        return np.array(self.columns[span]).T if found is None else found[:, : span.stop - span.start]

    def parts(self) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each single input's values and each vector's matrix, with its place among the inputs."""
        place = 0
        while place < len(self.columns):
            yield place, (values := self.matrices.get(place, self.columns[place]))
            place += values.shape[1] if values.ndim == 2 else 1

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

    @np.errstate(over="ignore")
    def matrix(self) -> NDArray[Any]:
        """Shape (rows, inputs). Each column is contiguous, or with vectors each row, in float32 if that is exact."""
        if not self.matrices:
            return np.array(self.columns).T
        parts = [values if values.ndim == 2 else values[:, None] for _, values in self.parts()]
        if len(parts) == 1:
            return parts[0]
        is_narrow = all(each.dtype == np.float32 for each in self.matrices.values()) and all(
            each.dtype == np.float32 or np.array_equal(each.astype(np.float32), each, equal_nan=True) for each in parts
        )
        return np.concatenate(parts, axis=1, dtype=np.float32 if is_narrow else np.float64)


class Binder:
    """Binds tables to `inputs`.

    `columns` names the table's column for each input, or for each of the model's columns. `positional` says that the
    inputs have no real names. Lists here go by input, so a vector's column comes once for each element.
    """

    def __init__(self, inputs: Sequence[Input], columns: Sequence[str] | None = None, positional: bool = False) -> None:
        self.inputs = tuple(inputs)
        self.vectors = vector_spans(inputs)
        self._own = [column_of(each) for each in inputs]
        self.wanted = self._own if columns is None else self._chosen(parse_list(option("columns"), columns), positional)
        self.renames = columns is not None
        self.positional = positional and not self.renames
        self.categories = {each.name: CategoryCodes(each) for each in inputs if isinstance(each, TextInput)}
        self.markers = {each.name: _markers(each) for each in inputs}
        """The numbers or codes that the model itself declares to be missing."""
        self._has_markers = any(self.markers.values())

    def _chosen(self, names: Sequence[str], positional: bool) -> list[str]:
        own, width = list(dict.fromkeys(self._own)), len(self.inputs)
        if len(set(names)) == 1 and len(names) in (1, width) and self._are_numbers and positional:
            return [names[0]] * width
        if len(names) not in (len(own), width):
            has = f"{len(own)}: {quoted(own)}" if self.vectors else f"{width} inputs"
            raise UsageError(f"{option('columns')} names {len(names)} columns, but the model has {has}")
        chosen = (
            list(names) if len(names) == width else list(map(dict(zip(own, names, strict=True)).__getitem__, self._own))
        )
        shared = [span for span in self.vectors.values() if len(set(chosen[span])) == 1]
        is_array = set(chosen) == {ARRAY_COLUMN} and self._are_numbers
        if len(set(chosen)) != width - sum(span.stop - span.start - 1 for span in shared) and not is_array:
            raise UsageError(f"{option('columns')} names a column twice: {quoted(names)}")
        return chosen

    @property
    def _are_numbers(self) -> bool:
        return not any(isinstance(each, TextInput) for each in self.inputs)

    @classmethod
    def of(cls, model: Model, columns: Sequence[str] | None = None) -> Self:
        binder = cls(model.inputs, columns, model.layout == "positional")
        for name, markers in missing_markers(model.steps).items():
            binder.markers[name] |= frozenset(markers)
            binder._has_markers = True
        return binder

    def takes_any_vector(self, available: Collection[str]) -> bool:
        """Whether a table's one vector column would serve, whatever its name, since the model came from an array."""
        from_array = self.positional or (set(self.wanted) == {ARRAY_COLUMN} and bool(self.vectors) and not self.renames)
        return from_array and not self.categories and not set(self.wanted) <= set(available)

    def is_one_row(self, record: Mapping[Any, Any]) -> bool:
        """Whether a dict of lists is one row with its vectors, rather than a table of columns."""
        keys = {name_key(self.wanted[span.start]) for span in self.vectors.values()}
        is_lone = len(record) == 1 < len(self.inputs) and self.takes_any_vector(record)
        cells = (cell_vector(value) for key, value in record.items() if is_lone or name_key(str(key)) in keys)
        return any(cell is not None and cell.size for cell in cells)

    def positions(self, available: Sequence[str], named: bool = True, vectors: Sequence[str] = ()) -> list[int]:
        """Where each input is among a table's columns, of which `vectors` hold lists. `named` is False for an array."""
        all_found, fits = set(self.wanted) <= set(available), len(available) == len(self.inputs)
        if len(vectors) == 1 and self.takes_any_vector(available):
            return [available.index(vectors[0])] * len(self.inputs)
        if list(available) == [ARRAY_COLUMN] and not (fits or self.categories or self.renames):
            return [0] * len(self.inputs)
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
        wanted = list(self.wanted)
        for name, span in () if self.renames or all_found else self.vectors.items():
            if name not in position and self.inputs[span.start].name in position:  # A column for each, as in PMML.
                wanted[span] = [each.name for each in self.inputs[span]]
        distinct = list(dict.fromkeys(wanted))
        found = dict(zip(distinct, match_columns(distinct, available, self.renames), strict=True))
        return [position[found[name]] for name in wanted]

    def sources(self, available: Sequence[str], table: str | None = None, vectors: Sequence[str] = ()) -> list[str]:
        """The name of the table's column for each input. An error starts with `table`, the table's name."""
        try:
            return [available[position] for position in self.positions(available, True, vectors)]
        except DataError as error:
            raise error.within(table) if table else error from None

    def bind(self, frame: pl.DataFrame, notation: Notation = PLAIN) -> Bound:
        columns = frame.get_columns()
        vectors = vector_columns(frame.schema) if self.takes_any_vector(frame.columns) else ()
        return self.bind_columns([columns[at] for at in self.positions(frame.columns, True, vectors)], notation)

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

        bound, singles = Bound([_NO_VALUES] * len(self.inputs), list(sources)), list(range(len(self.inputs)))
        gapped: dict[int, Rows] = {}
        for span in reversed(self._runs(sources)):
            del singles[span]
            gapped |= self._bind_run(bound, span, notation)
        for index, (values, gaps, strange, tidied) in zip(
            singles, parallel_map(convert, singles, threads), strict=True
        ):
            column, source, bound.columns[index] = self.inputs[index], sources[index], values
            if markers := self.markers[column.name]:
                gaps = np.flatnonzero(np.isnan(values) | np.isin(values, list(markers)))
            if gaps.size:
                gapped[index] = gaps
            if tidied:
                bound.tidied[column.name] = tidied
            if strange.size and isinstance(column, TextInput):
                bound.unseen[column.name] = strange
            elif strange.size:
                bound.problems.extend(_number_problems(source, strange, notation))
        for index, gaps in sorted(gapped.items()):
            name = self._own[index]
            bound.gaps[name] = np.union1d(bound.gaps[name], gaps) if name in bound.gaps else gaps
        return bound

    def _runs(self, sources: Sequence[pl.Series]) -> list[slice]:
        """The inputs that take their values from a column of vectors."""

        def share_a_column(span: slice) -> bool:
            first, last = sources[span.start], sources[span.stop - 1]
            if span.stop - span.start > 1:
                return first.name == last.name and (
                    first is last or self.renames or first.dtype.is_nested() or bool(self.vectors)
                )
            return first.dtype.is_nested() and (self.positional or bool(self.vectors))

        if sources and not self.categories and share_a_column(everything := slice(0, len(self.inputs))):
            return [everything]
        return [span for span in self.vectors.values() if share_a_column(span)]

    def _bind_run(self, bound: Bound, span: slice, notation: Notation) -> dict[int, Rows]:
        """Returns the rows with a gap, by the place of each of the model's columns."""
        matrix, rows, problems = bind_vector(bound.sources[span.start], span.stop - span.start, notation)
        bound.columns[span], bound.matrices[span.start] = matrix.T, matrix
        bound.problems.extend(problems)
        gapped = {}
        for part in column_spans(self.inputs[span]).values() if rows.size or self._has_markers else ():
            if markers := self.markers[self.inputs[span.start + part.start].name]:
                gaps = np.flatnonzero((np.isnan(matrix[:, part]) | np.isin(matrix[:, part], list(markers))).any(axis=1))
            else:
                gaps = rows[np.isnan(matrix[rows, part]).any(axis=1)]
            if gaps.size:
                gapped[span.start + part.start] = gaps
        return gapped

    def _wrong_width(self, found: int, named: bool) -> str:
        if named:
            return (
                f"the model has {len(self.inputs)} unnamed inputs, and the table has {found} columns. "
                f"Name the ones to use, in the model's order, with {option('columns')}"
            )
        names = quoted(list(dict.fromkeys(self.wanted)))
        return f"the array has {found} columns, but the model takes {len(self.inputs)}: {names}"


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
