"""Builds the Model from a ClusteringModel's measure, fields and clusters."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ....model import METADATA_KEY, Compare, Feature, InvalidModelError, Measure, Model, with_metadata
from ....model.expressions import INVALID, fill_missing
from ....model.limits import MAX_CENTER_VALUES, MAX_NESTING, check_limit
from .document import find_models
from .fields import read_fields
from .nodes import Node, parse, parse_number, quote
from .transformations import Scope, field_value
from .values import as_number, located

_MEASURES: dict[str, Measure] = {
    "euclidean": "euclidean",
    "squaredEuclidean": "euclidean",
    "cityBlock": "manhattan",
    "chebychev": "chebyshev",
    "minkowski": "minkowski",
}
_COMPARES: dict[str, Compare] = {"absDiff": "difference", "delta": "delta", "equal": "equal", "gaussSim": "gaussian"}
_ARRAYS = ("Array", "REAL-SparseArray", "INT-SparseArray")
_NOT_IN_NUMBERS = re.compile(r"[^0-9eE.+\- \t\r\n]")


def read_pmml(data: bytes) -> Model:
    root = parse(data)
    try:
        model = _read_model(root)
    except RecursionError:  # Text that passes through a long chain of fields is unwound in one go.
        raise InvalidModelError(f"the transformations are nested past the limit of {MAX_NESTING} levels") from None
    for extension in map(Node, root.element.iterchildren("{*}Extension")):
        if extension.get("name") == METADATA_KEY:
            return with_metadata(model, extension.text)
    return model


def read_measure(clustering: Node) -> Node:
    """The element that names the distance measure."""
    comparison = clustering.child("ComparisonMeasure")
    measure = comparison.child(what="a distance measure")
    measure.check()
    comparison.choice("kind", ("distance",))
    return measure


def cluster_ids(clustering: Node) -> list[str]:
    clusters = clustering.children("Cluster")
    return [cluster.get("id") or str(position) for position, cluster in enumerate(clusters, 1)]


def _read_model(root: Node) -> Model:
    models = find_models(root)
    clustering = models[-1]
    measure = read_measure(clustering)
    default_compare = clustering.child("ComparisonMeasure").choice("compareFunction", _COMPARES, "absDiff")
    listed = clustering.children("ClusteringField")
    used = [node for node in listed if node.flag("isCenterField", True)]
    if not used:
        raise clustering.invalid("expected <ClusteringField> in it")
    clusters = clustering.children("Cluster")
    if clustering.number("numberOfClusters", len(clusters)) != len(clusters):
        raise clustering.invalid(
            f"numberOfClusters={quote(clustering.require('numberOfClusters'))}, but it has {len(clusters)}"
        )
    check_limit(len(clusters) * len(used), MAX_CENTER_VALUES, "values in its centers")

    inputs, values = read_fields(root, models, (node.require("field") for node in used))
    stated = clustering.optional_child("MissingValueWeights")
    weights = _array(stated, len(used)).tolist() if stated else [1.0] * len(used)
    features = [_feature(node, values, default_compare, weight) for node, weight in zip(used, weights, strict=True)]
    if not any(weights):  # As BigML writes them. A row with a gap then has no distance, and the others need no weights.
        features = [
            replace(each, expression=fill_missing(each.expression, INVALID), missing_weight=1.0) for each in features
        ]

    ids = cluster_ids(clustering)
    given = [cluster.get("name") for cluster in clusters]
    names = [id if name is None else name for id, name in zip(ids, given, strict=True)]
    return Model(
        inputs=inputs,
        features=features,
        centers=np.array([_array(cluster, len(used)) for cluster in clusters]),
        measure=_MEASURES[measure.tag],
        power=measure.number("p-parameter") if measure.tag == "minkowski" else 2.0,
        ids=ids,
        names=names if any(name is not None for name in given) else None,
        producer=_producer(root),
    )


def _feature(node: Node, values: Scope, default_compare: str, missing_weight: float) -> Feature:
    compare = _COMPARES[node.choice("compareFunction", _COMPARES, default_compare)]
    with located(node):
        value = as_number(field_value(node, values))
    return Feature(
        name=node.require("field"),
        expression=value.expression,
        weight=node.number("fieldWeight", 1.0),
        compare=compare,
        similarity_scale=node.number("similarityScale") if compare == "gaussian" else 1.0,
        missing_weight=missing_weight,
    )


def _array(owner: Node, count: int) -> NDArray[np.float64]:
    """The dense or sparse array in `owner`, which must have a number for each of the `count` center fields."""
    array = owner.child(*_ARRAYS)
    if array.number("n", count) != count:
        raise array.invalid(f"n={quote(array.require('n'))}, but there are {count} center fields")
    if array.tag == "Array":
        array.choice("type", ("real", "int"), "real")
        values = _numbers(array, count)
        if len(values) != count:
            raise array.invalid(f"it has {len(values)} values, but there are {count} center fields")
        return values

    parts = array.optional_child("Indices"), array.optional_child("REAL-Entries", "INT-Entries")
    indices, entries = (_numbers(part, count) if part else np.empty(0) for part in parts)
    in_range = (indices >= 1) & (indices <= count) & (indices == np.floor(indices))
    if not in_range.all() or not len(entries) == len(indices) == len(np.unique(indices)):
        raise array.invalid(f"expected an entry for each index, and distinct indices from 1 to {count}")
    values = np.full(count, array.number("defaultValue", 0.0))
    values[indices.astype(np.intp) - 1] = entries
    return values


def _numbers(node: Node, most: int) -> NDArray[np.float64]:
    text = node.text.replace('"', " ")  # Any value in an array may be quoted.
    words = text.split(maxsplit=most)
    if len(words) > most:
        raise node.invalid(f"it has more values than the {most} center fields")
    try:
        if not _NOT_IN_NUMBERS.search(text):
            return np.array(words, dtype=np.float64)
    except ValueError:
        pass
    wrong = next((word for word in words if parse_number(word) is None or _NOT_IN_NUMBERS.search(word)), text)
    raise node.invalid(f"{quote(wrong)} is not a finite number")


def _producer(root: Node) -> str:
    for header in root.children("Header"):
        for application in header.children("Application"):
            return " ".join(filter(None, (application.get("name"), application.get("version")))) or "unknown"
    return "unknown"
