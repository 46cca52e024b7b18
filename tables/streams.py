"""The bytes of an input, which can be read again even if they came through a pipe."""

import codecs
import gzip
import io
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from ..model import DataError, option
from .formats import GZIP_START

BLOCK_BYTES = 6 * 2**20
LONGEST_ROW_BYTES = 32 * 2**20


class Stream:
    """A regular file, or else a copy of a pipe in a temporary file that has no name, and so cannot be left behind."""

    def __init__(self, name: str, source: Path | IO[bytes], owner: object = None) -> None:
        """`owner` is kept alive, for a file that lasts only as long as that does."""
        self.name, self._owner = name, owner
        self._lock = threading.Lock()
        with self._errors(), ExitStack() as stack:
            if isinstance(source, Path) and source.is_file():
                self.source: Path | IO[bytes] = source
                self.size, self._version = source.stat().st_size, _version(source)
            else:
                pipe = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
                self.source = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self.source.close)
                shutil.copyfileobj(pipe, self.source, BLOCK_BYTES)
                self.size = self.source.tell()
        with self._open() as (file, raw):
            self.is_gzip = file is not raw

    def check_unchanged(self) -> None:
        if isinstance(self.source, Path) and _version(self.source) != self._version:
            raise changed_input(self.name)

    def read(self, size: int) -> bytes:
        """The first bytes, or all of them for -1."""
        with self._open() as (file, _):
            return file.read(size)

    def text(self, encoding: str, columns: int = 1) -> Iterator[tuple[bytes, float]]:
        """Blocks of UTF-8 that end at a line end, each with the share of the file read so far. Only a short file
        has a short block, so its last rows are together."""
        # Each column of a batch has a fixed cost, which a wide table spreads over larger blocks.
        size = BLOCK_BYTES * min(1 + columns // 192, 3)
        carry, first = b"", True
        for block, last, progress in self._blocks(encoding, size):
            if first:
                block, first = block.removeprefix(codecs.BOM_UTF8), False
            # A carriage return at the very end may be half of a CRLF.
            end = len(block) if last else block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end or last:
                yield carry + block[:end], 1.0 if last else min(progress, 0.999)
                carry = block[end:]
            elif len(carry := carry + block) > LONGEST_ROW_BYTES:
                raise DataError(f"{self.name} has a line longer than the limit of {LONGEST_ROW_BYTES >> 20} MB")

    def _blocks(self, encoding: str, size: int) -> Iterator[tuple[bytes, bool, float]]:
        with self._open() as (file, raw):
            if codecs.lookup(encoding).name == "utf-8":
                # Reading on to the line's end spares `text` a copy, and `join` lets other threads run meanwhile.
                blocks = iter(lambda: b"".join([file.read(size), file.readline(size // 64)]), b"")
            else:
                text = io.TextIOWrapper(file, encoding, newline="")
                blocks = iter(lambda: text.read(size).encode(), b"")
            try:
                block = next(blocks, b"")
                for following in blocks:
                    if len(following) < size:
                        block += following
                    else:
                        yield block, False, raw.tell() / self.size
                        block = following
            except UnicodeError:
                raise DataError(
                    f"{self.name} is not {encoding} text. Give its encoding with {option('encoding')}"
                ) from None
            yield block, True, 1.0

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, IO[bytes]]]:
        """The content, and the file under it."""
        with self._errors():
            source = self.source
            with (
                source.open("rb") if isinstance(source, Path) else io.BufferedReader(_Cursor(source, self._lock)) as raw
            ):
                yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_START) else raw, raw

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is cut off or damaged: {error}") from None
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror}") from None


def changed_input(name: str) -> DataError:
    return DataError(f"{name} was changed, replaced or removed while it was being read. Run again once it is complete")


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Cursor(io.RawIOBase):
    """One reader's place in a file that others may be reading too."""

    def __init__(self, file: IO[bytes], lock: threading.Lock) -> None:
        self._file, self._lock, self._position = file, lock, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            self._file.seek(self._position)
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def check_utf8(data: bytes, name: str, first_line: int) -> None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise DataError(
            f"{name}, line {line}: byte 0x{data[error.start]:02X} is not UTF-8. "
            f"Give the file's encoding with {option('encoding')}, such as cp1252 or utf-16"
        ) from None
