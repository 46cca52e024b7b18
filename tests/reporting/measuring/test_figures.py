import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from pytest import approx
from sklearn.metrics import silhouette_samples

from kferry.model import DataError, Feature, Model, NumberInput, NumberRules, TextInput, TextRules, UsageError
from kferry.pipeline import train
from kferry.reporting import ReportOptions, Summary
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import mixed_model, mixed_rows, plain_model, summary_of


def unscaled(rows, k=2, **options):
    return train(np.array(rows, dtype=float).reshape(len(rows), -1), k, scale="none", **options).summary


def values(figures):
    return list(figures.values())


@pytest.mark.filterwarnings("ignore:column .x0. dominates")
def test_a_square_and_a_pair():
    clusters = unscaled([(0, 0), (0, 2), (2, 0), (2, 2), (8, 0), (12, 0)]).clusters
    assert [each.proportion for each in clusters] == [2 / 3, 1 / 3]
    assert [values(each.center) for each in clusters] == [[1, 1], [10, 0]]
    assert [values(each.variance) for each in clusters] == [[1, 1], [4, 0]]
    assert [values(each.std) for each in clusters] == [[1, 1], [2, 0]]
    assert [values(each.mean_distance) for each in clusters] == [[1, 1], [2, 0]]
    assert [values(each.scaled.wcss) for each in clusters] == [[4, 4], [8, 0]]
    assert [(each.wcss, each.average_squared_distance) for each in clusters] == [(8, 2), (8, 4)]
    assert [each.nearest_distance for each in clusters] == [82**0.5] * 2


def test_two_lines_at_right_angles():
    clusters = unscaled([(2, 5), (4, 5), (6, 5), (10, 1), (10, 3), (10, 5)]).clusters
    assert sorted(values(each.variance) for each in clusters) == [[0, 8 / 3], [8 / 3, 0]]
    assert [each.wcss for each in clusters] == [8, 8]


def test_the_overall_average_weights_clusters_by_size():
    summary = unscaled([0, 2, 10, 10, 10, 10])
    assert (summary.wcss, summary.average_squared_distance) == (2, 1 / 3)


def test_a_manhattan_center_is_the_median_and_the_variance_is_about_the_mean():
    summary = train(np.array([[0.0], [1], [8]]), 1, distance="manhattan").summary
    (cluster,) = summary.clusters
    assert (cluster.center["x0"], cluster.mean["x0"]) == approx((1, 3))
    assert (cluster.variance["x0"], cluster.mean_distance["x0"]) == approx((38 / 3, 8 / 3))
    assert summary.objective == approx(3 * summary.average_distance)
    assert (summary.silhouette, cluster.nearest, cluster.description) == (None, None, "all rows")


@settings(max_examples=15)
@given(seed=st.integers(0, 2**16), weighted=st.booleans())
def test_figures_equal_numpys(seed, weighted):
    model, rows = mixed_model(), mixed_rows(400, seed)
    weights = np.random.default_rng(seed).uniform(0.1, 3, 400) if weighted else np.ones(400)
    summary = summary_of(model, rows, weights if weighted else None, parts=3)
    age, spend, tier = rows.T
    features = np.column_stack([(np.nan_to_num(age, nan=40) - 40) / 10, spend, np.isin(tier, [0, 2]), tier == 1])
    squares = ((features[:, None] - model.centers) ** 2).sum(axis=2)

    assert summary.objective == approx(weights @ squares.min(axis=1))
    assert summary.average_distance == approx(np.average(squares.min(axis=1) ** 0.5, weights=weights))
    for place, cluster in enumerate(summary.clusters):
        members = squares.argmin(axis=1) == place
        variances = np.diag(np.cov(features[members].T, aweights=weights[members], ddof=0))
        assert (cluster.size, cluster.gaps["age"]) == (members.sum(), np.isnan(age[members]).sum())
        assert cluster.proportion == approx(weights[members].sum() / weights.sum())
        assert values(cluster.scaled.variance) == approx(variances)
        assert cluster.wcss == approx(weights[members].sum() * variances.sum())

        seen = members & ~np.isnan(age)
        mean = np.average(age[seen], weights=weights[seen])
        assert cluster.center["age"] == approx(mean)
        assert cluster.variance["age"] == approx(np.average((age[seen] - mean) ** 2, weights=weights[seen]))
        assert cluster.mean_distance["age"] == approx(np.average(abs(age[seen] - mean), weights=weights[seen]))
        seen = members & ~np.isnan(tier)
        assert values(cluster.shares["tier"]) == approx(np.average(features[seen, 2:], 0, weights[seen]))

    # A scored batch has no weights, so neither has what it is compared with.
    baselines = summary.record().baselines
    assert (baselines["age"].mean, baselines["age"].std) == approx((np.nanmean(age), np.nanstd(age)))
    assert baselines["tier"].shares == approx({"gold": features[:, 2].mean(), "basic": features[:, 3].mean()})
    assert baselines["tier"].unseen_share == approx((tier == -1).mean())


@pytest.mark.parametrize("weighted", [False, True])
def test_the_bytes_do_not_depend_on_parts_threads_or_order(weighted):
    model, rows = mixed_model(), mixed_rows(50_000)
    model = replace(model, centers=np.vstack([model.centers, [0, 900, 0, 0]]), ids=())
    rows[:30, 1] += 900
    weights = np.random.default_rng(1).uniform(0.5, 2, len(rows))
    order = np.random.default_rng(2).permutation(len(rows))
    first = summary_of(model, rows, weights if weighted else None)
    second = summary_of(model, rows[order], weights[order] if weighted else None, parts=7, threads=2)
    assert first.to_json() == second.to_json()
    np.testing.assert_array_equal(first.points.values, second.points.values)


def test_a_sampled_table_keeps_its_small_clusters_and_exact_figures():
    rows = np.random.default_rng(0).lognormal(size=(60_000, 1))
    rows[:4, 0] = 1000, 1001, 1002, 1009
    summary = summary_of(plain_model([1, 1003]), rows)
    assert sorted(summary.points.values[summary.points.positions == 1, 0]) == [1000, 1001, 1002, 1009]
    assert len(summary.points.values) <= 5000
    assert summary.clusters[1].mean_distance["x0"] == 3
    assert summary.clusters[0].mean_distance["x0"] == approx(abs(rows[4:] - rows[4:].mean()).mean(), rel=1e-12)
    assert summary.population.profile["x0"] == approx([0.2] * 5, abs=0.02)


def test_the_silhouette_equals_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    centers = np.array([[-1, 0], [1, 0], [0, 2]])
    labels = ((rows[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    expected, summary = silhouette_samples(rows, labels), summary_of(plain_model(centers), rows)
    assert [each.silhouette for each in summary.clusters] == approx([expected[labels == at].mean() for at in range(3)])
    assert summary.silhouette == approx(expected.mean())


def test_borderline_rows_lie_in_the_last_quarter_of_the_way_to_a_boundary():
    summary = summary_of(plain_model([0, 8]), [-3.5, 0, 2.9, 3.1, 4.9, 8])
    assert [each.borderline for each in summary.clusters] == [1 / 4, 1 / 2]


def test_a_real_group_is_stable_and_a_cut_through_a_ring_is_not():
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    *halves, far = unscaled(np.vstack([ring, 100 + ring[::4] / 100]), 3, runs=10, search="none").clusters
    assert far.stability == approx(1)
    assert all(1 / 3 <= half.stability < 0.9 for half in halves)


def test_field_weights_missing_features_markers_and_bad_rows():
    first = NumberInput("a", NumberRules(missing_values=(-9.0,)))
    second = NumberInput("b", NumberRules(invalid_values=(7.0,), invalid="return_invalid"))
    model = Model([first, second], [Feature("f", first.value, weight=4), Feature("f", second.value)], np.ones((1, 2)))
    summary = summary_of(model, [(0, 0), (2, 3), (-9, 0), (5, 7)])
    (cluster,) = summary.clusters
    assert (summary.rows, summary.bad_rows, cluster.gaps) == (3, 1, {"a": 1, "b": 0})
    assert (cluster.center, cluster.variance) == ({"a": 1, "b": 1}, {"a": 1, "b": 2})
    assert (cluster.scaled.variance, cluster.wcss) == ({"f": 4, "f #2": 2}, 18)
    with pytest.raises(DataError, match="can score no row"):
        summary_of(model, [(5, 7)])


def test_text_that_the_model_tells_apart_within_one_state():
    rules = TextRules(invalid_values=("bad",), invalid="as_value", invalid_replacement="a")
    text = TextInput("t", ("a",), rules=rules)
    summary = summary_of(Model([text], [Feature("t=a", text.indicator("a"))], np.zeros((1, 1))), [0, 1, -1, -1])
    assert summary.clusters[0].shares == {"t": {"a": 0.25}}
    assert summary.clusters[0].scaled.mean == {"t=a": 0.5}


@pytest.mark.parametrize(
    ("column", "splits", "labels", "shares"),
    [
        (range(100), 4, ["< 25", "25 to < 50", "50 to < 75", "≥ 75"], [0.25] * 4),
        ([2007, 2008, 2008, np.nan], 5, ["2007", "2008", "missing"], [0.25, 0.5, 0.25]),
        ([0] * 16 + [1, 2, 3, 4], 3, ["< 1", "1 to < 2", "≥ 2"], [0.8, 0.05, 0.15]),
        ([1, 2, 3], 1, ["any value"], [1]),
    ],
)
def test_ranges(column, splits, labels, shares):
    summary = summary_of(plain_model([[0, 0]]), [(value, 0) for value in column], splits=splits)
    assert [state.label for state in summary.states["x0"]] == labels
    assert summary.population.profile["x0"] == approx(shares)


def test_limits_are_named():
    with pytest.raises(UsageError, match="splits must be a whole number from 1 to 50"):
        ReportOptions(splits=0)
    with pytest.raises(DataError, match="too large"):
        summary_of(plain_model([1e152]), [1e152])


def test_separation_and_descriptions():
    rows = [(20, 1, 1), (22, 2, 1), (20, 2, 1), (22, 1, 1), (60, 1, 0), (62, 2, 2), (60, 2, 0), (62, 1, 0)]
    summary = summary_of(mixed_model(), rows)
    assert list(summary.separation.items()) == [("tier", 1), ("age", approx(400 / 401)), ("spend", 0)]
    assert [each.description for each in summary.clusters] == [
        "age 21, against 41 overall; tier = basic in all rows, against 50% overall",
        "age 61, against 41 overall; tier = gold in all rows, against 50% overall",
        "no rows",
    ]


def test_points_worth_a_look():
    random = np.random.default_rng(0)
    rows = [*random.normal(size=(1000, 3)), *random.normal(50, 0.1, (5, 3)), *random.normal(-99, 9, (5, 3)), [500] * 3]
    centers = [[-0.8, 0, 0], [0.8, 0, 0], [50] * 3, [-99] * 3, [500] * 3, [9000] * 3]
    found = {each.kind: each.clusters for each in summary_of(plain_model(centers), rows).findings}
    assert found == {"overlap": [0, 1], "tiny": [2], "tiny_and_diffuse": [3], "single_row": [4], "empty": [5]}
    assert not unscaled([*random.normal(size=50), *random.normal(30, 1, 50)]).findings


def test_training_names_the_clusters_whose_centers_reveal_rows():
    found = {each.kind: each.clusters for each in unscaled([*range(10), 100, 101]).findings}
    assert found == {"reveals_rows": [1]}


def test_reach_is_rarely_passed_ignores_a_gross_outlier_and_is_wide_for_a_single_row():
    rows = np.random.default_rng(0).normal(size=10_000)
    large, single = summary_of(plain_model([0, -900]), [*rows, 50, -900]).record().reach
    assert abs(rows).max() < large < 15
    assert single > 3


def test_thousands_of_clusters():
    summary = summary_of(plain_model(np.arange(2000) * 10), np.arange(6000) // 3 * 10 + np.arange(6000) % 3 - 1)
    assert summary.wcss == 4000
    assert summary.center_distances is None
    assert {each.nearest_distance for each in summary.clusters} == {10}
    assert len(summary.to_json()) < 2000 * 2000


def test_json_keys_tables_and_notebook():
    summary = train(PENGUINS, 3, notes="<b>").summary
    plain = json.loads(summary.to_json(), parse_constant=pytest.fail)
    fixed = "rows columns left_out settings notes fingerprint converged objective wcss average_squared_distance"
    assert {*fixed.split(), "average_distance", "runs", "clusters", "format_version"} <= set(plain)
    assert "points" not in plain
    assert dict(summary) == plain
    assert Summary.from_json(summary.to_json()) == summary
    assert summary["clusters"][0]["scaled"]["std"] == summary.clusters[0].scaled.std

    tables = summary.tables
    assert tables["clusters"]["size"].sum() == 344
    assert tables["features"]["wcss"].sum() == approx(summary.wcss)
    assert tables["columns"].filter(column="body_mass_g")["gaps"].sum() == 2
    assert summary.clusters[0].description in summary._repr_html_()


def test_rows_of_no_weight_do_not_hide_that_a_center_reveals_a_row():
    rows = np.r_[np.arange(10.0), 100 + np.arange(10.0)][:, None]
    findings = train(rows, 2, weight=[1] * 11 + [0] * 9, scale="zscore").summary.findings
    assert [each.clusters for each in findings if each.kind == "reveals_rows"] == [[1]]
