"""Kernels that bring a few rows into a column-major tile and derive their features there.

A tile has shape (slots, ROWS), so rows lie across vector lanes and each keeps its own order of operations.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import program as op, vectors as v
from .compiling import inner
from .definition import Floats
from .program import Program

ROWS = 64
_PREFETCH_BYTES = 4096


class ColumnAddresses(NamedTuple):
    """Where input columns lie in memory. One compiled signature then serves every layout."""

    columns: NDArray[np.int64]
    """Rows of: offset from `base`, stride in bytes, and item size (8 for float64, 4 for float32)."""
    base: int
    rows: int
    row_major: bool
    """Whether the columns are adjacent, with one stride and item size."""


@inner
def load_tile(source: ColumnAddresses, start: int, count: int, tile: Floats) -> None:
    columns = source.columns
    if source.row_major and count == ROWS:
        address, stride = source.base + columns[0, 0] + start * columns[0, 1], columns[0, 1]
        if columns[0, 2] == 8:
            _load_rows(address, stride, len(columns), np.float64, 8, tile)
        else:
            _load_rows(address, stride, len(columns), np.float32, 4, tile)
        return
    for slot in range(len(columns)):
        address, stride = source.base + columns[slot, 0] + start * columns[slot, 1], columns[slot, 1]
        if columns[slot, 2] == 8:
            _load_column(address, stride, count, np.float64, 8, tile, slot)
        else:
            _load_column(address, stride, count, np.float32, 4, tile, slot)


@inner
def _load_column(address: int, stride: int, count: int, dtype: Any, size: int, tile: Floats, slot: int) -> None:
    if stride == size and count == ROWS:
        v.store(tile, (slot, 0), v.convert(v.load_address(address, dtype, ROWS), np.float64))
        for ahead in range(2 * ROWS * size, 3 * ROWS * size, 64):
            v.prefetch(address + ahead)
    else:
        for row in range(count):
            tile[slot, row] = v.lane(v.load_address(address + row * stride, dtype, 1), 0)


@inner
def _load_rows(address: int, stride: int, width: int, dtype: Any, size: int, tile: Floats) -> None:
    ahead = max(_PREFETCH_BYTES, 8 * stride)
    for row in range(0, ROWS, 8):
        for slot in range(0, width, 8):
            at, count = address + row * stride + slot * size, width - slot
            for line in range(8):
                v.prefetch(at + line * stride + ahead)
            rows = (
                v.load_first(at, dtype, count),
                v.load_first(at + stride, dtype, count),
                v.load_first(at + 2 * stride, dtype, count),
                v.load_first(at + 3 * stride, dtype, count),
                v.load_first(at + 4 * stride, dtype, count),
                v.load_first(at + 5 * stride, dtype, count),
                v.load_first(at + 6 * stride, dtype, count),
                v.load_first(at + 7 * stride, dtype, count),
            )
            columns = v.transpose(rows)
            for column in range(8):
                v.store(tile, (slot + column, row), v.convert(columns[column], np.float64))


@inner
def run_program(program: Program, tile: Floats) -> None:
    instructions, constants = program.instructions, program.constants
    for index in range(len(instructions)):
        operation, result, operand = instructions[index, 0], instructions[index, 1], instructions[index, 2]
        at = instructions[index, 6]
        if operation == op.AFFINE or operation == op.TAMED:
            value = v.load(tile, (operand, 0), ROWS)
            value = v.where(value != value, constants[at], value)
            if operation == op.TAMED:
                value = _tamed(value, constants[at + 4], constants[at + 5], int(constants[at + 6]))
            value = value - constants[at + 1]
            if constants[at + 2] != 1:
                value = value / constants[at + 2]
            v.store(tile, (result, 0), value * constants[at + 3])
        elif operation == op.INDICATOR:
            code = v.load(tile, (operand, 0), ROWS)
            value = v.where(code == constants[at], constants[at + 1], v.splat(constants[at + 2], ROWS))
            v.store(tile, (result, 0), v.where(code != code, constants[at + 3], value))
        elif operation == op.CONSTANT:
            v.store(tile, (result, 0), v.splat(constants[at], ROWS))
        elif operation == op.LOOKUP:
            for row in range(ROWS):
                entry = tile[operand, row] + 2  # The range test catches NaN, and stale rows in a short tile.
                tile[result, row] = constants[at + (int(entry) if 0 <= entry < instructions[index, 7] else 0)]
        else:
            for row in range(0, ROWS, 8):
                v.store(tile, (result, row), _general(instructions, index, tile, row))


@inner
def _tamed(value: Any, low: float, high: float, roots: int) -> Any:
    capped = v.smaller(v.splat(high, ROWS), v.larger(v.splat(low, ROWS), value))  # In this order, NaN passes.
    value = v.where(v.absolute(value) == math.inf, math.inf, capped)
    if roots:
        value = value - low
        for _ in range(roots):
            value = v.square_root(value)
    return value


@inner
def _general(instructions: NDArray[np.int32], index: int, tile: Floats, row: int) -> Any:
    operation = instructions[index, 0]
    left = v.load(tile, (instructions[index, 2], row), 8)
    right = left if op.SQUARE_ROOT <= operation <= op.SINGLE else v.load(tile, (instructions[index, 3], row), 8)
    if operation >= op.IF_LESS:
        if operation == op.IF_LESS:
            holds = left < right
        else:
            holds = left == right if operation == op.IF_EQUAL else left <= right
        then = v.load(tile, (instructions[index, 4], row), 8)
        value = v.where(holds, then, v.load(tile, (instructions[index, 5], row), 8))
    else:
        if operation == op.ADD:
            value = left + right
        elif operation == op.SUBTRACT:
            value = left - right
        elif operation == op.MULTIPLY:
            value = left * right
        elif operation == op.DIVIDE:
            value = left / right
        elif operation == op.SQUARE_ROOT:
            value = v.square_root(left)
        elif operation == op.FLOOR:
            value = v.floor(left)
        else:
            value = v.convert(v.convert(left, np.float32), np.float64)
        value = v.where(value != value, math.inf, value)
    value = v.where((left != left) | (right != right), math.nan, value)
    return v.where((v.absolute(left) == math.inf) | (v.absolute(right) == math.inf), math.inf, value)


@inner
def copy_row(tile: Floats, slots: NDArray[np.int32], row: int, features: Floats) -> None:
    for feature in range(len(slots)):
        value = tile[slots[feature], row]
        features[feature] = math.inf if value == -math.inf else value
