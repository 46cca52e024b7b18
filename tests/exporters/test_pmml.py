import math
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from lxml import etree

from kferry.exporters.pmml import to_pmml
from kferry.model import (
    Feature,
    Interval,
    Model,
    NumberInput,
    NumberRules,
    TextInput,
    TextRules,
    UnsupportedModelError,
    expressions as ex,
)
from kferry.model.expressions import INVALID, MISSING
from kferry.model.formulas import portable_log1p, total, unit_length
from kferry.scorers.readers.pmml import read_pmml
from tests.runtimes import assert_identical, score_by_definition, score_in
from tests.zoo import ZOO, build, number, one_hot

RUNTIMES = ("pypmml", "jpmml")
TEXTS = ["a", "b", " a", "?", "bad", "other"]


def find(content, path):
    return etree.fromstring(content).findall(".//{*}" + path.replace("/", "/{*}"))


def attributes(content, path):
    return [dict(element.attrib) for element in find(content, path)]


def on_expressions(inputs, expressions, **options):
    return build(inputs, [Feature(f"f{place}", each) for place, each in enumerate(expressions)], **options)


def random_inputs(rng):
    def treatment():
        return rng.choice(["as_is", "as_is", "as_missing", "as_value", "return_invalid"])

    def number_rules():
        return NumberRules(
            missing_values=rng.choice([(), (2.0,)]),
            invalid_values=rng.choice([(), (-1.0,)]),
            valid=rng.choice([(), (Interval(-2.0, 9.0, False),), (Interval(high=1.0), Interval(2.5, 2.5))]),
            invalid=treatment(),
            invalid_replacement=rng.choice([0.75, MISSING]),
            outliers=rng.choice(["as_is", "as_missing", "as_extreme"]),
            low=rng.choice([-1.5, -math.inf]),
            high=2.25,
            replacement=rng.choice([0.1, 0.1, MISSING, MISSING, INVALID]),
        )

    rules = TextRules(
        missing_values=rng.choice([(), ("?",)]),
        invalid_values=rng.choice([(), ("bad",)]),
        closed=rng.random() < 0.5,
        invalid=treatment(),
        invalid_replacement=rng.choice(["b", "other", None]),
        replacement=rng.choice(["a", "other", None]),
        required=rng.random() < 0.2,
    )
    text = TextInput("t", ("a", "b"), rng.choice([(), ((" a", "a"),)]), rules)
    return [NumberInput("x", number_rules()), NumberInput("y", number_rules()), text]


def random_model(seed):
    """Every kind of node and rule, with missing and invalid values in any place."""
    rng = random.Random(seed)
    x, y, text = inputs = random_inputs(rng)

    def value():
        return rng.choices([0.0, 1.0, 0.3, -2.7, MISSING, INVALID], [4, 4, 4, 4, 2, 1])[0]

    def operand():
        return rng.choice(pool) if rng.random() < 0.8 else ex.Constant(value())

    pool = [x.value, y.value, text.indicator("a", value())]
    makers = [
        lambda: ex.arithmetic(rng.choice("++-*/"), operand(), operand()),
        lambda: ex.choose(operand(), rng.choice(["<", "<=", "=="]), operand(), operand(), operand()),
        lambda: ex.fill_missing(operand(), value()),
        lambda: ex.call(rng.choice(["sqrt", "floor", "float32"]), rng.choice(pool[:2]) * 1.7 + operand()),
        lambda: text.lookup({each: value() for each in rng.sample(TEXTS, rng.randrange(4))}, value(), value()),
        lambda: total(operand() for _ in range(4)),
        lambda: ex.Reference("x") if rng.random() < 0.2 else x.value,
    ]
    for _ in range(8):
        pool.append(rng.choice(makers)())
    return on_expressions(inputs, [*rng.sample(pool[3:], 3), ex.Constant(0.5)])


def random_rows(count=40):
    rng = random.Random(0)
    numbers = [None, -3.3, -1.0, -1e-20, 0.0, 0.1, 0.7, 1.0, 2.0, 2.5, 3e10 + 0.5]
    columns = {"x": numbers, "y": numbers, "t": [*TEXTS, None, "a", "b"]}
    return pl.DataFrame({name: rng.choices(values, k=count) for name, values in columns.items()})


def test_random_models_read_back_equal():
    for seed in range(400):
        model = random_model(seed)
        assert read_pmml(to_pmml(model)) == model, seed


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_random_models_give_the_same_bits(runtime):
    rows, compared = random_rows(), 0
    for seed in range(60):
        model = random_model(seed)
        expected = score_by_definition(model, rows)
        if expected.ids.count(None) < len(rows) * 0.7:
            assert_identical(score_in(runtime, to_pmml(model), rows), expected)
            compared += 1
    assert compared > 20


@pytest.mark.shared
def test_random_models_pass_the_schema(shared):
    schema = etree.XMLSchema(etree.parse(shared / "pmml-4-4-1.xsd"))
    for seed in range(100):
        schema.assertValid(etree.fromstring(to_pmml(random_model(seed))))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_float32_rounds_ties_to_even(runtime):
    x = number("x")
    model = Model([x], [Feature("x", ex.call("float32", x.value))], np.zeros((1, 1)), measure="manhattan")
    singles = np.random.default_rng(0).uniform(0.1, 1000, 40).astype(np.float32)
    ties = (singles.astype(np.float64) + np.nextafter(singles, np.float32(np.inf))) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    found = score_in(runtime, to_pmml(model), pl.DataFrame({"x": values}))
    np.testing.assert_array_equal(found.distances, values.astype(np.float32).astype(np.float64))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_functions_and_measures_that_runtimes_round_differently(runtime):
    x, y = inputs = [number("x", MISSING), number("y")]
    calls = [ex.call(name, x.value) for name in ("ln", "log1p", "exp")] + [ex.call("pow", x.value, y.value)]
    features = [Feature("f", each) for each in calls]
    features += [
        Feature("g", y.value, compare="gaussian", similarity_scale=0.7),
        Feature("e", y.value, compare="equal"),
    ]
    model = build(inputs, features, measure="minkowski", power=3.0)
    rows = pl.DataFrame({"x": [0.3, 2.0, None], "y": [1.5, None, -0.5]})
    content, expected = to_pmml(model), score_by_definition(model, rows)
    found = score_in(runtime, content, rows)
    assert found.ids == expected.ids
    np.testing.assert_allclose(found.distances, expected.distances, rtol=1e-14)
    assert read_pmml(content) == model


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_row_that_the_model_refuses_gets_no_cluster(runtime):
    x = number("x")
    model = on_expressions([x], [ex.choose(x.value, "<", 0.0, INVALID, x.value)], k=1)
    found = score_in(runtime, to_pmml(model), pl.DataFrame({"x": [-1.0, 1.0]}))
    assert [id == "0" for id in found.ids] == np.isfinite(found.distances).tolist() == [False, True]


@pytest.mark.parametrize("replacement", [0.25, MISSING])
def test_long_chains_stay_shallow(replacement):
    inputs = [number(f"x{place}", replacement) for place in range(2000)]
    model = on_expressions(inputs, [total(each.value * 0.3 for each in inputs)])
    content = to_pmml(model)
    assert max(len(list(each.iterancestors())) for each in find(content, "FieldRef")) < 40
    assert read_pmml(content) == model


def test_cosine_of_logarithms_stays_shallow_and_small():
    inputs = [number(f"x{place}") for place in range(40)]
    model = on_expressions(inputs, unit_length([portable_log1p(each.value) for each in inputs]))
    content = to_pmml(model)
    assert max(len(list(each.iterancestors())) for each in find(content, "FieldRef")) < 40
    assert len(find(content, "*")) < 40 * 500  # So 2,000 such columns are within the reader's million elements.
    assert read_pmml(content) == model


def test_rules_are_declared_and_not_computed():
    age = number("age", 40.0, outliers="as_extreme", low=18.0, high=90.0)
    color = TextInput("color", ("red", "blue"))
    content = to_pmml(build([age, color], [Feature("age", age.value), *one_hot(color)]))
    assert attributes(content, "MiningField") == [
        {
            "name": "age",
            "outliers": "asExtremeValues",
            "lowValue": "18.0",
            "highValue": "90.0",
            "missingValueReplacement": "40.0",
        },
        {"name": "color", "invalidValueTreatment": "asIs"},
    ]
    assert attributes(content, "DerivedField/*") == [
        {"field": "color", "value": value, "mapMissingTo": "0.0"} for value in ("red", "blue")
    ]
    assert [each["field"] for each in attributes(content, "ClusteringField")] == ["age", "color=red", "color=blue"]


def test_imputation_inside_an_expression_moves_to_the_mining_schema():
    content = to_pmml(on_expressions([NumberInput("x")], [ex.fill_missing(ex.Reference("x"), 2.5)]))
    assert attributes(content, "MiningField") == [{"name": "x", "missingValueReplacement": "2.5"}]


def test_field_names_never_collide():
    inputs = [number(name) for name in ("x", "feature(x)", "step(1)", "cluster", "squared_distance")]
    shared = inputs[0].value * 3.0
    features = [Feature(name, shared + place) for place, name in enumerate(["x", "x", "distance", "", "\x01"], 1)]
    content = to_pmml(build(inputs, features))
    names = [each["name"] for tag in ("DataField", "DerivedField", "OutputField") for each in attributes(content, tag)]
    assert len(set(names)) == len(names)
    assert names[-3:] == ["kferry_cluster", "kferry_squared_distance", "distance"]


def test_labels_and_aliases_survive():
    model = ZOO["aliases"].model
    model = replace(model, features=[replace(each, name=each.name + "\x00\uffff") for each in model.features])
    read = read_pmml(to_pmml(model))
    assert [each.name for each in read.features] == [each.name for each in model.features]
    assert (read.inputs[1].categories, read.inputs[1].aliases) == (model.inputs[1].categories, model.inputs[1].aliases)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_white_space_in_categories_is_kept(runtime):
    texts = ("a\nb", "a\r\nb", "a\tb", " ", " a ", "a")
    column = TextInput("t\n", texts)
    model = on_expressions(
        [column], [column.indicator("a\r\nb"), column.lookup(dict(zip(texts, range(1, 7), strict=True)), 9, 8)]
    )
    content, rows = to_pmml(model), pl.DataFrame({"t\n": [*texts, "a b"]})
    assert read_pmml(content) == model
    assert_identical(score_in(runtime, content, rows), score_by_definition(model, rows))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build([number("a\x01")]), r"column name 'a\\x01'.*U\+0001"),
        (build([TextInput("t", ("ok", "\x1b[0m"))]), r"category of 't'.*U\+001B"),
        (build([number("a")], k=1, names=["\uffff"]), r"cluster name.*U\+FFFF"),
        (build([number("a")], k=1, ids=["\x00"]), r"cluster id.*U\+0000"),
    ],
)
def test_text_that_xml_cannot_hold_is_refused_by_name(model, message):
    with pytest.raises(UnsupportedModelError, match=message):
        to_pmml(model)
