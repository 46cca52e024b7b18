import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from skl2onnx.helpers.onnx_helper import select_model_inputs_outputs
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from kferry.exporters import serialize
from kferry.exporters.onnx import to_onnx as export_onnx
from kferry.model import InvalidModelError, UnsupportedModelError
from kferry.model.formats import READ_FORMATS
from kferry.scorers import load
from kferry.scorers.readers.onnx import read_interface, read_onnx
from tests.onnx_graphs import run_onnx, with_constant
from tests.runtimes import score_by_definition

from .pipelines import STEPS, Converted, converted, numbers, powered, with_gaps

# onnxruntime has no float64 kernel for some operators that skl2onnx writes for these.
ONLY_SINGLE = {"imputer", "named_imputer", "markers", "binarizer", "mixed", "text_steps"}


def scores(content, rows):
    model = read_onnx(content)
    columns = [rows[name].tolist() for name in rows] if isinstance(rows, pd.DataFrame) else rows.T.tolist()
    found = score_by_definition(model, pl.DataFrame(columns, schema=model.input_names, orient="col"))
    return [None if id is None else int(id) for id in found.ids], found.distances


def assert_agrees_with_scikit_learn(case, tolerance):
    ids, distances = scores(case.content, case.rows)
    assert ids == case.pipeline.predict(case.rows).tolist()
    np.testing.assert_allclose(distances, case.pipeline.transform(case.rows).min(axis=1), tolerance, tolerance)


def assert_agrees_with_onnxruntime(case, tolerance):
    rows = case.rows
    feeds = {name: rows[[name]].to_numpy() for name in rows} if isinstance(rows, pd.DataFrame) else {"X": rows}
    labels, all_distances = run_onnx(case.content, feeds).values()
    ids, distances = scores(case.content, rows)
    assert ids == labels.tolist()
    np.testing.assert_allclose(distances, all_distances.min(axis=1), tolerance, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("name", STEPS)
def test_pipelines(name, dtype, tolerance):
    case = converted(name, dtype)
    runs = dtype == np.float32 or name not in ONLY_SINGLE
    assert_agrees_with_scikit_learn(case, tolerance if runs else 2e-4)
    if runs:
        assert_agrees_with_onnxruntime(case, tolerance)
    model = read_onnx(case.content)
    assert read_onnx(export_onnx(model)) == model


@pytest.mark.parametrize("opset", range(11, 23))
def test_every_opset(opset):
    for name in ("scalers", "mixed"):
        assert_agrees_with_scikit_learn(converted(name, opset=opset), 2e-4)


@pytest.mark.parametrize("options", [{"mini_batch": True}, {"gemm": False}])
def test_other_forms_of_the_search(options):
    assert_agrees_with_scikit_learn(converted("standard", np.float64, **options), 1e-9)


def with_input_shape(case, shape):
    document = to_onnx(case.pipeline, initial_types=[("X", DoubleTensorType(shape))])
    return case._replace(content=document.SerializeToString())


@pytest.mark.parametrize("shape", [[None, None], None])
@pytest.mark.parametrize("name", ["bare", "l2", "pca"])
def test_an_unstated_width_follows_from_the_graph(name, shape):
    assert_agrees_with_scikit_learn(with_input_shape(converted(name, np.float64), shape), 1e-9)


def test_an_unstated_width_is_not_guessed_when_columns_are_picked():
    with pytest.raises(UnsupportedModelError, match="how many columns"):
        read_onnx(with_input_shape(converted("svd", np.float64), [None, None]).content)


@pytest.mark.parametrize(("kept", "cluster"), [("label", ("label",)), ("scores", None)])
def test_one_output_is_enough(kept, cluster):
    case = converted("standard", np.float64)
    content = select_model_inputs_outputs(onnx.load_from_string(case.content), [kept]).SerializeToString()
    assert_agrees_with_scikit_learn(case._replace(content=content), 1e-9)
    assert read_interface(content).cluster == cluster


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_power_transformer(method, standardize):
    for case in (powered(method, standardize), powered(method, standardize, lambdas=[3, -1, 0.5, 1])):
        assert_agrees_with_scikit_learn(case, 2e-4)
        assert_agrees_with_onnxruntime(case, 2e-4)
    model = read_onnx(case.content)
    assert all(load(serialize(model, format)).model == model for format in READ_FORMATS)


def test_the_yeo_johnson_graph_takes_a_gap_for_zero():
    case = powered("yeo-johnson")
    assert_agrees_with_onnxruntime(case._replace(rows=with_gaps(np.float32, 0)), 2e-4)


@pytest.mark.parametrize(("method", "power"), [("yeo-johnson", 0), ("yeo-johnson", 2), ("box-cox", 0)])
def test_a_lambda_for_which_skl2onnx_writes_a_wrong_graph_is_refused(method, power):
    case = powered(method, lambdas=[power] * 4)
    _, distances = run_onnx(case.content, {"X": case.rows}).values()
    assert not np.allclose(distances, case.pipeline.transform(case.rows), atol=0.1)
    with pytest.raises(UnsupportedModelError, match=f"PowerTransformer has a lambda of exactly {power}.*from_sklearn"):
        read_onnx(case.content)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "dtype"), [("f64_scaled", np.float64), ("f32_opset11", np.float32), ("mixed", np.float32)]
)
def test_shared_cases(shared, name, dtype):
    folder = shared / "foreign-models" / f"skl2onnx_{name}"
    rows, expected = pl.read_csv(folder / "input.csv"), pl.read_csv(folder / "expected.csv")
    model = read_onnx((folder / "model.onnx").read_bytes())
    found = score_by_definition(model, rows.rename(dict(zip(rows.columns, model.input_names, strict=True))))
    assert found.ids == expected["cluster"].cast(str).to_list()
    # The file subtracts terms of the size of (|x| + |c|)², and |x| is at most |c| + the distance.
    terms = (2 * np.linalg.norm(model.centers[expected["cluster"]], axis=1) + found.distances) ** 2
    np.testing.assert_array_less(
        abs(found.distances**2 - expected["distance"].to_numpy() ** 2), 4 * np.finfo(dtype).eps * terms
    )


@pytest.mark.shared
def test_an_ill_conditioned_graph_gives_the_truly_nearest_center(shared):
    folder = shared / "foreign-models" / "skl2onnx_f32_latlon_illconditioned"
    content, rows = (folder / "model.onnx").read_bytes(), pl.read_csv(folder / "input.csv").to_numpy()
    (centers,) = (
        onnx.numpy_helper.to_array(each)
        for each in onnx.load_from_string(content).graph.initializer
        if len(each.dims) == 2
    )
    ids, _ = scores(content, rows)
    assert ids == np.linalg.norm(rows[:, None] - centers, axis=2).argmin(axis=1).tolist()
    assert ids != pl.read_csv(folder / "expected.csv")["cluster"].to_list()
    assert read_interface(content).single_precision


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_the_float32_normalizer_follows_onnxruntime_on_zero_and_negative_rows(norm):
    rows = np.vstack([numbers(np.float32, 0) - 3, np.zeros((1, 4), np.float32), -np.ones((1, 4), np.float32)])
    pipeline = make_pipeline(Normalizer(norm), KMeans(3, n_init=1, random_state=0)).fit(rows)
    assert_agrees_with_onnxruntime(Converted(pipeline, rows, to_onnx(pipeline, rows[:1]).SerializeToString()), 2e-4)


def test_rows_that_the_pipeline_cannot_score_are_bad_rows():
    gap = np.array([[np.nan, 0, 0, 0]])
    assert scores(converted("standard").content, gap)[0] == [None]
    for name, change in [("mixed", {"floor": 7}), ("text_steps", {"rank": "z"})]:
        case = converted(name)
        assert scores(case.content, case.rows[:1].assign(**change))[0] == [None]


def test_inputs_and_features_are_described():
    model = read_onnx(converted("mixed").content)
    assert model.producer.startswith("skl2onnx ")
    assert (model.layout, model.inputs[2].categories) == ("columns", ("blue", "green", "red"))
    assert {"age", "floor=2", "color=red"} <= {feature.name for feature in model.features}
    assert read_onnx(converted("bare").content).layout == "positional"


def test_a_center_and_its_squared_length_must_be_edited_together():
    case = converted("bare", np.float64)
    target = case.rows[0]
    moved = with_constant(case.content, "Ge_Gemmcst", lambda centers: np.copyto(centers[2], target))
    with pytest.raises(InvalidModelError, match="center 2 has the squared length"):
        read_onnx(moved)
    ids, distances = scores(
        with_constant(moved, "Ad_Addcst", lambda lengths: lengths.put(2, target @ target)), case.rows
    )
    assert (ids[0], distances[0]) == (2, 0)


def test_many_centers_are_not_expanded_into_nodes():
    kmeans = KMeans(2, n_init=1).fit(np.eye(300))
    kmeans.cluster_centers_ = np.random.default_rng(0).normal(size=(4096, 300))
    model = read_onnx(to_onnx(kmeans, np.eye(300)[:1]).SerializeToString())
    np.testing.assert_array_equal(model.centers, kmeans.cluster_centers_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LogisticRegression(), "this is a linear classifier"),
        (LinearRegression(), "this is a linear regression"),
        (DecisionTreeClassifier(), "this is a tree classifier"),
        (MLPRegressor(hidden_layer_sizes=[2], max_iter=2), "this is a neural network"),
        (GaussianMixture(2), "this is a mixture"),
        (StandardScaler(), "not a k-means model"),
    ],
)
def test_other_models_are_called_what_they_are(estimator, message):
    rows = numbers(np.float32, 0)
    with pytest.raises(UnsupportedModelError, match=message):
        read_onnx(to_onnx(estimator.fit(rows, rows[:, 0] > 1), rows[:1]).SerializeToString())
