"""Writes a Model as a PFA 0.8.1 document in JSON."""

import json
from typing import NamedTuple

import numpy as np

from ...model import METADATA_KEY, Model, TextInput, column_spans, dump_metadata, output_name
from ...model.limits import check_json_size
from ..numbers import number_texts
from ..reading_cost import check_pfa_steps
from .distances import distance_cells, feature_type, root, total_statements
from .features import READ_NUMBER, feature_code, is_valid
from .syntax import (
    NULLABLE_DOUBLE,
    NULLABLE_STRING,
    Json,
    array_cell,
    array_of,
    avro_names,
    function,
    if_else,
    let,
    record,
)

__all__ = ["avro_names", "to_pfa"]

_INVALID_VALUE = {"error": "bad row: a value is invalid for this model", "code": -1}
_NO_DISTANCE = {"error": "bad row: no center is at a finite distance", "code": -2}


def to_pfa(model: Model) -> bytes:
    """The whole file. It is ASCII, so it reads the same whatever encoding an engine assumes."""
    input_fields, checks, fields = [], [], {}
    for (column, span), name in zip(column_spans(model.inputs).items(), avro_names(model.column_names), strict=True):
        if column in model.vectors:
            # Avro gives an array no length, so the field states it for readers, and the action holds rows to it.
            elements = model.input_names[span]
            input_fields.append(
                {"name": name, "type": array_of(NULLABLE_DOUBLE), "doc": column, "length": len(elements)}
            )
            checks.append(_length_check(name, len(elements)))
            fields |= {element: f"{name}.{position}" for position, element in enumerate(elements)}
        else:
            is_text = isinstance(model.inputs[span.start], TextInput)
            input_fields.append({"name": name, "type": NULLABLE_STRING if is_text else NULLABLE_DOUBLE, "doc": column})
            fields[column] = name
    outputs, label_cells = _outputs(model)
    steps, features = feature_code(model, fields)
    kind = feature_type(model)
    checked = if_else(is_valid("feature", model.may_miss_features), "feature", _INVALID_VALUE)
    result = {"type": "kferry.Output", "new": {name: value for name, (_, value) in outputs.items()}}
    document = {
        "name": "kferry",
        "doc": "Gives the nearest cluster. The doc of each input field is the name of its column.",
        "method": "map",
        "input": record("Input", input_fields),
        "output": record("Output", [{"name": name, "type": type} for name, (type, _) in outputs.items()]),
        "action": [
            *checks,
            *steps,
            let("features", {"a.map": [{"type": array_of(kind), "new": features}, {"fcn": "u.checked"}]}),
            *total_statements(model),
            let("nearest", {"a.argmin": ["totals"]}),
            let("smallest", {"attr": "totals", "path": ["nearest"]}),
            if_else({"impute.isnum": ["smallest"]}, result, _NO_DISTANCE),
        ],
        "fcns": {"readNumber": READ_NUMBER, "checked": function({"feature": kind}, kind, checked)},
        "cells": distance_cells(model) | label_cells,
        "metadata": {METADATA_KEY: dump_metadata(model)},
    }
    content = _lay_out(document, levels=2).encode("ascii") + b"\n"
    check_json_size(content)
    check_pfa_steps(model, objects=content.count(b"{"))
    return content


def _length_check(field: str, length: int) -> Json:
    error = {"error": f"bad row: {field} must have length {length}", "code": -3}
    return {"if": {"!=": [{"a.len": [f"input.{field}"]}, length]}, "then": error}


def _outputs(model: Model) -> tuple[dict[str, tuple[str, Json]], dict[str, Json]]:
    """The type and value of each field of the output record, and the cells that they read."""
    cells = {}
    outputs = {"cluster": ("int", "nearest"), "distance": ("double", root(model, "smallest"))}
    if model.ids != tuple(range(model.k)):
        kind = "string" if isinstance(model.ids[0], str) else "long"
        cells["ids"] = array_cell(kind, model.ids)
        outputs["cluster"] = (kind, {"cell": "ids", "path": ["nearest"]})
    if model.names is not None:
        cells["names"] = array_cell("string", model.names)
        outputs["cluster_name"] = ("string", {"cell": "names", "path": ["nearest"]})
    return {output_name(role, model.column_names): output for role, output in outputs.items()}, cells


def _lay_out(value: Json, levels: int, indent: str = "") -> str:
    """JSON with a line for each member of the outer `levels`: one statement, function or cell to a line."""
    if levels == 0 or not isinstance(value, dict | list):
        return _on_one_line(value)
    inner = indent + "  "
    if isinstance(value, dict):
        brackets = "{}"
        lines = [f"{inner}{json.dumps(key)}: {_lay_out(each, levels - 1, inner)}" for key, each in value.items()]
    else:
        brackets = "[]"
        lines = [inner + _lay_out(each, levels - 1, inner) for each in value]
    return brackets[0] + "\n" + ",\n".join(lines) + "\n" + indent + brackets[1]


def _on_one_line(value: Json) -> str:
    """As `json.dumps` gives it, but quicker for the cell that holds the centers."""
    if isinstance(value, np.ndarray):
        return "[" + ", ".join(f"[{', '.join(number_texts(row))}]" for row in value) + "]"
    if isinstance(value, dict) and isinstance(value.get("init"), np.ndarray):
        return "{" + ", ".join(f"{json.dumps(key)}: {_on_one_line(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, allow_nan=False)
