"""The best clusters, and the same ones every time."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

from kferry.model import DataError, KferryWarning
from kferry.pipeline import train
from kferry.pipeline.preparation.profiles import Profiler
from kferry.scorers import load
from kferry.tables import Batch, Notation, Places
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import blobs, cycled

IRIS_OPTIMA = [152.347952, 78.851441, 57.228473, 46.446182, 39.039987, 34.298230, 29.988944, 27.786092, 25.834055]


@pytest.mark.shared
@pytest.mark.parametrize(("k", "best"), list(enumerate(IRIS_OPTIMA, 2)))
def test_iris_reaches_the_best_known_wcss(shared, k, best):
    iris = pl.read_csv(shared / "data" / "iris.csv").drop("label").to_numpy()
    found = [train(iris, k, scale="none", select="wcss", seed=seed).summary.wcss for seed in range(10)]
    assert sum(wcss == pytest.approx(best, abs=1e-5) for wcss in found) >= 9


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "ks"), [("wholesale", [3, 5, 8, 12]), ("letter", [6, 10]), ("flights_sample", [4, 8])]
)
def test_wcss_averages_no_higher_than_ten_starts_of_scikit_learn(shared, name, ks):
    table = pl.read_csv(shared / "data" / f"{name}.csv", null_values="NA").select(pl.selectors.numeric())
    values = StandardScaler().fit_transform(table.drop_nulls().to_numpy())
    against_theirs, against_best = [], []
    for k in ks:
        summary = train(values, k, scale="none", select="wcss").summary
        against_theirs.append(summary.wcss / KMeans(k, n_init=10, random_state=0).fit(values).inertia_)
        against_best.append(min(summary.runs, key=lambda run: run.average_distance).wcss / summary.wcss)
    assert np.mean(against_theirs) <= 1
    assert np.mean(against_best) < 1.005


@pytest.mark.shared
def test_flights_lose_only_their_constant_id_and_date(shared):
    with pytest.warns(KferryWarning, match="'dest'"):
        summary = train(shared / "data" / "flights_sample.csv", runs=1).summary
    assert list(summary.left_out) == ["year", "tailnum", "time_hour"]


def test_every_kind_of_table_gives_one_model(tmp_path):
    table = pd.read_csv(PENGUINS).assign(tagged=cycled(True, False, False, rows=344), nest=cycled(1, 2, None, rows=344))
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_parquet(tmp_path / "rows.parquet")
    frame = pl.from_pandas(table)
    kinds = [tmp_path / "rows.csv", str(tmp_path / "rows.parquet"), table, frame.to_arrow(), frame.reverse()]
    expected = train(frame, categorical="nest")
    assert expected.model.inputs[-2].categories == ("false", "true")
    assert expected.model.inputs[-1].categories == ("1", "2")
    for data in kinds:
        assert train(data, categorical="nest").model == expected.model


def test_a_sampled_table_gives_the_same_bytes_for_any_threads_order_and_files(tmp_path):
    table = blobs([(0, 0), (3, 3), (9, 0), (800, 800)], [30_000, 25_000, 15_000, 6], std=1.0)
    table = table.with_columns(pl.Series("kind", cycled("a", "b", None, rows=len(table))))
    shuffled = table.sample(fraction=1.0, shuffle=True, seed=1)
    (tmp_path / "parts").mkdir()
    for number, part in enumerate(shuffled.iter_slices(9_000)):
        part.write_parquet(tmp_path / "parts" / f"{number}.parquet")

    options = {"k": 4, "scale": "robust", "impute": "median", "runs": 2}
    run = train(table, threads=1, out=tmp_path / "one", **options)
    train(tmp_path / "parts", threads=2, out=tmp_path / "two", **options)
    assert run.summary.runs[0].sampled
    assert run.summary.clusters[-1].size == 6
    files = list((tmp_path / "one").iterdir())
    assert len(files) == 5
    for path in files:
        assert path.read_bytes() == (tmp_path / "two" / path.name).read_bytes(), path.name


CELLS = st.sampled_from(["1", "2", "3.5", " 4 ", "00123", "1e3", "NA", "nan", "inf", "a", "b c", "", None])


@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS, st.sampled_from([0.0, 0.1, 1e9])), min_size=1), st.integers(1, 5), st.integers(2, 9))
def test_a_profile_does_not_depend_on_batches(rows, size, limit):
    def profile(frames):
        job = Profiler({"cell": limit}, frozenset(), "w")
        column = reduce(add, (job(Batch(each, Notation(), Places("row", range(99)))) for each in frames)).columns[
            "cell"
        ]
        numbers = column.numbers
        codes = numbers.whole and (numbers.coded, numbers.sketch.tolist())
        return column.words, numbers.count, numbers.low, numbers.high, codes

    table = pl.DataFrame(rows, schema={"cell": pl.String, "w": pl.Float64}, orient="row")
    assert profile(table.reverse().iter_slices(size)) == profile([table])


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine"])
def test_labels_and_figures_are_those_of_scoring(tmp_path, distance):
    table = pl.read_csv(PENGUINS, null_values="NA")
    run = train(PENGUINS, k=5, distance=distance, out=tmp_path, no_report=True)
    scored = load(tmp_path / "model.onnx").score(table)
    sizes = [cluster.size for cluster in run.summary.clusters]
    assert scored["cluster"].to_list() == run.labels.tolist()
    assert np.bincount(run.labels).tolist() == sizes == sorted(sizes, reverse=True)
    assert run.summary.average_distance == pytest.approx(scored["distance"].mean(), rel=1e-12)


@pytest.mark.parametrize("k", ["auto", "2..6", range(3, 6)])
def test_a_range_of_k_finds_the_groups(k):
    summary = train(blobs([(0, 0), (5, 5), (0, 5), (5, 0)], [20, 25, 30, 35]), k).summary
    assert [cluster.size for cluster in summary.clusters] == [35, 30, 25, 20]
    assert "k=4" in summary.k_reason


@pytest.mark.parametrize(("values", "distinct"), [([1.0, 2, 2, 1, 7], 3), ([4.0] * 5, 1)])
def test_too_large_a_k_gives_the_number_of_distinct_rows(values, distinct):
    with pytest.raises(DataError, match=f"{distinct} distinct row"):
        train(pl.DataFrame({"x": values, "y": values}), k=4)


def test_a_model_that_did_not_converge_names_max_iter():
    with pytest.warns(KferryWarning, match="max_iter=1"):
        run = train(PENGUINS, k=9, max_iter=1, tol=0, search="none", init="random")
    assert not run.summary.converged
