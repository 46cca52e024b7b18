"""The errors that kferry raises on purpose. The command line prints them without a traceback.

A message mentions an option through `option`, which leaves a mark. The mark is spelled only when the message is
shown: as a keyword to a Python caller, and as a flag to a shell user.
"""

import json
import re
import shlex
import sys
import warnings
from collections.abc import Mapping
from typing import Self

# Unicode keeps these two code points for a program's own use, and `repr` escapes them in a user's text.
_MARK = re.compile("\ufdd0([a-z_]+)(?:=([ -~]+?))?\ufdd1")


def option(name: str, value: str | float | None = None) -> str:
    """The mark for an option, perhaps with a value."""
    return f"\ufdd0{name}\ufdd1" if value is None else f"\ufdd0{name}={json.dumps(value)}\ufdd1"


def flag_name(name: str) -> str:
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")


def for_shell(message: str) -> str:
    """With each option as in `--bad-rows keep`."""

    def spelled(mark: re.Match[str]) -> str:
        value = True if mark[2] is None else json.loads(mark[2])
        return flag_name(mark[1]) + ("" if value is True else f" {shlex.quote(str(value))}")

    return _MARK.sub(spelled, message)


def for_python(message: str) -> str:
    """With each option as in `bad_rows="keep"`. Within a sentence, a bare keyword keeps its `=` to stand out."""

    def spelled(mark: re.Match[str]) -> str:
        if mark[2] is None:
            return mark[1] + "=" * (mark.start() > 0)
        return f"{mark[1]}={'True' if mark[2] == 'true' else mark[2]}"

    return _MARK.sub(spelled, message)


class _Message(Exception):
    def __init__(self, message: str = "") -> None:
        super().__init__(for_python(message))
        self.message = message
        """With its options still marked."""


class KferryError(_Message):
    """Something that the user can put right. The message says what, where and how."""

    def within(self, place: object) -> Self:
        """The same error, told as having happened in `place`."""
        return type(self)(f"{place}: {self.message}")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same error, for a caller who knows some options by other names."""
        return type(self)(
            _MARK.sub(lambda mark: mark[0].replace(mark[1], names.get(mark[1], mark[1]), 1), self.message)
        )


class UsageError(KferryError, ValueError):
    """An option or argument is wrong."""


class DataError(KferryError, ValueError):
    """A table cannot be read, trained on or scored."""


class RowError(DataError):
    """One row of a table is at fault, and the message says which."""


class InvalidModelError(KferryError, ValueError):
    """A model is damaged, breaks its format's specification, or is past a stated limit."""


class UnsupportedModelError(KferryError, ValueError):
    """A model is valid, but uses something that kferry or the target format cannot express."""


class OutputError(KferryError):
    """An output cannot be written."""


class MissingDependencyError(KferryError):
    """An optional package or program is not installed."""


def missing_lake(name: str, package: str) -> MissingDependencyError:
    return MissingDependencyError(
        f"{name} needs the extra `lake`, for {package}. Run: pip install 'kferry[lake]', "
        "or `pip install '.[lake]'` in kferry's folder"
    )


def already_exists(name: object) -> OutputError:
    return OutputError(f"{name} already exists. Pass {option('overwrite', True)} to replace it")


def is_an_input(name: object) -> OutputError:
    return OutputError(f"{name} is an input, and an input is never replaced. Choose another output")


def would_join_input(name: object, table: object) -> OutputError:
    return OutputError(f"{name} would become part of the input {table}. Write it somewhere else")


class KferryWarning(_Message, UserWarning):
    """A result stands, but deserves a look."""


def warn(message: str) -> None:
    """Give a `KferryWarning`, from the line of the caller's own program that led to it."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("kferry."):
        level, frame = level + 1, frame.f_back
    warnings.warn(KferryWarning(message), stacklevel=level)
