"""Finds the cluster, its name and the distance in what the action returns, and the features and centers behind them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ....model import PREFIX, Feature, Measure, UnsupportedModelError
from ....model.expressions import INVALID, Constant, Expression, fill_missing
from ....model.formulas import total as sum_of
from ..interface import Distance, Path
from .avro import shown
from .branches import Branches
from .budget import Budget
from .conditions import Present, deciding_operands
from .distances import Chosen, Distances, Nearest, Term, Total
from .values import Value, describe, is_number, number

_ID_FIELDS = ("cluster", "id", "cluster_id", "clusterid", "prediction", "pred")
_NAME_FIELDS = ("cluster_name", "clustername", "name")


@dataclass(frozen=True, eq=False)
class _Geometry:
    features: list[Feature]
    centers: NDArray[np.float64]
    measure: Measure
    power: float
    """Of each term."""

    def measures_like(self, other: "_Geometry") -> bool:
        same_terms = (self.features, self.measure, self.power) == (other.features, other.measure, other.power)
        return same_terms and np.array_equal(self.centers, other.centers)


@dataclass(frozen=True)
class Outputs:
    geometry: _Geometry
    ids: Sequence[Value]
    names: Sequence[str] | None
    cluster: Path | None
    distance: Distance | None


def outputs_of(result: Value, cells: Mapping[str, Value], budget: Budget) -> Outputs:
    fields = dict(_fields(result, (), budget))
    chosen = {path: value for path, value in fields.items() if isinstance(value, Chosen)}
    if not chosen:
        raise UnsupportedModelError(
            f"this is not a clustering model: it gives {describe(result)}, not a nearest center"
        )
    if len({id(each.total) for each in chosen.values()}) > 1:
        geometries = [_geometry_of(each.total, cells, budget) for each in chosen.values()]
        if not all(map(geometries[0].measures_like, geometries)):
            raise UnsupportedModelError("the output holds the clusters of more than one model")

    labels = {path: each.values for path, each in chosen.items() if set(map(type, each.values)) in ({int}, {str})}
    cluster = _cluster_path(labels, has_center=any(path[-1:] == ("center",) for path in chosen))
    texts = (path for path in labels if path != cluster and isinstance(labels[path][0], str))
    names = next((labels[path] for path in texts if _role(path) in _NAME_FIELDS), None)
    total = next(iter(chosen.values())).total
    geometry = _geometry_of(total, cells, budget)

    def is_distance(other: Total) -> bool:
        return other.parts is total.parts or geometry.measures_like(_geometry_of(other, cells, budget))

    distance = None
    for path, value in fields.items():
        if distance is None and isinstance(value, Nearest | Distances) and is_distance(value.total):
            degree = geometry.power * value.total.exponent
            if math.isclose(degree, 1) or degree == 2:
                distance = Distance((path,), squared=degree == 2)
    return Outputs(geometry, () if cluster is None else labels[cluster], names, cluster, distance)


def _fields(value: Value, path: Path, budget: Budget) -> Iterator[tuple[Path, Value]]:
    """The leaves of nested records, including those of a whole cluster record."""
    budget.spend(1 + len(path))
    if isinstance(value, Chosen) and all(isinstance(each, dict) for each in value.values):
        total, records = value.total, value.values
        budget.spend(len(records) * len(records[0]) // 10)
        value = {name: Chosen(total, [each.get(name) for each in records]) for name in records[0]}
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _fields(each, (*path, name), budget)
    else:
        yield path, value


def _cluster_path(labels: Mapping[Path, Sequence[Value]], has_center: bool) -> Path | None:
    """The field named like an id, or else the first that tells the clusters apart. None goes by position."""
    named = [path for role in _ID_FIELDS for path in labels if _role(path) == role]
    distinct = [path for path, values in labels.items() if len(set(values)) == len(values)]
    if has_center and not named:  # In a whole cluster record, a count could be distinct by chance.
        return next((path for path in distinct if isinstance(labels[path][0], str)), None)
    candidates = named or distinct or list(labels)
    if not candidates:
        raise UnsupportedModelError("the output has no cluster id that is text or an integer")
    if candidates[0] not in distinct:
        raise UnsupportedModelError(
            f"several centers share a label, in {shown(list(labels[candidates[0]]))}: "
            "this is a nearest-neighbor classifier, not a clustering model"
        )
    return candidates[0]


def _role(path: Path) -> str:
    return path[-1].replace(PREFIX, "").lower() if path else ""


def _geometry_of(total: Total, cells: Mapping[str, Value], budget: Budget) -> _Geometry:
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
    return _Geometry(features, np.array([term.coordinate.values for term in terms]).T, measure, power)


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
