"""Which columns are clustered, and as what."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest

from kferry.model import DataError, KferryWarning, NumberInput
from kferry.pipeline import train
from kferry.pipeline.preparation.profiles import smallest
from kferry.scorers import load
from tests.conftest import PENGUINS
from tests.pipeline.training.tables import MEASURES, cycled, feature_names, two_blobs, write_csv

ROWS = range(200)
RANDOM = np.random.default_rng(0)
DAYS = [dt.date(2024, 1, 1) + dt.timedelta(row % 9) for row in ROWS]

UNSUITED = {
    "customer_id": (RANDOM.integers(0, 40, 200), "id"),
    "orderID": (cycled("a", "b"), "id"),
    "userid": (RANDOM.choice(10**6, 200, replace=False), "id"),
    "n": (RANDOM.permutation(200) + 1, "id"),
    "serial with holes": (RANDOM.choice(300, 200, replace=False) + 5000, "id"),
    "card": (RANDOM.integers(10**18, 9 * 10**18, 200), "id"),
    "area": (cycled("02134", "10001", "94110"), "code"),
    "email": ([f"user{row}@example.org" for row in ROWS], "ids"),
    "comment": ([f"the parcel came {row % 70} days late" for row in ROWS], "free text"),
    "day": (DAYS, "date"),
    "seen": ([f"{day:%d/%m/%Y} 10:30" for day in DAYS], "date"),
    "order_date": ([int(f"{day:%Y%m%d}") for day in DAYS], "date"),
    "five": (cycled(5, None), "constant"),
    "country": (cycled("NZ"), "constant"),
    "nothing": (pl.Series(cycled(None), dtype=pl.Float64), "empty"),
}
SUITED = {
    "income": RANDOM.choice(np.arange(20_000, 90_000), 200, replace=False),
    "seconds": np.sort(RANDOM.choice(10**7, 200, replace=False)) + 1_700_000_000,
    "created_ns": RANDOM.integers(10**15, size=200) + 17 * 10**17,
    "paid": RANDOM.integers(0, 9, 200),
    "body_mass_index": RANDOM.integers(18, 40, 200),
    "acid": RANDOM.random(200),
    "score": RANDOM.integers(0, 200, 200),
    "huge": RANDOM.random(200) * 1e30,
    "member": cycled("yes", None),
}


@pytest.mark.parametrize("as_csv", [False, True])
def test_unsuited_columns_are_left_out_with_a_reason_and_measurements_are_kept(tmp_path, as_csv):
    table = two_blobs(**SUITED, **{name: values for name, (values, _) in UNSUITED.items()})
    table.write_csv(tmp_path / "rows.csv")
    summary = train(tmp_path / "rows.csv" if as_csv else table).summary
    assert summary.columns == ["x", "y", *SUITED]
    assert list(summary.left_out) == list(UNSUITED)
    for name, (_, word) in UNSUITED.items():
        assert word in summary.left_out[name], name


def test_a_column_past_the_counting_limit_is_left_out_unless_asked_for():
    names = [f"n{row}" if row % 2 else "common" for row in range(24_000)]
    table = two_blobs(24_000, name=names)
    assert "10,000" in train(table, k=1).summary.left_out["name"]
    with pytest.warns(KferryWarning, match="12,001 categories"):
        assert feature_names(train(table, k=1, columns="name", categorical="name", max_categories=1)) == ["name=common"]


def test_a_column_that_is_asked_for_is_kept():
    run = train(two_blobs(id=ROWS, five=cycled(5.0)), k=2, columns="five,id,x")
    assert feature_names(run) == ["five", "id", "x"]
    assert [cluster.center["five"] for cluster in run.summary.clusters] == [5, 5]


@pytest.mark.parametrize(
    ("values", "problem"), [(DAYS, "dates"), (cycled(["a"], ["b"]), "nested"), (cycled(None), "no values")]
)
def test_a_column_that_cannot_be_clustered_is_refused_when_asked_for(values, problem):
    table = two_blobs(odd=values)
    assert "odd" in train(table).summary.left_out
    with pytest.raises(DataError, match=f"'odd'.*{problem}"):
        train(table, columns=["x", "odd"])


def test_a_table_with_nothing_to_cluster_says_why():
    with pytest.raises(DataError, match=r"no column to cluster.*id.*dates"):
        train(pl.DataFrame({"id": ROWS, "day": DAYS}))
    with pytest.raises(DataError, match="no rows"):
        train(two_blobs().clear())


def test_names_in_options_match_in_any_letter_case_and_a_slip_gets_a_hint():
    assert train(PENGUINS, columns="Body_Mass_G, SEX").summary.columns == ["body_mass_g", "sex"]
    with pytest.raises(DataError, match=r"^exclude.*'yaer'.*'year'"):
        train(PENGUINS, exclude="yaer")


def test_penguins_features_and_gaps():
    run = train(PENGUINS, exclude="species", categorical="year")
    islands = ["island=Biscoe", "island=Dream", "island=Torgersen"]
    assert feature_names(run) == [*islands, *MEASURES, "sex=female", "sex=male", "year=2007", "year=2008", "year=2009"]
    assert run.summary.population.gaps == {"island": 0, **dict.fromkeys(MEASURES, 2), "sex": 11, "year": 0}


def test_na_is_a_gap_in_text_files_only(tmp_path):
    table = pl.DataFrame({"region": ["NA", "east", "west", "east"]})
    for kind, write in {"csv": table.write_csv, "parquet": table.write_parquet}.items():
        (tmp_path / kind).mkdir()
        write(tmp_path / kind / f"part.{kind}")
    for data in (tmp_path / "csv", tmp_path / "csv" / "*"):
        assert train(data, k=1).model.inputs[0].categories == ("east", "west")
    for data in (tmp_path / "parquet", table):
        assert train(data, k=1).model.inputs[0].categories == ("NA", "east", "west")


def test_missing_sets_the_spellings_of_a_gap(tmp_path):
    path = write_csv(tmp_path, "x,region", "1,NA", "-999,EU", "3,-", "5,NA")
    run = train(path, k=1, missing="-,-999")
    assert feature_names(run) == ["x", "region=EU", "region=NA"]
    assert run.summary.clusters[0].center["x"] == 3
    assert run.summary.population.gaps == {"x": 1, "region": 1}
    run.save(tmp_path, no_report=True)
    for format in ("pmml", "pfa", "onnx"):
        distances = load(tmp_path / f"model.{format}").score({"x": [-999.0, 3.0], "region": ["EU", "EU"]})["distance"]
        assert distances[0] == distances[1]


@pytest.mark.parametrize("word", ["oops", "12 kg", "inf", "1e150"])
def test_a_stray_value_among_numbers_is_named_with_its_line(tmp_path, word):
    path = write_csv(tmp_path, "x,y", *(f"{row % 7},{word if row == 30 else row % 5}" for row in range(60)))
    with pytest.raises(DataError, match=rf"rows\.csv, line 32, column 'y': '{word[:2]}"):
        train(path)


def test_one_word_never_makes_categories_of_numbers_however_common_it_is():
    with pytest.raises(DataError, match=r"row 1\b.*'unknown' is not a number.*missing="):
        train(two_blobs(size=cycled("1.5", "unknown", "unknown", "unknown", "2.5")))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ([f"{30 + row % 15}.1 mm" for row in ROWS], "30.1 mm"),
        ([f"${row}.50" for row in ROWS], "$0.50"),
        ([f"{row}kg" if row % 2 else str(row) for row in ROWS], "1kg"),
        ([str(18 + row % 41) if row % 4 == 0 else ["refused", "unknown", "old"][row % 3] for row in ROWS], "unknown"),
        (cycled("5", "5", "five"), "five"),
    ],
)
def test_units_and_common_strays_are_named_too(values, named):
    with pytest.raises(DataError, match=f"column 'size': '{re.escape(named)}' is not a number"):
        train(two_blobs(size=values))
    assert train(two_blobs(size=values), categorical="size", max_categories=200).model.inputs[2].categories


def test_a_few_sizes_with_a_unit_are_categories():
    run = train(two_blobs(disk=cycled("64 GB", "128 GB")), k=2, columns="disk")
    assert feature_names(run) == ["disk=128 GB", "disk=64 GB"]


def test_numbers_among_words_are_categories_and_none_is_one_too():
    run = train(two_blobs(grade=cycled("A", "B", "None", "C", "10", "2")), columns="grade")
    assert feature_names(run) == [f"grade={each}" for each in ("A", "B", "C", "None", "2", "10")]


def test_a_first_decimal_far_down_is_a_number(tmp_path):
    path = write_csv(tmp_path, "x", *["1", "3"] * 50_000, "2.5")
    run = train(path, k=1)
    assert isinstance(run.model.inputs[0], NumberInput)
    assert run.summary.clusters[0].center["x"] == pytest.approx(200_002.5 / 100_001, rel=1e-12)


def test_decimal_commas_are_numbers_and_a_doubt_names_the_option(tmp_path):
    clear = write_csv(tmp_path, "x;y", "1,5;1", "2,25;2", "1.000,25;4")
    assert train(clear, k=1).summary.clusters[0].center["x"] == pytest.approx(1004 / 3)
    doubtful = write_csv(tmp_path, "x;y", "1,500;1", "2,250;2")
    with pytest.raises(DataError, match="decimal="):
        train(doubtful, k=1)


def test_merged_spellings_become_aliases():
    run = train(two_blobs(place=cycled("café", "cafe\u0301", " bar", "bar")), columns="place", k=2)
    assert run.model.inputs[0].categories == ("bar", "café")
    assert dict(run.model.inputs[0].aliases) == {" bar": "bar", "cafe\u0301": "café"}
    assert [cluster.size for cluster in run.summary.clusters] == [100, 100]


def test_max_categories_keeps_the_heaviest():
    table = two_blobs(kind=cycled("a", "a", "a", "b", "b", "c"), w=cycled(*[1.0] * 5, 2.5))
    with pytest.warns(KferryWarning, match="max_categories="):
        assert feature_names(train(table, columns="kind", max_categories=2)) == ["kind=a", "kind=b"]
    with pytest.warns(KferryWarning, match="max_categories="):
        assert feature_names(train(table, columns="kind", max_categories=2, weight="w")) == ["kind=a", "kind=c"]


@pytest.mark.parametrize("rows", [3, 300, 5000])
@pytest.mark.parametrize("distinct", [1, 2, 40, 2**62])
def test_the_sketch_behind_ids_holds_the_smallest_hashes(rows, distinct):
    hashes = np.random.default_rng(rows).integers(distinct, size=rows).astype(np.uint64)
    assert smallest(hashes, 16).tolist() == sorted(hashes.tolist())[:16]
