"""Expected counts come from tables made by hand, or from a join written with dictionaries."""

import datetime as dt
import json
import random
import subprocess
import sys
import warnings
from collections import Counter
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import kferry
from kferry.model import DataError, KferryWarning, OutputError, UsageError
from kferry.pipeline.cli import main
from kferry.pipeline.comparing import keys, scored
from tests.conftest import PENGUINS

OLD = pl.DataFrame({"id": [1, 2, 3, 4, 5], "cluster": [0, 0, 1, 1, 1], "cluster_name": ["low"] * 2 + ["high"] * 3})
NEW = pl.DataFrame({"id": [7, 4, 3, 2, 1, 6], "cluster": [1, 0, 1, 1, 0, 1]}).with_columns(
    cluster_name=pl.col("cluster").replace_strict({0: "low", 1: "top"})
)
FIGURES = (4, 2, 1, 2, {0: {0: 1, 1: 1}, 1: {0: 1, 1: 1}})
MOVERS = [(2, 0, "low", 1, "top"), (4, 1, "high", 0, "low")]
FORMATS = {"csv": "csv", "parquet": "parquet", "jsonl": "ndjson", "arrow": "ipc", "xlsx": "excel"}

pytestmark = pytest.mark.filterwarnings("error::kferry.model.KferryWarning")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(frame, name):
    getattr(frame, f"write_{FORMATS[name.rpartition('.')[2]]}")(name)
    return name


def figures(result):
    return result.rows, result.moved, result.only_old, result.only_new, result.table


def table(ids, clusters=None, **more):
    return pl.DataFrame({"id": ids, "cluster": clusters or [0] * len(ids), **more})


def run(capsys, *arguments, status=0):
    assert main(["compare", *arguments]) == status
    return capsys.readouterr()


@pytest.mark.parametrize("new", FORMATS)
@pytest.mark.parametrize("old", FORMATS)
def test_any_two_formats(old, new):
    result = kferry.compare(saved(OLD, f"old.{old}"), saved(NEW, f"new.{new}"), key="id")
    assert figures(result) == FIGURES
    assert (result.left, result.joined) == ({1: 1}, {1: 2})
    assert (result.old_names, result.new_names) == ({0: "low", 1: "high"}, {0: "low", 1: "top"})


def test_semicolons_and_decimal_commas():
    OLD.with_columns(distance=pl.col("id") / 7).write_csv("old.csv", separator=";", decimal_comma=True)
    assert figures(kferry.compare("old.csv", NEW, key="id")) == FIGURES


def test_tables_in_memory():
    assert figures(kferry.compare(OLD.to_pandas(), NEW.to_arrow(), key="id")) == FIGURES


@pytest.mark.parametrize("hash_values", [None, 1, 7])
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_a_plain_join_over_batches_however_hashes_collide(seed, hash_values, monkeypatch):
    monkeypatch.setattr("kferry.tables.typed._BATCH_ROWS", 16)
    if hash_values:
        monkeypatch.setattr(scored, "_SUSPECTS_A_PASS", 20)
        for module in (keys, scored):
            monkeypatch.setattr(module, "hashed", lambda texts: ~(texts.hash_rows().to_numpy() % hash_values << 40))
    draw = random.Random(seed)
    # Joined into one text, some of these keys would be alike.
    everyone = [(shop, number) for shop in ("a", "a1", "a,1") for number in range(15)]
    old, new = ({key: draw.choice([0, 1, 2, 10, None]) for key in draw.sample(everyone, 35)} for _ in range(2))
    frames = [
        pl.DataFrame([(*key, id) for key, id in each.items()], ["shop", "n", "cluster"], orient="row")
        for each in (old, new)
    ]
    result = kferry.compare(*frames, key=["shop", "n"], out="movers.parquet")

    both = [key for key in old if key in new]
    placed = [key for key in both if None not in (old[key], new[key])]
    movers = [(*key, old[key], new[key]) for key in placed if old[key] != new[key]]
    assert figures(result)[:4] == (len(both), len(movers), 35 - len(both), 35 - len(both))
    assert result.no_cluster == len(both) - len(placed)
    cells = {(before, after): rows for before, row in result.table.items() for after, rows in row.items()}
    assert cells == Counter((old[key], new[key]) for key in placed)
    assert pl.read_parquet("movers.parquet").rows() == movers
    with pytest.raises(DataError, match=r"the new table, row 35: .* repeated from the new table, row 33\."):
        kferry.compare(frames[0], pl.concat([frames[1], frames[1][33]]), key="shop,n")


def test_text_keys_are_exact():
    old, new = table(["007", "7", "a", "7.0", "8 "]), table(["7", "A", "8"])
    assert figures(kferry.compare(saved(old, "old.csv"), saved(new, "new.csv"), key="id"))[:4] == (1, 0, 4, 2)
    assert figures(kferry.compare("old.csv", table([7], [1]), key="id"))[:4] == (1, 1, 4, 0)


@pytest.mark.parametrize(
    "ids",
    [
        [2**63 - 1, 2**63 - 2, -5],
        [7.0, 70.0, 0.5, 1e15],
        [Decimal("7.00"), Decimal("700.00"), Decimal("12345678901234567890.10")],
        [dt.date(2024, 1, 31)],
        [dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 10, 0, 10), dt.datetime(2024, 1, 31, 10, 0, 10, 500)],
        [dt.datetime(2024, 1, 31, tzinfo=dt.UTC), dt.datetime(2024, 1, 31, 0, 0, 1, 20_000, tzinfo=dt.UTC)],
        pl.Series(["b", "a"], dtype=pl.Categorical),
    ],
    ids=lambda ids: str(ids[0]),
)
def test_a_typed_key_is_the_same_key_in_csv(ids):
    result = kferry.compare(saved(table(ids), "old.parquet"), saved(table(ids), "new.csv"), key="id")
    assert figures(result)[:4] == (len(ids), 0, 0, 0)


def test_floats_from_pandas_meet_whole_numbers():
    old = saved(table([1, 2, 3], [0.0, 1.0, None]), "old.csv")
    result = kferry.compare(old, table([1.0, 2.0, 3.0], [0, 1, 1]), key="id")
    assert (*figures(result), result.no_cluster) == (3, 0, 0, 0, {0: {0: 1}, 1: {1: 1}}, 1)


@pytest.mark.parametrize("gap", ["", '""', " ", "NA"])
def test_a_gap_in_the_key_names_its_line(gap, tmp_path):
    (tmp_path / "new.csv").write_text(f"id,cluster\n1,0\n\n{gap},1\n")
    with pytest.raises(DataError, match=r"^new\.csv, line 4: the key 'id' is missing"):
        kferry.compare(OLD, "new.csv", key="id")


def test_nan_is_a_gap_and_na_can_be_a_key(capsys):
    with pytest.raises(DataError, match="the old table, row 1: the key 'id' is missing"):
        kferry.compare(table([1.0, np.nan]), NEW, key="id")
    name = saved(table(["ZA", "NA"]), "countries.csv")
    assert "pass --missing ''" in run(capsys, name, name, "--key", "id", status=2).err
    assert "Of 2 rows" in run(capsys, name, name, "--key", "id", "--missing", "").out


@pytest.mark.parametrize("key", [1, 99])
@pytest.mark.parametrize("order", [1, -1])
def test_a_repeated_key_names_both_places_and_writes_nothing(key, order, tmp_path):
    tables = [saved(OLD, "sound.csv"), saved(table([2, key, 3, key, 2]), "twice.csv")][::order]
    with pytest.raises(DataError, match=rf"^twice\.csv, line 5: the key id = '{key}' .* from twice\.csv, line 3\."):
        kferry.compare(*tables, key="id", out="movers.csv")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["sound.csv", "twice.csv"]


def test_wrong_arguments(capsys):
    with pytest.raises(DataError, match=r"^new\.csv: there is no column 'id'"):
        kferry.compare(OLD, saved(NEW.rename({"id": "who"}), "new.csv"), key="id")
    with pytest.raises(DataError, match="the new table has no column 'cluster'"):
        kferry.compare(OLD, NEW.select("id"), key="id")
    with pytest.raises(UsageError, match="only one of the two"):
        kferry.compare("-", "-", key="id")
    assert "--key must name" in run(capsys, "new.csv", "new.csv", status=2).err


def test_no_common_keys_and_no_rows():
    with pytest.warns(KferryWarning, match="old table starts with id = '1', and the new table with id = '001'"):
        assert figures(kferry.compare(OLD, table(["001"]), key="id")) == (0, 0, 5, 1, {})
    empty = saved(OLD[:0], "empty.csv")
    assert figures(kferry.compare(empty, NEW, key="id", out="movers.parquet")) == (0, 0, 0, 6, {})
    assert figures(kferry.compare(OLD, empty, key="id")) == (0, 0, 5, 0, {})
    assert pl.read_parquet("movers.parquet").is_empty()


@pytest.fixture(scope="module")
def penguins():
    rows = pl.read_csv(PENGUINS, null_values="NA").drop_nulls().with_row_index("id")
    return rows, kferry.train(rows, 3, columns=["bill_length_mm", "body_mass_g"], names="a,b,c", no_report=True)


@pytest.mark.parametrize("prefix", ["", "seg_"])
@pytest.mark.parametrize("own", [[], ["cluster"], ["cluster_name"], ["cluster", "distance", "kferry_cluster"]], ids=str)
def test_finds_the_column_that_scoring_added(prefix, own, penguins):
    rows, model = penguins
    with warnings.catch_warnings(action="ignore"):
        kferry.score(model, rows, "old.parquet")
        kferry.score(model, rows.with_columns(**dict.fromkeys(own, 9)), "new.csv", prefix=prefix)
    if prefix and "distance" in own:
        with pytest.raises(DataError, match="may have its clusters in 'cluster', 'kferry_cluster', 'seg_cluster'"):
            kferry.compare("old.parquet", "new.csv", key="id")
        result = kferry.compare("old.parquet", "new.csv", key="id", cluster_column="cluster,seg_cluster")
    elif "cluster" in own:
        with pytest.warns(KferryWarning, match="which scoring added, and not from 'cluster'"):
            result = kferry.compare("old.parquet", "new.csv", key="id")
    else:
        result = kferry.compare("old.parquet", "new.csv", key="id")
    assert (result.rows, result.moved, result.new_names) == (len(rows), 0, {0: "a", 1: "b", 2: "c"})


def test_two_scorings_in_one_table_keep_their_own_names():
    both = table([1, 2], [0, 1], distance=1.0, kferry_cluster=[1, 1], kferry_distance=1.0, cluster_name="later")
    result = kferry.compare(both, both, key="id", cluster_column=["cluster", "kferry_cluster"])
    assert (result.moved, result.old_names, result.new_names) == (1, {}, {1: "later"})


def test_text_ids_and_doubtful_names(monkeypatch):
    assert kferry.compare(table([1, 2], ["a", "01"]), table([1, 2], [1, 1]), key="id").table == {
        "01": {"1": 1},
        "a": {"1": 1},
    }
    with pytest.warns(KferryWarning, match="calls cluster 0 both 'x' and 'y'"):
        kferry.compare(OLD, table([1, 2], cluster_name=["x", "y"]), key="id")
    guarded = saved(table([1], ["'-a"], cluster_name="'=b"), "guarded.csv")
    result = kferry.compare(guarded, table([1], ["-a"]), key="id")
    assert (result.moved, result.old_names) == (0, {"-a": "=b"})
    monkeypatch.setattr(scored, "MOST_CLUSTERS", 4)
    with pytest.raises(DataError, match="column 'id' has more than 4 different values"):
        kferry.compare(OLD, NEW, key="id", cluster_column="id")


@pytest.mark.parametrize("format", FORMATS)
def test_out_lists_the_movers(format):
    kferry.compare(OLD, NEW, key="id", out=f"movers.{format}")
    movers = getattr(pl, f"read_{FORMATS[format]}")(f"movers.{format}")
    assert movers.columns == ["id", "old_cluster", "old_cluster_name", "new_cluster", "new_cluster_name"]
    assert movers.rows() == MOVERS


def test_a_name_is_no_formula_in_a_spreadsheet():
    kferry.compare(table([1], cluster_name="=1+1"), table([1], ["@a"]), key="id", out="movers.csv")
    assert pl.read_csv("movers.csv").rows() == [(1, 0, "'=1+1", "'@a")]
    kferry.compare(table([1], cluster_name="=1+1"), table([1], [1]), key="id", out="movers.xlsx")
    assert pl.read_excel("movers.xlsx").rows() == [(1, 0, "=1+1", 1)]


def test_out_never_replaces_an_input_nor_joins_one(tmp_path):
    (tmp_path / "parts").mkdir()
    tables = saved(OLD, "old.csv"), saved(NEW, "parts/a.csv").partition("/")[0]
    for out, problem in [("old.csv", "is an input"), ("parts/a.csv", "is an input"), ("parts/b.csv", "become part")]:
        with pytest.raises(OutputError, match=problem):
            kferry.compare(*tables, key="id", out=out, overwrite=True)
    with pytest.raises(OutputError, match="already exists"):
        kferry.compare(*tables, key="id", out=saved(OLD, "movers.csv"))
    kferry.compare(*tables, key="id", out="movers.csv", overwrite=True)
    assert pl.read_csv("movers.csv").rows() == MOVERS


def test_the_command(capsys):
    arguments = saved(OLD, "old.csv"), saved(NEW, "new.parquet"), "--key", "id"
    assert run(capsys, *arguments).out.splitlines() == [
        "Of 4 rows in both tables, 2 moved (50.0%). Only in the old table: 1. Only in the new: 2.",
        "",
        "old \\ new  0 low  1 top  only old",
        "---------  -----  -----  --------",
        "0 low          1      1         0",
        "1 high         1      1         1",
        "only new       0      2",
    ]
    found = json.loads(run(capsys, *arguments, "--json", "--out", "movers.csv").out)
    assert [found[name] for name in ("rows", "moved", "only_old", "only_new")] == [4, 2, 1, 2]
    assert found["table"] == {"0": {"0": 1, "1": 1}, "1": {"0": 1, "1": 1}}
    assert "cannot both" in run(capsys, *arguments, "--json", "--out", "-", status=2).err


def test_in_a_pipe():
    command = [sys.executable, "-m", "kferry.pipeline", "compare", saved(OLD, "old.csv"), "-", "--key", "id", "-o", "-"]
    done = subprocess.run(command, input=NEW.write_csv().encode(), capture_output=True, check=True)
    assert pl.read_csv(done.stdout).rows() == MOVERS
    assert b"2 moved" in done.stderr


def test_many_clusters_stay_readable(capsys):
    old = table(list(range(3005)), [*range(1000)] * 3 + [7] * 5)
    new = table(list(range(3005)), [*range(1000)] * 2 + [*range(1, 1001)] + [900] * 5)
    lines = run(capsys, saved(old, "old.csv"), saved(new, "new.csv"), "--key", "id").out.splitlines()
    assert len(lines) < 30 and max(map(len, lines)) <= 120
    assert lines[4].split() == ["7", "900", "5", "62.5%"]
    assert "These are the 20 largest of 1,001 moves between clusters." in lines


def test_long_names_leave_the_top_of_the_grid():
    names = [f"a rather long name {each}" for each in range(8)]
    old, new = (table([*range(8)], [*range(8)], cluster_name=each) for each in (names, [*names[:7], "other"]))
    result = kferry.compare(old, new, key="id")
    assert result.cells()[0][0] == ["old \\ new", *"01234567"]
    assert result.notes() == ["Names in the new table: 7 other."]


def test_a_notebook_shows_names_as_text_and_tells_of_renumbering():
    old = table([1, 2, 3], [0, 0, 1], cluster_name=["<b>", "<b>", "c"])
    page = kferry.compare(old, table([1, 2, 3], [1, 1, 0]), key="id")._repr_html_()
    assert "<tr><th>0 &lt;b&gt;</th><td>0</td><td>2</td></tr>" in page
    assert "Training with match= keeps" in page
    assert "match" not in kferry.compare(old, old, key="id")._repr_html_()
