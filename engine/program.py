"""Turns expressions into instructions for the tile kernel, so that no model needs compiling."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from ..model import Input, TextInput, expressions as ex, taming_of
from .definition import Floats, lookup_table

AFFINE, INDICATOR, LOOKUP, CONSTANT, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(8)
SQUARE_ROOT, FLOOR, SINGLE, IF_LESS, IF_NOT_ABOVE, IF_EQUAL, TAMED = range(8, 15)

_ARITHMETIC = {"+": ADD, "-": SUBTRACT, "*": MULTIPLY, "/": DIVIDE}
_FUNCTIONS = {"sqrt": SQUARE_ROOT, "floor": FLOOR, "float32": SINGLE}
_COMPARISONS = {"<": IF_LESS, "<=": IF_NOT_ABOVE, "==": IF_EQUAL}

_Computed = ex.Constant | ex.Lookup | ex.FillMissing | ex.Arithmetic | ex.Function | ex.Choose


class Program(NamedTuple):
    """Works on numbered slots, each one value per row. Input i starts in slot i."""

    instructions: NDArray[np.int32]
    """Rows of: operation, result slot, four operand slots, and the start and count of its constants."""
    constants: Floats
    feature_slots: NDArray[np.int32]
    slot_count: int

    def changes_nothing(self, inputs: int) -> bool:
        """Whether the features are the inputs themselves."""
        return not len(self.instructions) and np.array_equal(self.feature_slots, np.arange(inputs))


class _Instruction(NamedTuple):
    operation: int
    operands: Sequence[ex.Expression]
    constants: Sequence[float] | Floats = ()


def identity_program(width: int) -> Program:
    """The program whose features are its inputs."""
    return Program(np.zeros((0, 8), np.int32), np.zeros(0), np.arange(width, dtype=np.int32), _padded(width))


def translate(inputs: Sequence[Input], features: Sequence[ex.Expression]) -> Program:
    steps = ex.ordered_steps(features)
    uses = Counter(operand for step in steps for operand in step.operands) + Counter(features)
    texts = {column.name: column for column in inputs if isinstance(column, TextInput)}

    # From the results backwards, so that a node absorbed by its only user gets no instruction.
    plan: dict[ex.Expression, _Instruction] = {}
    needed = Counter(features)
    for step in reversed(steps):
        if needed[step] and not isinstance(step, ex.Reference):
            plan[step] = _select(step, uses, texts)
            needed.update(plan[step].operands)

    slots: dict[ex.Expression, int] = {ex.Reference(column.name): slot for slot, column in enumerate(inputs)}
    slot_count, free = _padded(len(inputs)), []
    rows: list[list[int]] = []
    constants: list[float] = []
    for step, (operation, operands, values) in reversed(plan.items()):
        for operand in operands:
            needed[operand] -= 1
            if not needed[operand]:
                free.append(slots[operand])
        if not free:
            free.append(slot_count)
            slot_count += 1
        slots[step] = free.pop()
        operand_slots = [slots[operand] for operand in operands] + [0] * (4 - len(operands))
        rows.append([operation, slots[step], *operand_slots, len(constants), len(values)])
        constants.extend(values)
    feature_slots = np.array([slots[feature] for feature in features], np.int32)
    return Program(np.array(rows, np.int32).reshape(-1, 8), np.array(constants, np.float64), feature_slots, slot_count)


def _select(step: _Computed, uses: Counter[ex.Expression], texts: dict[str, TextInput]) -> _Instruction:
    match step:
        case ex.FillMissing(operand, value):
            return _Instruction(AFFINE, [operand], [value, 0.0, 1.0, 1.0])
        case ex.Constant(value):
            return _Instruction(CONSTANT, (), [value])
        case ex.Lookup(name, [(category, value)], otherwise, if_missing):
            return _Instruction(
                INDICATOR, [ex.Reference(name)], [texts[name].codes[category], value, otherwise, if_missing]
            )
        case ex.Lookup(name):
            return _Instruction(LOOKUP, [ex.Reference(name)], lookup_table(texts[name], step))
        case ex.Arithmetic(symbol):
            return _affine(step, uses) or _Instruction(_ARITHMETIC[symbol], step.operands)
        case ex.Function(name):
            return _Instruction(_FUNCTIONS[name], step.operands)
        case ex.Choose(_, comparison):
            return _Instruction(_COMPARISONS[comparison], step.operands)
    assert_never(step)


def _affine(step: ex.Expression, uses: Counter[ex.Expression]) -> _Instruction | None:
    """As much as matches of `(tamed(fill(x)) - shift) / divisor * factor`. Plain IEEE rules suffice for these."""
    node, constants = step, {"*": 1.0, "/": 1.0, "-": 0.0, "+": 0.0}
    for symbols in ("*", "/", "+-"):
        match node:
            case ex.Arithmetic(symbol, left, ex.Constant(value)) if (
                symbol in symbols and math.isfinite(value) and value != 0 and (node is step or uses[node] == 1)
            ):
                node, constants[symbol] = left, value
    fill = ex.MISSING
    taming, node = taming_of(node) or (None, node)
    if isinstance(node, ex.FillMissing) and (taming or uses[node] == 1):
        node, fill = node.operand, node.value
    shift = constants["-"] - constants["+"]
    numbers = [fill, shift, constants["/"], constants["*"], *(taming or ())]
    return None if node is step else _Instruction(TAMED if taming else AFFINE, [node], numbers)


def _padded(width: int) -> int:
    # Rows are loaded eight columns at a time.
    return -(-width // 8) * 8
