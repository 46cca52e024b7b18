"""The runs of a search on a sample, and the choice among them."""

from dataclasses import replace

import numpy as np

from ..engine import parallel_map, thread_count
from ..model import RunRecord
from .datasets import array_dataset
from .rough_search import is_rough, rough_runs
from .sampling import Sampler
from .search import search_runs
from .search_sample import SearchSample, Solution
from .seeding import seed_centers
from .settings import Settings

_LEAST_SHARED_WORK = 200_000


def searched_runs(searched: SearchSample, k: int, settings: Settings) -> list[Solution]:
    if is_rough(len(searched.features), searched.space.width, k, settings):
        rows = Sampler(
            array_dataset(searched.features, searched.weights, thread_count(settings.threads)), settings.seed
        )
        if found := rough_runs(rows, searched.space, k, settings, None):
            return [searched.measure(each.centers, each.passes, True) for each in found]
    randoms = [settings.random(k, run) for run in range(settings.run_count)]
    threads = thread_count(settings.threads) if searched.features.size * k >= _LEAST_SHARED_WORK else 1
    solutions = parallel_map(
        lambda each: searched.descend(seed_centers(searched, k, settings.init, each)), randoms, threads
    )
    if settings.search == "swap":
        solutions = search_runs(searched, solutions, randoms, threads)
    return parallel_map(
        lambda each: searched.measure(each.centers, each.iterations, each.converged), solutions, threads
    )


def compare_runs(
    searched: SearchSample, solutions: list[Solution], settings: Settings
) -> tuple[tuple[RunRecord, ...], int]:
    runs = []
    for number, each in enumerate(solutions, 1):
        wcss = searched.within_squares(each.positions, len(each.centers))
        average = float(np.average(searched.space.distances(each.totals), weights=searched.weights))
        runs.append(RunRecord(number, each.iterations, each.converged, wcss, average, False, not searched.whole))
    return with_chosen(runs, settings)


def with_chosen(runs: list[RunRecord], settings: Settings) -> tuple[tuple[RunRecord, ...], int]:
    chosen = int(np.argmin([run.wcss if settings.select == "wcss" else run.average_distance for run in runs]))
    return tuple(replace(run, chosen=place == chosen) for place, run in enumerate(runs)), chosen
