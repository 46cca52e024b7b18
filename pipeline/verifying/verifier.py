"""Gives the same raw values to kferry and to an outside runtime."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import numpy as np
import polars as pl

from ...model import DataError, Model, UnsupportedModelError, UsageError, option, warn
from ...model.options import Form, takes, whole_number
from ...scorers import Binder, Bound, Locate, ModelArgument, resolve_model
from ...scorers.readers import ModelFile
from ...scorers.runtimes import Runtime, Runtimes, installed_version, open_database, raw_rows
from ...tables import Table, TableOptions, is_postgres_url, open_table
from ..options import ColumnOptions, ProgressOptions, ThreadOptions
from .judging import Judge, Verdict
from .results import SHOWN_DIFFERENCES, Answer, Difference, FileCheck, Verification
from .rows import generate_rows

GENERATED_ROWS = 1_000
_FEWEST_GENERATED_ROWS = 40
# Titus takes microseconds for each step and each coordinate of each center.
_OPERATIONS_TO_GENERATE = 2_000_000
_ROWS_PER_CALL = 2_000


def _database(mark: str, given: Any) -> str:
    if given not in ("duckdb", "sqlite") and not is_postgres_url(given):  # It is not quoted: it may hold a password.
        raise UsageError(f"{mark} must be duckdb, sqlite, or the URL of a server, such as postgresql://user@host/db")
    return given


@dataclass(frozen=True, eq=False)
class VerificationJob(ColumnOptions, TableOptions, ThreadOptions, ProgressOptions):
    models: Annotated[ModelArgument | Sequence[ModelArgument], Form("MODEL...", gather=list)]
    """PMML, PFA or ONNX files from any tool, or training folders.

    A Model, a training run or a scorer stands for the files that it would be saved as.
    """
    data: Annotated[Any, Form("DATA")] = field(default=None, repr=False)
    """A table to use beside the generated rows."""
    _: KW_ONLY
    dialect: Annotated[str | None, Form("duckdb|sqlite|URL", _database)] = field(default=None, repr=False)
    """Run the model's SQL instead of its files: in DuckDB, in SQLite, or on the server of a postgresql:// URL."""
    max_rows: Annotated[int, whole_number(0)] = 20_000
    """How many rows of the table to use, from its start. 0 uses all."""
    generated: Annotated[int | None, whole_number(0)] = None
    """About how many rows to generate. By default 1,000, and fewer for a very large model."""
    seed: Annotated[int, whole_number(0)] = 0
    """Decides which rows are generated."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [option(name) for name in ("columns", "table", "query") if getattr(self, name) is not None]
        if self.data is None and (self.generated == 0 or given):
            needy = option("generated", 0) if self.generated == 0 else given[0]
            raise UsageError(f"{needy} needs a table. Give one with {option('data')}")


@takes(VerificationJob)
def verify(job: VerificationJob) -> Verification:
    """Score rows with kferry and with each model file's outside runtime, and compare the results."""
    files, mixed_folders = _read_files(job.models, one_each=job.dialect is not None)
    binders = [Binder.of(file.model, job.columns) for file in files]
    expected = [name for binder in binders if not binder.positional for name in binder.wanted]
    table = None if job.data is None else open_table(job.data, job.as_in_training(files[0].model), expected)
    # Whatever can be refused is refused before the slow part.
    for file, binder in zip(files, binders, strict=True):
        if job.dialect is None:
            installed_version(file.format)
        if table:
            binder.sources(table.columns, table.name, table.vectors)

    checks: list[FileCheck] = []
    capped = False

    def advance() -> None:
        if job.progress:
            job.progress(sum(check.total.total() for check in checks), None)

    with table or nullcontext(), Runtimes() as runtimes:
        for file, binder in zip(files, binders, strict=True):
            runtime = runtimes.open(file) if job.dialect is None else _in_database(runtimes, file, job.dialect)
            comparison = _Comparison(runtime, job.threads, advance)
            checks.append(comparison.check)
            if table:
                capped = comparison.add_table(table, binder, job.max_rows)
            if job.generated != 0:
                comparison.add_generated(job.generated or _rows_to_generate(file.model), job.seed)
            if not comparison.check.compared:
                raise DataError(
                    f"{file.name} refuses every row tried, so nothing was compared. Give rows with {option('data')}"
                )
    return Verification(tuple(checks), tuple(mixed_folders), job.max_rows if capped else None)


def _in_database(runtimes: Runtimes, file: ModelFile, database: str) -> Runtime:
    try:
        return runtimes.enter_context(open_database(file.model, file.name, database))
    except UnsupportedModelError as error:
        raise error.within(f"{file.name} cannot be written as SQL") from None


def _read_files(models: ModelArgument | Sequence[ModelArgument], one_each: bool) -> tuple[list[ModelFile], list[str]]:
    """The files, and the folders whose files differ. With `one_each`, a folder gives only its first file."""
    files, mixed_folders = [], []
    for source in models if isinstance(models, Sequence) and not isinstance(models, str | bytes) else [models]:
        found = resolve_model(source).files()
        if len({file.model for file in found}) > 1:
            mixed_folders.append(str(source))
        files += found[:1] if one_each else found
    if not files:
        raise UsageError("no model was given. Name a model file or a training folder")
    return files, mixed_folders


def _rows_to_generate(model: Model) -> int:
    operations = len(model.steps) + model.centers.size
    return min(GENERATED_ROWS, max(_FEWEST_GENERATED_ROWS, _OPERATIONS_TO_GENERATE // operations))


class _Comparison:
    """Fills in the FileCheck of one file."""

    def __init__(self, runtime: Runtime, threads: int | None, advance: Callable[[], None]) -> None:
        self.runtime, self.model, self.advance = runtime, runtime.model, advance
        self.judge = judge = Judge(runtime, threads)
        self.check = FileCheck(
            runtime.file.name, self.model, runtime.name, runtime.version, judge.precision, judge.has_distances
        )

    def add_generated(self, count: int, seed: int) -> None:
        binder = Binder(self.model.inputs)
        for kind, rows in generate_rows(self.model, count, self.runtime.interface.feeds, seed).items():
            self._add(kind, rows, binder.bind(rows), lambda row, kind=kind: f"{kind} row {row + 1}")

    def add_table(self, table: Table, binder: Binder, max_rows: int) -> bool:
        """Returns whether rows were left over."""
        sources = binder.sources(table.columns, table.name, table.vectors)
        numbers = [
            source
            for source, name in zip(sources, self.model.input_names, strict=True)
            if name not in binder.categories
        ]
        used, capped, tidied = 0, False, Counter[str]()
        for batch in table.batches(sources, numbers, whole=False):
            frame = batch.frame.head(max_rows - used) if max_rows else batch.frame
            bound = binder.bind_columns([frame[name] for name in sources], batch.notation).check(batch.locate)
            self._add("data", raw_rows(self.model, bound.columns, bound.sources), bound, batch.locate)
            used += frame.height
            tidied.update(bound.tidied)
            if capped := frame.height < batch.frame.height:
                break
        if not used:
            raise DataError(f"{table.name} has no rows. Leave out {option('data')} to use generated rows alone")
        for name, count in tidied.items():
            warn(
                f"{table.name}: {count:,} values for {name!r} match a category, but not letter for letter. Both sides "
                "got the model's spelling. Sent as they are, another platform would take them for unseen categories"
            )
        return capped

    def _add(self, kind: str, rows: pl.DataFrame, bound: Bound, locate: Locate) -> None:
        check, values = self.check, bound.matrix()
        for start in range(0, rows.height, _ROWS_PER_CALL):
            part = slice(start, start + _ROWS_PER_CALL)
            scores = self.runtime.score(rows[part])
            verdicts, ours, true_distances = self.judge.judge(values[part], scores)
            check.tallies.setdefault(kind, Counter()).update(map(Verdict, verdicts.tolist()))
            check.scored_bad_rows += sum(
                scores.ids[row] is not None for row in np.flatnonzero(verdicts == Verdict.BAD_ROW)
            )
            differing = [row for row, verdict in enumerate(verdicts) if Verdict(verdict).differs]
            check.differences += [
                Difference(
                    place=locate(start + row),
                    values=rows.row(start + row, named=True),
                    verdict=Verdict(verdicts[row]),
                    ours=Answer(str(self.model.ids[ours.positions[row]]), float(ours.distances[row])),
                    theirs=Answer(scores.ids[row], float(scores.distances[row])),
                    true_distance=float(true_distances[row]),
                    error=scores.errors.get(row),
                )
                for row in differing[: SHOWN_DIFFERENCES - len(check.differences)]
            ]
            self.advance()
