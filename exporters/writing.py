"""From a Model to the bytes of a file, in any format."""

import os

from ..model import WRITTEN_FORMATS, Model, UsageError, format_for, model_of, staged_file, user_path


def export(model: Model, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write `model` in the format that the extension of `path` names: .pmml, .pfa or .onnx."""
    path = user_path(path)
    content = serialize(model, format_for(path))
    with staged_file(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(content)


def serialize(model: Model, format: str) -> bytes:
    """The content of a model file. The same model always gives the same bytes."""
    match format:
        case "pmml":
            from .pmml import to_pmml as write
        case "pfa":
            from .pfa import to_pfa as write
        case "onnx":
            from .onnx import to_onnx as write
        case _:
            raise UsageError(f"unknown format {format!r}. Choose from {', '.join(WRITTEN_FORMATS)}")
    return write(model_of(model))
