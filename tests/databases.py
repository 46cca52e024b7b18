"""The five SQL engines behind one interface, each with its default settings."""

import math
from contextlib import ExitStack, contextmanager

import polars as pl

from kferry.exporters import DIALECTS, serialize
from kferry.scorers.runtimes.databases import TABLE, score_by_query
from kferry.tables import open_duckdb, open_postgres, open_sqlite

_MARIADB_TYPES = {pl.String: "TEXT", pl.Float64: "DOUBLE", pl.Int64: "BIGINT"}


@contextmanager
def open_engine(dialect, server=None):
    """`server` is PostgreSQL's URL, MariaDB's connection or Spark's session. What a test made ends with the context."""
    with ExitStack() as stack:
        if dialect == "postgres":
            server = stack.enter_context(open_postgres(server))
        elif dialect == "mariadb":
            server.query("CREATE OR REPLACE DATABASE kferry CHARACTER SET utf8mb4")
            server.select_db("kferry")
        elif dialect == "spark":
            stack.callback(server.catalog.dropTempView, TABLE)
        else:
            server = stack.enter_context(open_duckdb() if dialect == "duckdb" else open_sqlite())
        yield Database(dialect, server)


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection, self.name = dialect, connection, DIALECTS[dialect].name

    def run(self, statement):
        """The names of the result's columns, and its rows."""
        if self.dialect == "spark":
            frame = self.connection.sql(statement)
            return frame.columns, [tuple(row) for row in frame.collect()]
        cursor = self.connection if self.dialect == "duckdb" else self.connection.cursor()
        if self.dialect == "postgres" and statement.startswith("EXPLAIN"):
            cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})
        cursor.execute(statement)
        result = [each[0] for each in cursor.description or ()], list(cursor.fetchall() if cursor.description else ())
        if cursor is not self.connection:
            cursor.close()
        return result

    def rows(self, statement):
        return self.run(statement)[1]

    def view(self, name, query):
        self.run(f"CREATE {'OR REPLACE TEMPORARY ' * (self.dialect == 'spark')}VIEW {name} AS {query}")

    def load(self, table, name=TABLE):
        if self.dialect == "spark":
            self.connection.createDataFrame(table.to_arrow()).coalesce(1).createOrReplaceTempView(name)
        elif self.dialect == "duckdb":
            self.connection.register("given", table.to_arrow())
            self.run(f"CREATE OR REPLACE TABLE {name} AS FROM given")
        elif self.dialect == "postgres":
            with self.connection.cursor() as cursor:
                cursor.adbc_ingest(name, table.to_arrow(), mode="replace")
        else:
            self._insert(table, name)

    def score(self, model, rows):
        """As `tests.runtimes.score_in` does."""

        def run(table, query):
            self.load(table)
            return self.rows(query)

        return score_by_query(model, self.dialect, self.query(model), run, rows)

    def query(self, model, table=TABLE, **options):
        return serialize(model, "sql", dialect=self.dialect, table=table, **options).decode()

    def can_hold(self, rows):
        """`rows` without those that the engine has no values for. MariaDB has no infinity."""
        numbers = pl.selectors.float().is_infinite().fill_null(False)
        return rows.filter(~pl.any_horizontal(False, numbers)) if self.dialect == "mariadb" else rows

    def _insert(self, table, name):
        is_mariadb = self.dialect == "mariadb"
        columns = (
            f"{self.name(each)} {_MARIADB_TYPES[type(kind)] * is_mariadb}" for each, kind in table.schema.items()
        )
        self.run(f"DROP TABLE IF EXISTS {name}")
        self.run(f"CREATE TABLE {name} ({', '.join(columns)}){' ENGINE = MyISAM' * is_mariadb}")
        rows = [
            [None if isinstance(each, float) and math.isnan(each) else each for each in row] for row in table.rows()
        ]
        marks = ", ".join(["%s" if is_mariadb else "?"] * table.width)
        self.connection.cursor().executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
