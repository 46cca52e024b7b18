"""Reduces the nodes between the features and the scores to a polynomial, so that their order does not matter.

With x for a row's features, every value is kept as a sum of terms of two kinds, each with an array of coefficients:

    |x|^p * x_i^n * a    in the cells along the axis of the features, or with n = 0 anywhere
    |x|^p * (x · w)      once that axis has been summed

Sums, products and sums over the features keep that form. So -2 x·c + |x|² + |c|² and the sum of (x - c)² come out the
same, and no center is ever expanded into expression nodes.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ....model.limits import MAX_CENTER_VALUES, check_limit
from .nodes import ABSENT, Node, ancestry

Array = NDArray[np.float64]

_HIGHEST_POWER = 4
_MOST_STEPS = 100_000
_MOST_CELLS = 16 * MAX_CENTER_VALUES


class NoPolynomial(Exception):
    """A node leads out of the form, or mixes rows."""


class Term(NamedTuple):
    length: int = 0
    """The power of |x|."""
    cell: int = 0
    """The power of x_i."""
    dot: bool = False
    """Whether it has the factor x · w. The first axis of its coefficients then runs along w."""


CONSTANT, SQUARED_LENGTH, DOT, COSINE = Term(), Term(length=2), Term(dot=True), Term(length=-1, dot=True)


@dataclass(frozen=True)
class Polynomial:
    terms: Mapping[Term, Array]
    """Each array has an extra first axis, and broadcasts to `shape` after it. A term that is zero is left out."""
    shape: tuple[int, ...]
    """1 for the rows. Also 1 for the features, until a constant tells their number."""
    row_axis: int | None = None
    feature_axis: int | None = None
    widths: frozenset[int] = frozenset()
    """How many features the sums so far have taken a row to have."""


class Algebra:
    """Counts its work over all calls, since a small file can broadcast to a huge array."""

    def __init__(self) -> None:
        self._spent = self._steps = 0
        self._largest = 1
        """No array needs to be larger than the centers."""

    def reduced(self, result: Node, features: Node) -> Polynomial:
        values = {features: Polynomial({Term(cell=1): np.ones((1, 1, 1))}, (1, 1), 0, 1)}
        nodes = ancestry([result], stop={features})
        self._steps += len(nodes)
        check_limit(self._steps, _MOST_STEPS, "steps in its distances")
        for node in nodes:
            if node is not features and node is not ABSENT and not _holds_positions(node):
                try:
                    values[node] = self._value(node, values)
                except (NoPolynomial, LookupError, ValueError, OverflowError):  # Also NumPy's word on shapes and axes.
                    if node.operator != "Sqrt":  # A root may yet be squared.
                        break
        if result not in values:
            raise NoPolynomial
        return values[result]

    def _value(self, node: Node, values: Mapping[Node, Polynomial]) -> Polynomial:
        if node.operator == "Constant":
            value = node.attributes["value"]
            self._largest = max(self._largest, value.size)
            self._spend(value.shape)
            return _constant(value)
        if squares := _squared_root(node):
            return values[squares]
        first = values[node.inputs[0]]
        match node.operator:
            case "Cast" if node.attributes["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE):
                return first
            case "Neg":
                return self._scaled(first, -1.0)
            case "Add":
                return self._sum(first, values[node.inputs[1]])
            case "Sub":
                return self._sum(first, self._scaled(values[node.inputs[1]], -1.0))
            case "Mul":
                return self._product(first, values[node.inputs[1]])
            case "Div":
                return self._product(first, self._power(values[node.inputs[1]], -1.0))
            case "Sqrt":
                return self._power(first, 0.5)
            case "Pow":
                exponent = _array(node.inputs[1])
                _require(exponent.ndim <= len(first.shape))
                return self._power(first, exponent.item())
            case "ReduceSum" | "ReduceSumSquare":
                (axis,) = _axes(node, len(first.shape))
                total = self._summed(first if node.operator == "ReduceSum" else self._power(first, 2), axis)
                return total if node.attributes["keepdims"] else _without(total, [axis])
            case "MatMul":
                return self._matrix_product(first, values[node.inputs[1]])
            case "Gemm":
                return self._gemm(*(values[each] for each in node.inputs), **node.attributes)
            case "Transpose":
                return _arranged(first, node.attributes["perm"] or range(len(first.shape))[::-1])
            case "Unsqueeze":
                return _with_new(first, _axes(node, len(first.shape), added=True))
            case "Squeeze":
                return _without(first, _axes(node, len(first.shape)))
            case "Reshape" if not node.attributes["allowzero"]:
                return _reshaped(first, _array(node.inputs[1]).ravel().tolist())
        raise NoPolynomial

    def _gemm(
        self, left: Polynomial, right: Polynomial, bias: Polynomial | None = None, **attributes: Any
    ) -> Polynomial:
        left = _arranged(left, (1, 0)) if attributes["transA"] else left
        right = _arranged(right, (1, 0)) if attributes["transB"] else right
        product = self._scaled(self._matrix_product(left, right), attributes["alpha"])
        return self._sum(product, self._scaled(bias, attributes["beta"])) if bias else product

    def _matrix_product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        _require(len(left.shape) == len(right.shape) == 2)
        _require(left.shape[1] == right.shape[0] or left.feature_axis == 1 or right.feature_axis == 0)
        cube = self._product(_with_new(left, [2]), _with_new(right, [0]))
        return _without(self._summed(cube, 1), [1])

    def _scaled(self, value: Polynomial, factor: float) -> Polynomial:
        return value if factor == 1 else self._product(value, _constant(np.array(factor)))

    def _sum(self, left: Polynomial, right: Polynomial) -> Polynomial:
        left, right, result = _aligned(left, right)
        return self._collected(result, [*left.terms.items(), *right.terms.items()])

    def _product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        left, right, result = _aligned(left, right)

        def products() -> Iterable[tuple[Term, Array]]:
            for one, first in left.terms.items():
                for other, second in right.terms.items():
                    term = Term(one.length + other.length, one.cell + other.cell, one.dot or other.dot)
                    _require(term.cell + one.dot + other.dot <= (1 if term.dot else 2))
                    yield term, self._broadcast(np.multiply, first, second)

        return self._collected(result, products())

    def _power(self, value: Polynomial, exponent: float) -> Polynomial:
        if exponent == 2:
            return self._product(value, value)
        ((term, coefficients),) = value.terms.items()
        _require(not (term.cell or term.dot) and float(term.length * exponent).is_integer())
        powers = self._broadcast(np.power, coefficients, np.array(float(exponent)))
        return self._collected(value, [(Term(int(term.length * exponent)), powers)])

    def _summed(self, value: Polynomial, axis: int) -> Polynomial:
        """Along the features, or any axis of a constant."""
        _require(axis == value.feature_axis or value.row_axis is None)
        size = value.shape[axis]
        # Only a sum of squares holds for any number of features.
        tells_width = size > 1 or [term.cell for term in value.terms] != [2]
        widths = value.widths | {size} if tells_width and value.row_axis is not None else value.widths
        terms = []
        for term, coefficients in value.terms.items():
            _require(not term.dot)
            if term.cell == 2:
                common = coefficients.take([0], axis + 1)
                _require(bool((coefficients == common).all()))
                terms.append((Term(term.length + 2), common))
            elif term.cell:
                along = self._broadcast(
                    np.multiply, coefficients, np.ones((size, *[1] * (len(value.shape) - axis - 1)))
                )
                terms.append((Term(term.length, dot=True), along.swapaxes(0, axis + 1)))
            else:
                repeats = size // coefficients.shape[axis + 1]
                terms.append((term, coefficients.sum(axis + 1, keepdims=True) * repeats))
        shape = (*value.shape[:axis], 1, *value.shape[axis + 1 :])
        return self._collected(Polynomial({}, shape, value.row_axis, None, widths), terms)

    def _collected(self, result: Polynomial, terms: Iterable[tuple[Term, Array]]) -> Polynomial:
        found: dict[Term, Array] = {}
        for term, coefficients in terms:
            _require(abs(term.length) <= _HIGHEST_POWER)
            found[term] = self._broadcast(np.add, found[term], coefficients) if term in found else coefficients
        return replace(result, terms={term: each for term, each in found.items() if each.any()})

    def _broadcast(self, operation: Callable[[Array, Array], Array], first: Array, second: Array) -> Array:
        self._spend(np.broadcast_shapes(first.shape, second.shape))
        result = operation(first, second)
        _require(bool(np.isfinite(result).all()))
        return result

    def _spend(self, shape: tuple[int, ...]) -> None:
        _require(0 < math.prod(shape) <= self._largest)
        self._spent += math.prod(shape)
        check_limit(self._spent, _MOST_CELLS, "intermediate values in its distances")


def _constant(value: NDArray[Any]) -> Polynomial:
    return Polynomial({CONSTANT: np.asarray(value, np.float64)[None]}, value.shape)


def _squared_root(node: Node) -> Node | None:
    """The sum of squares, if `node` squares its root."""
    if node.operator == "Pow":
        exponent = _array(node.inputs[1])
        squares = exponent.ndim <= 1 and exponent.tolist() in (2, [2])
    else:
        squares = node.operator == "Mul" and node.inputs[0] is node.inputs[1]
    inner = node.inputs[0].inputs[0] if squares and node.inputs[0].operator == "Sqrt" else None
    return inner if inner and inner.operator == "ReduceSumSquare" else None


def _holds_positions(node: Node) -> bool:
    return node.operator == "Constant" and node.attributes["value"].dtype.kind != "f"


def _array(node: Node) -> NDArray[Any]:
    _require(node.operator == "Constant" and node.attributes["value"].dtype.kind in "if")
    return node.attributes["value"]


def _axes(node: Node, rank: int, added: bool = False) -> list[int]:
    """From the input that newer opsets have, or the attribute of older ones."""
    axes = _array(node.inputs[1]).ravel().tolist() if len(node.inputs) > 1 else node.attributes["axes"]
    _require(bool(axes) and all(isinstance(each, int) for each in axes))
    return list(np.lib.array_utils.normalize_axis_tuple(axes, rank + len(axes) * added))


def _aligned(left: Polynomial, right: Polynomial) -> tuple[Polynomial, Polynomial, Polynomial]:
    """Both at the same rank, and the frame of a result that is computed cell by cell."""
    rank = max(len(left.shape), len(right.shape))
    left, right = (_with_new(each, range(rank - len(each.shape))) for each in (left, right))
    shape = np.broadcast_shapes(left.shape, right.shape)
    (row_axis,) = {left.row_axis, right.row_axis} - {None} or {None}
    (feature_axis,) = {left.feature_axis, right.feature_axis} - {None} or {None}
    _require(row_axis is None or (shape[row_axis] == 1 and row_axis != feature_axis))
    for each in (left, right):
        if feature_axis is not None and each.row_axis is not None and each.feature_axis is None:
            _require(each.shape[feature_axis] == 1)  # A score for each cluster is not one for each feature.
    return left, right, Polynomial({}, shape, row_axis, feature_axis, left.widths | right.widths)


def _arranged(value: Polynomial, sources: Sequence[int | None]) -> Polynomial:
    """With these of its axes, in this order. None is a new one. An axis that is left out must have the size 1."""
    sources = list(sources)
    kept = [axis for axis in sources if axis is not None]
    dropped = [axis for axis in range(len(value.shape)) if axis not in kept]
    _require(all(value.shape[axis] == 1 for axis in dropped) and all(axis >= 0 for axis in kept))

    def arranged(sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else sizes[axis] for axis in sources)

    order = [0, *(axis + 1 for axis in [*kept, *dropped])]
    terms = {
        term: each.transpose(order).reshape(len(each), *arranged(each.shape[1:])) for term, each in value.terms.items()
    }
    rows, features = (None if axis is None else sources.index(axis) for axis in (value.row_axis, value.feature_axis))
    return Polynomial(terms, arranged(value.shape), rows, features, value.widths)


def _with_new(value: Polynomial, axes: Sequence[int]) -> Polynomial:
    old = iter(range(len(value.shape)))
    return _arranged(value, [None if axis in axes else next(old) for axis in range(len(value.shape) + len(axes))])


def _without(value: Polynomial, axes: Sequence[int]) -> Polynomial:
    return _arranged(value, [axis for axis in range(len(value.shape)) if axis not in axes])


def _reshaped(value: Polynomial, sizes: list[int]) -> Polynomial:
    """Only a Reshape that adds or drops axes of the size 1."""
    marked = (value.row_axis, value.feature_axis)
    old = [axis for axis, size in enumerate(value.shape) if size > 1 or axis in marked]
    new = [axis for axis, size in enumerate(sizes) if size != 1]
    origins = dict(zip(new, old, strict=True))
    widths = set(value.widths)
    for axis, source in origins.items():
        size = sizes[axis]
        if size > 0 and source == value.feature_axis:
            widths.add(size)
        else:
            _require(size == -1 or (size, axis) == (0, source) or size == value.shape[source])
    _require(sizes.count(-1) <= 1)
    return replace(_arranged(value, [origins.get(axis) for axis in range(len(sizes))]), widths=frozenset(widths))


def _require(condition: bool) -> None:
    if not condition:
        raise NoPolynomial
