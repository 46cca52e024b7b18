"""The choice of k. No rule finds a true k where a table has none, so this also offers a short list, and says so."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats
from ..model import stage
from .lloyd import TooFewRowsError
from .quality import SILHOUETTE_ROWS, davies_bouldin, silhouettes
from .runs import compare_runs, searched_runs
from .search_sample import SearchSample, Solution
from .settings import Settings, tiny_share

MOST_AUTO_K = 50
_FURTHER = 4
_BANDS = (range(2, 4), range(4, 7), range(7, 13), range(13, 2**31))
"""Coarse to fine. The short list has the best k of each."""
_LEAST_GROUP_ROWS = 5
_TIGHT_SPREAD, _TIGHT_SILHOUETTE = 1.5, 0.5
_CLEAR_SILHOUETTE, _FAIR_SILHOUETTE, _CLEAR_LEAD = 0.7, 0.4, 0.1


@dataclass(frozen=True)
class KTrial:
    k: int
    wcss: float
    silhouette: float
    davies_bouldin: float
    sampled: bool
    smallest_share: float
    isolates_outliers: bool
    merit: float
    """The silhouette, without the rows of clusters that are only outliers."""


@dataclass(frozen=True)
class KChoice:
    k: int
    trials: Sequence[KTrial] = ()
    shortlist: Sequence[int] = ()
    reason: str | None = None


def choose_k(searched: SearchSample, settings: Settings) -> KChoice:
    distinct, asked = len(searched.features), settings.k_range
    if asked.start > distinct:
        raise TooFewRowsError(asked.start, distinct)
    trials = [_trial(searched, k, settings) for k in asked if k <= distinct]
    rows = int(searched.weights.sum() / min(searched.weights.min(), 1.0))
    most = min(MOST_AUTO_K, distinct, rows // _LEAST_GROUP_ROWS) if settings.k == "auto" else 0
    while _best(trials).k >= trials[-1].k - 1 and (further := range(trials[-1].k + 1, most + 1)[:_FURTHER]):
        trials += [_trial(searched, k, settings) for k in further]
    pick = _best(trials)
    sound = [each for each in trials if not each.isolates_outliers] or [pick]
    shortlist = [_best(found).k for band in _BANDS if (found := [each for each in sound if each.k in band])]
    return KChoice(pick.k, trials, shortlist, " ".join(_reasons(pick, trials, distinct)))


def _best(trials: Sequence[KTrial]) -> KTrial:
    return max(trials, key=lambda each: (not each.isolates_outliers and each.merit > 0, each.merit))


def _trial(searched: SearchSample, k: int, settings: Settings) -> KTrial:
    stage(f"Trying k={k}")
    solutions = searched_runs(searched, k, settings)
    runs, chosen = compare_runs(searched, solutions, settings)
    best, weights = solutions[chosen], searched.weights
    distances, sizes = searched.space.distances(best.totals), np.bincount(best.positions, weights, k)

    def silhouette(rows: Any) -> float:
        rows = np.flatnonzero(rows)[:SILHOUETTE_ROWS]
        each_row = silhouettes(searched.features[rows], best.positions[rows], weights[rows], settings.distance)
        return float(np.average(each_row, weights=weights[rows]))

    outliers, overall = _outlier_clusters(searched, best, distances, sizes), silhouette(weights)
    return KTrial(
        k,
        runs[chosen].wcss,
        overall,
        davies_bouldin(searched.space, best.centers, best.positions, distances, weights),
        not searched.whole,
        float(sizes.min() / sizes.sum()),
        bool(outliers.any()),
        silhouette(~outliers[best.positions]) if outliers.any() else overall,
    )


@np.errstate(invalid="ignore")
def _outlier_clusters(
    searched: SearchSample, found: Solution, distances: Floats, sizes: NDArray[Any]
) -> NDArray[np.bool_]:
    """Which are a handful of rows, and not a real group: one that is as tight as the others, and stands apart."""
    k, shares, rows = len(sizes), sizes / sizes.sum(), sizes / min(searched.weights.min(), 1.0)
    few = (shares < tiny_share(k)) | ((rows < 3) & (shares < 0.5 / k))
    spreads = np.bincount(found.positions, distances * searched.weights, k) / sizes
    apart = searched.space.distances(searched.space.finder(found.centers).all_totals(found.centers))
    nearest = np.where(np.eye(k, dtype=bool), np.inf, apart).min(axis=1)
    usual = np.median(spreads[~few])
    tight = (spreads <= _TIGHT_SPREAD * usual) & (nearest * (1 - _TIGHT_SILHOUETTE) >= 2 * np.fmax(spreads, usual))
    return few & ~(tight & (rows >= _LEAST_GROUP_ROWS))


def _reasons(pick: KTrial, trials: Sequence[KTrial], distinct: int) -> Iterator[str]:
    sampled = f", on a sample of {SILHOUETTE_ROWS:,} rows" if distinct > SILHOUETTE_ROWS else ""
    tried = f"of k={trials[0].k} to {trials[-1].k}{sampled}"
    if pick.isolates_outliers:
        yield f"Every k gives outliers a cluster of their own. Without them, k={pick.k} has the highest silhouette"
        yield f"({pick.merit:.3f}) {tried}."
    else:
        passed = [str(each.k) for each in trials if each.isolates_outliers and each.silhouette > pick.silhouette]
        but = f", passing over k={', '.join(passed)}, where a cluster is a handful of outliers" if passed else ""
        yield f"k={pick.k} has the highest silhouette ({pick.silhouette:.3f}) {tried}{but}."
    others = [each.merit for each in trials if each is not pick]
    lead = pick.merit - statistics.median(others) if others else 1.0
    if pick.merit < _CLEAR_SILHOUETTE and (pick.merit < _FAIR_SILHOUETTE or lead < _CLEAR_LEAD):
        yield "No k stands out: the rows do not fall into clearly separate groups, so choose the most useful."
    elif others and pick is trials[-1]:
        yield "It is the largest that was tried, so a larger k may be better."
