"""The report of any model on any table."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from ..clustering.datasets import Block
from ..model import DataError, Model, check_output, staged_file, user_path, warn
from ..model.options import Form, takes, whole_number
from ..reporting import ReportOptions, Summary, counted
from ..scorers import Binder, resolve_model
from ..tables import Batch, TableOptions, match_columns
from .options import ColumnOptions, MemoryOptions, ModelAndData, OutputOptions
from .preparation import empty_rows, row_weights
from .sources import open_source


@dataclass(frozen=True, eq=False)
class ReportJob(ModelAndData, ColumnOptions, ReportOptions, OutputOptions, TableOptions, MemoryOptions):
    out: Annotated[str | os.PathLike[str], Form("FILE")]
    """The HTML file to write."""
    _: KW_ONLY
    weight: Annotated[str | None, Form("COLUMN")] = None
    """The column of row weights. By default the one used in training, if the table has it."""
    seed: Annotated[int, whole_number(0)] = 0
    """Picks the sampled rows."""


@takes(ReportJob)
def report(job: ReportJob) -> Summary:
    """Describe any model's clusters on any table, in one HTML file. Returns the summary behind the page."""
    # These load Numba, which the command's help does not need.
    from ..reporting import render_report, summarize
    from .describing import Describer

    given, out, weight, overwrite = resolve_model(job.model), user_path(job.out), job.weight, job.overwrite
    model = given.model
    binder = Binder.of(model, job.columns or given.columns)

    with open_source(job.data, job.as_in_training(model), job, () if binder.positional else binder.wanted) as source:
        inputs = [*given.paths, *source.paths]
        check_output(out, overwrite=overwrite, inputs=inputs)
        if weight is None and (weight := _training_weight(model, source.columns)):
            job.notify(f"Rows are weighted by {weight!r}, as in training")
        try:
            names = binder.sources(source.columns, vectors=source.vectors)
            weight = weight and match_columns([weight], source.columns)[0]
        except DataError as error:
            raise error.within(source.name) from None
        if not (rows := source.narrowed(names[:1]).reduce(_count_rows)):
            raise DataError(f"{source.name} has no rows, so there is nothing to describe")
        describer = Describer.of(source, job, job.as_in_training(model).missing is None)
        needed = list(dict.fromkeys([*names, weight] if weight else names))
        bind = partial(_block, Binder.of(model, names), weight)
        with source.narrowed(needed).bound(bind, 8 * rows * (len(names) + 1)) as blocks:
            summary = summarize(model, blocks, None, job.splits, not job.no_points, job.seed)
        if describer:
            summary = describer.added_to(summary, model, needed, bind)
        title = Path(source.name).name if source.paths else ""

    if summary.bad_rows:
        problem = f"the model refuses {counted(summary.bad_rows, 'row')}, which the figures leave out"
        summary = replace(summary, warnings=[f"{problem}. `kferry score --bad-rows keep` gives the reasons"])
        warn(summary.warnings[0])
    page = render_report(summary, model, title=title, converted_from=given.paths[0].name if given.paths else None)
    with staged_file(out, overwrite=overwrite, inputs=inputs) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _training_weight(model: Model, columns: Sequence[str]) -> str | None:
    column = model.training.settings.get("weight") if model.training else None
    return column if column in columns else None


def _count_rows(batch: Batch) -> int:
    return batch.frame.height


def _block(binder: Binder, weight: str | None, batch: Batch) -> Block:
    bound = binder.bind(batch.frame, batch.notation).check(batch.locate)
    values = bound.matrix()
    return Block(values, row_weights(batch, weight, empty_rows(values)))
