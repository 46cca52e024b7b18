"""What a table needs of each of its files, whatever the format."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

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
    kept: Sequence[str] | None = None
    """The columns that a `whole` batch needs, if not all."""

    def passed(self, columns: Sequence[str]) -> Sequence[str]:
        """Which of a part's `columns` go through to a writer."""
        return () if not self.whole else columns if self.kept is None else self.kept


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
    vector_columns: Sequence[str]
    """Those whose type is a list of numbers."""
    is_text: bool
    delimiter: str | None

    @property
    def text_columns(self) -> Sequence[str]:
        """Those whose values arrive as text."""
        ...

    def pieces(self, request: Request) -> Iterator[Piece]:
        """At least one."""
        ...


@runtime_checkable
class QueriedPart(Protocol):
    """A part whose rows come from a query, which is best run once, and for no more columns than are needed."""

    def read_once(self, columns: Collection[str]) -> None: ...

    def close(self) -> None: ...
