"""What another platform sends to each model file and gets back, with lines that run the file there."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...engine import BAD_ROW, Engine
from ...exporters import DIALECTS, avro_names, score_names, table_columns
from ...model import UNSEEN, Model, TextInput, for_shell, option, output_name
from ..figure_texts import counted, shortened
from ..measuring import CategoryStates
from ..summary import Summary

_WIDTH = 88
Cell = float | str | list[float | str]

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
    name: np.array(value, ndmin=2, dtype=object if isinstance(value, str) else np.float64)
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
    code: str | None
    """Python that runs the file."""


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
    expected = _expected(model, row)

    def described(
        format: str, runtime: str, template: str, values: Mapping[str, Cell], kinds: Iterable[str], missing: str
    ) -> HandoffFile:
        path = f"{'converted/' * bool(converted_from)}model.{format.lower()}"
        code = template.format(
            path=path,
            row=_literal(values),
            feed=_MATRIX_FEED if matrix else _COLUMN_FEED,
            cluster=cluster,
            distance=distance,
        )
        convert = converted_from and _convert_command(converted_from, path)
        inputs = list(zip(values, kinds, strict=True))
        return HandoffFile(format, path, runtime, convert, inputs, outputs, missing, code + expected)

    # PMML has a field for each element of a vector. The other formats take the vector whole.
    elements = dict(zip(model.input_names, row, strict=True))
    whole = {
        name: row[model.vectors[name]] if name in model.vectors else elements[name] for name in table_columns(model)
    }
    fields = dict(zip(avro_names(list(whole)), whole.values(), strict=True))
    records = (_kind(each, "string or null", "double or null", "array of {:,} doubles") for each in whole.values())
    tensors = (_kind(each, "string [N, 1]", "double [N, 1]", "double [N, {}]") for each in whole.values())
    onnx = described("ONNX", "onnxruntime", _ONNX, whole, tensors, "NaN or empty text")
    if matrix:
        shape = f"double [N, {len(row)}]: the {counted(len(row), 'column')} in the model's order"
        onnx = replace(onnx, inputs=[("X", shape)])
    return [
        described("PMML", "pypmml", _PMML, elements, types, "absent, null or empty text"),
        described("PFA", "titus2", _PFA, fields, records, "null"),
        onnx,
        _in_sql(model, whole, [meaning for _, meaning in outputs], converted_from),
    ]


def _in_sql(model: Model, row: Mapping[str, Cell], meanings: list[str], converted_from: str | None) -> HandoffFile:
    """The page holds the command and not the query, which depends on the engine and can be large."""
    *others, last = (name for name, each in DIALECTS.items() if each.arrays or not model.vectors)
    command = _convert_command(converted_from or "model.pmml", "segments.sql", dialect="duckdb", table="my_table")
    inputs = [(name, _kind(each, "text", "number", "array of {:,} numbers")) for name, each in row.items()]
    outputs = list(zip(score_names(model), meanings, strict=True))
    runtime = f"the dialect {', '.join(others)} or {last}"
    return HandoffFile("SQL", "segments.sql", runtime, command, inputs, outputs, "NULL, NaN or empty text", None)


def _convert_command(source: str, path: str, **options: str) -> str:
    flags = (for_shell(option(name, value)) for name, value in {"out": path, **options}.items())
    return f"kferry convert {shlex.quote(source)} {' '.join(flags)}"


def _kind(value: Cell, text: str, number: str, vector: str) -> str:
    return vector.format(len(value)) if isinstance(value, list) else text if isinstance(value, str) else number


def _example_row(model: Model, summary: Summary) -> list[float | str]:
    """A made-up row, typical of the largest cluster."""
    largest = max(summary.clusters, key=lambda each: each.weight)
    numbers = {name: float(f"{center or 0.0:.6g}") for name, center in largest.center.items()}
    # The figures leave out the elements of a vector. Zeros would not do, since cosine refuses them.
    for span in model.vectors.values():
        numbers |= {name: (place % 9 + 1) / 10 for place, name in enumerate(model.input_names[span])}
    return [numbers[name] if name in numbers else largest.commonest(name) or "" for name in model.input_names]


def _expected(model: Model, row: list[float | str]) -> str:
    """A comment with what the lines print."""
    codes = [
        column.codes.get(str(value), UNSEEN if value else np.nan) if isinstance(column, TextInput) else float(value)
        for column, value in zip(model.inputs, row, strict=True)
    ]
    position, distance = Engine(model).assign_one(codes)
    return "" if position == BAD_ROW else f"  # {model.ids[position]!r} {distance!r}"


def _literal(row: Mapping[str, Cell]) -> str:
    entries = []
    for key, value in row.items():
        first, *others = f"{value!r},".split(" ") if isinstance(value, list) else [f"{value!r},"]
        entries += [f" {key!r}: {first}", *(f" {each}" for each in others)]
    lines = [""]
    for entry in entries:
        if lines[-1] and len(lines[-1] + entry) > _WIDTH:
            lines.append("")
        lines[-1] += entry
    return "{\n" + "".join(f"   {line}\n" for line in lines) + "}"
