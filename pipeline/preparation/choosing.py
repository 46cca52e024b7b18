"""From a table's profile to the inputs of a model, with a reason for each column that is left out."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...clustering.datasets import TableSource
from ...model import DataError, Input, NumberInput, NumberRules, TextInput, for_shell, option, quoted, vector_inputs
from ...tables import LONGEST_VECTOR, Batch, name_key, tidy
from . import selection
from .categories import CategoryCounts, categories_of
from .options import PreparationOptions
from .profiles import ColumnProfile, Profiler, TableProfile
from .vectors import Lists

MOST_SPELLINGS = 10_000
"""Counted in one column. A column with more is left out."""


MOST_SPELLINGS_ASKED = 200_000
"""The same for a column that an option names."""


@dataclass(frozen=True)
class Known:
    """What is settled about a table's columns, other than by the options."""

    older: Sequence[Input] = ()
    """An older model's inputs. Text stays text, and NA means what it meant there."""
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The order that a column's own type gives its values."""
    default_gaps: bool = True
    """Whether the user named no spelling of a gap."""
    takes_vectors: bool = False
    """Whether lists of numbers may be vectors, or are nested values like any other."""

    @cached_property
    def texts(self) -> dict[str, TextInput]:
        return {name_key(each.name): each for each in self.older if isinstance(each, TextInput)}

    def na_is_code(self, column: str) -> bool | None:
        """None leaves it to the column's other values."""
        if not self.default_gaps:
            return False
        return "NA" in older.categories if (older := self.texts.get(name_key(column))) else None


@dataclass(frozen=True)
class ChosenInputs:
    inputs: Sequence[Input]
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)


def choose_inputs(
    profile: TableProfile, options: PreparationOptions, asked: Container[str], table: str, known: Known
) -> ChosenInputs:
    columns = {name: _judge(name, column, profile, options, known) for name, column in profile.columns.items()}
    columns |= _constant_beside_the_others(columns, profile)
    vector = None if options.columns else _leading_vector(columns, table)
    displaced = [name for name, column in columns.items() if vector and name != vector and name not in asked]
    usable_others = [name for name in displaced if columns[name].fault is None]
    columns |= {name: replace(columns[name], fault=f"the vector {vector!r} is clustered instead") for name in displaced}
    kept = _kept(columns, asked, table)
    reasons = {name: column.fault for name, column in columns.items() if name not in kept and column.fault}
    reasons |= dict.fromkeys(options.exclude, for_shell(f"named in {option('exclude')}"))
    texts = {name: categories for name in kept if (categories := columns[name].categories)}
    # A code such as -999 goes into the model, or scoring would take it for a measurement.
    rules = NumberRules(missing_values=tuple(sorted(profile.missing_codes)))
    inputs: dict[str, Sequence[Input]] = {
        name: vector_inputs(name, length, rules) if (length := columns[name].length) else [NumberInput(name, rules)]
        for name in kept
    }
    warnings, orders, most = [], {}, options.max_categories
    if usable_others:
        warnings.append(
            f"column {vector!r} holds vectors, so it is clustered without {quoted(usable_others)}. "
            f"Name the columns with {option('columns')}, or leave it out with {option('exclude')}"
        )
    for name, categories in texts.items():
        usable = list(categories.shares) if name in options.categorical else categories.common(profile.rows)
        if "NA" in usable and "NA" in profile.missing and known.na_is_code(name) is None and name not in options.orders:
            warnings.append(
                f"column {name!r} holds capital-letter codes, so NA is taken for one of them. "
                f"If it stands for a gap, pass {option('missing', 'NA')}"
            )
        declared = [
            each for each in map(tidy, known.orders.get(name, ())) if each in usable and name not in options.categorical
        ]
        if len(order := options.orders.get(name, declared)) > 1:
            if unlisted := [each for each in usable if each not in order]:
                raise DataError(
                    f"{table}: column {name!r} has {quoted(unlisted)}, with no place in its order. "
                    f"Add that to {option('ordinal')} or {option('missing')}"
                )
            inputs[name], orders[name] = [categories.as_input(name, order, ordered=True)], order
            continue
        inputs[name] = [categories.as_input(name, usable[:most])]
        if len(usable) > most:
            warnings.append(
                f"column {name!r} has {len(categories.rows):,} categories. All but the {most} most common count as "
                f"unseen, which is {1 - categories.coverage(most):.1%} of its values. "
                f"{option('max_categories')} keeps more"
            )
    shares = {name: each.shares for name, each in texts.items()}
    return ChosenInputs([each for column in inputs.values() for each in column], shares, reasons, warnings, orders)


def profile_table(source: TableSource[Batch], options: PreparationOptions, known: Known) -> TableProfile:
    def count(limits: dict[str, int], categorical: Iterable[str]) -> TableProfile:
        job = Profiler(limits, frozenset(categorical), options.weight_column)
        return source.narrowed(options.with_weight(limits), bound_next=True).reduce(job)

    asked, passed_over = options.asked_for, {*options.exclude, options.weight_column}
    names = [name for name in options.columns or source.columns if name not in passed_over]
    limits = {name: MOST_SPELLINGS_ASKED if name in asked else MOST_SPELLINGS for name in names}
    as_text = [name for name in names if name_key(name) in known.texts and name not in options.log]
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
    length: int = field(default=0, kw_only=True)
    """Of a vector."""


def _leading_vector(columns: Mapping[str, _Suitability], table: str) -> str | None:
    """The vector column that takes the place of all columns that no option names."""
    vectors = [name for name, column in columns.items() if column.length and column.fault is None]
    if len(vectors) > 1:
        raise DataError(
            f"{table} has {len(vectors)} vector columns: {quoted(vectors)}. "
            f"Name what to cluster with {option('columns')}"
        )
    return vectors[0] if vectors else None


def _judge_lists(name: str, lists: Lists, rows: int, options: PreparationOptions) -> _Suitability:
    for keyword in ("log", "categorical", "ordinal"):
        if name in options.named_columns[keyword]:
            return _Suitability("lists", obstacle=f"holds lists of numbers, which {option(keyword)} does not take")
    if not lists.length:
        return _Suitability("empty", obstacle="has no values")
    if lists.length > LONGEST_VECTOR:
        too_long = f"vectors of length {lists.length:,}, over the limit of {LONGEST_VECTOR:,}"
        return _Suitability(too_long, obstacle=f"holds {too_long}. Make them shorter first")
    return _Suitability(selection.CONSTANT if lists.only else lists.fault(rows), length=lists.length)


def _judge(
    name: str, column: ColumnProfile, table: TableProfile, options: PreparationOptions, known: Known
) -> _Suitability:
    lists = column.lists if known.takes_vectors else None
    if lists and not lists.written:
        return _judge_lists(name, lists, table.rows, options)
    plain = _judge_values(name, column, table, options, known)
    is_category = name in options.categorical or name in options.orders or name_key(name) in known.texts
    if not lists or is_category or 2 * lists.lengths.total() < table.rows or plain.fault == selection.CONSTANT:
        return plain
    vectors = _judge_lists(name, lists, table.rows, options)
    if lists.are_embeddings:
        return vectors
    # Other lists may be labels, such as the range [0, 10]. They are vectors only if named, and poor as categories.
    is_poor = plain.obstacle or (plain.fault and lists.floats)
    return replace(vectors, fault="lists of numbers written as text") if is_poor else plain


def _judge_values(
    name: str, column: ColumnProfile, table: TableProfile, options: PreparationOptions, known: Known
) -> _Suitability:
    categorical = name in options.categorical or name in options.orders
    empty = _Suitability("empty", obstacle="has no values")
    if "nested" in column.declared:
        return _Suitability("nested or binary values", obstacle="holds nested or binary values")
    if "date" not in column.declared and selection.holds_numbers(column, table.missing):
        fault = selection.fault_of_numbers(name, column.numbers, table.rows)
        if selection.has_strays(column.words, table.missing):  # Binding will name the first, with its line.
            return _Suitability(None if fault == selection.CONSTANT else fault)
        return _Suitability(fault) if column.numbers.count else empty

    categories = categories_of(
        column.words, table.missing.difference(options.orders.get(name, ())), known.na_is_code(name)
    )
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


def _constant_beside_the_others(columns: Mapping[str, _Suitability], table: TableProfile) -> dict[str, _Suitability]:
    """One category and gaps is a flag, unless the gaps are only in rows such as a footer, where the rest has none."""
    present = {
        name: each.categories.rows.total() if each.categories else table.columns[name].numbers.count
        for name, each in columns.items()
        if each.fault is None and not each.length
    }
    single = [name for name in present if (found := columns[name].categories) and len(found.rows) == 1]
    most = max((count for name, count in present.items() if name not in single), default=0)
    return {name: replace(columns[name], fault=selection.CONSTANT) for name in single if present[name] == most}


def _kept(columns: dict[str, _Suitability], asked: Container[str], table: str) -> list[str]:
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
