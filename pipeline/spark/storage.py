"""Files as Spark sees them, through Hadoop's file system interface."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from ...model import DataError, OutputError, UsageError, option
from .listing import Listing

_SPARK_OUTPUT = ("part-", ".part-", "_SUCCESS", "._SUCCESS")


def _locate(session: SparkSession, name: str) -> tuple[Any, Any]:
    context: Any = session.sparkContext
    path = context._jvm.org.apache.hadoop.fs.Path(name)
    system = path.getFileSystem(context._jsc.hadoopConfiguration())
    return system, system.makeQualified(path)


def first_file(session: SparkSession, name: str) -> tuple[str, bytes]:
    """A data file of the table and its first bytes, which tell the format. Files that Spark would skip are named."""
    if re.match(r"[^/]+://[^/@]*:.*@|[^/]+://.*[?&;](password|pwd)=", name, re.IGNORECASE):
        raise UsageError("Spark takes no password in the URL of a table. Put it in Spark's own configuration")
    try:
        system, path = _locate(session, name)
    except Py4JJavaError as error:
        raise DataError(f"Spark cannot open {name}: {error.java_exception.getMessage()}") from None
    return Listing(session, system, name, path).first_file()


@contextmanager
def staged_folder(session: SparkSession, name: str, overwrite: bool, inputs: Sequence[str]) -> Iterator[str]:
    """Yield a hidden folder for Spark to write, which becomes `name` if the block ends well."""
    system, path = _locate(session, name)
    if system.exists(path):
        inside = path.toUri().toString().rstrip("/") + "/"
        if any((_locate(session, each)[1].toUri().toString() + "/").startswith(inside) for each in inputs):
            raise OutputError(f"{name} holds an input, and an input is never replaced. Choose another output")
        if not overwrite:
            raise OutputError(f"{name} already exists. Pass {option('overwrite', True)} to replace it")
        for entry in system.listStatus(path):
            if entry.isDirectory() or not entry.getPath().getName().startswith(_SPARK_OUTPUT):
                raise OutputError(
                    f"{name} is not a folder of Spark's part files, so it is not replaced. Choose another"
                )

    new, old = (
        _locate(session, f"{path.getParent()}/.kferry-{role}-{secrets.token_hex(6)}")[1] for role in ("partial", "old")
    )
    try:
        yield new.toString()
        replacing = system.exists(path)
        if replacing and not system.rename(path, old):
            raise OutputError(f"cannot replace {name}")
        if not system.rename(new, path):
            if replacing:
                system.rename(old, path)
            raise OutputError(f"cannot move the finished output to {name}")
        system.delete(old, True)
    finally:
        system.delete(new, True)
