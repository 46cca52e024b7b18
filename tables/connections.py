"""Connections to databases. An error from here never holds a password."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any
from urllib.parse import unquote

from ..model import DataError, MissingDependencyError, UsageError

_POSTGRES_URL = re.compile(r"postgres(ql)?://")
# Wider than what libpq takes for a password, so that one with a stray @ or / is covered too.
_PASSWORDS = re.compile(r"://[^:/]*:(.*)@|password=([^&]*)", re.DOTALL | re.IGNORECASE)
_WELL_FORMED = re.compile(r"\w+://([^@/?]*@)?[^@]*")
_HOST = r"(\[[^]/?]+\]|[^]\[:,/?]*)(:[0-9]*)?"
_PLAIN_PARTS = re.compile(rf"\w+://([^@]*@)?{_HOST}(,{_HOST})*(/[^?]*)?(\?(\w+=[^&=]*(&|\Z))*)?")


def is_postgres_url(text: object) -> bool:
    return isinstance(text, str) and bool(_POSTGRES_URL.match(text))


def database_driver(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"{error.name or module} is not installed. Run `pip install '.[databases]'` in kferry's folder"
        ) from None


@contextmanager
def open_postgres(url: str) -> Iterator[Any]:
    """An ADBC connection in a transaction, which is rolled back unless it is committed."""
    if not _WELL_FORMED.fullmatch(url):  # libpq would take a part of the password for a host, and quote it.
        raise UsageError("the PostgreSQL URL has a stray @, / or ?. In a password, write them as %40, %2F and %3F")
    if not _PLAIN_PARTS.fullmatch(url) or re.search(r"\s|%(?![0-9A-Fa-f]{2})|%00", url):
        raise UsageError(
            "the PostgreSQL URL is not of the form postgresql://user:password@host:5432/database?name=value. "
            "Within a part, write a space, %, & and = as %20, %25, %26 and %3D"
        )
    database_driver("pyarrow")
    driver = database_driver("adbc_driver_postgresql.dbapi")
    try:
        with closing(driver.connect(url)) as connection:
            yield connection
    except driver.Error as error:
        raise DataError(f"PostgreSQL: {_without_passwords(' '.join(str(error).split()), url)}") from None


@contextmanager
def open_duckdb() -> Iterator[Any]:
    """An empty database in memory, which fetches no extension."""
    database_driver("pyarrow")
    driver = database_driver("duckdb")
    try:
        with driver.connect(config={"autoinstall_known_extensions": False}) as connection:
            yield connection
    except driver.Error as error:
        raise DataError(f"DuckDB: {str(error).splitlines()[0]}") from None


@contextmanager
def open_sqlite() -> Iterator[Any]:
    """An empty database in memory."""
    import sqlite3

    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            yield connection
    except sqlite3.Error as error:
        raise DataError(f"SQLite {sqlite3.sqlite_version}: {error}") from None


def _without_passwords(message: str, url: str) -> str:
    given = {each for found in _PASSWORDS.findall(url) for each in found if each}
    spellings = {" ".join(form.split()) for each in given for form in (each, unquote(each), *each.split("&"))}
    # After a stray &, the rest of a password is taken for the name of a setting, which libpq then quotes.
    spellings |= {f'"{name}"' for name in re.findall(r"&(\w+)=", url.partition("password=")[2])}
    for password in sorted(filter(None, spellings), key=len, reverse=True):
        message = message.replace(password, "***")
    return message
