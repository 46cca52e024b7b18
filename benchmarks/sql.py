"""The SQL export in each engine, and in DuckDB beside fetching the rows into scikit-learn."""

from contextlib import nullcontext
from functools import partial

import polars as pl
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kferry.exporters import DIALECTS
from kferry.scorers import from_sklearn
from kferry.scorers.runtimes.databases import TABLE
from tests.databases import open_engine
from tests.servers import mariadb_server, postgres_server, spark_session

from . import data
from .measure import row, shape

WIDTH, K = 12, 8
ROWS = {"duckdb": 2_000_000, "postgres": 500_000, "sqlite": 200_000, "spark": 2_000_000, "mariadb": 200_000}
SERVERS = {"postgres": postgres_server, "mariadb": mariadb_server, "spark": spark_session}


def run(bench):
    table = pl.DataFrame(data.blobs(max(ROWS.values()) // bench.pick(1, 10), WIDTH, K), [f"n{n}" for n in range(WIDTH)])
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), KMeans(K, random_state=0))
    model = from_sklearn(pipeline.fit(table.head(20_000).to_pandas()))
    for dialect, count in ROWS.items():
        rows = table.head(count // bench.pick(1, 10))
        with SERVERS.get(dialect, nullcontext)() as server, open_engine(dialect, server) as database:
            peers, query = {}, database.query(model)
            if dialect == "spark":
                rows.write_parquet(path := bench.folder / "rows.parquet", row_group_size=100_000)
                server.read.parquet(str(path)).createOrReplaceTempView(TABLE)
            else:
                database.load(rows)
            # Adding the scores up works out each of them, and sends no rows to the client.
            score = partial(database.rows, f"SELECT sum(cluster), sum(distance) FROM ({query}) AS scored")
            if dialect == "duckdb":
                peers = {"fetch + scikit-learn": bench.time(partial(_fetch_and_predict, database.connection, pipeline))}
            if dialect == "spark":
                score()  # Java compiles as it runs.
            seconds = bench.time(score)
            notes = f"{float(f'{len(rows) / seconds:.3g}'):,.0f} rows a second"
            row("score in SQL", DIALECTS[dialect].title, shape(rows, K), seconds, peers, notes=notes)


def _fetch_and_predict(connection, pipeline):
    return pipeline.predict(connection.execute(f"SELECT * FROM {TABLE}").df())
