"""The graph's inputs, and the table columns that each one carries."""

from collections.abc import Sequence

import msgspec
from onnx import ModelProto, ValueInfoProto

from ....model import InvalidModelError, Layout, UnsupportedModelError, positional_names, vector_inputs
from ..interface import Feed
from .nodes import ancestry
from .search import Search
from .tensors import Work, kind_of

_ARRAY_NAMES = ("X", "x", "input", "float_input", "double_input")
"""What converters and their manuals call an array. A lone column of another name is bound by that name."""
_VECTOR_MARK = '{"vector": true}'
_REARRANGING = ("ArrayFeatureExtractor", "Concat", "FeatureVectorizer", "Gather", "OneHotEncoder", "Reshape", "Split")


class _Columns(msgspec.Struct):
    """What kferry writes in the doc_string of a matrix input."""

    columns: tuple[str, ...]
    by_position: bool


def stated_vectors(document: ModelProto) -> dict[str, int]:
    """The inputs that kferry has marked as vector columns, with their lengths."""
    marked = (each for each in document.graph.input if each.doc_string == _VECTOR_MARK)
    return {each.name: sizes[1].dim_value for each in marked if len(sizes := each.type.tensor_type.shape.dim) == 2}


def read_feeds(document: ModelProto, search: Search) -> tuple[tuple[Feed, ...], Layout]:
    constants = {tensor.name for tensor in document.graph.initializer}
    inputs = [each for each in document.graph.input if each.name not in constants]
    widths = [_width(each, search, alone=len(inputs) == 1) for each in inputs]
    Work(rehearsal=True).spend(nodes=4 * sum(widths))

    vectors = stated_vectors(document)
    if len(inputs) == 1 and not vectors:
        (only,), (width,) = inputs, widths
        if isinstance(only.doc_string, str) and only.doc_string.startswith('{"columns"'):
            stated = _stated_columns(only, width)
            return (_feed(only, stated.columns),), "positional" if stated.by_position else "matrix"
        if width > 1 or (only.name in _ARRAY_NAMES and document.producer_name != "kferry"):
            return (_feed(only, positional_names(width)),), "positional"

    def columns(name: str, width: int) -> list[str]:
        if name in vectors:
            return [each.name for each in vector_inputs(name, width)]
        return [name] if width == 1 else [f"{name}_{at}" for at in range(width)]

    return tuple(_feed(each, columns(each.name, width)) for each, width in zip(inputs, widths, strict=True)), "columns"


def _feed(given: ValueInfoProto, columns: Sequence[str]) -> Feed:
    tensor = given.type.tensor_type
    kind = kind_of(tensor.elem_type, f"the input {given.name!r}")
    return Feed((given.name,), tuple(columns), kind, vector=len(tensor.shape.dim) == 2)


def _implied_width(search: Search) -> int:
    """The width that the first projection takes, or else the centers'. 0 if columns are picked or joined before."""
    run = search.runs[0]
    for node in ancestry([run.features]):
        if node.operator in _REARRANGING:
            return 0
        if node.operator == "MatMul":
            return len(node.inputs[1].constant("a projection", "f", (None, None)))
    return run.centers.shape[1]


def _width(given: ValueInfoProto, search: Search, alone: bool) -> int:
    if not isinstance(given.name, str):  # Protobuf hands over bytes that it cannot decode.
        raise InvalidModelError(f"the input name {given.name!r} is not UTF-8")
    dimensions = given.type.tensor_type.shape.dim
    if len(dimensions) == 1:
        return 1
    if len(dimensions) != 2:
        raise UnsupportedModelError(f"the input {given.name!r} must be a tensor of shape [N] or [N, d]")
    width = dimensions[1].dim_value or (_implied_width(search) if alone else 0)
    if width < 1:
        raise UnsupportedModelError(
            f"the input {given.name!r} does not say how many columns it has. Convert the model with the shape [None, d]"
        )
    return width


def _stated_columns(given: ValueInfoProto, width: int) -> _Columns:
    try:
        stated = msgspec.json.decode(given.doc_string, type=_Columns)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InvalidModelError(f"the column names of the input {given.name!r} are damaged: {error}") from None
    if len(stated.columns) != width:
        raise InvalidModelError(f"the input {given.name!r} has {width} columns and {len(stated.columns)} names")
    return stated
