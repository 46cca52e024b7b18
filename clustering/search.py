"""Escapes local optima by swapping centers: add some where the cost is high, then drop the least useful.

Swaps of several centers at once follow Fritzke's breathing k-means. When those stop paying, single swaps go on
for as long as the sample is cheap to search.
"""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from ..engine import Floats, own_squares, parallel_map
from .dividing import split_costliest
from .search_sample import SearchSample, Solution
from .seeding import draw_rows

_LEAST_GAIN = 1e-4
"""A smaller gain is kept, but does not prolong the search."""
_LAG = 2e-3
"""A run that ends this far above the best is given more patience."""
_PATIENCE_WORK = 1_000_000
_PATIENCE_LIMITS = (2, 16)
_ROUNDS = (1, 3, 6)
_DEAREST_WORK, _DEAREST_GAIN = 2**32, 0.01
"""From that many rows × features × centers on, a swap must gain that much."""
_COSTLY_PATIENCE = 6


def search_runs(
    searched: SearchSample, solutions: Sequence[Solution], randoms: Sequence[np.random.Generator], threads: int
) -> list[Solution]:
    """Improve each run on its own. They share only the knowledge of how low the cost can go."""
    runs, k = list(solutions), len(solutions[0].centers)
    patience = int(np.clip(_PATIENCE_WORK // (searched.features.size * (k + 16)), *_PATIENCE_LIMITS))
    lagging = range(len(runs))
    for factor in _ROUNDS:
        tasks = [(runs[run], patience * factor, randoms[run]) for run in lagging]
        for run, better in zip(
            lagging, parallel_map(lambda task: _search(searched, *task), tasks, threads), strict=True
        ):
            runs[run] = better
        least = min(each.cost for each in runs)
        lagging = [run for run, each in enumerate(runs) if each.cost > least * (1 + _LAG)]
    return runs


def swap_while_it_pays(searched: SearchSample, best: Solution, random: np.random.Generator) -> Solution:
    """For a costly search. The more a swap costs, the more it must gain, and the fewer may fail."""
    k, rows = len(best.centers), len(searched.features)
    dearness = min(searched.features.size * k / _DEAREST_WORK, 1.0)
    depth, failures = min(max(k // 8, 5), rows - k), 0
    while depth > 0 and best.cost > 0 and failures < min(0.25 / dearness, _COSTLY_PATIENCE):
        # Splits relieve large clusters, and the rows farthest from any center find small groups that lack one.
        split = split_costliest(searched, best, (depth + 1) // 2, random)
        distant = draw_rows(np.square(best.totals / best.totals.max()) * searched.weights, depth // 2, random)
        grown = searched.descend(np.concatenate([split, searched.features[np.unique(distant)]]))
        enough = best.cost * (1 - _DEAREST_GAIN * dearness)
        if grown.cost < enough:
            trial = searched.descend(_drop_centers(searched, grown.centers, k, None))
            best = min(best, trial, key=lambda each: each.cost)
        if best.cost >= enough:
            depth, failures = max(depth * 2 // 3, min(depth, 2)), failures + 1
    return best


def _search(searched: SearchSample, best: Solution, patience: int, random: np.random.Generator) -> Solution:
    k, rows = len(best.centers), len(searched.features)
    depth = min(max(k // 8, 5), k // 2 + 1, rows - k)
    failures = 0
    while k > 1 and depth > 0 and best.cost > 0 and failures < patience:
        grown = searched.descend(_add_centers(searched, best, depth, random), roughly=True, cost=best.cost)
        trial = searched.descend(
            _drop_centers(searched, grown.centers, k, random if failures else None), cost=best.cost
        )
        if trial.cost < best.cost * (1 - _LEAST_GAIN):
            failures = 0
        elif depth > 1:
            depth = depth * 2 // 3
        else:
            failures += 1
        if trial.cost < best.cost:
            best = trial
    return best


def _add_centers(searched: SearchSample, solution: Solution, count: int, random: np.random.Generator) -> Floats:
    rows = np.unique(draw_rows(solution.totals * searched.weights, count, random))
    return np.concatenate([solution.centers, searched.features[rows]])


def _drop_centers(searched: SearchSample, centers: Floats, k: int, random: np.random.Generator | None) -> Floats:
    """Keep `k`. With `random`, the newest center stays and the choice is blurred, so that a swap goes somewhere new."""
    costs = searched.removal_costs(centers)
    if random is not None:
        costs = costs * random.random(len(costs))
        costs[k:] = np.inf
    kept, spared = np.ones(len(centers), bool), np.zeros(len(centers), bool)
    order = np.argsort(costs, kind="stable").tolist()
    cheapest = chain((each for each in order if not spared[each]), (each for each in order if kept[each]))
    for dropped in islice(cheapest, len(centers) - k):
        kept[dropped] = False
        # Two close centers each look useless while the other stands, so the neighbor is spared.
        apart = own_squares(centers, centers, np.full(len(centers), dropped, np.int32))
        spared[np.argmin(np.where(kept, apart, np.inf))] = True
    return centers[kept]
