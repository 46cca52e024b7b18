"""Tables in PostgreSQL, DuckDB and SQLite, in and out. Each database's own driver sets them up and reads them back."""

import datetime as dt
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import traceback
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from itertools import count
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from adbc_driver_postgresql import dbapi
from polars.testing import assert_frame_equal

import kferry
from kferry.model import DataError, KferryError, MissingDependencyError, OutputError, UsageError
from kferry.pipeline.cli import main
from kferry.pipeline.cli.running import COMMANDS
from kferry.pipeline.scoring import DriftError
from kferry.tables import TableOptions, open_table
from tests.servers import postgres_server

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")

KINDS = ["postgres", "duckdb", "sqlite"]
MANY = 300_000
"""More rows than one batch holds."""
_NUMBERS = count()


class Database:
    def __init__(self, kind, place):
        self.kind, self.place = kind, str(place)

    @contextmanager
    def cursor(self):
        if self.kind == "postgres":
            with dbapi.connect(self.place, autocommit=True) as connection, connection.cursor() as cursor:
                yield cursor
        else:
            is_duckdb = self.kind == "duckdb"
            opened = duckdb.connect(self.place) if is_duckdb else sqlite3.connect(self.place, isolation_level=None)
            with closing(opened):
                yield opened

    def run(self, *statements):
        with self.cursor() as cursor:
            for each in statements:
                (cursor.executescript if self.kind == "postgres" else cursor.execute)(each)

    def rows(self, query):
        with self.cursor() as cursor:
            return cursor.execute(query).fetchall()

    def add_points(self, name, rows):
        numbers = f"SELECT * FROM generate_series(1, {rows}) AS n (i)"
        if self.kind == "sqlite":
            numbers = (
                f"WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) SELECT i FROM n"
            )
        self.run(
            f"CREATE TABLE {name} (id bigint, x double precision, y double precision)",
            f"INSERT INTO {name} SELECT i, i % 2 * 10, i % 3 FROM ({numbers}) AS numbers",
        )

    def score(self, model, table="points", **options):
        reading = {} if "query" in options else {"table": table}
        return kferry.score(model, self.place, **{"out": self.place, "out_table": "scored"} | reading | options)


@pytest.fixture
def new_database(request, tmp_path):
    def make(kind):
        name = f"db{next(_NUMBERS)}"
        if kind != "postgres":
            return Database(kind, tmp_path / f"{name} #%41.{kind}")
        url = request.getfixturevalue("postgres_url")
        Database(kind, url).run(f"CREATE DATABASE {name}")
        return Database(kind, url.replace("/postgres?", f"/{name}?"))

    return make


@pytest.fixture(params=KINDS)
def db(request, new_database):
    database = new_database(request.param)
    database.add_points("points", 6)
    return database


def only(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its centers are (0, 1), with id 0, and (10, 1)."""
    folder = tmp_path_factory.mktemp("model")
    rows = pl.DataFrame({"x": [0.0] * 4 + [10.0] * 2, "y": [0.0, 2.0] * 3})
    kferry.train(rows, k=2, scale="none", out=folder, no_report=True)
    return str(folder)


SCORES = [(id, id % 2, abs(id % 3 - 1)) for id in range(1, 7)]
SCORED = "SELECT id, cluster, distance FROM scored ORDER BY id"


def literal(value):
    if isinstance(value, list):
        return f"ARRAY{value}"
    return "NULL" if value is None else str(value) if isinstance(value, bool | int) else f"'{value}'"


def test_each_source_gives_the_model_and_scores_of_parquet(db, tmp_path):
    random, size = np.random.default_rng(0), 120
    columns = {
        "price": ("numeric(9,2)", pl.Series([Decimal(int(n)) / 100 for n in random.integers(0, 9999, size)])),
        "level": ("real", pl.Series(random.normal(size=size), dtype=pl.Float32)),
        "visits": ("integer", pl.Series(random.integers(0, 50, size))),
        "member": ("boolean", pl.Series(random.random(size) < 0.4)),
        "code": ("char(5)", pl.Series(random.choice(["ab", "cde"], size))),
        "mood": ("text" if db.kind == "sqlite" else "mood", pl.Series(random.choice(["sad", "ok"], size))),
        "day": ("date", pl.Series([dt.date(2020, 1, 1 + int(n)) for n in random.integers(0, 3, size)])),
    }
    frame = pl.DataFrame(
        {name: each.scatter([at, at + 9], None) for at, (name, (_, each)) in enumerate(columns.items())}
    )
    frame.write_parquet(parquet := tmp_path / "rows.parquet")
    if db.kind != "sqlite":
        db.run("CREATE TYPE mood AS ENUM ('sad', 'ok')")
    db.run(
        f"CREATE TABLE rows ({', '.join(f'{name} {kind}' for name, (kind, _) in columns.items())})",
        f"INSERT INTO rows VALUES {', '.join('(' + ', '.join(map(literal, row)) + ')' for row in frame.rows())}",
    )
    for chosen in ({}, {"columns": list(columns), "categorical": ["day"]}):
        expected = kferry.train(parquet, k=3, **chosen)
        kferry.score(expected, parquet, out=tmp_path / "expected.parquet", keep=[], overwrite=True)
        for reading in ({"table": "rows"}, {"query": "SELECT * FROM rows; -- all"}):
            assert kferry.train(db.place, k=3, **chosen, **reading).model.fingerprint == expected.model.fingerprint
            kferry.score(expected, db.place, out=tmp_path / "got.parquet", keep=[], overwrite=True, **reading)
            assert (tmp_path / "got.parquet").read_bytes() == (tmp_path / "expected.parquet").read_bytes()


@only("postgres", "duckdb")
@pytest.mark.parametrize(("kind", "dtype"), [("real", pl.Float32), ("numeric(9,3)", pl.Float64)])
def test_an_array_of_numbers_is_a_vector(db, kind, dtype):
    vectors = np.random.default_rng(0).normal(size=(40, 3)).round(3).tolist()
    db.run(f"CREATE TABLE v (e {kind}[])", f"INSERT INTO v VALUES {', '.join(f'({literal(e)})' for e in vectors)}")
    expected = kferry.train(pl.DataFrame({"e": vectors}, {"e": pl.List(dtype)}), k=2)
    assert kferry.train(db.place, table="v", k=2).model.fingerprint == expected.model.fingerprint


@only("sqlite")
def test_the_loose_types_of_sqlite_are_read_exactly_and_passed_on(db, model):
    values = [None] * 3000 + [1] * 3000 + [0.1 + 0.2, "n/a", "", "2.5"]
    with db.cursor() as connection:
        connection.execute("CREATE TABLE loose (x, y, other ANY)")
        connection.execute("BEGIN")
        rows = [(x, 1 if at % 2 else 1.0, [2**60 + 1, 0.5, "t", b"\0"][at % 4]) for at, x in enumerate(values)]
        connection.executemany("INSERT INTO loose VALUES (?, ?, ?)", rows)
        connection.execute("COMMIT")
    db.score(model, "loose")
    assert repr(db.rows("SELECT x, y, other FROM scored")) == repr(rows)
    assert db.rows("SELECT distance FROM scored WHERE rowid IN (6001, 6004)") == [(0.1 + 0.2,), (2.5,)]


def test_every_command_reads_a_database(db, model, tmp_path, capsys):
    source, out = [db.place, "--table", "points"], ["--out", db.place, "--out-table"]
    assert main(["train", *source, "-k", "2", "--columns", "x,y", "--out", str(tmp_path / "m")]) == 0
    assert main(["report", model, *source, "--out", str(tmp_path / "r.html")]) == 0
    assert main(["verify", model, "--data", *source, "--dialect", "sqlite"]) == 0
    assert main(["score", model, *source, *out, "scored", "--keep", "id"]) == 0
    assert main(["score", model, db.place, "--query", "SELECT id, 0 AS x, y FROM points", *out, "later"]) == 0
    assert db.rows(SCORED) == SCORES
    capsys.readouterr()
    assert (
        main(["compare", db.place, db.place, "--table", "scored", "--new-table", "later", "--key", "id", "--json"]) == 0
    )
    assert json.loads(capsys.readouterr().out)["moved"] == 3
    kferry.score(model, db.place, table="points", out=tmp_path / "s.csv")
    assert kferry.compare(tmp_path / "s.csv", db.place, key="id", table="later").moved == 3


def test_every_pass_sees_one_snapshot(db):
    db.add_points("big", MANY)
    with open_table(db.place, TableOptions(query="SELECT id, random() AS r FROM big")) as table:
        next(table.batches())
        if db.kind == "postgres":
            db.run("DELETE FROM big WHERE id % 2 = 0")
        first = pl.concat(batch.frame for batch in table.batches())
        db.run("DELETE FROM big")
        assert len(first) == MANY
        assert_frame_equal(pl.concat(batch.frame for batch in table.batches()), first)


@only("postgres")
def test_a_query_that_failed_does_not_seem_to_have_ended(db):
    query = f"SELECT 1 / ({MANY} * 3 - i) AS x FROM generate_series(1, {MANY} * 3) AS i"
    with open_table(db.place, TableOptions(query=query)) as table:
        for _ in range(2):
            with pytest.raises(DataError, match=r"the query: .*division by zero"):
                list(table.batches())


def test_a_query_cannot_write(db, model, tmp_path):
    queries = [
        "DELETE FROM points RETURNING *",
        "WITH gone AS (DELETE FROM points RETURNING *) SELECT * FROM gone",
        "SELECT * FROM points; DELETE FROM points",
        "SELECT * FROM points) AS q; COMMIT; DELETE FROM points; SELECT * FROM (SELECT * FROM points",
        f"COPY points TO '{tmp_path / 'copy.csv'}'",
    ]
    if db.kind != "sqlite":
        db.run("CREATE SEQUENCE counter")
        queries.append("SELECT x, y, nextval('counter') AS n FROM points")
    for query in queries:
        with pytest.raises(KferryError):
            kferry.score(model, db.place, query=query, out=tmp_path / "out.csv")
    assert db.rows("SELECT count(*) FROM points") == [(6,)]
    assert not list(tmp_path.glob("*.csv"))


@only("duckdb", "sqlite")
def test_reading_leaves_a_file_and_its_folder_as_they_were(db, model, tmp_path):
    if db.kind == "sqlite":
        db.run("PRAGMA journal_mode = WAL")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    kferry.train(db.place, k=2, columns="x,y")  # Its one table needs no name.
    with pytest.raises(DataError, match="No such file"):
        kferry.train(tmp_path / f"absent.{db.kind}", k=2, table="points")
    with pytest.raises(DataError, match="row 1"):
        db.score(model, query="SELECT 'a' AS x, y FROM points", out=tmp_path / f"new.{db.kind}")
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()} == before


def test_messages_name_the_table_row_and_column(db, model):
    db.run("CREATE TABLE odd (x text, y integer)", "INSERT INTO odd VALUES ('1', 1), ('heavy', 2)")
    with pytest.raises(DataError, match="table 'odd', row 2, column 'x': 'heavy' is not a number"):
        db.score(model, "odd")
    with pytest.raises(DataError, match=r"has no table 'pints'. Did you mean 'points'"):
        db.score(model, "pints")
    with pytest.raises(UsageError, match=r"has the tables 'odd'.*'points'. Say what to read"):
        db.score(model, None)
    with pytest.raises(KferryError, match="nothing"):
        db.score(model, query="SELECT nothing FROM points")


def test_names_are_quoted(db, model):
    name = """a "b'; DROP TABLE points; -- é%s?$1"""
    quoted = '"' + name.replace('"', '""') + '"'
    db.run(f'CREATE TABLE {quoted} AS SELECT x, y, id AS {quoted}, id AS "^.*$" FROM points')
    db.score(model, name, out_table=name + "2")
    assert db.rows(f'SELECT {quoted}, cluster, distance FROM {quoted[:-1]}2" ORDER BY "^.*$"') == SCORES
    db.score(model, "public.points" if db.kind == "postgres" else "main.points", out_table='"a.b"')
    assert db.rows('SELECT count(*) FROM "a.b"') == [(6,)]


def test_the_input_table_is_never_changed(db, model, tmp_path):
    db.score(model)
    db.run(
        "CREATE VIEW inner_view AS SELECT id, x, y FROM scored", "CREATE VIEW outer_view AS SELECT * FROM inner_view"
    )
    if db.kind == "postgres":
        other, names = db.place.replace("postgresql:", "postgres:") + "&application_name=b", ["public.scored"]
        db.run("CREATE FUNCTION f() RETURNS SETOF scored AS 'BEGIN RETURN QUERY TABLE scored; END' LANGUAGE plpgsql")
    else:
        (other := tmp_path / "link").symlink_to(db.place)
        names = ["SCORED", "main.Scored"]
    readings = [{"table": "scored"}, {"table": "outer_view"}, {"query": "SELECT * FROM outer_view WHERE id < 0"}]
    readings += [{"query": "SELECT * FROM points WHERE id IN (SELECT id FROM scored)"}]
    readings += [{"query": "SELECT * FROM f()"}] * (db.kind == "postgres")
    for at, reading in enumerate(readings):
        for name in [*names, '"scored"'] if at == 0 else ["scored"]:
            mode = {"append" if at % 2 else "overwrite": True}
            with pytest.raises(OutputError, match="is an input"):
                db.score(model, out=other, out_table=name, keep="id,x,y", **reading, **mode)
    with pytest.raises(OutputError, match="is a view"):
        db.score(model, "scored", out_table="inner_view", overwrite=True)
    assert db.rows(SCORED) == SCORES


@only("postgres")
def test_neither_a_partition_nor_a_foreign_key_leads_to_other_rows(db, model):
    db.run(
        "CREATE TABLE whole (LIKE points) PARTITION BY RANGE (id)",
        "CREATE TABLE part PARTITION OF whole DEFAULT",
        "INSERT INTO whole TABLE points",
    )
    for table, out_table in (("whole", "part"), ("part", "whole")):
        with pytest.raises(OutputError, match="is an input"):
            db.score(model, table, out_table=out_table, overwrite=True)
    db.score(model)
    db.run(
        "ALTER TABLE scored ADD PRIMARY KEY (id)",
        "ALTER TABLE points ADD FOREIGN KEY (id) REFERENCES scored ON DELETE CASCADE",
    )
    with pytest.raises(OutputError, match="foreign key"):
        db.score(model, overwrite=True)


def test_overwrite_keeps_indexes_grants_and_views(db, model):
    db.score(model, query="SELECT * FROM points WHERE id < 3")
    db.run("CREATE UNIQUE INDEX by_id ON scored (id)", "CREATE VIEW seen AS SELECT id FROM scored")
    if db.kind == "postgres":
        db.run("GRANT SELECT ON scored TO pg_monitor")
    with pytest.raises(OutputError, match="already exists"):
        db.score(model)
    db.score(model, overwrite=True)
    with pytest.raises(OutputError, match=r"(?i)unique|duplicate"):
        db.score(model, append=True)
    assert db.rows(SCORED) == SCORES
    assert db.rows("SELECT count(*) FROM seen") == [(6,)]
    if db.kind == "postgres":
        assert db.rows("SELECT has_table_privilege('pg_monitor', 'scored', 'select')") == [(True,)]


def test_append_checks_the_columns(db, model):
    added = "flags text, distance double precision, cluster double precision"
    db.run(f"CREATE TABLE scored ({added}, id integer, note text DEFAULT 'new')")
    for _ in range(2):
        db.score(model, keep="id", append=True)
    refused = {
        "has no column 'x'": {"keep": "id,x"},
        "has the column 'id', which the scored rows lack": {"keep": []},
        "column 'id' is .* one is '1.5": {"keep": "id", "query": "SELECT x, y, CAST(1.5 AS float8) AS id FROM points"},
        "column 'id' is .*abc": {"keep": "id", "query": "SELECT x, y, 'abc' AS id FROM points"},
    }
    for message, options in refused.items():
        with pytest.raises(OutputError, match=message):
            db.score(model, append=True, **options)
    assert db.rows(SCORED) == sorted(SCORES * 2)


@only("postgres")
def test_rows_that_need_no_cast_find_their_columns_by_name(db, model):
    added = "note numeric DEFAULT 1, flags text, distance float8, cluster bigint"
    db.run(f"CREATE TABLE scored ({added}, y float8, id bigint, x float8)")
    db.score(model, append=True)
    assert db.rows(SCORED) == SCORES
    assert db.rows("SELECT id, x, y FROM scored") == db.rows("TABLE points")


ADDED = "cluster bigint, distance double precision, flags text"


@only("postgres")
def test_overwrite_reaches_partitions_and_no_other_table(db, model):
    db.run(
        f"CREATE TABLE scored (id bigint, {ADDED}) PARTITION BY RANGE (id)",
        "CREATE TABLE part PARTITION OF scored (PRIMARY KEY (id)) DEFAULT",
        "INSERT INTO scored (id) VALUES (1)",
    )
    db.score(model, keep="id", overwrite=True)
    assert db.rows(SCORED) == SCORES
    db.run(
        "CREATE TABLE notes (id bigint REFERENCES part ON DELETE CASCADE)",
        f"CREATE TABLE parent (id bigint, {ADDED})",
        "CREATE TABLE archive () INHERITS (parent)",
    )
    for out_table, other in (("scored", "notes"), ("parent", "archive")):
        db.run(f"INSERT INTO {other} (id) VALUES (1)")
        with pytest.raises(OutputError, match=f"removal of its rows into {other}"):
            db.score(model, keep="id", out_table=out_table, overwrite=True)
        assert db.rows(f"SELECT id FROM {other}") == [(1,)]


@only("postgres", "sqlite")
@pytest.mark.parametrize(("event", "row", "what"), [("INSERT", "new", "added"), ("DELETE", "old", "deleted")])
def test_a_trigger_or_rule_cannot_hold_rows_back_unnoticed(db, model, event, row, what):
    db.score(model)
    trigger = f"CREATE TRIGGER skip BEFORE {event} ON scored FOR EACH ROW WHEN ({row}.id = 2)"
    hooks = {f"{trigger} BEGIN SELECT raise(IGNORE); END": "DROP TRIGGER skip"}
    if db.kind == "postgres":
        db.run("CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
        hooks = {
            f"{trigger} EXECUTE FUNCTION skip()": "DROP TRIGGER skip ON scored",
            f"CREATE RULE r AS ON {event} TO scored WHERE {row}.id = 2 DO INSTEAD NOTHING": "DROP RULE r ON scored",
        }
    for create, drop in hooks.items():
        db.run(create)
        with pytest.raises(OutputError, match=f"kept rows from being {what}"):
            db.score(model, overwrite=True)
        assert db.rows(SCORED) == SCORES
        db.run(drop, create.replace("id = 2", "id = 9"))
        db.score(model, overwrite=True)
        db.run(drop)


@only("postgres", "sqlite")
def test_the_keys_of_a_table_hold(db, model):
    db.run(
        "CREATE TABLE known (id integer PRIMARY KEY)",
        "INSERT INTO known SELECT id FROM points",
        f"CREATE TABLE scored (id integer PRIMARY KEY REFERENCES known, {ADDED})",
        "CREATE TABLE notes (id integer REFERENCES Scored DEFERRABLE INITIALLY DEFERRED)",
    )
    db.score(model, keep="id", append=True)
    db.run("INSERT INTO notes VALUES (6)")
    db.score(model, keep="id", overwrite=True)
    for query, message in {
        "SELECT * FROM points WHERE id < 6": "foreign key",
        "SELECT id + 1 AS id, x, y FROM points": "foreign key",
        "SELECT nullif(id, 6) AS id, x, y FROM points": "not-null|missing key",
    }.items():
        with pytest.raises(OutputError, match=message):
            db.score(model, query=query, keep="id", overwrite=True)
    assert db.rows(SCORED) == SCORES


@pytest.mark.parametrize(
    ("kind", "fits", "changes", "in_sqlite"),
    [
        ("numeric(30,2)", "1234567890123.2500", "12345678901234567890.129", True),
        ("bigint", "9007199254740993", "9007199254740992.4", False),
        ("double precision", "0.30000000000000004", "9007199254740993", True),
        ("real", "18.7", "16777217", False),
        ("timestamp", "2020-01-01T10:00:00Z", "2020-01-01 10:00:00+03:17", False),
        ("timestamp(0)", "2020-01-01 10:00:00.000", "2020-01-01 10:00:00.6", False),
    ],
)
def test_text_goes_into_a_typed_column_only_with_its_value(db, model, monkeypatch, kind, fits, changes, in_sqlite):
    monkeypatch.setenv("PGTZ", "UTC")
    db.run(f"CREATE TABLE scored (v {kind}, {ADDED})")

    def append(text):
        rows = pl.DataFrame({"x": 0.0, "y": 0.0, "v": [text, None]})
        kferry.score(model, rows, out=db.place, out_table="scored", keep="v", append=True)

    append(fits)
    if in_sqlite or db.kind != "sqlite":
        with pytest.raises(OutputError, match="cannot hold the new values unchanged"):
            append(changes)
    assert db.rows("SELECT count(*) FROM scored") == [(2,)]


def test_a_generated_column_fills_itself(db, model):
    kept = "STORED" * (db.kind == "postgres")
    db.run(f"CREATE TABLE scored (twice bigint GENERATED ALWAYS AS (id * 2) {kept}, id bigint, {ADDED})")
    db.score(model, keep="id", append=True)
    assert db.rows("SELECT twice FROM scored ORDER BY id") == [(2 * id,) for id in range(1, 7)]


@only("postgres")
def test_a_domain_is_checked_as_the_type_beneath_it(db, model):
    db.run("CREATE DOMAIN short AS varchar(3)", "CREATE DOMAIN code AS short", f"CREATE TABLE scored (v code, {ADDED})")
    db.score(model, query="SELECT x, y, 'abc' AS v FROM points", keep="v", append=True)
    with pytest.raises(OutputError, match=r"is code.*one is 'abcdef'"):
        db.score(model, query="SELECT x, y, 'abcdef' AS v FROM points", keep="v", append=True)


OWN_TYPES = {
    "postgres": {
        "numeric": "1.20e-13",
        "numeric(50,3)": "12345678901234567890123456789012345678901.5",
        "numeric(5,2)": "NaN",
        "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "json": '{"b": 1.10,  "a": 2}',
        "jsonb": '{"b": 1.10}',
        "timestamptz": "2020-03-01 10:00:00.000001+05:30",
        "timestamp(3)": "infinity",
        "date": "0044-03-15 BC",
        "integer[]": "{{1,2},{3,NULL}}",
        "text[]": '[0:1]={"a,b",NULL}',
        "interval": "1 month -2 days 00:00:03",
        "char(5)": "ab",
        "varchar(3)": "é",
        "real": "0.1",
        "bigint": "9007199254740993",
        "inet": "10.0.0.0/8",
        "bit(3)": "101",
        "int4range": "[1,5)",
        "bytea": r"\x00ff",
        "mood": "ok",
        "mood[]": "{ok}",
    },
    "duckdb": {
        "DECIMAL(38,20)": "1.2e-13",
        "UUID": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "JSON": '{"b": 1.10,  "a": 2}',
        "TIMESTAMPTZ": "2020-03-01 10:00:00.000001+05:30",
        "TIMESTAMP": "infinity",
        "TIMESTAMP_NS": "2020-03-01 10:00:00.000000001",
        "TIMESTAMP_S": "2020-03-01 10:00:01",
        "DATE": "-infinity",
        "TIMETZ": "10:00:00+02",
        "INTEGER[][]": "[[1, 2], [NULL]]",
        "FLOAT[2]": "[0.1, 2]",
        "STRUCT(a VARCHAR, b DOUBLE)": """{a: "x, ''y", b: 0.30000000000000004}""",
        "MAP(VARCHAR, INTEGER)": "{a=1}",
        "INTERVAL": "1 month 2 days",
        "HUGEINT": str(2**127 - 1),
        "UBIGINT": str(2**64 - 1),
        "BIT": "101",
        "BLOB": r"\x00\xFF",
        "mood": "ok",
    },
}


@only("postgres", "duckdb")
@pytest.mark.parametrize("reading", [{"table": "typed"}, {"query": "SELECT * FROM typed"}], ids=["table", "query"])
def test_types_pass_through_to_their_own_kind(db, model, reading):
    types = OWN_TYPES[db.kind]
    db.run(
        "CREATE TYPE mood AS ENUM ('sad', 'ok')",
        f"CREATE TABLE typed (x numeric, y real, {', '.join(f'c{at} {kind}' for at, kind in enumerate(types))})",
        f"INSERT INTO typed VALUES (1, 1, {', '.join(map(literal, types.values()))}), (2, 2{', NULL' * len(types)})",
    )
    db.score(model, **reading)
    db.score(model, **reading, overwrite=True)
    type_of = "pg_typeof" if db.kind == "postgres" else "typeof"
    cells = ", ".join(f"c{at}::text AS v{at}, {type_of}(c{at})::text AS t{at}" for at in range(len(types)))
    assert db.rows(f"SELECT {cells} FROM scored ORDER BY x") == db.rows(f"SELECT {cells} FROM typed ORDER BY x")
    if "table" in reading:
        declared = "SELECT data_type, character_maximum_length, numeric_scale FROM information_schema.columns"
        declared += " WHERE table_name = '{}' ORDER BY ordinal_position"
        assert db.rows(declared.format("scored"))[:-3] == db.rows(declared.format("typed"))


@only("postgres")
def test_a_value_that_cannot_pass_names_its_column_and_keep(db, model, new_database, tmp_path):
    db.run("CREATE TYPE mood AS ENUM ('ok')")
    for value in ("'{{1},{2}}'::int[]", "'infinity'::date", "'1 month'::interval", "'NaN'::numeric(3,1)"):
        db.run(
            "DROP TABLE IF EXISTS odd", f"CREATE TABLE odd AS SELECT x, y, {value} AS v, 'ok'::mood AS m FROM points"
        )
        with pytest.raises(DataError, match=r"column 'v'.*keep"):
            kferry.score(model, db.place, table="odd", out=tmp_path / "out.parquet")
    with pytest.raises(OutputError, match=r"column 'm'.*mood.*keep"):
        db.score(model, "odd", out=new_database("postgres").place)
    assert kferry.score(model, db.place, table="odd", out=tmp_path / "out.parquet", keep="m").rows == 6


def test_a_frame_goes_into_a_database_and_comes_back(db, model, tmp_path):
    moment = dt.datetime(2020, 1, 2, 3, 4, 5, 6)
    values = {"x": 1.5, "y": 2, "flag": True, "text": "é'", "bytes": b"\0"}
    typed = {"day": moment.date(), "at": moment, "utc": moment.replace(tzinfo=dt.UTC), "time": moment.time()}
    typed |= {"span": dt.timedelta(3, 4, 5), "price": Decimal("1.10"), "list": [1.5, None], "words": ["a", None]}
    frame = pl.DataFrame([values | typed, dict.fromkeys(values | typed)])
    kferry.score(model, frame, out=db.place, out_table="scored")
    kferry.score(model, db.place, table="scored", out=tmp_path / "back.parquet", keep=frame.columns)
    same = list(values) if db.kind == "sqlite" else frame.columns
    assert_frame_equal(pl.read_parquet(tmp_path / "back.parquet")[same], frame[same])
    if db.kind == "sqlite":
        assert db.rows("SELECT day, at, price FROM scored")[0] == ("2020-01-02", str(moment), "1.10")
    else:
        fine = frame.with_columns(fine=pl.lit(1).cast(pl.Datetime("ns", "UTC")))
        with pytest.raises(OutputError, match=r"column 'fine'.*keep"):
            kferry.score(model, fine, out=db.place, out_table="other")


@only("duckdb")
def test_long_text_late_in_a_table_fits_the_memory_that_duckdb_is_given(db, model):
    text = "repeat(md5(i::text), CASE WHEN i < 2048 THEN 1 ELSE 1000 END)"
    db.run(f"CREATE TABLE long AS SELECT 0 AS x, 0 AS y, {text} AS text FROM range(4096) AS n (i)")
    db.score(model, "long")
    assert db.rows("SELECT sum(length(text)) FROM scored") == [(2048 * 32 * 1001,)]


def test_a_table_with_no_rows_gives_one(db, model):
    db.score(model, query="SELECT * FROM points WHERE id < 0")
    assert db.rows(SCORED) == []


def test_keep_does_not_read_the_other_columns(db, model):
    failing = "abs(-9223372036854775807 - (id - id + 1))"
    db.run(f"CREATE VIEW risky AS SELECT id, x, y, {failing} AS boom FROM points")
    with pytest.raises(DataError, match=r"(?i)overflow|out of range"):
        db.score(model, "risky")
    db.score(model, "risky", keep="id")
    assert db.rows(SCORED) == SCORES


@pytest.mark.parametrize("source", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("out", ["csv", "parquet", "jsonl", "xlsx"])
def test_keep_works_for_files(model, tmp_path, source, out):
    frame = pl.DataFrame({"name": ["a", "b"], "x": [0.0, 10.0], "cluster": [5, 5], "y": [1.0, 3.0], "z": ["c", "d"]})
    getattr(frame, f"write_{source}".replace("jsonl", "ndjson"))(path := tmp_path / f"in.{source}")
    read = getattr(pl, f"read_{out}".replace("jsonl", "ndjson").replace("xlsx", "excel"))
    for keep, names in (("Z,name", ["z", "name"]), ([], [])):
        kferry.score(model, path, out=tmp_path / f"out.{out}", keep=keep, overwrite=True)
        scored = read(tmp_path / f"out.{out}")
        assert scored.columns == [*names, "cluster", "distance", "flags"]
        assert scored[:, :-1].rows() == [(*(frame[n][row] for n in names), row, 2 * row) for row in range(2)]
    with pytest.raises(DataError, match="keep: there is no column 'nme'"):
        kferry.score(model, path, out=tmp_path / "other.csv", keep="nme")


def test_an_error_or_drift_leaves_the_old_table(db, model, tmp_path):
    db.score(model, keep="id")
    db.add_points("big", MANY)
    late = f"SELECT id, CASE WHEN id = {MANY} THEN 9e307 ELSE x END AS x, y FROM big"
    with pytest.raises(DataError, match=f"row {MANY}"):
        db.score(model, query=late, keep="id", overwrite=True)
    for options in ({"append": True}, {"out_table": "other"}):
        with pytest.raises(DriftError):
            db.score(model, query="SELECT id, x + 500 AS x, y FROM points", keep="id", max_drift=0.5, **options)
    assert db.rows(SCORED) == SCORES
    with pytest.raises(DataError, match="has no table 'other'"):
        db.score(model, "other")


KILLED_BEFORE_COMMIT = """
import os, signal, sys
import kferry, kferry.pipeline.scoring.job as job
job.provisional_file = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
kferry.score(sys.argv[1], sys.argv[2], out=sys.argv[2], table="big", out_table="scored", overwrite=True, summary="s")
"""


def test_a_job_killed_with_every_row_written_leaves_the_old_table(db, model, tmp_path):
    """The summary is saved between the last row and the commit."""
    db.score(model)
    db.add_points("big", MANY)
    job = subprocess.run([sys.executable, "-c", KILLED_BEFORE_COMMIT, model, db.place], cwd=tmp_path)
    assert job.returncode == -signal.SIGKILL
    assert kferry.score(model, db.place, table="scored", out=tmp_path / "old.csv").rows == 6
    assert db.rows(SCORED) == SCORES


def test_a_server_that_stops_in_mid_write_leaves_the_old_table(model):
    """It dies with no chance to tidy up, and then recovers from its log as after a crash."""
    with postgres_server() as url:
        db = Database("postgres", url)
        db.add_points("points", 6)
        db.score(model)
        db.add_points("big", 3 * MANY)

        def crash(rows, _):
            if rows > MANY and not killed:
                killed.extend(db.rows("SELECT pid FROM pg_locks WHERE mode = 'ShareRowExclusiveLock'"))
                assert db.rows(SCORED) == SCORES  # Readers are not held up meanwhile.
                os.kill(killed[0][0], signal.SIGKILL)  # The server then ends all its sessions, and starts again.

        killed = []
        with pytest.raises(KferryError, match=r"Cannot (read|write) PostgreSQL database 'postgres', table"):
            db.score(model, "big", overwrite=True, progress=crash)
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            with suppress(dbapi.Error):
                assert db.rows(SCORED) == SCORES
                return
            time.sleep(0.05)
        pytest.fail("the server did not start again")


def test_a_password_is_never_shown(postgres_url, model, tmp_path, capsys):
    folder = postgres_url.rpartition("=")[2]
    Database("postgres", postgres_url).run("CREATE ROLE analyst LOGIN PASSWORD 'sec@ret7'")
    urls = [f"postgresql://analyst:{each}@/postgres?host={folder}" for each in ("sec%40ret8", "sec@ret7", "sec/ret7")]
    urls += [f"postgresql://analyst:{each}@/postgres?host={folder}" for each in ("sec%zzret7", "sec?ret7", "sec ret7")]
    start = f"postgresql://analyst@/postgres?host={folder}"
    urls += [f"{start}&password={each}" for each in ("sec%40ret8", "sec&ret7", "sec&ret7=1", "sec%ret7", "sec=ret7")]
    urls += [f"{start}&%70assword=sec%ret7", f"postgresql://analyst:secret7/postgres?host={folder}"]
    urls += [f"{each}analyst:secret7@/postgres?host={folder}" for each in ("postgresql:/", "postgresql+psycopg://", "")]
    urls += ["postgresql://analyst:secret7@[", f"host={folder} user=analyst password=secret7"]
    rows = pl.DataFrame({"x": [1.0], "y": [1.0]})
    for url in urls:
        for job in (
            lambda url=url: kferry.train(url, table="t", k=2),
            lambda url=url: kferry.train(Path(url), table="t", k=2),
            lambda url=url: kferry.train(url, table="t", k=2, engine="spark"),
            lambda url=url: kferry.score(model, rows, out=url, out_table="t"),
            lambda url=url: kferry.score(model, rows, out=url),
        ):
            with pytest.raises(KferryError) as caught:
                job()
            told = "".join(traceback.format_exception(caught.value, limit=0))
            assert not re.search("sec(?!ond)|ret[78]", told), url
    with pytest.raises(DataError, match="password authentication failed"):
        kferry.train(urls[0], table="t", k=2)

    url, query = f"{start}&password=sec%40ret7", "SELECT i AS x, i % 3 AS y FROM generate_series(1, 9) AS i"
    Database("postgres", postgres_url).run("CREATE SCHEMA analyst AUTHORIZATION analyst")
    source = [url, "--query", query]
    assert main(["train", *source, "-k", "2", "--columns", "x,y", "--out", str(tmp_path)]) == 0
    assert main(["report", model, *source, "--out", str(tmp_path / "r.html")]) == 0
    assert main(["score", model, *source, "--out", url, "--out-table", "t", "--summary", str(tmp_path / "s")]) == 0
    assert main(["score", model, *source, "--out", url, "--out-table", "u", "--max-drift", "0"]) == 1
    assert "ret7" not in "".join(capsys.readouterr())
    assert not [path for path in tmp_path.iterdir() if b"ret7" in path.read_bytes()]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_password_in_the_wrong_place_is_neither_shown_nor_stored(command, model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("x,y\n0,1\n10,1\n0,2\n")
    usual = {
        "train": ["rows.csv", "--out", "new", "-k", "2"],
        "score": [model, "rows.csv", "--out", "new.csv"],
        "convert": [model, "--out", "new.pmml"],
        "report": [model, "rows.csv", "--out", "new.html"],
        "rename": [model, "--names", "a,b"],
        "compare": ["rows.csv", "rows.csv", "--key", "x"],
    }.get(command, [model])
    main([command, "--help"])
    flags = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", capsys.readouterr().out, re.MULTILINE))
    url, settings = f"postgresql://me:secret7@/shop?host={tmp_path}", f"host={tmp_path} password=secret7"
    trials = [[*usual, f"{flag}={url}"] for flag in sorted(flags | {"--unknown"})]
    for address in (url, settings):
        trials += [[*usual[:at], address, *usual[at + 1 :]] for at in range(len(usual) + 1)]
    for arguments in [[url], *([command, *each] for each in trials)]:
        assert main(arguments) == 2, arguments
        assert "secret7" not in "".join(capsys.readouterr()), arguments
    assert os.listdir() == ["rows.csv"]  # noqa: PTH208


def test_a_server_that_is_absent_or_silent_is_named_in_seconds(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="No such file or directory"):
        kferry.train(f"postgresql:///db?host={tmp_path}", table="t", k=2)
    monkeypatch.setattr("kferry.tables.databases.postgres._SECONDS_TO_CONNECT", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DataError, match="timeout"):
        kferry.train(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db", table="t", k=2)


def test_a_missing_extra_is_named_and_sqlite_needs_none(model, new_database, tmp_path, monkeypatch):
    files = {kind: new_database(kind) for kind in ("duckdb", "sqlite")}
    for each in files.values():
        each.add_points("points", 6)
    for name in ("pyarrow", "duckdb", "adbc_driver_postgresql.dbapi"):
        monkeypatch.setitem(sys.modules, name, None)
    for place in (files["duckdb"].place, f"postgresql:///db?host={tmp_path}"):
        with pytest.raises(MissingDependencyError, match=r"\[databases\]"):
            kferry.train(place, table="points", k=2)
    assert files["sqlite"].score(model).rows == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "t"}, "table is for a PostgreSQL URL"),
        ({"table": "t", "engine": "spark"}, "table is for a PostgreSQL URL.* a table on Spark"),
        ({"table": "t", "query": "SELECT 1"}, "do not go together"),
        ({"append": True}, "needs a database"),
        ({"out": "new.sqlite"}, "Name its table with out_table"),
        ({"out": "new.sqlite", "out_table": "t", "append": True, "overwrite": True}, "do not go together"),
        ({"out": "new.sqlite", "out_table": "a\0b"}, "NUL"),
    ],
)
def test_options_that_do_not_fit_are_refused(model, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        kferry.score(model, pl.DataFrame({"x": [1.0], "y": [1.0]}), **{"out": "out.csv"} | options)
    assert not list(tmp_path.iterdir())
