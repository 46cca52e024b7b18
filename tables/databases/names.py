"""The names of tables and columns, which reach SQL only in quotes."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from ...model import DataError, UsageError, option, quoted

_PART = r'"(?:[^"]|"")+"|[^."][^.]*'


def quote(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def name_parts(name: str) -> list[str]:
    """A table, or a schema and a table. A part that holds a dot goes in double quotes."""
    found = re.fullmatch(rf"({_PART})(?:\.({_PART}))?", name)
    parts = filter(None, found.groups()) if found else ()
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts] or [name]


def folded(name: str) -> bytes:
    """DuckDB and SQLite ignore the case of ASCII letters, and of no others."""
    return name.encode().lower()


def subquery(query: str) -> str:
    """On lines of its own, since it may end in a comment."""
    return "(\n" + re.sub(r";[\s;]*(--[^\n']*\s*)*\Z", "", query) + "\n)"


def table_title(database: str, table: str | None) -> str:
    return f"{database}, the query" if table is None else f"{database}, table {table!r}"


def only_table(database: str, tables: Sequence[str]) -> str:
    if len(tables) != 1:
        raise no_table_named(database, tables)
    return tables[0]


def no_table_named(database: str, tables: Sequence[str]) -> UsageError:
    return UsageError(
        f"{database} has {f'the tables {quoted(tables)}' if tables else 'no tables'}. "
        f"Say what to read with {option('table')} or {option('query')}"
    )


def absent_table(database: str, name: str, tables: Sequence[str]) -> DataError:
    by_key = {each.lower(): each for each in tables}
    near = get_close_matches(name.lower()[:100], by_key, n=1)
    hint = f"Did you mean {by_key[near[0]]!r}?" if near else f"It has {quoted(tables) or 'none'}"
    return DataError(f"{database} has no table {name!r}. {hint}")
