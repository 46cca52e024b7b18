"""SQLite files, through Python's own module.

A column of SQLite may hold any mix of whole numbers, reals, text and bytes, whatever it declares. So a first query
finds what each one holds, and a mixed one is read as text that gives each number back exactly.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from ...model import Alongside, DataError, OutputError, UsageError, option, quoted, user_path
from ..formats import Database
from ..options import TableOptions
from ..streams import changed_input
from ..text_writers import flat
from ..values import unnamed
from .names import absent_table, folded, name_parts, only_table, quote, table_title
from .reading import Column, Frames, Selected, Stamp, file_stamp
from .writing import (
    Encoded,
    Stored,
    Written,
    as_output_error,
    cannot_hold,
    changed_meanwhile,
    database_file,
    not_a_table,
    rows_held_back,
    would_change,
)

_TABLES = r"""SELECT name, type = 'table' FROM main.sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name"""
_COLUMNS = "SELECT name, type, dflt_value IS NOT NULL OR hidden > 0, pk FROM pragma_table_xinfo(?, ?) WHERE hidden <> 1"
_LINKED = """SELECT DISTINCT m.name FROM main.sqlite_master AS m, pragma_foreign_key_list(m.name, 'main') AS k
    WHERE m.type = 'table' AND ? COLLATE NOCASE IN (m.name, k."table")"""
_ROWS = "kferry_rows"
_SECONDS_TO_WAIT = 10
_CELLS_A_FETCH = 2**16
_FIRST_ROWS = 64
_EXACT = 2**53
_SAFE_DIGITS = 15
_MIXED = "mixed"
_FLAG, _INTEGER, _LONG, _REAL, _TEXT, _BLOB = (2**bit for bit in range(6))
"""What a value is: 0 or 1, another whole number, one too long for a float, and so on."""


@contextmanager
def _errors(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise DataError(f"{name}: {error}") from None


def _connect(path: Path, mode: str) -> closing[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode={mode}"
    return closing(sqlite3.connect(address, _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True))


def _find(connection: sqlite3.Connection, name: str) -> Any:
    tables = {folded(row[0]): row for row in connection.execute(_TABLES)}
    return tables.get(folded(name)) or tables.get(folded(_without_schema(name)))


def _without_schema(name: str) -> str:
    *schema, table = name_parts(name)
    return table if [*map(folded, schema)] in ([], [b"main"]) else name


class SqliteSource:
    kind = Database.SQLITE

    def __init__(self, location: str, options: TableOptions) -> None:
        self._path, self.name, self._query = user_path(location), location, options.query
        self.height, self.vectors = 0.0, list[int]()
        self.reads: set[Stamp] = set()
        table = options.table
        if self._query is None:
            with self._connect() as connection:
                tables = connection.execute(_TABLES).fetchall()
                names, stored = [name for name, _ in tables], [name for name, is_table in tables if is_table]
                table = table or only_table(location, stored if len(stored) == 1 else names)
                if not (found := _find(connection, table)):
                    raise absent_table(location, table, names)
            self._query = f"SELECT * FROM main.{quote(found[0])}"
        self.name = table_title(location, table)

        def note(action: int, table: str | None, *_: object) -> int:
            if action == sqlite3.SQLITE_READ and table:
                self.reads.add(file_stamp(self._path, table))
            return sqlite3.SQLITE_OK

        with self._connect() as connection:
            described = connection.execute(_COLUMNS, (_ROWS, "temp")).fetchall()
            connection.set_authorizer(note)
            connection.execute(f"EXPLAIN SELECT * FROM temp.{_ROWS}").close()
        self.header, self._declared = [row[0] for row in described], [row[1] for row in described]

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # A connection in the mode "ro" makes the side files of a write-ahead log, and cannot remove them.
        mode = "ro" if Path(f"{self._path.resolve()}-wal").exists() else "rw"
        with _errors(f"Cannot read {self.name}"), _connect(self._path, mode) as connection:
            if self._query is not None:
                try:
                    connection.execute(f"CREATE TEMPORARY VIEW {_ROWS} AS {self._query}")
                except sqlite3.Error as error:
                    if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR:
                        raise
                    raise UsageError(
                        f"{option('query')} must be one SELECT, since reading never writes: {error}"
                    ) from None
            connection.execute("PRAGMA query_only = ON")
            yield connection

    def describe(self, positions: Sequence[int]) -> list[Column]:
        names = [quote(self.header[position]) for position in positions]
        kinds = ", ".join(
            f"sum(DISTINCT CASE typeof({name}) WHEN 'real' THEN {_REAL} WHEN 'text' THEN {_TEXT} WHEN 'integer' THEN "
            f"CASE WHEN {name} IN (0, 1) THEN {_FLAG} WHEN {name} BETWEEN -{_EXACT} AND {_EXACT} THEN {_INTEGER} "
            f"ELSE {_LONG} END WHEN 'blob' THEN {_BLOB} END)"
            for name in names
        )
        with self._connect() as connection:
            *found, self.height = connection.execute(f"SELECT {kinds}, count(*) FROM temp.{_ROWS}").fetchone()
        return [
            _column(name, self._declared[position], holds or 0)
            for name, position, holds in zip(names, positions, found, strict=True)
        ]

    def fetch(self, selected: Sequence[Selected]) -> Frames:
        with self._connect() as connection:
            cursor = connection.execute(f"SELECT {', '.join(each.sql for each in selected)} FROM temp.{_ROWS}")
            rows = cursor.fetchmany(_FIRST_ROWS)
            while True:
                columns = zip(*rows, strict=True) if rows else [()] * len(selected)
                try:
                    frame = pl.DataFrame(
                        {str(at): _series(each, selected[at].dtype) for at, each in enumerate(columns)}
                    )
                except TypeError:
                    raise changed_input(self.name) from None
                yield frame
                cells = frame.estimated_size() / max(len(frame), 1) / 8  # Of a row, if long text counts for more.
                if not (rows := cursor.fetchmany(int(_CELLS_A_FETCH / max(cells, len(selected))) + 1)):
                    return


def _series(values: Sequence[Any], dtype: Any) -> pl.Series:
    if dtype is _MIXED:
        texts = [
            repr(each) if type(each) in (int, float) else each.hex() if type(each) is bytes else each for each in values
        ]
        return pl.Series(texts, dtype=pl.String)
    return pl.Series(values, dtype=dtype)


def _column(sql: str, declared: str, holds: int) -> Column:
    kind = declared.upper()
    if not re.fullmatch(r"[\w ]*(\([\d, ]+\))?", declared) or len(declared.split()) > 1:
        declared = quote(declared)  # A type is any text at all, and must not be taken for a constraint.
    declared = "" if kind == "ANY" else declared
    holds = holds or {"INTEGER": _FLAG, "TEXT": _TEXT}.get(_affinity(kind), _REAL)
    whole = _FLAG | _INTEGER | _LONG
    if not holds & ~whole:
        dtype = pl.Int64
    elif not holds & ~(_FLAG | _INTEGER | _REAL):
        dtype = pl.Float64
    else:
        dtype = {_TEXT: pl.String, _BLOB: pl.Binary}.get(holds, _MIXED)
    plain = Selected(sql, dtype)
    exact = plain if not holds & ~whole or holds in (_REAL, _TEXT, _BLOB) else Selected(sql, pl.Object)
    column = Column(declared, plain, exact, declared, is_text=dtype is pl.String or dtype is _MIXED)
    if holds == _FLAG and kind in ("BOOL", "BOOLEAN"):
        return replace(column, for_model=_as_truths, for_output=_as_truths)
    return column


def _as_truths(flags: pl.Series) -> pl.Series:
    return flags.cast(pl.Boolean)


def _affinity(declared: str) -> str:
    """What SQLite turns a column's values into where it can, by section 3.1 of its page on data types."""
    rules = {"INT": "INTEGER", "CHAR|CLOB|TEXT": "TEXT", "BLOB|^$": "BLOB", "REAL|FLOA|DOUB": "REAL", "": "NUMERIC"}
    return next(affinity for words, affinity in rules.items() if re.search(words, declared.upper()))


@contextmanager
def sqlite_target(location: str, table: str, alongside: Alongside) -> Iterator["_Target"]:
    name = table_title(location, table)
    with database_file(user_path(location), alongside) as (path, around_commit), ExitStack() as stack:
        with _writing(name):
            connection = stack.enter_context(_connect(path, "rwc"))
            target = _Target(connection, path, table, name)
        yield target
        with _writing(name):
            target.load()
            with around_commit():
                connection.execute("COMMIT")


@contextmanager
def _writing(name: str) -> Iterator[None]:
    with as_output_error(name), _errors("SQLite"):
        yield


class _Target:
    """Rows wait in a temporary table, so the file is locked only at the end, when its reader has finished."""

    kind = Database.SQLITE

    def __init__(self, connection: sqlite3.Connection, path: Path, table: str, name: str) -> None:
        self._connection, self._table, self.name = connection, table, name
        self._columns: Sequence[Written] = ()
        self._replace, self._rows = False, 0
        self._row_id: bytes | None = None
        """The column in which SQLite puts a new number in place of NULL."""
        self.stored: Sequence[Stored] | None = self._look()
        self.changes = {file_stamp(path, self._table)}

    def _look(self) -> list[Stored] | None:
        self._table, is_table = _find(self._connection, self._table) or (_without_schema(self._table), None)
        if is_table is None:
            return None
        if not is_table:
            raise not_a_table(self.name)
        columns = self._connection.execute(_COLUMNS, (self._table, "main")).fetchall()
        keys = [row for row in columns if row[3]]
        self._row_id = folded(keys[0][0]) if [row[1].upper() for row in keys] == ["INTEGER"] else None
        return [
            Stored(name, declared, bool(has_default) or folded(name) == self._row_id)
            for name, declared, has_default, _ in columns
        ]

    def key(self, name: str) -> Hashable:
        return folded(name)

    def encode(self, column: pl.Series) -> Encoded:
        column = unnamed(column if column.dtype == pl.Binary else flat(column))
        dtype = column.dtype
        if dtype.is_integer():
            column, declared = column.cast(pl.Int64), "INTEGER"
        elif dtype.is_float():
            column, declared = column.cast(pl.Float64), "REAL"
        elif dtype in (pl.Boolean, pl.Binary):
            declared = "BOOLEAN" if dtype == pl.Boolean else "BLOB"
        else:
            declared = "DATE" if dtype == pl.Date else "TIMESTAMP" if dtype == pl.Datetime else "TEXT"
            column = column.dt.to_string("iso") if dtype.is_temporal() else column.cast(pl.String)
        return Encoded(column, declared, declared)

    def begin(self, columns: Sequence[Written], replace: bool) -> None:
        self._columns, self._replace = columns, replace
        with _writing(self.name):
            self._connection.execute(
                f"CREATE TEMPORARY TABLE {_ROWS} ({', '.join(f'c{at}' for at in range(len(columns)))})"
            )
            self._connection.execute("BEGIN")

    def add(self, frame: pl.DataFrame) -> None:
        self._rows += len(frame)
        with _writing(self.name):
            for rows in frame.iter_slices(_CELLS_A_FETCH // frame.width + 1):
                values = zip(*(column.to_list() for column in rows), strict=True)
                self._connection.executemany(
                    f"INSERT INTO temp.{_ROWS} VALUES ({', '.join('?' * frame.width)})", values
                )

    def load(self) -> None:
        run, columns = self._connection.execute, self._columns
        run("COMMIT")
        for at, each in enumerate(columns):
            if (affinity := _affinity(each.stored)) != _affinity(each.declared) and affinity != "BLOB":
                self._check(f"c{at}", each, affinity)
            if folded(each.name) == self._row_id and run(f"SELECT 1 FROM temp.{_ROWS} WHERE c{at} IS NULL").fetchone():
                raise cannot_hold(self.name, each.name, "a missing key")
        run("BEGIN IMMEDIATE")
        table = f"main.{quote(self._table)}"
        if self._look() != self.stored:
            raise changed_meanwhile(self.name)
        orphans = self._orphans()
        if self.stored is None:
            run(f"CREATE TABLE {table} ({', '.join(f'{quote(each.name)} {each.declared}' for each in columns)})")
        elif self._replace:
            run(f"DELETE FROM {table}")
            if run(f"SELECT 1 FROM {table} LIMIT 1").fetchall():
                raise rows_held_back(self.name, "deleted")
        names = ", ".join(quote(each.name) for each in columns)
        # A table may ask for a row with a repeated key to be dropped without a word.
        if run(f"INSERT OR ABORT INTO {table} ({names}) SELECT * FROM temp.{_ROWS}").rowcount < self._rows:
            raise rows_held_back(self.name, "added")
        if broken := self._orphans() - orphans:
            raise OutputError(f"{self.name}: the new rows would break a foreign key of {quoted(list(broken))}")

    def _orphans(self) -> Counter[str]:
        """By table, the rows that break a foreign key to or from this one. To enforce the keys would cascade."""
        run = self._connection.execute
        linked = run(_LINKED, (self._table,)).fetchall()
        return Counter(row[0] for (name,) in linked for row in run(f"PRAGMA main.foreign_key_check({quote(name)})"))

    def _check(self, sql: str, column: Written, affinity: str) -> None:
        """SQLite would round some values, and store others as they are in a column that is not meant for them."""
        changed = f"CAST({sql} AS {affinity}) <> {sql}"
        if affinity == "TEXT":
            changed = f"typeof({sql}) = 'real' AND CAST(CAST({sql} AS TEXT) AS REAL) <> {sql}"
        elif affinity == "NUMERIC":  # Dates have it too, and text that is no number stays as it is.
            changed = f"typeof({sql}) = 'text' AND length({sql}) > {_SAFE_DIGITS} AND NOT {changed}"
        select = f"SELECT {sql}, CAST({sql} AS NUMERIC) FROM temp.{_ROWS} WHERE {changed}"
        for value, number in self._connection.execute(select):
            if affinity != "NUMERIC" or Decimal(value) != Decimal(repr(number)):
                raise would_change(self.name, column, f"one is {str(value)[:100]!r}")
