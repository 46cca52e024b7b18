"""A summary as tidy Polars tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from ..model import RunRecord
from .records import Cluster, Trial

_CLUSTER_FIGURES = (
    "weight",
    "proportion",
    "wcss",
    "average_squared_distance",
    "average_distance",
    "silhouette",
    "borderline",
    "stability",
)
_COLUMN_FIGURES = ("center", "mean", "variance", "std", "mean_distance")
_FEATURE_FIGURES = ("center", "mean", "variance", "std", "wcss")


def summary_tables(
    clusters: Sequence[Cluster], separation: Mapping[str, float], runs: Sequence[RunRecord], k_trials: Sequence[Trial]
) -> dict[str, pl.DataFrame]:
    id_type = type(clusters[0].id)
    return {
        "clusters": _records(
            clusters, {"id": id_type, "name": str, "size": int, **_floats(_CLUSTER_FIGURES), "description": str}
        ),
        "columns": _table(
            (
                (each.id, column, *(getattr(each, figure)[column] for figure in _COLUMN_FIGURES), each.gaps[column])
                for each in clusters
                for column in each.center
            ),
            {"cluster": id_type, "column": str, **_floats(_COLUMN_FIGURES), "gaps": int},
        ),
        "categories": _table(
            (
                (each.id, column, category, share)
                for each in clusters
                for column, shares in each.shares.items()
                for category, share in shares.items()
            ),
            {"cluster": id_type, "column": str, "category": str, "share": float},
        ),
        "features": _table(
            (
                (each.id, feature, *(getattr(each.scaled, figure)[feature] for figure in _FEATURE_FIGURES))
                for each in clusters
                for feature in each.scaled.center
            ),
            {"cluster": id_type, "feature": str, **_floats(_FEATURE_FIGURES)},
        ),
        "described": _table(
            (
                (each.id, column, category, value)
                for each in clusters
                for column, figure in each.described.items()
                for category, value in (figure.items() if isinstance(figure, dict) else [(None, figure)])
            ),
            {"cluster": id_type, "column": str, "category": str, "value": float},
        ),
        "separation": _table(separation.items(), {"column": str, "separation": float}),
        "runs": _records(
            runs,
            {"run": int, "iterations": int, "converged": bool}
            | _floats(["wcss", "average_distance"])
            | {"chosen": bool, "sampled": bool},
        ),
        "k_trials": _records(
            k_trials, {"k": int, **_floats(["wcss", "silhouette", "davies_bouldin", "smallest_share"]), "sampled": bool}
        ),
    }


def _floats(names: Iterable[str]) -> dict[str, type]:
    return dict.fromkeys(names, float)


def _records(records: Iterable[object], schema: Mapping[str, type]) -> pl.DataFrame:
    return _table((tuple(getattr(record, name) for name in schema) for record in records), schema)


def _table(rows: Iterable[tuple[Any, ...]], schema: Mapping[str, type]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=schema, orient="row")
