"""The trainer: search on a sample, where that is cheap, then take Lloyd steps on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engine import Floats
from ..model import Feature, Input, Model, RunRecord, UsageError, option
from .choosing import KChoice, choose_k
from .datasets import Block
from .lloyd import Lloyd, Outcome, TooFewRowsError
from .medians import room_for_medians
from .runs import compare_runs, run_random, searched_runs
from .sampling import Sample, Sampler, usual_size
from .search_sample import SearchSample
from .seeding import seed_centers, spread_centers
from .settings import Settings
from .space import Space

_SAMPLE_ROWS_PER_CLUSTER = 64
_ROUGH_CLUSTERS = 32
_GAIN_PER_TOLERANCE = 5
"""A costly fit stops once a step gains under this many times `tol` of the WCSS."""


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
    k_choice: KChoice


@dataclass(frozen=True, eq=False)
class Fit(Clustering):
    model: Model


def fit(
    sampler: Sampler,
    inputs: Sequence[Input],
    features: Sequence[Feature],
    settings: Settings,
    start: Floats | None = None,
) -> Fit:
    """Train a model on the sampler's blocks, which hold no bad row."""
    space = Space.of(inputs, [feature.expression for feature in features], settings.distance)
    found = cluster(sampler, space, settings, start)
    measure = "manhattan" if settings.distance == "manhattan" else "euclidean"
    return Fit(**vars(found), model=Model(inputs, features, found.centers, measure))


def cluster(sampler: Sampler, space: Space, settings: Settings, start: Floats | None = None) -> Clustering:
    blocks = sampler.blocks
    if start is not None and not isinstance(settings.k, int):
        raise UsageError(f"starting centers need one number for {option('k')}, not a range")
    if settings.distance == "manhattan":
        room_for_medians(blocks, space)
    sample = _search_sample(sampler, space, settings)
    searched = SearchSample(sample, space, settings)
    k = (k_choice := choose_k(searched, settings)).k
    lloyd = Lloyd(blocks, space, searched.least_shift)

    outcomes: list[Outcome] = []
    if start is not None or settings.search == "none":
        starts = _seeds(searched, k, settings) if start is None else [_resized(searched, start, k, settings)]
        outcomes = [lloyd.run(centers, settings.max_iter) for centers in starts]
        solutions = [searched.measure(each.centers, each.iterations, each.converged) for each in outcomes]
    else:
        solutions = searched_runs(searched, k, settings)

    runs, chosen = compare_runs(searched, solutions, settings)
    least_gain = _GAIN_PER_TOLERANCE * settings.tol * solutions[chosen].cost if searched.is_costly(k) else 0.0
    final = outcomes[chosen] if outcomes else lloyd.run(solutions[chosen].centers, settings.max_iter, least_gain)
    centers = final.centers if start is not None else _largest_first(lloyd, final)
    run_centers = tuple(solution.centers for solution in solutions)
    return Clustering(centers, final.converged, final.iterations, runs, run_centers, sample, k_choice)


def _search_sample(sampler: Sampler, space: Space, settings: Settings) -> Sample:
    """Half by weight alone, and half by distance from rough centers, so that small distant groups are in it."""
    k = settings.largest_k
    size = max(usual_size(space.width), min(_SAMPLE_ROWS_PER_CLUSTER * k, sampler.rows // 4), 8 * k)
    if sampler.rows <= size:
        return sampler.draw(size)
    first = SearchSample(sampler.draw(size // 8), space, settings)
    random = np.random.default_rng(settings.seed)
    rough = first.measure(spread_centers(first, min(_ROUGH_CLUSTERS, k), random))
    centers, mean_cost = rough.centers, rough.cost / first.weights.sum()

    def emphasis(block: Block) -> Floats:
        totals = space.finder(centers).nearest(block.values)[1]
        return 0.5 + totals * (0.5 / mean_cost) if mean_cost > 0 else np.where(totals > 0, np.inf, 1.0)

    return sampler.draw_with(size, emphasis)


def _seeds(searched: SearchSample, k: int, settings: Settings) -> list[Floats]:
    return [seed_centers(searched, k, settings.init, run_random(settings, k, run)) for run in range(settings.run_count)]


def _resized(searched: SearchSample, start: Floats, k: int, settings: Settings) -> Floats:
    """`start` with centers added by k-means++, or with the least useful dropped, until there are `k`."""
    while len(start) > k:
        start = np.delete(start, np.argmin(searched.removal_costs(start)), axis=0)
    if k > len(searched.features) and searched.whole:
        raise TooFewRowsError(k, len(searched.features))
    return spread_centers(searched, k, run_random(settings, k, 0), start)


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
