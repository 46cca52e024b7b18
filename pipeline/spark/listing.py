"""The files of an input on Spark: which of them Spark reads, and whether they stay as they are."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from ...model import DataError
from ...tables import TEXT_FORMATS, changed_input, check_no_lake, format_by_name, is_hidden, warn_of_hidden
from .delimited import shown_path


class Listing:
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
        for path in shown:
            if format_by_name(path) and not all("=" in folder for folder in entries[path][1:-1]):
                raise DataError(
                    f"{self._name} holds {shown_path(path)} in a subfolder, which Spark would skip. "
                    "Choose the files with a glob, or move them into one folder"
                )
        for path in sorted(shown, key=lambda each: format_by_name(each) is None):
            status = self._system.getFileStatus(self._jvm.org.apache.hadoop.fs.Path(path))
            if status.isFile() and status.getLen():
                file = self._system.open(status.getPath())
                try:
                    return path, bytes(file.readNBytes(16))
                finally:
                    file.close()
        raise DataError(f"{self._name} does not exist, or holds no data, as Spark sees it")

    def _entries(self) -> Iterator[tuple[str, list[str]]]:
        """Each match and all that is within it, with the parts of its path from the match's own name on."""
        for depth in count():
            if not (paths := self._glob(self._pattern + "/*" * depth)):
                return
            yield from ((path, path.split("/")[-1 - depth :]) for path in paths)

    def _check_no_lake(self, entries: dict[str, list[str]], shown: list[str]) -> None:
        if shown == [self._pattern] and self._system.isFile(self._jvm.org.apache.hadoop.fs.Path(self._pattern)):
            return
        # Text files are no part of such a table, even if they lie within its folder.
        stored = [path for path in shown if format_by_name(path) not in TEXT_FORMATS]
        above = {path[: slash.start()] for path in stored for slash in re.finditer("(?<![:/])/", path)}
        # Folders within the listing need no further request, unless they have an entry that could be a log.
        likely = {path.rpartition("/")[0] for path, parts in entries.items() if re.match("[_.]|metadata$", parts[-1])}
        check_no_lake(
            self._name, {each for each in above | likely if each in likely or each not in entries}, self._holds
        )

    def _holds(self, folder: str, pattern: str) -> bool:
        with suppress(Py4JJavaError):  # A folder above the table may be closed to the user.
            return bool(self._glob(re.sub(r"([][*?{}\\])", r"\\\1", folder) + "/" + pattern))
        return False

    def _glob(self, pattern: str) -> list[str]:
        """Joined in Java, since a call for each of many files is slow."""
        files = self._jvm.org.apache.hadoop.fs
        if not (found := self._system.globStatus(files.Path(pattern))):
            return []
        paths = self._jvm.scala.runtime.ScalaRunTime.genericWrapArray(files.FileUtil.stat2Paths(found))
        return paths.mkString("\0").split("\0")


class Snapshot:
    """The size and time of each file of a table. Spark would read a file that was cut without a word."""

    def __init__(self, session: SparkSession, name: str) -> None:
        self._session, self._name = session, name
        self.files = self._list()

    def check_unchanged(self) -> None:
        if changed := self.files - self._list():
            raise changed_input(shown_path(min(changed)[0]))

    def _list(self) -> set[tuple[str, int, int]]:
        try:
            files = self._session.read.load(self._name, "binaryFile", recursiveFileLookup=True)
        except AnalysisException:
            return set()
        return {
            (path, size, time)
            for path, size, time in files.selectExpr("path", "length", "unix_micros(modificationTime)").collect()
        }
