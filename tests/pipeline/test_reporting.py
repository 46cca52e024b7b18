import html
import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA

from kferry.exporters import export
from kferry.model import Feature, KferryWarning, Model, NumberInput, NumberRules, vector_inputs
from kferry.pipeline import report, train
from kferry.pipeline.cli import main
from kferry.reporting import render_report
from kferry.reporting.page.handoff import handoff
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import mixed_model, plain_model, summary_of


def code_blocks(page, language):
    return [html.unescape(code) for code in re.findall(f'<code class="language-{language}">(.*?)</code>', page, re.S)]


def scatter_of(page):
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])["scatter"]


def run_python(blocks, folder):
    """Each block ends in a comment with the cluster and distance that it should print."""
    done = subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [block.rpartition("# ")[2] for block in blocks]


def test_the_handoff_lines_run_in_each_runtime(tmp_path):
    table = pl.read_csv(PENGUINS, null_values="NA").rename({"body_mass_g": "distance", "island": 'it\'s "où"'})
    train(table, 3, out=tmp_path)
    blocks = code_blocks((tmp_path / "report.html").read_text(encoding="utf-8"), "python")
    assert len(blocks) == 3
    run_python(blocks, tmp_path)


@pytest.mark.parametrize("layout", ["columns", "positional"])
def test_the_handoff_lines_take_whole_numbers(tmp_path, layout):
    model = plain_model([[3750, 2]], layout=layout)
    for format in ("pmml", "pfa", "onnx"):
        export(model, tmp_path / f"model.{format}")
    blocks = code_blocks(render_report(summary_of(model, [[3750, 2]]), model), "python")
    whole = [block.replace(".0,", ",") for block in blocks]
    assert all(": 3750," in block for block in whole)
    run_python(whole if layout == "columns" else whole[2:], tmp_path)


def test_the_handoff_command_makes_sql_from_a_training_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = train(PENGUINS, 3, out="run")
    monkeypatch.chdir("run")
    (line,) = code_blocks((tmp_path / "run" / "report.html").read_text(encoding="utf-8"), "sh")
    assert main(shlex.split(line)[1:]) == 0
    assert run.model.fingerprint in (tmp_path / "run" / "segments.sql").read_text(encoding="utf-8")


def test_the_handoff_of_a_given_file_converts_it_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(plain_model([[0, 0], [5, 5]], layout="positional"), "my model.pfa")
    report("my model.pfa", pl.DataFrame({"a": [0, 1, 4], "b": [1, 1, 6]}), "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [main(shlex.split(line)[1:]) for line in code_blocks(page, "sh")] == [0, 0, 0, 0]
    run_python(code_blocks(page, "python")[2:], tmp_path)


def test_a_report_on_the_training_table_repeats_the_trainings_figures(tmp_path):
    run = train(PENGUINS, 3, weight="year", out=tmp_path, no_report=True)
    summary = report(tmp_path / "model.onnx", PENGUINS, tmp_path / "page.html")
    ours, theirs = ([replace(each, stability=None) for each in found.clusters] for found in (summary, run.summary))
    assert ours == theirs


def test_a_number_that_means_missing_is_a_gap_in_a_format_without_rules(tmp_path):
    column = NumberInput("a", NumberRules(missing_values=(-999.0, -1.0), replacement=0.0))
    export(Model([column], [Feature("a", column.value)], np.zeros((1, 1))), tmp_path / "model.onnx")
    (cluster,) = report(tmp_path / "model.onnx", pl.DataFrame({"a": [-999, -1, 2, 4]}), tmp_path / "page.html").clusters
    assert (cluster.center, cluster.gaps) == ({"a": 3}, {"a": 2})


def test_the_page_holds_only_clustered_columns_and_true_components():
    rows = np.random.default_rng(0).normal(size=(200, 4)) * [5, 1, 3, 1]
    model = plain_model([[-3, 0, 0, 0], [3, 0, 0, 0]])
    model = replace(model, features=model.features[:3], centers=model.centers[:, :3])
    scatter = scatter_of(render_report(summary_of(model, rows), model))
    assert sorted(axis["title"] for axis in scatter["columns"]) == ["x0", "x1", "x2"]
    for axis, expected in zip(scatter["components"], PCA(2).fit_transform(rows[:, :3]).T, strict=True):
        np.testing.assert_allclose(np.sort(np.abs(axis["values"])), np.sort(np.abs(expected)), atol=1e-3)


def test_the_scatter_opens_on_columns_that_do_not_repeat_each_other():
    centers = np.array([[0, 0, 0], [0, 0, 6], [20, 20, 3]])
    model = plain_model(centers)
    rows = np.repeat(centers, 30, axis=0) + np.random.default_rng(0).normal(size=(90, 3)) * [0.5, 1, 1]
    page = render_report(summary_of(model, rows), model)
    assert [scatter_of(page)["columns"][place]["title"] for place in scatter_of(page)["opening"]] == ["x0", "x2"]
    assert "<h1>3 clusters, set apart most by x0 and x1</h1>" in page


def test_no_points_keeps_every_row_out_of_the_page(tmp_path):
    rows = np.array([[1.0], [2], [3], [4], [5], [6], [77.125], [80], [90]])
    for no_points in (False, True):
        report(plain_model([3, 80]), rows, tmp_path / "page.html", splits=1, no_points=no_points, overwrite=True)
        assert ("77.125" in (tmp_path / "page.html").read_text(encoding="utf-8")) != no_points


def test_the_page_stays_under_8_mb_with_a_thousand_columns():
    rows = np.random.default_rng(0).normal(size=(300, 1000))
    model = plain_model(rows[:10])
    page = render_report(summary_of(model, rows), model)
    assert len(page.encode()) < 8_000_000
    assert "most telling of 1,000 columns" in page


def test_refused_rows_are_counted(tmp_path):
    table = pl.DataFrame({"x0": [1.0, None, 2.0]})
    with pytest.warns(KferryWarning, match="refuses 1 row"):
        assert report(plain_model([0]), table, tmp_path / "page.html").rows == 2
    assert "refuses 1 row" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("table", "out", "message"),
    [
        ("age,spend,tier\n", "page.html", "has no rows"),
        ("age,tier\n1,gold\n", "page.html", "no column 'spend'"),
        ("age,spend,tier\n1,2,gold\nold,2,gold\n", "page.html", "line 3"),
        ("age,spend,tier\n1,2,gold\n", "rows.csv", "never replaced"),
        ("age,spend,tier\n1,2,gold\n", "model.pfa", "never replaced"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, monkeypatch, capsys, table, out, message):
    monkeypatch.chdir(tmp_path)
    export(mixed_model(), "model.pfa")
    (tmp_path / "rows.csv").write_text(table)
    assert main(["report", "model.pfa", "rows.csv", "--out", out, "--overwrite"]) == 2
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.pfa", "rows.csv"]


@pytest.mark.shared
@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
def test_other_producers_models(shared, tmp_path):
    for path in sorted(shared.glob("foreign-models/*/model.*")):
        if "illconditioned" not in path.parent.name:
            summary = report(path, path.with_name("input.csv"), tmp_path / "page.html", overwrite=True)
            expected = pl.read_csv(path.with_name("expected.csv"), infer_schema=False)["cluster"].drop_nulls()
            assert {str(each.id): each.size for each in summary.clusters if each.size} == dict(
                expected.value_counts().rows()
            ), path


def test_the_handoff_gives_a_vector_whole_except_to_pmml():
    inputs = vector_inputs("emb", 2)
    model = Model(inputs, [Feature(each.name, each.value) for each in inputs], np.array([[0.0, 1.0]]))
    files = {each.format: each for each in handoff(model, summary_of(model, [[1, 2], [3, 4]]), None)}
    assert {format: each.inputs for format, each in files.items()} == {
        "PMML": [("emb[0]", "double"), ("emb[1]", "double")],
        "PFA": [("emb", "array of 2 doubles")],
        "ONNX": [("emb", "double [N, 2]")],
        "SQL": [("emb", "array of 2 numbers")],
    }
    assert "'emb': [0.1, 0.2]," in files["ONNX"].code
    assert files["SQL"].runtime == "the dialect duckdb, postgres or spark"
