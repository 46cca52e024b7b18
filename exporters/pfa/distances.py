"""The statements that measure the array `features` against every center.

They spell out the arithmetic, because `a.sum` and the `metric.*` distances round in other ways.
"""

from ...model import Model
from .syntax import NULLABLE_DOUBLE, Json, array_cell, array_of, function, if_else, if_not_null, let, record

_COMPARISON = record(
    "Comparison",
    [{"name": "compare", "type": "string"}, {"name": "scale", "type": "double"}, {"name": "weight", "type": "double"}],
)
_DIFFERENCE = {"-": ["x", "c"]}
_OTHER_COMPARES = {
    "delta": if_else({"==": ["x", "c"]}, 0.0, 1.0),
    "equal": if_else({"==": ["x", "c"]}, 1.0, 0.0),
    "gaussian": {"metric.gaussianSimilarity": ["x", "c", "how.scale"]},
}


def feature_type(model: Model) -> Json:
    return NULLABLE_DOUBLE if model.may_miss_features else "double"


def distance_cells(model: Model) -> dict[str, Json]:
    cells = {"centers": array_cell(array_of("double"), model.centers)}
    if _has_comparisons(model):
        comparisons = [
            {"compare": each.compare, "scale": float(each.similarity_scale), "weight": float(each.weight)}
            for each in model.features
        ]
        cells["comparisons"] = array_cell(_COMPARISON, comparisons)
    if model.may_miss_features:
        cells["missingWeights"] = array_cell("double", [float(each.missing_weight) for each in model.features])
    return cells


def total_statements(model: Model) -> list[Json]:
    """Statements that end by naming `totals`: for each center, the distance before any root."""
    statements = []
    total = _fold("max" if model.measure == "chebyshev" else "+", _terms(model))
    if model.may_miss_features:
        weights = {"cell": "missingWeights"}
        if_present = function({"feature": NULLABLE_DOUBLE, "weight": "double"}, "double", _unless_missing("weight"))
        present = {"a.zipmap": ["features", weights, if_present]}
        statements.append(let("adjustment", {"/": [_fold("+", weights), _fold("+", present)]}))
        total = {"*": [total, "adjustment"]}
    measure = function({"center": array_of("double")}, "double", total)
    return [*statements, let("totals", {"a.map": [{"cell": "centers"}, measure]})]


def root(model: Model, total: Json) -> Json:
    if model.measure == "euclidean":
        return {"m.sqrt": [total]}
    return {"**": [total, 1 / model.power]} if model.measure == "minkowski" else total


def _has_comparisons(model: Model) -> bool:
    return any(feature.weight != 1 or feature.compare != "difference" for feature in model.features)


def _terms(model: Model) -> Json:
    arrays: list[Json] = ["features", "center"]
    parameters = {"feature" if model.may_miss_features else "x": feature_type(model), "c": "double"}
    gap: Json = _DIFFERENCE
    term: Json = {"*": ["gap", "gap"]} if model.measure == "euclidean" else {"m.abs": ["gap"]}
    if model.measure == "minkowski":
        term = {"**": [term, float(model.power)]}

    if _has_comparisons(model):
        arrays.append({"cell": "comparisons"})
        parameters["how"] = "kferry.Comparison"
        term = {"*": [term, "how.weight"]}
        for name in sorted({feature.compare for feature in model.features} - {"difference"}):
            gap = if_else({"==": ["how.compare", {"string": name}]}, _OTHER_COMPARES[name], gap)

    body = [let("gap", gap), term]
    each_term = function(parameters, "double", _unless_missing(body) if model.may_miss_features else body)
    return {"a.zipmap": [*arrays, each_term]}


def _unless_missing(body: Json) -> Json:
    return if_not_null({"x": "feature"}, body, 0.0)


def _fold(operator: str, terms: Json) -> Json:
    combine = function({"tally": "double", "term": "double"}, "double", {operator: ["tally", "term"]})
    return {"a.fold": [terms, 0.0, combine]}
