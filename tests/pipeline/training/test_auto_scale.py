"""The default preparation, ordinal columns, components, the order of the clusters and the choice of k."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

from kferry import load, score, train
from kferry.engine import Engine
from kferry.exporters import serialize
from kferry.model import DataError, UsageError
from kferry.pipeline.cli import main
from tests.pipeline.training.tables import blobs, customers

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")


def smallest_share(labels):
    return np.bincount(labels).min() / len(labels)


@pytest.mark.parametrize("seed", range(4))
def test_long_tails_give_segments_where_z_scores_give_outliers(seed):
    table = customers(3000, seed)
    assert smallest_share(train(table, 5, scale="zscore").labels) < 0.02
    assert smallest_share(train(table, 5).labels) > 0.03


@pytest.mark.shared
def test_the_reference_tables(shared):
    for path in (shared / "data" / "skewed").iterdir():
        assert smallest_share(train(path, 5).labels) > 0.03, path.name
    tables = [pl.read_parquet(path) for path in (shared / "data" / "labelled").iterdir()]
    auto, zscore = (
        sum(
            adjusted_rand_score(t["label"], train(t.drop("label"), t["label"].n_unique(), scale=scale).labels)
            for t in tables
        )
        for scale in ("auto", "zscore")
    )
    assert auto > 1.08 * zscore


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1e-9, 0), (1.8, 32), (1, -500), (1e-120, 0), (1e100, 0)])
def test_a_unit_or_an_origin_changes_no_feature(factor, offset):
    rows = customers(1500).drop("region").to_numpy()
    rows[::17, 2] = np.nan
    first, second = (Engine(train(each, 2).model).features(each) for each in (rows, rows * factor + offset))
    np.testing.assert_allclose(first, second, atol=0.02)  # An eighth root magnifies the rounding next to its origin.
    assert np.median(np.abs(first - second)) < 1e-9


@pytest.mark.parametrize("rows", [30, 1000, 60_000])
def test_well_behaved_columns_are_only_z_scored(rows):
    random = np.random.default_rng(rows)
    table = np.column_stack([random.normal(170, 9, rows), random.uniform(-1, 1, rows), random.integers(1, 6, rows)])
    run = train(table, 3)
    assert run.model == train(table, 3, scale="zscore").model
    assert set(run.summary.preparation.values()) == {"z-scored"}
    assert json.loads(json.loads(serialize(run.model, "pfa"))["metadata"]["kferry"])["format_version"] == 1


def test_groups_of_unequal_size_are_not_taken_for_a_tail():
    table = blobs([(0, 0), (10, 0), (0, 10)], [800, 120, 80])
    assert train(table).model == train(table, scale="zscore").model


@pytest.mark.parametrize("typo", [900.0, -900.0, 1e12])
def test_one_typo_takes_no_cluster_and_is_still_flagged(typo):
    values = np.r_[np.repeat([10.0, 20, 30], 20) + np.random.default_rng(0).normal(size=60), typo]
    run = train(pl.DataFrame({"v": values}), 3, order_by="v")
    assert run.labels[:60].tolist() == [0] * 20 + [1] * 20 + [2] * 20
    assert run.summary.preparation["v"].startswith("1 row capped")
    assert load(run).score(pl.DataFrame({"v": values}))["flags"].to_list() == [""] * 60 + ["far"]


@pytest.mark.parametrize("spelling", [(0, 1), (1, 2), (-0.5, 7.25), ("False", "True"), ("no", "yes")])
def test_two_values_are_treated_alike_however_they_are_spelled(spelling):
    table = customers(600).with_columns(flag=pl.col("complained") == 1).drop("complained")
    table = table.with_columns(flag=pl.when(pl.int_range(600) % 50 > 0).then("flag"))
    respelled = table.with_columns(pl.col("flag").replace_strict([False, True], spelling))
    ours, theirs = train(table, 5), train(respelled, 5)
    assert ours.labels.tolist() == theirs.labels.tolist()
    assert np.array_equal(ours.model.centers, theirs.model.centers)


def test_a_logged_column_is_transformed_once():
    table = customers(800).select("spend", "orders")
    assert train(table, 3, log="*").model == train(table, 3, log="spend,orders", scale="zscore").model


def test_the_words_count_the_capped_rows_and_inspect_shows_the_summarys_centers(tmp_path, capsys):
    (table := customers(2000)).write_csv(tmp_path / "in.csv")
    assert main(["train", str(tmp_path / "in.csv"), "--out", str(tmp_path / "run"), "--log", "orders"]) == 0
    printed, summary = (
        " ".join(capsys.readouterr().out.split()),
        json.loads((tmp_path / "run/summary.json").read_text()),
    )
    limits = (scorer := load(tmp_path / "run")).model.training.limits["profit"]
    capped = ((table["profit"] < limits.cap_below) | (table["profit"] > limits.cap_above)).sum()
    assert summary["preparation"]["profit"].startswith(f"{capped} rows capped below at")
    for words in summary["preparation"].values():
        assert words in printed and words in (tmp_path / "run/report.html").read_text(encoding="utf-8").replace(
            "&#39;", "'"
        )

    assert main(["inspect", str(tmp_path / "run/model.onnx"), "--json"]) == 0
    means = table.drop("region").group_by(pl.Series("id", scorer.predict(table))).mean().sort("id").drop("id")
    for cluster, expected in zip(json.loads(capsys.readouterr().out)["clusters"], means.to_dicts(), strict=True):
        assert cluster["center"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"pca": 2}])
@pytest.mark.parametrize("column", ["spend", "orders", "profit"])
def test_a_cap_hides_no_thousandfold_error(column, options):
    table = customers(3000)
    scorer = load(serialize(train(table, 4, **options).model, "pmml"))
    ordinary = table.filter(pl.col(column) >= pl.col(column).abs().median())
    wrong = ordinary.with_columns(pl.col(column) * 1000)
    assert (scorer.score(ordinary)["flags"] == "far").mean() < 0.01
    assert (scorer.score(wrong)["flags"] == "far").all()
    assert scorer.score(wrong.row(0, named=True))["flags"] == "far"


def test_a_marker_for_a_gap_is_not_far():
    scorer = load(train(customers(500).select("spend"), 2, missing="-99999"))
    for rows in ({"spend": -99999.0}, {"spend": [-99999.0]}):
        assert scorer.score(rows)["flags"] in ("missing:spend", ["missing:spend"])


def test_a_tiny_cluster_is_explained():
    table = blobs([(0, 0), (9, 0), (4, 400)], [200, 200, 3])
    (finding,) = [each for each in train(table, 3, scale="zscore").summary.findings if "tiny" in each.kind]
    assert finding.message.endswith("The cause is y. Try --scale auto, --exclude y or a smaller -k.")


def test_codes_that_decide_the_clusters_get_a_hint():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"store": random.choice([1, 2, 17, 30], 400), "x": random.normal(size=400)})
    hints = [
        [each.message for each in train(table, 6, **more).summary.findings if each.kind == "codes"]
        for more in ({}, {"categorical": "store"})
    ]
    assert "--categorical store" in hints[0][0] and not hints[1]


SIZES = ["small", "medium", "large"]


def test_an_order_is_kept(tmp_path):
    table = pl.DataFrame({"size": ["large"] * 5 + ["small"] * 5 + ["medium"] * 5})
    run = train(table, 3, ordinal={"size": SIZES}, order_by="size", scale="zscore")
    assert run.labels.tolist() == [2] * 5 + [0] * 5 + [1] * 5
    np.testing.assert_allclose(run.model.centers[:, 0], [-(1.5**0.5), 0, 1.5**0.5])
    assert load(run).score({"size": "huge"}) == {"size": "huge", "cluster": 1, "distance": 0, "flags": "unseen:size"}

    frame = pd.DataFrame({"size": pd.Categorical(table["size"].to_list(), SIZES, ordered=True)})
    assert train(frame, 3, order_by="size", scale="zscore").model == run.model
    assert len(train(frame, 3, categorical="size").model.features) == 3
    table.write_csv(tmp_path / "in.csv")
    options = ["--ordinal", "size=small,medium,large", "--order-by=size", "--scale=zscore"]
    assert main(["train", str(tmp_path / "in.csv"), "--out", str(tmp_path / "run"), *options]) == 0
    assert load(tmp_path / "run").model == run.model
    with pytest.raises(DataError, match=r"row 0, .*'large' has no place in the column's order"):
        train(table, 2, ordinal="size=small,medium")


def test_patterns():
    table = customers(200).rename({"spend": "MntWine", "profit": "MntFish", "orders": "n*", "returns": "n [1]"})
    assert train(table, columns="Mnt*,age", exclude="*Fish").model.input_names == ("MntWine", "age")
    assert train(table, columns="n*").model.input_names == ("n*",)
    assert train(table, columns="n [?]").model.input_names == ("n [1]",)
    assert train(table, columns="Mnt*", log="*Wine").summary.settings["log"] == ["MntWine"]
    with pytest.raises(DataError, match=r"exclude: .*'Amt\*'"):
        train(table, exclude="Amt*")


@pytest.mark.parametrize("wanted", [3, 0.9])
def test_components_are_those_of_scikit_learn(wanted):
    rows = load_wine().data
    run = train(rows, 3, pca=wanted, scale="zscore")
    expected = PCA(wanted, svd_solver="full").fit_transform(StandardScaler().fit_transform(rows))
    np.testing.assert_allclose(Engine(run.model).features(rows), expected, atol=1e-9)
    assert list(run.summary.clusters[0].center) == list(run.model.input_names)
    with pytest.raises(UsageError, match="more components than the 13 features"):
        train(rows, pca=14)


@pytest.mark.parametrize("options", [{}, {"pca": 0.8}])
def test_one_model_for_any_threads_order_and_memory(options):
    table = customers(50_000)
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    first = train(table, 4, threads=1, **options).model
    second = train(shuffled, 4, threads=3, memory_limit="1MB", **options).model
    assert serialize(first, "pfa") == serialize(second, "pfa")


@pytest.mark.parametrize("exclude", [(), "spend"])
def test_order_by_makes_the_names_true(exclude):
    table = customers(900)
    run = train(table, 3, order_by="spend", names="low,mid,high", exclude=exclude)
    means = load(run).score(table).group_by("cluster_name").agg(pl.mean("spend")).sort("spend")
    assert means["cluster_name"].to_list() == ["low", "mid", "high"]
    with pytest.raises(DataError, match="needs numbers"):
        train(table, 3, order_by="region")


def test_auto_passes_over_outliers_but_not_a_tight_group():
    groups = blobs([(0, 0), (12, 0), (0, 12)], [300, 300, 300])
    far = pl.DataFrame({"x": [900.0], "y": [900.0]})
    summary = train(pl.concat([groups, far]), "auto", scale="none").summary
    assert sorted(each.size for each in summary.clusters) == [1, 300, 300, 300]
    assert "Every k gives outliers" in summary.k_reason
    scattered = pl.DataFrame({"x": [25.0, 30, 34], "y": [28.0, 36, 22]})
    assert train(pl.concat([groups, scattered]), "auto", scale="none").model.k == 3
    assert train(blobs([(0, 0), (12, 0), (0, 12), (30, 30)], [300, 300, 300, 8]), "auto", scale="none").model.k == 4


def test_auto_looks_further_and_a_range_does_not():
    table = blobs([(20 * x, 20 * y) for x in range(4) for y in range(5)], [15] * 20)
    summary = train(table, "auto").summary
    assert len(summary.clusters) == 20 and 20 in summary.k_shortlist and "No k stands out" not in summary.k_reason
    assert summary.k_shortlist == sorted(summary.k_shortlist)
    assert next(each.smallest_share for each in summary.k_trials if each.k == 20) == pytest.approx(0.05)
    assert train(table, "2..12").summary.k_trials[-1].k == 12


@pytest.mark.parametrize("width", [1, 2, 6])
def test_noise_has_no_k(width):
    assert "No k stands out" in train(np.random.default_rng(0).normal(size=(500, width)), "auto").summary.k_reason


@pytest.mark.parametrize("typo", [900.0, 1e12])
def test_drift_sees_past_a_cap_and_is_not_misled_by_the_typo_behind_it(tmp_path, typo):
    def batch(seed, shift=0.0):
        random = np.random.default_rng(seed)
        return pl.DataFrame(
            {"x": random.normal(50 + shift, 10, 400), "y": random.normal(size=400) + np.arange(400) % 2 * 40}
        )

    run = train(pl.concat([batch(0), pl.DataFrame({"x": [typo], "y": [0.0]})]), 2, column_weight="y=9")
    drift = [score(run, batch(1, shift), tmp_path / "out.csv", overwrite=True) for shift in (0, 40)]
    assert drift[0].drift < 0.1
    assert drift[1].drift > 1 and "'x' is beyond its cap" in drift[1].warnings[0]
