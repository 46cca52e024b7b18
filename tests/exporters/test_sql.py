"""The SQL export in real engines: bad rows, column types, users' text, views, and what is refused."""

import math
import re
import sys
from dataclasses import replace

import jinja2
import numpy as np
import polars as pl
import pytest

from kferry.exporters import DIALECTS, export, serialize
from kferry.model import (
    Feature,
    Model,
    NumberRules,
    TextInput,
    UnsupportedModelError,
    UsageError,
    expressions as ex,
    vector_inputs,
)
from kferry.model.formulas import portable_log1p, total, unit_length
from kferry.pipeline import train
from kferry.pipeline.cli import main
from kferry.scorers import Scorer, load
from tests.conftest import PENGUINS
from tests.runtimes import score_by_definition
from tests.zoo import ZOO, build, number, scaled

A, B = number("a", ex.MISSING), number("b", ex.MISSING)
SIZES = [5e-324, 1e-320, 2e-308, 1e-200, 1.5e-162, 1.6e-162, 1e-40, 0.5, 1.0, 3.0, 1e40, 1e120, 1e150, 1e200, 1e308]
EXTREMES = [None, math.nan, 0.0, *(sign * size for size in [*SIZES, sys.float_info.max, math.inf] for sign in (1, -1))]
ODD_TEXTS = ["it's", 'a "b"', "`c`", "d\\", "\\'", "${x}", "{{ x }}", "{% y", "{#", "*/ --", "l1\nl2\r", "%s;?", "体🐧"]
WITH_ARRAYS = ["duckdb", "postgres", "spark"]


def only(*dialects):
    return pytest.mark.parametrize("database", dialects, indirect=True)


def model_of(*expressions, inputs=(A, B), centers=None, **options):
    features = [Feature(f"f{place}", each) for place, each in enumerate(expressions)]
    return Model(inputs, features, np.zeros((1, len(features))) if centers is None else np.array(centers), **options)


def pairs(values=EXTREMES):
    return pl.DataFrame([(a, b) for a in values for b in values], {"a": pl.Float64, "b": pl.Float64}, orient="row")


def assert_scores(database, model, rows, rtol=0.0):
    rows = database.can_hold(rows)
    found, expected = database.score(model, rows), score_by_definition(model, rows)
    assert any(expected.ids)
    close = np.isclose(found.distances, expected.distances, rtol, atol=rtol * 1e-300, equal_nan=True)
    wrong = [row for row in range(rows.height) if not close[row] or (not rtol and found.ids[row] != expected.ids[row])]
    assert [(rows.row(row), found.distances[row], expected.distances[row]) for row in wrong[:5]] == []


def revealed(value):
    """A model whose distance is the value's size, and 7 if the value is missing. A huge value is scaled first."""
    value = ex.fill_missing(value, 7.0)
    shrunk = ex.choose(value, ">", 1e300, value / 8.0**9, ex.choose(value, "<", -1e300, value / 8.0**9, value))
    return model_of(shrunk, centers=[[0.0]], measure="manhattan")


NODES = {
    "product": A.value * B.value,
    "quotient": A.value / B.value,
    "by_constants": (A.value * 1e-30 + 1e300) / 1e-5 - ex.arithmetic("-", -1e300, B.value / 1e200) * 0.0,
    "choice": ex.choose(A.value, "<=", B.value, ex.call("sqrt", A.value), ex.arithmetic("/", 1.0, B.value)),
    "rounding": ex.choose(B.value, "==", 1.0, ex.call("floor", A.value), ex.call("float32", A.value)),
    "portable_log": portable_log1p(A.value),
}


@pytest.mark.parametrize("name", NODES)
def test_each_node_tells_missing_from_invalid_and_never_aborts(database, name):
    assert_scores(database, revealed(NODES[name]), pairs())


@pytest.mark.parametrize("name", ["ln", "log1p", "exp", "pow"])
def test_functions_of_the_math_library_agree_to_its_rounding(database, name):
    value = ex.call(name, A.value, B.value) if name == "pow" else ex.call(name, A.value)
    values = [each for each in EXTREMES if abs(each or 0) != sys.float_info.max]  # The guard of pow is a little inside.
    assert_scores(database, revealed(value), pairs([*values, 709.7, 709.8, -700.0, -746.0, 2.0]), rtol=1e-12)


def test_float32_rounds_ties_to_even(database):
    random = np.random.default_rng(0)
    singles = random.integers(0, 0x7F7FFFFF, 300).astype(np.uint32)
    singles[:40] = [*range(39), 0x7F7FFFFE]
    halves = (singles.view(np.float32).astype(float) + (singles + 1).view(np.float32)) / 2
    values = np.concatenate([halves, -halves, np.nextafter(halves, 0), np.nextafter(halves, np.inf)])
    assert_scores(database, revealed(ex.call("float32", A.value)), pl.DataFrame({"a": values, "b": 0.0}))


def _measures():
    centers, filled = [[0.0, 1.0], [2.0, 0.0], [-3.0, 1e-170]], [ex.fill_missing(each.value, 0.5) for each in (A, B)]
    plain, skipping = model_of(*filled, centers=centers), model_of(A.value, B.value, centers=centers)

    def compared(model, compare, **options):
        first, second = model.features
        features = [replace(first, compare=compare, weight=0.3, similarity_scale=1.5), replace(second, weight=1e-3)]
        return replace(model, features=features, **options)

    yield "euclidean", plain
    yield "cosine", model_of(*unit_length(filled), centers=centers)
    yield "components", model_of(filled[0] * 0.6 + filled[1] * 0.8, filled[0] - filled[1], centers=centers)
    yield "skipping", compared(skipping, "difference")
    yield "chebyshev_equal", compared(skipping, "equal", measure="chebyshev")
    yield "manhattan_delta", compared(plain, "delta", measure="manhattan")
    yield "gaussian", compared(skipping, "gaussian")
    yield "minkowski", compared(plain, "difference", measure="minkowski", power=1.7)
    many = np.random.default_rng(0).normal(size=(2600, 2)).round(1)
    yield "many_centers", replace(compared(skipping, "difference"), centers=many, ids=())


MEASURES = dict(_measures())


@pytest.mark.parametrize("name", MEASURES)
def test_each_measure_scores_extreme_rows_as_kferry_does(database, name):
    model = MEASURES[name]
    # Where an overflow aborts, a term may take only its share of the largest double.
    values = [each for each in EXTREMES if not 1e307 < abs(each or 0) < math.inf or model.measure == "euclidean"]
    if name == "many_centers":
        values = [None, math.inf, 0.0, 5e-324, 0.35, 1e150, 1e200]
        model = model if DIALECTS[database.dialect].arrays else replace(model, centers=model.centers[:130], ids=())
    assert_scores(database, model, pairs(values), rtol=0 if model.has_portable_measure else 1e-12)


@only("postgres", "mariadb")
def test_where_an_overflow_aborts_a_term_gets_its_share_of_the_largest_double(database):
    limit = math.sqrt(sys.float_info.max / 3)
    rows = pl.DataFrame({"a": [limit * 0.999, limit * 1.001], "b": limit * 0.999})
    assert database.score(MEASURES["euclidean"], rows).ids == ["0", None]


@only("duckdb", "postgres", "sqlite", "mariadb")
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_never_abort_and_never_give_another_answer(database, seed):
    random = np.random.default_rng(seed)
    nodes = [A.value, B.value]

    def operand():
        if random.random() < 0.25:
            return ex.Constant(random.choice([0.0, -1.5, 1e-200, 1e200, 3.0, ex.MISSING]))
        return nodes[-random.integers(1, min(len(nodes), 4) + 1)]

    for kind in random.choice([*"+-*/*/", "<", "==", "sqrt", "fill"], 7):
        if kind in ("<", "=="):
            nodes.append(ex.choose(nodes[-1], kind, operand(), operand(), nodes[-1]))
        elif kind in ("sqrt", "fill"):
            nodes.append(ex.call(kind, operand()) if kind == "sqrt" else ex.fill_missing(operand(), 2.0))
        else:
            nodes.append(ex.arithmetic(kind, operand(), operand()))
    model, rows = model_of(*nodes[-2:], nodes[0], centers=[[0, 1, 0], [2, 0, -1]]), database.can_hold(pairs())
    found, expected = database.score(model, rows), score_by_definition(model, rows)
    steps = score_by_definition(model_of(*nodes, measure="chebyshev"), rows)
    near_overflow = ~(steps.distances < 1e150) & DIALECTS[database.dialect].overflow_aborts
    compared = ~(near_overflow & np.isnan(found.distances))
    np.testing.assert_array_equal(found.distances[compared], expected.distances[compared])


def create(database, columns, *rows):
    """A table `things`, from the types of its columns and rows of SQL."""
    if database.dialect == "spark":
        casts = ", ".join(f"CAST(col{n} AS {kind}) AS {name}" for n, (name, kind) in enumerate(columns.items(), 1))
        database.view("things", f"SELECT {casts} FROM VALUES {', '.join(f'({row})' for row in rows)}")
    else:
        database.run(f"CREATE TABLE things ({', '.join(f'{name} {kind}' for name, kind in columns.items())})")
        database.run(f"INSERT INTO things VALUES {', '.join(f'({row})' for row in rows)}")


def distances(database, model):
    return [each for (each,) in database.rows(f"SELECT distance FROM ({database.query(model, 'things')}) q ORDER BY n")]


def test_integer_decimal_and_real_columns_are_doubles_first(database):
    single = "real" if database.dialect == "postgres" else "FLOAT"
    columns = {"n": "INT", "whole": "BIGINT", "exact": "DECIMAL(18, 9)", "single": single}
    create(database, columns, "1, 7, 0.1, 18.7", f"2, {-(2**63)}, 123456789.123456789, NULL")
    inputs = [number(name) for name in list(columns)[1:]]
    model = model_of(inputs[0].value / 2.0, inputs[1].value / 3.0, inputs[2].value - 0.1, inputs=inputs)
    stored = 18.7 if database.dialect == "sqlite" else float(np.float32(18.7))
    rows = pl.DataFrame({"whole": [7.0, -(2.0**63)], "exact": [0.1, 123456789.123456789], "single": [stored, None]})
    assert distances(database, model) == score_by_definition(model, rows).distances.tolist()


@only("postgres")
def test_a_numeric_beyond_the_doubles_does_not_abort(database):
    create(database, {"n": "int", "a": "numeric"}, "1, 1e400", "2, -1e-400", "3, 'NaN'", "4, '-Infinity'")
    assert distances(database, revealed(A.value)) == [None, 0.0, 7.0, None]


@only("duckdb", "sqlite", "spark", "mariadb")
def test_text_in_a_number_column_is_a_bad_row_unless_it_is_a_number(database):
    kind = {"sqlite": "REAL", "spark": "STRING"}.get(database.dialect, "TEXT")
    create(database, {"n": "INT", "a": kind}, "1, 'abc'", "2, '12abc'", "3, '2.5'", "4, NULL", "5, '1e999'")
    assert distances(database, revealed(A.value)) == [None, None, 2.5, 7.0, None]


def test_categories_match_exactly_under_a_collation_that_ignores_case(database):
    kind = {"duckdb": "TEXT COLLATE NOCASE", "sqlite": "TEXT COLLATE NOCASE", "spark": "STRING COLLATE UTF8_LCASE"}
    kind = kind.get(database.dialect, "TEXT")
    if database.dialect == "postgres":
        database.run("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
        kind += " COLLATE blind"
    texts = ["'red'", "'RED'", "'red '", "'réd'", "''", "NULL", "' '"]
    create(database, {"n": "INT", "color": kind}, *(f"{n}, {text}" for n, text in enumerate(texts)))
    color = TextInput("color", ("red",))
    assert distances(database, model_of(color.lookup({"red": 1}, 2, 3), inputs=[color])) == [1, 2, 2, 2, 3, 3, 2]


def test_categories_may_be_in_boolean_and_number_columns(database):
    double = DIALECTS[database.dialect].double
    columns = {"n": "INT", "ok": "BOOLEAN", "whole": "INT", "exact": "DECIMAL(5, 2)", "wide": double}
    create(database, columns, "1, TRUE, 10, 10, 10", "2, FALSE, 1, 1.5, 0", "3, NULL, 100, 100, 1")
    inputs = [TextInput("ok", ("false", "true"))]
    inputs += [TextInput(name, ("0", "1", "1.5", "10")) for name in ("whole", "exact", "wide")]
    ranks = [each.lookup({text: n for n, text in enumerate(each.categories, 1)}, 8, 9) for each in inputs]
    model = model_of(total(rank * 10.0**n for n, rank in enumerate(ranks[::-1])), inputs=inputs)
    assert distances(database, model) == [2444, 1231, 9882]


@only("sqlite")
def test_the_spellings_of_a_gap_in_training_hold(database):
    rows = pl.DataFrame({"x": ["1", "2", "-999", "9", "8", "4"], "kind": ["a", "?", "a", "b", "b", "c"]})
    run = train(rows.cast({"x": float}), 2, missing=["-999", "?"], ordinal={"kind": ["a", "b", "c"]})
    found = database.score(run.model, rows.cast({"x": float}))
    assert found.distances.tolist() == run.score(rows.cast({"x": float}))["distance"].to_list()


def test_users_text_stays_text_in_a_view_and_through_jinja(database):
    names = [*ODD_TEXTS[:-1], "体"]
    if database.dialect in ("sqlite", "mariadb"):
        names = [name for name in names if "{" not in name and "%" not in name and "\r" not in name]
    kind, numbers = TextInput("kind", tuple(ODD_TEXTS)), [number(name) for name in names]
    rank = kind.lookup({text: n for n, text in enumerate(ODD_TEXTS)}, -9, -9)
    centers = [[n, len(names)] for n in range(len(ODD_TEXTS))]
    labels = {"ids": ODD_TEXTS[::-1], "names": ODD_TEXTS}
    model = model_of(rank, total(each.value for each in numbers), inputs=[kind, *numbers], centers=centers, **labels)
    query = database.query(model)
    assert not re.search(r"\{[{%#]|\$\{", query)
    assert jinja2.Template(query, keep_trailing_newline=True).render() == query

    database.load(pl.DataFrame({"kind": ODD_TEXTS, **dict.fromkeys(names, 1.0)}))
    database.view("scored", query)
    found = database.rows("SELECT kind, cluster, distance, cluster_name FROM scored")
    assert sorted(found) == sorted(zip(ODD_TEXTS, ODD_TEXTS[::-1], [0.0] * len(ODD_TEXTS), ODD_TEXTS, strict=True))


def test_a_view_has_the_tables_columns_whatever_they_are_called(database):
    model = replace(MEASURES["euclidean"], names=["x", "y", "z"])
    own = {"ID": 1, "t": 2, "v1": 3, "f1": 4, "d0": 5, "nearest": 6, "smallest": 7, "step_1": 8, "scores": 9}
    own |= {"cluster": 10, "a": 2.0, "b": 0.5}
    database.load(pl.DataFrame([own]), "step_1")
    database.view("scored", database.query(model, "step_1", prefix="new_"))
    names, rows = database.run("SELECT * FROM scored WHERE new_cluster = 1 AND new_distance < 1")
    assert names == [*own, "new_cluster", "new_distance", "new_cluster_name"]
    assert rows == [(*own.values(), 1, 0.5, "y")]


@only("duckdb")
def test_a_column_with_the_name_of_a_helper_changes_no_score(database):
    query = database.query(MEASURES["euclidean"])
    helpers = dict.fromkeys(re.findall(r"AS (kferry_[a-z]+[0-9]*)\b", query), 99.0)
    database.load(pl.DataFrame([{"a": 2.0, "b": 0.5} | helpers]))
    assert database.rows(query) == [(2.0, 0.5, *helpers.values(), 1, 0.5)]


@only("sqlite")
def test_the_scores_give_way_to_an_input_in_any_case(database):
    database.load(pl.DataFrame({"Distance": [3.0]}))
    query = database.query(model_of((column := number("Distance")).value, inputs=[column]))
    assert database.run(query) == (["Distance", "cluster", "kferry_distance"], [(3.0, 0, 3.0)])


@only("duckdb", "postgres", "sqlite", "mariadb")
def test_a_table_name_is_only_a_name(database):
    schema = {"sqlite": "main", "mariadb": "kferry"}.get(database.dialect, "Sales")
    if schema == "Sales":
        database.run('CREATE SCHEMA "Sales"')
    name = 'My "a.b"; DROP TABLE x'
    database.run(f"CREATE TABLE {database.name(schema)}.{database.name(name)} AS SELECT 3 AS a")
    query = database.query(model_of(A.value), f'{schema}."My ""a.b""; DROP TABLE x"')
    assert database.rows(query) == [(3, 0, 3.0)]


@only(*WITH_ARRAYS)
def test_a_vector_is_an_array_column_and_another_length_is_a_bad_row(database):
    inputs = vector_inputs("emb", 2, NumberRules(replacement=12.0))
    model = model_of(*(each.value for each in inputs), inputs=inputs)
    vectors = [[3.0, 4.0], [5.0, None], [math.nan, 5.0], None, [3.0], [3.0, 4.0, 0.0], [], [math.inf, 1.0]]
    database.load(pl.DataFrame({"n": range(8), "emb": vectors}, {"n": pl.Int64, "emb": pl.List(pl.Float32)}), "things")
    assert distances(database, model) == [5.0, 13.0, 13.0, math.sqrt(288), None, None, None, None]


@only("postgres")
def test_an_array_may_start_anywhere_and_must_have_one_dimension(database):
    create(database, {"n": "int", "emb": "int[]"}, "1, '[0:1]={3,4}'", "2, '{{3,4}}'", "3, '{{3},{4}}'")
    inputs = vector_inputs("emb", 2)
    assert distances(database, model_of(*(each.value for each in inputs), inputs=inputs)) == [5.0, None, None]


def test_a_sum_of_many_terms_keeps_its_order(database):
    columns = [number(f"c{place}") for place in range(105)]
    features = [scaled(each) for each in columns]
    rows = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 105)), [each.name for each in columns])
    assert_scores(database, build(columns, features, k=50 if DIALECTS[database.dialect].arrays else 3), rows)


@only("spark", "mariadb")
def test_the_deepest_query_that_is_written_runs(database):
    value, deepest = portable_log1p(ex.fill_missing(A.value, 1.0)), None
    with pytest.raises(UnsupportedModelError, match="steps"):
        for _ in range(100):
            database.query(model := model_of(value))
            deepest, value = model, ex.call("sqrt", value - 0.01)
    assert_scores(database, deepest, pairs([None, 0.0, 2.0]))


@only("duckdb", "postgres")
def test_a_filter_on_the_cluster_leaves_the_plan_small(database):
    model = ZOO["portable_log"].model
    database.load(ZOO["portable_log"].rows)
    query = database.query(model)
    explain = "EXPLAIN (FORMAT JSON)" if database.dialect == "duckdb" else "EXPLAIN VERBOSE"
    plain, filtered = (
        len(str(database.rows(f"{explain} SELECT * FROM ({query}) q {where}"))) for where in ("", "WHERE cluster = 1")
    )
    assert filtered < 1.3 * plain


@only("postgres")
def test_a_filter_on_the_table_uses_its_index(database):
    database.run("CREATE TABLE things AS SELECT n, n AS a, n AS b FROM generate_series(1, 5000) n")
    database.run("CREATE INDEX by_n ON things (n)")
    plan = database.rows(f"EXPLAIN SELECT * FROM ({database.query(MEASURES['euclidean'], 'things')}) q WHERE n = 5")
    assert "by_n" in str(plan)


def _refusals():
    def named(*names):
        return build([number(name) for name in names])

    vector = vector_inputs("emb", 2)
    yield "sqlite", build(vector), "'emb' is a vector column, and SQLite has no arrays"
    yield "mariadb", named("{{ x }}"), "MariaDB cannot escape the {{ in the name '{{ x }}'"
    yield "mariadb", named("🐧"), "nothing in MariaDB can have the name '🐧'"
    yield "duckdb", named("age", "Age"), "DuckDB takes 'age' and 'Age' for the same column"
    yield "postgres", named("x" * 63 + "a", "x" * 63 + "b"), "for the same column"
    yield "postgres", build([TextInput("kind", ("a\x00",))]), "PostgreSQL cannot hold the NUL character"
    yield "postgres", model_of(A.value, centers=[[1e160]]), "the centers of 'f0' are so large"
    yield "postgres", named(*map(str, range(200))), "PostgreSQL, with more than 3,000 operations. Score the rows with"
    yield "sqlite", build([A, B], k=2500), "too large for SQLite"
    nested = A.value
    for _ in range(4):
        nested = portable_log1p(nested)
    yield "mariadb", model_of(nested), "too large for MariaDB, with more than 60 steps"


@pytest.mark.parametrize(("dialect", "model", "words"), list(_refusals()))
def test_what_a_dialect_cannot_express_is_refused_by_name(dialect, model, words, tmp_path):
    with pytest.raises(UnsupportedModelError, match=re.escape(words)):
        export(model, tmp_path / "model.sql", dialect=dialect, table="t")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("format", "options", "words"),
    [
        ("sql", {"dialect": "duckdb"}, "SQL needs dialect=, .* and table="),
        ("sql", {"dialect": "postgresql://me:secret@/db", "table": "t"}, "^dialect must be one of [a-z, ]+$"),
        ("sql", {"dialect": "duckdb", "table": "a..b"}, "takes a name such as customers"),
        ("pfa", {"table": "t"}, "is only for SQL"),
    ],
)
def test_wrong_options(format, options, words):
    with pytest.raises(UsageError, match=words):
        serialize(MEASURES["euclidean"], format, **options)


@only("duckdb")
def test_the_command_writes_sql_that_scores_a_table_and_is_never_read(database, tmp_path, capsys):
    run, out = train(PENGUINS, 3, out=tmp_path, no_report=True), tmp_path / "segments.sql"
    flags = ["--out", str(out), "--dialect", "duckdb", "--table", "birds", "--names", "a,b,c"]
    assert main(["convert", str(tmp_path), *flags]) == 0
    comment = "".join(re.findall("^--.*", out.read_text(), re.MULTILINE))
    assert all(each in comment for each in (run.model.fingerprint, *run.model.input_names))

    birds = pl.read_csv(PENGUINS, null_values="NA")
    database.load(birds, "birds")
    expected = Scorer(replace(run.model, names=list("abc"))).score(birds).drop("flags")
    assert database.run(out.read_text()) == (expected.columns, expected.rows())
    with pytest.raises(UnsupportedModelError, match="kferry writes SQL, and does not read it"):
        load(out)
