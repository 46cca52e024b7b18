"""Turns the totals of the pass into figures by column and by feature, for the clusters and the population."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...clustering import weighted_quantile
from ...clustering.datasets import Block, Dataset
from ...engine import Floats
from ...engine.sums import Moments
from ..descriptions import ColumnContrast, Contrast, VectorContrast
from ..records import Cut, Figures, Group, Scaled, State, figures
from .cutting import Kept
from .moments import SlabMoments
from .space import centers_in_units, weight_factors
from .states import CategoryStates
from .tally import ClusterTally, Tallier


@dataclass(frozen=True)
class Spread:
    """Each array has a row per cluster, and then one for the population."""

    weight: Floats
    mean: Floats
    variance: Floats

    @staticmethod
    def of(moments: Moments | SlabMoments) -> "Spread":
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

    @cached_property
    def profiles(self) -> Floats:
        return np.nan_to_num(self.shares(observed=False))


def breakdowns(tallier: Tallier, tally: ClusterTally) -> dict[str, Breakdown]:
    """By column. The states for other text and for gaps are kept only if a row is in them."""
    rows, weights = _with_total(tally.state_rows.T), _state_weights(tally)
    found = {}
    for name, column, (start, end) in zip(tallier.names, tallier.columns, pairwise(tallier.offsets), strict=True):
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


class Measures:
    """Every figure of the main pass, in arrays that have a row per cluster and then one for the population."""

    def __init__(self, tallier: Tallier, tally: ClusterTally, weights: Floats) -> None:
        self._tallier, self._tally, self._weights = tallier, tally, weights
        self._model, self._outline = tallier.model, tallier.outline
        self.sizes: list[int] = _with_total(tally.sizes).tolist()
        self.by_state = breakdowns(tallier, tally)
        self._number_at = {self._model.input_names[place]: at for at, place in enumerate(self._outline.numbers)}
        self._feature_at = {place: at for at, place in enumerate(self._outline.single_features)}
        self._numbers, self._measured = Spread.of(tally.weighted.numbers), Spread.of(tally.features)
        self._vectors = {
            name: each.spread(tally.vectors[name], tally.sizes_with_weight) for name, each in tallier.vectors.items()
        }
        self._gaps = {name: each.gaps for name, each in self.by_state.items()}
        self._gaps |= {name: _with_total(each.gaps) for name, each in tally.vectors.items()}
        self._medians = centers_in_units(self._model) if self._model.measure == "manhattan" else {}
        self._centers = self._numbers.mean.copy()
        for name, at in self._number_at.items():
            self._centers[:-1, at] = self._medians.get(name, self._centers[:-1, at])
        self._scaled_center, self._scaled_mean, self._scaled_variance = self._scaled()
        self._wcss = self._scaled_variance * weights[:, None]

    def sums_of_squares(self) -> list[float]:
        return [math.fsum(row.tolist()) for row in np.nan_to_num(self._wcss, posinf=0.0)]

    def centers(self) -> dict[str, NDArray[Any]]:
        """For every cluster, by column: a number, a vector, or the commonest category."""
        found: dict[str, NDArray[Any]] = {name: self._centers[:-1, at] for name, at in self._number_at.items()}
        for name, each in self.by_state.items():
            if each.is_text:
                labels = np.array([None, *_categories(each)], object)
                weights = each.weights[:-1, : len(labels) - 1]
                found[name] = labels[np.column_stack([np.zeros(len(weights)), weights]).argmax(axis=1)]
        for name, span in self._model.vectors.items():
            found[name] = self._tally.vectors[name].elements.mean()
            for at, element in enumerate(self._model.input_names[span]):
                if element in self._medians:
                    found[name][:, at] = self._medians[element]
        return {name: found[name] for name in self._outline.columns}

    def groups(self, kept: Kept, blocks: Dataset[Block]) -> tuple[list[Group], Group]:
        """The clusters and the population, which always has every column. Mean distances take a pass over `blocks`."""
        names = [name for name in kept.columns if name in self._number_at]
        cells = np.ix_(kept.clusters, at := [self._number_at[name] for name in names])
        mean_distances = np.full_like(self._centers, np.nan)
        if names:
            places = [self._outline.numbers[each] for each in at]
            job = partial(self._tallier.deviations, kept.clusters, places, self._centers[cells])
            with np.errstate(invalid="ignore"):
                mean_distances[cells] = blocks.reduce(job).total() / self._numbers.weight[cells]

        full = self._groups(kept.clusters, kept.columns, kept.features, mean_distances)
        (population,) = self._groups([-1], self._outline.columns, self._outline.feature_names, mean_distances)
        found, weights = dict(zip(kept.clusters, full, strict=True)), self._weights.tolist()
        members = [found.get(row) or Group(size=self.sizes[row], weight=weights[row]) for row in range(self._model.k)]
        return members, population

    def cut(self, kept: Kept) -> Cut | None:
        if kept.is_whole:
            return None
        within = np.nansum((self._numbers.variance * self._numbers.weight)[:-1], axis=0).tolist()
        scaled = dict(zip(self._outline.feature_names, np.nansum(self._wcss[:-1], axis=0).tolist(), strict=True))
        return Cut(
            [self._model.ids[place] for place in kept.clusters],
            kept.columns,
            {name: within[self._number_at[name]] for name in kept.columns if name in self._number_at},
            {name: scaled[name] for name in kept.features},
        )

    def contrasts(self) -> dict[str, Contrast]:
        """How each column parts the clusters, on the scale where they were found."""
        return {name: self._contrast(name) for name in self._outline.columns}

    @np.errstate(invalid="ignore")
    def _contrast(self, name: str) -> Contrast:
        if vector := self._vectors.get(name):
            variance = np.nan_to_num(vector.variance)
            stds = np.sqrt(variance[:-1])
            usual = weighted_quantile(stds[stds > 0], self._weights[:-1][stds > 0], 0.5)
            return VectorContrast(name, vector.gaps, *self._parting(variance), stds, usual)
        column = self.by_state[name]
        if places := self._outline.own_features.get(name):
            at = [self._feature_at[place] for place in places]
            mean, variance = self._scaled_mean[:, at], self._scaled_variance[:, at]
        elif name in self._tallier.unmixed:
            at = [len(self._tallier.computed) + list(self._tallier.unmixed).index(name)]
            mean, variance = self._measured.mean[:, at], self._measured.variance[:, at]
        else:  # Text that only feeds mixtures counts as one-hot coded. A number that feeds nothing counts for nothing.
            mean = column.shares(observed=False) * column.is_text
            variance = mean * (1 - mean)
        gaps, spreads = np.sqrt(np.nansum((mean[:-1] - mean[-1]) ** 2, axis=1)), np.nansum(variance, axis=1)
        means, std = None, math.nan
        if (own := self._number_at.get(name)) is not None:
            means, std = self._numbers.mean[:, own], math.sqrt(self._numbers.variance[-1, own])
        return ColumnContrast(name, gaps, *self._parting(spreads), column.states, column.profiles, means, std)

    def _parting(self, variances: Floats) -> tuple[float, float]:
        """The population's standard deviation, and the share of its variance that lies between the clusters."""
        within, total = float((variances[:-1] * self._weights[:-1]).sum() / self._weights[-1]), float(variances[-1])
        return math.sqrt(total), min(max(1 - within / total, 0.0), 1.0) if total else 0.0

    def _groups(self, rows: list[int], columns: list[str], features: list[str], mean_distances: Floats) -> list[Group]:
        names = [name for name in columns if name in self._number_at]
        by_state = {name: self.by_state[name] for name in columns if name in self.by_state}
        shares = {
            name: _by_name(_categories(each), each.shares(observed=True)[rows])
            for name, each in by_state.items()
            if each.is_text
        }
        profiles = {name: each.profiles[rows].tolist() for name, each in by_state.items()}
        gaps = {name: self._gaps[name][rows].tolist() for name in columns}
        cells = np.ix_(rows, [self._number_at[name] for name in names])
        variances = self._numbers.variance[cells]
        parts = self._centers[cells], self._numbers.mean[cells], variances, np.sqrt(variances), mean_distances[cells]
        center, mean, variance, std, mean_distance = (_by_name(names, each) for each in parts)

        places = {name: place for place, name in enumerate(self._outline.feature_names)}
        cells = np.ix_(rows, [places[name] for name in features])
        variances = self._scaled_variance[cells]
        parts = self._scaled_center[cells], self._scaled_mean[cells], variances, np.sqrt(variances), self._wcss[cells]
        scaled = [Scaled(*row) for row in zip(*(_by_name(features, each) for each in parts), strict=True)]
        return [
            Group(
                size=self.sizes[row],
                weight=float(self._weights[row]),
                center=center[turn],
                mean=mean[turn],
                variance=variance[turn],
                std=std[turn],
                mean_distance=mean_distance[turn],
                gaps={name: each[turn] for name, each in gaps.items()},
                shares={name: each[turn] for name, each in shares.items()},
                profile={name: each[turn] for name, each in profiles.items()},
                scaled=scaled[turn],
            )
            for turn, row in enumerate(rows)
        ]

    @np.errstate(invalid="ignore")
    def _scaled(self) -> tuple[Floats, Floats, Floats]:
        """The centers, means and variances of the outline's features. A vector has only a variance."""
        tallier, singles, state_weights = self._tallier, self._outline.single_features, _state_weights(self._tally)
        center, mean, variance = np.full((3, len(self._weights), len(self._outline.feature_names)), np.nan)
        at, count = [self._feature_at[place] for place in tallier.computed], len(tallier.computed)
        mean[:, at], variance[:, at] = self._measured.mean[:, :count], self._measured.variance[:, :count]
        for place, (column, values) in tallier.by_state.items():
            present, own = np.flatnonzero(np.isfinite(values)), self._feature_at[place]
            weights = state_weights[:, tallier.offsets[column] + present]
            shares = weights / weights.sum(axis=1, keepdims=True)
            mean[:, own] = (shares * values[present]).sum(axis=1)
            variance[:, own] = (shares * (values[present] - mean[:, [own]]) ** 2).sum(axis=1)

        factors, count = weight_factors(self._model)[singles], len(singles)
        center[:, :count] = np.vstack([self._model.centers[:, singles], mean[-1, :count]]) * factors
        mean[:, :count] *= factors
        variance[:, :count] *= factors**2
        for own, name in enumerate(self._outline.vector_features, count):
            variance[:, own] = self._vectors[name].variance
        return center, mean, variance


def _categories(column: Breakdown) -> list[str]:
    return [state.label for state in column.states if state.kind == "category"]


def _state_weights(tally: ClusterTally) -> Floats:
    weights = tally.state_rows.astype(np.float64) if tally.state_weights is None else tally.state_weights.total()
    return _with_total(np.ascontiguousarray(weights.reshape(tally.state_rows.shape).T))


def _by_name(names: Sequence[str], matrix: Floats) -> list[Figures]:
    return [dict(zip(names, figures(row), strict=False)) for row in matrix]


def _with_total(by_cluster: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_cluster, by_cluster.sum(axis=0, keepdims=True)])
