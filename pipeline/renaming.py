"""Names the clusters in all of a training folder's files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec

from ..exporters import serialize
from ..model import DataError, Input, KferryError, Model, NumberInput, UsageError, option, staged_files, user_path
from ..model.options import Form, Options, takes
from ..reporting import SUMMARY_FILE, Summary, summary_json
from ..scorers import resolve_model
from ..scorers.readers import ModelFile
from .labeling import CLUSTER_NAMES, Names, with_names


@dataclass(frozen=True, eq=False)
class RenamingJob(Options):
    folder: Annotated[str | os.PathLike[str], Form("DIR")]
    """A folder that training wrote."""
    names: Annotated[Names, CLUSTER_NAMES] = ()
    """A name for each cluster, in the order of the ids. Required.

    It may also be a mapping from id to name, and a cluster that is left out keeps its name.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.folder, str | os.PathLike):
            raise UsageError("rename takes the path of a training folder. Save a run first, with `run.save(folder)`")
        if not self.names:
            raise UsageError(f"{option('names')} is needed, with a name for each cluster")


@takes(RenamingJob)
def rename(job: RenamingJob) -> Model:
    """Name the clusters in all of a training folder's files, with no retraining. Returns the renamed model."""
    from ..reporting import REPORT_FILE

    folder = user_path(job.folder)
    if not folder.is_dir():
        raise UsageError(
            f"{folder} is not a folder. Name the one that training wrote, or use `kferry convert` for a single model"
        )
    files = resolve_model(folder).files()
    model = _renamed_model(files, job.names)
    contents = {
        Path(file.name).name: serialize(replace(model, layout=file.model.layout), file.format) for file in files
    }
    if (folder / SUMMARY_FILE).exists():
        contents[SUMMARY_FILE] = _renamed_summary(folder / SUMMARY_FILE, model)
    if (folder / REPORT_FILE).exists():
        contents[REPORT_FILE] = _renamed_report(folder, contents.get(SUMMARY_FILE), model)
    with staged_files(folder, list(contents), overwrite=True) as scratch:
        for name, content in contents.items():
            (scratch / name).write_bytes(content)
    return model


def _renamed_model(files: Sequence[ModelFile], names: Names) -> Model:
    """From the first file, which is the PMML if there is one. Only that states the rules of each input."""
    first = files[0]
    for file in files:
        if file.model.training is None:
            raise UsageError(
                f"{file.name} was not written by kferry's training, or has been edited, so it is not replaced. "
                "`kferry convert` writes a copy with names"
            )
        if (file.model.fingerprint, file.model.training) != (first.model.fingerprint, first.model.training):
            raise _mixed(first.name, file.name)
    model = with_names(first.model, names)
    for file in files:
        if with_names(file.model, names).names != model.names:
            raise UsageError(f"{first.name} and {file.name} have different names now, so give one for every cluster")
    return replace(model, inputs=list(map(_as_trained, model.inputs)))


def _as_trained(column: Input) -> Input:
    """PMML refuses invalid numbers by default, so a column that has none comes back with a rule that does nothing."""
    if isinstance(column, NumberInput) and not (column.rules.valid or column.rules.invalid_values):
        return replace(column, rules=replace(column.rules, invalid="as_is"))
    return column


def _renamed_summary(path: Path, model: Model) -> bytes:
    """Only the names change, so a summary from another release neither gains nor loses a field."""
    content = path.read_bytes()
    try:
        summary = Summary.from_json(content)
    except KferryError as error:
        raise error.within(path) from None
    if (summary.fingerprint, tuple(each.id for each in summary.clusters)) != (model.fingerprint, model.ids):
        raise _mixed("the model files", path)
    fields = msgspec.json.decode(content)
    for cluster, name in zip(fields["clusters"], model.names or (), strict=True):
        cluster["name"] = name
    return summary_json(fields)


def _renamed_report(folder: Path, summary: bytes | None, model: Model) -> bytes:
    from ..reporting import REPORT_FILE, rerendered

    if summary is None:
        raise DataError(
            f"{folder} has no {SUMMARY_FILE}, which {REPORT_FILE} is made from. Restore it, or move the report away"
        )
    page = (folder / REPORT_FILE).read_text(encoding="utf-8", errors="replace")
    try:
        return rerendered(page, Summary.from_json(summary), model).encode()
    except DataError as error:
        raise error.within(folder) from None


def _mixed(one: object, other: object) -> DataError:
    return DataError(
        f"{one} and {other} hold different models, so nothing was renamed. Keep each run in its own folder"
    )
