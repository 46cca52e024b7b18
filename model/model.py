"""The Model: everything that decides a row's cluster, in no particular format."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidModelError, UsageError
from .expressions import Expression, Lookup, Reference, Step, ordered_steps
from .inputs import Input, NumberInput, TextInput, column_of, vector_inputs, vector_spans
from .training import TrainingRecord

Measure = Literal["euclidean", "manhattan", "chebyshev", "minkowski"]
Compare = Literal["difference", "delta", "equal", "gaussian"]
Layout = Literal["columns", "matrix", "positional"]

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Feature:
    """One coordinate of the centers. The name is a label for people."""

    name: str = field(compare=False)
    expression: Expression
    weight: float = 1.0
    compare: Compare = "difference"
    """|x - c|; 1 if they differ; 1 if they are equal; or exp(-ln 2 (x - c)² / similarity_scale²)."""
    similarity_scale: float = 1.0
    missing_weight: float = 1.0
    """A missing feature is skipped, and the total is scaled by all these weights over those present."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A center-based clustering model. It checks itself when built, and never changes.

    Models are equal when their fingerprints and cluster names are.
    """

    inputs: Sequence[Input]
    features: Sequence[Feature]
    centers: NDArray[np.float64]
    """Shape (clusters, features)."""
    measure: Measure = "euclidean"
    power: float = 2.0
    """The p of the Minkowski measure."""
    ids: Sequence[int] | Sequence[str] = ()
    """0 to k-1 by default. They become integers if all are written as plain whole numbers."""
    names: Sequence[str] | None = None
    layout: Layout = "columns"
    """`matrix` asks for one [N, d] ONNX input. `positional` does too, and says that the inputs have no real names."""
    training: TrainingRecord | None = None
    producer: str = "kferry"

    def __post_init__(self) -> None:
        centers = _center_matrix(self.centers, len(self.features))
        ids = [str(each) for each in self.ids or range(len(centers))]
        vars(self).update(
            features=tuple(self.features),
            centers=centers,
            ids=tuple(map(int, ids)) if all(map(_WHOLE_NUMBER.fullmatch, ids)) else tuple(ids),
            names=None if self.names is None else tuple(self.names),
        )
        vars(self)["inputs"] = self._inputs_with_full_vocabulary()
        self._check_inputs()
        self._check_measure()
        self._check_clusters()

    @property
    def k(self) -> int:
        return len(self.centers)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The columns that a table must bring. A vector is one column, and many inputs."""
        return tuple(dict.fromkeys(map(column_of, self.inputs)))

    @property
    def lone_vector(self) -> str | None:
        """The name of the vector column, if it is the only column."""
        return self.column_names[0] if self.vectors and len(self.column_names) == 1 else None

    @cached_property
    def vectors(self) -> dict[str, slice]:
        """For each vector column, where its elements are among the inputs."""
        return vector_spans(self.inputs)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """Each distinct node behind the features, once, after its operands."""
        return ordered_steps(feature.expression for feature in self.features)

    @cached_property
    def may_miss_features(self) -> bool:
        return any(feature.expression.may_be_missing for feature in self.features)

    @property
    def has_plain_measure(self) -> bool:
        """Whether it measures as a model that kferry trains does."""
        return self.measure in ("euclidean", "manhattan") and all(
            each.compare == "difference" for each in self.features
        )

    @property
    def has_portable_measure(self) -> bool:
        """False if it takes powers or exponentials, whose last bit differs between math libraries."""
        return self.measure != "minkowski" and all(feature.compare != "gaussian" for feature in self.features)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what decides each row's cluster id and distance, and of nothing else."""
        inputs = [(str(column.name), column.tag) for column in self.inputs]
        features = [
            (
                feature.expression.digest,
                float(feature.weight),
                feature.compare,
                float(feature.similarity_scale) if feature.compare == "gaussian" else None,
                float(feature.missing_weight) if self.may_miss_features else None,
            )
            for feature in self.features
        ]
        power = float(self.power) if self.measure == "minkowski" else None
        content = ascii((inputs, features, self.measure, power, self.ids)).encode()
        return sha256(content + self.centers.astype("<f8").tobytes()).hexdigest()[:32]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and (self.fingerprint, self.names) == (other.fingerprint, other.names)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        sizes = f"{self.k} clusters, {len(self.inputs)} inputs, {len(self.features)} features"
        return f"<Model {self.fingerprint[:12]}: {sizes}, {self.measure}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # With the steps first, pickle meets each operand before its user and never recurses deeply.
        return _rebuild, (self.steps, [getattr(self, each.name) for each in fields(self)])

    def _inputs_with_full_vocabulary(self) -> tuple[Input, ...]:
        keys: dict[str, dict[str, float]] = {}
        for step in self.steps:
            if isinstance(step, Lookup):
                keys.setdefault(step.column, {}).update(step.table)

        def completed(column: TextInput) -> TextInput:
            known = set(column.vocabulary)
            unlisted = [text for text in keys.get(column.name, ()) if text not in known]
            return replace(column, categories=(*column.categories, *unlisted))

        return tuple(completed(each) if isinstance(each, TextInput) else each for each in self.inputs)

    def _check_inputs(self) -> None:
        _require(bool(self.inputs), "a model needs at least one input")
        _require(all(self.input_names), "an input has an empty name")
        _require_distinct(self.input_names, "input name")
        for name, span in self.vectors.items():
            is_whole = self.inputs[span] == vector_inputs(name, span.stop - span.start)
            _require(is_whole, f"the elements of the vector {name!r} are not together and in order")
            _require(name not in self.input_names, f"{name!r} is both a vector and a single input")
        kinds = {column.name: type(column) for column in self.inputs}
        for step in self.steps:
            if isinstance(step, Reference | Lookup):
                kind, word = (TextInput, "text") if isinstance(step, Lookup) else (NumberInput, "number")
                _require(kinds.get(step.column) is kind, f"{step.column!r} is not one of the {word} inputs")
        _require(self.layout in get_args(Layout), f"unknown layout {self.layout!r}")

    def _check_measure(self) -> None:
        _require(self.measure in get_args(Measure), f"unknown distance measure {self.measure!r}")
        _require(0 < self.power < math.inf, f"the Minkowski power must be above 0, not {self.power}")
        total = sum(feature.missing_weight for feature in self.features)
        _require(0 < total < math.inf, f"the missing-value weights must add up to more than 0, not {total}")
        compares = get_args(Compare)
        for feature in self.features:
            _require(feature.compare in compares, f"unknown compare function {feature.compare!r}")
            weights = (feature.weight, feature.missing_weight)
            _require(
                all(0 <= weight < math.inf for weight in weights) and 0 < feature.similarity_scale < math.inf,
                f"feature {feature.name!r} needs finite weights of 0 or more, and a similarity scale above 0",
            )

    def _check_clusters(self) -> None:
        _require_distinct(self.ids, "cluster id")
        sizes, reach = (self.training.sizes, self.training.reach) if self.training else (None, None)
        lists = {"ids": self.ids, "names": self.names, "sizes": sizes, "reaches": reach}
        if self.training:
            lists |= {f"centers of {name!r}": each for name, each in self.training.centers.items()}
        for what, values in lists.items():
            if values is not None:
                _require(len(values) == self.k, f"expected {self.k} cluster {what}, found {len(values)}")


def _rebuild(_steps: object, values: list[Any]) -> Model:
    return Model(*values)


def _center_matrix(centers: Any, features: int) -> NDArray[np.float64]:
    _require(features > 0, "a model needs at least one feature")
    _require(len(centers) > 0, "a model needs at least one cluster")
    for position, center in enumerate(centers, 1):
        found = np.size(center)
        _require(np.shape(center) == (features,), f"center {position} has {found} values, expected {features}")
    matrix = np.ascontiguousarray(centers, dtype=np.float64) + 0.0  # A copy, with no negative zero.
    _require(bool(np.isfinite(matrix).all()), "a center has a value that is not a finite number")
    matrix.flags.writeable = False
    return matrix


def _require_distinct(values: Iterable[object], what: str) -> None:
    for value, count in Counter(values).items():
        _require(count == 1, f"the {what} {value!r} appears {count} times")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise InvalidModelError(problem)


def model_of(holder: object) -> Model:
    """`holder` itself, or the model of a training run or a scorer."""
    if not isinstance(model := getattr(holder, "model", holder), Model):
        raise UsageError(
            "expected a kferry Model, such as run.model, scorer.model or from_sklearn(fitted), "
            f"not {type(holder).__name__}"
        )
    return model
