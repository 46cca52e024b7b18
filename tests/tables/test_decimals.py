import math
from dataclasses import replace

import polars as pl
import pytest

from kferry.model import DataError
from kferry.pipeline import report, score, train
from kferry.tables import TableOptions, open_table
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


def trained(values, mark):
    model = train(pl.DataFrame({"sales": values}), k=2).model
    return replace(model, training=replace(model.training, settings=model.training.settings | {"decimal": mark}))


def scored(model, data, tmp_path, **options):
    score(model, data, tmp_path / "out.parquet", overwrite=True, **options)
    return pl.read_parquet(tmp_path / "out.parquet")["distance"].to_list()


SALES = [1000.0, 2000.0, 50_000.0, 54_000.0]  # The centers are 1,500 and 52,000.


@pytest.mark.parametrize(
    ("text", "options", "carried"),
    [
        ("x,y\n1.5,2\n", {}, None),
        ("x\ty\n1.234\t2\n", {}, None),
        ("x;y\n1;2\n", {}, None),
        ("x;y\n1.5;2\n", {}, "."),
        ("x\ty\n1,234.5\t2\n", {}, "."),
        ("x\ty\n1,5\t2\n", {}, ","),
        ("x\ty\n1.234\t2\n", {"decimal": ","}, ","),
    ],
)
def test_the_mark_that_a_model_should_remember(file, text, options, carried):
    assert next(open_table(file(text), TableOptions(**options)).batches()).notation.carried == carried


@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
class TestWithAModel:
    @pytest.mark.parametrize("delimiter", "\t;,")
    @pytest.mark.parametrize("other", ["", "b|1.500|7\n", 'b|"0,5"|7\n', "b|3|0.5\n"])
    def test_the_trained_mark_settles_a_doubt(self, file, tmp_path, delimiter, other):
        path = file(f"name|sales|y\na|52.000|7\n{other}".replace("|", delimiter))
        assert scored(trained(SALES, ","), path, tmp_path)[0] == pytest.approx(0, abs=1e-9)

    def test_a_file_that_shows_the_other_mark_is_read_by_it(self, file, tmp_path):
        path = file("name,sales\na,52000.0\nb,1500.00\n")
        assert scored(trained(SALES, ","), path, tmp_path) == pytest.approx([0, 0], abs=1e-9)

    @pytest.mark.parametrize(
        ("values", "mark", "text"),
        [
            (SALES, None, "name\tsales\na\t52.000\nb\t1.500\n"),
            (SALES, ",", "name\tsales\na\t52.000\nb\t1.5\n"),
            ([1.0, 2.0, 50.0, 54.0], None, "name\tsales\na\t52.000\nb\t0,5\n"),
            ([1.0, 2.0, 50.0, 54.0], ",", "name\tsales\na\t52.000\n"),
            ([0.1, 0.2, 0.5, 0.6], ",", "name,sales\na,52.000\n"),
        ],
    )
    def test_a_reading_far_from_training_stops(self, file, tmp_path, values, mark, text):
        model = trained(values, mark)
        with pytest.raises(DataError, match=r"line 2, column 'sales': '52.000' .* decimal="):
            scored(model, file(text), tmp_path)
        with pytest.raises(DataError, match=r"column 'Umsatz': '52.000' .* decimal="):
            scored(model, file(text.replace("sales", "Umsatz")), tmp_path, columns=["umsatz"])
        assert len(scored(model, file(text), tmp_path, decimal=".", bad_rows="keep")) == text.count("\n") - 1

    def test_a_report_reads_as_scoring_does(self, file, tmp_path):
        model = train(pl.DataFrame({"a": [1, 2, 8, 9], "sales": SALES}), k=2).model
        with pytest.raises(DataError, match="size of the training values"):
            report(model, file("a\tsales\n1\t1.500\n9\t52.000\n"), tmp_path / "report.html")


def test_files_of_one_kind_settle_each_others_doubts(file, tmp_path):
    file("x\ty\n52.000\ta\n", "1.csv"), file("x\ty\n0,5\ta\n", "2.csv"), file("x,y\n1.234,a\n", "3.csv")
    assert numbers(tmp_path, "x") == [52_000, 0.5, 1.234]
    file("x\ty\n0.5\ta\n", "4.csv")
    with pytest.raises(DataError, match="the other files use both marks"):
        numbers(tmp_path, "x")
