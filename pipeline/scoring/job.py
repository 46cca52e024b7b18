"""The `score` function: runs the job here or on Spark, and judges drift."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated

from ...engine import Engine, check_not_forked, thread_count
from ...model import (
    FORMATS,
    DataError,
    OutputError,
    UsageError,
    check_output,
    is_s3,
    option,
    provisional_file,
    user_location,
    user_path,
    warn,
)
from ...model.options import AMOUNT, LIST, Form, takes
from ...scorers import Binder, ScoreOptions, ScoringStep, resolve_model
from ...tables import OutTableOptions, TableOptions, database_at, match_columns, open_table
from ..options import ColumnOptions, EngineOptions, ModelAndData, OutputOptions, ProgressOptions
from .local import LocalJob
from .summary import DriftError, ScoringSummary

_RUNTIMES = [each.runtime for each in FORMATS.values() if each.runtime]


@dataclass(frozen=True, eq=False)
class ScoringJob(
    ModelAndData,
    ColumnOptions,
    ScoreOptions,
    OutputOptions,
    OutTableOptions,
    TableOptions,
    EngineOptions,
    ProgressOptions,
):
    out: Annotated[str | os.PathLike[str], Form("FILE")] = field(repr=False)
    """The scored table, in the format of its extension, or a database. - prints CSV."""
    _: KW_ONLY
    keep: Annotated[Sequence[str] | None, LIST] = None
    """Write only these of the table's columns beside the scores."""
    summary: Annotated[str | os.PathLike[str] | None, Form("FILE")] = None
    """Also write the closing summary to this file, as JSON."""
    max_drift: Annotated[float | None, AMOUNT] = None
    """Fail, and write no table, if drift is above this or there is no row to judge. Above 0.5 is clear drift.

    The summary is still written, and `DriftError` is raised.
    """
    runtime: Annotated[str | None, Form("|".join(_RUNTIMES))] = None
    """Run the model file in this outside runtime, not in kferry's."""


@takes(ScoringJob)
def score(job: ScoringJob) -> ScoringSummary:
    """Write each row of a table with its cluster. Returns the closing summary."""
    check_not_forked()
    given, threads, runtime = resolve_model(job.model), thread_count(job.threads), "kferry"
    model, options, on_spark = given.model, ScoreOptions.of(job), job.uses_spark(job.data)
    if job.max_drift is not None and model.training is None:
        raise UsageError(
            f"{option('max_drift')} needs a model that kferry trained. This one says nothing of its training rows"
        )
    binder = Binder.of(model, job.columns or given.columns)
    expected = () if binder.positional else binder.wanted

    with ExitStack() as stack:
        # Each batch has a thread of its own, from parsing to scoring.
        make_step = partial(ScoringStep, Engine(model, 1))
        if job.runtime is not None:
            if given.file is None or job.all_distances or job.explain or on_spark:
                raise UsageError(
                    f"{option('runtime')} needs a model file, and no {option('all_distances')}, "
                    f"{option('explain')} or Spark"
                )
            from ...scorers.runtimes import open_runtime
            from .outside import RuntimeStep

            file = next((each for each in given.files() if FORMATS[each.format].runtime == job.runtime), given.file)
            outside = stack.enter_context(open_runtime(file, job.runtime))
            make_step, threads, runtime = partial(RuntimeStep, outside), 1, f"{outside.name} {outside.version}"
        if on_spark:
            if job.out_table or job.append or database_at(os.fsdecode(job.out), is_output=True):
                raise UsageError(
                    f"kferry neither appends nor writes to a database on Spark. Use {option('engine', 'local')}"
                )
            from ..spark import open_spark_job

            table = stack.enter_context(open_spark_job(job.data, job.as_in_training(model), job, expected))
        else:
            rows = stack.enter_context(open_table(job.data, job.as_in_training(model), expected))
            table = LocalJob(rows, threads, job.progress, OutTableOptions.of(job))
        summary_path = _summary_path(job, [*given.paths, *table.paths])
        kept = _kept_columns(job.keep, table.columns)
        step = make_step(binder, options, set(table.columns if kept is None else kept))

        def saved_summary() -> AbstractContextManager[object]:
            if summary_path is None:
                return nullcontext()
            return provisional_file(summary_path, result.to_json().encode(), overwrite=job.overwrite)

        try:
            with table.written(step, job.out, job.overwrite, given.paths, saved_summary, kept) as (tally, blank_rows):
                result = ScoringSummary.of(model, tally, blank_rows, runtime)
                result.check_drift(job.max_drift)
        except DriftError:
            with saved_summary():
                pass
            raise
    for warning in result.warnings:
        warn(warning)
    return result


def _kept_columns(keep: Sequence[str] | None, columns: Sequence[str]) -> list[str] | None:
    try:
        return None if keep is None else match_columns(list(dict.fromkeys(keep)), columns)
    except DataError as error:
        raise error.within(option("keep")) from None


def _summary_path(job: ScoringJob, inputs: list[Path]) -> Path | None:
    if job.summary is None:
        return None
    path = user_path(job.summary)
    out = Path(re.sub("^file:/+", "/", user_location(job.out)))  # On Spark it is a folder, and may be a URL.
    out = user_path(job.out) if is_s3(job.out) and is_s3(path) else out
    if str(job.summary) == "-" or path.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{option('summary')} needs a file of its own, apart from {option('out')}")
    if job.append and path.exists():
        raise OutputError(
            f"{path} already exists, and {option('append', True)} replaces nothing. Choose a new {option('summary')}"
        )
    check_output(path, overwrite=job.overwrite, inputs=inputs)
    return path
