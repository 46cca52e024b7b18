"""Carries an older model's centers onto a new model's scale, to start from them or to keep their ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, count, zip_longest

import numpy as np
from numpy.typing import NDArray

from ...clustering.datasets import Block
from ...engine import BAD_ROW, Engine, Floats, Positions
from ...engine.sums import Sums
from ...model import (
    DataError,
    Model,
    NumberInput,
    TextInput,
    column_of,
    column_spans,
    output_name,
    quoted,
    vector_inputs,
    vector_spans,
)
from ...model.expressions import ordered_steps
from ...model.graph import fed_by
from ...reporting import Match, center_distances, centers_in_units, feature_engine, listed
from ...tables import name_key
from ..preparation import Preparation, RawPart, TrainingRows, empty_rows

_NEARLY_PLAIN = 1.01
"""The power of the distances whose sum is least. Squares would give up an exact pair to shorten a long one, and plain
distances tie whenever centers lie on a line."""
_ROUNDING = 1e-14
"""A move this small beside the centers comes from the change of scale alone."""


@dataclass(frozen=True)
class OldCenters:
    model: Model
    places: list[int]
    """Those of the model's clusters that could be placed on the new scale."""
    centers: Floats
    """Shape (places, new features)."""


def carry_over(old: Model, rows: TrainingRows, preparation: Preparation) -> OldCenters:
    """Each coordinate is exact if both models have that feature, or the old center can be told in the column's units.

    Any other is the mean of the rows that the old model gives to that cluster, which takes a pass over the table.
    """
    if [each.expression for each in old.features] == [each.expression for each in preparation.features]:
        return OldCenters(old, list(range(old.k)), old.centers)
    columns = _columns_for(old, rows)
    centers = _exact_coordinates(old, columns, preparation)
    unknown = np.isnan(centers)
    if unknown.any():
        job = partial(_sum_members, Engine(old, 1), columns, preparation.engine())
        sums = rows.scan(job)
        populated = sums.weight() > 0
        centers = np.where(unknown & populated[:, None], sums.mean(), centers)
        if populated.any():
            # A cluster with no rows is taken to be ordinary where nothing is known of it, unless nothing at all is.
            overall = np.average(sums.mean()[populated], axis=0, weights=sums.weight()[populated])
            centers = np.where(np.isnan(centers) & ~unknown.all(), overall, centers)
    places = np.flatnonzero(~np.isnan(centers).any(axis=1))
    if not places.size:
        raise DataError(f"the older model can score no row of this table. It needs {quoted(old.column_names)}")
    return OldCenters(old, places.tolist(), centers[places])


def _columns_for(old: Model, rows: TrainingRows) -> dict[str, str]:
    """The table's column for each old input that has one."""
    if (old.layout == "positional" or rows.positional) and not set(old.input_names) <= set(rows.columns):
        if len(old.inputs) != len(rows.inputs):
            raise DataError(
                f"the older model has {len(old.inputs)} inputs and this one {len(rows.inputs)}. "
                "One has no column names, so they can be paired only by position"
            )
        return {name: each.name for name, each in zip(old.input_names, rows.inputs, strict=True)}
    columns, spans = columns_by_name(old, rows.columns), column_spans(rows.inputs)
    for name, span in column_spans(old.inputs).items():
        if (now := spans.get(columns.get(name, ""))) and now.stop - now.start != span.stop - span.start:
            raise DataError(
                f"column {columns[name]!r} has length {now.stop - now.start}, "
                f"but the older model's has length {span.stop - span.start}"
            )
    return {each.name: columns[column_of(each)] for each in old.inputs if column_of(each) in columns}


def columns_by_name(old: Model, table: Sequence[str]) -> dict[str, str]:
    available = {name_key(name): name for name in table} | {name: name for name in table}
    columns = {
        name: found for name in old.column_names if (found := available.get(name, available.get(name_key(name))))
    }
    if not columns:
        raise DataError(f"the table has none of the older model's columns: {quoted(old.column_names)}")
    return columns


def _exact_coordinates(old: Model, columns: dict[str, str], preparation: Preparation) -> Floats:
    """Shape (old clusters, new features), with NaN for the rest."""
    numbers = {each.name for each in preparation.inputs if isinstance(each, NumberInput)}
    columns = dict(columns)
    for span in old.vectors.values():  # Each element stands for the new one in the same place.
        if (column := columns.get((elements := old.input_names[span])[0])) in vector_spans(preparation.inputs):
            columns |= zip(elements, (each.name for each in vector_inputs(column, len(elements))), strict=True)
    in_units = {columns[name]: values for name, values in centers_in_units(old).items() if columns.get(name) in numbers}
    gaps = np.full(old.k, np.nan)
    centers = preparation.engine().features([in_units.get(each.name, gaps) for each in preparation.inputs]).copy()

    expressions = [feature.expression for feature in preparation.features]
    unplaced = fed_by(ordered_steps(expressions), {each.name for each in preparation.inputs} - in_units.keys())
    shared = {feature.expression: values for feature, values in zip(old.features, old.centers.T, strict=True)}
    for place, expression in enumerate(expressions):
        if expression in shared:
            centers[:, place] = shared[expression]
        elif expression in unplaced or not np.isfinite(centers[:, place]).all():
            centers[:, place] = np.nan
    return centers


def _old_positions(old: Engine, columns: Mapping[str, str], part: RawPart, rows: int) -> Positions:
    """An input that the table lacks is a gap."""
    present = [each for each in old.model.inputs if each.name in columns]
    bound = dict(zip(columns, part.read(present, list(columns.values())), strict=True))
    return old.positions([bound.get(name, np.full(rows, np.nan)) for name in old.model.input_names])


def _sum_members(old: Engine, columns: Mapping[str, str], new: Engine, part: RawPart) -> Sums:
    block = part.block()
    positions = _old_positions(old, columns, part, len(block.values))
    scored = (positions != BAD_ROW) & ~empty_rows(block.values)
    weights = None if block.weights is None else block.weights[scored]
    return Sums.of(new.features(block.values[scored]), positions[scored], old.model.k, weights)


def count_moved(old: Model, new: Model, rows: TrainingRows) -> int:
    """How many rows get another id from the `new` model than from the `old`."""
    places = {str(id): place for place, id in enumerate(new.ids)}
    counterparts = np.array([*(places.get(str(id), BAD_ROW) for id in old.ids), BAD_ROW])
    engines = Engine(old, 1), Engine(new, 1)
    if _codings(old) == _codings(new):  # The rows are bound already, so the table need not be read again.
        return rows.blocks.reduce(partial(_moved_in_block, *engines, counterparts))
    return rows.scan(partial(_moved_in_part, *engines, counterparts, _columns_for(old, rows)))


def _codings(model: Model) -> list[tuple[str, Sequence[str] | None]]:
    return [(each.name, each.vocabulary if isinstance(each, TextInput) else None) for each in model.inputs]


def _moved_in_block(old: Engine, new: Engine, counterparts: NDArray[np.intp], block: Block) -> int:
    return int((counterparts[old.positions(block.values)] != new.positions(block.values)).sum())


def _moved_in_part(
    old: Engine, new: Engine, counterparts: NDArray[np.intp], columns: Mapping[str, str], part: RawPart
) -> int:
    values = part.block().values
    before = counterparts[_old_positions(old, columns, part, len(values))]
    return int(((before != new.positions(values)) & ~empty_rows(values)).sum())


def matched(model: Model, old: OldCenters) -> tuple[Model, list[Match], list[str]]:
    """`model` with the ids and names of its clusters' counterparts, in their order, and any warning.

    New clusters follow. One that moved farther than the distance to its old neighbor is hardly the same group, and
    loses the name.
    """
    from scipy.optimize import linear_sum_assignment

    distances = feature_engine(model, model.centers).all_distances(old.centers)
    counterparts, kept = linear_sum_assignment(distances**_NEARLY_PLAIN)
    sources = [old.places[each] for each in map(int, counterparts)]
    added = sorted(set(range(model.k)).difference(kept))
    new_ids = [id for _, id in zip(added, _unused_ids(old.model), strict=False)]
    ids = [*(str(old.model.ids[each]) for each in sources), *map(str, new_ids)]
    moved = distances[counterparts, kept]
    moved[moved <= _ROUNDING * np.abs(old.centers).max()] = 0
    strayed = (
        moved > center_distances(feature_engine(model, old.centers).model).nearest_distance[counterparts]
    ).tolist()
    names = old.model.names
    if names:
        inherited = [None if gone else names[each] for each, gone in zip(sources, strayed, strict=True)]
        names = [name or output_name(f"cluster {id}", inherited) for id, name in zip_longest(ids, inherited)]
    model = replace(model, centers=model.centers[[*kept, *added]], ids=ids, names=names)
    moves = zip(model.ids, sources, moved.tolist(), strict=False)
    return (
        model,
        [
            *(Match(id, old.model.ids[source], distance) for id, source, distance in moves),
            *(Match(id, None, None) for id in model.ids[len(kept) :]),
            *(Match(None, old.model.ids[each], None) for each in sorted(set(range(old.model.k)).difference(sources))),
        ],
        list(_stray_warnings(old.model, list(compress(sources, strayed)))),
    )


def _stray_warnings(old: Model, places: Sequence[int]) -> Iterator[str]:
    if places:
        labels = [f"{old.ids[each]} ({old.names[each]!r})" if old.names else str(old.ids[each]) for each in places]
        yield (
            f"cluster {listed(labels)} moved farther than the distance to its nearest neighbor in the older model, "
            "so it "
            "may be another group now" + ". It keeps the id, but does not inherit the name" * bool(old.names)
        )


def _unused_ids(old: Model) -> Iterator[int]:
    """Past the largest, so that an id that fell out of use does not come to mean another cluster."""
    numbers = [int(text) for text in map(str, old.ids) if text.isdecimal() and len(text) < 18]
    return count(max(numbers, default=-1) + 1)
