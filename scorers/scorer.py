"""Scores tables in memory."""

from collections.abc import Container, Sequence
from functools import cache, partial
from typing import Any, TypeGuard

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import BAD_ROW, Engine, check_not_forked, is_forked, parallel_map, thread_count
from ..model import Model, UsageError, output_name
from ..tables import MemoryTable, as_series, open_frame, plain_numbers, readable, vector_columns
from .binding import Binder, Bound
from .blame import all_problems
from .one_row import RowScorer
from .outputs import KEEP_BAD_ROWS, BadRows, ScoreOptions, output_names, output_types
from .problems import first_error, row_in_memory
from .resolving import ModelArgument, resolve_model
from .spark import is_spark_frame, score_spark
from .step import ScoringStep

_LEAST_SHARED_ROWS = 20_000


def load(source: ModelArgument, *, columns: Sequence[str] | None = None, threads: int | None = None) -> "Scorer":
    """A scorer for a PMML, PFA or ONNX file from any producer, given its path, its bytes or its training folder."""
    found = resolve_model(source)
    return Scorer(found.model, columns=found.columns if columns is None else columns, threads=threads)


class Scorer:
    """Scores rows with one model. It pickles, and is safe to call from many threads.

    `columns` names the table's column for each input, if they differ from the model's own names or it has none.
    """

    def __init__(self, model: Model, *, columns: Sequence[str] | None = None, threads: int | None = None) -> None:
        if not isinstance(model, Model):
            raise UsageError(f"expected a Model, not {type(model).__name__}. Use load() for a file")
        self.model = model
        self.columns, self._threads = columns, threads
        self._thread_count = thread_count(threads)
        self._engine = Engine(model, threads)
        self._binder = Binder.of(model, columns)
        self._row_scorer = RowScorer(self._engine, self._binder)
        self._ids = np.array(model.ids, dtype=np.int64 if isinstance(model.ids[0], int) else object)
        self._ids_are_positions = model.ids == tuple(range(model.k))
        if self._ids_are_positions:
            self._ids = self._ids.astype(np.int32)
        self._plain_names = tuple(output_types(model, ScoreOptions()))

    def predict(self, rows: Any, *, columns: Sequence[str] | None = None) -> NDArray[Any]:
        """Each row's cluster id. A row that cannot be scored raises `DataError`."""
        if columns is None and type(rows) is dict and (answer := self._row_scorer(rows)):
            return self._ids[answer[0] : answer[0] + 1].copy()
        if is_spark_frame(rows):
            raise UsageError("predict() would collect a Spark DataFrame here. Use score(), which runs on the executors")
        positions = self._engine.positions(rows) if self._is_ready(rows) and columns is None else None
        if positions is None and is_forked() and not self._binder.categories:
            # Plain numbers need no Polars, so they still work here.
            numbers = plain_numbers(rows, self._binder_for(columns).positions)
            positions = None if numbers is None else self._engine.positions(numbers)
        if positions is None or positions.min(initial=0) == BAD_ROW:
            check_not_forked()
            binder = self._binder_for(columns)
            bound = self._bind(rows, open_frame(rows, binder.is_one_row), binder)
            positions = self._engine.positions(bound.values)
            if bound.problems or positions.min(initial=0) == BAD_ROW:
                problems = all_problems(self.model, bound, positions == BAD_ROW, limit=1)
                raise first_error(problems, row_in_memory, f"use score() and {KEEP_BAD_ROWS}")
        return positions if self._ids_are_positions else self._ids.take(positions)

    def score(
        self,
        rows: Any,
        *,
        columns: Sequence[str] | None = None,
        bad_rows: BadRows = "stop",
        all_distances: bool = False,
        explain: bool = False,
        prefix: str = "",
    ) -> Any:
        """The same kind of table as `rows`, with `cluster`, `distance` and `flags` after its own columns.

        `rows` may be a pandas, Polars or Arrow table, a LazyFrame, a Spark DataFrame, a dict of columns, a list of
        dicts, one dict, or a 2-D array, which gives a structured array. The options are those of `kferry score`.
        """
        plain = columns is None and bad_rows in ("stop", "keep") and not (all_distances or explain)
        if plain and type(rows) is dict and (answer := self._row_scorer(rows)):
            return self._extended_row(rows, *answer, prefix)
        check_not_forked()
        options = ScoreOptions(bad_rows=bad_rows, all_distances=all_distances, explain=explain, prefix=prefix)
        if is_spark_frame(rows):
            return score_spark(rows, self.step(options, rows.columns, columns))
        if isinstance(rows, pl.LazyFrame):
            return _score_lazily(rows, self.step(options, rows.collect_schema(), columns))
        binder = self._binder_for(columns)
        frame = open_frame(rows, binder.is_one_row)
        step = ScoringStep(self._engine, binder, options, set(frame.names))
        return frame.extended(step.score(self._bind(rows, frame, binder), row_in_memory).added)

    def step(self, options: ScoreOptions, taken: Container[str], columns: Sequence[str] | None = None) -> ScoringStep:
        """What scores a table part by part, if its own column names are `taken`."""
        return ScoringStep(self._engine, self._binder_for(columns), options, taken)

    def __repr__(self) -> str:
        return f"Scorer({self.model!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Scorer, columns=self.columns, threads=self._threads), (self.model,)

    def _is_ready(self, rows: Any) -> TypeGuard[NDArray[Any]]:
        """Whether the engine can take `rows` as they are."""
        return (
            type(rows) in (np.ndarray, np.memmap)
            and rows.shape[1:] == (len(self.model.inputs),)
            and rows.dtype.kind in "iuf"
            and not (self._binder.categories or self._binder.renames)
        )

    def _binder_for(self, columns: Sequence[str] | None) -> Binder:
        return self._binder if columns is None else Binder.of(self.model, columns)

    def _bind(self, rows: Any, frame: MemoryTable, binder: Binder) -> Bound:
        if not frame.names and not frame.height:
            return binder.bind_columns([pl.Series(name, []) for name in binder.wanted])
        threads = self._thread_count if frame.height >= _LEAST_SHARED_ROWS else 1
        if self.model.lone_vector and not binder.renames and self._is_ready(rows):
            return binder.bind_columns([as_series(self.model.lone_vector, rows)] * len(binder.inputs))
        column = cache(lambda position: readable(frame.column(position)))
        vectors = []
        if frame.named and binder.takes_any_vector(frame.names):
            found = parallel_map(column, range(len(frame.names)), threads)
            vectors = vector_columns({each.name: each.dtype for each in found})
        positions = binder.positions(frame.names, frame.named, vectors)
        parallel_map(column, list(dict.fromkeys(positions)), threads)
        return binder.bind_columns(list(map(column, positions)), threads=threads)

    def _extended_row(self, row: dict[Any, Any], position: int, distance: float, flags: str, prefix: str) -> Any:
        model, names = self.model, self._plain_names
        if prefix or not row.keys().isdisjoint(names):
            names = output_names(names, prefix, row)
        scored = {**row, names[0]: model.ids[position], names[1]: distance, names[2]: flags}
        if model.names is not None:
            scored[names[3]] = model.names[position]
        return scored


def _score_lazily(rows: pl.LazyFrame, step: ScoringStep) -> pl.LazyFrame:
    schema = rows.collect_schema()
    sources = step.binder.sources(schema.names(), vectors=vector_columns(schema))
    index = output_name("row", {*schema, *step.schema})

    def score_part(part: pl.DataFrame) -> pl.DataFrame:
        columns = {name: readable(part[name]) for name in set(sources)}
        bound = step.binder.bind_columns([columns[name] for name in sources])
        scored = step.score(bound, lambda row: row_in_memory(part[index][row]))
        return part.drop(index).hstack(scored.added)

    return rows.with_row_index(index).map_batches(score_part, schema={**schema, **step.schema}, streamable=True)
