"""Described columns, examples, descriptions, stability and the run in a notebook."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import make_blobs

from kferry import report, train
from kferry.model import DataError, UsageError
from kferry.pipeline.cli import main
from tests.pipeline.training.tables import blobs, customers

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    return customers(900).with_columns(
        churned=pl.Series(random.random(900) < 0.2).cast(int).scatter(range(0, 900, 7), None),
        channel=pl.Series(random.choice(["web", "shop"], 900)).scatter([5], "only_me").scatter([6, 7], None),
        who=pl.format("person {}", pl.int_range(900)),
        w=random.integers(0, 4, 900),
    )


@pytest.mark.parametrize("options", [{"exclude": "w"}, {"weight": "w"}, {"weight": "w", "memory_limit": "1KB"}])
def test_described_columns_are_weighted_means_and_shares(table, options):
    run = train(table, 4, describe="churned,channel", examples="who", **options)
    assert run.model == train(table.drop("churned", "channel"), 4, **options).model
    scored = run.score(table.with_columns(w=pl.col("w") if "weight" in options else 1)).filter(pl.col("w") > 0)
    groups = [
        *((each, scored.filter(cluster=each.id)) for each in run.summary.clusters),
        (run.summary.population, scored),
    ]
    for group, rows in groups:
        known, reached = rows.drop_nulls("churned"), rows.drop_nulls("channel")
        shares = {each: np.average(reached["channel"] == each, weights=reached["w"]) for each in ("shop", "web")}
        mean = np.average(known["churned"], weights=known["w"])
        assert group.described == {"churned": pytest.approx(mean), "channel": pytest.approx(shares)}
    for cluster, rows in groups[:-1]:
        assert cluster.examples == rows.sort("distance", "who")["who"].head(5).to_list()


def test_they_are_shown_everywhere_but_in_a_model_file(table, tmp_path, capsys):
    table.write_csv(data := tmp_path / "in.csv")
    options = ["--describe", "ch*", "--examples", "who"]
    assert main(["train", str(data), "--out", str(tmp_path / "run"), "--order-by=churned", *options]) == 0
    printed, summary = capsys.readouterr().out, json.loads((tmp_path / "run/summary.json").read_text())
    example = summary["clusters"][0]["examples"][0]
    assert "channel = web" in printed and example in printed
    means = [each["described"]["churned"] for each in summary["clusters"]]
    assert means == sorted(means)
    for path in (tmp_path / "run").iterdir():
        found = [word.encode() in path.read_bytes() for word in ("churned", example, "only_me")]
        assert found == [path.stem != "model", path.stem != "model", False], path.name

    again = report(tmp_path / "run", data, tmp_path / "again.html", describe="ch*", examples="who")
    for key in ("described", "examples"):
        assert [each[key] for each in again.clusters] == [each[key] for each in summary["clusters"]]


def test_examples_are_off_by_default_and_mistakes_are_named(table):
    assert "person" not in train(table).summary.to_json()
    with pytest.raises(DataError, match=r"describe: .*'churnd'"):
        train(table, describe="churnd")
    with pytest.raises(UsageError, match="leaves 'spend' out of the model"):
        train(table, describe="spend", log="spend")
    with pytest.raises(UsageError, match="an array has none"):
        train(np.eye(4), describe="x0")


def test_descriptions_follow_the_clustering_scale():
    random = np.random.default_rng(0)
    spend = np.r_[np.repeat([10.0, 40, 160], 100) * random.lognormal(0, 0.1, 300), 1e6]
    table = pl.DataFrame({"spend": spend, "noise": random.normal(size=301)})
    for options in ({"log": "spend"}, {}, {"pca": 1}):
        run = train(table, 3, order_by="spend", column_weight="noise=0.05", **options)
        assert run.summary.clusters[0].description.startswith("spend 10")
        assert next(iter(run.summary.separation.items())) == ("spend", pytest.approx(0.9, abs=0.15))


def test_no_two_clusters_share_a_description():
    for table in (customers(600), blobs([(0, 0)], [300]), pl.DataFrame({"x": 1e9 + np.arange(40) / 1e3})):
        assert len({each.description for each in train(table, 30).summary.clusters}) == 30


@pytest.mark.parametrize("law", ["normal", "uniform"])
@pytest.mark.parametrize(("rows", "width", "k"), [(300, 2, 4), (5000, 2, 3), (5000, 5, 2), (2000, 3, 6), (2000, 10, 5)])
def test_noise_is_unstable_and_overlap_is_no_news_there(law, rows, width, k):
    summary = train(getattr(np.random.default_rng(k), law)(size=(rows, width)), k).summary
    assert max(each.stability for each in summary.clusters) < 0.75
    assert summary.findings == []


@pytest.mark.parametrize(("sizes", "width"), [([100] * 3, 2), ([3000, 200, 12], 5), ([40] * 30, 8)])
def test_well_parted_groups_are_stable(sizes, width):
    rows, _ = make_blobs(sizes, width, center_box=(-20, 20), random_state=1)
    assert min(each.stability for each in train(rows, len(sizes), scale="none", runs=1).summary.clusters) > 0.95


def test_one_row_is_not_a_stable_cluster():
    assert train(blobs([(0, 0), (9, 9), (90, 90)], [50, 50, 1]), scale="none").summary.clusters[2].stability < 0.75


@pytest.mark.parametrize("options", [{}, {"exclude": "region"}])
def test_retraining_counts_the_rows_that_move(options):
    old, later = train(customers(500), 4), customers(500, seed=1)
    run = train(later, 5, match=old, **options)
    assert run.summary.rows_moved == (old.predict(later) != run.predict(later)).sum() > 0


def test_a_run_in_a_notebook():
    run = train(table := customers(300), 3)
    scored = run.score(table)
    assert scored["cluster"].to_list() == run.predict(table).tolist() == run.labels.tolist()
    assert tuple(run.centers.columns) == run.model.input_names
    means = scored.group_by("cluster").agg(pl.mean("spend")).sort("cluster")
    np.testing.assert_allclose(run.centers["spend"], means["spend"])


def test_gaps_and_rare_values_of_a_described_column_are_shown(tmp_path, capsys):
    table = blobs([(0, 0), (20, 20)], [600, 400]).with_columns(
        churned=pl.Series(["yes"] * 60 + [None] * 540 + ["yes"] * 200 + [None] * 200),
        paid=pl.Series([5.0] * 150 + [None] * 450 + [7.0] * 400),
        outcome=pl.Series(["ok", "late"] * 498 + ["fraud"] * 4),
        store=pl.Series([11] * 600 + [12] * 400),
        zip=pl.Series(["02134"] * 600 + ["10001"] * 400),
    )
    table.write_csv(data := tmp_path / "in.csv")
    options = ["-k", "2", "--describe", "churned,paid,outcome,store,zip", "--categorical", "store"]
    assert main(["train", str(data), "--out", str(tmp_path / "run"), *options]) == 0
    first, second = json.loads((tmp_path / "run/summary.json").read_text())["clusters"]
    assert [each["described"]["churned"] for each in (first, second)] == [{"yes": 0.1}, {"yes": 0.5}]
    assert [each["described_gaps"] for each in (first, second)] == [{"paid": 0.75}, {"paid": 0.0}]
    assert (first["described"]["store"], first["described"]["zip"]) == ({"11": 1, "12": 0}, {"02134": 1, "10001": 0})
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"paid: missing 75.0% 0.0% 45.0%", "outcome: rare values 0.0% 1.0% 0.4%"} <= set(lines)
    page = (tmp_path / "run/report.html").read_text()
    assert all(title in page for title in ("paid: missing", "outcome: rare values", "outcome = ok", "outcome = late"))


def test_the_column_of_examples_is_clustered_on_only_when_asked():
    table = blobs([(0, 0), (20, 20)], [100, 100]).with_columns(owner=pl.Series(["Ann", "Bo"] * 100))
    assert "owner" not in train(table, 2, examples="owner").model.input_names
    assert "owner" in train(table, 2, examples="owner", categorical="owner").model.input_names


def test_a_report_does_not_call_a_model_input_unclustered(table, tmp_path):
    report(train(table, describe="churned"), table, tmp_path / "r.html", describe="churned,spend")
    assert " churned took no part" in " ".join((tmp_path / "r.html").read_text().split())


def test_a_cluster_above_most_rows_is_not_described_by_a_mean_below_the_overall_one():
    table = pl.DataFrame({"orders": [1.0] * 600 + [3.0, 4.0] * 150 + [60.0, 70.0] * 50})  # The mean is 8.15.
    low, middle, high = (each.description for each in train(table, 3, log="orders").summary.clusters)
    assert (low, high) == ("orders 1.0, against 8.2 overall", "orders 65, against 8.2 overall")
    assert middle == "close to the overall average: orders 3 in 50% of rows, against 15% overall"
