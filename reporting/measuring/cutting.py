"""Keeps a summary small, by choosing which clusters get figures for which columns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...engine import Floats
from .outline import Outline

MOST_CLUSTERS = 100

_MOST_FIGURES = 200_000
"""A summary with no more than this, which is about 5 MB, is whole."""
_CUT_FIGURES = 80_000
_OF_CLUSTER, _OF_NUMBER, _OF_FEATURE = 30, 6, 5


class Kept(NamedTuple):
    """All in the model's order."""

    clusters: list[int]
    columns: list[str]
    features: list[str]
    is_whole: bool


def largest_clusters(weights: Floats) -> list[int]:
    """Their places, in the model's order."""
    return sorted(np.argsort(-weights, kind="stable")[:MOST_CLUSTERS].tolist())


def kept(outline: Outline, weights: Floats, states: Mapping[str, int], separation: Mapping[str, float]) -> Kept:
    """Everything, or the largest clusters and as many of the most telling columns as fit.

    `states` counts each column's, and `separation` has the most telling first.
    """
    numbers = {outline.model.input_names[place] for place in outline.numbers}
    costs = {name: _OF_FEATURE * len(outline.sources.get(name, ())) for name in [*separation, *outline.sources]}
    for name, count in states.items():
        costs[name] += count + (_OF_NUMBER if name in numbers else count)
    if len(weights) * (_OF_CLUSTER + sum(costs.values())) <= _MOST_FIGURES:
        return Kept(list(range(len(weights))), outline.columns, outline.feature_names, True)

    clusters, chosen = largest_clusters(weights), set(outline.model.vectors)
    mixtures = [name for name in costs if name not in separation]
    for names in (mixtures, list(separation)):
        room = _CUT_FIGURES // len(clusters) // (2 if mixtures else 1)
        for name in names:
            if costs[name] <= room:
                room -= costs[name]
                chosen.add(name)
    features = {feature for name in chosen for feature in outline.sources.get(name, ())}
    return Kept(
        clusters,
        [name for name in outline.columns if name in chosen],
        [name for name in outline.feature_names if name in features],
        False,
    )
