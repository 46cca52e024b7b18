import warnings

import numpy as np
import pytest
from sklearn import cluster as reference
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from kferry.model import KferryError
from kferry.pipeline import KMeans, train

IRIS = load_iris().data


def passed_checks(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, on_fail=None)
    failed = {each["check_name"] for each in results if each["status"] != "passed"}
    return {each["check_name"] for each in results} - failed


def test_it_passes_every_check_that_scikit_learns_own_passes():
    theirs = passed_checks(reference.KMeans(2))
    assert len(theirs) > 40
    assert theirs - passed_checks(KMeans(2)) == set()


def test_it_takes_every_parameter_of_scikit_learns_own():
    assert reference.KMeans().get_params().items() <= KMeans().get_params().items()


@pytest.mark.parametrize("weighted", [False, True])
def test_given_centers_run_plain_lloyd_in_their_order(weighted):
    rows = make_blobs(50_000, 5, centers=6, cluster_std=6, random_state=0)[0]
    weights = np.random.default_rng(0).random(len(rows)) if weighted else None
    ours, theirs = (
        kind(6, init=rows[:6], n_init=1, max_iter=20).fit(rows, sample_weight=weights)
        for kind in (KMeans, reference.KMeans)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(rows[:50]), theirs.transform(rows[:50]))
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, pytest.approx(theirs.inertia_))
    assert ours.score(rows[:50]) == pytest.approx(theirs.score(rows[:50]))


def test_in_a_pipeline_it_beats_or_equals_ten_starts():
    ours, theirs = (
        make_pipeline(StandardScaler(), each).fit(IRIS)
        for each in (KMeans(7), reference.KMeans(7, n_init=10, random_state=0))
    )
    assert ours[-1].inertia_ <= theirs[-1].inertia_ * (1 + 1e-12)
    np.testing.assert_array_equal(ours.predict(IRIS), ours[-1].labels_)


def test_too_few_distinct_rows_only_warn():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        fitted = KMeans(3).fit([[0.0], [0.0], [0.0], [5.0]])
    assert fitted.cluster_centers_.shape == (3, 1)
    assert fitted.labels_.tolist() == [0, 0, 0, 1]


def test_assigned_centers_are_used():
    fitted = KMeans(2).fit([[0.0], [0.0], [5.0]])
    fitted.cluster_centers_ = fitted.cluster_centers_[::-1]
    assert fitted.predict([[0.0], [5.0]]).tolist() == [1, 0]


@pytest.mark.parametrize("wrong", [{"n_clusters": 0}, {"n_init": 0}, {"tol": -1}, {"init": np.zeros((2, 2))}])
def test_errors_use_scikit_learns_names(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} "):
        KMeans(**wrong).fit(IRIS)


@pytest.mark.parametrize(("init", "scale", "weight"), [(np.full((2, 4), 1e200), 1, 1), ("random", 1e149, 1e20)])
def test_sizes_that_would_overflow_are_refused(init, scale, weight):
    with pytest.raises(ValueError, match="too large to square"):
        KMeans(2, init=init).fit(IRIS * scale, sample_weight=weight)


def test_a_url_given_for_rows_is_not_quoted():
    url = "postgresql://me:hunter2@/shop"
    for job in (lambda: KMeans(2).fit(url), lambda: train([url])):
        with pytest.raises(KferryError) as caught:
            job()
        assert "hunter2" not in str(caught.value)
