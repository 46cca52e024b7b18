"""The result of training, and the folder that it is saved as."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from ...exporters import serialize
from ...model import FOLDER_FORMATS, Model, stage, staged_files, user_path
from ...reporting import REPORT_FILE, SUMMARY_FILE, Summary, render_report
from ...scorers import Scorer

FILES = (*(format.file_name for format in FOLDER_FORMATS), SUMMARY_FILE, REPORT_FILE)


@dataclass(frozen=True, eq=False, repr=False)
class TrainingRun:
    model: Model
    summary: Summary
    labels: NDArray[Any] | None
    """The cluster id of each row, as scoring gives it. None if the rows were streamed or on Spark."""
    no_report: bool = False
    sources: Sequence[Path] = ()
    """The files that training read, which `save` never replaces."""

    @property
    def centers(self) -> pl.DataFrame:
        """A row for each of `model.ids`, and a column for each column: its center, or its commonest category.

        A vector is one column of arrays.
        """
        assert self.summary.centers is not None
        return pl.DataFrame(
            pl.Series(name, each.tolist(), pl.String)
            if each.dtype == object
            else pl.Series(name, each, nan_to_null=True)
            for name, each in self.summary.centers.items()
        )

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.model)

    def predict(self, rows: Any, **options: Any) -> NDArray[Any]:
        """Each row's cluster id, as `Scorer.predict` gives it."""
        return self._scorer.predict(rows, **options)

    def score(self, rows: Any, **options: Any) -> Any:
        """The table with `cluster`, `distance` and `flags`, as `Scorer.score` gives it."""
        return self._scorer.score(rows, **options)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False, *, no_report: bool = False) -> None:
        """Write the three model files, the summary and the report, all or none.

        With `no_report`, the report of an earlier run is removed, since it describes another model.
        """
        stage("Writing the model and the report")
        with staged_files(user_path(folder), FILES, overwrite=overwrite, inputs=self.sources) as scratch:
            for format in FOLDER_FORMATS:
                (scratch / format.file_name).write_bytes(serialize(self.model, format.name))
            (scratch / SUMMARY_FILE).write_bytes(self.summary.to_json().encode())
            if not (no_report or self.no_report):
                (scratch / REPORT_FILE).write_bytes(render_report(self.summary, self.model).encode())

    def __repr__(self) -> str:
        return f"<TrainingRun of {self.model!r} on {self.summary.rows:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()
