"""What a model file remembers of its training. None of it affects a score."""

import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class RunRecord:
    """One start of the search, numbered from 1. `sampled` says that its figures are estimates from a sample."""

    run: int
    iterations: int
    converged: bool
    wcss: float
    average_distance: float
    chosen: bool
    sampled: bool


@dataclass(frozen=True)
class ColumnBaseline:
    """One column over all training rows, for drift checks. Numbers have `mean` and `std`; text has `shares`.

    A vector has one under its own name, with the `mean` and `std` of its Euclidean norm. Its elements have none.
    """

    missing_share: float
    mean: float | None = None
    std: float | None = None
    shares: dict[str, float] = field(default_factory=dict)
    unseen_share: float = 0.0


@dataclass(frozen=True)
class ColumnLimits:
    """For a column whose preparation can hide an extreme value from the distance. All are in the column's units."""

    far_below: float
    far_above: float
    """A row with a value outside these two is flagged as `far`."""
    cap_below: float | None = None
    cap_above: float | None = None
    capped_share: float = 0.0
    """Of the training rows that have a value."""

    @property
    def caps(self) -> tuple[float, float]:
        below, above = self.cap_below, self.cap_above
        return -math.inf if below is None else below, math.inf if above is None else above


@dataclass(frozen=True)
class TrainingRecord:
    """`sizes` and `reach` follow the order of the centers."""

    rows: int
    settings: dict[str, Any]
    notes: str
    converged: bool
    wcss: float
    average_distance: float
    runs: tuple[RunRecord, ...]
    sizes: tuple[int, ...]
    reach: tuple[float, ...]
    """How far each cluster reaches: a row farther than this from its center is flagged as `far`."""
    baselines: dict[str, ColumnBaseline]
    limits: dict[str, ColumnLimits] = field(default_factory=dict)
    centers: dict[str, tuple[float | None, ...]] = field(default_factory=dict)
    """In a column's own units, as the summary has them. Only for columns where the model's centers do not tell."""
