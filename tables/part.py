"""What a table needs of each of its files, whatever the format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from .batch import Batch
from .values import PLAIN, Notation


@dataclass(frozen=True)
class Request:
    """What one pass needs. See Table.map."""

    columns: Sequence[str]
    numbers: frozenset[str] = frozenset()
    notation: Notation = PLAIN
    whole: bool = False
    survey: bool = True
    """Whether the pass is the reader's own, which wants the cells as they were typed and judges no row."""
    spare_bytes: int = 0


@dataclass(frozen=True)
class Piece:
    """A batch that is cut out of its file, but not yet parsed."""

    parse: Callable[[], Batch]
    """Safe on any thread."""
    progress: float
    """The share of the file that ends with this piece."""
    may_have_marks: bool = True
    """False if no value can hold a point or a comma."""


class TablePart(Protocol):
    """One file of a table, or a frame."""

    name: str
    columns: list[str]
    header: list[str]
    text_columns: Sequence[str]
    """Those whose values arrive as text."""
    vector_columns: Sequence[str]
    """Those whose type is a list of numbers."""
    is_text: bool
    delimiter: str | None

    def pieces(self, request: Request) -> Iterator[Piece]:
        """At least one."""
        ...
