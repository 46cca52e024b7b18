"""Pieces of SQL, what is known of their values, and the columns that hold them."""

import math
import sys
from dataclasses import dataclass, replace

from ...model import PREFIX
from .dialects import Dialect

LARGEST = sys.float_info.max
SMALLEST = math.ulp(0.0)
DEEPEST = 100
"""Engines parse and evaluate by recursion. A term of a sum counts 1 toward this, and a bracket or CASE counts more."""
BRACKET = 8


@dataclass(frozen=True)
class Range:
    """Holds every value but NULL. With an infinite end, a value may also be an overflow's infinity or NaN."""

    low: float = -LARGEST
    high: float = LARGEST
    grain: float = SMALLEST
    """Every value is a multiple of a power of two that is at least this, so none but 0 is smaller."""

    @classmethod
    def of(cls, *numbers: float) -> "Range":
        finite = [float(each) for each in numbers if math.isfinite(each)] or [0.0]
        return cls(min(finite), max(finite), min(math.ulp(each) if each else 1.0 for each in finite))

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def __or__(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high), min(self.grain, other.grain))

    def within(self, low: float, high: float) -> "Range":
        return replace(self, low=min(max(self.low, low), high), high=max(min(self.high, high), low))


FINITE = Range()
ANY = Range(-math.inf, math.inf)


@dataclass(frozen=True)
class Value:
    text: str
    range: Range = FINITE
    reads: frozenset[str] = frozenset()
    depth: int = 0
    """0 for a literal or a column, which costs nothing to repeat."""
    is_open: bool = False
    """Whether it ends in an operator's operand, and so needs brackets to be an operand itself."""
    constant: float | None = None

    def __str__(self) -> str:
        return f"({self.text})" if self.is_open else self.text


def built(text: str, *parts: Value, range: Range = FINITE, is_open: bool = False) -> Value:
    """A value whose `text` holds `parts`."""
    reads = frozenset().union(*(each.reads for each in parts))
    return Value(text, range, reads, BRACKET + max((each.depth for each in parts), default=0), is_open)


@dataclass(frozen=True)
class Column:
    name: str
    step: int
    value: Value
    is_whole: bool


class Columns:
    """The helper columns of a query. Each is in the first step that comes after all that it reads."""

    def __init__(self, dialect: Dialect, stem: str = "v") -> None:
        self.dialect, self._stem = dialect, stem
        self._by_name: dict[str, Column] = {}
        self._by_text: dict[str, Column] = {}

    def number(self, number: float) -> Value:
        """NULL for a number that is missing or invalid."""
        if not math.isfinite(number):
            return Value(f"CAST(NULL AS {self.dialect.double})", Range.of())
        text = self.dialect.number(float(number))
        # Two minus signs would start a comment.
        return Value(text, Range.of(number), is_open=text.startswith("-"), constant=float(number))

    def shared(self, value: Value) -> Value:
        """`value` in a form that costs nothing to repeat."""
        return self.named(value) if value.depth else value

    def named(self, value: Value, name: str = "", is_whole: bool = False) -> Value:
        """`value` as a column."""
        if (column := self._by_text.get(value.text)) is None:
            # Only in a chain do the helpers stand beside the table's own columns.
            name = PREFIX * (self.dialect.shape == "chain") + (name or f"{self._stem}{len(self._by_name) + 1}")
            step = 1 + max((self._by_name[each].step for each in value.reads), default=0)
            column = self._by_name[name] = self._by_text[value.text] = Column(name, step, value, is_whole)
        owner = f"step_{column.step}." * (self.dialect.shape == "joined")
        return Value(owner + column.name, value.range, frozenset([column.name]))

    def steps(self, needed: frozenset[str]) -> list[list[Column]]:
        """For each step, the columns that it makes or passes on, for the sake of those `needed` at the end."""
        order = {name: place for place, name in enumerate(self._by_name)}
        steps, live = [], set(needed)
        for step in range(max(self._by_name[name].step for name in needed), 0, -1):
            steps.append([self._by_name[name] for name in sorted(live, key=order.__getitem__)])
            made = [column for column in steps[-1] if column.step == step]
            live = live.difference(each.name for each in made).union(*(each.value.reads for each in made))
        return steps[::-1]
