"""Delta, Iceberg and Hudi tables. Their folders keep deleted and replaced rows, so their files are not the table."""

from collections.abc import Callable, Iterable

from ..model import DataError

_LOGS = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie": "a Hudi",
}


def check_no_lake(name: str, folders: Iterable[str], holds: Callable[[str, str], bool]) -> None:
    """`holds` tells whether anything in a folder matches a glob."""
    for folder in sorted(folders):
        for log, kind in _LOGS.items():
            if holds(folder, log):
                raise DataError(
                    f"{name} cannot be read as plain files: {folder} is {kind} table, and only its log tells which "
                    "rows are current. "
                    "Read it with a library for that format and pass the frame, or export it to Parquet"
                )
