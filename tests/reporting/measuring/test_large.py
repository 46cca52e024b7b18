import json

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.distance import cdist

from kferry.pipeline import rename, train
from kferry.reporting import Summary, center_distances
from tests.reporting.measuring.tables import inspected, plain_model, summary_of


def test_a_wide_summary_keeps_the_largest_clusters_and_the_most_telling_columns():
    random = np.random.default_rng(0)
    centers = random.normal(size=(500, 1000))
    centers[:, 700] *= 50
    centers[:, 3] += 1e9  # Its variance would cancel away in plain arithmetic.
    labels = np.r_[np.arange(500), np.arange(500), 400 + np.arange(100)]
    rows = centers[labels] + random.normal(0, 0.1, (1100, 1000))
    summary = summary_of(plain_model(centers), rows)

    content = summary.to_json()
    assert len(content) < 4_000_000
    assert Summary.from_json(content) == summary
    assert summary.cut.clusters == list(range(400, 500))
    assert set(summary.cut.columns) == set(list(summary.separation)[: len(summary.cut.columns)]) > {"x700"}
    assert len(summary.population.mean) == len(summary.baselines) == 1000
    assert summary.clusters[0].center == {} and summary.clusters[0].description.startswith("x")

    within = np.array([rows[labels == at].var(axis=0) * (labels == at).sum() for at in range(500)])
    assert [each.wcss for each in summary.clusters] == approx(within.sum(axis=1), rel=1e-9)
    assert summary.cut.wcss["x700"] == summary.cut.scaled_wcss["x700"] == approx(within[:, 700].sum())
    own, last = rows[labels == 499, 700], summary.clusters[499]
    assert (last.variance["x700"], last.mean_distance["x700"]) == approx((own.var(), abs(own - own.mean()).mean()))
    assert summary.centers["x5"] == approx([rows[labels == at, 5].mean() for at in range(500)])


def test_ten_thousand_clusters_make_a_small_summary_that_says_what_it_lacks():
    random = np.random.default_rng(0)
    centers = random.normal(size=(10_000, 10))
    summary = summary_of(plain_model(centers), np.repeat(centers, 2, axis=0) + random.normal(0, 0.01, (20_000, 10)))
    assert len(summary.to_json()) < 5_000_000
    assert len({each.description for each in summary.clusters}) == 10_000
    assert set(summary.not_measured) == {"silhouette", "stability", "borderline", "center_distances"}


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_of_many_centers_is_the_first_at_the_least_distance(seed):
    centers = np.random.default_rng(seed).integers(0, 9, (2500, 4)).astype(float)
    distances = cdist(centers, centers)
    np.fill_diagonal(distances, np.inf)
    found = center_distances(plain_model(centers))
    assert found.nearest.tolist() == distances.argmin(axis=1).tolist()
    assert found.nearest_distance == approx(distances.min(axis=1))


@pytest.mark.filterwarnings("ignore:the centers were still moving")
def test_a_cut_run_has_every_center_and_is_printed_briefly_and_renamed(tmp_path, capsys):
    rows = np.random.default_rng(0).lognormal(size=(1200, 40))
    run = train(rows, 400, search="none", init="random", max_iter=1, runs=1, out=tmp_path)
    assert run.summary.cut
    assert run.centers.to_numpy() == approx(np.array([rows[run.labels == at].mean(axis=0) for at in range(400)]))
    assert "300 more clusters" in inspected(capsys, tmp_path)
    assert "300 more clusters" in inspected(capsys, tmp_path / "model.onnx")

    before = json.loads((tmp_path / "summary.json").read_text())
    rename(tmp_path, [f"group{at}" for at in range(400)])
    for at, cluster in enumerate(before["clusters"]):
        cluster["name"] = f"group{at}"
    assert json.loads((tmp_path / "summary.json").read_text()) == before
    assert "399 group399" in (tmp_path / "report.html").read_text()
    assert run.summary.clusters[0].description in run._repr_html_()
