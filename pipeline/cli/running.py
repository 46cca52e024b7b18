"""Runs a command. This is the one place where failures become exit statuses."""

import atexit
import gc
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from traceback import format_exc, walk_stack
from types import FrameType
from typing import Annotated, Any

import typer

from ...model import KferryError, KferryWarning, UsageError
from . import console

COMMANDS = ("train", "score", "verify", "convert", "inspect", "report", "rename", "compare")
"""Each is a function in the module of the same name."""

BAD_INPUT = 2
UNEXPECTED = 70
"""EX_SOFTWARE in sysexits.h. Python would exit with 1, which here means drift or a difference."""
INTERRUPTED = 130
PIPE_CLOSED = 141

_RETRY_SECONDS = 0.01
_ADDRESS = re.compile(r"://|password\s*=|:.*@", re.IGNORECASE)
"""An argument that may hold a password."""
_LIBPQ_SETTINGS = re.compile(r"(?=.*\b(host|dbname|user)=)(\w+=\S* +)*password=")
"""A form of address that would be taken for the name of a file, and shown."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:  # The process is ours. Most of its objects are modules, not worth searching for garbage.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        sys.setswitchinterval(2e-4)  # A worker needs the GIL only to start its next long call.
    try:
        return _status(list(sys.argv[1:] if arguments is None else arguments))
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # A panic in Polars is not an Exception.
        with suppress(OSError, ValueError):  # Standard error may be what failed.
            console.notice(format_exc().rstrip())
            console.error("kferry failed in a way that it did not expect. Please report this, with the lines above")
        return UNEXPECTED


def _status(arguments: list[str]) -> int:
    try:
        with _plain_warnings(), _tidy_termination(), _compile_notice():
            status = _run(arguments or ["--help"])
            sys.stdout.flush()
            return status if arguments else BAD_INPUT
    except KeyboardInterrupt:
        console.error("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KferryError as error:
        console.error(error.message)
        return BAD_INPUT
    except OSError as error:
        console.error(str(error))
        return BAD_INPUT
    except MemoryError:
        console.error("out of memory")
        return BAD_INPUT


def _run(arguments: list[str]) -> int:
    values = [re.sub(r"^--[\w-]+=|^-\w", "", each) for each in arguments]  # As in --seed=7 or -k3.
    if any(map(_LIBPQ_SETTINGS.match, values)):
        raise UsageError("a PostgreSQL server is named by a URL, such as postgresql://user@host:5432/database")
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.callback()(_kferry)
    # Only the command in use is imported, which keeps start-up short.
    for name in set(arguments[:1]) & set(COMMANDS) or (() if arguments == ["--version"] else COMMANDS):
        app.command(name)(getattr(import_module(f".{name}", __package__), name))
    command = typer.main.get_command(app)
    try:
        with command.make_context("kferry", list(arguments), help_option_names=["-h", "--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        topic = f"kferry {arguments[0]}" if arguments[0] in COMMANDS else "kferry"
        message = error.format_message()
        for secret in sorted(filter(_ADDRESS.search, values), key=len, reverse=True):
            message = message.replace(secret, "...").replace(repr(secret)[1:-1], "...")
        console.error(f"{message}\nSee `{topic} --help`.")
        return BAD_INPUT
    return 0


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"kferry {version('kferry')}")
        raise typer.Exit


def _kferry(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fit k-means on a table, write it as PMML, PFA and ONNX, and get the same cluster everywhere.

    \b
    Example:
      kferry train examples/penguins.csv --out penguins -k 3
      kferry score penguins/model.onnx examples/new_penguins.csv --out scored.csv
    """


@contextmanager
def _plain_warnings() -> Iterator[None]:
    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *details: Any, **more: Any) -> None:
        if isinstance(message, KferryWarning):
            console.warning(message.message)
        else:
            show_others(message, category, *details, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("default", KferryWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """Let Ctrl-C and a scheduler's SIGTERM unwind the stack, so that scratch files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, _stop))
        yield


def _stop(number: int, frame: FrameType | None) -> None:
    if any(each.f_globals.get("__package__") == "llvmlite.binding" for each, _ in walk_stack(frame)):
        # The compiler calls back into Python, where an exception would be printed and then lost.
        threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()
    else:
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)


@contextmanager
def _compile_notice() -> Iterator[None]:
    from ...engine import on_compile

    @cache
    def announce() -> None:
        console.notice("Compiling the engine for this processor. Later runs start at once.")

    on_compile.append(announce)
    try:
        yield
    finally:
        on_compile.remove(announce)
