"""What the end of a graph does: the search for the nearest center, with the features still to be evaluated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ....model import Compare, Measure
from ..interface import Distance
from .nodes import Node


@dataclass(frozen=True)
class Run:
    """Neighboring features that are compared in the same way."""

    features: Node
    centers: NDArray[np.float64]
    compare: Compare = "difference"
    weights: NDArray[np.float64] | None = None
    similarity_scales: NDArray[np.float64] | None = None


@dataclass(frozen=True)
class MissingRule:
    """Missing features are skipped, and the total is scaled up by the weights of those that are present."""

    features: Node
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class Search:
    runs: Sequence[Run]
    row_axis: int
    """Of the features, which have rank 2."""
    cluster: str | None
    """The output, if the graph has kept it."""
    distance: Distance | None
    measure: Measure = "euclidean"
    power: float = 2.0
    missing_rule: MissingRule | None = None
    ids: Sequence[int] | Sequence[str] = ()
    names: Sequence[str] | None = None
    blocks: Mapping[Node, int] = field(default_factory=dict)
    """The Slice nodes that cut out a block of rows, with the axis that each cuts."""
    row_counts: Sequence[Node] = ()
    """Nodes that must turn out to count the rows."""
    by_direction: bool = False
    """Whether the features are still to be divided by their length, as cosine distance has it."""
