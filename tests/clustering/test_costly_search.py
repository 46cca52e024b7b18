"""Many clusters in many columns, where the search is cut down to what pays."""

import numpy as np
import pytest
from sklearn import cluster as reference

from kferry.model import DataError
from tests.clustering.test_fitting import fitted, wcss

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


def test_as_many_clusters_as_distinct_rows_and_no_more():
    rows = np.tile(planted(1)[0][:1100], (2, 1))
    assert sorted(fitted(rows, 1100).centers.tolist()) == sorted(rows[:1100].tolist())
    with pytest.raises(DataError, match="only 1,100 distinct rows"):
        fitted(rows, 1101)


def test_groups_of_very_unequal_size_are_found():
    random, shares = np.random.default_rng(0), 1 / np.arange(1, 151) ** 1.3
    centers = 6 * random.normal(size=(150, 32))
    rows = centers[random.choice(150, 30_000, p=shares / shares.sum())] + random.normal(size=(30_000, 32))
    found = fitted(rows, 150)
    assert len(found.runs) == 1
    assert wcss(rows, found.centers) < 1.02 * wcss(rows, centers)
