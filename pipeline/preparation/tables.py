"""Rows from a table: profile it, choose its columns, and bind them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...clustering.datasets import Block, Dataset, MemoryDataset, TableSource
from ...engine import Floats
from ...model import DataError, Input, NumberInput, column_spans, option, quoted, stage
from ...scorers import Binder, first_error
from ...tables import Batch, name_key
from .choosing import ChosenInputs, Known, choose_inputs, profile_table
from .options import PreparationOptions
from .rows import RawPart, TrainingRows, empty_row_warnings, empty_rows, without_empty_rows
from .validity import are_in_range, range_problems, row_weights


@contextmanager
def table_rows(
    source: TableSource[Batch],
    options: PreparationOptions,
    notify: Callable[[str], None],
    known: Known,
    *,
    keep_older: bool = False,
) -> Iterator[TrainingRows]:
    """The rows, kept for many passes until the context ends.

    With `keep_older`, the older model's inputs are used as they are.
    """
    # A pattern may well match an id, so only a column's own name overrules the guesses about it.
    named = set(map(name_key, options.asked_for))
    options = options.for_columns(source.columns)
    asked = {name for name in options.asked_for if name_key(name) in named}.union(options.categorical, options.ordinal)
    stage("Reading the table")
    profile = profile_table(source, options, known)
    if profile.blank_rows:
        notify(f"Blank rows skipped: {profile.blank_rows:,}")
    if not (profile.rows or (profile.empty_rows and not profile.weightless_rows)):
        problem = "no row with a weight above 0" if profile.weightless_rows else "no rows"
        raise DataError(f"{source.name} has {problem}, so there is nothing to train on")
    chosen = ChosenInputs(known.older) if keep_older else choose_inputs(profile, options, asked, source.name, known)
    kept = list(options.columns or ()) if keep_older else list(column_spans(chosen.inputs))

    options = replace(options.restricted_to(set(kept)), ordinal=chosen.orders)
    binder = Binder(chosen.inputs, kept)
    if len(kept) == 1 and binder.vectors and not (known.older or options.columns):
        notify(f"Clustering on the vector column {kept[0]!r} alone, of length {len(chosen.inputs):,}")
    open_part = partial(_RawBatch, binder, options)
    rows = profile.rows + profile.weightless_rows + profile.empty_rows
    numbers = {name for name, each in zip(binder.wanted, chosen.inputs, strict=True) if isinstance(each, NumberInput)}
    needed = source.narrowed(options.with_weight(kept), numbers)
    lists = [profile.columns[name].lists for name in kept]
    value_bytes = max(each.element_bytes if each else 8 for each in lists)
    size = rows * (value_bytes * len(chosen.inputs) + 8 * len(options.with_weight([])))
    with needed.bound(partial(_block_of, open_part), size) as blocks:
        in_memory = isinstance(blocks, MemoryDataset)
        may_lack_rows = in_memory or all(profile.may_have_gaps(name) for name in kept)
        empty = rows - _count_rows(blocks) if may_lack_rows else 0
        if empty == rows:
            raise DataError(f"{source.name} has no value in {quoted(kept)}, so there is nothing to train on")
        yield TrainingRows(
            inputs=chosen.inputs,
            blocks=blocks,
            lacks_empty_rows=bool(empty),
            in_order=(partial(_read_again, needed, open_part) if empty else blocks.map) if in_memory else None,
            options=options,
            columns=source.columns,
            needed=options.with_weight(kept),
            raw=source,
            open_part=open_part,
            shares=chosen.shares,
            left_out={name: chosen.left_out[name] for name in source.columns if name in chosen.left_out},
            warnings=[*chosen.warnings, *empty_row_warnings(empty)],
            decimal=min(profile.decimal_marks) if len(profile.decimal_marks) == 1 else None,
        )


def _count_rows(blocks: Dataset[Block]) -> int:
    if isinstance(blocks, MemoryDataset):
        return sum(len(block.values) for block in blocks.parts)
    return blocks.reduce(lambda block: len(block.values))


def _read_again(
    source: TableSource[Batch], open_part: Callable[[Batch], RawPart], job: Callable[[Block], Any]
) -> list[Any]:
    """A table that fits in memory is read in this process, which adds up its batches in order."""
    return source.reduce(lambda batch: [job(open_part(batch).block())])


@dataclass(frozen=True)
class _RawBatch:
    binder: Binder
    options: PreparationOptions
    batch: Batch

    def block(self) -> Block:
        bound = self.binder.bind(self.batch.frame, self.batch.notation)
        problems = list(bound.problems)
        for place, values in bound.parts():
            column, source = self.binder.inputs[place], bound.sources[place]
            logged = column.name in self.options.log
            is_safe = values.dtype == np.float32 and not logged  # Binding has found any infinity.
            if isinstance(column, NumberInput) and not (is_safe or are_in_range(values, logged)):
                problems.extend(range_problems(values, source, logged))
        if problems:
            is_unreadable = min(problems, key=lambda each: each.rows[0]).unreadable
            other_remedy = (
                f"name it in {option('missing')}, or the column in {option('categorical')} or {option('exclude')}"
                if is_unreadable
                else ""
            )
            raise first_error(problems, self.locate, other_remedy)
        values = bound.matrix()
        return Block(values, row_weights(self.batch, self.options.weight_column, empty_rows(values)))

    def locate(self, row: int) -> str:
        return self.batch.locate(row)

    def read(self, inputs: Sequence[Input], columns: Sequence[str]) -> list[Floats]:
        return Binder(inputs, columns).bind(self.batch.frame, self.batch.notation).columns


def _block_of(open_part: Callable[[Batch], _RawBatch], batch: Batch) -> Block:
    return without_empty_rows(open_part(batch).block())
