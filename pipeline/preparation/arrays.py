"""Rows from a 2-D array. Every column is kept, and one of float64 or float32 is never copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...clustering.datasets import Block, MemoryDataset, array_dataset
from ...engine import Floats
from ...model import DataError, Input, NumberInput, NumberRules, TextInput, UsageError, option, positional_names
from ...scorers import first_error, row_in_memory
from ...tables import Notation
from .options import PreparationOptions
from .rows import TrainingRows, empty_row_warnings, without_empty_rows
from .validity import are_in_range, check_weights, range_problems


def as_array(data: Any) -> NDArray[Any] | None:
    """`data` as floats if it is an array or a list of rows, and None if it is some other kind of table."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        if data.dtype.kind in "cmM":
            raise DataError(f"expected an array of real numbers, not of {data.dtype}")
    elif not isinstance(data, list | tuple) or any(isinstance(row, Mapping) for row in data[:1]):
        return None
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.float64), np.nan)
        is_narrow = isinstance(data, np.ndarray) and np.can_cast(data.dtype, np.float32)
        values = np.asarray(data, np.float32 if is_narrow else np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        reason = str(error).partition(":")[0]  # What follows is the value, which may be a URL with a password.
        raise DataError(f"expected rows of numbers, all of one length: {reason}. For text, pass a table") from None
    if values.ndim != 2 or not values.size:
        raise DataError(f"expected a 2-D array with at least one row and one column, found shape {values.shape}")
    return values


def array_rows(
    values: Floats,
    options: PreparationOptions,
    threads: int,
    inputs: Sequence[Input] | None = None,
    missing: Sequence[str] = (),
) -> TrainingRows:
    """`inputs` are those of an older model whose features are kept."""
    names = positional_names(values.shape[1])
    for keyword in ("columns", "exclude", "categorical", "ordinal", "weight"):
        if options.named_columns[keyword]:
            raise UsageError(
                f"{option(keyword)} needs named columns, and an array has none. Slice the array, or pass a table"
            )
    options = options.for_columns(names)
    codes = Notation(missing=tuple(missing)).missing_codes
    if codes.size:
        values = np.where(np.isin(values, codes), np.nan, values)
    rules = NumberRules(missing_values=tuple(sorted(codes.tolist())))
    _check_values(values, names, options.log)
    whole = _ArrayPart(values, None if options.weight is None else _checked_weights(options.weight, len(values)))
    kept = without_empty_rows(whole.block())
    if not len(kept.values):
        raise DataError("the array holds only gaps, so there is nothing to train on")
    return TrainingRows(
        inputs=inputs or [NumberInput(name, rules) for name in names],
        blocks=array_dataset(kept.values, kept.weights, threads),
        lacks_empty_rows=len(kept.values) < len(values),
        in_order=array_dataset(values, None, threads).map,
        warnings=empty_row_warnings(len(values) - len(kept.values)),
        options=replace(options, weight=None),
        columns=names,
        raw=MemoryDataset(range(0, len(values), whole.step), threads),
        open_part=whole.cut,
        positional=inputs is None,
    )


def _check_values(values: Floats, names: Sequence[str], logged: Sequence[str]) -> None:
    if not (are_in_range(values, False) and all(are_in_range(values[:, names.index(name)], True) for name in logged)):
        found = (
            range_problems(column, pl.Series(name, column), name in logged)
            for name, column in zip(names, values.T, strict=True)
        )
        raise first_error([problem for problems in found for problem in problems])


def _checked_weights(given: Any, rows: int) -> Floats:
    weights = np.asarray(given)
    if weights.shape != (rows,) or weights.dtype.kind not in "biuf":
        raise UsageError(f"weight needs one number for each of the {rows:,} rows, not {weights.dtype}{weights.shape}")
    weights = np.ascontiguousarray(weights, np.float64)
    check_weights(weights, pl.Series("weight", weights), row_in_memory)
    if not weights.any():
        raise DataError("every row has a weight of 0, so there is nothing to train on")
    return weights


@dataclass(frozen=True)
class _ArrayPart:
    values: Floats
    weights: Floats | None
    first_row: int = 0

    @property
    def step(self) -> int:
        return max(2**20 // self.values.shape[1], 1)

    def cut(self, start: int) -> "_ArrayPart":
        rows = slice(start, start + self.step)
        return _ArrayPart(self.values[rows], None if self.weights is None else self.weights[rows], start)

    def block(self) -> Block:
        return Block(self.values, self.weights)

    def locate(self, row: int) -> str:
        return row_in_memory(self.first_row + row)

    def read(self, inputs: Sequence[Input], columns: Sequence[str]) -> list[Floats]:
        by_name = dict(zip(positional_names(self.values.shape[1]), self.values.T, strict=True))
        gaps = np.full(len(self.values), np.nan)
        return [
            gaps if isinstance(each, TextInput) else by_name[name] for each, name in zip(inputs, columns, strict=True)
        ]
