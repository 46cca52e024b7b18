"""The operators of the ai.onnx.ml domain that prepare columns."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ....model import UnsupportedModelError, box_cox, expressions as ex, yeo_johnson
from ....model.formulas import absolute, maximum, squared_length, total
from ..interface import ValueType
from .cells import Cell, Coded, number
from .computing import compared, converted
from .moving import concat
from .tensors import FRACTIONAL, WHOLE, Tensor, Work

_WHOLE_NAN = -(2**63)
"""What skl2onnx makes of NaN in an integer column."""
_LARGEST_EXACT = 2**53
_POWER_NODES = 220

_NORMS: Mapping[str, Callable[[list[ex.Expression]], ex.Expression]] = {
    "MAX": lambda values: reduce(maximum, values),
    "L1": lambda values: total(map(absolute, values)),
    "L2": lambda values: ex.call("sqrt", squared_length(values)),
}


def feature_vectorizer(work: Work, *parts: Tensor, inputdimensions: list[int]) -> Tensor:
    if [part.cells.shape for part in parts] != [(1, width) for width in inputdimensions]:
        raise UnsupportedModelError("it pads or cuts its inputs")
    return concat(work, *(converted(work, part, "float") for part in parts), axis=1)


def scaler(work: Work, data: Tensor, offset: list[float], scale: list[float]) -> Tensor:
    operands = data, _per_column(data, offset), _per_column(data, scale)
    return work.apply(lambda cell, shift, factor: (number(cell) - shift) * factor, "float", *operands, cost=2)


def imputer(
    work: Work,
    data: Tensor,
    imputed_value_floats: list[float],
    imputed_value_int64s: list[int],
    replaced_value_float: float,
    replaced_value_int64: int,
) -> Tensor:
    whole = data.kind in WHOLE
    values, marker = (
        (imputed_value_int64s, replaced_value_int64) if whole else (imputed_value_floats, replaced_value_float)
    )

    def impute(cell: Cell, value: float) -> Cell:
        if math.isinf(marker):  # An infinity makes a bad row, and cannot be compared with.
            return cell
        if math.isnan(marker) or marker == _WHOLE_NAN:
            return ex.fill_missing(number(cell), value)
        return ex.choose(compared(cell, data.kind if whole else "float"), "==", marker, value, number(cell))

    return work.apply(impute, data.kind, data, _per_column(data, values))


def binarizer(work: Work, data: Tensor, threshold: float) -> Tensor:
    return work.apply(lambda cell: ex.choose(compared(cell, data.kind), ">", threshold, 1.0, 0.0), data.kind, data)


def normalizer(work: Work, data: Tensor, norm: str) -> Tensor:
    if norm not in _NORMS or (data.cells.ndim, data.row_axis) != (2, 0):
        raise UnsupportedModelError(f"the norm {norm!r} of a value of rank {data.cells.ndim} is not supported")

    def cells() -> list[ex.Expression]:
        values = [number(cell) for cell in data.cells[0]]
        size = _NORMS[norm](values)
        divisor = ex.choose(size, "==", 0.0, 1.0, size)
        return [value / divisor for value in values]

    return Tensor(work.build(data.cells.shape, cells, cost=4), "float", 0)


def power_transformer(work: Work, data: Tensor, lambdas: Tensor, method: str) -> Tensor:
    def transform(cell: Cell, power: float) -> Cell:
        if method == "box-cox":
            return box_cox(number(cell), power)
        # The graph's own imputers, which discard the branch that is not taken, also turn a gap into 0.
        return yeo_johnson(ex.fill_missing(number(cell), 0.0), power)

    if data.kind not in FRACTIONAL:
        raise UnsupportedModelError(f"it has {data.kind} operands")
    return work.apply(transform, data.kind, data, _per_column(data, lambdas.cells.tolist()), cost=_POWER_NODES)


def label_encoder(work: Work, data: Tensor, **attributes: Any) -> Tensor:
    keys = _keys(data, attributes["keys_strings"], attributes["keys_int64s"] or attributes["keys_floats"])
    choices: list[tuple[ValueType, list[Any], Any]] = [
        ("string", attributes["values_strings"], attributes["default_string"]),
        ("long", attributes["values_int64s"], attributes["default_int64"]),
        ("float", attributes["values_floats"], attributes["default_float"]),
    ]
    kind, values, default = max(choices, key=lambda choice: len(choice[1]))
    if len(values) != len(keys):
        raise ValueError(f"it has {len(keys)} keys and {len(values)} values")
    mapping = dict(zip(keys, values, strict=True))
    if data.row_axis is None:
        work.spend(cells=data.cells.size)
        found = [mapping.get(cell, default) for cell in data.cells.ravel().tolist()]
        return Tensor(np.array(found, dtype=object).reshape(data.cells.shape), kind)

    def encode(cell: Cell) -> Cell:
        if isinstance(cell, Coded):
            return _translated(work, cell, mapping, default)
        value, result, if_missing = compared(cell, data.kind), number(default), default
        for key, each in mapping.items():
            if math.isnan(key):
                if_missing = each
            else:
                result = ex.choose(value, "==", key, number(each), result)
        return ex.fill_missing(result, if_missing)

    return work.apply(encode, kind, data, cost=1 if data.kind == "string" else len(keys))


def one_hot_encoder(work: Work, data: Tensor, cats_int64s: list[int], cats_strings: list[str], zeros: int) -> Tensor:
    categories = _keys(data, cats_strings, cats_int64s)
    if data.row_axis is None:
        raise UnsupportedModelError("all its inputs are constants")
    # Without `zeros`, an unknown value is an error. Two indicators say so, as a later step may drop one.
    refusing = range(0) if zeros else range(len(categories))[-2:]

    def from_text(cell: Coded) -> Iterator[Cell]:
        codes = _translated(work, cell, {category: at for at, category in enumerate(categories)}, -1)
        for at in range(len(categories)):
            if at in refusing:
                yield codes.map(lambda code, at=at: ex.INVALID if code < 0 else float(code == at))
            else:
                yield codes.equals(at).map(float)

    def from_number(cell: Cell) -> Iterator[Cell]:
        value = number(cell)
        indicators = [ex.fill_missing(ex.choose(value, "==", each, 1.0, 0.0), 0.0) for each in categories]
        known = total(indicators) if refusing else 1.0
        for at, indicator in enumerate(indicators):
            yield ex.choose(known, "==", 0.0, ex.INVALID, indicator) if at in refusing else indicator

    def cells() -> Iterator[Cell]:
        for cell in data.cells.flat:
            yield from from_text(cell) if isinstance(cell, Coded) else from_number(cell)

    if data.kind not in ("string", *WHOLE):
        raise UnsupportedModelError(f"it codes {data.kind} values. Cast them to int64 first")
    return replace(data, cells=work.build((*data.cells.shape, len(categories)), cells, cost=3), kind="float")


def _keys(data: Tensor, texts: list[str], numbers: list[Any]) -> list[Any]:
    keys = texts if data.kind == "string" else numbers
    if not keys or len(set(keys)) < len(keys):
        raise ValueError(f"it needs distinct keys for its {data.kind} input")
    if data.kind in WHOLE and max(map(abs, numbers)) > _LARGEST_EXACT:
        raise UnsupportedModelError("it has a whole-number key that float64 cannot tell from its neighbors")
    return keys


def _translated(work: Work, cell: Coded, mapping: Mapping[Any, Any], default: Any) -> Coded:
    work.spend(cells=len(mapping))
    if cell.otherwise is None:
        work.categories.setdefault(cell.column, {}).update(dict.fromkeys(filter(None, mapping)))
    return cell.translate(mapping, default)


def _per_column(data: Tensor, values: Sequence[float]) -> Tensor:
    if data.cells.ndim != 2 or len(values) not in (1, data.cells.shape[1]):
        raise ValueError(f"it has {len(values)} values for a row of shape {data.cells.shape[1:]}")
    return Tensor(np.array(values), data.kind)
