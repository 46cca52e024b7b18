"""A vector column is measured as a whole, at the cost of one sum for each value.

Its sum of squares about a cluster's mean is that about the model's center, less the part that the mean's own offset
explains. So no square of a single element is ever summed.
"""

import operator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ...engine import Engine, Floats, Positions, own_squares
from ...engine.sums import Moments, Sums, chunks
from ...model import Feature, Model, NumberInput
from ...model.expressions import FillMissing, Reference
from ...model.graph import prepared_values
from .outline import Outline
from .space import weight_factors


@dataclass(frozen=True)
class VectorTally:
    features: Sums
    squares: Sums
    """Of each row's distance from its center, in these features."""
    elements: Sums
    """Of the rows that have the whole vector. Often the very same as `features`."""
    lengths: Moments
    """For all clusters together, and without weights."""
    gaps: NDArray[np.intp]

    def __add__(self, other: "VectorTally") -> "VectorTally":
        features = self.features + other.features
        same = self.elements is self.features and other.elements is other.features
        return VectorTally(
            features,
            self.squares + other.squares,
            features if same else self.elements + other.elements,
            self.lengths + other.lengths,
            self.gaps + other.gaps,
        )


@dataclass(frozen=True)
class VectorSpread:
    """On the clustering scale."""

    gaps: Floats
    """How far each cluster's mean lies from the population's."""
    variance: Floats
    """The mean squared distance from the mean: for each cluster, and then for the population."""


class VectorTallier:
    """A vector that only feeds mixtures with other columns is measured as it stands just before those."""

    def __init__(self, outline: Outline, engine: Engine, name: str) -> None:
        model = outline.model
        self._span = model.vectors[name]
        elements = {each.name: each.value for each in model.inputs[self._span] if isinstance(each, NumberInput)}
        if places := outline.vector_features.get(name):
            steps, self._factors = [model.features[at].expression for at in places], weight_factors(model)[places]
            self._centers = np.ascontiguousarray(model.centers[:, places] * self._factors)
        else:
            prepared = prepared_values(model.steps, [each.expression for each in model.features])
            steps, self._factors = [prepared.get(*each) for each in elements.items()], np.ones(len(elements))
            self._centers = np.zeros((model.k, len(steps)))
        self._engine = engine
        if len(places or ()) < len(model.features):
            self._engine = Engine(Model(model.inputs, [Feature(name, each) for each in steps], self._centers[:1]), 1)
        self._is_weighted = bool((self._factors != 1).any())
        unfilled = [step.operand if isinstance(step, FillMissing) else step for step in steps]
        self._is_unchanged = unfilled == list(map(Reference, elements)) and not self._is_weighted
        """Whether a row with no gap is its own features."""

    def __call__(self, values: NDArray[np.floating], positions: Positions, weights: Floats | None) -> VectorTally:
        # Chunks whose elements are their features share one table of sums for both, so they are kept apart.
        tallies: dict[bool, VectorTally] = {}
        for cut in chunks(len(values), self._span.stop - self._span.start):
            self._add(tallies, values[cut], positions[cut], None if weights is None else weights[cut])
        return reduce(operator.add, tallies.values())

    def _add(
        self,
        tallies: dict[bool, VectorTally],
        values: NDArray[np.floating],
        positions: Positions,
        weights: Floats | None,
    ) -> None:
        k, elements = len(self._centers), np.require(values[:, self._span], np.float64, ["C", "W"])
        lengths = np.sqrt(own_squares(elements, np.zeros((1, elements.shape[1])), np.zeros_like(positions)))
        whole = np.isfinite(lengths)
        features = elements if self._is_unchanged and whole.all() else self._features(values)
        if np.isnan(squares := own_squares(features, self._centers, positions)).any():
            features = np.where(np.isnan(features), self._centers[positions], features)  # The model skips these too.
            squares = own_squares(features, self._centers, positions)

        before = tallies.get(is_plain := features is elements)
        sums = element_sums = Sums.of(features, positions, k, weights, onto=before and before.features)
        if not is_plain:
            rows = slice(None) if whole.all() else whole
            own_weights = None if weights is None else weights[rows]
            element_sums = Sums.of(elements[rows], positions[rows], k, own_weights, onto=before and before.elements)
        moments, gaps = Moments.of(lengths[whole, None]), np.bincount(positions[~whole], minlength=k)
        tallies[is_plain] = VectorTally(
            sums,
            Sums.of(squares[:, None], positions, k, weights, onto=before and before.squares),
            element_sums,
            before.lengths + moments if before else moments,
            before.gaps + gaps if before else gaps,
        )

    def _features(self, values: NDArray[np.floating]) -> Floats:
        features = self._engine.features(values)
        return features * self._factors if self._is_weighted else features

    @np.errstate(invalid="ignore")
    def spread(self, tally: VectorTally, sizes: NDArray[np.intp]) -> VectorSpread:
        """`sizes` counts each cluster's rows that have any weight."""
        weights, means = tally.features.weight(), tally.features.mean()
        own = np.arange(len(means), dtype=np.int32)
        about_centers = tally.squares.mean()[:, 0]
        variance = about_centers - own_squares(means, self._centers, own)
        variance[(sizes == 1) | (variance < 1e-12 * about_centers)] = 0.0  # All that is left is rounding error.
        overall = replace(tally.features, totals=tally.features.totals.pooled()).total() / weights.sum()
        between = np.nan_to_num(own_squares(means, overall, np.zeros_like(own)))
        return VectorSpread(
            np.sqrt(between), np.append(variance, np.nansum((variance + between) * weights) / weights.sum())
        )
