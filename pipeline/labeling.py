"""What `train` and `convert` share: names for the clusters, and the form of the ONNX input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ..model import Input, Layout, Model, TextInput, UsageError, option, quoted

OnnxInput = Literal["columns", "matrix"]


def check_names(names: Sequence[str], k: int) -> None:
    if not (len(names) == len(set(names)) == k and all(names)):
        raise UsageError(
            f"{option('names')} needs {k} different names, one for each cluster, and has {quoted(names) or 'none'}"
        )


def with_names(model: Model, names: Sequence[str]) -> Model:
    """Numbered clusters take the names in rising order. Text ids have no order but the model's own."""
    check_names(names, model.k)
    by_id = dict(zip(sorted(model.ids) if isinstance(model.ids[0], int) else model.ids, names, strict=True))
    return replace(model, names=[by_id[id] for id in model.ids])


def layout_for(form: OnnxInput, inputs: Sequence[Input], positional: bool) -> Layout:
    if form == "matrix" and (texts := [each.name for each in inputs if isinstance(each, TextInput)]):
        raise UsageError(f"{option('onnx_input', 'matrix')} takes only numbers, and text comes in {quoted(texts)}")
    return "positional" if positional and form == "matrix" else form
