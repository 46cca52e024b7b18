"""Which columns to cluster, and how to turn them into features."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from numpy.typing import ArrayLike

from ...model import DataError, UsageError, option
from ...model.options import LIST, Form, Options, parse_pairs, whole_number, with_commas
from ...tables import match_columns

Scaling = Literal["zscore", "minmax", "robust", "none"]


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


@dataclass(frozen=True, kw_only=True)
class PreparationOptions(Options):
    """It checks itself, as far as that is possible without the table."""

    columns: Annotated[Sequence[str] | None, LIST] = None
    """The columns to cluster. By default, all that suit."""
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
    scale: Scaling = "zscore"
    """How numbers are scaled."""
    max_categories: Annotated[int, whole_number(1)] = 50
    """The most categories in a column. Rarer ones count as unseen."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.columns == ():
            raise UsageError(f"{option('columns')} names no column. Leave it out to use every suitable one")
        for keyword, names in self.named_columns.items():
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise UsageError(f"{option(keyword)} names {repeated[0]!r} twice")
        for name in self.log:
            if name in self.categorical:
                raise UsageError(f"column {name!r} cannot be in both {option('log')} and {option('categorical')}")
        if self.weight_column in self.asked_for:
            raise UsageError(f"column {self.weight!r} is the {option('weight')} column, so it cannot also be clustered")
        for keyword, names in self._treatments.items():
            for name in names:
                if name in self.exclude:
                    raise UsageError(f"column {name!r} cannot be in both {option(keyword)} and {option('exclude')}")
                if self.columns is not None and name not in self.columns:
                    raise UsageError(f"{option(keyword)} names {name!r}, which is not among {option('columns')}")

    @property
    def weight_column(self) -> str | None:
        return self.weight if isinstance(self.weight, str) else None

    @property
    def column_weights(self) -> dict[str, float]:
        return dict(self.column_weight) if isinstance(self.column_weight, Mapping) else {}

    @property
    def asked_for(self) -> frozenset[str]:
        """Columns that an option names for clustering. None of them is left out on a guess."""
        return frozenset(self.columns or ()).union(*self._treatments.values()).difference(self.exclude)

    @property
    def named_columns(self) -> dict[str, Sequence[str]]:
        """The column names that each option holds."""
        weight = () if self.weight_column is None else (self.weight_column,)
        return {"columns": self.columns or (), "exclude": self.exclude, "weight": weight, **self._treatments}

    def with_weight(self, columns: Iterable[str]) -> list[str]:
        """What a pass over `columns` has to read."""
        return [*columns, *self.named_columns["weight"]]

    def for_columns(self, available: Sequence[str]) -> "PreparationOptions":
        """The same options, with each column as the table spells it."""
        names: dict[str, str] = {}
        for keyword, wanted in self.named_columns.items():
            try:
                names.update(zip(wanted, match_columns(wanted, available), strict=True))
            except DataError as error:
                raise error.within(option(keyword)) from None

        def spelled(columns: Sequence[str]) -> tuple[str, ...]:
            return tuple(names[column] for column in columns)

        return PreparationOptions.of(
            self,
            columns=self.columns and spelled(self.columns),
            exclude=spelled(self.exclude),
            categorical=spelled(self.categorical),
            log=spelled(self.log),
            column_weight={names[column]: weight for column, weight in self.column_weights.items()},
            weight=self.weight if self.weight_column is None else names[self.weight_column],
        )

    @property
    def _treatments(self) -> dict[str, Sequence[str]]:
        return {"categorical": self.categorical, "log": self.log, "column_weight": tuple(self.column_weight)}
