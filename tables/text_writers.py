"""Writers of delimited text and JSON Lines. Lines that are already in the right form pass through untouched."""

import io
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import polars as pl

from .batch import Batch, Lines

_PIECE_BYTES = 2**20


class DelimitedWriter:
    def __init__(self, file: IO[bytes], header: Sequence[str], delimiter: str) -> None:
        self._file, self._header, self._delimiter = file, header, delimiter
        self._begun = False

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        if batch.lines is not None and batch.lines.form == self._delimiter:
            tail = [self._quoted(column) for column in added]
            text = _csv([batch.lines.series(), *tail], separator=self._delimiter, quote_style="never")
        else:
            # Polars would write an empty text as "", where a null is nothing.
            tail = [column.replace("", None) if column.dtype == pl.String else column for column in added]
            text = _csv([*map(flat, batch.whole()), *tail], separator=self._delimiter)
        return partial(self._write, text, added.columns)

    def _write(self, text: memoryview, added: Sequence[str]) -> None:
        if not self._begun:
            self._file.write(f"{self._delimiter.join(self._quoted(pl.Series([*self._header, *added])))}\n".encode())
            self._begun = True
        _write_pieces(self._file, text)

    def _quoted(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return column
        text = column.cast(pl.String)
        filled = (text != "").arg_true()
        rows = filled.filter(text.gather(filled).str.contains(f'[{self._delimiter}"\r\n]'))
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
        columns = [flat(column) if _holds_bytes(column.dtype) else column for column in batch.whole()]
        buffer = io.BytesIO()
        pl.DataFrame([*columns, *added]).write_ndjson(buffer)
        return partial(_write_pieces, self._file, memoryview(buffer.getvalue()))


def flat(column: pl.Series) -> pl.Series:
    """The column, or text for a type that a cell cannot hold: JSON, hexadecimal bytes or an ISO 8601 duration."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        texts = [None if value is None else _json(value) for value in column.to_list()]
        return pl.Series(column.name, texts, pl.String)
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if isinstance(column.dtype, pl.BaseExtension):
        return flat(column.ext.storage())
    return column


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
