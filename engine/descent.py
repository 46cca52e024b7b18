"""Kernels for the search. They work on a sample in a fixed order, so plain floating-point sums repeat exactly."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import vectors as v
from .compiling import inner, kernel
from .definition import Floats, Positions
from .exact import BLOCK, Metric, block_totals, nearest
from .kernels import Centers, find_unsettled, prepare_centers
from .screen import Rescaling, Singles, Verdicts
from .tiles import ROWS

_LANES = np.arange(BLOCK)


class WeightedRows(NamedTuple):
    features: Floats
    weights: Floats
    packed: Singles
    rescaling: Rescaling
    metric: Metric
    on_sphere: bool


@kernel
def descend(
    points: WeightedRows,
    centers: Centers,
    verdicts: Verdicts,
    found: Positions,
    positions: Positions,
    sums: Floats,
    most_steps: int,
    least_shift: float,
) -> tuple[int, bool]:
    """Lloyd steps, at first from `positions` of -1 and `sums` of 0. Returns their number, and whether they converged.

    `sums` has a row per center: the weighted features, then the weight and the row count. `found` is scratch.
    """
    count, width = points.features.shape
    for step in range(1, most_steps + 1):
        prepare_centers(centers, points.rescaling)
        for start in range(0, count, ROWS):
            tile = points.packed[start // ROWS : start // ROWS + 1]
            for index in range(
                find_unsettled(
                    tile, np.int64(0), centers, points.rescaling, verdicts, positions[start:], found, np.int64(0)
                )
            ):
                lane, position = found[0, index], np.int64(found[2, index])
                if start + lane < count:
                    if position < 0:
                        floors, ceiling = verdicts.floors[:, lane], verdicts.ceilings[lane]
                        position = nearest(
                            points.features[start + lane], centers.blocks, points.metric, floors, ceiling
                        )[0]
                    if position != positions[start + lane]:
                        _move(points, start + lane, position, positions, sums)

        shift = 0.0
        for center in range(len(sums)):
            divisor = sums[center, width]
            if points.on_sphere:
                divisor = 0.0
                for feature in range(width):
                    divisor += sums[center, feature] * sums[center, feature]
                divisor = math.sqrt(divisor)
            if sums[center, width + 1] > 0 and divisor > 0:
                for feature in range(width):
                    mean = sums[center, feature] / divisor
                    shift += (mean - centers.values[center, feature]) * (mean - centers.values[center, feature])
                    centers.values[center, feature] = mean
        if shift <= least_shift:
            return step, True
    return most_steps, False


@inner
def _move(points: WeightedRows, row: int, position: int, positions: Positions, sums: Floats) -> None:
    width = points.features.shape[1]
    for center, sign in ((np.int64(positions[row]), -1.0), (position, 1.0)):
        if center >= 0:
            weight = sign * points.weights[row]
            for feature in range(width):
                sums[center, feature] += weight * points.features[row, feature]
            sums[center, width] += weight
            sums[center, width + 1] += sign
    positions[row] = position


@kernel
def exchange(
    points: WeightedRows, centers: Centers, positions: Positions, sums: Floats, sizes: Floats, passes: int
) -> None:
    """Hartigan steps: move single rows wherever that lowers the WCSS once both means have followed.

    A row of weight w at squared distance D adds w D n / (n + w) to a cluster of weight n, and takes
    w D n / (n - w) from its own. `sizes` is scratch, and holds a 1 for each lane of the blocks.
    """
    width, blocks = points.features.shape[1], centers.blocks
    prepare_centers(centers, points.rescaling)
    for center in range(len(sums)):
        sizes[center] = sums[center, width]
    for _ in range(passes):
        moves = 0
        for row in range(len(points.features)):
            own, weight = positions[row], points.weights[row]
            if sums[own, width + 1] < 2 or sizes[own] <= weight * (1 + 1e-9):
                continue
            target, cost, saving = np.int64(own), math.inf, 0.0
            for block in range(len(blocks)):
                size = v.load(sizes, (block * BLOCK,), BLOCK)
                scaled = block_totals(points.features[row], blocks, block, points.metric) * size
                costs = v.smaller(scaled / (size + weight), math.inf)
                if block == own // BLOCK:
                    saving = v.lane(scaled, own % BLOCK) / (sizes[own] - weight)
                    costs = v.where(v.load(_LANES, (0,), BLOCK) == own % BLOCK, math.inf, costs)
                least = v.smallest_lane(costs)
                if least < cost:
                    target, cost = block * BLOCK + v.lowest_bit(v.bits(costs == least)), least
            if cost < saving * (1 - 1e-12):
                _move(points, row, target, positions, sums)
                for center in (np.int64(own), target):
                    sizes[center] = sums[center, width]
                    for feature in range(width):
                        mean = sums[center, feature] / sizes[center]
                        centers.values[center, feature] = blocks[center // BLOCK, feature, center % BLOCK] = mean
                moves += 1
        if not moves:
            return


@kernel
def removal_costs(points: WeightedRows, centers: Centers, costs: Floats) -> None:
    """Add to each center's cost how much farther its rows are from their second nearest."""
    prepare_centers(centers, points.rescaling)
    blocks = centers.blocks
    for row in range(len(points.features)):
        best = second = v.splat(math.inf, BLOCK)
        best_block = v.splat(0, BLOCK)
        for block in range(len(blocks)):
            total = block_totals(points.features[row], blocks, block, points.metric)
            best_block = v.where(total < best, block, best_block)
            second = v.smaller(second, v.larger(best, total))
            best = v.smaller(best, total)
        least = v.smallest_lane(best)
        ties = v.bits(best == least)
        if not ties & (ties - 1):
            lane, runner_up = v.lowest_bit(ties), v.smallest_lane(v.where(best == least, second, best))
            costs[v.lane(best_block, lane) * BLOCK + lane] += points.weights[row] * (runner_up - least)


@kernel
def own_squares(features: Floats, centers: Floats, positions: Positions, squares: Floats) -> None:
    """Each row's squared distance to a given center, in eight running sums: repeatable, but not the definition's."""
    width = features.shape[1]
    for row in range(len(features)):
        own, center = features[row].ctypes.data, centers[positions[row]].ctypes.data
        total = v.splat(0.0, 8)
        for at in range(0, width, 8):
            gap = v.load_first(own + 8 * at, np.float64, width - at) - v.load_first(
                center + 8 * at, np.float64, width - at
            )
            total = total + gap * gap
        squares[row] = 0.0
        for lane in range(8):
            squares[row] += v.lane(total, lane)


@kernel
def fill_medians(
    column: Floats, order: NDArray[np.uint32], positions: Positions, weights: Floats, left: Floats, medians: Floats
) -> None:
    """Walk up the sorted values, spending each cluster's half weight in `left`."""
    for row in order:
        cluster = positions[row]
        before = left[cluster]
        left[cluster] = before - (weights[row] if len(weights) else 1.0)
        if before >= 0 >= left[cluster] and before > left[cluster]:
            medians[cluster] = column[row] if before > 0 else (medians[cluster] + column[row]) / 2
