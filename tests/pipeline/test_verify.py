from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from kferry.exporters import export, serialize
from kferry.model import DataError, KferryWarning, UsageError
from kferry.model.formats import READ_FORMATS
from kferry.pipeline import verify
from kferry.pipeline.cli import main
from kferry.pipeline.verifying.judging import Judge, Verdict
from kferry.scorers.readers import read_file
from kferry.scorers.runtimes import Scores, open_runtime
from tests.zoo import ZOO

MIXED = ZOO["mixed"].model
HEADER = "a,color,b,flag,c\n"

# Each PMML engine rounds NormContinuous in its own way, which moves some rows that lie on a boundary.
NORMALIZED = """<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
<Header><Application name="{producer}"/></Header>
<DataDictionary><DataField name="x" optype="continuous" dataType="double"/></DataDictionary>
<ClusteringModel functionName="clustering" modelClass="centerBased" numberOfClusters="4">
<MiningSchema><MiningField name="x"/></MiningSchema>
<LocalTransformations><DerivedField name="z" optype="continuous" dataType="double"><NormContinuous field="x">
<LinearNorm orig="-0.3" norm="0.1"/><LinearNorm orig="7.1" norm="2.3"/></NormContinuous></DerivedField>
</LocalTransformations>
<ComparisonMeasure kind="distance"><euclidean/></ComparisonMeasure><ClusteringField field="z"/>
<Cluster><Array type="real">0.17</Array></Cluster><Cluster><Array type="real">0.71</Array></Cluster>
<Cluster><Array type="real">1.33</Array></Cluster><Cluster><Array type="real">2.09</Array></Cluster>
</ClusteringModel></PMML>"""


def float32_graph(centers):
    from skl2onnx import to_onnx
    from sklearn.cluster import KMeans

    centers = np.array(centers, dtype=np.float32)
    return to_onnx(KMeans(len(centers), init=centers, n_init=1).fit(centers), centers).SerializeToString()


@pytest.fixture
def onnx_file(tmp_path):
    export(MIXED, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_training_folder_is_verified_in_every_runtime(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("kferry.pipeline.cli.console._LOG_SECONDS", np.inf)  # A slow machine would log progress.
    for format in READ_FORMATS:
        export(MIXED, tmp_path / f"model.{format}")
    (tmp_path / "rows.csv").write_text(HEADER + "1,red,2,true,3\n,pink,NA,,4\n")
    assert main(["verify", str(tmp_path), "--data", str(tmp_path / "rows.csv"), "--generated", "100"]) == 0
    out, err = capfd.readouterr()
    assert out.count("all 102 rows agree") == out.count("to the last bit") == 3
    assert all(word in out for word in ("pypmml", "titus", "onnxruntime", "boundary", "gaps", "unseen", "same model"))
    assert err == ""


def test_a_folder_with_a_stale_file_fails(onnx_file):
    export(replace(MIXED, centers=MIXED.centers + 1), onnx_file.with_suffix(".pfa"))
    result = verify(onnx_file.parent, generated=20)
    assert not result
    assert "do not hold the same model" in str(result)


def test_rounding_is_a_tie_in_a_foreign_file_and_a_difference_in_ours():
    foreign, ours = verify([NORMALIZED.format(producer=name).encode() for name in ("Other", "kferry")]).checks
    assert (foreign.differing, ours.total[Verdict.TIE]) == (0, 0)
    assert ours.total[Verdict.OTHER_CLUSTER] == foreign.tallies["boundary"][Verdict.TIE] > 0


def test_a_graph_that_misses_the_nearest_center_fails_with_an_explanation(tmp_path, capsys):
    random = np.random.default_rng(0)
    (tmp_path / "city.onnx").write_bytes(float32_graph(random.normal([40.75, -73.98], 0.02, (8, 2))))
    pl.DataFrame(random.normal([0, -73.98, 40.75], 0.02, (50, 3)), ["id", "lon", "lat"]).write_csv(tmp_path / "c.csv")
    assert main(["verify", str(tmp_path / "city.onnx"), "--data", str(tmp_path / "c.csv"), "--columns", "lat,lon"]) == 1
    out = capsys.readouterr().out
    assert "float32 arithmetic picks a center that is not the nearest" in out
    assert out.count("c.csv, line") == out.count("that center is really at") == 5


def test_a_sound_float32_graph_passes():
    (check,) = verify(float32_graph(np.random.default_rng(0).normal(size=(5, 3)))).checks
    assert check.differing == 0
    assert check.tallies["ordinary"] == {Verdict.AGREES: 300}


def verdict(content, row, id, distance):
    with open_runtime(read_file(content)) as runtime:
        return Judge(runtime).judge(np.array([row]), Scores([id], np.array([distance]), {})).verdicts[0]


@pytest.mark.parametrize(
    ("row", "id", "distance", "expected"),
    [
        ([-3.0, -4.0], "1", 5.0, Verdict.AGREES),
        ([-3.0, -4.0], "1", np.nextafter(5, 6), Verdict.OTHER_DISTANCE),
        ([-3.0, -4.0], "1", np.nan, Verdict.OTHER_DISTANCE),
        ([-3.0, -4.0], "4", 5.0, Verdict.OTHER_CLUSTER),
        ([-3.0, -4.0], "no such id", 5.0, Verdict.OTHER_CLUSTER),
        ([-3.0, -4.0], None, np.nan, Verdict.NO_ANSWER),
        ([1e200, 0.0], "0", np.inf, Verdict.BAD_ROW),
    ],
)
def test_our_files_get_no_tolerance(row, id, distance, expected):
    assert verdict(serialize(ZOO["exact_ties"].model, "onnx"), row, id, distance) == expected


@pytest.mark.parametrize(
    ("row", "id", "distance", "expected"),
    [
        ([3.0, 4.0], "0", 5.00001, Verdict.AGREES),
        ([3.0, 4.0], "0", 5.01, Verdict.OTHER_DISTANCE),
        ([3.0, 4.0], "0", np.nan, Verdict.OTHER_DISTANCE),
        ([4.999999, 0.0], "1", 5.0, Verdict.TIE),
        ([4.99, 0.0], "1", 5.01, Verdict.OTHER_CLUSTER),
    ],
)
def test_a_float32_graph_gets_only_what_rounding_explains(row, id, distance, expected):
    assert verdict(float32_graph([[0, 0], [10, 0]]), row, id, distance) == expected


@pytest.mark.parametrize(("max_rows", "used"), [(7, 7), (120, 120), (0, 120)])
def test_the_cap_on_rows_is_stated_when_it_bites(max_rows, used, onnx_file):
    result = verify(onnx_file, ZOO["mixed"].rows[:120], max_rows=max_rows, generated=0)
    assert result.checks[0].tallies == {"data": {Verdict.AGREES: used}}
    assert ("Only the first 7 rows" in str(result)) == (result.capped_at is not None) == (used < 120)


@pytest.mark.parametrize(
    ("text", "words"),
    [(HEADER + "1,red,oops,true,3\n", "line 2, column 'b': 'oops'"), ("a,b\n1,2\n", "color"), (HEADER, "no rows")],
)
def test_bad_data_is_an_error(text, words, onnx_file, tmp_path):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(DataError, match=words):
        verify(onnx_file, tmp_path / "rows.csv")


def test_a_spelling_that_only_kferry_would_match_gives_a_warning(onnx_file):
    with pytest.warns(KferryWarning, match="'color'.*another platform"):
        verify(onnx_file, {"a": [1], "color": [" red"], "b": [2], "flag": [True], "c": [3]}, generated=0)


@pytest.mark.parametrize("options", [{"generated": 0}, {"max_rows": -1}, {"columns": ["a"]}])
def test_options_that_make_no_sense_are_refused(options, onnx_file):
    with pytest.raises(UsageError):
        verify(onnx_file, **options)
