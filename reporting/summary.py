"""What summary.json holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl

from ..model import ColumnBaseline, RunRecord, TrainingRecord, decode_versioned
from .records import Cluster, Finding, Group, Keyed, Match, Points, State, Trial
from .templating import template
from .tidy_tables import summary_tables

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"


@dataclass(frozen=True, repr=False)
class Summary(Keyed):
    """All figures of one model on one table, by attribute or by key."""

    format_version: int
    rows: int
    weight: float
    bad_rows: int
    columns: list[str]
    left_out: dict[str, str]
    settings: dict[str, Any]
    notes: str
    warnings: list[str]
    fingerprint: str
    measure: str
    converged: bool | None
    objective: float
    wcss: float
    average_squared_distance: float
    average_distance: float
    explained: float | None
    silhouette: float | None
    silhouette_rows: int
    runs: list[RunRecord]
    k_trials: list[Trial]
    k_reason: str | None
    matches: list[Match]
    findings: list[Finding]
    separation: dict[str, float]
    """By column, most telling first."""
    center_distances: list[list[float | None]] | None
    states: dict[str, list[State]]
    baselines: dict[str, ColumnBaseline]
    population: Group
    clusters: list[Cluster]
    preparation: dict[str, str] = field(default_factory=dict)
    """What each column got, in words."""
    k_shortlist: list[int] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """How the preparation differs from an older model's."""
    rows_moved: int | None = None
    """How many rows the older model gives another id."""
    examples_column: str | None = None
    points: Points | None = field(default=None, compare=False)
    """Only the report shows these. They are never written to summary.json."""

    def to_json(self) -> str:
        content = msgspec.json.encode({key: getattr(self, key) for key in self})
        return msgspec.json.format(content, indent=2).decode() + "\n"

    @staticmethod
    def from_json(content: bytes | str) -> Summary:
        return decode_versioned(content, Summary, FORMAT_VERSION, "the summary")

    def record(self) -> TrainingRecord:
        """The part that model files carry: no rows, and of each cluster only its size and reach."""
        return TrainingRecord(
            rows=self.rows,
            settings=self["settings"],
            notes=self.notes,
            converged=bool(self.converged),
            wcss=self.wcss,
            average_distance=self.average_distance,
            runs=tuple(self.runs),
            sizes=tuple(cluster.size for cluster in self.clusters),
            reach=tuple(cluster.reach for cluster in self.clusters),
            baselines=self.baselines,
        )

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Polars tables: clusters, columns, categories, features, described, separation, runs and k_trials."""
        return summary_tables(self.clusters, self.separation, self.runs, self.k_trials)

    def __repr__(self) -> str:
        return f"<Summary: {self.rows:,} rows, {len(self.clusters)} clusters, WCSS {self.wcss:.6g}>"

    def _repr_html_(self) -> str:
        return template("notebook.html").render(summary=self)
