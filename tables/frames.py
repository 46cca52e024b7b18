"""Tables of other libraries, in as Polars and out again as what they were. No library is imported to look for it."""

import datetime as dt
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import check_not_forked
from ..model import DataError, UsageError, positional_names
from .carried import allow_offset_zones, from_arrow
from .values import category_text, value_text
from .vectors import cell_vector, vector_series


class MemoryTable(Protocol):
    """A table in memory, whose columns are converted only when asked for."""

    names: list[str]
    height: int
    named: bool
    """False if `names` only stand for positions."""

    def column(self, position: int) -> pl.Series: ...

    def extended(self, added: pl.DataFrame) -> Any:
        """A new table of the original kind, with the columns of `added` after its own."""
        ...


def as_table(rows: Any) -> pl.DataFrame:
    """A pandas, Polars or Arrow table, a dict of columns, one dict a row, or a 2-D array, as Polars."""
    check_not_forked()
    if isinstance(rows, pl.DataFrame):
        return rows
    frame = open_frame(rows)
    for name, count in Counter(frame.names).items():
        if count > 1:
            raise DataError(f"the table has {count} columns named {name!r}. Rename or drop all but one")
    return pl.DataFrame({name: frame.column(position) for position, name in enumerate(frame.names)})


def coded_columns(rows: Any) -> list[str]:
    """The pandas categoricals whose levels are numbers. Polars has no such type, so `as_table` gives the numbers."""
    types = rows.dtypes.items() if _is(rows, "pandas", "DataFrame") else ()
    return [str(name) for name, each in types if each.name == "category" and each.categories.dtype.kind in "iuf"]


def open_frame(rows: Any, is_one_row: Callable[[Mapping[Any, Any]], bool] = lambda _: False) -> MemoryTable:
    """`is_one_row` settles what a dict of lists is, since a list may be a column or one row's vector."""
    if isinstance(rows, pl.DataFrame | pl.LazyFrame):
        return _PolarsFrame(rows.collect() if isinstance(rows, pl.LazyFrame) else rows)
    if _is(rows, "pandas", "DataFrame"):
        return _PandasFrame(rows)
    if _is(rows, "pyarrow", "Table") or _is(rows, "pyarrow", "RecordBatch"):
        return _ArrowFrame(rows)
    if _is(rows, "pandas", "Series"):
        raise UsageError("expected a table, not a pandas Series. Use .to_dict() for a row, or .to_frame() for a column")
    if isinstance(rows, str | os.PathLike):
        raise UsageError("expected rows in memory, not a path. For a file, use kferry.score(model, path, out)")
    if isinstance(rows, Mapping):
        return _ColumnsFrame(rows) if holds_columns(rows) and not is_one_row(rows) else _RecordFrame([rows])
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return _RecordsFrame(rows)
    if isinstance(rows, np.ndarray) and rows.dtype.names:
        return _StructuredFrame({name: rows[name] for name in rows.dtype.names})
    if hasattr(rows, "__arrow_c_stream__"):
        return _PolarsFrame(pl.DataFrame(rows))
    if isinstance(rows, list | tuple) or hasattr(rows, "__array__"):
        return _array_frame(rows)
    raise UsageError(
        f"expected a pandas, Polars or Arrow table, a dict, a list of dicts or a 2-D array, not {type(rows).__name__}"
    )


def plain_numbers(rows: Any, choose: Callable[[Sequence[str], bool], list[int]]) -> NDArray[np.float64] | None:
    """The chosen columns of a pandas table as a matrix, if NumPy holds them all as numbers. It needs no Polars."""
    if not _is(rows, "pandas", "DataFrame"):
        return None
    frame = _PandasFrame(rows)
    chosen = rows.iloc[:, choose(frame.names, frame.named)]
    is_plain = all(isinstance(each, np.dtype) and each.kind in "biuf" for each in chosen.dtypes)
    return chosen.to_numpy(np.float64) if is_plain else None


def holds_columns(rows: Mapping[Any, Any]) -> bool:
    """Whether a dict is a table of columns, rather than one row."""
    return bool(rows) and all(
        hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping) for value in rows.values()
    )


def as_series(name: str, values: Any) -> pl.Series:
    """One column of any library, or a list."""
    if isinstance(values, pl.Series):
        return _from_objects(name, values.to_list()) if values.dtype == pl.Object else values.alias(name)
    if _is(values, "pandas", "Series"):
        return _from_pandas(name, values)
    if _is(values, "pyarrow", "Array") or _is(values, "pyarrow", "ChunkedArray"):
        return from_arrow(name, values)
    if isinstance(values, np.ndarray):
        if values.ndim == 2 and values.shape[1] and values.dtype.kind in "biuf" and values.itemsize <= 8:
            values = values.astype(np.uint8) if values.dtype == bool else values
            values = np.ma.filled(values.astype(np.float64), np.nan) if hasattr(values, "mask") else values
            return pl.Series(name, np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
        if values.ndim != 1:
            raise DataError(f"column {name!r} has shape {values.shape}, expected a value or a vector in each row")
        if values.dtype.kind in "mM":
            unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
            return pl.Series(name, values.astype(f"{values.dtype.kind}8[{unit}]"))
        if values.dtype.kind in "biuf" and values.itemsize <= 8 and not hasattr(values, "mask"):
            return pl.Series(name, np.asarray(values))
        return _from_objects(name, values.tolist())
    return _from_objects(name, list(values))


def _is(value: Any, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _from_pandas(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return as_series(name, column.to_numpy())
    if column.dtype == "category":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        levels = as_series("", column.cat.categories.to_series())
        return (levels.cast(pl.Categorical) if levels.dtype == pl.String else levels).gather(codes).alias(name)
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return from_arrow(name, column.array.__arrow_array__())
    if column.dtype.kind in "biuf" and (storage := getattr(column.dtype, "numpy_dtype", None)) is not None:
        filled = column.to_numpy(dtype=storage, na_value=0)
        return pl.Series(name, filled).scatter(np.flatnonzero(column.isna()), None)
    if column.dtype.kind == "M":
        instants: Any = _from_pandas(name, column.dt.tz_convert(None))
        return instants.cast(pl.Datetime(instants.dtype.time_unit, _zone_name(column.dt.tz)))
    return _from_objects(name, column.to_numpy(dtype=object, na_value=None).tolist())


def _zone_name(zone: dt.tzinfo) -> str:
    """UTC stands in for a zone that has neither a name nor one offset. The instants are the same."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if not (offset := zone.utcoffset(None)):
        return "UTC"
    hours, minutes = divmod(abs(offset) // dt.timedelta(minutes=1), 60)
    if minutes:
        allow_offset_zones()
    return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}"


def _from_objects(name: str, values: list[Any]) -> pl.Series:
    """Values of one kind keep their type. A mixture becomes text, from which every number reads back exactly."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {str} and not kinds <= {float}:
        gaps = {type(getattr(sys.modules.get("pandas"), gap, None)) for gap in ("NA", "NaT")}
        values = [None if type(each) in gaps or (isinstance(each, float) and each != each) else each for each in values]
        kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, list | tuple | np.ndarray) or hasattr(kind, "toArray") for kind in kinds):
        cells = [cell_vector(each) for each in values]
        if all(cell is not None or each is None for cell, each in zip(cells, values, strict=True)):
            return vector_series(name, cells)
        # Among other things, a vector is text that reads back.
        values = [each if cell is None else json.dumps(cell.tolist()) for cell, each in zip(cells, values, strict=True)]
        kinds = set(map(type, values)) - {type(None)}
    try:
        if not kinds:
            return pl.Series(name, values)
        if kinds == {str}:
            return pl.Series(name, values, dtype=pl.String)
        if kinds in ({bytes}, {dt.date}):
            return pl.Series(name, values)
        if kinds == {np.ndarray}:  # Its own text is rounded, and cut short.
            values = [None if each is None else each.tolist() for each in values]
        if Decimal in kinds and (decimals := _as_decimals(name, values)) is not None:
            return decimals
        for bases, convert, dtype in _PYTHON_TYPES:
            if all(issubclass(kind, bases) for kind in kinds):
                converted = [None if each is None else convert(each) for each in values]
                if len(kinds) == 1 or converted == values:
                    return pl.Series(name, converted, dtype=dtype)
    except UnicodeEncodeError as error:
        raise DataError(f"column {name!r} holds {error.object[:40]!r}, which is not valid Unicode") from None
    except (OverflowError, TypeError):
        pass  # A whole number past 64 bits, which text holds exactly.
    return pl.Series(name, [value_text(each) for each in values], dtype=pl.String)


def _as_decimals(name: str, values: list[Any]) -> pl.Series | None:
    """If they are all Decimals, and one decimal type holds them."""
    present = [each for each in values if each is not None]
    if not all(isinstance(each, Decimal) and each.is_finite() for each in present):
        return None
    scale = max(0, *(-each.as_tuple().exponent for each in present))
    if max(0, *(each.adjusted() + 1 for each in present)) + scale <= 38:
        return pl.Series(name, values, dtype=pl.Decimal(38, scale))
    return pl.Series(name, [None if each is None else str(each) for each in values], dtype=pl.String)


_PYTHON_TYPES = (
    ((bool, np.bool_), bool, pl.Boolean),
    ((int, np.integer), int, pl.Int64),
    ((int, float, np.integer, np.floating, np.bool_, Decimal), float, pl.Float64),
)


def _names(labels: Iterable[Any]) -> list[str]:
    return [str(label) for label in labels]


class _PolarsFrame:
    def __init__(self, table: pl.DataFrame) -> None:
        self.table, self.names, self.named, self.height = table, table.columns, True, len(table)

    def column(self, position: int) -> pl.Series:
        column = self.table.to_series(position)
        return as_series(column.name, column)

    def extended(self, added: pl.DataFrame) -> Any:
        return self.table.hstack(added)


class _PandasFrame:
    def __init__(self, table: Any) -> None:
        labels = table.columns.tolist()
        self.table, self.names, self.named = table, _names(labels), labels != list(range(len(labels)))
        self.height = len(table)

    def column(self, position: int) -> pl.Series:
        return as_series(self.names[position], self.table.iloc[:, position])

    def extended(self, added: pl.DataFrame) -> Any:
        import pandas as pd

        def converted(column: pl.Series) -> Any:
            if column.dtype.is_integer() and column.has_nulls():
                return pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
            if column.dtype == pl.String and "pyarrow" in sys.modules:
                return column.to_pandas().array
            return column.to_numpy()

        columns = pd.DataFrame({column.name: converted(column) for column in added}, index=self.table.index)
        result = pd.concat([self.table, columns], axis=1)
        result.attrs, result.columns.name = self.table.attrs, self.table.columns.name
        return result


class _ArrowFrame:
    def __init__(self, table: Any) -> None:
        self.table, self.names, self.named, self.height = table, table.schema.names, True, len(table)

    def column(self, position: int) -> pl.Series:
        return as_series(self.names[position], self.table.column(position))

    def extended(self, added: pl.DataFrame) -> Any:
        table = self.table
        for column in added:
            table = table.append_column(column.name, column.rechunk().to_arrow())
        return table


class _ColumnsFrame:
    def __init__(self, columns: Mapping[Any, Any]) -> None:
        self.columns, self.names, self.named = columns, _names(columns), True
        self.values = list(columns.values())
        self.height = len(self.values[0])
        for name, values in zip(self.names, self.values, strict=True):
            if len(values) != self.height:
                raise DataError(f"column {name!r} has {len(values)} values, but {self.names[0]!r} has {self.height}")

    def column(self, position: int) -> pl.Series:
        return as_series(self.names[position], self.values[position])

    def extended(self, added: pl.DataFrame) -> Any:
        if isinstance(self.values[0], np.ndarray):
            return {**self.columns, **{column.name: column.to_numpy() for column in added}}
        return {**self.columns, **added.to_dict(as_series=False)}


class _RecordsFrame:
    """One dict a row. A key that only some rows have is a gap in the others."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self.records, self.keys = records, list(dict.fromkeys(key for record in records for key in record))
        self.names, self.named, self.height = _names(self.keys), True, len(records)

    def column(self, position: int) -> pl.Series:
        key = self.keys[position]
        return _from_objects(self.names[position], [record.get(key) for record in self.records])

    def extended(self, added: pl.DataFrame) -> Any:
        return [{**record, **more} for record, more in zip(self.records, added.iter_rows(named=True), strict=True)]


class _RecordFrame(_RecordsFrame):
    def extended(self, added: pl.DataFrame) -> Any:
        return super().extended(added)[0]


class _StructuredFrame(_ColumnsFrame):
    """The columns of an array. It comes back structured, since the added columns have names and types of their own."""

    def extended(self, added: pl.DataFrame) -> Any:
        columns = super().extended(added)
        result = np.empty(self.height, dtype=[(name, each.dtype, each.shape[1:]) for name, each in columns.items()])
        for name, column in columns.items():
            result[name] = column
        return result


def _array_frame(rows: Any) -> MemoryTable:
    array = np.array(rows, dtype=object) if isinstance(rows, list | tuple | np.matrix) else np.asanyarray(rows)
    if array.ndim != 2 or not array.shape[1]:
        raise DataError(f"expected a 2-D array with rows of equal length, found shape {array.shape}")
    frame = _StructuredFrame(dict(zip(positional_names(array.shape[1]), array.T, strict=True)))
    frame.named = False
    return frame


def ordered_levels(rows: Any) -> dict[str, list[str]]:
    """The ordered pandas categoricals, each with the text of its levels from the lowest."""
    types = rows.dtypes.items() if _is(rows, "pandas", "DataFrame") else ()
    ordered = {str(name): each.categories for name, each in types if each.name == "category" and each.ordered}
    return {name: category_text(as_series(name, levels.to_series())).to_list() for name, levels in ordered.items()}
