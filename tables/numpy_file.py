"""A NumPy .npy file, as a table with one vector column. Only its header is parsed, so nothing is ever unpickled."""

import io
import mmap
import warnings
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from ..model import DataError
from .streams import Stream
from .typed import TypedPart

_MOST_HEADER_BYTES = 2**16
_HEADER_READERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}


def numpy_part(stream: Stream, column: str) -> TypedPart:
    shape, order, dtype, offset = _header(stream)
    content = stream.read(-1) if stream.is_gzip else None
    held, needed = (stream.size if content is None else len(content)) - offset, shape[0] * shape[1] * dtype.itemsize
    if held < needed:
        raise DataError(f"{stream.name} is cut off: an array of shape {shape} takes {needed:,} bytes, not {held:,}")
    if held > needed:
        raise DataError(f"{stream.name} goes on after its array of shape {shape}. Save one array to a file")
    native = np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")

    def fetch(start: int, rows: int, columns: Sequence[str], exact: bool) -> pl.DataFrame:
        # The file is mapped only while a batch is copied, so the process does not grow by its size.
        whole = np.ndarray(shape, dtype, _mapped(stream) if content is None else content, offset, order=order)
        return pl.DataFrame({column: np.array(whole[start : start + rows], native, order="C")})

    schema = {column: pl.Array(pl.Series(np.empty(0, native)).dtype, shape[1])}
    return TypedPart(stream.name, schema, shape[0], fetch)


def _header(stream: Stream) -> tuple[tuple[int, ...], Any, np.dtype[Any], int]:
    """The shape, the memory order, the type, and where the values start."""
    start = io.BytesIO(stream.read(_MOST_HEADER_BYTES))
    try:
        with warnings.catch_warnings(action="ignore"):  # Of a file from Python 2, which is read all the same.
            shape, by_column, dtype = _HEADER_READERS[npy.read_magic(start)](start)
    except (ValueError, KeyError, TypeError, SyntaxError, TokenError, RecursionError):
        raise DataError(f"{stream.name} is not a NumPy array of numbers, or its header is damaged") from None
    if dtype.hasobject:
        raise DataError(
            f"{stream.name} holds pickled Python objects, which kferry never opens. Save a 2-D array of numbers"
        )
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise DataError(f"{stream.name} holds values of type {dtype}. Save a 2-D array of floats or integers")
    if len(shape) != 2 or shape[0] < 0 or shape[1] < 1:
        remedy = "array.reshape(len(array), -1)" if len(shape) in (1, 3, 4) else "a 2-D array"
        raise DataError(f"{stream.name} has shape {shape}, not (rows, length) with a vector a row. Save {remedy}")
    return shape, "F" if by_column else "C", dtype, start.tell()


def _mapped(stream: Stream) -> mmap.mmap:
    try:
        if not isinstance(stream.source, Path):
            return mmap.mmap(stream.source.fileno(), 0, access=mmap.ACCESS_READ)
        with stream.source.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise DataError(f"Cannot read {stream.name}: {error.strerror}") from None
