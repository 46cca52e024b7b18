"""The formats of a model file, and what kferry does with each."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .errors import UsageError


@dataclass(frozen=True)
class ModelFormat:
    name: str
    """Also the extension of its files."""
    written: bool
    read: bool
    in_folder: bool
    """Whether training writes it."""
    runtime: str | None = None
    """What runs it outside kferry, for `verify` and `score`."""
    runtime_package: str | None = None

    @property
    def file_name(self) -> str:
        """Its name in a training folder."""
        return f"model.{self.name}"


FORMATS: Mapping[str, ModelFormat] = {
    each.name: each
    for each in (
        ModelFormat("pmml", written=True, read=True, in_folder=True, runtime="pypmml", runtime_package="pypmml"),
        ModelFormat("pfa", written=True, read=True, in_folder=True, runtime="titus", runtime_package="titus2"),
        ModelFormat(
            "onnx", written=True, read=True, in_folder=True, runtime="onnxruntime", runtime_package="onnxruntime"
        ),
        ModelFormat("sql", written=True, read=False, in_folder=False),
    )
}
FOLDER_FORMATS = tuple(each for each in FORMATS.values() if each.in_folder)
READ_FORMATS = tuple(each.name for each in FORMATS.values() if each.read)
WRITTEN_FORMATS = tuple(each.name for each in FORMATS.values() if each.written)


def format_for(path: Path) -> str:
    """The format that an output's extension asks for."""
    if (name := path.suffix.lower().removeprefix(".")) not in WRITTEN_FORMATS:
        *others, last = (f".{each}" for each in WRITTEN_FORMATS)
        raise UsageError(f"{path}: the extension picks the format. End the name with {', '.join(others)} or {last}")
    return name
