"""Tables on S3. Each object is copied to a scratch file, once, so every format is read as usual and passes agree."""

import re
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from ..model import DataError, S3Error, S3Path, scratch_for
from .folders import FileSet, matches
from .formats import database_by_content, database_on_s3
from .streams import Stream, changed_input

_OBJECTS_AT_ONCE = 8
_READ_BYTES = 2**20


class ObjectSet(FileSet):
    """A folder or a glob, as one listing showed it."""

    @cached_property
    def _etags(self) -> dict[str, str]:
        first, *rest = self._pattern
        listing = S3Path(self._root).listing(re.split(r"[*?[]", first)[0], deep=bool(rest) or first == "**")
        found = {name: each for name, each in listing if name and not name.endswith("/")}
        folders = {name[: slash.start()] for name in found for slash in re.finditer("/", name)}
        # Some tools mark a folder with an empty object of its name.
        return {name: each["ETag"] for name, each in found.items() if each["Size"] or name not in folders}

    @cached_property
    def _possible_logs(self) -> list[str]:
        return [name for name in self._etags if re.search(r"/(_delta_log|\.hoodie|metadata)/", name)]

    def _find(self) -> list[str]:
        names = [name for name in self._etags if matches(name.split("/"), self._pattern)]
        if odd := [name for name in names if {"", ".", ".."} & set(name.split("/"))]:
            raise DataError(f"{self._root} holds the key {odd[0]!r}, which no path can name. Rename it")
        return [name for name in names if self._is_folder or not self._has_unasked_dot(name)]

    def _has_unasked_dot(self, name: str) -> bool:
        """As on a disk, a wildcard passes over a name that starts with a dot."""
        dotted = [each for each in self._pattern if each.startswith(".")]
        return any(part[0] == "." and not any(fnmatchcase(part, each) for each in dotted) for part in name.split("/"))

    def _holds(self, folder: str, pattern: str) -> bool:
        path, wanted = S3Path(folder), pattern.split("/")
        if self._root in path.parents:  # The listing has all that is in it.
            start = "/".join(path.parts[len(self._root.parts) :]) + "/"
            names = (name.removeprefix(start) for name in self._possible_logs if name.startswith(start))
        elif len(path.parts) > 1:
            names = (name for name, _ in path.listing(wanted[0] + "/"))
        else:
            return False
        with suppress(S3Error):  # A folder above the table may be closed to the user.
            return any(matches(name.split("/")[: len(wanted)], wanted) for name in names)
        return False

    def streams(self) -> list[Stream]:
        depth = len(self._root.parts)
        return _copied_streams({each: self._etags["/".join(each.parts[depth:])] for each in self.paths})


class _Copies:
    """A scratch folder, which lasts as long as any stream of it."""

    def __init__(self, path: Path) -> None:
        stack = ExitStack()
        self.folder = stack.enter_context(scratch_for(path))
        self.remove = weakref.finalize(self, stack.close)


def object_stream(name: str, path: Path) -> Stream:
    """As `Stream(name, path)` is for a local file."""
    return _copied_streams({path: None})[0]


def _copied_streams(etags: Mapping[Path, str | None]) -> list[Stream]:
    """A stream for each object. One that no longer has its ETag is an error."""
    copies = _Copies(next(iter(etags)))

    def copied(index: int, path: Path) -> Stream:
        copy = copies.folder / str(index)
        try:
            with S3Path(path).reader(etags[path]) as source, copy.open("wb") as file:
                if kind := database_by_content(source.peek()):
                    raise database_on_s3(path, kind)
                while not stopped and (block := source.read(_READ_BYTES)):
                    file.write(block)
        except S3Error as error:
            if etags[path] and error.code in ("PreconditionFailed", "NoSuchKey"):
                raise changed_input(str(path)) from None
            raise DataError(f"Cannot read {path}: {error.strerror}") from None
        except OSError as error:
            raise DataError(
                f"Cannot copy {path} to this machine: {error.strerror}. Set TMPDIR to a disk with room"
            ) from None
        return Stream(str(path), copy, copies)

    stopped, pool = False, ThreadPoolExecutor(_OBJECTS_AT_ONCE, "kferry-download")
    try:
        return list(pool.map(copied, range(len(etags)), etags))
    except BaseException:
        stopped = True
        pool.shutdown()
        copies.remove()
        raise
    finally:
        pool.shutdown()
