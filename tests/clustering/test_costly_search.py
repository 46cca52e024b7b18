"""Many clusters in many columns, where the search is cut down to what pays."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster as reference

from kferry.clustering import Lloyd
from kferry.model import DataError
from kferry.pipeline import KMeans
from tests.clustering.test_fitting import fitted, wcss
from tests.conftest import ROOT

ROWS, WIDTH, K = 6000, 128, 200


def planted(spread, seed=0):
    random = np.random.default_rng(seed)
    groups = random.integers(K, size=ROWS)
    return spread * random.normal(size=(K, WIDTH))[groups] + random.normal(size=(ROWS, WIDTH)), groups


@pytest.mark.parametrize("seed", range(3))
def test_one_run_finds_every_planted_group(seed):
    rows, groups = planted(4, seed)
    found = fitted(rows, K, seed=seed)
    means = np.array([rows[groups == group].mean(axis=0) for group in range(K)])
    assert len(found.runs) == 1
    assert wcss(rows, found.centers) == pytest.approx(wcss(rows, means))


def test_overlapping_groups_cost_no_more_than_in_scikit_learn():
    rows = planted(0.5)[0]
    assert wcss(rows, fitted(rows, K).centers) <= reference.KMeans(K, random_state=0).fit(rows).inertia_


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_one_answer_for_any_order_parts_threads_and_memory(distance):
    rows, random = planted(0.5)[0], np.random.default_rng(1)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    weights, order = random.choice([0.1, 0.7, 3], ROWS), random.permutation(ROWS)
    first = fitted(rows, K, weights, distance=distance, runs=2)
    second = fitted(rows[order], K, weights[order], 7, 2, 0, distance=distance, runs=2)
    assert first.centers.tobytes() == second.centers.tobytes()
    assert first.runs == second.runs and len(first.runs) == 2


def test_as_many_clusters_as_distinct_rows_and_no_more(monkeypatch):
    rows = np.tile(planted(1)[0][:1100], (2, 1))
    assert sorted(fitted(rows, 1100).centers.tolist()) == sorted(rows[:1100].tolist())
    monkeypatch.delattr(Lloyd, "run")  # Steps on all rows would take k passes to find out.
    with pytest.raises(DataError, match="only 1,100 distinct rows"):
        fitted(rows, 1101)


def test_groups_of_very_unequal_size_are_found():
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 151) ** 1.3
    centers = 6 * random.normal(size=(150, 32))
    rows = centers[random.choice(150, 30_000, p=shares / shares.sum())] + random.normal(size=(30_000, 32))
    found = fitted(rows, 150)
    assert len(found.runs) == 1
    assert wcss(rows, found.centers) < 1.02 * wcss(rows, centers)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
@pytest.mark.parametrize("search", ["swap", "quick"])
def test_a_sampled_search_gives_one_answer_for_float32_and_its_float64_copy(search, distance):
    random = np.random.default_rng(2)
    rows = (random.normal(size=(50_000, 40)) + 2 * random.integers(3, size=(50_000, 1))).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[:3000] = rows[0]
    first = fitted(rows, 40, search=search, distance=distance)
    other = np.asfortranarray(rows[random.permutation(len(rows))], np.float64)
    second = fitted(other, 40, None, 5, 3, 0, search=search, distance=distance)
    assert first.centers.tobytes() == second.centers.tobytes()


def test_a_quick_search_takes_no_exact_step_and_is_within_five_percent_of_scikit_learn():
    rows = planted(0.5)[0]
    found = fitted(rows, K, search="quick")
    assert found.iterations == 0
    assert wcss(rows, found.centers) <= 1.05 * reference.KMeans(K, random_state=0).fit(rows).inertia_


def test_cosine_centers_are_directions_that_beat_euclidean_ones():
    rows = planted(0.5)[0] + 1
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    centers, means = (
        fitted(rows, K, distance="cosine").centers,
        reference.KMeans(K, random_state=0).fit(rows).cluster_centers_,
    )
    np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1)
    assert wcss(rows, centers) < wcss(rows, means / np.linalg.norm(means, axis=1, keepdims=True))


def test_a_cheap_cluster_that_holds_two_groups_is_split():
    random = np.random.default_rng(0)
    centers = 10 * random.normal(size=(60, 64))
    centers[1] = centers[0] + 0.5
    groups = random.integers(60, size=12_000)
    rows = centers[groups] + random.normal(size=(12_000, 64)) * np.where(groups < 2, 0.01, 1)[:, None]
    assert wcss(rows, fitted(rows, 60).centers) < wcss(rows, centers)


@pytest.mark.parametrize("width", [3, 50])
@pytest.mark.parametrize(("offset", "unit", "outlier"), [(1e9, 1, 0), (0, 1e-100, 0), (0, 1e100, 0), (0, 1, 1e30)])
def test_the_origin_the_unit_and_an_outlier_do_not_blur_the_search(width, offset, unit, outlier):
    random = np.random.default_rng(0)
    centers = 200 * random.normal(size=(12, width))
    rows = centers[np.arange(3000) % 12] + random.normal(size=(3000, width))
    moved = np.r_[rows * unit + offset, np.full((1, width), outlier)[: int(outlier > 0)]]
    found = fitted(moved, 12 + (outlier > 0), search="quick").centers[:12]
    assert wcss(rows, (found - offset) / unit) < wcss(rows, centers)


@pytest.mark.parametrize("seed", range(40))
def test_a_quick_search_of_any_small_table_ends_at_exact_means_largest_first(seed):
    random = np.random.default_rng(seed)
    rows = (
        random.integers(random.choice([2, 5, 1000]), size=(random.integers(1, 60), random.choice([1, 2, 9, 40]))) * 1.0
    )
    weights = random.choice([1e-12, 0.5, 1, 1e12], len(rows)) if seed % 3 == 0 else np.ones(len(rows))
    distinct, settings = (
        len(np.unique(rows, axis=0)),
        {"search": "quick", "init": ["k-means++", "random"][seed % 2], "tol": 0},
    )
    centers = fitted(rows, random.integers(1, distinct + 1), weights, **settings).centers
    labels = np.square(rows[:, None] - centers).sum(axis=2).argmin(axis=1)
    sizes = np.bincount(labels, weights, len(centers))
    assert sizes.all() and (np.diff(sizes) <= 1e-9 * sizes[1:]).all()
    means = [np.average(rows[labels == each], axis=0, weights=weights[labels == each]) for each in range(len(centers))]
    np.testing.assert_allclose(centers, means, atol=1e-9)
    with pytest.raises(DataError, match=f"only {distinct} distinct row"):
        fitted(rows, distinct + 1, weights, **settings)


@pytest.mark.parametrize("search", ["swap", "quick"])
@pytest.mark.parametrize("on_grid", [False, True])
def test_the_estimators_labels_and_inertia_are_those_of_scoring(search, on_grid):
    rows = np.indices((50, 50)).reshape(2, -1).T * 1.0 if on_grid else planted(0.5)[0].astype(np.float32)
    found = KMeans(1400 if on_grid else K, search=search).fit(rows)
    squares = cdist(rows, found.cluster_centers_, "sqeuclidean")
    assert (found.labels_ == squares.argmin(axis=1)).all()
    assert found.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-12)
    assert (np.diff(np.bincount(found.labels_)) <= 0).all()


def test_another_processor_finds_the_same_centers():
    script = "from tests.clustering.test_costly_search import *; print(quick_centers().tobytes().hex())"
    cpu = "x86-64" if os.uname().machine == "x86_64" else "generic"
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT, text=True)
    assert printed.strip() == quick_centers().tobytes().hex()


def quick_centers():
    return fitted(planted(0.5)[0], 30, search="quick").centers


def far_apart(gap, width):
    random = np.random.default_rng(0)
    rows = 4 * random.normal(size=(20, width))[np.arange(3000) % 20] + random.normal(size=(3000, width))
    rows[::3, 0] += gap
    return rows


@pytest.mark.parametrize("search", ["swap", "quick"])
@pytest.mark.parametrize(("gap", "width"), [(1e6, 300), (1e10, 300), (1e10, 8)])
def test_groups_that_lie_very_far_apart_are_not_blurred(search, gap, width):
    rows, planted_groups = far_apart(gap, width), np.arange(3000) % 20 * 2 + (np.arange(3000) % 3 == 0)
    means = np.array([rows[planted_groups == group].mean(axis=0) for group in range(40)])
    found = cdist(rows, fitted(rows, 40, search=search).centers, "sqeuclidean").min(axis=1).sum()
    assert found <= (1.001 if search == "swap" else 1.5) * np.square(rows - means[planted_groups]).sum()


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_a_majority_of_nearly_equal_rows_does_not_hide_the_rest(distance):
    rows = 3 * np.random.default_rng(0).normal(size=(30_000, 16))
    rows[:22_000, :2] = 90
    rows = np.exp(rows - rows.max(axis=1, keepdims=True))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    theirs = reference.KMeans(50, random_state=0).fit(rows).cluster_centers_
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True) if distance == "cosine" else 1
    assert wcss(rows, fitted(rows, 50, distance=distance).centers) < wcss(rows, theirs)


def test_the_size_of_the_weights_does_not_matter():
    rows = far_apart(0, 40)
    tiny, plain = fitted(rows, 20, np.full(3000, 2.0**-1030), search="quick"), fitted(rows, 20, search="quick")
    assert wcss(rows, tiny.centers) == pytest.approx(wcss(rows, plain.centers))


def test_a_quick_search_with_a_cluster_for_each_distinct_row_ends_on_those_rows():
    rows = planted(1)[0][:60]
    assert sorted(fitted(rows.repeat(50, axis=0), 60, search="quick").centers.tolist()) == sorted(rows.tolist())
