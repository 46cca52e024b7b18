"""Recognizes the search that skl2onnx writes: ArgMin of |x|² - 2 x·c + |c|²."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ....model import InvalidModelError, UnsupportedModelError
from ..interface import Distance
from .nodes import Node, expect, match, unexpected
from .search import Run, Search

_SQUARED_DISTANCE = "the squared distance |x|² - 2 x·c + |c|²"
_DISTANCES = ("Sqrt", ("Add", "first", "second"))
_ROW_LENGTHS = [
    *(("ReduceSumSquare", "features", [axis]) for axis in (1, -1)),
    *(("ReduceSumSquare", "features", {"axes": [axis]}) for axis in (1, -1)),
]


def read_expanded(outputs: Mapping[str, Node]) -> Search:
    """Either of the two outputs may have been left out."""
    results = {name: _uncast(node) for name, node in outputs.items()}
    if not any(node.operator == "ArgMin" or match(_DISTANCES, node) for node in results.values()):
        raise UnsupportedModelError(
            "this is not a k-means model: no output picks the nearest center with ArgMin, or holds the distances."
            " It may be a transformer, a classifier or a regression"
        )
    squared, *others = {node.inputs[0] if node.operator in ("ArgMin", "Sqrt") else node for node in results.values()}
    if others:
        raise UnsupportedModelError(f"the outputs {[*outputs]} are not the cluster and distances of one model")
    cluster, distance = None, None
    for name, node in results.items():
        if node.operator != "ArgMin":
            distance = Distance(((name,),), squared=node is squared)
        elif node.attributes["axis"] in (1, -1) and not node.attributes["select_last_index"]:
            cluster = name
        else:
            raise UnsupportedModelError(
                f"{node} must pick each row's first nearest center (axis=1, select_last_index=0)"
            )
    return Search([_run(squared)], 0, cluster, distance)


def _uncast(node: Node) -> Node:
    """Without the Cast to a wide enough type that skl2onnx's `final_types` adds."""
    if node.operator != "Cast":
        return node
    wide = (TensorProto.INT32, TensorProto.INT64) if node.inputs[0].operator == "ArgMin" else ()
    return node.inputs[0] if node.attributes["to"] in (*wide, TensorProto.FLOAT, TensorProto.DOUBLE) else node


def _run(squared: Node) -> Run:
    terms = match(("Add", "a", ("Add", "b", "c")), squared) or expect(
        ("Add", ("Add", "a", "b"), "c"), squared, _SQUARED_DISTANCE
    )
    by_operator = {"Gemm" if node.operator == "MatMul" else node.operator: node for node in terms.values()}
    if by_operator.keys() != {"ReduceSumSquare", "Gemm", "Constant"}:
        raise unexpected(squared, _SQUARED_DISTANCE)
    lengths, product = by_operator["ReduceSumSquare"], by_operator["Gemm"]
    features = product.inputs[0]
    if not any(match(pattern, lengths, features=features) for pattern in _ROW_LENGTHS):
        raise unexpected(lengths, "|x|² of the features")
    centers = _centers(product, lengths)
    _check_lengths(centers, by_operator["Constant"])
    return Run(features, centers)


def _centers(product: Node, lengths: Node) -> NDArray[np.float64]:
    _, matrix, *bias = product.inputs
    values = matrix.constant("the centers", "f", (None, None)).astype(np.float64)
    if product.operator == "MatMul":
        return values.T / -2
    if product.attributes["transA"] or not math.isfinite(product.attributes["beta"]):
        raise unexpected(product, "-2 x·c")
    if bias:
        # skl2onnx adds zeros, written as 0 * |x|² when it does not know the number of rows.
        zeros = (match(("Mul", "lengths", "zeros"), bias[0], lengths=lengths) or {"zeros": bias[0]})["zeros"]
        if zeros.constant("Gemm's zeros", "f", (None,)).any():
            raise unexpected(product, "-2 x·c")
    return (values if product.attributes["transB"] else values.T) * (product.attributes["alpha"] / -2)


def _check_lengths(centers: NDArray[np.float64], constant: Node) -> None:
    """The file holds each center twice, as c and as |c|². If they disagree, it measures no distance to a center."""
    stated = constant.constant("the centers' squared lengths", "f", (len(centers),))
    actual = np.einsum("ij,ij->i", centers, centers)
    # A model fitted in float32 has lengths of that precision, even in a float64 graph.
    single = np.array_equal(stated, stated.astype(np.float32)) and np.array_equal(centers, centers.astype(np.float32))
    precision = np.finfo(np.float32 if single else np.float64)
    slack = (4 + math.sqrt(centers.shape[1])) * (precision.eps * actual + precision.tiny)
    for position in np.flatnonzero(~(abs(stated - actual) <= slack))[:1]:
        raise InvalidModelError(
            f"center {position} has the squared length {actual[position]:.17g}, but {constant.name!r} gives"
            f" {stated[position]:.17g}. If you edit a center, change both"
        )
