import errno
import json
import math
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kferry.exporters import export
from kferry.model import DataError, Feature, KferryWarning, Model, NumberInput, NumberRules, OutputError, UsageError
from kferry.pipeline import score, train
from kferry.pipeline.scoring import DriftError
from kferry.scorers import Scorer, load
from tests.conftest import ROOT
from tests.scorers.birds import CLUSTERS, DISTANCES, FLAGS, ROWS, bird_model, plain_model, population

MODEL = bird_model()
HEADER = "tag,mass,wing,island\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(tmp_path, text):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8")
    return "in.csv"


@pytest.mark.parametrize("format", ["pmml", "pfa", "onnx"])
def test_each_format_scores_a_file(format):
    export(MODEL, f"model.{format}")
    pl.DataFrame(ROWS).write_csv("in.csv")
    score(f"model.{format}", "in.csv", out="out.parquet")
    scored = pl.read_parquet("out.parquet")
    assert [scored[name].to_list() for name in ("tag", "cluster", "distance", "flags")] == [
        ROWS["tag"],
        CLUSTERS,
        DISTANCES,
        FLAGS,
    ]
    assert load(f"model.{format}").predict(ROWS).tolist() == CLUSTERS


@pytest.mark.parametrize("format", ["pmml", "pfa", "onnx"])
def test_each_format_knows_the_numbers_that_stand_for_a_gap(format):
    column = NumberInput("a", NumberRules(missing_values=(-999.0, -1.0), replacement=5.0))
    export(Model([column], [Feature("a", column.value)], np.zeros((1, 1))), f"model.{format}")
    scorer = load(f"model.{format}")
    assert scorer.score({"a": [-999, -1, 1]})["flags"] == ["missing:a", "missing:a", ""]
    assert scorer.score({"a": -1.0}) == {"a": -1.0, "cluster": 0, "distance": 5.0, "flags": "missing:a"}


def test_the_summary(tmp_path):
    data = written(tmp_path, HEADER + "a,3000,0, Biscoe\n\nb,NA,0,NA\nc,5000,-12,dream\n")
    with pytest.warns(KferryWarning, match="'dream' is unseen, but differs from 'Dream' only in letter case"):
        score(MODEL, data, "out.csv", summary="summary.json")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("fingerprint", "rows", "blank_rows", "far_rows")] == [MODEL.fingerprint, 3, 1, 1]
    assert summary["clusters"][1] == {"id": 1, "name": None, "size": 2, "share": 2 / 3, "training_share": 0.5}
    island = {"gaps": 1, "unseen": 1, "tidied": 1, "unseen_values": ["dream"], "case_hints": {"dream": "Dream"}}
    assert summary["columns"]["island"] == island


def test_the_first_bad_row_stops_the_job(tmp_path):
    data = written(tmp_path, HEADER + "a,1,0,Dream\nb,1,1e200,Dream\nc,heavy,0,Dream\n")
    with pytest.raises(DataError, match=r"in.csv, line 3, column 'wing': '1e\+?200' is too large.*bad_rows=.keep."):
        score(MODEL, data, "out.csv", summary="summary.json")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_bad_rows_can_be_kept(tmp_path):
    data = written(tmp_path, HEADER + "a,heavy,,Dream\nb,3000\nc,3000,0,Biscoe\n")
    with pytest.warns(KferryWarning, match="2 of 3 rows could not be scored"):
        summary = score(MODEL, data, "out.csv", bad_rows="keep")
    scored = pl.read_csv("out.csv")
    assert scored["cluster"].to_list() == [None, None, 0]
    assert scored["flags"][0] == "bad:mass 'heavy' is not a number"
    assert scored["flags"][1].startswith("bad:")
    assert (summary.bad_rows, summary.columns["wing"].gaps) == (2, 0)


def test_a_header_alone(tmp_path):
    with pytest.warns(KferryWarning, match="the batch has no rows"):
        assert score(MODEL, written(tmp_path, HEADER), "out.csv").rows == 0
    assert (tmp_path / "out.csv").read_text() == "tag,mass,wing,island,cluster,distance,flags\n"


def test_unnamed_inputs(tmp_path):
    model = plain_model(["x0", "x1"], [[0, 9], [9, 0]], layout="positional")
    data = written(tmp_path, "id,a,b\n1,0,8\n")
    with pytest.raises(DataError, match=r"in.csv: .*columns="):
        score(model, data, "out.csv")
    score(Scorer(model, columns=["b", "a"]), data, "out.csv")
    assert pl.read_csv("out.csv")["cluster"].to_list() == [1]


def test_many_distances_are_written_in_slices(tmp_path):
    values = np.arange(9000) % 500
    lines = [f"{value},n" for value in values]
    lines[8990] = "1"
    model = plain_model("a", np.arange(500)[:, None])
    with pytest.warns(KferryWarning):
        score(
            model,
            written(tmp_path, "\n".join(["a,note", *lines, ""])),
            "out.arrow",
            all_distances=True,
            bad_rows="keep",
        )
    scored = pl.read_ipc("out.arrow")
    np.testing.assert_array_equal(scored["distance_7"], np.where(np.arange(9000) == 8990, math.nan, abs(values - 7)))


def test_drift_past_the_limit_keeps_the_earlier_output(tmp_path):
    grams = population(200)
    score(MODEL, grams.to_pandas(), "out.csv", max_drift=0.1)
    kilograms = grams.with_columns(pl.col("mass") / 1000)
    with pytest.raises(DriftError, match="the mean of 'mass'"):
        score(MODEL, kilograms, "out.csv", max_drift=1, summary="summary.json", overwrite=True)
    assert pd.read_csv("out.csv")["mass"].min() > 1000
    assert json.loads((tmp_path / "summary.json").read_text())["drift"] > 1
    with pytest.warns(KferryWarning, match="has drifted"):
        score(MODEL, kilograms, "out.csv", overwrite=True)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"summary": "in.csv", "overwrite": True}, OutputError),
        ({"summary": "model.pfa", "overwrite": True}, OutputError),
        ({"summary": "./out.csv"}, UsageError),
        ({"bad_rows": "skip"}, UsageError),
        ({"max_drift": math.nan}, UsageError),
        ({"max_drift": 1}, UsageError),
        ({"runtime": "onnxruntime"}, UsageError),
        ({"runtime": "titus", "explain": True}, UsageError),
    ],
)
def test_refusals_come_before_any_output(tmp_path, options, error):
    export(bird_model(training=None), "model.pfa")
    with pytest.raises(error):
        score("model.pfa", written(tmp_path, HEADER), "out.csv", **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model.pfa"]


@pytest.mark.parametrize(("format", "runtime"), [("onnx", "onnxruntime"), ("pfa", "titus"), ("pmml", "pypmml")])
def test_outside_runtimes(tmp_path, format, runtime):
    export(MODEL, f"model.{format}")
    data = written(tmp_path, pl.DataFrame(ROWS).write_csv() + "011,inf,0,Dream\n")
    with pytest.warns(KferryWarning, match="1 of 5"):
        summary = score(f"model.{format}", data, "out.csv", runtime=runtime, bad_rows="keep")
    assert summary.runtime.startswith(runtime)
    assert pl.read_csv("out.csv").select("cluster", "distance").rows() == [
        *zip(CLUSTERS, DISTANCES, strict=True),
        (None, None),
    ]


@pytest.mark.shared
def test_foreign_models_score_as_their_producers_do(shared):
    for case in sorted(path for path in (shared / "foreign-models").iterdir() if path.is_dir()):
        if "illconditioned" not in case.name:
            with warnings.catch_warnings(action="ignore", category=KferryWarning):
                score(
                    next(case.glob("model.*")),
                    case / "input.csv",
                    "out.csv",
                    bad_rows="keep",
                    prefix="our_",
                    overwrite=True,
                )
            found, expected = (pl.read_csv(path, infer_schema=False) for path in ("out.csv", case / "expected.csv"))
            assert found["our_cluster"].to_list() == expected["cluster"].to_list(), case.name


def test_a_case_variant_is_a_second_match_unless_columns_choose(tmp_path):
    data = written(tmp_path, "mass,MASS,wing,island\n3000,5000,0,Biscoe\n")
    with pytest.raises(DataError, match="2 columns match 'mass': 'mass', 'MASS'"):
        score(MODEL, data, "out.csv")
    for name, cluster in [("mass", 0), ("MASS", 1)]:
        score(MODEL, data, f"{cluster}.csv", columns=[name, "wing", "island"])
        assert pl.read_csv(f"{cluster}.csv")["cluster"].to_list() == [cluster]


def test_gaps_are_spelled_as_in_training(tmp_path):
    data = written(tmp_path, "x,kind\n1,a\n2,a\n-,-\n8,NA\n9,NA\n")
    export(train(data, k=2, missing="-").model, "trained/model.pfa")
    columns = score("trained", data, "out.csv").columns
    assert [(each.gaps, each.unseen) for each in columns.values()] == [(1, 0), (1, 0)]
    with pytest.raises(DataError, match="'-' is not a number"):
        score("trained", data, "other.csv", missing=["none"])
    assert load("trained").model == load("trained/model.pfa").model


def test_a_pandas_categorical_of_numbers_is_categories_and_passes_through():
    rows = pd.DataFrame({"x": [1.0, 2.0, 8.0, 9.0], "zone": pd.Categorical([10, 10, 20, 30])})
    model = train(rows, k=2).model
    assert set(model.inputs[1].categories) == {"10", "20", "30"}
    assert score(model, rows, "out.parquet").columns["zone"].unseen == 0
    assert pl.read_parquet("out.parquet")["zone"].to_list() == [10, 10, 20, 30]


def test_a_path_given_for_rows_points_to_the_function():
    with pytest.raises(UsageError, match=r"kferry\.score"):
        Scorer(MODEL).score("in.csv")


@pytest.mark.parametrize("rows", ["", "a,heavy,0,Dream\n", "a,,,\n"])
def test_a_gate_with_no_row_to_judge_does_not_pass(tmp_path, rows):
    with pytest.raises(DriftError, match="drift cannot be judged"):
        score(MODEL, written(tmp_path, HEADER + rows), "out.csv", max_drift=1e9, bad_rows="keep", summary="s.json")
    assert not (tmp_path / "out.csv").exists()
    assert json.loads((tmp_path / "s.json").read_text())["drift"] is None


def test_rows_with_no_value_keep_their_place_and_are_counted(tmp_path):
    with pytest.warns(KferryWarning, match="2 of 4 rows have no value in any of the model's inputs"):
        summary = score(MODEL, written(tmp_path, HEADER + "a,,,\nb,3000,,\nc,NA,,\nd,,0,Dream\n"), "out.csv")
    scored = pl.read_csv("out.csv")
    assert (summary.empty_rows, scored["tag"].to_list()) == (2, list("abcd"))
    assert scored["flags"][2] == "missing:mass; missing:wing; missing:island"


@pytest.mark.parametrize("failing", ["out.csv", "s.json"])
@pytest.mark.parametrize("earlier", [True, False])
def test_the_table_and_its_summary_appear_together(tmp_path, monkeypatch, failing, earlier):
    before = dict.fromkeys(["out.csv", "s.json"] * earlier, "earlier")
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    rename = Path.replace

    def replace(source, target):
        if target.name == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OutputError, match=f"^Cannot write {failing}: No space"):
        score(MODEL, population(9), "out.csv", summary="s.json", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_standard_output_has_a_summary_too(tmp_path, capfd):
    score(MODEL, population(9), "-", summary="s.json")
    assert json.loads((tmp_path / "s.json").read_text())["rows"] == 9


FORKED = """
import multiprocessing, pandas as pd, kferry
from kferry.scorers import Scorer
from tests.scorers.birds import ROWS, bird_model, plain_model

scorer, table = Scorer(bird_model()), pd.DataFrame(ROWS)
JOBS = [
    lambda: scorer.score(table)["cluster"].tolist(),
    lambda: scorer.predict(table).tolist(),
    lambda: kferry.score(scorer, table, "/dev/null").rows,
    lambda: kferry.train(table, k=2, columns="wing").model.k,
    lambda: scorer.score({"mass": 5000.0, "wing": 0.0, "island": "Dream"})["cluster"],
    lambda: Scorer(plain_model(["wing"], [[0], [9]])).predict(table).tolist(),
]

def run(number):
    try:
        return JOBS[number]()
    except kferry.model.UsageError as error:
        return "spawn" if "spawn" in str(error) else error

for count in (1, len(JOBS)):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map_async(run, range(count)).get(60))
    scorer.score(table)
"""


def test_a_forked_worker_scores_or_names_the_remedy():
    done = subprocess.run([sys.executable, "-c", FORKED], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str([CLUSTERS]), str(["spawn"] * 4 + [1, [0, 0, 1, 0]])], done.stderr
