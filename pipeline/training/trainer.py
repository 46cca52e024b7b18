"""The steps of training, the same wherever the rows are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...clustering import Fit, SearchOptions, Settings, fit
from ...clustering.datasets import Block, Dataset, MemoryDataset
from ...engine import Engine
from ...model import Model, for_shell, option, warn
from ...reporting import Match, TrainingFacts, summarize
from ..labeling import layout_for, with_names
from ..preparation import PreparationOptions, TrainingRows, prepare
from .options import TrainingJob
from .retraining import carry_over, matched
from .run import TrainingRun


@dataclass(frozen=True)
class Plan:
    """The job, with k settled and its older models read."""

    job: TrainingJob
    settings: Settings
    match: Model | None
    start_from: Model | None


def run_plan(rows: TrainingRows, plan: Plan) -> TrainingRun:
    job, settings = plan.job, plan.settings
    layout = layout_for("matrix" if rows.positional else job.onnx_input, rows.inputs, rows.positional)
    preparation = prepare(rows, settings.seed, cosine=settings.distance == "cosine")
    start, match = (old and carry_over(old, rows, preparation) for old in (plan.start_from, plan.match))
    found = fit(rows.blocks, preparation.inputs, preparation.features, settings, start and start.centers)

    old = match or start
    model, matches = (found.model, list[Match]()) if old is None else matched(found.model, old)
    model = replace(model if job.names is None else with_names(model, job.names), layout=layout)
    warnings = [*preparation.warnings, *_convergence_warnings(found, settings)]
    facts = TrainingFacts(
        fit=found,
        settings=_recorded_settings(plan, rows.options),
        notes=job.notes,
        left_out=rows.left_out,
        warnings=list(map(for_shell, warnings)),
        matches=matches,
    )
    summary = summarize(model, rows.blocks, facts, job.splits, not job.no_points, settings.seed)
    for warning in warnings:
        warn(warning)
    return TrainingRun(replace(model, training=summary.record()), summary, _labels(model, rows.blocks))


def _recorded_settings(plan: Plan, options: PreparationOptions) -> dict[str, Any]:
    """What decides the model. Threads, engines and paths do not, so the saved bytes must not depend on them."""
    if isinstance(k := plan.settings.k, range):
        k = f"{k[0]}..{k[-1]}" if k.step == 1 else ",".join(map(str, k))
    return (
        {"k": k}
        | vars(SearchOptions.of(plan.settings, runs=plan.settings.run_count))
        | vars(options)
        | {"column_weight": options.column_weights, "missing": plan.job.missing}
        | {name: old and old.fingerprint for name, old in {"match": plan.match, "start_from": plan.start_from}.items()}
    )


def _convergence_warnings(found: Fit, settings: Settings) -> Iterator[str]:
    if not found.converged:
        limit = option("max_iter", settings.max_iter)
        yield f"the centers were still moving when {limit} was reached. Raise it, or {option('tol')}"


def _labels(model: Model, blocks: Dataset[Block]) -> NDArray[Any] | None:
    if not isinstance(blocks, MemoryDataset):
        return None
    engine = Engine(model, threads=1)
    return np.array(model.ids)[np.concatenate(blocks.map(lambda block: engine.positions(block.values)))]
