"""What summary.json holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl
from numpy.typing import NDArray

from ..model import ColumnBaseline, RunRecord, TrainingRecord, decode_versioned, for_shell, option
from .figure_texts import listed
from .records import Cluster, Cut, Finding, Group, Keyed, Match, Points, State, Trial
from .templating import template
from .tidy_tables import summary_tables

FORMAT_VERSION = 2
"""Only a summary that is cut, or that has a vector, needs more than version 1."""
SUMMARY_FILE = "summary.json"

_MOST_INDENTED_BYTES = 1_000_000
_FIGURE_NAMES = {"borderline": "rows near a boundary", "center_distances": "the distances between all centers"}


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
    vectors: dict[str, int] = field(default_factory=dict)
    """The columns that are vectors, with their numbers of elements."""
    not_measured: dict[str, str] = field(default_factory=dict)
    """The figures that no cluster has, with the reason."""
    cut: Cut | None = None
    centers: dict[str, NDArray[Any]] | None = field(default=None, compare=False)
    """Every cluster's, by column, whatever was cut. They are never written to summary.json."""
    points: Points | None = field(default=None, compare=False)
    """Only the report shows these. They are never written to summary.json."""

    def to_json(self) -> str:
        fields = {key: getattr(self, key) for key in self}
        return summary_json(fields | {"clusters": list(map(vars, self.clusters)), "cut": self["cut"]}).decode()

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

    @property
    def remarks(self) -> list[str]:
        """What this summary lacks, and how to get more, in sentences."""
        found = []
        if self.vectors and self.examples_column is None and not self.population.described:
            found.append(
                "A vector's elements say nothing one by one, so a cluster is told by its spread: the typical distance "
                f"of its rows from their mean. To see what each holds, name a column such as a title in "
                f"{option('examples')}, or columns such as a category in {option('describe')}."
            )
        for reason in dict.fromkeys(self.not_measured.values()):
            names = [_FIGURE_NAMES.get(name, name) for name, each in self.not_measured.items() if each == reason]
            found.append(f"Not measured, because {reason}: {listed(names)}.")
        return list(map(for_shell, found))

    def __repr__(self) -> str:
        return f"<Summary: {self.rows:,} rows, {len(self.clusters)} clusters, WCSS {self.wcss:.6g}>"

    def _repr_html_(self) -> str:
        return template("notebook.html").render(summary=self)


def summary_json(fields: dict[str, Any]) -> bytes:
    """A small summary is indented. A large one has a line for each key and each cluster."""
    if cut := fields.get("cut"):
        full = set(cut["clusters"])
        clusters = [each if each["id"] in full else _without_empty(each) for each in fields["clusters"]]
        fields = fields | {"clusters": clusters}
    encode = msgspec.json.encode
    if len(content := encode(fields)) <= _MOST_INDENTED_BYTES:
        return msgspec.json.format(content, indent=2) + b"\n"
    texts = {key: encode(value) for key, value in fields.items() if key != "clusters"}
    texts["clusters"] = b"[\n%s\n]" % b",\n".join(map(encode, fields["clusters"]))
    return b"{\n%s\n}\n" % b",\n".join(b"%s: %s" % (encode(key), texts[key]) for key in fields)


def _without_empty(cluster: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in cluster.items() if key != "scaled" and value not in ({}, [])}
