"""What jobs may change about a model's labels: its clusters' and columns' names, and the form of the ONNX input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from ..model import Input, Layout, Model, TextInput, UsageError, option, quoted, vector_inputs
from ..model.graph import with_columns_renamed
from ..model.options import Form, parse_list, with_commas
from ..reporting import listed
from ..scorers import Binder

Names = Sequence[str] | Mapping[Any, str]
BY_COLUMN = ("categorical", "log", "column_weight", "ordinal")
"""The recorded settings that say how single columns were prepared."""
OnnxInput = Literal["columns", "matrix"]


def _parse_names(mark: str, given: Any) -> Names:
    if isinstance(given, set | frozenset):
        raise UsageError(f"{mark} needs an order, which a set lacks. Pass a list, or a mapping from id to name")
    names = (
        {str(id): str(name) for id, name in given.items()} if isinstance(given, Mapping) else parse_list(mark, given)
    )
    if any(
        "\ud800" <= character <= "\udfff" for character in "".join(names.values() if isinstance(names, dict) else names)
    ):
        raise UsageError(f"{mark} is not valid Unicode text")
    return names


CLUSTER_NAMES = Form("A,B", _parse_names, gather=with_commas)


def check_names(names: Names, k: int) -> None:
    """A mapping may name only some clusters, so it is judged once the ids are known."""
    if not (isinstance(names, Mapping) or (len(names) == len(set(names)) == k and all(names))):
        raise UsageError(
            f"{option('names')} needs {k} different names, one for each cluster, and has {quoted(names) or 'none'}"
        )


def with_names(model: Model, names: Names) -> Model:
    """Numbered clusters take a list of names in rising order. Text ids have no order but the model's own.

    A cluster that a mapping leaves out keeps its name.
    """
    ids = list(map(str, model.ids))
    if isinstance(names, Mapping):
        if unknown := [str(id) for id in names if id not in ids]:
            raise UsageError(f"{option('names')} has the key {unknown[0]!r}, but the cluster ids are {listed(ids)}")
        by_id = dict(zip(ids, model.names or [f"cluster {id}" for id in ids], strict=True)) | dict(names)
        check_names(list(by_id.values()), model.k)
    else:
        check_names(names, model.k)
        by_id = dict(zip(sorted(ids, key=int) if isinstance(model.ids[0], int) else ids, names, strict=True))
    return replace(model, names=[by_id[id] for id in ids])


def layout_for(form: OnnxInput, inputs: Sequence[Input], positional: bool) -> Layout:
    if form == "matrix" and (texts := [each.name for each in inputs if isinstance(each, TextInput)]):
        raise UsageError(f"{option('onnx_input', 'matrix')} takes only numbers, and text comes in {quoted(texts)}")
    return "positional" if positional and form == "matrix" else form


def with_input_names(model: Model, columns: Sequence[str]) -> Model:
    """One name for several inputs makes a vector of them."""
    wanted = Binder.of(model, columns).wanted
    if not all(wanted):
        raise UsageError(f"{option('columns')} has an empty name")
    inputs: list[Input] = []
    for column, pairs in groupby(zip(wanted, model.inputs, strict=True), key=itemgetter(0)):
        first, *rest = members = [each for _, each in pairs]
        if isinstance(first, TextInput):
            inputs.append(replace(first, name=column))
        elif rest or (first.vector and len(model.inputs[model.vectors[first.vector]]) == 1):
            elements = zip(vector_inputs(column, len(members)), members, strict=True)
            inputs += [replace(new, rules=old.rules) for new, old in elements]
        else:
            inputs.append(replace(first, name=column, vector=None))
    names = {old: new.name for old, new in zip(model.input_names, inputs, strict=True)}
    renamed = with_columns_renamed(model.steps, names)
    names |= {name: wanted[span.start] for name, span in model.vectors.items()}

    def by_new_name(by_column: Mapping[str, Any]) -> dict[str, Any]:
        return {names.get(old, old): each for old, each in by_column.items()}

    if training := model.training:
        by_column = {part: by_new_name(getattr(training, part)) for part in ("baselines", "limits", "centers")}
        settings = dict(training.settings)
        for name in settings.keys() & {"columns", *BY_COLUMN}:
            given = settings[name]
            settings[name] = (
                by_new_name(given) if isinstance(given, dict) else given and [names.get(old, old) for old in given]
            )
        training = replace(training, settings=settings, **by_column)
    return replace(
        model,
        inputs=inputs,
        features=[
            replace(feature, name=names.get(feature.name, feature.name), expression=renamed[feature.expression])
            for feature in model.features
        ],
        layout="columns" if model.layout == "positional" else model.layout,
        training=training,
    )
