"""Delta tables as the inputs and outputs of whole jobs."""

import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import kferry
from kferry.model import OutputError, UsageError
from kferry.pipeline.scoring import DriftError

ROWS = pl.DataFrame({"id": range(20), "x": [0.0, 1.0, 10.0, 11.0] * 5, "kind": ["a", "b"] * 10})
ADDED = ["cluster", "distance", "flags"]


@pytest.fixture(scope="module")
def run():
    return kferry.train(ROWS.select("x"), k=2, no_report=True)


@pytest.fixture(autouse=True)
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_deltalake("lake", ROWS, partition_by="kind")


def stored(path):
    return pl.DataFrame(pa.table(DeltaTable(path).scan()))


@pytest.mark.parametrize("keep", [["id"], ["kind", "id"], ["x"], []])
def test_kept_columns_are_appended(run, keep):
    for _ in range(2):
        kferry.score(run, "lake", out="out.delta", keep=keep, append=True)
    found = stored("out.delta")
    assert (found.columns, len(found), DeltaTable("out.delta").version()) == ([*keep, *ADDED], 40, 1)
    if "id" in keep:
        low = found.filter(pl.col("id") == 0)["cluster"][0]
        assert ((found["cluster"] == low) == (found["id"] % 4 < 2)).all()


def test_a_refused_job_adds_nothing(run):
    kferry.score(run, "lake", out="out.delta")
    for kind, problem, data, options in [
        (OutputError, "already exists.*overwrite=True.*append=True", "lake", {}),
        (UsageError, "do not go together", "lake", {"append": True, "overwrite": True}),
        (UsageError, "lake is none of those", "lake", {"append": True, "table": "t"}),
        (UsageError, "out_table.* needs a database", "lake", {"append": True, "out_table": "t"}),
        (OutputError, "the new rows have no column", "lake", {"append": True, "keep": ["id"]}),
        (OutputError, "is an input", "out.delta", {"append": True, "keep": ["id"]}),
        (DriftError, "drift", ROWS.with_columns(x=900.0), {"append": True, "max_drift": 0.1, "summary": "s.json"}),
    ]:
        with pytest.raises(kind, match=problem):
            kferry.score(run, data, out="out.delta", **options)
    assert DeltaTable("out.delta").version() == 0
    assert Path("s.json").exists()


@pytest.mark.parametrize("database", ["t.duckdb", "t.sqlite", None])
def test_rows_go_to_a_database_and_back(run, database, postgres_url):
    kferry.score(run, "lake", out=database or postgres_url, out_table="from_delta")
    kferry.score(run, database or postgres_url, out="out.delta", table="from_delta", keep=ROWS.columns)
    assert stored("out.delta").drop(ADDED).sort("id").equals(ROWS)


def test_a_type_of_a_database_is_kept_or_named(run):
    with duckdb.connect("t.duckdb") as connection:
        connection.execute("CREATE TABLE t AS SELECT 1.0 x, 1.25::DECIMAL(9, 2) price, ? tag", [uuid.UUID(int=1)])
    with pytest.raises(OutputError, match=r"'tag' has extension<arrow\.uuid> values.*keep"):
        kferry.score(run, "t.duckdb", out="out.delta")
    kferry.score(run, "t.duckdb", out="out.delta", keep=["price"])
    assert stored("out.delta")["price"].to_list() == [Decimal("1.25")]


def test_vectors_pass_through_and_train_alike():
    rows = pl.DataFrame({"v": np.random.default_rng(0).normal(size=(30, 4)).astype("float32")})
    run = kferry.train(rows, k=2, no_report=True)
    kferry.score(run, rows, out="out.delta")
    assert kferry.train("out.delta", k=2, columns=["v"], no_report=True).model.fingerprint == run.model.fingerprint
    kferry.score(run, "out.delta", out="again.delta", keep=["v"])
    assert stored("again.delta").equals(stored("out.delta"))
    assert stored("again.delta")["v"].to_list() == rows["v"].to_list()


def test_names_that_differ_in_case_are_refused_with_the_remedy(run):
    with pytest.raises(OutputError, match=r"'Cluster' and 'cluster' for one column.*keep"):
        kferry.score(run, ROWS.with_columns(Cluster=1), out="out.delta")


def test_a_broken_constraint_shows_no_row(run):
    kferry.score(run, ROWS, out="out.delta")
    DeltaTable("out.delta").alter.add_constraint({"small": "id < 100"})
    with pytest.raises(OutputError, match="constraint `small`") as refusal:
        kferry.score(run, ROWS[:1].with_columns(id=100, kind=pl.lit("private")), out="out.delta", append=True)
    assert "private" not in str(refusal.value)
    assert len(stored("out.delta")) == 20


@pytest.mark.parametrize("given", [{"table": "t"}, {"query": "SELECT 1"}])
def test_scoring_on_spark_does_not_ignore_a_table_or_query(run, given):
    with pytest.raises(UsageError, match="a table on Spark is none of those"):
        kferry.score(run, "t.parquet", out="out", engine="spark", **given)
