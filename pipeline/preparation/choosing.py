"""From a table's profile to the inputs of a model, with a reason for each column that is left out."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...clustering.datasets import TableSource
from ...model import DataError, Input, NumberInput, NumberRules, for_shell, option, quoted
from ...tables import Batch, name_key
from . import selection
from .categories import CategoryCounts, categories_of
from .options import PreparationOptions
from .profiles import ColumnProfile, Profiler, TableProfile

MOST_SPELLINGS = 10_000
"""Counted in one column. A column with more is left out."""


MOST_SPELLINGS_ASKED = 200_000
"""The same for a column that an option names."""


@dataclass(frozen=True)
class ChosenInputs:
    inputs: Sequence[Input]
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def choose_inputs(profile: TableProfile, options: PreparationOptions, table: str, default_gaps: bool) -> ChosenInputs:
    columns = {name: _judge(name, column, profile, options, default_gaps) for name, column in profile.columns.items()}
    kept = _kept(columns, options, table)
    reasons = {name: column.fault for name, column in columns.items() if name not in kept and column.fault}
    reasons |= dict.fromkeys(options.exclude, for_shell(f"named in {option('exclude')}"))
    texts = {name: categories for name in kept if (categories := columns[name].categories)}
    # A code such as -999 goes into the model, or scoring would take it for a measurement.
    rules = NumberRules(missing_values=tuple(sorted(profile.missing_codes)))
    inputs: dict[str, Input] = {name: NumberInput(name, rules) for name in kept}
    warnings, most = [], options.max_categories
    for name, categories in texts.items():
        if name in options.orders:
            inputs[name] = categories.as_input(name, options.orders[name], ordered=True)
            continue
        usable = list(categories.shares) if name in options.categorical else categories.common(profile.rows)
        inputs[name] = categories.as_input(name, usable[:most])
        if len(usable) > most:
            warnings.append(
                f"column {name!r} has {len(categories.rows):,} categories. All but the {most} most common count as "
                f"unseen, which is {1 - categories.coverage(most):.1%} of its values. "
                f"{option('max_categories')} keeps more"
            )
    return ChosenInputs(list(inputs.values()), {name: each.shares for name, each in texts.items()}, reasons, warnings)


def profile_table(source: TableSource[Batch], options: PreparationOptions, older_texts: Container[str]) -> TableProfile:
    def count(limits: dict[str, int], categorical: Iterable[str]) -> TableProfile:
        job = Profiler(limits, frozenset(categorical), options.weight_column)
        return source.narrowed(options.with_weight(limits)).reduce(job)

    asked, passed_over = options.asked_for, {*options.exclude, options.weight_column}
    names = [name for name in options.columns or source.columns if name not in passed_over]
    limits = {name: MOST_SPELLINGS_ASKED if name in asked else MOST_SPELLINGS for name in names}
    as_text = [name for name in names if name_key(name) in older_texts and name not in options.log]
    profile = count(limits, [*options.categorical, *options.orders, *as_text])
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
class _Suitability:
    fault: str | None
    """Why the column is left out, unless it is asked for."""
    categories: CategoryCounts | None = None
    """None for numbers."""
    obstacle: str | None = field(default=None, kw_only=True)
    """Why it cannot be clustered even then."""


def _judge(
    name: str, column: ColumnProfile, table: TableProfile, options: PreparationOptions, default_gaps: bool
) -> _Suitability:
    categorical, empty = (
        name in options.categorical or name in options.orders,
        _Suitability("empty", obstacle="has no values"),
    )
    if "nested" in column.declared:
        return _Suitability("nested or binary values", obstacle="holds nested or binary values")
    if "date" not in column.declared and selection.holds_numbers(column, table.missing):
        fault = selection.fault_of_numbers(name, column.numbers, table.rows)
        if selection.has_strays(column.words, table.missing):  # Binding will name the first, with its line.
            return _Suitability(None if fault == selection.CONSTANT else fault)
        return _Suitability(fault) if column.numbers.count else empty

    categories = categories_of(column.words, table.missing.difference(options.orders.get(name, ())), default_gaps)
    if not categorical and selection.holds_dates(column, categories):
        return _Suitability(
            selection.DATES, obstacle=f"holds dates or times. Make numbers of them, or use {option('categorical')}"
        )
    if categories is None:
        obstacle = f"has over {column.words.limit:,} different values, too many for categories. Group them first"
        return _Suitability(selection.fault_of_uncounted(column.words), obstacle=obstacle)
    if not categories.rows:
        return empty
    if name in options.log:
        raise DataError(
            f"{option('log')} needs numbers, but column {name!r} holds text, such as {min(categories.rows)[:60]!r}"
        )
    fault = selection.fault_of_categories(name, categories, table.rows, options.max_categories)
    if not (categorical or categories.common(table.rows)):
        obstacle = (
            f"has only values that a few rows hold, which could identify them. {option('categorical')} keeps them"
        )
        return _Suitability(fault or "only values that a few rows hold", obstacle=obstacle)
    return _Suitability(fault, categories)


def _kept(columns: dict[str, _Suitability], options: PreparationOptions, table: str) -> list[str]:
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
