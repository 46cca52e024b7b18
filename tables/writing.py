"""Opening an output table."""

import gzip
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Protocol, cast

import polars as pl

from ..model import Alongside, UsageError, option, output_errors, staged_file, user_path, would_join_input
from .batch import Batch
from .columnar_writer import ColumnarWriter
from .formats import EXTENSIONS, TEXT_FORMATS, TableFormat, database_at, format_by_name, is_gzip_name
from .lakes import is_delta
from .options import OutTableOptions
from .table import Table
from .text_writers import DelimitedWriter, JsonLinesWriter

_GZIP_LEVEL = 3
_STDOUT = ("-", "/dev/stdout")


class Writer(Protocol):
    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        """A call that writes the batch's rows with every column unchanged, then `added`.

        Any thread may prepare. The calls must be made on one thread, for every batch, in order.
        """
        ...


def open_writer(
    out: str | os.PathLike[str],
    table: Table,
    *,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    alongside: Alongside = nullcontext,
    into: OutTableOptions | None = None,
) -> AbstractContextManager[Writer]:
    """A writer for the rows of `table`. The output appears only if the block ends well.

    The extension of `out` picks the format, and "-" is CSV on standard output. With `into`, it may be a database.
    Neither the table itself nor `inputs` are ever replaced. A closed pipe raises BrokenPipeError.
    """
    if overwrite and into and into.append:
        raise UsageError(f"{option('overwrite', True)} and {option('append', True)} do not go together. Choose one")
    if into and (kind := database_at(os.fsdecode(out), is_output=True)):
        from .databases import database_writer

        return database_writer(kind, os.fsdecode(out), table, into, overwrite, alongside)
    with output_errors(path := user_path(out)):
        to_delta = str(out) not in _STDOUT and is_delta(path)
    if into:
        into.check_file_output(to_delta)
    if to_delta:
        from .delta_writer import delta_writer

        append = into is not None and into.append
        return delta_writer(path, table, overwrite=overwrite, append=append, inputs=inputs, alongside=alongside)
    return _file_writer(out, table, overwrite, inputs, alongside)


@contextmanager
def _file_writer(
    out: str | os.PathLike[str], table: Table, overwrite: bool, inputs: Iterable[Path], alongside: Alongside
) -> Iterator[Writer]:
    path, is_stdout = user_path(out), str(out) in _STDOUT
    with output_errors("standard output" if is_stdout else path), ExitStack() as stack:
        is_stream = is_stdout or path.is_fifo() or path.is_char_device()
        format, scratch = _format(path, TableFormat.CSV if is_stream else None), None
        if is_stdout:
            sys.stdout.flush()
            file = sys.stdout.buffer
            if isinstance(file, io.FileIO):  # Unbuffered, as in many containers, a write may stop short without a word.
                file = stack.enter_context(os.fdopen(file.fileno(), "wb", closefd=False))
        elif is_stream:
            file = stack.enter_context(path.open("wb"))
        else:
            inputs = [*table.paths, *inputs]
            if table.would_read(path):
                if not path.exists():
                    raise would_join_input(path, table.name)
                inputs.append(path)
            staged = stack.enter_context(staged_file(path, overwrite=overwrite, inputs=inputs, alongside=alongside))
            file, scratch = stack.enter_context(staged.open("wb")), staged.parent
        if is_gzip_name(path.name):
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)))
        yield stack.enter_context(_writer(format, file, table, scratch))
        if is_stdout:
            file.flush()
    if is_stream:
        with alongside():
            pass


def _format(path: Path, default: TableFormat | None) -> TableFormat:
    format = format_by_name(path.name) or default
    if format is None or (is_gzip_name(path.name) and format not in TEXT_FORMATS):
        raise UsageError(
            f"The extension of {path} names no table format. Use one of {', '.join(EXTENSIONS)}; "
            "text formats may add .gz. A name that ends in .delta is a Delta table"
        )
    return format


def _writer(format: TableFormat, file: IO[bytes], table: Table, scratch: Path | None) -> AbstractContextManager[Writer]:
    match format:
        case TableFormat.CSV | TableFormat.TSV:
            return nullcontext(DelimitedWriter(file, table.header, "," if format is TableFormat.CSV else "\t"))
        case TableFormat.JSON_LINES:
            return nullcontext(JsonLinesWriter(file))
        case TableFormat.PARQUET | TableFormat.ARROW:
            return ColumnarWriter(file, format)
        case TableFormat.EXCEL:
            from .excel_writer import excel_writer

            return excel_writer(file, table, scratch)
        case TableFormat.NUMPY:
            raise AssertionError("no extension names it as an output")
