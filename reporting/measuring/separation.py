"""How far apart the clusters are. All but the center distances come from sampled rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...clustering import SILHOUETTE_ROWS, Space, silhouettes
from ...engine import Engine, Floats, row_hashes
from ...model import Model
from ..records import Points
from .space import feature_engine, filled_features, weight_factors
from .tally import RESCUED_ROWS, Rescued, ranks

SAMPLED_POINTS = 5000
MATRIX_CLUSTERS = 100
"""Past this many clusters, only each one's nearest neighbor is kept of the distances between centers."""

_CENTERS_AT_ONCE = 256
_SCREENED_AT_ONCE = 1024
_BORDER = 0.25
_SILHOUETTE_VALUES = 400_000
_LEAST_ROWS_PER_CLUSTER = 4


class CenterDistances(NamedTuple):
    matrix: Floats | None
    nearest: NDArray[np.intp]
    nearest_distance: Floats
    """Infinite where there is no other center."""


def center_distances(model: Model) -> CenterDistances:
    plain = model.has_plain_measure and model.measure == "euclidean" and (weight_factors(model) == 1).all()
    if plain and model.k > MATRIX_CLUSTERS:
        nearest, totals = _nearest_others(model.centers, Space.plain(len(model.features), "euclidean"))
        return CenterDistances(None, nearest, np.sqrt(totals))
    engine = feature_engine(model, model.centers)
    nearest, distance = np.empty(model.k, dtype=np.intp), np.empty(model.k)
    for start in range(0, model.k, _CENTERS_AT_ONCE):
        own = np.arange(start, min(start + _CENTERS_AT_ONCE, model.k))
        distances = engine.all_distances(model.centers[own])
        distances[own - start, own] = np.inf
        nearest[own], distance[own] = distances.argmin(axis=1), distances.min(axis=1)
    matrix = engine.all_distances(model.centers) if model.k <= MATRIX_CLUSTERS else None
    return CenterDistances(matrix, nearest, distance)


def _nearest_others(centers: Floats, space: Space) -> tuple[NDArray[np.intp], Floats]:
    """Each center's nearest other one, and the squared distance.

    The engine's quick search would find each center itself. So each half is searched for in the other, and then halved.
    """
    if len(centers) <= _CENTERS_AT_ONCE:
        totals = space.finder(centers).all_totals(centers)
        np.fill_diagonal(totals, np.inf)
        return totals.argmin(axis=1), totals.min(axis=1)
    halves = slice(0, len(centers) // 2), slice(len(centers) // 2, len(centers))
    nearest, totals = np.empty((2, len(centers)), np.intp), np.empty((2, len(centers)))
    for side, among in enumerate(halves):
        finder, others = space.finder(centers[among]), halves[1 - side]
        nearest[side, among], totals[side, among] = _nearest_others(centers[among], space)
        for start in range(others.start, others.stop, _SCREENED_AT_ONCE):
            cut = slice(start, min(start + _SCREENED_AT_ONCE, others.stop))
            nearest[side, cut], totals[side, cut] = finder.nearest(centers[cut])
        nearest[side] += among.start
    totals[np.isnan(totals)] = np.inf
    return np.where(totals[1] < totals[0], nearest[1], nearest[0]), totals.min(axis=0)


def with_rescued(sample: Points, rescued: Rescued) -> Points:
    """`sample`, with the rescued rows in place of the few that it had of their clusters."""
    if not len(rescued.values):
        return sample
    kept = ~np.isin(sample.positions, rescued.positions)
    return Points(
        np.concatenate([sample.values[kept], rescued.values]),
        np.concatenate([sample.positions[kept], rescued.positions]),
        np.concatenate([sample.weights[kept], np.ones(len(rescued.values))]),
    )


def thinned(sample: Points, cluster_weights: Floats, size: int, seed: int) -> Points:
    """About `size` rows at most, in cluster order. Each cluster has a few, and the rest go by its share."""
    k = len(cluster_weights)
    least = min(max(size // (2 * k), 1), RESCUED_ROWS)
    quotas = least + (max(size - least * k, 0) * cluster_weights / cluster_weights.sum()).astype(np.intp)
    if len(sample.values) <= size:
        quotas[:] = size

    # Priority sampling: chances follow the weights, and a light row stands for the best priority left out.
    # The size salts the hash, so that thinning again is a fresh draw.
    priorities = sample.weights / ((row_hashes(sample.values, seed + size) + 1.0) / 2.0**64)
    order = np.lexsort((-priorities, sample.positions))
    past_quota = ranks(sample.positions[order]) - quotas[sample.positions[order]]
    rows, first_out = order[past_quota < 0], order[past_quota == 0]
    thresholds = np.zeros(k)
    thresholds[sample.positions[first_out]] = priorities[first_out]

    positions = sample.positions[rows]
    weights = np.maximum(sample.weights[rows], thresholds[positions])
    weights *= (
        cluster_weights[positions] / np.maximum(np.bincount(positions, weights, k), np.finfo(float).tiny)[positions]
    )
    heavy = weights > 0
    return Points(sample.values[rows[heavy]], positions[heavy], weights[heavy])


def cluster_silhouettes(engine: Engine, points: Points, cluster_weights: Floats, seed: int) -> tuple[Floats, int]:
    """Each cluster's mean silhouette, and the number of rows behind them. NaN where it has no meaning."""
    model = engine.model
    if not model.has_plain_measure or np.count_nonzero(cluster_weights) < 2:
        return np.full(model.k, np.nan), 0
    size = min(SILHOUETTE_ROWS, max(_SILHOUETTE_VALUES // len(model.features), SILHOUETTE_ROWS // 4))
    if len(points.values) > size and np.count_nonzero(cluster_weights) * _LEAST_ROWS_PER_CLUSTER > size:
        return np.full(model.k, np.nan), 0
    rows = thinned(points, cluster_weights, size, seed)
    features = filled_features(engine, rows.values, rows.positions)
    values = silhouettes(features, rows.positions, rows.weights, model.measure)
    return _cluster_means(values, rows, model.k), len(values)


@np.errstate(all="ignore")
def borderline_shares(engine: Engine, points: Points, between_centers: Floats | None) -> Floats:
    """The share of each cluster that lies in the last quarter of the way from its center to a boundary."""
    model = engine.model
    if between_centers is None or model.k == 1:
        return np.full(model.k, np.nan)
    power = 2 if model.measure == "euclidean" else 1
    totals = engine.all_distances(points.values) ** power
    own = np.take_along_axis(totals, points.positions[:, None], axis=1)
    way_left = (totals - own) / between_centers[points.positions] ** power  # NaN for a row's own center.
    return _cluster_means(np.fmin.reduce(way_left, axis=1) < _BORDER, points, model.k)


@np.errstate(invalid="ignore")
def _cluster_means(values: NDArray[Any], rows: Points, k: int) -> Floats:
    return np.bincount(rows.positions, rows.weights * values, k) / np.bincount(rows.positions, rows.weights, k)
