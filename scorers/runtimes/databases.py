"""Runs a model's SQL in DuckDB, SQLite or PostgreSQL. The rows go in a temporary table, which ends with the call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ...exporters import DIALECTS, score_names, serialize
from ...model import Model, NumberInput
from ...tables import is_postgres_url, open_duckdb, open_postgres, open_sqlite
from ..readers import Distance, Interface, ModelFile
from .runtime import Runtime, Scores

TABLE = "kferry_rows"
Results = Sequence[Sequence[Any]]


@contextmanager
def open_database(model: Model, name: str, database: str) -> Iterator[Runtime]:
    """`database` is duckdb, sqlite or a PostgreSQL URL. `name` is what messages call the model."""
    dialect = "postgres" if is_postgres_url(database) else database
    content = serialize(model, "sql", dialect=dialect, table=TABLE)
    with ExitStack() as stack:
        if dialect == "postgres":
            connection, run = stack.enter_context(open_postgres(database)), _run_in_postgres
            with connection.cursor() as cursor:
                version = cursor.execute("SELECT current_setting('server_version')").fetchall()[0][0].split()[0]
        elif dialect == "duckdb":
            connection, run = stack.enter_context(open_duckdb()), _run_in_duckdb
            version = connection.execute("SELECT version()").fetchall()[0][0].removeprefix("v")
        else:
            connection, run = stack.enter_context(open_sqlite()), _run_in_sqlite
            version = connection.execute("SELECT sqlite_version()").fetchall()[0][0]
        # The query is kferry's own, whoever made the model, so it is held to the last bit.
        file = ModelFile(f"{name} as SQL", "sql", replace(model, producer="kferry"), content)
        score = partial(score_by_query, model, dialect, content.decode(), partial(run, connection))
        yield Runtime(DIALECTS[dialect].title, version, file, Interface((), ("cluster",), Distance(())), score)


def score_by_query(
    model: Model, dialect: str, query: str, run: Callable[[pl.DataFrame, str], Results], rows: pl.DataFrame
) -> Scores:
    """`run` puts a frame in `TABLE`, and gives the result of a query."""
    columns: dict[str, pl.Series] = {}
    for each in model.inputs:
        if not (vector := isinstance(each, NumberInput) and each.vector):
            columns[each.name] = rows[each.name]
        elif vector not in columns:
            elements = rows[list(model.input_names[model.vectors[vector]])]
            columns[vector] = elements.select(pl.concat_list(pl.all())).to_series()
    key = f"row_{model.fingerprint}"
    table = pl.DataFrame(columns).with_row_index(key).cast({key: pl.Int64})
    wanted = ", ".join(map(DIALECTS[dialect].name, [key, *score_names(model)[:2]]))
    results = sorted(run(table, f"SELECT {wanted} FROM (\n{query}) AS scored"), key=lambda row: row[0])
    ids = [None if cluster is None else str(cluster) for _, cluster, _ in results]
    return Scores(ids, np.array([distance for _, _, distance in results], dtype=np.float64), {})


def _run_in_duckdb(connection: Any, table: pl.DataFrame, query: str) -> Results:
    return connection.register(TABLE, table.to_arrow()).execute(query).fetchall()


def _run_in_sqlite(connection: Any, table: pl.DataFrame, query: str) -> Results:
    connection.execute(f"DROP TABLE IF EXISTS {TABLE}")
    connection.execute(f"CREATE TABLE {TABLE} ({', '.join(map(DIALECTS['sqlite'].name, table.columns))})")
    connection.executemany(f"INSERT INTO {TABLE} VALUES ({', '.join('?' * table.width)})", table.iter_rows())
    return connection.execute(query).fetchall()


def _run_in_postgres(connection: Any, table: pl.DataFrame, query: str) -> Results:
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL search_path = pg_temp")  # So that no table of the user's can be meant.
        cursor.adbc_ingest(TABLE, table.to_arrow(), temporary=True)
        results = cursor.execute(query).fetchall()
    connection.rollback()
    return results
