"""What another platform sends to each model file and gets back, with lines that run the file there."""

import shlex
from dataclasses import dataclass

import numpy as np

from ...engine import BAD_ROW, Engine
from ...exporters import avro_names
from ...model import UNSEEN, Model, TextInput, output_name
from ..figure_texts import counted, shortened
from ..measuring import CategoryStates
from ..summary import Summary

_WIDTH = 88

_PMML = """\
from pypmml import Model  # pip install pypmml (needs Java)

model = Model.load({path!r})
row = {row}
result = model.predict(row)  # Pass dicts: pypmml rounds a DataFrame's values.
print(result[{cluster!r}], result[{distance!r}])"""

_PFA = """\
import inspect, json, numpy

numpy.float_, inspect.getargspec = numpy.float64, inspect.getfullargspec  # For titus2
from titus.genpy import PFAEngine  # pip install titus2

with open({path!r}) as file:
    (engine,) = PFAEngine.fromJson(json.load(file))
row = {row}
result = engine.action(row)
print(result[{cluster!r}], result[{distance!r}])"""

_ONNX = """\
import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'
import numpy as np
import onnxruntime  # pip install onnxruntime

session = onnxruntime.InferenceSession({path!r})
row = {row}
feed = {feed}
cluster, distance = session.run([{cluster!r}, {distance!r}], feed)
print(cluster[0], distance[0])"""
_COLUMN_FEED = """{
    name: np.array([[value]], dtype=object if isinstance(value, str) else np.float64)
    for name, value in row.items()
}"""
_MATRIX_FEED = "{'X': np.array([list(row.values())], dtype=np.float64)}"


@dataclass(frozen=True)
class HandoffFile:
    format: str
    path: str
    runtime: str
    convert: str | None
    """The command that makes the file, if training did not."""
    inputs: list[tuple[str, str]]
    outputs: list[tuple[str, str]]
    missing: str
    code: str


@dataclass(frozen=True)
class Accepted:
    """What a text column takes."""

    categories: list[str]
    aliases: list[tuple[str, str]]
    otherwise: str
    """What becomes of any other text."""


def accepted_texts(model: Model) -> dict[str, Accepted]:
    return {column.name: _accepted(column) for column in model.inputs if isinstance(column, TextInput)}


def _accepted(column: TextInput) -> Accepted:
    rules = column.rules
    otherwise = {
        "as_is": "is scored as none of these",
        "as_missing": "counts as missing",
        "as_value": f"counts as {shortened(rules.invalid_replacement or '')!r}",
        "return_invalid": "is refused",
    }[rules.invalid if rules.closed else "as_is"]
    categories = [state.label for state in CategoryStates.of(column).states if state.kind == "category"]
    return Accepted(categories, list(column.aliases), otherwise)


def handoff(model: Model, summary: Summary, converted_from: str | None) -> list[HandoffFile]:
    row = _example_row(model, summary)
    cluster, distance, name = (output_name(role, model.input_names) for role in ("cluster", "distance", "cluster_name"))
    outputs = [(cluster, "the id of the nearest cluster"), (distance, "the distance to its center, not squared")]
    outputs += [(name, "the cluster's name")] * (model.names is not None)
    types = ["string" if isinstance(column, TextInput) else "double" for column in model.inputs]
    matrix = model.layout != "columns" and "string" not in types
    fields, expected = avro_names(model.input_names), _expected(model, row)

    def described(
        format: str, runtime: str, template: str, keys: list[str], inputs: list[tuple[str, str]], missing: str
    ) -> HandoffFile:
        path = f"{'converted/' * bool(converted_from)}model.{format.lower()}"
        code = template.format(
            path=path,
            row=_literal(dict(zip(keys, row, strict=True))),
            feed=_MATRIX_FEED if matrix else _COLUMN_FEED,
            cluster=cluster,
            distance=distance,
        )
        convert = converted_from and f"kferry convert {shlex.quote(converted_from)} --out {path}"
        return HandoffFile(format, path, runtime, convert, inputs, outputs, missing, code + expected)

    names = list(model.input_names)
    tensors = [(name, f"{kind} [N, 1]") for name, kind in zip(names, types, strict=True)]
    if matrix:
        tensors = [("X", f"double [N, {len(names)}]: the {counted(len(names), 'column')} in the model's order")]
    records = [(field, f"{kind} or null") for field, kind in zip(fields, types, strict=True)]
    return [
        described("PMML", "pypmml", _PMML, names, list(zip(names, types, strict=True)), "absent, null or empty text"),
        described("PFA", "titus2", _PFA, fields, records, "null"),
        described("ONNX", "onnxruntime", _ONNX, names, tensors, "NaN or empty text"),
    ]


def _example_row(model: Model, summary: Summary) -> list[float | str]:
    """A made-up row, typical of the largest cluster."""
    largest = max(summary.clusters, key=lambda each: each.weight)
    numbers = {name: float(f"{center or 0.0:.6g}") for name, center in largest.center.items()}
    return [numbers[name] if name in numbers else largest.commonest(name) or "" for name in model.input_names]


def _expected(model: Model, row: list[float | str]) -> str:
    """A comment with what the lines print."""
    codes = [
        column.codes.get(str(value), UNSEEN if value else np.nan) if isinstance(column, TextInput) else float(value)
        for column, value in zip(model.inputs, row, strict=True)
    ]
    position, distance = Engine(model).assign_one(codes)
    return "" if position == BAD_ROW else f"  # {model.ids[position]!r} {distance!r}"


def _literal(row: dict[str, float | str]) -> str:
    lines = [""]
    for key, value in row.items():
        entry = f" {key!r}: {value!r},"
        if lines[-1] and len(lines[-1] + entry) > _WIDTH:
            lines.append("")
        lines[-1] += entry
    return "{\n" + "".join(f"   {line}\n" for line in lines) + "}"
