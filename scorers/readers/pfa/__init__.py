"""Reads PFA by following the action symbolically. No code is generated from a file, and none is run."""

from collections import ChainMap
from dataclasses import replace

from ....model import InvalidModelError, Model, NumberInput, TextInput, with_metadata, with_vectors
from ....model.expressions import Function
from ....model.graph import columns_behind
from ..interface import Interface
from ..labels import feature_labels
from .branches import Branches
from .budget import Budget, check_calls
from .document import TOO_DEEP, parse
from .evaluator import Evaluator
from .inputs import InputLayout
from .outputs import guarded, outputs_of

__all__ = ["read_interface", "read_pfa"]


def read_pfa(data: bytes) -> Model:
    return _read(data)[0]


def read_interface(data: bytes) -> Interface:
    return _read(data)[1]


def _read(data: bytes) -> tuple[Model, Interface]:
    budget = Budget()
    branches = Branches(budget)
    try:
        document = parse(data)
        check_calls(document.functions)
        layout = InputLayout(document.input, document.types, budget)
        result = Evaluator(document, branches).block(document.action, ChainMap({"input": layout.value}))
        outputs = outputs_of(result, document.cells, budget)
    except RecursionError:
        raise InvalidModelError(TOO_DEEP) from None

    geometry = outputs.geometry
    labels = feature_labels([feature.expression for feature in geometry.features])
    labeled = [replace(feature, name=label) for feature, label in zip(geometry.features, labels, strict=True)]
    features = guarded(labeled, branches)
    feeds = layout.feeds(columns_behind([feature.expression for feature in features]))
    used = [feed for feed in feeds if feed.columns]
    kinds = [TextInput if feed.type in ("string", "boolean") else NumberInput for feed in used]
    inputs = [kind(column) for kind, feed in zip(kinds, used, strict=True) for column in feed.columns]
    is_array = len(used) == 1 and (used[0].vector or not used[0].path) and not layout.vectors
    model = Model(
        with_vectors(inputs, layout.vectors),
        features,
        geometry.centers,
        geometry.measure,
        geometry.power if geometry.measure == "minkowski" else 2.0,
        outputs.ids,
        outputs.names,
        layout="positional" if is_array else "columns",
        producer=document.producer,
    )
    rounds = any(isinstance(step, Function) and step.name == "float32" for step in model.steps)
    interface = Interface(feeds, outputs.cluster, outputs.distance, single_precision=rounds)
    return with_metadata(model, document.metadata) if document.metadata else model, interface
