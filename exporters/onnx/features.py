"""Writes a model's steps as vector operations. Every value has shape (steps, rows), so a step is contiguous."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ...model import Model, TextInput, expressions as ex
from .graph import DOUBLE, Graph, Operand
from .plan import Recipe, lookup_entries

_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "sqrt": "Sqrt",
    "floor": "Floor",
    "ln": "Log",
    "exp": "Exp",
    "pow": "Pow",
}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", "==": "Equal"}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "/": 1}


def text_codes(column: TextInput) -> dict[str, int]:
    """The code of missing text and of each known spelling. Unseen text takes the next code."""
    return {text: code for code, text in enumerate(("", *column.vocabulary))}


class _Vector(NamedTuple):
    name: str
    width: int
    nan_is_invalid: bool


class Features:
    """Knows where each step's values are. `numbers` says which inputs each value holds, and `codes` holds all text."""

    def __init__(self, graph: Graph, model: Model, numbers: Mapping[str, Sequence[str]], codes: str | None) -> None:
        self._graph = graph
        self._places: dict[Hashable, tuple[_Vector, int]] = {}
        self._fetched: dict[tuple[tuple[Hashable, ...], bool], str] = {}
        self._codes = {each.name: text_codes(each) for each in model.inputs if isinstance(each, TextInput)}
        for name, inputs in numbers.items():
            self._place([ex.Reference(each) for each in inputs], _Vector(name, len(inputs), False))
        if codes:
            self._place(list(self._codes), _Vector(codes, len(self._codes), False))
        self.row_count = graph.add("Shape", next(iter(numbers), codes or ""), start=1, end=2)

    def write(self, recipe: Recipe, steps: Sequence[Any]) -> None:
        graph, width = self._graph, len(steps)
        match recipe.kind:
            case "constant":
                name = graph.add("Expand", _column([step.value for step in steps]), self.row_count)
            case "fill":
                value = self.fetch([step.operand for step in steps])
                name = graph.add("Where", graph.add("IsNaN", value), _column([step.value for step in steps]), value)
            case "table":
                name = self._table(steps)
            case "indicator" | "cases":
                name = self._cases(recipe, steps)
            case _:
                name, width = self._operation(recipe, steps)
        self._place(steps, _Vector(name, width, not recipe.may_be_missing))

    def fetch(self, steps: Sequence[Hashable], strict: bool = False) -> str:
        """The values of steps, or the codes of text columns. With `strict`, only infinity means invalid."""
        key = (tuple(steps), strict)
        if key not in self._fetched:
            self._fetched[key] = self._assemble([self._places[step] for step in steps], strict)
        return self._fetched[key]

    def _place(self, members: Sequence[Hashable], vector: _Vector) -> None:
        self._places.update((member, (vector, position)) for position, member in enumerate(members))

    def _assemble(self, places: list[tuple[_Vector, int]], strict: bool) -> str:
        wanted: dict[_Vector, list[int]] = {}
        for vector, position in places:
            wanted.setdefault(vector, []).append(position)
        parts = []
        for vector, positions in wanted.items():
            part = self._take(vector.name, vector.width, positions)
            parts.append(self._graph.nan_to_infinity(part) if strict and vector.nan_is_invalid else part)
        if len(parts) == 1:
            return parts[0]
        joined = [(vector, position) for vector, positions in wanted.items() for position in positions]
        index = {place: position for position, place in enumerate(joined)}
        return self._take(self._graph.add("Concat", *parts, axis=0), len(joined), [index[place] for place in places])

    def _take(self, name: str, width: int, positions: list[int]) -> str:
        return name if positions == list(range(width)) else self._graph.add("Gather", name, positions)

    def _broadcast(self, steps: Sequence[Hashable], strict: bool = False) -> str:
        """As `fetch`, but a step that all share, such as a row's length, is not repeated."""
        return self.fetch(steps[:1] if len(set(steps)) == 1 else steps, strict)

    def _operation(self, recipe: Recipe, steps: Sequence[ex.Expression]) -> tuple[str, int]:
        graph, width = self._graph, len(steps)
        columns: list[tuple[Any, ...]] = list(zip(*(step.operands for step in steps), strict=True))
        operands: list[Operand] = []
        for position, column in enumerate(columns):
            if position in recipe.inline:
                operands.append(constant := _operand([each.value for each in column], _NEUTRAL.get(recipe.kind)))
                width = max(width, constant.size)
            else:
                operands.append(self._broadcast(column, strict=recipe.may_be_missing))

        result = self._unguarded(recipe.kind, operands)
        if recipe.missing_guards:
            if recipe.kind not in _COMPARISONS:
                result = graph.nan_to_infinity(result)
            missing = self._any("IsNaN", [operands[at] for at in recipe.missing_guards])
            result = graph.add("Where", missing, np.nan, result)
        if recipe.invalid_guards:
            invalid = self._any("IsInf", [self._broadcast(columns[at], strict=True) for at in recipe.invalid_guards])
            result = graph.add("Where", invalid, np.inf, result)
        return result, width

    def _unguarded(self, kind: str, operands: Sequence[Operand]) -> str:
        add = self._graph.add
        if kind in _COMPARISONS:
            return add("Where", add(_COMPARISONS[kind], *operands[:2]), *operands[2:])
        if kind == "float32":
            return add("Cast", add("Cast", *operands, to=TensorProto.FLOAT), to=DOUBLE)
        if kind == "log1p":
            return _log1p(add, operands[0])
        return add(_OPERATORS[kind], *operands)

    def _any(self, test: str, values: Sequence[Operand]) -> str:
        add = self._graph.add
        return reduce(lambda first, second: add("Or", first, second), [add(test, value) for value in values])

    def _cases(self, recipe: Recipe, steps: Sequence[ex.Lookup]) -> str:
        add = self._graph.add
        codes = self._broadcast([step.column for step in steps])
        result = _column([step.otherwise for step in steps])
        for entries in zip(*map(lookup_entries, steps), strict=True):
            keys = [self._codes[step.column][text] for step, (text, _) in zip(steps, entries, strict=True)]
            found = add("Equal", codes, _column(keys, np.int64))
            if recipe.kind == "indicator":
                return add("Cast", found, to=DOUBLE)
            result = add("Where", found, _column([value for _, value in entries]), result)
        assert isinstance(result, str)
        return result

    def _table(self, steps: Sequence[ex.Lookup]) -> str:
        tables = []
        for step in steps:
            entries = dict(lookup_entries(step))
            tables.append([*(entries.get(text, step.otherwise) for text in self._codes[step.column]), step.otherwise])
        starts = _column([0, *accumulate(map(len, tables[:-1]))], np.int64)
        slots = self._graph.add("Add", self._broadcast([step.column for step in steps]), starts)
        return self._graph.add("Gather", np.concatenate(tables), slots)


def _log1p(add: Callable[..., str], value: Operand) -> str:
    """ONNX has no log1p. The quotient undoes the rounding of 1 + value."""
    whole = add("Add", value, 1.0)
    corrected = add("Mul", add("Log", whole), add("Div", value, add("Sub", whole, 1.0)))
    return add("Where", add("Equal", whole, 1.0), value, corrected)


def _column(values: Sequence[float], dtype: type = np.float64) -> NDArray[Any]:
    return np.array(values, dtype=dtype)[:, None]


@np.errstate(over="ignore")
def _operand(values: list[float], neutral: int | None) -> NDArray[np.float64]:
    """One constant per step, or a scalar if all are the same and that is safe.

    onnxruntime deletes an operation whose one-element constant is neutral once rounded to float32, and turns
    (1 / x) * y into y / x. It leaves longer constants alone, so a lone step of that kind is computed twice.
    """
    if len(set(values)) > 1:
        return _column(values)
    return _column(values[:1] * max(2, len(values))) if np.float32(values[0]) == neutral else np.array(values[0])
