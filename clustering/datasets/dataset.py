"""What training and diagnostics need of a table, wherever its rows are."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Addable)
PartT = TypeVar("PartT", covariant=True)


@dataclass(frozen=True)
class Block:
    """Some rows, bound to a model's inputs. A block is never empty."""

    values: NDArray[Any]
    """Shape (rows, inputs), in any memory order, as the engine takes them: NaN for a gap, and text as codes.

    They are float64, or float32 if that holds them exactly. Widen those before any arithmetic or comparison.
    """
    weights: NDArray[np.float64] | None = None
    """A row of weight 0 counts for nothing."""

    def cut(self, rows: slice) -> "Block":
        return Block(self.values[rows], None if self.weights is None else self.weights[rows])

    def to_bytes(self) -> bytes:
        """Five whole numbers that describe the rest, any weights, and the values in their own type and order."""
        values, weights = self.values, np.empty(0) if self.weights is None else self.weights
        head = np.array([*values.shape, values.itemsize, by_row := values.flags.c_contiguous, len(weights)], np.int64)
        return b"".join(np.ascontiguousarray(part).data for part in (head, weights, values if by_row else values.T))

    @classmethod
    def from_bytes(cls, data: Any) -> "Block":
        """A view of what `to_bytes` gave."""
        head = np.frombuffer(data, np.int64, 5)
        rows, width, size, by_row, weighted = head.tolist()
        weights = np.frombuffer(data, np.float64, weighted, head.nbytes)
        values = np.frombuffer(data, f"f{size}", rows * width, head.nbytes + weights.nbytes)
        return cls(values.reshape((rows, width), order="C" if by_row else "F"), weights.copy() if weighted else None)


class Dataset(Protocol[PartT]):
    """A table in parts. It has at least one part."""

    def reduce(self, job: Callable[[PartT], Total]) -> Total:
        """One pass: run `job` on every part, and add up the results.

        Parts may be of any size, and run in any order, thread or process. So `job` must pickle, use one
        thread, and give small results whose `+` is exact, commutative and associative.
        """
        ...


class TableSource(Dataset[PartT], Protocol[PartT]):
    """A table as it arrives, before it is bound."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def vectors(self) -> Sequence[str]:
        """The columns whose type is a list of numbers."""
        ...

    @property
    def paths(self) -> Sequence[Path]:
        """The local files that it is read from."""
        ...

    def narrowed(
        self, columns: Sequence[str], numbers: Collection[str] = (), bound_next: bool = False
    ) -> "TableSource[PartT]":
        """The same table, whose parts hold only `columns`. Those among `numbers` may arrive already parsed.

        `bound_next` says that the pass after its own will be that of `bound`, so what is costly to read may be kept.
        """
        ...

    def bound(self, bind: Callable[[PartT], Block], size: int) -> AbstractContextManager[Dataset[Block]]:
        """The parts as blocks, kept for many passes until the context ends. Together they take `size` bytes."""
        ...
