"""Tables whose columns have types, and whose rows can be fetched by position: frames, Parquet and Arrow IPC."""

import base64
import io
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import accumulate, islice, repeat
from pathlib import Path
from typing import Any

import polars as pl

from ..model import DataError, MissingDependencyError
from .batch import Batch, Places, pick
from .carried import UUID, allow_offset_zones, carried_type, from_arrow, from_uuid_bytes, readable, require_pyarrow
from .formats import ARROW_STREAM_START, TableFormat
from .header import column_names
from .part import Piece, Request
from .stored_types import DAMAGE, NO_QUIRK, Quirk, arrow_quirks, parquet_quirks
from .streams import Stream
from .values import category_text, unnamed
from .vectors import usual_width, vector_columns

_BATCH_CELLS = 2**22
_BATCH_ROWS = 2**18
_PROBED_ROWS = 2**16
_PROBED_VECTORS = 256
_UNSEEN_WIDTH = 256
_READ_BYTES = 2**20
_READS_A_BATCH = 16
"""A decoder takes several times the memory of what it gives."""
_OUT_OF_RANGE = (-(2**63), 2**63 - 1)
"""What Polars makes of an INT96 time that nanoseconds cannot hold."""

Fetch = Callable[[int, int, Sequence[str], bool], pl.DataFrame]
"""From the first row, the number of rows, the columns, and whether they must be exact, as those passed through must."""

InTurn = Callable[[Sequence[str], int, bool], Iterator[pl.DataFrame]]
"""From the columns, about how many rows to give at a time, and whether they must be exact: all the rows in order."""


class TypedPart:
    is_text = False
    delimiter: str | None = None

    def __init__(
        self,
        name: str,
        schema: Mapping[str, pl.DataType],
        height: int,
        fetch: Fetch,
        first: int = 1,
        coded: Collection[str] = (),
        in_turn: InTurn | None = None,
    ) -> None:
        """`coded` names columns of numbers that their owner has declared to be categories.

        `in_turn` reads the vector columns, if fetching some of their rows would decode many more.
        """
        self._schema, self._in_turn = schema, in_turn
        self._widths: dict[tuple[str, bool], int] = {}
        self._waiting = deque[pl.DataFrame]()
        self.vector_columns: Sequence[str] = vector_columns(schema)
        self.name, self._height, self._fetch, self._first = name, height, fetch, first
        self._coded = frozenset(coded)
        self.columns = self.header = list(schema)
        self.text_columns: Sequence[str] = [name for name, dtype in schema.items() if dtype == pl.String]

    def pieces(self, request: Request) -> Iterator[Piece]:
        needed = {*request.passed(self.columns), *request.columns}
        vectors = [name for name in self.vector_columns if name in needed]
        width = len(self.columns) + sum(self._width(name, name in request.columns) for name in vectors)
        ranges = list(batch_ranges(self._height, width))
        sizes, ahead = [len(rows) for rows, _ in ranges], repeat(pl.DataFrame())
        waiting = self._waiting
        if not request.survey:
            self._waiting = deque()
        if vectors and self._in_turn and self._height:
            if waiting and set(vectors) <= set(waiting[0].columns) and not (request.whole or request.survey):
                frames = (pick(waiting.popleft(), vectors) for _ in range(len(waiting)))
            else:
                frames = self._in_turn(vectors, max(sizes[0] // _READS_A_BATCH, 1), request.whole)
            ahead = _recut(frames, sizes, self.name)
        kept = deque[pl.DataFrame]()
        for (rows, progress), read in zip(ranges, ahead, strict=False):
            if read.width and read.estimated_size() * self._height <= request.spare_bytes * len(rows):
                kept.append(read)
            yield Piece(partial(self._parse, rows, request, read), progress)
        if len(kept) == len(ranges):
            self._waiting = kept

    def _width(self, name: str, as_matrix: bool) -> int:
        """About how many values a row has in a vector column, as the first rows show it."""
        if isinstance(dtype := self._schema[name], pl.Array):
            return dtype.size
        if (key := (name, as_matrix and dtype == pl.Struct)) not in self._widths:
            starts = range(0, min(self._height, _PROBED_ROWS), _PROBED_VECTORS)
            fetched = (self._fetch(start, _PROBED_VECTORS, [name], False) for start in starts)
            frames = self._in_turn([name], _PROBED_VECTORS, False) if self._in_turn else fetched
            widths = (usual_width(frame.to_series(), as_matrix) for frame in islice(frames, len(starts)))
            self._widths[key] = next(filter(None, widths), _UNSEEN_WIDTH)
        return self._widths[key]

    def _parse(self, rows: range, request: Request, read: pl.DataFrame) -> Batch:
        columns = list(dict.fromkeys([*request.passed(self.columns), *request.columns]))
        if rest := [name for name in columns if name not in read] if read.width else columns:
            fetched = self._fetch(rows.start, len(rows), rest, request.whole)
            read = fetched.hstack(read) if read.width else fetched
        frame = pick(read, columns)
        places = Places(f"{self.name}, row", range(rows.start + self._first, rows.stop + self._first))
        picked = pick(frame, request.columns)
        if any(isinstance(dtype, pl.Datetime | pl.BaseExtension) for dtype in picked.dtypes):
            picked = pl.DataFrame([*map(readable, picked)])
        if coded := self._coded.intersection(request.columns) - request.numbers:
            picked = picked.with_columns(category_text(frame[name]).cast(pl.Categorical) for name in coded)
        return Batch(picked, request.notation, places, original=frame.clone)


def _recut(frames: Iterator[pl.DataFrame], sizes: Sequence[int], name: str) -> Iterator[pl.DataFrame]:
    """The same rows, in frames of these sizes."""
    held: list[pl.DataFrame] = []
    for size in sizes:
        while sum(map(len, held)) < size:
            if (frame := next(frames, None)) is None:
                raise DataError(f"{name} is damaged: it has fewer rows than it says")
            held.append(frame)
        joined = pl.concat(held, rechunk=False)
        held = [joined[size:]] if len(joined) > size else []
        yield joined[:size].rechunk()


def batch_ranges(height: int, width: int) -> Iterator[tuple[range, float]]:
    """At least one range of rows, each with the share of the table that it completes."""
    step = max(min(_BATCH_CELLS // width, _BATCH_ROWS), 1)
    for start in range(0, max(height, 1), step):
        stop = min(start + step, height)
        yield range(start, stop), stop / height if height else 1.0


def frame_part(frame: pl.DataFrame, name: str, expected: Collection[str], coded: Collection[str]) -> TypedPart:
    if not frame.width:
        raise DataError(f"{name} has no columns")
    frame = frame.clone()
    frame.columns = column_names(frame.columns, expected, name)

    def fetch(start: int, rows: int, columns: Sequence[str], exact: bool) -> pl.DataFrame:
        return pick(frame, columns).slice(start, rows)

    return TypedPart(name, frame.schema, frame.height, fetch, 0, coded)


class ColumnarFile:
    """A Parquet or Arrow IPC file. Each batch is a query of its own, so nothing is held between batches."""

    def __init__(self, stream: Stream, format: TableFormat, constants: Sequence[pl.Series]) -> None:
        self._name, self._format = stream.name, format
        self._is_stream = stream.read(len(ARROW_STREAM_START)) == ARROW_STREAM_START
        self._source = stream.source if isinstance(stream.source, Path) and not stream.is_gzip else stream.read(-1)
        self._nanoseconds: dict[str, pl.LazyFrame] = {}
        with self._errors():
            stored = self._open()
        if not stored:
            raise DataError(f"{self._name} has no columns")
        self._positions = {name: position for position, name in enumerate(stored)}
        self._constants = {column.name: column for column in constants if column.name not in stored}
        self.schema = pl.Schema({**stored, **{name: column.dtype for name, column in self._constants.items()}})

    def part(self, schema: pl.Schema) -> TypedPart:
        """With the types and order of `schema`, which all the files of the table share."""
        shared = {name: schema[name] for name in schema if name in self.schema}
        return TypedPart(
            self._name, shared, self._height, partial(self._fetch, schema), in_turn=partial(self._in_turn, schema)
        )

    def _open(self) -> dict[str, pl.DataType]:
        self._quirks, notes = self._read_quirks()
        if self._having(Quirk.OFFSET_ZONE):
            allow_offset_zones()
        self._foreign = self._having(Quirk.WIDE_DECIMAL | Quirk.UNKNOWN)
        if blocking := self._foreign if self._is_stream else self._having(Quirk.UNKNOWN):
            require_pyarrow(blocking[0], "can be read")
            self._foreign = list(self._quirks)
            file = self._arrow_file()
            self._height = file.metadata.num_rows if self._format is TableFormat.PARQUET else len(file)
            return {each.name: each.dtype for each in self._foreign_columns(0, 0, self._foreign)}

        self._rows = self._scan()
        stored = dict(self._rows.collect_schema())
        self._height = self._rows.select(pl.len()).collect().item()
        if "ARROW:schema" not in notes:  # If it is there, Polars takes the unit of INT96 times from it.
            self._settle_int96(stored, "UTC" if "org.apache.spark.version" in notes else None)  # Spark's are instants.
        stored |= dict.fromkeys(self._having(Quirk.UUID), carried_type(UUID))
        stored |= {name: pl.String() for name in self._having(Quirk.TEXT) if stored[name] == pl.Binary}
        if self._foreign and find_spec("pyarrow"):
            return stored | {each.name: each.dtype for each in self._foreign_columns(0, 0, self._foreign)}
        return stored | dict.fromkeys(self._foreign, carried_type("decimal256"))

    def _read_quirks(self) -> tuple[dict[str, Quirk], dict[str, str]]:
        """By column, and the notes of a Parquet file."""
        source = self._source
        try:
            with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                if self._format is TableFormat.ARROW:
                    return arrow_quirks(file), {}
                quirks, notes = parquet_quirks(file), pl.read_parquet_metadata(source)
            if kept := notes.get("ARROW:schema"):
                for name, more in arrow_quirks(io.BytesIO(base64.b64decode(kept))).items():
                    quirks[name] = quirks.get(name, NO_QUIRK) | more & (Quirk.OFFSET_ZONE | Quirk.UNKNOWN)
        except DAMAGE:
            raise OSError("its schema is cut off or damaged") from None
        return quirks, notes

    def _having(self, quirk: Quirk) -> list[str]:
        return [name for name, found in self._quirks.items() if found & quirk]

    def _scan(self, schema: dict[str, pl.DataType] | None = None) -> pl.LazyFrame:
        if self._format is TableFormat.PARQUET:
            return pl.scan_parquet(self._source, glob=False, hive_partitioning=False, schema=schema)
        if self._is_stream:
            return pl.read_ipc_stream(self._source).lazy()
        return pl.scan_ipc(self._source, glob=False, hive_partitioning=False)

    def _settle_int96(self, stored: dict[str, pl.DataType], zone: str | None) -> None:
        """Microseconds hold every year. A column whose first rows show finer times keeps its nanoseconds."""
        self._read_as = dict(stored)
        for name in self._having(Quirk.INT96):
            self._nanoseconds[name] = self._rows.select(pl.nth(list(stored).index(name)))
            unit = "ns" if self._int96_needs(name, 0, _PROBED_ROWS)[0] else "us"
            if not _holds_map(stored[name]):  # Within a map, Polars reads only nanoseconds.
                self._read_as[name] = _in_unit(stored[name], unit)
            stored[name] = _in_unit(stored[name], unit, zone)
        if self._nanoseconds:
            self._rows = self._scan(self._read_as)

    def _int96_needs(self, name: str, start: int, rows: int) -> tuple[bool, bool]:
        """Whether these rows need nanoseconds, and whether they need more years than those hold."""
        found = [each.cast(pl.Int64) for each in _times(self._nanoseconds[name].slice(start, rows).collect()[name])]
        ticks = pl.concat([pl.Series(dtype=pl.Int64), *found])
        far = ticks.is_in(_OUT_OF_RANGE)
        return (ticks.filter(~far) % 1000 != 0).any(), far.any()

    def _fetch(self, schema: pl.Schema, start: int, rows: int, columns: Sequence[str], exact: bool) -> pl.DataFrame:
        found = {name: column.new_from_index(0, rows) for name, column in self._constants.items()}
        with self._errors():
            if foreign := [name for name in columns if name in self._foreign]:
                found |= {each.name: each for each in self._foreign_columns(start, rows, foreign)}
            if positions := [self._positions[name] for name in columns if name not in found]:
                frame = self._rows.slice(start, rows).select(pl.nth(positions)).collect()
                found |= {each.name: self._as_stored(each) for each in frame}
            for name in self._nanoseconds.keys() & columns if exact else ():
                fine, far = self._int96_needs(name, start, rows)
                if (fine and _counts_in(self.schema[name], "us")) or (far and _counts_in(self._read_as[name], "ns")):
                    raise DataError(
                        f"{self._name}: column {name!r} has INT96 times that kferry cannot pass through exactly. "
                        "Save them in a standard timestamp type, or drop the column"
                    )
        return pl.DataFrame([self._widened(found[name], schema[name], exact) for name in columns])

    def _in_turn(self, schema: pl.Schema, columns: Sequence[str], rows: int, exact: bool) -> Iterator[pl.DataFrame]:
        with self._errors():
            for frame in self._stored_in_turn(columns, rows):
                yield pl.DataFrame([self._widened(self._as_stored(each), schema[each.name], exact) for each in frame])

    def _stored_in_turn(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """Polars decodes several whole row groups ahead, which may be gigabytes. pyarrow reads Parquet by the page."""
        positions = [self._positions[name] for name in columns]
        if not find_spec("pyarrow") or (self._is_stream and not self._foreign):
            yield from self._rows.select(pl.nth(positions)).collect_batches(chunk_size=rows)
            return
        import pyarrow as pa

        try:
            for batch in self._arrow_batches(columns, rows):
                yield pl.DataFrame([from_arrow(name, batch.column(name)) for name in columns])
        except pa.ArrowException as error:
            raise OSError(str(error)) from None
        finally:
            pa.default_memory_pool().release_unused()

    def _arrow_batches(self, columns: Sequence[str], rows: int) -> Iterator[Any]:
        import pyarrow as pa

        if self._format is TableFormat.PARQUET:
            yield from self._arrow_file().iter_batches(rows, columns=list(columns), use_threads=False)
        elif self._foreign:
            yield from self._ipc_table.to_batches(rows)
        else:
            wanted = pa.ipc.IpcReadOptions(included_fields=[self._positions[name] for name in columns])
            with self._ipc_source() as source:
                file = pa.ipc.open_file(source, options=wanted)
                for index in range(file.num_record_batches):
                    yield from pa.table(file.get_batch(index)).to_batches(rows)

    def _as_stored(self, column: pl.Series) -> pl.Series:
        if column.dtype == self.schema[column.name]:
            return column
        is_uuid = Quirk.UUID in self._quirks[column.name]
        return from_uuid_bytes(column) if is_uuid else column.cast(self.schema[column.name])

    def _widened(self, column: pl.Series, dtype: pl.DataType, exact: bool) -> pl.Series:
        """In the type that the files of a folder share."""
        if column.dtype == dtype:
            return column
        with suppress(pl.exceptions.PolarsError):
            own = unnamed(column)
            wide = own.cast(dtype, strict=False)
            as_text = dtype == pl.String and not own.dtype.is_nested()
            is_kept = not exact or as_text or own.null_count() == len(own)
            if wide.null_count() == own.null_count() and (is_kept or wide.cast(own.dtype, strict=False).equals(own)):
                return wide.alias(column.name)
        raise DataError(
            f"{self._name}: column {column.name!r} is {column.dtype} here, and has another type in other files of the "
            "table. No type holds the values of all exactly. Give it one type, or take each file alone"
        )

    def _foreign_columns(self, start: int, rows: int, names: Sequence[str]) -> list[pl.Series]:
        """Through pyarrow."""
        require_pyarrow(names[0], "can be read")
        import pyarrow as pa

        try:
            table = self._arrow_file()
            if self._format is TableFormat.PARQUET:
                sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
                firsts = [0, *accumulate(sizes)]
                groups = [at for at, size in enumerate(sizes) if start - size < firsts[at] < start + rows]
                start -= firsts[groups[0]] if groups else start
                table = table.read_row_groups(groups, list(names))
            return [from_arrow(name, table.column(name).slice(start, rows)) for name in names]
        except pa.ArrowException as error:
            raise OSError(str(error)) from None

    def _arrow_file(self) -> Any:
        """A ParquetFile for one thread, or the table of an IPC file."""
        if self._format is TableFormat.ARROW:
            return self._ipc_table
        from pyarrow.parquet import ParquetFile

        source = self._source if isinstance(self._source, Path) else io.BytesIO(self._source)
        return ParquetFile(source, buffer_size=_READ_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us")

    @cached_property
    def _ipc_table(self) -> Any:
        import pyarrow as pa

        with self._ipc_source() as source:
            return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(source).read_all()

    def _ipc_source(self) -> Any:
        import pyarrow as pa

        return pa.OSFile(str(self._source)) if isinstance(self._source, Path) else pa.BufferReader(self._source)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except MissingDependencyError as error:
            raise error.within(self._name) from None
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            reason = str(error).partition("\n")[0][:200]
            raise DataError(f"{self._name} cannot be read as {self._format.value}: {reason}") from None


def _in_unit(dtype: pl.DataType, unit: Any, zone: str | None = None) -> pl.DataType:
    return _with_times(dtype, lambda each: pl.Datetime(unit, each.time_zone or zone))


def _counts_in(dtype: pl.DataType, unit: str) -> bool:
    return dtype == _in_unit(dtype, unit)


def _holds_map(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_holds_map(field.dtype) for field in dtype.fields)
    return _holds_map(dtype.inner) if isinstance(dtype, pl.List) else isinstance(dtype, pl.Map)


def _times(column: pl.Series) -> Iterator[pl.Series]:
    """Its times, however deep they lie."""
    column = unnamed(column)
    if isinstance(column.dtype, pl.Map):
        yield from _times(column.map.entries())
    elif isinstance(column.dtype, pl.List):
        yield from _times(column.explode())
    elif isinstance(column.dtype, pl.Struct):
        for field in column.struct.unnest():
            yield from _times(field)
    elif column.dtype == pl.Datetime:
        yield column


def common_schema(schemas: Sequence[pl.Schema]) -> pl.Schema:
    """Every column, with the type that best holds its values from each of `schemas`. Text is the last resort."""
    found: dict[str, list[pl.DataType]] = {}
    for schema in schemas:
        for column, dtype in schema.items():
            if dtype not in found.setdefault(column, []):
                found[column].append(dtype)
    return pl.Schema({column: _common_type(types) if types[1:] else types[0] for column, types in found.items()})


def _common_type(types: Sequence[pl.DataType]) -> pl.DataType:
    times: list[Any] = []
    for dtype in types:
        _with_times(dtype, lambda each: times.append(each) or each)
    plain = [each for each in types if each != pl.Null]
    # Polars would take the coarsest unit, and would give a zone to times that have none.
    unit: Any = max((each.time_unit for each in times), key=("ms", "us", "ns").index, default="us")
    zones = {each.time_zone for each in plain if isinstance(each, pl.Datetime)}
    if None not in zones or len(zones) == 1:

        def finest(each: Any) -> pl.DataType:
            if each == pl.Duration:
                return pl.Duration(unit)
            return pl.Datetime(unit, "UTC" if len(zones) > 1 else each.time_zone)

        with suppress(pl.exceptions.PolarsError):
            frames = [pl.Schema({"": _with_times(each, finest)}).to_frame() for each in plain]
            common = pl.concat(frames, how="vertical_relaxed").dtypes[0]
            # It would also turn dates into numbers.
            if not common.is_numeric() or not any(each.is_temporal() for each in plain):
                return common
    return pl.String()


def _with_times(dtype: Any, change: Callable[[Any], pl.DataType]) -> pl.DataType:
    """`dtype`, with `change` made to each Datetime and Duration in it."""
    match dtype:
        case pl.Datetime() | pl.Duration():
            return change(dtype)
        case pl.List():
            return pl.List(_with_times(dtype.inner, change))
        case pl.Map():
            return pl.Map(_with_times(dtype.key, change), _with_times(dtype.value, change))
        case pl.Struct():
            return pl.Struct({field.name: _with_times(field.dtype, change) for field in dtype.fields})
    return dtype
