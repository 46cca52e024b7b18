"""Collects the nodes and constants of an ONNX graph, under names that give way to the user's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ...model import output_name

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING

Operand = str | float | Sequence[int] | NDArray[Any]
"""The name of a value, or a constant: a double, a list of int64, or an array."""


class Port(NamedTuple):
    """An input or output of a graph."""

    name: str
    element_type: int
    shape: Sequence[int | str | None] | None = None

    def info(self) -> ValueInfoProto:
        return helper.make_tensor_value_info(*self)


class Graph:
    """One builder serves a graph and its nested bodies. All constants go to the outermost graph."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._serial = count()
        self._scopes: list[list[NodeProto]] = [[]]
        self._constants: list[TensorProto] = []
        self._shared: dict[tuple[object, ...], str] = {}

    def name(self, hint: str) -> str:
        name = output_name(hint if hint not in self._taken else f"{hint}_{next(self._serial)}", self._taken)
        self._taken.add(name)
        return name

    def constant(self, hint: str, value: NDArray[Any]) -> str:
        name = self.name(hint)
        self._constants.append(numpy_helper.from_array(value, name))
        return name

    def add(self, operator: str, *operands: Operand, output: str | None = None, **attributes: Any) -> str:
        output = output or self.name(operator.lower())
        self._append(operator, operands, [output], **attributes)
        return output

    def add_loop(self, trips: str, body: GraphProto) -> list[str]:
        outputs = [self.name("blocks") for _ in body.output[1:]]
        self._append("Loop", [trips, np.array(True)], outputs, body=body)
        return outputs

    def scan(
        self, start: str, sequences: Mapping[str, str], step: Callable[[str, Mapping[str, str]], str], rank: int = 2
    ) -> str:
        """Fold `step` over the first axis of the sequences."""
        self.begin_body()
        state, item = self.name("so_far"), {role: self.name(role) for role in sequences}
        result = step(state, item)
        # Older onnxruntime releases need the rank of a body's output.
        inputs = [Port(name, DOUBLE) for name in (state, *item.values())]
        body = self.end("one_feature", inputs, [Port(result, DOUBLE, [None] * rank)])
        return self.add("Scan", start, *sequences.values(), body=body, num_scan_inputs=len(sequences))

    def nan_to_infinity(self, value: str) -> str:
        return self.add("Where", self.add("IsNaN", value), np.inf, value)

    def begin_body(self) -> None:
        """Nodes now go to a nested graph, until `end`."""
        self._scopes.append([])

    def end(self, title: str, inputs: Iterable[Port], outputs: Iterable[Port]) -> GraphProto:
        """Finish the innermost graph."""
        nodes = self._scopes.pop()
        ports = [port.info() for port in inputs], [port.info() for port in outputs]
        return helper.make_graph(nodes, title, *ports, initializer=[] if self._scopes else self._constants)

    def _append(self, operator: str, operands: Sequence[Operand], outputs: list[str], **attributes: Any) -> None:
        # onnxruntime 1.18 to 1.21 names a fused node after one that it replaces, so unnamed nodes end up clashing.
        inputs = [self._named(operand) for operand in operands]
        self._scopes[-1].append(helper.make_node(operator, inputs, outputs, name=outputs[0], **attributes))

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, dtype=np.int64 if isinstance(operand, list) else None)
        key = (value.dtype, value.shape, value.tobytes())
        if key not in self._shared:
            self._shared[key] = self.constant("constant", value)
        return self._shared[key]
