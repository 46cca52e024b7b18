"""Every job takes a model, a path and a list in the same ways."""

import polars as pl
import pytest

import kferry
from kferry.model import FORMATS, OutputError, UsageError
from kferry.pipeline.cli import main
from kferry.scorers.readers import read_file
from kferry.scorers.readers.files import detect_format
from kferry.scorers.runtimes import installed_version

ROWS = pl.DataFrame({"x": [0.0, 1, 10, 11], "y": [0.0, 1, 0, 1]})
WAYS = {
    "folder": lambda run, home: "~/run",
    "file": lambda run, home: "~/run/model.pfa",
    "bytes": lambda run, home: (home / "run" / "model.onnx").read_bytes(),
    "model": lambda run, home: run.model,
    "run": lambda run, home: run,
    "scorer": lambda run, home: kferry.load(run.model),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    yield kferry.train(ROWS, 2, scale="none", no_report=True, out="~/run")
    assert list((tmp_path / "elsewhere").iterdir()) == []


@pytest.mark.parametrize("way", WAYS)
def test_every_job_takes_every_kind_of_model(run, tmp_path, way):
    model, fingerprint = WAYS[way](run, tmp_path), run.model.fingerprint
    assert kferry.load(model).model == kferry.convert(model, "~/new.pmml") == run.model
    assert kferry.score(model, ROWS, "~/scored.csv", summary="~/scored.json").fingerprint == fingerprint
    assert kferry.report(model, ROWS, "~/report.html").fingerprint == fingerprint
    assert kferry.train(ROWS, match=model).summary.settings["match"] == fingerprint
    assert {"new.pmml", "scored.csv", "scored.json", "report.html"} <= {path.name for path in tmp_path.iterdir()}


def test_verify_export_and_inspect_take_them_too(run, tmp_path):
    assert [check.runtime for check in kferry.verify(run, generated=20).checks] == ["pypmml", "titus", "onnxruntime"]
    kferry.export(run, "~/e.pfa")
    assert kferry.load(tmp_path / "e.pfa").model == run.model
    assert kferry.verify("~/e.pfa", generated=20)
    assert main(["inspect", "~/run"]) == main(["inspect", "~/e.pfa"]) == 0


def test_no_file_of_a_training_folder_is_replaced_by_a_job_that_reads_it(run):
    with pytest.raises(OutputError, match="is an input"):
        kferry.convert("~/run", "~/run/model.onnx", overwrite=True)
    with pytest.raises(UsageError, match="or a Model, not int"):
        kferry.load(3)


def test_a_quoted_name_in_a_list(run, tmp_path):
    rows, columns = ROWS.rename({"x": "a,b"}), '"a,b", y'
    kferry.score(run, rows, "~/scored.parquet", columns=columns)
    expected = run.labels.tolist()
    assert pl.read_parquet(tmp_path / "scored.parquet")["cluster"].to_list() == expected
    assert kferry.load(run, columns=columns).predict(rows).tolist() == expected
    assert kferry.report(run, rows, "~/report.html", columns=columns).rows == 4
    assert kferry.convert(run, "~/named.pfa", columns=columns).input_names == ("a,b", "y")


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_the_table_of_formats_is_true(run, tmp_path, format):
    assert (tmp_path / "run" / format.file_name).exists() == format.in_folder
    options = {"dialect": "duckdb", "table": "rows"} if format.name == "sql" else {}
    kferry.export(run, path := tmp_path / format.file_name, **options)
    assert format.written and detect_format(path.read_bytes()) == format.name
    if format.read:
        assert read_file(path).format == format.name and installed_version(format.name)
