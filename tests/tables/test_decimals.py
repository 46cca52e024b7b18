import math

import polars as pl
import pytest

from kferry.model import DataError
from kferry.tables import open_table
from tests.tables.helpers import numbers


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x;y\n1,5;2,5\n2,25;1\n", [1.5, 2.25]),
        ("x;y\n1.234;a\n1.234,5;b\n", [1234, 1234.5]),
        ("x;y\n1.234;a\n1.234.567;b\n", [1234, 1234567]),
        ("x;y\n1,234;a\n0,125;b\n", [1.234, 0.125]),
        ("x;y\n1.234;a\n0.125;b\n", [1.234, 0.125]),
        ("x;y\n1 234,5;a\n7;b\n", [1234.5, 7]),
        ('x,y\n"1,234",a\n"1,234.5",b\n', [1234, 1234.5]),
        ('x,y\n"1,5",a\n2.345,b\n', [1.5, 2345]),
        ("x,y\n1.234,a\n2.345,b\n", [1.234, 2.345]),
        ("x\ty\n1.234\ta\n2.345\tb\n", [1.234, 2.345]),
        ("x\ty\n1.234\t0,5\n2.345\t1\n", [1234, 2345]),
        ('x,y\n"1,234",0.5\n7,1\n', [1234, 7]),
        ("x;version\n1,5;1.2\n2;1.3\n", [1.5, 2]),
        ("x;y\n1.5;a\n2.5;a\n3,5;a\n1,234;a\n", [1.5, 2.5, math.inf, math.inf]),
    ],
)
def test_the_file_decides(file, text, values):
    assert numbers(file(text), "x") == values


@pytest.mark.parametrize("text", ["x;y\n7;a\n1,234;b\n", "x;y\n7;a\n1.234;b\n", 'x,y\n7,a\n"1,234",01.02.2024\n'])
def test_doubt_names_the_value_and_the_option(file, text):
    with pytest.raises(DataError, match=r"line 3, column 'x': '1[.,]234' .* decimal="):
        numbers(file(text), "x")
    assert {numbers(file(text), "x", decimal=mark)[1] for mark in ".,"} == {1.234, 1234}


@pytest.mark.parametrize(("last", "first"), [("0,5", 1234), ("0.5", 1.234)])
def test_late_evidence_decides_early_rows(file, small_batches, last, first):
    values = numbers(file("x;y\n1.234;a\n" + "7;a\n" * 1000 + last + ";a\n"), "x")
    assert (values[0], values[-1]) == (first, 0.5)


def test_training_asks_only_columns_of_numbers(file):
    table = open_table(file("x;note\n1,5;1.5\n2;2.5\n3;see above\n4;none given\n5;ok\n"))
    assert next(table.batches()).notation.decimal == ","


def test_a_column_of_lists_does_not_outvote_decimal_points(file):
    assert next(open_table(file('x,choices\n0.5,"1,2"\n1.234,"2,3"\n')).batches()).notation.decimal is None


def test_one_column_of_decimal_commas(file):
    assert numbers(file("x\n1,5\n2\n"), "x", decimal=",") == [1.5, 2]


def test_text_in_a_typed_table():
    assert numbers(pl.DataFrame({"x": ["1,5", "1.234"]}), "x") == [1.5, 1234]
