"""The action's `input`, and the model's columns behind it."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

from ....model import InvalidModelError, UnsupportedModelError, element_name, positional_names
from ....model.expressions import INVALID, MISSING, Expression, Reference, call, choose, fill_missing, lookup
from ..interface import Feed, Path, ValueType
from .avro import Json, Schema, Types, shown
from .budget import Budget
from .conditions import Flag
from .values import Opaque, Symbolic, Text, Value

_VALUE_TYPES: Mapping[str, ValueType] = {**{each: each for each in get_args(ValueType)}, "enum": "string"}
_POSITIONAL_NAME = re.compile(r"x[0-9]+")


@dataclass(frozen=True)
class _Scalar:
    schema: Schema
    nullable: bool

    def feed(self, path: Path, columns: tuple[str, ...]) -> Feed:
        return Feed(path, columns, _VALUE_TYPES.get(self.schema["type"], "double"), nullable=self.nullable)

    def value(self, column: str) -> Value:
        kind = self.schema["type"]
        if kind not in _VALUE_TYPES:
            return Opaque(f"the input {shown(column)} of type {kind}, which is not supported")
        if kind in ("string", "enum"):
            return Text(column, required=not self.nullable, symbols=self.schema["symbols"] if kind == "enum" else None)
        if_missing = MISSING if self.nullable else INVALID
        if kind == "boolean":
            return Flag(lookup(column, {"true": 1.0, "false": 0.0}, INVALID, if_missing))
        number: Expression = Reference(column)
        if kind == "float":
            number = call("float32", number)
        elif kind != "double":
            number = choose(call("floor", number), "==", number, number, INVALID)
        return fill_missing(number, if_missing)


@dataclass
class InputArray(Symbolic):
    """Avro gives an array no length, so this one takes its length from the way in which it is used."""

    path: Path
    item: _Scalar
    budget: Budget
    prefix: str = ""
    length: int = 0
    closed: bool = False
    vector: str | None = None
    """The column that it is, if kferry wrote it. Its length is then stated."""
    description = "the input array"

    def at(self, position: int) -> Value:
        if position < 0 or (self.closed and position >= self.length):
            raise InvalidModelError(f"the input array has no item {position}")
        self.budget.spend(3 + max(position - self.length, 0))
        self.length = max(self.length, position + 1)
        return self.item.value(self.column(position))

    def column(self, position: int) -> str:
        return f"{self.prefix}{position}" if self.vector is None else element_name(self.vector, position)

    def items(self, length: int | None) -> list[Value]:
        """All items, taking there to be `length` of them unless that is settled."""
        if not self.closed:
            if length is None:
                raise UnsupportedModelError("cannot tell the length of the input array from the cells")
            self.length, self.closed = max(length, self.length), True
        return [self.at(position) for position in range(self.length)]


@dataclass
class InputMap(Symbolic):
    """Its columns are the keys that the action asks for."""

    path: Path
    item: _Scalar
    keys: dict[str, None] = field(default_factory=dict)
    description = "the input map"

    def at(self, key: str) -> Value:
        self.keys[key] = None
        return self.item.value(".".join((*self.path, key)))


class InputLayout:
    def __init__(self, schema: Json, types: Types, budget: Budget) -> None:
        self._types, self._budget = types, budget
        self._parts: list[Feed | InputArray | InputMap] = []
        top = types.resolve(schema)
        self._is_ours = (top.get("namespace"), top.get("name")) == ("kferry", "Input")
        self.value = self._build(schema, (), positional_names(1)[0])

        arrays = [part for part in self._parts if isinstance(part, InputArray)]
        clash = any(_POSITIONAL_NAME.fullmatch(part.columns[0]) for part in self._parts if isinstance(part, Feed))
        for array in arrays:
            array.prefix = "x" if len(arrays) == 1 and not clash else ".".join(array.path) + "_"

    @property
    def vectors(self) -> dict[str, int]:
        return {each.vector: each.length for each in self._parts if isinstance(each, InputArray) and each.vector}

    def feeds(self, used: Container[str]) -> tuple[Feed, ...]:
        """Another producer's field is a column only if it is in `used`: a table need not bring the others."""
        feeds = []
        for part in self._parts:
            if isinstance(part, InputArray):
                columns = tuple(map(part.column, range(part.length)))
                feeds.append(replace(part.item.feed(part.path, columns), vector=True))
            elif isinstance(part, InputMap):
                feeds += [part.item.feed((*part.path, key), (".".join((*part.path, key)),)) for key in part.keys]
            else:
                feeds.append(part if self._is_ours or part.columns[0] in used else replace(part, columns=()))
        return tuple(feeds)

    def _build(self, schema: Json, path: Path, column: str, length: Json = None) -> Value:
        self._budget.spend(len(path))
        scalar = self._scalar(schema)
        schema = scalar.schema
        if schema["type"] == "record":
            self._budget.reach(schema, len(schema["fields"]))
            paths = [(*path, each["name"]) for each in schema["fields"]]
            return {
                inner[-1]: self._build(each["type"], inner, self._column(each, inner), each.get("length"))
                for each, inner in zip(schema["fields"], paths, strict=True)
            }
        if schema["type"] == "array":
            self._parts.append(array := InputArray(path, self._scalar(schema["items"]), self._budget))
            if self._is_ours and type(length) is int and length > 0:
                self._budget.spend(length)
                array.vector, array.length, array.closed = column, length, True
        elif schema["type"] == "map":
            self._parts.append(InputMap(path, self._scalar(schema["values"])))
        else:
            self._parts.append(scalar.feed(path, (column,)))
            return self._budget.count(scalar.value(column))
        return self._parts[-1]

    def _column(self, field: Json, path: Path) -> str:
        """In kferry's own record, `doc` is the column's name before it was made legal for Avro."""
        return field["doc"] if self._is_ours and isinstance(field.get("doc"), str) else ".".join(path)

    def _scalar(self, schema: Json) -> _Scalar:
        schema = self._types.resolve(schema)
        if schema["type"] != "union":
            return _Scalar(schema, nullable=False)
        others = [member for member in schema["members"] if member["type"] != "null"]
        nullable = len(others) < len(schema["members"])
        if len(others) == 1 and others[0]["type"] in _VALUE_TYPES:
            return _Scalar(others[0], nullable)
        return _Scalar(schema, nullable)
