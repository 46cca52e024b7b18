"""Finds the columns that scoring added, whatever their prefix."""

import re
from collections.abc import Sequence

from ...model import PREFIX, DataError, option, quoted, warn
from ...tables import name_key


def cluster_column(table: str, columns: Sequence[str]) -> str:
    """Of several columns that could be it, this takes one only where scoring's own naming leaves no doubt."""
    prefixes = _prefixes(columns, "cluster")
    scored = set(prefixes.values()) & set(_prefixes(columns, "distance").values())
    likely = [name for name, prefix in prefixes.items() if prefix in scored or not scored]
    kinds = {prefixes[name] for name in likely}
    # Scoring adds its column at the end, and lengthens the name if that is taken.
    if len(kinds) == 1 and (scored or kinds == {""}) and likely[-1] == max(likely, key=len):
        if others := [name for name in prefixes if name != likely[-1]]:
            warn(
                f"{table}: the clusters were read from {likely[-1]!r}, which scoring added, and not from "
                f"{quoted(others)}. {option('cluster_column')} names the column to compare"
            )
        return likely[-1]
    if prefixes:
        problem = f"may have its clusters in {quoted(list(prefixes))}. Name the column"
    else:
        problem = f"has no column 'cluster', only {quoted(columns)}. Score it first, or name the column"
    raise DataError(f"{table} {problem} with {option('cluster_column')}")


def name_column(columns: Sequence[str], cluster: str) -> str | None:
    """The names that were added with `cluster`. Any before it, or after the next scoring, are another model's."""
    prefix = _prefixes([cluster], "cluster").get(cluster)
    for column in columns[columns.index(cluster) + 1 :]:
        if prefix in _prefixes([column], "cluster").values():
            break
        if prefix in _prefixes([column], "cluster_name").values():
            return column
    return None


def _prefixes(columns: Sequence[str], plain: str) -> dict[str, str]:
    """For each column that scoring could have made of the name `plain`, the prefix that the user would have given."""
    pattern = re.compile(f"(?:{PREFIX})*(.*){plain}")
    return {column: found[1] for column in columns if (found := pattern.fullmatch(name_key(column)))}
