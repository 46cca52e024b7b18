"""Other tools' models: scored as their own runtimes score them, and the same after conversion."""

import numpy as np
import polars as pl
import pytest

from kferry.exporters import serialize
from kferry.model.formats import READ_FORMATS
from kferry.pipeline import convert, score, verify
from kferry.pipeline.verifying.judging import Verdict
from kferry.scorers import Binder, load
from kferry.scorers.runtimes import raw_rows
from tests.conftest import SHARED
from tests.runtimes import OUTSIDE, jpmml_evaluator, score_in

FOLDER = SHARED / "foreign-models"
FILES = {path.parent.name: path for path in sorted(FOLDER.glob("*/model.*"))}
ILL_CONDITIONED = "skl2onnx_f32_latlon_illconditioned"
FLOAT32 = ("skl2onnx_f32_opset11", "skl2onnx_mixed")
SOUND = [name for name in FILES if name != ILL_CONDITIONED]

pytestmark = [pytest.mark.shared, pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")]


def table(name, file):
    return pl.read_csv(FOLDER / name / file, infer_schema=False)


def scored(name, tmp_path):
    score(FILES[name], FOLDER / name / "input.csv", out=tmp_path / "scored.csv", bad_rows="keep")
    return pl.read_csv(tmp_path / "scored.csv", infer_schema=False)


@pytest.mark.parametrize("name", SOUND)
def test_scores_match_the_reference_runtime(name, tmp_path):
    found, expected = scored(name, tmp_path), table(name, "expected.csv")
    for column in {"cluster", "cluster_name"} & set(expected.columns):
        assert found[column].to_list() == expected[column].to_list()
    if "distance" in expected.columns:
        ours, theirs = (each["distance"].cast(pl.Float64).to_numpy() for each in (found, expected))
        if name in FLOAT32:
            # The graph gets a squared distance as a difference of float32 sums as large as the centers' own squares.
            size = (load(FILES[name]).model.centers ** 2).sum(axis=1).max()
            np.testing.assert_allclose(ours**2, theirs**2, rtol=1e-5, atol=1e-6 * size)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_the_ill_conditioned_graph_gets_the_truly_nearest_center(tmp_path):
    rows = table(ILL_CONDITIONED, "input.csv").cast(pl.Float64).to_numpy()
    centers = load(FILES[ILL_CONDITIONED]).model.centers
    nearest = np.linalg.norm(rows[:, None] - centers, axis=2).argmin(axis=1)
    assert scored(ILL_CONDITIONED, tmp_path)["cluster"].cast(int).to_list() == nearest.tolist()
    assert table(ILL_CONDITIONED, "expected.csv")["cluster"].cast(int).to_list() != nearest.tolist()


@pytest.mark.parametrize(
    ("name", "format"),
    [(name, format) for name in FILES for format in READ_FORMATS if FILES[name].suffix != f".{format}"],
)
def test_a_converted_model_gives_the_same_ids_in_the_other_runtimes(name, format, tmp_path):
    out = tmp_path / f"converted.{format}"
    model = convert(FILES[name], out)
    assert load(out).model == load(FILES[name]).model

    bound = Binder.of(model).bind(table(name, "input.csv"))
    rows = raw_rows(model, bound.columns, bound.sources)
    expected = (scored(name, tmp_path) if name == ILL_CONDITIONED else table(name, "expected.csv"))["cluster"]
    for runtime in (runtime for runtime in OUTSIDE if OUTSIDE[runtime] == format):
        assert score_in(runtime, out, rows).ids == expected.to_list()


@pytest.mark.parametrize("name", FILES)
def test_a_model_converted_to_pmml_verifies_itself(name):
    content = serialize(load(FILES[name]).model, "pmml")
    assert b"<ModelVerification" in content
    jpmml_evaluator(content).verify()


def test_verify_passes_every_sound_model():
    result = verify([FILES[name] for name in SOUND], generated=150)
    assert result.ok, result
    assert all(check.total[Verdict.AGREES] >= 50 for check in result.checks)


def test_verify_explains_the_ill_conditioned_graph(tmp_path):
    (check,) = verify(FILES[ILL_CONDITIONED], FOLDER / ILL_CONDITIONED / "input.csv", generated=0).checks
    moved = (scored(ILL_CONDITIONED, tmp_path)["cluster"] != table(ILL_CONDITIONED, "expected.csv")["cluster"]).sum()
    assert check.total == {Verdict.AGREES: 200 - moved, Verdict.CANCELLATION: moved}
    assert "float32 arithmetic picks a center that is not the nearest" in " ".join(check.notes())
