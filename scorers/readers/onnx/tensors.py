"""Symbolic tensors, and the budget that building them draws on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ....model import UnsupportedModelError
from ....model.expressions import Lookup
from ....model.limits import MAX_EXPRESSION_NODES, check_limit
from ..interface import ValueType
from .cells import AnyOf, Cell, Coded

FRACTIONAL: tuple[ValueType, ...] = ("double", "float")
WHOLE: tuple[ValueType, ...] = ("long", "int")
MAX_CELLS = 4 * MAX_EXPRESSION_NODES
"""Entries of all intermediate tensors, for one row. Moving an entry costs far less than computing it."""

_KINDS: dict[int, ValueType] = {
    TensorProto.DOUBLE: "double",
    TensorProto.FLOAT: "float",
    TensorProto.INT64: "long",
    TensorProto.INT32: "int",
    TensorProto.BOOL: "boolean",
    TensorProto.STRING: "string",
}


def kind_of(element_type: int, what: str) -> ValueType:
    if element_type not in _KINDS:
        known = element_type in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(element_type) if known else element_type
        raise UnsupportedModelError(f"{what} has the element type {name}, which is not supported")
    return _KINDS[element_type]


@dataclass(frozen=True, eq=False)
class Tensor:
    """A constant, or what a value holds for any one row. `cells` then has length 1 along `row_axis`."""

    cells: NDArray[Any]
    kind: ValueType
    row_axis: int | None = None
    form: Literal["plain", "row count", "end to end"] = "plain"
    """The others are the result of Shape, and columns that were joined along the rows."""

    def axis(self, axis: int) -> int:
        """A position from the front, for an axis that may be cut or joined without mixing rows."""
        axis = np.lib.array_utils.normalize_axis_index(axis, self.cells.ndim)
        if axis == self.row_axis:
            raise UnsupportedModelError("it works across rows")
        return axis

    def indices(self) -> NDArray[np.int64]:
        if self.row_axis is not None or self.kind not in WHOLE:
            raise UnsupportedModelError("it needs constant whole numbers for its axes, shape or positions")
        return self.cells.astype(np.int64)


@dataclass
class Work:
    """Counts what a graph expands to. A `rehearsal` only counts, so a graph past the limits is refused at once."""

    rehearsal: bool
    nodes: int = 0
    cells: int = 0
    categories: dict[str, dict[str, None]] = field(default_factory=dict)
    """The texts that the graph tells apart in each input, in order."""

    def spend(self, nodes: int = 0, cells: int = 0) -> None:
        self.nodes += nodes
        self.cells += cells
        check_limit(self.nodes, MAX_EXPRESSION_NODES, "expression nodes and lookup entries")
        check_limit(self.cells, MAX_CELLS, "intermediate values for a row")

    def build(self, shape: tuple[int, ...], cells: Callable[[], Iterable[Cell]], cost: int = 1) -> NDArray[Any]:
        """An array of new cells, each of about `cost` expression nodes."""
        size = math.prod(shape)
        self.spend(size * cost, size)
        if self.rehearsal:
            return np.empty(shape, dtype=object)
        return np.fromiter(map(self._counted, cells()), dtype=object, count=size).reshape(shape)

    def apply(self, function: Callable[..., Cell], kind: ValueType, *operands: Tensor, cost: int = 1) -> Tensor:
        """`function` of each cell of the operands, broadcast together."""
        shape = np.broadcast_shapes(*(each.cells.shape for each in operands))
        row_axes = {each.row_axis + len(shape) - each.cells.ndim for each in operands if each.row_axis is not None}
        if not row_axes:
            raise UnsupportedModelError("all its inputs are constants")
        row_axis = row_axes.pop()
        if row_axes or shape[row_axis] != 1:
            raise UnsupportedModelError("it treats rows differently by their position")

        def cells() -> Iterable[Cell]:
            return map(function, *(np.broadcast_to(each.cells, shape).ravel().tolist() for each in operands))

        return Tensor(self.build(shape, cells, cost), kind, row_axis)

    def _counted(self, cell: Cell) -> Cell:
        if isinstance(cell, Lookup):
            self.spend(nodes=len(cell.table))
        elif isinstance(cell, Coded):
            self.spend(len(cell.table) if isinstance(cell.otherwise, float) else 0, len(cell.table))
        elif isinstance(cell, AnyOf):
            self.spend(nodes=3 * (len(cell.values) - 1))
        return cell
