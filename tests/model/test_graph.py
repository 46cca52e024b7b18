"""Questions about a graph, with answers that follow from how each graph is built."""

from dataclasses import dataclass

import pytest

from kferry.model import Feature, Model, NumberInput, NumberRules, TextInput, expressions as ex, graph
from kferry.model.formulas import portable_log1p, unit_length

A, B, T = NumberInput("a", NumberRules(missing_values=(-9.0, 99.0))), NumberInput("b"), TextInput("t", ("x",))
LOG = portable_log1p(B.value)
FEATURES = unit_length([A.value, LOG, T.indicator("x")])
STEPS = ex.ordered_steps(FEATURES)


def test_the_inputs_behind_a_step():
    assert graph.columns_behind([LOG]) == {"b"}
    assert graph.columns_behind(FEATURES[:1]) == {"a", "b", "t"}
    assert graph.columns_behind(FEATURES, given={LOG}) == {"a", "t"}
    assert [len(graph.columns_by_step(STEPS)[each]) for each in FEATURES] == [2, 2, 2]
    assert [graph.columns_by_step(STEPS, past_lengths=True)[each] for each in FEATURES] == [{"a"}, {"b"}, {"t"}]
    assert graph.fed_by(STEPS, {"b"}) == {step for step in STEPS if "b" in graph.columns_behind([step])}


def test_shapes():
    assert graph.missing_markers(STEPS) == {"a": [-9.0, 99.0]}
    assert graph.logarithms(STEPS) == {LOG: B.value}
    assert [step for step in STEPS if graph.divides_by_length(step)] == FEATURES


def test_renaming_gives_the_graph_that_the_new_names_would_have():
    a, b, t = NumberInput("p", A.rules), NumberInput("q"), TextInput("r", ("x",))
    renamed = graph.with_columns_renamed(STEPS, {"a": "p", "b": "q", "t": "r"})
    assert [renamed[each] for each in FEATURES] == unit_length([a.value, portable_log1p(b.value), t.indicator("x")])


def test_an_unknown_kind_of_node_gets_into_no_model():
    @dataclass(frozen=True, eq=False, repr=False)
    class Twice(ex.Expression):
        tag = "Twice"

        def __post_init__(self):
            self._seal(None, B.value)

    with pytest.raises(TypeError, match="unknown expression <Twice"):
        Model([B], [Feature("f", Twice() + 1.0)], [[0.0]])


def test_a_fingerprint_does_not_depend_on_class_names():
    def fingerprint():
        a, t = NumberInput("a", NumberRules(missing_values=(1.0,), replacement=2.0)), TextInput("t", ("x",))
        return Model([a, t], [Feature("f", ex.call("sqrt", a.value * t.indicator("x")))], [[0.0]]).fingerprint

    before, names = fingerprint(), {kind: kind.__name__ for kind in (*ex.Step.__args__, NumberInput, TextInput)}
    try:
        for kind in names:
            kind.__name__ = "Renamed"
        assert fingerprint() == before
    finally:
        for kind, name in names.items():
            kind.__name__ = name
