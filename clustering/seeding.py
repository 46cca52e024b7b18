"""Starting centers, drawn from a sample."""

import math

import numpy as np

from ..engine import Floats
from .lloyd import TooFewRowsError
from .search_sample import SearchSample
from .settings import Init


def seed_centers(searched: SearchSample, k: int, init: Init, random: np.random.Generator) -> Floats:
    if k > len(searched.features):
        raise TooFewRowsError(k, len(searched.features))
    if init == "random":
        return searched.features[np.argsort(random.random(len(searched.weights)) / searched.weights)[:k]]
    centers = spread_centers(searched, k, random)
    if len(centers) < k:
        raise TooFewRowsError(k, len(centers))
    return centers


def spread_centers(searched: SearchSample, k: int, random: np.random.Generator, given: Floats | None = None) -> Floats:
    """Greedy k-means++: of a few rows drawn by their cost, add the one that lowers the total cost most.

    It gives fewer than `k` centers if every row already lies on one.
    """
    features, weights = searched.features, searched.weights
    centers = list(features[draw_rows(weights, 1, random)] if given is None else given)
    totals = searched.measure(np.array(centers)).totals
    while len(centers) < k and totals.any():
        candidates = features[draw_rows(totals * weights, 2 + int(math.log(k)), random)]
        reached = np.minimum(searched.space.finder(candidates).all_totals(features).T, totals, order="C")
        best = np.argmin((reached * weights).sum(axis=1))
        centers.append(candidates[best])
        totals = reached[best]
    return np.array(centers)


def draw_rows(shares: Floats, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows drawn with chances in proportion to `shares`."""
    ends = np.cumsum(shares)
    return np.minimum(np.searchsorted(ends, random.random(count) * ends[-1], side="right"), len(shares) - 1)
