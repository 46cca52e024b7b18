"""What all outside runtimes have in common."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...model import Model
from ..readers import Feed, Interface, ModelFile, ValueType

_LONGEST_MESSAGE = 200

FILLERS: Mapping[ValueType, Any] = {"double": 0.0, "float": 0.0, "long": 0, "int": 0, "boolean": False, "string": ""}
"""What is sent to an input that the file demands and never uses."""

GAPS: Mapping[ValueType, Any] = {"double": math.nan, "float": math.nan, "string": ""}
"""What stands for a missing value where null cannot."""


class RuntimeFailure(Exception):
    """A runtime's own complaint, cut to one line."""

    def __init__(self, message: object, in_import: bool = False) -> None:
        self.in_import = in_import
        super().__init__(" ".join(str(message).split())[:_LONGEST_MESSAGE])


class Scores(NamedTuple):
    ids: list[str | None]
    """Each row's cluster id, as text. None if the runtime gave none."""
    distances: NDArray[np.float64]
    """Plain, never squared. NaN if the runtime gave none."""
    errors: Mapping[int, str]
    """By row, what the runtime raised."""

    def without_placeholders(self, known: Container[str | None]) -> "Scores":
        """An integer output has no null, so a refused row may come as an id that is no cluster's, with no distance."""
        answered = np.isfinite(self.distances).tolist()
        ids = [id if id in known or found else None for id, found in zip(self.ids, answered, strict=True)]
        return self._replace(ids=ids)


@dataclass(frozen=True)
class Runtime:
    """A model file, loaded in an outside runtime."""

    name: str
    version: str
    file: ModelFile
    interface: Interface
    score: Callable[[pl.DataFrame], Scores]
    """Takes a column for each of the model's inputs: Float64 for numbers, String for text, null where missing."""

    @property
    def model(self) -> Model:
        return self.file.model


def fed_values(column: pl.Series, feed: Feed) -> list[Any]:
    """The column in the type that the file declares, with None where it is missing.

    A value that this type cannot hold is left as it is, for the runtime to refuse.
    """
    if column.dtype == pl.String:
        values, convert = column.to_list(), _FROM_TEXT.get(feed.type)
    else:
        values, convert = column.cast(pl.Float64).fill_nan(None).to_list(), _FROM_NUMBER.get(feed.type)
    return values if convert is None else [None if value is None else convert(value) for value in values]


def id_text(value: object) -> str:
    """A runtime may give the id 3 as text, as an integer or as 3.0."""
    return str(_whole(value) if isinstance(value, float) else value)


def _whole(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


def _number(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return text or None


def _integer(text: str) -> float | str | None:
    try:
        return int(text)
    except ValueError:
        return text or None


_FROM_NUMBER: Mapping[ValueType, Callable[[float], Any]] = {
    "long": _whole,
    "int": _whole,
    "boolean": lambda number: bool(number) if number in (0, 1) else number,
    "string": id_text,
}
_FROM_TEXT: Mapping[ValueType, Callable[[str], Any]] = {
    "double": _number,
    "float": _number,
    "long": _integer,
    "int": _integer,
    "boolean": lambda text: {"true": True, "false": False, "": None}.get(text, text),
}
