import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kferry.model import UNSEEN, DataError, NumberInput, NumberRules, TextInput, TextRules, UsageError
from kferry.scorers import Binder
from kferry.tables import Notation, match_columns
from kferry.tables.frames import as_table

GAP = math.nan


def test_names_match_exactly_and_then_loosely():
    assert match_columns(["Café", "a b"], ["x", " A  B", "CAFE\u0301"]) == ["CAFE\u0301", " A  B"]
    assert match_columns(["a", "A"], ["A", "a"]) == ["a", "A"]
    assert match_columns(["a"], ["A", "a"]) == ["a"]
    assert match_columns(["a", "A"], ["A", "a"], chosen=False) == ["a", "A"]


@pytest.mark.parametrize(
    ("wanted", "available", "message"),
    [
        (["mass"], ["MASS", "Mass"], "2 columns match 'mass': 'MASS', 'Mass'"),
        (["mass"], ["mass", "mass"], "2 columns match 'mass'"),
        (["ab", "AB"], ["Ab"], "'Ab' matches both"),
        (["a", "A"], ["a"], "no column 'A'"),
        (["body_mass"], ["id", "bodymass"], "Is 'bodymass' meant to be 'body_mass'"),
        (["x", "y"], ["id"], "no columns 'x', 'y'. The table has 'id'"),
    ],
)
def test_names_that_do_not_match(wanted, available, message):
    with pytest.raises(DataError, match=message):
        match_columns(wanted, available)


def test_unnamed_inputs():
    inputs = [NumberInput("x0"), NumberInput("x1")]
    assert Binder(inputs, positional=True).sources(["b", "a"]) == ["b", "a"]
    assert Binder(inputs, ["A", "b"], positional=True).sources(["b", "id", "a"]) == ["a", "b"]
    with pytest.raises(DataError, match=r"2 unnamed inputs.*3 columns.*columns="):
        Binder(inputs, positional=True).sources(["id", "a", "b"])
    with pytest.raises(DataError, match="the array has 3 columns"):
        Binder(inputs, positional=True).positions(["x0", "x1", "x2"], named=False)
    assert Binder(inputs, ["x2", "x0"]).positions(["x0", "x1", "x2"], named=False) == [2, 0]
    with pytest.raises(UsageError, match="names 1 columns"):
        Binder(inputs, ["a"])


@pytest.mark.parametrize(
    ("categories", "values", "codes", "tidied"),
    [
        (
            ["a", "a ", "é"],
            ["a ", "a", " a", "e\u0301", "A", "", " ", None],
            [1, 0, UNSEEN, 2, UNSEEN, GAP, GAP, GAP],
            1,
        ),
        (["NA", "EU"], ["NA", " NA"], [0, 0], 1),
        (["US", "EU"], ["NA", "n/a"], [GAP, UNSEEN], 0),
        (["1", "2"], [2, 1, 3, None], [1, 0, UNSEEN, GAP], 0),
        (["1", "2.5"], [2.5, 1.0, math.nan], [1, 0, GAP], 0),
        (["1", "2"], ["2.0", "+1", "01", "true"], [1, 0, UNSEEN, UNSEEN], 2),
        (["1.0", "2.0"], [2, 1], [1, 0], 2),
        (["007", "010"], [10, 7], [1, 0], 2),
        (["007", "010"], ["7"], [UNSEEN], 0),
        (["07", "007"], [7], [UNSEEN], 0),
        (["1234567890123456789"], ["1234567890123456788"], [UNSEEN], 0),
        (["false", "true"], [True, False], [1, 0], 0),
        (["false", "true"], ["TRUE", "False", "1", "0.0", "2"], [1, 0, 1, 0, UNSEEN], 4),
        (["0", "1"], [True, False], [1, 0], 2),
        (["a", "b"], pl.Series(["b", " a", "c", None], dtype=pl.Categorical), [1, 0, UNSEEN, GAP], 1),
        (["a", "b"], pl.Series(["b", "c"], dtype=pl.Enum(["c", "b"])), [1, UNSEEN], 0),
        ([], ["a", None], [UNSEEN, GAP], 0),
    ],
)
def test_categories(categories, values, codes, tidied):
    bound = Binder([TextInput("c", tuple(categories))]).bind(pl.DataFrame({"c": values}), Notation(missing=("NA",)))
    np.testing.assert_array_equal(bound.columns[0], codes)
    assert bound.tidied.get("c", 0) == tidied
    assert list(bound.gaps.get("c", [])) == [row for row, code in enumerate(codes) if code is GAP]
    assert list(bound.unseen.get("c", [])) == [row for row, code in enumerate(codes) if code == UNSEEN]


def test_an_alias_does_not_make_its_category_ambiguous():
    column = TextInput("c", ("b", "a"), aliases=(("a ", "a"),))
    assert Binder([column]).bind(pl.DataFrame({"c": ["a ", " a"]})).columns[0].tolist() == [2, 1]


def test_values_that_the_model_declares_missing_are_gaps():
    inputs = [NumberInput("n", NumberRules((-9.0,))), TextInput("c", ("a",), rules=TextRules(("?",)))]
    bound = Binder(inputs).bind(pl.DataFrame({"n": [-9, 1, None], "c": ["a", "?", "a"]}))
    assert {name: list(rows) for name, rows in bound.gaps.items()} == {"n": [0, 2], "c": [1]}


@pytest.mark.parametrize(
    ("value", "message"),
    [("abc", "'abc' is not a number"), ("-inf", "not a finite number"), ("1,5", "decimal="), ("x" * 999, r"x\.\.\.'")],
)
def test_a_bad_value_is_named(value, message):
    bound = Binder([NumberInput("a"), NumberInput("b")]).bind(
        pl.DataFrame({"a": ["1", "2", "no"], "B": ["1", value, "3"]})
    )
    with pytest.raises(DataError, match=f"line 3, column 'B': .*{message}"):
        bound.check(lambda row: f"line {row + 2}")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([2**62 + 1, None], dtype="Int64"), [2**62 + 1, None]),
        (pd.Series([True, None], dtype="boolean"), [True, None]),
        (pd.Series([0.5, None], dtype="Float32"), [0.5, None]),
        (pd.Series([1, None], dtype="int64[pyarrow]"), [1, None]),
        (pd.Series(["a", None], dtype="category"), ["a", None]),
        (pd.Series([3, None], dtype="category"), [3, None]),
        (pd.Series([None, None], dtype="category"), [None, None]),
        (pd.Series(["a", None], dtype="string[python]"), ["a", None]),
        (pd.Series(["a", math.nan, pd.NA], dtype=object), ["a", None, None]),
        (pd.Series([1, 0.1, "2", True, None], dtype=object), ["1", "0.1", "2", "true", None]),
        (pd.Series([1, 0.5, True], dtype=object), [1.0, 0.5, 1.0]),
        (pd.Series([10**50], dtype=object), [str(10**50)]),
        (pd.Series([0.0, 2.0]).astype(pd.SparseDtype(float, 0.0)), [0.0, 2.0]),
    ],
)
def test_pandas_columns(column, expected):
    assert as_table(pd.DataFrame({"c": column}))["c"].to_list() == expected


@pytest.mark.parametrize(
    "rows", [{"a": [1], "b": [1, 2]}, [[1, 2], [3]], np.zeros(3), pd.DataFrame([[1, 2]], columns=["a", "a"])]
)
def test_misshapen_tables(rows):
    with pytest.raises(DataError):
        as_table(rows)
