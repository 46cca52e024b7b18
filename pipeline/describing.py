"""What columns that a model does not use say about its clusters. None of it goes into a model file."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..clustering.datasets import Block, TableSource
from ..engine import BAD_ROW, Engine, Floats, Positions
from ..engine.sums import Moments
from ..model import DataError, Input, Model, TextInput, option
from ..reporting import CategoryStates, ReportOptions, Summary, figures
from ..scorers import Binder, first_error
from ..tables import Batch, category_text, unnamed
from .preparation import (
    Known,
    PreparationOptions,
    choose_inputs,
    empty_rows,
    find_column,
    find_columns,
    profile_table,
    range_problems,
)

_EXAMPLES = 5
Assign = Callable[[Batch], Block]


@dataclass(frozen=True)
class Describer:
    """Made before the fit, so that a wrong name costs no time."""

    source: TableSource[Batch]
    inputs: Sequence[Input]
    """The described columns, as training would read them."""
    examples: str | None

    @classmethod
    def of(
        cls, source: TableSource[Batch], options: ReportOptions, default_gaps: bool, categorical: Sequence[str] = ()
    ) -> "Describer | None":
        if not (options.describe or options.examples):
            return None
        examples = options.examples and find_column("examples", options.examples, source.columns)
        if not options.describe:
            return cls(source, [], examples)
        columns, known = find_columns("describe", options.describe, source.columns), Known(default_gaps=default_gaps)
        codes = [name for name in find_columns("categorical", categorical, source.columns) if name in columns]
        try:
            profile = profile_table(source, wanted := PreparationOptions(columns=columns, categorical=codes), known)
            if spelled := [name for name, each in profile.columns.items() if each.numbers.coded and each.numbers.whole]:
                profile = profile_table(source, wanted := replace(wanted, categorical=[*codes, *spelled]), known)
            chosen = choose_inputs(profile, wanted, wanted.asked_for, source.name, known)
        except DataError as error:
            raise error.within(option("describe")) from None
        return cls(source, chosen.inputs, examples)

    def added_to(self, summary: Summary, model: Model, needed: Sequence[str], bind: Assign) -> Summary:
        """One pass over the table. `bind` makes the model's block of a batch that has the `needed` columns."""
        columns = dict.fromkeys([*needed, *(each.name for each in self.inputs), *filter(None, [self.examples])])
        job = partial(_tally, Engine(model, 1), bind, Binder(self.inputs), self.examples)
        tally = self.source.narrowed(list(columns)).reduce(job)
        described = _figures(self.inputs, tally)
        clusters = [
            replace(cluster, **described[place], examples=[value for _, _, value in tally.nearest[place]])
            for place, cluster in enumerate(summary.clusters)
        ]
        population = replace(summary.population, **described[-1])
        return replace(summary, clusters=clusters, population=population, examples_column=self.examples)


@dataclass(frozen=True)
class _DescribedTally:
    columns: list[Moments]
    """By cluster, of a number column's values and of whether they are gaps. For text, by cluster and category, and only
    the weights count.
    """
    nearest: list[list[tuple[float, str, Any]]]
    """By cluster: the distance, the value as text, which settles ties in any row order, and the value."""

    def __add__(self, other: "_DescribedTally") -> "_DescribedTally":
        columns = list(map(operator.add, self.columns, other.columns))
        both = map(operator.add, self.nearest, other.nearest)
        return _DescribedTally(columns, [sorted(rows, key=lambda row: row[:2])[:_EXAMPLES] for rows in both])


def _tally(engine: Engine, bind: Assign, binder: Binder, examples: str | None, batch: Batch) -> _DescribedTally:
    block, k = bind(batch), engine.model.k
    positions, distances = engine.assign(block.values)
    counted = (
        (positions != BAD_ROW) & ~empty_rows(block.values) & (True if block.weights is None else block.weights > 0)
    )
    rows = np.flatnonzero(counted)
    positions, weights = positions[rows], None if block.weights is None else block.weights[rows]

    columns = _column_moments(binder, batch, rows, positions, k, weights) if binder.inputs else []

    nearest: list[list[tuple[float, str, Any]]] = [[] for _ in range(k)]
    if examples is not None:
        if batch.frame[examples].dtype.is_nested():
            raise DataError(
                f"{option('examples')} needs a column such as a name or a title, "
                f"and {examples!r} holds lists or records"
            )
        values = unnamed(batch.frame[examples]).gather(rows)
        texts = category_text(values)
        values = values if values.dtype.is_integer() else texts
        found = pl.DataFrame({"position": positions, "distance": distances[rows], "text": texts, "value": values})
        found = found.filter(pl.col("text") != "").sort("distance", "text").group_by("position").head(_EXAMPLES)
        for position, distance, text, value in found.iter_rows():
            nearest[position].append((distance, text, value))
    return _DescribedTally(columns, nearest)


def _column_moments(
    binder: Binder, batch: Batch, rows: NDArray[np.intp], positions: Positions, k: int, weights: Floats | None
) -> list[Moments]:
    """`positions` and `weights` are those of the batch's `rows`."""
    bound = binder.bind_columns([batch.frame[name] for name in binder.wanted], batch.notation)
    bound.check(batch.locate, f"name it in {option('missing')}")
    columns = []
    for column, values, source in zip(binder.inputs, bound.columns, bound.sources, strict=True):
        if isinstance(column, TextInput):
            states = CategoryStates.of(column)
            cells = positions * len(states.states) + states.classify(values[rows])
            columns.append(Moments.of(np.zeros((len(rows), 1)), cells, k * len(states.states), weights))
        elif problems := list(range_problems(values, source, logged=False)):
            raise first_error(problems, batch.locate)
        else:
            columns.append(Moments.of(np.column_stack([values[rows], np.isnan(values[rows])]), positions, k, weights))
    return columns


@np.errstate(invalid="ignore")
def _figures(inputs: Sequence[Input], tally: _DescribedTally) -> list[dict[str, Any]]:
    """The fields for each cluster, and then for all rows. Figures are of the rows that have a value."""
    found: list[dict[str, Any]] = [{"described": {}, "described_gaps": {}} for _ in range(len(tally.nearest) + 1)]
    for column, moments in zip(inputs, tally.columns, strict=True):
        if isinstance(column, TextInput):
            weights = moments.weight().reshape(len(tally.nearest), -1)
            weights = np.vstack([weights, weights.sum(axis=0)])
            gaps = weights[:, -1] / weights.sum(axis=1)  # The last state is the gap.
            if np.count_nonzero(weights[-1, :-1]) == 1:  # One word or a blank is a flag, whose blanks mean no.
                gaps[:] = 0
            else:
                weights = weights[:, :-1]
            shares = weights / weights.sum(axis=1, keepdims=True)
            by_group = [dict(zip(column.categories, figures(row), strict=False)) for row in shares]
        else:
            means, gaps = np.vstack([moments.mean(), moments.pooled().mean()]).T
            by_group = figures(means)
        for group, figure, gap in zip(found, by_group, figures(gaps), strict=True):
            group["described"][column.name] = figure
            if gaps[-1] > 0:
                group["described_gaps"][column.name] = gap
    return found
