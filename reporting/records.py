"""The parts of a summary. docs/diagnostics.md defines each figure. None stands for a figure with no rows behind it."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

ClusterId = int | str


Figures = dict[str, float | None]


FindingKind = Literal["empty", "single_row", "tiny", "tiny_and_diffuse", "overlap", "codes", "reveals_rows"]


@cache
def _keys(record: Any) -> dict[str, None]:
    return dict.fromkeys(each.name for each in fields(record) if each.compare)


class Keyed:
    """Lets `part["size"]` give what summary.json has for `part.size`."""

    def keys(self) -> list[str]:
        return list(_keys(type(self)))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in _keys(type(self))

    def __iter__(self) -> Any:
        return iter(self.keys())

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return msgspec.json.decode(msgspec.json.encode(getattr(self, key)))

    def to_dict(self) -> dict[str, Any]:
        return {key: self[key] for key in self}


@dataclass(frozen=True)
class Scaled(Keyed):
    """By feature, on the scale used for clustering. A vector is one feature, with no `center` or `mean`."""

    center: Figures = field(default_factory=dict)
    mean: Figures = field(default_factory=dict)
    variance: Figures = field(default_factory=dict)
    std: Figures = field(default_factory=dict)
    wcss: Figures = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Group(Keyed):
    """Some rows, by column, in the columns' own units and from observed values alone.

    A vector column is only in `gaps` and `scaled`. A cluster lacks the columns that `Summary.cut` leaves out.
    """

    size: int
    weight: float
    center: Figures = field(default_factory=dict)
    mean: Figures = field(default_factory=dict)
    variance: Figures = field(default_factory=dict)
    std: Figures = field(default_factory=dict)
    mean_distance: Figures = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    shares: dict[str, Figures] = field(default_factory=dict)
    profile: dict[str, list[float]] = field(default_factory=dict)
    """The share of the group in each of the column's `Summary.states`."""
    scaled: Scaled = field(default_factory=Scaled)
    described: dict[str, float | Figures | None] = field(default_factory=dict)
    """By column that was not clustered on: its mean, or each category's share."""
    described_gaps: Figures = field(default_factory=dict)
    """For those of them whose figures leave out gaps: the share of the group that has no value."""

    def commonest(self, column: str) -> str | None:
        shares = {category: share for category, share in self.shares[column].items() if share}
        return max(shares, key=shares.__getitem__, default=None)

    def observed_weight(self, column: str) -> float:
        # Where there are gaps, they are the last state.
        return self.weight * (1 - self.profile[column][-1] if self.gaps[column] else 1)


@dataclass(frozen=True, kw_only=True)
class Cluster(Group):
    id: ClusterId
    name: str | None
    description: str
    proportion: float
    wcss: float
    average_squared_distance: float | None
    average_distance: float | None
    reach: float
    """A row farther than this from the center is flagged as `far` in scoring."""
    nearest: ClusterId | None
    nearest_distance: float | None
    silhouette: float | None
    borderline: float | None
    stability: float | None
    examples: list[Any] = field(default_factory=list)
    """The values of `Summary.examples_column` in the rows nearest the center, nearest first."""

    @property
    def label(self) -> str:
        return f"{self.id} {self.name}" if self.name else str(self.id)


@dataclass(frozen=True)
class Cut(Keyed):
    """In a summary that would be too large, only these clusters have figures by column, and only for these columns."""

    clusters: list[ClusterId]
    columns: list[str]
    wcss: dict[str, float]
    """Of all clusters together, for the number columns among them, in original units."""
    scaled_wcss: dict[str, float]
    """The same for their features, on the clustering scale."""


@dataclass(frozen=True)
class State(Keyed):
    """A range of a number column, a category of a text column, any other text, or a gap."""

    kind: Literal["range", "category", "other", "gap"]
    label: str


@dataclass(frozen=True)
class Finding(Keyed):
    """A point worth a look, and the clusters that it concerns."""

    kind: FindingKind
    clusters: list[ClusterId]
    message: str


@dataclass(frozen=True)
class Match(Keyed):
    """A cluster and its counterpart in an older model. Either side may be absent."""

    id: ClusterId | None
    old_id: ClusterId | None
    moved: float | None
    """The distance between the two centers, on the new model's scale."""


@dataclass(frozen=True)
class Trial(Keyed):
    """One of the values of k that were tried."""

    k: int
    wcss: float
    silhouette: float | None
    davies_bouldin: float | None
    sampled: bool
    smallest_share: float | None = None


@dataclass(frozen=True, eq=False)
class Points:
    """Sampled rows for the scatter plot."""

    values: NDArray[np.float64]
    """Shape (rows, inputs), as in a Block."""
    positions: NDArray[np.int32]
    weights: NDArray[np.float64]
    """How much of the table each stands for."""


def figures(values: NDArray[np.float64]) -> list[float | None]:
    """Plain floats, with None for what is not finite."""
    plain = values.astype(object)
    plain[~np.isfinite(values)] = None
    return plain.tolist()
