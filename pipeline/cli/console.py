"""What the commands print. Results go to standard output, and everything else to standard error.

Text is never read as markup, and control characters are shown as escapes, because much of it comes from users' files.
"""

import re
import sys
import time
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ...model import for_shell
from ..options import Progress

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0


def printable(text: str) -> str:
    """`text` with nothing that a terminal would obey, other than line ends."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "", *, stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(printable(for_shell(text)).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=stderr)


def notice(text: str) -> None:
    say(text, stderr=True)


def warning(text: str) -> None:
    notice(f"warning: {text}")


def error(text: str) -> None:
    notice(f"error: {text}")


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, left: Container[int] = (0,), stderr: bool = False
) -> None:
    """Aligned columns, never cut or wrapped. Those at the positions in `left` align left, and the rest right."""
    lines = [[printable(str(cell)).replace("\n", "\\n") for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        spaces = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + spaces[at] if at in left else spaces[at] + cell for at, cell in enumerate(line)]
        say("  ".join(cells).rstrip(), stderr=stderr)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text if not unicodedata.combining(each))


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """Progress of a long job: a bar on a terminal, and a line now and then in a log. A short job shows none."""
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if on_terminal else _LOG_SECONDS)
    bar: Progress | None = None

    def advance(rows: int, fraction: float | None) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if on_terminal:
            bar = bar or stack.enter_context(_bar(label))
            bar(rows, fraction)
        else:
            notice(f"{label}: {rows:,} rows" + ("" if fraction is None else f" ({fraction:.0%})"))
            due = time.monotonic() + _LOG_SECONDS

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(label: str) -> Iterator[Progress]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress as Display, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Display(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(printable(label), total=None)
        yield lambda rows, fraction: display.update(
            task, description=f"{printable(label)}: {rows:,} rows", completed=fraction, total=fraction and 1.0
        )
