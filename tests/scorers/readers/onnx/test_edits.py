"""An edited, cut or damaged file is refused, or scores as onnxruntime scores it."""

import random
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
import polars as pl
import pytest
from onnx import TensorProto, helper

from kferry.exporters.onnx import to_onnx
from kferry.exporters.onnx.screen import FEWEST_SCREENED_CLUSTERS
from kferry.model import InvalidModelError, UnsupportedModelError
from kferry.scorers.readers.onnx import read_onnx
from tests.onnx_graphs import all_nodes, column_feeds, edited, run_onnx, with_constant
from tests.runtimes import score_by_definition
from tests.zoo import ZOO, build, number

from .pipelines import converted, powered

SCREENED = build([number("a"), number("b")], k=FEWEST_SCREENED_CLUSTERS)
REFUSED = (InvalidModelError, UnsupportedModelError)
SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Div", "Div": "Mul", "Less": "Greater", "Sqrt": "Abs", "IsNaN": "IsInf"}


@pytest.fixture(scope="module")
def files():
    ours = [to_onnx(ZOO[name].model) for name in ("names", "matrix", "skipped_gaps", "rules", "delta")]
    return [*ours, to_onnx(SCREENED)] + [converted(name).content for name in ("pca", "mixed", "text_steps", "l2")]


def single_edits(content):
    """The file with one constant, operator, operand order or attribute changed, in every way."""
    graph = onnx.load_from_string(content).graph
    for tensor in graph.initializer:
        if tensor.data_type != TensorProto.STRING:
            yield with_constant(
                content, tensor.name, lambda values: values.put(0, np.nan_to_num(values.flat[0], posinf=0) + 1)
            )
    for position, node in enumerate(all_nodes(graph)):
        changes = []
        if node.op_type in SWAPS:
            changes.append(lambda node: setattr(node, "op_type", SWAPS[node.op_type]))
        if len(node.input) > 1:
            changes.append(lambda node: node.input.reverse())
        if node.attribute and node.attribute[0].type == onnx.AttributeProto.INT:
            changes.append(lambda node: setattr(node.attribute[0], "i", node.attribute[0].i ^ 1))
        for change in changes:
            document = onnx.load_from_string(content)
            change(list(all_nodes(document.graph))[position])
            yield document.SerializeToString()


def assert_follows_edits(content, rows, feeds, tolerance):
    accepted = 0
    for changed in single_edits(content):
        with suppress(*REFUSED):
            found = score_by_definition(read_onnx(changed), rows)
            ids, distances, *_ = run_onnx(changed, feeds).values()
            scored = np.flatnonzero(np.isfinite(found.distances))
            assert [found.ids[row] for row in scored] == [str(ids[row]) for row in scored]
            nearest = distances.reshape(len(rows), -1).min(axis=1)
            np.testing.assert_allclose(found.distances[scored], nearest[scored], rtol=tolerance)
            accepted += 1
    assert accepted >= 3


@pytest.mark.parametrize("name", ["names", "skipped_gaps", "chebyshev", "delta", "rules"])
def test_every_edit_of_our_graph_is_followed_or_refused(name):
    case = ZOO[name]
    assert_follows_edits(to_onnx(case.model), case.rows, column_feeds(case.rows), 0)


def test_every_edit_of_the_shortcut_is_followed_or_refused():
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), schema=["a", "b"])
    assert_follows_edits(to_onnx(SCREENED), rows, column_feeds(rows), 0)


@pytest.mark.parametrize("value", [4 * 2.0**-48, 2.0**-900, 2.0**1000], ids=["margin", "floor", "ceiling"])
def test_a_shortcut_with_another_error_bound_is_refused(value):
    content = to_onnx(SCREENED)
    with pytest.raises(UnsupportedModelError, match="shortcut"):
        read_onnx(content.replace(np.float64(value).tobytes(), np.float64(0).tobytes()))


def test_every_edit_of_a_skl2onnx_graph_is_followed_or_refused():
    case = converted("pca", np.float64)
    assert_follows_edits(case.content, pl.DataFrame(case.rows, schema=["x0", "x1", "x2", "x3"]), {"X": case.rows}, 1e-9)


def test_every_edit_of_a_power_transformer_is_followed_or_refused():
    case = powered("yeo-johnson")
    rows = pl.DataFrame(case.rows.astype(float), schema=["x0", "x1", "x2", "x3"])
    assert_follows_edits(case.content, rows, {"X": case.rows}, 1e-3)


def test_editing_one_center_changes_the_model_whatever_the_metadata_says():
    case = ZOO["mixed"]
    centers = case.model.centers.copy()
    centers[1] = centers[0] + 0.01
    model = read_onnx(with_constant(to_onnx(case.model), "centers", lambda values: np.copyto(values, centers)))
    assert model == replace(case.model, centers=centers)
    assert score_by_definition(model, case.rows).ids != case.expected.ids


def test_our_graph_needs_no_distance_output():
    assert read_onnx(edited(to_onnx(SCREENED), lambda document: document.graph.output.pop())) == SCREENED


def test_a_file_cut_at_any_byte_is_refused_or_the_same_model(files):
    for content in (files[0], files[1], files[7]):
        whole = read_onnx(content)
        for length in range(len(content)):
            with suppress(*REFUSED):
                cut = read_onnx(content[:length])
                assert (cut, cut.layout) == (whole, whole.layout)


def test_damaged_bytes_give_a_model_or_a_clear_error(files):
    chance = random.Random(0)
    for content in files:
        for _ in range(250):
            damaged = bytearray(content)
            at = chance.randrange(len(content))
            damaged[at] = chance.choice([damaged[at] ^ 1 << chance.randrange(8), chance.randrange(256)])
            with suppress(*REFUSED):
                read_onnx(bytes(damaged))


def rewire(document, chance):
    """Changes that protobuf and the checker let through more often than damaged bytes."""
    nodes = list(all_nodes(document.graph))
    node, other = chance.choice(nodes), chance.choice(nodes)
    tensor = chance.choice(document.graph.initializer)
    match chance.randrange(5):
        case 0:
            node.op_type, node.domain = other.op_type, other.domain
            node.ClearField("attribute")
            node.attribute.extend(each for each in other.attribute if not each.HasField("g"))
        case 1:
            node.input[chance.randrange(len(node.input))] = chance.choice([*other.input, tensor.name, ""])
        case 2:
            shape = chance.choice([(), (0,), (1,), (2,), (1, 1), (3, 1), tuple(tensor.dims)])
            values = np.full(shape, chance.choice([0, -1, 1, 2, 2**62, 0.5, np.nan, True, "a"]))
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(values.astype(object) if values.dtype.kind == "U" else values, tensor.name)
            )
        case 3:
            chance.choice(document.graph.input).type.tensor_type.elem_type = chance.randrange(1, 13)
        case _:
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.INT:
                    attribute.i = chance.choice([-3, -1, 0, 1, 2, 7, 9, 11, 2**62])


def test_rewired_graphs_give_a_model_or_a_clear_error(files):
    chance = random.Random(0)
    for content in files:
        for _ in range(200):
            with suppress(*REFUSED):
                read_onnx(edited(content, lambda document: rewire(document, chance)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda node: setattr(node, "op_type", "Cosh"), "operator 'Cosh'"),
        (lambda node: setattr(node, "domain", "com.example"), "'Scaler' of domain 'com.example'"),
        (lambda node: node.attribute.append(helper.make_attribute("bias", 1.0)), "attribute 'bias' of Scaler"),
    ],
)
def test_the_unknown_is_refused_by_name(edit, message):
    with pytest.raises(UnsupportedModelError, match=message):
        read_onnx(edited(converted("standard").content, lambda document: edit(document.graph.node[0])))


def test_external_data_is_never_opened(tmp_path, monkeypatch):
    document = onnx.load_from_string(to_onnx(ZOO["mixed"].model))
    onnx.save(document, tmp_path / "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UnsupportedModelError, match="external data"):
        read_onnx((tmp_path / "model.onnx").read_bytes())
