import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from kferry.model import DataError, Feature, KferryWarning, Model, NumberInput, NumberRules, TextInput, TextRules
from kferry.model.expressions import INVALID, call
from kferry.model.formulas import portable_log1p, unit_length
from kferry.scorers import ScoreOptions, Scorer, ScoringTally
from kferry.scorers.tally import KEPT_UNSEEN
from kferry.tables import Notation
from tests.scorers.birds import CENTERS, CLUSTERS, DISTANCES, FLAGS, ROWS, bird_model, plain_model, population

SCORER = Scorer(bird_model())
ADDED = {"cluster": CLUSTERS, "distance": DISTANCES, "flags": FLAGS}
RECORDS = pl.DataFrame(ROWS).to_dicts()


@pytest.mark.parametrize(
    ("rows", "as_dict"),
    [
        (pl.DataFrame(ROWS), lambda table: table.to_dict(as_series=False)),
        (pl.LazyFrame(ROWS), lambda table: table.collect(engine="streaming").to_dict(as_series=False)),
        (pa.table(ROWS), pa.Table.to_pydict),
        (pa.record_batch(ROWS), pa.RecordBatch.to_pydict),
        (pd.DataFrame(ROWS), lambda table: pa.Table.from_pandas(table).to_pydict()),
        (ROWS, dict),
        (RECORDS, lambda table: pl.DataFrame(table).to_dict(as_series=False)),
    ],
)
def test_the_same_kind_of_table_comes_back(rows, as_dict):
    scored = SCORER.score(rows)
    assert type(scored) is type(rows)
    assert list(as_dict(scored).items()) == list((ROWS | ADDED).items())
    assert SCORER.predict(rows).tolist() == CLUSTERS


def test_pandas_keeps_its_index_and_types():
    rows = pd.DataFrame(ROWS, index=pd.Index([9, 9, 2, 1], name="at")).astype({"mass": "Int64", "island": "category"})
    rows["unused"] = [object(), [1], {}, 2j]
    before = rows.copy()
    scored = SCORER.score(rows)
    pd.testing.assert_frame_equal(scored[list(rows)], before)
    pd.testing.assert_frame_equal(rows, before)
    assert scored["cluster"].tolist() == CLUSTERS


@pytest.mark.parametrize("rows", [pl.DataFrame(ROWS).clear(), pd.DataFrame(ROWS)[:0], pa.table(ROWS)[:0], []])
def test_no_rows(rows):
    assert len(SCORER.score(rows, explain=True, all_distances=True)) == len(SCORER.predict(rows)) == 0


def test_object_arrays_go_by_position():
    rows = np.array([list(row.values())[1:] for row in RECORDS], dtype=object)
    assert SCORER.predict(rows).tolist() == SCORER.predict(rows.tolist()).tolist() == CLUSTERS
    assert SCORER.score(rows)["distance"].tolist() == DISTANCES
    assert SCORER.score(pd.DataFrame(ROWS).to_records(index=False)).dtype.names == (*ROWS, *ADDED)


@pytest.mark.parametrize("ids", [(), (7, 3), ("b", "a")])
def test_numeric_arrays(ids):
    scorer = Scorer(plain_model("ab", [[0, 0], [9, 9]], ids=ids))
    first, second = ids or (0, 1)
    for dtype in (np.float64, np.float32, np.int16, ">f8"):
        assert scorer.predict(np.array([[8, 8], [1, 2]], dtype=dtype)).tolist() == [second, first]
    assert scorer.predict(np.ma.array([[9, 0]], mask=[[True, False]])).tolist() == [first]
    assert scorer.predict({"a": 8, "b": 8}).tolist() == [second]
    with pytest.raises(DataError, match=r"row 1 .*'inf' is not a finite number"):
        scorer.predict(np.array([[0, 0], [0, math.inf]]))
    with pytest.raises(DataError, match="the array has 3 columns"):
        scorer.predict(np.zeros((1, 3)))


CELLS = st.none() | st.floats() | st.integers() | st.sampled_from(["3.5", " 2", "NA", "x", "", True, np.float32(0.1)])


@given(CELLS, CELLS, st.sampled_from(["Biscoe", " Dream", "dream", "", None, math.nan, 3, True]), st.booleans())
def test_one_dict_scores_as_a_table_does(mass, wing, island, upper):
    row = {"MASS" if upper else "mass": mass, "wing": wing, "island": island}
    assert repr(SCORER.score(row, bad_rows="keep")) == repr(SCORER.score([row], bad_rows="keep")[0])


def test_many_rows_on_many_threads():
    rows = population(30_000)
    features = np.column_stack([(rows["mass"].to_numpy() - 4000) / 1000, rows["wing"], rows["island"] == "Biscoe"])
    expected = ((features[:, None] - CENTERS) ** 2).sum(axis=2).argmin(axis=1)
    scorer = pickle.loads(pickle.dumps(Scorer(bird_model(), threads=2)))
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(scorer.predict, [rows, rows.to_pandas(), rows.to_arrow()]):
            np.testing.assert_array_equal(found, expected)


def test_added_columns_give_way():
    for rows in (RECORDS[0] | {"distance": 5}, ROWS | {"distance": [5] * 4}):
        with pytest.warns(KferryWarning, match="'distance' as 'kferry_distance'"):
            scored = SCORER.score(rows)
        assert list(scored)[-4:] == ["distance", "cluster", "kferry_distance", "flags"]
        assert list(SCORER.score(rows, prefix="k_"))[-3:] == ["k_cluster", "k_distance", "k_flags"]


def test_names_explanations_and_all_distances():
    scorer = Scorer(bird_model(ids=("s", "m", "l"), names=("small", "medium", "long")))
    rows = {"mass": [3000, 4000, "?!"], "wing": [0, 6, 0], "island": ["Biscoe", "Dream", "Dream"]}
    scored = scorer.score(rows, explain=True, all_distances=True, bad_rows="keep")
    assert scored["cluster_name"] == ["small", "long", None]
    assert scored["runner_up"] == ["m", "m", None]
    assert scored["margin"] == [math.sqrt(5), math.sqrt(37) - 3, None]
    assert scored["deciding_column"] == ["mass", "wing", None]
    assert scored["distance_s"] == [0, math.sqrt(38), None]


def test_explaining_one_cluster_or_a_direction():
    assert Scorer(plain_model("a", [[0]])).score({"a": 1}, explain=True)["runner_up"] is None
    cosine = Scorer(plain_model("abc", [[0.6, 0, 0.8], [0.6, 0.8, 0]], unit_length))
    assert cosine.score({"a": 1, "b": 0, "c": 9}, explain=True)["deciding_column"] == "c"


def ruled_model():
    number = NumberInput("a", NumberRules(invalid_values=(-9.0,), invalid="return_invalid", replacement=INVALID))
    text = TextInput("b", ("1",), rules=TextRules(closed=True, invalid="return_invalid"))
    return Model([number, text], [Feature("a", number.value), Feature("b", text.indicator("1"))], np.zeros((1, 2)))


@pytest.mark.parametrize(
    ("model", "a", "b", "reason"),
    [
        (plain_model("ab", [[0, 0]], lambda x: [x[0], portable_log1p(x[1])]), -5, -1, "b '-1' is at or below -1"),
        (plain_model("ab", [[0, 0]], lambda x: [call("log1p", x[0]), x[1]]), -2, 1, "a '-2' is at or below -1"),
        (plain_model("ab", [[0, 0]]), 3, 1e200, r"b '1e\+200' is too large"),
        (plain_model("ab", [[0]], lambda x: [x[0] * x[1]]), 1e300, 1e100, r"a '1e\+300' is too large"),
        (plain_model("ab", [[0]], lambda x: [x[0] / x[1]]), 5, 0, "b '0' leads to a division by zero"),
        (plain_model("ab", [[0, 1]], unit_length), 0, 0, "all its features are zero"),
        (plain_model("ab", [[0, 1]], unit_length), 1, 1e200, r"b '1e\+200' is too large"),
        (plain_model("ab", [[0, 0]]), None, None, "every value .* is missing"),
        (ruled_model(), -9, 1, "a '-9' is invalid by the model's own rules"),
        (ruled_model(), None, 1, "a has no value, which is invalid"),
        (ruled_model(), 1, 2, "b '2' is invalid"),
    ],
)
def test_a_row_that_the_engine_refuses_gets_a_reason(model, a, b, reason):
    rows = pd.DataFrame({"a": [1, a, 1], "b": [1, b, 1]})
    scored = Scorer(model).score(rows, bad_rows="keep")
    assert scored["cluster"].isna().tolist() == scored["distance"].isna().tolist() == [False, True, False]
    assert scored["flags"].str.match("bad:" + reason).tolist() == [False, True, False]
    for method in (Scorer(model).score, Scorer(model).predict):
        with pytest.raises(DataError, match=r"row 1 .*" + reason[2:]):
            method(rows)


def test_a_lazy_frame_names_its_bad_row():
    parts = [pl.LazyFrame({"mass": [mass], "wing": [0], "island": ["Dream"]}) for mass in ("1", "2", "x")]
    scored = SCORER.score(pl.concat(parts))
    with pytest.raises(DataError, match=r"row 2 .*'x' is not a number"):
        scored.collect(engine="streaming")


def test_tallies_add_up_and_stay_small():
    step = pickle.loads(pickle.dumps(SCORER.step(ScoreOptions(bad_rows="keep"), ROWS)))
    total = ScoringTally.empty(SCORER.model)
    for part in range(5):
        islands = ["common"] * 10 + [f"{part}-{row}" for row in range(90)]
        total += step(pl.DataFrame({"mass": ["x"] + ["5000"] * 99, "wing": None, "island": islands}))[1]
    island = total.texts["island"]
    assert (total.rows, total.bad, total.sizes.tolist()) == (500, 5, [0, 495, 0])
    assert (total.gaps.tolist(), island.unseen) == ([0, 495, 0], 495)
    assert total.deviations[0, 0] == pytest.approx(495_000 / np.hypot(1000, 200), rel=1e-12)
    assert len(island.unseen_values) == KEPT_UNSEEN
    assert island.unseen_values.most_common(1) == [("common", 45)]


@pytest.mark.parametrize("name", ["^a.*$", "*"])
@pytest.mark.parametrize("values", [["1", "NA", " 1", "x"], [1.0, None, 1.0, math.inf]])
def test_a_name_is_never_a_pattern(name, values):
    text = TextInput(name, ("1",))
    for model in (plain_model([name], [[1]]), Model([text], [Feature("f", text.indicator("1"))], np.ones((1, 1)))):
        added, _ = Scorer(model).step(ScoreOptions(bad_rows="keep"), ())(
            pl.DataFrame({name: values}), Notation(missing=("NA",))
        )
        assert [bool(flags) for flags in added["flags"]] == [False, True, False, True]
