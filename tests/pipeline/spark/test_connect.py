"""On a real Spark Connect server, bound to loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyspark
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql.connect.session import SparkSession

from kferry.model import DataError, KferryWarning, RowError, UsageError
from kferry.pipeline import report, score, train
from kferry.pipeline.cli import main
from tests.clustering.datasets.tables import large_table
from tests.conftest import PENGUINS
from tests.scorers.birds import plain_model

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")

TOKEN = "s3cret-t0ken"


@contextmanager
def closed_port():
    """Held, so that nothing else can listen there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """With a token and no TLS, PySpark takes only the host name localhost."""
    folder = tmp_path_factory.mktemp("server")
    with closed_port() as port:
        pass
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.connect.authenticate.token": TOKEN,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    command = [Path(pyspark.__file__).with_name("bin") / "spark-submit", "--master=local[2]"]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += ["--class=org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    environment["SPARK_HOME"] = str(Path(pyspark.__file__).parent)
    with (folder / "log").open("w") as log:
        server = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def listening():
        assert server.poll() is None, (folder / "log").read_text()
        return [each.laddr for each in server.net_connections() if each.status == psutil.CONN_LISTEN]

    try:
        wait_for(lambda: port in [each.port for each in listening()])
        assert all(each.ip.endswith("127.0.0.1") for each in listening())
        yield f"sc://localhost:{port}/;token={TOKEN}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def spark(address):
    """Not from the builder, which would turn the other tests in this process over to Spark Connect."""
    session = SparkSession(address)
    yield session
    session.stop()


def stored(spark, table, folder):
    table.write_parquet(folder / "rows.parquet", row_group_size=1000)
    return spark.read.parquet(str(folder / "rows.parquet"))


def watched(frame, action):
    """`action` runs on the executor each time that a partition is read."""

    def task(batches):
        action()
        yield from batches

    return frame.mapInArrow(task, frame.schema)


def assert_same(run, expected):
    assert run.model.fingerprint == expected.model.fingerprint
    assert run.summary.to_json() == expected.summary.to_json()


def test_a_frame_trains_and_reports_as_it_does_locally(spark, tmp_path):
    table, news = large_table(), []
    options = {"k": 4, "max_iter": 2, "weight": "w", "describe": ["member"], "examples": "id"}
    frame = stored(spark, table, tmp_path)
    run = train(frame, spark_conf={"spark.kferry.partitions": "2"}, notify=news.append, **options)
    assert_same(run, train(table, **options))
    assert news[0].startswith("Spark Connect: ") and "cores 2, partitions 2 " in news[0]
    assert spark.conf.get("spark.kferry.partitions", None) is None
    report(run.model, frame, tmp_path / "spark.html", describe=["member"])
    report(run.model, table, tmp_path / "local.html", describe=["member"])
    assert (tmp_path / "spark.html").read_bytes() == (tmp_path / "local.html").read_bytes()


@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
@pytest.mark.parametrize(("kind", "search"), [("array", "quick"), ("vector", "costly")])
def test_vectors_and_rough_searches(spark, kind, search, monkeypatch):
    values = np.random.default_rng(0).normal(size=(300, 6)).clip(0).astype(np.float32)
    if kind == "array":
        frame = spark.createDataFrame([(row,) for row in values.tolist()], "features array<float>")
    else:
        sparse = [Vectors.sparse(6, {at: each for at, each in enumerate(row) if each}) for row in values[:150].tolist()]
        frame = spark.createDataFrame([(row,) for row in (*sparse, *map(Vectors.dense, values[150:]))], ["features"])
    options = {"k": 20, "max_iter": 2} | ({"search": "quick"} if search == "quick" else {})
    if search == "costly":
        monkeypatch.setattr("kferry.clustering.rough_search.COSTLY_WORK", 1)
    expected = train({"features": values}, **options)
    assert_same(train(frame, **options), expected)
    assert [row.cluster for row in expected.score(frame).collect()] == list(expected.labels)


def test_the_cache_is_used_and_then_released(spark, tmp_path, monkeypatch):
    kind, log, cached = type(spark.range(1)), tmp_path / "reads", []
    persist = kind.persist
    monkeypatch.setattr(kind, "persist", lambda frame, level: cached.append(persist(frame, level)))

    def note():
        with log.open("a") as file:
            file.write(".")

    train(watched(spark.range(0, 50, 1, 1).selectExpr("sqrt(id) x"), note), k=2)
    assert log.read_text() == "..."  # To count, to profile and to prepare.
    assert [frame.storageLevel.useDisk for frame in cached] == [False]


def test_ctrl_c_cancels_the_job(spark, tmp_path):
    mark = tmp_path / "worker"

    def hang():
        mark.with_suffix(".new").write_text(str(os.getpid()))
        mark.with_suffix(".new").rename(mark)
        time.sleep(100)

    def press():
        wait_for(mark.exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            train(watched(spark.range(0, 9, 1, 1), hang), k=2)
    finally:
        signal.signal(signal.SIGINT, before)
    wait_for(lambda: not psutil.pid_exists(int(mark.read_text())), 30)


def test_bad_rows_get_the_usual_error(spark, address, tmp_path):
    frame = stored(spark, pl.DataFrame({"x": [1.5, 2.5, np.inf]}), tmp_path)
    with pytest.raises(RowError, match=r"^the table, partition 0, row 3, column 'x'"):
        report(plain_model("x", [[0], [9]]), frame, tmp_path / "report.html")
    with pytest.raises(RowError, match=r"rows\.parquet, row 3, column 'x'"):
        train(tmp_path / "rows.parquet", k=2, engine="spark", master=address)
    (tmp_path / "cut.jsonl").write_text('{"z": 1}\n{"z":\n')
    with pytest.raises(DataError, match=r"cut\.jsonl: the line that starts"):
        train(tmp_path / "cut.jsonl", engine="spark", master=address)
    with pytest.raises(DataError, match=r"^Spark failed: .*TABLE_OR_VIEW_NOT_FOUND.*$"):
        train(spark.table("absent"))


def test_the_command_trains_on_files_and_keeps_the_token(address, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("SPARK_REMOTE", address)
    assert main(["train", str(PENGUINS), "-k3", "--out", str(tmp_path), "--engine=spark"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["fingerprint"] == train(PENGUINS, k=3).model.fingerprint
    said = "".join(capfd.readouterr())
    assert "Spark Connect" in said and TOKEN not in said
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert "SPARK_CONNECT_MODE_ENABLED" not in os.environ


def test_json_lines_keep_their_order_and_hidden_tables_are_told(address, tmp_path):
    table = pl.DataFrame({"z": [1.5, 2.5, 9.5, 8.0], "a.b": [0.5, 4.0, 2.0, 7.5]})
    for name in ("rows [1].jsonl", "_late.jsonl"):
        table.write_ndjson(tmp_path / name)
    with pytest.warns(KferryWarning, match="Spark hides them"):
        run = train(tmp_path, k=2, engine="spark", master=address)
    assert run.model == train(table, k=2).model


def test_folders_that_spark_would_misread(address, tmp_path):
    def refusal(name):
        with pytest.raises(DataError) as caught:
            train(tmp_path / name, k=2, engine="spark", master=address)
        return str(caught.value)

    for name in ("t/data/year=1/part-0.parquet", "t/part-1.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [1.5, 2.5, 9.5]}).write_parquet(tmp_path / name)
    assert "does not exist" in refusal("absent")
    assert "in a subfolder, which Spark would skip" in refusal("t")
    for log, kind in {
        ".hoodie/0": "a Hudi",
        "metadata/1.metadata.json": "an Iceberg",
        "_delta_log/0.json": "a Delta",
    }.items():
        (tmp_path / "t" / log).parent.mkdir()
        (tmp_path / "t" / log).write_text("{}")
        assert f"/t is {kind} table" in refusal("t")
    for name in ("", "t/data/year=1", "t/*.parquet", "*/part-1.parquet"):
        assert 'spark.read.format("delta")' in refusal(name)


def test_a_file_that_is_added_meanwhile(address, tmp_path):
    table = pl.DataFrame({"x": [1.5, 2.5, 9.5]})
    table.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(DataError, match=r"b\.parquet was changed"):
        train(tmp_path, engine="spark", master=address, notify=lambda _: table.write_parquet(tmp_path / "b.parquet"))


def test_what_cannot_work_names_the_remedy(spark, address, tmp_path):
    for data, where in ((spark.range(3), {}), (PENGUINS, {"engine": "spark", "master": address})):
        with pytest.raises(UsageError, match=r"pass a DataFrame to kferry\.load"):
            score(plain_model("x", [[0]]), data, tmp_path / "out", **where)
    with pytest.raises(UsageError, match="Give its full path"):
        train("rows.csv", engine="spark", master=address)
    with pytest.raises(UsageError, match=r"running on Spark Connect\. Stop it"):
        train(spark.range(3), master=address)


@pytest.mark.parametrize(
    ("master", "reason"),
    [
        ("sc://localhost:{closed}/;token={token}", "Connection refused"),
        ("{address}-wrong", "cannot connect to Spark at localhost"),
        ("sc://localhost:{closed}/;token={token}==", "%3D"),
        ("sc://localhost:{closed};token={token}", "looks like sc://HOST:PORT"),
        ("spark:/localhost:{closed}/;token={token}", "looks like sc://HOST:PORT"),
    ],
)
def test_a_failed_connection_gets_one_line_without_the_token(address, tmp_path, master, reason, capfd):
    started = time.monotonic()
    with closed_port() as port:
        master = master.format(closed=port, token=TOKEN, address=address)
        assert main(["train", str(PENGUINS), "--out", str(tmp_path), "--engine=spark", "--master", master]) == 2
    (line,) = "".join(capfd.readouterr()).splitlines()
    assert reason in line and TOKEN not in line
    assert time.monotonic() - started < 15


def test_a_frame_whose_server_is_gone_fails_quickly_and_keeps_its_retries():
    with closed_port() as port:
        session = SparkSession(f"sc://127.0.0.1:{port}")
        policies = session.client.get_retry_policies()
        with pytest.raises(UsageError, match="Connection refused"):
            train(session.range(3))
    assert session.client.get_retry_policies() == policies


def test_two_addresses_are_refused_without_the_token(monkeypatch):
    monkeypatch.setattr("pyspark.sql.SparkSession.getActiveSession", lambda: None)
    with closed_port() as port, pytest.raises(UsageError, match="SPARK_REMOTE each name") as caught:
        monkeypatch.setenv("SPARK_REMOTE", f"sc://localhost:{port}/;token={TOKEN}")
        train(PENGUINS, engine="spark", master="local[1]")
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    ("before", "reason"), [("sys.modules['grpc'] = None", "pip install 'pyspark[connect]'"), ("pass", "cannot connect")]
)
def test_a_new_process_says_one_line(address, tmp_path, before, reason):
    """The server has no TLS, which gRPC would log at each try."""
    code = f"import sys; {before}; from kferry.pipeline.cli import main; sys.exit(main())"
    arguments = ["train", PENGUINS, "--out=run", "--engine=spark", "--master", f"{address};use_ssl=true"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and reason in line
