"""The rows to train on, checked and bound, whether they came as a table or as an array."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ...clustering.datasets import Block, Dataset, Total
from ...engine import Floats
from ...model import Input
from ...reporting import counted
from .options import PreparationOptions


class RawPart(Protocol):
    """Some rows that still know where they came from, and what else the table holds. There may be none."""

    def block(self) -> Block: ...

    def locate(self, row: int) -> str: ...

    def read(self, inputs: Sequence[Input], columns: Sequence[str]) -> list[Floats]:
        """Any of the table's columns, bound to the inputs of another model."""
        ...


@dataclass(frozen=True, kw_only=True)
class TrainingRows:
    inputs: Sequence[Input]
    """With their categories, but nothing to fill the gaps yet."""
    blocks: Dataset[Block]
    """Without the rows that have no value in any input."""
    lacks_empty_rows: bool
    """Whether the table has any such."""
    in_order: Callable[[Callable[[Block], Any]], list[Any]] | None
    """Runs a job on every row, in the table's order. None unless the rows are in memory."""
    options: PreparationOptions
    """With each column as the table spells it."""
    columns: Sequence[str]
    """All that the table has."""
    needed: Sequence[str] = ()
    """Those that a block is made from."""
    raw: Dataset[Any]
    open_part: Callable[[Any], RawPart]
    positional: bool = False
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each text input, each category's share of the rows that have a value."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    decimal: str | None = None
    """The table's decimal mark, if scoring should remember it."""

    def binding(self) -> Callable[[Any], Block]:
        """Makes the block of a part of `raw`, with all its rows. Unlike this whole object, it can travel."""
        return partial(_on_opened, operator.methodcaller("block"), self.open_part)

    def scan(self, job: Callable[[RawPart], Total]) -> Total:
        """A pass over the table as it arrived, which costs more than one over `blocks`."""
        return self.raw.reduce(partial(_on_opened, job, self.open_part))


def _on_opened(job: Callable[[RawPart], Any], open_part: Callable[[Any], RawPart], part: Any) -> Any:
    return job(open_part(part))


def empty_rows(values: Floats) -> NDArray[np.bool_]:
    """Which rows have no value at all. Filling their gaps would invent a crowd of average rows."""
    empty = np.isnan(values[:, 0])
    if empty.any():
        empty[empty] = np.isnan(values[empty]).all(axis=1)
    return empty


def without_empty_rows(block: Block) -> Block:
    if not (empty := empty_rows(block.values)).any():
        return block
    return Block(block.values[~empty], None if block.weights is None else block.weights[~empty])


def empty_row_warnings(count: int) -> list[str]:
    have = "has" if count == 1 else "have"
    return [f"{counted(count, 'row')} {have} no value in any clustered column, and shaped nothing in the model"] * bool(
        count
    )
