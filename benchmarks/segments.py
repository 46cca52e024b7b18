"""The default preparation beside plain z-scores: the segments that each gives, and what each costs."""

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import kferry
from examples.make_customers import customers

from . import data
from .measure import count, row

SCALES = ("auto", "zscore")


def run(bench):
    for path in sorted(data.SHARED.glob("skewed/*.parquet")):
        runs = [kferry.train(path, 5, scale=scale) for scale in SCALES]
        auto, zscore = (min(each.proportion for each in run.summary.clusters) for run in runs)
        print(f"| smallest cluster | train() | {path.stem}, k=5 | {auto:.1%} | {zscore:.1%} z-scores | | | |")
    if tables := [pl.read_parquet(path) for path in sorted(data.SHARED.glob("labelled/*.parquet"))]:
        auto, zscore = (np.mean([_agreement(table, scale) for table in tables]) for scale in SCALES)
        figures = f"{auto:.3f} | {zscore:.3f} z-scores | | | {auto / zscore - 1:+.1%}"
        print(f"| adjusted Rand index | train() | mean of {len(tables)} labelled tables | {figures} |")

    for rows in (2000, bench.pick(2_000_000, 300_000)):
        _time(bench, customers(rows))


def _time(bench, table):
    size = f"{count(len(table))} skewed rows, k=5"
    table.write_csv(path := bench.folder / "skewed.csv")
    auto, zscore = (kferry.load(kferry.train(table, 5, scale=scale)) for scale in SCALES)
    jobs = {
        ("train", "Polars"): [lambda scale=scale: kferry.train(table, 5, scale=scale) for scale in SCALES],
        ("predict", "Polars"): [lambda each=each: each.predict(table) for each in (auto, zscore)],
        ("score", "Polars"): [lambda each=each: each.score(table) for each in (auto, zscore)],
        ("score", "score(), csv"): [
            lambda each=each: kferry.score(each, path, bench.folder / "out.csv", overwrite=True)
            for each in (auto, zscore)
        ],
    }
    for (job, interface), (ours, plain) in jobs.items():
        # They differ by less than the machine drifts, so they take turns.
        tamed, scored = np.min([(bench.time(ours), bench.time(plain)) for _ in range(bench.pick(3, 1))], axis=0)
        row(f"{job}, scale auto", interface, size, tamed, {"z-scores": scored}, notes=f"{tamed / scored - 1:+.0%} time")


def _agreement(table, scale):
    run = kferry.train(table.drop("label"), table["label"].n_unique(), scale=scale)
    return adjusted_rand_score(table["label"], run.labels)
