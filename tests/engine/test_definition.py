"""The definition against arithmetic done by hand."""

import math

import numpy as np
import pytest

from kferry.engine import BAD_ROW, Engine
from kferry.model import Feature, Model, NumberInput, TextInput
from kferry.model.expressions import call, choose, fill_missing

X, Y = NumberInput("x"), NumberInput("y")
NAN, INF = math.nan, math.inf

pytestmark = pytest.mark.parametrize("compiled", [False, True])


def engine(centers, compiled, measure="euclidean", **traits):
    features = [Feature("x", X.value, **traits), Feature("y", Y.value)]
    return Engine(Model([X, Y], features, np.array(centers, float), measure, power=3), compiled=compiled)


@pytest.mark.parametrize(
    ("measure", "traits", "distance"),
    [
        ("euclidean", {}, 5),
        ("manhattan", {}, 7),
        ("chebyshev", {}, 4),
        ("minkowski", {}, 91 ** (1 / 3)),
        ("euclidean", {"weight": 2.0}, math.sqrt(34)),
        ("chebyshev", {"weight": 2.0}, 6),
        ("manhattan", {"compare": "delta"}, 5),
        ("manhattan", {"compare": "equal"}, 4),
        ("manhattan", {"compare": "gaussian", "similarity_scale": 3.0}, 4.5),
    ],
)
def test_measures(compiled, measure, traits, distance):
    found = engine([[1, 1]], compiled, measure, **traits).assign(np.array([[4.0, -3.0]]))
    assert found.distances[0] == pytest.approx(distance, rel=1e-15)


def test_the_first_center_wins_a_tie(compiled):
    centers = [[9, 9]] * 7 + [[1, 0], [-1, 0], [0, 1]]
    assert engine(centers, compiled).positions(np.zeros((1, 2))).tolist() == [7]


def test_the_root_is_taken_after_the_choice(compiled):
    # The squared distances are 1 + 2**-52 and 1, whose roots are both 1.
    assert engine([[1, 2**-26], [1, 0]], compiled).positions(np.zeros((1, 2))).tolist() == [1]


def test_a_missing_feature_is_skipped_and_the_rest_scaled(compiled):
    found = engine([[0, 0]], compiled, missing_weight=3.0).assign(np.array([[NAN, 5], [NAN, NAN]]))
    assert found.positions.tolist() == [0, BAD_ROW]
    assert found.distances[0] == math.sqrt(25 * 4)


def test_infinity_and_overflow_make_bad_rows(compiled):
    found = engine([[0, 0]], compiled).assign(np.array([[INF, 0], [-INF, NAN], [1e200, 0], [1e150, 0]]))
    assert found.positions.tolist() == [BAD_ROW, BAD_ROW, BAD_ROW, 0]


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        (X.value / Y.value, [0.5, INF, INF, NAN, INF, INF]),
        (fill_missing(X.value / Y.value, 7), [0.5, INF, INF, 7, INF, INF]),
        (call("sqrt", X.value), [1, INF, 0, NAN, 1, NAN]),
        (choose(X.value, ">", 0, X.value / Y.value, 9), [0.5, 9, 9, NAN, INF, NAN]),
        (Y.value * 0.0, [0, 0, 0, 0, INF, INF]),
    ],
)
def test_invalid_outranks_missing_and_is_never_lost(compiled, expression, values):
    rows = np.array([[1, 2], [-1, 0], [0, 0], [NAN, 1], [1, INF], [NAN, -INF]])
    found = Engine(Model([X, Y], [Feature("f", expression)], np.zeros((1, 1))), compiled=compiled).features(rows)
    np.testing.assert_array_equal(found[:, 0], values)


def test_text_codes(compiled):
    text = TextInput("t", ("a", "b", "c"), aliases=(("A", "a"),))
    features = [Feature("a", text.indicator("a")), Feature("b", text.indicator("b", 0.5))]
    found = Engine(Model([text], features, np.zeros((1, 2))), compiled=compiled).features([np.r_[0, 1, 2, 3, -1, NAN]])
    assert found.T.tolist() == [[1, 0, 0, 1, 0, 0], [0, 1, 0, 0, 0, 0.5]]


@pytest.mark.parametrize("columns", [np.zeros((3, 1)), [np.zeros(3)], [np.zeros(3), np.zeros(2)]])
def test_a_wrong_shape_is_refused(compiled, columns):
    with pytest.raises(ValueError, match="expected 2 columns"):
        engine([[0, 0]], compiled).positions(columns)
