"""Turns the totals of the pass into figures by column and by feature, for the clusters and the population."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...clustering.datasets import Block, Dataset
from ...engine import Floats
from ...engine.sums import Moments
from ...model import Model, output_name
from ..descriptions import Contrast
from ..records import Figures, Group, Scaled, State, figures
from .space import centers_in_units, weight_factors
from .states import CategoryStates
from .tally import ClusterTally, Tallier, number_places


@dataclass(frozen=True)
class Spread:
    """Each array has a row per cluster, and then one for the population."""

    weight: Floats
    mean: Floats
    variance: Floats

    @staticmethod
    def of(moments: Moments) -> "Spread":
        pooled = moments.pooled()
        return Spread(
            np.vstack([moments.weight(), pooled.weight()]),
            np.vstack([moments.mean(), pooled.mean()]),
            np.vstack([moments.variance(), pooled.variance()]),
        )


@dataclass(frozen=True)
class Breakdown:
    """One column by state, with a row per cluster and then one for the population."""

    states: list[State]
    weights: Floats
    rows: NDArray[np.intp]
    gaps: NDArray[np.intp]
    is_text: bool

    @np.errstate(invalid="ignore")
    def shares(self, *, observed: bool) -> Floats:
        weights = self.weights[:, [not (observed and state.kind == "gap") for state in self.states]]
        return weights / weights.sum(axis=1, keepdims=True)


def breakdowns(tallier: Tallier, tally: ClusterTally) -> dict[str, Breakdown]:
    """By column. The states for other text and for gaps are kept only if a row is in them."""
    model = tallier.model
    rows, weights = _with_total(tally.state_rows.reshape(model.k, -1)), _state_weights(tally)
    found = {}
    for name, column, (start, end) in zip(model.input_names, tallier.columns, pairwise(tallier.offsets), strict=True):
        kept = [
            place
            for place, state in enumerate(column.states, start)
            if state.kind in ("range", "category") or rows[-1, place]
        ]
        states = [column.states[place - start] for place in kept]
        found[name] = Breakdown(
            states, weights[:, kept], rows[:, kept], rows[:, end - 1], isinstance(column, CategoryStates)
        )
    return found


def groups(
    tallier: Tallier, tally: ClusterTally, weights: Floats, by_state: dict[str, Breakdown], blocks: Dataset[Block]
) -> list[Group]:
    """A group per cluster, and then the population. The mean distances take a pass over `blocks`."""
    model = tallier.model
    names = [model.input_names[place] for place in number_places(model)]
    numbers = Spread.of(tally.weighted.numbers)
    centers, medians = numbers.mean.copy(), centers_in_units(model) if model.measure == "manhattan" else {}
    for place, name in enumerate(names):
        centers[:-1, place] = medians.get(name, centers[:-1, place])
    mean_distances = np.full_like(centers, np.nan)
    if names:
        deviations = blocks.reduce(partial(tallier.deviations, centers[:-1])).total()
        np.divide(deviations, numbers.weight[:-1], out=mean_distances[:-1], where=numbers.weight[:-1] > 0)

    shares = {
        name: _by_name([state.label for state in each.states if state.kind == "category"], each.shares(observed=True))
        for name, each in by_state.items()
        if each.is_text
    }
    profiles = {name: np.nan_to_num(each.shares(observed=False)).tolist() for name, each in by_state.items()}
    gaps = {name: each.gaps.tolist() for name, each in by_state.items()}
    sizes, scaled = _with_total(tally.sizes).tolist(), _scaled(tallier, tally, weights)
    center, mean, variance, std, mean_distance = (
        _by_name(names, each)
        for each in (centers, numbers.mean, numbers.variance, np.sqrt(numbers.variance), mean_distances)
    )
    return [
        Group(
            size=sizes[row],
            weight=float(weights[row]),
            center=center[row],
            mean=mean[row],
            variance=variance[row],
            std=std[row],
            mean_distance=mean_distance[row],
            gaps={name: each[row] for name, each in gaps.items()},
            shares={name: each[row] for name, each in shares.items()},
            profile={name: each[row] for name, each in profiles.items()},
            scaled=scaled[row],
        )
        for row in range(model.k + 1)
    ]


@np.errstate(invalid="ignore")
def contrasts(
    tallier: Tallier, tally: ClusterTally, weights: Floats, by_state: dict[str, Breakdown]
) -> dict[str, Contrast]:
    """How each column parts the clusters, on the scale where they were found."""
    factors, measured = weight_factors(tallier.model), Spread.of(tally.features)
    means, variances = _feature_moments(tallier, tally)
    extra = {name: [place] for place, name in enumerate(tallier.unmixed, len(tallier.computed))}
    found = {}
    for name, column in by_state.items():
        if places := tallier.own_features.get(name):
            mean, variance = means[:, places] * factors[places], variances[:, places] * factors[places] ** 2
        elif name in extra:
            mean, variance = measured.mean[:, extra[name]], measured.variance[:, extra[name]]
        else:  # Text that only feeds mixtures counts as one-hot coded. A number that feeds nothing counts for nothing.
            mean = column.shares(observed=False) * column.is_text
            variance = mean * (1 - mean)
        gaps, spreads = np.sqrt(np.nansum((mean[:-1] - mean[-1]) ** 2, axis=1)), np.nansum(variance, axis=1)
        within = float((spreads[:-1] * weights[:-1]).sum() / weights[-1])
        separation = min(max(1 - within / spreads[-1], 0.0), 1.0) if spreads[-1] else 0.0
        found[name] = Contrast(gaps, float(np.sqrt(spreads[-1])), float(separation))
    return found


def feature_names(model: Model) -> list[str]:
    """Distinct, which the labels in another tool's model need not be."""
    names: dict[str, None] = {}
    for place, feature in enumerate(model.features, 1):
        names[output_name(f"{feature.name} #{place}" if feature.name in names else feature.name, names)] = None
    return list(names)


def _scaled(tallier: Tallier, tally: ClusterTally, weights: Floats) -> list[Scaled]:
    model, factors = tallier.model, weight_factors(tallier.model)
    mean, variance = _feature_moments(tallier, tally)
    centers, variance = np.vstack([model.centers, mean[-1]]) * factors, variance * factors**2
    parts = (centers, mean * factors, variance, np.sqrt(variance), variance * weights[:, None])
    names = feature_names(model)
    return [Scaled(*row) for row in zip(*(_by_name(names, part) for part in parts), strict=True)]


@np.errstate(invalid="ignore")
def _feature_moments(tallier: Tallier, tally: ClusterTally) -> tuple[Floats, Floats]:
    computed, state_weights = Spread.of(tally.features), _state_weights(tally)
    mean, variance = np.empty((2, len(computed.mean), len(tallier.model.features)))
    count = len(tallier.computed)
    mean[:, tallier.computed], variance[:, tallier.computed] = computed.mean[:, :count], computed.variance[:, :count]
    for place, (column, values) in tallier.by_state.items():
        present = np.flatnonzero(np.isfinite(values))
        weights = state_weights[:, tallier.offsets[column] + present]
        shares = weights / weights.sum(axis=1, keepdims=True)
        mean[:, place] = (shares * values[present]).sum(axis=1)
        variance[:, place] = (shares * (values[present] - mean[:, [place]]) ** 2).sum(axis=1)
    return mean, variance


def _state_weights(tally: ClusterTally) -> Floats:
    weights = tally.state_rows.astype(np.float64) if tally.state_weights is None else tally.state_weights.total()
    return _with_total(weights.reshape(len(tally.sizes), -1))


def _by_name(names: Sequence[str], matrix: Floats) -> list[Figures]:
    return [dict(zip(names, figures(row), strict=False)) for row in matrix]


def _with_total(by_cluster: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_cluster, by_cluster.sum(axis=0, keepdims=True)])
