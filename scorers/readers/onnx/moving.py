"""Operators that move cells about. None of them may mix one row with another."""

import math
from dataclasses import replace

import numpy as np

from ....model import UnsupportedModelError
from .cells import Cell, Coded, number
from .tensors import Tensor, Work


def concat(work: Work, *parts: Tensor, axis: int) -> Tensor:
    first = parts[0]
    if any((part.kind, part.row_axis) != (first.kind, first.row_axis) for part in parts):
        raise UnsupportedModelError("it joins values of different types, or constants with rows")
    work.spend(cells=sum(part.cells.size for part in parts))
    if axis == first.row_axis == 0 and all(part.cells.size == 1 for part in parts):
        return replace(first, cells=np.concatenate([part.cells for part in parts]), form="end to end")
    return replace(first, cells=np.concatenate([part.cells for part in parts], first.axis(axis)))


def reshape(work: Work, data: Tensor, shape: Tensor, allowzero: int) -> Tensor:
    sizes = shape.indices().ravel().tolist()
    work.spend(cells=data.cells.size)
    if data.row_axis is None:
        return replace(data, cells=data.cells.reshape(sizes))
    row_axis = 0 if sizes[0] == data.row_axis == allowzero == 0 else sizes.index(-1) if -1 in sizes else None
    if row_axis is None:
        raise UnsupportedModelError("it fixes the number of rows")
    sizes[row_axis] = 1
    before_rows = data.cells.size if data.form == "end to end" else math.prod(data.cells.shape[: data.row_axis])
    if min(sizes) < 1 or (math.prod(sizes[:row_axis]), math.prod(sizes)) != (before_rows, data.cells.size):
        raise UnsupportedModelError("it works across rows")
    return Tensor(data.cells.reshape(sizes), data.kind, row_axis)


def squeeze(_: Work, data: Tensor, given: Tensor | None = None, *, axes: list[int] | None) -> Tensor:
    dropped = [data.axis(each) for each in _stated_axes(given, axes)]
    row_axis = None if data.row_axis is None else data.row_axis - sum(each < data.row_axis for each in dropped)
    return Tensor(data.cells.squeeze(tuple(dropped)), data.kind, row_axis)


def unsqueeze(_: Work, data: Tensor, given: Tensor | None = None, *, axes: list[int] | None) -> Tensor:
    added = _stated_axes(given, axes)
    cells = np.expand_dims(data.cells, added)
    old = np.delete(np.arange(cells.ndim), added)
    return Tensor(cells, data.kind, None if data.row_axis is None else int(old[data.row_axis]))


def _stated_axes(given: Tensor | None, axes: list[int] | None) -> list[int]:
    """From the input that newer opsets have, or the attribute of older ones."""
    if not (stated := given.indices().ravel().tolist() if given else axes):
        raise UnsupportedModelError("it must name its axes")
    return stated


def transpose(_: Work, data: Tensor, perm: list[int] | None) -> Tensor:
    order = perm or list(range(data.cells.ndim))[::-1]
    row_axis = None if data.row_axis is None else order.index(data.row_axis)
    return Tensor(data.cells.transpose(order), data.kind, row_axis)


def gather(work: Work, data: Tensor, positions: Tensor, axis: int) -> Tensor:
    axis, row_axis = data.axis(axis), data.row_axis
    if positions.row_axis is not None and row_axis is None and data.cells.ndim == 1:
        return work.apply(lambda cell: _look_up(data, cell), data.kind, positions)
    indices = positions.indices()
    work.spend(cells=data.cells.size // data.cells.shape[axis] * indices.size)
    if row_axis is not None and row_axis > axis:
        row_axis += indices.ndim - 1
    return Tensor(np.asarray(data.cells.take(indices, axis), dtype=data.cells.dtype), data.kind, row_axis)


def array_feature_extractor(work: Work, data: Tensor, positions: Tensor) -> Tensor:
    return gather(work, data, replace(positions, cells=positions.cells.ravel()), axis=-1)


def split(
    work: Work,
    data: Tensor,
    lengths: Tensor | None = None,
    *,
    axis: int,
    split: list[int] | None,
    num_outputs: int | None,
    part: tuple[int, int],
) -> Tensor:
    (position, parts), axis = part, data.axis(axis)
    work.spend(cells=parts)
    sizes = lengths.indices().ravel() if lengths else np.array(split or [-(-data.cells.shape[axis] // parts)] * parts)
    if len(sizes) != parts or num_outputs not in (None, parts) or sizes.min() < 0:
        raise ValueError("its lengths do not match its outputs")
    start = sizes[:position].sum()
    return replace(data, cells=data.cells[(*[slice(None)] * axis, slice(start, start + sizes[position]))])


def shape(_: Work, data: Tensor, start: int, end: int | None) -> Tensor:
    if list(range(data.cells.ndim))[start:end] != [data.row_axis]:
        raise UnsupportedModelError("it may only count the rows")
    return Tensor(np.ones(1, dtype=np.int64), "long", 0, "row count")


def expand(work: Work, data: Tensor, count: Tensor) -> Tensor:
    if count.form != "row count" or data.row_axis is not None:
        raise UnsupportedModelError("it may only repeat a constant for each row")
    return work.apply(lambda value, _: number(value), data.kind, data, count)


def _look_up(table: Tensor, position: Cell) -> Cell:
    if not isinstance(position, Coded):
        raise UnsupportedModelError("its positions must be constants, or the codes of a text input")
    if not isinstance(position.otherwise, int):
        raise ValueError("its positions are not whole numbers")
    return position.map(lambda at: table.cells.item(int(at)))
