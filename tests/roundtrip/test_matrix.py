"""Models x formats x runtimes: the same cluster, and the same bits of distance."""

from functools import cache

import numpy as np
import onnx
import pytest
from lxml import etree

from kferry.exporters import serialize
from kferry.model import output_name
from kferry.model.formats import READ_FORMATS
from kferry.scorers import load
from tests.roundtrip.trained import RECIPES, trained_case
from tests.runtimes import OUTSIDE, assert_identical, jpmml_evaluator, score_in
from tests.zoo import ZOO

TRAINED = "trained-"
every_case = pytest.mark.parametrize("name", [*ZOO, *(TRAINED + name for name in RECIPES)])
pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")


def case(name):
    return ZOO.get(name) or trained_case(name.removeprefix(TRAINED))


@cache
def exported(name, format):
    return serialize(case(name).model, format)


@every_case
@pytest.mark.parametrize("runtime", OUTSIDE)
def test_an_outside_runtime_gives_the_same_bits(name, runtime):
    assert_identical(score_in(runtime, exported(name, OUTSIDE[runtime]), case(name).rows), case(name).expected)


@pytest.mark.parametrize("name", ["refusing_rules", "skipped_gaps", TRAINED + "cosine"])
@pytest.mark.parametrize("runtime", OUTSIDE)
def test_a_row_that_the_model_refuses_gets_no_cluster_anywhere(name, runtime):
    bad = [row for row, id in enumerate(case(name).expected.ids) if id is None]
    assert set(score_in(runtime, exported(name, OUTSIDE[runtime]), case(name).rows[bad]).ids) == {None}


@every_case
@pytest.mark.parametrize("format", READ_FORMATS)
def test_kferry_reads_the_same_model_back_and_gives_the_same_bits(name, format):
    model, rows, expected = case(name).model, case(name).rows, case(name).expected
    scorer = load(exported(name, format))
    assert scorer.model == model
    assert (scorer.model.layout, scorer.model.training) == (model.layout, model.training)
    assert scorer.model.vectors == model.vectors

    scored = scorer.score(rows, bad_rows="keep")
    ids, distances = (scored[output_name(role, rows.columns)] for role in ("cluster", "distance"))
    assert ids.cast(str).to_list() == expected.ids
    np.testing.assert_array_equal(distances.to_numpy(), expected.distances)


@every_case
def test_jpmml_passes_the_verification_in_the_file(name):
    assert b"<ModelVerification" in exported(name, "pmml")
    jpmml_evaluator(exported(name, "pmml"), lax=len(case(name).model.inputs) > 1000).verify()


@every_case
def test_onnx_passes_the_full_checker(name):
    onnx.checker.check_model(onnx.load_from_string(exported(name, "onnx")), full_check=True)


@pytest.fixture(scope="module")
def pmml_schema(shared):
    return etree.XMLSchema(file=str(shared / "pmml-4-4-1.xsd"))


@pytest.mark.shared
@every_case
def test_pmml_passes_the_schema(name, pmml_schema):
    pmml_schema.assertValid(etree.fromstring(exported(name, "pmml")))
