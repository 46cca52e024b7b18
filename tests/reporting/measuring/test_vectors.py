import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from pytest import approx

from kferry.clustering.datasets import Block, MemoryDataset, array_dataset
from kferry.model import DataError, Feature, Model, NumberInput, NumberRules, vector_inputs
from kferry.model.formulas import unit_length
from kferry.pipeline import rename, report, train
from kferry.reporting import summarize
from tests.reporting.measuring.tables import inspected, summary_of


def vector_model(centers, expressions=list, singles=(), rules=None, weight=1.0, **options):
    inputs = [*map(NumberInput, singles), *vector_inputs("emb", len(centers[0]) - len(singles), rules)]
    values = expressions([each.value for each in inputs])
    features = [Feature(each.name, value, weight) for each, value in zip(inputs, values, strict=True)]
    return Model(inputs, features, np.array(centers, float), **options)


def squares_about_mean(rows, weights):
    return weights @ ((rows - np.average(rows, 0, weights)) ** 2).sum(axis=1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", ["plain", "cosine", "mixed", "field weights", "manhattan"])
def test_figures_equal_numpys(form, weighted):
    random = np.random.default_rng(0)
    rows, centers = random.normal(3, 1, (500, 11)), random.normal(3, 1, (4, 11))
    weights = random.uniform(0.1, 3, 500) if weighted else np.ones(500)
    features, power, first = rows, 1 if form == "manhattan" else 2, int(form == "mixed")
    if form == "cosine":
        features, centers = (each / np.linalg.norm(each, axis=1)[:, None] for each in (rows, centers))
    labels = (abs(features[:, None] - centers) ** power).sum(axis=2).argmin(axis=1)
    features = features * (3 if form == "field weights" else 1)
    model = vector_model(
        centers,
        unit_length if form == "cosine" else list,
        ["age"] * first,
        weight=9.0 if form == "field weights" else 1.0,
        measure="manhattan" if form == "manhattan" else "euclidean",
    )
    summary = summary_of(model, rows, weights if weighted else None, parts=3)

    within = [squares_about_mean(features[labels == at, first:], weights[labels == at]) for at in range(4)]
    for at, cluster in enumerate(summary.clusters):
        own = labels == at
        assert cluster.wcss == approx(squares_about_mean(features[own], weights[own]), rel=1e-12)
        assert cluster.scaled.wcss["emb"] == approx(within[at], rel=1e-12)
        assert cluster.scaled.std["emb"] == approx((within[at] / weights[own].sum()) ** 0.5)
        center = centers[at] if form == "manhattan" else np.average(rows[own], 0, weights[own])
        assert summary.centers["emb"][at] == approx(center[first:])
    assert summary.separation["emb"] == approx(1 - sum(within) / squares_about_mean(features[:, first:], weights))
    assert summary.explained == approx(1 - summary.wcss / squares_about_mean(features, weights))
    lengths, baseline = np.linalg.norm(rows[:, first:], axis=1), summary.record().baselines["emb"]
    assert (baseline.mean, baseline.std) == approx((lengths.mean(), lengths.std()))
    assert (summary.columns, summary.vectors) == (["age"] * first + ["emb"], {"emb": 11 - first})
    assert "emb[" not in summary.to_json()


def test_descriptions_tell_the_spread_and_the_nearest_cluster():
    centers = np.array([[0, 0], [30, 40], [30, 140], [900, 0]])
    around = [
        center + step * np.array([3, 4]) * side
        for center, step in zip(centers, [1, 2, 3, 0], strict=True)
        for side in (-1, 1)
    ]
    summary = summary_of(vector_model(centers), around)
    assert [each.description for each in summary.clusters] == [
        "tight in emb: spread 5.0, against a median of 10.0; 50 from cluster 1, the nearest",
        "typical in emb: spread 10.0, against a median of 10.0; 50 from cluster 0, the nearest",
        "loose in emb: spread 15.0, against a median of 10.0; 100 from cluster 1, the nearest",
        "one value of emb; 870.9 from cluster 1, the nearest",
    ]
    assert "--examples" in summary.remarks[0] and "--describe" in summary.remarks[0]


def test_equal_rows_away_from_their_center_have_no_spread():
    rows = np.tile(np.random.default_rng(0).normal(size=40), (7, 1))
    assert summary_of(vector_model([np.full(40, 0.3)]), rows).wcss == 0


@pytest.mark.parametrize(("rules", "wcss"), [(NumberRules(replacement=4.0), 2 + 8), (None, 2 + 2)])
def test_a_row_that_lacks_an_element_is_a_gap(rules, wcss):
    summary = summary_of(vector_model([[1, 1]], rules=rules), [[0, 0], [2, 2], [1, np.nan]])
    assert (summary.population.gaps, summary.baselines["emb"].missing_share) == ({"emb": 1}, 1 / 3)
    assert summary.centers["emb"].tolist() == [[1, 1]]
    assert summary.wcss == approx(wcss)


def test_the_bytes_do_not_depend_on_parts_order_or_precision():
    random = np.random.default_rng(0)
    rows = random.normal(size=(9000, 131)).astype(np.float32)
    model = vector_model(rows[:20] / 4, singles=["age"])
    narrow = MemoryDataset([Block(np.asfortranarray(each)) for each in np.array_split(rows[::-1], 7)], 2)
    assert summarize(model, narrow).to_json() == summary_of(model, rows).to_json()


def test_float32_rows_are_not_widened_all_at_once():
    rows = np.random.default_rng(0).random((200_000, 256), np.float32)
    model, blocks = vector_model(rows[:8]), array_dataset(rows, None, 1)
    tracemalloc.start()
    summarize(model, blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes


@pytest.fixture
def table():
    random, topics = np.random.default_rng(0), np.arange(90) % 3
    vectors = np.eye(12)[topics] * 9 + random.normal(size=(90, 12))
    titles = [f"{'abc'[topic]}{row}" for row, topic in enumerate(topics)]
    return pl.DataFrame({"emb": vectors, "title": titles, "topic": topics * 10.0, "age": random.normal(size=90)})


@pytest.mark.parametrize("columns", [["emb"], ["emb", "age"]])
@pytest.mark.parametrize("options", [{}, {"distance": "cosine"}, {"pca": 4}, {"scale": "zscore"}])
def test_no_output_names_an_element(table, columns, options, tmp_path, capsys):
    run = train(table, 3, columns=columns, describe="topic", examples="title", out=tmp_path, **options)
    vectors = table["emb"].to_numpy()
    assert run.centers.columns == columns
    assert run.centers["emb"].to_numpy() == approx(np.array([vectors[run.labels == at].mean(0) for at in range(3)]))
    assert set(run.model.training.baselines) == set(columns)
    assert run.summary.tables["features"]["wcss"].sum() == approx(run.summary.wcss)
    assert 0 < run.summary.separation["emb"] < 1
    for cluster in run.summary.clusters:
        assert cluster.described["topic"] == approx(table["topic"].to_numpy()[run.labels == cluster.id].mean())
        assert set(cluster.examples) <= set(table["title"].filter(run.labels == cluster.id))
    assert not run.summary.remarks

    rename(tmp_path, ["x", "y", "z"])
    again = report(tmp_path / "model.onnx", table, tmp_path / "again.html")
    assert again.wcss == run.summary.wcss
    page = (tmp_path / "report.html").read_text()
    outputs = [
        (tmp_path / "summary.json").read_text(),
        page[: page.index('id="handoff" aria')],
        run._repr_html_(),
        inspected(capsys, tmp_path),
        *(each.write_csv() for each in run.summary.tables.values()),
    ]
    assert not [each for each in outputs if "emb[" in each]


def test_inspect_shows_a_models_vector_in_a_few_lines(table, tmp_path, capsys):
    run = train(table.select("emb"), 3, out=tmp_path)
    shown = inspected(capsys, tmp_path / "model.pmml")
    assert "vector of 12 numbers" in shown and "emb[1]" not in shown
    facts = json.loads(inspected(capsys, tmp_path / "model.pfa", "--json"))
    assert [(each["name"], each["type"], each["length"]) for each in facts["inputs"]] == [("emb", "vector", 12)]
    assert [each["center"]["emb"] for each in facts["clusters"]] == run.model.centers.tolist()


def test_examples_alone_name_the_rows_nearest_each_center_and_cannot_be_vectors(table):
    run, vectors = train(table.select("emb", "title"), 3, examples="title"), table["emb"].to_numpy()
    for cluster, center in zip(run.summary.clusters, run.model.centers, strict=True):
        nearest = np.linalg.norm(vectors - center, axis=1).argsort()[:5]
        assert cluster.examples == table["title"].gather(nearest).to_list()
    with pytest.raises(DataError, match="'emb' holds lists"):
        train(table, 3, columns="age", examples="emb")
