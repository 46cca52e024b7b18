"""Recognizes another tool's search for the nearest center by what its scores add up to.

The features are the last value that everything else passes through and that makes the scores one of these:

    Euclidean    s (|x|² - 2 x·c + |c|²), where |x|² may be left out
    cosine       t - s x·c / |x|, for centers of the length 1, where |x| may be left out
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ....model import InvalidModelError, UnsupportedModelError
from ....model.limits import check_limit
from ..interface import Distance
from .algebra import CONSTANT, COSINE, DOT, SQUARED_LENGTH, Algebra, Array, NoPolynomial, Polynomial
from .nodes import ABSENT, Node, ancestry
from .search import Run, Search

_MOST_SEARCH_NODES = 64
_CHOICES = ("ArgMin", "ArgMax")
_FRACTIONAL = (TensorProto.FLOAT, TensorProto.DOUBLE)
_ID_TYPES = (TensorProto.INT32, TensorProto.INT64, TensorProto.UINT32, TensorProto.UINT64, *_FRACTIONAL)
_NO_SEARCH = (
    "this is not a k-means model: no output picks the nearest center with ArgMin or ArgMax, or holds the distances."
    " It may be a transformer, a classifier or a regression"
)


class _Scores(NamedTuple):
    """A value with one score for each center, inside the steps that keep their order."""

    node: Node
    sign: int
    """1 if the best score is the smallest, and -1 if it is the largest."""
    rooted: bool
    clamped: bool


class _Reading(NamedTuple):
    features: Node
    centers: Array
    row_axis: int
    by_direction: bool
    scale: float | None
    """The scores are the squared distances times this. None if they only have the same order."""


class _UnequalLengths(InvalidModelError):
    """The scores would be distances, if the file did not hold each center twice, and differently."""


def read_foreign(outputs: Mapping[str, Node]) -> Search:
    """One output is enough: the cluster or the distances. Those that only pass on an input or a feature are ignored."""
    algebra = Algebra()
    labelings = {name: _labeling(node) for name, node in outputs.items()}
    cluster = next((name for name, steps in labelings.items() if steps[0].operator in _CHOICES), None)
    if cluster is None:
        reading = _from_distances(list(outputs.values())[-_MOST_SEARCH_NODES:], algebra)
        ids: Sequence[Any] = ()
    else:
        choice, *steps = labelings[cluster]
        reading = _from_choice(choice, algebra)
        ids = _ids(steps, len(reading.centers))

    # What else comes from the features must be the distances. Anything else could be the model's real answer.
    answers: set[Node] = set()
    for node in ancestry(outputs.values()):
        if node.operator in _CHOICES or any(each is reading.features or each in answers for each in node.inputs):
            answers.add(node)
    others = [name for name, node in outputs.items() if name != cluster and node in answers]
    check_limit(len(others), _MOST_SEARCH_NODES, "outputs that come from its features")
    distances = [_distance(name, outputs[name], reading, algebra) for name in others]
    distance = next(filter(None, distances), None)
    run = Run(reading.features, reading.centers)
    return Search([run], 0, cluster, distance, ids=ids, by_direction=reading.by_direction)


def _from_choice(choice: Node, algebra: Algebra) -> _Reading:
    reading = _read(_peeled(choice.inputs[0], 1 if choice.operator == "ArgMin" else -1), algebra)
    if reading is None:
        raise UnsupportedModelError(
            f"this is not a k-means model that kferry reads: what {choice} compares does not come to the Euclidean "
            "or the cosine distance to each center"
        )
    axis = 1 - reading.row_axis
    if choice.attributes["axis"] not in (axis, axis - 2) or choice.attributes["select_last_index"]:
        raise UnsupportedModelError(
            f"{choice} must pick each row's first nearest center (axis={axis}, select_last_index=0)"
        )
    return reading


def _from_distances(outputs: Sequence[Node], algebra: Algebra) -> _Reading:
    for node in outputs:
        if (reading := _read(_peeled(node, 1), algebra)) and reading.scale == 1:
            return reading
    raise UnsupportedModelError(_NO_SEARCH)


def _distance(name: str, node: Node, search: _Reading, algebra: Algebra) -> Distance | None:
    """None for scores of the same centers that are not kferry's distance, such as cosine similarities."""
    for sign in (1, -1):
        scores = _peeled(node, sign, may_take_least=True)
        with suppress(NoPolynomial, _UnequalLengths):
            found = _interpreted(algebra.reduced(scores.node, search.features), scores, search.features)
            alike = (found.by_direction, found.centers.shape) == (search.by_direction, search.centers.shape)
            if alike and np.allclose(found.centers, search.centers, rtol=1e-6, atol=0):
                is_plain = (sign, found.scale, found.row_axis) == (1, 1, 0)
                return Distance(((name,),), squared=not scores.rooted) if is_plain else None
    raise UnsupportedModelError(f"the output {name!r} is not the cluster or the distances of the same k-means model")


def _labeling(node: Node) -> list[Node]:
    """The node that an output starts from, and then the steps by which it could turn a position into an id."""
    steps = [node]
    while len(steps) < _MOST_SEARCH_NODES:
        varying = [each for each in node.inputs if each.operator != "Constant"]
        if node.operator not in ("Cast", "Add", "Gather", "Reshape", "Squeeze", "Unsqueeze") or len(varying) != 1:
            break
        steps.append(node := varying[0])
    return steps[::-1]


def _ids(steps: Sequence[Node], k: int) -> list[Any]:
    """What the graph gives for each center, whatever its producer calls that center elsewhere."""
    ids: NDArray[Any] = np.arange(k)
    for step in steps:
        numbered = ids.dtype.kind != "O"
        constant = next((each for each in step.inputs if each.operator == "Constant"), ABSENT)
        match step.operator:
            case "Cast" if numbered and step.attributes["to"] in _ID_TYPES:
                if ids.astype(helper.tensor_dtype_to_np_dtype(step.attributes["to"])).tolist() == ids.tolist():
                    continue
            case "Add" if numbered:
                offset = constant.attributes["value"]
                if offset.size == 1 and offset.item() in (-1, 0, 1):
                    ids = ids + int(offset.item())
                    continue
            case "Gather" if constant is step.inputs[0] and np.array_equal(ids, np.arange(k)):
                ids = constant.constant("the cluster ids", "iO", (k,))
                continue
            case "Reshape" | "Squeeze" | "Unsqueeze" if constant is not step.inputs[0]:
                continue
        raise UnsupportedModelError(f"{step} does not give each cluster an id in a form that kferry reads")
    return ids.tolist()


def _peeled(node: Node, sign: int, may_take_least: bool = False) -> _Scores:
    rooted = clamped = False
    while True:
        values = [_lone_value(each) for each in node.inputs[1:]]
        match node.operator:
            case "Cast" if node.attributes["to"] in _FRACTIONAL:
                pass
            case "Neg" if not (rooted or clamped):
                sign, may_take_least = -sign, False
            case "Sqrt" if not rooted:
                rooted = True
            case "Max" | "Clip" if values == [0]:  # Rounding can take a squared distance below 0.
                clamped = True
            case "ReduceMin" if may_take_least and (node.attributes["axes"] or values) in ([1], [-1]):
                may_take_least = False
            case _:
                break
        node = node.inputs[0]
    return _Scores(node, sign, rooted, clamped)


def _lone_value(node: Node) -> Any:
    value = node.attributes["value"] if node.operator == "Constant" else None
    return value.item() if value is not None and value.shape in ((), (1,)) else None


def _read(scores: _Scores, algebra: Algebra) -> _Reading | None:
    near_miss = None
    for features in _bottlenecks(scores.node):
        try:
            return _interpreted(algebra.reduced(scores.node, features), scores, features)
        except NoPolynomial:
            continue
        except _UnequalLengths as error:
            near_miss = near_miss or error
    if near_miss:
        raise InvalidModelError(near_miss.message)
    return None


def _bottlenecks(scores: Node) -> Iterator[Node]:
    """The values that every path from the inputs to `scores` passes through, from the last one back."""
    varying: dict[Node, None] = {}
    for node in ancestry([scores]):
        if node.operator == "Input" or any(each in varying for each in node.inputs):
            varying[node] = None
    pending = {scores}
    for node in list(varying)[::-1][:_MOST_SEARCH_NODES]:
        pending.remove(node)
        if not pending and node.operator != "Unsqueeze":
            yield node
        if node.operator == "Input":
            return
        pending.update(each for each in node.inputs if each in varying)


def _interpreted(value: Polynomial, scores: _Scores, features: Node) -> _Reading:
    if len(value.shape) != 2 or value.row_axis is None or value.feature_axis is not None or len(value.widths) != 1:
        raise NoPolynomial
    (width,), k = value.widths, math.prod(value.shape)
    terms = {term: scores.sign * each.reshape(len(each), -1) for term, each in value.terms.items()}
    weights = terms.get(COSINE if COSINE in terms else DOT, np.zeros((width, k)))
    offsets, squares = (np.broadcast_to(terms.get(each, 0.0), (1, k))[0] for each in (CONSTANT, SQUARED_LENGTH))
    allowed = {COSINE, CONSTANT} if COSINE in terms else {DOT, CONSTANT, SQUARED_LENGTH}
    if not (terms.keys() <= allowed and weights.shape == (width, k) and (squares == squares[0]).all()):
        raise NoPolynomial
    reading = _Reading(features, weights.T, value.row_axis, False, None)
    slack = (4 + math.sqrt(width)) * _precision(scores.node, features)

    if (scale := float(squares[0])) > 0:
        centers = weights.T / (-2 * scale)
        if (problem := _unequal_length(centers, offsets / scale, slack)) is not None:
            raise _UnequalLengths(problem)
        reading = reading._replace(centers=centers, scale=scale)
    elif scale == 0:
        reading = _without_squares(reading, offsets, COSINE in terms, slack)
    else:
        raise NoPolynomial
    # A root or a clamp keeps the order only of values that are never negative.
    if (scores.rooted or scores.clamped) and (reading.scale is None or scores.sign < 0):
        raise NoPolynomial
    return reading


def _without_squares(reading: _Reading, offsets: Array, divided: bool, slack: Array) -> _Reading:
    """For the scores x · w + offset, where `reading` has each w for a center. Few of those measure a distance."""
    weights = reading.centers
    if not divided and _unequal_length(weights / -2, offsets, slack) is None:
        return reading._replace(centers=weights / -2)
    lengths = np.sqrt(np.einsum("ij,ij->i", weights, weights))
    error = slack[0] * lengths.max()
    if lengths.min() > 0 and np.ptp(lengths) <= error and np.ptp(offsets) == 0:
        # Between unit vectors, the squared distance is 2 - 2 cos.
        is_distance = divided and abs(offsets[0] - lengths[0]) <= error
        scale = float(offsets[0]) / 2 if is_distance else None
        return reading._replace(centers=weights / -lengths[:, None], by_direction=True, scale=scale)
    if not divided and _unequal_length(-weights, 2 * offsets, slack) is None:
        return reading._replace(centers=-weights)
    raise NoPolynomial


def _precision(scores: Node, features: Node) -> Array:
    """The relative and the absolute error of a constant. A model fitted in float32 has that of float32 in any graph."""
    nodes = ancestry([scores], stop={features})
    constants = (node.attributes["value"] for node in nodes if node.operator == "Constant")
    single = all(np.array_equal(each, each.astype(np.float32)) for each in constants if each.dtype.kind == "f")
    limits = np.finfo(np.float32 if single else np.float64)
    return np.array([limits.eps, limits.tiny], np.float64)


def _unequal_length(centers: Array, stated: Array, slack: Array) -> str | None:
    """The file holds each center twice, as c and as |c|². If they disagree, it measures no distance to a center."""
    actual = np.einsum("ij,ij->i", centers, centers)
    for position in np.flatnonzero(~(abs(stated - actual) <= slack[0] * actual + slack[1]))[:1]:
        return (
            f"center {position} has the squared length {actual[position]:.17g}, but the graph adds"
            f" {stated[position]:.17g} for it. If you edit a center, change both"
        )
    return None
