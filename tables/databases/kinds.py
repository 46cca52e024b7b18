"""Opens a table in any kind of database."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager

from ...model import Alongside, UsageError, option
from ..formats import Database
from ..options import OutTableOptions, TableOptions
from ..table import Table
from .duckdb import DuckDbSource, duckdb_target
from .postgres import PostgresSource, postgres_target
from .reading import DatabasePart, Source
from .sqlite import SqliteSource, sqlite_target
from .writing import DatabaseWriter, Target

_KINDS: dict[
    Database,
    tuple[Callable[[str, TableOptions], Source], Callable[[str, str, Alongside], AbstractContextManager[Target]]],
] = {
    Database.POSTGRES: (PostgresSource, postgres_target),
    Database.DUCKDB: (DuckDbSource, duckdb_target),
    Database.SQLITE: (SqliteSource, sqlite_target),
}


def database_part(kind: Database, location: str, options: TableOptions, expected: Collection[str]) -> DatabasePart:
    for name in ("sheet", "header"):
        if getattr(options, name) is not None:
            raise UsageError(f"{option(name)} does not apply to a table in {kind.value}")
    return DatabasePart(_KINDS[kind][0](location, options), expected)


@contextmanager
def database_writer(
    kind: Database, location: str, table: Table, into: OutTableOptions, overwrite: bool, alongside: Alongside
) -> Iterator[DatabaseWriter]:
    """The rows appear, in one transaction, only if the block ends well."""
    if into.out_table is None:
        raise UsageError(f"{option('out')} is a {kind.value} database. Name its table with {option('out_table')}")
    part = table.parts[0] if isinstance(table.parts[0], DatabasePart) else None
    with _KINDS[kind][1](location, into.out_table, alongside) as target:
        writer = DatabaseWriter(target, part, overwrite, into.append)
        yield writer
        writer.check_is_no_input()  # A function in a query shows what it reads only by running.
