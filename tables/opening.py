"""Opening an input table."""

import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..engine import check_not_forked
from ..model import DataError, UsageError, is_s3, option, user_path
from .delimited import DelimitedPart
from .folders import FileSet, names_many
from .formats import Database, TableFormat, database_at, format_by_content, format_by_name
from .frames import as_table, coded_columns
from .json_lines import json_lines_parts
from .lakes import is_delta
from .numpy_file import numpy_part
from .options import TableOptions, TrainedOptions
from .part import TablePart
from .streams import Stream
from .table import Table
from .typed import ColumnarFile, common_schema, frame_part
from .vectors import ARRAY_COLUMN

_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z")


def open_table(data: Any, options: TableOptions | None = None, expected: Collection[str] = ()) -> Table:
    """A file, a folder, a glob, a database, "-" for standard input, or a table in memory.

    `expected` names the columns that the caller needs, which helps to find the header. Matching them is left to it.
    With the options of `as_in_training`, they are in the order of the model's inputs.
    """
    check_not_forked()
    options = options or TableOptions()
    name = os.fsdecode(data) if isinstance(data, str | os.PathLike) else None
    if name is not None and (kind := database_at(name)):
        from .databases import database_part

        part = database_part(kind, name, options, expected)
        return Table(
            part.name, [part], options, [] if kind is Database.POSTGRES else [user_path(name)], expected=expected
        )
    table = _open_files(data, name, options, expected)
    options.check_no_database(table.name)
    return table


def _open_files(data: Any, name: str | None, options: TableOptions, expected: Collection[str]) -> Table:
    if name is None:
        part = frame_part(as_table(data), "the table", expected, coded_columns(data))
        return Table("the table", [part], options, expected=expected)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("- reads a table from standard input, but nothing is piped in")
        stream = Stream("standard input", sys.stdin.buffer)
        parts = _parts([stream], stream.name, options, expected)
        return Table(stream.name, parts, options, (), _is_standard_input, expected=expected)
    path = user_path(name)
    if name and is_delta(path):
        from .delta import open_delta

        return open_delta(path, options, expected)
    if is_s3(path):
        from .s3_files import ObjectSet as file_set, object_stream as stream_of
    else:
        file_set, stream_of = FileSet, Stream
    if name and names_many(path):
        files = file_set(path)
        streams = files.streams()
        parts = _parts(streams, name, options, expected, files.partitions())
        return Table(name, parts, options, files.paths, files.would_read, expected=expected, streams=streams)
    streams = [stream_of(name, path)]
    return Table(name, _parts(streams, name, options, expected), options, [path], expected=expected, streams=streams)


def _is_standard_input(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
    except OSError:
        return False


def _parts(
    streams: Sequence[Stream],
    name: str,
    options: TableOptions,
    expected: Collection[str],
    partitions: Sequence[Sequence[pl.Series]] = ((),),
) -> Sequence[TablePart]:
    format = _format(streams[0])
    if options.sheet is not None and format is not TableFormat.EXCEL:
        raise UsageError(f"{option('sheet')} is for Excel workbooks, and {name} is {format.value}")
    if options.header is not None and format not in (TableFormat.CSV, TableFormat.TSV, TableFormat.EXCEL):
        raise UsageError(f"{option('header')} is for delimited text and Excel, and {name} is {format.value}")
    match format:
        case TableFormat.PARQUET | TableFormat.ARROW:
            files = [ColumnarFile(stream, format, keys) for stream, keys in zip(streams, partitions, strict=True)]
            schema = common_schema([file.schema for file in files])
            return [file.part(schema) for file in files]
        case _ if any(partitions):
            raise DataError(f"{name} has key=value folders, which are read only for Parquet and Arrow files")
        case TableFormat.CSV | TableFormat.TSV:
            # Spark writes an empty file for a partition with no rows.
            filled = [stream for stream in streams if stream.read(1)] or streams[:1]
            return [
                DelimitedPart(each, options, expected, "," if format is TableFormat.CSV else "\t") for each in filled
            ]
        case TableFormat.JSON_LINES:
            return json_lines_parts(streams, options, name)
        case TableFormat.NUMPY:
            column = options.lone_vector if isinstance(options, TrainedOptions) else None
            return [numpy_part(stream, column or ARRAY_COLUMN) for stream in streams]
        case TableFormat.EXCEL:
            from .excel import ExcelPart

            return [ExcelPart(stream, options, expected) for stream in streams]


def _format(stream: Stream) -> TableFormat:
    """The first bytes decide, and then the extension. Anything else is taken for delimited text."""
    suffix = Path(stream.name).suffix.lower()
    if suffix in _ARCHIVES:
        raise DataError(f"{stream.name} is compressed in a way other than gzip. Unpack it first")
    if suffix == ".npz":
        raise DataError(f"{stream.name} is an archive of NumPy arrays. Unpack it, and name one .npy file")
    usual = {".json": TableFormat.JSON_LINES, ".npy": TableFormat.NUMPY}.get(suffix, TableFormat.CSV)
    return format_by_content(stream.read(16)) or format_by_name(stream.name) or usual
