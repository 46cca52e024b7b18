"""A line on each cluster: the columns that set it apart, with their figures in original units."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine import Floats
from .figure_texts import number, percent, shortened
from .records import ClusterId, State

_TRAITS = 3
_MOST_TRAITS = 6
"""When that many are needed to tell two clusters apart."""
_SHARE_OF_STRONGEST = 0.3
_SLIGHT = 0.25  # In standard deviations of the population.
_UNLIKE = 1.1
"""A cluster is tight or loose if its spread is this many times smaller or larger than the median."""


@dataclass(frozen=True)
class Contrast:
    """One column. The first three figures are on the clustering scale."""

    name: str
    gaps: Floats
    """How far each cluster lies from the population in it."""
    spread: float
    separation: float
    """The share of its variation that lies between the clusters."""

    def trait(self, place: int) -> str:
        """What is special about that cluster in this column."""
        raise NotImplementedError


@dataclass(frozen=True)
class ColumnContrast(Contrast):
    """The arrays have a row per cluster, and then one for the population."""

    states: Sequence[State]
    profiles: Floats
    means: Floats | None
    """In original units, as is the population's `std`. Text has none."""
    std: float

    @cached_property
    @np.errstate(all="ignore")
    def shifts(self) -> Floats:
        """How far each cluster's mean is above the population's, in its standard deviations. For text, a share."""
        if self.means is not None:
            return np.nan_to_num((self.means[:-1] - self.means[-1]) / self.std, posinf=0.0, neginf=0.0)
        usual = self.profiles[-1]
        shifts = (self.profiles[:-1] - usual) / np.sqrt(usual * (1 - usual))
        return np.where((usual > 0) & (usual < 1), shifts, 0.0).max(axis=1, initial=0.0)

    def trait(self, place: int) -> str:
        name = shortened(self.name)
        if self.means is not None and self._means_tell[place]:
            value, overall = self.means.item(place), self.means.item(-1)
            return f"{name} {_rough(value, overall)}, against {_rough(overall, value)} overall"
        at = self._most_raised[place]
        state, share, overall = self.states[at], self.profiles.item(place, at), self.profiles.item(-1, at)
        what = f"{name} = {shortened(state.label)}" if state.kind == "category" else f"{name} {state.label}"
        rows = "all rows" if share == 1 else f"{percent(share, 0)} of rows"
        return f"{what} in {rows}, against {percent(overall, 0)} overall"

    @cached_property
    def _most_raised(self) -> list[int]:
        return (self.profiles[:-1] - self.profiles[-1]).argmax(axis=1).tolist()

    @cached_property
    @np.errstate(all="ignore")
    def _means_tell(self) -> list[bool]:
        """A long tail lifts the overall mean, so a cluster above most rows may have a mean near it, or below it."""
        assert self.means is not None
        running = np.cumsum(self.profiles[:, [state.kind != "gap" for state in self.states]], axis=1)
        running /= np.where(running[:, -1:] > 0, running[:, -1:], 1.0)
        ahead = running[-1] - running[:-1]
        lead = ahead[np.arange(len(ahead)), np.abs(ahead).argmax(axis=1)]
        values, overall = self.means[:-1], self.means[-1]
        close = (np.abs(self.shifts) < _SLIGHT) & (np.abs(values - overall) < _SLIGHT * abs(overall))
        mislead = (np.abs(lead) >= _SLIGHT) & (close | (lead * self.shifts < 0))
        return (np.isfinite(values) & ~mislead).tolist()


@dataclass(frozen=True)
class VectorContrast(Contrast):
    """Its elements mean nothing one by one, so it tells how tight a cluster is."""

    stds: Floats
    """For each cluster, the root of its rows' mean squared distance from their mean."""
    usual: float
    """The median of those, in which a cluster counts by its weight."""

    def trait(self, place: int) -> str:
        name, std = shortened(self.name), self.stds.item(place)
        if not std:
            return f"one value of {name}"
        kind = "tight" if std * _UNLIKE < self.usual else "loose" if std > self.usual * _UNLIKE else "typical"
        own, usual = (number(each, self.usual) for each in (std, self.usual))
        return f"{kind} in {name}: spread {own}, against a median of {usual}"


def descriptions(
    ids: Sequence[ClusterId],
    sizes: Sequence[int],
    weights: Floats,
    nearest: Sequence[ClusterId | None],
    nearest_distances: Floats,
    contrasts: Mapping[str, Contrast],
) -> list[str]:
    """No two are the same. `sizes` ends with the population's."""
    columns, gaps = list(contrasts.values()), np.column_stack([each.gaps for each in contrasts.values()])
    order = np.argsort(-gaps, axis=1, kind="stable")[:, :_MOST_TRAITS]
    gaps, spreads = np.take_along_axis(gaps, order, axis=1), np.array([each.spread or 1.0 for each in columns])
    is_clear = ((gaps / spreads[order] >= _SLIGHT) & (gaps >= _SHARE_OF_STRONGEST * gaps[:, :1])).tolist()
    strongest = order.tolist()

    def described(place: int, in_full: bool) -> str:
        if not weights[place] or sizes[place] == sizes[-1]:
            return "all rows" if weights[place] else "no rows"
        ranked = [columns[at] for at in strongest[place]]
        clear = [each for each, stands_out in zip(ranked, is_clear[place], strict=True) if stands_out]
        shown = ranked if in_full else clear[:_TRAITS] or ranked[:1]
        traits = "; ".join(each.trait(place) for each in shown)
        # In many dimensions, even well-parted clusters lie near the overall mean, beside the spread of all rows.
        if isinstance(shown[0], VectorContrast):
            return f"{traits}; {number(nearest_distances.item(place))} from cluster {nearest[place]}, the nearest"
        return traits if clear else f"close to the overall average: {traits}"

    texts = [described(place, False) for place in range(len(ids))]
    counts = Counter(texts)
    texts = [described(place, True) if counts[text] > 1 else text for place, text in enumerate(texts)]
    counts = Counter(texts)
    return [f"{text} (cluster {id})" if counts[text] > 1 else text for id, text in zip(ids, texts, strict=True)]


def _rough(value: float, other: float) -> str:
    """With two digits of its difference from `other`, and at least two of its own."""
    return number(value, 10 * min(abs(value - other) or abs(value), abs(value))) if value else "0"
