"""Builds a Model from a fitted scikit-learn estimator, in full precision."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import sklearn
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from ....model import Feature, Model, UnsupportedModelError, UsageError, positional_names
from ....model.formulas import portable_log1p
from . import categories, numeric
from .columns import Arithmetic, Column, Inputs, Raw, computed

__all__ = ["from_sklearn"]

Translator = Callable[[Any, list[Column], Inputs], list[Column]]

# The scorers cannot import the pipeline package, so kferry's own estimator is known by name.
_OUR_KMEANS = ("kferry.pipeline.estimator", "KMeans")


def from_sklearn(fitted: Any) -> Model:
    """The Model of a fitted KMeans or MiniBatchKMeans, or of a Pipeline that ends in one."""
    if isinstance(fitted, type) or not hasattr(fitted, "fit"):
        raise UsageError(f"from_sklearn takes a fitted KMeans or Pipeline, not {type(fitted).__name__}")
    steps = list(_flattened(fitted))
    if not steps:
        raise UsageError("the Pipeline has no steps")
    *transformers, clusterer = steps
    kind = type(clusterer)
    if kind not in (KMeans, MiniBatchKMeans) and (kind.__module__, kind.__name__) != _OUR_KMEANS:
        raise _refusal(clusterer, (KMeans, MiniBatchKMeans), "The last step must be KMeans or MiniBatchKMeans")
    _require_fitted(clusterer)

    first = next(step for step in steps if hasattr(step, "n_features_in_"))
    named = hasattr(first, "feature_names_in_")
    names = [str(name) for name in (first.feature_names_in_ if named else positional_names(first.n_features_in_))]
    inputs = Inputs()
    columns: list[Column] = [Raw(name) for name in names]
    for step in transformers:
        columns = _transformed(step, columns, inputs)
    _require_width(clusterer, columns)
    values = numeric.required([inputs.number(column) for column in columns])
    return Model(
        inputs.declared(names, keep_unused=not named),
        [Feature(column.name, value) for column, value in zip(columns, values, strict=True)],
        clusterer.cluster_centers_,
        layout="columns" if named else "positional",
        producer=f"scikit-learn {sklearn.__version__}",
    )


def _flattened(estimator: Any) -> Iterator[Any]:
    if type(estimator) is Pipeline:
        for _, step in estimator.steps:
            yield from _flattened(step)
    elif estimator not in (None, "passthrough"):
        yield estimator


def _transformed(transformer: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    for step in _flattened(transformer):
        # By exact class, because a subclass may transform in its own way.
        if type(step) not in _TRANSLATORS:
            known = ", ".join(kind.__name__ for kind in _TRANSLATORS)
            raise _refusal(step, tuple(_TRANSLATORS), f"The transformers that kferry knows are {known}")
        _require_fitted(step)
        _require_width(step, columns)
        columns = _TRANSLATORS[type(step)](step, columns, inputs)
    return columns


def _column_transformer(step: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    # Fitting turned every kind of selector into positions. They have no public name.
    positions = step._transformer_to_input_indices
    parts = [(name, part, [columns[each] for each in positions[name]]) for name, part, _ in step.transformers_]
    return _side_by_side(parts, step.transformer_weights, inputs)


def _feature_union(step: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    parts = [(name, part, columns) for name, part in step.transformer_list]
    return _side_by_side(parts, step.transformer_weights, inputs)


def _side_by_side(
    parts: list[tuple[str, Any, list[Column]]], weights: Mapping[str, float] | None, inputs: Inputs
) -> list[Column]:
    joined: list[Column] = []
    for name, part, columns in parts:
        if part != "drop" and columns:
            results = _transformed(part, columns, inputs)
            if weights and weights.get(name) is not None:
                factors = np.broadcast_to(np.asarray(weights[name], dtype=np.float64), len(results)).tolist()
                results = [
                    computed(each, inputs.number(each) * factor, "scaling")
                    for each, factor in zip(results, factors, strict=True)
                ]
            joined += results
    return joined


def _function_transformer(step: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    if step.func is None:
        return columns
    if step.func is not np.log1p or step.kw_args:
        name = getattr(step.func, "__name__", repr(step.func)) + (" with kw_args" if step.kw_args else "")
        raise UnsupportedModelError(f"FunctionTransformer({name}) is not supported. Only numpy.log1p is")
    values = [inputs.number(column) for column in columns]
    values = numeric.required(values) if step.validate else values
    return [
        computed(each, portable_log1p(value), "other", f"log1p({each.name})")
        for each, value in zip(columns, values, strict=True)
    ]


def _of_numbers(
    transform: Callable[[Any, numeric.Values], numeric.Values], by: Arithmetic = "scaling", new_name: str | None = None
) -> Translator:
    def translate(step: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
        values = transform(step, [inputs.number(column) for column in columns])
        return [
            computed(columns[position], value, by, new_name and f"{new_name}{position}")
            for position, value in enumerate(values)
        ]

    return translate


_TRANSLATORS: Mapping[type, Translator] = {
    ColumnTransformer: _column_transformer,
    FeatureUnion: _feature_union,
    SimpleImputer: categories.simple_imputer,
    OneHotEncoder: categories.one_hot_encoder,
    OrdinalEncoder: categories.ordinal_encoder,
    StandardScaler: _of_numbers(numeric.standard_scaler),
    MinMaxScaler: _of_numbers(numeric.min_max_scaler),
    MaxAbsScaler: _of_numbers(numeric.max_abs_scaler),
    RobustScaler: _of_numbers(numeric.robust_scaler),
    PowerTransformer: _of_numbers(numeric.power_transformer, "other"),
    Normalizer: _of_numbers(numeric.normalizer, "other"),
    FunctionTransformer: _function_transformer,
    PCA: _of_numbers(numeric.pca, "other", "pca"),
    TruncatedSVD: _of_numbers(numeric.truncated_svd, "other", "svd"),
}


def _refusal(step: Any, known: tuple[type, ...], advice: str) -> UnsupportedModelError:
    name = type(step).__name__
    if parent := next((kind for kind in (Pipeline, *known) if isinstance(step, kind)), None):
        return UnsupportedModelError(
            f"{type(step).__module__}.{name} is not supported: as a subclass of {parent.__name__}, "
            f"it may compute something else. Use {parent.__name__} itself"
        )
    return UnsupportedModelError(f"{name} is not supported. {advice}")


def _require_fitted(step: Any) -> None:
    try:
        check_is_fitted(step)
    except NotFittedError:
        raise UsageError(f"the {type(step).__name__} is not fitted. Call fit first") from None


def _require_width(step: Any, columns: list[Column]) -> None:
    if (width := getattr(step, "n_features_in_", len(columns))) != len(columns):
        raise UsageError(
            f"the {type(step).__name__} was fitted on {width} columns, and the steps before it give {len(columns)}"
        )
