"""Escapes local optima by swapping centers: add some where the cost is high, then drop the least useful.

Swaps of several centers at once follow Fritzke's breathing k-means. When those stop paying, single swaps go on
for as long as the sample is cheap to search.
"""

from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats, own_squares, parallel_map
from .search_sample import SearchSample, Solution
from .seeding import draw_rows

_LEAST_GAIN = 1e-4
"""A smaller gain is kept, but does not prolong the search."""
_LAG = 2e-3
"""A run that ends this far above the best is given more patience."""
_PATIENCE_WORK = 1_000_000
_PATIENCE_LIMITS = (2, 16)
_ROUNDS = (1, 3, 6)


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

    def neighbor(dropped: int, kept: NDArray[np.bool_]) -> int:
        apart = own_squares(centers, centers, np.full(len(centers), dropped, np.int32))
        return int(np.argmin(np.where(kept, apart, np.inf)))

    return centers[most_useful(costs, k, neighbor)]


def most_useful(costs: Floats, k: int, neighbor: Callable[[int, NDArray[np.bool_]], int]) -> NDArray[np.bool_]:
    """Which `k` centers to keep, given what each costs to remove. `neighbor` names the nearest of those still kept."""
    kept, spared = np.ones(len(costs), bool), np.zeros(len(costs), bool)
    order = np.argsort(costs, kind="stable").tolist()
    cheapest = chain((each for each in order if not spared[each]), (each for each in order if kept[each]))
    for dropped in islice(cheapest, len(costs) - k):
        kept[dropped] = False
        # Two close centers each look useless while the other stands, so the neighbor is spared.
        spared[neighbor(dropped, kept)] = True
    return kept
