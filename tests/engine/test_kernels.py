"""The kernels give the definition's answer, to the last bit, on any input."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from kferry.engine import Engine, compiled, kernels, program
from kferry.model import Feature, Model, NumberInput, NumberRules, Taming, TextInput
from kferry.model.expressions import INVALID, MISSING, arithmetic, call, choose, fill_missing
from tests.conftest import ROOT

SEEDS = st.integers(0, 2**32 - 1)
TAMINGS = [(0, 2.7, 1), (-3, np.inf, 3), (-np.inf, 1, 0), (0.1, 1, 0), (1, 0.1, 0), (1, 0.1, 1), (-1e300, np.inf, 1)]
LAYOUTS = {
    "C": lambda rows: rows,
    "F": np.asfortranarray,
    "strided": lambda rows: np.repeat(np.repeat(rows, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "padded": lambda rows: np.pad(rows, ((0, 0), (1, 2)))[:, 1:-2],
    "swapped": lambda rows: rows.astype(rows.dtype.newbyteorder()),
    "columns": lambda rows: [column.copy() for column in rows.T],
}


def plain_model(centers, fill=0.0, **more):
    inputs = [NumberInput(f"x{index}", NumberRules(replacement=fill)) for index in range(centers.shape[1])]
    return Model(inputs, [Feature(each.name, each.value) for each in inputs], centers, **more)


def assert_agrees(model, columns, threads=1):
    fast, slow = Engine(model, threads, compiled=True), Engine(model, 1, compiled=False)
    expected = slow.assign(columns)
    np.testing.assert_array_equal(fast.positions(columns), expected.positions)
    for found, wanted in zip(fast.assign(columns), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def hard_rows(random, centers, count):
    """Near centers, between two of them to within any margin, and far out."""
    first, second = centers[random.integers(len(centers), size=(2, count))]
    along = random.choice([0, 0.5, 0.5, 0.5, 3, 1e6], (count, 1))
    along += random.normal(size=(count, 1)) * 10.0 ** random.uniform(-18, 0, (count, 1))
    noise = random.normal(size=first.shape) * np.abs(first - second) * random.choice([0, 0, 1], (count, 1))
    return first + along * (second - first) + noise


@settings(max_examples=250)
@given(
    seed=SEEDS,
    count=st.sampled_from([0, 1, 63, 64, 65, 300]),
    width=st.sampled_from([1, 2, 3, 7, 8, 9, 24, 33, 70]),
    k=st.sampled_from([1, 2, 7, 8, 9, 33, 70]),
    exponent=st.sampled_from([-320, -170, -160, -40, -10, 0, 0, 0, 9, 40, 150, 155, 290]),
    offset=st.sampled_from([0, 0, 40, 1e9]),
    outlier=st.sampled_from([1, 1, 1e5]),
    layout=st.sampled_from(list(LAYOUTS)),
    dtype=st.sampled_from(["f8", "f8", "f8", "f4", "f2", "i8", "i2", "u1"]),
    measure=st.sampled_from(["euclidean", "euclidean", "euclidean", "manhattan"]),
)
def test_any_shape_magnitude_layout_and_type(seed, count, width, k, exponent, offset, outlier, layout, dtype, measure):
    random = np.random.default_rng(seed)
    centers = (random.normal(size=(k, width)) + offset) * 10.0**exponent
    centers[0] *= outlier
    with np.errstate(all="ignore"):
        rows = hard_rows(random, centers, count)
        rows[random.random(rows.shape) < 0.002] = random.choice([np.nan, np.inf, 1e300])
        rows = rows.astype(dtype)
    assert_agrees(plain_model(centers, measure=measure), LAYOUTS[layout](rows))


@given(seed=SEEDS, width=st.sampled_from([1, 2, 5, 30]), k=st.integers(2, 40))
def test_exact_ties_on_a_grid(seed, width, k):
    random = np.random.default_rng(seed)
    assert_agrees(plain_model(random.integers(-2, 3, (k, width)) * 1.0), random.integers(-4, 5, (200, width)) / 2)


def random_model(random):
    numbers = [NumberInput(name) for name in "abc"]
    text = TextInput("t", ("p", "q", "r"))
    pool = [each.value for each in numbers] + [text.indicator("q"), text.lookup({"p": 2, "r": MISSING}, 0.1, 3)]

    def node():
        return pool[random.integers(len(pool))]

    def operand():
        return node() if random.random() < 0.5 else float(random.choice([0, 1, -3, 0.1, 1e300, INVALID, MISSING]))

    builders = [
        lambda: arithmetic(random.choice(list("+-*/")).item(), node(), operand()),
        lambda: arithmetic(random.choice(list("+-*/")).item(), operand(), node()),
        lambda: (fill_missing(node(), 0.7) - 0.3) / 1.7 * 3,
        lambda: (Taming(*TAMINGS[random.integers(len(TAMINGS))]).on(node()) - 0.3) * 1.7,
        lambda: Taming(0.1, 3, 2).on(fill_missing(node(), 0.7)) / 3,
        lambda: choose(node(), random.choice(["<", "<=", "==", ">", "!="]).item(), operand(), operand(), operand()),
        lambda: call(random.choice(["sqrt", "floor", "float32"] * 4 + ["ln"]).item(), node()),
    ]
    for _ in range(random.integers(1, 12)):
        pool.append(builders[random.integers(len(builders))]())
    features = [
        Feature(
            "f",
            node(),
            float(random.choice([1, 1, 0.3, 0])),
            random.choice(["difference"] * 4 + ["delta", "equal"]).item(),
        )
        for _ in range(random.integers(1, 4))
    ]
    measure = random.choice(["euclidean", "manhattan", "chebyshev"]).item()
    return Model([*numbers, text], features, random.integers(-2, 3, (11, len(features))) * 1.0, measure)


@settings(max_examples=300)
@given(seed=SEEDS)
def test_any_expressions(seed):
    random = np.random.default_rng(seed)
    model = random_model(random)
    rows = random.choice([0, 1, -3, 0.1, 2.7, 1e-200, 1e200, np.nan, np.inf, -np.inf], (100, 4))
    rows[:, 3] = random.choice([0, 1, 2, -1, np.nan], 100)
    assert_agrees(model, rows)
    fast, slow = Engine(model, compiled=True), Engine(model, compiled=False)
    np.testing.assert_array_equal(fast.features(rows), slow.features(rows))
    np.testing.assert_array_equal(fast.all_distances(rows), slow.all_distances(rows))
    np.testing.assert_array_equal([fast.assign_one(row) for row in rows], np.transpose(slow.assign(rows)))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_any_thread_count_and_batch_size(threads):
    random = np.random.default_rng(threads)
    model = plain_model(random.normal(size=(20, 6)))
    rows = hard_rows(random, model.centers, 90_001)
    assert_agrees(model, rows, threads)
    engine = Engine(model, threads, compiled=True)
    with ThreadPoolExecutor(4) as callers:
        parts = callers.map(engine.positions, np.split(rows, [1, 70, 1000, 50_000]))
        singles = list(callers.map(engine.assign_one, rows[:2000]))
    expected = Engine(model, compiled=False).assign(rows)
    np.testing.assert_array_equal(np.concatenate(list(parts)), expected.positions)
    np.testing.assert_array_equal(singles, np.transpose(expected)[:2000])


@pytest.mark.parametrize(("width", "k", "most_unproved"), [(8, 8, 0.002), (128, 256, 0.1)])
def test_the_screen_proves_most_rows_even_far_from_the_origin(width, k, most_unproved):
    random = np.random.default_rng(0)
    centers, rows = random.normal(size=(k, width)) + 1e9, random.normal(size=(6400, width)) + 1e9
    finder = compiled.Finder.for_centers(program.identity_program(width), centers, compiled.EUCLIDEAN)
    positions = Engine(plain_model(centers), compiled=False).positions(rows)
    assert (
        finder.unsettled(compiled.pack(finder.program, rows, finder.rescaling), positions, 6400).shape[1]
        <= most_unproved * 6400
    )


def test_each_kernel_is_compiled_for_one_signature_only():
    rows = np.ones((70, 3))
    rows.flags.writeable = False
    for layout in LAYOUTS.values():
        assert_agrees(plain_model(np.eye(3)), layout(rows))
    assert len(kernels.assign.signatures) == 1


@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma,+bmi,+bmi2"), ("x86-64", "")])
def test_older_processors(cpu, features):
    if os.uname().machine != "x86_64":
        cpu, features = "generic", ""
    script = """
import numpy as np, pytest
from tests.engine.test_kernels import assert_agrees, hard_rows, plain_model
random = np.random.default_rng(0)
for shape in ((5, 3), (70, 33)):
    model = plain_model(random.normal(size=shape))
    assert_agrees(model, hard_rows(random, model.centers, 3000))
raise SystemExit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/engine/test_screen.py"]))
"""
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, check=True)
