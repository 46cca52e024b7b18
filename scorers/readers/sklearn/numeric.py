"""The steps that take only numbers. Each gives the new values of its columns."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ....model import UnsupportedModelError, box_cox, yeo_johnson
from ....model.expressions import INVALID, Expression, call, choose, fill_missing
from ....model.formulas import absolute, maximum, minimum, squared_length, total

Values = Sequence[Expression]

_EPSILON = float(np.finfo(np.float64).eps)
_NORMS = {
    "l1": lambda values: total(map(absolute, values)),
    "l2": lambda values: call("sqrt", squared_length(values)),
    "max": lambda values: reduce(maximum, map(absolute, values)),
}
_POWER_TRANSFORMS = {"yeo-johnson": yeo_johnson, "box-cox": box_cox}


def standard_scaler(scaler: Any, values: Values) -> Values:
    return _divided(_shifted(values, scaler.mean_ if scaler.with_mean else None), scaler.scale_)


def robust_scaler(scaler: Any, values: Values) -> Values:
    return _divided(_shifted(values, scaler.center_), scaler.scale_)


def min_max_scaler(scaler: Any, values: Values) -> Values:
    factors = zip(values, scaler.scale_.tolist(), scaler.min_.tolist(), strict=True)
    scaled = [value * scale + offset for value, scale, offset in factors]
    return _clipped(scaled, *scaler.feature_range) if scaler.clip else scaled


def max_abs_scaler(scaler: Any, values: Values) -> Values:
    scaled = _divided(values, scaler.scale_)
    return _clipped(scaled, -1.0, 1.0) if getattr(scaler, "clip", False) else scaled


def power_transformer(step: Any, values: Values) -> Values:
    if step.method not in _POWER_TRANSFORMS:
        raise UnsupportedModelError(f"PowerTransformer with the method {step.method!r} is not supported")
    transform = _POWER_TRANSFORMS[step.method]
    values = [transform(value, power) for value, power in zip(values, step.lambdas_.tolist(), strict=True)]
    return standard_scaler(step._scaler, values) if step.standardize else values  # The scaler has no public name.


def normalizer(step: Any, values: Values) -> Values:
    if step.norm not in _NORMS:
        raise UnsupportedModelError(f"Normalizer with the norm {step.norm!r} is not supported")
    values = required(values)
    norm = _NORMS[step.norm](values)
    divisor = choose(norm, "<", 10 * _EPSILON, 1.0, norm)  # scikit-learn leaves such a row as it is.
    return [value / divisor for value in values]


def pca(step: Any, values: Values) -> Values:
    projected = _projected(_shifted(required(values), step.mean_), step.components_)
    return _divided(projected, np.maximum(np.sqrt(step.explained_variance_), _EPSILON) if step.whiten else None)


def truncated_svd(step: Any, values: Values) -> Values:
    return _projected(required(values), step.components_)


def required(values: Values) -> Values:
    """For a step that raises an error on NaN."""
    return [fill_missing(value, INVALID) for value in values]


def _shifted(values: Values, origins: Any) -> Values:
    return values if origins is None else [value - float(each) for value, each in zip(values, origins, strict=True)]


def _divided(values: Values, scales: Any) -> Values:
    return values if scales is None else [value / float(each) for value, each in zip(values, scales, strict=True)]


def _clipped(values: Values, low: float, high: float) -> Values:
    return [minimum(maximum(value, low), high) for value in values]


def _projected(values: Values, components: Any) -> Values:
    return [total(value * each for value, each in zip(values, row, strict=True)) for row in components.tolist()]
