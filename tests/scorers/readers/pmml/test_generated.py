"""Seeded, generated documents, scored by kferry and by JPMML-Evaluator on round values and on their own limits."""

import random

import numpy as np
import polars as pl

from kferry.exporters.pmml import to_pmml
from kferry.scorers.readers.pmml import read_pmml
from tests.runtimes import score_by_definition

from .documents import S, X, Y, apply, constant, derived, document, map_values
from .test_specification import jpmml_scores

WHOLE = [-7, -2, -1, 0, 1, 2, 3, 4, 10, 100]
FRACTIONS = [-99.9, -2.5, -0.5, 0.01, 0.1, 0.3, 0.5, 0.7, 1.5, 2.5]
TYPES = ["integer", "float", "double"]
TEXTS = ["a", "B", "1", "1.0", "0.5", "2"]
CLOSURES = ["openOpen", "openClosed", "closedOpen", "closedClosed"]
COMPARISONS = ["equal", "notEqual", "lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual"]


class Generator:
    """Constants and rows come from the same few numbers, so that rows fall on the limits."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.whole = self.random.sample(WHOLE, 3)
        self.numbers = self.whole + self.random.sample(FRACTIONS, 3)
        self.x_type = self.pick(TYPES)
        self.fields = []

    def value(self, data_type):
        return self.pick(self.whole if data_type == "integer" else self.numbers)

    def maybe(self, text, chance=0.5):
        return text if self.random.random() < chance else ""

    def constant(self):
        data_type = self.pick(TYPES)
        value = self.value(data_type)
        return self.pick([constant(value, data_type), f"<Constant>{value}</Constant>"])

    def name(self, expression, data_type):
        self.fields.append(derived(f"f{len(self.fields)}", expression, data_type))
        return f"f{len(self.fields) - 1}"

    def field(self, expression, data_type):
        return f'<FieldRef field="{self.name(expression, data_type)}"/>'

    def source(self, depth):
        return self.pick([lambda: "x", lambda: self.name(self.number(depth), self.pick(TYPES[1:]))])()

    def interval(self, values):
        low, high = sorted(self.random.sample(values, 2))
        margins = self.pick(
            [f'leftMargin="{low}"', f'rightMargin="{high}"', f'leftMargin="{low}" rightMargin="{high}"']
        )
        return f'<Interval closure="{self.pick(CLOSURES)}" {margins}/>'

    def number(self, depth):
        """An expression that stays finite, and whose every bit the runtimes agree on."""
        if depth <= 0:
            return self.pick([X, X, X, Y, self.constant(), self.constant()])
        pick, data_type = self.pick, self.pick(TYPES)

        def part():
            return self.number(depth - pick([1, 1, 2]))

        def divided():
            divisor = part()
            quotient = apply(pick(["/", "/", "modulo"]), part(), divisor)
            return apply("if", apply("equal", divisor, constant(0, "integer")), self.constant(), quotient)

        def table():
            default = self.maybe(f'defaultValue="{self.value(data_type)}"', 0.8)
            return f'dataType="{data_type}" {default} ' + self.maybe(f'mapMissingTo="{self.value(data_type)}"')

        def discretized():
            bins = f'<DiscretizeBin binValue="{self.value(data_type)}">{self.interval(self.numbers)}</DiscretizeBin>'
            return self.field(f'<Discretize field="{self.source(depth - 1)}" {table()}>{bins}</Discretize>', data_type)

        def mapped():
            name, keys = pick([("x", self.whole if self.x_type == "integer" else self.numbers), ("s", TEXTS)])
            rows = [(key, self.value(data_type)) for key in self.random.sample(keys, 2)]
            return self.field(map_values(name, rows, table()), data_type)

        def replaced():
            rule = f'{pick(["mapMissingTo", "defaultValue"])}="{self.value("integer")}"'
            return self.field(apply(pick(["+", "max"]), part(), part(), attributes=rule), pick(TYPES[1:]))

        def indicator():
            return self.field(f'<NormDiscrete field="{self.source(depth - 1)}" value="{self.value("")}"/>', data_type)

        def order_of_size():
            size = apply("abs", part())
            positive = apply("greaterThan", size, 1e-30)
            return apply("if", positive, apply(pick(["floor", "ceil"]), apply("log10", size)), self.constant())

        return pick(
            [
                lambda: apply(pick(["+", "-", "*", "threshold"]), part(), part()),
                lambda: apply(pick(["sum", "product", "min", "max"]), *(part() for _ in range(pick([2, 3])))),
                lambda: apply(pick(["abs", "floor", "ceil", "round", "rint"]), part()),
                lambda: apply("pow", part(), constant(pick([0, 1, 2]), data_type)),
                lambda: apply("sqrt", apply("abs", part())),
                lambda: apply("if", self.condition(depth - 1), part(), part()),
                lambda: apply("if", self.condition(depth - 1), part(), self.maybe(part(), 0.7)),
                lambda: self.field(part(), pick(TYPES[1:])),
                divided,
                divided,
                discretized,
                mapped,
                replaced,
                indicator,
                order_of_size,
            ]
        )()

    def condition(self, depth):
        pick = self.pick
        text = pick([self.constant(), constant(pick(TEXTS), "string")])
        return pick(
            [
                *[lambda: apply(pick(COMPARISONS), self.number(depth), self.number(depth - 1))] * 4,
                lambda: apply(pick(["isIn", "isNotIn"]), self.number(depth), self.constant(), self.constant()),
                lambda: apply(pick(["isMissing", "isNotMissing"]), self.number(depth)),
                lambda: apply(pick(["and", "or"]), self.condition(depth - 1), apply("not", self.condition(depth - 1))),
                lambda: apply(pick(["equal", "notEqual", "isIn"]), S, text),
            ]
        )()

    def feature(self):
        """Functions whose last bit may differ come last, where it cannot tip a comparison."""
        pick, inner = self.pick, self.number(self.pick([1, 2, 3]))

        def normalized():
            knots = sorted(self.random.sample(self.numbers, 3))
            points = "".join(f'<LinearNorm orig="{each}" norm="{self.value("")}"/>' for each in knots)
            outliers = pick(["asIs", "asMissingValues", "asExtremeValues"])
            rules = f'outliers="{outliers}" ' + self.maybe('mapMissingTo="9"')
            return f'<NormContinuous field="{self.name(inner, pick(TYPES[1:]))}" {rules}>{points}</NormContinuous>'

        return pick(
            [
                *[lambda: inner] * 4,
                lambda: apply("if", self.condition(1), inner, 55),
                lambda: apply(pick(["exp", "expm1"]), apply("min", inner, 5)),
                lambda: apply(pick(["ln", "ln1p", "log10"]), apply("+", apply("abs", inner), 0.5)),
                lambda: apply(pick(["avg", "hypot"]), inner, self.number(1)),
                normalized,
            ]
        )()

    def rules(self):
        """The children of the DataField of x, and the attributes of its MiningField."""
        pick, values = self.pick, self.whole if self.x_type == "integer" else self.numbers
        missing, invalid, valid = self.random.sample(values, 3)
        children = pick(["", self.interval(values), f'<Value value="{valid}"/>'])
        children += self.maybe(f'<Value value="{missing}" property="missing"/>')
        children += self.maybe(f'<Value value="{invalid}" property="invalid"/>', 0.3)
        treatment = pick(["returnInvalid", "asMissing", f'asValue" invalidValueReplacement="{pick(values)}'])
        low, high = sorted(self.random.sample(values, 2))
        outliers = f'outliers="{pick(["asMissingValues", "asExtremeValues"])}" lowValue="{low}" highValue="{high}" '
        gaps = pick(["", f'missingValueReplacement="{pick(values)}"', 'missingValueTreatment="returnInvalid"'])
        rules = f'invalidValueTreatment="{treatment}" {self.maybe(outliers)}'
        # JPMML lets a value that a rule made missing through a field that refuses gaps, and kferry does not.
        return children, rules if "asMissing" in rules and "returnInvalid" in gaps else rules + gaps

    def rows(self, xs):
        others = [(self.pick([*self.numbers, None]), self.pick([*TEXTS, None])) for _ in xs]
        schema = {"x": pl.Float64, "y": pl.Float64, "s": pl.String}
        return pl.DataFrame([(x, *rest) for x, rest in zip(xs, others, strict=True)], schema, orient="row")


def both_distances(content, rows):
    model = read_pmml(content)
    assert read_pmml(to_pmml(model)) == model
    return score_by_definition(model, rows).distances, np.array([each for _, each in jpmml_scores(content, rows)])


def check_expression(seed):
    """Returns how many rows were compared. JPMML fails on others, as on a comparison with a missing value."""
    made = Generator(seed)
    feature = made.feature()
    content = document(feature, x_type=made.x_type, local="".join(made.fields))
    ours, theirs = both_distances(
        content, made.rows([*(made.whole * 2 if made.x_type == "integer" else made.numbers), None])
    )
    scored = ~np.isnan(theirs)
    np.testing.assert_allclose(ours[scored], theirs[scored], rtol=1e-12, atol=1e-12, err_msg=f"seed {seed}")
    return scored.sum()


def check_rules(seed):
    made = Generator(seed)
    children, attributes = made.rules()
    content = document(x_type=made.x_type, x_values=children, x_rules=attributes)
    ours, theirs = both_distances(content, made.rows([*made.numbers, None]).with_columns(y=0.0))
    np.testing.assert_allclose(ours, theirs, rtol=1e-15, err_msg=f"seed {seed}")


def test_expressions():
    assert sum(map(check_expression, range(120))) > 500


def test_rules_of_a_number_field():
    for seed in range(40):
        check_rules(seed)
