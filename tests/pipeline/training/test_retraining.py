"""--match and --start-from."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from kferry import convert, from_sklearn, load, train
from kferry.exporters import export, serialize
from kferry.model import DataError, KferryWarning, UsageError
from tests.pipeline.training.tables import blobs, customers

pytestmark = pytest.mark.filterwarnings("ignore:.*dominates")

CENTERS = [(0, 0), (10, 0), (0, 10)]
NAMES = ("home", "east", "north")


@pytest.fixture(scope="module")
def old():
    return train(blobs(CENTERS, [50, 40, 30]), names=NAMES)


@pytest.fixture
def later():
    """The same groups, with their sizes in the other order."""
    return blobs(CENTERS, [30, 40, 50], seed=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": "minmax"},
        {"distance": "cosine"},
        {"distance": "manhattan"},
        {"columns": "y,x,z"},
        {"columns": "z"},
    ],
)
@pytest.mark.parametrize("option", ["match", "start_from"])
def test_clusters_keep_their_ids_and_names_although_scale_or_columns_differ(old, later, option, options):
    table = later.with_columns(z=pl.col("x") - pl.col("y"))
    run = train(table, **{"columns": "x,y", option: old, **options})
    assert run.labels.tolist() == [0] * 30 + [1] * 40 + [2] * 50
    assert run.model.names == NAMES


@pytest.mark.parametrize("format", ["pmml", "pfa", "onnx"])
def test_the_old_model_may_be_a_file_of_any_format(tmp_path, old, later, format):
    export(old.model, tmp_path / f"old.{format}")
    assert train(later, start_from=tmp_path / f"old.{format}").model == train(later, start_from=old.model).model


def test_moves_are_measured_on_the_new_scale_and_survive_drift(old):
    drifted = blobs(CENTERS, [50, 40, 30]).select(pl.col("x") + 30, pl.col("y") + 40)
    run = train(drifted.reverse(), match=old, scale="none")
    assert run.labels.tolist() == old.labels.tolist()[::-1]
    assert [match.moved for match in run.summary.matches] == pytest.approx([50, 50, 50])


def test_the_pairing_is_the_best_overall_and_not_the_greedy_one():
    first = train(np.array([[0.0], [0], [10]]), k=2, scale="none")
    assert train(np.array([[6.0], [17], [17]]), match=first, scale="none").labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("option", ["match", "start_from"])
def test_a_new_cluster_gets_an_unused_id_and_a_lost_one_is_reported(old, option):
    more = train(blobs([(10, 10), *CENTERS], [90, 30, 40, 50]), k=4, **{option: old})
    assert more.labels.tolist() == [3] * 90 + [0] * 30 + [1] * 40 + [2] * 50
    assert more.model.names == (*NAMES, "cluster 3")

    fewer = train(blobs([(0, 10), (0, 0)], [50, 30]), k=2, scale="none", **{option: old})
    assert (fewer.model.ids, fewer.model.names) == ((0, 2), ("home", "north"))
    assert fewer.labels.tolist() == [2] * 50 + [0] * 30
    assert [(match.id, match.old_id) for match in fewer.summary.matches] == [(0, 0), (2, 2), (None, 1)]


def test_text_ids_carry_over(old, later):
    run = train(later, match=replace(old.model, ids=["c", "a", "b"]), names="A,B,C")
    assert run.labels.tolist() == ["c"] * 30 + ["a"] * 40 + ["b"] * 50
    assert run.model.names == ("A", "B", "C")  # In the old model's order, as `convert` gives them.


def test_starting_from_a_local_optimum_stays_in_it():
    corners = np.array([[0.0, 0], [0, 1], [10, 0], [10, 1]])
    poor = replace(train(corners, k=2, scale="none").model, centers=np.array([[5.0, 0], [5, 1]]))
    assert train(corners, start_from=poor, scale="none").labels.tolist() == [0, 1, 0, 1]


def test_arrays_and_tables_pair_by_position(old, later):
    from_array = train(later.to_numpy(), match=old)
    assert (
        from_array.labels.tolist() == train(later, match=from_array).labels.tolist() == [0] * 30 + [1] * 40 + [2] * 50
    )


def test_an_unrelated_model_is_refused(old, later):
    with pytest.raises(DataError, match="none of the older model's columns"):
        train(later.rename({"x": "a", "y": "b"}), match=old)


@pytest.mark.parametrize("option", ["match", "start_from"])
def test_the_preparation_is_inherited(tmp_path, option):
    settings = {"log": "orders,spend", "exclude": "age", "column_weight": "region=0.5", "impute": "median", "seed": 4}
    train(customers(2000), 4, names="a,b,c,d", out=tmp_path, no_report=True, **settings)
    later = customers(2000, seed=1).with_columns(added=pl.col("profit").abs())
    run, spelled_out = train(later, **{option: tmp_path}), train(later.drop("added"), **settings, **{option: tmp_path})
    assert run.model == spelled_out.model and "age" not in run.model.input_names
    assert run.summary.changes == []
    assert run.summary.left_out == dict.fromkeys(["age", "added"], "not in the older model")

    told = train(later, log="added", exclude="region", scale="zscore", **{option: tmp_path}).summary
    assert told.changes == [
        "Columns added: 'added'",
        "Columns dropped: 'region'",
        "column-weight: region=0.5 before, none now",
        "log: orders and spend before, added now",
        "scale: auto before, zscore now",
    ]


def test_a_column_keeps_its_kind_and_its_roots():
    old = train(customers(500).with_columns(grade=pl.Series(["1", "2", "x", "y", "z"] * 100)))
    later = customers(500).with_columns(pl.col("spend").clip(0, 60), grade=pl.Series([1, 2] * 250))
    run = train(later, match=old)
    assert run.model.inputs[-1].categories == ("1", "2")
    assert "root" in run.summary.preparation["spend"] and "root" not in train(later).summary.preparation["spend"]


def test_a_lost_column_stops_the_job_unless_it_is_excluded(old, later):
    with pytest.raises(DataError, match=r"lacks the older model's 'y'.*exclude="):
        train(later.drop("y"), match=old)
    assert train(later.drop("y"), match=old, exclude="y").model.input_names == ("x",)


def test_a_version_1_model_keeps_its_z_scores():
    table = customers(500)
    old = json.loads(serialize(train(table, scale="zscore", log="spend").model, "pfa"))
    note = json.loads(old["metadata"]["kferry"])
    del note["training"]["limits"], note["training"]["centers"]
    for newer in ("ordinal", "pca", "decimal", "order_by"):
        del note["training"]["settings"][newer]
    old["metadata"]["kferry"] = json.dumps(note)
    content = json.dumps(old).encode()
    assert note["format_version"] == 1
    assert train(table, match=content).model == load(content).model


@pytest.mark.parametrize("kind", ["scikit-learn", "scikit-learn array", "components"])
@pytest.mark.parametrize("option", ["match", "start_from"])
def test_foreign_features_and_components_are_kept(later, kind, option):
    first = blobs(CENTERS, [50, 40, 30])
    rows = first.to_numpy() if "array" in kind else first.to_pandas()
    pipeline = make_pipeline(MinMaxScaler(), PCA(2), KMeans(3, random_state=0, n_init=3))
    old = train(first, pca=2).model if kind == "components" else from_sklearn(pipeline.fit(rows))
    run = train(later, **{option: old})
    # The inputs of a model fitted on an array take the table's names.
    kept = from_sklearn(pipeline.fit(first.to_pandas())) if "array" in kind else old
    assert run.model.features == train(later, match=run).model.features == kept.features
    assert run.labels.tolist() == load(old).predict(later).tolist()
    anew = train(later, scale="robust", **{option: old})
    assert anew.model.features != kept.features and anew.labels.tolist() == run.labels.tolist()


def test_a_cluster_that_became_another_group_loses_its_name(old):
    with pytest.warns(KferryWarning, match=r"cluster 1 \('east'\) moved farther"):
        run = train(blobs([(0, 0), (40, 0), (0, 10)], [50, 40, 30]), match=old)
    assert run.model.names == ("home", "cluster 1", "north")


def test_names_by_id(old, later, tmp_path):
    assert train(later, names={1: "b", 2: "c", 0: "a"}).model.names == ("a", "b", "c")
    assert convert(old, tmp_path / "m.pfa", names={"2": "up"}).names == ("home", "east", "up")
    for names, problem in (({3: "x"}, "the cluster ids are 0, 1 and 2"), ({0: "east"}, "3 different names")):
        with pytest.raises(UsageError, match=problem):
            train(later, match=old, names=names)


def test_unnamed_inputs_take_the_names_of_their_columns(later):
    first = blobs(CENTERS, [50, 40, 30])
    table = later.select(pl.int_range(120).alias("id"), "y", pl.col("x") + 2)
    foreign = from_sklearn(make_pipeline(MinMaxScaler(), KMeans(3, random_state=0, n_init=3)).fit(first.to_numpy()))
    for old in (foreign, train(first.to_numpy() + 2, log="x0").model):
        run = train(table, match=old, columns="x,y")
        assert run.model.input_names == ("x", "y") and run.predict(table).tolist() == run.labels.tolist()
        assert run.summary.changes == [] and run.summary.settings["match"] == old.fingerprint
        with pytest.raises(DataError, match=r"2 unnamed inputs.*columns="):
            train(table, match=old)


def test_kept_features_tell_what_they_cannot_take(later):
    first = blobs(CENTERS, [50, 40, 30])
    old = from_sklearn(make_pipeline(MinMaxScaler(), KMeans(3, random_state=0, n_init=3)).fit(first.to_pandas()))
    gappy = later.with_columns(later["y"].clone().scatter([7], None))
    with pytest.raises(DataError, match=r"row 7, column 'y'.*scale=.auto."):
        train(gappy, match=old)
    assert train(gappy, match=old, scale="auto").model.features != old.features

    old = train(first.with_columns(c=pl.Series(["a", "b"] * 60)), pca=2)
    with pytest.warns(KferryWarning) as caught:
        train(later.with_columns(c=pl.Series(["a", "z"] * 60)), match=old)
    assert "50.0% of the rows have a value in 'c'" in str(caught[0].message) and "1 value of 'c'" in str(
        caught[1].message
    )
