"""Models that are hard to export, each with rows that are hard to score.

`ZOO[name]` is a Case. Its `rows` are raw, as `tests.runtimes` takes them, and include gaps, unseen categories and
both sides of boundaries. `expected` is what the plain definition gives for them.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from kferry.model import Feature, Interval, Model, NumberInput, NumberRules, TextInput, TextRules, positional_names
from kferry.model.expressions import INVALID, MISSING, Lookup, call, choose
from kferry.model.formulas import portable_log1p, total, unit_length
from kferry.pipeline.verifying.rows import generate_rows
from tests.runtimes import score_by_definition


@dataclass(frozen=True)
class Case:
    model: Model
    extra: dict = field(default_factory=dict)
    """Rows to add to the generated ones, by column."""
    count: int = 120

    @cached_property
    def rows(self):
        parts = list(generate_rows(self.model, self.count).values())
        return pl.concat([*parts, pl.DataFrame(self.extra or None, schema=parts[0].schema)])

    @cached_property
    def expected(self):
        return score_by_definition(self.model, self.rows)


def number(name, replacement=0.25, **rules):
    return NumberInput(name, NumberRules(replacement=replacement, **rules))


def scaled(column, mean=0.0, std=1.0):
    return Feature(column.name, (column.value - mean) / std)


def one_hot(column, if_missing=0.0):
    return [Feature(f"{column.name}={each}", column.indicator(each, if_missing)) for each in column.categories]


def build(inputs, features=None, k=4, mean=0.0, std=1.0, **options):
    """A model with centers drawn around `mean`. By default, numbers are scaled and text is one-hot coded."""
    if features is None:
        features = []
        for place, column in enumerate(inputs):
            features += one_hot(column) if isinstance(column, TextInput) else [scaled(column, 3.1 * place, 1.7 + place)]
    centers = np.random.default_rng(len(features)).normal(mean, std, (k, len(features)))
    coded = [isinstance(feature.expression, Lookup) for feature in features]
    centers[:, coded] = np.abs(centers[:, coded]) / 7
    return Model(inputs, features, centers, **options)


def unscaled(inputs, **options):
    return build(inputs, [scaled(column) for column in inputs], **options)


def _cases():
    a, b, c = abc = [number("a"), number("b", -7.3), number("c", 1e3 / 7)]
    color = TextInput("color", ("red", "green", "blue"))
    mixed = build([a, color, b, TextInput("flag", ("false", "true")), c])
    plain = [scaled(a, 0.1, 0.3), scaled(b, -5.0, 7.0), scaled(c, 140.0, 11.0)]
    grid = [float(each) for each in range(-2, 5)]

    yield "mixed", Case(mixed)
    yield (
        "exact_ties",
        Case(
            Model([a, b], [scaled(a), scaled(b)], np.array([[2.0, 2], [0, 0], [2, 0], [0, 2], [0, 0]])),
            {"a": [x for x in grid for _ in grid], "b": grid * len(grid)},
        ),
    )
    yield "timestamps", Case(unscaled([number("seconds", 1.7e9), number("ms", 1.7e12)], mean=[1.7e9, 1.7e12], std=9e4))
    yield "city", Case(unscaled([number("lat", 40.7), number("lon", -74.0)], k=8, mean=[40.75, -73.98], std=0.02))
    yield "tiny", Case(unscaled([number("a", 1e-10), number("b", 3e-11)], mean=1e-10, std=4e-11))
    yield "tiny_scaled", Case(build([a, b], [scaled(a, 1e-10, 3e-11), scaled(b, -2e-10, 7e-12)]))
    yield "huge", Case(unscaled([a, b], std=1e120))
    # onnxruntime drops a lone constant that is 0 or 1 in float32.
    yield "standardized", Case(build([a, b], [scaled(a, 1e-17, 1 + 2e-16), scaled(b, -3e-50, 1 - 1e-9)]))
    yield "standardized_one_column", Case(build([a], [scaled(a, 3e-50, 1 + 1e-9)]))
    constant = build([a, b], [scaled(a, 0.1, 0.3), scaled(b, 5.0)])
    yield "constant_column", Case(replace(constant, centers=constant.centers * [1, 0]))
    yield "unused_columns", Case(build([a, color, b], [scaled(b, 0.1, 0.3)]))
    yield "one_column", Case(build([a], [scaled(a, 0.1, 0.3)]))
    yield "one_cluster", Case(build([a, color, b], k=1))
    yield "one_cluster_one_column", Case(Model([a], [scaled(a)], np.array([[1e-60]])))
    yield "many_clusters", Case(build(abc, k=150))
    yield "only_text", Case(build([color, TextInput("size", ("1", "2", "10"))]))
    yield "many_categories", Case(build([a, TextInput("shop", tuple(f"shop {each}" for each in range(60)))]))
    yield "wide", Case(build([number(f"column {each}", each / 7) for each in range(2000)], k=3), count=12)

    odd = ["two words", "it's", 'say "hi"', "a<b&c>", "größe", "体重", "🐧", "back\\slash", "1st", "a.b", "^.*$"]
    yield "odd_names", Case(build([number(name) for name in odd]))
    yield "odd_categories", Case(build([a, TextInput("kind <&>", (*odd, "1", "1.0", "01", "null", "Red", "red"))]))
    yield "avro_collisions", Case(build([number(name) for name in ("a b", "a_b", "a-b", "a_b_2", "é", "è", "_")]))
    reserved = ("cluster", "distance", "kferry_distance", "cluster_name", "flags", "input", "affinity")
    yield "output_collisions", Case(build([number(name) for name in reserved], names=list("wxyz")))
    yield "feature_collisions", Case(build([color, number("color=red"), number("color_red")]))

    yield "manhattan", Case(replace(mixed, measure="manhattan"))
    directions = unit_length([feature.expression for feature in [*plain, *one_hot(color)]])
    yield "cosine", Case(build([*abc, color], [Feature(f"f{n}", each) for n, each in enumerate(directions)], std=0.4))
    logged = Feature("a", (portable_log1p(a.value) - 3.3) / 2.1)
    yield (
        "portable_log",
        Case(build([a, b], [logged, plain[1]]), {"a": [0.0, 1e-300, 1e-17, -0.999999, 1e300], "b": [1.0] * 5}),
    )
    weighted = [replace(each, expression=each.expression * 0.3) for each in [*plain, *one_hot(color)]]
    yield "column_weights", Case(build([*abc, color], weighted))
    yield "aliases", Case(build([a, replace(color, aliases=(("RED", "red"), ("Green", "green")))]))
    yield "names", Case(replace(mixed, names=["big spenders", "<new> & 'odd'", "常連", 'the "rest"']))
    yield "sparse_ids", Case(replace(mixed, ids=[7, 0, 12, 3]))
    yield "text_ids", Case(replace(mixed, ids=["000002", "b", "c c", "1"], names=list("wxyz")))
    yield "matrix", Case(build(abc, layout="matrix"))
    yield "positional", Case(build([number(name) for name in positional_names(3)], layout="positional"))

    # What other tools' models use.
    weights = [replace(each, weight=weight) for each, weight in zip(plain, (0.3, 1.0, 2.7), strict=True)]
    yield "field_weights", Case(build(abc, weights))
    yield "chebyshev", Case(build(abc, weights, measure="chebyshev"))
    ruled = [
        number("clipped", outliers="as_extreme", low=-1.0, high=1.5),
        number("dropped", outliers="as_missing", low=1.0, high=6.0),
        number("marked", missing_values=(-999.0,)),
        number("ranged", valid=(Interval(5.0, 12.0, high_closed=False),), invalid="as_missing"),
        TextInput("closed", ("x", "y"), rules=TextRules(("?",), closed=True, invalid="as_missing", replacement="y")),
    ]
    yield "rules", Case(build(ruled))
    strict = [
        number("required", INVALID),
        number("ranged", valid=(Interval(0.0, 6.0),), invalid="return_invalid"),
        TextInput("closed", ("x", "y"), rules=TextRules(closed=True, invalid="return_invalid")),
    ]
    yield "refusing_rules", Case(build(strict))
    bare = [number("a", MISSING), number("b", MISSING), color]
    skipped = [scaled(bare[0], 0.1, 0.3), replace(scaled(bare[1]), missing_weight=2.0), *one_hot(color, MISSING)]
    yield "skipped_gaps", Case(build(bare, skipped))
    codes = Feature("color", color.lookup({"red": 1.0, "green": 2.0, "blue": 3.0}, 0.0, 1.0), compare="delta")
    delta = build([a, color], [plain[0], codes])
    yield "delta", Case(replace(delta, centers=np.column_stack([delta.centers[:, 0], [1, 2, 3, 1]])))
    axes = np.random.default_rng(0).normal(size=(2, 3)).tolist()
    components = [total(each.expression * weight for each, weight in zip(plain, axis, strict=True)) for axis in axes]
    yield "pca", Case(build(abc, [Feature(f"pc{n}", each) for n, each in enumerate(components)]))
    bent = choose(a.value, "<", 0.5, a.value * 0.3, call("sqrt", a.value) * 1.9 - 1.2)
    yield "piecewise", Case(build([a, b], [Feature("a", bent), plain[1]]))


ZOO = dict(_cases())
