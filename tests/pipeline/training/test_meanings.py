"""What a column or a row means does not depend on how its table was saved, and no rare value is written anywhere."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from kferry import load, score, train
from kferry.model import DataError, KferryWarning, UnsupportedModelError
from tests.pipeline.training.tables import blobs, customers

RANDOM = np.random.default_rng(0)


def with_column(name, values):
    return pl.DataFrame({"x": np.random.default_rng(0).normal(size=len(values)), name: values})


@pytest.mark.parametrize("name", ["amount_paid", "winning_bid", "Paid", "lipid", "humid", "cell_number"])
def test_a_word_that_ends_like_an_id_is_not_one(name):
    values = RANDOM.choice(9000, 50, replace=False) // (50 if name == "cell_number" else 1)
    assert name in train(with_column(name, values)).model.input_names


@pytest.mark.parametrize("name", ["InvoiceNo", "invoice_number", "userid", "CustomerKey", "Beleg_Nr", "StockCode"])
def test_an_id_may_repeat(name):
    assert train(with_column(name, np.arange(60) // 3 + 700_100)).summary.left_out == {name: "an id, by its name"}


@pytest.mark.parametrize(
    ("others", "missing", "is_category"),
    [
        ("EU AS", None, True),
        ("EMEA APAC", None, True),
        ("EU AS", "NA", False),
        ("M F", None, False),
        ("YES NO", None, False),
        ("red tan", None, False),
    ],
)
def test_na_among_codes_is_a_code(tmp_path, others, missing, is_category):
    with_column("region", [*others.split(), "NA"] * 20).write_csv(path := tmp_path / "in.csv")
    run = train(path, missing=missing)
    assert ("NA" in run.model.inputs[1].categories) == is_category
    assert score(run, path, tmp_path / "out.csv").columns["region"].gaps == (0 if is_category else 20)


def test_a_duration_is_a_number_of_days(tmp_path):
    hours = np.r_[RANDOM.integers(0, 400, 40) * 24, 6, 24, 36, -12]
    frame = with_column("age", hours).to_pandas().assign(age=pd.to_timedelta(hours, "h"))
    frame.to_csv(tmp_path / "in.csv", index=False)
    expected = train(with_column("age", hours / 24))
    for table in (
        tmp_path / "in.csv",
        frame,
        *(pl.from_pandas(frame).cast({"age": pl.Duration(unit)}) for unit in ("ms", "ns")),
    ):
        assert train(table).model == expected.model
    answers = [
        load(expected).score({"x": 0, "age": age})["distance"]
        for age in (0.25, dt.timedelta(hours=6), "0 days 06:00:00")
    ]
    assert len(set(answers)) == 1


@pytest.mark.parametrize("hour", [0, 8])
def test_a_date_has_one_spelling(tmp_path, hour):
    table = with_column("month", [dt.datetime(2020, month, 1, hour) for month in (1, 2)] * 10)
    table.write_csv(tmp_path / "polars.csv")
    table.to_pandas().to_csv(tmp_path / "pandas.csv", index=False)
    kinds = [pl.Datetime("ms"), pl.Datetime("ns"), *[pl.Date] * (not hour)]
    first = train(table, 2, categorical="month")
    assert first.model.inputs[1].categories[0] == "2020-01-01" + " 08:00:00" * bool(hour)
    for each in (*tmp_path.glob("*.csv"), *(table.cast({"month": kind}) for kind in kinds)):
        assert train(each, 2, categorical="month").model == first.model
        assert score(first, each, tmp_path / "out.parquet", overwrite=True).columns["month"].unseen == 0


def test_the_words_true_and_false_satisfy_a_number_input():
    scorer = load(train(with_column("on", [0, 1] * 10), 2, scale="zscore"))
    words, numbers = (scorer.score({"x": [0] * 4, "on": on}) for on in (["True", "false", " TRUE", "0"], [1, 0, 1, 0]))
    assert words["distance"] == numbers["distance"] and words["flags"] == [""] * 4


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"memory_limit": "1KB"}, {"distance": "cosine"}, {"order_by": "w"}]
)
def test_a_row_with_no_value_shapes_nothing(options):
    table = customers(300).with_columns(w=pl.col("orders") % 3 + 1, same=pl.lit("a"), row=pl.int_range(300))
    columns = {"exclude": "w"} if "weight" not in options else {}
    gappy = pl.concat([table[:100], table.clear(40), table[100:]])
    with pytest.warns(KferryWarning, match="40 rows have no value in any clustered column"):
        run = train(gappy, **options, **columns)
    clean = train(table, **options, **columns)
    assert run.model == clean.model and run.model.training == clean.model.training
    if run.labels is not None:
        assert np.delete(run.labels, range(100, 140)).tolist() == clean.labels.tolist()


def test_an_array_row_with_no_value_shapes_nothing():
    rows = blobs([(0, 0), (9, 0)], [20, 10]).to_numpy()
    with pytest.warns(KferryWarning, match="1 row has no value"):
        run = train(np.insert(rows, 3, np.nan, axis=0), 2)
    assert run.model == train(rows, 2).model and run.labels.tolist() == [0] * 21 + [1] * 10


def test_a_rare_value_is_written_nowhere(tmp_path):
    contact = [
        f"secret{row}@example.org" if row < 30 else "four" if row < 34 else ("post", "phone")[row % 2]
        for row in range(600)
    ]
    run = train(with_column("contact", contact), out=tmp_path)
    assert run.model.inputs[1].categories == ("phone", "post")
    assert "31 rare values counted as unseen" in run.summary.preparation["contact"]
    assert [path.name for path in tmp_path.iterdir() if b"@example.org" in path.read_bytes()] == []
    assert len(train(with_column("contact", contact), categorical="contact").model.inputs[1].categories) == 33
    assert "four" in train(with_column("contact", contact[:400])).model.inputs[1].categories  # It is 1% of those.


def test_a_column_of_only_rare_values():
    table = with_column("contact", [f"person {row // 3}" for row in range(600)])
    assert "contact" in train(table).summary.left_out
    with pytest.raises(DataError, match=r"a few rows hold.*categorical="):
        train(table, columns="x,contact")


def test_a_character_that_pmml_cannot_hold_stops_the_job_before_the_fit(tmp_path, monkeypatch):
    monkeypatch.setattr("kferry.pipeline.training.trainer.fit", lambda *_: pytest.fail("the fit began"))
    with pytest.raises(UnsupportedModelError, match=r"'kind'.*U\+0001"):
        train(with_column("kind", ["a\x01b", "c"] * 10), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_formula_that_was_never_calculated_is_no_gap(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2, 3, 4])
        sheet.write_column(0, 1, ["y", 1, 2, 3])
        sheet.write_formula(4, 1, "=A5*2", value="")
    with pytest.raises(DataError, match=r"row 5, column 'y': '#NOT CALCULATED' is not a number"):
        train(tmp_path / "in.xlsx", 2)


def test_the_decimal_mark_of_training_is_carried(tmp_path):
    (tmp_path / "train.tsv").write_text(
        "income\tage\n" + "".join(f"{20 + 3 * row}.000\t{30 + row},5\n" for row in range(20))
    )
    (tmp_path / "new.tsv").write_text("income\tage\n52.000\t40\n")
    run = train(tmp_path / "train.tsv", 2, out=tmp_path / "run", no_report=True)
    score(tmp_path / "run/model.onnx", tmp_path / "new.tsv", tmp_path / "out.parquet")
    assert (
        pl.read_parquet(tmp_path / "out.parquet")["distance"][0] == run.score({"income": 52_000, "age": 40})["distance"]
    )


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda table, path: table.write_csv(path, separator="\t", null_value="NA"),
    "txt": lambda table, path: table.write_csv(path, separator=";", decimal_comma=True, line_terminator="\r\n"),
    "csv.gz": lambda table, path: table.to_pandas().to_csv(path, index=False),
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "xlsx": pl.DataFrame.write_excel,
}


@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
@pytest.mark.parametrize("seed", range(3))
def test_one_table_in_every_format_and_row_order_gives_one_model_and_one_set_of_scores(tmp_path, seed):
    random, rows = np.random.default_rng(seed), 150
    table = customers(rows, seed).with_columns(
        member=random.random(rows) < 0.3,
        code=random.choice(["1", "2", "A", "B", "C"], rows),
        joined=pl.date(2020, 1, pl.int_range(rows) % 28 + 1),
    )
    table = pl.DataFrame([each.clone().scatter(random.choice(rows, 6), None) for each in table]).with_row_index("id")
    expected = train(table, 4)
    scores = expected.score(table).select("cluster", "distance", "flags")
    blank = expected.score(table.clear(1)).select(scores.columns)
    for extension, write in WRITERS.items():
        order = random.permutation(rows)
        write(pl.concat([table[order[:70]], table.clear(1), table[order[70:]]]), path := tmp_path / f"in.{extension}")
        assert train(path, 4).model.fingerprint == expected.model.fingerprint, extension
        score(expected, path, tmp_path / "out.parquet", overwrite=True)
        found = pl.read_parquet(tmp_path / "out.parquet").select(scores.columns)
        assert found.equals(pl.concat([scores[order[:70]], blank, scores[order[70:]]])), extension
