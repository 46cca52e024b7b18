"""The rows to train on, checked and bound, whether they came as a table or as an array."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from ...clustering.datasets import Block, Dataset, Total
from ...engine import Floats
from ...model import Input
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
    options: PreparationOptions
    """With each column as the table spells it."""
    columns: Sequence[str]
    """All that the table has."""
    raw: Dataset[Any]
    open_part: Callable[[Any], RawPart]
    positional: bool = False
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each text input, each category's share of the rows that have a value."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()

    def scan(self, job: Callable[[RawPart], Total]) -> Total:
        """A pass over the table as it arrived, which costs more than one over `blocks`."""
        return self.raw.reduce(partial(_on_opened, job, self.open_part))


def _on_opened(job: Callable[[RawPart], Total], open_part: Callable[[Any], RawPart], part: Any) -> Total:
    return job(open_part(part))
