"""Values that differ from cluster to cluster.

A function that is mapped over the centers is followed once, for a center whose coordinates are whole columns of the
table of centers. So a distance has one term for each feature, however many clusters there are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ....model import Compare, UnsupportedModelError
from ....model.expressions import Constant, Expression
from .budget import Budget
from .values import Opaque, Symbolic, Value, finite_constant, is_number, number, unexpected

_NUMBERS_PER_STEP = 100


@dataclass(frozen=True, eq=False)
class Coordinate(Symbolic):
    """One number for each cluster."""

    values: NDArray[np.float64]
    description = "a center's coordinate"


@dataclass(frozen=True, eq=False)
class Term(Symbolic):
    """`weight` * compare(`feature`, `coordinate`) ** `power`. With no power yet, the difference keeps its sign."""

    feature: Expression
    coordinate: Coordinate
    compare: Compare = "difference"
    scale: float = 1.0
    power: float | None = None
    weight: float = 1.0
    minkowski: bool = False
    """Whether the power was written as one, and not as a product."""
    skips_missing: bool = False
    description = "one term of a distance"


@dataclass(frozen=True, eq=False)
class Matches(Symbolic):
    """The condition that a feature equals, or differs from, a center's coordinate."""

    term: Term
    negated: bool
    description = "a comparison with a center"


@dataclass(frozen=True, eq=False)
class Total(Symbolic):
    """(The sum or maximum of `parts`, times `adjustment`) ** `exponent`."""

    parts: tuple[Term | Total, ...]
    operator: str
    adjustment: Expression | Sequence[float] | None = None
    """For missing features: the factor itself, or the weights that define it."""
    exponent: float = 1.0
    description = "a distance"

    def terms(self, budget: Budget) -> list[Term]:
        found: list[Term] = []
        pending: list[Term | Total] = [self]
        while pending:
            budget.spend(1)
            part = pending.pop()
            if isinstance(part, Term):
                found.append(part)
            else:
                pending += reversed(part.parts)
        return found


@dataclass(frozen=True, eq=False)
class Distances(Symbolic):
    """The array of the distances to all `count` centers."""

    total: Total
    count: int
    description = "the distances to the centers"


@dataclass(frozen=True, eq=False)
class Nearest(Symbolic):
    """The distance to the chosen center."""

    total: Total
    description = "the distance to the nearest center"


@dataclass(frozen=True, eq=False)
class Chosen(Symbolic):
    """The one of `values` whose center has the smallest `total`."""

    total: Total
    values: Sequence[Value]
    description = "a value of the nearest cluster"


FROM_DISTANCES = Opaque("a figure worked out from the distances")


def any_cluster(items: Sequence[Value], budget: Budget) -> Value:
    """One value that stands for each of `items`: rows of numbers, or records that hold them."""
    budget.spend(1 + len(items) // 10)
    kinds = set(map(type, items))
    if kinds == {dict} and all(each.keys() == items[0].keys() for each in items):
        return {name: any_cluster([each[name] for each in items], budget) for name in items[0]}
    if kinds == {list} and len(set(map(len, items))) == 1:
        budget.spend(len(items[0]) * (_NUMBERS_PER_STEP + len(items)) // _NUMBERS_PER_STEP)
        if all(set(map(type, row)) <= {int, float} for row in items):
            return [Coordinate(column) for column in np.array(items, dtype=np.float64).T]
    elif kinds <= {int, float}:
        return Coordinate(np.array(items, dtype=np.float64))
    return Opaque("a value that is not the same kind of number, or as many numbers, for every center")


def difference(left: Value, right: Value) -> Term:
    if isinstance(left, Coordinate):
        return Term(number(right), left, weight=-1.0)
    if isinstance(right, Coordinate):
        return Term(number(left), right)
    raise unexpected(right, Coordinate.description)


def absolute(term: Term) -> Term:
    return replace(term, power=term.power or 1.0, weight=abs(term.weight))


def as_total(value: Value) -> Total:
    if isinstance(value, Term):
        return Total((value,), "+")
    if isinstance(value, Total):
        return value
    raise unexpected(value, Total.description)


def combine(operator: str, left: Value, right: Value) -> Total:
    """The sum or the maximum of terms, which may start from 0."""
    parts = [each for each in (left, right) if not (is_number(each) and number(each) == Constant(0.0))]
    for part in parts:
        is_open = isinstance(part, Total) and (part.operator, part.adjustment, part.exponent) == (operator, None, 1)
        if not (is_open or isinstance(part, Term)):
            raise unexpected(part, "terms of the same distance")
    return Total(tuple(parts), operator)


def product(left: Value, right: Value) -> Term | Total:
    match left, right:
        case Term(), Term() if _base(left) == _base(right) and left.power in (None, 1):
            return replace(left, power=2.0, weight=left.weight * right.weight, minkowski=False)
        case Term(), _:
            return replace(left, weight=left.weight * finite_constant(right))
        case Total(adjustment=None, exponent=1), _:
            return replace(left, adjustment=number(right))
        case _, Term() | Total() if is_number(left):
            return product(right, left)
    raise UnsupportedModelError("this product is not part of a distance that kferry knows")


def raised(base: Value, exponent: float) -> Term | Total:
    if exponent <= 0:
        raise UnsupportedModelError(f"a distance cannot be raised to the power {exponent}")
    if not isinstance(base, Term):
        total = as_total(base)
        return replace(total, exponent=total.exponent * exponent)
    if base.power is None and exponent % 2 == 0:
        return replace(raised(absolute(base), exponent), minkowski=False)
    if base.power is None or base.weight < 0:
        raise UnsupportedModelError(f"a difference that keeps its sign cannot be raised to the power {exponent}")
    try:
        weight = base.weight**exponent
    except OverflowError:
        weight = math.inf
    return replace(base, power=base.power * exponent, weight=weight, minkowski=base.power == 1)


def _base(term: Term) -> tuple[object, ...]:
    return term.feature, term.coordinate, term.compare, term.scale, term.power, term.skips_missing
