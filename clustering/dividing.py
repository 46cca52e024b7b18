"""Starting centers for a large k, found in two levels: about √k groups, and then centers within each group.

k-means++ makes k passes over the sample. Here a row meets only the groups and its own group's centers.
"""

import heapq
import math

import numpy as np

from ..engine import Floats, parallel_map
from .lloyd import TooFewRowsError
from .search_sample import SearchSample, Solution
from .seeding import seed_centers

_OFFSET = 0.1


def divided_centers(searched: SearchSample, k: int, random: np.random.Generator) -> Floats:
    if k > len(searched.features):
        raise TooFewRowsError(k, len(searched.features))
    count = math.isqrt(k)
    few = searched.part(np.arange(min(len(searched.weights), 64 * count)), count)
    groups = searched.measure(_grown(few, count, random))
    rows = np.bincount(groups.positions)
    shares = _shares(np.bincount(groups.positions, groups.totals * searched.weights), rows, k)

    randoms = random.spawn(len(rows))

    def divide(group: int) -> Floats:
        return _grown(
            searched.part(np.flatnonzero(groups.positions == group), shares[group]), shares[group], randoms[group]
        )

    centers = np.concatenate(parallel_map(divide, np.flatnonzero(rows).tolist(), searched.threads))
    return centers if len(centers) == k else seed_centers(searched, k, "k-means++", random)


def split_costliest(searched: SearchSample, found: Solution, count: int, random: np.random.Generator) -> Floats:
    """The centers, with up to `count` more. Each of the costliest is parted in two, along the way to a member.

    A row would make a poor new center: in many columns it is far from every other row, and would stay alone.
    """
    costs = np.bincount(found.positions, found.totals * searched.weights, len(found.centers))
    split = np.argsort(-costs, kind="stable")[: min(count, np.count_nonzero(costs))]
    by_cluster = np.lexsort((random.random(len(found.totals)) * found.totals, found.positions))
    members = by_cluster[np.cumsum(np.bincount(found.positions))[split] - 1]
    centers, offsets = found.centers.copy(), _OFFSET * (searched.features[members] - found.centers[split])
    centers[split] -= offsets
    return np.concatenate([centers, found.centers[split] + offsets])


def _grown(searched: SearchSample, k: int, random: np.random.Generator) -> Floats:
    """From one center to `k`, by a half at a time. There are fewer if every row comes to lie on one."""
    found = searched.descend(searched.features[:1], roughly=True)
    while (count := len(found.centers)) < k and found.cost > 0:
        found = searched.descend(split_costliest(searched, found, min(k - count, -(-count // 2)), random), roughly=True)
    return found.centers


def _shares(costs: np.ndarray, rows: np.ndarray, k: int) -> list[int]:
    """Each further center goes to the group with the most cost to a center, while that group has rows for it."""
    shares = np.minimum(rows, 1).tolist()
    waiting = [(-cost, group) for group, cost in enumerate(costs.tolist()) if rows[group] > 1]
    heapq.heapify(waiting)
    for _ in range(k - sum(shares)):
        group = heapq.heappop(waiting)[1]
        shares[group] += 1
        if shares[group] < rows[group]:
            heapq.heappush(waiting, (-costs[group] / shares[group], group))
    return shares
