"""The `train` function: opens the data, and saves the result."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ...engine import thread_count
from ...model import UsageError, check_output, option, positional_names, user_path
from ...model.options import takes
from ...scorers import resolve_model
from ...tables import name_key, ordered_levels
from ..describing import Describer
from ..labeling import check_names
from ..preparation import PreparationOptions, array_rows, as_array, is_pattern, table_rows
from ..sources import open_source
from .inheriting import Inheritance, inherit, search_settings
from .options import TrainingJob
from .run import FILES, TrainingRun
from .trainer import Plan, run_plan


@takes(TrainingJob)
def train(job: TrainingJob) -> TrainingRun:
    """Fit k-means on a table. The run that it returns holds the model, its summary and each row's cluster."""
    match, start = (None if each is None else resolve_model(each) for each in (job.match, job.start_from))
    older = start or match
    old, gaps = older and older.model, job.as_in_training(older.model) if older else job
    plan = Plan(job, search_settings(job, old), match and match.model, start and start.model, gaps.missing)
    if job.names is not None:
        check_names(job.names, plan.settings.largest_k)
    if (on_spark := job.uses_spark(job.data)) and plan.settings.distance == "manhattan":
        raise UsageError(
            f"{option('distance', 'manhattan')} needs exact medians, which Spark training lacks. "
            f"Use {option('engine', 'local')}"
        )

    sources = [path for each in (match, start) if each for path in each.paths]
    _check_folder(job, sources)
    describer = None
    with ExitStack() as stack:
        if not on_spark and (values := as_array(job.data)) is not None:
            if job.describe or job.examples:
                raise UsageError(
                    f"{option('describe')} and {option('examples')} need named columns, and an array has none"
                )
            columns = positional_names(values.shape[1])
            taken = inherit(job, old, columns, is_array=True) if old else Inheritance(job)
            rows = array_rows(
                values, taken.options, thread_count(job.threads), old.inputs if old and taken.keeps_features else None
            )
        elif job.weight is not None and not isinstance(job.weight, str):
            raise UsageError(f"{option('weight')} must be the name of a column, unless the rows are an array")
        else:
            expected = [name for name in job.columns or () if not is_pattern(name)]
            source = stack.enter_context(open_source(job.data, gaps, job, expected))
            sources.extend(source.paths)
            _check_folder(job, sources)
            if describer := Describer.of(source, job, gaps.missing is None):
                job = _without_described(job, [each.name for each in describer.inputs])
            taken = (
                inherit(job, old, source.columns, is_array=False)
                if old
                else Inheritance(_with_declared_orders(job, source.columns))
            )
            opening = table_rows(
                source,
                taken.options,
                job.notify,
                old.inputs if old else (),
                keep_older=taken.keeps_features,
                default_gaps=gaps.missing is None,
            )
            rows = stack.enter_context(opening)
        run = run_plan(rows, replace(plan, keeps_features=taken.keeps_features, describer=describer))

    run = replace(run, no_report=job.no_report, sources=[path.absolute() for path in sources])
    if job.out is not None:
        run.save(job.out, job.overwrite)
    return run


def _without_described(job: TrainingJob, described: Sequence[str]) -> TrainingJob:
    keys = set(map(name_key, described))
    if both := sorted(name for name in job.asked_for if name_key(name) in keys):
        raise UsageError(
            f"{option('describe')} leaves {both[0]!r} out of the model, so no other option may cluster on it"
        )
    changed = replace(job, exclude=[*(name for name in job.exclude if name_key(name) not in keys), *described])
    vars(changed)["given"] = job.given
    return changed


def _with_declared_orders(job: TrainingJob, columns: Sequence[str]) -> PreparationOptions:
    """An ordered pandas categorical keeps its order, unless an option says what the column is."""
    options = job.for_columns(columns)
    spoken_for = {*options.exclude, *options.categorical, *options.log, options.weight_column}
    orders = {
        name: levels
        for name, levels in ordered_levels(job.data).items()
        if name in (options.columns or columns) and name not in spoken_for and len(levels) > 1
    }
    return replace(options, ordinal=orders | options.orders)


def _check_folder(job: TrainingJob, sources: Sequence[Path]) -> None:
    """Refuse, before the work starts, a folder that `save` would refuse after it."""
    if job.out is not None:
        for name in FILES:
            check_output(user_path(job.out) / name, overwrite=job.overwrite, inputs=sources)
