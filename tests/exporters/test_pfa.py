import json
import math
import random
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st

from kferry.exporters import avro_names
from kferry.exporters.pfa import to_pfa
from kferry.model import Feature, Model, NumberInput, TextInput, expressions as ex
from kferry.model.formulas import portable_log1p, unit_length
from kferry.scorers.readers.pfa import read_pfa
from tests.runtimes import score_by_definition, score_in

A, B, KIND = NumberInput("a"), NumberInput("b"), TextInput("kind")
NUMBERS = [None, math.nan, math.inf, -math.inf, 0.0, 1.0, -2.5, 0.1, 3e7]
ROWS = pl.DataFrame(
    [(a, b, [None, "", "x", "y", "z"][(i + 2 * j) % 5]) for i, a in enumerate(NUMBERS) for j, b in enumerate(NUMBERS)],
    schema={"a": pl.Float64, "b": pl.Float64, "kind": pl.String},
    orient="row",
)


def assert_titus_agrees(model, rows, rtol=0.0):
    content = to_pfa(model)
    assert read_pfa(content) == model
    found, expected = score_in("titus", content, rows), score_by_definition(model, rows)
    assert found.ids == expected.ids
    assert all("bad row" in error for error in found.errors.values())
    np.testing.assert_allclose(found.distances, expected.distances, rtol=rtol, atol=0)


def random_expression(rng, size):
    def constant():
        return rng.choice([0.0, 1.0, -2.5, 0.1, 7.0, 1 / 3, ex.MISSING, ex.INVALID])

    def table():
        return KIND.lookup({key: constant() for key in rng.sample("xy", rng.randint(0, 2))}, constant(), constant())

    nodes = [A.value, B.value, ex.fill_missing(A.value, 2.0), table()]

    def node():
        return rng.choice(nodes[-4:] if rng.random() < 0.9 else [ex.Constant(constant())])

    makers = [
        lambda: ex.arithmetic(rng.choice("+-*/"), node(), node()),
        lambda: ex.arithmetic(rng.choice("+-*/"), node(), rng.choice(nodes)),
        lambda: ex.choose(node(), rng.choice(["<", "<=", "=="]), node(), rng.choice(nodes), node()),
        lambda: ex.fill_missing(node(), constant()),
        lambda: ex.call(rng.choice(["sqrt", "floor", "float32"]), node()),
        table,
    ]
    for _ in range(size):
        nodes.append(rng.choice(makers)())
    return nodes[-1]


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_keeps_its_bits_and_its_missing_and_invalid_values(seed):
    rng = random.Random(seed)
    features = [Feature("f", random_expression(rng, rng.randint(1, 8))), Feature("g", KIND.indicator("x"))]
    assert_titus_agrees(Model([A, B, KIND], features, np.array([[0.3, 0.0], [-1.1, 1.0]])), ROWS)


def test_any_graph_is_read_back_equal():
    for seed in range(500):
        rng = random.Random(seed)
        graphs = [random_expression(rng, rng.randint(1, 15)) for _ in range(3)]
        features = [Feature("f", each, missing_weight=rng.choice([0.5, 1, 2.5])) for each in graphs]
        model = Model([A, B, KIND], features, np.eye(3))
        assert read_pfa(to_pfa(model)) == model, seed


@pytest.mark.parametrize("compare", ["difference", "delta", "equal", "gaussian"])
@pytest.mark.parametrize(
    ("measure", "power"),
    [("euclidean", 2), ("manhattan", 2), ("chebyshev", 2), ("minkowski", 1), ("minkowski", 2), ("minkowski", 3.5)],
)
def test_measures_weights_and_the_missing_rule(measure, power, compare):
    features = [
        Feature("a", A.value, 0.3, compare, similarity_scale=1.7, missing_weight=2.0),
        Feature("b", B.value),
        Feature("kind", KIND.indicator("x", ex.MISSING), weight=2.0, missing_weight=0.1),
    ]
    model = Model([A, B, KIND], features, np.array([[1.0, 0.2, 0.0], [0.1, -2.0, 1.0]]), measure, power)
    is_exact = measure != "minkowski" and compare != "gaussian"
    assert_titus_agrees(model, ROWS[::2], rtol=0 if is_exact else 1e-13)


@pytest.mark.parametrize("name", ["ln", "log1p", "exp", "pow"])
def test_the_runtimes_own_functions(name):
    value = ex.call(name, A.value / 1e6, *([B.value / 1e7] if name == "pow" else []))
    model = Model([A, B, KIND], [Feature("f", value)], np.array([[-3.0], [5.0]]))
    assert_titus_agrees(model, ROWS, rtol=1e-12)


def test_text_stays_text():
    texts = ["@", "null", "it's", '"', "\\", "a\nb", "{0}", "%s", "体重🐧", "') + str(1) + ('", "input.a", "\u2028"]
    column = TextInput(" ".join(texts), tuple(texts))
    codes = column.lookup({text: position + 1.0 for position, text in enumerate(texts)}, -1.0, 0.0)
    features = [Feature("code", codes), *(Feature(text, column.indicator(text)) for text in texts)]
    centers = np.column_stack([np.arange(1.0, len(texts) + 1), np.eye(len(texts))])
    model = Model([column], features, centers, ids=texts, names=texts[::-1])
    found = score_in("titus", to_pfa(model), pl.DataFrame({column.name: texts}))
    assert (found.ids, found.distances.tolist()) == (texts, [0.0] * len(texts))
    assert read_pfa(to_pfa(model)) == model


def test_the_records_that_another_platform_sees():
    inputs = [NumberInput("a b"), TextInput("a_b"), NumberInput("distance")]
    model = Model(inputs, [Feature("a", inputs[0].value)], np.array([[0.0], [1.0]]), names=["low", "high"])
    document = json.loads(to_pfa(model).decode("ascii"), parse_constant=pytest.fail)
    assert document["input"]["fields"] == [
        {"name": "a_b_2", "type": ["double", "null"], "doc": "a b"},
        {"name": "a_b", "type": ["string", "null"], "doc": "a_b"},
        {"name": "distance", "type": ["double", "null"], "doc": "distance"},
    ]
    assert [field["name"] for field in document["output"]["fields"]] == ["cluster", "kferry_distance", "cluster_name"]
    assert json.loads(document["metadata"]["kferry"])["format_version"] == 1


@given(st.lists(st.text("a_2 é1", min_size=1, max_size=4), unique=True))
def test_avro_names_are_legal_and_distinct(names):
    legal = avro_names(names)
    assert len(set(legal)) == len(names)
    for name, result in zip(names, legal, strict=True):
        assert re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", result)
        assert result == name or not (name.isascii() and name.isidentifier())


def test_deep_graphs_are_written_flat():
    logged = unit_length([portable_log1p(ex.fill_missing(column.value, 1.0)) for column in (A, B)])
    chain = logged[0]
    for step in range(1500):
        chain = chain * 0.999 + step / 7
    features = [Feature("a", chain), Feature("b", logged[1])]
    model = Model([A, B, KIND], features, np.array([[1e5, 0.0], [1e5, 1.0]]))
    assert_titus_agrees(model, ROWS[::7])


def test_a_distance_that_overflows_is_an_error():
    model = Model([A], [Feature("a", ex.fill_missing(A.value, 0.0))], np.array([[0.0], [1.0]]))
    found = score_in("titus", to_pfa(replace(model, ids=[5, 9])), pl.DataFrame({"a": [1e200, 0.9]}))
    assert found.ids == [None, "9"]
    assert "no center is at a finite distance" in found.errors[0]
