"""Small models and tables whose figures can be worked out by other means."""

import numpy as np

from kferry.clustering.datasets import Block, MemoryDataset
from kferry.model import Feature, Model, NumberInput, NumberRules, TextInput
from kferry.pipeline.cli import main
from kferry.reporting import summarize


def plain_model(centers, **options):
    centers = np.array(centers, dtype=float).reshape(len(centers), -1)
    inputs = [NumberInput(f"x{place}") for place in range(centers.shape[1])]
    return Model(inputs, [Feature(each.name, each.value) for each in inputs], centers, **options)


def summary_of(model, rows, weights=None, parts=1, threads=1, **options):
    rows = np.array(rows, dtype=float).reshape(len(rows), -1)
    cuts = np.array_split(np.arange(len(rows)), parts)
    blocks = [Block(rows[cut], None if weights is None else np.array(weights, dtype=float)[cut]) for cut in cuts]
    return summarize(model, MemoryDataset(blocks, threads), **options)


def mixed_model():
    """A scaled number with its gaps filled, a plain number, and text with an alias."""
    age, spend = NumberInput("age", NumberRules(replacement=40.0)), NumberInput("spend")
    tier = TextInput("tier", ("gold", "basic"), aliases=(("Gold", "gold"),))
    features = [
        Feature("age", (age.value - 40.0) / 10.0),
        Feature("spend", spend.value),
        Feature("tier=gold", tier.indicator("gold")),
        Feature("tier=basic", tier.indicator("basic")),
    ]
    return Model([age, spend, tier], features, np.array([[-1, 0.5, 0, 1], [1, 1, 1, 0], [0, 6, 0.5, 0.5]]))


def mixed_rows(count, seed=0):
    """Codes of tier: gold, basic, the alias of gold, unseen text, and a gap."""
    random = np.random.default_rng(seed)
    age = np.where(random.random(count) < 0.1, np.nan, random.normal(40, 12, count))
    return np.column_stack([age, random.lognormal(0, 1, count), random.choice([0, 1, 1, 2, -1, np.nan], count)])


def inspected(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    return capsys.readouterr().out
