import random

import polars as pl
import pytest

from kferry.model import DataError, KferryWarning, UsageError
from kferry.pipeline import score, train
from kferry.tables import TableOptions, open_table
from tests.tables.helpers import places, read

CELLS = {
    "whole": lambda chance: str(chance.randint(0, 9)),
    "large": lambda chance: str(chance.randint(100, 900)),
    "year": lambda chance: str(chance.randint(1990, 2020)),
    "fraction": lambda chance: f"{chance.uniform(0, 50):.2f}",
    "word": lambda chance: chance.choice(["rye", "oat", "spelt"]),
}


@pytest.mark.parametrize("seed", range(60))
def test_a_first_row_of_data_is_never_lost(file, seed):
    chance = random.Random(seed)
    kinds = chance.choices(list(CELLS), k=chance.randint(1, 6))
    rows = [tuple(CELLS[kind](chance) for kind in kinds) for _ in range(40)]
    text = "".join(",".join(row) + "\n" for row in rows)
    for expected in ((), ["column_1"]):
        with pytest.raises(DataError, match=r'line 1 looks like data.*header="none"'):
            read(file(text), expected)
    assert read(file(text), header="none").rows() == rows
    names = ",".join(f"{kind}{position}" for position, kind in enumerate(kinds))
    assert read(file(f"{names}\n{text}")).rows() == rows


@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet"])
def test_scoring_a_table_with_no_header(file, tmp_path, extension):
    path, out = file("1;a\n2;a\n30;a\n31;a\n"), tmp_path / f"out.{extension}"
    score(train(path, k=2, header="none", columns=["column_1"]).model, path, out, header="none")
    scored = read(out)
    assert scored.columns[:3] == ["column_1", "column_2", "cluster"]
    assert scored["column_1"].to_list() == ["1", "2", "30", "31"]
    assert scored["cluster"].rle().struct.field("len").to_list() == [2, 2]


def test_the_line_of_the_header_can_be_given(file):
    path = file('"An open quote\n\nx,y,z\n7;9\n1;2\n\n3;4\n')
    table = open_table(path, TableOptions(header="4"))
    assert (table.columns, places(table)) == (["7", "9"], ["line 5", "line 7"])
    for line in (2, 50):
        with pytest.raises(DataError, match=f"line {line} holds no column names"):
            read(path, header=line)


@pytest.mark.parametrize("header", [0, -1, True, 1.5, "first"])
def test_wrong_headers(header):
    with pytest.raises(UsageError, match=r"^header must"):
        TableOptions(header=header)


def test_keys_and_values_above_years(file):
    text = '"Origin","Survey",\n\n"Rows","2",\n\n"Region","2001","2002",\n"a","1.5","2.5",\n"b","3.5","4.5",\n'
    with pytest.warns(KferryWarning, match="line 5 is the header"):
        assert read(file(text))["2001"].to_list() == ["1.5", "3.5"]


@pytest.mark.parametrize(("above", "line"), [("Origin,Survey\n\n", 3), ("Origin,Survey\nPlace,North\n", 3)])
def test_keys_and_values_as_wide_as_the_table(file, above, line):
    path = file(above + "name,x\n" + "a,1\nb,2\nc,3\n")
    with pytest.raises(DataError, match=f"Pass header={line} if"):
        read(path)
    assert read(path, header=line).shape == (3, 2)


@pytest.mark.parametrize(
    ("text", "columns", "row"),
    [
        ("   x    y \r\n 1.5\t  2\r\n\r\n 2.5    3\r\n", ["x", "y"], ("1.5", "2")),
        ("x y\n1,5 2,5\n2,5 3,5\n", ["x", "y"], ("1,5", "2,5")),
        ('"x" "y z"\n"p \\"1\\"" 1.5 5"\n"p2" 2.5 NA\n', ["column_1", "x", "y z"], ('p "1"', "1.5", '5"')),
    ],
)
def test_whitespace(file, text, columns, row):
    for expected in ((), ["x"]):
        with pytest.raises(DataError, match='delimiter="whitespace"'):
            read(file(text), expected)
    frame = read(file(text), delimiter="whitespace")
    assert (frame.columns, frame.row(0), frame.height) == (columns, row, 2)


def test_whitespace_over_many_batches(file, small_batches):
    text = "".join(f"{row:5} {row % 7:4}  3\tname\n" for row in range(300))
    with pytest.raises(DataError, match='delimiter="whitespace"'):
        read(file(text))
    options = {"delimiter": "whitespace", "header": "none"}
    assert read(file(text), **options)["column_1"].cast(pl.Int64).to_list() == list(range(300))
    with pytest.raises(DataError, match="line 301: a quote opens"):
        read(file(text + '1 2 3 "a b\nc"\n'), **options)


def test_one_column_may_hold_spaces(file):
    assert read(file("amount\n1 234\n2 345\n")).height == 2
    assert read(file("wait time\n1\n2\n")).height == 2
    path = file("full name\nAda King\nAlan Kay\n")
    assert read(path, ["full name"]).height == read(path, delimiter=",").height == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"% plots\n\n@RELATION plots\n@attribute x numeric\n@data\n1\n", "is an ARFF file"),
        (b"\x93NUMPY\x01\x00", "is a NumPy file"),
        (b'<?xml version="1.0"?>\n<a/>\n', "is an XML or HTML file"),
        (b"\x89HDF\r\n\x1a\n" + bytes(20), "is neither UTF-8 text nor in a format"),
    ],
)
def test_other_kinds_of_file_are_named(file, content, message):
    with pytest.raises(DataError, match=message):
        read(file(content, "t.dat"))
