"""A column that the model does not use comes out as it went in, or the job stops and names it. pyarrow is the judge."""

import csv
import datetime as dt
import json
import subprocess
import sys
import uuid
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lxml import etree
from xlsxwriter import Workbook

from kferry.exporters import export
from kferry.model import DataError, OutputError
from kferry.pipeline import report, score, train
from kferry.scorers import Scorer
from kferry.tables import typed
from tests.scorers.birds import plain_model
from tests.tables.helpers import copy, read
from tests.tables.test_writing import cells

MODEL = plain_model("x", [[0], [10]])
X = [1.0, 2.0, 8.0, 9.0]
ID = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
WIDE = "12345678901234567890123456789012345678.00000000000000000000000000000000000001"


def column(value, kind):
    return pa.array([value, None, value, value], kind)


KEPT = {
    "india": (column(1, pa.timestamp("us", "+05:30")), "1970-01-01T05:30:00.000001+05:30"),
    "newfoundland": (column(0, pa.timestamp("ns", "-03:30")), "1969-12-31T20:30:00-03:30"),
    "decimal256": (column(Decimal(WIDE), pa.decimal256(76, 38)), WIDE),
    "uuid": (column(ID.bytes, pa.uuid()), str(ID)),
    "json": (column('{"a": 1}', pa.json_(pa.large_string())), '{"a": 1}'),
    "bool8": (pa.ExtensionArray.from_storage(pa.bool8(), column(1, pa.int8())), "true"),
    "tensor": (
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.int8(), [2]), pa.array([[1, 2]] * 4, pa.list_(pa.int8(), 2))
        ),
        "[1, 2]",
    ),
}
MONTHS = pa.table(pd.DataFrame({"p": pd.period_range("2020", periods=4, freq="M")}))["p"]
VIEWS = column([1], pa.list_view(pa.int8()))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typed, "_BATCH_ROWS", 3)


def saved(unused, form):
    table = pa.table({"unused": unused, "x": X})
    if form == "memory":
        return table
    if form == "parquet":
        pq.write_table(table, "in.parquet", row_group_size=2)
        return "in.parquet"
    with (pa.ipc.new_file if form == "file" else pa.ipc.new_stream)("in.arrow", table.schema) as writer:
        writer.write_table(table)
    return "in.arrow"


def texts(path, name="unused"):
    with Path(path).open(newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.mark.parametrize("form", ["memory", "parquet", "file", "stream"])
@pytest.mark.parametrize("kind", KEPT)
def test_types_that_polars_lacks(kind, form, capfd):
    unused, text = KEPT[kind]
    data = saved(unused, form)
    for out in ("o.parquet", "o.arrow", "o.csv", "o.jsonl", "o.xlsx"):
        assert score(MODEL, data, out).rows == 4
    for back in (pq.read_table("o.parquet"), pa.ipc.open_file("o.arrow").read_all()):
        assert back["unused"].combine_chunks().equals(unused)
        assert back["cluster"].to_pylist() == [0, 0, 1, 1]
    assert texts("o.csv")[3] == text
    assert "panic" not in capfd.readouterr().err


@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
@pytest.mark.parametrize("form", ["memory", "parquet", "file"])
@pytest.mark.parametrize(
    "unused", [*(each for each, _ in KEPT.values()), MONTHS, VIEWS], ids=lambda each: str(each.type)
)
def test_an_odd_column_stops_no_job_that_does_not_need_it(unused, form, capfd):
    data = saved(unused, form)
    assert sorted(train(data, k=2, columns="x", scale="none").model.centers.ravel()) == [1.5, 8.5]
    assert "x" in train(data, k=2).model.input_names
    if form == "parquet":
        report(MODEL, data, "report.html")
    if form == "memory":
        assert Scorer(MODEL).score(data)["unused"].equals(data["unused"])
    assert "panic" not in capfd.readouterr().err


def test_what_an_output_cannot_hold_is_named(tmp_path):
    with pytest.raises(OutputError, match=r"'unused' holds pandas\.period"):
        score(MODEL, saved(MONTHS, "parquet"), "o.csv")
    score(MODEL, "in.parquet", "months.parquet")
    assert pq.read_table("months.parquet")["unused"].equals(MONTHS)
    with pytest.raises(OutputError, match="'unused' holds list_view"):
        score(MODEL, saved(VIEWS, "file"), "o.parquet")
    with pytest.raises(OutputError, match="'unused' holds infinity"):
        score(MODEL, {"x": [1], "unused": [np.inf]}, "o.jsonl")
    assert not list(tmp_path.glob("o.*"))


@pytest.mark.parametrize("digits", [20, 76])
def test_a_wide_decimal_is_a_number(digits):
    table = pa.table({"x": pa.array(map(Decimal, X), pa.decimal256(digits, 3))})
    assert Scorer(MODEL).predict(table).tolist() == [0, 0, 1, 1]


def test_parquet_annotations_without_an_arrow_schema():
    table = pa.table({"x": X, "id": KEPT["uuid"][0], "doc": KEPT["json"][0]})
    pq.write_table(table, "in.parquet", store_schema=False)
    score(MODEL, "in.parquet", "o.parquet")
    assert pq.ParquetFile("o.parquet").schema.column(1).logical_type.type == "UUID"
    assert pq.read_table("o.parquet").to_pylist()[0].items() >= {"id": ID, "doc": '{"a": 1}'}.items()


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
from kferry.pipeline.cli import main
print([main(each.split()) for each in sys.argv[1:]])
"""


def test_without_pyarrow():
    export(MODEL, "m.pfa")
    for kind in ("india", "uuid", "decimal256"):
        pq.write_table(pa.table({"x": X, kind: KEPT[kind][0]}), f"{kind}.parquet")
    jobs = [
        "india.parquet -o a.parquet",
        "uuid.parquet -o b.csv",
        "uuid.parquet -o c.arrow",
        "decimal256.parquet -o d.csv",
    ]
    commands = [*(f"score m.pfa {job}" for job in jobs), "train decimal256.parquet --columns x -k 2 -o m --no-report"]
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYARROW, *commands], capture_output=True, text=True)
    assert done.stdout.endswith("[0, 0, 2, 2, 0]\n"), done.stderr
    errors = [line for line in done.stderr.splitlines() if line.endswith("pip install pyarrow")]
    assert [line.split("'")[1] for line in errors] == ["uuid", "decimal256"]


def write_int96(**columns):
    table = pa.table({"x": X, **columns})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    return table


def test_int96_times_keep_their_year_and_their_nanoseconds():
    times = [dt.datetime(9999, 12, 31, 1, 2, 3, 456789), dt.datetime(1, 1, 1), None, dt.datetime(2020, 1, 1)]
    table = write_int96(
        until=times,
        inner=[{"at": [each], "n": 1} for each in times],
        keyed=pa.array([[("a", times[3])]] * 4, pa.map_(pa.string(), pa.timestamp("us"))),
        fine=column(1_600_000_000_123_456_789, pa.timestamp("ns")),
    )
    score(MODEL, "in.parquet", "o.parquet")
    back = pq.read_table("o.parquet")
    assert back.select(table.column_names).to_pylist() == table.to_pylist()
    assert back["until"].type == pa.timestamp("us")


@pytest.mark.parametrize(
    "unused",
    [
        pa.array([0, 0, 0, 1], pa.timestamp("ns")),
        column([("a", dt.datetime(9999, 1, 1))], pa.map_(pa.string(), pa.timestamp("us"))),
    ],
)
def test_int96_times_that_would_change_are_named(monkeypatch, unused):
    monkeypatch.setattr(typed, "_PROBED_ROWS", 2)
    write_int96(unused=unused)
    with pytest.raises(DataError, match="'unused' has INT96 times"):
        score(MODEL, "in.parquet", "o.parquet")


def folder_of(tmp_path, *columns):
    (tmp_path / "in").mkdir()
    for number, each in enumerate(columns):
        pq.write_table(pa.table({"x": [X[-number]], "unused": each}), f"in/{number}.parquet")
    return "in"


@pytest.mark.parametrize(
    "columns",
    [
        (pa.array([1600000000123456], pa.timestamp("us")), pa.array([0], pa.timestamp("ms"))),
        (pa.array([[0]], pa.list_(pa.duration("ms"))), pa.array([[1]], pa.list_(pa.duration("us")))),
        (pa.array([1], pa.timestamp("us", "UTC")), pa.array([0], pa.timestamp("ms", "Asia/Tokyo"))),
        (pa.array([2**53]), pa.array([0.5])),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64())),
        (pa.array([None]), pa.array([2**53 + 1])),
    ],
)
def test_a_folder_takes_the_type_that_holds_every_value(tmp_path, columns):
    score(MODEL, folder_of(tmp_path, *columns), "o.parquet")
    assert pq.read_table("o.parquet")["unused"].to_pylist() == [each[0].as_py() for each in columns]


@pytest.mark.parametrize(
    "columns",
    [
        (pa.array([2**53 + 1]), pa.array([0.5])),
        (pa.array([dt.datetime(9999, 1, 1)]), pa.array([1], pa.timestamp("ns"))),
        (pa.array([Decimal("0.12345678901234567890123")]), pa.array([0.5])),
        (pa.array([{"a": 1}]), pa.array([[1]])),
    ],
)
def test_a_folder_whose_types_do_not_mix_stops_only_scoring(tmp_path, columns):
    with pytest.raises(DataError, match=r"0\.parquet: column 'unused'"):
        score(MODEL, folder_of(tmp_path, *columns), "o.parquet")
    assert train("in", k=2, columns="x").model.k == 2


def test_a_pandas_table_keeps_its_values():
    table = pd.DataFrame(
        {
            "x": X,
            "india": pd.to_datetime(["2020-01-01T00:00+05:30"] * 4),
            "paris": pd.date_range("2020", periods=4, tz="Europe/Paris"),
            "fine": np.arange(4).astype("datetime64[ns]"),
            "price": [Decimal("12345678901234567890.10"), Decimal(1), None, Decimal("1E+3")],
            "raw": [b"\xff"] * 4,
            "day": [dt.date(2020, 1, 1)] * 4,
        }
    )
    score(MODEL, table, "o.parquet")
    back, given = pq.read_table("o.parquet"), pa.table(table)
    assert back.select(given.column_names).to_pylist() == given.to_pylist()
    assert [back[name].type.tz for name in ("india", "paris")] == ["+05:30", "Europe/Paris"]
    score(MODEL, {"x": [1, 2], "unused": [2**53 + 1, 0.5]}, "o.csv")
    assert texts("o.csv") == [str(2**53 + 1), "0.5"]


@pytest.mark.parametrize("form", ["parquet", "file"])
def test_a_damaged_schema_is_read_or_refused(tmp_path, form):
    path, random = tmp_path / saved(KEPT["uuid"][0], form), Random(0)
    whole = path.read_bytes()
    quirks = typed.parquet_quirks if form == "parquet" else typed.arrow_quirks
    refused = 0
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(8):
            data[-random.randrange(1, 700)] = random.randrange(256)
        path.write_bytes(data)
        try:
            with path.open("rb") as file:
                quirks(file)
        except typed.DAMAGE:
            refused += 1
    assert refused
    path.write_bytes(whole[:-3])
    with pytest.raises(DataError, match="cut off or damaged"):
        read(path)


def test_excel_gets_number_cells_for_whole_columns_of_plain_numbers(file, tmp_path, small_batches):
    rows = "-7,1.50,12345,1,1,0.30000000000000004\n" * 40 + "NA,2e-05,00123,1234567890123456,1E5,1\n"
    found = cells(copy(file("count,price,zip,card,part,sum\n" + rows), tmp_path / "o.xlsx"))
    assert found[1] == [-7, 1.5, "12345", "1", "1", 0.1 + 0.2, "ok"]
    assert found[-1] == ["NA", 2e-5, "00123", "1234567890123456", "1E5", 1, "ok"]
    german = file("x;price;doubt\n1,5;2,25;1.234\n", "german.csv")
    assert cells(copy(german, tmp_path / "g.xlsx", numbers=["x"]))[1] == [1.5, 2.25, "1.234", "ok"]
    assert cells(copy(pl.DataFrame({"text": ["12"]}), tmp_path / "t.xlsx"))[1] == ["12", "ok"]


def test_a_workbook_keeps_its_number_cells_and_its_text_cells(tmp_path):
    with Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["x", "gappy", "code"], [1, 2.5, "12"], [2, "NA", "13"]]):
            sheet.write_row(number, 0, row)
    assert cells(copy("in.xlsx", tmp_path / "o.xlsx"))[1:] == [[1, 2.5, "12", "ok"], [2, "NA", "13", "ok"]]


def test_structs_of_a_folder_are_joined_by_name(tmp_path):
    score(MODEL, folder_of(tmp_path, pa.array([{"a": 1, "b": 2}]), pa.array([{"b": 3, "c": 4}])), "o.parquet")
    assert pq.read_table("o.parquet")["unused"].to_pylist() == [
        {"a": 1, "b": 2, "c": None},
        {"a": None, "b": 3, "c": 4},
    ]


def test_excel_gets_times_and_durations(tmp_path):
    hours = dt.timedelta(hours=36)
    table = pl.DataFrame({"start": [dt.time(8, 30)], "hours": hours, "owed": -hours, "fine": dt.time(0, 0, 0, 1)})
    assert cells(copy(table, tmp_path / "o.xlsx"))[1] == [8.5 / 24, 1.5, "-P1DT12H", "00:00:00.000001", "ok"]
    with zipfile.ZipFile("o.xlsx") as book:
        sheet, styles = (etree.fromstring(book.read(f"xl/{name}.xml")) for name in ("worksheets/sheet1", "styles"))
    codes = {each.get("numFmtId"): each.get("formatCode") for each in styles.iter("{*}numFmt")}
    shown = [codes.get(each.get("numFmtId")) for each in styles.find("{*}cellXfs")]
    assert [shown[int(cell.get("s"))] for cell in sheet.findall(".//{*}row")[1][:2]] == ["hh:mm:ss", "[h]:mm:ss"]


@pytest.mark.parametrize(("data", "out"), [("in.csv", "o.csv"), ("in.csv", "o.tsv"), ("in.parquet", "o.csv")])
def test_added_text_is_never_a_formula(tmp_path, data, out):
    names = ['=HYPERLINK("a,b")', "+1+1", " @SUM(1)", "-2+3", "\t=1", "-1.5", "a=b"]
    model = replace(plain_model(["=x"], np.arange(7)[:, None]), names=names, ids=["-1", "=2", *"abcde"])
    table = pl.DataFrame({"=x": range(7), "own": "=1+1"})
    table.write_csv(data) if data == "in.csv" else table.write_parquet(data)
    score(model, data, out, prefix="@", explain=True)
    with Path(out).open(newline="") as file:
        found = list(csv.DictReader(file, delimiter="," if out == "o.csv" else "\t"))
    assert list(found[0])[:3] == ["=x", "own", "'@cluster"]
    assert [row["'@cluster_name"] for row in found] == [*("'" + name for name in names[:5]), "-1.5", "a=b"]
    assert [row["'@cluster"] for row in found[:2]] == ["-1", "'=2"]
    assert (found[0]["'@deciding_column"], found[0]["own"]) == ("'=x", "=1+1")
    score(model, data, "o.jsonl")
    assert json.loads((tmp_path / "o.jsonl").read_text().splitlines()[0])["cluster_name"] == names[0]
