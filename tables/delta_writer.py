"""Delta output, as one commit. The rows wait in a scratch file, so a job that fails has not touched the table."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from ..model import (
    Alongside,
    OutputError,
    check_output,
    is_an_input,
    is_s3,
    option,
    output_errors,
    quoted,
    scratch_for,
    would_join_input,
)
from .batch import Batch
from .carried import to_arrow
from .delta import IN_ORDER, DeltaFolder
from .folders import HIVE_NULL, real_path
from .lakes import DELTA_LOG
from .table import Table

_GROUP_BYTES = 2**24
"""A row group is held whole, by the writer and by each reader."""
_SPOOLED_BYTES = 2**21
"""The library keeps many batches in flight, so each is small."""
_LEAVE_OUT = f"Write Parquet instead, or name the other columns in {option('keep')}"


def check_delta_output(path: Path, table: Table, inputs: Iterable[Path], may_exist: bool) -> bool:
    """Refuse, before any work starts, a table that cannot or must not be written. Returns whether it exists."""
    folder, target = DeltaFolder(path), real_path(path)
    with output_errors(path):
        if any(real_path(each).is_relative_to(target) for each in (*table.paths, *inputs)):
            raise is_an_input(path)
        if table.would_read(path / "part-0.parquet"):
            raise would_join_input(path, table.name)
        if (exists := folder.has_log()) and not may_exist:
            raise OutputError(
                f"{path} already exists. Pass {option('overwrite', True)} to replace its rows. "
                f"Scoring can also add to them, with {option('append', True)}"
            )
        # On S3, a first write that was cut short leaves its data files.
        if (
            not exists
            and path.is_dir()
            and not all(is_s3(path) and each.name.startswith("part-") for each in path.iterdir())
        ):
            raise OutputError(f"{path} holds other files, and has no {DELTA_LOG}. Name a new folder or a Delta table")
        if not is_s3(path):
            check_output(path / DELTA_LOG / "trial", overwrite=True)
    return exists


@contextmanager
def delta_writer(
    path: Path,
    table: Table,
    *,
    overwrite: bool = False,
    append: bool = False,
    inputs: Iterable[Path] = (),
    alongside: Alongside = nullcontext,
) -> Iterator["DeltaWriter"]:
    """As `open_writer`. `overwrite` makes a new version of only these rows, and `append` one that adds them."""
    exists, folder = check_delta_output(path, table, inputs, overwrite or append), DeltaFolder(path)
    import pyarrow as pa
    from deltalake import WriterProperties, write_deltalake

    with folder.errors(OutputError, "write"):
        old = folder.open() if exists else None
        wanted = pa.schema(old.schema().to_arrow()) if old and append else None
        partitions = old.metadata().partition_columns if old else []
    with output_errors(path), scratch_for(path) as scratch:
        with ExitStack() as stack:
            yield (writer := DeltaWriter(path, scratch / "rows", wanted, partitions, stack))
        layout = WriterProperties(max_row_group_size=max(_GROUP_BYTES // writer.row_bytes, 1), compression="SNAPPY")
        is_built_aside = not (exists or is_s3(path))

        def write(rows: Any) -> None:
            with folder.errors(OutputError, "write"):
                write_deltalake(
                    (scratch / "table").as_uri() if is_built_aside else folder.uri,
                    rows,
                    mode="append" if append else "overwrite" if overwrite else "error",
                    schema_mode="overwrite" if exists and not append else None,
                    storage_options=folder.settings(),
                    writer_properties=layout,
                    session_config=IN_ORDER,
                )

        if is_built_aside:
            _commit(scratch / "rows", write, nullcontext)
            with alongside():
                real_path(path).parent.mkdir(parents=True, exist_ok=True)
                (scratch / "table").rename(real_path(path))
        else:
            _commit(scratch / "rows", write, alongside)


def _commit(spool: Path, write: Callable[[Any], None], alongside: Alongside) -> None:
    """The library commits when its rows end, and is deaf to Ctrl-C. So it has a thread, which waits at that end."""
    import pyarrow as pa

    at_end, decided, abandoned = threading.Event(), threading.Event(), threading.Event()

    def batches(reader: Any) -> Iterator[Any]:
        for batch in reader:
            if abandoned.is_set():
                break
            yield batch
        at_end.set()
        decided.wait()
        if abandoned.is_set():
            raise OutputError("the job was stopped")

    with pa.OSFile(str(spool)) as file, ThreadPoolExecutor(1, "kferry-writer") as thread:
        reader = pa.ipc.open_stream(file)
        try:
            writing = thread.submit(write, pa.RecordBatchReader.from_batches(reader.schema, batches(reader)))
            writing.add_done_callback(lambda _: at_end.set())
            at_end.wait()
            with alongside():
                decided.set()
                writing.result()
        finally:
            abandoned.set()
            decided.set()


class DeltaWriter:
    def __init__(self, path: Path, spool: Path, wanted: Any, partitions: Sequence[str], stack: ExitStack) -> None:
        """`wanted` is the schema of the table that the rows are added to, if they are."""
        self._path, self._spool, self._wanted, self._stack = path, spool, wanted, stack
        self._partitions = partitions
        self.row_bytes = 1
        """The average of the batch with the longest rows."""
        self._stream: Any = None
        self._schema: Any = None

    def prepare(self, batch: Batch, added: pl.DataFrame) -> Callable[[], object]:
        import pyarrow as pa

        frame = batch.whole().hstack(added)
        for name in self._partitions:
            if problem := _partition_problem(frame[name]) if name in frame else "is absent":
                raise OutputError(
                    f"Cannot write {self._path}: it is partitioned by column {name!r}, which {problem}. "
                    "Write another table"
                )
        spellings: dict[str, str] = {}
        for name in frame.columns:
            if (other := spellings.setdefault(name.lower(), name)) != name:
                raise OutputError(
                    f"Cannot write {self._path}: Delta takes {other!r} and {name!r} for one column. {_LEAVE_OUT}"
                )
        columns = {each.name: self._stored(each) for each in frame}
        return partial(self._write, pa.table(columns) if self._wanted is None else self._fitted(columns))

    def _stored(self, column: pl.Series) -> Any:
        import pyarrow as pa

        with suppress(pa.ArrowException, TypeError):
            values = to_arrow(column.cast(pl.Decimal(38, 0)) if column.dtype == pl.Int128 else column)
            return values.cast(_delta_type(values.type))
        kind = to_arrow(column.clear()).type if isinstance(column.dtype, pl.Extension) else column.dtype
        raise OutputError(
            f"Cannot write {self._path}: column {column.name!r} has {kind} values that no Delta type holds "
            f"exactly. {_LEAVE_OUT}"
        )

    def _fitted(self, columns: dict[str, Any]) -> Any:
        """In the order and the types of the table. Nothing is converted but whole numbers that fit."""
        import pyarrow as pa

        def refusal(problem: str) -> OutputError:
            remedy = f"Write another table, or replace this one with {option('overwrite', True)}"
            return OutputError(f"Cannot add rows to {self._path}: {problem}. {remedy}")

        if extra := [name for name in columns if name not in self._wanted.names]:
            raise refusal(f"it has no column {quoted(extra)}")
        if absent := [name for name in self._wanted.names if name not in columns]:
            raise refusal(f"the new rows have no column {quoted(absent)}")
        fitted = {}
        for field in self._wanted:
            values, kind = columns[field.name], _delta_type(field.type)
            if values.null_count == len(values):
                values = pa.nulls(len(values), kind)
            elif pa.types.is_integer(values.type) and pa.types.is_integer(kind):
                with suppress(pa.ArrowInvalid):
                    values = values.cast(kind)
            if values.type != kind:
                theirs, ours = (pl.Series(pa.nulls(0, each)).dtype for each in (kind, values.type))
                raise refusal(f"column {field.name!r} is {theirs} there, and {ours} in the new rows")
            fitted[field.name] = values
        return pa.table(fitted)

    def _write(self, rows: Any) -> None:
        import pyarrow as pa

        if self._stream is None:
            packed = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            self._schema = rows.schema
            self._stream = self._stack.enter_context(pa.ipc.new_stream(str(self._spool), rows.schema, options=packed))
        elif changed := [each.name for each in rows.schema if each != self._schema.field(each.name)]:
            raise OutputError(f"Cannot write {self._path}: column {changed[0]!r} changes its type. Write CSV instead")
        self.row_bytes = max(self.row_bytes, rows.nbytes // max(len(rows), 1))
        self._stream.write_table(rows, max(_SPOOLED_BYTES // self.row_bytes, 1))


def _partition_problem(column: pl.Series) -> str | None:
    """The log holds such a column's values as text, and not all come back as they were."""
    if column.dtype == pl.Binary:
        return "has bytes, which the Delta library would change"
    if column.dtype.is_nested():
        return "has nested values"
    for text, shown in (("", "empty text"), (HIVE_NULL, HIVE_NULL)):
        if (column.cast(pl.String) == text).any():
            return f"has {shown}, which Delta would turn into null"
    return None


def _delta_type(kind: Any) -> Any:
    """The Arrow type of the Delta type for such values, in one spelling. Raises TypeError if there is none."""
    import pyarrow as pa
    from pyarrow import types

    if types.is_dictionary(kind):
        return _delta_type(kind.value_type)
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_struct(kind):
        return pa.struct([(each.name, _delta_type(each.type)) for each in kind])
    if types.is_map(kind):
        return pa.map_(_delta_type(kind.key_type), _delta_type(kind.item_type))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return pa.large_list(pa.field("element", _delta_type(kind.value_type)))
    if types.is_signed_integer(kind) or types.is_decimal128(kind) or str(kind) in ("bool", "float", "double"):
        return kind
    others = {
        "uint8": pa.int16(),
        "uint16": pa.int32(),
        "uint32": pa.int64(),
        "uint64": pa.decimal128(20, 0),
        "halffloat": pa.float32(),
        "date32[day]": pa.date32(),
        **dict.fromkeys(("string", "large_string", "string_view", "null"), pa.large_string()),
        **dict.fromkeys(("binary", "large_binary", "binary_view"), pa.large_binary()),
    }
    if str(kind) not in others:
        raise TypeError(kind)
    return others[str(kind)]
