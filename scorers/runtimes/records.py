"""Scoring in runtimes that take one record at a time: those for PMML and PFA."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..readers import Distance, Feed, Interface, ModelFile, Path
from .runtime import FILLERS, GAPS, RuntimeFailure, Scores, fed_values, id_text

_VALUES_PER_CALL = 100_000
# Avro wraps the value of a union in a one-entry map, under the name of its type.
_UNION_TAGS = frozenset({"double", "float", "long", "int", "string", "array", "map"})


class Reply(NamedTuple):
    value: Any = None
    error: str | None = None
    in_import: bool = False


def score_records(
    file: ModelFile, interface: Interface, predict: Callable[[list[Any]], list[Reply]], rows: pl.DataFrame
) -> Scores:
    replies = []
    for part in rows.iter_slices(max(1, _VALUES_PER_CALL // rows.width)):
        replies += predict(_records(part, interface.feeds, null_is_absent=file.format == "pmml"))

    assert interface.cluster is not None
    found = (_find(reply.value, interface.cluster) for reply in replies)
    ids = [None if value is None else id_text(value) for value in found]
    distances = np.full(len(ids), np.nan)
    positions = {str(id): position for position, id in enumerate(file.model.ids)}
    if interface.distance:
        for row, (id, reply) in enumerate(zip(ids, replies, strict=True)):
            if id in positions:
                distances[row] = _distance(reply.value, interface.distance, id, positions[id])
    errors = {row: str(RuntimeFailure(reply.error)) for row, reply in enumerate(replies) if reply.error}
    return Scores(ids, distances, errors).without_placeholders(positions)


def _records(rows: pl.DataFrame, feeds: tuple[Feed, ...], null_is_absent: bool) -> list[Any]:
    records: list[Any] = [{} for _ in range(rows.height)]
    for feed in feeds:
        columns = [fed_values(rows[name], feed) for name in feed.columns]
        if not (feed.nullable or null_is_absent):
            columns = [[GAPS.get(feed.type) if value is None else value for value in column] for column in columns]
        columns = columns or [[None if null_is_absent else FILLERS[feed.type]] * rows.height]
        values = [list(row) for row in zip(*columns, strict=True)] if feed.vector else columns[0]
        if not feed.path:
            return values
        *parents, name = feed.path
        for record, value in zip(records, values, strict=True):
            for parent in parents:
                record = record.setdefault(parent, {})
            if value is not None or not null_is_absent:
                record[name] = value
    return records


def _find(value: Any, path: Path) -> Any:
    for name in path:
        if isinstance(value, dict) and name not in value and len(value) == 1:
            (value,) = value.values()
        value = value.get(name) if isinstance(value, dict) else None
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= _UNION_TAGS:
        (value,) = value.values()
    return value


def _distance(result: Any, output: Distance, id: str, position: int) -> float:
    value = _find(result, output.paths[position if len(output.paths) > 1 else 0])
    if isinstance(value, list):
        value = value[position]
    elif isinstance(value, dict):
        value = value.get(id)
    if not isinstance(value, int | float) or value < 0:
        return math.nan
    return math.sqrt(value) if output.squared else value
