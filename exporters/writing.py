"""From a Model to the bytes of a file, in any format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from ..model import (
    FOLDER_FORMATS,
    WRITTEN_FORMATS,
    ColumnBaseline,
    Feature,
    Input,
    InvalidModelError,
    Model,
    TextInput,
    TrainingRecord,
    UnsupportedModelError,
    UsageError,
    format_for,
    model_of,
    option,
    staged_file,
    user_path,
)
from ..model.limits import MAX_EXPRESSION_NODES, MAX_FILE_BYTES, check_centers, check_limit
from ..model.options import TEXT, Form, Options
from .reading_cost import expanded_nodes
from .sql import DIALECTS

_LONG_NUMBER = -1.2345678901234568e-05
_NUMBER_BYTES = len(f"{_LONG_NUMBER!r}, ")
_SURELY_SMALL = 100_000
"""A model whose nodes and clusters add up to no more than this is far from every limit but that on bytes."""
_MARKUP_BYTES = 200
"""What any format takes at most for a node or a cluster, apart from users' text and the centers."""


def _dialect(mark: str, given: Any) -> str:
    if not isinstance(given, str) or given not in DIALECTS:  # It is not quoted, since it may be a URL with a password.
        raise UsageError(f"{mark} must be one of {', '.join(DIALECTS)}")
    return given


@dataclass(frozen=True, kw_only=True, eq=False)
class SqlOptions(Options):
    dialect: Annotated[str | None, Form("NAME", _dialect)] = None
    """For SQL, the engine that will run it: duckdb, postgres, sqlite, spark or mariadb."""
    table: Annotated[str | None, Form("NAME", TEXT.parse)] = None
    """For SQL, the table or view that it reads, such as customers or sales.customers."""
    prefix: Annotated[str | None, TEXT] = None
    """For SQL, put this before the name of each added column."""

    def check_for(self, format: str) -> None:
        if format == "sql" and (self.dialect is None or self.table is None):
            raise UsageError(
                f"SQL needs {option('dialect')}, which is one of {', '.join(DIALECTS)}, "
                f"and {option('table')} for the table that it reads"
            )
        for name in ("dialect", "table", "prefix"):
            if format != "sql" and getattr(self, name) is not None:
                raise UsageError(f"{option(name)} is only for SQL. End the name of the new file with .sql")


def export(
    model: Model,
    path: str | os.PathLike[str],
    overwrite: bool = False,
    *,
    dialect: str | None = None,
    table: str | None = None,
    prefix: str | None = None,
) -> None:
    """Write `model` in the format that the extension of `path` names: .pmml, .pfa, .onnx or .sql.

    SQL needs a `dialect` and the `table` that it reads. A `prefix` goes before the name of each column that it adds.
    """
    path = user_path(path)
    content = serialize(model, format_for(path), dialect=dialect, table=table, prefix=prefix)
    with staged_file(path, overwrite=overwrite) as scratch:
        scratch.write_bytes(content)


def serialize(
    model: Model, format: str, *, dialect: str | None = None, table: str | None = None, prefix: str | None = None
) -> bytes:
    """The content of a model file. The same model always gives the same bytes.

    A model is refused if the format cannot hold it, or if the file would be past a limit of kferry's reader.
    """
    SqlOptions(dialect=dialect, table=table, prefix=prefix).check_for(format)
    match format:
        case "sql":
            from .sql import to_sql

            with _refusing("a file in SQL"):
                return to_sql(model_of(model), str(dialect), str(table), prefix or "")
        case "pmml":
            from .pmml import to_pmml as write
        case "pfa":
            from .pfa import to_pfa as write
        case "onnx":
            from .onnx import to_onnx as write
        case _:
            raise UsageError(f"unknown format {format!r}. Choose from {', '.join(WRITTEN_FORMATS)}")
    model = model_of(model)
    with _refusing(f"a file in {format.upper()}"):
        check_centers(model.k, model.centers.size)
        check_limit(expanded_nodes(model), MAX_EXPRESSION_NODES, "expression nodes and lookup entries")
        for text in (*_input_texts(model), *map(str, model.ids), *(model.names or ())):
            text.encode()
        content = write(model)
        check_limit(len(content), MAX_FILE_BYTES, "bytes")
    return content


def check_writable(inputs: Sequence[Input], features: Sequence[Feature], k: int) -> None:
    """Refuse, before its fit, a model of up to `k` clusters that could not be saved in a training folder.

    Most models are cleared by their counts. One that is near a limit is written on trial, with the longest numbers.
    """
    from .pmml import check_input_text

    for column in inputs:
        check_input_text(column)  # XML holds fewer characters than the other formats.
    center_bytes = k * len(features) * _NUMBER_BYTES
    with _refusing("a file"):
        check_centers(k, k * len(features))
        check_limit(center_bytes, MAX_FILE_BYTES, "bytes")

    model = Model(inputs, features, np.zeros((1, len(features))))
    parts, text = expanded_nodes(model) + k, sum(map(len, _input_texts(model)))
    # Text is written several times over, and an escaped character takes up to 12 bytes.
    if parts + text // 10 > _SURELY_SMALL or center_bytes + _MARKUP_BYTES * parts + 100 * text > MAX_FILE_BYTES:
        trial = replace(model, centers=np.full((k, len(features)), _LONG_NUMBER), ids=(), training=_record(model, k))
        for format in FOLDER_FORMATS:
            serialize(trial, format.name)


def _record(model: Model, k: int) -> TrainingRecord:
    """A stand-in that takes as much room as the real one."""
    long, rows = _LONG_NUMBER, 10**12

    def baseline(column: Input) -> ColumnBaseline:
        shares = dict.fromkeys(column.categories, long) if isinstance(column, TextInput) else {}
        return ColumnBaseline(long, long, long, shares, long)

    baselines = {column.name: baseline(column) for column in model.inputs}
    settings = {"columns": model.input_names}
    return TrainingRecord(rows, settings, "", True, long, long, (), (rows,) * k, (long,) * k, baselines)


def _input_texts(model: Model) -> Iterator[str]:
    for column in model.inputs:
        yield column.name
        if isinstance(column, TextInput):
            yield from column.vocabulary


@contextmanager
def _refusing(file: str) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise UnsupportedModelError(f"a model file is UTF-8, which cannot hold {error.object[:60]!r}") from None
    except InvalidModelError as error:
        raise UnsupportedModelError(
            f"the model is too large for {file} that kferry can read back: {error.message}. "
            "Use fewer columns, categories or clusters"
        ) from None
