"""The standard operators that compute, as expressions in float64 whatever the file's precision."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ....model import UnsupportedModelError, expressions as ex
from ....model.formulas import absolute, maximum, minimum, squared_length, total
from ..interface import ValueType
from .cells import AnyOf, Cell, Coded, Comparison, Scalar, number, select
from .tensors import FRACTIONAL, WHOLE, Tensor, Work, kind_of


def compared(cell: Cell, kind: ValueType) -> ex.Expression:
    """The number that a comparison sees. 0.7 equals the float32 constant 0.7 only once it is rounded too."""
    value = number(cell)
    return ex.call("float32", value) if kind == "float" and not isinstance(value, ex.Constant) else value


def arithmetic(symbol: ex.Operator, work: Work, left: Tensor, right: Tensor) -> Tensor:
    kind = _common_kind(left, right)
    if kind not in FRACTIONAL and (symbol == "/" or kind not in WHOLE):
        raise UnsupportedModelError(f"it has {kind} operands")

    def compute(first: Cell, second: Cell) -> Cell:
        if symbol == "+" and kind in WHOLE and isinstance(first, Coded) and isinstance(second, int):
            return first.map(lambda code: code + second)
        return ex.arithmetic(symbol, number(first), number(second))

    return work.apply(compute, kind, left, right)


def function(name: ex.FunctionName, work: Work, *operands: Tensor) -> Tensor:
    first = operands[0]
    if first.kind not in FRACTIONAL:
        raise UnsupportedModelError(f"it has {first.kind} operands")
    if name == "sqrt" and first.row_axis is None:  # A PCA's whitening.
        work.spend(cells=first.cells.size)
        return Tensor(np.asarray(np.sqrt(first.cells.astype(np.float64))), first.kind)
    return work.apply(lambda *cells: ex.call(name, *map(number, cells)), first.kind, *operands)


def negative(work: Work, data: Tensor) -> Tensor:
    return work.apply(lambda cell: number(cell) * -1.0, data.kind, data)


def magnitude(work: Work, data: Tensor) -> Tensor:
    return work.apply(lambda cell: absolute(number(cell)), data.kind, data, cost=2)


def clip(work: Work, data: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    def limited(pick: Callable[..., ex.Expression], cell: Cell, limit: Cell) -> Cell:
        return cell if limit in (np.inf, -np.inf) else pick(number(cell), number(limit))

    for pick, limit in ((maximum, low), (minimum, high)):
        if limit:
            data = work.apply(partial(limited, pick), _common_kind(data, limit), data, limit)
    return data


def compare(symbol: ex.Comparison, work: Work, left: Tensor, right: Tensor) -> Tensor:
    kind = _common_kind(left, right)

    def compute(first: Cell, second: Cell) -> Cell:
        if symbol == "==" and kind not in FRACTIONAL and isinstance(first, Coded) and isinstance(second, Scalar):
            return first.equals(second)
        return Comparison(compared(first, kind), symbol, compared(second, kind))

    return work.apply(compute, "boolean", left, right, cost=int(kind == "float"))


def compare_reversed(symbol: ex.Comparison, work: Work, left: Tensor, right: Tensor) -> Tensor:
    return compare(symbol, work, right, left)


def is_nan(work: Work, data: Tensor) -> Tensor:
    return work.apply(lambda cell: AnyOf("IsNaN", frozenset([number(cell)])), "boolean", data, cost=0)


def is_inf(work: Work, data: Tensor, detect_negative: int, detect_positive: int) -> Tensor:
    if not (detect_negative and detect_positive):
        raise UnsupportedModelError("detect_negative=0 and detect_positive=0 are not supported")
    return work.apply(lambda cell: AnyOf("IsInf", frozenset([number(cell)])), "boolean", data, cost=0)


def logical_or(work: Work, left: Tensor, right: Tensor) -> Tensor:
    def either(first: Cell, second: Cell) -> AnyOf:
        if isinstance(first, AnyOf) and isinstance(second, AnyOf) and first.test == second.test:
            return AnyOf(first.test, first.values | second.values)
        raise UnsupportedModelError("only two results of IsNaN, or two of IsInf, can be joined")

    return work.apply(either, "boolean", left, right, cost=0)


def where(work: Work, condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    if condition.kind != "boolean":
        raise ValueError(f"its condition is {condition.kind}")
    return work.apply(select, _common_kind(then, otherwise), condition, then, otherwise)


def cast(work: Work, data: Tensor, to: int, saturate: int) -> Tensor:
    """`saturate` concerns only 8-bit floats, which are refused."""
    return converted(work, data, kind_of(to, "its result"))


def cast_like(work: Work, data: Tensor, example: Tensor, saturate: int) -> Tensor:
    return converted(work, data, example.kind)


def converted(work: Work, data: Tensor, target: ValueType) -> Tensor:
    source = data.kind
    if source == target:
        return data
    if "string" in (source, target):
        raise UnsupportedModelError(f"it casts {source} to {target}")

    def convert(cell: Cell) -> Cell:
        if isinstance(cell, Coded) and source not in FRACTIONAL:
            return cell.map(float if target in FRACTIONAL else int if target in WHOLE else bool)
        value = number(cell)
        if target == "boolean":
            raise UnsupportedModelError(f"it casts {source} to {target}")
        if source in FRACTIONAL and target in WHOLE:
            return ex.choose(value, "<", 0.0, ex.call("floor", value * -1.0) * -1.0, ex.call("floor", value))
        return ex.call("float32", value) if (source, target) == ("double", "float") else value

    return work.apply(convert, target, data, cost=5 if target in WHOLE else 1)


def reduce(
    combine: Callable[[list[ex.Expression]], ex.Expression],
    work: Work,
    data: Tensor,
    given: Tensor | None = None,
    *,
    axes: list[int] | None,
    keepdims: int,
    noop_with_empty_axes: int,
) -> Tensor:
    """`noop_with_empty_axes` has no effect, since one axis is required."""
    axes = given.indices().ravel().tolist() if given else axes
    if not axes or len(axes) > 1 or data.row_axis is None:
        raise UnsupportedModelError("it must reduce one axis of a row's values")
    axis = data.axis(axes[0])
    lines = np.moveaxis(data.cells, axis, -1)
    cells = work.build(
        lines.shape[:-1],
        lambda: (combine([number(cell) for cell in line]) for line in lines.reshape(-1, lines.shape[-1])),
        cost=2 * lines.shape[-1],
    )
    if keepdims:
        return Tensor(np.expand_dims(cells, axis), data.kind, data.row_axis)
    return Tensor(cells, data.kind, data.row_axis - (axis < data.row_axis))


reduce_sum = partial(reduce, total)
reduce_sum_square = partial(reduce, squared_length)


def matmul(work: Work, data: Tensor, matrix: Tensor) -> Tensor:
    if (data.cells.ndim, data.row_axis, matrix.cells.ndim, matrix.row_axis) != (2, 0, 2, None):
        raise UnsupportedModelError("it must multiply rows by a constant matrix")
    if data.cells.size != len(matrix.cells):
        raise ValueError(f"it has {data.cells.size} values for a matrix of {len(matrix.cells)} rows")

    def product(weights: np.ndarray) -> ex.Expression:
        return total(number(cell) * number(each) for cell, each in zip(data.cells[0], weights.tolist(), strict=True))

    cells = work.build((1, matrix.cells.shape[1]), lambda: map(product, matrix.cells.T), cost=2 * data.cells.size)
    return Tensor(cells, _common_kind(data, matrix), 0)


def _common_kind(first: Tensor, second: Tensor) -> ValueType:
    if first.kind != second.kind:
        raise ValueError(f"it mixes {first.kind} and {second.kind}")
    return first.kind
