"""Models that `train` makes from awkward tables, as cases like those of the zoo."""

from functools import cache

import numpy as np
import polars as pl

from kferry.model import TextInput
from kferry.pipeline import train
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import customers
from tests.zoo import Case

ROWS = 90


def blobs(names, mean=0.0, std=1.0):
    random = np.random.default_rng(len(names))
    values = random.normal(size=(3, len(names)))[np.arange(ROWS) % 3] + random.normal(0, 0.5, (ROWS, len(names)))
    return pl.DataFrame(values * std + mean, schema=list(names))


def with_gaps(table):
    return pl.DataFrame([column.clone().scatter(range(at, ROWS, 11), None) for at, column in enumerate(table)])


def vectors(name, length, dtype=np.float32):
    values = blobs([f"{name}{at}" for at in range(length)]).to_numpy().astype(dtype)
    values[5], values[7, 0] = np.nan, np.nan
    return pl.Series(name, values)


def standardized(table):
    values = table.to_numpy()
    return pl.DataFrame((values - values.mean(axis=0)) / values.std(axis=0), schema=table.columns)


def kinds(name, *values):
    return pl.Series(name, values * ROWS)[:ROWS]


def _recipes():
    penguins = pl.read_csv(PENGUINS, null_values="NA")
    odd = ["two words", 'it\'s "so"', "a<b", "体重", "a b", "a_b", "cluster", "distance"]
    grid = pl.DataFrame({"x": [0.0, 2, 0, 2] * 5, "y": [0.0, 0, 2, 2] * 5})
    mixed = with_gaps(
        blobs("abc").with_columns(kinds("color", "red", "green", "blue", "red"), kinds("ok", True, False))
    )
    skewed = with_gaps(customers(ROWS).with_columns(flag=kinds("", 1, 1, 1, 5), above=pl.col("spend") ** 2 - 9))
    return {
        "penguins": (penguins, {"names": ["big", "<mid>", "小"]}),
        "ties": (grid, {"k": 4, "scale": "none"}),
        "gaps": (mixed, {"scale": "minmax"}),
        "timestamps": (blobs(["seconds", "ms"], [1.7e9, 1.7e12], 9e4), {"scale": "none"}),
        "city": (blobs(["lat", "lon"], [40.75, -73.98], 0.02), {"scale": "none", "k": 8}),
        "tiny": (blobs("ab", 1e-10, 3e-11), {}),
        "standardized": (standardized(blobs("abc")), {}),
        "standardized_one_column": (standardized(blobs("a")), {}),
        "constant_column": (blobs("ab").with_columns(same=5.0), {"columns": ["a", "same", "b"]}),
        "one_cluster": (mixed, {"k": 1}),
        "odd_text": (blobs(odd).with_columns(kinds("kind & co", *odd)), {"columns": [*odd, "kind & co"]}),
        "manhattan": (mixed, {"distance": "manhattan", "scale": "robust"}),
        "cosine": (mixed, {"distance": "cosine"}),
        "log_and_weights": (blobs("ab", 50.0, 9.0), {"log": ["a"], "column_weight": {"b": 0.3}}),
        "tamed": (skewed, {"k": 4}),
        "tamed_one_column": (skewed.select("spend"), {}),
        "ordinal": (mixed, {"ordinal": {"color": ["red", "green", "blue"]}}),
        "components": (skewed, {"pca": 3, "k": 13}),
        "components_cosine": (mixed, {"pca": 0.9, "distance": "cosine"}),
        "array": (blobs("abcd").to_numpy(), {}),
        "vector": (vectors("emb", 9).to_frame(), {"k": 13}),
        "vector_cosine": (vectors("cluster", 5).to_frame(), {"distance": "cosine"}),
        "vectors_mixed": (
            mixed.with_columns(vectors("a b", 4), vectors("one", 1, np.float64)),
            {"columns": ["a", "a b", "color", "one", "b"], "column_weight": {"a b": 2}},
        ),
        "vector_components": (vectors("emb", 6).to_frame(), {"pca": 2, "scale": "zscore", "onnx_input": "matrix"}),
    }


RECIPES = _recipes()


@cache
def trained_case(name):
    """Its rows start like the zoo's, and end with some of the training table."""
    data, options = RECIPES[name]
    model = train(data, **options).model
    table = pl.DataFrame(data, schema=list(model.input_names)) if isinstance(data, np.ndarray) else data
    for name in model.vectors:
        table = table.hstack(pl.DataFrame(table[name].to_numpy(), schema=list(model.input_names[model.vectors[name]])))
    types = {column.name: pl.String if isinstance(column, TextInput) else pl.Float64 for column in model.inputs}
    return Case(model, {name: table[name].cast(dtype).head(30) for name, dtype in types.items()}, count=80)
