"""Plans the passes from a sample, runs them, and puts the summary together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ...clustering import Sampler
from ...clustering.datasets import Block, Dataset
from ...engine import BAD_ROW, Engine, Floats
from ...model import DataError, Model, TextInput, stage
from ...model.graph import missing_markers
from .. import wording
from ..descriptions import ColumnContrast, descriptions
from ..options import DEFAULT_SPLITS
from ..records import Cluster, Match, Points, Trial, figures
from ..summary import FORMAT_VERSION, Summary
from .baselines import baselines, reaches
from .cutting import kept
from .groups import Measures, Spread
from .outline import Outline
from .separation import (
    MATRIX_CLUSTERS,
    SAMPLED_POINTS,
    borderline_shares,
    center_distances,
    cluster_silhouettes,
    thinned,
    with_rescued,
)
from .space import observed
from .stability import stabilities
from .states import CategoryStates, Ranges
from .tally import RESCUED_ROWS, Tallier

if TYPE_CHECKING:
    from ...clustering import Fit

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000
_MOST_SAMPLE_VALUES, _LEAST_SAMPLE_ROWS = 2**22, 4096
_POINT_VALUES, _LEAST_POINTS = 2**21, 1000
_RESCUED_VALUES, _MOST_RESCUED_CLUSTERS = 2**20, 500
"""With more clusters, no figure comes from sampled rows."""
_DECIDING_SHARE, _MOST_CODES = 0.7, 12


@dataclass(frozen=True, kw_only=True)
class TrainingFacts:
    """What a summary tells of the training, beyond what the model and the rows show."""

    fit: "Fit"
    settings: Mapping[str, Any]
    """Values that JSON can hold."""
    notes: str = ""
    left_out: Mapping[str, str] = field(default_factory=dict)
    preparation: Mapping[str, str] = field(default_factory=dict)
    changes: Sequence[str] = ()
    matches: Sequence[Match] = ()


def summarize(
    model: Model,
    blocks: Dataset[Block],
    facts: TrainingFacts | None = None,
    splits: int = DEFAULT_SPLITS,
    points: bool = True,
    seed: int = 0,
) -> Summary:
    """Describe `model` on `blocks` in two passes, after one for a sample if there are no `facts`.

    Rows that the model refuses are counted and left out. `points` keeps sampled rows for the report.
    """
    stage("Describing the clusters")
    outline, engine = Outline(model), Engine(model, threads=1)
    sample, whole = _scored_sample(engine, blocks, facts, seed)
    tallier = _plan(outline, engine, sample, whole, splits, seed)
    blocks = tallier.labeled(blocks, facts.fit.labels_under(model) if facts else None)
    tally = blocks.reduce(tallier)
    distances = Spread.of(tally.weighted.distances)
    weights = distances.weight[:, 0]
    if not weights[-1]:
        raise DataError("the model can score no row of the table, so there is nothing to describe")

    measures = Measures(tallier, tally, weights)
    states, by_column = {name: each.states for name, each in measures.by_state.items()}, measures.contrasts()
    separation = dict(sorted(((name, each.separation) for name, each in by_column.items()), key=lambda each: -each[1]))
    extent = kept(outline, weights[:-1], {name: len(each) for name, each in states.items()}, separation)
    members, population = measures.groups(extent, blocks)
    *squares, total = measures.sums_of_squares()

    size = min(SAMPLED_POINTS, max(_POINT_VALUES // len(model.inputs), _LEAST_POINTS))
    drawn = thinned(with_rescued(sample, tally.rescued), weights[:-1], size, seed)
    silhouette, silhouette_rows = cluster_silhouettes(engine, drawn, weights[:-1], seed)
    apart = center_distances(model)
    nearest = [model.ids[int(other)] if model.k > 1 else None for other in apart.nearest]
    by_cluster = {
        "description": descriptions(model.ids, measures.sizes, weights, nearest, apart.nearest_distance, by_column),
        "wcss": squares,
        "average_distance": figures(distances.mean[:, 0]),
        "reach": figures(reaches(tally)),
        "nearest": nearest,
        "nearest_distance": figures(apart.nearest_distance),
        "silhouette": figures(silhouette),
        "borderline": figures(borderline_shares(engine, drawn, apart.matrix)),
        "stability": figures(stabilities(engine, drawn, weights[:-1], _other_runs(facts), seed)),
    }
    clusters = [
        Cluster(
            **vars(group),
            id=model.ids[place],
            name=model.names[place] if model.names else None,
            proportion=group.weight / population.weight,
            average_squared_distance=squares[place] / group.weight if group.weight else None,
            **{figure: values[place] for figure, values in by_cluster.items()},
        )
        for place, group in enumerate(members)
    ]

    wcss = math.fsum(squares)
    average, variance = float(distances.mean[-1, 0]), float(distances.variance[-1, 0])
    center_rows = tally.sizes_with_weight.tolist() if facts else [0] * model.k
    shifts = {name: each.shifts for name, each in by_column.items() if isinstance(each, ColumnContrast)}
    scale = facts.settings.get("scale") if facts else None
    findings = wording.findings(clusters, population, shifts, center_rows, scale)
    if facts and model.k > 1:
        findings += wording.code_findings(_coded_columns(outline, sample, separation))
    cut = measures.cut(extent)
    return Summary(
        format_version=FORMAT_VERSION if cut or model.vectors else 1,
        rows=population.size,
        weight=population.weight,
        bad_rows=tally.bad_rows,
        columns=outline.columns,
        fingerprint=model.fingerprint,
        measure=model.measure,
        objective=population.weight * (variance + average**2 if model.measure == "euclidean" else average),
        wcss=wcss,
        average_squared_distance=wcss / population.weight,
        average_distance=average,
        explained=max(1 - wcss / total, 0.0) if total else None,
        silhouette=float(np.nansum(silhouette * weights[:-1])) / population.weight if silhouette_rows else None,
        silhouette_rows=silhouette_rows,
        findings=findings,
        separation=separation,
        center_distances=None if apart.matrix is None else [figures(row) for row in apart.matrix],
        states=states,
        baselines=baselines(tally, measures.by_state),
        population=population,
        clusters=clusters,
        vectors={name: span.stop - span.start for name, span in model.vectors.items()},
        not_measured=_not_measured(model, clusters, has_spare_rows=not whole or len(sample.values) > model.k),
        cut=cut,
        centers=measures.centers(),
        points=drawn if points else None,
        **(_told_by_training(facts) if facts else _told_by_model(model)),
    )


def _scored_sample(
    engine: Engine, blocks: Dataset[Block], facts: TrainingFacts | None, seed: int
) -> tuple[Points, bool]:
    """Sampled rows that the model can score, and whether they are all there are."""
    model = engine.model
    size = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(model.inputs), 1))
    sample = facts.fit.sample if facts else Sampler(blocks, seed).draw(size)
    # A search for many clusters draws many rows. They are in hash order, so any stride of them is a sample too.
    step = round(len(sample.values) / max(_MOST_SAMPLE_VALUES // len(model.inputs), _LEAST_SAMPLE_ROWS)) or 1
    values, weights, whole = sample.values[::step], sample.weights[::step] * step, sample.whole and step == 1
    positions = engine.positions(values)
    scored = slice(None) if (positions != BAD_ROW).all() else positions != BAD_ROW
    return Points(values[scored], positions[scored], weights[scored]), whole


def _plan(outline: Outline, engine: Engine, sample: Points, whole: bool, splits: int, seed: int) -> Tallier:
    model, step = outline.model, len(sample.values) // _SAMPLE_ROWS + 1
    values = observed(sample.values[::step], model, missing_markers(model.steps), outline.singles)
    columns = [
        CategoryStates.of(column)
        if isinstance(column := model.inputs[place], TextInput)
        else Ranges.of(own, sample.weights[::step], splits, whole and step == 1)
        for place, own in zip(outline.singles, values.T, strict=True)
    ]
    few = np.bincount(sample.positions, minlength=model.k)
    # Fewer rows are rescued where so many clusters want them that they would fill the memory.
    rows = next(
        (n for n in range(RESCUED_ROWS, 1, -1) if n * np.count_nonzero(few < n) * len(model.inputs) <= _RESCUED_VALUES),
        1,
    )
    return Tallier(
        outline, engine, columns, (few < rows) & (not whole and model.k <= _MOST_RESCUED_CLUSTERS), rows, seed
    )


def _coded_columns(outline: Outline, sample: Points, separation: Mapping[str, float]) -> list[str]:
    """Number columns of a few whole values that decide the clusters. They may be codes, and not amounts."""
    found = []
    for place in outline.numbers:
        name, values = outline.model.input_names[place], sample.values[:, place]
        if separation[name] >= _DECIDING_SHARE and len(outline.columns) > 1:
            distinct = np.unique(values[np.isfinite(values)])
            if 2 < len(distinct) <= min(_MOST_CODES, sample.weights.sum() / 5) and not (distinct % 1).any():
                found.append(name)
    return found


def _not_measured(model: Model, clusters: Sequence[Cluster], has_spare_rows: bool) -> dict[str, str]:
    """With one cluster, these figures do not exist."""
    if sum(bool(each.weight) for each in clusters) < 2:
        return {}
    if not model.has_plain_measure:
        reason = "the model's measure is not Euclidean or Manhattan"
    elif not has_spare_rows:
        reason = "there are no more distinct rows than clusters"
    else:
        reason = "a quick sample is too small for so many clusters" + " and features" * (
            model.k <= _MOST_RESCUED_CLUSTERS
        )
    lacking = (name for name in ("silhouette", "stability") if all(getattr(each, name) is None for each in clusters))
    beyond = ("borderline", "center_distances") if model.k > MATRIX_CLUSTERS else ()
    return dict.fromkeys(lacking, reason) | dict.fromkeys(beyond, f"there are over {MATRIX_CLUSTERS} clusters")


def _other_runs(facts: TrainingFacts | None) -> list[Floats]:
    if facts is None:
        return []
    return [centers for run, centers in zip(facts.fit.runs, facts.fit.run_centers, strict=True) if not run.chosen]


def _told_by_training(facts: TrainingFacts) -> dict[str, Any]:
    fit = facts.fit
    return {
        "left_out": dict(facts.left_out),
        "settings": msgspec.json.decode(msgspec.json.encode(dict(facts.settings))),
        "notes": facts.notes,
        "warnings": [],
        "converged": fit.converged,
        "runs": list(fit.runs),
        "k_trials": [
            Trial(
                each.k,
                each.wcss,
                _finite(each.silhouette),
                _finite(each.davies_bouldin),
                each.sampled,
                each.smallest_share,
            )
            for each in fit.k_choice.trials
        ],
        "k_reason": fit.k_choice.reason,
        "k_shortlist": list(fit.k_choice.shortlist),
        "preparation": dict(facts.preparation),
        "changes": list(facts.changes),
        "matches": list(facts.matches),
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _told_by_model(model: Model) -> dict[str, Any]:
    record = model.training
    return {
        "left_out": {},
        "settings": record.settings if record else {},
        "notes": record.notes if record else "",
        "warnings": [],
        "converged": record.converged if record else None,
        "runs": list(record.runs) if record else [],
        "k_trials": [],
        "k_reason": None,
        "matches": [],
    }
