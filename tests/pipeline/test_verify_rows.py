import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st

from kferry.model import Feature
from kferry.model.formulas import portable_log1p
from kferry.pipeline.verifying.prototypes import prototypes
from kferry.pipeline.verifying.rows import generate_rows
from kferry.scorers.readers import Feed
from tests.runtimes import score_by_definition
from tests.zoo import ZOO, build, number, scaled


def boundary_values(model, rows):
    """For each pair of rows, which must be in different clusters and differ in one column, that column's values."""
    ids = score_by_definition(model, rows).ids
    assert all(first != second for first, second in zip(ids[::2], ids[1::2], strict=True))
    for pair in rows.iter_slices(2):
        (column,) = [column for column in pair if column[0] != column[1]]
        yield column.to_list()


@settings(max_examples=15)
@given(st.integers(-30, 30), st.sampled_from([0.0, 1.0, -1e3, 1e7]), st.integers(1, 4), st.integers(2, 6))
def test_boundary_rows_are_adjacent_doubles_at_any_scale(exponent, offset, width, k):
    inputs, std = [number(f"x{each}") for each in range(width)], 10.0**exponent
    model = build(inputs, [scaled(column, offset * std, std) for column in inputs], k=k)
    pairs = list(boundary_values(model, generate_rows(model, 80)["boundary"]))
    assert len(pairs) >= 10
    assert all(math.nextafter(low, math.inf) == high for low, high in pairs)


@pytest.mark.parametrize(
    ("type", "after"),
    [("long", lambda low: low // 1 + 1), ("float", lambda low: np.nextafter(np.float32(low), np.inf))],
)
def test_numbers_suit_the_declared_type(type, after):
    model = ZOO["timestamps"].model
    rows = generate_rows(model, 80, [Feed(("x",), model.input_names, type, vector=True)])
    assert all(float(after(low)) == high for low, high in boundary_values(model, rows["boundary"]))
    assert ("gaps" in rows) == (type == "float")


def test_every_column_gets_a_gap_and_every_category_a_row():
    model = ZOO["mixed"].model
    rows = generate_rows(model, 100)
    assert all(column.has_nulls() for column in rows["gaps"])
    assert set(rows["ordinary"]["color"]) == {"red", "green", "blue"}
    assert (
        rows["unseen"]
        .filter(pl.col("color").is_in(["red", "green", "blue"]), pl.col("flag").is_in(["true", "false"]))
        .is_empty()
    )


def test_prototypes_undo_the_preparation():
    a, b = number("a"), number("b")
    model = build([a, b], [Feature("a", (portable_log1p(a.value) - 9.0) / 2.0), scaled(b, 1.7e9, 40.0)])
    found = prototypes(model, np.arange(model.k), np.random.default_rng(0))
    np.testing.assert_allclose(found[:, 0], np.expm1(model.centers[:, 0] * 2 + 9), rtol=1e-6)
    np.testing.assert_allclose(found[:, 1], model.centers[:, 1] * 40 + 1.7e9, rtol=0, atol=0.1)
