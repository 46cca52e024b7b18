"""scikit-learn pipelines, fitted and converted by skl2onnx."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)


class Converted(NamedTuple):
    pipeline: Any
    rows: Any
    content: bytes


def numbers(dtype, seed):
    return np.random.default_rng(seed).normal([1, -3, 20, 0], [1, 2, 5, 1], (120, 4)).astype(dtype)


def with_gaps(dtype, seed):
    return np.where(np.random.default_rng(seed + 9).random((120, 4)) < 0.1, np.nan, numbers(dtype, seed))


def with_markers(dtype, seed):
    return np.nan_to_num(with_gaps(dtype, seed), nan=-99.9)


def named_with_gaps(dtype, seed):
    return pd.DataFrame(with_gaps(dtype, seed), columns=list("abcd"))


def named(dtype, seed):
    # In a float64 graph too, skl2onnx joins the columns in float32.
    return pd.DataFrame(numbers(np.float32, seed), columns=list("abcd")).astype(dtype)


def whole_numbers(dtype, seed):
    return np.random.default_rng(seed).integers(-1, 3, (120, 4)).astype(dtype)


def table(dtype, seed):
    chance = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": numbers(dtype, seed)[:, 2],
            "floor": chance.integers(0, 3, 120),
            "color": chance.choice(["red", "green", "blue"], 120),
            "shop": chance.choice(["", "east", "west", "東", *["new"] * seed], 120),
            "rank": chance.choice(list("abcde"), 120, p=[0.4, 0.3, 0.1, 0.1, 0.1]),
        }
    ).astype({"color": object, "shop": object, "rank": object})


def coded(**options):
    return OneHotEncoder(sparse_output=False, **options)


def mixed():
    return by_column(
        (StandardScaler(), ["age"]),
        (coded(drop="first"), ["floor"]),
        (coded(handle_unknown="ignore"), ["color", "shop"]),
    )


def text_steps():
    filled = make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), coded(handle_unknown="ignore"))
    rare = coded(max_categories=3)
    steps = (filled, ["shop"]), (OrdinalEncoder(), ["color"]), (rare, ["rank", "color"]), (OrdinalEncoder(), ["floor"])
    return by_column(*steps, remainder="passthrough")


STEPS = {
    "bare": (numbers, list),
    "standard": (numbers, lambda: [StandardScaler()]),
    "scalers": (numbers, lambda: [RobustScaler(), MaxAbsScaler(), MinMaxScaler(clip=True)]),
    "pca": (numbers, lambda: [StandardScaler(), PCA(3, whiten=True)]),
    "svd": (numbers, lambda: [VarianceThreshold(2.0), TruncatedSVD(2)]),
    "l2": (numbers, lambda: [StandardScaler(), Normalizer()]),
    "l1": (numbers, lambda: [StandardScaler(), Normalizer("l1")]),
    "by_position": (whole_numbers, lambda: [by_column((coded(), [0, 2]), (StandardScaler(), [1, 3]))]),
    "imputer": (with_gaps, lambda: [SimpleImputer(strategy="median"), StandardScaler()]),
    "named": (named, lambda: [StandardScaler()]),
    "named_imputer": (named_with_gaps, lambda: [SimpleImputer(), MinMaxScaler()]),
    "markers": (with_markers, lambda: [SimpleImputer(missing_values=-99.9), StandardScaler()]),
    "binarizer": (numbers, lambda: [by_column((Binarizer(threshold=0.7), [0]), remainder="passthrough")]),
    "mixed": (table, lambda: [mixed()]),
    "text_steps": (table, lambda: [text_steps()]),
}


@cache
def converted(name, dtype=np.float32, opset=None, mini_batch=False, gemm=True):
    """The rows are new ones, not those of the fit."""
    make_rows, steps = STEPS[name]
    kmeans = (MiniBatchKMeans if mini_batch else KMeans)(4, n_init=1, random_state=0)
    pipeline = make_pipeline(*steps(), kmeans).fit(make_rows(dtype, 0))
    rows = make_rows(dtype, 1)
    document = to_onnx(pipeline, rows[:1], target_opset=opset, options={id(kmeans): {"gemm": gemm}})
    return Converted(pipeline, rows, document.SerializeToString())


def powered(method, standardize=True, lambdas=None):
    """skl2onnx converts a PowerTransformer only in float32."""
    training, rows = numbers(np.float32, 0), numbers(np.float32, 1)
    rows[:4] = [[0], [1], [-1], [-0.5]]  # Where the graph's own arithmetic passes through NaN.
    if method == "box-cox":
        training, rows = abs(training) + 0.1, abs(rows) + 0.1
    step = PowerTransformer(method, standardize=standardize).fit(training)
    if lambdas:
        step.lambdas_ = np.array(lambdas, np.float32)
    pipeline = make_pipeline(step, KMeans(3, n_init=1, random_state=0).fit(step.transform(training)))
    return Converted(pipeline, rows, to_onnx(pipeline, rows[:1]).SerializeToString())
