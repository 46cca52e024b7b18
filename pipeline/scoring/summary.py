"""What a scored batch tells its owner."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from ...model import DataError, Input, Model, TextInput, column_spans, option
from ...scorers import ScoringTally
from ...tables import name_key
from .drift import CLEAR_DRIFT, Sign, drift_signs

_SIGNS_TOLD = 3


@dataclass(frozen=True)
class ClusterCount:
    id: int | str
    name: str | None
    size: int
    share: float
    """Of the rows that were given a cluster."""
    training_share: float | None


@dataclass(frozen=True)
class ColumnCount:
    gaps: int
    unseen: int
    tidied: int
    """Values that matched a category only once tidied. Other runtimes would treat them as unseen."""
    unseen_values: list[str]
    """The commonest few."""
    case_hints: dict[str, str]
    """Those of `unseen_values` that differ from a category only in letter case, with that category."""


@dataclass(frozen=True)
class ScoringSummary:
    fingerprint: str
    runtime: str
    rows: int
    bad_rows: int
    blank_rows: int
    far_rows: int
    empty_rows: int
    """Rows that were given a cluster with no value in any of the model's inputs."""
    clusters: list[ClusterCount]
    columns: dict[str, ColumnCount]
    drift: float | None
    """The largest score among `drift_signs`. None with no memory of training, or no row to judge."""
    drift_signs: list[Sign]
    warnings: list[str]

    @classmethod
    def of(cls, model: Model, tally: ScoringTally, blank_rows: int = 0, runtime: str = "kferry") -> Self:
        training = model.training
        trained = sum(training.sizes) if training else 0
        clusters = [
            ClusterCount(
                id=model.ids[position],
                name=model.names[position] if model.names else None,
                size=size,
                share=size / max(tally.scored, 1),
                training_share=training.sizes[position] / trained if training and trained else None,
            )
            for position, size in enumerate(tally.sizes.tolist())
        ]
        by_column = zip(column_spans(model.inputs).items(), tally.gaps.tolist(), strict=True)
        columns = {name: _column_count(model.inputs[span.start], gaps, tally) for (name, span), gaps in by_column}
        signs = drift_signs(model, tally)
        drift = (
            max((sign.score for sign in signs), default=0.0) if training and tally.scored > tally.valueless else None
        )
        warnings = _warnings(tally, columns, signs)
        counts = tally.rows, tally.bad, blank_rows, tally.far, tally.valueless
        return cls(model.fingerprint, runtime, *counts, clusters, columns, drift, signs, warnings)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, ensure_ascii=False, allow_nan=False) + "\n"

    def check_drift(self, limit: float | None) -> None:
        if limit is None:
            return
        if self.drift is None:
            why = "no row of the batch has values that can be scored" if self.rows else "the batch has no rows"
            raise DriftError(f"{why}, so drift cannot be judged against {option('max_drift', limit)}", self)
        if self.drift > limit:
            reasons = _reasons(self.drift_signs, limit)
            raise DriftError(f"drift is {self.drift:.3g}, above {option('max_drift', limit)}: {reasons}", self)


class DriftError(DataError):
    """A batch has drifted more than was allowed, or has no row to judge."""

    def __init__(self, message: str, summary: ScoringSummary) -> None:
        super().__init__(message)
        self.summary = summary

    def __reduce__(self) -> tuple[Any, ...]:
        return DriftError, (self.message, self.summary)


def _column_count(column: Input, gaps: int, tally: ScoringTally) -> ColumnCount:
    if not isinstance(column, TextInput):
        return ColumnCount(gaps, 0, 0, [], {})
    seen = tally.texts[column.name]
    values = [text for text, _ in seen.unseen_values.most_common()]
    known = {name_key(text): text for text in reversed(column.vocabulary)}
    hints = {text: known[key] for text in values if (key := name_key(text)) in known}
    return ColumnCount(gaps, seen.unseen, seen.tidied, values, hints)


def _warnings(tally: ScoringTally, columns: dict[str, ColumnCount], signs: list[Sign]) -> list[str]:
    warnings = [] if tally.rows else ["the batch has no rows"]
    if tally.valueless:
        warnings.append(
            f"{tally.valueless:,} of {tally.rows:,} rows have no value in any of the model's inputs. "
            "Their cluster comes only from its rules for gaps"
        )
    if tally.bad:
        warnings.append(f"{tally.bad:,} of {tally.rows:,} rows could not be scored. Their flags say why")
    for name, column in columns.items():
        if column.case_hints:
            text, category = next(iter(column.case_hints.items()))
            warnings.append(f"column {name!r}: {text!r} is unseen, but differs from {category!r} only in letter case")
    if signs and signs[0].score > CLEAR_DRIFT:
        warnings.append(f"the batch has drifted from the training rows: {_reasons(signs, CLEAR_DRIFT)}")
    return warnings


def _reasons(signs: list[Sign], limit: float) -> str:
    """Columns come first, because they are the cause of the rest."""
    clear = sorted((sign for sign in signs if sign.score > limit), key=lambda sign: sign.column is None)
    return "; ".join(sign.description for sign in clear[:_SIGNS_TOLD])
