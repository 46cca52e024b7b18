"""Which columns to cluster, and how to turn them into features."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import combinations
from numbers import Real
from typing import Annotated, Any, Literal

from numpy.typing import ArrayLike

from ...model import DataError, UsageError, option
from ...model.options import LIST, Form, Options, parse_list, parse_pairs, whole_number, with_commas
from ...tables import match_columns, name_key, tidy, value_text

Scaling = Literal["auto", "zscore", "minmax", "robust", "none"]


def _column_weights(mark: str, given: Any) -> dict[str, float]:
    weights = {}
    for name, weight in parse_pairs(mark, given, "COLUMN=NUMBER, such as income=2").items():
        with suppress(TypeError, ValueError):
            weights[name] = float(weight)
        if not 0 < weights.get(name, 0) < math.inf:
            raise UsageError(
                f"{mark} for {name!r} must be a number above 0, not {weight!r}. "
                f"To leave a column out, use {option('exclude')}"
            )
    return weights


def _orders(mark: str, given: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        given = {name: values for name, _, values in (str(item).partition("=") for item in items)}
        if len(given) < len(items):
            raise UsageError(f"{mark} names a column twice")
    orders = {}
    for name, values in given.items():
        texts = values if isinstance(values, str) or not isinstance(values, Iterable) else map(value_text, values)
        levels = orders[str(name)] = tuple(map(tidy, parse_list(mark, texts)))
        if isinstance(values, Set) or not (len(set(levels)) == len(levels) > 1 and all(levels)):
            raise UsageError(
                f"{mark} needs two or more different values for {name!r}, in order, as in size=small,medium,large"
            )
    return orders


def _components(mark: str, given: Any) -> float | None:
    if (
        isinstance(given, bool)
        or not isinstance(given, Real)
        or not (0 <= float(given) < 1 or float(given) % 1 == 0 < float(given))
    ):
        raise UsageError(
            f"{mark} must be a number of components, or a share of the variance such as 0.9, not {given!r}"
        )
    return int(float(given)) if float(given) >= 1 else float(given) or None


def is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def find_columns(keyword: str, names: Iterable[str], available: Sequence[str]) -> list[str]:
    """The table's columns that the names and patterns of an option stand for."""
    return list(_find(keyword, names, available, ()))


def find_column(keyword: str, name: str, available: Sequence[str]) -> str:
    try:
        return match_columns([name], available)[0]
    except DataError as error:
        raise error.within(option(keyword)) from None


def _find(
    keyword: str, names: Iterable[str], available: Sequence[str], passed_over: Container[str | None]
) -> dict[str, str]:
    """Each column, with the last name that stands for it. A pattern skips those `passed_over`."""
    exact, found = set(available), {}
    for name in names:
        try:
            matches = [name] if name in exact else match_columns([name], available)
        except DataError as error:
            pattern = name_key(name).replace("[", "[[]")
            if not (
                matches := [each for each in available if is_pattern(name) and fnmatchcase(name_key(each), pattern)]
            ):
                raise error.within(option(keyword)) from None
            matches = [each for each in matches if each not in passed_over]
        found |= dict.fromkeys(matches, name)
    return found


@dataclass(frozen=True, kw_only=True)
class PreparationOptions(Options):
    """It checks itself, as far as that is possible without the table."""

    columns: Annotated[Sequence[str] | None, LIST] = None
    """The columns to cluster. By default, all that suit. Any list of columns takes patterns such as 'Mnt*'."""
    exclude: Annotated[Sequence[str], LIST] = ()
    """Columns to leave out."""
    categorical: Annotated[Sequence[str], LIST] = ()
    """Columns whose numbers are codes for groups."""
    log: Annotated[Sequence[str], LIST] = ()
    """Columns to replace by ln(1 + x) before scaling."""
    column_weight: Annotated[
        Mapping[str, float] | Sequence[str], Form("COL=W", _column_weights, gather=with_commas)
    ] = ()
    """Multiply a column's scaled values by a weight."""
    weight: Annotated[str | ArrayLike | None, Form("COLUMN")] = None
    """The column that says how many rows each row counts as.

    For an array, give one weight for each row.
    """
    impute: Literal["mean", "median"] = "mean"
    """What fills a gap in a number column."""
    scale: Scaling = "auto"
    """How numbers are scaled. auto tames long tails first, while zscore lets rare groups stand out."""
    max_categories: Annotated[int, whole_number(1)] = 50
    """The most categories in a column. Rarer ones count as unseen."""
    ordinal: Annotated[Mapping[str, Sequence[str]] | Sequence[str], Form("COL=A,B", _orders, gather=list)] = ()
    """A column of categories that have an order, with its values from the lowest to the highest.

    An ordered pandas categorical needs no mention.
    """
    pca: Annotated[float | None, Form("N|SHARE", _components, float)] = None
    """Cluster on principal components: this many, or as many as hold this share of the variance, such as 0.9."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns == ():
            raise UsageError(f"{option('columns')} names no column. Leave it out to use every suitable one")
        for keyword, names in self.named_columns.items():
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise UsageError(f"{option(keyword)} names {repeated[0]!r} twice")
        for first, second in combinations(("log", "categorical", "ordinal"), 2):
            if both := sorted(set(self._treatments[first]) & set(self._treatments[second])):
                raise UsageError(f"column {both[0]!r} cannot be in both {option(first)} and {option(second)}")
        if self.weight_column in self.asked_for:
            raise UsageError(f"column {self.weight!r} is the {option('weight')} column, so it cannot also be clustered")
        for keyword, names in self._treatments.items():
            for name in names:
                if name in self.exclude:
                    raise UsageError(f"column {name!r} cannot be in both {option(keyword)} and {option('exclude')}")
                if self.columns and name not in self.columns and not any(map(is_pattern, [name, *self.columns])):
                    raise UsageError(f"{option(keyword)} names {name!r}, which is not among {option('columns')}")

    @property
    def weight_column(self) -> str | None:
        return (self.weight or None) if isinstance(self.weight, str) else None

    @property
    def column_weights(self) -> dict[str, float]:
        return dict(self.column_weight) if isinstance(self.column_weight, Mapping) else {}

    @property
    def orders(self) -> dict[str, Sequence[str]]:
        return dict(self.ordinal) if isinstance(self.ordinal, Mapping) else {}

    @property
    def asked_for(self) -> frozenset[str]:
        """Columns that an option names for clustering. None of them is left out on a guess."""
        return frozenset(self.columns or ()).union(*self._treatments.values()).difference(self.exclude)

    @property
    def named_columns(self) -> dict[str, Sequence[str]]:
        """The column names that each option holds."""
        weight = () if self.weight_column is None else (self.weight_column,)
        return {"columns": self.columns or (), "exclude": self.exclude, "weight": weight, **self._treatments}

    def restricted_to(self, kept: Container[str]) -> "PreparationOptions":
        """Without the columns that a pattern matched, and that were then left out."""
        return replace(
            self,
            columns=self.columns and [name for name in self.columns if name in kept],
            log=[name for name in self.log if name in kept],
            column_weight={name: each for name, each in self.column_weights.items() if name in kept},
        )

    def with_weight(self, columns: Iterable[str]) -> list[str]:
        """What a pass over `columns` has to read."""
        return [*columns, *self.named_columns["weight"]]

    def for_columns(self, available: Sequence[str]) -> "PreparationOptions":
        """The same options, with each column as the table spells it, and each pattern as the columns it matches."""

        def each_found(keyword: str, passed_over: Container[str | None] = ()) -> dict[str, str]:
            return _find(keyword, self.named_columns[keyword], available, passed_over)

        weight = self.weight_column and find_column("weight", self.weight_column, available)
        exclude = each_found("exclude")
        unused = {*exclude, weight}
        if columns := self.columns and tuple(each_found("columns", unused)):
            unused |= set(available).difference(columns)
        return PreparationOptions.of(
            self,
            columns=columns,
            exclude=tuple(exclude),
            categorical=tuple(each_found("categorical", unused)),
            log=tuple(each_found("log", unused)),
            column_weight={
                each: self.column_weights[name] for each, name in each_found("column_weight", unused).items()
            },
            ordinal={each: self.orders[name] for each, name in each_found("ordinal", unused).items()},
            weight=None if isinstance(self.weight, str) and weight is None else weight or self.weight,
        )

    @property
    def _treatments(self) -> dict[str, Sequence[str]]:
        return {
            "categorical": self.categorical,
            "log": self.log,
            "column_weight": tuple(self.column_weight),
            "ordinal": tuple(self.ordinal),
        }
