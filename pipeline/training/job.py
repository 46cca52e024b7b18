"""The `train` function: opens the data, and saves the result."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ...clustering import Settings
from ...engine import thread_count
from ...model import UsageError, check_output, option, user_path
from ...model.options import takes
from ...scorers import resolve_model
from ..labeling import check_names
from ..preparation import array_rows, as_array, table_rows
from ..sources import open_source
from .options import TrainingJob
from .run import FILES, TrainingRun
from .trainer import Plan, run_plan


@takes(TrainingJob)
def train(job: TrainingJob) -> TrainingRun:
    """Fit k-means on a table. The run that it returns holds the model, its summary and each row's cluster."""
    match, start = (None if each is None else resolve_model(each) for each in (job.match, job.start_from))
    older = start or match
    plan = Plan(
        job, Settings.of(job, k=job.k or (older and older.model.k)), match and match.model, start and start.model
    )
    if job.names is not None:
        check_names(job.names, plan.settings.largest_k)
    if (on_spark := job.uses_spark(job.data)) and job.distance == "manhattan":
        raise UsageError(
            f"{option('distance', 'manhattan')} needs exact medians, which Spark training lacks. "
            f"Use {option('engine', 'local')}"
        )

    sources = [path for each in (match, start) if each for path in each.paths]
    _check_folder(job, sources)
    with ExitStack() as stack:
        if not on_spark and (values := as_array(job.data)) is not None:
            rows = array_rows(values, job, thread_count(job.threads))
        elif job.weight is not None and job.weight_column is None:
            raise UsageError(f"{option('weight')} must be the name of a column, unless the rows are an array")
        else:
            source = stack.enter_context(open_source(job.data, job, job, job.columns or ()))
            sources.extend(source.paths)
            _check_folder(job, sources)
            rows = stack.enter_context(table_rows(source, job, job.notify))
        run = run_plan(rows, plan)

    run = replace(run, no_report=job.no_report, sources=[path.absolute() for path in sources])
    if job.out is not None:
        run.save(job.out, job.overwrite)
    return run


def _check_folder(job: TrainingJob, sources: Sequence[Path]) -> None:
    """Refuse, before the work starts, a folder that `save` would refuse after it."""
    if job.out is not None:
        for name in FILES:
            check_output(user_path(job.out) / name, overwrite=job.overwrite, inputs=sources)
