"""How close each row came to another cluster, and which column kept it where it is."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..engine import BAD_ROW, Engine, Floats, Positions, term_of
from ..model import Model, column_of
from ..model.graph import columns_by_step

_CHUNK_VALUES = 2**21


class Explainer:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def causes(self) -> list[str]:
        """What a decision can be credited to: a column, or a feature that mixes columns, such as a component."""
        return list(dict.fromkeys(self._owners))

    def explain(self, engine: Engine, columns: list[Floats], winners: Positions) -> tuple[Positions, Floats, Positions]:
        """For each row: the runner-up's position, how much farther it is, and the position in `causes` that most
        favors the winner. A bad row, and any row of a model with one cluster, gets `BAD_ROW`, NaN and `BAD_ROW`.
        """
        runners, causes = np.full((2, len(winners)), BAD_ROW, dtype=np.int32)
        margins = np.full(len(winners), np.nan)
        scored = np.flatnonzero((winners != BAD_ROW) & (self.model.k > 1))
        size = max(1, _CHUNK_VALUES // max(self.model.k, len(self.model.features)))
        for start in range(0, len(scored), size):
            rows = scored[start : start + size]
            chunk, winner, each = [column[rows] for column in columns], winners[rows], np.arange(len(rows))
            distances = np.require(engine.all_distances(chunk), requirements="W")
            nearest = distances[each, winner]
            distances[each, winner] = np.inf
            runner = distances.argmin(axis=1)
            runner[runner == winner] = 1  # Every other distance overflowed, and the winner is the first center.
            runners[rows], margins[rows] = runner, distances[each, runner] - nearest
            causes[rows] = self._leads(engine.features(chunk), winner, runner).argmax(axis=0)
        return runners, margins, causes

    @np.errstate(all="ignore")
    def _leads(self, features: Floats, winner: Positions, runner: NDArray[np.intp]) -> Floats:
        """How much more each cause adds to the runner-up's total than to the winner's, with shape (causes, rows)."""
        model = self.model
        leads = {cause: np.zeros(len(features)) for cause in self.causes}
        for feature, owner, values, centers in zip(
            model.features, self._owners, features.T, model.centers.T, strict=True
        ):
            terms = term_of(model, feature, values, centers[np.array([runner, winner])])
            leads[owner] += np.where(np.isnan(values), 0.0, terms[0] - terms[1])
        return np.array(list(leads.values()))

    @cached_property
    def _owners(self) -> list[str]:
        """For each feature, the one column that it comes from, or else its own name."""
        columns = columns_by_step(self.model.steps, past_lengths=True)
        behind = [(feature, columns[feature.expression]) for feature in self.model.features]
        sources = {each.name: column_of(each) for each in self.model.inputs}
        return [sources[min(names)] if len(names) == 1 else feature.name for feature, names in behind]
