"""Files as Spark sees them, through Hadoop's file system interface."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from pyspark.sql import SparkSession

from ...model import Alongside, DataError, OutputError, UsageError, option
from .connect import is_connect
from .listing import ConnectListing, HadoopListing
from .session import SPARK_ERRORS, cause_of

_SPARK_OUTPUT = ("part-", ".part-", "_SUCCESS", "._SUCCESS")


def _locate(session: SparkSession, name: str) -> tuple[Any, Any]:
    context: Any = session.sparkContext
    path = context._jvm.org.apache.hadoop.fs.Path(name)
    system = path.getFileSystem(context._jsc.hadoopConfiguration())
    return system, system.makeQualified(path)


def _check_no_password(name: str) -> None:
    if re.match(r"[^/]+://[^/@]*:.*@|[^/]+://.*[?&;](password|pwd|token)=", name, re.IGNORECASE):
        raise UsageError("Spark takes no password in the URL of a table. Put it in Spark's own configuration")


def first_file(session: SparkSession, name: str) -> tuple[str, bytes]:
    """A data file of the table and its first bytes, which tell the format. Files that Spark would skip are named."""
    _check_no_password(name)
    if is_connect(session):
        return ConnectListing(session, name).first_file()
    try:
        system, path = _locate(session, name)
    except SPARK_ERRORS as error:
        raise DataError(f"Spark cannot open {name}: {cause_of(str(error))}") from None
    return HadoopListing(session, system, name, path).first_file()


@contextmanager
def staged_folder(
    session: SparkSession, name: str, overwrite: bool, inputs: Sequence[str], alongside: Alongside = nullcontext
) -> Iterator[str]:
    """Yield a hidden, private folder for Spark to write, which becomes `name` if the block ends well."""
    _check_no_password(name)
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

    home = path.getParent()
    while not system.exists(home) and not home.isRoot():
        home = home.getParent()
    # Not named as local scratch folders are: it holds no lock, so a local job would clear it as abandoned.
    scratch = _locate(session, f"{home.toString()}/.kferry-spark-{secrets.token_hex(6)}")[1]
    new, old = scratch.suffix("/new"), scratch.suffix("/old")
    java: Any = session.sparkContext._jvm
    permission = java.org.apache.hadoop.fs.permission.FsPermission
    try:
        system.mkdirs(scratch, permission("700"))
        yield new.toString()
        if replacing := system.exists(path):
            _keep_access(system, permission, path, new)
        with alongside():
            system.mkdirs(path.getParent())
            if replacing and not system.rename(path, old):
                raise OutputError(f"cannot replace {name}")
            if not system.rename(new, path):
                raise OutputError(f"cannot move the finished output to {name}")
    finally:
        # If the earlier output cannot be put back, it stays in the hidden folder.
        if system.exists(path) or not system.exists(old) or system.rename(old, path):
            system.delete(scratch, True)


def _keep_access(system: Any, permission: Any, old: Any, new: Any) -> None:
    """Give the new folder and its files the owner, group and permissions of the old, as far as this user may."""
    pairs = [(system.getFileStatus(old), system.getFileStatus(new))]
    if parts := [each for each in system.listStatus(old) if each.getPath().getName().startswith("part-")]:
        pairs += [(parts[0], each) for each in system.listStatus(new)]
    for before, after in pairs:
        mode = before.getPermission().toShort() & 0o777
        if before.getGroup() != after.getGroup():
            try:
                system.setOwner(after.getPath(), None, before.getGroup())
            except SPARK_ERRORS:
                mode &= ~0o070 | (mode & 0o007) << 3  # Another group gets no more than everyone had.
        if mode != after.getPermission().toShort():
            with suppress(*SPARK_ERRORS):
                system.setPermission(after.getPath(), permission(f"{mode:03o}"))
        if before.getOwner() != after.getOwner():
            with suppress(*SPARK_ERRORS):
                system.setOwner(after.getPath(), before.getOwner(), None)
