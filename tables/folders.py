"""Tables in many files: a folder or a glob, perhaps with Hive partitions."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from ..model import DataError, is_s3, quoted, warn
from .formats import TEXT_FORMATS, format_by_name
from .lakes import check_no_lake, is_folder
from .streams import Stream

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class FileSet:
    def __init__(self, path: Path) -> None:
        """`path` is a folder, or else a glob."""
        self._is_folder = path.is_dir()
        fixed = len(path.parts) if self._is_folder else [is_glob(part) for part in path.parts].index(True)
        self._root, self._pattern = type(path)(*path.parts[:fixed]), path.parts[fixed:] or ("**", "*")
        files = self._find()
        hidden = {name for name in files if self._is_hidden(Path(name))}
        names = [name for name in files if self._is_data(Path(name))]
        self.paths = [self._root / name for name in sorted(names, key=_natural_order)]
        # Text files are no part of such a table, even if they lie within its folder.
        stored = {each.parent for each in self.paths if format_by_name(each.name) not in TEXT_FORMATS}
        around = {above for each in stored for above in (each.resolve(), *each.resolve().parents)}
        check_no_lake(str(path), map(str, around | ({path.resolve()} if self._is_folder else set())), self._holds)
        warn_of_hidden(str(path), hidden)
        if not self.paths:
            raise DataError(f"{path} holds no table file" if self._is_folder else f"No file matches {path}")
        formats = {format_by_name(each.name): each for each in reversed(self.paths)}
        if len(formats) > 1:
            first, second, *_ = formats.values()
            raise DataError(
                f"{path} mixes formats ({first.name}, {second.name}). Choose with a glob, like '*{first.suffix}'"
            )
        if others := sorted(set(files) - set(names) - hidden):
            warn(f"{path}: skipped {quoted(others)}, with no table extension")

    def _find(self) -> list[str]:
        """The name of each file that matches, from the root on."""
        pattern = str(Path(*self._pattern))
        found = glob.iglob(pattern, root_dir=self._root, recursive=True, include_hidden=self._is_folder)  # noqa: PTH207
        return [name for name in found if (self._root / name).is_file()]

    def _holds(self, folder: str, pattern: str) -> bool:
        return bool(glob.glob(pattern, root_dir=folder))  # noqa: PTH207

    def streams(self) -> list[Stream]:
        return [Stream(str(each), each) for each in self.paths]

    def would_read(self, path: Path) -> bool:
        path, root = real_path(path), self._root.resolve()
        if not path.is_relative_to(root):
            return False
        return self._is_data(path.relative_to(root)) and matches(path.relative_to(root).parts, self._pattern)

    def _is_data(self, name: Path) -> bool:
        """Spark's part files may end in .json, or have no extension."""
        is_table = not self._is_folder or name.name.startswith("part-") or format_by_name(name.name) is not None
        return is_table and not self._is_hidden(name)

    def _is_hidden(self, name: Path) -> bool:
        if not self._is_folder:
            return name.name == "_SUCCESS"
        return any(is_hidden(part) or part.startswith("~$") for part in name.parts)

    def partitions(self) -> list[list[pl.Series]]:
        """For each file, the columns that its key=value folders stand for, as one row."""
        folders = [path.parent.relative_to(self._root).parts for path in self.paths]
        pairs = [[part.split("=", 1) for part in parts if "=" in part] for parts in folders]
        rows = [{unquote(key): unquote(value) for key, value in row} for row in pairs]
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = [_typed(pl.Series(key, [row.get(key) for row in rows]).replace(HIVE_NULL, None)) for key in keys]
        return [[column.slice(index, 1) for column in columns if column.name in row] for index, row in enumerate(rows)]


def is_hidden(entry: str) -> bool:
    """Spark and Hive keep their own records in files and folders such as _SUCCESS and _temporary."""
    return entry.startswith(".") or (entry.startswith("_") and "=" not in entry)


def warn_of_hidden(table: str, hidden: Iterable[str]) -> None:
    if tables := sorted(filter(format_by_name, hidden)):
        warn(f"{table}: skipped {quoted(tables)}, since names that start with _, . or ~$ mark files that are not data")


def real_path(path: Path) -> Path:
    """Unlike `resolve`, it does not raise for a loop of links."""
    return path if is_s3(path) else Path(os.path.realpath(path))


def names_many(path: Path) -> bool:
    """Whether it is a folder or a glob."""
    if is_folder(path):
        return True
    return is_glob(str(path)) and not (path.exists() if is_s3(path) else os.path.exists(path))  # noqa: PTH110


def is_glob(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _typed(text: pl.Series) -> pl.Series:
    """Whole numbers or dates, if that loses nothing: 2024, but not 00123."""
    for typed in (text.cast(pl.Int64, strict=False), text.str.to_date("%Y-%m-%d", strict=False)):
        if typed.cast(pl.String).equals(text):
            return typed
    return text


def _natural_order(name: str) -> list[str | int]:
    """So that part-2 comes before part-10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split("([0-9]+)", name))]


def matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not pattern and not parts
    if pattern[0] == "**":
        return len(pattern) == 1 or matches(parts, pattern[1:]) or matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and matches(parts[1:], pattern[1:])
