"""Scoring in onnxruntime."""

import os
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..readers import Feed, Interface, ModelFile
from .runtime import FILLERS, GAPS, RuntimeFailure, Scores, fed_values, id_text

_DTYPES = {"double": np.float64, "float": np.float32, "long": np.int64, "int": np.int32, "boolean": np.bool_}
_VALUES_PER_CALL = 4_000_000
_SILENT = 4


class Session:
    """One graph in onnxruntime, with the default optimizations that any other user of the file would get."""

    def __init__(self, file: ModelFile, interface: Interface) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        # onnxruntime's exceptions have no base class of their own.
        native = import_module("onnxruntime.capi.onnxruntime_pybind11_state")
        self._failures = tuple(
            each for each in vars(native).values() if isinstance(each, type) and issubclass(each, Exception)
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _SILENT
        try:
            self._session = onnxruntime.InferenceSession(file.content, options, providers=["CPUExecutionProvider"])
        except self._failures as error:
            raise RuntimeFailure(error) from None
        self._model, self._interface = file.model, interface
        self._positions = {str(id): position for position, id in enumerate(file.model.ids)}

        # A graph traced from one example row takes no more than that at a time.
        fixed = [each.shape[0] for each in self._session.get_inputs() if each.shape and isinstance(each.shape[0], int)]
        self._fixed_rows = fixed[0] if fixed else None

    def score(self, rows: pl.DataFrame) -> Scores:
        ids: list[str | None] = [None] * rows.height
        distances, errors = np.full(rows.height, np.nan), {}
        size = self._fixed_rows or max(1, _VALUES_PER_CALL // (len(self._model.features) + self._model.k))
        pending = [slice(start, min(start + size, rows.height)) for start in range(0, rows.height, size)]
        while pending:
            part = pending.pop()
            try:
                ids[part], distances[part] = self._run(rows[part])
            except (RuntimeFailure, *self._failures) as error:
                # One row can fail its whole batch, so halve the batch until that row is alone.
                if (middle := (part.start + part.stop) // 2) > part.start:
                    pending += [slice(part.start, middle), slice(middle, part.stop)]
                else:
                    errors[part.start] = str(RuntimeFailure(error))
        return Scores(ids, distances, errors).without_placeholders(self._positions)

    def _run(self, rows: pl.DataFrame) -> tuple[list[str | None], NDArray[np.float64]]:
        interface, count = self._interface, rows.height
        if self._fixed_rows:
            rows = rows[np.arange(self._fixed_rows) % count]
        assert interface.cluster is not None
        paths = [interface.cluster, *(interface.distance.paths if interface.distance else ())]
        feeds = {feed.path[0]: _tensor(rows, feed) for feed in interface.feeds}
        outputs = self._session.run([name for (name,) in paths], feeds)
        labels, *outputs = (np.reshape(np.asarray(output), (rows.height, -1))[:count] for output in outputs)

        ids: list[str | None] = [id_text(label) for label in labels[:, 0].tolist()]
        if not interface.distance:
            return ids, np.full(count, np.nan)
        table = np.hstack(outputs).astype(np.float64)
        chosen = [self._positions.get(str(id), 0) for id in ids] if table.shape[1] > 1 else 0
        distances = table[np.arange(count), chosen]
        return ids, np.sqrt(np.maximum(distances, 0)) if interface.distance.squared else distances


def _tensor(rows: pl.DataFrame, feed: Feed) -> NDArray[Any]:
    columns = [_column(rows[name], feed) for name in feed.columns]
    columns = columns or [np.full(rows.height, FILLERS[feed.type], _DTYPES.get(feed.type, object))]
    return np.column_stack(columns) if feed.vector else columns[0]


@np.errstate(over="ignore")
def _column(column: pl.Series, feed: Feed) -> NDArray[Any]:
    dtype = _DTYPES.get(feed.type, object)
    if feed.type in ("double", "float") and column.dtype.is_numeric():
        return column.to_numpy().astype(dtype)
    values = [GAPS.get(feed.type) if value is None else value for value in fed_values(column, feed)]
    try:
        if all(type(value) is type(FILLERS[feed.type]) for value in values):
            return np.array(values, dtype)
    except OverflowError:
        pass
    raise RuntimeFailure(f"the input {feed.path[0]!r} has the type {feed.type}, which cannot hold this value")
