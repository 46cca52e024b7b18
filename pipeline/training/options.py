"""All that `train` takes."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

from ...clustering import CLUSTER_COUNT, SearchOptions
from ...model import UsageError, option
from ...model.options import COLUMN, TEXT, Form
from ...reporting import ReportOptions
from ...scorers import ModelArgument
from ...tables import TableOptions
from ..labeling import CLUSTER_NAMES, Names, OnnxInput
from ..options import MemoryOptions, OutputOptions
from ..preparation import PreparationOptions


@dataclass(frozen=True, eq=False)
class TrainingJob(PreparationOptions, SearchOptions, ReportOptions, OutputOptions, TableOptions, MemoryOptions):
    data: Annotated[Any, Form("DATA")] = field(repr=False)
    """A table: a file, a folder, a glob, or - for standard input.

    It may also be a pandas, Polars, Arrow or Spark table, or a 2-D array.
    """
    k: Annotated[int | str | range | None, CLUSTER_COUNT] = None
    """The clusters: a number, a range such as 2..12, or auto. By default 3, or as many as the older model has."""
    _: KW_ONLY
    out: Annotated[str | os.PathLike[str] | None, Form("DIR", needed_in_shell=True)] = None
    """The folder for the models, summary and report. It is checked before the work starts."""
    match: Annotated[ModelArgument | None, Form("OLD_MODEL")] = None
    """Give each cluster the id and name of its counterpart in this older model. Its columns, preparation and
    settings are used again, unless you give others.
    """
    start_from: Annotated[ModelArgument | None, Form("OLD_MODEL")] = None
    """Like `match`, and also start from the older model's centers."""
    order_by: Annotated[str | None, COLUMN] = None
    """Number the clusters by this column's mean, lowest first. By default the largest cluster comes first."""
    names: Annotated[Names | None, CLUSTER_NAMES] = None
    """A name for each cluster, in the order of the ids.

    It may also be a mapping from id to name.
    """
    notes: Annotated[str, TEXT] = ""
    """Text that is kept in every output."""
    onnx_input: OnnxInput = "columns"
    """One ONNX input for each column, or one [N, d] matrix for a numeric table."""
    no_report: bool = False
    """Write no report.html."""

    def __post_init__(self) -> None:
        super().__post_init__()
        names = self.names.values() if isinstance(self.names, Mapping) else self.names or ()
        for keyword, text in {"notes": self.notes, "names": "".join(names)}.items():
            if any("\ud800" <= character <= "\udfff" for character in text):
                raise UsageError(f"{option(keyword)} is not valid Unicode text")
        if self.order_by is not None and (self.match is not None or self.start_from is not None):
            raise UsageError(
                f"{option('order_by')} numbers the clusters anew, so it cannot go with an older model's ids"
            )
        if isinstance(self.k, range | str) and (self.names is not None or self.start_from is not None):
            raise UsageError(
                f"{option('names')} and {option('start_from')} need one number for {option('k')}, not a range"
            )
