"""What the user asks of the search."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from ..model import UsageError, option
from ..model.options import AMOUNT, Form, Options, whole_number

Distance = Literal["euclidean", "manhattan", "cosine"]
Init = Literal["k-means++", "random"]

AUTO_K = range(2, 13)
"""What `auto` tries first."""
_K = re.compile(r"\s*([0-9]{1,9})\s*(?:\.\.\s*([0-9]{1,9})\s*)?")


def _parse_k(mark: str, k: Any) -> int | range | str:
    if isinstance(k, str):
        if k == "auto":
            return k
        if not (found := _K.fullmatch(k)):
            raise UsageError(f"{mark} must be a whole number, a range such as 2..12, or auto, not {k!r}")
        k = int(found[1]) if found[2] is None else range(int(found[1]), int(found[2]) + 1)
    if not isinstance(k, range):
        return whole_number(1).parse(mark, k)
    if len(k) == 0 or k.start < 2 or k.step < 1:
        raise UsageError(f"a range for {mark} must rise from 2 or more, as in 2..12")
    return k


CLUSTER_COUNT = Form("K", _parse_k)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Options):
    distance: Distance = "euclidean"
    """How far a row is from a center."""
    init: Init = "k-means++"
    """How each run picks its first centers."""
    search: Literal["swap", "quick", "none"] = "swap"
    """Escape local optima by swapping centers, trade a little WCSS for the least time, or run textbook Lloyd."""
    runs: Annotated[int | None, whole_number(1)] = None
    """Starts to try. By default 4, or 1 if the search is quick, costly or none."""
    max_iter: Annotated[int, whole_number(1)] = 300
    """The most Lloyd steps in a run."""
    tol: Annotated[float, AMOUNT] = 1e-4
    """Stop when the centers move less than this, relative to the variance. With 0, stop when no row moves.

    A costly or quick search stops by the share of the WCSS that a step gains instead.
    """
    select: Literal["average-distance", "wcss"] = "average-distance"
    """Keep the run in which this is smallest."""
    seed: Annotated[int, whole_number(0)] = 0
    """The seed of every random choice."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tol == math.inf:
            raise UsageError(f"{option('tol')} must be a finite number")


@dataclass(frozen=True)
class Settings(SearchOptions):
    k: Annotated[int | range | str, CLUSTER_COUNT] = 3
    threads: Annotated[int | None, whole_number(1)] = None

    @property
    def largest_k(self) -> int:
        return self.k if isinstance(self.k, int) else self.k_range[-1]

    @property
    def k_range(self) -> range:
        return self.k if isinstance(self.k, range) else AUTO_K if isinstance(self.k, str) else range(self.k, self.k + 1)

    @property
    def run_count(self) -> int:
        return self.runs if self.runs is not None else 4 if self.search == "swap" else 1

    def random(self, k: int, run: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, k, run])


def tiny_share(k: int) -> float:
    """A cluster with less than this share of the rows is too small to be a segment."""
    return min(0.02, 0.2 / k)
