import random

import pytest

from kferry.reporting import number, shortened
from kferry.reporting.figure_texts import told_apart


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (2008.029, 0.818, "2008.0"),
        (1968.81, 12.0, "1968.8"),
        (2008.029, 500.0, "2,008"),
        (2008.029, 0.01, "2,008.0290"),
    ],
)
def test_only_what_may_be_a_year_reads_as_one(value, spread, text):
    assert number(value, spread) == text


def test_a_long_name_keeps_its_end():
    assert shortened("Enterprise annual subscription (APAC)", 24) == "Enterprise annu…n (APAC)"


def test_shortened_texts_are_never_alike():
    draw = random.Random(0)
    for _ in range(200):
        texts = ["".join(draw.choices("ab…", [30, 1, 1], k=draw.randint(0, 50))) for _ in range(20)]
        found = told_apart(texts, 16)
        assert len(set(found.values())) == len(set(texts))
        assert max(map(len, found.values())) <= 16 + len(" (20)")
