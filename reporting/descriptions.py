"""A line on each cluster: the columns that set it apart, with their figures in original units."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..engine import Floats
from .figure_texts import number, percent, shortened
from .records import ClusterId, Group, State
from .wording import number_shift

_TRAITS = 3
_MOST_TRAITS = 6
"""When that many are needed to tell two clusters apart."""
_SHARE_OF_STRONGEST = 0.3
_SLIGHT = 0.25  # In standard deviations of the population.


class Contrast(NamedTuple):
    """One column, on the clustering scale."""

    gaps: Floats
    """How far each cluster lies from the population in it."""
    spread: float
    separation: float
    """The share of its variation that lies between the clusters."""


def descriptions(
    ids: Sequence[ClusterId],
    clusters: Sequence[Group],
    population: Group,
    states: Mapping[str, Sequence[State]],
    contrasts: Mapping[str, Contrast],
) -> list[str]:
    """No two are the same."""
    names, gaps = list(contrasts), np.column_stack([each.gaps for each in contrasts.values()])
    strongest = np.argsort(-gaps, axis=1, kind="stable")[:, :_MOST_TRAITS]

    def described(place: int, in_full: bool) -> str:
        cluster, least = clusters[place], _SHARE_OF_STRONGEST * gaps[place].max()
        if not cluster.weight or cluster.size == population.size:
            return "all rows" if cluster.weight else "no rows"
        shifts = {names[at]: gaps[place, at] / (contrasts[names[at]].spread or 1.0) for at in strongest[place]}
        clear = [name for name, shift in shifts.items() if shift >= _SLIGHT and contrasts[name].gaps[place] >= least]
        shown = list(shifts) if in_full else clear[:_TRAITS] or list(shifts)[:1]
        traits = "; ".join(_trait(cluster, population, name, states[name]) for name in shown)
        return traits if clear else f"close to the overall average: {traits}"

    texts = [described(place, False) for place in range(len(clusters))]
    counts = Counter(texts)
    texts = [described(place, True) if counts[text] > 1 else text for place, text in enumerate(texts)]
    counts = Counter(texts)
    return [f"{text} (cluster {id})" if counts[text] > 1 else text for id, text in zip(ids, texts, strict=True)]


def _trait(cluster: Group, population: Group, column: str, states: Sequence[State]) -> str:
    name, shares, usual = shortened(column), cluster.profile[column], population.profile[column]
    value, overall = cluster.mean.get(column), population.mean.get(column)
    if value is not None and overall is not None and not _means_mislead(cluster, population, column, states):
        return f"{name} {_rough(value, overall)}, against {_rough(overall, value)} overall"
    state, share, overall = max(zip(states, shares, usual, strict=True), key=lambda each: each[1] - each[2])
    what = f"{name} = {shortened(state.label)}" if state.kind == "category" else f"{name} {state.label}"
    rows = "all rows" if share == 1 else f"{percent(share, 0)} of rows"
    return f"{what} in {rows}, against {percent(overall, 0)} overall"


def _means_mislead(cluster: Group, population: Group, column: str, states: Sequence[State]) -> bool:
    """A long tail lifts the overall mean, so a cluster above most rows may have a mean near it, or even below it."""
    ranges = sum(state.kind != "gap" for state in states)
    shares, usual = (np.cumsum(each.profile[column][:ranges]) for each in (cluster, population))
    ahead = usual / usual[-1] - shares / (shares[-1] or 1.0)
    lead, shift = ahead[np.abs(ahead).argmax()], number_shift(cluster.mean[column], population, column)
    value, overall = cluster.mean[column] or 0.0, population.mean[column] or 0.0
    close = abs(shift) < _SLIGHT and abs(value - overall) < _SLIGHT * abs(overall)
    return bool(abs(lead) >= _SLIGHT and (close or lead * shift < 0))


def _rough(value: float, other: float) -> str:
    """With two digits of its difference from `other`, and at least two of its own."""
    return number(value, 10 * min(abs(value - other) or abs(value), abs(value))) if value else "0"
