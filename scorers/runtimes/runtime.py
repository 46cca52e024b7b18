"""What all outside runtimes have in common: the raw values that they take, and the scores that they give."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...engine import Floats
from ...model import UNSEEN, Model, TextInput
from ...tables import category_text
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


def _parsed(kind: Callable[[str], float], text: str) -> float | str | None:
    try:
        return kind(text)
    except ValueError:
        return text or None


_FROM_NUMBER: Mapping[ValueType, Callable[[float], Any]] = {
    "long": _whole,
    "int": _whole,
    "boolean": lambda number: bool(number) if number in (0, 1) else number,
    "string": id_text,
}
_FROM_TEXT: Mapping[ValueType, Callable[[str], Any]] = {
    "double": partial(_parsed, float),
    "float": partial(_parsed, float),
    "long": partial(_parsed, int),
    "int": partial(_parsed, int),
    "boolean": lambda text: {"true": True, "false": False, "": None}.get(text, text),
}


def raw_rows(model: Model, columns: Iterable[Floats], sources: Sequence[pl.Series] | None = None) -> pl.DataFrame:
    """A column for each input. An unseen category keeps its text from `sources`, or else gets a made-up one."""
    raw = {}
    for place, (column, values) in enumerate(zip(model.inputs, columns, strict=True)):
        series = pl.Series(np.asarray(values, dtype=np.float64), nan_to_null=True)
        if isinstance(column, TextInput):
            unseen = (series == UNSEEN).fill_null(False)
            series = pl.Series([*column.vocabulary, _unseen_text(column)]).gather(series.cast(pl.Int64))
            if sources is not None:
                series = category_text(sources[place]).zip_with(unseen, series)
        raw[column.name] = series
    return pl.DataFrame(raw)


def _unseen_text(column: TextInput) -> str:
    """Digits, because the file may declare its categories to be numbers."""
    known = {text.partition(".")[0] for text in column.vocabulary}
    return next(text for text in map(str, range(9999, 10_000 + len(known))) if text not in known)
