"""How the user wants a table to be read and written."""

import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from ..model import ColumnBaseline, Model, NumberInput, UsageError, option
from ..model.options import LIST, PYTHON_ONLY, Form, Options
from .names import name_key

MISSING_IN_TEXT_FILES = ("NA",)
"""A gap in any column of a text file, unless the user gives other spellings. A typed table has nulls of its own."""

WHITESPACE = "whitespace"

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _encoding(mark: str, given: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), given or "utf-8")
    except (LookupError, TypeError):
        raise UsageError(f"{mark} names no text encoding: {given!r}. Try cp1252 or utf-16") from None
    return given


def _delimiter(mark: str, given: Any) -> str:
    if str(given).lower() == WHITESPACE:
        return WHITESPACE
    delimiter = _DELIMITER_NAMES.get(str(given).lower(), str(given))
    if len(delimiter.encode(errors="replace")) != 1 or delimiter in '"\r\n':
        raise UsageError(f"{mark} must be one character, such as ';', or 'tab' or 'whitespace', not {given!r}")
    return delimiter


def _header(mark: str, given: Any) -> int | str:
    text = str(given).lower()
    if not re.fullmatch("none|[1-9][0-9]{0,8}", text):
        raise UsageError(f"{mark} must be the number of a line, counted from 1, or 'none', not {given!r}")
    return text if text == "none" else int(text)


def _sql_text(mark: str, given: Any) -> str:
    if not isinstance(given, str) or not given.strip() or re.search("[\0\ud800-\udfff]", given):
        raise UsageError(f"{mark} takes text that is not empty, and is valid Unicode with no NUL")
    return given


@dataclass(frozen=True, kw_only=True)
class OutTableOptions(Options):
    out_table: Annotated[str | None, Form("NAME", _sql_text)] = None
    """The table to write, if `out` is a database."""
    append: bool = False
    """Add the rows to that table, or to a Delta table, if it exists."""

    def check_for_files(self, is_delta: bool) -> None:
        """For an output that is no database."""
        kinds = "a postgresql:// URL, or a .duckdb or .sqlite file"
        if self.out_table is not None:
            raise UsageError(f"{option('out_table')} needs a database as {option('out')}: {kinds}")
        if self.append and not is_delta:
            raise UsageError(
                f"{option('append', True)} needs a database as {option('out')}: {kinds}. A Delta table will do too"
            )


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    encoding: Annotated[str | None, Form("NAME", _encoding)] = None
    """The encoding of a text table, if not UTF-8. It is never guessed."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the file leaves a doubt."""
    delimiter: Annotated[str | None, Form("CHAR", _delimiter)] = None
    """The field separator, or whitespace for runs of spaces and tabs. By default the header shows it."""
    header: Annotated[int | str | None, Form("LINE|none", _header)] = None
    """The line that holds the column names, from 1. With none, the columns are column_1, column_2 and so on.

    Pass the text "none" for that. `None` lets kferry find the header.
    """
    totals: Literal["check", "keep"] = "check"
    """Whether to refuse rows that hold the totals of other rows, or to keep them as data."""
    sheet: Annotated[str | int | None, Form("NAME")] = None
    """The sheet of an Excel workbook: its name, or its position from 1."""
    missing: Annotated[Sequence[str] | None, LIST] = None
    """The spellings of a gap in any column. By default those of training, or NA in text files."""
    table: Annotated[str | None, Form("NAME", _sql_text)] = None
    """The table or view to read from a database, as NAME or SCHEMA.NAME. A file with one table needs none."""
    query: Annotated[str | None, Form("SQL", _sql_text)] = None
    """A SELECT whose rows to read from a database."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.table is not None and self.query is not None:
            raise UsageError(f"{option('table')} and {option('query')} do not go together. Choose one")

    def check_no_database(self, name: str) -> None:
        if self.table is not None or self.query is not None:
            given = option("query" if self.table is None else "table")
            raise UsageError(f"{given} is for a PostgreSQL URL or a DuckDB or SQLite file, and {name} is none of those")

    @property
    def codec(self) -> str:
        return self.encoding or "utf-8"

    @classmethod
    def of(cls, job: Options, **changes: Any) -> Self:
        """Options that know a model are already apart from their job, and must not forget the model."""
        if isinstance(job, cls) and type(job) is TrainedOptions:
            return replace(job, **changes)
        return super().of(job, **changes)

    def as_in_training(self, model: Model) -> "TrainedOptions":
        """With what training settled about gaps and numbers. Options that were given overrule it."""
        settings, baselines = (model.training.settings, model.training.baselines) if model.training else ({}, {})
        missing, mark = settings.get("missing"), settings.get("decimal")
        return TrainedOptions.of(
            self,
            missing=missing if self.missing is None and isinstance(missing, list | tuple) else self.missing,
            trained_decimal=mark if mark in (".", ",") else None,
            lone_vector=model.lone_vector,
            inputs=tuple(
                TrainedInput(each.name, isinstance(each, NumberInput), baselines.get(each.name))
                for each in model.inputs
            ),
        )

    def gaps(self, is_text: bool) -> tuple[str, ...]:
        return tuple(self.missing) if self.missing is not None else MISSING_IN_TEXT_FILES if is_text else ()


@dataclass(frozen=True)
class TrainedInput:
    name: str
    is_number: bool
    baseline: ColumnBaseline | None


@dataclass(frozen=True, kw_only=True)
class TrainedOptions(TableOptions):
    """For a table that a model will read. No user sets the further fields."""

    trained_decimal: Literal[".", ","] | None = None
    inputs: Annotated[Sequence[TrainedInput], PYTHON_ONLY] = ()
    lone_vector: Annotated[str | None, PYTHON_ONLY] = None
    """The model's name for the column of a NumPy file."""

    def number_columns(self, columns: Sequence[str], expected: Collection[str]) -> dict[str, ColumnBaseline | None]:
        """Those of `columns` that the model reads as numbers. `expected` is in the order of its inputs, or empty."""
        names = [each.name for each in self.inputs]
        wanted = expected or (names if set(names) <= set(columns) else columns)
        spelled = {name_key(name): name for name in columns} | {name: name for name in columns}
        return {
            column: each.baseline
            for name, each in zip(wanted, self.inputs, strict=False)
            if each.is_number and (column := spelled.get(name) or spelled.get(name_key(name)))
        }
