"""The steps of training, the same wherever the rows are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...clustering import Fit, Labels, Sampler, SearchOptions, Settings, fit
from ...engine import Engine
from ...exporters import check_writable
from ...model import Model, for_shell, option, stage, warn
from ...reporting import Match, Summary, TrainingFacts, centers_in_units, figures, summarize
from ...tables import name_key
from ..describing import Describer
from ..labeling import layout_for, with_names
from ..preparation import Preparation, TrainingRows, prepare
from .inheriting import FEATURE_OPTIONS, changes, kept_category_warnings, older_features
from .options import TrainingJob
from .ordering import ordered_by, ordering_input
from .retraining import carry_over, count_moved, matched
from .run import TrainingRun


@dataclass(frozen=True)
class Plan:
    """The job, with k settled and its older models read."""

    job: TrainingJob
    settings: Settings
    match: Model | None
    start_from: Model | None
    fingerprints: Mapping[str, str | None]
    """Of those two as they were given, before any renaming of their inputs."""
    missing: Sequence[str] | None
    keeps_features: bool = False
    describer: Describer | None = None

    @property
    def described(self) -> list[str]:
        return [each.name for each in self.describer.inputs] if self.describer else []

    @property
    def examples(self) -> list[str]:
        return [self.describer.examples] if self.describer and self.describer.examples else []

    @property
    def older(self) -> Model | None:
        """The model whose preparation is inherited."""
        return self.start_from or self.match


def run_plan(rows: TrainingRows, plan: Plan) -> TrainingRun:
    job, settings, older = plan.job, plan.settings, plan.older
    stage("Preparing the columns")
    sampler, order = Sampler(rows.blocks, settings.seed), job.order_by and ordering_input(job.order_by, rows)
    if older and plan.keeps_features:
        layout = (
            older.layout
            if "onnx_input" not in job.given
            else layout_for(job.onnx_input, rows.inputs, older.layout == "positional")
        )
        preparation = older_features(older, rows)
    else:
        form = "matrix" if older and older.layout == "matrix" and "onnx_input" not in job.given else job.onnx_input
        layout = layout_for("matrix" if rows.positional else form, rows.inputs, rows.positional)
        was_auto = bool(older and older.training and older.training.settings.get("scale") == "auto")
        preparation = prepare(rows, sampler, cosine=settings.distance == "cosine", older=older if was_auto else None)
    _check_writable(preparation, plan)
    start, match = (old and carry_over(old, rows, preparation) for old in (plan.start_from, plan.match))
    found = fit(sampler, preparation.inputs, preparation.features, settings, start and start.centers)

    model, matches, warnings = (
        found.model,
        list[Match](),
        [*preparation.warnings, *_convergence_warnings(found, settings)],
    )
    rows_moved = None
    if old := match or start:
        model, matches, strays = matched(model, old)
        warnings, rows_moved = warnings + strays, count_moved(old.model, model, rows)
    elif order:
        model = ordered_by(order, model, rows, preparation.limits.get(order.name))
    model = replace(model if job.names is None else with_names(model, job.names), layout=layout)

    recorded = _recorded_settings(plan, rows) | ({} if start else {"runs": len(found.runs)})
    unused = [
        name for name in rows.columns if name not in rows.options.with_weight(rows.options.columns or rows.columns)
    ]
    facts = TrainingFacts(
        fit=found,
        settings=recorded,
        notes=job.notes,
        left_out=dict.fromkeys(unused if older and job.columns is None else (), "not in the older model")
        | dict(rows.left_out)
        | {name: for_shell(f"named in {option('examples')}") for name in plan.examples if name in rows.options.exclude}
        | dict.fromkeys(plan.described, for_shell(f"named in {option('describe')}")),
        preparation=preparation.descriptions,
        matches=matches,
        changes=list(changes(older, model, recorded)) if older else [],
    )
    summary = summarize(model, rows.blocks, facts, job.splits, not job.no_points, settings.seed)
    usual = {
        name: replace(summary.baselines[name], mean=mean, std=std)
        for name, (mean, std) in preparation.usual_moments.items()
    }
    if plan.keeps_features:
        warnings += kept_category_warnings(summary, model)
    baselines = summary.baselines | usual
    summary = replace(summary, warnings=list(map(for_shell, warnings)), rows_moved=rows_moved, baselines=baselines)
    if plan.describer:
        summary = plan.describer.added_to(summary, model, rows.needed, rows.binding())
    for warning in warnings:
        warn(warning)
    record = replace(summary.record(), limits=dict(preparation.limits), centers=_untold_centers(model, summary))
    return TrainingRun(replace(model, training=record), summary, _labels(model, rows, found.labels_under(model)))


def _check_writable(preparation: Preparation, plan: Plan) -> None:
    """Before the fit. A run that is not saved at once may yet be exported in a format that can hold it."""
    if plan.job.out is not None:
        check_writable(preparation.inputs, preparation.features, plan.settings.largest_k)


def _recorded_settings(plan: Plan, rows: TrainingRows) -> dict[str, Any]:
    """What decides the model. Threads, engines and paths do not, so the saved bytes must not depend on them."""
    if isinstance(k := plan.settings.k, range):
        k = f"{k[0]}..{k[-1]}" if k.step == 1 else ",".join(map(str, k))
    recorded = {"k": k} | vars(SearchOptions.of(plan.settings, runs=plan.settings.run_count)) | vars(rows.options)
    recorded |= {"column_weight": rows.options.column_weights, "ordinal": rows.options.orders}
    if plan.older and plan.keeps_features:
        before = plan.older.training.settings if plan.older.training else {}
        recorded |= {name: before.get(name) for name in FEATURE_OPTIONS} | {"features_from": plan.older.fingerprint}
    recorded |= {"missing": plan.missing, "decimal": rows.decimal, "order_by": plan.job.order_by}
    # These go into the model files, which say nothing of a described column.
    recorded["exclude"] = [name for name in rows.options.exclude if name not in (*plan.described, *plan.examples)]
    if name_key(plan.job.order_by or "") in map(name_key, plan.described):
        recorded["order_by"] = None
    return recorded | dict(plan.fingerprints)


def _untold_centers(model: Model, summary: Summary) -> dict[str, tuple[float | None, ...]]:
    """Those that cannot be had by undoing a column's scaling, so that a model file shows what its summary does."""
    if not (names := summary.population.center):  # A vector is not among them: it would be a second copy.
        return {}
    linear, centers = centers_in_units(model, linear=True), summary.centers or {}
    return {
        name: tuple(figures(centers[name])) for name in names if name not in linear or summary.population.gaps[name]
    }


def _labels(model: Model, rows: TrainingRows, known: Labels | None) -> NDArray[Any] | None:
    if rows.in_order is None:
        return None
    engine, no_cluster = Engine(model, threads=1), -1 if isinstance(model.ids[0], int) else ""
    ids = np.array([*model.ids, no_cluster])
    if known and not rows.lacks_empty_rows:
        return ids[known.positions]
    return ids[np.concatenate(rows.in_order(lambda block: engine.positions(block.values)))]


def _convergence_warnings(found: Fit, settings: Settings) -> Iterator[str]:
    if not found.converged:
        limit = option("max_iter", settings.max_iter)
        yield f"the centers were still moving when {limit} was reached. Raise it, or {option('tol')}"
