import gc
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
import traceback
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from deltalake import write_deltalake

import kferry
from kferry.model import DataError, KferryError, MissingDependencyError, OutputError, UsageError, s3_outputs
from kferry.pipeline.cli import main
from kferry.pipeline.scoring import DriftError
from kferry.tables import open_table
from tests.s3 import ACCESS_KEY, SECRET_KEY
from tests.test_architecture import RUN_COMMAND, loaded_by

RANDOM = np.random.default_rng(0)
ROWS = pl.DataFrame({"x": RANDOM.normal(size=60), "y": RANDOM.normal(size=60), "kind": ["a"] * 25 + ["b"] * 35})
CSV = ROWS.write_csv().encode()
FILES = {"model.pmml", "model.pfa", "model.onnx", "summary.json", "report.html"}


@pytest.fixture(scope="module")
def run():
    return kferry.train(ROWS, k=3, no_report=True)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield tmp_path / "scratch"
    assert not (tmp_path / "s3:").exists()


def read(name):
    return pl.concat(batch.whole() for batch in open_table(name).batches())


def test_every_source_gives_the_model_and_scores_of_parquet(s3, tmp_path):
    ROWS.write_parquet("t.parquet"), ROWS.write_ipc("t.arrow"), ROWS.write_ndjson("t.jsonl")
    ROWS.write_parquet("hive", partition_by="kind")
    write_deltalake("lake", ROWS.reverse().with_columns(x=0.0), partition_by="kind")
    write_deltalake("lake", ROWS, mode="overwrite")
    s3.put_folder("a b+é", tmp_path)
    s3.put("parts/2.csv", ROWS[:20].write_csv()), s3.put("parts/10.csv", ROWS[20:].write_csv())
    s3.put("parts/", b""), s3.put("parts/_SUCCESS", b""), s3.put("parts-old/1.csv", b"z\n1\n")
    names = ("t.parquet", "t.arrow", "t.jsonl", "hive", "h*/**/*.parquet", "lake/")
    sources = ["lake", *(f"{s3.url}/a b+é/{name}" for name in names), s3.put("t.csv.gz", gzip.compress(CSV))]
    expected = kferry.train("t.parquet", k=3)
    kferry.score(expected, "t.parquet", out="expected.parquet")
    for source in [*sources, f"{s3.url}/parts", f"{s3.url}/parts/*.csv"]:
        assert kferry.train(source, k=3).model.fingerprint == expected.model.fingerprint, source
        kferry.score(expected, source, out="scored.parquet", overwrite=True)
        found, wanted = (
            pl.read_parquet(name)["cluster", "distance"] for name in ("scored.parquet", "expected.parquet")
        )
        assert found.sort("distance").equals(wanted.sort("distance")) if "lake" in source else found.equals(wanted)


def test_every_command_takes_s3(s3, capsys):
    at, data = s3.url, s3.put("t.csv", CSV)
    for command in [
        f"train {data} --out {at}/run -k 2",
        f"train {data} --out {at}/next -k 2 --no-report --match {at}/run/model.pfa",
        f"rename {at}/run --names low,high",
        f"inspect {at}/run",
        f"inspect {at}/run/model.onnx",
        f"convert {at}/run --out {at}/copy.onnx",
        f"verify {at}/copy.onnx --data {data}",
        f"report {at}/run {data} --out {at}/page.html",
        f"score {at}/run {data} --out {at}/a.xlsx --summary {at}/a.json",
        f"score {at}/run {data} --out {at}/b.delta",
        f"score {at}/run {data} --out {at}/b.delta --overwrite",
        f"compare {at}/b.delta {at}/b.delta --key x --out {at}/moved.delta",
    ]:
        assert main(command.split()) == 0, capsys.readouterr().err
    assert set(s3.objects("run/")) == FILES
    assert json.loads(s3.objects()["a.json"])["rows"] == len(read(f"{at}/a.xlsx")) == 60
    assert set(read(f"{at}/b.delta")["cluster_name"]) == {"low", "high"}
    assert len([key for key in s3.objects("b.delta/_delta_log/") if key.endswith(".json")]) == 2
    everything = b"".join(s3.objects().values()).decode("latin-1") + "".join(capsys.readouterr())
    assert not any(each in everything for each in (ACCESS_KEY, SECRET_KEY, "kferry-partial"))


def test_outputs_are_guarded(s3, run):
    data, old = s3.put("in/t.csv", CSV), s3.put("old.csv", b"old")
    run.save(f"{s3.url}/run")
    before = s3.objects()
    for problem, options in [
        ("old.csv already exists", {"out": old}),
        ("old.csv already exists", {"out": "new.csv", "summary": old}),
        ("is an input", {"out": data, "overwrite": True}),
        ("is an input", {"out": "new.csv", "summary": f"{s3.url}/run/model.pfa", "overwrite": True}),
        ("part of the input", {"out": f"{s3.url}/in/new.csv"}),
        ("part of the input", {"out": f"{s3.url}/in/new.delta"}),
        ("a file of its own", {"out": old, "summary": old, "overwrite": True}),
    ]:
        with pytest.raises(KferryError, match=problem):
            kferry.score(f"{s3.url}/run", f"{s3.url}/in", **options)
    with pytest.raises(OutputError, match="already exists"):
        run.save(f"{s3.url}/run")
    for out in (old, f"{s3.url}/new.delta"):
        with pytest.raises(DriftError):
            kferry.score(run, ROWS.with_columns(x=50.0), out=out, overwrite=True, max_drift=0.1)
    assert s3.objects() == before


def test_an_output_that_appears_meanwhile_is_kept_and_the_summary_taken_back(s3, run):
    def intrude(method, target):
        if (method, target) == ("PUT", "out.csv"):
            s3.before = lambda *_: None
            s3.put("out.csv", b"theirs")

    s3.before = intrude
    with pytest.raises(OutputError, match="already exists"):
        kferry.score(run, ROWS, out=f"{s3.url}/out.csv", summary=f"{s3.url}/summary.json")
    assert s3.objects() == {"out.csv": b"theirs"}


def test_passes_agree_though_the_object_changes(s3, scratch):
    table = open_table(s3.put("t.csv", CSV))
    s3.put("t.csv", b"x,y,kind\n1,2,c\n")
    assert sum(len(batch.frame) for batch in table.batches()) == 60
    del table
    gc.collect()
    assert list(scratch.iterdir()) == []

    s3.before = lambda method, target: (method, target) == ("GET", "t.csv") and s3.put("t.csv", CSV)
    with pytest.raises(DataError, match=r"t\.csv was changed"):
        open_table(f"{s3.url}/*.csv")


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")]
)
def test_the_files_of_a_lake_are_refused(s3, log, kind):
    s3.put("lake/t/year=1/part-0.parquet", b""), s3.put(f"lake/t/{log}", b"{}")
    for name in ("", "lake", "lake/t/year=1", "lake/t/y*/*.parquet", "lake/*/*/*.parquet"):
        with pytest.raises(DataError, match=f"{s3.url}/lake/t is an? {kind} table"):
            open_table(f"{s3.url}/{name}")


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.xlsx", "t.npy", "t.csv.gz", "t.jsonl"])
def test_a_damaged_object_is_named(s3, name):
    start = {"t.csv.gz": b"\x1f\x8b", "t.xlsx": b"PK\x03\x04", "t.arrow": b"ARROW1\0"}.get(name, b"")
    with pytest.raises(DataError, match=f"{s3.url}/{name}") as refusal:
        read(s3.put(name, start + b"damaged" * 9))
    assert "kferry-partial" not in str(refusal.value)


def failures(at, run):
    """The message of each kind of job that uses the bucket `at`."""
    for job in (
        lambda: read(f"{at}/t.csv"),
        lambda: read(f"{at}/t.delta"),
        lambda: kferry.load(f"{at}/model.pfa"),
        lambda: kferry.score(run, ROWS, out=f"{at}/out.csv"),
        lambda: kferry.score(run, ROWS, out=f"{at}/out.delta"),
        lambda: run.save(f"{at}/run"),
    ):
        start = time.monotonic()
        with pytest.raises(KferryError) as failure:
            job()
        assert time.monotonic() - start < 10
        whole = "".join(traceback.format_exception(failure.value))
        assert at in str(failure.value) and "\n" not in str(failure.value)
        assert ACCESS_KEY not in whole and SECRET_KEY not in whole
        yield str(failure.value)


def test_a_refused_connection_is_named(run):
    assert all("was refused" in each for each in failures("s3://bucket", run))


def test_an_absent_bucket_or_key_is_named(s3, run):
    assert all("bucket does not exist" in each for each in failures("s3://absent", run))
    for job in (read, kferry.load):
        with pytest.raises(KferryError, match=f"{s3.url}/absent: the bucket has no such key"):
            job(f"{s3.url}/absent")


def test_a_wrong_key_is_named(s3, run, monkeypatch):
    from moto import settings

    monkeypatch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    assert all("does not know the access key" in each for each in failures(s3.url, run))


def test_the_delta_library_does_not_quote_a_key(s3, run):
    def refuse(request, respond):
        respond("403 Forbidden", [])
        return [f"{SECRET_KEY}\n<Error><Code>Refused</Code><AWSAccessKeyId>{ACCESS_KEY}</AWSAccessKeyId>".encode()]

    kferry.score(run, ROWS, out=f"{s3.url}/t.delta")
    app = s3._app
    s3._app = lambda request, respond: (refuse if request["PATH_INFO"].endswith(".parquet") else app)(request, respond)
    with pytest.raises(DataError, match="Refused") as failure:
        read(f"{s3.url}/t.delta")
    assert not any(each in str(failure.value) for each in (ACCESS_KEY, SECRET_KEY, "\n"))


def test_a_missing_extra_is_named(run, monkeypatch):
    for name in ("botocore", "deltalake"):
        monkeypatch.setitem(sys.modules, name, None)
    assert all("kferry[lake]" in each for each in failures("s3://bucket", run))
    with pytest.raises(MissingDependencyError, match=r"deltalake.*kferry\[lake\]"):
        kferry.score(run, ROWS, out="t.delta")


@pytest.mark.parametrize("url", ["s3://id:se/cret@b/x", "s3://b/x?key=cret", "s3://b/cret//x", "s3://", "s3://b/../c"])
def test_an_odd_url_is_refused_unquoted(url):
    with pytest.raises(UsageError) as refusal:
        open_table(url)
    assert "cret" not in str(refusal.value)


def test_a_profile_serves_both_libraries(s3, run, monkeypatch, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile night]\nendpoint_url={s3.endpoint}\nregion=us-east-1\n"
        "aws_access_key_id=AKIANIGHT\naws_secret_access_key=dark\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config")), monkeypatch.setenv("AWS_PROFILE", "night")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    app, signers = s3._app, set()
    s3._app = lambda request, respond: signers.add(request["HTTP_AUTHORIZATION"].split("/")[0]) or app(request, respond)
    kferry.score(run, ROWS, out=f"{s3.url}/t.delta")
    assert len(read(f"{s3.url}/t.delta")) == 60
    assert signers == {"AWS4-HMAC-SHA256 Credential=AKIANIGHT"}


def stop_at_write(s3, number, stop=lambda: None):
    """The server goes down at that request of those that change something, counted from 0."""
    writes = count()

    def before(method, target):
        if method in ("PUT", "POST", "DELETE") and next(writes) == number:
            stop()
            s3.is_down = True

    s3.before = before


def test_a_large_output_is_whole_or_old_wherever_the_server_stops(s3, run, monkeypatch):
    monkeypatch.setattr(s3_outputs, "_PART_BYTES", 2000)
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 1)
    out = s3.put("out.csv", b"old")
    kferry.score(run, ROWS, out="local.csv")
    for step in range(2 + -(-Path("local.csv").stat().st_size // 2000)):
        stop_at_write(s3, step)
        with pytest.raises(OutputError, match=f"Cannot write {out}: the connection"):
            kferry.score(run, ROWS, out=out, overwrite=True)
        s3.is_down = False
        assert s3.objects() == {"out.csv": b"old"}
    kferry.score(run, ROWS, out=out, overwrite=True)
    assert read(out).equals(read("local.csv"))


def test_a_training_folder_is_never_mixed_wherever_the_server_stops(s3, run):
    new, folder = kferry.train(ROWS, k=2, no_report=True), f"{s3.url}/run"
    new.save(f"{s3.url}/new"), run.save(folder)
    sets = [s3.objects("run/").items(), s3.objects("new/").items()]
    for step in count():
        stop_at_write(s3, step)
        try:
            new.save(folder, overwrite=True)
            break
        except OutputError as error:
            message = str(error)
        s3.is_down = False
        found = s3.objects("run/")
        shown = {name: content for name, content in found.items() if name in FILES}.items()
        assert shown <= sets[0] or shown <= sets[1]
        assert kferry.load(folder).model.k in (2, 3)
        assert shown == sets[0] or s3.objects(message.partition(f"are in {s3.url}/")[2] + "/").items() == sets[1]
        run.save(folder, overwrite=True)
        assert s3.objects("run/").items() == sets[0]
    assert step == 4 + 3 + 4  # The spare copies, the removals and the uploads.


@pytest.mark.parametrize(("name", "step"), [("out.parquet", 0), ("out.delta", 1)])
def test_a_killed_job_loses_nothing(s3, run, scratch, name, step):
    out = f"{s3.url}/{name}"
    kferry.score(run, ROWS[:5], out=out), run.save("run"), ROWS.write_csv("t.csv")
    stop_at_write(s3, step, lambda: job.kill())
    command = "from kferry.pipeline.cli import main; main()"
    job = subprocess.Popen([sys.executable, "-c", command, "score", "run", "t.csv", "--out", out, "--overwrite"])
    assert job.wait() == -9
    s3.is_down = False
    assert len(read(out)) == 5
    kferry.score(run, ROWS, out=out, overwrite=True)
    assert list(scratch.iterdir()) == []
    assert len(read(out)) == 60


def test_a_first_delta_write_that_the_server_cuts_short_is_no_table(s3, run):
    out = f"{s3.url}/out.delta"
    stop_at_write(s3, 1)
    with pytest.raises(OutputError, match=f"Cannot write the Delta table {out}"):
        kferry.score(run, ROWS, out=out, summary="summary.json")
    s3.is_down = False
    assert not Path("summary.json").exists()
    with pytest.raises(DataError, match="has no _delta_log"):
        read(out)
    kferry.score(run, ROWS, out=out)
    assert len(read(out)) == 60


def test_a_local_job_loads_nothing_of_s3_or_delta(run):
    run.save("run"), ROWS.write_csv("t.csv")
    loaded = loaded_by(RUN_COMMAND, "score", "run/model.pfa", "t.csv", "--out", "out.csv")
    assert [name for name in loaded if re.match(r"botocore|deltalake|kferry\.\w+\.(s3|delta)", name)] == []


@pytest.mark.parametrize(("name", "kind"), [("t.duckdb", "DuckDB"), ("t.sqlite", "SQLite")])
def test_a_database_file_on_s3_is_refused(s3, run, scratch, name, kind):
    kferry.score(run, ROWS, out=name, out_table="t")
    old, bare = (s3.put(key, Path(name).read_bytes()) for key in (name, "bare"))
    before, problem = s3.objects(), f"names a {kind} database, which kferry uses only on a disk"
    for data, options in [(old, {}), (old, {"table": "t"}), (bare, {"query": "SELECT 1"})]:
        with pytest.raises(UsageError, match=problem):
            kferry.score(run, data, out="out.csv", **options)
    for out, options in [(old, {"overwrite": True}), (old, {"append": True}), (f"{s3.url}/new/{name}", {})]:
        with pytest.raises(UsageError, match=problem):
            kferry.score(run, ROWS, out=out, out_table="t", summary="summary.json", **options)
    assert s3.objects() == before
    assert {each.name for each in Path().rglob("*")} == {name, scratch.name}


def test_an_object_with_the_name_of_a_folder_keeps_its_rows(s3):
    s3.put("in/a.csv", CSV), s3.put("in/a.csv/b.csv", CSV), s3.put("in/c.csv", b""), s3.put("in/c.csv/d.csv", CSV)
    assert len(read(f"{s3.url}/in")) == len(read(f"{s3.url}/in/**")) == 180


def test_a_training_folder_is_not_hidden_behind_an_object(s3, run):
    with pytest.raises(OutputError, match="run is a file, not a folder"):
        run.save(s3.put("run", b"notes"), overwrite=True)
    assert s3.objects() == {"run": b"notes"}
    run.save(s3.put("marked", b""))
    assert kferry.load(f"{s3.url}/marked").model.k == 3


@pytest.mark.parametrize("is_local", [True, False])
def test_no_output_goes_into_an_input_delta_table(s3, run, is_local):
    write_deltalake("lake", ROWS)
    Path("link").symlink_to("lake")
    lake, spelled = ("lake", "link") if is_local else [s3.put_folder("lake", Path("lake"))] * 2
    log = f"{spelled}/_delta_log/{0:020}.json"
    for job in (
        lambda: kferry.score(run, lake, out="out.csv", summary=log, overwrite=True),
        lambda: kferry.report(run, lake, out=log, overwrite=True),
        lambda: kferry.train(lake, k=2, out=f"{spelled}/model"),
    ):
        with pytest.raises(OutputError, match=f"part of the input {lake}"):
            job()
    assert read(lake).equals(ROWS)
