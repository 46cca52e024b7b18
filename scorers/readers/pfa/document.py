"""Parses a PFA file, and checks everything that lies outside its action."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from ....model import METADATA_KEY, InvalidModelError, UnsupportedModelError
from ....model.limits import MAX_NESTING, check_json_size
from .avro import Json, Types, shown

TOO_DEEP = f"the document is nested too deeply. The limit is {MAX_NESTING} levels of JSON values or function calls"

_FIELDS = {
    **dict.fromkeys(("input", "output", "action", "begin", "end", "zero", "merge"), object),
    **dict.fromkeys(("fcns", "cells", "pools", "metadata", "options"), dict),
    **dict.fromkeys(("name", "method", "doc"), str),
    **dict.fromkeys(("randseed", "version"), int),
}
_STATEFUL_FIELDS = ("begin", "end", "pools", "zero", "merge")
_CELL_FIELDS = {"type", "init", "shared", "rollback", "source"}
_TIMEOUTS = {"timeout", "timeout.begin", "timeout.action", "timeout.end"}
_OTHER_MODELS = {
    "model.tree.": "a decision tree or forest",
    "model.reg.": "a regression model",
    "model.neural.": "a neural network",
    "model.naive.": "a naive Bayes model",
    "model.svm.": "a support vector machine",
    "model.neighbor.": "a nearest-neighbor model",
    "model.cluster.closestN": "a nearest-neighbor model",
}


@dataclass(frozen=True)
class Document:
    types: Types
    input: Json
    action: Json
    functions: dict[str, Json]
    cells: dict[str, Any]
    """Decoded values."""
    metadata: str | None
    """The note that kferry left."""
    producer: str


def parse(data: bytes) -> Document:
    root = _parse_json(data)
    metadata = root["metadata"].get(METADATA_KEY) if isinstance(root.get("metadata"), dict) else None
    if not isinstance(metadata, str | None):
        raise InvalidModelError("the kferry metadata is damaged: it is not text")
    producer = "kferry" if metadata else "Titus" if "PrettyPFA" in str(root.get("@")) else "unknown"

    types = Types()
    for each, namespace in _objects(root):
        each.pop("@", None)  # A locator mark, which says where the source text was.
        types.define(each, namespace)
        _refuse_other_model(each)
    _check_fields(root)
    cells = {name: _cell(name, cell, types) for name, cell in root.get("cells", {}).items()}
    return Document(types, root["input"], root["action"], root.get("fcns", {}), cells, metadata, producer)


def _parse_json(data: bytes) -> dict[str, Json]:
    check_json_size(data)
    try:
        root = msgspec.json.decode(data.decode("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidModelError(f"the file is not whole, valid JSON in UTF-8: {error}") from None
    for name in ("input", "output", "action"):
        if not isinstance(root, dict) or name not in root:
            raise InvalidModelError(f"this JSON is not a PFA document: it has no {name!r}")
    return root


def _objects(root: Json) -> Iterator[tuple[dict[str, Json], str]]:
    """Every JSON object, with the Avro namespace in force there."""
    pending = [(root, "", 1)]
    while pending:
        value, namespace, depth = pending.pop()
        if depth > MAX_NESTING:
            raise InvalidModelError(TOO_DEEP)
        if isinstance(value, dict):
            namespace = Types.namespace_of(value, namespace)
            yield value, namespace
            value = value.values()
        pending += [(each, namespace, depth + 1) for each in value if type(each) in (dict, list)]


def _refuse_other_model(form: dict[str, Json]) -> None:
    name = next(iter(form), "")
    if name.startswith("model.") and isinstance(form[name], list):
        for prefix, kind in _OTHER_MODELS.items():
            if name.startswith(prefix):
                raise UnsupportedModelError(f"this is {kind} (it calls {shown(name)}), not a clustering model")


def _check_fields(root: dict[str, Json]) -> None:
    for name, value in root.items():
        if name not in _FIELDS:
            raise InvalidModelError(f"{shown(name)} is not a top-level field of PFA")
        if not isinstance(value, _FIELDS[name]):
            raise InvalidModelError(f"the top-level field {name!r} cannot be {shown(value)}")
    if root.get("method", "map") != "map":
        raise UnsupportedModelError(f"the method {shown(root['method'])} is not supported, only 'map'")
    for name in _STATEFUL_FIELDS:
        if root.get(name) not in (None, [], {}):
            raise UnsupportedModelError(f"{name!r} is not supported: a score must depend on its row alone")
    for name in root.get("options", {}):
        if name not in _TIMEOUTS:
            raise UnsupportedModelError(f"the option {shown(name)} is not supported")


def _cell(name: str, cell: Json, types: Types) -> Any:
    if not isinstance(cell, dict) or not {"type", "init"} <= cell.keys() <= _CELL_FIELDS:
        raise InvalidModelError(f"the cell {shown(name)} needs 'type' and 'init', and only PFA's own fields")
    if cell.get("source", "embedded") != "embedded":
        raise UnsupportedModelError(
            f"the cell {shown(name)} has the external source {shown(cell['source'])}, which kferry never opens. "
            "Embed its value in the file"
        )
    try:
        return types.decode(cell["type"], cell["init"])
    except InvalidModelError as error:
        raise InvalidModelError(f"in the cell {shown(name)}: {error}") from None
