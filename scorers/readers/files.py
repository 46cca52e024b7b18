"""Tells a model file's format, and hands the file to that format's reader."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ...model import FOLDER_FORMATS, InvalidModelError, Model, UnsupportedModelError, UsageError, user_path
from ...model.limits import MAX_FILE_BYTES
from .interface import Interface

ModelSource = str | os.PathLike[str] | bytes
"""A model file's path, or its content."""

_NOT_MODELS = {
    b"PK\x03\x04": "a ZIP archive. Unpack it first",
    b"\x1f\x8b": "a gzip file. Unpack it first",
    b"PAR1": "a Parquet table. The model comes before the data",
    b"\x80": "a pickle, which kferry never opens. Load it in Python, then use export(from_sklearn(fitted), path)",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the model with `git lfs pull`",
}
# An ONNX file is a ModelProto, whose first field is ir_version: the tag of field 1, as a varint.
_ONNX_START = b"\x08"
_SQL_START = re.compile(rb"-- |(WITH|SELECT)\s", re.IGNORECASE)
# Beside ASCII white space: byte order marks, and the zero bytes that UTF-16 puts around ASCII characters.
_BEFORE_TEXT = b" \t\r\n\x00" + codecs.BOM_UTF8 + codecs.BOM_UTF16


@dataclass(frozen=True)
class ModelFile:
    """A file that its reader has accepted."""

    name: str
    format: str
    model: Model
    content: bytes = field(repr=False)

    def interface(self) -> Interface:
        _, read_interface = _readers(self.format)
        with _errors_naming(self.name):
            return read_interface(self.content)


def read_file(source: ModelSource) -> ModelFile:
    name = "the model" if isinstance(source, bytes) else str(source)
    with _errors_naming(name):
        content = source if isinstance(source, bytes) else _read_bytes(user_path(source))
        _check_size(len(content))
        format = detect_format(content)
        read, _ = _readers(format)
        return ModelFile(name, format, read(content), content)


def detect_format(content: bytes) -> str:
    """The format that `content` starts like. Its reader checks the rest."""
    if content.startswith(_ONNX_START):
        return "onnx"
    for start, what in _NOT_MODELS.items():
        if content.startswith(start):
            raise InvalidModelError(f"this is not a model file but {what}")
    match content.lstrip(_BEFORE_TEXT)[:1]:
        case b"<":
            return "pmml"
        case b"{":
            return "pfa"
        case b"":
            raise InvalidModelError("the file is empty")
    if _SQL_START.match(content.lstrip(_BEFORE_TEXT)):
        return "sql"
    raise InvalidModelError("this is not a model file. Expected PMML (XML), PFA (JSON) or ONNX")


def model_files_in(folder: Path) -> list[Path]:
    """The model files of a training folder."""
    paths = [folder / format.file_name for format in FOLDER_FORMATS if format.read]
    if found := [path for path in paths if path.is_file()]:
        return found
    *others, last = (path.name for path in paths)
    raise UsageError(f"{folder} is a folder with no {', '.join(others)} or {last}. Name a model file")


def _read_bytes(path: Path) -> bytes:
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)  # A pipe has no size to check beforehand.
    except OSError as error:
        raise UsageError(f"cannot read the model {path}: {error.strerror}") from None


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidModelError(f"the file is larger than {MAX_FILE_BYTES // 2**20} MB, the limit for a model")


def _readers(format: str) -> tuple[Callable[[bytes], Model], Callable[[bytes], Interface]]:
    """Imported here, so that a command loads only the library of the format in use."""
    match format:
        case "pmml":
            from .pmml import read_interface, read_pmml as read
        case "pfa":
            from .pfa import read_interface, read_pfa as read
        case "onnx":
            from .onnx import read_interface, read_onnx as read
        case _:
            raise UnsupportedModelError(
                f"kferry writes {format.upper()}, and does not read it. Name the model file that it was made from"
            )
    return read, read_interface


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except (InvalidModelError, UnsupportedModelError) as error:
        raise error.within(name) from None
