import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

from kferry.model import DataError
from kferry.tables import Notation, category_text, parse_numbers, tidy, value_text

BAD = math.inf
GAP = math.nan


@pytest.mark.parametrize(
    ("text", "unknown", "point", "comma"),
    [
        ("12", 12, 12, 12),
        (" +1e3\t", 1000, 1000, 1000),
        ("1.5", 1.5, 1.5, BAD),
        ("1,5", BAD, BAD, 1.5),
        (" \u22121,5e1", BAD, BAD, -15),
        ("1.234", 1.234, 1.234, 1234),
        ("1,234", BAD, 1234, 1.234),
        ("0,234", BAD, BAD, 0.234),
        ("1,234.5", 1234.5, 1234.5, BAD),
        ("1.234,5", BAD, BAD, 1234.5),
        ("1,234,567", 1234567, 1234567, BAD),
        ("1\u202f234", 1234, 1234, 1234),
        ("1'234.5", 1234.5, 1234.5, BAD),
        *[
            (text, BAD, BAD, BAD)
            for text in ["12 34", "1,23,4", "1_0", "0x10", "inf", " inf", "1e999", "yes", "3 weeks", "-", "5%"]
        ],
        *[(text, GAP, GAP, GAP) for text in [None, "", " ", "NA", " n/a ", "NaN", "NULL", "?", "#N/A"]],
    ],
)
def test_numbers_in_text(text, unknown, point, comma):
    found = [parse_numbers(pl.Series(["1", text]), Notation(mark))[1] for mark in (None, ".", ",")]
    np.testing.assert_array_equal(found, [unknown, point, comma])


@given(st.lists(st.from_regex(r"-?[0-9]{1,18}\.[0-9]{1,19}", fullmatch=True), min_size=1))
def test_every_path_rounds_as_python_does(texts):
    expected = [float(text) for text in texts]
    assert parse_numbers(pl.Series(texts)).tolist() == expected
    assert parse_numbers(pl.Series([f" {text} " for text in texts])).tolist() == expected
    assert parse_numbers(pl.Series([text.replace(".", ",") for text in texts]), Notation(",")).tolist() == expected
    assert parse_numbers(pl.Series(map(Decimal, texts), dtype=pl.Decimal(38, 19))).tolist() == expected


def test_typed_columns():
    assert parse_numbers(pl.Series([True, False])).tolist() == [1, 0]
    assert parse_numbers(pl.Series([0.1], dtype=pl.Float32)).tolist() == [float(np.float32(0.1))]
    assert parse_numbers(pl.Series([2**63 + 1025], dtype=pl.UInt64)).tolist() == [float(2**63 + 1025)]
    assert parse_numbers(pl.Series(["2.5"], dtype=pl.Categorical)).tolist() == [2.5]
    assert np.isnan(parse_numbers(pl.Series([None]))).all()
    with pytest.raises(DataError, match="'a' holds List"):
        parse_numbers(pl.Series("a", [[1]]))


def test_given_spellings_of_missing_may_be_numbers():
    notation = Notation(missing=("-999", "--"))
    np.testing.assert_array_equal(parse_numbers(pl.Series(["-999", " --", "9"]), notation), [GAP, GAP, 9])
    np.testing.assert_array_equal(parse_numbers(pl.Series([-999.0, 9.0]), notation), [GAP, 9])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (7, "7"),
        (7.0, "7"),
        (-0.0, "0"),
        (1e16, "10000000000000000"),
        (2.0**60, "1152921504606846976"),
        (2.5, "2.5"),
        (np.float32(0.1), "0.1"),
        (Decimal("3.00"), "3"),
        (math.nan, None),
        (math.inf, "inf"),
        (" a ", " a "),
    ],
)
def test_category_text(value, text):
    assert value_text(value) == text
    assert category_text(pl.Series([value, None])).to_list() == [text, None]


def test_tidy_composes_accents_and_keeps_case():
    assert tidy(" Cafe\u0301\u00a0 Noir\t") == "Café Noir"
