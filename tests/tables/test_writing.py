import csv
import datetime as dt
import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lxml import etree

from kferry.model import DataError, OutputError, UsageError
from kferry.tables import excel_writer, open_table, open_writer
from tests.conftest import ROOT
from tests.tables.helpers import copy, read

ID = 1234567890123456789
OUTPUTS = ["o.csv", "o.tsv.gz", "o.jsonl", "o.parquet", "o.arrow", "o.xlsx"]


def cells(path):
    """The first sheet, straight from its XML: text as str, and numbers as float."""
    with zipfile.ZipFile(path) as book:
        sheet = etree.fromstring(book.read("xl/worksheets/sheet1.xml"))
    assert not sheet.findall(".//{*}f")
    return [
        [(str if cell.get("t") == "inlineStr" else float)("".join(cell.itertext())) for cell in row]
        for row in sheet.iter("{*}row")
    ]


def test_lines_pass_through_untouched(file, tmp_path):
    text = f' id ,x,,n\n00123,1.50,"a",{ID}\n7,1E3,"b,""c""", 4\n'
    out = copy(file(text), tmp_path / "o.csv", note='say "x", y', numbers=["x"])
    note = '"say ""x"", y"'
    assert out.read_text() == f' id ,x,,n,note\n00123,1.50,"a",{ID},{note}\n7,1E3,"b,""c""", 4,{note}\n'


def test_another_dialect_keeps_every_value(file, tmp_path, small_batches):
    path = file("id;x;text\r\n" + '007;1,50;"two\r\nlines"\r\n' * 40)
    for name, opener, delimiter in [("o.csv", open, ","), ("o.TSV.GZ", gzip.open, "\t")]:
        with opener(copy(path, tmp_path / name, numbers=["x"]), "rt", newline="") as out:
            rows = list(csv.reader(out, delimiter=delimiter))
        assert rows == [["id", "x", "text", "note"]] + [["007", "1,50", "two\r\nlines", "ok"]] * 40


def test_json_lines_pass_through_untouched(file, tmp_path):
    out = copy(file('{"x": 1.50, "y": {"z": []} }\n\n{ }\n{"x": 2}', "t.jsonl"), tmp_path / "o.jsonl")
    assert out.read_text() == '{"x": 1.50, "y": {"z": []},"note":"ok"}\n{"note":"ok"}\n{"x": 2,"note":"ok"}\n'


def test_types_pass_through(tmp_path, small_batches):
    row = {
        "id": ID,
        "day": dt.date(2024, 2, 29),
        "price": Decimal("1.10"),
        "tags": [1, 2],
        "raw": b"\xff",
        "wait": dt.timedelta(seconds=90),
    }
    pq.write_table(pa.Table.from_pylist([row] * 30), path := tmp_path / "t.parquet")
    expected = [{**row, "note": "ok"}] * 30
    assert pq.read_table(copy(path, tmp_path / "o.parquet")).to_pylist() == expected
    assert pa.ipc.open_file(copy(path, tmp_path / "o.arrow")).read_all().to_pylist() == expected
    assert copy(path, tmp_path / "o.csv").read_text().splitlines()[1] == f'{ID},2024-02-29,1.10,"[1, 2]",ff,PT1M30S,ok'
    first = json.loads(copy(path, tmp_path / "o.jsonl").read_text().splitlines()[0])
    assert (first["id"], first["day"], first["tags"]) == (ID, "2024-02-29", [1, 2])
    assert cells(copy(path, tmp_path / "o.xlsx"))[1] == [str(ID), 45351, 1.1, "[1, 2]", "ff", 90 / 86400, "ok"]


def test_values_that_python_or_json_cannot_hold_become_text(tmp_path):
    table = pl.DataFrame({"inner": [{"raw": b"\xff"}], "far": pl.Series([2_932_897]).cast(pl.Date)})  # 9999-12-31, + 1
    assert json.loads(json.loads(copy(table, tmp_path / "o.jsonl").read_text())["inner"]) == {"raw": "ff"}
    assert cells(copy(table, tmp_path / "o.xlsx"))[1][1] == "+10000-01-01"


def test_excel_keeps_text_and_every_digit(file, tmp_path):
    path = file(f"zip,id,=x,text\n00123,{ID},1.5,=1+1\n7,1,NA,<r>&</r>\n")
    assert cells(copy(path, tmp_path / "o.xlsx", note=0.1 + 0.2, numbers=["=x"])) == [
        ["zip", "id", "=x", "text", "note"],
        ["00123", str(ID), 1.5, "=1+1", 0.1 + 0.2],
        ["7", "1", "NA", "<r>&</r>", 0.1 + 0.2],
    ]


def test_excel_limits(file, tmp_path, monkeypatch):
    with pytest.raises(OutputError, match="line 2: an Excel cell holds at most 32,767"):
        copy(file("a,b\n1," + "x" * 40_000), tmp_path / "o.xlsx")
    monkeypatch.setattr(excel_writer, "MAX_ROWS", 2)
    with pytest.raises(OutputError, match="more than the 2 rows"):
        open_writer(tmp_path / "o.xlsx", open_table(file("a\n1\n2\n3\n"))).__enter__()
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("name", [name for name in OUTPUTS if name != "o.jsonl"])
def test_no_rows_give_a_header_and_no_rows(file, tmp_path, name):
    frame = read(copy(file("a,b\n"), tmp_path / name))
    assert (frame.columns, frame.height) == (["a", "b", "note"], 0)


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_late_fault_leaves_the_earlier_output(file, tmp_path, small_batches, name):
    path, out = file("a,b\n" + "1,2\n" * 300 + "3\n"), file("earlier", name)
    with pytest.raises(DataError, match="line 302"):
        copy(path, out, overwrite=True)
    assert (out.read_text(), set(tmp_path.iterdir())) == ("earlier", {path, out})


def test_an_output_never_replaces_or_joins_the_input(file, tmp_path):
    path = file("a\n1\n", "in/t.csv")
    with pytest.raises(OutputError, match="an input is never replaced"):
        copy(path, path, overwrite=True)
    for data in (tmp_path / "in", tmp_path / "in" / "*.csv", tmp_path / "**" / "*.csv"):
        with pytest.raises(OutputError, match="would become part of the input"):
            copy(data, tmp_path / "in" / "o.csv")
    assert copy(tmp_path / "in" / "*.csv", tmp_path / "in" / "out" / "o.csv").exists()


@pytest.mark.parametrize("name", ["o", "o.xls", "o.parquet.gz"])
def test_unknown_extensions(file, tmp_path, name):
    with pytest.raises(UsageError, match="names no table format"):
        copy(file("a\n1\n"), tmp_path / name)


def test_standard_output(capsysbinary):
    copy(pl.DataFrame({"a": [1]}), "-")
    assert capsysbinary.readouterr().out == b"a,note\n1,ok\n"


def test_a_closed_pipe(file, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe))
        with pytest.raises(BrokenPipeError):
            copy(file("a\n1\n"), "-")


FULL_DISK = """
import resource, sys
from kferry.model import OutputError
from tests.tables.helpers import copy

resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for out in sys.argv[2:]:
    try:
        copy(sys.argv[1], out, overwrite=True)
    except OutputError as error:
        print(error)
"""


def test_a_full_disk_leaves_the_earlier_output(file, tmp_path):
    """A size limit fails a write part way, as a full disk does. One Polars thread would show a deadlock."""
    path = file("a,b\n" + "".join(f"{row},{row**7}\n" for row in range(5000)))
    outputs = [file("earlier", name) for name in OUTPUTS]
    done = subprocess.run(
        [sys.executable, "-B", "-c", FULL_DISK, path, *outputs],
        cwd=ROOT,
        env=os.environ | {"POLARS_MAX_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stderr == ""
    assert done.stdout.splitlines() == [f"Cannot write {out}: File too large" for out in outputs]
    assert {out.read_text() for out in outputs} == {"earlier"}
    assert set(tmp_path.iterdir()) == {path, *outputs}
