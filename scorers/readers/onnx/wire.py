"""Parses a file's protobuf, after making sure that it will not swell in memory."""

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from onnx import ModelProto

from ....model import InvalidModelError
from ....model.limits import check_limit

MAX_FIELDS = 1_000_000
"""Two bytes of a file can become a message of 200. A block of tensor data counts as one field."""

_DAMAGED = "this is not a whole ONNX file: it is cut short or damaged"
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_WHOLE_NUMBERS = (FieldDescriptor.TYPE_INT32, FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_UINT64)


def parse(data: bytes) -> ModelProto:
    try:
        if len(data) > 2 * MAX_FIELDS:
            _count_fields(data)
        return ModelProto.FromString(data)
    except (DecodeError, IndexError, KeyError, UnicodeDecodeError):
        raise InvalidModelError(_DAMAGED) from None


def _count_fields(data: bytes) -> None:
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
