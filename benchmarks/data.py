"""Seeded tables, and real ones."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits, load_iris

ROOT = Path(__file__).resolve().parents[1]
PENGUINS = ROOT / "examples" / "penguins.csv"
SHARED = ROOT.parent / "shared" / "data"

MAIN_SHAPES = [(4_000_000, 8, 8), (1_000_000, 32, 64), (100_000, 128, 1024)]
NUMBERS = [f"n{index}" for index in range(10)]
TEXTS = ["region", "plan"]
SEPARATE, OVERLAPPING = 4.0, 0.5


def blobs(count, width, k, spread=SEPARATE, seed=0):
    """Unit normal clusters, whose centers have standard deviation `spread`."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((count, width))
    rows += (random.standard_normal((k, width)) * spread)[random.integers(k, size=count)]
    return rows


def mixed(count, categories=5, seed=0):
    """An id, 10 numbers with 1% gaps, and 2 text columns."""
    random = np.random.default_rng(seed)
    numbers = (blobs(count, 10, 8, 2.0) * 10 + 50).round(3)
    numbers[random.random(numbers.shape) < 0.01] = np.nan
    columns = {name: pl.Series(column, nan_to_null=True) for name, column in zip(NUMBERS, numbers.T, strict=True)}
    for name in TEXTS:
        columns[name] = pl.Series([f"{name} {each}" for each in range(categories)]).gather(
            random.integers(categories, size=count)
        )
    return pl.DataFrame({"id": np.arange(count), **columns})


def real_arrays():
    """Each with a k that suits it. The last three are there only if ../shared is."""
    tables = {"iris": (load_iris().data, 8), "digits": (load_digits().data, 10)}
    for name, k in [("wholesale", 6), ("letter", 26), ("flights_sample", 12)] if SHARED.is_dir() else []:
        numbers = pl.read_csv(SHARED / f"{name}.csv", null_values="NA").select(pl.selectors.numeric()).drop_nulls()
        rows = numbers.to_numpy().astype(float)
        rows = rows[:, rows.std(axis=0) > 0]
        tables[name] = np.ascontiguousarray((rows - rows.mean(axis=0)) / rows.std(axis=0)), k
    return tables
