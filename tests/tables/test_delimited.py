import csv
import gzip
import io
import pickle
import random
import sys

import polars as pl
import pytest

from kferry.model import DataError, KferryWarning, UsageError
from kferry.tables import TableOptions, open_table, streams
from tests.tables.helpers import copy, numbers, places, read

CLEAN = "id,x,kind\n007,1.5,a\n008,2.5,b\n009,3.5,c\n"
ROWS = [("007", "1.5", "a"), ("008", "2.5", "b"), ("009", "3.5", "c")]
EXPECTATIONS = pytest.mark.parametrize("expected", [(), ("X", "kind")], ids=["training", "scoring"])

FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": "id,x,kind\r007,1.5,a\r\n008,2.5,b\n009,3.5,c\r",
    "no last line end": CLEAN.rstrip(),
    "quoted": '\ufeff"id","x","kind"\r\n"007","1.5","a"\r\n"008","2.5","b"\r\n"009","3.5","c"',
    "spaces around quotes": ' id , "x", kind\n007,1.5, "a" \n008,2.5,  "b"\n009,3.5,c\n',
    "blank rows": '\n\nid,x,kind\n\n007,1.5,a\n  \n008,2.5,b\n009,3.5,c\n"","",""\n,\n,,,,\n',
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "separator after the header alone": CLEAN.replace("kind", "kind,"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@EXPECTATIONS
@pytest.mark.parametrize("form", FORMS)
def test_untidy_forms_give_the_clean_table(file, form, expected):
    frame = read(file(FORMS[form], "T.CSV"), expected)
    assert (frame.columns, frame.rows()) == (["id", "x", "kind"], ROWS)


@EXPECTATIONS
@pytest.mark.parametrize(
    "title",
    [
        "Report\n\n",
        "Report,,\n,,\n",
        "Exported,2024-01-01\nRows,3\n",
        'A 5" title; really\n',
        "Sizes,,Other\n",
        "# a\n",
    ],
)
def test_rows_above_the_header_are_skipped_and_told(file, title, expected):
    with pytest.warns(KferryWarning, match="is the header: skipped"):
        table = open_table(file(title + CLEAN), expected=expected)
    assert next(table.batches()).frame.rows() == ROWS
    assert places(table)[0] == f"line {title.count(chr(10)) + 2}"


@pytest.mark.parametrize("text", ["a,b,\n1,2,\n3,4,\n", "a,b\n1,2,\n3,4,\n", "a,b,\n1,2,\n3,4\n"])
def test_trailing_empty_columns(file, text):
    assert read(file(text)).rows() == [("1", "2", None), ("3", "4", None)]


def test_a_value_in_a_column_that_the_header_lacks_is_ragged(file):
    with pytest.raises(DataError, match="line 4: this row has 3 fields, but the header has 2"):
        read(file("a,b\n1,2,\n3,4,\n5,6,7\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "010,4", "line 5: this row has 2 fields, but the header has 3. The file may be cut off"),
        ("a,b,c\n1,2\n1,2,3,4\n1,2,3\n", "line 2: this row has 2 fields"),
        ('a,b,c\n"x,y",2\n"z",2,3\n', "line 2: this row has 2 fields"),
        ('a,b\n"1\n2",3\n\n4,5,6\n7,8\n', "line 5: this row has 3 fields"),
        ("a,b\nr1,1,2\nr2,3,4\n", "line 2: this row has 3 fields"),
        ("a\n1,5\n2,5\n", "line 2: .* decimal="),
        ('a,b\n1,2\n3,"cut off', "line 3: a quote opens and is never closed"),
        ('a,b\n1,"open\n2,x\n3,"y"\n', "line 2: a quote opens and is never closed"),
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1 looks like data"),
        ("a,b,a\n1,2,3\n", "2 columns named 'a'"),
        ("a,b\n1,é\n".encode("cp1252"), "line 2: byte 0xE9 is not UTF-8.*encoding="),
        (CLEAN.encode("utf-16"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        (gzip.compress(CLEAN.encode())[:-12], "cut off or damaged"),
    ],
)
def test_faults_are_named(file, text, message):
    with pytest.raises(DataError, match=message):
        read(file(text))


def test_ragged_rows_can_be_kept_with_all_their_text(file):
    (batch,) = open_table(file('a,b\n1\n\n2,3\n4,5,"6"\n')).batches(keep_faults=True)
    assert batch.frame.rows() == [("1", None), ("2", "3"), ("4", '5,"6"')]
    assert list(batch.faults) == [0, 2]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_fault_is_reported_however_far_down(file, small_batches, threads):
    text = "a,b\n" + "1,2\n" * 500 + "3\n" + "1,2\n" * 200 + '4,5,6\n7,"open\n8,"9"\n'
    with pytest.raises(DataError, match="line 502: this row has 1 field,"):
        list(open_table(file(text)).batches(threads=threads))


def test_an_endless_quote_is_refused_at_the_limit(file, small_batches, monkeypatch):
    monkeypatch.setattr("kferry.tables.records.LONGEST_ROW_BYTES", 1000)
    table = open_table(file('a,b\n1,"x\n' + "1,2\n" * 5000))
    with pytest.raises(DataError, match="line 2: a quote opens"):
        list(table.batches())
    assert table.progress < 0.1


def test_stray_quotes_are_text(file):
    assert read(file('a,b\n5" disk,"Big" Joe\n7",x\n')).rows() == [('5" disk', '"Big" Joe'), ('7"', "x")]


def test_text_that_starts_like_a_zlib_stream(file):
    assert read(file("f,y\nx^2,1\nx^3,2\n")).rows() == [("x^2", "1"), ("x^3", "2")]


def test_names(file):
    table = open_table(file(",*,^a$,note,note\n0,1,2,3,4\n"), expected=["*"])
    assert table.columns == ["column_1", "*", "^a$", "note", "note_5"]
    assert next(table.batches(["^a$", "*"], ["*"])).frame.rows() == [("2", 1.0)]
    with pytest.raises(DataError, match="2 columns named 'x'"):
        open_table(file("x,x \n1,2\n"), expected=["X"])


@pytest.mark.parametrize("header", ["0,1,2", "2019,2021,2024", "name,2019,2020"])
def test_numbers_can_be_names(file, header):
    assert read(file(header + "\n1.5,5.5,3\n4.5,2.5,6\n")).columns == header.split(",")


def test_blank_rows_are_counted_but_are_gaps_in_one_column(file):
    table = open_table(file("a,b\n1,2\n\n,\n3,4\n,\n"))
    assert (places(table), table.blank_rows, table.progress) == (["line 2", "line 4", "line 5"], 2, 1)
    assert read(file("a\n\n1\n\n2\n"))["a"].to_list() == [None, "1", None, "2"]


@pytest.mark.parametrize("text", ["a,b\n", "a,b", "a;b\r\n\r\n"])
def test_a_header_with_no_rows(file, text):
    (batch,) = open_table(file(text)).batches(numbers=["a"])
    assert (batch.frame.columns, batch.frame.height) == (["a", "b"], 0)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(file, small_batches, encoding):
    path = file(("größe,b\r\n" + "é,1\r\n" * 300).encode(encoding))
    assert read(path, encoding=encoding)["größe"].to_list() == ["é"] * 300


@pytest.mark.parametrize("options", [{"encoding": "hex"}, {"encoding": "?"}, {"decimal": ";"}, {"delimiter": ";;"}])
def test_wrong_options(options):
    with pytest.raises(UsageError, match=f"^{next(iter(options))} "):
        TableOptions(**options)


def test_clean_numbers_arrive_parsed_and_others_as_text(file):
    (batch,) = open_table(file("x,kind\n0.1,NA\nNA,b\n")).batches(numbers=["x"])
    assert batch.frame.rows() == [(0.1, "NA"), (None, "b")]
    assert pickle.loads(pickle.dumps(batch)).whole().rows() == [("0.1", "NA"), ("NA", "b")]
    assert numbers(file("x,y\n0.1,a\noops,b\n"), "x") == [0.1, float("inf")]


def test_standard_input_can_be_read_twice(monkeypatch, small_batches):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a;b\n" + b"1;2\n" * 300))))
    table = open_table("-")
    assert [sum(batch.frame.height for batch in table.batches()) for _ in range(2)] == [300, 300]


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_the_csv_module_wherever_the_chunks_fall(file, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(streams, "BLOCK_BYTES", chance.randint(20, 400))
    delimiter, end = chance.choice(",;\t|"), chance.choice(["\n", "\r\n", "\r"])
    bits = ["a", "é", "xyz" * 9, " ", '"', delimiter, "\n", "\r\n"][: chance.choice([4, 6, 8])]
    text, lines = f"p{delimiter}q{delimiter}r{end}", []
    rows = [tuple("v" + "".join(chance.choices(bits, k=chance.randint(0, 5))) for _ in range(3)) for _ in range(60)]
    for row in rows:
        text += end * (chance.random() < 0.1)
        lines.append(f"line {len(text.encode().splitlines()) + 1}")
        record = io.StringIO()
        csv.writer(record, delimiter=delimiter, quoting=chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerow(row)
        text += record.getvalue().removesuffix("\r\n") + end
    table = open_table(file(text), TableOptions(delimiter=delimiter))
    assert pl.concat(batch.frame for batch in table.batches(threads=2)).rows() == rows
    assert places(table) == lines


@pytest.mark.parametrize("seed", range(20))
def test_bare_separators_keep_their_place_wherever_the_chunks_fall(file, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(streams, "BLOCK_BYTES", chance.randint(20, 200))
    delimiter, rows = chance.choice(",;\t"), []
    for _ in range(6):
        rows += [(None, None)] * chance.choice([0, 1, 150]) + [("p", "7")] * chance.randint(1, 30)
    lines = [delimiter.join(cell or "" for cell in row) + "\n" * chance.choice([1, 1, 2]) for row in rows]
    path = file(f"a{delimiter}b\n" + "".join(lines) + f"{delimiter}\n" * chance.choice([0, 1, 400]))
    table = open_table(path)
    assert pl.concat(batch.frame for batch in table.batches(threads=2)).rows() == rows
    assert (table.is_longer_than(len(rows) - 1), table.is_longer_than(len(rows))) == (True, False)
    for name in ("out.csv", "out.tsv", "out.parquet"):
        assert read(copy(path, path.with_name(name), numbers=["b"]))["a"].to_list() == [row[0] for row in rows]
