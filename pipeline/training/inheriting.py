"""What a new model takes over from an older one: its columns and settings, unless the user says otherwise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from ...clustering import SearchOptions, Settings
from ...clustering.datasets import Block
from ...engine import Engine
from ...model import DataError, Feature, Model, TextInput, option, quoted
from ...model.expressions import fill_missing
from ...model.graph import is_portable
from ...reporting import Summary, counted, percent, setting_texts, weight_factors
from ...scorers import Binder
from ...tables import name_key
from ..labeling import BY_COLUMN, with_input_names
from ..preparation import Preparation, PreparationOptions, TrainingRows, refuse_bad_rows
from .options import TrainingJob
from .retraining import columns_by_name

FEATURE_OPTIONS = ("categorical", "log", "column_weight", "ordinal", "impute", "scale", "max_categories", "pca")
_UNTOLD = {"columns", "exclude", "match", "start_from", "order_by", "decimal", "features_from"}
"""Settings whose differences are told in another way, or say nothing about the model."""


@dataclass(frozen=True)
class Inheritance:
    options: PreparationOptions
    keeps_features: bool = False
    """Whether the older inputs and features are used as they are, with `options.columns` as their sources."""


def search_settings(job: TrainingJob, old: Model | None) -> Settings:
    if old is None:
        return Settings.of(job, k=job.k)
    recorded = {"distance": "manhattan" if old.measure == "manhattan" else "euclidean"} | _recorded(old)
    names = {each.name for each in fields(SearchOptions)} - job.given - ({"runs"} if "search" in job.given else set())
    return Settings.of(job, k=job.k or old.k, **{name: recorded[name] for name in names & recorded.keys()})


def named_for(job: TrainingJob, old: Model, available: Sequence[str], vectors: Sequence[str]) -> Model:
    """A model whose inputs have no names, with those of the table's columns if it is plain which they are."""
    if vectors and Binder.of(old).takes_any_vector(available):
        chosen = PreparationOptions.of(job).for_columns(available)
        found = [name for name in chosen.columns or available if name in vectors and name not in chosen.exclude]
        if len(found) == 1:
            return with_input_names(old, found)
    if old.layout != "positional" or set(old.input_names) <= set(available):
        return old
    if sources := _sources(job, old, available, is_array=False):
        return with_input_names(old, list(sources.values()))
    if _has_own_features(old) or any(map(_recorded(old).get, BY_COLUMN)):
        raise DataError(
            f"the older model has {len(old.inputs)} unnamed inputs, and the table has {len(available)} columns. "
            f"Name the ones to use, in the model's order, with {option('columns')}"
        )
    return old


def inherit(job: TrainingJob, old: Model, available: Sequence[str], is_array: bool) -> Inheritance:
    """The preparation for a table with the `available` columns."""
    recorded, sources = _recorded(old), _sources(job, old, available, is_array)
    taken = {name: recorded[name] for name in {*FEATURE_OPTIONS, "weight"} - job.given if recorded.get(name)}
    if is_array:
        taken.pop("weight", None)
    elif (weight := taken.get("weight")) and name_key(weight) not in set(map(name_key, available)) - set(
        map(name_key, job.asked_for)
    ):
        raise DataError(
            f"the older model was weighted by {weight!r}, which is now absent or clustered. Pass {option('weight', '')}"
        )

    # The older model's columns may since have been dropped, so it is no error to exclude one that is absent.
    gone = {name_key(name) for name in _names(old, is_array) if name not in sources}
    own = PreparationOptions.of(job, exclude=[name for name in job.exclude if name_key(name) not in gone])
    own = own.for_columns(available)
    if own.columns is None and (absent := gone - set(map(name_key, job.exclude))) and sources:
        names = quoted([name for name in old.column_names if name_key(name) in absent])
        raise DataError(f"the table lacks the older model's {names}. To go on without, name it in {option('exclude')}")
    older = [name for name in sources.values() if name not in own.exclude and name != own.weight_column]
    columns = own.columns or [*older, *(name for name in available if name in own.asked_for and name not in older)]

    told_otherwise = any(
        not _is_remade(recorded) or vars(own)[name] != vars(_as_options(recorded))[name]
        for name in job.given & {*FEATURE_OPTIONS}
    )
    same_columns = len(sources) == len(_names(old, is_array)) and set(columns) == set(sources.values())
    same_distance = search_settings(job, old).distance == search_settings(TrainingJob(None), old).distance
    usable = old.has_plain_measure and is_portable(old.steps)
    keeps = _has_own_features(old) and usable and same_columns and same_distance and not told_otherwise
    if keeps and not (is_array and any(isinstance(each, TextInput) for each in old.inputs)):
        return Inheritance(
            replace(own, columns=None if is_array else list(sources.values()), weight=taken.get("weight", own.weight)),
            True,
        )

    for name in taken.keys() & BY_COLUMN:
        retold = {*own.log, *own.categorical, *own.ordinal} if name != "column_weight" else set()
        kept = {old: new for old, new in sources.items() if old in taken[name] and new not in retold and new in columns}
        taken[name] = (
            {new: taken[name][old] for old, new in kept.items()} if isinstance(taken[name], dict) else kept.values()
        )
    return Inheritance(replace(own, columns=None if is_array or not sources else columns, **taken))


def _names(old: Model, is_array: bool) -> Sequence[str]:
    """An array has a column for each element of a vector."""
    return old.input_names if is_array else old.column_names


def _recorded(old: Model) -> dict[str, Any]:
    return dict(old.training.settings) if old.training else {}


def _is_remade(recorded: Mapping[str, Any]) -> bool:
    """Whether the settings tell how the features were made, so that repeating one of them changes nothing."""
    return bool(recorded.get("scale"))


def _as_options(recorded: Mapping[str, Any]) -> PreparationOptions:
    return PreparationOptions(**{name: recorded[name] for name in FEATURE_OPTIONS if recorded.get(name)})


def _sources(job: TrainingJob, old: Model, available: Sequence[str], is_array: bool) -> dict[str, str]:
    """The table's column for each older column that has one. Empty if only the new model's inputs can tell."""
    if (old.layout == "positional" or is_array) and not set(old.input_names) <= set(available):
        chosen = PreparationOptions.of(job).for_columns(available)
        columns = [name for name in chosen.columns or available if name not in (*chosen.exclude, chosen.weight_column)]
        return dict(zip(old.input_names, columns, strict=True)) if len(columns) == len(old.inputs) else {}
    return columns_by_name(old, available)


def _has_own_features(old: Model) -> bool:
    """Whether settings cannot make them again: they are another tool's, or components that new rows would turn."""
    recorded = _recorded(old)
    renamed = any(name not in old.column_names for each in BY_COLUMN for name in recorded.get(each) or ())
    return not recorded or renamed or bool(recorded.get("pca") or recorded.get("features_from"))


def older_features(old: Model, rows: TrainingRows) -> Preparation:
    """With their weights folded in, since k-means here knows none."""
    features = [
        Feature(feature.name, feature.expression * factor)
        for feature, factor in zip(old.features, weight_factors(old).tolist(), strict=True)
    ]
    descriptions = dict.fromkeys(old.column_names, "prepared exactly as in the older model")
    limits = old.training.limits if old.training else {}
    preparation = Preparation(old.inputs, features, rows.warnings, descriptions, limits)
    if old.may_miss_features and rows.blocks.reduce(partial(_count_gaps, preparation.engine())):
        fills = (old.centers * weight_factors(old)).mean(axis=0).tolist()
        features = [
            replace(each, expression=fill_missing(each.expression, fill))
            for each, fill in zip(features, fills, strict=True)
        ]
        note = "the older model has no rule to fill a gap, so a gap now takes the mean of its centers"
        preparation = replace(preparation, features=features, warnings=[*rows.warnings, note])
    refuse_bad_rows(rows, preparation, f"pass {option('scale', 'auto')} to prepare the columns anew")
    return preparation


def kept_category_warnings(summary: Summary, model: Model) -> Iterator[str]:
    """Kept features have the older model's categories, whatever the new rows hold."""
    for column in model.inputs:
        if isinstance(column, TextInput):
            baseline = summary.baselines[column.name]
            if baseline.unseen_share >= 0.01:
                yield (
                    f"{percent(baseline.unseen_share)} of the rows have a value in {column.name!r} that the older "
                    "model's "
                    "features lack, and it counts as unseen. "
                    f"Pass {option('scale', 'auto')} to prepare the columns anew"
                )
            if rare := sum(share * summary.rows < 4.5 and share < 0.01 for share in baseline.shares.values()):
                yield (
                    f"the older model's features name {counted(rare, 'value')} of {column.name!r} that few or no "
                    "rows hold, "
                    "and so do the new files. Take care in sharing them"
                )


def _count_gaps(engine: Engine, block: Block) -> int:
    return int(np.isnan(engine.features(block.values)).sum())


def changes(old: Model, new: Model, settings: Mapping[str, Any]) -> Iterator[str]:
    """How the `new` model, trained with `settings`, is prepared differently from the `old`."""
    if _has_own_features(old) and not settings.get("features_from"):
        yield "The features were prepared anew, and not taken from the older model"
    if "positional" not in (old.layout, new.layout):
        yield from _differences("Columns", old.column_names, new.column_names)
    before, now = dict(setting_texts(_recorded(old))), dict(setting_texts(dict(settings)))
    for name in sorted({*before, *now} - {each.replace("_", "-") for each in _UNTOLD} if before else ()):
        if before.get(name) != now.get(name) and not (name == "k" and old.k == new.k):
            yield f"{name}: {before.get(name, 'none')} before, {now.get(name, 'none')} now"
    texts = {column.name: column.categories for column in old.inputs if isinstance(column, TextInput)}
    for column in new.inputs:
        if isinstance(column, TextInput) and column.name in texts:
            if added := [each for each in column.categories if each not in texts[column.name]]:
                yield f"Categories of {column.name!r} added: {quoted(added)}"
            if dropped := len(set(texts[column.name]).difference(column.categories)):
                yield f"Categories of {column.name!r} dropped: {dropped:,}"  # Not by name, as they may now be rare.


def _differences(what: str, before: Sequence[str], now: Sequence[str]) -> Iterator[str]:
    for verb, names, others in (("added", now, before), ("dropped", before, now)):
        known = set(map(name_key, others))
        if found := [name for name in names if name_key(name) not in known]:
            yield f"{what} {verb}: {quoted(found)}"
