"""DuckDB files. One process cannot have a file open both to read and to write, so scored rows wait in a spool."""

import json
import re
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from ...model import Alongside, DataError, UsageError, option, user_path
from ..carried import UUID, carried_kind, carried_type, to_arrow
from ..connections import database_driver, open_duckdb
from ..formats import Database
from ..options import TableOptions
from ..text_writers import flat
from .names import absent_table, folded, name_parts, only_table, quote, subquery, table_title
from .reading import BATCH_BYTES, Column, Frames, Selected, Stamp, arrow_frames, as_duration, file_stamp, text_as_number
from .spool import Spool
from .writing import (
    Encoded,
    Stored,
    Written,
    as_output_error,
    cannot_hold,
    changed_meanwhile,
    database_file,
    in_microseconds,
    not_a_table,
    would_change,
)

_CONFIG = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
_TABLES = """SELECT table_schema, table_name, table_type = 'BASE TABLE' FROM information_schema.tables
    WHERE table_catalog = current_database() ORDER BY ALL"""
_COLUMNS = """SELECT column_name, data_type, column_default IS NOT NULL FROM duckdb_columns()
    WHERE database_name = current_database() AND schema_name = ? AND table_name = ? ORDER BY column_index"""
_NUMBER = r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE"
_VECTOR = re.compile(rf"({_NUMBER}|DECIMAL\(\d+,\d+\))\[\d*\]")
_NATIVE = re.compile(rf"({_NUMBER}|DECIMAL\(\d+,\d+\)|BOOLEAN|VARCHAR|BLOB)(\[\d*\])*")
_STREAMING_STEPS = {"SEQ_SCAN", "PROJECTION", "FILTER"}
_STAGE = f"kferry_{uuid4().hex}"
_CACHE_BYTES = 2**25
_ROW_GROUP = 122_880
_CHUNK = 2048
"""The rows that DuckDB works on at a time."""
_FIRST_ROWS = 256


@contextmanager
def _connect(path: Path, name: str, read_only: bool = True) -> Iterator[Any]:
    database_driver("pyarrow")
    from pyarrow import ArrowException

    driver = database_driver("duckdb")
    try:
        with driver.connect(str(path.absolute()), read_only, _CONFIG) as connection:
            # A database file is data: its views get no way to other files, or to the network.
            if connection.execute("SELECT current_setting('enable_external_access')").fetchone()[0]:
                # DuckDB makes this folder if need be, and removes it.
                spill = Path(tempfile.gettempdir(), f"kferry-{uuid4().hex}")
                connection.execute("SET temp_directory = ?", [str(spill)])
                connection.execute("SET enable_external_access = false")
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection
    except (driver.Error, ArrowException, OSError) as error:
        raise DataError(f"{name}: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:400]


def _limit_memory(connection: Any, more: float) -> None:
    """DuckDB would keep all that it reads or writes, in up to 80% of the machine's memory."""
    connection.execute(f"SET threads = 1; SET memory_limit = '{int(_CACHE_BYTES + more)}B'")


def _find(connection: Any, name: str) -> Any:
    tables = {(folded(row[0]), folded(row[1])): row for row in connection.execute(_TABLES).fetchall()}
    *_, schema, table = ["main", *name_parts(name)]
    spellings = [(b"main", folded(name)), (folded(schema), folded(table))]
    return next((tables[each] for each in spellings if each in tables), None)


def _steps(plan: list[Any]) -> Iterator[Any]:
    for step in plan:
        yield step
        yield from _steps(step["children"])


class DuckDbSource:
    kind = Database.DUCKDB

    def __init__(self, location: str, options: TableOptions) -> None:
        self._path, self.height = user_path(location), 0.0
        with _connect(self._path, f"Cannot read {location}") as connection:
            table = options.table
            if options.query is not None:
                kinds = [each.type.name for each in connection.extract_statements(options.query)]
                if kinds != ["SELECT"]:
                    raise UsageError(f"{option('query')} must be one SELECT, since reading never writes")
                self.header, rows = connection.sql(options.query).columns, subquery(options.query)
            else:
                tables = connection.execute(_TABLES).fetchall()
                names = [name if schema == "main" else f"{schema}.{name}" for schema, name, _ in tables]
                stored = [name for name, row in zip(names, tables, strict=True) if row[2]]
                table = table or only_table(location, stored if len(stored) == 1 else names)
                if not (found := _find(connection, table)):
                    raise absent_table(location, table, names)
                rows = quote(*found[:2])
                self.header = connection.sql(f"SELECT * FROM {rows}").columns
            self.name = table_title(location, table)
            self._from = f"{rows} AS q ({', '.join(f'c{at}' for at in range(len(self.header)))})"
            types = [row[1] for row in connection.execute(f"DESCRIBE SELECT * FROM {self._from}").fetchall()]
            # The optimizer would drop the scan of a table that it knows to give no rows.
            connection.execute("PRAGMA disable_optimizer")
            plan = connection.execute(f"EXPLAIN (FORMAT JSON) SELECT * FROM {self._from}").fetchall()[0][1]
            steps = list(_steps(json.loads(plan)))
            scanned = {folded(each["extra_info"].get("Table", "").replace('"', "")) for each in steps}
            self.reads = {
                file_stamp(self._path, schema, name)
                for schema, name, _ in connection.execute(_TABLES).fetchall()
                for full in [folded(f".{schema}.{name}".replace('"', ""))]
                if any(each.endswith(full) or each == folded(name.replace('"', "")) for each in scanned)
            }
        self._streams = {each["name"].strip() for each in steps} <= _STREAMING_STEPS
        self._columns = [_column(f"c{at}", declared) for at, declared in enumerate(types)]
        self.vectors = [at for at, declared in enumerate(types) if _VECTOR.fullmatch(declared)]

    def describe(self, positions: Sequence[int]) -> list[Column]:
        return [self._columns[position] for position in positions]

    def fetch(self, selected: Sequence[Selected]) -> Frames:
        with _connect(self._path, f"Cannot read {self.name}") as connection:
            query = f"SELECT {', '.join(each.sql for each in selected)} FROM {self._from}"
            rows = _CHUNK
            if self._streams:
                row_bytes = self._row_bytes(connection, query, selected)
                _limit_memory(connection, 2**21 * len(selected) + 8 * _CHUNK * row_bytes)
                rows = min(int(BATCH_BYTES / 4 / (row_bytes + 8)) + 1, 8 * _CHUNK)
            yield from arrow_frames(connection.sql(query).to_arrow_reader(rows))

    def _row_bytes(self, connection: Any, query: str, selected: Sequence[Selected]) -> float:
        """What a long row may take, by the first rows and by the longest text that DuckDB has noted."""
        first = connection.sql(f"{query} LIMIT {_FIRST_ROWS}").to_arrow_table()
        noted = ", ".join(f"stats({each.sql})::VARCHAR" for each in selected)
        notes = str(connection.execute(f"SELECT {noted} FROM {self._from} LIMIT 1").fetchall())
        longest = re.findall(r"(?i)max.string.length\W+(\d+)", notes)
        return first.nbytes / max(len(first), 1) + sum(map(int, longest))


def _column(sql: str, declared: str) -> Column:
    bare, text = Selected(sql), Selected(f"CAST({sql} AS VARCHAR)")
    if _NATIVE.fullmatch(declared):
        column = Column(declared, bare, bare, declared, is_text=declared == "VARCHAR")
        if declared.startswith("DECIMAL") and _VECTOR.fullmatch(declared):
            return replace(column, for_model=lambda values: values.cast(pl.List(pl.String)).cast(pl.List(pl.Float64)))
        return column
    column = Column(declared, text, text, "VARCHAR")
    if declared == "DATE" or re.fullmatch(r"TIMESTAMP[\w ]*", declared):
        flaw = "an infinite date has no value outside DuckDB"
        return Column(declared, bare, bare, declared, flawed=Selected(f"isinf({sql})"), flaw=flaw)
    if declared == "INTERVAL":
        return replace(
            column,
            plain=Selected(f"epoch_us({sql})"),
            for_model=as_duration,
            for_output=as_duration,
            flawed=Selected(f"year({sql}) <> 0 OR month({sql}) <> 0"),
            flaw="months have no fixed length",
        )
    if declared in ("HUGEINT", "UHUGEINT", "BIGNUM"):
        return replace(column, for_model=text_as_number)
    if declared == "UUID":
        return replace(column, for_output=lambda values: values.ext.to(carried_type(UUID)))
    if declared == "TIME" or declared.endswith("]") or declared.startswith(("STRUCT", "MAP")):
        return replace(column, plain=bare)
    return replace(column, is_text=True)


@contextmanager
def duckdb_target(location: str, table: str, alongside: Alongside) -> Iterator["_Target"]:
    with database_file(user_path(location), alongside) as (path, around_commit), closing(Spool()) as spool:
        target = _Target(path, table, table_title(location, table), spool)
        yield target
        with as_output_error(target.name), _connect(path, "DuckDB", read_only=False) as connection:
            connection.begin()
            target.load(connection)
            with around_commit():
                connection.commit()


class _Target:
    kind = Database.DUCKDB

    def __init__(self, path: Path, table: str, name: str, spool: Spool) -> None:
        self.name, self._table, self._spool = name, table, spool
        self._parts = ["main", *name_parts(table)][-2:]
        self._columns: Sequence[Written] = ()
        self._replace, self._row_bytes = False, 0.0
        self._types: dict[pl.DataType, str] = {}
        self.stored: Sequence[Stored] | None = None
        self.changes: set[Stamp] = set()
        database_driver("pyarrow")
        database_driver("duckdb")
        if path.exists():
            with as_output_error(name), _connect(path, "DuckDB") as connection:
                self.stored = self._look(connection)
            self.changes = {file_stamp(path, *self._parts)}

    def _look(self, connection: Any) -> list[Stored] | None:
        if not (found := _find(connection, self._table)):
            return None
        *self._parts, is_table = found
        if not is_table:
            raise not_a_table(self.name)
        return [Stored(*row) for row in connection.execute(_COLUMNS, self._parts).fetchall()]

    def key(self, name: str) -> Hashable:
        return folded(name)

    def encode(self, column: pl.Series) -> Encoded:
        if isinstance(column.dtype, pl.BaseExtension):
            if carried_kind(column.dtype) == UUID:
                return Encoded(flat(column), "UUID", "VARCHAR")
            column = flat(column)
        if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
            column = column.cast(pl.String)
        elif column.dtype in (pl.Int128, pl.Float16):
            column = column.cast(pl.Float32 if column.dtype.is_float() else pl.Decimal(38, 0))
        elif column.dtype != pl.Datetime("ns"):
            column = in_microseconds(column)
        if column.dtype not in self._types:
            with open_duckdb() as connection:
                declared = connection.from_arrow(_arrow(column.clear().to_frame("c"))).types[0]
            self._types[column.dtype] = "TIME" if column.dtype == pl.Time else str(declared)
        return Encoded(column, self._types[column.dtype], self._types[column.dtype])

    def begin(self, columns: Sequence[Written], replace: bool) -> None:
        for each in columns:
            if each.carrier != each.declared and "UNION(" in each.declared:  # Text does not tell which member it is.
                raise cannot_hold(self.name, each.name, "the values of a union")
        self._columns, self._replace = columns, replace

    def add(self, frame: pl.DataFrame) -> None:
        self._row_bytes = max(self._row_bytes, frame.estimated_size() / max(len(frame), 1))
        self._spool.append(frame)

    def load(self, connection: Any) -> None:
        if self._look(connection) != self.stored:
            raise changed_meanwhile(self.name)
        table, columns = quote(*self._parts), self._columns
        if self.stored is None:
            connection.execute(f"CREATE TABLE {table} ({', '.join(f'{quote(c.name)} {c.declared}' for c in columns)})")
        indexed = "SELECT 1 FROM duckdb_tables() WHERE schema_name = ? AND table_name = ? AND index_count > 0"
        if not connection.execute(indexed, self._parts).fetchall():  # An index must fit in memory.
            _limit_memory(connection, 2**21 * len(columns) + 4 * _ROW_GROUP * self._row_bytes)
        if self.stored is not None and self._replace:
            connection.execute(f"DELETE FROM {table}")
        names = ", ".join(quote(each.name) for each in columns)
        values = ", ".join(each.value(f"c{at}") for at, each in enumerate(columns))
        for at, each in enumerate(columns):
            if each.declared != each.stored:
                self._check(connection, f"c{at}", each)
        self._stage(connection)
        connection.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {_STAGE}")

    def _stage(self, connection: Any) -> None:
        """As a stream, for one statement. A transaction would hold on to each table that was registered in it."""
        import pyarrow as pa

        batches = (batch for at in range(len(self._spool)) for batch in _arrow(self._spool[at]).to_batches())
        reader = pa.RecordBatchReader.from_batches(_arrow(self._spool[0]).schema, batches)
        connection.register(_STAGE, reader.__arrow_c_stream__())  # Given the reader itself, pyarrow would read ahead.

    def _check(self, connection: Any, sql: str, column: Written) -> None:
        self._stage(connection)
        try:
            changed = connection.execute(
                f"SELECT {sql}::VARCHAR FROM {_STAGE} WHERE {column.is_changed(sql)} LIMIT 1"
            ).fetchall()
        except database_driver("duckdb").Error as error:
            raise would_change(self.name, column, _first_line(error)) from None
        if changed:
            raise would_change(self.name, column, f"one is {changed[0][0][:100]!r}")


def _arrow(frame: pl.DataFrame) -> Any:
    import pyarrow as pa

    return pa.table([*map(to_arrow, frame)], frame.columns)
