"""Scoring from PostgreSQL into PostgreSQL, beside the usual pandas script and a copy that scores nothing."""

import pickle
import sys

import pandas as pd
from adbc_driver_postgresql import dbapi
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kferry
from tests.servers import postgres_server

from . import data
from .measure import KFERRY, count, megabytes, row

K = 8
NUMBERS = [f"n{n}" for n in range(10)]

PANDAS = """
import pickle, sys
import pandas as pd, sqlalchemy
engine = sqlalchemy.create_engine(sys.argv[1].replace("postgresql:", "postgresql+psycopg:"))
pipeline = pickle.load(open("model.pickle", "rb"))
rows = pd.read_sql("SELECT * FROM source", engine)
numbers = rows[pipeline.feature_names_in_]
rows["cluster"], rows["distance"] = pipeline.predict(numbers), pipeline.transform(numbers).min(axis=1)
rows.to_sql("scored", engine, index=False)
"""
COPY = """
import sys
from adbc_driver_postgresql import dbapi
with dbapi.connect(sys.argv[1]) as reading, dbapi.connect(sys.argv[1]) as writing:
    with reading.cursor() as source, writing.cursor() as target:
        target.adbc_ingest("scored", source.execute("SELECT * FROM source").fetch_record_batch())
    writing.commit()
"""


def run(bench):
    sample = pd.DataFrame(data.blobs(20_000, len(NUMBERS), K), columns=NUMBERS)
    pipeline = make_pipeline(StandardScaler(), KMeans(K, random_state=0)).fit(sample)
    (bench.folder / "model.pickle").write_bytes(pickle.dumps(pipeline))
    kferry.train(sample, k=K, scale="zscore", out=bench.folder / "model", no_report=True)

    with postgres_server() as url, dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:

        def measured(command, repeats):
            results = []
            for _ in range(repeats):
                cursor.executescript("DROP TABLE IF EXISTS scored; CHECKPOINT")
                results.append(bench.process(command, 1))
            return min(seconds for seconds, _ in results), max(peak for _, peak in results)

        cursor.adbc_ingest("sample", sample)
        ours = [*KFERRY, "score", "model", url, "--table", "source", "--out", url, "--out-table", "scored"]
        for rows, has_peers in zip(bench.pick((10**6, 10**7), (10**5, 4 * 10**5)), (True, False), strict=True):
            cursor.executescript(
                "DROP TABLE IF EXISTS source; CREATE TABLE source AS "
                "SELECT row_number() OVER () AS id, sample.*, copy AS visits, 'region ' || copy % 7 AS region, "
                f"now() - copy * interval '1 hour' AS seen FROM generate_series(1, {rows // len(sample)}) AS copy, "
                "sample"
            )
            cursor.executescript("VACUUM ANALYZE source")
            repeats, peers, floor = bench.pick(3, 1) if has_peers else 1, None, None
            seconds, peak = measured(ours, repeats)
            notes = megabytes(peak)
            if has_peers:
                slow, its_peak = measured([sys.executable, "-c", PANDAS, url], 1)
                copy, _ = measured([sys.executable, "-c", COPY, url], repeats)
                peers, floor = {"pandas + scikit-learn": slow}, {"ADBC copy": copy}
                notes += f"; {seconds / copy:.2f}× the copy; the peer's {megabytes(its_peak)}"
            row("score", "CLI, PostgreSQL in and out", f"{count(rows)} × 14, k={K}", seconds, peers, floor, notes)
