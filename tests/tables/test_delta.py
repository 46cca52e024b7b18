import datetime as dt
import json
import shutil
import struct
import uuid
import zlib
from contextlib import contextmanager
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from kferry.model import DataError, OutputError, UsageError
from kferry.tables import TableOptions, delta, open_table, open_writer
from kferry.tables.delta_writer import delta_writer

ROWS = pl.DataFrame({"x": range(6), "group": list("aabbcc")})


def rows_of(table):
    return pl.concat(batch.whole() for batch in table.batches())


def read(path):
    return rows_of(open_table(path))


def write(frame, path, writer=open_writer, **options):
    table = open_table(frame)
    with writer(path, table, **options) as opened:
        for batch in table.batches():
            opened.prepare(batch, pl.DataFrame())()


def stored(path, version=None):
    return DeltaTable(path, version).to_pyarrow_dataset().to_table()


def commit(path, version, *actions):
    (path / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(path, kind):
    lines = (path / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def protocol(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


@pytest.fixture
def path(tmp_path):
    write_deltalake(tmp_path / "t", ROWS)
    return tmp_path / "t"


def test_the_log_decides_the_rows(tmp_path):
    write_deltalake(tmp_path, ROWS, partition_by="group")
    DeltaTable(tmp_path).delete("x = 1")
    DeltaTable(tmp_path).update({"x": "20"}, predicate="x = 2")
    write_deltalake(tmp_path, pa.table({"x": [7], "group": ["a/ b"], "new": [0.5]}), mode="append", schema_mode="merge")
    found = read(tmp_path).sort("x")
    assert found.columns == ["x", "group", "new"]
    assert found.rows() == [
        *[(0, "a", None), (3, "b", None), (4, "c", None), (5, "c", None), (7, "a/ b", 0.5), (20, "b", None)]
    ]


def test_every_pass_reads_one_version_in_one_order(tmp_path, monkeypatch):
    monkeypatch.setattr(delta, "_BATCH_ROWS", 500)
    write_deltalake(tmp_path, pa.table({"x": range(9000), "p": [row % 30 for row in range(9000)]}), partition_by="p")
    table = open_table(tmp_path)
    first = list(table.batches(["x"], whole=False))
    DeltaTable(tmp_path).create_checkpoint()
    write_deltalake(tmp_path, pa.table({"x": [-1], "p": [0]}), mode="overwrite")
    assert len(first) > 10
    assert first[1].locate(0) == f"{tmp_path}, row {len(first[0].frame) + 1}"
    assert rows_of(table)["x"].to_list() == [x for batch in first for x in batch.frame["x"]]
    assert sorted(rows_of(table)["x"]) == list(range(9000))

    DeltaTable(tmp_path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(DataError, match=r"^Cannot read the Delta table [^\n]* not found[^\n]*$"):
        rows_of(table)


def test_a_deletion_vector_hides_its_rows(path):
    """The vector is written by hand, from Delta's PROTOCOL.md and the RoaringBitmap format."""
    gone = [1, 4]
    bitmap = struct.pack(f"<IQIIIHHI{len(gone)}H", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16, *gone)
    name = path / f"deletion_vector_{uuid.UUID(int=0)}.bin"
    name.write_bytes(b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 2}
    add = first_action(path, "add")
    remove = {"remove": {"path": add["path"], "dataChange": True}}
    commit(path, 1, protocol("deletionVectors"), remove, {"add": add | {"deletionVector": vector}})
    assert read(path)["x"].to_list() == [0, 2, 3, 5]


def test_mapped_columns_have_their_latest_names(tmp_path):
    write_deltalake(tmp_path, ROWS, configuration={"delta.columnMapping.mode": "name"})
    metadata = first_action(tmp_path, "metaData")
    commit(tmp_path, 1, {"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"x"', '"y z"')}})
    assert read(tmp_path).equals(ROWS.rename({"x": "y z"}))


def test_what_cannot_be_read_is_named(path, tmp_path):
    with pytest.raises(UsageError, match="is a Delta table"):
        open_table(path, TableOptions(header=2))
    commit(path, 1, protocol("fromTheFuture"))
    with pytest.raises(DataError, match="fromTheFuture"):
        read(path)
    shutil.rmtree(path / "_delta_log")
    with pytest.raises(DataError, match="has no _delta_log"):
        read(path.rename(tmp_path / "t.delta"))
    with pytest.raises(DataError, match="does not exist"):
        read(tmp_path / "absent.delta")
    with pytest.raises(UsageError, match="a name in it has"):
        write(ROWS, tmp_path / "t[1].delta")


@pytest.mark.parametrize("name", ["a b#c?d%20é.delta", "new/folders/t.DELTA"])
@pytest.mark.parametrize("rows", [0, 6])
def test_a_new_table_is_one_commit(tmp_path, name, rows):
    write(ROWS[:rows], tmp_path / name)
    assert DeltaTable(tmp_path / name).version() == 0
    assert read(tmp_path / name).equals(ROWS[:rows])
    assert len(list(tmp_path.iterdir())) == 1


def test_values_pass_through(tmp_path):
    noon = dt.datetime(2024, 1, 2, 12, 0, 0, 5)
    columns = {
        "^a.*$": pa.array([255, None], pa.uint8()),
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "money": pa.array([Decimal("1.10"), None]),
        "local": pa.array([noon, None], pa.timestamp("ns")),
        "instant": pa.array([noon, None], pa.timestamp("us", "Asia/Tokyo")),
        "day": [noon.date(), None],
        "coded": pa.array(["a", ""]).dictionary_encode(),
        "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        "nested": [{"a": [1], "b": b"\0"}, None],
        "nothing": [None, None],
    }
    write(pa.table(columns), tmp_path / "t.delta")
    write(tmp_path / "t.delta", tmp_path / "copy.delta")
    write(pa.table(columns), tmp_path / "copy.delta", delta_writer, append=True)
    assert stored(tmp_path / "copy.delta").to_pylist() == pa.table(columns).to_pylist() * 2


@pytest.mark.parametrize("values", [pa.array([1], pa.timestamp("ns")), pa.array([dt.time(1)]), [dt.timedelta(1)]])
def test_a_value_that_delta_would_change_is_refused(tmp_path, values):
    with pytest.raises(OutputError, match=r"column 'odd' .* no Delta type"):
        write(pa.table({"odd": values}), tmp_path / "t.delta")
    assert list(tmp_path.iterdir()) == []


def test_overwriting_makes_a_version_and_keeps_the_old(path):
    with pytest.raises(OutputError, match="already exists"):
        write(ROWS, path)
    write(pl.DataFrame({"other": [1.5]}), path, overwrite=True)
    assert (DeltaTable(path).version(), stored(path).to_pydict()) == (1, {"other": [1.5]})
    assert stored(path, 0).num_rows == 6


def test_a_partitioned_table_stays_so(tmp_path):
    write_deltalake(tmp_path, ROWS, partition_by="group")
    for problem, frame in {"is absent": ROWS.drop("group"), "empty text": ROWS.with_columns(group=pl.lit(""))}.items():
        with pytest.raises(OutputError, match=f"partitioned by column 'group', which .*{problem}"):
            write(frame, tmp_path, overwrite=True)
    write(ROWS[:2], tmp_path, overwrite=True)
    assert (DeltaTable(tmp_path).partitions(), stored(tmp_path).num_rows) == ([{"group": "a"}], 2)


@pytest.mark.parametrize("value", ["__HIVE_DEFAULT_PARTITION__", b"a", b"\xff", [1]])
def test_a_partition_value_that_would_change_is_refused(tmp_path, value):
    write_deltalake(tmp_path, ROWS, partition_by="group")
    with pytest.raises(OutputError, match="partitioned by column 'group', which has"):
        write(pl.DataFrame({"x": [1], "group": [value]}), tmp_path, overwrite=True)
    assert DeltaTable(tmp_path).version() == 0


def test_appending_checks_the_columns(path):
    wrong = {
        "it has no column 'more'": ROWS.with_columns(more=1),
        "rows have no column 'group'": ROWS.drop("group"),
        "'x' is Int64 there, and Float64": ROWS.cast({"x": pl.Float64}),
        "'x' is Int64 there, and String": ROWS.cast({"x": pl.String}),
    }
    for problem, frame in wrong.items():
        with pytest.raises(OutputError, match=problem):
            write(frame, path, delta_writer, append=True)
    write(ROWS.select("group", pl.col("x").cast(pl.Int8)), path, delta_writer, append=True)
    assert DeltaTable(path).version() == 1
    assert read(path).equals(pl.concat([ROWS, ROWS]))


def test_an_input_and_other_files_are_safe(path, tmp_path):
    (tmp_path / "link.delta").symlink_to(path)
    for out in (path, tmp_path / "link.delta", path / "in.delta", path / "scored.parquet"):
        with pytest.raises(OutputError, match=r"is an input|part of the input"):
            write(path, out, overwrite=True)
    (tmp_path / "mine.delta").mkdir(), (tmp_path / "mine.delta" / "notes").touch()
    with pytest.raises(OutputError, match="holds other files"):
        write(ROWS, tmp_path / "mine.delta", overwrite=True)


def test_a_stop_at_the_last_moment_commits_nothing(path):
    @contextmanager
    def interrupted():
        raise KeyboardInterrupt
        yield

    for out in (path, path.with_suffix(".delta")):
        with pytest.raises(KeyboardInterrupt):
            write(ROWS[:1], out, overwrite=True, alongside=interrupted)
    assert (DeltaTable(path).version(), list(path.parent.iterdir())) == (0, [path])
