"""A table too large for the sample, and settings that between them use every kind of pass."""

from functools import cache

import numpy as np
import polars as pl

SETTINGS = [
    {"k": 4},
    {"k": "2..3", "weight": "w", "impute": "median", "scale": "robust", "log": "income", "distance": "cosine"},
]


@cache
def large_table(rows=50_000):
    random = np.random.default_rng(0)
    group = random.integers(4, size=rows)
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "a.b `c`": pl.Series(
                np.where(random.random(rows) < 0.02, np.nan, random.normal(group * 3.0)), nan_to_null=True
            ),
            "income": random.lognormal(group / 2).round(2),
            "kind": pl.Series(["x", "y", 'z, "é"', None]).gather((group + random.integers(2, size=rows)) % 4),
            "member": group > 1,
            "w": random.choice([0, 0.3, 2], rows),
        }
    )
