"""The screen's margins hold for rows built so that every rounding pushes one way.

Random rows cannot show this: their roundings cancel, and use a small part of the margin. Each case here has two
centers that nearly tie. Rounding flatters the first and harms the other, and the rows step across the tie.
"""

from typing import NamedTuple

import numpy as np
import pytest

from kferry.engine import EUCLIDEAN, Finder, Rescaling, identity_program
from kferry.engine.tiles import ROWS
from kferry.engine.vectors import HAS_INT16_PRODUCTS

ALMOST_HALF = 0.49
# Each is alone in its block. Lane 0 clears a score's last three bits, and lane 7 sets them.
FLATTERED, HARMED = 0, 15


class Case(NamedTuple):
    rows: np.ndarray
    centers: np.ndarray
    narrow: bool


def among_losers(flattered, harmed, loser):
    centers = np.tile(loser, (16, 1))
    centers[FLATTERED], centers[HARMED] = flattered, harmed
    return centers


def whole_steps(totals, count):
    """For each total, `count` integers that add up to it, as even as can be."""
    return (totals[:, None] + np.arange(count)) // max(count, 1)


def lost_terms(width, row_head, center_head):
    """One large feature holds the sum just above 4, where float32 steps by 2⁻²¹. Each other feature adds whole
    steps and almost half of one, which is lost. The large feature is itself almost half a step from a float32.
    """
    tail, step = width - 1, 2.0**-23
    totals = np.arange(-16, 16) + round(ALMOST_HALF * tail)
    tails = (ALMOST_HALF - whole_steps(totals, tail)) * 2.0**-11
    heads = float(np.float32(row_head)) + np.add.outer(np.arange(16), [-ALMOST_HALF, ALMOST_HALF]).ravel() * step
    rows = np.column_stack([np.repeat(heads, len(tails)), np.tile(tails, (len(heads), 1))])
    head, lever = float(np.float32(center_head)), np.full(tail, 2.0**-11)
    flattered, harmed = np.r_[head + ALMOST_HALF * step, -lever], np.r_[head - ALMOST_HALF * step, lever]
    return rows, among_losers(flattered, harmed, np.r_[head * 1.001, 0 * lever])


def opposite_the_centers(width):
    """With y = -c, the sum is as large as the bound allows: |y|² + 2 |c|²."""
    return Case(*lost_terms(width, -1.155, 1.155), narrow=False)


def halfway_to_the_centers(width):
    """With c = 2 y, a rival is as long as the bound allows. A distant center makes the screen rely on that."""
    rows, centers = lost_terms(width, 1.0005, 2.001)
    centers[1] *= 1000
    # The large feature goes last, since it takes the sum down to zero.
    return Case(rows[:, ::-1], centers[:, ::-1], narrow=False)


def between_integers(width):
    """Values almost half way between two int16s. What a row loses points along the centers, and what a center
    loses points along the rows. The last feature brings the length to 32,000, so that packing scales by one.
    """
    used, length = (width - 1) // 2 * 2, 32_000
    size, signs = int(0.995 * length / used**0.5) - 1, np.resize([1, -1], used)
    totals = np.arange(-32, 32) + round(2 * ALMOST_HALF * used)
    rows, harmed, loser = np.zeros((len(totals), width)), np.zeros(width), np.zeros(width)
    rows[:, :used] = size * signs - whole_steps(totals, used) + ALMOST_HALF
    rows[:, -1] = np.sqrt(length**2 - np.square(rows).sum(axis=1))
    harmed[:used], loser[-1] = size + ALMOST_HALF * signs, -length
    return Case(rows / 2**15, among_losers(-harmed, harmed, loser) / 2**15, narrow=True)


# The last figure is the least share of its allowance that some error must use, or the case has lost its edge.
CASES = [
    (opposite_the_centers, 1, 0.55),
    (opposite_the_centers, 2, 0.55),
    (opposite_the_centers, 9, 0.65),
    (opposite_the_centers, 64, 0.8),
    (opposite_the_centers, 1000, 0.9),
    (halfway_to_the_centers, 64, 0.25),
    (halfway_to_the_centers, 1000, 0.35),
]
if HAS_INT16_PRODUCTS:  # No other processor screens in int16.
    CASES += [
        (between_integers, 8, 0.75),
        (between_integers, 9, 0.85),
        (between_integers, 64, 0.85),
        (between_integers, 257, 0.85),
    ]


def screen(case):
    """From the kernel: each row's cluster, its scores for the two centers, and its margin."""
    width = case.rows.shape[1]
    rescaling = Rescaling(np.zeros(width), 1.0, case.narrow)
    finder = Finder.for_centers(identity_program(width), case.centers, EUCLIDEAN, rescaling)
    verdicts, tiles = finder._scratch.verdicts, []
    for rows in np.split(case.rows, len(case.rows) // ROWS):
        positions = finder.positions(rows)
        scores = verdicts.floors.T.astype(float)
        tiles.append((positions, scores, verdicts.ceilings - scores.min(axis=1)))
    return [np.concatenate(each) for each in zip(*tiles, strict=True)]


def true_scores(case):
    """In at least 29 more bits than the screen has."""
    rows, centers = case.rows.astype(np.longdouble), case.centers.astype(np.longdouble)
    return np.square(centers).sum(axis=1) - 2 * rows @ centers.T


@pytest.mark.parametrize(("build", "width", "least_share"), CASES)
def test_a_score_is_off_by_at_most_half_the_margin(build, width, least_share):
    case = build(width)
    _, scores, margins = screen(case)
    shares = (scores - true_scores(case)[:, [FLATTERED, HARMED]]) / (margins[:, None] / 2)
    assert np.abs(shares).max() <= 1
    assert shares[:, 0].min() < -least_share
    assert shares[:, 1].max() > least_share


@pytest.mark.parametrize(("build", "width"), [each[:2] for each in CASES])
def test_a_center_that_leads_only_by_rounding_does_not_win(build, width):
    case = build(width)
    positions, scores, _ = screen(case)
    nearest = true_scores(case).argmin(axis=1)
    assert ((scores[:, 0] < scores[:, 1]) & (nearest == HARMED)).any()
    np.testing.assert_array_equal(positions, nearest)
