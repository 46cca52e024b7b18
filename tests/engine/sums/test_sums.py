"""Exact sums against Python's fractions."""

import operator
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, strategies as st

from kferry.engine.sums import Moments, Sums, largest_size

SEEDS = st.integers(0, 2**32 - 1)
EXPONENTS = st.sampled_from([(0, 1), (-10, -9), (-100, 100), (140, 149), (9, 9.000001)])


def table(seed, exponents, width=3):
    random = np.random.default_rng(seed)
    values = 10 ** random.uniform(*exponents, (40, width)) * random.choice([1, 1, 1, -1], width)
    return random, values, random.integers(2, size=40).astype(np.int32)


@given(SEEDS, EXPONENTS | st.just((-323, -300)), st.sampled_from([1, 8, 9]))
def test_totals_are_exact_however_the_rows_are_cut(seed, exponents, width):
    random, values, groups = table(seed, exponents, width)
    values[::3] *= -1
    parts = np.split(random.permutation(40), np.sort(random.integers(41, size=4)))
    sums = reduce(operator.add, (Sums.of(values[part], groups[part], 2) for part in parts))
    exact = [[sum(map(Fraction, column)) for column in values[groups == group].T] for group in (0, 1)]
    assert sums.total().tolist() == [[float(each) for each in row] for row in exact]
    np.testing.assert_array_equal(sums.mean(), Sums.of(values, groups, 2).mean())


@given(SEEDS, EXPONENTS, st.booleans())
def test_moments_are_those_of_the_values_present(seed, exponents, weighted):
    random, values, groups = table(seed, exponents)
    values[random.random(values.shape) < 0.1] = np.nan
    weights = random.random(40) if weighted else np.ones(40)
    moments = Moments.of(np.asfortranarray(values), groups, 2, weights if weighted else None).pooled()
    for place, column in enumerate(values.T):
        pairs = [
            (Fraction(value), Fraction(weight)) for value, weight in zip(column, weights, strict=True) if value == value
        ]
        weight = sum(each for _, each in pairs)
        mean = sum(value * each for value, each in pairs) / weight
        assert moments.mean()[0, place] == pytest.approx(float(mean), rel=3e-16 * weighted, abs=0)
        assert moments.variance()[0, place] == float(sum((value - mean) ** 2 * each for value, each in pairs) / weight)


def test_an_outlier_that_leaves_erases_nothing():
    rows, first = np.array([[1e-30], [1e-30], [1e140]]), np.zeros(1, np.int32)
    assert (Sums.of(rows, None, 2) + Sums.of(rows[2:], first + 1, 2, former=first)).mean().tolist() == [
        [1e-30],
        [1e140],
    ]


def test_carries_keep_huge_counts_exact():
    sums = Sums.of(np.array([[0.1, -63.999999999]]))
    for _ in range(45):
        sums += sums
    assert sums.mean().tolist() == [[0.1, -63.999999999]]
    assert sums.total().tolist() == [[0.1 * 2**45, -63.999999999 * 2**45]]


def test_an_empty_group_has_no_mean():
    moments = Moments.of(np.array([[1.0, np.nan]]), np.zeros(1, np.int32), 2)
    np.testing.assert_array_equal(moments.variance(), [[0, np.nan], [np.nan, np.nan]])
    assert moments.weight().tolist() == [[1, 0], [0, 0]]


def test_what_cannot_be_summed_is_refused():
    with pytest.raises(OverflowError):
        Moments.of(np.array([[1e160]]))
    with pytest.raises(ValueError, match="group from 0 to 1"):
        Sums.of(np.ones((1, 1)), np.array([-1], np.int32), 2)
    assert largest_size(np.array([[1.0, -5.0]])) == 5
    assert largest_size(np.array([[1.0, np.nan]])) == np.inf


def test_sums_added_onto_others_are_exact_as_their_range_widens():
    parts = [np.zeros((3, 2)), *(np.full((3, 2), 3.0**power) for power in (0, 90, -200)), np.full((3, 2), -(3.0**90))]
    parts.append(np.full((3, 2), -1.0))
    sums = None
    for part in parts:
        sums = Sums.of(part, np.array([0, 1, 1]), 2, onto=sums)
    assert sums.total().tolist() == [[3.0**-200] * 2, [2 * 3.0**-200] * 2]
    assert sums.weight().tolist() == [6, 12]
