"""Whatever kferry writes, it reads. The limits are made small here, since models at the real ones take many seconds."""

import sys

import numpy as np
import pytest

from kferry.exporters import check_writable, export, serialize, writing
from kferry.exporters.reading_cost import expanded_nodes, pfa_steps
from kferry.model import Feature, InvalidModelError, NumberInput, TextInput, UnsupportedModelError, expressions as ex
from kferry.model.formats import READ_FORMATS
from kferry.model.formulas import portable_log1p, unit_length
from kferry.scorers.readers import read_file
from tests.zoo import ZOO, build, number, one_hot

PLAIN = build([number("a"), TextInput("color", ("red", "green"))])


@pytest.fixture
def set_limit(monkeypatch):
    for format in READ_FORMATS:
        read_file(serialize(PLAIN, format))  # Loads every module that has a limit.

    def set_limit(name, value):
        holders = [each for key, each in sys.modules.items() if key.startswith("kferry.") and name in vars(each)]
        assert holders
        for module in holders:
            monkeypatch.setattr(module, name, value)

    return set_limit


def of_expressions(inputs, expressions, **options):
    return build(inputs, [Feature(f"f{at}", each) for at, each in enumerate(expressions)], **options)


def random_model(seed):
    """A chain of one or two kinds of step, so that a kind whose cost is underrated stands out."""
    random = np.random.default_rng(seed)
    text = TextInput("t", tuple(f"c{each}" for each in range(30)))
    inputs = [*(number(name, random.choice([0.5, ex.MISSING]) if seed % 2 else 0.5) for name in "ab"), text]

    def lookup():
        table = {each: random.random() for each in random.choice(text.categories, random.integers(1, 8))}
        return text.lookup(table, 0.0, random.choice([0.0, 1.0, ex.MISSING if seed % 2 else 2.0]))

    kinds = [
        lambda x, y: x * y,
        lambda x, y: y / x,
        lambda x, y: ex.choose(x, "<", y, y, random.random()),
        lambda x, y: ex.choose(x + 1.0, "==", y + random.random(), ex.MISSING, y),
        lambda x, y: ex.fill_missing(x, 1.0) - y,
        lambda x, y: ex.call("pow", x, y),
        lambda x, _: x + lookup(),
        lambda x, _: ex.choose(lookup(), "<", x, x, lookup()),
        *(lambda x, _, name=name: ex.call(name, x) for name in ("floor", "float32", "log1p", "exp", "sqrt")),
    ]
    chosen, value = [kinds[seed // 2 % len(kinds)], random.choice(kinds)][: 1 + (seed >= 26)], inputs[0].value
    for turn in range(40):
        value = chosen[turn % len(chosen)](value, inputs[1].value)
    return of_expressions(inputs, [value])


def models():
    yield from ((name, case.model) for name, case in ZOO.items() if name != "wide")
    yield from ((f"random {seed}", random_model(seed)) for seed in range(40))
    texts = [TextInput(f"t{at}", tuple(f"c{each}" for each in range(50))) for at in range(4)]
    coded = [feature.expression * 0.7 for column in texts for feature in one_hot(column)]
    yield "one-hot", of_expressions(texts, coded)
    yield "one-hot cosine", of_expressions(texts, unit_length(coded))
    tables = [texts[0].lookup({f"c{at + each}": each + 1.0 for each in range(6)}, 0.0, 0.0) for at in range(40)]
    yield "tables", of_expressions(texts, tables)
    numbers = [number(f"n{at}") for at in range(100)]
    yield "numbers", build(numbers, k=300)
    yield "logs", of_expressions(numbers[:4], [portable_log1p(each.value) for each in numbers[:4]])
    names = [f"c{each}" for each in range(2000)]
    yield "named clusters", build(numbers[:1], k=2000, ids=names, names=names)
    bare, compares = NumberInput("x"), ("difference", "delta", "equal", "gaussian") * 50
    mixed = [Feature("x", bare.value, 2.0, compare, missing_weight=2.0) for compare in compares]
    yield "costly terms", build([bare], mixed, measure="minkowski", power=3.0)


@pytest.mark.parametrize("model", [pytest.param(model, id=name) for name, model in models()])
def test_no_reader_spends_more_than_the_writer_allows_for(model, set_limit):
    files = [serialize(model, format) for format in READ_FORMATS]
    steps = pfa_steps(model, serialize(model, "pfa").count(b"{"))
    fixed = 200  # The action's own frame. At the real limits, the bounds have far more than this to spare.
    set_limit("MAX_EXPRESSION_NODES", expanded_nodes(model))
    set_limit("MAX_CELLS", 4 * expanded_nodes(model))
    set_limit("FREE_PFA_STEPS", steps.choosing + fixed)
    set_limit("MAX_SAVED_PFA_STEPS", steps.measuring + steps.choosing + fixed)
    set_limit("MAX_PFA_STEPS", sum(steps))
    for content in files:
        assert read_file(content).model.k == model.k


COUNTED_ALIKE = [
    *((format, "MAX_FILE_BYTES") for format in READ_FORMATS),
    ("pmml", "MAX_XML_ELEMENTS"),
    ("pmml", "MAX_XML_ATTRIBUTES"),
    ("pmml", "MAX_CENTER_VALUES"),
    ("pfa", "MAX_JSON_CONTAINERS"),
    ("pfa", "MAX_JSON_VALUES"),
    ("onnx", "MAX_CENTERS"),
    ("onnx", "MAX_CENTER_VALUES"),
    ("onnx", "MAX_NODES"),
    ("onnx", "MAX_LINKS"),
    ("onnx", "MAX_FIELDS"),
]


def lowest_limit(name, set_limit, attempt, refusal):
    low, high = 0, 2**15
    while high - low > 1:
        set_limit(name, middle := (low + high) // 2)
        try:
            attempt()
            high = middle
        except refusal:
            low = middle
    return high


@pytest.mark.parametrize(("format", "name"), COUNTED_ALIKE)
def test_writing_stops_exactly_where_reading_does(format, name, set_limit):
    content = serialize(PLAIN, format)
    written = lowest_limit(name, set_limit, lambda: serialize(PLAIN, format), UnsupportedModelError)
    assert 1 < written == lowest_limit(name, set_limit, lambda: read_file(content), InvalidModelError) < 2**15


BOUNDED = ("MAX_EXPRESSION_NODES", "FREE_PFA_STEPS", "MAX_SAVED_PFA_STEPS", "MAX_PFA_STEPS")


@pytest.mark.parametrize("name", BOUNDED)
def test_a_model_that_takes_too_much_work_to_read_is_not_written(name, set_limit, tmp_path):
    set_limit(name, 3)
    with pytest.raises(UnsupportedModelError, match=r"too large for a file in PFA.*Use fewer columns"):
        export(PLAIN, tmp_path / "model.pfa")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", READ_FORMATS)
@pytest.mark.parametrize("place", ["column", "category", "id", "name"])
def test_half_a_surrogate_pair_is_not_written(format, place):
    texts = {"column": "t", "category": "c", "id": "i", "name": "n", place: "x\udc80"}
    model = build([TextInput(texts["column"], (texts["category"],))], k=1, ids=[texts["id"]], names=[texts["name"]])
    with pytest.raises(UnsupportedModelError, match=r"cannot hold.*udc80"):
        serialize(model, format)


@pytest.mark.parametrize("column", [number("a\x01"), TextInput("t", ("a", "b\x0b")), TextInput("t", ("\udc80",))])
def test_a_character_is_refused_before_the_fit(column):
    model = build([column])
    with pytest.raises(UnsupportedModelError, match="XML has no character"):
        check_writable(model.inputs, model.features, 3)


@pytest.mark.parametrize("name", sorted({*BOUNDED, *(name for _, name in COUNTED_ALIKE)}))
def test_the_check_before_the_fit_refuses_whatever_saving_would(name, set_limit):
    def save():
        for format in READ_FORMATS:
            serialize(PLAIN, format)

    set_limit("_SURELY_SMALL", 0)
    needed = lowest_limit(name, set_limit, save, UnsupportedModelError)
    set_limit(name, needed - 1)
    with pytest.raises(UnsupportedModelError, match="too large"):
        check_writable(PLAIN.inputs, PLAIN.features, PLAIN.k)
    set_limit(name, 2 * needed)
    check_writable(PLAIN.inputs, PLAIN.features, PLAIN.k)


def test_an_ordinary_model_is_cleared_and_a_huge_one_refused_without_writing(monkeypatch):
    monkeypatch.delattr(writing, "serialize")
    model = ZOO["wide"].model
    check_writable(model.inputs, model.features, 5000)
    for k in (6000, 10**9):
        with pytest.raises(UnsupportedModelError, match="too large"):
            check_writable(model.inputs, model.features, k)
