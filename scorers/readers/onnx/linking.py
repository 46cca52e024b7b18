"""Parses and checks a file, and links its graph into nodes."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, checker, defs, helper, numpy_helper

from ....model import InvalidModelError, UnsupportedModelError, check_onnx_fields, counted_onnx_nodes, onnx_graphs
from .nodes import ABSENT, Node
from .operators import OPERATORS
from .powers import as_power_transformer
from .tensors import kind_of

_OLDEST_OPSET = 7
_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_OTHER_MODELS = {
    "LinearClassifier": "a linear classifier",
    "LinearRegressor": "a linear regression",
    "SVMClassifier": "a support vector classifier",
    "SVMRegressor": "a support vector regression",
    "TreeEnsembleClassifier": "a tree classifier",
    "TreeEnsembleRegressor": "a tree regression",
    "TreeEnsemble": "a tree ensemble",
    "TopK": "a nearest-neighbors model",
    "ReduceLogSumExp": "a mixture or naive Bayes model",
    "ZipMap": "a classifier",
    **dict.fromkeys(("Attention", "Conv", "GRU", "LSTM", "RNN", "Relu", "Softmax", "Tanh"), "a neural network"),
}

_Scope = ChainMap[str, Node]


def parse(data: bytes) -> ModelProto:
    try:
        check_onnx_fields(data)
        return ModelProto.FromString(data)
    except (DecodeError, IndexError, KeyError, UnicodeDecodeError):
        raise InvalidModelError("this is not a whole ONNX file: it is cut short or damaged") from None


def link(document: ModelProto) -> dict[str, Node]:
    """The graph's outputs by name."""
    _check(document)
    graph = document.graph
    inputs = {each.name: Node("Input", each.name) for each in graph.input}
    return dict(zip((each.name for each in graph.output), _link(graph, ChainMap(inputs)), strict=True))


def _check(document: ModelProto) -> None:
    if not (document.HasField("graph") and document.opset_import):
        raise InvalidModelError("this is not a whole ONNX file: it has no graph or no opset")
    graphs = list(onnx_graphs(document.graph))
    nodes = counted_onnx_nodes(graphs)
    used = {node.op_type for node in nodes}
    for operator, model in _OTHER_MODELS.items():
        if operator in used:
            raise UnsupportedModelError(f"this is {model} (it uses {operator}), not a k-means model")
    for node in nodes:
        _check_node(node)
    if document.functions or document.training_info or any(graph.sparse_initializer for graph in graphs):
        raise UnsupportedModelError("local functions, training graphs and sparse initializers are not supported")
    for opset in document.opset_import:
        if opset.domain in _DOMAINS[:2] and not _OLDEST_OPSET <= opset.version <= defs.onnx_opset_version():
            raise UnsupportedModelError(
                f"opset {opset.version} is not supported, only {_OLDEST_OPSET} to {defs.onnx_opset_version()}"
            )

    # Before the checker, which would look for the file.
    tensors = [each.t for node in nodes for each in node.attribute if each.HasField("t")]
    for tensor in (*tensors, *(each for graph in graphs for each in graph.initializer)):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            raise UnsupportedModelError(
                f"{tensor.name!r} is stored as external data, which kferry never opens. Save the model as one file"
            )
    _declare_shapes(document.graph)
    try:
        checker.check_model(document)
    except (checker.ValidationError, ValueError) as error:
        problem = " ".join(str(error).split())[:200]
        raise InvalidModelError(f"the file breaks the ONNX specification: {problem!r}") from None


def _declare_shapes(graph: GraphProto) -> None:
    """The checker demands what runtimes do not, and skl2onnx may leave out. An output's type is never read."""
    for given in graph.input:
        if given.type.HasField("tensor_type") and not given.type.tensor_type.HasField("shape"):
            given.type.CopyFrom(helper.make_tensor_type_proto(given.type.tensor_type.elem_type, [None, None]))
    for output in graph.output:
        if not output.type.tensor_type.HasField("shape"):
            output.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.DOUBLE, [None]))


def _check_node(node: NodeProto) -> None:
    if node.domain not in _DOMAINS or node.op_type not in OPERATORS:
        domain = f" of domain {node.domain!r}" if node.domain else ""
        raise UnsupportedModelError(f"the operator {node.op_type!r}{domain} is not supported")
    for each in node.attribute:
        if each.name not in OPERATORS[node.op_type].defaults:
            raise UnsupportedModelError(f"the attribute {each.name!r} of {node.op_type} is not supported")
        if each.ref_attr_name or each.tensors or each.graphs or each.sparse_tensors or each.HasField("sparse_tensor"):
            raise InvalidModelError(f"the attribute {each.name!r} of {node.op_type} has a value of the wrong type")


def _link(graph: GraphProto, scope: _Scope) -> list[Node]:
    def known(name: str) -> Node:
        if name not in scope:
            raise InvalidModelError(f"the graph uses {name!r}, which nothing computes")
        return scope[name]

    for tensor in graph.initializer:
        scope[tensor.name] = Node("Constant", tensor.name, (), {"value": _array(tensor)})
    for node in graph.node:
        inputs = [known(name) if name else ABSENT for name in node.input]
        while inputs and inputs[-1] is ABSENT:
            inputs.pop()
        scope.update(zip(node.output, _results(node, tuple(inputs), scope), strict=True))
    return [known(output.name) for output in graph.output]


def _results(node: NodeProto, inputs: tuple[Node, ...], scope: _Scope) -> Sequence[Node]:
    attributes = {**OPERATORS[node.op_type].defaults, **{each.name: _value(each) for each in node.attribute}}
    match node.op_type:
        case "Identity":
            return inputs
        case "Constant" if attributes["value"] is None:
            raise InvalidModelError(f"the constant {node.output[0]!r} has no value")
        case "ReduceL2":
            return [Node("Sqrt", node.output[0], (Node("ReduceSumSquare", node.output[0], inputs, attributes),))]
        case "Add":
            return [as_power_transformer(Node("Add", node.output[0], inputs, attributes))]
        case "Split":
            parts = len(node.output)
            return [
                Node("Split", name, inputs, {**attributes, "part": (at, parts)}) for at, name in enumerate(node.output)
            ]
        case "Scan":
            return _scan(node, inputs, attributes, scope)
        case "If":
            return _if(node, inputs, [attributes["then_branch"], attributes["else_branch"]], scope)
        case "Loop":
            return _loop(node, inputs, attributes["body"], scope)
    return [Node(node.op_type, node.output[0], inputs, attributes)]


def _scan(node: NodeProto, inputs: tuple[Node, ...], attributes: dict[str, Any], scope: _Scope) -> list[Node]:
    body, sequences = attributes["body"], attributes["num_scan_inputs"]
    if (len(inputs), len(body.input), len(body.output), len(node.output)) != (sequences + 1, sequences + 1, 1, 1):
        raise UnsupportedModelError(
            "a Scan is supported only with one state and no other output. This may be a model of another kind"
        )
    given = [Node("Element" if at else "State", each.name, (inputs[at],)) for at, each in enumerate(body.input)]
    results = _link(body, scope.new_child({each.name: each for each in given}))
    return [Node("Scan", node.output[0], (given[0], *results), OPERATORS["Scan"].defaults)]


def _if(node: NodeProto, inputs: tuple[Node, ...], branches: Sequence[GraphProto], scope: _Scope) -> list[Node]:
    if len(node.output) != 1 or any(branch.input or len(branch.output) != 1 for branch in branches):
        raise UnsupportedModelError("an If is supported only with one output")
    results = (_link(branch, scope.new_child())[0] for branch in branches)
    return [Node("If", node.output[0], (*inputs, *results), OPERATORS["If"].defaults)]


def _loop(node: NodeProto, inputs: tuple[Node, ...], body: GraphProto, scope: _Scope) -> list[Node]:
    if (len(inputs), len(body.input), len(body.output)) != (2, 2, len(node.output) + 1):
        raise UnsupportedModelError("a Loop is supported only with a trip count, a condition and no carried values")
    given = Node("Iteration", body.input[0].name), Node("Condition", body.input[1].name)
    going, *results = _link(body, scope.new_child({each.name: each for each in given}))
    return [
        Node("Loop", name, (*inputs, given[0], going, result), OPERATORS["Loop"].defaults)
        for name, result in zip(node.output, results, strict=True)
    ]


def _value(attribute: AttributeProto) -> Any:
    try:
        match attribute.type:
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.STRINGS:
                return [text.decode() for text in attribute.strings]
    except UnicodeDecodeError:
        raise InvalidModelError(f"the attribute {attribute.name!r} holds text that is not UTF-8") from None
    return _array(attribute.t) if attribute.type == AttributeProto.TENSOR else helper.get_attribute_value(attribute)


def _array(tensor: TensorProto) -> NDArray[Any]:
    kind = kind_of(tensor.data_type, f"the constant {tensor.name!r}")
    try:
        if kind == "string":  # By hand, to keep trailing NUL characters.
            return np.array([text.decode() for text in tensor.string_data], dtype=object).reshape(tuple(tensor.dims))
        return numpy_helper.to_array(tensor)
    except ValueError:
        raise InvalidModelError(f"the data of the constant {tensor.name!r} does not fit its type and shape") from None
