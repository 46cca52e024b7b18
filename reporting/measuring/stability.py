"""Whether the same clusters would be found in other rows from the same source.

The sampled rows are split in halves, and each half is clustered anew. Halving alone flatters: any cut through a large
even cloud comes back in the same place. So each row is also moved by about its cluster's radius, along the offset of
another member, much as in a residual bootstrap. That carries rows over a boundary unless there is a gap there.
"""

from collections.abc import Sequence

import numpy as np

from ...clustering import Sample, SearchSample, Settings, Space
from ...engine import Engine, Floats, Positions
from ..records import Points
from .separation import SAMPLED_POINTS, thinned
from .space import filled_features, weight_factors

_SPLITS = 2
_ROWS = 1000
_ROWS_PER_CLUSTER = 10
_MOST_WORK = 2**27
"""Rows × clusters × features. The refits take some twenty times as many steps of arithmetic."""


def stabilities(
    engine: Engine, points: Points, cluster_weights: Floats, other_runs: Sequence[Floats], seed: int
) -> Floats:
    """Each cluster's Jaccard overlap with its best match, averaged over the halves. NaN where it is not measured."""
    model = engine.model
    size = max(_ROWS, _ROWS_PER_CLUSTER * model.k)
    too_costly = size > SAMPLED_POINTS or min(size, len(points.values)) * model.centers.size > _MOST_WORK
    if too_costly or not model.has_plain_measure or not 1 < model.k < len(points.values):
        return np.full(model.k, np.nan)
    rows, factors = thinned(points, cluster_weights, size, seed), weight_factors(model)
    features, centers = filled_features(engine, rows.values, rows.positions), model.centers * factors
    settings = Settings(model.k, distance="manhattan" if model.measure == "manhattan" else "euclidean")
    space, random = Space.plain(len(factors), settings.distance), np.random.default_rng(seed)

    offsets = features - centers[rows.positions]
    lengths = np.sqrt(np.square(offsets).sum(axis=1))
    radii = np.sqrt(np.bincount(rows.positions, lengths**2) / np.maximum(np.bincount(rows.positions), 1))
    offsets *= (radii[rows.positions] / np.where(lengths > 0, lengths, 1.0))[:, None]

    overlaps = []
    for split in range(_SPLITS):
        # Rows are in cluster order, so each of these shuffles stays within the clusters.
        order, donors = (np.lexsort((random.random(len(features)), rows.positions)) for _ in range(2))
        moved = features + offsets[donors] * random.choice([-1.0, 1.0], (len(donors), 1))
        # A row of weight 2 or more stands for several, and so is in both halves.
        several = rows.weights >= 2 * min(points.weights.min(), 1.0) if len(points.values) < _ROWS else False
        for half in (order[::2], order[1::2]):
            half = np.union1d(half, np.flatnonzero(several))
            searched = SearchSample(Sample(moved[half], rows.weights[half], whole=False), space, settings)
            starts = [
                centers[np.unique(rows.positions[half])],
                *(other_runs[split : split + 1] if len(np.unique(rows.positions[half])) == model.k else ()),
            ]
            fits = [searched.descend(each, roughly=True) for each in starts if len(each) <= len(searched.features)]
            found = min(fits, key=lambda each: each.cost).centers if fits else starts[0]
            overlaps.append(_overlaps(rows, space.finder(found).positions(moved), model.k))
    return np.where(cluster_weights > 0, np.mean(overlaps, axis=0), np.nan)


def _overlaps(rows: Points, theirs: Positions, k: int) -> Floats:
    pairs, which = np.unique(theirs.astype(np.intp) * k + rows.positions, return_inverse=True)
    other, cluster = np.divmod(pairs, k)
    both, best = np.bincount(which, rows.weights), np.zeros(k)
    either = np.bincount(rows.positions, rows.weights)[cluster] + np.bincount(theirs, rows.weights)[other] - both
    np.maximum.at(best, cluster, both / either)
    return best
