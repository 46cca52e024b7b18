"""The files of an input on Spark: which of them Spark reads, and whether they stay as they are."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from ...model import DataError, UsageError, option, warn
from ...tables import TEXT_FORMATS, changed_input, check_no_lake, format_by_name, is_hidden, warn_of_hidden
from .connect import is_connect
from .delimited import as_glob, shown_path
from .session import SPARK_ERRORS

_START_BYTES = 16
_HIDDEN_TABLES = "[_.]*.{csv,txt,tsv,tab,json,jsonl,ndjson,parquet,pq,orc,gz}"


class HadoopListing:
    def __init__(self, session: SparkSession, system: Any, name: str, path: Any) -> None:
        """`system` is a Hadoop file system, and `path` is a file, a folder or a glob in it."""
        context: Any = session.sparkContext
        self._jvm, self._system, self._name, self._pattern = context._jvm, system, name, path.toString()

    def first_file(self) -> tuple[str, bytes]:
        entries = dict(self._entries())
        hidden = {path for path, parts in entries.items() if any(map(is_hidden, parts))}
        shown = [path for path in entries if path not in hidden]
        self._check_no_lake(entries, shown)
        warn_of_hidden(self._name, ("/".join(entries[path][1:] or entries[path]) for path in hidden))
        _check_none_skipped(self._name, {path: entries[path][1:-1] for path in shown})
        for path in sorted(shown, key=lambda each: format_by_name(each) is None):
            status = self._system.getFileStatus(self._jvm.org.apache.hadoop.fs.Path(path))
            if status.isFile() and status.getLen():
                file = self._system.open(status.getPath())
                try:
                    return path, bytes(file.readNBytes(_START_BYTES))
                finally:
                    file.close()
        raise _no_data(self._name)

    def _entries(self) -> Iterator[tuple[str, list[str]]]:
        """Each match and all that is within it, with the parts of its path from the match's own name on."""
        for depth in count():
            if not (paths := self._glob(self._pattern + "/*" * depth)):
                return
            yield from ((path, path.split("/")[-1 - depth :]) for path in paths)

    def _check_no_lake(self, entries: dict[str, list[str]], shown: list[str]) -> None:
        if shown == [self._pattern] and self._system.isFile(self._jvm.org.apache.hadoop.fs.Path(self._pattern)):
            return
        above = _folders_above(shown)
        # Folders within the listing need no further request, unless they have an entry that could be a log.
        likely = {path.rpartition("/")[0] for path, parts in entries.items() if re.match("[_.]|metadata$", parts[-1])}
        _check_no_log(
            self._name, {each for each in above | likely if each in likely or each not in entries}, self._holds
        )

    def _holds(self, folder: str, pattern: str) -> bool:
        with suppress(*SPARK_ERRORS):  # A folder above the table may be closed to the user.
            return bool(self._glob(as_glob(folder) + "/" + pattern))
        return False

    def _glob(self, pattern: str) -> list[str]:
        """Joined in Java, since a call for each of many files is slow."""
        files = self._jvm.org.apache.hadoop.fs
        if not (found := self._system.globStatus(files.Path(pattern))):
            return []
        paths = self._jvm.scala.runtime.ScalaRunTime.genericWrapArray(files.FileUtil.stat2Paths(found))
        return paths.mkString("\0").split("\0")


class ConnectListing:
    """Spark Connect has no file system to ask. It lists the files that are not hidden, and tells if a glob matches."""

    def __init__(self, session: SparkSession, name: str) -> None:
        if not re.match("([^/]+:)?/", name) or re.search("{[^}]*/", name):
            raise UsageError(
                f"Spark Connect looks for {name} on the server. Give its full path or URL there, with no / within "
                "braces, or in Python pass a DataFrame"
            )
        self._session, self._name, self._matches = session, name, cache(self._ask)
        self._host, self._parts = _split(name)

    def first_file(self) -> tuple[str, bytes]:
        files = {path: _split(path)[1] for path, size, _ in sorted(Snapshot(self._session, self._name).files) if size}
        if not files:
            raise _no_data(self._name)
        if list(files.values()) != [self._parts]:
            self._check_folders(files)
        first = min(files, key=lambda path: format_by_name(path) is None)
        lines = self._session.read.text(as_glob(first), lineSep="\n")
        start = lines.selectExpr(f"substring(cast(value as binary), 1, {_START_BYTES})").head()
        return first, bytes(start[0]) if start else b""

    def _check_folders(self, files: dict[str, list[str]]) -> None:
        _check_no_log(self._name, _folders_above(files), self._holds)
        if any(self._matches(f"{self._level(len(parts) - 1)}/{_HIDDEN_TABLES}") for parts in files.values()):
            warn(f"{self._name}: skipped the tables there whose names start with _ or a dot, since Spark hides them")
        within = {path: parts[len(self._parts) : -1] for path, parts in files.items()}
        _check_none_skipped(self._name, within)

    def _holds(self, folder: str, pattern: str) -> bool:
        # One request clears all the folders of one depth.
        if self._matches(f"{self._level(len(_split(folder)[1]))}/{pattern}") is False:
            return False
        return bool(self._matches(f"{as_glob(folder)}/{pattern}"))

    def _level(self, depth: int) -> str:
        """A glob for the folders of this depth that are above the table or within it."""
        return "/".join([self._host, *[*self._parts, *["*"] * depth][:depth]])

    def _ask(self, pattern: str) -> bool | None:
        """Whether anything matches, even if it is hidden. None if Spark cannot tell."""
        try:
            return bool(self._session.read.load(pattern, "binaryFile", recursiveFileLookup=True).columns)
        except AnalysisException:
            return False
        except SPARK_ERRORS:  # A folder may be closed to the user.
            return None


class Snapshot:
    """The size and time of each file of a table. Spark would read a file that was cut without a word."""

    def __init__(self, session: SparkSession, name: str) -> None:
        self._session, self._name = session, name
        self.files = self._list()

    def check_unchanged(self) -> None:
        now = self._list()
        # Spark Connect may list the files anew for any pass, so there a new file is a change too.
        if changed := self.files ^ now if is_connect(self._session) else self.files - now:
            raise changed_input(shown_path(min(changed)[0]))

    def _list(self) -> set[tuple[str, int, int]]:
        try:
            files = self._session.read.load(self._name, "binaryFile", recursiveFileLookup=True)
            rows = files.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
        except AnalysisException:
            return set()
        return {(path, size, time) for path, size, time in rows}


def _check_no_log(name: str, folders: Collection[str], holds: Callable[[str, str], bool]) -> None:
    for folder in sorted(folders):
        if holds(folder, "_delta_log"):
            raise DataError(
                f"{name} cannot be read as plain files: {shown_path(folder)} is a Delta table, and only its log tells "
                f"which rows are current. Use {option('engine', 'local')}, or in Python read it with "
                'spark.read.format("delta") and pass the DataFrame'
            )
    check_no_lake(name, folders, holds)


def _check_none_skipped(name: str, subfolders: dict[str, list[str]]) -> None:
    """`subfolders` has those that lie between the table's folder and each file."""
    for path, folders in subfolders.items():
        if format_by_name(path) and not all("=" in folder for folder in folders):
            raise DataError(
                f"{name} holds {shown_path(path)} in a subfolder, which Spark would skip. "
                "Choose the files with a glob, or move them into one folder"
            )


def _folders_above(paths: Iterable[str]) -> set[str]:
    """Those that could have a log. Text files are no part of such a table, even if they lie within its folder."""
    stored = (path for path in paths if format_by_name(path) not in TEXT_FORMATS)
    return {path[: slash.start()] for path in stored for slash in re.finditer("(?<![:/])/", path)}


def _split(location: str) -> tuple[str, list[str]]:
    """Its scheme and host, and the parts of its path."""
    path = re.sub("^[^/]+:(//[^/]*)?", "", location)
    return location.removesuffix(path), [part for part in posixpath.normpath(path or "/").split("/") if part]


def _no_data(name: str) -> DataError:
    return DataError(f"{name} does not exist, or holds no data, as Spark sees it")
