"""Searches in the shapes of ML.NET and Spark, and in any other order of operations, against onnxruntime."""

import random
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from onnx import TensorProto, helper, numpy_helper

from kferry.exporters import serialize
from kferry.model import InvalidModelError, UnsupportedModelError
from kferry.model.formats import READ_FORMATS
from kferry.pipeline import verify
from kferry.scorers import load
from kferry.scorers.readers.onnx import read_interface, read_onnx
from tests.onnx_graphs import run_onnx
from tests.runtimes import score_by_definition

from .test_edits import single_edits

REFUSED = (InvalidModelError, UnsupportedModelError)
CENTERS = np.array([[0.9, 8.1, -2], [8.0, 0.7, 1], [9.1, 8.6, 3], [-4, 1.5, 0.2]])
ROWS = np.random.default_rng(0).normal(3, 5, (200, 3)).astype(np.float32)
ML = ("Scaler", "LabelEncoder")


class Graph:
    """`graph.Add(a, b)` adds a node. An array or a float among its inputs becomes a constant."""

    def __init__(self, opset=17, dtype=np.float32, width=3):
        self.opset, self.dtype, self.nodes, self.constants = opset, dtype, [], []
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs = [helper.make_tensor_value_info("x", kind, [None, width])]

    def name(self, value):
        if isinstance(value, str):
            return value
        value = np.asarray(value)
        value = value.astype(self.dtype) if value.dtype.kind == "f" else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, operator):
        def add(*inputs, **attributes):
            as_input = 13 if operator in ("ReduceSum", "Squeeze", "Unsqueeze") else 18
            if "axes" in attributes and self.opset >= as_input:
                inputs = (*inputs, attributes.pop("axes"))
            name, domain = f"v{len(self.nodes)}", "ai.onnx.ml" if operator in ML else ""
            self.nodes.append(
                helper.make_node(operator, [*map(self.name, inputs)], [name], domain=domain, **attributes)
            )
            return name

        return add

    def file(self, **outputs):
        nodes = [*self.nodes, *(helper.make_node("Identity", [value], [name]) for name, value in outputs.items())]
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 2)]
        graph = helper.make_graph(nodes, "search", self.inputs, declared, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def squares(centers):
    return (centers**2).sum(axis=1)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def scored(content, rows=ROWS):
    model = read_onnx(content)
    return score_by_definition(model, pl.DataFrame(rows.astype(np.float64), schema=model.input_names, orient="row"))


def assert_same_clusters(content, rows=ROWS):
    """Gives kferry's distances. Those in an output that the reader names must be the same."""
    found, interface = scored(content, rows), read_interface(content)
    outputs = run_onnx(content, {"x": rows})
    assert found.ids == [str(each) for each in outputs[interface.cluster[0]].ravel().tolist()]
    if interface.distance:
        least = outputs[interface.distance.paths[0][0]].reshape(len(rows), -1).min(axis=1)
        np.testing.assert_allclose(found.distances**2, least ** (1 if interface.distance.squared else 2), 1e-4, 1e-4)
    return found.distances


def ml_net():
    """Every column of the pipeline is an output, and the names of a vector's slots hang beside the model."""
    g = Graph(opset=11)
    g.inputs[0].type.tensor_type.shape.dim[0].dim_value = -1
    x = g.Scaler("x", offset=[0.0, 1, 0], scale=[1.0, 0.9, 1.2])
    product = g.Gemm(x, CENTERS, [0.0], alpha=-2.0, transB=1)
    score = g.Add(g.Add(g.ReduceSumSquare(x, axes=[1]), product), squares(CENTERS))
    label = g.Cast(g.ArgMin(score, axis=1, keepdims=1), to=TensorProto.UINT32)
    slots = g.LabelEncoder(np.array([["one"]], object), keys_strings=[*"abc"], values_int64s=[0, 1, 2])
    return g.file(
        **{"x.output": "x", "Features.output": x, "PredictedLabel.output": label, "Score.output": score}, slots=slots
    )


def spark_euclidean():
    g = Graph(opset=8)
    product = g.Gemm("x", CENTERS, g.ReduceSumSquare("x", axes=[1]), alpha=-2.0, transB=1)
    return g.file(prediction=g.ArgMin(g.Add(product, squares(CENTERS)[None]), axis=1, keepdims=0))


def spark_cosine():
    g = Graph(opset=8)
    cosines = g.Div(g.Gemm("x", CENTERS, np.zeros((1, 4)), transB=1), g.ReduceL2("x", axes=[1]))
    cosines = g.Div(cosines, np.sqrt(squares(CENTERS))[None])
    return g.file(prediction=g.ArgMin(g.Neg(cosines), axis=1, keepdims=0))


PRODUCERS = pytest.mark.parametrize("producer", [ml_net, spark_euclidean, spark_cosine])


@PRODUCERS
def test_a_producers_file_scores_verifies_and_converts(producer, tmp_path):
    content = producer()
    assert_same_clusters(content)
    (tmp_path / "model.onnx").write_bytes(content)
    assert verify(tmp_path / "model.onnx", generated=200).ok
    model = read_onnx(content)
    assert all(load(serialize(model, format)).model == model for format in READ_FORMATS)


@PRODUCERS
def test_every_edit_of_a_producers_file_is_followed_or_refused(producer):
    for content in single_edits(producer()):
        with suppress(*REFUSED):
            assert_same_clusters(content)


def test_ml_nets_ids_are_the_files_and_its_scores_are_squared():
    assert read_onnx(ml_net()).ids == (0, 1, 2, 3)
    interface = read_interface(ml_net())
    assert (interface.cluster, interface.distance.paths) == (("PredictedLabel.output",), (("Score.output",),))
    assert interface.distance.squared


def test_cosine_distance_is_that_between_unit_vectors_and_a_zero_row_has_none():
    expected = np.linalg.norm(unit(ROWS.astype(float))[:, None] - unit(CENTERS), axis=2).min(axis=1)
    np.testing.assert_allclose(scored(spark_cosine()).distances, expected, atol=1e-6)
    assert scored(spark_cosine(), np.zeros((1, 3))).ids == [None]


@pytest.mark.shared
@pytest.mark.parametrize("name", ["mlnet_shape", "spark_euclidean", "spark_cosine"])
def test_shared_files(shared, name):
    assert verify(shared / "cases" / "models" / f"{name}.onnx", generated=200).ok


class Writer:
    """Writes the same quantity in a random way each time."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        k, width = self.chance.choice([(2, 2), (3, 3), (4, 2), (2, 5), (9, 40)])
        self.g = Graph(self.chance.choice([11, 13, 18]), self.chance.choice([np.float32, np.float64]), width)
        values = np.random.default_rng(seed).normal(1, 2, (k + 60, width)).astype(self.g.dtype)
        self.centers, self.rows = values[:k].astype(float), values[k:]
        self.x, self.features = "x", self.rows.astype(float)
        if self.chance.random() < 0.4:
            self.x, self.features = (
                self.g.Sub(self.g.Abs("x"), np.arange(width) / 4),
                abs(self.features) - np.arange(width) / 4,
            )

    def any(self, *ways):
        return self.chance.choice(ways)()

    def sum_of_squares(self, value, axis, keepdims=1):
        g, how = self.g, {"axes": [self.chance.choice([axis, -1])], "keepdims": keepdims}
        return self.any(
            lambda: g.ReduceSumSquare(value, **how),
            lambda: g.ReduceSum(g.Mul(value, value), **how),
            lambda: g.ReduceSum(g.Pow(value, 2.0), **how),
            lambda: g.Pow(g.ReduceL2(value, **how), 2.0),
        )

    def row_squares(self):
        return self.any(
            lambda: self.sum_of_squares(self.x, 1),
            lambda: self.g.Unsqueeze(self.sum_of_squares(self.x, 1, 0), axes=[1]),
            lambda: self.g.Reshape(self.sum_of_squares(self.x, 1, 0), [-1, 1]),
        )

    def center_squares(self):
        return self.any(
            lambda: squares(self.centers),
            lambda: squares(self.centers)[None],
            lambda: self.sum_of_squares(self.centers, 1, 0),
            lambda: self.g.Transpose(self.sum_of_squares(self.centers, 1)),
        )

    def dots(self, x, centers, factor):
        g = self.g
        return self.any(
            lambda: g.Gemm(x, centers, alpha=factor, transB=1),
            lambda: g.Gemm(g.Transpose(x), centers.T, [7.0], alpha=factor, beta=0.0, transA=1),
            lambda: g.MatMul(x, factor * centers.T),
            lambda: g.Mul(factor, g.MatMul(x, g.Transpose(centers))),
            lambda: g.Div(g.Transpose(g.MatMul(centers, g.Transpose(x))), 1 / factor),
            lambda: g.ReduceSum(g.Mul(g.Unsqueeze(x, axes=[1]), factor * centers), axes=[2], keepdims=0),
        )

    def expanded(self, with_rows):
        g = self.g
        terms = (
            [(self.dots(self.x, self.centers, 2.0), -1)]
            if self.chance.random() < 0.5
            else [(self.dots(self.x, self.centers, -2.0), 1)]
        )
        terms += [(self.center_squares(), 1), *([(self.row_squares(), 1)] if with_rows else [])]
        while len(terms) > 1:
            self.chance.shuffle(terms)
            (first, sign), (second, other), *terms = terms
            terms.append(((g.Add if sign == other else g.Sub)(first, second), sign))
        return terms[0][0] if terms[0][1] > 0 else g.Neg(terms[0][0])

    def differences(self):
        g = self.g
        rows = self.any(lambda: g.Unsqueeze(self.x, axes=[1]), lambda: g.Reshape(self.x, [-1, 1, self.rows.shape[1]]))
        gaps = self.any(lambda: g.Sub(rows, self.centers), lambda: g.Sub(self.centers[None], rows))
        return self.sum_of_squares(gaps, 2, 0)

    def cosines(self):
        g = self.g
        length = self.any(lambda: g.ReduceL2(self.x, axes=[1]), lambda: g.Sqrt(self.row_squares()))
        lengths = np.sqrt(squares(self.centers))
        return self.any(
            lambda: g.Div(g.Div(self.dots(self.x, self.centers, 1.0), lengths), length),
            lambda: g.Div(self.dots(self.x, self.centers, 1.0), g.Mul(length, g.Sqrt(self.center_squares()))),
            lambda: self.dots(g.Div(self.x, length), unit(self.centers), 1.0),
            lambda: g.Mul(g.Div(1.0, length), self.dots(self.x, unit(self.centers), 1.0)),
            lambda: self.dots(self.x, unit(self.centers), 1.0),
        )

    def smallest(self, scores):
        g, how = self.g, {"keepdims": self.chance.randrange(2)}
        return self.any(
            lambda: g.ArgMin(scores, axis=self.chance.choice([1, -1]), **how),
            lambda: g.ArgMax(g.Neg(scores), axis=1, **how),
            lambda: g.ArgMin(g.Transpose(scores), axis=0, **how),
            lambda: g.ArgMax(g.Mul(scores, -0.5), axis=1, **how),
        )


@pytest.mark.parametrize("form", ["expanded", "differences", "without_rows", "cosine"])
def test_any_order_of_operations(form):
    for seed in range(80):
        w = Writer(seed)
        g, features, centers, outputs = w.g, w.features, w.centers, {}
        if form == "cosine":
            cosines = w.cosines()
            scores = w.any(lambda: g.Neg(cosines), lambda: g.Sub(1.0, cosines))  # noqa: B023
            features, centers, outputs = unit(features), unit(centers), {"similarities": cosines}
        elif form == "without_rows":
            scores = w.expanded(with_rows=False)
        else:
            scores = w.differences() if form == "differences" else w.expanded(with_rows=True)
            root = g.Sqrt(g.Max(scores, 0.0))
            outputs = {"distance": w.chance.choice([scores, root, g.ReduceMin(root, axes=[1])])}
        content = g.file(**outputs, cluster=w.smallest(scores))
        expected = np.linalg.norm(features[:, None] - centers, axis=2).min(axis=1)
        np.testing.assert_allclose(assert_same_clusters(content, w.rows), expected, 1e-5, 1e-6, err_msg=str(seed))
        assert (read_interface(content).distance is not None) == ("distance" in outputs)


def euclidean(g, centers=CENTERS, rows=1.0, dots=-2.0, lengths=1.0):
    row_squares = g.Mul(g.ReduceSumSquare("x", axes=[1]), rows)
    return g.Add(g.Add(row_squares, g.MatMul("x", dots * centers.T)), lengths * squares(centers))


def gaps(g):
    return g.Sub(g.Unsqueeze("x", axes=[1]), CENTERS)


@pytest.mark.parametrize(
    ("labeling", "ids"),
    [
        (lambda g, at: g.Cast(g.Add(at, 1), to=TensorProto.UINT32), (1, 2, 3, 4)),
        (lambda g, at: g.Gather([7, 0, 12, 3], g.Squeeze(at, axes=[1])), (7, 0, 12, 3)),
        (lambda g, at: g.Gather(np.array([*"wxyz"], object), at), tuple("wxyz")),
    ],
)
def test_ids_are_what_the_graph_gives(labeling, ids):
    g = Graph()
    content = g.file(cluster=labeling(g, g.ArgMin(euclidean(g), axis=1)))
    assert read_onnx(content).ids == ids
    assert_same_clusters(content)


@pytest.mark.parametrize("centers", [CENTERS[:1], CENTERS[:, :1], CENTERS[:1, :1], np.zeros((1, 3))], ids=str)
def test_one_cluster_or_one_feature(centers):
    g = Graph(width=centers.shape[1])
    scores = euclidean(g, centers)
    assert_same_clusters(g.file(cluster=g.ArgMin(scores, axis=1), scores=scores), ROWS[:, : centers.shape[1]])


def test_scaled_scores_give_the_centers_and_are_not_taken_for_distances():
    g = Graph()
    scores = g.Div(euclidean(g), 3.0)
    content = g.file(cluster=g.ArgMin(scores, axis=1), scores=scores)
    np.testing.assert_allclose(read_onnx(content).centers, CENTERS, 1e-6)
    assert read_interface(content).distance is None


def cosine(g, centers):
    return g.Div(g.MatMul("x", centers.T), g.ReduceL2("x", axes=[1]))


NEAR_MISSES = {
    "the farthest center": lambda g: g.Neg(euclidean(g)),
    "half the product": lambda g: euclidean(g, dots=-1.0),
    "no lengths of centers": lambda g: euclidean(g, lengths=0.0),
    "a bias for one cluster": lambda g: g.Add(euclidean(g), [0.0, 0.01, 0, 0]),
    "a spread for each cluster": lambda g: g.Div(euclidean(g), [1.0, 1, 2, 1]),
    "a weight for each cluster and feature": lambda g: g.ReduceSumSquare(g.Mul(gaps(g), CENTERS), axes=[2], keepdims=0),
    "gaps that are not squared": lambda g: g.ReduceSum(gaps(g), axes=[2], keepdims=0),
    "fourth powers": lambda g: g.ReduceSum(g.Pow(gaps(g), 4.0), axes=[2], keepdims=0),
    "a sum over the clusters": lambda g: g.ReduceSumSquare(gaps(g), axes=[1], keepdims=0),
    "the length for its square": lambda g: g.Add(g.ReduceL2("x", axes=[1]), euclidean(g, rows=0.0)),
    "a sum over the rows": lambda g: g.Add(g.ReduceSum(euclidean(g), axes=[0]), euclidean(g)),
    "lengths along the wrong axis": lambda g: g.Add(
        g.ReduceSumSquare("x", axes=[1], keepdims=0), euclidean(g, rows=0.0)
    ),
    "lengths of other features": lambda g: g.Add(g.ReduceSumSquare(g.Sub("x", 1.0), axes=[1]), euclidean(g, rows=0.0)),
    "a linear classifier": lambda g: g.Gemm("x", CENTERS, [1.0, 2, 3, 4], transB=1),
    "the largest product": lambda g: g.Neg(g.MatMul("x", CENTERS.T)),
    "cosines to centers of other lengths": lambda g: g.Neg(cosine(g, CENTERS)),
    "cosines with a bias": lambda g: g.Sub([0.0, 0.1, 0, 0], cosine(g, unit(CENTERS))),
    "the root of what can be negative": lambda g: g.Sqrt(euclidean(g, rows=0.0)),
    "a clamp that makes ties": lambda g: g.Max(euclidean(g), 9.0),
    "a clamp of what can be negative": lambda g: g.Max(g.Neg(cosine(g, unit(CENTERS))), 0.0),
    "whole-number scores": lambda g: g.Cast(euclidean(g), to=TensorProto.INT64),
    "the smallest feature": lambda g: "x",
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_refused(name):
    g = Graph()
    content = g.file(cluster=g.ArgMin(NEAR_MISSES[name](g), axis=1))
    run_onnx(content, {"x": ROWS[:4]})
    with pytest.raises(REFUSED, match=r"not a k-means model|has the squared length"):
        read_onnx(content)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda g, d: [g.ArgMin(d, axis=0)], "first nearest center"),
        (lambda g, d: [g.ArgMin(d, axis=1, select_last_index=1)], "first nearest center"),
        (lambda g, d: [g.Cast(g.Add(g.ArgMin(d, axis=1), -1), to=TensorProto.UINT32)], "give each cluster an id"),
        (lambda g, d: [g.Cast(g.ArgMin(d, axis=1), to=TensorProto.BOOL)], "give each cluster an id"),
        (lambda g, d: [g.ArgMin(d, axis=1), g.Exp(d)], "'out1' is not the cluster or the distances"),
        (lambda g, d: [g.ArgMin(d, axis=1), euclidean(g, CENTERS + 1)], "'out1' is not the cluster or the distances"),
        (lambda g, d: [g.ArgMin(d, axis=1), g.ArgMin(euclidean(g, -CENTERS), axis=1)], "'out1' is not the cluster"),
        (lambda g, d: [cosine(g, unit(CENTERS))], "not a k-means model"),
    ],
)
def test_outputs_that_mean_something_else_are_refused(outputs, message):
    g = Graph()
    content = g.file(**{f"out{at}": each for at, each in enumerate(outputs(g, euclidean(g)))})
    with pytest.raises(UnsupportedModelError, match=message):
        read_onnx(content)


def test_a_small_file_cannot_broadcast_to_a_huge_array():
    g = Graph()
    huge = g.Add(g.Add(np.ones((9999, 1, 1)), np.ones((9999, 1))), np.ones(9999))
    with pytest.raises(UnsupportedModelError, match="not a k-means model"):
        read_onnx(g.file(cluster=g.ArgMin(g.Add(euclidean(g), huge), axis=1)))
