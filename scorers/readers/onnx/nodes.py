"""A graph as linked nodes, and patterns to recognize parts of it."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....model import InvalidModelError, UnsupportedModelError
from .operators import OPERATORS


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value. An optional input that is left out is not among `inputs` if it is last, and is `ABSENT` otherwise.

    Beside ONNX's operators there are `Input`, and the inputs of bodies: a Loop's `Iteration` and `Condition`, and
    a Scan's `State(start)` and `Element(sequence)`. Bodies are linked in, as `Scan(state, next state)`,
    `Loop(trips, first condition, iteration, next condition, result)` and `If(condition, then, otherwise)`.
    """

    operator: str
    name: str
    inputs: tuple["Node", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"the {self.operator} node {self.name!r}"

    def constant(self, what: str, kinds: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
        """The node's value, which must be a constant of one of NumPy's dtype `kinds`. None is any length above 0."""
        if self.operator != "Constant":
            raise UnsupportedModelError(f"expected a constant for {what}, found {self}")
        value = self.attributes["value"]
        fits = value.ndim == len(shape) and all(
            want in (None, got) for want, got in zip(shape, value.shape, strict=True)
        )
        if not (fits and value.size and value.dtype.kind in kinds):
            raise InvalidModelError(f"{self.name!r} cannot hold {what}: it is {value.dtype} of shape {value.shape}")
        return value


ABSENT = Node("Absent", "")

Pattern = str | float | list[int] | NDArray[Any] | tuple[Any, ...]
"""A variable; a constant (a list is int64); or (operator, *input patterns), perhaps followed by its attributes."""

Found = dict[str, Node]


def match(pattern: Pattern, node: Node, **known: Node) -> Found | None:
    """The node for each variable, if `node` fits. A variable that is repeated or `known` stands for one node."""
    return known if _fits(pattern, node, known) else None


def expect(pattern: Pattern, node: Node, what: str, **known: Node) -> Found:
    found = match(pattern, node, **known)
    if found is None:
        raise unexpected(node, what)
    return found


def unexpected(node: Node, what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"{node} does not compute {what} in a form that kferry reads")


def ancestry(results: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The nodes behind `results`, each after its inputs. The walk does not go past those in `stop`."""
    ordered: dict[Node, None] = {}
    pending = [(node, False) for node in results]
    while pending:
        node, inputs_done = pending.pop()
        if inputs_done or node in stop:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            pending.extend((each, False) for each in node.inputs)
    return list(ordered)


def _fits(pattern: Pattern, node: Node, found: Found) -> bool:
    if isinstance(pattern, str):
        return found.setdefault(pattern, node) is node
    if not isinstance(pattern, tuple):
        wanted = np.array(pattern, dtype=np.int64 if isinstance(pattern, list) else None)
        value = node.attributes["value"] if node.operator == "Constant" else None
        return value is not None and value.dtype == wanted.dtype and np.array_equal(value, wanted, equal_nan=True)
    operator, *inputs = pattern
    attributes = inputs.pop() if inputs and isinstance(inputs[-1], dict) else {}
    defaults = OPERATORS[operator].defaults if operator in OPERATORS else {}
    return (
        (node.operator, len(node.inputs)) == (operator, len(inputs))
        and _are_same(node.attributes, {**defaults, **attributes})
        and all(_fits(each, given, found) for each, given in zip(inputs, node.inputs, strict=True))
    )


def _are_same(found: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """NaN counts as equal to itself."""
    pairs = ((value, wanted[name]) for name, value in found.items())
    return found.keys() == wanted.keys() and all(
        one == other or (one != one and other != other) for one, other in pairs
    )
