"""Turns the distance that picks the cluster into a Model's features, centers and measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ....model import Feature, Measure, UnsupportedModelError
from ....model.expressions import INVALID, Constant, Expression, fill_missing
from ....model.formulas import total as sum_of
from .branches import Branches
from .budget import Budget
from .conditions import Present, deciding_operands
from .distances import Term, Total
from .values import Value, is_number, number


@dataclass(frozen=True, eq=False)
class Geometry:
    features: list[Feature]
    centers: NDArray[np.float64]
    measure: Measure
    power: float
    """Of each term."""

    def measures_like(self, other: "Geometry") -> bool:
        same_terms = (self.features, self.measure, self.power) == (other.features, other.measure, other.power)
        return same_terms and np.array_equal(self.centers, other.centers)


def geometry_of(total: Total, cells: Mapping[str, Value], budget: Budget) -> Geometry:
    terms = total.terms(budget)
    if not terms or len({len(term.coordinate.values) for term in terms}) > 1:
        raise UnsupportedModelError("the distance does not run over one table of centers")
    budget.spend(len(terms) * len(terms[0].coordinate.values) // 200)
    measure, power = _measure(terms, total.operator)
    weights = _missing_weights(terms, total.adjustment, cells, budget)
    features = [
        Feature(
            "",  # Only the geometry that is kept gets labels.
            term.feature if term.skips_missing else fill_missing(term.feature, INVALID),
            term.weight,
            term.compare,
            term.scale,
            weight,
        )
        for term, weight in zip(terms, weights, strict=True)
    ]
    return Geometry(features, np.array([term.coordinate.values for term in terms]).T, measure, power)


def guarded(features: Sequence[Feature], branches: Branches) -> list[Feature]:
    """`features`, with the first made invalid for any other row on which the action raises an error."""
    covered = {fill_missing(feature.expression, 0.0) for feature in features}
    pending = list(covered)
    while pending:
        node = pending.pop()
        unseen = set(deciding_operands(node) or node.operands) - covered
        covered |= unseen
        pending += unseen
    rest = [guard for guard in dict.fromkeys(branches.effects.guards) if guard not in covered]
    first = replace(features[0], expression=features[0].expression + fill_missing(branches.joined(rest), 0.0))
    return [first, *features[1:]]


def _measure(terms: Sequence[Term], operator: str) -> tuple[Measure, float]:
    power = terms[0].power
    if power is None or any(term.power != power for term in terms):
        raise UnsupportedModelError("the terms of the distance are not all absolute differences to the same power")
    if operator == "max":
        if power != 1:
            raise UnsupportedModelError(f"the largest of differences to the power {power} is not supported")
        return "chebyshev", power
    if power in (1, 2) and not all(term.minkowski for term in terms):
        return "euclidean" if power == 2 else "manhattan", power
    return "minkowski", power


def _missing_weights(
    terms: Sequence[Term], adjustment: Expression | Sequence[float] | None, cells: Mapping[str, Value], budget: Budget
) -> Sequence[float]:
    """The weights for which the action's factor is all of them over those of the features present."""
    ones = [1.0] * len(terms)
    if adjustment is None:
        if any(term.skips_missing and term.feature.may_be_missing for term in terms):
            raise UnsupportedModelError("the distance skips missing values without scaling up the rest")
        return ones
    if not isinstance(adjustment, Expression):
        return adjustment
    arrays = [cell for cell in cells.values() if isinstance(cell, list) and len(cell) == len(terms)]
    for weights in (*(each for each in arrays if all(map(is_number, each))), ones):
        budget.spend(4 * len(terms))
        values = list(map(number, weights))
        present = (Present(term.feature).pick(each, Constant(0.0)) for term, each in zip(terms, values, strict=True))
        if sum_of(values) / sum_of(present) == adjustment:
            return weights
    raise UnsupportedModelError("the distance is multiplied by a factor other than the one for missing values")
