import inspect
import json
import math
import os
import sys
from importlib import metadata

import numpy as np
import polars as pl
import pytest

from kferry.exporters import serialize
from kferry.model import KferryError, MissingDependencyError, UsageError
from kferry.scorers.readers import read_file
from kferry.scorers.runtimes import Runtimes, open_runtime
from tests.runtimes import assert_identical, score_in
from tests.scorers.readers.pmml.documents import OUTPUT, document, mining_model
from tests.zoo import ZOO

CASE = ZOO["odd_names"]


def test_a_runtime_must_suit_the_format():
    with pytest.raises(UsageError, match="PFA, which runs in titus and not in pypmml"):
        open_runtime(read_file(serialize(CASE.model, "pfa")), "pypmml").__enter__()


@pytest.mark.parametrize("format", ["pmml", "pfa"])
def test_a_child_runtime_leaves_nothing_behind(format, capfd):
    with Runtimes() as runtimes:
        assert_identical(runtimes.open(read_file(serialize(CASE.model, format))).score(CASE.rows), CASE.expected)
        pid = runtimes._children[format]._process.pid
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert capfd.readouterr() == ("", "")
    assert not hasattr(np, "float_")
    assert not hasattr(inspect, "getargspec")
    assert "titus" not in sys.modules


def test_titus_gets_only_what_the_reader_accepts():
    document = json.loads(serialize(CASE.model, "pfa"))
    document["action"].insert(0, {"let": {"noise": {"rand.double": [0.0, 1.0]}}})
    with pytest.raises(KferryError, match=r"rand\.double"), open_runtime(read_file(json.dumps(document).encode())):
        pass


def test_onnxruntime_sends_no_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with open_runtime(read_file(serialize(CASE.model, "onnx")), "onnxruntime"):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize(("format", "package"), [("pmml", "pypmml"), ("pfa", "titus2"), ("onnx", "onnxruntime")])
def test_an_absent_runtime_is_an_error_with_the_install_command(format, package, monkeypatch):
    content = serialize(CASE.model, format)

    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    with pytest.raises(MissingDependencyError, match=f"pip install {package}"), open_runtime(read_file(content)):
        pass


def test_java_that_does_not_start_is_an_error_with_the_install_command(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+NoSuchOption")
    content = serialize(CASE.model, "pmml")
    with (
        pytest.raises(MissingDependencyError, match=r"(?s)needs Java.*apt-get install"),
        open_runtime(read_file(content)),
    ):
        pass


def test_pypmml_runs_a_file_in_utf16():
    text = serialize(CASE.model, "pmml").decode().partition("?>")[2]
    content = f'<?xml version="1.0" encoding="UTF-16"?>{text}'.encode("utf-16")
    assert_identical(score_in("pypmml", content, CASE.rows), CASE.expected)


def wrapped(method):
    around = mining_model(method=method).replace(
        "</MiningSchema>", '</MiningSchema><Output><OutputField name="id"/></Output>'
    )
    return document(around=around).replace(OUTPUT.encode(), b"")


@pytest.mark.parametrize("method", ["modelChain", "selectFirst", "selectAll"])
def test_pypmml_runs_a_single_segment(method):
    rows = pl.DataFrame({"x": [0.0, 800.0], "y": [0.0, 0.0], "s": ["a", "a"]})
    assert score_in("pypmml", wrapped(method), rows).ids == ["1", "2"]


def test_pypmml_cannot_run_a_vote():
    with (
        pytest.raises(KferryError, match=r"pypmml cannot run it.*majorityVote"),
        open_runtime(read_file(wrapped("majorityVote"))),
    ):
        pass


def test_a_row_that_onnxruntime_refuses_spoils_no_other():
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import Int64TensorType
    from sklearn.cluster import KMeans

    centers = np.array([[0.0], [10.0]])
    fitted = KMeans(2, init=centers, n_init=1).fit(centers)
    content = to_onnx(fitted, initial_types=[("x", Int64TensorType([None, 1]))]).SerializeToString()
    name = read_file(content).model.input_names[0]
    scores = score_in("onnxruntime", content, pl.DataFrame({name: [1.0, None, 8.0, 2.5, 13.0]}))
    assert scores.ids == ["0", None, "1", None, "1"]
    np.testing.assert_array_equal(scores.distances, [1, math.nan, 2, math.nan, 3])
    assert set(scores.errors) == {1, 3}
