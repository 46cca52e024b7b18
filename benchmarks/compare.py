"""Two scored tables compared by key, as whole processes. Run as a script, this file is the peer: OLD NEW OUT."""

import sys
from pathlib import Path

import polars as pl

K, CHURN, MOVING = 8, 0.02, 0.1


def run(bench):
    from .measure import KFERRY, count, megabytes, row

    rows = bench.pick(5_000_000, 500_000)
    for kind in ("36-character", "integer"):
        tables = _scored_tables(rows, kind)
        for suffix in ("csv", "parquet"):
            old, new, out = (f"{name}.{suffix}" for name in ("old", "new", "movers"))
            for table, name in zip(tables, (old, new), strict=True):
                getattr(table, f"write_{suffix}")(bench.folder / name)
            seconds, peak = bench.process([*KFERRY, "compare", old, new, "--key", "id", "--out", out], out=out)
            movers = getattr(pl, f"read_{suffix}")(bench.folder / out).height
            theirs, their_peak = bench.process([sys.executable, "-P", __file__, old, new, out], out=out)
            assert movers == getattr(pl, f"read_{suffix}")(bench.folder / out).height
            notes = f"{megabytes(peak)}; the script's {megabytes(their_peak)}"
            size = f"2 × {count(rows)} rows, {kind} keys"
            row("compare", f"CLI, {suffix}", size, seconds, {"Polars script": theirs}, notes=notes)


def _scored_tables(rows, kind):
    """The new table is shuffled. Some rows leave, as many join, and some move."""
    import numpy as np

    random, gone = np.random.default_rng(0), int(rows * CHURN)
    ids = pl.Series(random.permutation(rows + gone))
    if kind != "integer":
        ids = ids.hash().cast(pl.String).str.zfill(20) + "-" + ids.cast(pl.String).str.zfill(15)
    before = random.integers(K, size=len(ids))
    after = np.where(random.random(len(ids)) < MOVING, random.integers(K, size=len(ids)), before)
    names, distances = pl.Series([f"segment number {each}" for each in range(K)]), random.random(len(ids))
    old, new = (
        pl.DataFrame({"id": ids, "cluster": each, "distance": distances}).with_columns(
            flags=pl.lit(None, pl.String), cluster_name=names.gather(each)
        )
        for each in (before, after)
    )
    return old[:rows], new[gone:].sample(fraction=1, shuffle=True, seed=0)


def _join(old, new, out):
    suffix = Path(old).suffix[1:]
    before, after = (getattr(pl, f"scan_{suffix}")(each).select("id", "cluster", "cluster_name") for each in (old, new))
    both = before.join(after, on="id", how="full", validate="1:1", coalesce=True).collect()
    print(both.group_by("cluster", "cluster_right").len())
    getattr(both.filter(pl.col("cluster") != pl.col("cluster_right")), f"write_{suffix}")(out)


if __name__ == "__main__":
    _join(*sys.argv[1:])
