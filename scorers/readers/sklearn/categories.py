"""SimpleImputer and the encoders: the steps that take text as well as numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....model import UnsupportedModelError
from ....model.expressions import INVALID, choose, fill_missing
from .columns import (
    Category,
    Column,
    Derived,
    Inputs,
    Raw,
    arithmetic_of,
    category_of,
    equals_of,
    is_narrow,
    require_exact,
)


def simple_imputer(imputer: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    marker = category_of(imputer.missing_values)
    dtype = imputer._fit_dtype  # It has no public name.
    markers = [marker]
    if isinstance(marker, float) and is_narrow(dtype):
        # In float32, -999.9 is another number than in a text file or in float64. The imputer finds both.
        held = np.array([marker], dtype)
        if (held == imputer.missing_values).all():
            markers = list(dict.fromkeys([marker, held.item(), float(str(held[0]))]))

    filled: list[Column] = []
    for column, statistic in zip(columns, imputer.statistics_, strict=True):
        replacement = category_of(statistic)
        if marker:  # Zero is exact in any precision.
            require_exact(imputer, column, dtype)
        if isinstance(statistic, str | bool | np.bool_):
            filled.append(_fill_text(column, marker, replacement, inputs))
        elif isinstance(replacement, float):  # Otherwise the column was empty in training, and is dropped.
            filled.append(_fill_number(column, markers, replacement, dtype, inputs))

    flagged = [columns[position] for position in imputer.indicator_.features_] if imputer.add_indicator else []
    flags = dict.fromkeys(markers, 1.0)
    return filled + [Derived(f"{each.name} is missing", inputs.coded(each, flags, 0.0)) for each in flagged]


def one_hot_encoder(encoder: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    features: list[Column] = []
    for position, column in enumerate(columns):
        known = _EncoderLevels.of(encoder, position, column, inputs)
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[position]
        groups = [group for group in known.groups if dropped is None or known.all[dropped] not in group]
        for group in groups:
            is_infrequent = group is known.infrequent
            otherwise = float(is_infrequent and encoder.handle_unknown in ("infrequent_if_exist", "warn"))
            if encoder.handle_unknown == "error" and group is groups[0]:
                otherwise = INVALID  # One feature is enough to refuse the row.
            codes = (dict.fromkeys(known.all, 0.0) if otherwise else {}) | dict.fromkeys(group, 1.0)
            label = "infrequent" if is_infrequent else _label(group[0])
            features.append(Derived(f"{column.name}={label}", inputs.coded(column, codes, otherwise)))
    return features


def ordinal_encoder(encoder: Any, columns: list[Column], inputs: Inputs) -> list[Column]:
    otherwise = INVALID if encoder.handle_unknown == "error" else float(encoder.unknown_value)
    features: list[Column] = []
    for position, column in enumerate(columns):
        known = _EncoderLevels.of(encoder, position, column, inputs)
        last = encoder.categories_[position][-1]
        ends_in_nan = last != last  # NaN gets a code of its own choosing, and None is an ordinary category.
        groups = [group for group in known.groups if not (ends_in_nan and group == [None])]
        codes = {category: float(code) for code, group in enumerate(groups) for category in group}
        if ends_in_nan:
            codes[None] = float(encoder.encoded_missing_value)
        features.append(Derived(column.name, inputs.coded(column, codes, otherwise)))
    return features


@dataclass(frozen=True)
class _EncoderLevels:
    all: list[Category]
    infrequent: list[Category]

    @classmethod
    def of(cls, encoder: Any, position: int, column: Column, inputs: Inputs) -> "_EncoderLevels":
        found = [category_of(each) for each in encoder.categories_[position]]
        imputed = isinstance(column, Raw) and column.after_imputing(None) is not None
        if found.count(None) + imputed > 1:
            raise UnsupportedModelError(
                f"the column {column.name!r} treats None, NaN or empty text in different ways, and in a model file "
                "they are one missing value. Make them all NaN, and fit again"
            )
        require_exact(encoder, column, encoder.categories_[position].dtype)
        if isinstance(column, Raw) and any(isinstance(each, float) for each in found):
            inputs.mark_number(column)
        elif isinstance(column, Raw) and (texts := [each for each in found if isinstance(each, str)]):
            inputs.mark_text(column, texts)
            if isinstance(encoder.categories_[position][0], bool | np.bool_):
                inputs.mark_boolean(column)
        by_column = getattr(encoder, "infrequent_categories_", None)
        rare = () if by_column is None or by_column[position] is None else by_column[position]
        return cls(found, [category_of(each) for each in rare])

    @property
    def groups(self) -> list[list[Category]]:
        """The categories that share a code, in the order of the codes."""
        rare = set(self.infrequent)
        return [[each] for each in self.all if each not in rare] + ([self.infrequent] if rare else [])


def _fill_text(column: Column, marker: Category, replacement: Category, inputs: Inputs) -> Raw:
    if isinstance(column, Derived) or isinstance(marker, float):
        raise UnsupportedModelError(f"SimpleImputer mixes numbers with text in the column {column.name!r}")
    inputs.mark_filled_with_text(column)
    if replacement is None and marker is None:  # Empty text stays the missing value.
        return column
    if not isinstance(replacement, str):
        raise UnsupportedModelError(f"SimpleImputer replaces {marker!r} with empty text in {column.name!r}")
    return replace(column, replaced=(*column.replaced, (marker, replacement)))


def _fill_number(
    column: Column, markers: list[Category], replacement: float, dtype: np.dtype[Any], inputs: Inputs
) -> Derived:
    value = inputs.number(column)
    # With a number as its marker, the imputer refuses NaN.
    result = value = fill_missing(value, replacement if markers == [None] else INVALID)
    for marker in markers:
        if isinstance(marker, str):
            raise UnsupportedModelError(f"SimpleImputer looks for {marker!r} in the number column {column.name!r}")
        for number in () if marker is None else equals_of(column, marker):
            result = choose(value, "==", number, replacement, result)

    fills = column.fills if isinstance(column, Derived) else ()
    if is_narrow(dtype) and (held := float(dtype.type(replacement))) != replacement:
        fills = (*fills, (held, replacement))
    return Derived(column.name, result, arithmetic_of(column), fills)


def _label(category: Category) -> str:
    if isinstance(category, str | None):
        return category or "missing"
    return repr(category).removesuffix(".0")
