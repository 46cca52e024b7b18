"""The space that a model clusters in, and the way back from it to the columns' own units."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...engine import Engine, Floats, Positions
from ...model import Model, NumberInput, positional_names, taming_of
from ...model.expressions import Arithmetic, Constant, FillMissing, Reference
from ...model.graph import gap_rule, logarithms

_UNDO = {"+": np.subtract, "-": np.add, "*": np.divide, "/": np.multiply}


def weight_factors(model: Model) -> Floats:
    """What each feature is multiplied by to fold its weight into the scale."""
    power = {"euclidean": 2.0, "minkowski": model.power}.get(model.measure, 1.0)
    return np.array([feature.weight for feature in model.features]) ** (1 / power)


def filled_features(engine: Engine, values: Floats, positions: Positions) -> Floats:
    """Rows on the clustering scale. A feature left missing is taken from the row's center."""
    model, features = engine.model, engine.features(values)
    rows, places = np.nonzero(np.isnan(features))
    features[rows, places] = model.centers[positions[rows], places]
    features *= weight_factors(model)
    return features


def feature_engine(model: Model, centers: Floats) -> Engine:
    """Measures as `model` does, from ready features to `centers`."""
    inputs = [NumberInput(name) for name in positional_names(len(model.features))]
    features = [replace(each, expression=given.value) for each, given in zip(model.features, inputs, strict=True)]
    return Engine(Model(inputs, features, centers, model.measure, model.power))


def observed(
    values: NDArray[np.floating], model: Model, markers: Mapping[str, Sequence[float]], places: Sequence[int]
) -> Floats:
    """The inputs at `places`, which are in order, with a gap for each of the model's `missing_markers`."""
    values = np.asarray(values if len(places) == values.shape[1] else values[:, places], np.float64)
    if markers:
        values = values.copy()
        for place, column in zip(places, values.T, strict=True):
            column[np.isin(column, markers.get(model.input_names[place], ()))] = np.nan
    return values


@np.errstate(all="ignore")
def centers_in_units(model: Model, linear: bool = False) -> dict[str, Floats]:
    """The centers taken back to a column's own units, for each column whose preparation can be undone.

    Back through a logarithm, a root or a cap, a center is not its members' mean. `linear` leaves those columns out.
    """
    logs = logarithms(model.steps)
    columns = {column.value: column.name for column in model.inputs if isinstance(column, NumberInput)}
    found: dict[str, Floats] = {}
    for feature, centers in zip(model.features, model.centers.T, strict=True):
        step = feature.expression
        while step not in columns:
            match step:
                case _ if step in logs and not linear:
                    step, centers = logs[step], np.expm1(centers)
                case _ if not linear and (tamed := taming_of(step)):
                    step, centers = tamed[1], tamed[0].undo(centers)
                case Arithmetic(symbol, operand, Constant(value)):
                    step, centers = operand, _UNDO[symbol](centers, value)
                case FillMissing(operand):
                    step = operand
                case _ if rule := gap_rule(step):
                    step = rule[0]
                case _:
                    break
        name = step.column if isinstance(step, Reference) else columns.get(step)
        if name is not None and np.isfinite(centers).all():
            found[name] = centers
    return found
