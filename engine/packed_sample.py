"""A weighted sample, packed once for the many descents of a search."""

import threading

import numpy as np

from . import descent
from .compiled import CALL_WORK, choose_rescaling, pack
from .definition import Floats, Positions
from .exact import BLOCK, Metric
from .kernels import Centers, new_centers, new_scratch
from .program import identity_program
from .screen import Verdicts
from .threads import stop_if_abandoned
from .tiles import ROWS


def own_squares(rows: Floats, centers: Floats, positions: Positions) -> Floats:
    """Each row's squared distance to the center given for it."""
    descent.own_squares(rows, centers, positions, squares := np.empty(len(rows)))
    return squares


class PackedSample:
    """Each thread has buffers of its own, so searches may share one."""

    def __init__(self, features: Floats, weights: Floats, metric: Metric, on_sphere: bool, most_centers: int) -> None:
        self._program, self._local = identity_program(features.shape[1]), threading.local()
        rescaling = choose_rescaling(features[:256], most_centers, kept=True)
        packed = pack(self._program, features, rescaling)
        self._rows = descent.WeightedRows(features, weights, packed, rescaling, metric, on_sphere)

    def descend(
        self, centers: Floats, most_steps: int, least_shift: float, hartigan: bool
    ) -> tuple[Floats, Positions, int, bool]:
        """The centers and positions after Lloyd steps, how many there were, and whether they converged."""
        rows, (count, width), (prepared, verdicts, found) = self._rows, centers.shape, self._room_for(centers)
        positions, sums = np.full(len(rows.packed) * ROWS, -1, np.int32), np.zeros((count, width + 2))
        steps, converged, at_once = 0, False, max(CALL_WORK // (len(positions) * (width + 8) * count), 1)
        while steps < most_steps and not converged:
            stop_if_abandoned()
            limits = min(at_once, most_steps - steps), least_shift
            taken, converged = descent.descend(rows, prepared, verdicts, found, positions, sums, *limits)
            steps += taken
        if hartigan and not rows.on_sphere and sums[:, -1].all():
            descent.exchange(rows, prepared, positions, sums, np.ones(len(prepared.blocks) * BLOCK), most_steps)
        return prepared.values.copy(), positions[: len(rows.features)], steps, converged

    def removal_costs(self, centers: Floats) -> Floats:
        """For each center, how much the cost would rise without it."""
        costs, step = np.zeros(len(centers)), max(CALL_WORK // centers.size, ROWS)
        for cut in (slice(start, start + step) for start in range(0, len(self._rows.weights), step)):
            stop_if_abandoned()
            rows = self._rows._replace(features=self._rows.features[cut], weights=self._rows.weights[cut])
            descent.removal_costs(rows, self._room_for(centers)[0], costs)
        return costs

    def _room_for(self, centers: Floats) -> tuple[Centers, Verdicts, Positions]:
        """This thread's buffers for that many centers, holding them."""
        rooms, rescaling = vars(self._local).setdefault("rooms", {}), self._rows.rescaling
        if len(centers) not in rooms:
            verdicts = new_scratch(self._program, rescaling, len(centers)).verdicts
            rooms[len(centers)] = new_centers(centers, rescaling), verdicts, np.empty((3, ROWS), np.int32)
        rooms[len(centers)][0].values[:] = centers
        return rooms[len(centers)]
