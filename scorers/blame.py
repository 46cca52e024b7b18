"""Why the engine could not score a row: the step where it first became invalid, and the column behind that step."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..engine import Floats, evaluate
from ..model import Model, expressions as ex
from ..model.graph import columns_behind, divides_by_length, logged_value
from .binding import Bound
from .problems import Problem, Rows

_CHUNK_VALUES = 2**22
_TOO_LARGE = "is too large: the arithmetic overflows"
_NO_LOGARITHM = "is at or below -1, where the model's logarithm is undefined"
_DECLARED = "is invalid by the model's own rules"
_ZERO_ROW = "all its features are zero, so it has no direction for the cosine distance"
_ALL_MISSING = "every value that the model compares is missing"
_FUNCTION_REASONS = {
    "log1p": _NO_LOGARITHM,
    "ln": "leads to the logarithm of a number at or below 0",
    "sqrt": "leads to the square root of a negative number",
    "pow": "leads to a power that is undefined or too large",
}

Mask = NDArray[np.bool_]
Cause = tuple[Mask, str, ex.Expression | None]
"""Some rows, the reason, and the step whose inputs are at fault."""


def all_problems(model: Model, bound: Bound, unscored: Mask, limit: int | None = None) -> list[Problem]:
    """The bad values, and a reason for each other row that got no cluster, or for the first `limit` of those."""
    rows = bound.unexplained(unscored)[:limit]
    return bound.problems + (_blame(model, bound, rows) if rows.size else [])


def _blame(model: Model, bound: Bound, rows: Rows) -> list[Problem]:
    problems = []
    size = max(1, _CHUNK_VALUES // max(len(model.steps), len(model.inputs)))
    for chunk in np.split(rows, range(size, len(rows), size)):
        columns = [column[chunk].astype(np.float64) for column in bound.columns]
        values = zip(model.steps, evaluate(model.inputs, model.steps, columns), strict=True)
        for mask, reason, step in _causes(model, dict(values)):
            if not mask.any():
                continue
            behind = columns_behind([] if step is None else [step])
            suspects = [position for position, name in enumerate(model.input_names) if name in behind]
            if not suspects:
                problems.append(Problem(chunk[mask], reason if step is None else f"a step of the model {reason}"))
                continue
            largest = np.nan_to_num(np.abs([columns[index][mask] for index in suspects])).argmax(axis=0)
            for at in np.unique(largest):
                problems.append(Problem(chunk[mask][largest == at], reason, bound.sources[suspects[at]]))
    return problems


def _causes(model: Model, values: dict[ex.Expression, Floats]) -> Iterator[Cause]:
    """Hand each row down from its first invalid feature to an invalid operand, until there is none."""
    features = [feature.expression for feature in model.features]
    held: dict[ex.Expression, Mask] = {}

    def hand_down(rows: Mask, steps: Sequence[ex.Expression]) -> Mask:
        for step in steps:
            if not isinstance(step, ex.Constant) and (taken := rows & np.isinf(values[step])).any():
                held[step] = held.get(step, False) | taken
                rows = rows & ~taken
        return rows

    valid = hand_down(np.ones(len(values[features[0]]), dtype=bool), features)
    for step in reversed(model.steps):
        if (rows := held.pop(step, None)) is None:
            continue
        if isinstance(step, ex.Choose):
            rows = hand_down(rows, [step.left, step.right])
            holds = ex.COMPARISONS[step.comparison](values[step.left], values[step.right])
            rows = hand_down(rows & holds, [step.then]) | hand_down(rows & ~holds, [step.otherwise])
        else:
            rows = hand_down(rows, step.operands)
        yield from _origin(step, rows, values)

    # With no invalid feature, it is the distance itself that has no value.
    sizes = np.abs([values[feature] for feature in features])
    empty = np.isnan(sizes).all(axis=0)
    yield valid & empty, _ALL_MISSING, None
    largest = np.nan_to_num(sizes).argmax(axis=0)
    for at in np.unique(largest[valid & ~empty]):
        yield valid & ~empty & (largest == at), _TOO_LARGE, features[at]


def _origin(step: ex.Expression, rows: Mask, values: dict[ex.Expression, Floats]) -> Iterator[Cause]:
    match step:
        case ex.Choose() | ex.Lookup() | ex.FillMissing():
            yield rows, _DECLARED, step
        case ex.Function(name):
            yield rows, _FUNCTION_REASONS.get(name, _TOO_LARGE), step
        case ex.Arithmetic("/", _, divisor):
            by_zero = values[divisor] == 0
            yield rows & ~by_zero, _TOO_LARGE, step
            if logged_value(step) is not None:
                yield rows & by_zero, _NO_LOGARITHM, step
            elif divides_by_length(step):
                yield rows & by_zero, _ZERO_ROW, None
            else:
                yield rows & by_zero, "leads to a division by zero", divisor
        case _:
            yield rows, _TOO_LARGE, step
