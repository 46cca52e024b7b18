"""Numbers the clusters by one column's mean."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...clustering.datasets import Block
from ...engine import LARGEST, Engine, evaluate
from ...engine.sums import Moments
from ...model import ColumnLimits, DataError, Input, Model, NumberInput, RowError, TextInput, option, vector_spans
from ...model.expressions import MISSING
from ..preparation import RawPart, TrainingRows, empty_rows, find_column


def ordering_input(name: str, rows: TrainingRows) -> Input:
    """Checked before the fit. The column need not be one that is clustered."""
    name = find_column("order_by", name, rows.columns)
    if name in vector_spans(rows.inputs):
        raise DataError(f"{option('order_by')} needs one number in each row, and {name!r} holds vectors")
    column = next((each for each in rows.inputs if each.name == name), NumberInput(name))
    if isinstance(column, TextInput) and name not in rows.options.orders and column.categories != ("false", "true"):
        raise DataError(f"{option('order_by')} needs numbers, and {name!r} holds categories. See {option('ordinal')}")
    return column


def ordered_by(column: Input, model: Model, rows: TrainingRows, limits: ColumnLimits | None) -> Model:
    """A value past the column's `limits` counts as at the limit. A cluster with no value at all comes last."""
    if column.name in model.input_names:
        moments = rows.blocks.reduce(partial(_of_input, Engine(model, 1), column, limits))
    else:
        moments = rows.scan(partial(_of_other_column, Engine(model, 1), column))
    if not moments.weight().any():
        raise DataError(f"{option('order_by')} needs numbers, and {column.name!r} has none")
    return replace(model, centers=model.centers[np.argsort(moments.mean()[:, 0], kind="stable")])


def _of_input(engine: Engine, column: Input, limits: ColumnLimits | None, block: Block) -> Moments:
    values = np.asarray(block.values[:, engine.model.input_names.index(column.name)], np.float64)
    if isinstance(column, TextInput):
        ranks = {category: float(rank) for rank, category in enumerate(column.categories)}
        values = evaluate([column], [column.lookup(ranks, MISSING, MISSING)], [values])[0]
    elif limits:
        values = values.clip(limits.far_below, limits.far_above)
    return Moments.of(values[:, None], engine.positions(block.values), engine.model.k, block.weights)


def _of_other_column(engine: Engine, column: Input, part: RawPart) -> Moments:
    block, (values,) = part.block(), part.read([column], [column.name])
    if (bad := np.flatnonzero(np.abs(values) >= LARGEST)).size:
        raise RowError(f"{part.locate(int(bad[0]))}, column {column.name!r}: {option('order_by')} needs a number here")
    kept = ~empty_rows(block.values)
    weights = None if block.weights is None else block.weights[kept]
    return Moments.of(values[kept, None], engine.positions(block.values[kept]), engine.model.k, weights)
