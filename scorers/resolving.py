"""The one way in which a job takes a model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from ..exporters import serialize
from ..model import FOLDER_FORMATS, Model, UsageError, user_path
from .readers import ModelFile, model_files_in, read_file


class HoldsModel(Protocol):
    @property
    def model(self) -> Model: ...


ModelArgument = str | os.PathLike[str] | bytes | Model | HoldsModel
"""A model file's path or content, a training folder, a Model, or a training run or scorer that holds one."""


@dataclass(frozen=True)
class ResolvedModel:
    model: Model
    file: ModelFile | None = None
    """What it was read from. Of a training folder that is the first file, since all of them score alike."""
    paths: Sequence[Path] = ()
    """The files that it stands for, which no output may replace."""
    columns: Sequence[str] | None = None
    """The table's column for each input, if a scorer was given those."""

    def files(self) -> list[ModelFile]:
        """Each file that it stands for. For a model in memory, those that training would write."""
        if self.file is not None:
            return [self.file, *map(read_file, self.paths[1:])]
        return [replace(read_file(serialize(self.model, each.name)), name=each.file_name) for each in FOLDER_FORMATS]


def resolve_model(given: ModelArgument) -> ResolvedModel:
    if isinstance(given, bytes):
        file = read_file(given)
        return ResolvedModel(file.model, file)
    if isinstance(given, str | os.PathLike):
        path = user_path(given)
        paths = model_files_in(path) if path.is_dir() else [path]
        file = read_file(paths[0])
        return ResolvedModel(file.model, file, paths)
    if not isinstance(model := getattr(given, "model", given), Model):
        raise UsageError(f"expected the path or the bytes of a model file, or a Model, not {type(given).__name__}")
    return ResolvedModel(model, columns=getattr(given, "columns", None))
