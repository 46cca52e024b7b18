"""Reads ONNX k-means models by following the graph that a runtime would execute. See docs/onnx.md.

The file is linked into nodes. The search for the nearest center is found backwards from the outputs, and the
features that it starts from are then evaluated forwards from the inputs, on one symbolic row.
"""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from ....model import (
    METADATA_KEY,
    Feature,
    InvalidModelError,
    Model,
    NumberInput,
    TextInput,
    UnsupportedModelError,
    expressions as ex,
    with_metadata,
    with_vectors,
)
from ....model.formulas import unit_length
from ....model.limits import MAX_CENTER_VALUES, MAX_EXPRESSION_NODES, check_centers, check_limit
from ..interface import Interface
from ..labels import feature_labels
from .cells import number
from .evaluation import evaluate
from .feeds import read_feeds, stated_vectors
from .foreign import read_foreign
from .linking import link, parse
from .nodes import Node, ancestry
from .scanned import read_scanned
from .search import Search
from .tensors import FRACTIONAL, Tensor

__all__ = ["read_interface", "read_onnx"]


@np.errstate(all="ignore")
def read_onnx(data: bytes) -> Model:
    document = parse(data)
    search = _search(link(document))
    feeds, layout = read_feeds(document, search)
    # Runs can share one constant, so a small file can stand for a great many centers.
    check_centers(len(search.runs[0].centers), sum(run.centers.size for run in search.runs))

    sources = [run.features for run in search.runs] + ([search.missing_rule.features] if search.missing_rule else [])
    tensors, work = evaluate([*sources, *search.row_counts], feeds, search.blocks)
    if any(tensor.form != "row count" for tensor in tensors[len(sources) :]):
        raise UnsupportedModelError("the totals do not start with one zero for each row and center")
    expressions = {
        node: _expressions(node, each, search.row_axis) for node, each in zip(sources, tensors, strict=False)
    }
    inputs = [
        TextInput(name, tuple(work.categories.get(name, ()))) if feed.type == "string" else NumberInput(name)
        for feed in feeds
        for name in feed.columns
    ]
    if search.by_direction:
        work.spend(nodes=3 * search.runs[0].centers.shape[1])
        expressions = {node: unit_length(values) for node, values in expressions.items()}
    model = Model(
        inputs=with_vectors(inputs, stated_vectors(document)),
        features=_features(search, expressions),
        centers=np.hstack([run.centers for run in search.runs]),
        measure=search.measure,
        power=search.power,
        ids=search.ids,
        names=search.names,
        layout=layout,
        producer=f"{document.producer_name} {document.producer_version}".strip() or "unknown",
    )
    notes = [entry.value for entry in document.metadata_props if entry.key == METADATA_KEY]
    return with_metadata(model, notes[0]) if notes else model


@np.errstate(all="ignore")
def read_interface(data: bytes) -> Interface:
    document = parse(data)
    outputs = link(document)
    search = _search(outputs)
    single = any(map(_is_single_precision, ancestry(outputs.values())))
    cluster = None if search.cluster is None else (search.cluster,)
    feeds, _ = read_feeds(document, search)
    return Interface(feeds, cluster, search.distance, single)


def _search(outputs: Mapping[str, Node]) -> Search:
    is_ours = any(node.operator == "Loop" for node in ancestry(outputs.values()))
    return read_scanned(outputs) if is_ours else read_foreign(outputs)


def _is_single_precision(node: Node) -> bool:
    if node.operator == "Constant":
        return node.attributes["value"].dtype == np.float32
    if node.operator == "Cast":
        return node.attributes["to"] == TensorProto.FLOAT
    return node.operator in ("FeatureVectorizer", "Normalizer", "Scaler")


def _expressions(node: Node, tensor: Tensor, row_axis: int) -> list[ex.Expression]:
    if (tensor.cells.ndim, tensor.row_axis, tensor.form) != (2, row_axis, "plain") or tensor.kind not in FRACTIONAL:
        raise UnsupportedModelError(f"{node} does not give a list of numbers for each row")
    return [number(cell) for cell in tensor.cells.flat]


def _features(search: Search, expressions: Mapping[Node, list[ex.Expression]]) -> list[Feature]:
    rule = search.missing_rule
    found = [each for run in search.runs for each in expressions[run.features]]
    if rule and (expressions[rule.features] != found or len(rule.weights) != len(found)):
        raise UnsupportedModelError("the missing-value rule does not count the features that are measured")
    labels = feature_labels(found)

    features: list[Feature] = []
    for run in search.runs:
        values, width = expressions[run.features], run.centers.shape[1]
        if len(values) != width:
            raise InvalidModelError(f"the graph has {len(values)} features for centers of {width} values")
        for at, value in enumerate(values):
            feature = Feature(
                labels[len(features)],
                # With no rule, a gap that is left makes every distance NaN.
                value if rule else ex.fill_missing(value, ex.INVALID),
                1.0 if run.weights is None else float(run.weights[at]),
                run.compare,
                1.0 if run.similarity_scales is None else float(run.similarity_scales[at]),
                float(rule.weights[len(features)]) if rule else 1.0,
            )
            features.append(feature)
    return features
