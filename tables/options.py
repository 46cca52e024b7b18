"""How the user wants a table to be read."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from ..model import Model, UsageError
from ..model.options import LIST, Form, Options

MISSING_IN_TEXT_FILES = ("NA",)
"""A gap in any column of a text file, unless the user gives other spellings. A typed table has nulls of its own."""

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


def _encoding(mark: str, given: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), given or "utf-8")
    except (LookupError, TypeError):
        raise UsageError(f"{mark} names no text encoding: {given!r}. Try cp1252 or utf-16") from None
    return given


def _delimiter(mark: str, given: Any) -> str:
    delimiter = _DELIMITER_NAMES.get(str(given).lower(), str(given))
    if len(delimiter.encode(errors="replace")) != 1 or delimiter in '"\r\n':
        raise UsageError(f"{mark} must be one character, such as ';', or 'tab', not {given!r}")
    return delimiter


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    encoding: Annotated[str | None, Form("NAME", _encoding)] = None
    """The encoding of a text table, if not UTF-8. It is never guessed."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the file leaves a doubt."""
    delimiter: Annotated[str | None, Form("CHAR", _delimiter)] = None
    """The field separator. By default the header shows it."""
    sheet: Annotated[str | int | None, Form("NAME")] = None
    """The sheet of an Excel workbook: its name, or its position from 1."""
    missing: Annotated[Sequence[str] | None, LIST] = None
    """The spellings of a gap in any column. By default those of training, or NA in text files."""

    @property
    def codec(self) -> str:
        return self.encoding or "utf-8"

    def as_in_training(self, model: Model) -> "TableOptions":
        """With the spellings of a gap that the model was trained with, unless others are given."""
        trained = model.training.settings.get("missing") if model.training else None
        return TableOptions.of(
            self, missing=trained if self.missing is None and isinstance(trained, list | tuple) else self.missing
        )

    def gaps(self, is_text: bool) -> tuple[str, ...]:
        return tuple(self.missing) if self.missing is not None else MISSING_IN_TEXT_FILES if is_text else ()
