"""Small tables for the tests of training."""

import numpy as np
import polars as pl

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def blobs(centers, sizes, seed=0, std=0.3, names="xy"):
    """Rows around each center in turn."""
    values = np.repeat(np.array(centers, dtype=float), sizes, axis=0)
    return pl.DataFrame(values + np.random.default_rng(seed).normal(0, std, values.shape), schema=list(names))


def two_blobs(rows=200, **columns):
    return blobs([(0, 0), (5, 5)], [rows // 2, rows - rows // 2]).with_columns(
        pl.Series(name, values) for name, values in columns.items()
    )


def cycled(*values, rows=200):
    return (list(values) * rows)[:rows]


def feature_names(run):
    return [feature.name for feature in run.model.features]


def write_csv(folder, *lines):
    path = folder / "rows.csv"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def customers(count, seed=0):
    """Long tails, a count that is mostly 0, a profit that goes both ways, a rare flag and a region."""
    random = np.random.default_rng(seed)
    orders = 1 + random.poisson(random.lognormal(0.5, 1.2, count))
    return pl.DataFrame(
        {
            "age": random.normal(45, 13, count).round(),
            "orders": orders,
            "spend": (orders * random.lognormal(3.5, 0.7, count)).round(2),
            "profit": (20 * random.standard_t(2, count)).round(2),
            "returns": random.poisson(0.01 * orders),
            "complained": (random.random(count) < 0.015).astype(int),
            "region": random.choice(["north", "south", "west"], count),
        }
    )
