import math
import random
import re

import polars as pl
import pytest

from kferry.model import DataError, KferryWarning, UsageError
from kferry.pipeline import score, train
from kferry.tables import Notation, TableOptions, open_table, parse_numbers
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


def table_text(first, row):
    """120 rows below `first`. In `row`, `<1..9>` is a random whole number, and `<a|b>` is a random choice."""
    chance = random.Random(0)

    def draw(found):
        low, dots, high = found[1].partition("..")
        return str(chance.randint(int(low), int(high))) if dots else chance.choice(low.split("|"))

    return first + "\n" + "".join(re.sub("<(.*?)>", draw, row.replace("#", str(i))) + "\n" for i in range(120))


@pytest.mark.parametrize(
    ("first", "row"),
    [
        ("Bob,100 days,5 days", "n#,<2..300> days,<2..300> days"),
        ("Bob,1 day", "n#,<2..300> days 04:00:00"),
        ("Bob;1.234,5;2.234,5", "n#;1.<100..999>,5;2.<100..999>,5"),
        ('Bob,"1,234,567",red', 'n#,"1,<100..999>,500",<red|blue>'),
        ("Bob,True,2021-03-04", "n#,<True|False>,2021-04-<10..28>"),
        ("Bob,true", "n#,<TRUE|FALSE>"),
        ("Bob,3/4/2021", "n#,<1..12>/<1..28>/2021"),
        ("Bob,$5.50", "n#,$<1..90>"),
        ("unknown,12,red", "<20..60>,<1..30>,<red|blue>"),
        ("unknown,12,Bob", "<20..60>,<1..30>,n#"),
        ("unknown,oat,red", "<20..60>,<oat|rye>,<red|blue>"),
        ("2020-01-01,Bob,0", "2020-02-<10..28>,n#,<100..200>"),
        ("Bob,0", "n#,<100..200>"),
        ("Alice,1950", "n#,<1995..2004>"),
        ("Alice,2001,2002,2003", "n#,<1995..2004>,<1995..2004>,<1995..2004>"),
        ("Alice,1950,2010", "n#,<1500..2500>,<1500..2500>"),
        ("1,Bob,2,3", "<0..9>,n#,<0..9>,<0..9>"),
        ("rye,1,2,3", "<oat|rye>,<0..9>,<0..9>,<0..9>"),
        ("Bob,Smith,red", "n#,m#,<red|blue>"),
    ],
)
def test_a_first_row_of_the_same_kinds_as_the_rest_is_data(file, first, row):
    path = file(table_text(first, row))
    with pytest.raises(DataError, match=r'line 1 looks like data.*header="none"'):
        read(path)
    assert read(path, header="none").height == 121


@pytest.mark.parametrize(
    "cell", ["-1.5e3", ".5", "1 234,5", "1\u202f234", "1'234.5", "12.345.678", "\u22127", "+1,234.5"]
)
def test_every_spelling_of_a_number_is_data(file, cell):
    assert any(math.isfinite(parse_numbers(pl.Series([cell]), Notation(mark))[0]) for mark in ".,")
    with pytest.raises(DataError, match="line 1 looks like data"):
        read(file(table_text(f"Bob\t{cell}", "n#\t<1..900>")))


@pytest.mark.parametrize(
    ("first", "row"),
    [
        ("country," + ",".join(map(str, range(2010, 2020))), "c#" + ",<100..900000>" * 10),
        ("country,2019,2020,2021", "c#" + ",<100..900000>" * 3),
        ("country,2019,2020,2021", "c#" + ",<1500..2500>" * 3),
        ("country,2020,2010", "c#" + ",<100..9000>" * 2),
        ("country,2019", "c#,<1..90>.5"),
        (",0,1,2", "#" + ",<0..9>" * 3),
        (",0,1", "#" + ",<0..9>" * 2),
        ("0,1", "<0..9>.5,<0..9>.5"),
        ("0,1,2,label", "<0..9>," * 3 + "<oat|rye>"),
        ("store,1,2,3,4", "c#" + ",<0..90>" * 4),
        ("milk,bread,eggs", "<milk|>,<bread|>,<eggs|>"),
        ("milk,bread,eggs", "milk,<bread|>,<eggs|>"),
        ("1 - Was it quick?,2 - Was it cheap?", "<1 - Agree|2 - Disagree>,<1 - Agree|2 - Disagree>"),
        ("favourite colour", "<dark red|light blue>"),
        ("favourite colour", "<red|dark red|very light blue>"),
        ("region,2020-01-01,2020-02-01", "r#,<1..900>,<1..900>"),
        ("region,01.01.2020,01.02.2020", "r#,<1..900>,<1..900>"),
        ("client,30 days,60 days", "c#,<1..900>,<1..900>"),
        ("group,False,True", "g#,<1..900>,<1..900>"),
        ("age,smoker", "<20..60>,<smoker|never>"),
        ("name,town,smoker", "n#,<Ely|Rye>,<smoker|never>"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_ordinary_headers_are_read(file, first, row):
    # The last row is full, because blank rows at the end are skipped.
    frame = read(file(table_text(first, row) + row.count(",") * "1," + "1\n"))
    assert (frame.columns, frame.height) == ([name or "column_1" for name in first.split(",")], 121)


def test_positions_that_could_be_data_are_names_with_a_warning(file):
    path = file(table_text("0,1,2", "<0..9>,<0..9>,<0..9>"))
    with pytest.warns(KferryWarning, match='line 1 is taken for the header.*header="none"'):
        assert read(path).columns == ["0", "1", "2"]
    assert (read(path, header=1).height, read(path, header="none").height) == (120, 121)


def test_a_header_that_comes_again_is_still_the_header(file):
    assert read(file(("x,grain,color\n" + "1,oat,red\n" * 8) * 2)).columns == ["x", "grain", "color"]


@pytest.mark.parametrize(
    ("first", "row", "name"),
    [("a b", "<p|q> <p|q>", "t.txt"), ("a b c", "<p|q> <p|q> <p|q>", "t.csv"), ("a b", "<p|q> <1..9>", "t.csv")],
)
def test_spaced_words_are_not_one_column(file, first, row, name):
    with pytest.raises(DataError, match='delimiter="whitespace"'):
        read(file(table_text(first, row), name))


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
        (b'<?xml version="1.0"?>\n<a/>\n', "is an XML or HTML file"),
        (b"\x89HDF\r\n\x1a\n" + bytes(20), "is neither UTF-8 text nor in a format"),
    ],
)
def test_other_kinds_of_file_are_named(file, content, message):
    with pytest.raises(DataError, match=message):
        read(file(content, "t.dat"))
