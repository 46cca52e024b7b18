"""Recognizes the search that kferry writes: a Loop over blocks of rows, and in it a Scan over the features.

Every node between the features and the outputs is matched here, with its constants and attributes. That includes the
shortcut of exporters/onnx/screen.py, whose proof holds only for exactly those nodes and constants.
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ....model import Compare, InvalidModelError, Measure, UnsupportedModelError
from ..interface import Distance
from .nodes import Found, Node, Pattern, ancestry, expect, match, unexpected
from .search import MissingRule, Run, Search

_Key = TypeVar("_Key")

_ALL_ROWS = ("Shape", ("Input",), {"end": 1})
_TRIPS = ("Squeeze", ("Add", ("Div", _ALL_ROWS, "size"), [1]))
_FILLED_BLOCK = ("Slice", ("Concat", "values", ("Expand", "filler", "room"), {"axis": 1}), [0], "size", [1])
_LOOP = ("Loop", _TRIPS, True, "iteration", ("Condition",), _FILLED_BLOCK)
_JOINED_BLOCKS = ("Slice", ("Reshape", _LOOP, [-1]), [0], _ALL_ROWS)
_BLOCK_START = ("Mul", "iteration", "size")

_SCORED = ("Less", "smallest", math.inf)

_FEATURE = ("Element", "features")
_GAP = ("Sub", _FEATURE, ("Element", ("Unsqueeze", ("Transpose", "centers"), [2])))
_SCALE = ("Element", "scales")
_COMPARES: Mapping[Compare, Pattern] = {
    "difference": _GAP,
    "equal": ("Cast", ("Equal", _GAP, 0.0), {"to": TensorProto.DOUBLE}),
    "delta": ("Cast", ("Not", ("Equal", _GAP, 0.0)), {"to": TensorProto.DOUBLE}),
    "gaussian": ("Exp", ("Div", ("Mul", ("Mul", _GAP, -math.log(2)), _GAP), ("Mul", _SCALE, _SCALE))),
}
_MEASURES: Mapping[tuple[Measure, str], Pattern] = {
    ("euclidean", "Add"): ("Mul", "inner", "inner"),
    ("manhattan", "Add"): ("Abs", "inner"),
    ("chebyshev", "Max"): ("Abs", "inner"),
    ("minkowski", "Add"): ("Pow", ("Abs", "inner"), "power"),
}
_PRESENT_WEIGHT = ("Scan", "state", ("Add", "state", ("Where", ("IsNaN", _FEATURE), 0.0, ("Element", "weights"))))
_SCALED_UP = ("Mul", "total", ("Div", ("Expand", "whole", "count"), _PRESENT_WEIGHT))

_SHORTCUT = "the shortcut to the nearest center"

_LENGTHS = ("ReduceSumSquare", "centers", {"axes": [1]})
_SCORES = ("Gemm", "centers", "features", _LENGTHS, {"alpha": -2.0})
_SIZE = ("Max", ("ReduceSum", ("Mul", "features", "features"), [0]), ("ReduceMax", _LENGTHS), 2.0**-900)
_MARGIN = ("Where", ("Less", _SIZE, 2.0**1000), ("Mul", _SIZE, "error"), math.nan)
_MAY_WIN = ("LessOrEqual", _SCORES, ("Add", ("ReduceMin", _SCORES, {"axes": [0]}), _MARGIN))
_TALLY = ("MatMul", "tally", ("Cast", _MAY_WIN, {"to": TensorProto.DOUBLE}))
_POSITION = (
    "If",
    ("Equal", ("ReduceSumSquare", ("Sub", ("Gather", _TALLY, [0]), 1.0)), 0.0),
    ("Cast", ("Gather", _TALLY, [1]), {"to": TensorProto.INT64}),
    "full_search",
)

_GAPS = ("Sub", "features", ("Transpose", ("Gather", "centers", ("Squeeze", "position", [0]))))
_ZEROS = ("State", ("Expand", 0.0, ("Shape", "position")))
_TOTAL = ("Scan", _ZEROS, ("Add", _ZEROS, ("Element", ("Mul", _GAPS, _GAPS))))


class _Metric(NamedTuple):
    measure: Measure
    power: float
    skips_missing: bool


def read_scanned(outputs: Mapping[str, Node]) -> Search:
    labels = [name for name, node in outputs.items() if node.operator == "Gather"]
    others = [name for name in outputs if name not in labels]
    if len(labels) not in (1, 2) or len(others) > 1:
        raise UnsupportedModelError(f"expected outputs for the cluster, its distance and its name, found {[*outputs]}")
    labeling = expect(("Gather", "ids", "positions"), outputs[labels[0]], "the cluster id")
    positions, loop = _unblocked(labeling["positions"])

    nearest = expect(("Where", _SCORED, "position", "bad"), positions, "the nearest center")
    position, smallest = nearest["position"], nearest["smallest"]
    full_search = position.inputs[2] if position.operator == "If" else position  # Inside any shortcut.
    total = expect(("ArgMin", "total"), full_search, "the nearest center")["total"]
    runs, metric, rule, count = _totals(total)
    for name in others:
        _check_distance(_unblocked(outputs[name], **loop)[0], smallest, metric)
    k = len(runs[0].centers)
    *ids, bad_id = labeling["ids"].constant("the cluster ids", "iO", (k + 1,)).tolist()
    if bad_id in ids or nearest["bad"].constant("a bad row's position", "i", ()) != k:
        raise InvalidModelError("the graph gives a real cluster to a row that cannot be scored")

    names = None
    for name in labels[1:]:
        naming = expect(("Gather", "names", "positions"), outputs[name], "the name", positions=labeling["positions"])
        names = naming["names"].constant("the cluster names", "O", (k + 1,)).tolist()[:k]
    per_row = [count, *(run.features for run in runs), *([rule.features] if rule else [])]
    search = Search(
        runs=runs,
        row_axis=1,
        cluster=labels[0],
        distance=Distance(((others[0],),)) if others else None,
        measure=metric.measure,
        power=metric.power,
        missing_rule=rule,
        ids=ids,
        names=names,
        blocks=_blocks(per_row, loop),
        row_counts=[count],
    )
    if position is full_search:
        expect(("GatherElements", "total", "position"), smallest, "the smallest total", total=total, position=position)
    else:
        _check_shortcut(position, smallest, search)
    return search


def _unblocked(node: Node, **loop: Node) -> tuple[Node, Found]:
    """What each block computes for an output, and the loop's iteration and block size."""
    found = expect(_JOINED_BLOCKS, node, "a result for each row", **loop)
    size = found["size"].constant("the rows in a block", "i", (1,)).item()
    found["filler"].constant("the filling of a block", "if", ())
    if size < 1 or match([1, size], found["room"]) is None:
        raise unexpected(node, "a result for each row")
    return found["values"], {"iteration": found["iteration"], "size": found["size"]}


def _blocks(per_row: list[Node], loop: Found) -> dict[Node, int]:
    """The slices that cut out the current block. Every row must come through one."""
    pattern = ("Slice", "rows", _BLOCK_START, ("Add", _BLOCK_START, "size"), "axis")
    slices = {node for node in ancestry(per_row) if node.operator == "Slice"}
    blocks = {}
    for node in ancestry(per_row, stop=slices):
        if node in slices or node.operator == "Input":
            axis = expect(pattern, node, "a block of rows", **loop)["axis"]
            blocks[node] = axis.constant("the axis of the rows", "i", (1,)).item()
    return blocks


def _totals(total: Node) -> tuple[list[Run], _Metric, MissingRule | None, Node]:
    """The runs of features in order, how they are measured, and the node that counts a block's rows."""
    rule, known = None, {}
    if scaled := match(("Where", ("IsNaN", _SCALED_UP), math.inf, _SCALED_UP), total):
        known = {"count": scaled["count"]}
        expect(("State", ("Expand", 0.0, "count")), scaled["state"], "the weight of the features present", **known)
        rule = MissingRule(scaled["features"], _doubles(scaled["weights"], "the missing-value weights", None))
        if match(list(accumulate(rule.weights.tolist()))[-1], scaled["whole"]) is None:
            raise unexpected(scaled["whole"], "the sum of the missing-value weights")
        total = scaled["total"]

    runs, metrics = [], set()
    while total.operator == "Scan":
        run, metric = _run(*total.inputs)
        runs.append(run)
        metrics.add(metric)
        total = total.inputs[0].inputs[0]
    start = expect(("Expand", "zeros", "count"), total, "the distances", **known)
    zeros = _doubles(start["zeros"], "the starting totals", None, 1)
    if zeros.any() or any(len(run.centers) != len(zeros) for run in runs):
        raise InvalidModelError(f"{start['zeros'].name!r} must hold one zero for each center")
    if len(metrics) != 1 or (metric := metrics.pop()).skips_missing != bool(rule):
        raise UnsupportedModelError(
            "the graph does not measure all features by one distance and one missing-value rule"
        )
    return runs[::-1], metric, rule, start["count"]


def _run(state: Node, update: Node) -> tuple[Run, _Metric]:
    """Take one feature's term apart, from the outside in."""
    if update.operator not in ("Add", "Max"):
        raise unexpected(update, "a running total")
    found = expect((update.operator, "state", "inner"), update, "a running total", state=state)

    def peel(pattern: Pattern) -> bool:
        inner = match(pattern, found["inner"], **{name: node for name, node in found.items() if name != "inner"})
        found.update(inner or {})
        return inner is not None

    def peel_one(choices: Mapping[_Key, Pattern], what: str) -> _Key:
        for key, pattern in choices.items():
            if peel(pattern):
                return key
        raise unexpected(found["inner"], what)

    skips_missing = peel(("Where", ("IsNaN", _FEATURE), 0.0, "inner"))
    guarded = peel(("Where", ("IsInf", _FEATURE), math.inf, ("Where", ("IsNaN", "inner"), math.inf, "inner")))
    weighted = peel(("Mul", "inner", ("Element", "weights")))
    measures: dict[Measure, Pattern] = {name: each for (name, by), each in _MEASURES.items() if by == update.operator}
    measure = peel_one(measures, "a distance measure")
    compare = peel_one(_COMPARES if guarded else {"difference": _GAP}, "a feature's gap to the centers")

    centers = _doubles(found["centers"], "the centers", None, None)
    width = centers.shape[1]
    weights = _doubles(found["weights"], "the weights", width) if weighted else None
    scales = _doubles(found["scales"], "the similarity scales", width) if compare == "gaussian" else None
    power = _doubles(found["power"], "the Minkowski power").item() if measure == "minkowski" else 2.0
    return Run(found["features"], centers, compare, weights, scales), _Metric(measure, power, skips_missing)


def _check_distance(distances: Node, smallest: Node, metric: _Metric) -> None:
    pattern: tuple[Any, ...] = ("Where", _SCORED, "smallest", math.nan)
    if metric.measure == "euclidean":
        pattern = ("Sqrt", pattern)
    elif metric.measure == "minkowski":
        pattern = ("Pow", pattern, 1 / metric.power if metric.power else math.inf)
    expect(pattern, distances, f"the {metric.measure} distance", smallest=smallest)


def _doubles(node: Node, what: str, *shape: int | None) -> NDArray[np.float64]:
    values = node.constant(what, "f", shape)
    if values.dtype != np.float64:
        raise InvalidModelError(f"{node.name!r} cannot hold {what}: it is {values.dtype}, not float64")
    return values


def _check_shortcut(position: Node, total: Node, search: Search) -> None:
    """The shortcut must use the features, centers and distance of the full search."""
    run, *others = search.runs
    found = expect(_POSITION, position, _SHORTCUT, features=run.features)
    expect(_TOTAL, total, "the distance to the nearest center", position=position, **found)
    k, width = run.centers.shape
    plain = (search.measure, run.compare) == ("euclidean", "difference") and run.weights is None
    if others or search.missing_rule or not plain:
        raise unexpected(position, _SHORTCUT)
    expected = {
        "centers": run.centers,
        "tally": np.vstack([np.ones(k), np.arange(k)]),
        "error": (width + 2) * 2.0**-48,
    }
    for name, value in expected.items():
        if match(value, found[name]) is None:
            raise unexpected(found[name], _SHORTCUT)
