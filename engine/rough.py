"""A clustering of sampled rows in low precision, which can take steps, split and shrink. `moves.py` has the idea."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import moves
from .compiled import EUCLIDEAN, Finder, derive
from .definition import Floats, Positions
from .kernels import returnable
from .moves import HINTS, KEPT, NOWHERE
from .program import Program, identity_program
from .screen import Singles
from .sums import chunks
from .threads import parallel_map

Codes = tuple[NDArray[Any], Singles]
"""Coded rows, and the unit of each."""

_MOST_FLOAT_WIDTH = 32
"""Wider rows are kept as int16. Narrow ones take little room anyway, and their clusters may be very small."""
_LEAST_USUAL, _LEAST_WEIGHT = 2.0**-25, 2.0**-300
_BATCHES = 8
"""The centers follow their rows this often in a pass."""
_ROW_WORK = 32
"""What a row costs beyond its values, counted in values."""
_LEAST_SHARED_WORK, _MOST_PIECE_WORK = 2**17, 2**26


@dataclass(frozen=True, eq=False)
class Coder:
    """Derives features, moves them to an origin and scale, and rounds them."""

    program: Program
    origin: Floats
    scale: float
    narrow: bool
    """Whether to round to int16, and not to float32."""

    @classmethod
    def near(cls, program: Program, values: Floats) -> "Coder":
        """For rows like these few. Medians keep an outlier from crowding the others into nothing."""
        features = derive(program, values)
        origin = np.partition(features, len(features) // 2, axis=0)[len(features) // 2]
        offsets = np.abs(features - origin).max(axis=1)
        usual = np.median(offsets[offsets > 0]) if offsets.any() else 0.0
        # Where most rows are nearly equal, they must not push the others out of range.
        usual = max(usual, _LEAST_USUAL * max(np.quantile(offsets, 0.95), np.abs(origin).max()))
        scale = 2.0 ** -int(np.clip(np.frexp(usual)[1], -500, 500))
        return cls(program, origin.copy(), scale, len(origin) > _MOST_FLOAT_WIDTH)

    @property
    def padded_width(self) -> int:
        return -(-len(self.origin) // 8) * 8

    def __call__(self, values: Floats, taken: NDArray[np.intp]) -> Codes:
        width = self.padded_width
        codes = returnable((len(taken), width), np.int16 if self.narrow else np.float32)
        units, work = np.empty(len(taken), np.float32), np.empty(width, np.float32)
        in_place = self.program.changes_nothing(values.shape[1]) and values.strides[1] == values.itemsize
        for cut in chunks(len(taken), width):
            source = values if in_place else derive(self.program, values[taken[cut]])
            rows = taken[cut] if in_place else np.arange(len(source))
            place = source.ctypes.data, source.strides[0], source.itemsize
            moves.encode(*place, rows, self.origin, self.scale, work, codes[cut], units[cut])
        return codes, units


class RoughRows:
    """The rows at `picked` among all the pieces, in that order. They stay where they were coded."""

    def __init__(self, coder: Coder, pieces: Sequence[Codes], picked: NDArray[np.intp], weights: Floats) -> None:
        self.coder, self.weights, self._pieces = coder, weights, pieces
        addresses = [codes.ctypes.data + codes.strides[0] * np.arange(len(codes)) for codes, _ in pieces]
        units = np.concatenate([units for _, units in pieces])
        shares = np.maximum(weights / weights.max(), _LEAST_WEIGHT)
        self.coded = moves.CodedRows(np.concatenate(addresses)[picked], units[picked], shares, coder.narrow)


class RoughClusters:
    """Starts with no cluster and no row. The threads never change a result."""

    def __init__(self, rows: RoughRows, most_clusters: int, on_sphere: bool, threads: int) -> None:
        self._source, self._rows, self._threads = rows, rows.coded, threads
        self.k = self.rows = self.passes = 0
        count, coder = len(rows.weights), rows.coder
        nowhere = np.full(count, NOWHERE, np.int32), np.full((count, KEPT), NOWHERE, np.int32)
        self._places = moves.Places(*nowhere, np.zeros(count, np.float32), np.zeros(count, np.float32))
        shape, padding = (most_clusters, coder.padded_width), np.zeros(coder.padded_width - len(coder.origin))
        self._room = moves.Clusters(
            returnable(shape, np.float32),
            returnable(shape, np.float64),
            np.zeros(most_clusters),
            np.zeros(most_clusters, np.int64),
            np.zeros((most_clusters, HINTS), np.int32),
            np.concatenate([-coder.origin, padding, [1.0]]) * coder.scale if on_sphere else np.zeros(0),
        )
        self._moves = np.empty((count, 3), np.int32)

    @property
    def _clusters(self) -> moves.Clusters:
        return moves.Clusters._make([*(each[: self.k] for each in self._room[:-1]), self._room.sphere])

    def centers(self) -> Floats:
        coder = self._source.coder
        return self._room.centers[: self.k, : len(coder.origin)].astype(np.float64) / coder.scale + coder.origin

    def squares(self) -> Floats:
        """Each row's squared distance to its center, as of its last visit."""
        return self._places.squares[: self.rows].astype(np.float64) / self._source.coder.scale**2

    def cost(self) -> float:
        """About the WCSS, in a unit of its own."""
        return float(self._row_costs().sum())

    def blur(self) -> float:
        """About how much of `cost` may be rounding. A row that is a cluster by itself costs nothing in any case."""
        shared = self._room.counts[self._places.positions] > 1
        errors = np.square(self._rows.units, dtype=np.float64) * (len(self._source.coder.origin) / 12)
        return float((errors * self._rows.weights)[shared].sum())

    def step(self) -> None:
        """One pass over the first `rows` rows, in which each may move."""
        clusters, shortlists = self._clusters, self._places.shortlists[: self.rows]
        # A row that has no cluster yet is compared with every center.
        row_work = (clusters.centers.shape[1] + _ROW_WORK) * (-(-self.k // 8) if shortlists[-1, 0] == NOWHERE else 1)

        def choose(cut: tuple[int, int]) -> None:
            moves.choose(self._rows, self._places, clusters, *cut, self.passes)

        for start, stop in _cuts(0, self.rows, min(_BATCHES, self.rows)):
            work = (stop - start) * row_work
            parallel_map(choose, _cuts(start, stop, max(self._sharers(work), work // _MOST_PIECE_WORK)), self._threads)
            self._move(clusters, start, stop)
        self.passes += 1
        self._note_neighbors()

    def look_everywhere(self) -> None:
        """Put each row's nearest center on its shortlist. Hints can miss it, but this costs in proportion to k."""
        centers, shortlists = self._clusters.centers, self._places.shortlists
        finder = Finder.for_centers(identity_program(centers.shape[1]), centers.astype(np.float64), EUCLIDEAN)

        def look(cut: slice) -> None:
            listed = shortlists[: self.rows][cut]
            moves.decode(self._rows, cut.start, values := np.empty((len(listed), centers.shape[1]), np.float32))
            nearest = finder.positions(values)
            np.copyto(listed[:, -1], nearest, where=nearest != listed[:, 0])

        parallel_map(look, chunks(self.rows, centers.shape[1] + _ROW_WORK), self._threads)

    def found(self, founders: Positions) -> None:
        """Make a cluster of each of these rows. Others follow in the next pass, as one row is cheap to join."""
        room, shortlists = self._room, self._places.shortlists
        new, parents = np.arange(self.k, self.k + len(founders), dtype=np.int32), self._places.positions[founders]
        room.sums[new], room.sizes[new], room.counts[new] = 0, 0, 0
        room.hints[new] = np.where(parents[:, None] == NOWHERE, new[:, None], room.hints[parents])
        room.hints[parents[parents != NOWHERE]] = new[parents != NOWHERE, None]
        shortlists[founders] = np.column_stack([new, shortlists[founders, :-1]])
        self.k += len(founders)
        self._move(self._clusters, 0, self.rows)
        self._keep(room.counts[: self.k] > 0)

    def costly_count(self) -> int:
        """How many clusters cost more than half of the mean."""
        costs = np.bincount(self._places.positions[: self.rows], self._row_costs(), self.k)
        return int(np.count_nonzero(costs > costs.mean() / 2))

    def _row_costs(self, power: int = 1) -> Floats:
        costs = self._rows.weights[: self.rows]
        for _ in range(power):  # The last bit of `pow` depends on the processor.
            costs = costs * self._places.squares[: self.rows]
        return costs

    def split(self, count: int, random: np.random.Generator, power: int = 1) -> None:
        """Found a cluster in each of the `count` costliest that can spare a row, at a row drawn by its cost.

        A row's cost is its squared distance to that `power`, so a higher one seeks out small distant groups.
        """
        positions, shares = self._places.positions[: self.rows], self._row_costs(power)
        costs = np.bincount(positions, shares, self.k)
        costs[self._room.counts[: self.k] == 1] = 0
        members = np.zeros(self.k, np.int32)
        moves.draw_members(positions, shares, costs * random.random(self.k), members)
        self.found(members[np.argsort(-costs, kind="stable")[: min(count, np.count_nonzero(costs))]])

    def removal_costs(self) -> tuple[Floats, Positions]:
        """For each cluster, about how much the WCSS would rise without it, and a cluster that would take its rows."""
        positions, shortlists, squares, seconds = moves.Places._make(each[: self.rows] for each in self._places)
        neighbors = np.arange(self.k, dtype=np.int32)
        neighbors[positions] = np.where(shortlists[:, 1] == NOWHERE, positions, shortlists[:, 1])
        costs = np.bincount(positions, (seconds - squares) * self._rows.weights[: self.rows], self.k)
        return costs.astype(np.float64), neighbors

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Drop the other clusters. Their rows find new ones in the next pass."""
        self._keep(kept)
        self._note_neighbors()

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if kept.all():
            return
        renumbered = np.append(np.where(kept, np.cumsum(kept) - 1, NOWHERE), NOWHERE).astype(np.int32)
        for each in self._clusters[:-1]:
            each[: kept.sum()] = each[kept]
        self.k = int(kept.sum())
        for numbers in (self._places.positions, self._places.shortlists):
            numbers[:] = renumbered[numbers]
        self._clusters.hints[:] = np.maximum(renumbered[self._clusters.hints], 0)

    def _move(self, clusters: moves.Clusters, start: int, stop: int) -> None:
        accepted = self._moves[: moves.accept(self._rows, self._places, clusters, start, stop, self._moves)]
        changed = np.zeros(self.k, bool)
        cuts = _cuts(0, self.k, self._sharers(len(accepted) * clusters.centers.shape[1]))
        parallel_map(lambda cut: moves.follow(self._rows, clusters, accepted, *cut, changed), cuts, self._threads)

    def _note_neighbors(self) -> None:
        """From as many rows as it takes to fill the hints, and from other rows in each pass."""
        count = min(self.rows, self.k * HINTS // 2)
        start = self.passes * count % (self.rows - count + 1)
        shortlists = self._places.shortlists[start : start + count]
        moves.note_neighbors(shortlists, self._clusters.hints, np.zeros(self.k, np.int32))

    def _sharers(self, work: int) -> int:
        return max(min(self._threads, work // _LEAST_SHARED_WORK), 1)


def _cuts(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(start + (stop - start) * index // count for index in range(count + 1)))
