"""Writes a Model as ONNX: inputs, a loop over blocks of rows, and outputs.

docs/onnx.md describes the graph, and scorers/readers/onnx reads it back.
"""

import json
from collections.abc import Sequence

import numpy as np
from onnx import GraphProto, TensorProto, helper

from ...model import (
    METADATA_KEY,
    Model,
    NumberInput,
    TextInput,
    UnsupportedModelError,
    check_onnx_fields,
    column_spans,
    counted_onnx_nodes,
    dump_metadata,
    onnx_graphs,
    output_name,
)
from .distances import nearest
from .features import Features, text_codes
from .graph import DOUBLE, INT64, STRING, Graph, Port
from .plan import grouped_steps

__all__ = ["to_onnx"]

_IR_VERSION = 8
_OPSET, _ML_OPSET = 17, 3
_MATRIX_INPUT = "X"

# These three set the rows in a block. They change speed and memory, and never a score.
_TOTAL_CELLS = 2**17
"""Clusters x rows. Large enough for onnxruntime to share among threads, and small enough to stay in the cache."""
_STEP_CELLS = 2**21
"""Steps x rows in the widest vector operation."""
_FEWEST_ROWS = 128


def to_onnx(model: Model) -> bytes:
    graph = _graph(model)
    opsets = [helper.make_opsetid("", _OPSET)]
    if any(isinstance(column, TextInput) for column in model.inputs):
        opsets.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
    document = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="kferry")
    helper.set_model_props(document, {METADATA_KEY: dump_metadata(model)})
    content = document.SerializeToString(deterministic=True)
    counted_onnx_nodes(list(onnx_graphs(graph)))
    check_onnx_fields(content)
    return content


def _graph(model: Model) -> GraphProto:
    matrix = _takes_matrix(model)
    if matrix:
        inputs = [Port(_MATRIX_INPUT, DOUBLE, ["N", len(model.inputs)])]
    else:
        inputs = [
            Port(
                name,
                STRING if isinstance(model.inputs[span.start], TextInput) else DOUBLE,
                ["N", span.stop - span.start],
            )
            for name, span in column_spans(model.inputs).items()
        ]
    taken = {*model.input_names, *(port.name for port in inputs)}
    cluster, distance, cluster_name = (output_name(role, taken) for role in ("cluster", "distance", "cluster_name"))

    graph = Graph({*taken, cluster, distance, cluster_name})
    row_count = graph.add("Shape", inputs[0].name, start=0, end=1)
    position_blocks, distance_blocks = _score_blocks(graph, model, matrix, row_count)

    def joined(blocks: str, output: str | None = None) -> str:
        return graph.add("Slice", graph.add("Reshape", blocks, [-1]), [0], row_count, output=output)

    def labeled(labels: np.ndarray, output: str) -> Port:
        graph.add("Gather", graph.constant(f"{output}s", labels), positions, output=output)
        return Port(output, STRING if labels.dtype == object else INT64, ["N"])

    positions = joined(position_blocks)
    outputs = [labeled(_ids(model.ids), cluster), Port(joined(distance_blocks, distance), DOUBLE, ["N"])]
    if model.names is not None:
        outputs.append(labeled(np.array([*model.names, ""], dtype=object), cluster_name))

    result = graph.end("kmeans", inputs, outputs)
    if matrix:
        # Inside the graph, not in the metadata after it, so that a file cut short cannot lose the names.
        names = {"columns": model.input_names, "by_position": model.layout == "positional"}
        result.input[0].doc_string = json.dumps(names, ensure_ascii=False)
    for each in result.input:
        if not matrix and each.name in model.vectors:
            each.doc_string = json.dumps({"vector": True})
    return result


def _takes_matrix(model: Model) -> bool:
    texts = [column.name for column in model.inputs if isinstance(column, TextInput)]
    if texts and model.layout == "matrix":
        raise UnsupportedModelError(
            f"one ONNX matrix input cannot hold the text column {texts[0]!r}. Use one input per column"
        )
    return model.layout != "columns" and not texts


def _ids(ids: Sequence[int] | Sequence[str]) -> np.ndarray:
    """The cluster ids, and then the one for a bad row."""
    numbers = [each for each in ids if isinstance(each, int)]
    if numbers:
        return np.array([*numbers, min(numbers) - 1 if -1 in numbers else -1], dtype=np.int64)
    if "" in ids:
        raise UnsupportedModelError("ONNX cannot have an empty cluster id, because empty text marks a bad row")
    return np.array([*ids, ""], dtype=object)


def _score_blocks(graph: Graph, model: Model, matrix: bool, row_count: str) -> list[str]:
    """Positions and distances, in blocks. The last block is filled up, since a Loop's outputs have one shape."""
    add, groups = graph.add, grouped_steps(model)
    widest = max([len(model.inputs), len(model.features), *(len(steps) for _, steps in groups)])
    size = max(_FEWEST_ROWS, min(_TOTAL_CELLS // model.k, _STEP_CELLS // widest))
    size = size // 16 * 16 - 8  # With a power of two, a transposed block's rows would share one cache set.
    matrices = {_MATRIX_INPUT: slice(None)} if matrix else model.vectors
    singles = [each.name for each in model.inputs if isinstance(each, NumberInput) and not (matrix or each.vector)]
    numbers = _stacked(graph, singles)
    codes = _stacked(graph, [_encoded(graph, each) for each in model.inputs if isinstance(each, TextInput)])
    trips = add("Squeeze", add("Add", add("Div", row_count, [size]), [1]))

    graph.begin_body()
    block, going = Port(graph.name("block"), INT64, []), Port(graph.name("going"), TensorProto.BOOL, [])
    start = add("Mul", block.name, [size])
    bounds = start, add("Add", start, [size])
    numbers, codes = (each and add("Slice", each, *bounds, [1]) for each in (numbers, codes))
    held = {numbers: singles} if numbers else {}
    for name, span in matrices.items():
        held[add("Transpose", add("Slice", name, *bounds, [0]))] = list(model.input_names[span])
    features = Features(graph, model, held, codes)
    for recipe, steps in groups:
        features.write(recipe, steps)

    def filled(values: str, element_type: int) -> Port:
        zero = np.zeros((), dtype=helper.tensor_dtype_to_np_dtype(element_type))
        longer = add("Concat", values, add("Expand", zero, [1, size]), axis=1)
        return Port(add("Slice", longer, [0], [size], [1]), element_type, [1, size])

    positions, distances = nearest(graph, model, features)
    outputs = [going._replace(name=add("Identity", going.name)), filled(positions, INT64), filled(distances, DOUBLE)]
    return graph.add_loop(trips, graph.end("one_block", [block, going], outputs))


def _encoded(graph: Graph, column: TextInput) -> str:
    codes = text_codes(column)
    table = {"keys_strings": list(codes), "values_int64s": list(codes.values()), "default_int64": len(codes)}
    return graph.add("LabelEncoder", column.name, domain="ai.onnx.ml", **table)


def _stacked(graph: Graph, columns: Sequence[str]) -> str | None:
    """From (rows, 1) columns, one (columns, rows) value. Joining them end to end takes one plain copy."""
    return graph.add("Reshape", graph.add("Concat", *columns, axis=0), [len(columns), -1]) if columns else None
