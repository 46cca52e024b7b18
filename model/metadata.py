"""The JSON note that every exported file carries beside its executable part.

It holds only what cannot change a row's cluster. Readers rebuild the rest from what a runtime executes.
"""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec

from .errors import InvalidModelError, UnsupportedModelError
from .inputs import Input, TextInput, with_vectors
from .model import Layout, Model
from .training import TrainingRecord

FORMAT_VERSION = 3
METADATA_KEY = "kferry"
Decoded = TypeVar("Decoded")


@dataclass(frozen=True)
class _Versioned:
    format_version: int


@dataclass(frozen=True)
class _Metadata(_Versioned):
    fingerprint: str
    layout: Layout
    features: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    aliases: dict[str, tuple[tuple[str, str], ...]]
    training: TrainingRecord | None


@dataclass(frozen=True)
class _MetadataWithVectors(_Metadata):
    vectors: dict[str, int] = field(default_factory=dict)
    """The length of each vector column. PMML has only a field for each element."""


def dump_metadata(model: Model) -> str:
    texts = [column for column in model.inputs if isinstance(column, TextInput)]
    metadata = _Metadata(
        format_version=_least_version(model),
        fingerprint=model.fingerprint,
        layout=model.layout,
        features=tuple(feature.name for feature in model.features),
        categories={column.name: column.categories for column in texts},
        aliases={column.name: column.aliases for column in texts if column.aliases},
        training=model.training,
    )
    if lengths := {name: span.stop - span.start for name, span in model.vectors.items()}:
        metadata = _MetadataWithVectors(**vars(metadata), vectors=lengths)
    return msgspec.json.encode(metadata).decode()


def _least_version(model: Model) -> int:
    """The oldest that can describe the model, so that older releases still read it if they can."""
    if model.vectors:
        return 3
    record = model.training
    return 2 if record and (record.limits or record.settings.get("ordinal")) else 1


def decode_versioned(content: bytes | str, shape: type[Decoded], newest: int, what: str) -> Decoded:
    """JSON that has a `format_version`, which is looked at first, since a later version may have any shape."""
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).format_version) > newest:
            raise UnsupportedModelError(
                f"{what} has format version {version}, and this kferry reads up to {newest}. Upgrade kferry"
            )
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InvalidModelError(f"{what} is damaged: {error}") from None


def with_metadata(model: Model, text: str) -> Model:
    """`model` with the labels and training record in `text`, unless the file was edited and they are stale."""
    metadata = decode_versioned(text, _MetadataWithVectors, FORMAT_VERSION, "the kferry metadata")
    if metadata.vectors and not model.vectors:  # They rest on the inputs' names alone, so an edit leaves them good.
        model = replace(model, inputs=with_vectors(model.inputs, metadata.vectors))
    if metadata.fingerprint != model.fingerprint or len(metadata.features) != len(model.features):
        return model

    def described(column: Input) -> Input:
        if not isinstance(column, TextInput):
            return column
        categories = metadata.categories.get(column.name, column.categories)
        return replace(column, categories=categories, aliases=metadata.aliases.get(column.name, ()))

    return replace(
        model,
        inputs=[described(column) for column in model.inputs],
        features=[replace(each, name=name) for each, name in zip(model.features, metadata.features, strict=True)],
        layout=metadata.layout,
        training=metadata.training,
    )
