"""The rows on which a PMML file checks itself. The round-trip matrix has JPMML verify each of its models too."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from jpmml_evaluator import JavaError
from lxml import etree
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

from kferry.exporters.pmml import to_pmml
from kferry.model import Feature, Model, Taming, TextInput, TextRules
from kferry.pipeline import train
from kferry.pipeline.cli import main
from kferry.scorers import from_sklearn
from tests.conftest import PENGUINS
from tests.exporters.test_pmml import random_model
from tests.roundtrip.trained import trained_case
from tests.runtimes import jpmml_evaluator
from tests.zoo import ZOO, build, number

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")


def verification_rows(content):
    """Each row as text by field name, without its gaps."""
    document = etree.fromstring(content)
    fields = {each.get("column"): each.get("field") for each in document.iterfind(".//{*}VerificationField")}
    rows = document.iterfind(".//{*}ModelVerification/{*}InlineTable/{*}row")
    return [{fields[etree.QName(cell).localname]: cell.text for cell in row} for row in rows]


def tampered(content, path, change, place=0):
    document = etree.fromstring(content)
    change(document.findall(".//{*}" + path.replace("/", "/{*}"))[place])
    return etree.tostring(document)


def assert_fails(content):
    evaluator = jpmml_evaluator(content)
    with pytest.raises(JavaError, match="do not match"):
        evaluator.verify()


@pytest.mark.parametrize("name", ["penguins", "city", "tiny", "tamed", "cosine", "log_and_weights", "components"])
def test_jpmml_notices_a_change_to_any_center(name):
    model = trained_case(name).model
    content = to_pmml(model)

    def nudge(array):
        first, *others = array.text.split()
        array.text = " ".join([repr(float(float(first) + np.ptp(model.centers[:, 0]) / 1000)), *others])

    for position in range(model.k):
        assert_fails(tampered(content, "Cluster/Array", nudge, position))


def test_jpmml_notices_a_changed_imputation():
    content = to_pmml(ZOO["mixed"].model)
    gap = next(name for row in verification_rows(content) for name in "abc" if name not in row)
    place = ZOO["mixed"].model.input_names.index(gap)
    assert_fails(tampered(content, "MiningField", lambda field: field.set("missingValueReplacement", "9"), place))


def test_jpmml_notices_a_large_id_that_is_off_by_one():
    content = to_pmml(build([number("a")], k=1, ids=[2_000_000_000]))
    jpmml_evaluator(content).verify()
    assert_fails(tampered(content, "Cluster", lambda cluster: cluster.set("id", "2000000001")))


def test_random_models_pass_their_own_verification():
    contents = [to_pmml(random_model(seed)) for seed in range(100)]
    for content in contents:
        jpmml_evaluator(content).verify()
    assert sum(map(bool, map(verification_rows, contents))) > 50


def test_any_name_and_category_works():
    texts = ("a\nb", "a\r\nb", "a\tb", " ", " a ", "]]>", "kferry_unknown")
    names = ["x2", "x1", "row", "data:x", "xml", "1", " ", "emb[0]", "cluster", "distance", "input", "output"]
    content = to_pmml(build([*map(number, names), *(TextInput(f"t\n{at}", texts) for at in range(9))], k=9))
    jpmml_evaluator(content).verify()
    cells = {text for row in verification_rows(content) for name, text in row.items() if name.startswith("t\n")}
    assert cells == {*texts, "kferry_kferry_unknown"}


@pytest.mark.parametrize("options", [{"scale": "none"}, {"scale": "minmax"}, {"log": ["spend"]}, {}])
def test_no_number_is_the_users_even_if_each_center_is_a_row(options):
    table = pl.DataFrame({"spend": [3.0, 3.5, 4, 7, 90, 2e6], "visits": [0.0, 1, 0, 2, 5, 400]})
    rows = verification_rows(to_pmml(train(pl.concat([table] * 20), k=6, **options).model))
    assert len(rows) > 6
    for column in table:
        assert not {float(row[column.name]) for row in rows if column.name in row} & set(column)
    assert all(row.keys() & set(table.columns) for row in rows)


def test_a_center_at_a_cap_does_not_give_the_cap():
    x = number("x")
    model = Model([x], [Feature("x", Taming(1234.5, 9e9, 3).on(x.value))], np.array([[0.0], [1e-3]]))
    values = [float(row["x"]) for row in verification_rows(to_pmml(model))]
    assert values
    assert 1234.5 not in values


def test_a_row_of_categories_alone_always_has_an_unknown_one():
    rows = verification_rows(to_pmml(ZOO["only_text"].model))
    assert len(rows) > 4
    assert all("kferry_unknown" in row.values() for row in rows)


def test_a_model_that_takes_only_known_categories_has_no_block():
    closed = TextInput("t", ("a", "b"), rules=TextRules(closed=True, invalid="return_invalid"))
    assert b"ModelVerification" not in to_pmml(build([closed]))


def test_the_block_stays_small():
    assert len(verification_rows(to_pmml(ZOO["wide"].model))) == 2
    rows = verification_rows(to_pmml(build([number(name) for name in "abcdefgh"], k=5000)))
    assert len(rows) == 32
    assert len({row["cluster"] for row in rows}) >= 28


def test_no_row_is_near_a_tie():
    model = build([number("a"), number("b")], k=3)
    centers = np.array([[0.0, 0], [1e-12, 0], [5, 5]])
    assert {row["cluster"] for row in verification_rows(to_pmml(replace(model, centers=centers)))} == {"2"}


def test_train_convert_and_rename_give_the_same_rows(tmp_path):
    train(PENGUINS, k=3, no_report=True, out=tmp_path / "run")
    content = (tmp_path / "run" / "model.pmml").read_bytes()
    assert {row["cluster"] for row in verification_rows(content)} == {"0", "1", "2"}
    for format in ("pfa", "onnx"):
        out = tmp_path / f"from_{format}.pmml"
        assert main(["convert", str(tmp_path / "run" / f"model.{format}"), "--out", str(out)]) == 0
        assert verification_rows(out.read_bytes()) == verification_rows(content)

    assert main(["rename", str(tmp_path / "run"), "--names", "a,b,c"]) == 0
    renamed = (tmp_path / "run" / "model.pmml").read_bytes()
    assert renamed != content
    assert verification_rows(renamed) == verification_rows(content)
    jpmml_evaluator(renamed).verify()


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_rows_reach_every_cluster_behind_a_power_transformer(method):
    table = pl.read_csv(PENGUINS, null_values="NA").select("bill_length_mm", "body_mass_g").drop_nulls()
    pipeline = make_pipeline(PowerTransformer(method), KMeans(5, n_init=1, random_state=0)).fit(table.to_numpy())
    assert len({row["cluster"] for row in verification_rows(to_pmml(from_sklearn(pipeline)))}) == 5
