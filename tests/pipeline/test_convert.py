from dataclasses import replace
from itertools import product

import onnx
import pytest

from kferry.exporters import export, serialize
from kferry.model import OutputError, UsageError
from kferry.model.formats import READ_FORMATS
from kferry.pipeline import convert
from kferry.pipeline.cli import main
from tests.conftest import read_model
from tests.runtimes import assert_identical, score_in
from tests.zoo import ZOO


def source(name):
    return serialize(ZOO[name].model, "pfa")


def onnx_inputs(path):
    return [(each.name, each.type.tensor_type.shape.dim[1].dim_value) for each in onnx.load(path).graph.input]


@pytest.mark.parametrize(("start", "end"), list(product(READ_FORMATS, READ_FORMATS)))
def test_ids_and_names_survive(start, end, tmp_path):
    model = ZOO["text_ids"].model
    export(model, tmp_path / f"old.{start}")
    assert main(["convert", str(tmp_path / f"old.{start}"), "--out", str(tmp_path / f"new.{end}")]) == 0
    assert read_model(tmp_path / f"new.{end}") == model


def test_names_follow_the_order_of_the_ids(tmp_path):
    export(ZOO["sparse_ids"].model, tmp_path / "old.pfa")
    assert (
        main(["convert", str(tmp_path / "old.pfa"), "--out", str(tmp_path / "new.pmml"), "--names", 'a,b,"c,d",e']) == 0
    )
    model = read_model(tmp_path / "new.pmml")
    assert dict(zip(model.ids, model.names, strict=True)) == {0: "a", 3: "b", 7: "c,d", 12: "e"}


@pytest.mark.parametrize("name", ["positional", "rules", "cosine", "portable_log"])
def test_renamed_inputs_score_the_same(name, tmp_path):
    case = ZOO[name]
    columns = case.model.input_names[::-1]  # Each takes another's name, which a careless renaming would mix up.
    convert(source(name), tmp_path / "new.onnx", columns=columns)
    assert onnx_inputs(tmp_path / "new.onnx") == [(column, 1) for column in columns]
    rows = case.rows.rename(dict(zip(case.model.input_names, columns, strict=True)))
    assert_identical(score_in("onnxruntime", tmp_path / "new.onnx", rows), case.expected)


def test_the_onnx_input_can_be_one_matrix(tmp_path):
    convert(source("city"), tmp_path / "new.onnx", onnx_input="matrix")
    assert [width for _, width in onnx_inputs(tmp_path / "new.onnx")] == [2]
    assert read_model(tmp_path / "new.onnx").input_names == ("lat", "lon")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": ["a", "b"]}, "needs 4 different names"),
        ({"names": ["a", "b", "c", "a"]}, "'a'"),
        ({"columns": ["a"]}, "5 inputs"),
        ({"columns": [*"abcd", ""]}, "empty"),
        ({"onnx_input": "matrix"}, "'color'"),
    ],
)
def test_a_wrong_option_writes_nothing(options, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        convert(source("mixed"), tmp_path / "new.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_an_output_needs_overwrite_and_an_input_is_never_replaced(tmp_path):
    model, old, new = ZOO["mixed"].model, tmp_path / "old.pfa", tmp_path / "new.pfa"
    export(model, old)
    export(replace(model, names=list("abcd")), new)
    with pytest.raises(OutputError, match="overwrite=True"):
        convert(old, new)
    with pytest.raises(OutputError, match="input"):
        convert(old, old, overwrite=True)
    convert(old, new, overwrite=True)
    assert read_model(new) == model
