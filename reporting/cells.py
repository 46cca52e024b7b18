"""What the cells of the page's tables show, for the templates."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from .figure_texts import NO_VALUE, number, percent, told_apart
from .records import Cluster, Cut, Group, State
from .wording import number_shift, share_shift

_SHADE_STEPS = (0.25, 0.5, 1.0, 2.0)
_RAMP_STEPS = 5
_MOST_CATEGORIES = 12


class Cell(NamedTuple):
    text: str
    details: Sequence[str] = ()
    shade: str = ""
    """A CSS class."""


class Band(NamedTuple):
    """One row of a column's profile, and the states of the column that it stands for."""

    label: str
    color: str
    states: Sequence[int]
    folded: Sequence[str] = ()
    """The categories that have no row of their own."""

    def share(self, profile: Sequence[float]) -> float:
        return math.fsum(profile[state] for state in self.states)


def is_weighted(clusters: Sequence[Group]) -> bool:
    return any(each.weight != each.size for each in clusters)


def state_labels(states: Sequence[State], length: int) -> list[str]:
    """Short and distinct, also where a category is itself called "missing" or "other"."""
    categories = told_apart((each.label for each in states if each.kind == "category"), length)

    def label(state: State) -> str:
        if state.kind == "category":
            return categories[state.label]
        text = "rare or unseen text" if state.kind == "other" else state.label
        return f"({text})" if text in categories else text

    return [label(each) for each in states]


def centers(groups: Sequence[Group], population: Group, column: str, states: Sequence[State]) -> list[Cell]:
    if column in population.shares:
        labels = state_labels(states, 40)
        return [_text_center(each, population, column, labels) for each in groups]
    return [_number_center(each, population, column) for each in groups]


def commonest_state(group: Group, column: str) -> int | None:
    """The place among the column's states. Gaps count as a state."""
    profile = group.profile[column]
    return profile.index(max(profile)) if any(profile) else None


def _text_center(group: Group, population: Group, column: str, labels: Sequence[str]) -> Cell:
    """Shares are of all the group's rows, with gaps or not."""
    if (state := commonest_state(group, column)) is None:
        return Cell(NO_VALUE)
    profile, details = group.profile[column], _gaps(group, column)
    if details and state == len(profile) - 1:
        most = max(profile[:-1], default=0.0)
        details = [f"then {labels[profile.index(most)]} {_share(most)}"] if most else []
    shift = share_shift(profile[state], population.profile[column][state])
    return Cell(labels[state], [_share(profile[state]), *details], shade(max(shift, 0.0)))


def _number_center(group: Group, population: Group, column: str) -> Cell:
    """The shade compares mean with mean, also where the center is a median."""
    value, mean, spread = group.center[column], group.mean[column], population.std[column]
    if group is population:
        return Cell(number(value, spread), [f"sd {number(spread, spread)}", *_gaps(group, column)])
    distance = group.mean_distance[column]
    details = [f"± {number(distance, spread)}"] * (distance is not None)
    details += [f"mean {number(mean, spread)}"] * (mean != value)
    return Cell(number(value, spread), details + _gaps(group, column), shade(number_shift(mean, population, column)))


def _gaps(group: Group, column: str) -> list[str]:
    return [f"{_share(group.profile[column][-1])} missing"] if group.gaps[column] else []


def _share(share: float) -> str:
    return percent(share, 1 if share < 0.0995 else 0)


def shade(shift: float) -> str:
    """A CSS class for a shift in standard deviations."""
    step = bisect.bisect(_SHADE_STEPS, abs(shift))
    return f"{'high' if shift > 0 else 'low'}{step}" if step else ""


def heat(value: float | None, largest: float | None) -> str:
    """A CSS class that is darker the nearer `value` is to `largest`."""
    step = int(min(value / largest, 1.0) * 4 + 0.5) if value and largest else 0
    return f"heat{step}" if step else ""


def bands(states: Sequence[State], clusters: Sequence[Cluster], column: str) -> list[Band]:
    """A column's rows. Where there are many categories, the least prominent share one."""
    kinds = ("range", "category", "other", "gap")
    ranges, categories, others, gaps = ([at for at, each in enumerate(states) if each.kind == kind] for kind in kinds)
    labels = state_labels(states, 60)

    def prominence(state: int) -> float:
        return math.fsum(each.proportion * each.profile[column][state] ** 2 for each in clusters)

    ranked = sorted(categories, key=prominence, reverse=True)
    room = len(ranked) if len(ranked) <= _MOST_CATEGORIES + 1 else _MOST_CATEGORIES
    last = max(len(ranges) - 1, 1)
    found = [Band(labels[at], f"r{round(at * _RAMP_STEPS / last)}", [at]) for at in reversed(ranges)]
    found += [Band(labels[at], "c", [at]) for at in sorted(ranked[:room])]
    if rest := ranked[room:]:
        found.append(Band(f"{len(rest):,} more categories", "other", rest, [labels[at] for at in rest]))
    found += [Band(labels[at], "other", [at]) for at in others]
    return found + [Band(labels[at], "gap", [at]) for at in gaps]


def within(clusters: Sequence[Group], column: str) -> float:
    """The sum of squares in a column's own units, over its observed values."""
    return math.fsum((each.variance[column] or 0.0) * each.observed_weight(column) for each in clusters)


def within_scaled(clusters: Sequence[Group], features: Sequence[str]) -> float:
    return math.fsum(each.scaled.wcss[feature] or 0.0 for each in clusters for feature in features)


def total(clusters: Sequence[Group], cut: Cut | None, column: str) -> float:
    """`within` for all clusters, also those whose own figures were cut."""
    return cut.wcss[column] if cut else within(clusters, column)


def scaled_total(clusters: Sequence[Group], cut: Cut | None, features: Sequence[str]) -> float:
    return math.fsum(cut.scaled_wcss[each] for each in features) if cut else within_scaled(clusters, features)
