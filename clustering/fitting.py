"""The trainer: search on a sample, where that is cheap, then take Lloyd steps on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine import Floats, parallel_map, thread_count
from ..model import Feature, Input, Model, RunRecord, UsageError, option
from .datasets import Block, Dataset
from .lloyd import Lloyd, Outcome, TooFewRowsError
from .medians import room_for_medians
from .quality import SILHOUETTE_ROWS, davies_bouldin, silhouettes
from .sampling import SAMPLE_ROWS, Sample, Sampler
from .search import search_runs
from .search_sample import SearchSample, Solution
from .seeding import seed_centers, spread_centers
from .settings import Settings
from .space import Space

_SAMPLE_VALUES = 2**22
_SAMPLE_ROWS_PER_CLUSTER = 64
_ROUGH_CLUSTERS = 32
_LEAST_SHARED_WORK = 200_000


@dataclass(frozen=True)
class KTrial:
    k: int
    wcss: float
    silhouette: float
    davies_bouldin: float
    sampled: bool


@dataclass(frozen=True, eq=False)
class Clustering:
    """Centers come largest first, or in the order of the start that was given."""

    centers: Floats
    converged: bool
    iterations: int
    """Lloyd steps on all rows."""
    runs: tuple[RunRecord, ...]
    run_centers: tuple[Floats, ...]
    sample: Sample
    k_trials: tuple[KTrial, ...]
    k_reason: str | None


@dataclass(frozen=True, eq=False)
class Fit(Clustering):
    model: Model


def fit(
    blocks: Dataset[Block],
    inputs: Sequence[Input],
    features: Sequence[Feature],
    settings: Settings,
    start: Floats | None = None,
) -> Fit:
    """Train a model on blocks that hold no bad row."""
    space = Space.of(inputs, [feature.expression for feature in features], settings.distance)
    found = cluster(blocks, space, settings, start)
    measure = "manhattan" if settings.distance == "manhattan" else "euclidean"
    return Fit(**vars(found), model=Model(inputs, features, found.centers, measure))


def cluster(blocks: Dataset[Block], space: Space, settings: Settings, start: Floats | None = None) -> Clustering:
    if start is not None and isinstance(settings.k, range):
        raise UsageError(f"starting centers need one number for {option('k')}, not a range")
    if settings.distance == "manhattan":
        room_for_medians(blocks, space)
    sample = _search_sample(blocks, space, settings)
    searched = SearchSample(sample, space, settings)
    k, k_trials, k_reason = _choose_k(searched, settings)
    lloyd = Lloyd(blocks, space, searched.least_shift)

    outcomes: list[Outcome] = []
    if start is not None or settings.search == "none":
        starts = _seeds(searched, k, settings) if start is None else [_resized(searched, start, k, settings)]
        outcomes = [lloyd.run(centers, settings.max_iter) for centers in starts]
        solutions = [searched.measure(each.centers, each.iterations, each.converged) for each in outcomes]
    else:
        solutions = _search_runs(searched, k, settings)

    runs, chosen = _compare_runs(searched, solutions, settings)
    final = outcomes[chosen] if outcomes else lloyd.run(solutions[chosen].centers, settings.max_iter)
    centers = final.centers if start is not None else _largest_first(lloyd, final)
    run_centers = tuple(solution.centers for solution in solutions)
    return Clustering(centers, final.converged, final.iterations, runs, run_centers, sample, k_trials, k_reason)


def _search_sample(blocks: Dataset[Block], space: Space, settings: Settings) -> Sample:
    """Half by weight alone, and half by distance from rough centers, so that small distant groups are in it."""
    k = settings.largest_k
    sampler = Sampler(blocks, settings.seed)
    usual = max(min(SAMPLE_ROWS, _SAMPLE_VALUES // space.width), SAMPLE_ROWS // 8)
    size = max(usual, min(_SAMPLE_ROWS_PER_CLUSTER * k, sampler.rows // 4), 8 * k)
    if sampler.rows <= size:
        return sampler.draw(size)
    first = SearchSample(sampler.draw(size // 8), space, settings)
    random = np.random.default_rng(settings.seed)
    rough = first.measure(spread_centers(first, min(_ROUGH_CLUSTERS, k), random))
    centers, mean_cost = rough.centers, rough.cost / first.weights.sum()

    def emphasis(block: Block) -> Floats:
        totals = space.finder(centers).nearest(block.values)[1]
        return 0.5 + totals * (0.5 / mean_cost) if mean_cost > 0 else np.where(totals > 0, np.inf, 1.0)

    return sampler.draw(size, emphasis)


def _random(settings: Settings, k: int, run: int) -> np.random.Generator:
    return np.random.default_rng([settings.seed, k, run])


def _seeds(searched: SearchSample, k: int, settings: Settings) -> list[Floats]:
    return [seed_centers(searched, k, settings.init, _random(settings, k, run)) for run in range(settings.run_count)]


def _search_runs(searched: SearchSample, k: int, settings: Settings) -> list[Solution]:
    randoms = [_random(settings, k, run) for run in range(settings.run_count)]
    threads = thread_count(settings.threads) if searched.features.size * k >= _LEAST_SHARED_WORK else 1
    solutions = parallel_map(
        lambda each: searched.descend(seed_centers(searched, k, settings.init, each)), randoms, threads
    )
    if settings.search == "swap":
        solutions = search_runs(searched, solutions, randoms, threads)
    return parallel_map(
        lambda each: searched.measure(each.centers, each.iterations, each.converged), solutions, threads
    )


def _resized(searched: SearchSample, start: Floats, k: int, settings: Settings) -> Floats:
    """`start` with centers added by k-means++, or with the least useful dropped, until there are `k`."""
    while len(start) > k:
        start = np.delete(start, np.argmin(searched.removal_costs(start)), axis=0)
    if k > len(searched.features) and searched.whole:
        raise TooFewRowsError(k, len(searched.features))
    return spread_centers(searched, k, _random(settings, k, 0), start)


def _compare_runs(
    searched: SearchSample, solutions: list[Solution], settings: Settings
) -> tuple[tuple[RunRecord, ...], int]:
    runs = []
    for number, each in enumerate(solutions, 1):
        wcss = searched.within_squares(each.positions, len(each.centers))
        average = float(np.average(searched.space.distances(each.totals), weights=searched.weights))
        runs.append(RunRecord(number, each.iterations, each.converged, wcss, average, False, not searched.whole))
    chosen = int(np.argmin([run.wcss if settings.select == "wcss" else run.average_distance for run in runs]))
    runs[chosen] = replace(runs[chosen], chosen=True)
    return tuple(runs), chosen


def _largest_first(lloyd: Lloyd, outcome: Outcome) -> Floats:
    """A tied row goes to the earlier center, so reordering can change the sizes. Equal sizes go by coordinates."""
    centers, sizes = outcome.centers, outcome.sizes
    for _ in range(len(centers)):
        order = np.lexsort((*centers.T[::-1], -sizes))
        if (order == np.arange(len(order))).all():
            break
        centers = centers[order]
        if not (sizes := lloyd.sizes(centers)).all():
            centers, _, sizes = lloyd.assign(centers)
    return centers


def _choose_k(searched: SearchSample, settings: Settings) -> tuple[int, tuple[KTrial, ...], str | None]:
    if not isinstance(settings.k, range):
        return settings.k, (), None
    features, weights = searched.features, searched.weights
    if settings.k.start > len(features):
        raise TooFewRowsError(settings.k.start, len(features))
    few = slice(SILHOUETTE_ROWS)
    trials = []
    for k in range(settings.k.start, min(settings.k.stop, len(features) + 1), settings.k.step):
        solutions = _search_runs(searched, k, settings)
        runs, chosen = _compare_runs(searched, solutions, settings)
        best = solutions[chosen]
        each_row = silhouettes(features[few], best.positions[few], weights[few], settings.distance)
        distances = searched.space.distances(best.totals)
        separation = davies_bouldin(searched.space, best.centers, best.positions, distances, weights)
        silhouette = float(np.average(each_row, weights=weights[few]))
        trials.append(KTrial(k, runs[chosen].wcss, silhouette, separation, not searched.whole))
    pick = max(trials, key=lambda trial: trial.silhouette)
    reason = f"k={pick.k} has the highest silhouette ({pick.silhouette:.3f}) of k={trials[0].k} to {trials[-1].k}"
    if len(features) > SILHOUETTE_ROWS:
        reason += f", on a sample of {SILHOUETTE_ROWS:,} rows"
    return pick.k, tuple(trials), reason
