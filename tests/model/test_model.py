import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from kferry.engine import Engine
from kferry.model import (
    Feature,
    InvalidModelError,
    Model,
    NumberInput,
    NumberRules,
    TextInput,
    UnsupportedModelError,
    dump_metadata,
    with_metadata,
)
from kferry.model.expressions import Reference, fill_missing
from kferry.model.formulas import portable_log1p, total, unit_length
from kferry.model.metadata import FORMAT_VERSION

X, T = NumberInput("x", NumberRules(replacement=1.0)), TextInput("t", ("a", "b"))
MODEL = Model([X, T], [Feature("x", (X.value - 2) / 3), Feature("t=a", T.indicator("a"))], np.eye(2))


def values_of(expressions, inputs, rows):
    features = [Feature("f", each) for each in expressions]
    return Engine(Model(inputs, features, np.zeros((1, len(features)))), compiled=False).features(np.array(rows))


def test_labels_and_the_place_of_a_rule_play_no_part_in_equality():
    features = [Feature("one", (fill_missing(Reference("x"), 1) - 2) / 3 * 1), Feature("two", T.indicator("a"))]
    assert Model([NumberInput("x"), TextInput("t")], features, np.eye(2), ids=["0", "1"]) == MODEL


@pytest.mark.parametrize(
    "change",
    [
        {"centers": np.eye(2) * (1 + 2**-52)},
        {"ids": [1, 0]},
        {"measure": "manhattan"},
        {"features": [MODEL.features[0], Feature("t=a", T.indicator("b"))]},
        {"features": [replace(MODEL.features[0], weight=2.0), MODEL.features[1]]},
    ],
)
def test_whatever_decides_a_score_changes_the_fingerprint(change):
    assert replace(MODEL, **change).fingerprint != MODEL.fingerprint


def test_names_change_the_model_but_not_its_fingerprint():
    named = replace(MODEL, names=["p", "q"])
    assert named != MODEL and named.fingerprint == MODEL.fingerprint


def test_ids_stay_text_unless_all_are_plain_whole_numbers():
    assert replace(MODEL, ids=["000002", "3"]).ids == ("000002", "3")
    assert replace(MODEL, ids=["-2", "3"]).ids == (-2, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"centers": [[1, 2], [3]]}, "center 2 has 1 values, expected 2"),
        ({"centers": [[1, math.nan]], "ids": ()}, "not a finite number"),
        ({"ids": [4, 4]}, "id 4 appears 2 times"),
        ({"names": ["only"]}, "expected 2 cluster names, found 1"),
        ({"inputs": [X]}, "'t' is not one of the text inputs"),
        ({"inputs": [X, T, X]}, "'x' appears 2 times"),
    ],
)
def test_a_model_checks_itself(change, message):
    with pytest.raises(InvalidModelError, match=message):
        replace(MODEL, **change)


def test_a_deep_graph_pickles():
    deep = Model([X], [Feature("f", total(X.value * step for step in range(2, 5000)))], np.zeros((1, 1)))
    assert pickle.loads(pickle.dumps(deep)) == deep


def test_metadata_restores_labels_only_to_the_model_that_wrote_it():
    bare = replace(MODEL, features=[replace(each, name="?") for each in MODEL.features])
    assert with_metadata(bare, dump_metadata(MODEL)).features[1].name == "t=a"
    assert with_metadata(replace(bare, centers=np.ones((2, 2))), dump_metadata(MODEL)).features[1].name == "?"


def test_newer_and_damaged_metadata_are_told_apart():
    with pytest.raises(UnsupportedModelError, match=f"format version {FORMAT_VERSION + 1}"):
        with_metadata(MODEL, json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InvalidModelError, match="damaged"):
        with_metadata(MODEL, dump_metadata(MODEL)[:-5])


def test_the_portable_logarithm_is_within_two_ulp():
    random = np.random.default_rng(0)
    values = np.r_[10 ** random.uniform(-30, 308, 5000), random.uniform(-1, 5, 5000), 0, -1 + 2**-53]
    expected = np.array([math.log1p(value) for value in values])
    found = values_of([portable_log1p(X.value)], [X], values[:, None])[:, 0]
    assert (np.abs(found - expected) <= 2 * np.spacing(np.abs(expected))).all()
    assert values_of([portable_log1p(X.value)], [X], [[-1.0], [-7.0]]).tolist() == [[math.inf]] * 2


def test_unit_length_refuses_a_zero_row_and_an_overflow():
    inputs = [NumberInput(name) for name in "abc"]
    found = values_of(unit_length([each.value for each in inputs]), inputs, [[1, 2, -2], [0, 0, 0], [1e200, 0, 0]])
    assert found.tolist() == [[1 / 3, 2 / 3, -2 / 3], [math.inf] * 3, [math.inf] * 3]


def test_rules_that_leave_gaps_missing_are_equal():
    assert NumberRules(replacement=float("nan")) == NumberRules() != NumberRules(replacement=0.0)
