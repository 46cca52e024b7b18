"""What the commands print. Results go to standard output, and everything else to standard error.

Text is never read as markup, and control characters are shown as escapes, because much of it comes from users' files.
"""

import re
import sys
import threading
import time
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ...model import Watcher, for_shell
from ..options import Progress

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUIET_SECONDS = 1.0
_LOG_SECONDS = 5.0
_REFRESH_SECONDS = 0.1
_NEARLY_DONE = 0.999
"""A full bar would stop its clock."""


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
    bar: Watcher | None = None

    def advance(rows: int, fraction: float | None) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if on_terminal:
            bar = bar or stack.enter_context(_display(estimates=True))
            bar(f"{label}: {rows:,} rows", fraction)
        else:
            notice(f"{label}: {rows:,} rows" + ("" if fraction is None else f" ({fraction:.0%})"))
            due = time.monotonic() + _LOG_SECONDS

    with ExitStack() as stack:
        yield advance


@contextmanager
def stages() -> Iterator[Watcher]:
    """On a terminal, a line with a job's stage and progress. It appears by itself once the job has taken a while."""
    current: tuple[str, float | None] = ("Starting", None)
    ended = threading.Event()

    def watch(doing: str, fraction: float | None) -> None:
        nonlocal current
        current = doing, fraction

    def show() -> None:
        if not ended.wait(_QUIET_SECONDS):
            with _display(estimates=False) as update:
                while not ended.wait(_REFRESH_SECONDS):
                    update(*current)

    with ExitStack() as stack:
        if sys.stderr.isatty():
            (shower := threading.Thread(target=show, daemon=True)).start()
            stack.callback(shower.join)
            stack.callback(ended.set)
        yield watch


@contextmanager
def _display(*, estimates: bool) -> Iterator[Watcher]:
    """A bar. It ends with the time left if it `estimates`, and else with the time taken."""
    from rich import progress as bars
    from rich.console import Console

    clock = bars.TimeRemainingColumn() if estimates else bars.TimeElapsedColumn()
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn(), clock
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        display.add_task("", total=None)
        task = display.tasks[0]

        def update(doing: str, fraction: float | None) -> None:
            task.total = None if fraction is None else 1.0  # `update` cannot take a total away.
            display.update(task.id, description=printable(doing), completed=min(fraction or 0.0, _NEARLY_DONE))

        yield update
