"""Rows from a table: profile it, choose its columns, and bind them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from ...clustering.datasets import Block, TableSource
from ...engine import Floats
from ...model import DataError, Input, NumberInput, NumberRules, for_shell, option, quoted
from ...scorers import Binder, first_error
from ...tables import Batch
from . import selection
from .categories import CategoryCounts, categories_of
from .options import PreparationOptions
from .profiles import ColumnProfile, Profiler, TableProfile
from .rows import TrainingRows
from .validity import are_in_range, range_problems, row_weights

MOST_SPELLINGS = 10_000
"""Counted in one column. A column with more is left out."""
MOST_SPELLINGS_ASKED = 200_000
"""The same for a column that an option names."""


@contextmanager
def table_rows(
    source: TableSource[Batch], options: PreparationOptions, notify: Callable[[str], None]
) -> Iterator[TrainingRows]:
    """The rows, kept for many passes until the context ends."""
    options = options.for_columns(source.columns)
    profile = _profile(source, options)
    if profile.blank_rows:
        notify(f"Blank rows skipped: {profile.blank_rows:,}")
    if not profile.rows:
        problem = "no row with a weight above 0" if profile.weightless_rows else "no rows"
        raise DataError(f"{source.name} has {problem}, so there is nothing to train on")

    columns = {name: _judge(name, column, profile, options) for name, column in profile.columns.items()}
    kept = _kept(columns, options, source.name)
    reasons = {name: column.fault for name, column in columns.items() if name not in kept and column.fault}
    reasons |= dict.fromkeys(options.exclude, for_shell(f"named in {option('exclude')}"))
    texts = {name: categories for name in kept if (categories := columns[name].categories)}
    # A code such as -999 goes into the model, or scoring would take it for a measurement.
    rules = NumberRules(missing_values=tuple(sorted(profile.missing_codes)))
    inputs = [
        texts[name].as_input(name, options.max_categories) if name in texts else NumberInput(name, rules)
        for name in kept
    ]

    open_part = partial(_RawBatch, Binder(inputs), options)
    size = 8 * (profile.rows + profile.weightless_rows) * len(options.with_weight(kept))
    numbers = [name for name in kept if name not in texts]
    with source.narrowed(options.with_weight(kept), numbers).bound(partial(_block_of, open_part), size) as blocks:
        yield TrainingRows(
            inputs=inputs,
            blocks=blocks,
            options=options,
            columns=source.columns,
            raw=source,
            open_part=open_part,
            shares={name: categories.shares for name, categories in texts.items()},
            left_out={name: reasons[name] for name in source.columns if name in reasons},
            warnings=list(_rare_category_warnings(texts, options.max_categories)),
        )


def _profile(source: TableSource[Batch], options: PreparationOptions) -> TableProfile:
    def count(limits: dict[str, int], categorical: Iterable[str]) -> TableProfile:
        job = Profiler(limits, frozenset(categorical), options.weight_column)
        return source.narrowed(options.with_weight(limits)).reduce(job)

    asked, passed_over = options.asked_for, {*options.exclude, options.weight_column}
    names = [name for name in options.columns or source.columns if name not in passed_over]
    limits = {name: MOST_SPELLINGS_ASKED if name in asked else MOST_SPELLINGS for name in names}
    profile = count(limits, options.categorical)

    # Numbers are not counted by value. Where some turn out to be categories, such as 1, 2, A and B, look again.
    mixed = {
        name: limits[name]
        for name, column in profile.columns.items()
        if column.numbers.count and column.words.rows is not None
        if not selection.holds_numbers(column, profile.missing)
    }
    if not mixed:
        return profile
    columns = dict(profile.columns)
    for name, by_value in count(mixed, mixed).columns.items():
        if selection.holds_measurements(columns[name].words, by_value.words):
            by_value = replace(columns[name], declared=frozenset(["number"]))
        columns[name] = by_value
    return replace(profile, columns=columns)


@dataclass(frozen=True)
class _Verdict:
    fault: str | None
    """Why the column is left out, unless it is asked for."""
    categories: CategoryCounts | None = None
    """None for numbers."""
    obstacle: str | None = field(default=None, kw_only=True)
    """Why it cannot be clustered even then."""


def _judge(name: str, column: ColumnProfile, table: TableProfile, options: PreparationOptions) -> _Verdict:
    categorical, empty = name in options.categorical, _Verdict("empty", obstacle="has no values")
    if "nested" in column.declared:
        return _Verdict("nested or binary values", obstacle="holds nested or binary values")
    if "date" not in column.declared and selection.holds_numbers(column, table.missing):
        fault = selection.fault_of_numbers(name, column.numbers, table.rows)
        if selection.has_strays(column.words, table.missing):  # Binding will name the first, with its line.
            return _Verdict(None if fault == selection.CONSTANT else fault)
        return _Verdict(fault) if column.numbers.count else empty

    categories = categories_of(column.words, table.missing)
    if not categorical and selection.holds_dates(column, categories):
        return _Verdict(
            selection.DATES, obstacle=f"holds dates or times. Make numbers of them, or use {option('categorical')}"
        )
    if categories is None:
        obstacle = f"has over {column.words.limit:,} different values, too many for categories. Group them first"
        return _Verdict(selection.fault_of_uncounted(column.words), obstacle=obstacle)
    if not categories.rows:
        return empty
    if name in options.log:
        raise DataError(
            f"{option('log')} needs numbers, but column {name!r} holds text, such as {min(categories.rows)[:60]!r}"
        )
    return _Verdict(selection.fault_of_categories(name, categories, table.rows, options.max_categories), categories)


def _kept(columns: dict[str, _Verdict], options: PreparationOptions, table: str) -> list[str]:
    asked = options.asked_for
    kept = [name for name, column in columns.items() if name in asked or column.fault is None]
    for name in kept:
        if obstacle := columns[name].obstacle:
            raise DataError(f"{table}: column {name!r} {obstacle}")
    # A table's only column is what the user came to cluster. And identical rows do make one cluster.
    if not kept and (len(columns) == 1 or {each.fault for each in columns.values()} == {selection.CONSTANT}):
        kept = [name for name, column in columns.items() if not column.obstacle]
    if not kept:
        faults = quoted([f"{name}: {column.fault}" for name, column in columns.items()]) or "all are excluded"
        raise DataError(f"{table} has no column to cluster ({faults}). Name some with {option('columns')}")
    return kept


def _rare_category_warnings(texts: dict[str, CategoryCounts], most: int) -> Iterator[str]:
    for name, categories in texts.items():
        if len(categories.rows) > most:
            yield (
                f"column {name!r} has {len(categories.rows):,} categories. All but the {most} most common count as "
                f"unseen, which is {1 - categories.coverage(most):.1%} of its values. "
                f"{option('max_categories')} keeps more"
            )


@dataclass(frozen=True)
class _RawBatch:
    binder: Binder
    options: PreparationOptions
    batch: Batch

    def block(self) -> Block:
        bound = self.binder.bind(self.batch.frame, self.batch.notation)
        problems = list(bound.problems)
        for column, values, source in zip(self.binder.inputs, bound.columns, bound.sources, strict=True):
            logged = column.name in self.options.log
            if isinstance(column, NumberInput) and not are_in_range(values, logged):
                problems.extend(range_problems(values, source, logged))
        if problems:
            is_unreadable = min(problems, key=lambda each: each.rows[0]).unreadable
            other_remedy = (
                f"name it in {option('missing')}, or the column in {option('categorical')} or {option('exclude')}"
                if is_unreadable
                else ""
            )
            raise first_error(problems, self.locate, other_remedy)
        return Block(bound.matrix(), row_weights(self.batch, self.options.weight_column))

    def locate(self, row: int) -> str:
        return self.batch.locate(row)

    def read(self, inputs: Sequence[Input], columns: Sequence[str]) -> list[Floats]:
        return Binder(inputs, columns).bind(self.batch.frame, self.batch.notation).columns


def _block_of(open_part: Callable[[Batch], _RawBatch], batch: Batch) -> Block:
    return open_part(batch).block()
