"""Frames that wait on disk."""

import io
import tempfile
import weakref

import polars as pl

from ...model import OutputError


class Spool:
    """Its file has no name, so the system removes it however the process ends. For one thread."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="kferry-")  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._offsets = [0]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> pl.DataFrame:
        start, stop = self._offsets[index], self._offsets[index + 1]
        self._file.seek(start)
        return pl.read_ipc_stream(self._file.read(stop - start))

    def append(self, frame: pl.DataFrame) -> None:
        frame.write_ipc_stream(buffer := io.BytesIO())
        try:
            self._file.seek(self._offsets[-1])
            self._file.write(buffer.getbuffer())
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"cannot write a scratch copy of the table in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room"
            ) from None
        self._offsets.append(self._file.tell())
