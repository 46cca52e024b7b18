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
from ...model import DataError, Model, TextInput
from ...model.graph import missing_markers
from .. import wording
from ..descriptions import descriptions
from ..options import DEFAULT_SPLITS
from ..records import Cluster, Group, Match, Points, Trial, figures
from ..summary import FORMAT_VERSION, Summary
from .baselines import baselines, reaches
from .groups import Spread, breakdowns, contrasts, groups
from .separation import SAMPLED_POINTS, borderline_shares, center_distances, cluster_silhouettes, thinned, with_rescued
from .space import observed
from .stability import stabilities
from .states import CategoryStates, Ranges
from .tally import RESCUED_ROWS, Tallier

if TYPE_CHECKING:
    from ...clustering import Fit

_SAMPLE_ROWS = 20_000
_SAMPLE_VALUES = 4_000_000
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
    sample, whole = _scored_sample(model, blocks, facts, seed)
    tallier = _plan(model, sample, whole, splits, seed)
    tally = blocks.reduce(tallier)
    distances = Spread.of(tally.weighted.distances)
    weights = distances.weight[:, 0]
    if not weights[-1]:
        raise DataError("the model can score no row of the table, so there is nothing to describe")

    by_state = breakdowns(tallier, tally)
    states = {name: each.states for name, each in by_state.items()}
    *members, population = groups(tallier, tally, weights, by_state, blocks)
    drawn = thinned(with_rescued(sample, tally.rescued), weights[:-1], SAMPLED_POINTS, seed)
    silhouette, silhouette_rows = cluster_silhouettes(model, drawn, weights[:-1], seed)
    apart = center_distances(model)
    by_column = contrasts(tallier, tally, weights, by_state)
    by_cluster = {
        "description": descriptions(model.ids, members, population, states, by_column),
        "average_distance": figures(distances.mean[:, 0]),
        "reach": figures(reaches(tally)),
        "nearest": [model.ids[other] if model.k > 1 else None for other in apart.nearest],
        "nearest_distance": figures(apart.nearest_distance),
        "silhouette": figures(silhouette),
        "borderline": figures(borderline_shares(model, drawn, apart.matrix)),
        "stability": figures(stabilities(model, drawn, weights[:-1], _other_runs(facts), seed)),
    }
    clusters = [
        Cluster(
            **vars(group),
            id=model.ids[place],
            name=model.names[place] if model.names else None,
            proportion=group.weight / population.weight,
            wcss=_sum_of_squares(group),
            average_squared_distance=_sum_of_squares(group) / group.weight if group.weight else None,
            **{figure: values[place] for figure, values in by_cluster.items()},
        )
        for place, group in enumerate(members)
    ]

    wcss, total = math.fsum(each.wcss for each in clusters), _sum_of_squares(population)
    average, variance = float(distances.mean[-1, 0]), float(distances.variance[-1, 0])
    separation = dict(sorted(((name, each.separation) for name, each in by_column.items()), key=lambda each: -each[1]))
    center_rows = tally.sizes_with_weight.tolist() if facts else [0] * model.k
    findings = wording.findings(clusters, population, center_rows, facts.settings.get("scale") if facts else None)
    if facts and model.k > 1:
        findings += wording.code_findings(_coded_columns(model, sample, separation))
    return Summary(
        format_version=FORMAT_VERSION,
        rows=population.size,
        weight=population.weight,
        bad_rows=tally.bad_rows,
        columns=list(model.input_names),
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
        baselines=baselines(tally, by_state),
        population=population,
        clusters=clusters,
        points=drawn if points else None,
        **(_told_by_training(facts) if facts else _told_by_model(model)),
    )


def _scored_sample(model: Model, blocks: Dataset[Block], facts: TrainingFacts | None, seed: int) -> tuple[Points, bool]:
    """Sampled rows that the model can score, and whether they are all there are."""
    size = min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(model.inputs), 1))
    sample = facts.fit.sample if facts else Sampler(blocks, seed).draw(size)
    positions = Engine(model).positions(sample.values)
    scored = positions != BAD_ROW
    if scored.all():
        return Points(sample.values, positions, sample.weights), sample.whole
    return Points(sample.values[scored], positions[scored], sample.weights[scored]), sample.whole


def _plan(model: Model, sample: Points, whole: bool, splits: int, seed: int) -> Tallier:
    values = observed(sample.values, model, missing_markers(model.steps))
    step = len(values) // _SAMPLE_ROWS + 1  # The sample is in hash order, so any stride of it is a sample too.
    columns = [
        CategoryStates.of(column)
        if isinstance(column, TextInput)
        else Ranges.of(values[::step, place], sample.weights[::step], splits, whole and step == 1)
        for place, column in enumerate(model.inputs)
    ]
    scarce = (np.bincount(sample.positions, minlength=model.k) < RESCUED_ROWS) & (not whole)
    return Tallier(model, columns, scarce, seed)


def _coded_columns(model: Model, sample: Points, separation: Mapping[str, float]) -> list[str]:
    """Number columns of a few whole values that decide the clusters. They may be codes, and not amounts."""
    found = []
    for column, values in zip(model.inputs, sample.values.T, strict=True):
        if not isinstance(column, TextInput) and separation[column.name] >= _DECIDING_SHARE and len(model.inputs) > 1:
            distinct = np.unique(values[np.isfinite(values)])
            if 2 < len(distinct) <= min(_MOST_CODES, sample.weights.sum() / 5) and not (distinct % 1).any():
                found.append(column.name)
    return found


def _sum_of_squares(group: Group) -> float:
    return math.fsum(part or 0.0 for part in group.scaled.wcss.values())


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
