import random
from dataclasses import replace

import numpy as np
import onnx
import polars as pl
import pytest
from onnx.reference import ReferenceEvaluator

from kferry.exporters import serialize
from kferry.exporters.onnx import to_onnx
from kferry.model import Feature, Model, TextInput, UnsupportedModelError, expressions as ex, onnx_graphs
from kferry.model.formulas import portable_log1p, unit_length
from kferry.scorers.readers.onnx import read_onnx
from tests.onnx_graphs import all_nodes, column_feeds, run_onnx
from tests.runtimes import score_by_definition
from tests.zoo import ZOO, build, number, scaled

LETTERS = TextInput("letter", tuple("pqrstuv"))
NUMBERS = (0.0, 1.0, -1.0, 2.0, 0.3, -7.5, 1e-60, 1 + 1e-9, 1e200)


def assert_scores_as_defined(model, rows, ulps=0):
    """Bad rows included: they must come out as -1 and NaN."""
    content = to_onnx(model)
    onnx.checker.check_model(content, full_check=True)
    assert read_onnx(content) == model
    found, expected = run_onnx(content, column_feeds(rows)), score_by_definition(model, rows)
    np.testing.assert_allclose(found["distance"], expected.distances, rtol=ulps * 2.0**-52, atol=0)
    assert found["cluster"].tolist() == [int(id or -1) for id in expected.ids]


def random_model(chance):
    """Any graph of the exact nodes, with gaps, invalid values and the constants that optimizers rewrite."""
    special = (*NUMBERS, ex.MISSING, ex.INVALID)
    inputs = [number("a", ex.MISSING), number("b", chance.choice(special)), LETTERS]
    pool = [inputs[0].value, inputs[1].value]

    def operand():
        return ex.Constant(chance.choice(special)) if chance.random() < 0.3 else chance.choice(pool)

    def lookup():
        table = {text: chance.choice(special) for text in LETTERS.categories[: chance.randrange(8)]}
        return LETTERS.lookup(table, chance.choice(special), chance.choice(special))

    makers = [
        *[lambda: ex.arithmetic(chance.choice("+-*/"), operand(), operand())] * 4,
        lambda: ex.choose(operand(), chance.choice(["<", "<=", "=="]), operand(), operand(), operand()),
        lambda: ex.call(chance.choice(["sqrt", "floor", "float32"]), operand()),
        lambda: ex.fill_missing(operand(), chance.choice(special)),
        lambda: LETTERS.indicator(chance.choice("pq")),
        lookup,
    ]
    for _ in range(chance.randrange(1, 9)):
        pool.append(chance.choice(makers)())
    features = [
        Feature(
            "f",
            ex.fill_missing(expression, 0.5) if chance.random() < 0.5 else expression,
            weight=chance.choice([1.0, 1.0, 0.3, 0.0]),
            compare=chance.choice(["difference"] * 6 + ["delta", "equal"]),
            missing_weight=chance.choice([1.0, 0.5, 0.0 if position else 1.0]),
        )
        for position, expression in enumerate(pool[-chance.randrange(1, 4) :])
    ]
    centers = [[chance.choice(NUMBERS[:-1]) for _ in features] for _ in range(chance.randrange(1, 4))]
    return Model(inputs, features, np.array(centers), chance.choice(["euclidean", "manhattan", "chebyshev"]))


@pytest.fixture(scope="module")
def awkward_rows():
    values = [*NUMBERS, None, np.inf, -np.inf]
    a, b, letter = pl.DataFrame({"a": values}), pl.DataFrame({"b": values}), pl.DataFrame({"letter": [*"pqvz", None]})
    return a.join(b, how="cross").join(letter, how="cross")


@pytest.mark.parametrize("seed", range(200))
def test_random_models_score_as_defined_and_read_back(seed, awkward_rows):
    assert_scores_as_defined(random_model(random.Random(seed)), awkward_rows)


@pytest.mark.parametrize("replacement", [0.25, ex.MISSING])
@pytest.mark.parametrize("formula", [lambda a, b: unit_length([a, b]), lambda a, b: [portable_log1p(a), b]])
def test_formulas_refuse_the_rows_that_the_definition_refuses(formula, replacement, awkward_rows):
    inputs = [number("a", replacement), number("b", replacement)]
    features = [Feature("f", each) for each in formula(inputs[0].value, inputs[1].value)]
    assert_scores_as_defined(build(inputs, features), awkward_rows.drop("letter"))


@pytest.mark.parametrize("replacement", [0.25, ex.MISSING])
@pytest.mark.parametrize("name", ["ln", "log1p", "exp", "pow"])
def test_library_functions_agree_closely(name, replacement, awkward_rows):
    a, b = number("a", replacement), number("b", replacement)
    value = ex.call(name, a.value, b.value) if name == "pow" else ex.call(name, a.value)
    model = Model([a, b], [Feature("f", ex.fill_missing(value, 3.0))], np.zeros((1, 1)), "manhattan")
    assert_scores_as_defined(model, awkward_rows.drop("letter"), ulps=4)


@pytest.mark.parametrize("change", [{"measure": "minkowski", "power": 3.0}, {"measure": "minkowski", "power": 0.7}, {}])
def test_minkowski_and_gaussian_agree_closely(change):
    case = ZOO["field_weights"]
    first, *others = case.model.features
    model = replace(case.model, features=[replace(first, compare="gaussian", similarity_scale=1.7), *others], **change)
    assert_scores_as_defined(model, case.rows, ulps=16)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: ex.arithmetic("/", 1.0, a) * b,
        lambda a, b: b * ex.arithmetic("/", 1.0, a),
        lambda a, b: (a - 1e-50) / (1 + 1e-9),
        lambda a, b: (a + 1e-50) * (1 - 1e-9),
        lambda a, b: ex.call("float32", a) + b,
    ],
)
def test_the_optimizer_changes_no_bit(formula):
    a, b = number("a"), number("b")
    model = Model([a, b], [Feature("f", formula(a.value, b.value))], np.zeros((1, 1)), "manhattan")
    values = np.random.default_rng(0).normal(size=(200, 2)) * np.repeat([[1.0, 1.0], [1e-50, 1.0]], 100, axis=0)
    assert_scores_as_defined(model, pl.DataFrame(values, schema=["a", "b"]))


@pytest.mark.parametrize("count", [0, 1, 127, 128, 129, 256, 1000])
def test_any_number_of_rows_around_a_block(count):
    model = build([number("a"), LETTERS], k=256)
    rows = pl.DataFrame({"a": np.linspace(-5, 5, count), "letter": pl.Series([*"pqz" * count][:count], dtype=str)})
    assert_scores_as_defined(model, rows)


def test_the_reference_evaluator_agrees():
    case = ZOO["field_weights"]
    cluster, distance = ReferenceEvaluator(to_onnx(case.model)).run(None, column_feeds(case.rows))
    assert np.ravel(cluster).tolist() == [int(id or -1) for id in case.expected.ids]
    np.testing.assert_array_equal(np.ravel(distance), case.expected.distances)


@pytest.mark.parametrize(
    ("ids", "bad_id"), [((), -1), ([-1, 5, 6, -4], -5), (["a", "b", "c", "d"], "")], ids=["default", "taken", "text"]
)
def test_a_bad_row_gets_no_real_cluster(ids, bad_id):
    model = build([number("a")], ids=ids, names=list("wxyz"))
    found = run_onnx(to_onnx(model), {"a": np.array([[np.inf], [1e200]])})
    assert (found["cluster"].tolist(), found["cluster_name"].tolist()) == ([bad_id] * 2, [""] * 2)
    assert np.isnan(found["distance"]).all()


def test_inputs_keep_their_names_whatever_the_graph_calls_its_own_values():
    graph = onnx.load_from_string(to_onnx(ZOO["names"].model)).graph
    names = [*(name for node in all_nodes(graph) for name in node.output), *(each.name for each in graph.initializer)]
    model = build([number(name) for name in (*names, "block", "so_far", "feature")], names=list("wxyz"))
    content = to_onnx(model)
    onnx.checker.check_model(content, full_check=True)
    found = run_onnx(content, {name: np.ones((1, 1)) for name in model.input_names})
    assert list(found) == ["kferry_cluster", "kferry_distance", "kferry_cluster_name"]


@pytest.mark.parametrize("layout", ["matrix", "positional"])
def test_a_matrix_input_keeps_its_column_names_without_the_metadata(layout):
    model = build([number("größe"), number("X")], layout=layout)
    document = onnx.load_from_string(to_onnx(model))
    del document.metadata_props[:]
    read = read_onnx(document.SerializeToString())
    assert (read, read.layout) == (model, layout)
    assert run_onnx(to_onnx(model), {"X": np.zeros((0, 2))})["cluster"].shape == (0,)


@pytest.mark.parametrize(
    "formula", [list, unit_length, lambda values: map(portable_log1p, values)], ids=["scaled", "cosine", "log"]
)
def test_the_graph_hardly_grows_with_the_columns(formula):
    def nodes(columns):
        inputs = [number(f"c{each}", each / 7) for each in range(columns)]
        features = formula([scaled(column, 0.5 + at, 2.0 + at).expression for at, column in enumerate(inputs)])
        content = to_onnx(build(inputs, [Feature("f", each) for each in features]))
        return len(list(all_nodes(onnx.load_from_string(content).graph)))

    assert nodes(250) <= nodes(4) + 50


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (build([number("a"), LETTERS], layout="matrix"), "text column 'letter'"),
        (build([number("a")], ids=["", "b", "c", "d"]), "empty cluster id"),
        (build([TextInput("t", ("\ud800",))]), "UTF-8"),
    ],
)
def test_what_onnx_cannot_hold_is_refused(model, message):
    with pytest.raises(UnsupportedModelError, match=message):
        serialize(model, "onnx")


@pytest.mark.parametrize("name", ["portable_log", "many_clusters", "output_collisions"])
def test_every_node_has_a_name_of_its_own(name):
    """onnxruntime 1.18 to 1.21 names each fused Split after a Gather that it replaces, and refuses two of one name."""
    graphs = onnx_graphs(onnx.load_from_string(to_onnx(ZOO[name].model)).graph)
    names = [node.name for graph in graphs for node in graph.node]
    assert all(names)
    assert len(set(names)) == len(names)
