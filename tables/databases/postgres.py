"""PostgreSQL, through ADBC.

ADBC sends Arrow values in COPY's binary form without a look at the column that takes them. So rows go straight into a
table only if each of its types is the one that they were encoded for, and otherwise through a temporary table.
"""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from ...model import Alongside, DataError, OutputError, option
from ..carried import UUID, carried_kind, carried_type, readable, to_arrow
from ..connections import open_postgres
from ..formats import Database
from ..options import TableOptions
from ..text_writers import flat
from ..values import unnamed
from .names import absent_table, name_parts, no_table_named, quote, subquery, table_title
from .reading import BATCH_BYTES, Column, Frames, Selected, Stamp, arrow_frames, as_duration, text_as_number
from .writing import (
    Encoded,
    Stored,
    Written,
    as_output_error,
    cannot_hold,
    changed_meanwhile,
    in_microseconds,
    not_a_table,
    rows_held_back,
    would_change,
)

_SECONDS_TO_CONNECT = 10
_LONGEST_NAME = 63
_STAGE = "kferry_stage"
# Text then means the same to the server that writes it and the one that reads it.
_SETTINGS = """SELECT set_config(name, value, true) FROM (VALUES ('client_encoding', 'UTF8'), ('DateStyle', 'ISO'),
    ('IntervalStyle', 'iso_8601'), ('extra_float_digits', '3'), ('synchronize_seqscans', 'off')) AS s (name, value)"""
_TABLES = """SELECT CASE WHEN pg_table_is_visible(c.oid) THEN relname::text ELSE nspname || '.' || relname END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname NOT IN ('pg_catalog', 'information_schema') ORDER BY 1"""
_RELATION = """SELECT c.oid::int8, nspname::text, relname::text, relkind::text, reltuples::float8
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)"""
_COLUMNS = """SELECT attname::text, format_type(atttypid, atttypmod), atthasdef OR attidentity <> '', atttypid::int8
    FROM pg_attribute WHERE attrelid = $1::int8::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# A domain stands for the type beneath it. Only a built-in type is sure to have one binary form on every server.
_TYPE = """WITH RECURSIVE chain AS (
        SELECT oid, typbasetype FROM pg_type WHERE oid = $1::int8::oid
        UNION ALL SELECT t.oid, t.typbasetype FROM pg_type t JOIN chain ON t.oid = chain.typbasetype)
    SELECT format_type($1::int8::oid, -1), CASE WHEN is_built_in THEN typname::text ELSE '' END,
        CASE WHEN is_built_in AND typsend <> 0 AND typname !~ '^_?(reg|aclitem)' THEN typsend::text END
    FROM chain JOIN pg_type USING (oid), LATERAL (SELECT typnamespace = 'pg_catalog'::regnamespace) AS b (is_built_in)
    WHERE chain.typbasetype = 0"""
_BENEATH = """WITH RECURSIVE chain (id, modifier, depth) AS (
        SELECT atttypid, atttypmod, 0 FROM pg_attribute WHERE attrelid = $1::int8::oid AND attname::text = $2
        UNION ALL SELECT typbasetype, typtypmod, depth + 1 FROM pg_type JOIN chain ON oid = id WHERE typbasetype <> 0)
    SELECT format_type(id, modifier) FROM chain ORDER BY depth DESC LIMIT 1"""
_LOCKED = "SELECT relation::int8 FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'"
_BELOW = """WITH RECURSIVE
    below (id) AS (SELECT $1::int8::oid UNION SELECT inhrelid FROM pg_inherits JOIN below ON inhparent = id)"""
_FAMILY = f"""{_BELOW},
    above (id) AS (SELECT $1::int8::oid UNION SELECT inhparent FROM pg_inherits JOIN above ON inhrelid = id)
    SELECT id::int8 FROM below UNION SELECT id::int8 FROM above"""
_CASCADES = f"""{_BELOW} SELECT 'a foreign key', conrelid::regclass::text FROM pg_constraint
    WHERE confrelid IN (TABLE below) AND conrelid NOT IN (TABLE below) AND confdeltype IN ('c', 'n', 'd')
    UNION ALL SELECT 'inheritance', oid::regclass::text FROM pg_class
    WHERE oid IN (TABLE below) AND oid <> $1::int8::oid AND NOT relispartition"""
_HOOKS = f"""{_BELOW} SELECT 1 FROM pg_trigger WHERE tgrelid IN (TABLE below) AND NOT tgisinternal
    UNION ALL SELECT 1 FROM pg_rewrite WHERE ev_class IN (TABLE below)"""

_NUMBERS = ("int2", "int4", "int8", "float4", "float8")
_NATIVE = {
    pl.Boolean: "boolean",
    pl.Int16: "smallint",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.String: "text",
    pl.Binary: "bytea",
    pl.Date: "date",
}
_WIDENED: dict[Any, Any] = {
    pl.Int8: pl.Int16,
    pl.UInt8: pl.Int16,
    pl.UInt16: pl.Int32,
    pl.UInt32: pl.Int64,
    pl.Float16: pl.Float32,
    pl.Categorical: pl.String,
    pl.Enum: pl.String,
    pl.Null: pl.String,
}


class _Session:
    """One transaction."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def run(self, sql: str) -> int:
        """Gives the number of rows that changed."""
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_sql_query(sql)
            return cursor.adbc_statement.execute_update()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        with self.connection.cursor() as cursor:
            return cursor.execute(sql, values or None).fetchall()

    @property
    def title(self) -> str:
        return f"PostgreSQL database {self.rows('SELECT current_database()::text')[0][0]!r}"

    def find(self, name: str) -> Any:
        spellings = dict.fromkeys([quote(name), quote(*name_parts(name))])
        return next((row for each in spellings for row in self.rows(_RELATION, each)), None)

    def identities(self, sql: str, *values: Any) -> set[Stamp]:
        """Of the tables whose ids `sql` selects. They are the same by any URL, and on a replica."""
        [(database, may_ask)] = self.rows(
            "SELECT oid::int8, has_function_privilege('pg_control_system()', 'execute') "
            "FROM pg_database WHERE datname = current_database()"
        )
        [(server,)] = self.rows("SELECT system_identifier FROM pg_control_system()") if may_ask else [(None,)]
        return {Stamp(server, (database, id)) for (id,) in self.rows(sql, *values)}


def _connect(url: str) -> Any:
    if "connect_timeout=" not in url and "PGCONNECT_TIMEOUT" not in os.environ:  # libpq would wait for minutes.
        url = url.rstrip("?&")
        url += f"{'&' if '?' in url else '?'}connect_timeout={_SECONDS_TO_CONNECT}"
    return open_postgres(url)


@contextmanager
def _errors() -> Iterator[None]:
    """For work on an open connection, whose errors cannot quote the URL."""
    from adbc_driver_manager import Error
    from pyarrow import ArrowException

    try:
        yield
    except (Error, ArrowException, OSError) as error:
        said = re.split(r"\n(?:LINE \d+:|Query was:)|\. SQLSTATE:", str(error))[0]
        said = re.split(r"(?:ERROR|FATAL): +|\[libpq\] ", said)[-1]
        raise DataError(" ".join(said.split())[:400]) from None


class PostgresSource:
    kind = Database.POSTGRES

    def __init__(self, url: str, options: TableOptions) -> None:
        self._url, self.name, self.height = url, "PostgreSQL", 0.0
        self.reads: set[Stamp] = set()
        with self._session() as session:
            title = session.title
            if options.query is not None:
                self.name = table_title(title, None)
                with self._errors():
                    found = self._from_query(session, subquery(options.query))
            elif options.table is None:
                raise no_table_named(title, [name for (name,) in session.rows(_TABLES)])
            elif relation := session.find(options.table):
                id, schema, table, _, self.height = relation
                self.name, self._from = table_title(title, options.table), quote(schema, table)
                found = [(name, quote(name), declared, kind) for name, declared, _, kind in session.rows(_COLUMNS, id)]
            else:
                raise absent_table(title, options.table, [name for (name,) in session.rows(_TABLES)])
            with self._errors():
                types = {kind: session.rows(_TYPE, kind)[0] for kind in {each[-1] for each in found}}
                session.rows(f"SELECT 1 FROM {self._from} LIMIT 0")
                self.reads |= session.identities(_LOCKED)
        self.header = [each[0] for each in found]
        self._columns = [_column(sql, declared or types[kind][0], *types[kind][1:]) for _, sql, declared, kind in found]
        self.vectors = [at for at, each in enumerate(found) if _is_vector(types[each[-1]][1])]

    def _from_query(self, session: _Session, query: str) -> list[Any]:
        with session.connection.cursor() as cursor:  # Unlike running it, this refuses a second statement.
            names = cursor.adbc_execute_schema(f"SELECT * FROM {query} AS q").names
        aliases = [f"c{position}" for position in range(len(names))]
        self._from = f"{query} AS q ({', '.join(aliases)})"
        [kinds] = session.rows(
            f"SELECT {', '.join(f'pg_typeof({each})::oid::int8' for each in aliases)} "
            f"FROM (SELECT) AS one LEFT JOIN (SELECT * FROM {self._from} LIMIT 0) AS q ON true"
        )
        return [(name, alias, None, kind) for name, alias, kind in zip(names, aliases, kinds, strict=True)]

    def describe(self, positions: Sequence[int]) -> list[Column]:
        return [self._columns[position] for position in positions]

    def fetch(self, selected: Sequence[Selected]) -> Frames:
        with self._session() as session, self._errors():
            with session.connection.cursor() as cursor:
                cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
                cursor.execute(f"SELECT {', '.join(each.sql for each in selected)} FROM {self._from}")
                yield from arrow_frames(cursor.fetch_record_batch())
            self.reads |= session.identities(_LOCKED)

    @contextmanager
    def _session(self) -> Iterator[_Session]:
        with _connect(self._url) as connection:
            session = _Session(connection)
            session.run("SET TRANSACTION READ ONLY")
            session.rows(_SETTINGS)
            yield session

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with _errors():
                yield
        except DataError as error:
            raise error.within(f"Cannot read {self.name}") from None


def _is_vector(base: str) -> bool:
    return base.startswith("_") and base[1:] in (*_NUMBERS, "numeric")


def _column(sql: str, declared: str, base: str, send: str | None) -> Column:
    """`base` names a built-in type, or is empty. `send` is the function that gives its binary form."""
    bare, text = Selected(sql), Selected(f"{sql}::text")
    if base in (*_NUMBERS, "bool", "bytea", "text", "varchar"):
        return Column(declared, bare, bare, declared, is_text=base in ("text", "varchar"))
    is_binary = send and base != "numeric"  # ADBC sends no bytes to a numeric column.
    exact, carrier = (Selected(f"pg_catalog.{send}({sql})"), declared) if is_binary else (text, "text")
    column = Column(declared, text, exact, carrier)

    def unless(flawed: str, flaw: str, value: str = sql) -> Column:
        plain = Selected(f"CASE WHEN NOT ({flawed}) THEN {value} END")
        return replace(column, plain=plain, flawed=Selected(flawed), flaw=flaw)

    match base:
        case "numeric":
            digits = re.fullmatch(r"numeric\((\d+),(\d+)\)", declared)
            if not (digits and int(digits[2]) <= int(digits[1]) <= 38):
                return replace(column, for_model=text_as_number)
            decimal = pl.Decimal(int(digits[1]), int(digits[2]))
            return replace(
                column,
                for_model=lambda values: values.cast(decimal, strict=False),  # NaN is a gap.
                for_output=lambda values: values.cast(decimal),
            )
        case "date" | "timestamp" | "timestamptz":
            return unless(f"NOT isfinite({sql})", "an infinite date has no value outside PostgreSQL")
        case "time":
            return unless(f"{sql} = '24:00'", "24:00 is no time of day outside PostgreSQL")
        case "interval":
            microseconds = f"(extract(epoch FROM {sql}) * 1000000)::int8"
            column = unless(f"date_trunc('month', {sql}) <> '0'", "months have no fixed length", microseconds)
            return replace(column, for_model=as_duration, for_output=as_duration)
        case "uuid":
            return replace(column, for_output=lambda values: values.ext.to(carried_type(UUID)))
        case _ if _is_vector(base) or base in ("_text", "_varchar", "_bool"):
            if base == "_numeric":
                column = replace(column, for_model=lambda values: values.cast(pl.List(pl.Float64)))
            value = f"{sql}::text[]" if base == "_numeric" else sql
            flaw = "an array of several dimensions, or one that does not start at 1, is not a list"
            return unless(f"array_ndims({sql}) > 1 OR array_lower({sql}, 1) <> 1", flaw, value)
    return replace(column, is_text=True)


@contextmanager
def postgres_target(url: str, table: str, alongside: Alongside) -> Iterator["_Target"]:
    with ExitStack() as stack:
        with as_output_error():
            session = _Session(stack.enter_context(_connect(url)))
            with _errors():
                target = _Target(session, table, stack.enter_context(ThreadPoolExecutor(1, "kferry-writer")))
        yield target
        target.finish()
        with alongside(), target.errors():
            session.connection.commit()


class _Target:
    kind = Database.POSTGRES

    def __init__(self, session: _Session, table: str, thread: ThreadPoolExecutor) -> None:
        self._session, self._thread = session, thread
        self._sending: Future[None] | None = None
        self._columns: Sequence[Written] = ()
        self._staged, self._has_hooks, self._rows = False, False, 0
        self.name = table_title(session.title, table)
        self.stored: Sequence[Stored] | None = None
        self.changes: set[Stamp] = set()
        session.rows(_SETTINGS)
        session.run("SET LOCAL row_security = off")  # A policy is then an error, and cannot hide old rows.
        self._id, self._parts = None, name_parts(table)
        if relation := session.find(table):
            self._id, *self._parts, kind, _ = relation
            if kind not in ("r", "p"):
                raise not_a_table(self.name)
            self.stored = [Stored(*row[:3]) for row in session.rows(_COLUMNS, self._id)]
            self.changes = session.identities(_FAMILY, self._id)

    def key(self, name: str) -> Hashable:
        return name

    def encode(self, column: pl.Series) -> Encoded:
        if kind := carried_kind(column.dtype):
            declared = "uuid" if kind == UUID else "numeric" if kind.startswith("decimal") else "text"
            return Encoded(flat(column), declared, "text")
        if isinstance(column.dtype, pl.BaseExtension):
            column = flat(column)
        column = unnamed(in_microseconds(readable(column)))
        dtype: Any = column.dtype
        inner: Any = dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype
        wide = _WIDENED.get(inner.base_type(), inner)
        if native := _NATIVE.get(wide.base_type()):
            native += "" if inner is dtype else "[]"
            return Encoded(column.cast(wide if inner is dtype else pl.List(wide)), native, native)
        if isinstance(dtype, pl.Datetime):
            declared = f"timestamp {'with' if dtype.time_zone else 'without'} time zone"
            return Encoded(column, declared, declared)
        if dtype.is_numeric():
            declared = f"numeric({dtype.precision},{dtype.scale})" if isinstance(dtype, pl.Decimal) else "numeric"
            return Encoded(column.cast(pl.String), declared, "text")
        if dtype == pl.Time:
            return Encoded(column.dt.to_string("%T%.6f"), "time without time zone", "text")
        if dtype == pl.Duration:
            return Encoded(column.to_physical().cast(pl.String) + " microseconds", "interval", "text")
        return Encoded(flat(column), "json", "text")

    def begin(self, columns: Sequence[Written], replace: bool) -> None:
        session, table, self._columns = self._session, quote(*self._parts), columns
        for name in (*self._parts, *(each.name for each in columns)):
            if len(name.encode()) > _LONGEST_NAME:
                raise OutputError(f"{self.name}: PostgreSQL would cut the name {name!r} to {_LONGEST_NAME} bytes")
        with self.errors():
            for declared, name in {each.declared: each.name for each in columns}.items():
                if session.rows("SELECT to_regtype($1) IS NULL", declared)[0][0]:
                    raise cannot_hold(self.name, name, f"values of the type {declared}, which this database lacks,")
            if self.stored is None:
                session.run(f"CREATE TABLE {table} ({', '.join(f'{quote(c.name)} {c.declared}' for c in columns)})")
                self._parts = session.rows(_RELATION, table)[0][1:3]
            else:
                # Readers go on seeing the old rows, which TRUNCATE would not allow. Two jobs that replace take turns.
                session.run(f"LOCK TABLE {table} IN {'SHARE ROW' if replace else 'ROW'} EXCLUSIVE MODE")
                if [Stored(*row[:3]) for row in session.rows(_COLUMNS, self._id)] != self.stored:
                    raise changed_meanwhile(self.name)
                self._has_hooks = bool(session.rows(_HOOKS, self._id))
                if replace:
                    self._empty(table)
            # Triggers and rules get one INSERT, which counts the rows that they let in. COPY would pass rules by.
            if self._has_hooks or any(not each.carrier == each.declared == each.stored for each in columns):
                carriers = ", ".join(f"c{at} {each.carrier}" for at, each in enumerate(columns))
                session.run(f"CREATE TEMPORARY TABLE {_STAGE} ({carriers}) ON COMMIT DROP")
                self._staged = True

    def _empty(self, table: str) -> None:
        if others := self._session.rows(_CASCADES, self._id):
            raise OutputError(
                f"{self.name}: {others[0][0]} would carry the removal of its rows into {others[0][1]}. "
                f"Choose another {option('out_table')}"
            )
        self._session.run(f"DELETE FROM {table}")
        if self._has_hooks and self._session.rows(f"SELECT 1 FROM {table} LIMIT 1"):
            raise rows_held_back(self.name, "deleted")

    def add(self, frame: pl.DataFrame) -> None:
        """The server takes one batch while the next is fetched."""
        self._wait()
        self._rows += len(frame)
        self._sending = self._thread.submit(self._send, frame)

    def _wait(self) -> None:
        if self._sending:
            with self.errors():
                self._sending.result()

    def _send(self, frame: pl.DataFrame) -> None:
        import pyarrow as pa

        names = frame.columns if self._staged else [each.name for each in self._columns]
        schema, table = ("pg_temp", _STAGE) if self._staged else self._parts
        with self._session.connection.cursor() as cursor:
            cursor.adbc_ingest(table, pa.table([*map(to_arrow, frame)], names), "append", db_schema_name=schema)

    def finish(self) -> None:
        self._wait()
        if not self._staged:
            return
        for at, each in enumerate(self._columns):
            if each.declared != each.stored:
                # Two casts to a domain would round alike, and so hide the change.
                beneath = replace(each, stored=self._session.rows(_BENEATH, self._id, each.name)[0][0])
                try:
                    with _errors():
                        changed = self._session.rows(
                            f"SELECT c{at}::text FROM pg_temp.{_STAGE} WHERE {beneath.is_changed(f'c{at}')} LIMIT 1"
                        )
                except DataError as error:
                    raise would_change(self.name, each, error.message) from None
                if changed:
                    raise would_change(self.name, each, f"one is {changed[0][0][:100]!r}")
        names = ", ".join(quote(each.name) for each in self._columns)
        values = ", ".join(each.value(f"c{at}") for at, each in enumerate(self._columns))
        with self.errors():
            added = self._session.run(
                f"INSERT INTO {quote(*self._parts)} ({names}) OVERRIDING SYSTEM VALUE "
                f"SELECT {values} FROM pg_temp.{_STAGE}"
            )
        if added < self._rows:
            raise rows_held_back(self.name, "added")

    @contextmanager
    def errors(self) -> Iterator[None]:
        with as_output_error(self.name), _errors():
            yield
