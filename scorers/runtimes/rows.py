"""Turns the engine's columns back into the raw values that an outside runtime takes."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from ...engine import Floats
from ...model import UNSEEN, Model, TextInput
from ...tables import category_text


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
