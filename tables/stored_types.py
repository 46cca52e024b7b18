"""What a Parquet or Arrow IPC file says of its columns, where Polars would lose it or panic on it.

Field numbers are those of parquet.thrift, and of Arrow's Schema.fbs, File.fbs and Message.fbs.
"""

import io
import struct
from collections.abc import Iterator
from enum import Flag, auto
from typing import IO, Any

from .formats import ARROW_STREAM_START


class Quirk(Flag):
    INT96 = auto()
    """Times that Polars takes for nanoseconds, which end in the year 2262."""
    OFFSET_ZONE = auto()
    """A time zone such as +05:30."""
    UUID = auto()
    TEXT = auto()
    """JSON or an enum, which Polars takes for bytes."""
    WIDE_DECIMAL = auto()
    """Polars cannot read the column."""
    UNKNOWN = auto()
    """Polars cannot open the file."""


NO_QUIRK = Quirk(0)
DAMAGE = (struct.error, LookupError, ValueError, TypeError, AttributeError, RecursionError, StopIteration)
"""What a damaged schema raises."""

_OF_WHOLE_COLUMNS = Quirk.UUID | Quirk.TEXT
_ARROW_DECIMAL, _ARROW_TIMESTAMP = 7, 10
_ARROW_UNKNOWN = {11, 14, 22, 25, 26}  # Intervals, unions, runs, and the two list views.


def parquet_quirks(file: IO[bytes]) -> dict[str, Quirk]:
    footer = _Thrift(_footer(file, b"PAR1"))
    elements = iter(next((value for number, value in footer.fields() if number == 2), []))

    def quirks(element: dict[int, Any]) -> Quirk:
        found, converted, logical = NO_QUIRK, element.get(6), element.get(10, {})
        if element.get(1) == 3:
            found = Quirk.INT96
        elif 14 in logical:
            found = Quirk.UUID
        elif converted in (4, 19):
            found = Quirk.TEXT
        elif converted == 5 and (element[8] > 38 or element.get(2, 0) > 16):
            found = Quirk.WIDE_DECIMAL
        for _ in range(element.get(5, 0)):
            found |= quirks(next(elements)) & ~_OF_WHOLE_COLUMNS
        return found

    next(elements)  # The root.
    return {column[4].decode(): quirks(column) for column in elements}


def arrow_quirks(file: IO[bytes]) -> dict[str, Quirk]:
    """Of an IPC file or stream, or of the schema that a Parquet file keeps for Arrow."""
    if (start := file.read(4)) == b"ARRO":
        schema = _Flatbuffer(_footer(file, b"ARROW1"), 0).table(1)
    else:
        size = int.from_bytes(file.read(4) if start == ARROW_STREAM_START else start, "little")
        schema = _Flatbuffer(file.read(size), 0).table(2)
    room = iter(range(len(schema.data)))  # Fields that share their children could otherwise take forever.

    def quirks(field: _Flatbuffer) -> Quirk:
        if next(room, None) is None:
            raise ValueError
        found, kind = NO_QUIRK, field.number(2, "B")
        if kind in _ARROW_UNKNOWN:
            found = Quirk.UNKNOWN
        elif kind == _ARROW_DECIMAL and field.table(3).number(2, "i") > 128:
            found = Quirk.WIDE_DECIMAL
        elif kind == _ARROW_TIMESTAMP and field.table(3).text(1).startswith(("+", "-")):
            found = NO_QUIRK if field.table(3).text(1).endswith("00") else Quirk.OFFSET_ZONE
        elif any((each.text(0), each.text(1)) == ("ARROW:extension:name", "arrow.uuid") for each in field.tables(6)):
            found = Quirk.UUID
        for child in field.tables(5):
            found |= quirks(child) & ~_OF_WHOLE_COLUMNS
        return found

    return {field.text(0): quirks(field) for field in schema.tables(1)}


def _footer(file: IO[bytes], magic: bytes) -> bytes:
    end = file.seek(-4 - len(magic), io.SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    if file.read() != magic or size > end:
        raise ValueError
    file.seek(end - size)
    return file.read(size)


class _Thrift:
    """The compact protocol, as far as a Parquet schema uses it."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def fields(self) -> Iterator[tuple[int, Any]]:
        number = 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._value(4)
            yield number, self._value(head & 15)

    def _value(self, kind: int) -> Any:
        match kind:
            case 1 | 2:
                return kind == 1
            case 3:
                return self._byte()
            case 4 | 5 | 6:
                zigzag = self._varint()
                return (zigzag >> 1) ^ -(zigzag & 1)
            case 8:
                size = self._varint()
                self._at += size
                return self._data[self._at - size : self._at]
            case 9:
                head = self._byte()
                size = self._varint() if head >> 4 == 15 else head >> 4
                return [self._value(max(head & 15, 3)) for _ in range(size)]  # In a list, a boolean is a byte.
            case 12:
                return dict(self.fields())
        raise ValueError

    def _varint(self) -> int:
        return byte if (byte := self._byte()) < 128 else byte - 128 + (self._varint() << 7)

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]


class _Flatbuffer:
    """The table that the offset at `pointer` leads to."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self.data = data
        self._start = self._follow(pointer)

    def number(self, field: int, form: str) -> int:
        return self._read(form, at) if (at := self._find(field)) else 0

    def table(self, field: int) -> "_Flatbuffer":
        return _Flatbuffer(self.data, self._find(field))

    def text(self, field: int) -> str:
        start, size = self._vector(field)
        return self.data[start : start + size].decode(errors="replace")

    def tables(self, field: int) -> Iterator["_Flatbuffer"]:
        start, size = self._vector(field)
        return (_Flatbuffer(self.data, start + 4 * index) for index in range(size))

    def _vector(self, field: int) -> tuple[int, int]:
        return (self._follow(at) + 4, self._read("I", self._follow(at))) if (at := self._find(field)) else (0, 0)

    def _find(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        index, slot = self._start - self._read("i", self._start), 4 + 2 * field
        offset = self._read("H", index + slot) if slot < self._read("H", index) else 0
        return offset and self._start + offset

    def _follow(self, at: int) -> int:
        return at + self._read("I", at)

    def _read(self, form: str, at: int) -> int:
        return struct.unpack_from("<" + form, self.data, at)[0]
