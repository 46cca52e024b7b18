"""The limits that only ONNX files have, and how they are counted. The reader and the exporter both apply them."""

from collections.abc import Iterator, Sequence

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto

from .limits import check_limit

MAX_NODES = 25_000
"""Results of operators, constants and outputs, in the graph and its bodies."""
MAX_LINKS = 200_000
MAX_FIELDS = 1_000_000
"""Two bytes of a file can become a message of 200. A block of tensor data counts as one field."""

_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_WHOLE_NUMBERS = (FieldDescriptor.TYPE_INT32, FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_UINT64)


def counted_onnx_nodes(graphs: Sequence[GraphProto]) -> list[NodeProto]:
    count = sum(len(graph.node) + len(graph.initializer) + len(graph.output) for graph in graphs)
    nodes = [node for graph in graphs for node in graph.node] if count <= MAX_NODES else []
    check_limit(count + sum(len(node.output[1:]) for node in nodes), MAX_NODES, "nodes and constants")
    check_limit(sum(len(node.input) for node in nodes), MAX_LINKS, "inputs of nodes")
    return nodes


def onnx_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and its bodies. The protobuf parser has already bounded their nesting."""
    yield graph
    if len(graph.node) <= MAX_NODES:
        for body in (each.g for node in graph.node for each in node.attribute if each.HasField("g")):
            yield from onnx_graphs(body)


def check_onnx_fields(data: bytes) -> None:
    """Makes sure that the protobuf will not swell in memory."""
    if len(data) <= 2 * MAX_FIELDS:
        return
    pending, fields = [(ModelProto.DESCRIPTOR, 0, len(data))], 0
    while pending:
        message, at, end = pending.pop()
        known = message.fields_by_number
        while at < end:
            tag, at = _varint(data, at)
            if tag & 7 == _VARINT:
                _, at = _varint(data, at)
            elif tag & 7 == _LENGTH_PREFIXED:
                size, at = _varint(data, at)
                if size and (field := known.get(tag >> 3)):
                    if field.message_type:
                        pending.append((field.message_type, at, at + size))
                    elif field.type in _WHOLE_NUMBERS:
                        fields += size // 8  # Packed: each byte may become eight.
                at += size
            else:
                at += _FIXED_SIZES[tag & 7]
            fields += 1
            check_limit(fields, MAX_FIELDS, "protobuf fields")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at a position, and the position after it."""
    if data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise DecodeError
