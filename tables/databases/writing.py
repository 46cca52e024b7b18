"""Scored rows into a table of a database: what may be written where, whatever the kind of database."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl

from ...model import Alongside, DataError, OutputError, check_output, option, quoted, staged_file
from ..batch import Batch
from ..carried import readable
from ..formats import Database
from ..values import unnamed
from .reading import DatabasePart, Stamp

_TEXT = re.compile(r"text|varchar|character|bpchar|name$", re.IGNORECASE)
_EXACT_NUMBER = re.compile(r"(numeric|decimal)\(\d+,((?P<scale>\d+)|-\d+)\)|u?(tiny|small|big|huge)?int(eger)?")
_MOMENT = re.compile(r"date|timestamp(_m?s|\(\d\))?( with(out)? time zone)?")


class Encoded(NamedTuple):
    """A column as a database takes it."""

    values: pl.Series
    declared: str
    carrier: str
    """As in `Column`."""


class Stored(NamedTuple):
    """A column of the table that is already there."""

    name: str
    declared: str
    has_default: bool


@dataclass(frozen=True)
class Written:
    name: str
    declared: str
    carrier: str
    stored: str
    """Its type in the table. Where that is not the declared one, each value must be shown to survive."""

    def value(self, sql: str) -> str:
        return f"CAST(CAST({sql} AS {self.declared}) AS {self.stored})"

    def is_changed(self, sql: str) -> str:
        """A condition for PostgreSQL and DuckDB. Text has many spellings of one value, so it is judged by that."""
        before, after, stored = f"CAST({sql} AS {self.declared})", self.value(sql), self.stored.lower()

        def differs(common: str, value: str = after) -> str:
            sides = [f"CAST({each} AS {common})" for each in (before, value)]
            if common.lower() in ("json", "xml"):  # They have no equality.
                sides = [f"CAST({each} AS text)" for each in sides]
            return " IS DISTINCT FROM ".join(sides)

        def matches(pattern: str) -> str:
            return f"regexp_replace({before}, '{pattern}', '') <> {before}"

        if not _TEXT.match(self.declared) or _TEXT.match(stored):
            return differs(self.declared)
        if number := _EXACT_NUMBER.fullmatch(stored):  # A float is blind to the last digits of a long number.
            too_fine = matches(f"[.]{'[0-9]' * int(number['scale'] or 0)}0*[1-9][0-9]* *$")
            return f"{differs('float8')} OR {too_fine}"
        if stored in ("real", "float"):  # 18.7 comes back as it is, though not as the same float8.
            return f"{differs('float8')} AND {differs('float8', f'CAST({after} AS text)')}"
        if stored in ("double", "double precision"):
            return f"abs({after}) >= {2**53} AND {matches('^ *[-+]?[0-9]+ *$')}"
        return differs(
            "timestamptz" if _MOMENT.fullmatch(stored) else re.sub(r"^(time|interval)\(\d\)", r"\1", self.stored)
        )


class Target(Protocol):
    """A table to write. It changes when the block that opened it ends well, and not otherwise."""

    kind: Database
    name: str
    stored: Sequence[Stored] | None
    """None if there is no such table yet."""
    changes: set[Stamp]
    """The stored tables that would change."""

    def key(self, name: str) -> Hashable:
        """The same for two names of one column."""
        ...

    def encode(self, column: pl.Series) -> Encoded:
        """Safe on any thread."""
        ...

    def begin(self, columns: Sequence[Written], replace: bool) -> None: ...

    def add(self, frame: pl.DataFrame) -> None:
        """Its columns are named c0, c1 and so on."""
        ...


class DatabaseWriter:
    def __init__(self, target: Target, part: DatabasePart | None, overwrite: bool, append: bool) -> None:
        self._target, self._part, self._overwrite = target, part, overwrite
        self._types: list[str] | None = None
        self.check_is_no_input()
        if target.stored is not None and not (overwrite or append):
            raise OutputError(
                f"{target.name} already exists. Pass {option('overwrite', True)} to replace its rows, "
                f"or {option('append', True)} to add to them"
            )
        if part:
            part.gives_exact = part.source.kind is target.kind

    def check_is_no_input(self) -> None:
        reads = self._part.source.reads if self._part else ()
        if any(read.may_be(changed) for read in reads for changed in self._target.changes):
            raise OutputError(
                f"{self._target.name} is an input, and an input is never changed. Choose another {option('out_table')}"
            )

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        columns = {each.name: self._passed(each) for each in batch.whole()}
        columns |= {each.name: self._target.encode(each) for each in added}
        return partial(self._write, columns)

    def _passed(self, values: pl.Series) -> Encoded:
        if self._part and self._part.gives_exact:
            column = self._part.column(values.name)
            return Encoded(values, column.declared, column.carrier)
        try:
            return self._target.encode(values)
        except (pl.exceptions.InvalidOperationError, _TooFineError):
            raise cannot_hold(self._target.name, values.name, f"these {values.dtype} values") from None

    def _write(self, columns: Mapping[str, Encoded]) -> None:
        types = [each.declared for each in columns.values()]
        if self._types is None:
            self._types = types
            self._target.begin(self._matched(columns), self._overwrite)
        elif changed := [name for name, old, new in zip(columns, self._types, types, strict=True) if old != new]:
            raise DataError(f"column {changed[0]!r} has another type than in earlier rows. Write CSV instead")
        self._target.add(pl.DataFrame({f"c{at}": each.values for at, each in enumerate(columns.values())}))

    def _matched(self, columns: Mapping[str, Encoded]) -> list[Written]:
        target, names = self._target, dict[Hashable, str]()
        for name in columns:
            if (first := names.setdefault(target.key(name), name)) != name:
                raise OutputError(
                    f"{target.name}: {first!r} and {name!r} are one name to {target.kind.value}. "
                    f"Leave one out with {option('keep')}, or rename the added columns with {option('prefix')}"
                )
        stored = {target.key(each.name): each for each in target.stored or ()}
        if target.stored is not None:
            remedy = f"Change or drop the table, or choose the columns with {option('keep')}"
            if extra := [name for key, name in names.items() if key not in stored]:
                raise OutputError(f"{target.name} has no column {quoted(extra)}, which the scored rows have. {remedy}")
            if unfilled := [each.name for key, each in stored.items() if key not in names and not each.has_default]:
                raise OutputError(
                    f"{target.name} has the column {quoted(unfilled)}, which the scored rows lack. {remedy}"
                )
        return [
            Written(name, each.declared, each.carrier, stored.get(target.key(name), each).declared)
            for name, each in columns.items()
        ]


def cannot_hold(table: str, column: str, what: str) -> OutputError:
    return OutputError(
        f"{table}: column {column!r} cannot hold {what} unchanged. Name the other columns in {option('keep')}"
    )


def would_change(table: str, column: Written, why: str) -> OutputError:
    return OutputError(
        f"{table}: column {column.name!r} is {column.stored}, and cannot hold the new values unchanged: {why}. "
        f"Make it {column.declared}, or drop the table"
    )


def rows_held_back(table: str, what: str) -> OutputError:
    return OutputError(
        f"{table}: a trigger or rule kept rows from being {what}, so nothing was written. "
        f"Choose another {option('out_table')}"
    )


def not_a_table(name: str) -> OutputError:
    return OutputError(f"{name} is a view, or something else that stores no rows. Choose another {option('out_table')}")


def changed_meanwhile(name: str) -> OutputError:
    return OutputError(f"{name} was created, altered or dropped while the rows were being scored. Run again")


@contextmanager
def as_output_error(name: str | None = None) -> Iterator[None]:
    """A connection tells each failure as a DataError."""
    try:
        yield
    except DataError as error:
        raise OutputError(f"Cannot write {name or 'the output'}: {error.message}") from None


class _TooFineError(Exception):
    pass


def in_microseconds(column: pl.Series) -> pl.Series:
    """Times as PostgreSQL and DuckDB count them. Any other column is left as it is."""
    if column.dtype not in (pl.Datetime, pl.Duration, pl.Time):
        return column
    column = unnamed(readable(column))
    if getattr(column.dtype, "time_unit", "ns") == "ns" and (column.to_physical() % 1000 != 0).any():
        raise _TooFineError
    return column if column.dtype == pl.Time else column.dt.cast_time_unit("us")


@contextmanager
def database_file(path: Path, alongside: Alongside) -> Iterator[tuple[Path, Alongside]]:
    """The file to write, and what goes around its commit. A new one appears whole, as any other output does."""
    if path.exists() and path.stat().st_size:
        check_output(path, overwrite=True)
        yield path, alongside
    else:
        with staged_file(path, overwrite=path.exists(), alongside=alongside) as staged:
            new = staged.with_name(path.name)  # DuckDB takes no empty file.
            yield new, nullcontext
            new.replace(staged)
