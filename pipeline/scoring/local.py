"""Streams a table through a model into an output table, in this process."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...model import Alongside, NumberInput
from ...scorers import ScoringStep, ScoringTally
from ...tables import Batch, OutTableOptions, Table, Writer, open_writer
from ..options import Progress

_MOST_ADDED_CELLS = 2**22


class LocalJob:
    def __init__(self, table: Table, threads: int, progress: Progress | None, into: OutTableOptions) -> None:
        self._table, self._threads, self._progress, self._into = table, threads, progress, into
        self.columns, self.paths = table.columns, table.paths

    @contextmanager
    def written(
        self,
        step: ScoringStep,
        out: str | os.PathLike[str],
        overwrite: bool,
        inputs: Sequence[Path],
        alongside: Alongside,
        kept: Sequence[str] | None = None,
    ) -> Iterator[tuple[ScoringTally, int]]:
        """Score every row, and yield the tally and the blank rows. `out` appears if the block ends well."""
        table = self._table
        sources = step.binder.sources(table.columns, table.name, table.vectors)
        table.pass_through(sources, kept)
        with open_writer(
            out, table, overwrite=overwrite, inputs=inputs, alongside=alongside, into=self._into
        ) as writer:
            yield _stream(step, table, sources, writer, self._threads, self._progress), table.blank_rows


def _stream(
    step: ScoringStep, table: Table, sources: Sequence[str], writer: Writer, threads: int, progress: Progress | None
) -> ScoringTally:
    """Threads parse and score the next batches while this one writes."""
    most_rows = max(1, _MOST_ADDED_CELLS // len(step.schema))

    def scored(batch: Batch) -> tuple[Callable[[], object], ScoringTally]:
        added, tally = step(batch.frame, batch.notation, batch.locate, batch.faults)
        return writer.prepare(batch, added), tally

    def work(batch: Batch) -> Iterator[tuple[Callable[[], object], ScoringTally]]:
        # Thousands of distances a row would not fit in memory, so they are computed only as the writer takes them.
        return iter([scored(batch)]) if len(batch.frame) <= most_rows else map(scored, _slices(batch, most_rows))

    numbers = [name for name, each in zip(sources, step.model.inputs, strict=True) if isinstance(each, NumberInput)]
    total = ScoringTally.empty(step.model)
    keep_faults = step.options.bad_rows == "keep"
    for parts in table.map(work, sources, numbers, threads=threads, keep_faults=keep_faults):
        for write, tally in parts:
            write()
            total += tally
        if progress:
            progress(total.rows, table.progress or None)
    return total


def _slices(batch: Batch, size: int) -> Iterator[Batch]:
    whole = batch.whole()
    for start in range(0, len(batch.frame), size):
        yield replace(
            batch,
            frame=batch.frame.slice(start, size),
            places=replace(batch.places, numbers=batch.places.numbers[start : start + size]),
            faults={row - start: reason for row, reason in batch.faults.items() if start <= row < start + size},
            original=whole.slice(start, size).clone,
            lines=None,
        )
