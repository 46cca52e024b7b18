"""Distances for a model with long vectors, in PostgreSQL, whose query must stay small.

The features are one array. What is done to every element is written once, with the constants in arrays beside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ...model import Model, expressions as ex
from ...model.formulas import unit_length
from ...model.graph import divides_by_length
from .arithmetic import Arithmetic
from .distances import Distances
from .features import Features
from .inputs import Inputs
from .values import LARGEST, Range, Value, built

_NEUTRAL = {"+": 0.0, "-": 0.0, "*": 1.0, "/": 1.0}


class Vector(NamedTuple):
    """A vector column whose elements differ only in their constants."""

    column: str
    markers: tuple[float, ...]
    """The numbers that stand for a gap."""
    fills: list[float]
    operations: list[tuple[ex.Operator, list[float]]]


class Layout(NamedTuple):
    parts: list[Vector | ex.Expression]
    """The features in order, before any division by their length."""
    is_cosine: bool


def layout_of(model: Model) -> Layout | None:
    """None unless each vector's elements are features in their own order, as they are without PCA."""
    if not model.vectors or not model.has_plain_measure or model.may_miss_features:
        return None
    if any(each.weight != 1 for each in model.features):
        return None
    values = [each.expression for each in model.features]
    numerators = [each.operands[0] for each in values if divides_by_length(each)]
    is_cosine = bool(numerators) and unit_length(numerators) == values
    values = numerators if is_cosine else values
    elements = list(map(_element, values))
    names = [each.name if each else None for each in elements]
    vectors: dict[int, Vector] = {}
    for column, span in model.vectors.items():
        wanted = list(model.input_names[span])
        start = names.index(wanted[0]) if wanted[0] in names else len(names)
        place = slice(start, start + len(wanted))
        if names[place] != wanted or not (vector := _vector(column, list(filter(None, elements[place])))):
            return None
        vectors[start] = vector
    parts, place = [], 0
    while place < len(values):
        parts.append(vectors.get(place, values[place]))
        place += len(vectors[place].fills) if place in vectors else 1
    return Layout(parts, is_cosine)


class VectorDistances(Distances):
    def __init__(self, model: Model, math: Arithmetic, features: Features, inputs: Inputs, layout: Layout) -> None:
        super().__init__(model, math, features, inputs.checks)
        arrays = []
        for part in layout.parts:
            if isinstance(part, Vector):
                arrays.append(self._prepared(part, inputs))
            else:
                value = features.value(part)
                arrays.append(built(f"ARRAY[{value.text}]", value, range=value.range))
        found = reduce(Range.__or__, (each.range for each in arrays))
        joined = built(" || ".join(each.text for each in arrays), *arrays, range=found)
        array = math.named(joined) if len(arrays) > 1 else arrays[0]
        array = self._unit_length(array) if layout.is_cosine else array
        reach = min(self._reach(place) for place in range(len(model.features)))
        if array.range.size > reach:
            array = self._each(lambda math, x: math.limited(x, reach), array)
        self._features = array
        self._checks.append(built(f"array_position({array}, NULL) IS NULL", array))  # A sum would skip a NULL.

    def _smallest(self) -> tuple[Value, Value]:
        math, arrays, centers = self.math, self.sql.arrays, self.model.centers
        assert arrays
        gap = math.plain("-", Value("x", self._features.range), Value("y", Range.of(*centers.ravel().tolist())))
        term = self._measured(self.model.features[0], gap)
        pairs = f"unnest({self._features}, c) WITH ORDINALITY AS pairs (x, y, place)"
        total = built(f"(SELECT sum({term.text} ORDER BY place) FROM {pairs})", self._features)
        return self._least_of(arrays, math.named(self._for_each_center(arrays, total, centers), "totals"))

    def _prepared(self, vector: Vector, inputs: Inputs) -> Value:
        def prepare(math: Arithmetic, raw: Value, fill: Value, *constants: Value) -> Value:
            value = built(f"CASE WHEN {self.sql.is_gap.format(raw)} THEN {fill} {self.sql.read_number.format(raw)} END")
            for marker in vector.markers:
                value = math.shared(value)
                value = built(f"CASE WHEN {value} = {math.number(marker)} THEN {fill} ELSE {value} END", value)
            for (symbol, _), constant in zip(vector.operations, constants, strict=True):
                if symbol in "+-":
                    value = math.add(symbol, value, constant)
                else:
                    value = math.multiply(value, constant) if symbol == "*" else math.divide(value, constant)
            return value

        # The fills give a NULL vector its elements.
        constants = (self._constants(each) for _, each in vector.operations)
        return self._each(prepare, inputs.arrays[vector.column], self._array(vector.fills), *constants)

    def _unit_length(self, array: Value) -> Value:
        """In the order of `squared_length`."""
        math, count = self.math, len(self.model.features)
        share = LARGEST / (count + 1)
        terms = self._each(lambda math, x: math.square(x, share), array)
        while half := count // 2:
            halves = (replace(terms, text=f"{terms}[{start + 1}:{start + half}]") for start in (0, half))
            sums = self._each(lambda math, x, y: math.plain("+", x, y), *halves)
            terms = math.named(built(f"{sums} || {terms}[{count}]", sums, terms)) if count % 2 else sums
            count -= half
        length = math.nonzero(math.function("sqrt", built(f"{terms}[1]", terms, range=Range(0.0, LARGEST))))
        length = math.named(length, "length")
        outer = Value(length.text, replace(length.range, low=length.range.grain))
        return self._each(lambda math, x: math.divide(x, outer, known=Range(-2.0, 2.0)), array, reads=[length])

    def _each(self, write: Callable[..., Value], *arrays: Value, reads: Sequence[Value] = ()) -> Value:
        """A column with the result of `write` for each position in `arrays`. A constant stands for itself."""
        math = Arithmetic(self.sql, stem="e")
        names = {place: f"x{place + 1}" for place, each in enumerate(arrays) if each.constant is None}
        result = write(math, *(Value(names[n], each.range) if n in names else each for n, each in enumerate(arrays)))
        listed = ", ".join(arrays[place].text for place in names)
        source = f"unnest({listed}) WITH ORDINALITY AS elements ({', '.join(names.values())}, place)"
        for number, step in enumerate(math.steps(result.reads) if result.reads else (), 1):
            made = ", ".join(f"{each.value.text} AS {each.name}" for each in step if each.step == number)
            source = f"(SELECT *, {made}\n      FROM {source} OFFSET 0) AS elements"
        text = f"ARRAY(SELECT {result.text}\n      FROM {source} ORDER BY place)"
        return self.math.named(built(text, *arrays, *reads, range=result.range))

    def _constants(self, numbers: Sequence[float]) -> Value:
        return self.math.number(numbers[0]) if len(set(numbers)) == 1 else self._array(numbers)

    def _array(self, numbers: Sequence[float]) -> Value:
        texts = ("NULL" if each == ex.INVALID else repr(each) for each in numbers)
        return Value(f"ARRAY[{', '.join(texts)}]::float8[]", Range.of(*numbers))


class _Element(NamedTuple):
    name: str
    markers: tuple[float, ...]
    fill: float
    operations: list[tuple[ex.Operator, float]]


def _element(step: ex.Expression) -> _Element | None:
    """If `step` is an input with its gaps filled, and then arithmetic with constants."""
    operations, markers = [], []
    while isinstance(step, ex.Arithmetic) and isinstance(step.right, ex.Constant) and abs(step.right.value) < LARGEST:
        operations.insert(0, (step.operator, step.right.value))
        step = step.left
    if not isinstance(step, ex.FillMissing):
        return None
    fill, step = step.value, step.operand
    while isinstance(step, ex.Choose) and isinstance(marker := step.right, ex.Constant):
        if abs(marker.value) > LARGEST or step != ex.choose(step.left, "==", marker, ex.MISSING, step.left):
            return None
        markers.append(marker.value)
        step = step.left
    return _Element(step.column, tuple(markers), fill, operations) if isinstance(step, ex.Reference) else None


def _vector(column: str, elements: Sequence[_Element]) -> Vector | None:
    symbols: list[ex.Operator] = [symbol for symbol, _ in max((each.operations for each in elements), key=len)]
    operations: list[tuple[ex.Operator, list[float]]] = [(symbol, []) for symbol in symbols]
    for element in elements:
        left = list(element.operations)
        for symbol, constants in operations:  # An expression leaves out an operation that changes nothing.
            constants.append(left.pop(0)[1] if left and left[0][0] == symbol else _NEUTRAL[symbol])
        if left or element.markers != elements[0].markers:
            return None
    return Vector(column, elements[0].markers, [each.fill for each in elements], operations)
