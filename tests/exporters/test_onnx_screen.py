"""The shortcut that models with many clusters take."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from kferry.exporters.onnx import to_onnx
from kferry.exporters.onnx.screen import FEWEST_SCREENED_CLUSTERS as K
from kferry.model import Feature, Model
from tests.onnx_graphs import all_nodes, column_feeds, edited, open_session, run_onnx
from tests.runtimes import score_by_definition
from tests.zoo import ZOO, number

from .test_onnx import assert_scores_as_defined

PLACES = {
    "ordinary": (0.0, 1.0),
    "timestamps": (1.7e9, 1e7),
    "city": (40.7, 0.05),
    "small": (0.0, 1e-10),
    "zero in float32": (0.0, 1e-60),
    "large": (0.0, 1e140),
}
EXTREMES = {"far from zero": (1e9, 1.0), "subnormal squares": (0.0, 1e-161), "overflowing squares": (0.0, 5e153)}


def unscaled(centers):
    inputs = [number(f"c{at}", centers[0, at]) for at in range(centers.shape[1])]
    return Model(inputs, [Feature(each.name, each.value) for each in inputs], centers)


def table(values):
    return pl.DataFrame({f"c{at}": column for at, column in enumerate(values.T)})


def without_full_search(model):
    """The file with ArgMin turned into ArgMax, so that a block that needs it goes wrong."""

    def edit(document):
        (node,) = (each for each in all_nodes(document.graph) if each.op_type == "ArgMin")
        node.op_type = "ArgMax"

    return edited(to_onnx(model), edit)


def boundary_rows(model, first, second):
    """Bisects between pairs of rows, down to neighbors on either side of a boundary."""
    side = np.array(score_by_definition(model, table(first)).ids)
    for _ in range(60):
        middle = first / 2 + second / 2
        same = (np.array(score_by_definition(model, table(middle)).ids) == side)[:, None]
        first, second = np.where(same, middle, first), np.where(same, second, middle)
    return np.vstack([first, second])


@pytest.mark.parametrize("place", PLACES)
def test_ordinary_rows_and_gaps_are_proved(place):
    chance = np.random.default_rng(0)
    model, values = unscaled(chance.normal(*PLACES[place], (K, 5))), chance.normal(*PLACES[place], (300, 5))
    rows = table(np.where(chance.random(values.shape) < 0.1, np.nan, values))
    assert_scores_as_defined(model, rows)
    found = run_onnx(without_full_search(model), column_feeds(rows))
    assert found["cluster"].astype(str).tolist() == score_by_definition(model, rows).ids


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("place", PLACES | EXTREMES)
def test_rows_near_a_boundary_are_exact_even_alone_in_a_block(place, width):
    centers, first, second = np.random.default_rng(1).normal(*(PLACES | EXTREMES)[place], (3, K, width))
    model = unscaled(centers)
    rows = table(np.vstack([boundary_rows(model, first, second), first]))
    assert_scores_as_defined(model, rows)
    session = open_session(to_onnx(model))
    alone = [session.run(["cluster"], column_feeds(rows[at]))[0].item() for at in range(len(rows))]
    assert alone == [int(id or -1) for id in score_by_definition(model, rows).ids]


def test_a_tie_goes_to_the_full_search_and_spoils_only_its_block():
    model, rows = unscaled(np.arange(256.0)[:, None]), table(np.array([[0.5], *[[7.1]] * 999]))
    assert_scores_as_defined(model, rows)
    found = run_onnx(without_full_search(model), column_feeds(rows))["cluster"]
    assert (found[0], found[-1]) == (model.ids[-1], model.ids[7])


@pytest.mark.parametrize("far", [5.0, 1e99, 1e154, 1e300])
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e17, 1e150, 1e154, 1e300])
def test_huge_and_bad_rows(value, far):
    centers = np.random.default_rng(2).normal(size=(K, 2))
    centers[3] = far
    assert_scores_as_defined(unscaled(centers), table(np.array([[value, value]])))


@pytest.mark.parametrize("count", [0, 200])
def test_text_columns_and_gaps(count):
    case = ZOO["mixed"]
    model = Model(
        case.model.inputs, case.model.features, np.random.default_rng(3).normal(size=(K, len(case.model.features)))
    )
    assert_scores_as_defined(model, case.rows[:count])


@pytest.mark.parametrize("width", [20, 60, 120])
def test_a_row_whose_roundings_all_push_one_way(width):
    """The first feature holds each total just above 4, where float64 steps by 2⁻⁵⁰, and the sums in each score just
    above 1. The others add a few steps, chosen so that the definition rounds toward center 0 and the score toward 1.
    """

    def gain(terms, step):
        return np.round(terms / step) * step - terms

    x, c = 3.0, np.linspace(0.001, 8, 20_000)
    bias = gain(c * c, 1 / 4) - 2 * gain(x * c, 1 / 4) - gain((x - c) ** 2, 1)
    tails = c[[bias.argmax(), bias.argmin()]]
    lead = np.diff(np.round((x - tails) ** 2)).item() * (width - 1)

    head, row, centers = 1 + 2.0**-20, np.full((1, width), x * 2.0**-25), np.zeros((K, width))
    row[0, 0], centers[:, 0], centers[:2, 1:] = -head, head * 1.001, tails[:, None] * 2.0**-25
    centers[:2, 0] = head, head - (lead - 1) // 2 * 2.0**-51  # Leaves center 0 a step or two ahead.
    first, second = (
        sum((Fraction(a) - Fraction(b)) ** 2 for a, b in zip(row[0], each, strict=True)) for each in centers[:2]
    )
    assert first - second > 0.9 * (width - 3) * 2.0**-50

    model, rows = unscaled(centers), table(row)
    assert score_by_definition(model, rows).ids == ["0"]
    assert run_onnx(to_onnx(model), column_feeds(rows))["cluster"].tolist() == [0]
