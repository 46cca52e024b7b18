"""One small document for each rule of the specification, scored by kferry and by JPMML-Evaluator."""

import math
from itertools import product

import numpy as np
import polars as pl
import pytest

from kferry.exporters.pmml import to_pmml
from kferry.model import DataError, UnsupportedModelError
from kferry.pipeline import convert, score
from kferry.scorers import load
from kferry.scorers.readers.pmml import read_pmml
from tests.runtimes import jpmml_evaluator, score_by_definition

from .documents import ABC, CLUSTERS, S, X, Y, apply, constant, derived, document, function, map_values, mining_model

NUMBERS = [-7.0, -2.5, -0.5, 0.0, 0.1, 1.0, 1.5, 2.0, 2.5, 7.0, None]
TEXTS = ["a", "b", "c", "?", "new", None]
ROWS = pl.DataFrame({"x": NUMBERS, "y": [0.0] * 11, "s": (TEXTS * 2)[:11]})
GRID = pl.DataFrame(list(product([1.0, 2.0, 7.0, None], [0.0, 3.0, None], TEXTS[:2])), list("xys"), orient="row")

FILLED = {"x_rules": 'missingValueReplacement="0.75"', "s_rules": 'missingValueReplacement="b"'}
RANGE = '<Interval closure="openClosed" leftMargin="-2.5" rightMargin="2"/>'
POINTS = '<LinearNorm orig="-1" norm="3"/><LinearNorm orig="1" norm="4"/><LinearNorm orig="2" norm="-1"/>'
BINS = (
    '<DiscretizeBin binValue="1"><Interval closure="openOpen" rightMargin="0"/></DiscretizeBin>'
    '<DiscretizeBin binValue="2"><Interval closure="closedClosed" leftMargin="0" rightMargin="1.5"/></DiscretizeBin>'
    '<DiscretizeBin binValue="1"><Interval closure="openOpen" leftMargin="2" rightMargin="7"/></DiscretizeBin>'
)
IS_A = '<NormDiscrete field="s" value="a"/>'
CODES = map_values("s", [("a", 1), ("b", 2), ("c", 3)], 'dataType="double" defaultValue="4"')
NEGATIVE, SMALL = apply("lessThan", X, 0), apply("lessThan", apply("abs", X), 2)
A, B = constant("a", "string"), constant("b", "string")
T = '<FieldRef field="t"/>'


def flag(condition):
    return apply("if", condition, 1, 2)


def measured(name, first="", second="", rest="", comparison=""):
    return document(
        measure=f'<ComparisonMeasure kind="distance" {comparison}><{name}/></ComparisonMeasure>',
        fields=f'<ClusteringField field="x" {first}/><ClusteringField field="y" {second}/>{rest}',
        clusters='<Cluster id="p"><Array type="real">1 3</Array></Cluster>'
        '<Cluster id="007"><Array n="2" type="int">7 0</Array></Cluster>',
    )


def _on_rows():
    for treatment in ("returnInvalid", "asIs", "asMissing", 'asValue" invalidValueReplacement="1'):
        rules = f'invalidValueTreatment="{treatment}" missingValueReplacement="1.25"'
        clipped = f'{rules} outliers="asExtremeValues" lowValue="0" highValue="1.5"'
        markers = '<Value value="0.1" property="missing"/><Value value="1.5" property="invalid"/>'
        name = treatment[:13]
        yield f"interval {name}", document(x_values=RANGE + markers, x_rules=rules)
        yield f"interval and outliers {name}", document(x_values=RANGE, x_rules=clipped)
        yield f"listed numbers {name}", document(x_values='<Value value="1"/><Value value="2.50"/>', x_rules=rules)
        texts = f'invalidValueTreatment="{treatment.replace("1", "c")}" missingValueReplacement="b"'
        yield (
            f"listed text {name}",
            document(CODES, s_values=ABC + '<Value value="?" property="missing"/>', s_rules=texts),
        )
        yield f"invalid text {name}", document(CODES, s_values='<Value value="a" property="invalid"/>', s_rules=texts)
    yield "outliers as missing", document(x_rules='outliers="asMissingValues" lowValue="0" missingValueReplacement="9"')
    yield "required number", document(x_rules='missingValueTreatment="returnInvalid"')
    yield "required text", document(IS_A, s_rules='missingValueTreatment="returnInvalid"')
    yield "unused but invalid", document(Y, x_values=RANGE, s_values=ABC)
    yield "invalid in a branch not taken", document(apply("if", apply("isMissing", S), X, 1), x_values=RANGE)

    yield "float input", document(apply("*", X, X), x_type="float")
    yield "float marker", document(x_type="float", x_values='<Value value="0.1" property="missing"/>')
    yield "float field", document(apply("/", T, 3), local=derived("t", X, "float"))
    yield "integer input", document(x_type="integer")
    yield "integer as missing", document(x_type="integer", x_rules='invalidValueTreatment="asMissing"')
    yield "integer division", document(apply("/", X, "<Constant>2</Constant>"), x_type="integer")
    yield "integer by double", document(apply("/", X, "<Constant>2.0</Constant>"), x_type="integer")
    yield "integer field", document(T, local=derived("t", X, "integer"))
    yield (
        "integer as text",
        document('<NormDiscrete field="t" value="2"/>', x_type="integer", local=derived("t", X, "string")),
    )

    for outliers in ("asIs", "asMissingValues", "asExtremeValues"):
        attributes = f'field="x" outliers="{outliers}" mapMissingTo="9"'
        yield f"NormContinuous {outliers}", document(f"<NormContinuous {attributes}>{POINTS}</NormContinuous>")
    yield "NormDiscrete", document(IS_A)
    yield "NormDiscrete of a number", document('<NormDiscrete field="x" value="1" mapMissingTo="9"/>')
    yield "FieldRef", document('<FieldRef field="x" mapMissingTo="9"/>')
    yield (
        "FieldRef of text",
        document(IS_A.replace('"s"', '"t"'), local=derived("t", '<FieldRef field="s" mapMissingTo="a"/>', "string")),
    )
    yield "Discretize", document(f'<Discretize field="x" mapMissingTo="9">{BINS}</Discretize>')
    bins = derived("t", f'<Discretize field="x" defaultValue="rest">{BINS}</Discretize>', "string")
    yield "Discretize to text", document(map_values("t", [(1, 5), ("rest", 6)]), local=bins)
    yield "MapValues", document(map_values("s", [("a", 1), ("b", 2)], 'mapMissingTo="9"'))
    yield "MapValues of a number", document(map_values("x", [(1.0, 5), (2.5, 6)], 'defaultValue="7"'))
    merged = derived("t", map_values("s", [("a", "u"), ("b", "u"), ("c", "v")], 'defaultValue="w"'), "string")
    yield "MapValues to text", document('<NormDiscrete field="t" value="u"/>', local=merged)

    for name in ("+", "-", "*", "/", "modulo", "sum", "product", "avg", "min", "max"):
        yield name, document(apply(name, X, -2))
    yield "all missing", document(apply("sum", X, X, X))
    for name in ("pow", "threshold", "hypot"):
        yield name, document(apply(name, X, 2), **FILLED)
    for name in ("abs", "floor", "ceil", "round", "rint", "sqrt", "exp", "expm1", "ln", "ln1p", "log10"):
        yield name, document(apply(name, X), **FILLED)
    for name in ("equal", "notEqual", "lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual"):
        yield name, document(flag(apply(name, X, 1.5)), **FILLED)
    for name in ("and", "or"):
        yield name, document(flag(apply(name, NEGATIVE, SMALL, apply("not", apply("equal", S, A)))), **FILLED)
    for name, (kind, field) in product(("isMissing", "isNotMissing"), [("number", X), ("text", S)]):
        yield f"{name} {kind}", document(flag(apply(name, field)))
    for name, (kind, *arguments) in product(("isIn", "isNotIn"), [("number", X, 1, 2.5), ("text", S, A, B)]):
        yield f"{name} {kind}", document(flag(apply(name, *arguments)))
    yield "boolean as number", document(NEGATIVE, **FILLED)
    yield "if without else", document(apply("if", NEGATIVE, X), **FILLED)
    chosen = derived("t", apply("if", NEGATIVE, A, S), "string")
    yield "if of text", document('<NormDiscrete field="t" value="a"/>', local=chosen, **FILLED)
    upper = derived("t", apply("uppercase", S), "string")
    yield "uppercase", document('<NormDiscrete field="t" value="B"/>', local=upper, s_values=ABC, **FILLED)
    word = derived("u", map_values("s", [("a", "pear"), ("b", "bean"), ("c", "plum")], ""), "string")
    part = apply("substring", '<FieldRef field="u"/>', constant(2, "integer"), constant(2, "integer"))
    local = word + derived("t", part, "string")
    yield "substring", document('<NormDiscrete field="t" value="ea"/>', local=local, s_values=ABC, **FILLED)
    yield "mapMissingTo", document(apply("sum", X, 1, attributes='mapMissingTo="9"'))
    yield "defaultValue", document(apply("+", X, 1, attributes='defaultValue="9"'))
    yield "invalid as missing", document(apply("sqrt", X, attributes='invalidValueTreatment="asMissing"'), **FILLED)
    as_default = 'invalidValueTreatment="asMissing" defaultValue="9"'
    yield "invalid as default", document(apply("pow", X, 0.5, attributes=as_default), **FILLED)

    twice = function("twice", apply("+", X, X), "x")
    gap = function("gap", apply("-", apply("twice", Y), X), "y", "x")
    yield "DefineFunction", document(apply("gap", X, 3), dictionary=twice + gap, **FILLED)
    later = derived("t", apply("*", '<FieldRef field="u"/>', 3)) + derived("u", apply("+", X, 1))
    yield "forward reference", document(T, dictionary=later, local=derived("unused", apply("sin", X)))


def _on_grid():
    for name in ("euclidean", "squaredEuclidean", "cityBlock", "chebychev", 'minkowski p-parameter="3"'):
        yield name[:16], measured(name, 'fieldWeight="0.5"')
    yield "delta", measured("cityBlock", comparison='compareFunction="delta"', second='fieldWeight="3"')
    yield "equal compare", measured("euclidean", second='compareFunction="equal" fieldWeight="30"')
    yield "gaussSim", measured("cityBlock", 'compareFunction="gaussSim" similarityScale="2"')
    weights = '<MissingValueWeights><Array type="real">0.5 3</Array></MissingValueWeights>'
    yield "MissingValueWeights", measured("euclidean", rest=weights)
    yield (
        "two-column MapValues",
        document(map_values("xs", [(1.0, "a", 5), (2.0, "b", 6)], 'defaultValue="7" mapMissingTo="9"')),
    )


CASES = {name: (content, ROWS) for name, content in _on_rows()} | {
    name: (content, GRID) for name, content in _on_grid()
}


def jpmml_scores(content, rows):
    from jpmml_evaluator import JavaError

    evaluator = jpmml_evaluator(content)
    for row in rows.iter_rows(named=True):
        try:
            result = evaluator.evaluate(row)
        except JavaError:
            result = {}
        distance = result.get("distance")
        if distance is None or not math.isfinite(distance):
            yield None, math.nan
        else:
            yield result["cluster"], math.sqrt(distance) if b"squaredEuclidean" in content else distance


def assert_scores_as_jpmml(content, rows):
    model = read_pmml(content)
    ids, distances = zip(*jpmml_scores(content, rows), strict=True)
    assert ids.count(None) < len(ids)
    found = score_by_definition(model, rows)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-14)
    assert found.ids == list(ids)
    assert read_pmml(to_pmml(model)) == model


@pytest.mark.parametrize("name", CASES)
def test_scores_as_jpmml_does(name):
    assert_scores_as_jpmml(*CASES[name])


def whole(number):
    return f"<Constant>{number}</Constant>"


LIMITS = {
    "float at least": document(flag(apply("greaterOrEqual", X, 0.7)), x_type="float"),
    "float equal": document(flag(apply("equal", X, -999.9)), x_type="float"),
    "float on the right": document(flag(apply("lessOrEqual", 0.7, X)), x_type="float"),
    "float member": document(flag(apply("isIn", X, constant(0.7, "float"), 3))),
    "float margin": document(x_type="float", x_values='<Interval closure="closedOpen" leftMargin="0.7"/>'),
    "float average": document(apply("avg", X, whole(1), whole(1)), x_type="float"),
    "integer power": document(apply("/", apply("pow", X, whole(2)), whole(10)), x_type="integer"),
    "integer rint": document(apply("/", apply("rint", X), whole(4)), x_type="integer"),
    "integer branch": document(apply("/", apply("if", apply("isMissing", X), 0.5, X), whole(4)), x_type="integer"),
    "integer unless filled": document(
        apply("/", '<FieldRef field="x" mapMissingTo="0.5"/>', whole(4)), x_type="integer"
    ),
    "fraction replaced for good": document(
        x_type="integer",
        x_rules='invalidValueTreatment="asValue" invalidValueReplacement="-1" '
        'outliers="asExtremeValues" lowValue="1" highValue="9"',
    ),
    "fraction declared missing": document(
        x_type="integer", x_values='<Value value="0.7" property="missing"/>', x_rules='missingValueReplacement="1"'
    ),
    "number as text": document(flag(apply("isIn", S, 1, whole("007"), 1e7))),
}


@pytest.mark.parametrize("name", LIMITS)
def test_types_at_their_limits(name):
    rows = pl.DataFrame({"x": [0.7, -999.9, 3.0, 2.5, 12.0], "y": 0.0, "s": ["1", "1.0", "7", "007", "1.0E7"]})
    assert_scores_as_jpmml(LIMITS[name], rows)


def test_a_whole_number_to_a_negative_power_keeps_its_fraction():
    # JPMML fails on it.
    content = document(apply("/", apply("pow", X, whole(-1)), whole(2)), x_type="integer")
    rows = pl.DataFrame({"x": [2.0], "y": 0.0, "s": "a"})
    assert score_by_definition(read_pmml(content), rows).distances.tolist() == [100.25]


@pytest.mark.parametrize("rounding", ["floor", "ceil"])
def test_log10_steps_where_it_does_in_jpmml(rounding):
    powers = [float(f"1e{exponent}") for exponent in (-5, -2, -1, 0, 1, 3, 6, 15, 22)]
    values = [power + steps * math.ulp(power) for power in powers for steps in (-40, -3, -1, 0, 1, 3, 40)]
    rows = pl.DataFrame({"x": values, "y": 0.0, "s": "a"})
    assert_scores_as_jpmml(document(apply(rounding, apply("log10", X))), rows)


def test_expm1_keeps_its_digits_near_zero():
    rows = pl.DataFrame({"x": [1e-20, -1e-10, 1e-5, 0.4, -800.0], "y": 0.0, "s": "a"})
    assert_scores_as_jpmml(document(apply("/", apply("expm1", X), X)), rows)


@pytest.mark.parametrize("marker", [-999.9, np.float32(-999.9)])
def test_the_marker_of_a_float_field_is_flagged(marker):
    scorer = load(document(x_type="float", x_values='<Value value="-999.9" property="missing"/>'))
    assert "missing:x" in scorer.score({"x": marker, "y": 0.0, "s": "a"})["flags"]


@pytest.mark.parametrize("x_type", ["double", "float", "integer"])
def test_a_declared_word_survives_conversion_or_is_refused(x_type, tmp_path):
    def declaring(word):
        values = f'<Value value="{word}" property="missing"/>'
        return document(x_type=x_type, x_values=values, x_rules='missingValueReplacement="7"')

    rows = pl.DataFrame({"x": [".", "2"], "y": 0.0, "s": "a"})
    convert(declaring("."), tmp_path / "kept.pmml")
    content = (tmp_path / "kept.pmml").read_bytes()
    assert [distance for _, distance in jpmml_scores(content, rows)] == [107, 102]
    assert load(content).score(rows)["distance"].to_list() == [107, 102]
    for out in (tmp_path / "model.pfa", tmp_path / "model.onnx"):
        with pytest.raises(UnsupportedModelError, match=r"'x' takes '\.' for a gap"):
            convert(declaring("."), out)
        convert(declaring("NA"), out)
        assert load(out).score({"x": "NA", "y": 0.0, "s": "a"})["distance"] == 107


@pytest.mark.parametrize("word", [".", "not asked", "-INF"])
def test_a_word_declared_missing_in_a_number_field(word, tmp_path):
    content = document(x_values=f'<Value value="{word}" property="missing"/>', x_rules='missingValueReplacement="7"')
    rows = pl.DataFrame({"x": [word, "2.5"], "y": 0.0, "s": "a"})
    expected = [distance for _, distance in jpmml_scores(content, rows)]
    assert expected == [107, 102.5]

    scorer = load(content)
    assert scorer.score(rows)["distance"].to_list() == expected
    assert ["missing:x" in flags for flags in scorer.score(rows)["flags"]] == [True, False]
    assert scorer.score(rows.to_pandas().assign(x=[word, 2.5]))["distance"].to_list() == expected
    assert scorer.score(rows.row(0, named=True))["distance"] == 107
    rows.write_csv(tmp_path / "rows.csv")
    score(content, tmp_path / "rows.csv", out=tmp_path / "scored.csv")
    assert pl.read_csv(tmp_path / "scored.csv")["distance"].to_list() == expected
    for column, other in (("x", "other"), ("y", word)):
        with pytest.raises(DataError, match="number"):
            scorer.score(rows.with_columns(pl.lit(other).alias(column)))


@pytest.mark.parametrize("expression", [S, flag(S), '<NormDiscrete field="s" value="false"/>'])
def test_boolean_input(expression):
    rows = pl.DataFrame({"x": [0.0] * 6, "y": [0.0] * 6, "s": ["true", "false", "True", "0", "maybe", None]})
    assert_scores_as_jpmml(document(expression, s_type="boolean", s_rules='missingValueReplacement="true"'), rows)


@pytest.mark.parametrize("inner_rules", ["", 'missingValueReplacement="3"'])
def test_single_segment(inner_rules):
    around = mining_model('outliers="asMissingValues" lowValue="0" highValue="2"', derived("t", apply("*", X, 2)))
    content = document(apply("sum", X, T), x_rules=inner_rules, around=around)
    assert_scores_as_jpmml(content.replace(b'<MiningField name="s" />', b'<MiningField name="t"/>'), ROWS)


def test_only_center_fields_have_a_place_in_the_centers():
    # The specification's rule. JPMML fails on such a file.
    fields = (
        '<ClusteringField field="s" isCenterField="false"/><ClusteringField field="d"/><ClusteringField field="y"/>'
    )
    assert read_pmml(document(fields=fields)) == read_pmml(document())


def test_a_derived_field_in_the_mining_schema_is_not_an_input():
    listed = b'<MiningField name="d" missingValueReplacement="9"/></MiningSchema>'
    content = document().replace(b"</MiningSchema>", listed)
    assert read_pmml(content) == read_pmml(document('<FieldRef field="x" mapMissingTo="9"/>'))


def test_sparse_centers():
    clusters = (
        "<Cluster><REAL-SparseArray><Indices>2</Indices><REAL-Entries>1.5</REAL-Entries></REAL-SparseArray></Cluster>"
        '<Cluster name="rest"><INT-SparseArray defaultValue="4"/></Cluster>'
    )
    model = read_pmml(document(clusters=clusters))
    assert model.centers.tolist() == [[0, 1.5], [4, 4]]
    assert (model.ids, model.names) == ((1, 2), ("1", "rest"))


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        (flag(NEGATIVE), None, None),
        (apply("sqrt", X), None, None),
        (flag(apply("and", apply("isNotMissing", X), NEGATIVE)), None, 2),
        (flag(apply("or", apply("isMissing", X), NEGATIVE)), None, 1),
        (apply("if", NEGATIVE, 1, 2, attributes='mapMissingTo="9"'), None, 9),
        (apply("/", 1, X, attributes='invalidValueTreatment="asMissing" defaultValue="9"'), 0.0, 9),
        (apply("ln", X, attributes='invalidValueTreatment="asMissing"'), 0.0, None),
    ],
)
def test_where_jpmml_fails_a_result_is_missing(expression, x, expected):
    rows = pl.DataFrame({"x": [x], "y": [0.0], "s": ["a"]}, schema=ROWS.schema)
    distances = score_by_definition(read_pmml(document(expression)), rows).distances
    assert distances.tolist() == [0 if expected is None else 100 + expected]


def one_hot(count, rules="", markers=""):
    """`d` adds up `count` indicators of `s`, each times its number."""
    names = ["a", "b", *(f"v{each}" for each in range(2, count))]
    indicators = (f'<NormDiscrete field="s" value="{name}" mapMissingTo="0.5"/>' for name in names)
    terms = (apply("*", indicator, number) for number, indicator in enumerate(indicators, 1))
    values = "".join(f'<Value value="{name}"/>' for name in names) + markers
    return document(apply("sum", *terms), s_values=values, s_rules=rules)


@pytest.mark.parametrize(
    "rules",
    [
        "",
        'invalidValueTreatment="asMissing"',
        'invalidValueTreatment="asMissing" missingValueReplacement="b"',
        'invalidValueTreatment="asValue" invalidValueReplacement="v7"',
    ],
)
def test_many_categories_share_their_test_of_validity(rules):
    markers = '<Value value="?" property="missing"/><Value value="c" property="invalid"/>'
    assert_scores_as_jpmml(one_hot(40, rules, markers), ROWS)


def test_thousands_of_categories_that_refuse_unseen_values():
    model = read_pmml(one_hot(2000))
    rows = pl.DataFrame({"x": [0.0] * 3, "y": [0.0] * 3, "s": ["b", "v1999", "new"]})
    np.testing.assert_array_equal(score_by_definition(model, rows).distances, [102, 1100, math.nan])
    assert read_pmml(to_pmml(model)) == model


def test_missing_weights_that_are_all_zero_leave_only_whole_rows():
    # As BigML writes them.
    weights = '<MissingValueWeights><Array type="real">0 0</Array></MissingValueWeights>'
    model = read_pmml(document(clusters=weights + CLUSTERS))
    rows = pl.DataFrame({"x": [1.0, None], "y": [2.0, 2.0], "s": ["a", "a"]})
    np.testing.assert_array_equal(score_by_definition(model, rows).distances, [103, math.nan])
