"""Columns with a list of numbers in each row: lists, arrays, Spark ML's vectors, and lists written as JSON text."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..model.expressions import INVALID
from .values import MISSING_NUMBERS, as_floats, parse_numbers, unnamed

ARRAY_COLUMN = "vector"
"""The name of the one column of a NumPy file."""

LONGEST_VECTOR = 32_768
"""Training takes none longer. Every format can hold a model this wide."""

NO_VECTOR, NOT_A_VECTOR = -1, -2
"""In place of a length: for a gap, and for a value that is no list of numbers."""

Lengths = NDArray[np.int64]

_SPARK_FIELDS = {"type", "size", "indices", "values"}
_SPARSE = 0
_WRITTEN_ELEMENT = r" *(?:-?[0-9][-+.0-9eE]*|null|NaN) *"
_WRITTEN_LIST = rf"^\[{_WRITTEN_ELEMENT}(?:,{_WRITTEN_ELEMENT})*\]$"
_FIT_FLOAT32 = (pl.Float16, pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16)


def element_type(dtype: Any) -> pl.DataType | None:
    """The type of the numbers in each row, or None for a column of anything else."""
    if isinstance(dtype, pl.BaseExtension):
        return element_type(dtype.ext_storage())
    if isinstance(dtype, pl.Struct) and (fields := dict(dtype.to_schema())).keys() == _SPARK_FIELDS:
        is_spark = fields["type"].is_integer() and isinstance(fields["values"], pl.List)
        return element_type(fields["values"]) if is_spark else None
    inner: Any = dtype.inner if isinstance(dtype, pl.List | pl.Array) else None
    return inner if inner is not None and (inner.is_float() or inner.is_integer()) else None


def vector_columns(schema: Mapping[str, pl.DataType]) -> list[str]:
    return [name for name, dtype in schema.items() if element_type(dtype) is not None]


def matrix_type(dtype: pl.DataType) -> type[np.floating[Any]]:
    """The narrowest type that the engine takes, and that holds the elements of such a column."""
    return np.float32 if element_type(dtype) in _FIT_FLOAT32 else np.float64


def vector_lengths(column: pl.Series) -> Lengths:
    """For a column that has an `element_type`."""
    column = unnamed(column)
    if isinstance(column.dtype, pl.BaseExtension):
        return vector_lengths(column.ext.storage())
    if isinstance(column.dtype, pl.Array):
        return np.where(column.is_null().to_numpy(), NO_VECTOR, column.dtype.size)
    if isinstance(column.dtype, pl.Struct):
        sizes = column.struct.field("size").cast(pl.Int64).fill_null(NOT_A_VECTOR).to_numpy()
        sizes = np.where(sizes < 0, NOT_A_VECTOR, sizes)
        return np.where(_is_sparse(column), sizes, vector_lengths(column.struct.field("values")))
    return column.list.len().cast(pl.Int64).fill_null(NO_VECTOR).to_numpy()


def written_lists(column: pl.Series) -> pl.Series:
    """The cells of a column of text, or of lists of text, that spell a list of numbers. They are not parsed."""
    if column.dtype not in (pl.String, pl.List(pl.String)):
        return pl.Series(dtype=pl.String)
    text = unnamed(column) if column.dtype == pl.String else vector_text(unnamed(column))
    text = text.filter(text.str.starts_with("["))
    return text.filter(text.str.contains(_WRITTEN_LIST)) if len(text) else text


def usual_width(column: pl.Series, as_matrix: bool) -> int:
    """About how many values a row takes, or 0 if none has any. A sparse vector takes more `as_matrix`."""
    lengths = vector_lengths(column)
    if isinstance(column.dtype, pl.Struct) and not (as_matrix and lengths.max(initial=0) <= LONGEST_VECTOR):
        lengths = vector_lengths(column.struct.field("values"))
    return int(lengths[lengths > 0].mean()) if (lengths > 0).any() else 0


def vector_matrix(column: pl.Series, length: int) -> tuple[NDArray[Any], Lengths]:
    """Any column as a (rows, length) matrix, and the length that each row has.

    A gap is NaN, and a row of another length is infinite. Whole rows of floats are a view of the column's memory.
    """
    column, dtype = unnamed(column), matrix_type(column.dtype)
    if isinstance(column.dtype, pl.Struct) and element_type(column.dtype) is not None:
        return _from_spark(column, length)
    if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner in (pl.Null, pl.String):
        # In JSON Lines, one word among the numbers makes text of them all.
        lengths = vector_lengths(column)
        elements = parse_numbers(_elements(column, lengths == length), truths=False)
    elif element_type(column.dtype) is not None:
        lengths = vector_lengths(column)
        elements = _elements(column, lengths == length).cast(pl.Float32 if dtype is np.float32 else pl.Float64)
        elements = elements.to_numpy()
    elif column.dtype == pl.String:
        parsed = [_from_text(text) for text in column]
        lengths = np.array([each if isinstance(each, int) else len(each) for each in parsed], np.int64)
        elements = np.array([parsed[row] for row in np.flatnonzero(lengths == length)], np.float64)
    else:
        gaps = column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()
        lengths, elements = np.where(gaps.to_numpy(), NO_VECTOR, NOT_A_VECTOR), np.empty(0)

    if (fits := lengths == length).all():
        return elements.reshape(-1, length), lengths
    matrix = np.empty((len(column), length), dtype)
    matrix[fits] = elements.reshape(-1, length)
    matrix[~fits] = np.where(lengths[~fits] == NO_VECTOR, np.nan, INVALID)[:, None]
    return matrix, lengths


def _elements(column: pl.Series, rows: NDArray[np.bool_]) -> pl.Series:
    """Those of the marked rows, end to end."""
    return (column if rows.all() else column.filter(rows)).explode(empty_as_null=False, keep_nulls=False)


def _is_sparse(column: pl.Series) -> NDArray[np.bool_]:
    return (column.struct.field("type") == _SPARSE).fill_null(False).to_numpy()


def _from_spark(column: pl.Series, length: int) -> tuple[NDArray[Any], Lengths]:
    values, lengths, sparse = column.struct.field("values"), vector_lengths(column), _is_sparse(column)
    if not sparse.any():
        return vector_matrix(values, length)
    matrix = np.zeros((len(column), length), matrix_type(column.dtype))
    matrix[~sparse] = vector_matrix(values.filter(~sparse), length)[0]

    indices, counts = column.struct.field("indices").cast(pl.List(pl.Int64)), vector_lengths(values)
    lengths[sparse & ((counts != vector_lengths(indices)) | (counts < 0))] = NOT_A_VECTOR
    usable = sparse & (lengths == length)
    rows = np.repeat(np.flatnonzero(usable), counts[usable])
    places = _elements(indices, usable).fill_null(-1).to_numpy()
    # Spark keeps the indices in rising order, so none comes twice.
    proper = (places >= 0) & (places < length) & ((np.diff(places, prepend=-1) > 0) | (np.diff(rows, prepend=-1) > 0))
    matrix[rows[proper], places[proper]] = as_floats(_elements(values, usable))[proper]
    lengths[rows[~proper]] = NOT_A_VECTOR
    matrix[sparse & (lengths != length)] = INVALID
    return matrix, lengths


def _from_text(text: str | None) -> NDArray[Any] | int:
    if text is None or text.strip().lower() in MISSING_NUMBERS:
        return NO_VECTOR
    try:
        numbers = cell_vector(json.loads(text))
    except (ValueError, RecursionError):
        numbers = None
    return NOT_A_VECTOR if numbers is None else numbers


def cell_vector(cell: Any) -> NDArray[Any] | None:
    """A Python list or tuple of numbers, a 1-D array or a Spark ML vector, as an array. None for anything else."""
    if hasattr(cell, "toArray"):
        cell = cell.toArray()
    if not isinstance(cell, list | tuple | np.ndarray):
        return None
    try:
        numbers = np.asarray(cell.tolist() if isinstance(cell, np.ma.MaskedArray) else cell)
        if numbers.dtype == object and all(map(_fits_a_float, numbers)):
            numbers = numbers.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        return None
    return numbers if numbers.ndim == 1 and numbers.dtype.kind in "iuf" and numbers.itemsize <= 8 else None


def _fits_a_float(value: Any) -> bool:
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return abs(int(value)) <= 2**53 if is_whole else isinstance(value, float | np.floating | None)


def vector_series(name: str, cells: Sequence[NDArray[Any] | None]) -> pl.Series:
    """From what `cell_vector` gave, with None for a gap. At least one cell is no gap."""
    present = [each for each in cells if each is not None]
    dtype = np.result_type(*({each.dtype for each in present if len(each)} or [np.float64]))
    if len(lengths := set(map(len, present))) > 1 or 0 in lengths:
        inner = pl.Series(np.empty(0, dtype)).dtype
        column = pl.Series(name, [each.tolist() for each in present], pl.List(inner), strict=False)
    else:
        column = pl.Series(name, np.array(present, dtype))
    if len(present) == len(cells):
        return column
    filled = np.array([each is not None for each in cells])
    return column.gather(pl.Series(np.cumsum(filled) - 1).scatter(np.flatnonzero(~filled), None))


def vector_text(column: pl.Series) -> pl.Series:
    """A list or array column as JSON, from which every number reads back as the same float64."""
    is_float = (inner := element_type(column.dtype)) is not None and inner.is_float()
    lists = unnamed(column).cast(pl.List(pl.Float64)) if is_float else unnamed(column)
    texts = lists.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null")).list.join(", ")
    return ("[" + texts.str.replace_all("inf", "Infinity", literal=True) + "]").alias(column.name)
