import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kferry.model import ColumnBaseline, Feature, Model, TextInput
from kferry.pipeline.scoring.drift import CLEAR_DRIFT, drift_signs
from kferry.scorers import ScoreOptions, Scorer
from tests.scorers.birds import bird_model, plain_model, population


def signs(model, rows):
    return drift_signs(model, Scorer(model).step(ScoreOptions(bad_rows="keep"), ())(rows)[1])


def trained(model, baseline):
    record = replace(bird_model().training, sizes=(10_000,), reach=(math.inf,), baselines={"a": baseline})
    return replace(model, training=record)


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 5, 20, 300, 5000])
def test_the_training_population_has_no_drift(rows):
    assert not any(signs(bird_model(), population(rows, seed)) for seed in range(20))


@pytest.mark.parametrize("rows", [5, 40, 1000])
def test_long_tails_and_rare_categories_are_not_drift(rows):
    random = np.random.default_rng(rows)
    values, names = random.lognormal(0, 2, 10_000), tuple(f"c{at}" for at in range(500))
    skewed = trained(plain_model("a", [[0]]), ColumnBaseline(0.0, values.mean(), values.std()))
    text = TextInput("a", names)
    varied = Model([text], [Feature("a", text.indicator("c0"))], np.zeros((1, 1)))
    varied = trained(varied, ColumnBaseline(0.0, shares=dict.fromkeys(names, 1 / 500)))
    for _ in range(20):
        found = signs(skewed, pl.DataFrame({"a": random.lognormal(0, 2, rows)}))
        found += signs(varied, pl.DataFrame({"a": random.choice(names, rows)}))
        assert all(sign.score < CLEAR_DRIFT for sign in found)


def test_one_wild_value_is_not_drift():
    rows = population(50)
    assert not signs(bird_model(), rows.with_columns(rows["mass"].clone().scatter(0, 1e9)))


@pytest.mark.parametrize(
    ("rows", "change", "words"),
    [
        (6, pl.col("mass") / 1000, "the mean of 'mass'"),
        (500, pl.col("wing") / 1000, "the standard deviation of 'wing'"),
        (500, pl.col("wing") * 1000, "far from their center"),
        (500, pl.col("island").str.to_uppercase(), "100.0% of 'island' is unseen"),
        (500, pl.lit(None).alias("wing"), "100.0% of 'wing' is missing"),
        (500, pl.lit("x").alias("wing"), "100.0% of the rows cannot be scored"),
    ],
)
def test_clear_drift(rows, change, words):
    found = signs(bird_model(), population(rows).with_columns(change))
    assert any(words in sign.description for sign in found if sign.score > CLEAR_DRIFT)


def test_drift_is_in_standard_deviations():
    rows = population(100_000)
    (sign,) = signs(bird_model(), rows.with_columns(pl.col("wing") + 0.3))
    assert sign.score == pytest.approx(0.3 - 4 * math.sqrt(1 / 100_000 + 1 / 10_000), abs=0.01)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize("column", ["mass", "wing"])
def test_a_thousandfold_error_shows_in_a_few_rows(rows, column):
    for seed in range(5):
        batch = population(rows, seed).with_columns(pl.col(column) * 1000)
        assert signs(bird_model(), batch)[0].score > CLEAR_DRIFT


def test_four_rows_cannot_show_that_a_wild_value_is_an_exception():
    rows = population(4)
    (sign,) = signs(bird_model(), rows.with_columns(rows["mass"].clone().scatter(0, 4e6)))
    assert (sign.column, sign.score) == ("mass", pytest.approx(1e6 / math.hypot(1000, 200), rel=0.01))


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e148, 1e300])
def test_drift_does_not_depend_on_the_unit(unit):
    model = trained(plain_model("a", [[0]], lambda values: [values[0] / unit]), ColumnBaseline(0.0, 5 * unit, unit))
    values = np.random.default_rng(0).normal(5, 1, 10_000)
    assert not signs(model, pl.DataFrame({"a": values * unit}))
    (sign,) = signs(model, pl.DataFrame({"a": (values + 1) * unit}))
    assert sign.score == pytest.approx(1 - 4 * math.sqrt(2 / 10_000), abs=0.03)
