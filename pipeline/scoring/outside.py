"""Scoring with the clusters and distances of an outside runtime."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ...engine import BAD_ROW, Assignment, Engine
from ...scorers import Binder, Bound, ScoreOptions, ScoringStep, problems_of
from ...scorers.runtimes import Runtime, raw_rows

_ROWS_A_CALL = 10_000


class RuntimeStep(ScoringStep):
    """kferry still reads the values, and holds back the bad rows, on which runtimes disagree or give any cluster."""

    def __init__(self, runtime: Runtime, binder: Binder, options: ScoreOptions, taken: Container[str]) -> None:
        super().__init__(Engine(runtime.model, 1), binder, options, taken)
        self._runtime = runtime
        self._positions = {str(cluster_id): position for position, cluster_id in enumerate(self.model.ids)}

    def assign(self, bound: Bound) -> tuple[Assignment, Bound]:
        positions, distances = self.engine.assign(bound.values)
        good, table = bound.unexplained(positions != BAD_ROW), raw_rows(self.model, bound.columns, bound.sources)
        failures = {}
        for start in range(0, len(good), _ROWS_A_CALL):
            rows = good[start : start + _ROWS_A_CALL]
            scores = self._runtime.score(table[rows])
            positions[rows] = [self._positions.get(found or "", BAD_ROW) for found in scores.ids]
            distances[rows] = scores.distances
            for at in np.flatnonzero(positions[rows] == BAD_ROW).tolist():
                why = scores.errors.get(at) or f"its answer was {scores.ids[at]!r}"
                failures[int(rows[at])] = f"{self._runtime.name} gave it no cluster: {why}"
        return Assignment(positions, distances), replace(bound, problems=bound.problems + problems_of(failures))
