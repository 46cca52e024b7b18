"""A vector column, from any source, through training, the three formats and scoring."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from kferry import convert, load, rename, score, train, verify
from kferry.clustering.datasets import Block
from kferry.engine import Engine
from kferry.exporters import serialize
from kferry.model import ColumnBaseline, DataError, Feature, KferryWarning, Model, NumberRules, vector_inputs
from kferry.scorers.runtimes.child import Child

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")

RANDOM = np.random.default_rng(3)
GROUPS = np.repeat([0, 1, 2], [30, 20, 10])
VALUES = ((4 * np.eye(5))[GROUPS] + RANDOM.normal(0, 0.3, (60, 5)) * [1, 1, 1, 2, 0.1]).astype(np.float32)
WIDE = VALUES.astype(np.float64)
MEANS = np.array([WIDE[group == GROUPS].mean(axis=0) for group in range(3)])
DISTANCES = np.linalg.norm(WIDE - MEANS[GROUPS], axis=1)
TABLE = pl.DataFrame({"age": RANDOM.normal(40, 9, 60), "emb": VALUES})
LISTS = WIDE.tolist()
FORMATS = ["pmml", "pfa", "onnx"]


@pytest.fixture(scope="module")
def run():
    return train(TABLE)


def features(model, rows):
    return Engine(model).features(rows)


def written(path, write):
    write(path)
    return path


SOURCES = {
    "polars": lambda _: TABLE,
    "polars lists": lambda _: pl.DataFrame({"emb": LISTS}),
    "pandas arrays": lambda _: pd.DataFrame({"emb": list(VALUES)}),
    "pandas lists": lambda _: pd.DataFrame({"emb": LISTS}),
    "pandas arrow": lambda _: TABLE.to_pandas(use_pyarrow_extension_array=True),
    "arrow": lambda _: pa.table({"emb": LISTS}),
    "tensors": lambda _: pa.table({"emb": pa.FixedShapeTensorArray.from_numpy_ndarray(VALUES)}),
    "records": lambda _: [{"emb": each} for each in LISTS],
    "columns": lambda _: {"emb": VALUES},
    "parquet": lambda folder: written(folder / "t.parquet", TABLE.write_parquet),
    "ipc": lambda folder: written(folder / "t.arrow", TABLE.write_ipc),
    "json": lambda folder: written(folder / "t.jsonl", pl.DataFrame({"emb": LISTS}).write_ndjson),
}


def test_the_centers_are_the_plain_means(run):
    np.testing.assert_allclose(run.model.centers, MEANS, atol=1e-12)
    np.testing.assert_array_equal(features(run.model, WIDE), WIDE)
    assert run.labels.tolist() == GROUPS.tolist()
    assert (run.model.vectors, run.model.column_names) == ({"emb": slice(0, 5)}, ("emb",))
    assert run.summary.preparation == {"emb": "a vector of length 5, not scaled"}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_model_and_scores(run, tmp_path, source):
    data = SOURCES[source](tmp_path)
    assert train(data).model == run.model
    score(run, data, tmp_path / "out.parquet")
    scored = pl.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(scored["distance"], DISTANCES, atol=1e-12)
    assert scored["emb"].to_list() == LISTS
    if not hasattr(data, "suffix"):
        assert run.predict(data).tolist() == GROUPS.tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int64])
def test_any_type_of_number_gives_the_model_of_its_float64_copy(dtype):
    values = (VALUES * 10).astype(dtype)
    assert train({"emb": values}).model == train({"emb": values.astype(np.float64)}).model


@pytest.mark.parametrize("options", [{}, {"scale": "robust", "impute": "median"}, {"pca": 2, "order_by": "x1"}])
def test_a_float32_array_gives_the_files_of_its_float64_copy(options):
    values = np.exp(VALUES * 2)
    values[3, 1] = np.nan
    narrow, wide = (train(each, **options) for each in (values, values.astype(np.float64)))
    assert serialize(narrow.model, "pfa") == serialize(wide.model, "pfa")
    assert narrow.summary.to_json() == wide.summary.to_json()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("weights", [None, np.arange(60.0)])
def test_a_block_travels_in_its_own_type(order, weights):
    data = Block(np.asarray(VALUES, order=order), weights).to_bytes()
    found = Block.from_bytes(data)
    np.testing.assert_array_equal(found.values, VALUES, strict=True)
    np.testing.assert_array_equal(found.weights, weights)
    assert len(data) < 100 + VALUES.nbytes + (0 if weights is None else weights.nbytes)


def test_the_memory_limit_counts_four_bytes_for_each_element(run, tmp_path):
    path = written(tmp_path / "t.parquet", TABLE.write_parquet)
    kept, streamed = (train(path, memory_limit=2 * VALUES.nbytes + change) for change in (0, -1))
    assert (kept.labels is None, streamed.labels is None) == (False, True)
    assert kept.model == streamed.model == run.model


def test_a_lone_vector_takes_the_place_of_the_other_columns_and_says_so():
    with pytest.warns(KferryWarning, match="'emb' holds vectors, so it is clustered without 'age'"):
        assert train(TABLE).summary.left_out == {"age": "the vector 'emb' is clustered instead"}
    assert train(TABLE, exclude="emb").model.column_names == ("age",)
    assert train(TABLE, column_weight={"age": 2}).model.column_names == ("age", "emb")


def test_several_vectors_need_a_choice():
    table = TABLE.with_columns(other=pl.Series(-VALUES))
    with pytest.raises(DataError, match=r"2 vector columns: 'emb', 'other'.*columns="):
        train(table)
    assert train(table, exclude="emb").model.column_names == ("other",)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([list(range(row % 4)) for row in range(60)], "lists of different lengths"),
        ([[row] for row in range(60)], "lists of one number"),
        ([[224, 224]] * 60, "constant"),
        ([[row, 1] if row < 9 else None for row in range(60)], "lists that most rows lack"),
        ([["a", str(row)] for row in range(60)], "nested or binary values"),
        ([[]] * 59 + [[1.0]], "lists of different lengths"),
    ],
)
def test_other_lists_are_still_left_out(cells, reason):
    assert train(pl.DataFrame({"age": TABLE["age"], "tags": cells})).summary.left_out == {"tags": reason}


@pytest.mark.parametrize("keyword", ["log", "categorical", "order_by", "describe"])
def test_options_for_single_values_refuse_a_vector(keyword):
    with pytest.raises(DataError, match=f"'emb'.*{keyword}|{keyword}.*'emb'"):
        train(TABLE, **{keyword: "emb"})


@pytest.mark.parametrize(("scale", "total"), [("auto", 1.0), ("zscore", 1.0), ("none", WIDE.var(axis=0).sum())])
def test_beside_other_columns_a_vector_counts_as_one(scale, total):
    model = train(TABLE, columns="age,emb", scale=scale, column_weight={"emb": 3}).model
    variances = features(model, np.column_stack([TABLE["age"], WIDE]))[:, 1:].var(axis=0)
    shares = np.full(5, 0.2) if scale == "zscore" else WIDE.var(axis=0) / WIDE.var(axis=0).sum()
    np.testing.assert_allclose(variances, 9 * total * shares)


def test_a_chosen_scaling_acts_on_each_element():
    np.testing.assert_allclose(features(train(TABLE, scale="zscore").model, WIDE), (WIDE - WIDE.mean(0)) / WIDE.std(0))


def test_cosine_compares_directions():
    model = train(TABLE, distance="cosine").model
    np.testing.assert_allclose(features(model, WIDE), WIDE / np.linalg.norm(WIDE, axis=1, keepdims=True))
    with pytest.raises(DataError, match=r"row 60.*no direction"):
        train({"emb": np.vstack([VALUES, np.zeros((1, 5), np.float32)])}, distance="cosine")


def test_a_gap_takes_the_weighted_mean_of_its_element():
    weights, holed = np.arange(60) % 3 + 1.0, WIDE.copy()
    holed[0], holed[1, 2] = np.nan, np.nan
    cells = [None, [*LISTS[1][:2], None, *LISTS[1][3:]], *LISTS[2:]]
    found = train({"emb": cells, "w": weights}, weight="w")
    assert found.model == train({"emb": holed, "w": weights}, weight="w").model
    means = np.ma.average(np.ma.masked_invalid(holed), axis=0, weights=weights)
    np.testing.assert_allclose(features(found.model, holed[:1])[0], means)
    assert found.score({"emb": cells})["flags"][2] == ""
    assert [each.split(";")[0] for each in found.score({"emb": cells})["flags"][:2]] == ["missing:emb"] * 2


def test_a_row_of_another_length_is_bad(run, tmp_path):
    path = written(tmp_path / "t.jsonl", pl.DataFrame({"emb": [*LISTS[:9], LISTS[9][:4], *LISTS[10:]]}).write_ndjson)
    problem = "has length 4, but the model's vectors have length 5"
    for job in (lambda: train(path), lambda: score(run, path, tmp_path / "out.csv")):
        with pytest.raises(DataError, match=f"t.jsonl, line 10, column 'emb': {problem}"):
            job()
    rows = [{"emb": each} for each in (LISTS[0], [1, 2, 3, 4], [np.inf] * 5, [1e200] * 5)]
    assert [each["flags"] for each in run.score(rows, bad_rows="keep")] == [
        "",
        f"bad:emb {problem}",
        "bad:emb has an element that is not a finite number",
        "bad:emb is too large: the arithmetic overflows",
    ]
    with pytest.raises(DataError, match=r"row 1 .*'emb'.*is not a list of 5 numbers"):
        run.predict(pd.DataFrame({"emb": [VALUES[0], "none yet"]}))


@pytest.mark.parametrize("cell", [LISTS[40], VALUES[40], tuple(LISTS[40])])
@pytest.mark.parametrize("key", ["emb", "EMB"])
@pytest.mark.parametrize("explain", [False, True])
def test_a_dict_with_a_vector_is_one_row(run, cell, key, explain):
    scored = run.score({key: cell}, explain=explain)
    assert (scored["cluster"], scored["distance"]) == (1, pytest.approx(DISTANCES[40]))
    assert scored.get("deciding_column", "emb") == "emb"


def test_arrays_numpy_files_and_vector_columns_stand_for_each_other(run, tmp_path):
    np.save(path := tmp_path / "rows.npy", VALUES)
    for at, trained in enumerate([run, train(path), train(VALUES, scale="none")]):
        for data in (VALUES, TABLE, TABLE.select("emb"), TABLE.to_pandas()):
            np.testing.assert_allclose(trained.score(data)["distance"], DISTANCES)
        assert trained.score(TABLE.lazy()).collect()["cluster"].to_list() == GROUPS.tolist()
        assert (
            trained.score({"emb": LISTS[40]})["cluster"] == trained.score({"id": 7, "emb": LISTS[40]})["cluster"] == 1
        )
        for name, data in {"npy": path, "table": TABLE}.items():
            score(trained, data, out := tmp_path / f"{name}{at}.arrow")
            np.testing.assert_allclose(pl.read_ipc(out)["distance"], DISTANCES)
        with pytest.raises(DataError, match=r"length 4, but .* length 5"):
            trained.predict({"emb": VALUES[:, :4]})
        for data in (path, TABLE, VALUES[::-1]):
            assert train(data, match=trained).summary.rows_moved == 0


def test_a_model_of_named_numbers_scores_a_numpy_file_by_position(tmp_path):
    np.save(path := tmp_path / "rows.npy", VALUES)
    score(train(pl.DataFrame(WIDE, schema=list("abcde")), scale="none"), path, out := tmp_path / "out.arrow")
    np.testing.assert_allclose(pl.read_ipc(out)["distance"], DISTANCES)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_text_output_holds_the_vector_and_can_be_scored_again(run, tmp_path, suffix):
    score(run, TABLE, first := tmp_path / f"first.{suffix}")
    score(run, first, second := tmp_path / "second.parquet", prefix="again_")
    scored = pl.read_parquet(second)
    cells = [json.loads(each) if suffix != "jsonl" else each for each in scored["emb"].to_list()]
    np.testing.assert_array_equal(np.array(cells, np.float32), VALUES)
    np.testing.assert_allclose(scored["again_distance"], DISTANCES, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"distance": "cosine"}, {"pca": 3}, {"columns": "emb,age"}])
@pytest.mark.parametrize("keyword", ["match", "start_from"])
def test_retraining_keeps_the_vector_and_the_ids(options, keyword):
    old = train(TABLE, names="a,b,c", **options, **({"column_weight": {"emb": 4}} if "columns" in options else {}))
    later = pl.concat([TABLE[20:], TABLE[50:], TABLE[50:], TABLE[50:]]).rename({"emb": "EMB"})
    new = train(later, **{keyword: old})
    assert new.score(TABLE)["cluster_name"].to_list() == [["a", "b", "c"][group] for group in GROUPS]
    assert len(new.model.features) == len(old.model.features)
    with pytest.raises(DataError, match=r"length 4, but .* length 5"):
        train(TABLE.with_columns(emb=pl.Series(VALUES[:, :4])), **{keyword: old})


def test_a_folder_can_be_renamed_converted_and_verified(run, tmp_path):
    run.save(folder := tmp_path / "run", no_report=True)
    rename(folder, "a,b,c")
    for format in FORMATS:
        model = convert(folder / f"model.{format}", tmp_path / f"{format}.onnx", columns="text")
        assert load(tmp_path / f"{format}.onnx").model.vectors == model.vectors == {"text": slice(0, 5)}
        assert model.names == ("a", "b", "c")
    assert verify(folder / "model.onnx", TABLE, generated=40).checks[0].compared > 60
    assert convert(train(VALUES), tmp_path / "named.pfa", columns="emb").vectors == {"emb": slice(0, 5)}


def test_runtimes_take_the_vector_whole(run):
    session = onnxruntime.InferenceSession(serialize(run.model, "onnx"))
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("emb", ["N", 5])]
    np.testing.assert_allclose(session.run(["distance"], {"emb": WIDE})[0], DISTANCES)
    with closing(Child("titus")) as titus:
        titus.start()
        rows = [{"emb": each} for each in (LISTS[40], LISTS[40][:4], [*LISTS[40], 0.0])]
        right, *others = titus.score(titus.load(serialize(run.model, "pfa"), False), rows)
    assert right.value["cluster"] == 1
    assert all("emb must have length 5" in each.error for each in others)


@pytest.mark.parametrize("format", FORMATS)
def test_an_edited_file_still_takes_a_vector(run, format):
    content = serialize(run.model, format).replace(run.model.fingerprint.encode(), b"0" * 32)
    assert load(content).model.training is None
    assert load(content).predict(TABLE).tolist() == GROUPS.tolist()


def test_the_onnx_graph_does_not_grow_with_the_length():
    def nodes(length):
        inputs = vector_inputs("emb", length, NumberRules(replacement=0.5))
        model = Model(inputs, [Feature(each.name, each.value) for each in inputs], np.eye(3, length))
        return str(onnx.load_from_string(serialize(model, "onnx"))).count("op_type")

    assert nodes(4) == nodes(400)


def test_drift_judges_a_vector_by_its_norm(tmp_path):
    unit = WIDE / np.linalg.norm(WIDE, axis=1, keepdims=True)
    model = train({"emb": unit}, distance="cosine").model
    model = replace(model, training=replace(model.training, baselines={"emb": ColumnBaseline(0.0, 1.0, 1e-16)}))
    assert score(model, {"emb": unit.astype(np.float16)}, tmp_path / "same.arrow").drift == 0
    summary = score(model, {"emb": 2 * unit}, tmp_path / "other.arrow")
    assert [each.description for each in summary.drift_signs] == ["the mean norm of 'emb' is 2, against 1 in training"]
    assert list(summary.columns) == ["emb"]


@pytest.mark.parametrize("source", ["frame", "parquet"])
def test_a_batch_with_no_rows_or_no_vectors(run, tmp_path, source):
    for at, (table, flags) in enumerate([(TABLE.clear(), 0), (TABLE.clear(2), 2), (pl.DataFrame({"emb": [None]}), 1)]):
        data = table if source == "frame" else written(tmp_path / f"{at}.parquet", table.write_parquet)
        summary = score(run, data, tmp_path / f"{at}.csv")
        assert (summary.columns["emb"].gaps, summary.empty_rows, summary.bad_rows) == (flags, flags, 0)


def test_a_stray_value_in_json_lines_spoils_only_its_own_row(run, tmp_path):
    for at, stray in enumerate(["none yet", 7, [1, 2, "x", 4, 5], [1, 2, np.inf, 4, 5]]):
        lines = [json.dumps({"emb": each}) for each in (LISTS[0], stray, [np.nan, *LISTS[40][1:]])]
        (path := tmp_path / f"{at}.jsonl").write_text("\n".join(lines))
        score(run, path, out := tmp_path / f"{at}.parquet", bad_rows="keep")
        scored = pl.read_parquet(out)
        assert scored["cluster"].to_list() == [0, None, 1]
        assert scored["distance"][0] == pytest.approx(DISTANCES[0], abs=1e-12)


EMBEDDINGS = np.hstack([WIDE, WIDE / 3]).tolist()


def with_stray(source, stray, folder):
    rows = [{"age": age, "emb": each} for age, each in zip(TABLE["age"], EMBEDDINGS, strict=True)]
    rows.insert(7, {"age": 30.0, "emb": stray})
    if source == "pandas":
        return pd.DataFrame(rows)
    return written(folder / "t.jsonl", lambda path: path.write_text("\n".join(map(json.dumps, rows))))


@pytest.mark.parametrize("source", ["pandas", "jsonl"])
@pytest.mark.parametrize("stray", ["timed out", 0, {"error": 429}, ["a", *range(9)], [np.inf, *range(9)]])
def test_a_stray_value_is_a_bad_row_and_does_not_hide_the_vectors(tmp_path, source, stray):
    with pytest.raises(DataError, match=r"(row 7|line 8), column 'emb'"):
        train(with_stray(source, stray, tmp_path), k=3)


@pytest.mark.parametrize("source", ["pandas", "jsonl"])
@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_word_for_a_gap_is_a_null_vector(tmp_path, source, gap):
    centers = train(with_stray(source, gap, tmp_path), k=3).model.centers
    np.testing.assert_allclose(centers, np.hstack([MEANS, MEANS / 3]), rtol=1e-12)


def test_short_lists_in_text_are_vectors_only_if_named_and_no_categories(run, tmp_path):
    ranges = np.array(["[0, 10]", "[10, 20]", "[20, 30]"])[GROUPS]
    table = TABLE.with_columns(emb=pl.Series(map(json.dumps, LISTS)), range=ranges)
    path = written(tmp_path / "t.csv", table.write_csv)
    summary = train(path, k=3).summary
    assert (summary.columns, summary.vectors) == (["age", "range"], {})
    assert summary.left_out == {"emb": "lists of numbers written as text"}
    assert train(path, k=3, columns=["emb"]).model.fingerprint == run.model.fingerprint


def test_an_array_of_booleans_is_a_vector_as_it_is_in_a_numpy_file():
    assert np.array_equal(train({"emb": VALUES > 2}, k=3).model.centers, np.eye(5)[:3])


def test_the_spaces_in_a_lone_column_of_lists_are_no_delimiter(run, tmp_path):
    path = written(tmp_path / "t.csv", pl.DataFrame({"emb": map(json.dumps, LISTS)}).write_csv)
    assert train(path, k=3).model.fingerprint == run.model.fingerprint


def test_a_code_for_missing_is_found_in_float32_too():
    values = np.r_[np.arange(30.0), -999.9, 1e8]
    table = pl.DataFrame({"size": values.astype(np.float32), "emb": np.c_[values, np.arange(32)].astype(np.float32)})
    run = train(table, k=2, columns=["size", "emb"], missing=["-999.9", "99999999"], scale="none")
    assert run.summary.population.gaps["size"] == 1
    assert [
        ("missing:size" in each, "missing:emb" in each) for each in run.score(table)["flags"][-2:].fill_null("")
    ] == [(True, True), (False, False)]
