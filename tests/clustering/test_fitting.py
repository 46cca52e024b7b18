import numpy as np
import pytest
from sklearn import cluster as reference
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import davies_bouldin_score, pairwise_distances_argmin, silhouette_score

from kferry.clustering import Sampler, Settings, Space, cluster
from kferry.clustering.datasets import Block, MemoryDataset
from kferry.model import DataError, UsageError

IRIS = load_iris().data
BEST_IRIS = [152.347952, 78.851441, 57.228473, 46.446182, 39.039987, 34.298230, 29.988944, 27.786092, 25.834055]


def fitted(rows, k, weights=None, parts=1, threads=1, spare=np.inf, start=None, **more):
    cuts = np.array_split(np.arange(len(rows)), parts)
    blocks = [Block(rows[cut], None if weights is None else weights[cut]) for cut in cuts]
    settings = Settings(k, threads=threads, **more)
    return cluster(
        Sampler(MemoryDataset(blocks, threads, spare), settings.seed),
        Space.plain(rows.shape[1], settings.distance),
        settings,
        start,
    )


def wcss(rows, centers):
    return np.square(rows - centers[pairwise_distances_argmin(rows, centers)]).sum()


@pytest.mark.parametrize(("k", "best"), list(enumerate(BEST_IRIS, 2)))
def test_the_best_known_iris_optima_are_reached(k, best):
    reached = [wcss(IRIS, fitted(IRIS, k, select="wcss", seed=seed).centers) < best + 1e-6 for seed in range(10)]
    assert sum(reached) >= 9


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_answer_for_any_order_parts_threads_and_memory(distance, weighted):
    random = np.random.default_rng(1)
    rows = make_blobs(45_000, 3, centers=5, cluster_std=4, random_state=1)[0].round(1) + 0.01
    rows[:5000] = rows[0]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) if distance == "cosine" else 1
    weights, order = random.choice([0, 0.1, 0.7, 3], len(rows)) if weighted else None, random.permutation(len(rows))
    first = fitted(rows, 4, weights, distance=distance, runs=2)
    spare = np.inf if distance == "manhattan" else 0
    second = fitted(rows[order], 4, weights[order] if weighted else None, 7, 2, spare, distance=distance, runs=2)
    assert all(run.sampled for run in first.runs)
    assert first.centers.tobytes() == second.centers.tobytes()
    assert first.runs == second.runs


@pytest.mark.parametrize(("width", "k"), [(3, 7), (30, 40)])
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_lloyd_steps_follow_scikit_learn(width, k, tol):
    rows = np.random.default_rng(0).normal(size=(4000, width))
    theirs = reference.KMeans(k, init=rows[:k], n_init=1, max_iter=25, tol=tol).fit(rows)
    ours = fitted(rows, k, parts=3, start=rows[:k], max_iter=25, tol=tol)
    np.testing.assert_allclose(ours.centers, theirs.cluster_centers_, atol=1e-12)
    assert ours.iterations == theirs.n_iter_


@pytest.mark.parametrize("distance", ["euclidean", "manhattan", "cosine"])
def test_each_distance_has_its_proper_center(distance):
    rows = IRIS / np.linalg.norm(IRIS, axis=1, keepdims=True) if distance == "cosine" else IRIS
    counts = np.arange(150) % 3
    centers = fitted(rows, 4, counts * 1.0, distance=distance, tol=0).centers
    rows = np.repeat(rows, counts, axis=0)
    labels = pairwise_distances_argmin(rows, centers, metric=distance)
    assert (np.diff(np.bincount(labels)) <= 0).all()
    for label, center in enumerate(centers):
        middle = (np.median if distance == "manhattan" else np.mean)(rows[labels == label], axis=0)
        np.testing.assert_allclose(center, middle / np.linalg.norm(middle) if distance == "cosine" else middle)


@pytest.mark.parametrize("seed", range(3))
def test_small_distant_groups_survive_the_sampling(seed):
    random = np.random.default_rng(seed)
    rows = np.r_[random.normal(size=(400_000, 2)), [[900.0, 0.0]] * 2, [[0.0, -800.0]]]
    assert fitted(rows, 3, seed=seed).centers[1:].tolist() == [[900, 0], [0, -800]]


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_empty_and_duplicate_starts_are_repaired(distance):
    centers = fitted(IRIS, 4, start=np.array([[1e3] * 4, IRIS[0], IRIS[0], IRIS[0]]), distance=distance).centers
    assert np.bincount(pairwise_distances_argmin(IRIS, centers, metric=distance), minlength=4).all()


@pytest.mark.parametrize("copies", [2, 20_000])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_k_is_limited_by_the_distinct_rows(copies, init):
    rows = np.r_[np.repeat([[0.0], [1.0], [2.0]], copies, axis=0), [[2.001]]]
    assert sorted(fitted(rows, 4, init=init).centers[:, 0]) == [0, 1, 2, 2.001]
    with pytest.raises(DataError, match="only 4 distinct rows"):
        fitted(rows, 5, init=init)


def test_a_range_of_k_is_judged_as_scikit_learn_would():
    rows = make_blobs(500, 2, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)[0]
    found = fitted(rows, range(2, 7))
    labels, trial = pairwise_distances_argmin(rows, found.centers), found.k_choice.trials[2]
    assert [each.k for each in found.k_choice.trials] == [2, 3, 4, 5, 6] and found.k_choice.reason.startswith("k=4")
    expected = wcss(rows, found.centers), silhouette_score(rows, labels), davies_bouldin_score(rows, labels)
    assert (trial.wcss, trial.silhouette, trial.davies_bouldin) == pytest.approx(expected)


@pytest.mark.parametrize(("select", "figure"), [("wcss", "wcss"), ("average-distance", "average_distance")])
def test_the_chosen_run_is_the_best_by_the_figure_asked_for(select, figure):
    found = fitted(IRIS, 6, search="none", init="random", runs=8, select=select, tol=0)
    (chosen,) = [run for run in found.runs if run.chosen]
    assert getattr(chosen, figure) == min(getattr(run, figure) for run in found.runs) < getattr(found.runs[0], figure)
    assert chosen.wcss == pytest.approx(wcss(IRIS, found.centers))


def test_too_few_steps_do_not_converge():
    assert not fitted(IRIS, 6, search="none", init="random", max_iter=1).converged


@pytest.mark.parametrize(
    "wrong", [{"k": 0}, {"k": 2.5}, {"k": range(1, 4)}, {"tol": np.nan}, {"runs": 0}, {"init": "x"}]
)
def test_wrong_settings_name_their_option(wrong):
    with pytest.raises(UsageError, match=rf"\b{next(iter(wrong))}\b"):
        Settings(**wrong)


def test_an_outlier_does_not_cut_the_search_short():
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    centers = fitted(np.r_[rows, [[1e6, 1e6]]], 6, select="wcss").centers
    assert wcss(rows, centers[:5]) <= 1.002 * reference.KMeans(5, n_init=10, random_state=0).fit(rows).inertia_
