"""The definition of a score, in plain NumPy. It serves small inputs, and every fast path must equal it.

Columns come one per model input, as float64. NaN is missing. Text comes as codes: a position in the input's
vocabulary, or `UNSEEN`.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from ..model import Feature, Input, Model, TextInput, expressions as ex

Floats = NDArray[np.float64]
Columns = NDArray[Any] | Sequence[NDArray[Any]]
"""A (rows, inputs) array, or one 1-D array per input, of any real dtype and memory order."""

Positions = NDArray[np.int32]
"""For each row, the place of its center among the model's."""

LARGEST = 1e150
"""Values under this size can be summed, and so can their squares."""

BAD_ROW = -1
"""The position given to a row that cannot be scored."""

_FUNCTIONS = {
    "sqrt": np.sqrt,
    "floor": np.floor,
    "float32": lambda value: value.astype(np.float32).astype(np.float64),
    "ln": np.log,
    "log1p": np.log1p,
    "exp": np.exp,
    "pow": np.power,
}


def row_count(columns: Columns) -> int:
    return len(columns) if isinstance(columns, np.ndarray) else len(columns[0])


@np.errstate(all="ignore")
def evaluate(inputs: Sequence[Input], results: Sequence[ex.Expression], columns: Sequence[Floats]) -> Floats:
    """The value of each expression for each row, with shape (expressions, rows)."""
    steps = ex.ordered_steps(results)
    uses = Counter(operand for step in steps for operand in step.operands) + Counter(results)
    given = {each.name: (each, column) for each, column in zip(inputs, columns, strict=True)}
    rows = len(columns[0])
    values: dict[ex.Expression, Floats] = {}
    for step in steps:
        match step:
            case ex.Reference(name):
                values[step] = given[name][1]
            case ex.Lookup(name):
                text, codes = given[name]
                assert isinstance(text, TextInput)
                values[step] = lookup_table(text, step)[np.where(np.isnan(codes), -2, codes).astype(np.intp) + 2]
            case ex.Constant(value):
                values[step] = np.full(rows, value)
            case _:
                values[step] = _apply(step, [values[operand] for operand in step.operands])
        for operand in step.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del values[operand]
    matrix = np.array([values[result] for result in results])
    return np.abs(matrix, out=matrix, where=np.isinf(matrix))


def lookup_table(text: TextInput, step: ex.Lookup) -> Floats:
    """The lookup's value for missing text, for unseen text, and then for each code."""
    table = dict(step.table)
    known = (table.get(spelling, step.otherwise) for spelling in text.vocabulary)
    return np.array([step.if_missing, step.otherwise, *known])


def _apply(step: ex.FillMissing | ex.Arithmetic | ex.Function | ex.Choose, operands: list[Floats]) -> Floats:
    match step:
        case ex.FillMissing(_, value):
            return np.where(np.isnan(operands[0]), value, operands[0])
        case ex.Arithmetic(symbol):
            return _settle(ex.OPERATORS[symbol](*operands), operands)
        case ex.Function(name):
            return _settle(_FUNCTIONS[name](*operands), operands)
        case ex.Choose(_, comparison):
            left, right, then, otherwise = operands
            holds = _settle(ex.COMPARISONS[comparison](left, right).astype(np.float64), [left, right])
            return np.where(holds == 1, then, np.where(holds == 0, otherwise, holds))
    assert_never(step)


def _settle(result: Floats, operands: list[Floats]) -> Floats:
    """Apply the rule for invalid and missing values to the raw result of an operation."""
    if all(np.isfinite(each).all() for each in (result, *operands)):
        return result
    result = np.where(np.isfinite(result), result, ex.INVALID)
    result = np.where(np.isnan(operands).any(axis=0), ex.MISSING, result)
    return np.where(np.isinf(operands).any(axis=0), ex.INVALID, result)


@np.errstate(all="ignore")
def totals(model: Model, features: Floats) -> Floats:
    """From features (features, rows), the distances before any root, with shape (clusters, rows)."""
    total = np.zeros((model.k, features.shape[1]))
    combine = np.maximum if model.measure == "chebyshev" else np.add
    all_weight, present_weight = 0.0, 0.0
    for feature, values, centers in zip(model.features, features, model.centers.T, strict=True):
        term = term_of(model, feature, values, centers[:, None])
        present = ~np.isnan(values) if feature.expression.may_be_missing else True
        combine(total, term, out=total, where=present)
        all_weight += feature.missing_weight
        present_weight = present_weight + feature.missing_weight * present
    if model.may_miss_features:
        total *= np.divide(all_weight, present_weight)
    total[:, np.isinf(features).any(axis=0)] = np.inf
    return np.where(np.isnan(total), np.inf, total)


def term_of(model: Model, feature: Feature, values: Floats, centers: Floats) -> Floats:
    gap = values - centers
    match feature.compare:
        case "delta":
            gap = (gap != 0) * 1.0
        case "equal":
            gap = (gap == 0) * 1.0
        case "gaussian":
            gap = np.exp(-math.log(2) * gap * gap / (feature.similarity_scale * feature.similarity_scale))
    if model.measure == "euclidean":
        term = gap * gap
    else:
        term = np.abs(gap) ** model.power if model.measure == "minkowski" else np.abs(gap)
    return term if feature.weight == 1 else term * feature.weight


def nearest(total: Floats) -> tuple[NDArray[np.int32], Floats]:
    """The first center with the smallest total, and that total. A row with no finite total is bad."""
    smallest = total.min(axis=0)
    scored = np.isfinite(smallest)
    return np.where(scored, total.argmin(axis=0), BAD_ROW).astype(np.int32), np.where(scored, smallest, np.nan)


def root(model: Model, total: Floats) -> Floats:
    """The plain distance for a total."""
    if model.measure == "euclidean":
        return np.sqrt(total)
    return total ** (1 / model.power) if model.measure == "minkowski" else total
