"""Columns of types that Polars lacks, carried from a table to its output without a change.

Such a column travels as exact text, in an extension type that remembers what it was. Text formats write that text.
Parquet and Arrow get the type back through pyarrow, which is imported only then.
"""

import os
import re
from decimal import Decimal
from importlib.util import find_spec
from typing import Any

import polars as pl

from ..model import MissingDependencyError, OutputError
from .values import unnamed

UUID = "extension<arrow.uuid>"

_CARRIED = "kferry.carried"
_WIDE_DECIMAL = re.compile(r"decimal256\((\d+), (-?\d+)\)")
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
_MOST_DIGITS = 38


def carried_type(kind: str) -> pl.DataType:
    """`kind` is the type as pyarrow spells it."""
    return pl.Extension(_CARRIED, pl.String, kind)


def carried_kind(dtype: pl.DataType) -> str | None:
    return dtype.ext_metadata() if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == _CARRIED else None


def require_pyarrow(name: str, reason: str) -> None:
    if find_spec("pyarrow") is None:
        raise MissingDependencyError(f"column {name!r} {reason} only with pyarrow. Run: pip install pyarrow")


def allow_offset_zones() -> None:
    """Polars then holds and stores a zone such as +05:30, but cannot compute in it. Only a table with one asks."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def zone_minutes(dtype: pl.DataType) -> int | None:
    """The offset of a time zone that has no name."""
    if isinstance(dtype, pl.Datetime) and (found := _OFFSET.fullmatch(dtype.time_zone or "")):
        return int(found[1] + "1") * (60 * int(found[2]) + int(found[3]))
    return None


def from_uuid_bytes(column: pl.Series) -> pl.Series:
    text = unnamed(column).bin.encode("hex").str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    return text.ext.to(carried_type(UUID)).alias(column.name)


def from_arrow(name: str, array: Any) -> pl.Series:
    """A pyarrow array of any type."""
    import pyarrow as pa

    kind = array.type
    if pa.types.is_decimal256(kind) and kind.precision <= _MOST_DIGITS:
        return pl.Series(name, array.cast(pa.decimal128(kind.precision, kind.scale)))
    if not _polars_holds(kind):
        texts = [
            format(each, "f") if isinstance(each, Decimal) else None if each is None else str(each)
            for each in array.to_pylist()
        ]
        return pl.Series(texts, dtype=pl.String).ext.to(carried_type(str(kind))).alias(name)
    column = pl.Series(name, array)
    return from_uuid_bytes(column) if str(kind) == UUID else column


def admit_zones(schema: Any) -> None:
    """Let Polars take the times of a pyarrow schema. Spark gives them its session's zone, which may be +05:30."""
    for kind in schema.types:
        _polars_holds(kind)


def _polars_holds(kind: Any) -> bool:
    from pyarrow import types

    if types.is_timestamp(kind) and (offset := _OFFSET.fullmatch(kind.tz or "")) and offset[3] != "00":
        allow_offset_zones()
    lacks = ("decimal256", "interval", "union", "run_end_encoded", "list_view", "large_list_view")
    if any(getattr(types, f"is_{each}")(kind) for each in lacks):
        return False
    inner = [kind.field(index).type for index in range(kind.num_fields)]
    inner += [getattr(kind, each) for each in ("storage_type", "value_type") if not inner and hasattr(kind, each)]
    return all(map(_polars_holds, inner))


def check_restorable(name: str, kind: str) -> None:
    if kind != UUID and not _WIDE_DECIMAL.fullmatch(kind):
        raise OutputError(f"column {name!r} holds {kind} values, which kferry writes only as text. Write CSV instead")
    require_pyarrow(name, "keeps its type in Parquet and Arrow output")


def to_arrow(column: pl.Series) -> Any:
    """A pyarrow array, of the type that the column came in."""
    import pyarrow as pa

    if (kind := carried_kind(column.dtype)) is None:
        return column.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    text = unnamed(column).ext.storage()
    if digits := _WIDE_DECIMAL.fullmatch(kind):
        return to_arrow(text).cast(pa.decimal256(int(digits[1]), int(digits[2])))
    raw = to_arrow(text.str.replace_all("-", "", literal=True).str.decode("hex"))
    return pa.ExtensionArray.from_storage(pa.uuid(), raw.cast(pa.binary(16)))


def is_opaque(dtype: pl.DataType) -> bool:
    """Whether it is an extension type whose stored numbers mean something else, as 600 means January 2020."""
    return (
        isinstance(dtype, pl.BaseExtension) and dtype.ext_storage().is_numeric() and dtype.ext_name() != "arrow.bool8"
    )


def readable(column: pl.Series) -> pl.Series:
    """The column in a type that Polars can compute with. Values that are neither numbers nor text become a struct."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and zone_minutes(dtype) is not None:
        return column.cast(pl.Datetime(dtype.time_unit, "UTC"))
    if not isinstance(dtype, pl.BaseExtension):
        return column
    stored, kind = unnamed(column).ext.storage().alias(column.name), carried_kind(dtype)
    if kind is not None and _WIDE_DECIMAL.fullmatch(kind):
        return stored.cast(pl.Float64)
    if kind not in (None, UUID) or is_opaque(dtype):
        return stored.to_frame(kind or dtype.ext_name()).to_struct(column.name)
    return stored.cast(pl.Boolean) if dtype.ext_name() == "arrow.bool8" else readable(stored)
