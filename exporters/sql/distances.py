"""From the features to the nearest center, in the order of `engine/definition.py`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, TypeVar

from ...model import Feature, Model, UnsupportedModelError
from .arithmetic import Arithmetic, last_where
from .dialects import Arrays
from .features import Features
from .values import LARGEST, Range, Value, built

Item = TypeVar("Item")

_TERMS = 100
"""In one expression. A longer sum goes on in the next step, which keeps its order."""
_FAR_SCALES = 40.0
"""This many scales from its center, a Gaussian is 0."""


class Nearest(NamedTuple):
    """Both are NULL for a bad row."""

    position: Value
    """Counted from 0."""
    distance: Value


class Distances:
    def __init__(self, model: Model, math: Arithmetic, features: Features, checks: Sequence[Value]) -> None:
        self.model, self.math, self.sql = model, math, math.dialect
        self._gaps = [features.is_missing(each.expression) for each in model.features]
        self._scale = self._scale_for_gaps()
        self._ceiling = LARGEST / (len(model.features) + 1) / (self._scale.range.size if self._scale else 1.0)

        # A plain sum is itself NULL or infinite for a bad row. Any other measure can hide a bad feature.
        is_plain = model.has_plain_measure and not model.may_miss_features
        values = [features.value(each.expression) for each in model.features]
        values = values if is_plain else [math.finite(each) for each in values]
        self._values = [math.shared(self._in_reach(place, each)) for place, each in enumerate(values)]
        self._checks = list(checks)
        if not is_plain:
            pairs = zip(self._values, self._gaps, strict=True)
            self._checks += [built(f"({value} IS NOT NULL OR {gap.text})", value, gap) for value, gap in pairs]

    def nearest(self) -> Nearest:
        math, arrays = self.math, self.sql.arrays
        in_arrays = arrays and self.model.centers.size > arrays.most_written_out and self.model.k > 2
        smallest, position = self._from_arrays(arrays) if arrays and in_arrays else self._from_columns()
        checks = [built(self.sql.is_finite.format(smallest), smallest)]
        for group in _groups(self._checks):
            flag = built(f"CASE WHEN {' AND '.join(map(str, group))} THEN 1 END", *group)
            flag = math.named(flag, is_whole=True)
            checks.append(built(f"{flag} = 1", flag))
        text = self.sql.fence.format(f"CASE WHEN {' AND '.join(map(str, checks))} THEN {position} END")
        position = math.named(built(text, position, *checks), "nearest", is_whole=True)

        root = smallest = replace(smallest, range=Range(0.0, LARGEST))
        if self.model.measure == "euclidean":
            root = math.function("sqrt", smallest)
        elif self.model.measure == "minkowski":
            root = math.raised(smallest, 1 / self.model.power)
        return Nearest(position, built(f"CASE WHEN {position} IS NOT NULL THEN {root} END", position, root))

    def _from_columns(self) -> tuple[Value, Value]:
        """A column for each center's total."""
        math, totals = self.math, []
        for position, center in enumerate(self.model.centers):
            total = None
            for places in _groups(range(len(center))):
                total = self._total(total and math.named(total), places, [math.number(center[each]) for each in places])
            assert total
            totals.append(math.named(self._scaled(total), f"d{position}"))
        least = totals
        while len(least) > 1:
            least = [self._extreme(self.sql.least, group) for group in _groups(least)]
        smallest = math.named(least[0], "smallest")
        arms = " ".join(f"WHEN {total} THEN {position}" for position, total in enumerate(totals))
        return smallest, built(f"CASE {smallest} {arms} END", smallest, *totals)

    def _from_arrays(self, arrays: Arrays) -> tuple[Value, Value]:
        """One array of all totals, so that the sum is written once and the centers are only data."""
        math, totals, groups = self.math, None, list(_groups(range(len(self.model.features))))
        for places in groups:
            block = self.model.centers[:, places]
            center = [Value(arrays.element.format("c", n), Range.of(*each)) for n, each in enumerate(block.T, 1)]
            before = totals and replace(totals, text=arrays.element.format(totals, arrays.position))
            total = self._total(before, places, center)
            total = self._scaled(total) if places is groups[-1] else total
            centers = [arrays.of_numbers.format(", ".join(map(arrays.number, each))) for each in block.tolist()]
            text = arrays.for_each_center.format(
                total=total.text,
                centers=",".join(f"\n      {each}" for each in centers),
                rows=",".join(f"\n      ({n}, {each})" for n, each in enumerate(centers, 1)),
            )
            totals = math.named(built(text, total, range=total.range), "totals" * (places is groups[-1]))
        assert totals
        smallest = math.named(built(arrays.smallest.format(totals), totals), "smallest")
        return smallest, built(f"CAST({arrays.position_of.format(totals, smallest)} AS INT) - 1", totals, smallest)

    def _total(self, before: Value | None, places: Sequence[int], center: Sequence[Value]) -> Value:
        terms = [before] * bool(before) + [self._term(*each) for each in zip(places, center, strict=True)]
        terms = [each for each in terms if each]
        if self.model.measure == "chebyshev":
            return self._extreme(self.sql.greatest, terms)
        found = Range(0.0, sum(each.range.size for each in terms), min(each.range.grain for each in terms))
        text = "\n      + ".join(each.text for each in terms)
        if self.sql.shape == "chain" and self.model.centers.size > 300:
            # DuckDB's search for common subexpressions is quadratic in their number, and does not look inside a CASE.
            value = self._values[places[0]]
            text = f"CASE WHEN {value} IS NOT NULL OR {self._gaps[places[0]].text} THEN {text} END"
        return built(text, *terms, range=found, is_open=True)

    def _term(self, place: int, center: Value) -> Value:
        """It makes no column, since there is a term for every feature of every center."""
        math, feature, value = self.math, self.model.features[place], self._values[place]
        if feature.compare in ("delta", "equal"):
            symbol = "<>" if feature.compare == "delta" else "="
            text = f"CASE WHEN {value} {symbol} {center} THEN {math.number(feature.weight)} ELSE {math.number(0)} END"
            term = built(text, value, range=Range.of(0.0, feature.weight))
        else:
            term = self._measured(feature, value if center.constant == 0 else math.plain("-", value, center))
        if not feature.expression.may_be_missing:
            return term
        gap = self._gaps[place]
        return built(f"CASE WHEN {gap.text} THEN {math.number(0)} ELSE {term.text} END", gap, term, range=term.range)

    def _measured(self, feature: Feature, gap: Value) -> Value:
        math = self.math
        if feature.compare == "gaussian":
            gap = self._gaussian(gap, feature.similarity_scale)
        if self.model.measure == "euclidean":
            term = math.square(gap)
        else:
            term = math.absolute(gap)
            term = math.raised(term, self.model.power) if self.model.measure == "minkowski" else term
        return term if feature.weight == 1 else math.multiply(term, math.number(feature.weight), repeats=True)

    def _gaussian(self, gap: Value, scale: float) -> Value:
        """The gap is held between sizes at which the result is already 1 and 0, so that nothing overflows."""
        if not 1e-140 < scale < 1e140:
            raise UnsupportedModelError(f"a Gaussian comparison with the scale {scale} would overflow in SQL")
        n, sql = self.math.number, self.sql
        held = f"{sql.greatest}({sql.least}(abs({gap.text}), {n(_FAR_SCALES * scale)}), {n(scale * 2.0**-30)})"
        text = f"{n(-math.log(2))} * {held} * {held} / {n(scale * scale)}"
        return self.math.exp(built(text, gap, range=Range(-(_FAR_SCALES**2), 0.0), is_open=True))

    def _in_reach(self, place: int, value: Value) -> Value:
        """Where an overflow aborts, NULL for a value whose term could pass its share of the largest double."""
        feature, centers = self.model.features[place], float(abs(self.model.centers[:, place]).max())
        if not self.sql.overflow_aborts or feature.compare in ("delta", "equal"):
            return value
        power = {"euclidean": 2.0, "minkowski": self.model.power}.get(self.model.measure, 1.0)
        share = self._ceiling / max(feature.weight, 1.0)
        widest = LARGEST if feature.compare == "gaussian" else share ** (1 / max(power, 1.0))
        if centers > widest / 2:
            raise UnsupportedModelError(
                f"the centers of {feature.name!r} are so large that a distance could overflow, "
                f"which aborts a query in {self.sql.title}"
            )
        return self.math.limited(value, last_where(lambda size: size + centers <= widest))

    def _scale_for_gaps(self) -> Value | None:
        """All the features' weights over those of the features that are present. NULL if there are none."""
        if not self.model.may_miss_features:
            return None
        math, weights, terms = self.math, [each.missing_weight for each in self.model.features], []
        for weight, gap in zip(weights, self._gaps, strict=True):
            text = f"CASE WHEN {gap.text} THEN {math.number(0)} ELSE {math.number(weight)} END"
            terms.append(built(text, gap, range=Range.of(0.0, weight)))
        present = reduce(lambda total, term: math.plain("+", total, term), terms)
        whole = reduce(float.__add__, map(float, weights))  # The built-in sum rounds in its own way.
        known = Range(1.0, whole / min(filter(None, weights)), 2.0**-52)
        return math.named(math.divide(math.number(whole), present, known=known), "gap_scale")

    def _scaled(self, total: Value) -> Value:
        if self._scale is None:
            return total
        return built(f"{total} * {self._scale}", total, self._scale, is_open=True)

    def _extreme(self, function: str, values: Sequence[Value]) -> Value:
        found = reduce(Range.__or__, (each.range for each in values))
        text = f"{function}({', '.join(each.text for each in values)})"
        return built(text, *values, range=found) if len(values) > 1 else values[0]


def _groups(items: Sequence[Item]) -> Iterator[list[Item]]:
    return (list(items[start : start + _TERMS]) for start in range(0, len(items), _TERMS))
