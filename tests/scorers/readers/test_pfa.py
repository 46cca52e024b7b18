import json
import random

import numpy as np
import polars as pl
import pytest

from kferry.exporters.pfa import to_pfa
from kferry.exporters.pfa.syntax import function, let
from kferry.model import Feature, InvalidModelError, Model, NumberInput, TextInput, UnsupportedModelError
from kferry.scorers.readers.pfa import read_interface, read_pfa
from tests.runtimes import score_by_definition, score_in
from tests.scorers.readers.pfa_shapes import (
    ABC,
    CELLS,
    CLUSTERS,
    FIELDS,
    GAPS,
    NULLABLE,
    SHAPES,
    VECTOR,
    closest,
    document,
    metric,
    prepared,
    record,
    vector,
    with_distance,
)

TEXTS = {"color": ["red", "blue"], "size": ["S", "M", "XL", None], "member": ["true", "false"]}
REFUSALS = (InvalidModelError, UnsupportedModelError)


def encoded(pfa):
    return json.dumps(pfa).encode()


def small_model():
    size, color = NumberInput("size"), TextInput("color", ("red", "green"))
    codes = color.lookup({"red": 2.0, "green": 3.0}, 0.0, 1.0)
    features = [Feature("size", (size.value - 1.0) / 3.0), Feature("color", codes, weight=0.5, compare="delta")]
    return Model([size, color], features, np.array([[0.25, 2.0], [4.0, 3.0]]), names=["low", "high"])


@pytest.mark.parametrize("shape", SHAPES)
def test_other_producers_shapes_score_as_in_titus(shape):
    content = encoded(SHAPES[shape])
    model, rng = read_pfa(content), random.Random(0)
    fields = SHAPES[shape]["input"].get("fields", [])
    with_gaps = {"a"} if shape == "nan_imputed" else {each["name"] for each in fields if each["type"] == NULLABLE}

    def value(name):
        if name in TEXTS:
            return rng.choice(TEXTS[name])
        return None if name in with_gaps and rng.random() < 0.15 else rng.gauss(0, 1.5)

    rows = pl.DataFrame({name: [value(name) for _ in range(80)] for name in model.input_names})
    titus, ours = score_in("titus", content, rows), score_by_definition(model, rows)
    has_distance = read_interface(content).distance is not None
    assert ours.ids == [None if id == "MISSING" else id for id in titus.ids]
    assert len(set(ours.ids) - {None}) > 1
    assert has_distance == (isinstance(SHAPES[shape]["output"], dict) and shape != "aardpfark")
    if has_distance:
        np.testing.assert_allclose(ours.distances, titus.distances, rtol=1e-13)


@pytest.mark.shared
@pytest.mark.parametrize("case", ["alpine_shape", "aurelius_shape", "titus_producer_euclidean"])
def test_shared_cases(shared, case):
    folder = shared / "foreign-models" / case
    model, rows = read_pfa((folder / "model.pfa").read_bytes()), pl.read_csv(folder / "input.csv")
    expected = pl.read_csv(folder / "expected.csv", schema_overrides={"cluster": pl.String})
    if model.layout == "positional":
        rows.columns = list(model.input_names)
    found = score_by_definition(model, rows)
    assert found.ids == expected["cluster"].to_list()
    if "distance" in expected.columns:
        np.testing.assert_allclose(found.distances, expected["distance"], rtol=1e-9)


def test_inputs():
    assert read_pfa(encoded(SHAPES["text_and_booleans"])).input_names == ("a", "color", "size", "member")
    picked = read_pfa(encoded(SHAPES["picked_items"]))
    assert (picked.input_names, picked.layout) == (("x0", "x1", "x2", "x3"), "positional")

    typed = read_pfa(encoded(prepared(*FIELDS, input=record("In", a="float", b="int", c="double"))))
    found = score_by_definition(typed, pl.DataFrame({"a": [0.1, 0.1], "b": [0.0, 0.5], "c": [0.7, 0.7]}))
    assert found.ids == ["4", None]
    assert found.distances[0] == np.sqrt(float(np.float32(0.1)) ** 2 + 0.1 * 0.1)


def test_a_null_that_is_compared_is_a_bad_row_and_not_a_skipped_feature():
    pfa = prepared({"if": {"==": ["input.a", 1.0]}, "then": 1.0, "else": 0.0}, 1.0, 2.0, input=GAPS)
    assert score_by_definition(read_pfa(encoded(pfa)), pl.DataFrame({"a": [1.0, None]})).ids == ["4", None]


def test_the_centers_come_from_the_cell_and_not_the_metadata():
    pfa, rows = json.loads(to_pfa(small_model())), pl.DataFrame({"size": [4.0], "color": ["red"]})
    assert score_by_definition(read_pfa(encoded(pfa)), rows).ids == ["0"]
    pfa["cells"]["centers"]["init"][1] = [1.0, 2.0]
    found = score_by_definition(read_pfa(encoded(pfa)), rows)
    assert (found.ids, found.distances.tolist()) == (["1"], [0.0])


@pytest.mark.parametrize(("k", "width"), [(4096, 64), (2, 12_000)])
def test_large_models_stay_within_the_limits(k, width):
    inputs = [NumberInput(f"column {each}") for each in range(width)]
    centers = np.random.default_rng(0).integers(0, 9, (k, width)).astype(float)
    model = Model(inputs, [Feature(each.name, each.value) for each in inputs], centers)
    assert read_pfa(to_pfa(model)) == model


PLAIN = closest("input")
SAME_IDS = {"clusters": CELLS["clusters"] | {"init": [each | {"id": "one"} for each in CLUSTERS]}}


@pytest.mark.parametrize(
    ("pfa", "message"),
    [
        (document(PLAIN, begin=[{"cell": "clusters", "to": "x"}]), "'begin'"),
        (document(PLAIN, end=[{"log": 1}]), "'end'"),
        (document(PLAIN, pools={"seen": {"type": "int"}}), "'pools'"),
        (document({"emit": PLAIN}, method="emit"), "method 'emit'"),
        (document(PLAIN, options={"lib.fast": True}), "'lib.fast'"),
        (document(PLAIN, extra=1), "'extra'"),
        (document([{"cell": "clusters", "path": [0, ["center"]], "to": "input"}, PLAIN]), "'to'"),
        (document(PLAIN, cells={"clusters": {"type": "int", "init": "c.json", "source": "json"}}), "external source"),
        (prepared({"m.sin": "input.a"}, 1.0, 2.0), "'m.sin'"),
        (prepared({"rand.double": [0, 1]}, 1.0, 2.0), "'rand.double'"),
        (prepared("actionsStarted", 1.0, 2.0), "'actionsStarted'"),
        (prepared({"try": "input.a"}, 1.0, 2.0), "'try'"),
        (prepared("input.a", 1.0), "lengths 2 and 3"),
        (document(closest("input", metric({"metric.jaccard": ["x", "y"]}))), "'metric.jaccard'"),
        (document(closest("input", metric({"u-": {"metric.simpleEuclidean": ["x", "y"]}}))), "in 'u-'"),
        (with_distance({"a.sum": {"la.sub": ["x", "y"]}}), "not all absolute differences"),
        (document({"model.tree.simpleWalk": ["input", {"cell": "tree"}]}), "a decision tree"),
        (document({"model.reg.linear": ["input", {"cell": "line"}]}), "a regression model"),
        (document({"a.sum": "input"}), "not a clustering model"),
        (document(PLAIN, cells=SAME_IDS), "nearest-neighbor classifier"),
        (
            document({"if": {">": ["input.0", 9]}, "then": {"string": "far"}, "else": PLAIN}),
            "cannot choose between 'far'",
        ),
        (
            SHAPES["no_cluster_for_gaps"] | {"action": SHAPES["no_cluster_for_gaps"]["action"] | {"else": [["w"]]}},
            "and 'w' by the row",
        ),
        ({"rows": []}, "not a PFA document"),
    ],
)
def test_refusals_name_their_reason(pfa, message):
    with pytest.raises(REFUSALS, match=message):
        read_pfa(encoded(pfa))


def doubling_functions(combine):
    calls = {f"f{n}": {combine: [{f"u.f{n + 1}": "x"}, {f"u.f{n + 1}": {"+": ["x", n + 0.5]}}]} for n in range(40)}
    return {name: function({"x": "double"}, "double", body) for name, body in (calls | {"f40": "x"}).items()}


def repeated(start, step):
    return document([let("x", start), *[{"set": {"x": step}}] * 80, PLAIN])


@pytest.mark.parametrize(
    "content",
    [
        b"[" * 100_000,
        encoded(document(PLAIN))[:-1] + b', "zero": ' + b"[" * 300 + b"]" * 300 + b"}",
        encoded(document({"u.f": []}, fcns={"f": function({}, "string", {"u.f": []})})),
        encoded(document({"u.f0": "input.0"}, fcns=doubling_functions("*"))),
        encoded(repeated(vector(1.0), {"a.concat": ["x", "x"]})),
        encoded(repeated(["ab"], {"s.concat": ["x", "x"]})),
        encoded(document({"for": {"i": 0}, "while": True, "step": {"i": 0}, "do": None})),
        encoded(document(closest(vector("input.999999999999", 1.0, 2.0)))),
        encoded(document(PLAIN, input=record("Tree", left="Tree", right="Tree"))),
        encoded(document([let("padding", vector(*[0] * 100_000)), closest(vector("input.4000000", 1.0, 2.0))])),
        encoded(document([{"u-": 1}] * 800_000 + [PLAIN])),
    ],
    ids=["brackets", "nesting", "recursion", "calls", "arrays", "text", "loop", "index", "type", "padded", "long"],
)
def test_limits(content):
    with pytest.raises(InvalidModelError, match="limit"):
        read_pfa(content)


def test_a_cut_file_is_refused():
    content = to_pfa(small_model()).rstrip()
    for length in range(len(content)):
        with pytest.raises(InvalidModelError):
            read_pfa(content[:length])


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places(each)


def mutated(content, rng):
    pfa = json.loads(content)
    for _ in range(rng.choice([1, 1, 2, 3])):
        found = list(places(pfa))
        (parent, key), (donor, donor_key) = rng.choice(found), rng.choice(found)
        odd = [None, True, 0, -1, 10**30, 1e308, "", "x", "input", "a.b.0", [], {}, ["x"], [[]], VECTOR, ABC]
        match rng.randrange(4):
            case 0:
                del parent[key]
            case 1 if isinstance(parent, dict):
                parent[str(donor_key)] = parent.pop(key)
            case change:
                parent[key] = json.loads(json.dumps(rng.choice(odd) if change == 2 else donor[donor_key]))
    return encoded(pfa)


@pytest.mark.parametrize("shape", [*SHAPES, "ours"])
def test_mutations_give_a_model_or_a_clear_error(shape):
    content = to_pfa(small_model()) if shape == "ours" else encoded(SHAPES[shape])
    rng, messages = random.Random(shape), []
    for _ in range(600 if shape == "ours" else 120):
        try:
            read_pfa(mutated(content, rng))
        except REFUSALS as error:
            messages.append(str(error))
    assert messages
    assert all(0 < len(message) < 600 and "\n" not in message for message in messages)
