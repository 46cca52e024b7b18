"""The `train` function: opens the data, and saves the result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...clustering.datasets import TableSource
from ...engine import Floats, thread_count
from ...model import UsageError, check_output, option, positional_names, user_path
from ...model.options import takes
from ...scorers import resolve_model
from ...tables import Batch, name_key, ordered_levels
from ..describing import Describer
from ..labeling import check_names
from ..preparation import Known, array_rows, as_array, is_pattern, table_rows
from ..sources import open_source
from .inheriting import Inheritance, inherit, named_for, search_settings
from .options import TrainingJob
from .run import FILES, TrainingRun
from .trainer import Plan, run_plan


@takes(TrainingJob)
def train(job: TrainingJob) -> TrainingRun:
    """Fit k-means on a table. The run that it returns holds the model, its summary and each row's cluster."""
    match, start = (None if each is None else resolve_model(each) for each in (job.match, job.start_from))
    older = start or match
    reading = job.as_in_training(older.model) if older else job
    settings = search_settings(job, older and older.model)
    fingerprints = {"match": match and match.model.fingerprint, "start_from": start and start.model.fingerprint}
    plan = Plan(job, settings, match and match.model, start and start.model, fingerprints, reading.missing)
    if job.names is not None:
        check_names(job.names, settings.largest_k)
    if (on_spark := job.uses_spark(job.data)) and settings.distance == "manhattan":
        raise UsageError(
            f"{option('distance', 'manhattan')} needs exact medians, which Spark training lacks. "
            f"Use {option('engine', 'local')}"
        )

    sources = [path for each in (match, start) if each for path in each.paths]
    _check_folder(job, sources)
    data, values = job.data, None if on_spark else as_array(job.data)
    if values is not None and older and older.model.lone_vector and job.weight is None:
        data, values = {older.model.lone_vector: values}, None
    if values is not None:
        run = _train_on_array(values, plan)
    elif job.weight is not None and not isinstance(job.weight, str):
        raise UsageError(f"{option('weight')} must be the name of a column, unless the rows are an array")
    else:
        with open_source(data, reading, job, [name for name in job.columns or () if not is_pattern(name)]) as source:
            sources.extend(source.paths)
            _check_folder(job, sources)
            run = _train_on_table(source, plan)

    run = replace(run, no_report=job.no_report, sources=[path.absolute() for path in sources])
    if job.out is not None:
        run.save(job.out, job.overwrite)
    return run


def _train_on_array(values: Floats, plan: Plan) -> TrainingRun:
    job, old = plan.job, plan.older
    if job.describe or job.examples:
        raise UsageError(f"{option('describe')} and {option('examples')} need named columns, and an array has none")
    taken = inherit(job, old, positional_names(values.shape[1]), is_array=True) if old else Inheritance(job)
    inputs = old.inputs if old and taken.keeps_features else None
    rows = array_rows(values, taken.options, thread_count(job.threads), inputs, plan.missing or ())
    return run_plan(rows, replace(plan, keeps_features=taken.keeps_features))


def _train_on_table(source: TableSource[Batch], plan: Plan) -> TrainingRun:
    job, default_gaps = plan.job, plan.missing is None
    if describer := Describer.of(source, job, default_gaps, job.categorical):
        job = _without_described(job, describer, keeps_columns=plan.older is not None)
    if plan.start_from:
        plan = replace(plan, start_from=named_for(job, plan.start_from, source.columns, source.vectors))
    if plan.match:
        plan = replace(plan, match=named_for(job, plan.match, source.columns, source.vectors))
    old = plan.older
    taken = inherit(job, old, source.columns, is_array=False) if old else Inheritance(job)
    known = Known(old.inputs if old else (), {} if old else ordered_levels(job.data), default_gaps, takes_vectors=True)
    with table_rows(source, taken.options, job.notify, known, keep_older=taken.keeps_features) as rows:
        return run_plan(rows, replace(plan, keeps_features=taken.keeps_features, describer=describer))


def _without_described(job: TrainingJob, describer: Describer, keeps_columns: bool) -> TrainingJob:
    """The examples' column is left out too, unless an option or an older model clusters on it."""
    left_out = [each.name for each in describer.inputs]
    keys = set(map(name_key, left_out))
    changed = replace(job, categorical=[name for name in job.categorical if name_key(name) not in keys])
    if both := sorted(name for name in changed.asked_for if name_key(name) in keys):
        raise UsageError(
            f"{option('describe')} leaves {both[0]!r} out of the model, so no other option may cluster on it"
        )
    shown = describer.examples
    if shown and not (keeps_columns or job.columns or name_key(shown) in keys | set(map(name_key, job.asked_for))):
        left_out.append(shown)
        keys.add(name_key(shown))
    changed = replace(changed, exclude=[*(name for name in job.exclude if name_key(name) not in keys), *left_out])
    vars(changed)["given"] = job.given
    return changed


def _check_folder(job: TrainingJob, sources: Sequence[Path]) -> None:
    """Refuse, before the work starts, a folder that `save` would refuse after it."""
    if job.out is not None:
        for name in FILES:
            check_output(user_path(job.out) / name, overwrite=job.overwrite, inputs=sources)
