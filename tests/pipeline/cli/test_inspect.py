import json
from dataclasses import replace

import numpy as np
import pytest

from kferry.exporters import export
from kferry.model import Feature, Model, NumberInput
from kferry.model.expressions import FillMissing
from kferry.model.formulas import portable_log1p, unit_length
from kferry.pipeline import train
from kferry.pipeline.cli import main
from kferry.reporting import centers_in_units, formulas, number, percent
from tests.conftest import PENGUINS
from tests.reporting.measuring.tables import mixed_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("penguins")
    train(PENGUINS, "2..4", log="body_mass_g", exclude="year", notes="[red]season\x1b[2J", out=folder, no_report=True)
    return folder


@pytest.fixture
def inspect(capsys):
    def run(*arguments):
        assert main(["inspect", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("format", ["pmml", "pfa", "onnx"])
def test_a_trained_file(folder, inspect, format):
    text, facts = inspect(folder / f"model.{format}"), json.loads(inspect(folder / f"model.{format}", "--json"))
    assert "log1p(" in text
    assert "[red]season\\x1b[2J" in text
    assert max(map(len, text.splitlines())) <= 80
    assert facts["fingerprint"] == json.loads((folder / "summary.json").read_text())["fingerprint"]
    assert sum(each["size"] for each in facts["clusters"]) == facts["training"]["rows"] == 344
    assert all(2700 < each["center"]["body_mass_g"] < 6300 for each in facts["clusters"])


def test_a_folder(folder, inspect):
    text = inspect(folder)
    for part in ("Choice of k", "named in --exclude", "Variances, in original units", "island = Biscoe", "chosen"):
        assert part in text
    assert max(map(len, text.splitlines())) <= 80
    assert json.loads(inspect(folder, "--json")) == json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), ('{"format_version": 1', "damaged"), ('{"format_version": 9}', "Upgrade")],
)
def test_a_folder_without_a_usable_summary(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "summary.json").write_text(content)
    assert main(["inspect", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


def test_a_model_with_no_training_record(tmp_path, inspect):
    export(replace(mixed_model(), names=["young", "old", "rich"]), tmp_path / "model.pmml")
    text = inspect(tmp_path / "model.pmml")
    for part in ("a gap becomes 40", "(age - 40) / 10", "2 rich", "'Gold' means 'gold'"):
        assert part in text


@pytest.mark.shared
def test_other_producers(shared, inspect):
    for path in sorted(shared.glob("foreign-models/*/model.*")):
        facts, text = json.loads(inspect(path, "--json")), inspect(path)
        assert facts["producer"] != "kferry"
        assert facts["fingerprint"] in text


def model_of(column, *expressions):
    return Model([column], [Feature("f", each) for each in expressions], np.ones((1, len(expressions))))


def test_formulas_keep_their_meaning():
    x = NumberInput("x")
    model = model_of(x, (portable_log1p(x.value) - -2.0) / 4.0, x.value - (x.value - 1.0), x.value / (x.value * 3.0))
    assert formulas(model) == (["(log1p(x) + 2) / 4", "x - (x - 1)", "x / (x * 3)"], {})
    assert centers_in_units(model)["x"] == pytest.approx([np.expm1(2)])


def test_a_required_unscaled_column_is_shown_plainly(tmp_path, inspect):
    x = NumberInput("x")
    assert formulas(model_of(x, FillMissing(x.value, np.inf)))[0] == ["required(x)"]
    export(train(np.array([[1.0], [5], [np.nan]]), 2, scale="none").model, tmp_path / "model.pfa")
    assert inspect(tmp_path / "model.pfa").count("Centers") == 1


def test_shared_and_deep_graphs_stay_short():
    x = NumberInput("x")
    doubling = chain = x.value
    for step in range(3000):
        doubling, chain = doubling * doubling + 1.0, chain / (step + 2.0)
    texts, shared = formulas(model_of(x, *unit_length([doubling, chain])))
    assert max(map(len, [*texts, *shared.values()])) <= 240
    assert len(shared) < 3000


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (4201.754, 800, "4,202"),
        (17.1, 1.97, "17.10"),
        (-0.0001, 1, "0.00"),
        (1200.0, None, "1,200"),
        (0.000123456, None, "0.0001235"),
        (1.23456e-20, None, "1.235e-20"),
        (1.5e30, None, "1.5e+30"),
        (1700000000.25, 2.0, "1,700,000,000.25"),
    ],
)
def test_numbers(value, spread, text):
    assert number(value, spread) == text


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 1e-6, 0.5, 0.999999, 1)] == ["0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%"]
