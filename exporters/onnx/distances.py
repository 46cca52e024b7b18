"""Writes the search for the nearest center, in the order of the definition.

A Scan adds one feature at a time to a (clusters, rows) total. That fixes the order of the sum, which ReduceSum
does not, and never holds rows x clusters x features values.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby

import numpy as np

from ...model import Feature, Model
from .features import Features
from .graph import DOUBLE, Graph
from .screen import is_worth_screening, screened

_Run = tuple[Sequence[Feature], str]
"""Neighboring features that have the same compare function, and the constant that holds their centers."""


def nearest(graph: Graph, model: Model, features: Features) -> tuple[str, str]:
    """Each row's position among the centers and its distance. A bad row has position k and distance NaN."""
    add, runs = graph.add, _runs(graph, model)
    if is_worth_screening(model):
        values = features.fetch([feature.expression for feature in model.features])
        ((_, centers),) = runs
        position, smallest = screened(
            graph, model, values, centers, lambda: add("ArgMin", _totals(graph, model, features, runs), axis=0)
        )
    else:
        total = _totals(graph, model, features, runs)
        position = add("ArgMin", total, axis=0)
        smallest = add("GatherElements", total, position)
    scored = add("Less", smallest, np.inf)
    distance = add("Where", scored, smallest, np.nan)
    if model.measure == "euclidean":
        distance = add("Sqrt", distance)
    elif model.measure == "minkowski":
        distance = add("Pow", distance, 1 / model.power)
    return add("Where", scored, position, np.array(model.k, dtype=np.int64)), distance


def _runs(graph: Graph, model: Model) -> list[_Run]:
    runs, start = [], 0
    for _, members in groupby(model.features, key=lambda feature: feature.compare):
        run = list(members)
        runs.append((run, graph.constant("centers", model.centers[:, start : start + len(run)])))
        start += len(run)
    return runs


def _totals(graph: Graph, model: Model, features: Features, runs: Sequence[_Run]) -> str:
    add = graph.add
    total = add("Expand", np.zeros((model.k, 1)), features.row_count)
    for run, centers in runs:
        total = _add_run(graph, model, features, run, centers, total)
    if not model.may_miss_features:
        return total

    weights = [float(feature.missing_weight) for feature in model.features]
    sequences = {
        "feature": features.fetch([feature.expression for feature in model.features], strict=True),
        "missing_weight": graph.constant("missing_weights", np.array(weights)),
    }

    def add_present(present: str, item: Mapping[str, str]) -> str:
        return add("Add", present, add("Where", add("IsNaN", item["feature"]), 0.0, item["missing_weight"]))

    present = graph.scan(add("Expand", 0.0, features.row_count), sequences, add_present, rank=1)
    # Expanded, because onnxruntime would rewrite total * (1 / present).
    whole = add("Expand", list(accumulate(weights))[-1], features.row_count)
    return graph.nan_to_infinity(add("Mul", total, add("Div", whole, present)))


def _add_run(graph: Graph, model: Model, features: Features, run: Sequence[Feature], centers: str, total: str) -> str:
    add, compare = graph.add, run[0].compare
    # In a plain sum, an invalid feature spoils every total by itself, and nothing else can make a NaN.
    plain = (
        model.measure != "chebyshev"
        and not model.may_miss_features
        and all(feature.compare == "difference" and feature.weight > 0 for feature in model.features)
    )
    sequences = {
        "feature": features.fetch([feature.expression for feature in run], strict=not plain),
        "center": add("Unsqueeze", add("Transpose", centers), [2]),
    }
    if any(feature.weight != 1 for feature in run):
        sequences["weight"] = graph.constant("weights", np.array([float(each.weight) for each in run]))
    if compare == "gaussian":
        sequences["scale"] = graph.constant("scales", np.array([float(each.similarity_scale) for each in run]))

    def add_term(total: str, item: Mapping[str, str]) -> str:
        term = _term(graph, model, compare, item)
        if not plain:
            term = add("Where", add("IsInf", item["feature"]), np.inf, graph.nan_to_infinity(term))
        if model.may_miss_features:
            term = add("Where", add("IsNaN", item["feature"]), 0.0, term)
        return add("Max" if model.measure == "chebyshev" else "Add", total, term)

    return graph.scan(total, sequences, add_term)


def _term(graph: Graph, model: Model, compare: str, item: Mapping[str, str]) -> str:
    add = graph.add
    gap = add("Sub", item["feature"], item["center"])
    if compare == "gaussian":
        spread = add("Mul", add("Mul", gap, -math.log(2)), gap)
        gap = add("Exp", add("Div", spread, add("Mul", item["scale"], item["scale"])))
    elif compare != "difference":
        same = add("Equal", gap, 0.0)
        gap = add("Cast", same if compare == "equal" else add("Not", same), to=DOUBLE)
    term = add("Mul", gap, gap) if model.measure == "euclidean" else add("Abs", gap)
    if model.measure == "minkowski":
        term = add("Pow", term, float(model.power))
    return add("Mul", term, item["weight"]) if "weight" in item else term
