"""The expected files are those of a second training, which was given the names from the start."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import kferry
from kferry.model import DataError, InvalidModelError, KferryError, UsageError
from kferry.pipeline.cli import main
from tests.conftest import PENGUINS, ROOT, read_model

NAMES = ["</script> & é", 'b, "c"', "=1+1"]
MODELS = ["model.pmml", "model.pfa", "model.onnx"]


def contents(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def differing(folder, expected):
    found = contents(folder)
    return sorted(name for name in {*found, *expected} if found.get(name) != expected.get(name))


@pytest.fixture(scope="module")
def runs():
    return kferry.train(PENGUINS, 3), kferry.train(PENGUINS, 3, names=NAMES)


@pytest.fixture
def folder(runs, tmp_path):
    runs[0].save(tmp_path / "plain")
    return tmp_path / "plain"


@pytest.fixture
def named(runs, tmp_path):
    runs[1].save(tmp_path / "named")
    return tmp_path / "named"


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (PENGUINS, {"missing": ["NA", "3750", "Dream"], "log": ["body_mass_g"], "notes": "two\r\nlines"}),
        (PENGUINS, {"distance": "cosine", "pca": 3, "no_points": True}),
        (PENGUINS, {"ordinal": {"island": ["Dream", "Biscoe", "Torgersen"]}, "categorical": ["year"]}),
        (np.random.default_rng(0).lognormal(size=(200, 3)), {"distance": "manhattan", "no_report": True}),
    ],
    ids=["gaps", "cosine", "categories", "array"],
)
def test_the_files_are_those_of_training_with_the_names(data, options, tmp_path):
    kferry.train(data, 3, names="x,y,z", out=tmp_path / "first", **options)
    run = kferry.train(data, 3, names=NAMES, out=tmp_path / "second", **options)
    assert kferry.rename(tmp_path / "first", NAMES) == run.model
    assert differing(tmp_path / "first", contents(tmp_path / "second")) == []


@pytest.mark.parametrize("absent", [["report.html", "summary.json"], MODELS[:1], MODELS[:2]], ids=str)
def test_no_file_is_added(absent, folder, named):
    for name in absent:
        (folder / name).unlink()
        (named / name).unlink()
    kferry.rename(folder, NAMES)
    assert differing(folder, contents(named)) == []


def test_the_command_keeps_other_files_and_permissions(folder, capsys):
    (folder / "notes.txt").write_text("mine")
    for name, mode in [("model.pfa", 0o600), ("report.html", 0o640)]:
        (folder / name).chmod(mode)
    modes = {each.name: each.lstat().st_mode for each in folder.iterdir()}
    assert main(["rename", str(folder), "--names", 'a,"b,c",d']) == 0
    assert "1        b,c" in capsys.readouterr().out
    assert {read_model(folder / name).names for name in MODELS} == {("a", "b,c", "d")}
    assert {each.name: each.lstat().st_mode for each in folder.iterdir()} == modes
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_mapping_changes_only_its_clusters(folder, named):
    assert kferry.rename(folder, {1: "b"}).names == ("cluster 0", "b", "cluster 2")
    assert kferry.rename(named, {"2": "c"}).names == (*NAMES[:2], "c")
    shutil.copy(named / "model.onnx", folder)
    with pytest.raises(UsageError, match="have different names now"):
        kferry.rename(folder, {0: "a"})
    kferry.rename(folder, "a,b,c")
    assert read_model(folder / "model.onnx").names == ("a", "b", "c")


@pytest.mark.parametrize("sample", sorted((ROOT / "tests/formats/v1").iterdir()), ids=lambda path: path.name)
def test_files_of_the_first_release(sample, tmp_path):
    folder = shutil.copytree(sample, tmp_path / "run")
    names = tuple(f"name {each}" for each in range(read_model(sample).k))
    kferry.rename(folder, names)
    assert differing(folder, contents(sample)) == sorted(MODELS)
    for name in MODELS:
        old, new = read_model(sample / name), read_model(folder / name)
        assert (new.names, new.fingerprint, new.training) == (names, old.fingerprint, old.training)


def test_a_summary_neither_gains_nor_loses_a_field(folder):
    fields = json.loads((folder / "summary.json").read_bytes()) | {"owner": "sales"}
    del fields["preparation"]
    (folder / "summary.json").write_text(json.dumps(fields))
    kferry.rename(folder, NAMES)
    clusters = [each | {"name": name} for each, name in zip(fields["clusters"], NAMES, strict=True)]
    assert json.loads((folder / "summary.json").read_bytes()) == fields | {"clusters": clusters}


def refused(folder, names, error, message):
    before = contents(folder)
    with pytest.raises(error, match=message):
        kferry.rename(folder, names)
    assert differing(folder, before) == []


@pytest.mark.parametrize("name", [*MODELS, "summary.json", "report.html"])
def test_a_file_of_another_model_is_refused(name, folder, tmp_path):
    kferry.train(PENGUINS, 3, exclude=["sex"], out=tmp_path / "other")
    shutil.copy(tmp_path / "other" / name, folder)
    refused(folder, NAMES, DataError, "different models|another model")


def test_a_file_that_could_not_be_made_again_is_refused(folder, runs):
    kferry.report(folder, ROOT / "examples/new_penguins.csv", folder / "report.html", overwrite=True)
    refused(folder, NAMES, DataError, "was made by `kferry report`")
    summary = (folder / "summary.json").read_bytes()
    (folder / "summary.json").write_bytes(summary[:100])
    refused(folder, NAMES, InvalidModelError, "summary.json: the summary is damaged")
    (folder / "summary.json").unlink()
    refused(folder, NAMES, DataError, "has no summary.json")
    kferry.convert(replace(runs[0].model, training=None), folder / "model.pfa", overwrite=True)
    refused(folder, NAMES, UsageError, "model.pfa was not written by kferry's training")


@pytest.mark.parametrize("names", ["a,b", "a,a,b", "a,,b", "", {5: "a"}, "a,b,\udcff", "a,b,\x01"], ids=ascii)
def test_bad_names_change_nothing(names, folder):
    refused(folder, names, KferryError, "name")


def test_it_takes_a_training_folder(folder, tmp_path):
    with pytest.raises(UsageError, match="is not a folder"):
        kferry.rename(folder / "model.pmml", NAMES)
    with pytest.raises(UsageError, match="is a folder with no model"):
        kferry.rename(tmp_path, NAMES)
