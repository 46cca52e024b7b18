"""On real Spark, bound to loopback."""

import gzip
import json
import os
import subprocess
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyspark.sql import DataFrame

from kferry.model import DataError, KferryWarning, MissingDependencyError, OutputError, UsageError
from kferry.pipeline import report, score, train
from kferry.pipeline.cli import main
from kferry.pipeline.spark.storage import staged_folder
from kferry.pipeline.spark.typed import read_columnar, read_json_lines
from kferry.scorers import Scorer
from tests.clustering.datasets.tables import SETTINGS, large_table
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import customers
from tests.scorers.birds import plain_model
from tests.servers import LOOPBACK


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("spark") / "rows.parquet"
    large_table().write_parquet(path)
    return path


@pytest.fixture(scope="module")
def local():
    return train(large_table(), k=4)


def kferry(*arguments, cwd, **environment):
    command = [sys.executable, "-m", "kferry.pipeline", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | LOOPBACK | environment, capture_output=True, text=True)


def failing_once(frame, folder):
    """Each partition's first attempt dies after giving some rows."""

    def task(batches):
        from pyspark import TaskContext

        mark = folder / str(TaskContext.get().partitionId())
        for batch in batches:
            yield batch
            if not mark.exists():
                mark.touch()
                raise OSError("a lost executor")

    names = frame.columns
    frame = frame.toDF(*(f"c{index}" for index in range(len(names))))
    return frame.mapInArrow(task, frame.schema).toDF(*names)


@pytest.mark.parametrize(("partitions", "settings"), [(1, SETTINGS[0]), (3, SETTINGS[1])], ids=["plain", "everything"])
def test_training_gives_the_same_model_and_summary(spark, path, partitions, settings, monkeypatch):
    monkeypatch.setattr("kferry.pipeline.spark.source._MOST_DRIVER_RESULTS", 2)
    news, plan = [], {"spark.kferry.partitions": str(partitions), "spark.kferry.batchRows": "7001"}
    run = train(path, engine="spark", spark_conf=plan, notify=news.append, **settings)
    expected = train(large_table(), **settings)
    assert run.model == expected.model
    assert run.summary.to_json() == expected.summary.to_json()
    assert f"partitions {partitions} " in news[0] and "7,001 rows" in news[0] and "2 over the table" in news[-1]
    assert spark.conf.get("spark.kferry.partitions", None) is None
    assert not spark.sparkContext._jsc.getPersistentRDDs()


def test_tamed_columns_and_components_are_the_same_on_spark(spark, tmp_path):
    customers(40_000).write_parquet(tmp_path / "in.parquet")
    options = {"k": 3, "pca": 0.9, "ordinal": "region=south,west,north", "order_by": "age", "exclude": "age", "runs": 1}
    run = train(tmp_path / "in.parquet", engine="spark", spark_conf={"spark.kferry.partitions": "3"}, **options)
    expected = train(tmp_path / "in.parquet", **options)
    assert run.model == expected.model and run.model.training == expected.model.training


def test_retried_tasks_change_nothing(spark, path, local, tmp_path_factory):
    marks = [tmp_path_factory.mktemp("marks") for _ in range(2)]
    frames = [failing_once(spark.read.parquet(str(path)).repartition(2), folder) for folder in marks]
    assert train(frames[0], k=4).model == local.model
    out = tmp_path_factory.mktemp("out") / "scored"
    summary = score(local.model, frames[1], out)
    assert all(len(list(folder.iterdir())) == 2 for folder in marks)
    assert summary.rows == 50_000
    assert pl.read_parquet(out / "*.parquet").sort("id")["cluster"].to_list() == local.labels.tolist()


def test_scoring_a_frame_is_lazy_and_equal(spark, path, local):
    scorer, frame = Scorer(local.model), spark.read.parquet(str(path))
    spark.sparkContext.setJobGroup("lazy", "")
    scored = scorer.score(frame, explain=True)
    assert isinstance(scored, DataFrame) and not spark.sparkContext.statusTracker().getJobIdsForGroup("lazy")
    assert_frame_equal(pl.DataFrame(scored.toArrow()), scorer.score(large_table(), explain=True), check_exact=True)


def test_a_csv_scores_and_reports_as_it_does_locally(spark, local, tmp_path):
    large_table()[:3000].write_csv(tmp_path / "rows.csv", separator=";", decimal_comma=True, null_value="NA")
    for engine in ("local", "spark"):
        score(local.model, tmp_path / "rows.csv", tmp_path / f"{engine}.csv", engine=engine)
        report(local.model, tmp_path / "rows.csv", tmp_path / f"{engine}.html", engine=engine)
    ours, theirs = (pl.read_csv(tmp_path / name).sort("id") for name in ("local.csv", "spark.csv/*.csv"))
    assert_frame_equal(ours, theirs, check_exact=True)
    assert (tmp_path / "local.html").read_bytes() == (tmp_path / "spark.html").read_bytes()


def test_keep_chooses_the_columns_that_are_written(spark, local, tmp_path):
    rows = large_table()[:100]
    rows.write_parquet(tmp_path / "rows.parquet")
    keep = [rows.columns[-1], rows.columns[0]]
    score(local.model, tmp_path / "rows.parquet", tmp_path / "out.csv", engine="spark", keep=keep)
    scored = pl.read_csv(tmp_path / "out.csv/*.csv")
    assert scored.columns == [*keep, "cluster", "distance", "flags"]
    assert sorted(scored["id"]) == sorted(rows["id"])


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("Adelie,Dream,heavy,18,190,3700,male,2008", r"bad.csv, line 346, column 'bill_length_mm'.*'heavy'"),
        ("Adelie,Dream", "bad.csv, line 346: this row has 2 fields"),
    ],
)
def test_a_bad_row_gives_a_plain_message_and_spares_the_old_output(spark, tmp_path, last_line, message):
    (tmp_path / "bad.csv").write_text(PENGUINS.read_text() + last_line + "\n")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "part-0").write_text("old")
    with pytest.raises(DataError, match=message) as scoring:
        score(train(PENGUINS).model, tmp_path / "bad.csv", tmp_path / "out", engine="spark", overwrite=True)
    with pytest.raises(DataError, match=message) as training:
        train(tmp_path / "bad.csv", engine="spark")
    assert all(len(str(caught.value).splitlines()) <= 2 for caught in (scoring, training))
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["bad.csv", "out", "part-0"]


def test_overwrite_replaces_only_part_files(spark, path, local, tmp_path):
    (tmp_path / "notes.txt").touch()
    for out, overwrite, message in [
        (tmp_path, False, "overwrite=True"),
        (tmp_path, True, "part files"),
        (path.parent, True, "an input"),
    ]:
        with pytest.raises(OutputError, match=message):
            score(local.model, path, out, engine="spark", overwrite=overwrite)
    for rows in (5, 3):
        score(local.model, spark.read.parquet(str(path)).limit(rows), tmp_path / "out", overwrite=True)
    assert pl.read_parquet(tmp_path / "out" / "*.parquet").height == 3


def test_a_folder_is_private_until_it_appears_and_keeps_its_permissions(spark, tmp_path):
    out = tmp_path / "new" / "out"
    for overwrite in (False, True):
        with staged_folder(spark, out.as_uri(), overwrite, []) as url:
            staged = Path(url.removeprefix("file:"))
            assert staged.parent.stat().st_mode & 0o777 == 0o700
            assert out.parent.exists() == overwrite
            staged.mkdir()
            (staged / "part-0").touch()
        if not overwrite:
            out.chmod(0o750)
            (out / "part-0").chmod(0o600)
    assert [each.stat().st_mode & 0o777 for each in (out, out / "part-0")] == [0o750, 0o600]
    assert [each.name for each in (*tmp_path.iterdir(), *out.parent.iterdir())] == ["new", "out"]


def test_a_csv_folder_has_no_formulas_and_appears_with_its_summary(spark, tmp_path, monkeypatch):
    model, out = replace(plain_model("x", [[0], [9]]), names=["=1+1", "-1"]), tmp_path / "out.csv"
    frame = spark.sql("select * from values (0d, '=a'), (9d, '=b') rows(x, own)").coalesce(1)
    score(model, frame, out.as_uri(), prefix="@", summary=tmp_path / "s.json")
    (part,) = out.glob("part-*")
    assert pl.read_csv(part).select("own", "'@cluster_name").rows() == [("=a", "'=1+1"), ("=b", "-1")]

    def fail(*_):
        raise OSError("no space")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(OutputError, match=r"s\.json: no space"):
        score(model, frame, out, summary=tmp_path / "s.json", overwrite=True)
    assert (list(out.glob("part-*")), len(list(tmp_path.iterdir()))) == ([part], 2)


def test_spark_reads_back_its_own_times(spark, tmp_path):
    given = spark.sql("select 1d x, timestamp'9999-12-31 01:02:03.456789Z' until, array(timestamp'2020-01-01') days")
    given.write.parquet(str(tmp_path / "in"))
    score(plain_model("x", [[0]]), tmp_path / "in", tmp_path / "out.parquet")
    back = spark.read.parquet(str(tmp_path / "out.parquet")).select(given.columns)
    assert (back.dtypes, back.exceptAll(given).count()) == (given.dtypes, 0)


def test_a_session_whose_zone_is_an_offset(spark, tmp_path):
    frame = spark.sql("select x, timestamp'2020-01-01' day from values (1d), (2d), (8d) rows(x)").coalesce(1)
    run = train(frame, k=2, scale="none", spark_conf={"spark.sql.session.timeZone": "+05:30"})
    assert sorted(run.model.centers.ravel()) == [1.5, 8]


def test_executors_without_kferry_are_told_the_remedy(spark, path, tmp_path, monkeypatch):
    venv.create(tmp_path / "env")
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "kferry" not in package.name:
            (packages / package.name).symlink_to(package)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(tmp_path / "env" / "bin" / "python"))  # PYSPARK_PYTHON
    with pytest.raises(MissingDependencyError, match=r"^the Spark executors cannot load kferry.*--archives"):
        train(path, engine="spark")


def test_an_untidy_csv_is_read_as_it_is_locally(spark, tmp_path):
    rows = [f"{row:05};{row % 7};{row % 5};plain" for row in range(2100)]
    late = ['02100;1,5;2;"two\r\n9;9;9;lines"', "", ";;;", '02101;NA;3;""', "02102;1", "Total;6300;4200;"]
    text = "\n".join(["\ufeffid;x;y;", *rows, *late])
    (tmp_path / "a b.csv.gz").write_bytes(gzip.compress(text.encode()))
    model = train(pl.DataFrame({"x": [0.0, 1.5, 9.0], "y": [0, 2, 9]}), k=3).model
    for engine in ("local", "spark"):
        summary = score(model, tmp_path / "a b.csv.gz", tmp_path / f"{engine}.parquet", bad_rows="keep", engine=engine)
        assert (summary.rows, summary.blank_rows) == (2105, 1)
    theirs = pl.read_parquet(tmp_path / "spark.parquet" / "*.parquet").sort("id", nulls_last=True)
    assert theirs.row(2100)[:4] == ("02100", "1,5", "2", "two\r\n9;9;9;lines") and theirs["distance"][2100] == 0
    assert theirs["cluster"].null_count() == 2
    assert theirs.rows() == pl.read_parquet(tmp_path / "local.parquet").sort("id", nulls_last=True).rows()


def test_json_keys_keep_their_order_and_folder_keys_their_text(spark, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"z": 1, "b.c": 2}\n' * 1001 + '{"y": 1, "a": 2}\n')
    assert read_json_lines(spark, str(tmp_path / "rows.jsonl")).columns == ["z", "b.c", "y", "a"]
    (tmp_path / "cut.jsonl").write_text('{"z": 1}\n{"z":\n')
    with pytest.raises(DataError, match=r"cut\.jsonl: the line that starts '{\"z\":' is not"):
        read_json_lines(spark, str(tmp_path / "cut.jsonl"))
    (folder := tmp_path / "hive" / "zip=00123" / "year=2024").mkdir(parents=True)
    pl.DataFrame({"x": [1]}).write_parquet(folder / "0.parquet")
    assert read_columnar(spark, str(tmp_path / "hive"), "parquet").collect() == [(1, "00123", 2024)]


def test_a_bad_parquet_row_is_named_by_file_and_row(spark, local, tmp_path):
    (tmp_path / "in").mkdir()
    large_table()[:50].write_parquet(tmp_path / "in" / "a.parquet")
    large_table()[:3].with_columns(income=pl.Series([1, 2, float("inf")], strict=False)).write_parquet(
        tmp_path / "in" / "b.parquet"
    )
    with pytest.raises(DataError, match=r"in/b\.parquet, row 3, column 'income'"):
        score(local.model, tmp_path / "in", tmp_path / "out", engine="spark")


def test_a_setting_that_stops_java_gives_no_stack(path, tmp_path):
    done = kferry("train", path, "--out=run", "--engine=spark", "--spark-conf=spark.driver.memory=lots", cwd=tmp_path)
    assert done.returncode == 2 and "lots" in done.stderr and len(done.stderr.splitlines()) == 2


def test_separate_executor_processes(path, local, tmp_path):
    cluster = ["--engine=spark", "--master=local-cluster[2,1,1024]", "--spark-conf=spark.kferry.partitions=2"]
    done = kferry("train", path, "-k", 4, "--out", "run", *cluster, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["fingerprint"] == local.model.fingerprint


def test_missing_java_names_the_remedy(path, tmp_path):
    done = kferry("train", path, "--out", "run", "--engine=spark", cwd=tmp_path, JAVA_HOME=str(tmp_path))
    assert done.returncode == 2 and "needs Java" in done.stderr and "apt-get install" in done.stderr


def test_missing_pyspark_names_the_remedy(path, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    assert main(["train", str(path), "--out", str(tmp_path), "--engine=spark"]) == 2
    assert "pip install pyspark" in capsys.readouterr().err


def test_options_that_cannot_work_are_refused(path):
    with pytest.raises(UsageError, match="exact medians"):
        train(path, engine="spark", distance="manhattan")
    with pytest.raises(UsageError, match=r"go with engine=.spark."):
        train(path, master="local[2]")
    with pytest.raises(UsageError, match="a path that Spark can read"):
        train(np.eye(3), engine="spark")


def test_text_is_read_as_it_is_locally(spark, tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/1.data").write_text("  52.000  a\n 1.500  a\n")
    (tmp_path / "rows/2.data").write_text("1500,0  a\n")
    model = train(pl.DataFrame({"column_1": [1000, 2000, 50_000, 54_000]}), k=2).model
    with pytest.raises(DataError, match='delimiter="whitespace"'):
        score(model, tmp_path / "rows", tmp_path / "out", engine="spark")
    with pytest.warns(KferryWarning, match="skipped '_late.csv'"):
        (tmp_path / "rows/_late.csv").write_text("7 a\n")
        score(model, tmp_path / "rows", tmp_path / "out", engine="spark", delimiter="whitespace", header="none")
    assert pl.read_parquet(tmp_path / "out/*.parquet")["distance"].to_list() == pytest.approx([0] * 3, abs=1e-9)


def test_folders_that_spark_would_misread(spark, tmp_path):
    for name in ("t/data/year=1/part-0.parquet", "t/part-1.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [1.5, 2.5, 9.5]}).write_parquet(tmp_path / name)
    with pytest.raises(DataError, match="in a subfolder, which Spark would skip"):
        train(tmp_path / "t", k=2, engine="spark")
    for log, kind in {"metadata/1.metadata.json": "Iceberg", "_delta_log/0.json": "Delta"}.items():
        (tmp_path / "t" / log).parent.mkdir()
        (tmp_path / "t" / log).write_text("{}")
        for name in ("", "t", "t/data/year=1", "t/*.parquet", "*/data/*/*"):
            with pytest.raises(DataError, match=f"/t is an? {kind} table"):
                train(tmp_path / name, k=2, engine="spark")


def test_an_output_with_a_password_is_refused_unquoted(spark):
    with pytest.raises(UsageError, match="no password") as refusal, staged_folder(spark, "x://me:hush@y/z", True, []):
        pass
    assert "hush" not in str(refusal.value)


def test_plain_files_are_not_written_under_the_name_of_a_delta_table(spark, tmp_path):
    rows = pl.DataFrame({"x": [0.5, 1.5, 10.5, 11.5]})
    rows.write_parquet(tmp_path / "t.parquet")
    with pytest.raises(UsageError, match="writes no Delta table"):
        score(train(rows, k=2), tmp_path / "t.parquet", out=tmp_path / "out.delta", engine="spark")
    assert not (tmp_path / "out.delta").exists()


def test_a_delta_folder_is_refused_with_the_remedy(spark, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").write_text("{}")
    pl.DataFrame({"x": [1.5, 2.5, 9.5]}).write_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(DataError, match=r'Delta table.*engine="local".*spark\.read\.format\("delta"\)'):
        score(plain_model("x", [[0]]), tmp_path, tmp_path / "out", engine="spark")


def test_a_password_in_a_url_is_not_repeated(spark):
    with pytest.raises(UsageError, match="no password") as caught:
        train("unknown://user:secret@localhost/rows.csv", k=2, engine="spark")
    assert "secret" not in str(caught.value)
    with pytest.raises(DataError, match="Spark cannot open unknown://"):
        train("unknown://localhost/rows.csv", k=2, engine="spark")


def test_a_file_that_is_cut_meanwhile(spark, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n" + "1,2\n8,9\n" * 50)
    model = train(path, k=2).model
    with pytest.raises(DataError, match=r"rows\.csv was changed"):
        score(model, path, tmp_path / "out", engine="spark", notify=lambda _: os.truncate(path, 44))
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
def test_vectors_give_the_local_model_and_scores(spark, tmp_path):
    from pyspark.ml.linalg import Vectors

    values = np.random.default_rng(0).normal(size=(40, 4)).clip(0).astype(np.float32)
    cells = [
        Vectors.dense(row) if at % 2 else Vectors.sparse(4, {place: each for place, each in enumerate(row) if each})
        for at, row in enumerate(values.tolist())
    ]
    rows = [*zip(range(40), cells, values.tolist(), strict=True), (40, None, None)]
    frame = spark.createDataFrame(rows, ["id", "features", "plain"])
    frame = frame.withColumn("plain", frame.plain.cast("array<float>"))
    expected = train({"features": values})
    frame.drop("plain").write.parquet(stored := str(tmp_path / "stored"))
    assert train(frame.drop("plain")).model == train(stored).model == expected.model
    np.testing.assert_array_equal(train(frame.select("plain")).model.centers, expected.model.centers)

    scored = sorted(expected.score(frame).collect())
    assert [(row.features, row.cluster) for row in scored[:40]] == list(zip(cells, expected.labels, strict=True))
    assert scored[40].flags.startswith("missing:features")
    for name in ("out", "out.csv"):
        score(expected, frame, tmp_path / name, engine="spark")
    assert pl.read_parquet(tmp_path / "out" / "*.parquet").sort("id")["cluster"][:40].to_list() == list(expected.labels)
    texts = pl.read_csv(tmp_path / "out.csv" / "*.csv").sort("id")["plain"][:40]
    np.testing.assert_array_equal(np.array([json.loads(each) for each in texts], np.float32), values)
