"""Delta, Iceberg and Hudi tables. Their folders keep deleted and replaced rows, so their files are not the table."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ..model import DataError, is_s3, option

DELTA_LOG = "_delta_log"
_LOGS = {
    DELTA_LOG: "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}


def is_delta(path: Path) -> bool:
    """Whether it is a Delta table, or is named as one. A write that was cut short leaves files, and no log."""
    if path.suffix.lower() == ".delta":
        return not path.is_file()
    return is_folder(path) and is_folder(path / DELTA_LOG)


def is_folder(path: Path) -> bool:
    """A local name that the system refuses is none. Opening it tells why."""
    return path.is_dir() if is_s3(path) else os.path.isdir(path)  # noqa: PTH112


def check_no_lake(name: str, folders: Iterable[str], holds: Callable[[str, str], bool]) -> None:
    """`holds` tells whether anything in a folder matches a glob."""
    for folder in sorted(folders):
        for log, kind in _LOGS.items():
            if holds(folder, log):
                remedy = (
                    f"Name that folder itself, with {option('engine', 'local')}, or read it and pass the frame"
                    if log == DELTA_LOG
                    else "Read it with a library for that format and pass the frame, or export it to Parquet"
                )
                raise DataError(
                    f"{name} cannot be read as plain files: {folder} is {kind} table, and only its log tells which "
                    f"rows are current. {remedy}"
                )
