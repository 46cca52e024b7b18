"""A saved page under new names."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from kferry.model import DataError
from kferry.pipeline import train
from kferry.reporting import Summary, render_report, rerendered
from kferry.reporting.page import rendering
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import plain_model, summary_of

NAMES = ("</script>&amp;", "Größe 'x'", "c")


def read_back(summary):
    return Summary.from_json(summary.to_json())


def named(summary, model, names):
    clusters = [replace(each, name=name) for each, name in zip(summary.clusters, names, strict=True)]
    return replace(summary, clusters=clusters), replace(model, names=tuple(names))


def data_of(page):
    return re.search('id="data">(.*?)</script>', page)[1]


@pytest.mark.parametrize("options", [{}, {"no_points": True}, {"weight": "year"}])
def test_the_page_is_the_one_that_training_with_those_names_writes(options):
    old, new = train(PENGUINS, 3, **options), train(PENGUINS, 3, names=NAMES, **options)
    page = rerendered(render_report(old.summary, old.model), read_back(new.summary), new.model)
    assert page.splitlines() == render_report(new.summary, new.model).splitlines()


def test_names_never_change_what_a_full_page_has_room_for(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(60, 16))
    model = plain_model(rows[:3])
    summary = summary_of(model, rows)
    new, new_model = named(summary, model, ['"' * 200 + str(turn) for turn in range(3)])
    whole = len(render_report(summary, model).encode())
    widths = set()
    for spare in range(-20_000, 50_000, 7000):
        monkeypatch.setattr(rendering, "MAX_BYTES", whole + spare)
        old = render_report(summary, model)
        page = rerendered(old, read_back(new), new_model)
        assert page.splitlines() == render_report(new, new_model).splitlines()
        widths.add(width := len(json.loads(data_of(page))["scatter"]["columns"]))
        assert width == 1 or len(page.encode()) <= whole + spare
    assert {16, 8} <= widths


def test_the_data_of_the_first_release_is_taken_and_escaped_again():
    model = plain_model([0, 10])
    summary = summary_of(model, [1, 9])
    axis = {"title": "</script>", "values": [1.0, 9.0], "centers": [1.0, 9.0], "jitter": False}
    scatter = {"clusters": [], "members": [0, 1], "columns": [axis], "opening": [0, 0], "components": [axis, axis]}
    data = json.dumps({"scatter": scatter, "trials": [], "k": 2}).replace("<", "\\u003c")
    old = f'<code>{model.fingerprint}</code><script type="application/json" id="data">{data}</script>'
    (kept,) = json.loads(data_of(rerendered(old, read_back(summary), model)))["scatter"]["columns"]
    assert kept.items() >= axis.items()


@pytest.mark.parametrize(
    "damage",
    [
        lambda page: "",
        lambda page: page.replace('"members":[0', '"members":[7'),
        lambda page: page.replace('"members":[0', '"members":["0"'),
        lambda page: page.replace('"members":[0', '"members":[0,0'),
        lambda page: render_report(summary_of(plain_model([0, 11]), [1, 9]), plain_model([0, 11])),
    ],
)
def test_a_damaged_page_or_another_models_is_refused(damage):
    model = plain_model([0, 10])
    summary = summary_of(model, [1, 9])
    with pytest.raises(DataError, match="kferry report"):
        rerendered(damage(render_report(summary, model)), summary, model)
