"""Writers of delimited text and JSON Lines. Lines that are already in the right form pass through untouched."""

import datetime as dt
import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import polars as pl

from ..model import OutputError
from .batch import Batch, Lines
from .carried import is_opaque, readable, zone_minutes
from .values import unnamed
from .vectors import element_type, vector_text

_PIECE_BYTES = 2**20
_FORMULA_START = r"^(?:\s*[-=+@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


class DelimitedWriter:
    def __init__(self, file: IO[bytes], header: Sequence[str], delimiter: str) -> None:
        self._file, self._header, self._delimiter = file, header, delimiter
        self._begun = False

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        tail = [*map(without_formulas, added)]
        if batch.lines is not None and batch.lines.form == self._delimiter:
            tail = [*map(self._quoted, tail)]
            text = _csv([batch.lines.series(), *tail], separator=self._delimiter, quote_style="never")
        else:
            # Polars would write an empty text as "", where a null is nothing.
            tail = [column.replace("", None) if column.dtype == pl.String else column for column in tail]
            text = _csv([*map(flat, batch.whole()), *tail], separator=self._delimiter)
        return partial(self._write, text, added.columns)

    def _write(self, text: memoryview, added: Sequence[str]) -> None:
        if not self._begun:
            names = pl.Series([*self._header, *without_formulas(pl.Series(added, dtype=pl.String))])
            self._file.write(f"{self._delimiter.join(self._quoted(names))}\n".encode())
            self._begun = True
        _write_pieces(self._file, text)

    def _quoted(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return column
        text = column.cast(pl.String)
        rows = _rows_matching(text, f'[{self._delimiter}"\r\n]')
        if rows.is_empty():
            return text
        return text.clone().scatter(rows, '"' + text[rows].str.replace_all('"', '""', literal=True) + '"')


class JsonLinesWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        if batch.lines is not None and batch.lines.form == Lines.JSON:
            opened = batch.lines.series().str.strip_chars().str.strip_suffix("}").str.strip_chars_end()
            joint = (opened == "{").replace_strict({True: "", False: ","}, return_dtype=pl.String)
            closing = added.to_struct().struct.json_encode().str.strip_prefix("{")
            return partial(_write_pieces, self._file, _csv([opened + joint + closing], quote_style="never"))
        columns = [flat(column) if _holds_bytes(column.dtype) else column for column in map(_unwrapped, batch.whole())]
        for column in columns:  # It would become null. In an input of the model, the row's flags tell of it.
            if column.dtype.is_float() and column.name not in batch.numbers and unnamed(column).is_infinite().any():
                raise OutputError(f"column {column.name!r} holds infinity, which JSON lacks. Write another format")
        buffer = io.BytesIO()
        pl.DataFrame([*columns, *added]).write_ndjson(buffer)
        return partial(_write_pieces, self._file, memoryview(buffer.getvalue()))


def without_formulas(column: pl.Series) -> pl.Series:
    """With an apostrophe before any text that a spreadsheet would run. A negative number is left as it is."""
    if column.dtype != pl.String or (rows := _rows_matching(text := unnamed(column), _FORMULA_START)).is_empty():
        return column
    rows = rows.filter(~text[rows].str.contains(_NEGATIVE_NUMBER))
    return text.clone().scatter(rows, "'" + text[rows]).alias(column.name)


def _rows_matching(text: pl.Series, pattern: str) -> pl.Series:
    """Most flags are empty, and are not searched."""
    filled = (unnamed(text) != "").arg_true()
    return filled.filter(unnamed(text).gather(filled).str.contains(pattern))


def flat(column: pl.Series) -> pl.Series:
    """The column, or text for a type that a cell cannot hold: JSON, hexadecimal bytes or an ISO 8601 duration."""
    column = _unwrapped(column)
    if (minutes := zone_minutes(column.dtype)) is not None:
        local = unnamed(readable(column)) + dt.timedelta(minutes=minutes)
        offset = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
        return local.dt.to_string(f"%FT%T%.f{offset}").alias(column.name)
    if isinstance(column.dtype, pl.List | pl.Array) and element_type(column.dtype) is not None:
        return vector_text(column)
    if column.dtype.is_nested() or column.dtype == pl.Object:
        texts = [None if value is None else _json(value) for value in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    return column


def _unwrapped(column: pl.Series) -> pl.Series:
    """The stored values of an extension type."""
    if not isinstance(dtype := column.dtype, pl.BaseExtension):
        return column
    if is_opaque(dtype):
        raise OutputError(
            f"column {column.name!r} holds {dtype.ext_name()} values, which have no text that kferry knows. "
            "Write Parquet or Arrow instead"
        )
    return readable(column) if dtype.ext_name() == "arrow.bool8" else unnamed(column).ext.storage().alias(column.name)


def _holds_bytes(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_bytes(field.dtype) for field in dtype.fields)
    return _holds_bytes(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype == pl.Binary


def _json(value: Any) -> str:
    return json.dumps(
        value, ensure_ascii=False, default=lambda other: other.hex() if type(other) is bytes else str(other)
    )


def _write_pieces(file: IO[bytes], text: memoryview) -> None:
    # Linux caches a larger write in huge pages, which a virtual machine is several times slower to supply.
    file.writelines(text[start : start + _PIECE_BYTES] for start in range(0, len(text), _PIECE_BYTES))


def _csv(columns: Sequence[pl.Series], **options: Any) -> memoryview:
    # Through a buffer, so that a full disk or a closed pipe raises Python's own error.
    buffer = io.BytesIO()
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    frame.write_csv(buffer, include_header=False, **options)
    return memoryview(buffer.getvalue())
