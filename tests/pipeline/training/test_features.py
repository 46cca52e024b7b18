"""Imputing, scaling, logarithms, weights and distances, against NumPy's arithmetic."""

import tracemalloc
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

from kferry.clustering import Sampler
from kferry.engine import Engine
from kferry.model import DataError, KferryWarning, UsageError
from kferry.pipeline import train
from kferry.pipeline.preparation import PreparationOptions, array_rows, as_array, prepare
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import MEASURES, blobs, cycled, two_blobs, write_csv

pytestmark = pytest.mark.filterwarnings("ignore:.*dominates")

SCALED = {
    "zscore": lambda values: (values - values.mean()) / values.std(),
    "minmax": lambda values: (values - values.min()) / np.ptp(values),
    "robust": lambda values: (values - np.median(values)) / np.ptp(np.quantile(values, [0.25, 0.75])),
    "none": lambda values: values,
}


def features_of(values, **options):
    values = np.array(values, dtype=float).reshape(len(values), -1)
    return Engine(train(values, k=1, **options).model).features(values)


@settings(max_examples=30)
@given(st.integers(0, 999), st.sampled_from(list(SCALED)), st.sampled_from(["mean", "median"]), st.booleans())
def test_gaps_are_filled_then_logged_then_scaled(seed, scale, impute, log):
    values = np.random.default_rng(seed).lognormal(2, 1, 41)
    values[: seed % 7] = np.nan
    filled = np.where(np.isnan(values), {"mean": np.nanmean, "median": np.nanmedian}[impute](values), values)
    rows = np.column_stack([values, np.ones(41)])  # So that a row with a gap is not empty.
    found = features_of(rows, scale=scale, impute=impute, log=["x0"] * log, column_weight="x0=3")
    np.testing.assert_allclose(found[:, 0], 3 * SCALED[scale](np.log1p(filled) if log else filled), atol=1e-12)


@pytest.mark.parametrize(("unit", "offset"), [(2.0**-1000, 0), (2.0**-40, 0), (2.0**480, 0), (1, 2.0**50)])
def test_z_scores_hold_at_any_magnitude(unit, offset):
    values = np.array([0.0, 1, 2, 9])
    np.testing.assert_allclose(features_of(values * unit + offset)[:, 0], SCALED["zscore"](values), rtol=1e-14)


def test_values_too_close_to_measure_unscaled_are_refused():
    with pytest.raises(DataError, match="scale="):
        train(np.array([[1e-200], [2e-200], [9e-200]]), k=2, scale="none")


def test_a_spread_of_zero_gives_way():
    values = np.array([0.0] * 9 + [10])
    np.testing.assert_allclose(features_of(values, scale="robust")[:, 0], values / values.std())
    for scale in ("zscore", "minmax", "robust"):
        assert not features_of([0.1] * 3, scale=scale).any()


def test_a_value_with_no_logarithm_is_named(tmp_path):
    with pytest.raises(DataError, match=r"line 3, column 'x': '-1.*log="):
        train(write_csv(tmp_path, "x,y", "1,1", "-1,2", "4,3"), k=1, log="x")
    with pytest.raises(DataError, match=r"^log needs numbers.*'island'"):
        train(PENGUINS, log="island")


def test_whole_weights_are_repeated_rows_and_zero_weights_are_absent_ones():
    counts = np.random.default_rng(0).integers(0, 4, 200)
    table = two_blobs(kind=np.where(counts == 0, "never", cycled("a", "b")), w=counts)
    table = table.with_columns(x=pl.when(pl.col("w") == 0).then(1000.0).otherwise((pl.col("x") * 8).round()))
    repeated = table.drop("w")[np.repeat(np.arange(200), counts)]
    for scale in SCALED.keys() - {"none"}:
        weighted, plain = train(table, k=2, weight="w", scale=scale), train(repeated, k=2, scale=scale)
        assert weighted.model.features == plain.model.features
        np.testing.assert_allclose(weighted.model.centers, plain.model.centers, atol=1e-12)
        np.testing.assert_array_equal(np.repeat(weighted.labels, counts), plain.labels)


@pytest.mark.parametrize("weight", ["-1", "", "heavy", "inf"])
def test_a_bad_weight_is_named(tmp_path, weight):
    with pytest.raises(DataError, match="line 3, column 'w'"):
        train(write_csv(tmp_path, "x,w", "1,1", f"2,{weight}", "4,3"), k=1, weight="w")


def test_weights_that_leave_nothing_or_overflow_are_refused():
    with pytest.raises(DataError, match="weight above 0"):
        train(two_blobs(w=cycled(0)), weight="w")
    with pytest.raises(DataError, match="weight="):
        train(np.array([[1e149], [0.0]]), k=1, weight=[1e100, 1])


def test_cosine_clusters_by_direction_and_names_a_zero_row(tmp_path):
    rows = ["x,y", "1,0", "100,0", "7,0", "0,2", "0,300"]
    run = train(write_csv(tmp_path, *rows), k=2, distance="cosine", scale="none")
    assert run.labels.tolist() == [0, 0, 0, 1, 1]
    assert run.model.centers.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(DataError, match="line 7: all its features are zero"):
        train(write_csv(tmp_path, *rows, "0,0"), k=2, distance="cosine", scale="none")


def test_manhattan_centers_are_medians():
    run = train(np.array([[0.0], [1], [5], [100], [101], [109], [102], [103]]), 2, distance="manhattan", scale="none")
    assert run.model.centers.tolist() == [[102], [1]]


def test_only_a_dominant_column_is_warned_of():
    with pytest.warns(KferryWarning, match="'body_mass_g' dominates"):
        train(PENGUINS, columns=MEASURES, scale="none")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        train(PENGUINS)


def test_an_array_keeps_every_column_and_trains_as_the_table_does():
    table = blobs([(0, 0), (5, 5)], [60, 40], names=["x0", "x1"]).with_columns(x2=pl.int_range(100), x3=1.0)
    run = train(table.to_numpy(), k=2)
    assert (run.model.layout, run.model.input_names) == ("positional", ("x0", "x1", "x2", "x3"))
    for same in (table, np.ascontiguousarray(table.to_numpy()), table.rows()):
        options = {"columns": table.columns} if same is table else {}
        assert train(same, k=2, **options).model == run.model


def test_an_array_is_prepared_without_a_copy():
    values = np.random.default_rng(0).normal(size=(100_000, 32)) + np.arange(100_000)[:, None] % 2 * 9
    train(values[:500], k=2)
    tracemalloc.start()
    rows = array_rows(as_array(values), PreparationOptions(), threads=1)
    prepare(rows, Sampler(rows.blocks, 0), cosine=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (np.ones(5), "2-D"),
        (np.ones((0, 2)), "at least one row"),
        (np.array([["a"]]), "numbers"),
        (np.ones((2, 2), complex), "real"),
        (np.array([[1, 2], [3, np.inf]]), r"row 1 .*column 'x1': 'inf'"),
    ],
)
def test_a_bad_array_is_refused(values, problem):
    with pytest.raises(DataError, match=problem):
        train(values, k=1)


def test_an_array_has_no_columns_to_choose():
    with pytest.raises(UsageError, match=r"^exclude needs named columns"):
        train(np.eye(3), exclude="x0")
