"""CSV on Spark. Spark only fetches each file's lines, and kferry's own reader parses them, so both engines agree."""

import io
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import IO, cast
from urllib.parse import unquote

import polars as pl
from pyarrow import RecordBatch, record_batch
from pyspark.sql import DataFrame, SparkSession

from ...model import DataError, KferryWarning, UsageError, option
from ...scorers import map_batches, with_columns
from ...tables import Batch, DelimitedPart, Shown, Stream, Table, TableFormat, TableOptions, format_by_name, pick
from .session import plain_errors, sending_errors

_HEAD_LINES = 2000


@dataclass(frozen=True)
class DelimitedReader:
    name: str
    columns: Sequence[str]
    options: TableOptions
    expected: Collection[str]
    may_use_commas: bool
    """Whether the table's start leaves room for a decimal comma."""
    shown: Collection[Shown] = ()
    first_pass: list[tuple[Sequence[str], Collection[str]]] = field(default_factory=list)
    """Its columns settle each file's decimal mark, as they do in a local table."""
    wanted: Sequence[str] = ()
    numbers: Collection[str] = ()

    def knowing_all_files(self, lines: DataFrame) -> "DelimitedReader":
        """With the decimal marks that the files show, by which a file that leaves a doubt is read. It takes a pass."""
        if self.options.decimal or not self.may_use_commas:
            return self
        with plain_errors():
            rows = map_batches(lines, sending_errors(self._marks), "delimiter string, mark string").collect()
        return replace(self, shown={(delimiter, mark) for delimiter, mark in rows})

    def _marks(self, batches: Iterator[RecordBatch]) -> Iterator[RecordBatch]:
        for table in self._tables(batches):
            for delimiter, mark in table.shown_marks():
                yield record_batch({"delimiter": [delimiter], "mark": [mark]})

    def narrowed(
        self, lines: DataFrame, columns: Sequence[str], numbers: Collection[str]
    ) -> tuple[DataFrame, "DelimitedReader"]:
        if not self.first_pass:
            self.first_pass.append((columns, numbers))
        return lines, replace(self, wanted=columns, numbers=numbers)

    def __call__(self, batches: Iterator[RecordBatch]) -> Iterator[Batch]:
        for table in self._tables(batches):
            next(table.batches(*self.first_pass[0], keep_faults=True))
            yield from table.batches(self.wanted, self.numbers, whole=False)

    def passing_through(
        self, batches: Iterator[RecordBatch], columns: Sequence[str], numbers: Collection[str], keep_faults: bool
    ) -> Iterator[tuple[RecordBatch, Batch]]:
        for table in self._tables(batches):
            for batch in table.batches(columns, numbers, keep_faults=keep_faults):
                yield with_columns(None, pick(batch.whole(), self.columns)), batch

    def _tables(self, batches: Iterator[RecordBatch]) -> Iterator[Table]:
        for path, blocks in groupby(_blocks(batches), itemgetter(0)):
            with warnings.catch_warnings(action="ignore", category=KferryWarning):  # The driver has given them.
                table = _table(path, map(itemgetter(1), blocks), self.options, self.expected, self.shown)
            if odd := sorted(set(table.columns) ^ set(self.columns)):
                raise DataError(f"{table.name} is not a part of one table: only some files have the column {odd[0]!r}")
            yield table


def open_delimited(
    session: SparkSession, name: str, options: TableOptions, expected: Collection[str]
) -> tuple[DataFrame, DelimitedReader, dict[str, str]]:
    """The lines, their reader, and the settings under which no file is split."""
    if "\n".encode(options.codec)[-2:] in (b"\n\0", b"\0\n", b"\0\0"):
        raise UsageError(
            f"Spark cannot cut {options.codec} text into lines. Convert the file, or use {option('engine', 'local')}"
        )
    files = session.read.format("binaryFile").load(name).where("length > 0")
    first, largest = files.selectExpr("min(path)", "max(length)").collect()[0]
    lines = session.read.text(name, lineSep="\n")
    if len(lines.columns) > 1:
        raise DataError(f"{name} has key=value folders of CSV files. Read it with spark.read, and pass the DataFrame")
    line = "cast(value as binary)"
    above = options.header if isinstance(options.header, int) else 0
    head = session.read.text(as_glob(first), lineSep="\n").selectExpr(line).head(above + _HEAD_LINES)
    start = _table(first, iter([b"".join(row[0] + b"\n" for row in head)]), options, expected)
    may_use_commas = start.delimiter != "," or (",", ",") in start.shown_marks()
    reader = DelimitedReader(name, start.columns, options, expected, may_use_commas)
    whole_files = {f"spark.sql.files.{key}": str(largest) for key in ("maxPartitionBytes", "openCostInBytes")}
    return lines.selectExpr("_metadata.file_path", line), reader, whole_files


def shown_path(uri: str) -> str:
    return unquote(uri).removeprefix("file://").removeprefix("file:")


def as_glob(path: str) -> str:
    """A glob that matches only this path."""
    return re.sub(r"([][*?{}\\])", r"\\\1", path)


def _blocks(batches: Iterator[RecordBatch]) -> Iterator[tuple[str, bytes]]:
    """Runs of lines from one file, with its path."""
    for batch in batches:
        start = 0
        for count, path in pl.Series(batch.column(0)).rle().struct.unnest().iter_rows():
            yield path, b"\n".join([*batch.column(1)[start : start + count].to_pylist(), b""])
            start += count


class _Pipe(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks

    def read(self, size: int = -1, /) -> bytes:
        return next(self._blocks, b"")


def _table(
    path: str, blocks: Iterator[bytes], options: TableOptions, expected: Collection[str], shown: Collection[Shown] = ()
) -> Table:
    stream = Stream(shown_path(path), cast(IO[bytes], _Pipe(blocks)))
    usual = "\t" if format_by_name(path) is TableFormat.TSV else ","
    return Table(
        stream.name, [DelimitedPart(stream, options, expected, usual)], options, expected=expected, elsewhere=shown
    )
