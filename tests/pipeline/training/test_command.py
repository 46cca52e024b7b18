"""Options, the saved folder, and `kferry train`."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest

from kferry.model import OutputError, UsageError
from kferry.pipeline import train
from kferry.pipeline.cli import main
from kferry.scorers import load
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import MEASURES, blobs

FILES = ["model.onnx", "model.pfa", "model.pmml", "report.html", "summary.json"]


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"k": 0}, "k"),
        ({"k": "many"}, "k"),
        ({"k": 2.5}, "k"),
        ({"k": "5..2"}, "k"),
        ({"scale": "unit"}, "scale"),
        ({"impute": "mode"}, "impute"),
        ({"max_categories": 0}, "max_categories"),
        ({"columns": []}, "columns"),
        ({"columns": "a,a"}, "columns"),
        ({"columns": "a", "log": "b"}, "log"),
        ({"categorical": "a", "exclude": "a"}, "exclude"),
        ({"columns": "a,w", "weight": "w"}, "weight"),
        ({"column_weight": "a"}, "column_weight"),
        ({"column_weight": {"a": -1}}, "column_weight"),
        ({"names": "a,b"}, "names"),
        ({"names": "a,b,a"}, "names"),
        ({"names": "a,b", "k": "auto"}, "names"),
        ({"splits": 0}, "splits"),
        ({"threads": 0}, "threads"),
        ({"onnx_input": "rows"}, "onnx_input"),
        ({"engine": "hadoop"}, "engine"),
        ({"engine": "spark", "distance": "manhattan"}, "manhattan"),
    ],
)
def test_options_are_checked_before_the_table_is_opened(options, named):
    with pytest.raises(UsageError, match=rf"\b{named}\b"):
        train("no such table.csv", **options)


def test_the_command_writes_what_save_writes(tmp_path, capsys):
    options = "-k 2 --names big,small --notes first --exclude year --column-weight sex=0.5 --log body_mass_g"
    assert main(["train", str(PENGUINS), "--out", str(tmp_path / "cli"), *options.split()]) == 0
    printed = capsys.readouterr().out
    assert "year" in printed
    assert "Missing values: 19" in printed

    same = {"notes": "first", "exclude": ["year"], "column_weight": {"sex": 0.5}, "log": "body_mass_g"}
    train(PENGUINS, 2, names=["big", "small"], **same).save(tmp_path / "python")
    assert listing(tmp_path / "cli") == FILES
    for name in FILES:
        assert (tmp_path / "cli" / name).read_bytes() == (tmp_path / "python" / name).read_bytes()
    for name in FILES[:3]:
        model = load(tmp_path / "cli" / name).model
        assert (model.names, model.training.notes) == (("big", "small"), "first")
    assert json.loads((tmp_path / "cli" / "summary.json").read_text())["rows"] == 344


def test_overwrite_replaces_the_set_and_nothing_else(tmp_path):
    train(PENGUINS, out=tmp_path)
    (tmp_path / "mine.txt").touch()
    with pytest.raises(OutputError, match="overwrite=True"):
        train("no such table.csv", out=tmp_path)
    train(PENGUINS, k=2, out=tmp_path, overwrite=True, no_report=True)
    assert listing(tmp_path) == ["mine.txt", *(name for name in FILES if name != "report.html")]
    assert load(tmp_path / "model.pfa").model.k == 2


def test_neither_the_table_nor_the_old_model_is_replaced(tmp_path):
    table = shutil.copy(PENGUINS, tmp_path / "rows.csv")
    train(table, out=tmp_path / "old", no_report=True)
    with pytest.raises(OutputError, match="is an input"):
        train(table, match=tmp_path / "old", out=tmp_path / "old", overwrite=True)
    (tmp_path / "report.html").symlink_to(table)
    with pytest.raises(OutputError, match="is an input"):
        train(table).save(tmp_path, overwrite=True)
    assert table.read_bytes() == PENGUINS.read_bytes()


def test_onnx_input_matrix(tmp_path):
    train(PENGUINS, columns=MEASURES, onnx_input="matrix", out=tmp_path, no_report=True)
    (only,) = onnx.load(tmp_path / "model.onnx").graph.input
    assert only.type.tensor_type.shape.dim[1].dim_value == 4
    with pytest.raises(UsageError, match="'island'"):
        train(PENGUINS, onnx_input="matrix")


def test_a_cluster_whose_center_reveals_rows_is_named(tmp_path, capsys):
    blobs([(0, 0), (50, 50)], [40, 1]).write_csv(tmp_path / "rows.csv")
    assert main(["train", str(tmp_path / "rows.csv"), "-k", "2", "--out", str(tmp_path), "--scale=zscore"]) == 0
    assert "Cluster 1 (1 row): under 5 rows, which the center reveals" in capsys.readouterr().out


def test_bad_input_is_a_short_message_and_no_files(tmp_path, capsys):
    assert main(["train", str(PENGUINS), "--out", str(tmp_path / "out"), "--columns", "wings"]) == 2
    assert capsys.readouterr().err.count("\n") == 1
    assert listing(tmp_path) == []


def test_the_command_imports_no_slow_library(tmp_path):
    script = "import sys; from kferry.pipeline.cli import main; assert not main(); print(*sys.modules)"
    command = [sys.executable, "-c", script, "train", PENGUINS, "--out", tmp_path]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert not {"sklearn", "pandas", "pyarrow", "scipy.stats", "scipy.optimize"} & set(modules)
