"""Measures of how well a clustering fits a weighted sample."""

import numpy as np

from ..engine import Floats, Positions
from .space import Space

SILHOUETTE_ROWS = 2000


def silhouettes(features: Floats, positions: Positions, weights: Floats, measure: str = "euclidean") -> Floats:
    """Each row's silhouette, from -1 to 1, with a row counting as often as its weight.

    scikit-learn's has no weights, and takes longer to import than a small table takes to train.
    """
    space = Space.plain(features.shape[1], "manhattan" if measure == "manhattan" else "euclidean")
    _, groups = np.unique(positions, return_inverse=True)
    sizes, rows = np.bincount(groups, weights), np.arange(len(features))
    if len(sizes) < 2:
        return np.zeros(len(features))
    order = np.argsort(groups, kind="stable")
    distances = space.distances(space.finder(features[order]).all_totals(features)) * weights[order]
    totals = np.add.reduceat(distances, np.searchsorted(groups[order], np.arange(len(sizes))), axis=1)
    others = sizes[groups] - min(weights.min(), 1.0)
    means = totals / sizes
    means[rows, groups] = np.inf
    with np.errstate(invalid="ignore", divide="ignore"):
        within, between = totals[rows, groups] / others, means.min(axis=1)
        return np.nan_to_num((between - within) / np.maximum(within, between))


def davies_bouldin(space: Space, centers: Floats, positions: Positions, distances: Floats, weights: Floats) -> float:
    """The mean, over clusters, of the worst ratio of two clusters' spreads to the distance between them."""
    k = len(centers)
    with np.errstate(invalid="ignore", divide="ignore"):
        spreads = np.bincount(positions, distances * weights, k) / np.bincount(positions, weights, k)
        ratios = (spreads[:, None] + spreads) / space.distances(space.finder(centers).all_totals(centers))
    return float(np.where(np.isfinite(ratios), ratios, 0).max(axis=1).mean())
