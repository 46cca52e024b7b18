"""JSON Lines. A first pass finds every key and its type, so that a late key or a late decimal is not lost."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ..model import DataError
from .batch import Batch, Lines, Places, guarded, pick
from .options import TableOptions
from .part import Piece, Request
from .streams import Stream, check_utf8
from .typed import common_schema
from .vectors import vector_columns


def json_lines_parts(streams: Sequence[Stream], options: TableOptions, name: str) -> list["JsonLinesPart"]:
    schema = pl.Schema()
    for stream in streams:
        for found in JsonLinesPart(stream, options, schema).schemas():
            schema.update({key: _either(schema.get(key, dtype), dtype) for key, dtype in found.items()})
    if not schema:
        raise DataError(f"{name} is empty: it has no keys")
    return [JsonLinesPart(stream, options, schema) for stream in streams]


def _either(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """A type for a key's values in two chunks: text, if they are of different kinds."""
    if first == second or pl.Null in (first, second):
        return second if first == pl.Null else first
    if (first.is_numeric() and second.is_numeric()) or first.base_type() == second.base_type():
        return common_schema([pl.Schema({"key": first}), pl.Schema({"key": second})])["key"]
    return pl.String()


class JsonLinesPart:
    is_text = False
    delimiter: str | None = None

    def __init__(self, stream: Stream, options: TableOptions, schema: pl.Schema) -> None:
        self._stream, self._encoding, self.name = stream, options.codec, stream.name
        self._schema = schema
        self.columns = self.header = list(self._schema)
        self.text_columns: Sequence[str] = [name for name, dtype in self._schema.items() if dtype == pl.String]
        self.vector_columns: Sequence[str] = vector_columns(schema)

    def schemas(self) -> Iterator[pl.Schema]:
        return (self._read(data, line, None).schema for data, line, _ in self._chunks())

    def pieces(self, request: Request) -> Iterator[Piece]:
        for data, line, progress in self._chunks():
            yield Piece(partial(self._parse, data, line, request), progress)

    def _chunks(self) -> Iterator[tuple[bytes, int, float]]:
        line = 1
        for data, progress in self._stream.text(self._encoding):
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            yield data, line, progress
            line += data.count(b"\n")

    def _parse(self, data: bytes, line: int, request: Request) -> Batch:
        frame = self._read(data, line, self._schema)
        numbers, blank_rows = range(line, line + frame.height), 0
        if len(lines := Lines(data, Lines.JSON).series()) != frame.height:
            filled = lines.str.strip_chars() != ""
            numbers, blank_rows = line + np.flatnonzero(filled), len(lines) - frame.height
            data = "\n".join(lines.filter(filled)).encode()
        return Batch(
            pick(frame, request.columns),
            request.notation,
            Places(f"{self.name}, line", numbers),
            blank_rows=blank_rows,
            original=frame.clone,
            lines=Lines(data, Lines.JSON),
        )

    def _read(self, data: bytes, line: int, schema: pl.Schema | None) -> pl.DataFrame:
        if not data or data.isspace():
            return pl.DataFrame(schema=schema)
        check_utf8(data, self.name, line)
        read = partial(pl.read_ndjson, schema=schema, infer_schema_length=None)
        try:
            return read(guarded(data)[0])
        except pl.exceptions.PolarsError:
            rows = [self._checked(text, number) for number, text in enumerate(data.split(b"\n"), line) if text.strip()]
        _mixed_to_text(rows, schema or {})
        try:
            return read("\n".join(map(json.dumps, rows)).encode())
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0][:200]
            raise DataError(f"{self.name}: a key holds values of kinds that do not mix ({reason})") from None

    def _checked(self, text: bytes, line: int) -> dict[str, Any]:
        """Python's parser can name the line at fault, and takes the NaN that Python writes."""
        if text.strip() == b"[":
            raise DataError(f"{self.name}, line {line} is not an object but opens an array. Write one object a line")
        try:
            row = json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else "too deep or too long"
            raise DataError(f"{self.name}, line {line} is not JSON ({reason}). Each line must be one object") from None
        if not isinstance(row, dict):
            raise DataError(f'{self.name}, line {line} is not a JSON object. Each line must be one, like {{"a": 1}}')
        return row


def _mixed_to_text(rows: list[dict[str, Any]], schema: Mapping[str, pl.DataType]) -> None:
    kinds: dict[str, set[type]] = {key: {str} for key, dtype in schema.items() if dtype == pl.String}
    for row in rows:
        for key, value in row.items():
            if value is not None:
                kinds.setdefault(key, set()).add(float if type(value) is int else type(value))
    for row in rows:
        for key, value in row.items():
            if not isinstance(value, str | None) and len(kinds[key]) > 1:
                row[key] = json.dumps(value, ensure_ascii=False)
