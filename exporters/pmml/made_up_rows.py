"""Rows for a model's file to check itself on. They are made from the model alone, and are never a user's.

A center, a cap or a minimum can be a value from the user's table, so no row is taken from those as they are. Each row
is aimed at a random point beside a center, and has at least one cell that no table holds: a number with random digits,
or an unknown category. With a frozen random stream and no math library, all machines make the same rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState

from ...engine import Floats
from ...model import UNSEEN, Model, PowerTransform, TextInput, expressions as ex, power_transforms
from ...model.graph import divides_by_length, logarithms

_SQUARINGS = 20
_LEAST_SHIFT = 2.0**-30
"""As a share of a number. Undoing square roots can shrink a random offset to nothing, and this one comes after."""


@np.errstate(all="ignore")
def made_up_rows(model: Model, count: int, clusters: int) -> Floats:
    """An engine's matrix. Rows aim at the first `clusters` in turn, and may miss, or be bad rows.

    The last quarter has gaps and unknown categories.
    """
    random = RandomState(0)
    numbers = _aimed_numbers(model, model.centers[np.arange(count) % clusters], random)
    listed = _listed_numbers(model)
    is_text = np.array([isinstance(column, TextInput) for column in model.inputs])

    made_up = np.full((len(model.inputs), count), float(UNSEEN))
    rows = made_up.copy()
    for place, column in enumerate(model.inputs):
        if isinstance(column, TextInput):
            rows[place] = random.randint(len(column.vocabulary), size=count) if column.vocabulary else UNSEEN
            continue
        values = numbers[column.name] if column.name in numbers else random.uniform(size=count)
        rows[place] = made_up[place] = values * (1 + _LEAST_SHIFT * random.uniform(1, 2, count))
        if column.name in listed:
            known = random.choice(listed[column.name], count) if listed[column.name] else np.rint(values)
            rows[place] = np.where(np.arange(count) // clusters % 2, made_up[place], known)

    chance = np.where(np.arange(count) < count - count // 4, 1.0, random.uniform(size=rows.shape))
    rows[chance < 0.25] = ex.MISSING
    rows[is_text[:, None] & (chance < 0.1)] = UNSEEN
    free = [place for place, name in enumerate(model.input_names) if not is_text[place] and name not in listed]
    marked = np.resize(free or random.permutation(len(rows)), count), np.arange(count)
    rows[marked] = made_up[marked]
    return rows.T


def _aimed_numbers(model: Model, centers: Floats, random: RandomState) -> dict[str, Floats]:
    """By input, values that put the features near `centers`, from one pass backwards through the steps."""
    spread = np.ptp(model.centers, axis=0)
    spread = np.where(spread > 0, spread, np.where(centers[0] == 0, 1.0, np.abs(centers[0])))
    offsets = spread * random.uniform(0.02, 0.1, centers.shape) * random.choice([-1, 1], centers.shape)
    aims = dict(zip((feature.expression for feature in model.features), (centers + offsets).T, strict=True))

    logged, powered = logarithms(model.steps), power_transforms(model.steps)
    least = np.where(np.arange(len(centers)) % 3, -2.0, 0.0)  # Some rows must suit steps that take no negative value.
    numbers: dict[str, Floats] = {}
    terms: set[ex.Expression] = set()
    for step in reversed(model.steps):
        aim = aims.pop(step, None)
        if aim is None and _may_end_scaling(step):
            aim = random.uniform(least, 2.0)  # What uses it cannot be undone.
        if aim is None:
            continue
        match step:
            case ex.Reference(name):
                numbers[name] = np.where(np.isfinite(aim), aim, random.uniform(size=len(aim)))
            case _ if step in powered:
                aims.setdefault(powered[step].value, _before_power(powered[step], aim))
            case _ if step in logged:
                aims.setdefault(logged[step], _rough_exp(aim) - 1)
            case ex.Arithmetic("*", operand, ex.Constant(weight)) if step in terms:
                aims[operand] = aims.get(operand, 0.0) + aim * weight  # A projection's transpose undoes it.
            case _:
                for operand, values in _undone(step, aim):
                    aims.setdefault(operand, values)
                if isinstance(step, ex.Arithmetic) and step.operator == "+" and not isinstance(step.right, ex.Constant):
                    terms.update(step.operands)
    return numbers


def _may_end_scaling(step: ex.Step) -> bool:
    match step:
        case ex.Reference() | ex.Arithmetic("+" | "-" | "/", _, ex.Constant()):
            return True
    return False


def _undone(step: ex.Step, aim: Floats) -> Iterator[tuple[ex.Expression, Floats]]:
    """Operands of `step`, each with values for which it gives about `aim`."""
    match step:
        case ex.Arithmetic(symbol, operand, ex.Constant(value)):
            yield operand, ex.OPERATORS[{"+": "-", "-": "+", "*": "/", "/": "*"}[symbol]](aim, value)
        case ex.Arithmetic(_, operand) if divides_by_length(step):
            yield operand, aim
        case ex.FillMissing(operand) | ex.Function("floor" | "float32", (operand,)):
            yield operand, aim
        case ex.Function("sqrt", (operand,)):
            yield operand, aim * aim
        case ex.Function("ln", (operand,)):
            yield operand, _rough_exp(aim)
        case ex.Choose(then=first, otherwise=second) | ex.Arithmetic("+", first, second):
            yield from ((first, aim), (second, aim))


def _before_power(transform: PowerTransform, aim: Floats) -> Floats:
    def base(values: Floats, power: float) -> Floats:
        return _rough_exp(values if abs(power) < 1e-4 else _rough_log(1 + power * values) / power)

    if transform.name == "box_cox":
        return base(aim, transform.power)
    return np.where(aim < 0, 1 - base(-aim, 2 - transform.power), base(aim, transform.power) - 1)


def _rough_log(values: Floats) -> Floats:
    for _ in range(_SQUARINGS):
        values = np.sqrt(values)
    return (values - 1) * 2**_SQUARINGS


def _rough_exp(values: Floats) -> Floats:
    grown = 1 + values / 2**_SQUARINGS
    for _ in range(_SQUARINGS):
        grown = grown * grown
    return grown


def _listed_numbers(model: Model) -> dict[str, list[float]]:
    """The inputs that may refuse a random number, each with the values that it is compared with, if any."""
    listed = defaultdict(list)
    for step in model.steps:
        match step:
            case ex.Choose(operand, "==", ex.Constant(value)) if math.isfinite(value):
                values = [value]
            case ex.Function("floor", (operand,)):
                values = []
            case _:
                continue
        while isinstance(operand, ex.FillMissing):
            operand = operand.operand
        if isinstance(operand, ex.Reference):
            listed[operand.column] += values
    return listed
