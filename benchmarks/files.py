"""The command line, as whole processes."""

import os
import pickle
import shutil
import time
from unittest.mock import patch

import polars as pl

from kferry.pipeline import train
from kferry.reporting import render_report, summarize

from . import data
from .measure import KFERRY, PEER_SCRIPT, count, megabytes, row
from .peer_script import make_pipeline


def run(bench):
    table = data.mixed(bench.pick(2_000_000, 500_000))
    train(table[:50_000], k=8, no_report=True).save(bench.folder / "model")
    pipeline = make_pipeline(data.NUMBERS, data.TEXTS, 8).fit(table[:50_000].to_pandas())
    (bench.folder / "pipeline.pickle").write_bytes(pickle.dumps(pipeline))

    table[:1000].write_csv(bench.folder / "rows.csv")
    _score(bench, "csv", "1,000 rows, first run", ["pandas"], _cold(bench))
    for copies in bench.pick([10, 1], [1]):
        for suffix in ("parquet", "csv"):
            getattr(pl.concat([table.lazy()] * copies), f"sink_{suffix}")(bench.folder / f"rows.{suffix}")
            _score(bench, suffix, f"{count(copies * len(table))} mixed rows", ["polars", "pandas"] * (copies == 1))
    _train(bench, f"{count(len(table))} mixed rows")


def _cold(bench):
    shutil.rmtree(bench.folder / "cache", ignore_errors=True)
    return os.environ | {"NUMBA_CACHE_DIR": str(bench.folder / "cache")}


def _score(bench, suffix, size, libraries, environment=None):
    source, out = f"rows.{suffix}", f"scored.{suffix}"
    command = [*KFERRY, "score", "model/model.onnx", source, "--out", out, "--overwrite"]
    seconds, peak = bench.process(command, environment=environment, out=out)
    theirs = {
        f"{name} script": bench.process([*PEER_SCRIPT, "score", name, source, out], out=out)[0] for name in libraries
    }
    floor = bench.process([*PEER_SCRIPT, "rewrite", "polars", source, out], out=out)[0]
    floors = {"Polars rewrite": floor, "copy": bench.process(["cp", source, out], out=out)[0]}
    notes = [megabytes(peak), f"{seconds / floor:.2f} of the rewrite's time"]
    notes += [f"{theirs['pandas script'] / seconds:.1f}× the pandas script"] if len(theirs) > 1 else []
    row("score", f"CLI, {suffix}", size, seconds, theirs, floors, "; ".join(notes))


def _diagnostics(bench, size, command_seconds):
    """Their time inside a training run, and the report's, as a share of the rest of the command."""
    spent = []

    def timed(*arguments):
        start = time.perf_counter()
        summary = summarize(*arguments)
        spent.append(time.perf_counter() - start)
        return summary

    with patch("kferry.pipeline.training.trainer.summarize", timed):
        run = [train(bench.folder / "rows.csv", k=8) for _ in range(bench.pick(4, 2))][-1]
    seconds = min(spent) + bench.time(lambda: render_report(run.summary, run.model))
    row("diagnostics and report", "in train", size, seconds, notes=f"adds {seconds / (command_seconds - seconds):.0%}")


def _train(bench, size):
    def command(source, k):
        return [*KFERRY, "train", source, "-k", k, "--out", "trained", "--overwrite"]

    for source, k, label in [(data.PENGUINS, 3, "penguins"), ("rows.csv", 8, size)]:
        seconds, peak = bench.process(command(source, k))
        theirs = {"pandas script": bench.process([*PEER_SCRIPT, "train", "pandas", source, "fitted.pickle", k])[0]}
        row("train", "CLI, csv", label, seconds, theirs, notes=megabytes(peak))
    _diagnostics(bench, size, seconds)
    report = [*KFERRY, "report", "trained/model.onnx", "rows.csv", "--out", "report.html", "--overwrite"]
    seconds = bench.process(report)[0]
    row("report", "CLI, csv", size, seconds, notes=f"{(bench.folder / 'report.html').stat().st_size / 1e6:.1f} MB page")
    if not bench.quick:
        row("train", "CLI, csv", "penguins, first run", bench.process(command(data.PENGUINS, 3), 1, _cold(bench))[0])
