"""`verify` with a dialect runs the model's SQL in a real database."""

import sys
import traceback

import pytest

from kferry.exporters import serialize
from kferry.model import DataError, Feature, MissingDependencyError, UnsupportedModelError, UsageError, vector_inputs
from kferry.pipeline import train, verify
from kferry.pipeline.cli import main
from kferry.scorers.runtimes import databases
from tests.conftest import PENGUINS
from tests.databases import open_engine
from tests.runtimes import assert_identical
from tests.zoo import ZOO, Case, build, number

MODEL = ZOO["mixed"].model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    train(PENGUINS, 3, out=(folder := tmp_path_factory.mktemp("run")), no_report=True)
    return folder


@pytest.mark.parametrize(("dialect", "title"), [("duckdb", "DuckDB"), ("sqlite", "SQLite"), (None, "PostgreSQL")])
def test_the_command_proves_the_sql(dialect, title, folder, postgres_url, capsys):
    flags = ["--dialect", dialect or postgres_url, "--data", str(PENGUINS), "--generated", "200"]
    assert main(["verify", str(folder), *flags]) == 0
    said = capsys.readouterr().out
    assert said.count(f"model.pmml as SQL in {title} ") == 1
    assert all(each in said for each in ("boundary", "344", "to the last bit", "OK: no differences"))


def test_a_query_that_rounds_in_another_way_fails(monkeypatch):
    def with_power(*arguments, **options):
        return serialize(*arguments, **options).replace(b"sqrt(smallest)", b"exp(ln(smallest) / 2)")

    monkeypatch.setattr(databases, "serialize", with_power)
    assert not verify(MODEL, dialect="sqlite", generated=100).ok


def test_vectors_go_as_arrays(postgres_url):
    inputs = vector_inputs("emb", 3)
    model = build(inputs, [Feature(each.name, each.value) for each in inputs])
    for database in ("duckdb", postgres_url):
        with databases.open_database(model, "model", database) as runtime:
            case = Case(model)
            assert_identical(runtime.score(case.rows), case.expected)


def test_a_model_that_the_dialect_refuses():
    with pytest.raises(UnsupportedModelError, match=r"model.pmml cannot be written as SQL: SQLite takes 'a' and 'A'"):
        verify(build([number("a"), number("A")]), dialect="sqlite")


def test_nothing_is_left_or_touched_in_the_database(postgres_url):
    relations = "SELECT count(*) FROM pg_class"
    with open_engine("postgres", postgres_url) as database:
        database.run(f"CREATE TABLE {databases.TABLE} AS SELECT 7 AS mine")
        before = database.rows(relations)
        database.connection.commit()
        try:
            assert verify(MODEL, dialect=postgres_url, generated=50).ok
            assert database.rows(relations) == before
            assert database.rows(f"SELECT * FROM {databases.TABLE}") == [(7,)]
        finally:
            database.run(f"DROP TABLE {databases.TABLE}")
            database.connection.commit()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://stranger:hunter2@/postgres?host={}",
        "postgresql://stranger@/postgres?host={}&password=hunter2",
        "postgresql://stranger:hunter2%zz@/postgres?host={}",
        "postgresql://stranger:a@hunter2@/postgres?host={}",
        "postgresql://stranger:a/hunter2@/postgres?host={}",
        "postgresql://stranger:hunter2@[/postgres?host={}",
        "mysql://stranger:hunter2@/postgres?host={}",
    ],
)
def test_no_message_holds_the_password(url, postgres_url):
    with pytest.raises((DataError, UsageError), match=r"(?i)postgresql") as caught:
        verify(MODEL, dialect=url.format(postgres_url.partition("host=")[2]))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_driver_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(MissingDependencyError, match=r"duckdb is not installed.*\[databases\]"):
        verify(MODEL, dialect="duckdb")
