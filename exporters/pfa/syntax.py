"""Short ways to write PFA's types and special forms as JSON values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

Json = Any

# "null" comes last because Titus would otherwise take the text "null" for a missing value.
NULLABLE_DOUBLE = ["double", "null"]
NULLABLE_STRING = ["string", "null"]

_ILLEGAL_IN_NAME = re.compile(r"^(?=[0-9])|[^A-Za-z0-9_]")


def avro_names(names: Sequence[str]) -> list[str]:
    """A distinct legal name for each name. One that is legal already is kept."""
    taken = {name for name in names if not _ILLEGAL_IN_NAME.search(name)}
    copies: dict[str, int] = {}
    result = []
    for name in names:
        legal = stem = _ILLEGAL_IN_NAME.sub("_", name)
        while legal != name and legal in taken:
            copies[stem] = copies.get(stem, 1) + 1
            legal = f"{stem}_{copies[stem]}"
        taken.add(legal)
        result.append(legal)
    return result


def array_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def record(name: str, fields: Sequence[Json]) -> Json:
    return {"type": "record", "name": name, "namespace": "kferry", "fields": fields}


def array_cell(items: Json, values: Json) -> Json:
    return {"type": array_of(items), "init": values}


def function(parameters: Mapping[str, Json], returns: Json, body: Json) -> Json:
    return {"params": [{name: kind} for name, kind in parameters.items()], "ret": returns, "do": body}


def let(name: str, value: Json) -> Json:
    return {"let": {name: value}}


def if_else(condition: Json, then: Json, otherwise: Json) -> Json:
    return {"if": condition, "then": then, "else": otherwise}


def if_not_null(bindings: Mapping[str, Json], then: Json, otherwise: Json) -> Json:
    return {"ifnotnull": bindings, "then": then, "else": otherwise}
