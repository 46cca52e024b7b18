"""What the cells of the page's tables show, for the templates."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from .figure_texts import NO_VALUE, number, percent, shortened
from .records import Cluster, Group, State
from .wording import number_shift, share_shift

_SHADE_STEPS = (0.25, 0.5, 1.0, 2.0)
_RAMP_STEPS = 10
_CATEGORY_COLORS = 9


class Cell(NamedTuple):
    text: str
    detail: str
    shade: str
    """A CSS class."""


class Band(NamedTuple):
    """One entry of a legend, and the states of the column that it stands for."""

    label: str
    color: str
    states: Sequence[int]

    def share(self, profile: Sequence[float]) -> float:
        return math.fsum(profile[state] for state in self.states)


def center(group: Group, population: Group, column: str) -> Cell:
    if column in group.shares:
        if (commonest := group.commonest(column)) is None:
            return Cell(NO_VALUE, "", "")
        share = group.shares[column][commonest] or 0.0
        shift = share_shift(share, population.shares[column][commonest] or 0.0)
        return Cell(shortened(commonest, 24), percent(share, 0), _shade(max(shift, 0.0)))
    value, spread = group.center[column], population.std[column]
    if group is population:
        return Cell(number(value, spread), f"sd {number(spread, spread)}", "")
    distance = group.mean_distance[column]
    detail = "" if distance is None else f"± {number(distance, spread)}"
    return Cell(number(value, spread), detail, _shade(number_shift(value, population, column)))


def _shade(shift: float) -> str:
    step = bisect.bisect(_SHADE_STEPS, abs(shift))
    return f"{'high' if shift > 0 else 'low'}{step}" if step else ""


def heat(value: float | None, largest: float | None) -> str:
    """A CSS class that is darker the nearer `value` is to `largest`."""
    step = int(min(value / largest, 1.0) * 4 + 0.5) if value and largest else 0
    return f"heat{step}" if step else ""


def bands(states: Sequence[State], clusters: Sequence[Cluster], column: str) -> list[Band]:
    """A column's legend. Past the colors that can be told apart, the least prominent categories share one."""
    kinds = ("range", "category", "other", "gap")
    ranges, categories, others, gaps = ([at for at, each in enumerate(states) if each.kind == kind] for kind in kinds)

    def prominence(state: int) -> float:
        return math.fsum(each.proportion * each.profile[column][state] ** 2 for each in clusters)

    named = sorted(sorted(categories, key=prominence, reverse=True)[:_CATEGORY_COLORS])
    rest = sorted({*categories, *others} - {*named})
    last = max(len(ranges) - 1, 1)
    found = [Band(states[at].label, f"r{round(at * _RAMP_STEPS / last)}", [at]) for at in reversed(ranges)]
    found += [Band(shortened(states[at].label, 40), f"c{turn}", [at]) for turn, at in enumerate(named)]
    return found + [band for band in (Band("other", "other", rest), Band("missing", "gap", gaps)) if band.states]


def within(clusters: Sequence[Group], column: str) -> float:
    """The sum of squares in a column's own units, over its observed values."""
    return math.fsum((each.variance[column] or 0.0) * each.observed_weight(column) for each in clusters)


def within_scaled(clusters: Sequence[Group], feature: str) -> float:
    return math.fsum(each.scaled.wcss[feature] or 0.0 for each in clusters)
