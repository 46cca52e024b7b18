"""The points worth a look in a clustering."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..clustering import tiny_share
from ..engine import Floats
from ..model import for_shell, option
from .figure_texts import counted, listed, shortened
from .records import Cluster, Finding, FindingKind, Group

REVEALING_ROWS = 5

_TRAITS = 3
_MOST_NAMED = 20
_CLEAR = 0.5  # In standard deviations of the population.
_DIFFUSE = 2.0
_OVERLAP_ROWS = 10
_OVERLAP_BORDERLINE = 0.1  # As for two normal groups with means three standard deviations apart.
_WELL_PARTED = 0.7
"""A silhouette. Most real tables have no gaps between their segments, so overlap is news only beside such a cluster."""

_SMALL = ("single_row", "tiny", "tiny_and_diffuse")
_MESSAGES: dict[FindingKind, str] = {
    "empty": "{}: no row of this table belongs here.",
    "single_row": "{}: a single row. Its zero variance is no evidence of a tight group, and the row may be an outlier.",
    "tiny": "{}: tiny. This may be a rare segment, or a few unusual rows.",
    "tiny_and_diffuse": "{}: tiny and diffuse. These rows may be scattered outliers that share little.",
    "overlap": "{}: much less apart from a neighbor than others are. The boundary may be a cut through one group.",
    "reveals_rows": f"{{}}: under {REVEALING_ROWS} rows, which the center reveals. Take care in sharing the files.",
}


def number_shift(value: float | None, population: Group, column: str) -> float:
    """How far `value` is above the population's mean, in its standard deviations."""
    mean, std = population.mean.get(column), population.std.get(column)
    return (value - mean) / std if value is not None and mean is not None and std else 0.0


def share_shift(share: float, usual: float) -> float:
    """The same for a category's share."""
    return (share - usual) / math.sqrt(usual * (1 - usual)) if 0 < usual < 1 else 0.0


def findings(
    clusters: Sequence[Cluster],
    population: Group,
    shifts: Mapping[str, Floats],
    center_rows: Sequence[int],
    scale: str | None,
) -> list[Finding]:
    """`center_rows` counts the rows that each center was made from, or is 0 if it was not made from this table.

    `shifts` has each cluster's distance from the population in each column but the vectors, in standard deviations.
    `scale` is that of the training, if there was one.
    """
    usual_spread = statistics.median(
        [each.wcss / each.weight for each in clusters if each.size > 1 and each.weight] or [0]
    )

    best = max((each.silhouette or 0.0 for each in clusters if each.size >= REVEALING_ROWS), default=0.0)

    def kinds(cluster: Cluster, made_from: int) -> Iterator[FindingKind]:
        if cluster.size <= 1:
            yield "single_row" if cluster.size else "empty"
        elif cluster.proportion < tiny_share(len(clusters)):
            yield "tiny_and_diffuse" if cluster.wcss > _DIFFUSE * usual_spread * cluster.weight else "tiny"
        if cluster.size >= _OVERLAP_ROWS and cluster.silhouette is not None:
            crowded = (cluster.borderline or 0.0) >= _OVERLAP_BORDERLINE
            if cluster.silhouette < 0 or (crowded and best >= max(_WELL_PARTED, 2 * cluster.silhouette)):
                yield "overlap"
        if 0 < made_from < REVEALING_ROWS:
            yield "reveals_rows"

    concerned: dict[FindingKind, list[int]] = {kind: [] for kind in _MESSAGES}
    for place, (cluster, made_from) in enumerate(zip(clusters, center_rows, strict=True)):
        for kind in kinds(cluster, made_from):
            concerned[kind].append(place)
    return [
        Finding(
            kind,
            [clusters[place].id for place in places],
            _MESSAGES[kind].format(_subject([clusters[place] for place in places]))
            + (_cause(places, population, shifts, scale) if kind in _SMALL and shifts else ""),
        )
        for kind, places in concerned.items()
        if places
    ]


def _cause(places: list[int], population: Group, shifts: Mapping[str, Floats], scale: str | None) -> str:
    """The columns that set small clusters apart, and what to try."""
    names, sizes = list(shifts), np.abs(np.column_stack([each[places] for each in shifts.values()]))
    strongest = np.argsort(-sizes, axis=1, kind="stable")[:, :_TRAITS]
    sizes = np.take_along_axis(sizes, strongest, axis=1)
    columns = dict.fromkeys(names[at] for at in strongest[sizes >= np.maximum(sizes[:, :1] / 2, _CLEAR)].tolist())
    if not columns or (len(places) > _MOST_NAMED and len(columns) > _TRAITS):  # Then k is the cause, and no column.
        return ""
    first = next(iter(columns))
    remedies = [option("scale", "auto")] * (scale != "auto" and first in population.mean)
    remedies += [option("exclude", first)] * (len(population.gaps) > 1)
    advice = f" Try {', '.join(remedies)}{' or ' * bool(remedies)}a smaller {option('k')}." if scale else ""
    return for_shell(f" The cause is {listed([shortened(each) for each in columns], 5)}.{advice}")


def code_findings(columns: Sequence[str]) -> list[Finding]:
    hint = "A few whole numbers in {!r} decide the clusters. If they are codes for groups, and not amounts, pass {}."
    return [Finding("codes", [], for_shell(hint.format(name, option("categorical", name)))) for name in columns]


def _subject(clusters: Sequence[Cluster]) -> str:
    if len(clusters) == 1:
        return f"Cluster {clusters[0].id} ({counted(clusters[0].size, 'row')})"
    return f"Clusters {listed([each.id for each in clusters], _MOST_NAMED)}"
