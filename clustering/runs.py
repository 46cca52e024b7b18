"""The runs of a search on a sample, and the choice among them."""

from dataclasses import replace

import numpy as np

from ..engine import parallel_map, thread_count
from ..model import RunRecord
from .dividing import divided_centers
from .search import search_runs, swap_while_it_pays
from .search_sample import SearchSample, Solution
from .seeding import seed_centers
from .settings import Settings

_LEAST_SHARED_WORK = 200_000


def run_random(settings: Settings, k: int, run: int) -> np.random.Generator:
    return np.random.default_rng([settings.seed, k, run])


def searched_runs(searched: SearchSample, k: int, settings: Settings) -> list[Solution]:
    randoms = [run_random(settings, k, run) for run in range(settings.run_count)]
    if searched.is_costly(k):
        return [_costly_run(searched, k, settings, each) for each in randoms[: settings.runs or 1]]
    threads = thread_count(settings.threads) if searched.features.size * k >= _LEAST_SHARED_WORK else 1
    solutions = parallel_map(
        lambda each: searched.descend(seed_centers(searched, k, settings.init, each)), randoms, threads
    )
    if settings.search == "swap":
        solutions = search_runs(searched, solutions, randoms, threads)
    return parallel_map(
        lambda each: searched.measure(each.centers, each.iterations, each.converged), solutions, threads
    )


def _costly_run(searched: SearchSample, k: int, settings: Settings, random: np.random.Generator) -> Solution:
    by_chance = settings.init == "random"
    start = searched.descend(
        seed_centers(searched, k, "random", random) if by_chance else divided_centers(searched, k, random)
    )
    return swap_while_it_pays(searched, start, random) if settings.search == "swap" else start


def compare_runs(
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
