"""Delta tables, read through their log by delta-rs, at the version that was current when they were opened."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from ..model import DataError, KferryError, UsageError, is_s3, missing_lake, option
from .batch import pick
from .folders import real_path
from .lakes import DELTA_LOG, is_folder
from .options import TableOptions
from .part import Piece, Request
from .table import Table
from .typed import TypedPart
from .vectors import vector_columns

IN_ORDER = {"datafusion.execution.target_partitions": "1"}
"""With more, rows would come in the order in which threads finish."""

_BATCH_ROWS = 2**18
_BATCH_BYTES = 2**24
_READ_ROWS = {"datafusion.execution.batch_size": "2048"}
"""Few, since each may hold a long vector."""
_PATIENCE = {"connect_timeout": "3s", "max_retries": "3", "retry_timeout": "30s"}
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class DeltaFolder:
    """Where a table is or will be, in the terms of delta-rs."""

    def __init__(self, path: Path) -> None:
        if absent := [name for name in ("deltalake", "pyarrow") if find_spec(name) is None]:
            raise missing_lake(f"The Delta table {path}", " and ".join(absent))
        self.path, self._settings = path, dict[str, str]()
        self.uri = "s3://" + quote("/".join(path.parts[1:])) if is_s3(path) else real_path(path).as_uri()
        if re.search(r"[][|^]", str(real_path(path))):
            raise UsageError(f"The Delta library cannot use {real_path(path)}, since a name in it has [, ], | or ^")

    def has_log(self) -> bool:
        return is_folder(self.path / DELTA_LOG)

    def settings(self) -> dict[str, str]:
        """With the keys of the moment, since those of a role expire."""
        if is_s3(self.path):
            from ..model import S3Path

            self._settings = S3Path(self.path).client_settings() | _PATIENCE
        return dict(self._settings)

    def open(self, version: int | None = None) -> Any:
        from deltalake import DeltaTable

        return DeltaTable(self.uri, version, self.settings())

    @contextmanager
    def errors(self, kind: type[KferryError], action: str) -> Iterator[None]:
        """The library's errors have no common class, and may quote a server's answer, with a key, or the rows."""
        try:
            yield
        except (KferryError, MemoryError):
            raise
        except Exception as error:
            reason = re.sub(r"\x1b\[[0-9;]*m|↳|(Backtrace|Preview of invalid data):.*", "", str(error), flags=re.DOTALL)
            reason = re.sub(r"(?:<\?xml|<Error>).*?(?:<Code>(\w+)</Code>.*|$)", r"\1", " ".join(reason.split()))
            reason = re.sub(r"(?<=://)[^/\s]*@", "", reason)
            for secret in filter(None, map(self._settings.get, _SECRETS)):
                reason = reason.replace(secret, "...")
            reason = re.sub(r"(C Data interface|External|Generic( \w+)?|Parquet|Object Store) error: ", "", reason)
            reason = re.sub(r"\S*/\.kferry-partial-\w+/table/?", "", reason)
            reason = reason if len(reason) < 400 else f"{reason[:200]} ... {reason[-200:]}"
            raise kind(f"Cannot {action} the Delta table {self.path}: {reason}") from None


def open_delta(path: Path, options: TableOptions, expected: Collection[str]) -> Table:
    for name in ("sheet", "header"):
        if getattr(options, name) is not None:
            raise UsageError(f"{option(name)} does not apply to {path}, which is a Delta table")
    root = real_path(path)
    parts = [DeltaPart(DeltaFolder(path))]
    return Table(str(path), parts, options, [path], lambda out: real_path(out).is_relative_to(root), expected=expected)


class DeltaPart:
    is_text = False
    delimiter: str | None = None

    def __init__(self, folder: DeltaFolder) -> None:
        import pyarrow as pa

        self.name, self._folder = str(folder.path), folder
        if not folder.has_log():
            problem = f"has no {DELTA_LOG}, so it is no Delta table" if folder.path.exists() else "does not exist"
            raise DataError(f"{self.name} {problem}")
        with folder.errors(DataError, "read"):
            self._settings = folder.settings()
            self._table = folder.open()
            self._about_rows = self._table.count()
            schema = pl.DataFrame(pa.schema(self._table.scan().schema).empty_table()).schema
        self.columns = self.header = list(schema)
        self.text_columns: Sequence[str] = [name for name, dtype in schema.items() if dtype == pl.String]
        self.vector_columns: Sequence[str] = vector_columns(schema)

    def pieces(self, request: Request) -> Iterator[Piece]:
        done = 0
        for frame in self._frames(list(dict.fromkeys([*request.passed(self.columns), *request.columns]))):
            progress = min((done + frame.height) / max(self._about_rows, 1), 1.0)
            for piece in _part(self.name, frame, done + 1).pieces(request):
                yield Piece(piece.parse, progress)
            done += frame.height

    def _frames(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        """At least one."""
        import pyarrow as pa

        with self._folder.errors(DataError, "read"):
            if (settings := self._folder.settings()) != self._settings:
                self._settings, self._table = settings, self._folder.open(self._table.version())
            reader = pa.RecordBatchReader.from_stream(self._table.scan(columns, session_config=IN_ORDER | _READ_ROWS))
            held, rows, size = [], 0, 0
            for batch in reader:
                if rows >= _BATCH_ROWS or size >= _BATCH_BYTES:
                    yield pl.DataFrame(pa.Table.from_batches(held)).rechunk()
                    held, rows, size = [], 0, 0
                held.append(batch)
                rows, size = rows + len(batch), size + batch.nbytes
            yield pl.DataFrame(pa.Table.from_batches(held, reader.schema)).rechunk()


def _part(name: str, frame: pl.DataFrame, first: int) -> TypedPart:
    return TypedPart(
        name, frame.schema, frame.height, lambda start, rows, columns, _: pick(frame, columns).slice(start, rows), first
    )
