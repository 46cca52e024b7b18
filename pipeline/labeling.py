"""What `train` and `convert` share: names for the clusters, and the form of the ONNX input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ..model import Input, Layout, Model, TextInput, UsageError, option, quoted
from ..model.options import Form, parse_list, with_commas
from ..reporting import listed

Names = Sequence[str] | Mapping[Any, str]
OnnxInput = Literal["columns", "matrix"]


def _parse_names(mark: str, given: Any) -> Names:
    return {str(id): str(name) for id, name in given.items()} if isinstance(given, Mapping) else parse_list(mark, given)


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
