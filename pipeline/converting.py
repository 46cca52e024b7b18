"""Writes a model file again, in any format."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from ..exporters import SqlOptions, serialize
from ..model import (
    Model,
    NumberInput,
    UnsupportedModelError,
    check_output,
    format_for,
    option,
    quoted,
    staged_file,
    user_path,
)
from ..model.options import LIST, Form, takes
from ..scorers import ModelArgument, resolve_model
from ..tables import MISSING_NUMBERS
from .labeling import CLUSTER_NAMES, Names, OnnxInput, layout_for, with_input_names, with_names
from .options import OutputOptions


@dataclass(frozen=True, eq=False)
class ConversionJob(SqlOptions, OutputOptions):
    model: Annotated[ModelArgument, Form("MODEL")]
    """A PMML, PFA or ONNX file from any tool, or a training folder.

    It may also be a file's bytes, a Model, a training run or a scorer.
    """
    out: Annotated[str | os.PathLike[str], Form("FILE")]
    """The new file. Its extension picks the format: .pmml, .pfa, .onnx or .sql."""
    _: KW_ONLY
    names: Annotated[Names | None, CLUSTER_NAMES] = None
    """A name for each cluster, in the order of the ids.

    It may also be a mapping from id to name.
    """
    columns: Annotated[Sequence[str] | None, LIST] = None
    """A name for each input, in the model's order, if the inputs have none."""
    onnx_input: OnnxInput | None = None
    """One ONNX input for each column, or one [N, d] matrix. By default, what the model has now."""


@takes(ConversionJob)
def convert(job: ConversionJob) -> Model:
    """Write a model in another format, keeping its cluster ids and names. Returns the model that was written."""
    out = user_path(job.out)
    format = format_for(out)
    job.check_for(format)
    given = resolve_model(job.model)
    check_output(out, overwrite=job.overwrite, inputs=given.paths)

    converted = given.model
    if job.columns is not None:
        converted = with_input_names(converted, job.columns)
    if job.names is not None:
        converted = with_names(converted, job.names)
    if job.onnx_input is not None:
        layout = layout_for(job.onnx_input, converted.inputs, converted.layout == "positional")
        converted = replace(converted, layout=layout)
    try:
        if format != "pmml":
            _refuse_missing_words(converted)
        content = serialize(converted, format, dialect=job.dialect, table=job.table, prefix=job.prefix)
    except UnsupportedModelError as error:
        source = given.file.name if given.file else "the model"
        raise error.within(f"{source} cannot be written as {format.upper()}") from None
    with staged_file(out, overwrite=job.overwrite, inputs=given.paths) as scratch:
        scratch.write_bytes(content)
    return converted


def _refuse_missing_words(model: Model) -> None:
    """A number input of PFA, ONNX or SQL takes no text. The usual spellings of a gap need no declaring."""
    for column in model.inputs:
        declared = column.rules.missing_words if isinstance(column, NumberInput) else ()
        if words := [word for word in declared if word.lower() not in MISSING_NUMBERS]:
            raise UnsupportedModelError(
                f"the number column {column.name!r} takes {quoted(words)} for a gap, which only PMML can state. "
                f"Write PMML, or take that rule out of the model and score with {option('missing', words[0])}"
            )
