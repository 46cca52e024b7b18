"""Scores one frame. Tables in memory, streamed files and Spark partitions all go through here."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..engine import BAD_ROW, Assignment, Engine
from ..tables import PLAIN, Notation
from .binding import Binder, Bound
from .blame import all_problems
from .explain import Explainer
from .far_rows import FarRows
from .outputs import (
    FAR_FLAG,
    KEEP_BAD_ROWS,
    MISSING_FLAG,
    UNSEEN_FLAG,
    ScoreOptions,
    flag_column,
    output_names,
    output_types,
)
from .problems import Locate, Rows, first_error, problems_of, row_in_memory
from .tally import ScoringTally


@dataclass(frozen=True)
class Scored:
    added: pl.DataFrame
    bound: Bound
    positions: NDArray[np.int32]
    far: Rows


class ScoringStep:
    """Gives the added columns for frames of a table whose own column names are `taken`.

    It pickles, and is safe to call from many threads.
    """

    def __init__(self, engine: Engine, binder: Binder, options: ScoreOptions, taken: Container[str]) -> None:
        self.engine, self.model, self.binder, self.options = engine, engine.model, binder, options
        types = output_types(self.model, options)
        self.schema = pl.Schema(zip(output_names(list(types), options.prefix, taken), types.values(), strict=True))
        """The names and types of the added columns."""
        self._ids = pl.Series(self.model.ids, dtype=types["cluster"])
        self._far = FarRows(self.model)
        self._explainer = Explainer(self.model)

    def __call__(
        self,
        frame: pl.DataFrame,
        notation: Notation = PLAIN,
        locate: Locate = row_in_memory,
        faults: Mapping[int, str] | None = None,
    ) -> tuple[pl.DataFrame, ScoringTally]:
        """`faults` are rows already known not to be data, with the reason."""
        bound = self.binder.bind(frame, notation)
        if faults:
            rest = bound.without(np.isin(np.arange(len(frame)), list(faults)))
            bound = replace(rest, problems=rest.problems + problems_of(faults))
        scored = self.score(bound, locate)
        return scored.added, ScoringTally.of(self.model, scored.bound, scored.positions, len(scored.far))

    def score(self, bound: Bound, locate: Locate) -> Scored:
        (positions, distances), bound = self.assign(bound)
        problems = []
        if bound.problems or positions.min(initial=0) == BAD_ROW:
            bad = positions == BAD_ROW
            if self.options.bad_rows == "stop":
                raise first_error(all_problems(self.model, bound, bad, limit=1), locate, KEEP_BAD_ROWS)
            problems = all_problems(self.model, bound, bad)
            for problem in problems:
                bad[problem.rows] = True
            positions[bad], distances[bad], bound = BAD_ROW, np.nan, bound.without(bad)

        far = self._far.among(bound, positions, distances)
        flags = {MISSING_FLAG + name: rows for name, rows in bound.gaps.items()}
        flags |= {UNSEEN_FLAG + name: rows for name, rows in bound.unseen.items()} | {FAR_FLAG: far}
        columns = [_pick(self._ids, positions), _numbers(distances), flag_column(len(positions), flags, problems)]
        columns += self._extras(bound, positions)
        return Scored(pl.DataFrame(dict(zip(self.schema, columns, strict=True))), bound, positions, far)

    def assign(self, bound: Bound) -> tuple[Assignment, Bound]:
        """The nearest centers, and `bound` with any problems found on the way."""
        return self.engine.assign(bound.values), bound

    def _extras(self, bound: Bound, positions: NDArray[np.int32]) -> list[pl.Series]:
        columns = []
        if self.model.names is not None:
            columns.append(_pick(pl.Series(self.model.names, dtype=pl.String), positions))
        if self.options.explain:
            runners, margins, causes = self._explainer.explain(self.engine, bound.columns, positions)
            columns += [_pick(self._ids, runners), _numbers(margins), _pick(pl.Series(self._explainer.causes), causes)]
        if self.options.all_distances:
            distances = np.array(self.engine.all_distances(bound.values).T, order="C")
            distances[:, positions == BAD_ROW] = np.nan
            columns += map(_numbers, distances)
        return columns


def _pick(choices: pl.Series, positions: NDArray[np.int32]) -> pl.Series:
    indexes = pl.Series(positions)
    return choices.gather(indexes.replace(BAD_ROW, None) if positions.min(initial=0) == BAD_ROW else indexes)


def _numbers(values: NDArray[np.float64]) -> pl.Series:
    return pl.Series(values, nan_to_null=True)
