"""Scores a dict in plain Python, for services that take one row at a time.

Only ordinary rows are answered here. The rest get None, and take the general path, which has the last word.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine import BAD_ROW, Engine
from ..model import UNSEEN, column_spans
from ..tables import PLAIN, cell_vector, holds_columns, value_text
from .binding import Binder
from .categories import CategoryCodes
from .far_rows import FarRows
from .outputs import FAR_FLAG, FLAG_SEPARATOR, MISSING_FLAG, UNSEEN_FLAG

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NUMBER_TYPES = frozenset({int, bool, float, np.float64, np.float32, np.int64, np.int32})


class RowScorer:
    def __init__(self, engine: Engine, binder: Binder) -> None:
        model = engine.model
        self._engine, self._binder = engine, binder
        self._plan = [
            (
                binder.wanted[span.start],
                name,
                binder.categories.get(name),
                binder.markers[model.input_names[span.start]],
                span.stop - span.start if name in model.vectors else 0,
            )
            for name, span in column_spans(model.inputs).items()
        ]
        self._far = FarRows(model)

    def __call__(self, row: Mapping[Any, Any]) -> tuple[int, float, str] | None:
        """The position, distance and flags."""
        try:
            return self._score(row)
        except KeyError:
            if (
                holds_columns(row)
                or self._binder.vectors
                or any(cell_vector(each) is not None for each in row.values())
            ):
                return None
            values, positions = list(row.values()), self._binder.positions([str(key) for key in row])
            return self._score({key: values[at] for key, at in zip(self._binder.wanted, positions, strict=True)})

    def _score(self, row: Mapping[Any, Any]) -> tuple[int, float, str] | None:
        values, gaps, unseen = [], [], []
        for key, name, categories, markers, length in self._plan:
            value = row[key]
            if length:
                vector = cell_vector(value)
                if vector is None or len(vector) != length or markers or not np.isfinite(vector).all():
                    return None
                values += vector.tolist()
                continue
            if categories is None:
                # x - x is 0 for a finite number only.
                if type(value) is float and value - value == 0 and not markers:
                    values.append(value)
                    continue
                value = _number(value)
            else:
                code = categories.exact.get(value) if type(value) is str else None
                value = _code(value, categories) if code is None else code
                if value == UNSEEN:
                    unseen.append(UNSEEN_FLAG + name)
            if value is None:
                return None
            if value != value or value in markers:
                gaps.append(name)
            values.append(value)

        position, distance = self._engine.assign_one(values)
        if position == BAD_ROW:
            return None
        flags = [MISSING_FLAG + name for name in gaps] + unseen if gaps else unseen
        if self._far.holds(values, gaps, position, distance):
            flags.append(FAR_FLAG)
        return position, distance, FLAG_SEPARATOR.join(flags)


def _number(value: Any) -> float | None:
    if type(value) in _NUMBER_TYPES or (type(value) is str and _PLAIN_NUMBER.fullmatch(value)):
        try:
            number = float(value)
        except OverflowError:
            return None
        return None if math.isinf(number) else number
    return math.nan if value is None else None


def _code(value: Any, categories: CategoryCodes) -> float | None:
    if type(value) is not str and type(value) not in _NUMBER_TYPES and value is not None:
        return None
    if (text := value_text(value)) is None:
        return math.nan
    code = categories.exact.get(text)
    return categories.match(text, PLAIN, typed=type(value) not in (str, bool)) if code is None else code
