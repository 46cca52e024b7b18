"""Finds the cluster id, its name and the distance in what the action returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ....model import PREFIX, UnsupportedModelError
from ..interface import Distance, Path
from .avro import shown
from .budget import Budget
from .distances import Chosen, Distances, Nearest, Total
from .geometry import Geometry, geometry_of
from .values import Value, describe

_ID_FIELDS = ("cluster", "id", "cluster_id", "clusterid", "prediction", "pred")
_NAME_FIELDS = ("cluster_name", "clustername", "name")


@dataclass(frozen=True)
class Outputs:
    geometry: Geometry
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
        geometries = [geometry_of(each.total, cells, budget) for each in chosen.values()]
        if not all(map(geometries[0].measures_like, geometries)):
            raise UnsupportedModelError("the output holds the clusters of more than one model")

    labels = {path: each.values for path, each in chosen.items() if set(map(type, each.values)) in ({int}, {str})}
    cluster = _cluster_path(labels, has_center=any(path[-1:] == ("center",) for path in chosen))
    texts = (path for path in labels if path != cluster and isinstance(labels[path][0], str))
    names = next((labels[path] for path in texts if _role(path) in _NAME_FIELDS), None)
    total = next(iter(chosen.values())).total
    geometry = geometry_of(total, cells, budget)

    def is_distance(other: Total) -> bool:
        return other.parts is total.parts or geometry.measures_like(geometry_of(other, cells, budget))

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
