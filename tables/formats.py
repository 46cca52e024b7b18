"""The table formats, and how a file's name or first bytes tell them."""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath

from ..model import DataError, UsageError, is_s3, option, user_location, user_path


class TableFormat(Enum):
    CSV = "CSV"
    TSV = "TSV"
    JSON_LINES = "JSON Lines"
    PARQUET = "Parquet"
    ARROW = "Arrow IPC"
    EXCEL = "Excel"
    NUMPY = "NumPy"


class Database(Enum):
    POSTGRES = "PostgreSQL"
    DUCKDB = "DuckDB"
    SQLITE = "SQLite"


TEXT_FORMATS = {TableFormat.CSV, TableFormat.TSV, TableFormat.JSON_LINES}
EXTENSIONS = {
    ".csv": TableFormat.CSV,
    ".txt": TableFormat.CSV,
    ".tsv": TableFormat.TSV,
    ".tab": TableFormat.TSV,
    ".jsonl": TableFormat.JSON_LINES,
    ".ndjson": TableFormat.JSON_LINES,
    ".parquet": TableFormat.PARQUET,
    ".pq": TableFormat.PARQUET,
    ".arrow": TableFormat.ARROW,
    ".ipc": TableFormat.ARROW,
    ".feather": TableFormat.ARROW,
    ".xlsx": TableFormat.EXCEL,
}
GZIP_START = b"\x1f\x8b"
ARROW_STREAM_START = b"\xff\xff\xff\xff"
_STARTS = {
    b"PAR1\x15": TableFormat.PARQUET,
    b"\x93NUMPY": TableFormat.NUMPY,
    b"ARROW1\0": TableFormat.ARROW,
    ARROW_STREAM_START: TableFormat.ARROW,
    b"PK\x03\x04": TableFormat.EXCEL,
    b"\xd0\xcf\x11\xe0": TableFormat.EXCEL,
    b'{"': TableFormat.JSON_LINES,
    b'{ "': TableFormat.JSON_LINES,
}
_OTHER_KINDS = {
    rb"(?i)(\s|%[^\r\n]*+)*+@relation\s": "an ARFF file",
    rb"(?i)\s*<(\?xml|!doctype|html|table)[\s>]": "an XML or HTML file",
    rb"%PDF-": "a PDF file",
    rb"SQLite format 3\0": "an SQLite database in a folder, a pipe or gzip",
}
_DATABASE_EXTENSIONS = {
    ".duckdb": Database.DUCKDB,
    ".ddb": Database.DUCKDB,
    ".sqlite": Database.SQLITE,
    ".sqlite3": Database.SQLITE,
    ".db": Database.SQLITE,
}
_CONNECTION = (
    r"(?is)^\W*(jdbc:)?postgres(ql)?(\+\w+)?(:|//)|password\s*=|^(?![a-z][a-z0-9+.-]+://)(.*//)?[^/\\:]{2,}:[^\\]*@"
)
"""What was meant for the address of a server, though it is no URL that kferry takes."""


def is_gzip_name(name: str) -> bool:
    return name.lower().endswith(".gz")


def format_by_name(name: str) -> TableFormat | None:
    return EXTENSIONS.get(PurePath(name.lower().removesuffix(".gz")).suffix)


def format_by_content(start: bytes) -> TableFormat | None:
    start = start.removeprefix(BOM_UTF8)
    return next((format for mark, format in _STARTS.items() if start.startswith(mark)), None)


def database_at(location: str, is_output: bool = False) -> Database | None:
    """By a URL's scheme or a file's first bytes. A file that is yet to be written goes by its extension."""
    if location.startswith(("postgresql://", "postgres://")):
        return Database.POSTGRES
    if re.search(_CONNECTION, location) and not os.path.exists(user_location(location)):  # noqa: PTH110
        raise UsageError(  # It is not quoted, since it may hold a password.
            "a PostgreSQL server is named by a URL, such as postgresql://user@host:5432/database. "
            "kferry reads no other form of address, and no other kind of server"
        )
    if is_s3(location):  # An input shows its kind when it is fetched.
        if is_output and (kind := _DATABASE_EXTENSIONS.get(user_path(location).suffix.lower())):
            raise database_on_s3(user_path(location), kind)
        return None
    path, start = Path(user_location(location)), b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(16)
    return _DATABASE_EXTENSIONS.get(path.suffix.lower()) if is_output and not start else database_by_content(start)


def database_by_content(start: bytes) -> Database | None:
    if start.startswith(b"SQLite format 3\0"):
        return Database.SQLITE
    return Database.DUCKDB if start[8:12] == b"DUCK" and 0 in start[12:16] else None


def database_on_s3(path: Path, kind: Database) -> UsageError:
    return UsageError(
        f"{path} names a {kind.value} database, which kferry uses only on a disk. "
        "Use a local file and copy it yourself, or keep the table on S3 as Parquet or Delta"
    )


def check_is_delimited(start: bytes, name: str) -> None:
    """Refuse a file of an unknown kind, which would otherwise be taken for delimited text."""
    remedy = "Save its table as CSV or Parquet"
    for mark, kind in _OTHER_KINDS.items():
        if re.match(mark, start):
            raise DataError(f"{name} is {kind}, which kferry does not read. {remedy}")
    if re.match(rb"[^\r\n]*\0", start) or (
        0 in start[:1024] and "\ufffd" in start[:1024].decode(errors="replace")[:-1]
    ):
        raise DataError(
            f"{name} is neither UTF-8 text nor in a format that kferry reads. {remedy}, "
            f"or if it is UTF-16 text, pass {option('encoding', 'utf-16')}"
        )
