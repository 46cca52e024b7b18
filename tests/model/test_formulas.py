import json
import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from kferry.engine import definition
from kferry.exporters import serialize
from kferry.model import Feature, Model, NumberInput, box_cox, power_transforms, yeo_johnson
from kferry.model.expressions import ordered_steps
from kferry.model.formulas import expm1, log10, portable_expm1, portable_log, portable_log1p
from kferry.scorers import load
from tests.runtimes import OUTSIDE, score_in

X = NumberInput("x")
EXPONENTS = range(-307, 309)


def values_of(formula, values):
    return definition.evaluate([X], [formula(X.value)], [np.array(values, dtype=np.float64)])[0]


def true_log10(values):
    return np.array([float(Decimal(value).log10()) for value in values])


def test_log10_is_exact_at_every_power_of_ten():
    assert values_of(log10, [float(f"1e{each}") for each in EXPONENTS]).tolist() == list(EXPONENTS)


def test_log10_is_rounded_correctly_beside_powers_of_ten():
    powers = [float(f"1e{each}") for each in range(-11, 23) if each]
    values = [power + steps * math.ulp(power) for power in powers for steps in range(-40, 41)]
    np.testing.assert_array_equal(values_of(log10, values), true_log10(values))


def test_log10_elsewhere():
    rng = np.random.default_rng(0)
    values = [*10 ** rng.uniform(-323, 308, 500), *rng.uniform(0.01, 40, 500), 5e-324, 1.7976931348623157e308]
    np.testing.assert_array_max_ulp(values_of(log10, values), true_log10(values), 3)
    np.testing.assert_array_equal(values_of(log10, [0, -1, math.nan]), [math.inf, math.inf, math.nan])


def test_expm1():
    values = [sign * 10.0**exponent for sign in (1, -1) for exponent in np.linspace(-30, 2.8, 200)]
    np.testing.assert_array_max_ulp(values_of(expm1, values), np.array([math.expm1(each) for each in values]), 4)


@pytest.mark.parametrize("runtime", OUTSIDE)
def test_log10_stays_exact_in_every_format(runtime):
    model = Model([X], [Feature("size", log10(X.value))], np.array([[-30.0]]), measure="manhattan")
    content = serialize(model, OUTSIDE[runtime])
    rows = pl.DataFrame({"x": [float(f"1e{each}") for each in range(-22, 23)]})
    assert score_in(runtime, content, rows).distances.tolist() == list(range(8, 53))
    assert load(content).model == model


@pytest.mark.parametrize("logarithm", [{"m.log10": "input.x"}, {"m.log": ["input.x", 10]}, {"m.log": ["input.x", 2]}])
def test_logarithms_in_pfa_step_where_they_do_in_titus(logarithm):
    vector = {"type": "array", "items": "double"}
    fields = [{"name": "center", "type": vector}, {"name": "id", "type": "string"}]
    clusters = {
        "type": {"type": "array", "items": {"type": "record", "name": "Cluster", "fields": fields}},
        "init": [{"center": [float(each)], "id": str(each)} for each in range(-30, 60)],
    }
    closest = {"model.cluster.closest": [{"type": vector, "new": [{"m.floor": logarithm}]}, {"cell": "clusters"}]}
    document = {
        "input": {"type": "record", "name": "Row", "fields": [{"name": "x", "type": "double"}]},
        "output": "string",
        "cells": {"clusters": clusters},
        "action": [{"attr": closest, "path": [["id"]]}],
    }
    content = json.dumps(document).encode()
    rows = pl.DataFrame({"x": [*(float(f"1e{each}") for each in range(-8, 16)), 8.0, 2.0**29, 999.0]})
    assert [str(each) for each in load(content).predict(rows)] == score_in("titus", content, rows).ids


def test_portable_log():
    rng = np.random.default_rng(0)
    values = [*10 ** rng.uniform(-307, 308, 500), *rng.uniform(0.5, 2, 500), 1.0, 2.0**-1022, 1e308]
    true = np.array([float(Decimal(value).ln()) for value in values])
    np.testing.assert_array_max_ulp(values_of(portable_log, values), true, 2)
    np.testing.assert_array_equal(values_of(portable_log, [0, -1, math.nan]), [math.inf, math.inf, math.nan])


def test_portable_expm1():
    rng = np.random.default_rng(0)
    halves = (np.arange(-60, 1022) + 0.5) * math.log(2)
    values = [*rng.uniform(-50, 709, 500), *rng.uniform(-2, 2, 2000), *halves, 0.0, 1e-300, -1e-20, 709.0, -1e300]
    true = np.array([math.expm1(each) for each in values])
    np.testing.assert_array_max_ulp(values_of(portable_expm1, values), true, 3)
    np.testing.assert_array_equal(values_of(portable_expm1, [710, math.nan]), [math.inf, math.nan])


@pytest.mark.parametrize("power", [0.0, 1e-300, -1e-17, 1e-9, 0.3, 1.0, 2.0, 2 - 1e-15, -2.5, 7.0])
def test_power_transforms_agree_with_scipy(power):
    sizes = np.array([*10 ** np.random.default_rng(0).uniform(-20, 9, 300), 1.0])
    np.testing.assert_allclose(values_of(lambda x: box_cox(x, power), sizes), special.boxcox(sizes, power), 1e-13)
    values = np.array([*sizes, *-sizes, 0.0])
    found = values_of(lambda x: yeo_johnson(x, power), values)
    np.testing.assert_allclose(found, stats.yeojohnson(values, power), 1e-13)


@pytest.mark.parametrize("power", [0.0, 0.3, 1.0, 2.0, -2.5])
@pytest.mark.parametrize("transform", [box_cox, yeo_johnson])
def test_a_power_transform_is_found_again(transform, power):
    result, other = transform(X.value - 1.0, power), portable_log1p(X.value)
    found = power_transforms(ordered_steps([result * 3.0, other]))
    assert found[result] == (transform.__name__, X.value - 1.0, power)
    assert other not in found
