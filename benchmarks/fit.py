"""The default fit, beside ten starts of scikit-learn: time, WCSS and memory."""

import time
import tracemalloc

import numpy as np
from sklearn import cluster

from kferry.pipeline import KMeans, train

from . import data
from .measure import row, shape


def run(bench):
    for count in (100, 50_000):  # Loads the kernels.
        KMeans(2).fit(data.blobs(count, 2, 2))
    generated = [(300_000, 8, 8, data.SEPARATE), (300_000, 8, 8, data.OVERLAPPING)]
    generated += bench.pick([(300_000, 32, 64, data.SEPARATE), (300_000, 16, 20, 1.0), (2_000_000, 8, 8, 1.5)], [])
    for count, width, k, spread in generated:
        _compare(bench, f"spread {spread:g}", data.blobs(count, width, k, spread), k, seeds=bench.pick(2, 1))
    for name, (rows, k) in data.real_arrays().items():
        _compare(bench, name, rows, k, seeds=bench.pick(5, 1))

    rows = data.blobs(bench.pick(4_000_000, 1_000_000), 8, 8)
    for interface, job in {"estimator": lambda: KMeans(8).fit(rows), "train()": lambda: train(rows, k=8)}.items():
        seconds = bench.time(job)
        tracemalloc.start()
        job()
        share = 1 + tracemalloc.get_traced_memory()[1] / rows.nbytes
        tracemalloc.stop()
        theirs = {"scikit-learn, 1 start": bench.time(lambda: cluster.KMeans(8, random_state=0).fit(rows))}
        row("default fit", interface, shape(rows, 8), seconds, theirs, notes=f"peak {share:.2f}× the array")


def _compare(bench, label, rows, k, seeds):
    ours, ours_wcss = _mean_fit(lambda seed: KMeans(k, random_state=seed), rows, seeds)
    theirs, theirs_wcss = _mean_fit(lambda seed: cluster.KMeans(k, n_init=10, random_state=seed), rows, seeds)
    note = f"WCSS {ours_wcss / theirs_wcss - 1:+.3%}"
    row("default fit", "estimator", f"{label}: {shape(rows, k)}", ours, {"scikit-learn, 10 starts": theirs}, notes=note)


def _mean_fit(make, rows, seeds):
    time.sleep(0.1)
    start = time.perf_counter()
    wcss = np.mean([make(seed).fit(rows).inertia_ for seed in range(seeds)])
    return (time.perf_counter() - start) / seeds, wcss
