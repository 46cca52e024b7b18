"""Small files that stand for huge models."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from kferry.model import InvalidModelError
from kferry.scorers.readers.onnx import read_onnx
from tests.onnx_graphs import edited

from .pipelines import converted


def behind(operators, width=4, **constants):
    """A skl2onnx search behind a chain of (operator, inputs, attributes). `x` stands for the previous result."""

    def edit(document):
        graph = document.graph
        names = [*(f"x{step}" for step in range(len(operators))), "X"]
        for step, (operator, inputs, attributes) in enumerate(operators):
            inputs = [names[step] if each == "x" else each for each in inputs]
            graph.node.insert(step, helper.make_node(operator, inputs, [names[step + 1]], **attributes))
        graph.input[0].CopyFrom(helper.make_tensor_value_info(names[0], TensorProto.DOUBLE, [None, width]))
        graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())

    return edited(converted("bare", np.float64).content, edit)


BOMBS = {
    "declared width": lambda: behind([], width=2**40),
    "doubling": lambda: behind([("Concat", "xx", {"axis": 1})] * 60),
    "long chain": lambda: behind([("Sqrt", "x", {})] * 1100, width=1000),
    "broadcast": lambda: behind(
        [("Reshape", "xs", {}), ("Add", "xc", {})], 10**5, s=np.array([-1, 10**5, 1]), c=np.ones(10**5)
    ),
    "gather": lambda: behind(
        [("Reshape", "xs", {}), ("Gather", "xi", {"axis": 1})],
        10**5,
        s=np.array([-1, 1, 10**5]),
        i=np.zeros(10**5, np.int64),
    ),
    "products": lambda: behind([("MatMul", "xm", {})] * 100, width=100, m=np.ones((100, 100))),
    "nodes": lambda: behind([("Identity", "x", {})] * 25_001),
    "links": lambda: behind([("Concat", "x" * 200_001, {"axis": 1})]),
    "empty messages": lambda: b"\x08\x08" + b"\x42\x00" * 1_100_000,
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_file_past_a_limit_is_refused(name):
    with pytest.raises(InvalidModelError, match="the limit for a model"):
        read_onnx(BOMBS[name]())


def test_a_constant_cannot_claim_more_than_it_holds():
    content = edited(converted("bare").content, lambda document: document.graph.initializer[0].dims.append(2**40))
    with pytest.raises(InvalidModelError):
        read_onnx(content)


def test_a_deep_graph_needs_no_recursion():
    model = read_onnx(behind([("Add", "xc", {})] * 3000, c=np.ones(1)))
    assert len(model.steps) > 4 * 3000
