"""Inputs other than delimited text, written by other libraries."""

import datetime as dt
import gzip
import io
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from kferry.model import DataError, KferryWarning, UsageError
from kferry.tables import open_table
from tests.tables.helpers import copy, numbers, places, read

ID = 1234567890123456789
TABLE = pa.table({"id": [ID + row for row in range(20)], "^x$": [row / 3 for row in range(20)]})


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 1, row)
        return tmp_path / "t.xlsx"

    return write


def test_parquet_and_arrow(tmp_path, small_batches, monkeypatch):
    pq.write_table(TABLE, tmp_path / "a [1].PARQUET", row_group_size=5)
    for name, opener in [("file.arrow", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)]:
        with opener(tmp_path / name, TABLE.schema) as writer:
            writer.write_table(TABLE, max_chunksize=6)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "a [1].PARQUET").read_bytes())))
    for path in ["-", *tmp_path.iterdir()]:
        assert read(path).to_dict(as_series=False) == TABLE.to_pydict()
    assert places(open_table(tmp_path / "file.arrow")) == [f"row {row}" for row in range(1, 21)]


def test_damaged_and_absent_files(tmp_path, file):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    for name in ("cut.parquet", "cut.arrow", "cut.xlsx"):
        content = (tmp_path / "t.parquet").read_bytes()[:-20] if "parquet" in name else b"a,b\n1,2\n"
        with pytest.raises(DataError, match=f"{name} cannot be read as"):
            read(file(content, name))
    with pytest.raises(DataError, match="Unpack it first"):
        read(file(b"BZh9", "t.csv.bz2"))
    with pytest.raises(DataError, match="No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="No file matches"):
        read(tmp_path / "*.csv")


def test_hive_folders(tmp_path, file):
    for folder, x in [("year=9/zip=00123", [1]), ("year=10/zip=a%2Fb", [2.5]), ("_temporary", [7])]:
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": x}), tmp_path / folder / "part.parquet")
    file("", "_SUCCESS")
    assert read(tmp_path).rows() == [(1.0, 9, "00123"), (2.5, 10, "a/b")]
    assert read(tmp_path / "year=*" / "**" / "*.parquet").rows() == [(1.0, 9, "00123"), (2.5, 10, "a/b")]


@pytest.mark.parametrize(
    ("extension", "content", "empty"),
    [("json", b'{"x": 7}\n', b""), ("csv.gz", gzip.compress(b"x\n7\n"), gzip.compress(b""))],
    ids=["json", "gzip"],
)
def test_a_folder_as_spark_writes_it(tmp_path, file, extension, content, empty):
    file(empty, f"part-0.{extension}"), file(content, f"part-1.{extension}")
    file("", "_SUCCESS"), file("crc", f".part-1.{extension}.crc"), file("", "more.csv.bz2")
    with pytest.warns(KferryWarning, match="skipped 'more.csv.bz2', with"):
        assert numbers(tmp_path, "x") == [7]


def test_parts_must_have_the_same_columns_in_any_order(tmp_path, file):
    file("a,b\n1,2\n", "1.csv"), file("b;a\n4;3\n", "2.csv")
    assert read(tmp_path).rows() == [("1", "2"), ("3", "4")]
    file("a,c\n5,6\n", "3.csv")
    with pytest.raises(DataError, match="only one has the column 'b'"):
        read(tmp_path)
    file("", "4.parquet")
    with pytest.raises(DataError, match="mixes formats"):
        read(tmp_path)


def test_json_lines_with_late_keys_and_decimals(file, small_batches):
    text = f'{{"id": {ID}, "x": 1}}\r\n' * 150 + '\n{"x": 0.1, "late": "a"}\n{"x": NaN}'
    table = open_table(file(gzip.compress(text.encode()), "t.jsonl.gz"))
    rows = pl.concat(batch.frame for batch in table.batches()).rows()
    assert rows == [(ID, 1.0, None)] * 150 + [(None, 0.1, "a"), (None, None, None)]
    assert (places(table)[-2], table.blank_rows) == ("line 152", 1)


def test_json_lines_are_known_by_content_after_a_byte_order_mark(file):
    assert read(file('\ufeff{"x": 1, "y": 2}\n', "export")).rows() == [(1, 2)]


def test_json_values_of_mixed_kinds(file, small_batches):
    text = '{"x": 1, "y": true}\n' * 50 + '{"x": "NA", "y": 2}\n{"x": 0.1, "y": [1]}\n'
    frame = read(file(text, "t.jsonl"))
    assert frame["x"].to_list() == ["1"] * 50 + ["NA", "0.1"]
    assert frame["y"].to_list() == ["true"] * 50 + ["2", "[1]"]


@pytest.mark.parametrize("bad", ['{"x": ', "[1]", "3", '{"x": 1}{"x": 2}'])
def test_a_bad_json_line_is_named(file, bad):
    with pytest.raises(DataError, match="line 3 is not"):
        read(file('{"x": 1}\n\n' + bad, "t.jsonl"))


def test_excel_cells_keep_their_type_and_every_digit(workbook):
    day = dt.date(2024, 2, 29)
    path = workbook(
        Data=[
            ["Report"],
            [],
            ["id", "zip", "x", "mixed", "count", "day", "ok", "code"],
            [str(ID), "00123", 0.1234567890123456, 1e-12, 3, day, True, "NA"],
            [],
            [str(ID + 1), "7", 2, "n/a", 4, day, False, "null"],
        ],
        Empty=[],
    )
    with pytest.warns(KferryWarning, match="row 3 is the header"):
        table = open_table(path)
    assert next(table.batches()).frame.rows() == [
        (str(ID), "00123", 0.1234567890123456, "1e-12", 3, day, True, "NA"),
        (None,) * 8,
        (str(ID + 1), "7", 2.0, "n/a", 4, day, False, "null"),
    ]
    assert (places(table), table.blank_rows) == (["row 4", "row 5", "row 6"], 0)


def test_excel_sheets(workbook, file):
    path = workbook(North=[["x"], [1]], South=[["x"], [2]], Bare=[["x", "y"]])
    assert numbers(path, "x", sheet="south") == numbers(path, "x", sheet="2") == [2]
    assert read(path, sheet="Bare").shape == (0, 2)
    for sheet in (None, "West"):
        with pytest.raises(DataError, match="'North', 'South'"):
            read(path, sheet=sheet)
    with pytest.raises(UsageError, match=r"^sheet is for Excel"):
        read(file("x\n1\n"), sheet="North")


@pytest.mark.parametrize("expected", [(), ["X"]])
def test_a_sheet_of_notes_is_passed_over(workbook, expected):
    with pytest.warns(KferryWarning, match="read 'Data'"):
        assert read(workbook(Notes=[["Read me"]], Data=[["x", "y"], [1, 2]]), expected).rows() == [(1, 2)]


def test_excel_numbers_beside_text_with_decimal_commas(workbook):
    assert numbers(workbook(Data=[["x"], [1.234], ["2,5"], [0.5], [7.125]]), "x") == [1.234, 2.5, 0.5, 7.125]


def test_excel_error_cells_are_text_unless_they_mean_a_gap(tmp_path, small_batches):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 0.1234567890123456])
        for row, error in enumerate(["#DIV/0!", "#N/A", "#REF!"], 2):
            sheet.write_formula(row, 0, '=IF(1<2,1/0,"e")', None, error)
    assert read(tmp_path / "t.xlsx")["x"].to_list() == ["0.1234567890123456", "#DIV/0!", None, "#REF!"]


def test_excel_totals_row(workbook):
    with pytest.raises(DataError, match=r"row 4: this is a totals row \('a Total'"):
        read(workbook(Data=[["name", "x"], ["a", 1], ["a", 2], ["a Total", 3], *[["b", 1]] * 4]))
    with pytest.raises(DataError, match="sheet 'Data', row 4: this is a totals row"):
        read(workbook(Data=[["name", "x"], ["a", 1], ["b", 2], ["Total", 3]]))


@pytest.mark.parametrize("convert", [pl.from_arrow, pa.table, lambda table: pd.DataFrame(table.to_pydict())])
def test_frames_are_sliced(small_batches, convert):
    table = open_table(convert(TABLE))
    assert [batch.frame.height for batch in table.batches()] == [7, 7, 6]
    assert read(convert(TABLE)).to_dict(as_series=False) == TABLE.to_pydict()


def test_excel_headers(workbook):
    path = workbook(Data=[[], [20, "rye"], [23, "oat"], [], [26, "rye"], [" "]])
    with pytest.raises(DataError, match=r'row 2 looks like data.*header="none"'):
        read(path)
    assert numbers(path, "column_1", header="none")[:2] == [20, 23]
    assert read(path, header="none")["column_2"].to_list() == ["rye", "oat", None, "rye"]
    assert read(path, header=3).columns == ["23", "oat"]
    for row in (1, 99):
        with pytest.raises(DataError, match=f"row {row} holds no column names"):
            read(path, header=row)


@pytest.mark.parametrize("date_1904", [False, True])
def test_excel_times_of_day_gain_no_date(tmp_path, date_1904):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "hh:mm", "date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["start", "noted", "mixed"])
        sheet.write_row(1, 0, [dt.time(8, 30)] * 3)
        sheet.write_row(2, 0, [dt.time(0), "late", dt.datetime(2024, 2, 29, 9, 15)])
    assert read(tmp_path / "t.xlsx").rows() == [
        (dt.time(8, 30), "08:30:00", "08:30:00"),
        (dt.time(0), "late", "2024-02-29 09:15:00"),
    ]


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_a_folder_with_a_log_is_not_plain_files(tmp_path, file, log, kind):
    pq.write_table(TABLE, file("", "lake/t/data/year=1/part-0.parquet"))
    pq.write_table(TABLE, file("", "lake/plain/part-0.parquet"))
    file("{}", f"lake/t/{log}"), file("{}", "lake/plain/metadata/notes.md")
    (tmp_path / "link").symlink_to(tmp_path / "lake/t/data")
    for name in ("lake", "lake/t", "lake/t/data/year=1", "lake/t/**/*.parquet", "lake/*/data/*/*", "link"):
        is_opened = (kind, name) == ("Delta", "lake/t")  # Through its log, which here is damaged.
        problem = "Cannot read the Delta table" if is_opened else f"lake/t is an? {kind} table"
        with pytest.raises(DataError, match=problem):
            read(tmp_path / name)
    assert read(tmp_path / "lake/*/*.parquet").height == 20


def test_hidden_tables_are_named(tmp_path, file):
    for name in ("a.csv", "_late.csv", ".old.csv", "_more/b.csv", "_SUCCESS", ".a.csv.crc"):
        file("x\n1\n", name)
    with pytest.warns(KferryWarning, match="skipped '.old.csv', '_late.csv'.* '_more/b.csv', since"):
        assert read(tmp_path).height == 1


@pytest.mark.parametrize("change", ["cut", "replaced", "removed"])
@pytest.mark.parametrize("within", [True, False], ids=["within a pass", "between passes"])
@pytest.mark.parametrize("extension", ["csv", "csv.gz", "jsonl", "parquet", "arrow", "xlsx"])
def test_an_input_that_changes_is_an_error(tmp_path, small_batches, extension, within, change):
    path = copy(pl.DataFrame({"x": range(500)}), tmp_path / f"t.{extension}")
    table = open_table(path)
    batches = table.batches()
    next(batches) if within else list(batches)
    if change == "cut":
        os.truncate(path, path.stat().st_size // 2)
    elif change == "replaced":
        Path(shutil.copy2(path, tmp_path / "new")).replace(path)
    else:
        path.unlink()
    with pytest.raises(DataError, match="was changed, replaced or removed while"):
        list(batches if within else table.batches())
