"""The trainer: search on a sample, where that is cheap, then take Lloyd steps on all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..engine import Floats
from ..model import Feature, Input, Model, RunRecord, UsageError, option, stage
from .choosing import KChoice, choose_k
from .datasets import Block, Dataset, fits_in_memory
from .labeling import COSTLY_LABEL, Labels, largest_first, order_by_size
from .lloyd import Lloyd, Outcome, TooFewRowsError
from .medians import room_for_medians
from .rough_search import is_rough, rough_runs, rough_size
from .runs import compare_runs, searched_runs, with_chosen
from .sampling import Emphasis, Sample, Sampler, usual_size
from .search_sample import SearchSample
from .seeding import seed_centers, spread_centers
from .settings import Settings
from .space import Space

_SAMPLE_ROWS_PER_CLUSTER = 64
_EMPHASIS_CLUSTERS = 32
_ROUGH_EMPHASIS = {"swap": (1024, _EMPHASIS_CLUSTERS), "quick": (256, 8)}
"""The rows and centers that say which rows are distant."""
_CHEAP_STEP_WORK = 2**24
"""Under this many rows × features × centers, even a quick search ends with steps on all rows."""
_CLUSTERS_PER_TOLERANCE, _MOST_TOLERANCES = 25, 50
"""After a rough search, a step must gain `tol` of the WCSS for every so many clusters, since its cost grows with k."""


@dataclass(frozen=True, eq=False)
class Clustering:
    """Centers come largest first, or in the order of the start that was given."""

    centers: Floats
    converged: bool
    iterations: int
    """Lloyd steps on all rows."""
    runs: tuple[RunRecord, ...]
    run_centers: tuple[Floats, ...]
    k_choice: KChoice
    draw_sample: Callable[[], Sample]
    """Gives sampled rows for diagnostics, at the cost of a pass at most."""

    @property
    def sample(self) -> Sample:
        return self.draw_sample()


@dataclass(frozen=True, eq=False)
class Fit(Clustering):
    model: Model
    labels: Labels | None = None
    """Kept only where finding them again would be costly."""

    def labels_under(self, model: Model) -> Labels | None:
        """For a model that was made from this one. New names leave the labels as they are, and a new order does not."""
        return self.labels if np.array_equal(model.centers, self.centers) else None


def fit(
    sampler: Sampler,
    inputs: Sequence[Input],
    features: Sequence[Feature],
    settings: Settings,
    start: Floats | None = None,
) -> Fit:
    """Train a model on the sampler's blocks, which hold no bad row."""
    space = Space.of(inputs, [feature.expression for feature in features], settings.distance)
    blocks, labels = sampler.blocks, None
    if start is None and space.width * settings.largest_k >= COSTLY_LABEL and fits_in_memory(blocks, row_bytes=20):
        labels = Labels.for_rows(sum(len(block.values) for block in blocks.parts))
    found = cluster(sampler, space, settings, start, labels)
    measure = "manhattan" if settings.distance == "manhattan" else "euclidean"
    return Fit(**vars(found), model=Model(inputs, features, found.centers, measure), labels=labels)


def cluster(
    sampler: Sampler, space: Space, settings: Settings, start: Floats | None = None, labels: Labels | None = None
) -> Clustering:
    """It fills any `labels`, unless a `start` is given."""
    if start is not None and not isinstance(settings.k, int):
        raise UsageError(f"starting centers need one number for {option('k')}, not a range")
    if settings.distance == "manhattan":
        room_for_medians(sampler.blocks, space)
    stage("Sampling the rows")
    searched = cache(lambda: SearchSample(_search_sample(sampler, space, settings), space, settings))
    k_choice = KChoice(settings.k) if isinstance(settings.k, int) else choose_k(searched(), settings)
    k = k_choice.k
    rough = start is None and is_rough(min(sampler.rows, _search_size(sampler, space, k)), space.width, k, settings)
    found = _rough_clustering(sampler, space, settings, k_choice) if rough else None
    found = found or _full_clustering(sampler.blocks, searched(), space, settings, k_choice, start)
    if start is not None:
        return found
    return replace(found, centers=largest_first(sampler.blocks, space, found.centers, labels))


def _full_clustering(
    blocks: Dataset[Block],
    searched: SearchSample,
    space: Space,
    settings: Settings,
    k_choice: KChoice,
    start: Floats | None,
) -> Clustering:
    k, lloyd = k_choice.k, Lloyd(blocks, space, searched.least_shift, is_final=True)
    stage("Searching for centers")
    outcomes: list[Outcome] = []
    if start is not None or settings.search == "none":
        starts = _seeds(searched, k, settings) if start is None else [_resized(searched, start, k, settings)]
        outcomes = [lloyd.run(centers, settings.max_iter) for centers in starts]
        solutions = [searched.measure(each.centers, each.iterations, each.converged) for each in outcomes]
    else:
        solutions = searched_runs(searched, k, settings)

    runs, chosen = compare_runs(searched, solutions, settings)
    final = outcomes[chosen] if outcomes else lloyd.run(solutions[chosen].centers, settings.max_iter)
    # Ordered now, they need no second pass in `largest_first`, even if rows are tied.
    centers = final.centers if start is not None else final.centers[order_by_size(final.centers, final.sizes)]
    run_centers = tuple(solution.centers for solution in solutions)
    return Clustering(centers, final.converged, final.iterations, runs, run_centers, k_choice, lambda: searched.sample)


def _rough_clustering(sampler: Sampler, space: Space, settings: Settings, k_choice: KChoice) -> Clustering | None:
    k, is_quick = k_choice.k, settings.search == "quick"
    is_even = sampler.rows <= rough_size(sampler.rows, space.width, k, settings)
    emphasis = None if is_even else _emphasis(sampler, space, settings, *_ROUGH_EMPHASIS[settings.search])
    if not (found := rough_runs(sampler, space, k, settings, emphasis)):
        return None
    runs, chosen = with_chosen(
        [
            RunRecord(number, each.passes, True, each.wcss, each.average_distance, False, True)
            for number, each in enumerate(found, 1)
        ],
        settings,
    )
    final = Outcome(found[chosen].centers, np.ones(k), 0, True)
    if not is_quick or sampler.rows * space.width * k < _CHEAP_STEP_WORK or found[chosen].wcss == 0:
        least_gain = (
            float(np.clip(k / _CLUSTERS_PER_TOLERANCE, 1, _MOST_TOLERANCES)) * settings.tol * found[chosen].wcss
        )
        final = Lloyd(sampler.blocks, space, 0.0, is_final=True).run(final.centers, settings.max_iter, least_gain)
    sample = partial(sampler.draw, usual_size(space.width))
    run_centers = tuple(each.centers for each in found)
    return Clustering(final.centers, final.converged, final.iterations, runs, run_centers, k_choice, sample)


def _search_size(sampler: Sampler, space: Space, k: int) -> int:
    return max(usual_size(space.width), min(_SAMPLE_ROWS_PER_CLUSTER * k, sampler.rows // 4), 8 * k)


def _search_sample(sampler: Sampler, space: Space, settings: Settings) -> Sample:
    size = _search_size(sampler, space, settings.largest_k)
    if sampler.rows <= size:
        return sampler.draw(size)
    return sampler.draw_with(size, _emphasis(sampler, space, settings, size // 8, _EMPHASIS_CLUSTERS))


def _emphasis(sampler: Sampler, space: Space, settings: Settings, rows: int, clusters: int) -> Emphasis:
    """Half by weight alone, and half by distance from a few centers, so that small distant groups are sampled."""
    first = SearchSample(sampler.draw(rows), space, settings)
    random = np.random.default_rng(settings.seed)
    few = first.measure(spread_centers(first, min(clusters, settings.largest_k), random))
    centers, mean_cost = few.centers, few.cost / first.weights.sum()

    def emphasis(block: Block) -> Floats:
        totals = space.finder(centers).nearest(block.values)[1]
        return 0.5 + totals * (0.5 / mean_cost) if mean_cost > 0 else np.where(totals > 0, np.inf, 1.0)

    return emphasis


def _seeds(searched: SearchSample, k: int, settings: Settings) -> list[Floats]:
    return [seed_centers(searched, k, settings.init, settings.random(k, run)) for run in range(settings.run_count)]


def _resized(searched: SearchSample, start: Floats, k: int, settings: Settings) -> Floats:
    """`start` with centers added by k-means++, or with the least useful dropped, until there are `k`."""
    while len(start) > k:
        start = np.delete(start, np.argmin(searched.removal_costs(start)), axis=0)
    if k > len(searched.features) and searched.whole:
        raise TooFewRowsError(k, len(searched.features))
    return spread_centers(searched, k, settings.random(k, 0), start)
