import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.cluster import BisectingKMeans, KMeans, MiniBatchKMeans
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    StandardScaler,
)

import kferry.pipeline
from kferry.exporters import serialize
from kferry.model import UnsupportedModelError, UsageError
from kferry.scorers import Scorer, from_sklearn, load
from tests.runtimes import OUTSIDE, assert_identical, jpmml_evaluator, score_by_definition, score_in

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:Skipping features")


def table(seed, unseen=False):
    rng, count = np.random.default_rng(seed), 120

    def drawn(values, new):
        shares = 0.55 ** np.arange(len(values))
        found = [values[each] for each in rng.choice(len(values), count, p=shares / shares.sum())]
        return [new] * 6 + found[6:] if unseen else found

    frame = pd.DataFrame(
        {
            "a": rng.normal(3, 2 + seed, count),
            "b": rng.lognormal(2, 1, count),
            "c": rng.normal(-50, 9, count),
            "gaps": np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count)),
            "marked": np.where(rng.random(count) < 0.2, -1, rng.random(count)),
            "empty": np.nan,
            "color": drawn(["red", "green", "blue", "amber", "white"], "pink"),
            "shop": drawn(["north", np.nan, "south", "?"], "east"),
            "none": pd.Series(drawn(["x", None, "y"], "z"), dtype=object),
            "floor": drawn([2, 10, -1, 7], 99),
            "grade": drawn([1.5, np.nan, 2.0], 0.0),
            "member": rng.random(count) < 0.4,
        }
    )
    frame.loc[0, ["a", "b", "c"]] = 0.0
    return frame


TRAINING, NEW = table(0), table(1, unseen=True)
NUMBERS, CATEGORIES = ["a", "b", "c"], ["color", "shop", "none", "floor", "grade", "member"]


def on(columns, *steps):
    return make_column_transformer((make_pipeline(*steps), columns))


def one_hot(**options):
    return OneHotEncoder(**{"handle_unknown": "ignore", **options})


def ordinal(**options):
    return OrdinalEncoder(**{"handle_unknown": "use_encoded_value", "unknown_value": -1, **options})


MIXED = make_column_transformer(
    (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["a", "gaps"]),
    (make_pipeline(FunctionTransformer(np.log1p), MinMaxScaler(clip=True)), ["b"]),
    (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), ["color", "shop"]),
    (one_hot(), ["floor", "member"]),
)
PREPARATIONS = {
    "mixed": MIXED,
    "standard": on([*NUMBERS, "member"], StandardScaler()),
    "standard_uncentered": on(NUMBERS, StandardScaler(with_mean=False), StandardScaler(with_std=False)),
    "min_max": on(NUMBERS, MinMaxScaler((-1, 2)), "passthrough", MinMaxScaler(clip=True)),
    "max_abs": on(NUMBERS, MaxAbsScaler(clip=True)),
    "robust": on(NUMBERS, RobustScaler(with_centering=False), RobustScaler(unit_variance=True)),
    **{f"normalizer_{norm}": on(NUMBERS, Normalizer(norm)) for norm in ("l1", "l2", "max")},
    "yeo_johnson": on([*NUMBERS, "gaps"], PowerTransformer(), SimpleImputer()),
    "yeo_johnson_unscaled": on(NUMBERS, PowerTransformer(standardize=False)),
    "box_cox": on(["a", "b"], MinMaxScaler((0.01, 9), clip=True), PowerTransformer("box-cox")),
    "box_cox_unscaled": on(["b"], MinMaxScaler((0.01, 9), clip=True), PowerTransformer("box-cox", standardize=False)),
    "pca": on(NUMBERS, PCA(2)),
    "pca_whitened": on(NUMBERS, PCA(whiten=True)),
    "svd_of_sparse": on(["color", "shop"], one_hot(), TruncatedSVD(3, random_state=0)),
    "scaled_before_imputing": on(["gaps", "a"], StandardScaler(), SimpleImputer(strategy="median")),
    "empty_dropped": on(["a", "empty", "gaps"], SimpleImputer(add_indicator=True)),
    "empty_kept": on(["a", "empty", "gaps"], SimpleImputer(keep_empty_features=True)),
    "number_marker": on(["a", "marked"], SimpleImputer(missing_values=-1, add_indicator=True)),
    "text_marker": on(
        ["color"], SimpleImputer(missing_values="blue", strategy="constant", fill_value="red"), one_hot()
    ),
    "text_constant": on(["shop"], SimpleImputer(strategy="constant", add_indicator=True), one_hot()),
    "text_constant_beside_numbers": on(
        ["shop", "floor", "member"], SimpleImputer(strategy="constant", fill_value="missing"), one_hot()
    ),
    "text_constant_then_scaled": on(
        ["shop", "a"], SimpleImputer(strategy="constant"), ColumnTransformer([("a", StandardScaler(), [1])])
    ),
    "none_marker": on(["none"], SimpleImputer(missing_values=None, strategy="most_frequent"), one_hot()),
    "imputed_together": on(["shop", "grade", "member"], SimpleImputer(strategy="most_frequent"), one_hot()),
    "one_hot": on(CATEGORIES, one_hot()),
    "drop_first": on(CATEGORIES, one_hot(drop="first")),
    "drop_binary": on(CATEGORIES, one_hot(drop="if_binary")),
    "drop_given": on(["color", "floor"], one_hot(drop=["green", 10], min_frequency=12)),
    "infrequent_ignored": on(CATEGORIES, one_hot(max_categories=3)),
    "infrequent": on(CATEGORIES, one_hot(min_frequency=25, handle_unknown="infrequent_if_exist", drop="first")),
    "infrequent_warned": on(CATEGORIES, one_hot(max_categories=2, handle_unknown="warn")),
    "ordinal": on(CATEGORIES, ordinal(encoded_missing_value=-2)),
    "ordinal_infrequent": on(CATEGORIES, ordinal(encoded_missing_value=-2, max_categories=3)),
    "ordinal_then_imputed": on(CATEGORIES, ordinal(unknown_value=np.nan, encoded_missing_value=9), SimpleImputer()),
    "union": on(NUMBERS, FeatureUnion([("pca", PCA(1)), ("z", StandardScaler())], transformer_weights={"pca": 0.1})),
    "selectors": ColumnTransformer(
        [
            ("slice", StandardScaler(), slice("a", "b")),
            ("positions", "passthrough", [2, -3]),
            ("mask", MaxAbsScaler(), TRAINING.columns == "marked"),
            ("callable", one_hot(), make_column_selector("^color")),
            ("nothing", StandardScaler(), []),
            ("dropped", "drop", ["empty", "shop", "none", "member"]),
        ],
        remainder=SimpleImputer(),
        transformer_weights={"positions": 0.05, "callable": 2, "remainder": 0.5},
    ),
}


def fitted(preparation, rows=TRAINING):
    return make_pipeline(clone(preparation), KMeans(3, n_init=1, random_state=0)).fit(rows)


def assert_scores_like(pipeline, rows):
    scorer = Scorer(from_sklearn(pipeline))
    scored = scorer.score(rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).add_prefix("x"))
    np.testing.assert_array_equal(scored["cluster"], pipeline.predict(rows))
    # scikit-learn expands the square, which leaves an error in the squared distance.
    np.testing.assert_allclose(
        scored["distance"] ** 2, pipeline.transform(rows).min(axis=1) ** 2, rtol=1e-11, atol=1e-11
    )


@pytest.mark.parametrize("name", PREPARATIONS)
def test_scores_as_scikit_learn_does(name):
    assert_scores_like(fitted(PREPARATIONS[name]), NEW)


@pytest.mark.parametrize("runtime", OUTSIDE)
def test_text_with_gaps_in_the_outside_runtimes(runtime):
    pipeline = fitted(MIXED)
    model = from_sklearn(pipeline)
    rows = pl.from_pandas(NEW[list(model.input_names)]).cast({"floor": pl.Float64, "member": pl.String})
    found = score_in(runtime, serialize(model, OUTSIDE[runtime]), rows)
    assert found.ids == [str(each) for each in pipeline.predict(NEW)]
    np.testing.assert_allclose(found.distances, pipeline.transform(NEW).min(axis=1), rtol=1e-11)


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_number_codes_behind_a_text_fill_value(unknown):
    rows = pd.DataFrame({"sex": ["m"] * 5 + [np.nan], "class": [1, 1, 1, 3, 3, 3]})
    imputer = SimpleImputer(strategy="constant", fill_value="missing")
    assert_scores_like(fitted(make_pipeline(imputer, one_hot(handle_unknown=unknown)), rows), rows)


@pytest.mark.parametrize("marker", ["?", "unknown", "-1"])
def test_digits_that_are_imputed_as_text_and_then_scaled(marker):
    rows = pd.DataFrame({"n": ["1", "1", "5", "20", marker, "21"]}, dtype=object)
    imputer = SimpleImputer(missing_values=marker, strategy="most_frequent")
    assert_scores_like(fitted(make_pipeline(imputer, StandardScaler()), rows), rows)


def test_the_indicator_of_a_text_column_that_held_only_its_marker():
    rows = pd.DataFrame({"a": ["x", "y", "z"], "b": "?"}, dtype=object)
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent", add_indicator=True)
    assert_scores_like(fitted(make_pipeline(imputer, one_hot()), rows), rows.assign(b=["?", "new", "?"]))


@pytest.mark.parametrize("marker", [-999.9, np.float32(-999.9)])
def test_a_float32_marker(marker):
    rows = pd.DataFrame({"t": np.array([1, 2, 20, 21, 22, 23, -999.9], "f4")})
    pipeline = fitted(SimpleImputer(missing_values=marker, add_indicator=True), rows)
    scorer = Scorer(from_sklearn(pipeline))
    for table in (rows, pl.read_csv(rows.to_csv(index=False).encode())):
        np.testing.assert_allclose(scorer.score(table)["distance"], pipeline.transform(rows).min(axis=1), atol=1e-2)


def test_a_float32_fill_value_is_the_category_that_was_learned():
    rows = pd.DataFrame({"t": np.array([1, 1, 2, 2, np.nan, np.nan], "f4")})
    pipeline = fitted(make_pipeline(SimpleImputer(strategy="constant", fill_value=0.1), OneHotEncoder()), rows)
    assert_scores_like(pipeline, rows)


def test_a_table_that_went_through_a_text_file():
    pipeline = fitted(MIXED)
    texts = pl.read_csv(NEW.to_csv(index=False).encode(), infer_schema=False)
    np.testing.assert_array_equal(Scorer(from_sklearn(pipeline)).predict(texts), pipeline.predict(NEW))


@pytest.mark.parametrize("ours", [False, True])
def test_arrays_nested_pipelines_and_other_estimators(ours):
    clusterer = kferry.pipeline.KMeans(3) if ours else MiniBatchKMeans(3, random_state=0)
    rows = TRAINING[NUMBERS].to_numpy()
    assert_scores_like(clone(clusterer).fit(rows), rows)
    nested = Pipeline([("none", None), ("pick", on([0, 2], RobustScaler())), ("last", make_pipeline(clusterer))])
    assert_scores_like(nested.fit(rows), rows)
    assert (from_sklearn(nested).input_names, from_sklearn(nested).layout) == (("x0", "x1", "x2"), "positional")


@pytest.mark.parametrize(
    ("preparation", "column", "value"),
    [
        (on(["color"], OneHotEncoder(drop="first")), "color", "pink"),
        (on(["color"], OneHotEncoder()), "color", None),
        (on(["floor"], OneHotEncoder()), "floor", 3),
        (on(["color"], OrdinalEncoder()), "color", "pink"),
        (on(NUMBERS, StandardScaler()), "a", np.nan),
        (on(NUMBERS, PCA(2), SimpleImputer()), "a", np.nan),
        (on(["marked"], SimpleImputer(missing_values=-1)), "marked", np.nan),
    ],
)
def test_a_row_that_scikit_learn_refuses_is_bad(preparation, column, value):
    pipeline, rows = fitted(preparation), TRAINING[:2].copy()
    rows.loc[1, column] = value
    with pytest.raises(ValueError, match=r"unknown|NaN"):
        pipeline.predict(rows)
    scored = Scorer(from_sklearn(pipeline)).score(rows, bad_rows="keep")
    assert scored["cluster"].isna().tolist() == [False, True]


class Shifted(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("preparation", "message"),
    [
        (on(NUMBERS, PolynomialFeatures()), "PolynomialFeatures is not supported"),
        (on(NUMBERS, Shifted()), "Shifted is not supported: as a subclass of StandardScaler"),
        (on(NUMBERS, FunctionTransformer(np.tanh)), r"FunctionTransformer\(tanh\)"),
        (on(["floor", "a"], Normalizer(), one_hot()), "OneHotEncoder looks for exact values in 'floor'"),
        (on(["none"], SimpleImputer(strategy="constant"), one_hot()), "'none' treats None, NaN or empty text"),
        (
            make_column_transformer((one_hot(), ["member"]), (StandardScaler(), ["member", "a"])),
            "'member' is used both",
        ),
    ],
)
def test_refusals_name_their_reason(preparation, message):
    with pytest.raises(UnsupportedModelError, match=message):
        from_sklearn(fitted(preparation))


def test_what_is_not_a_fitted_k_means():
    rows = TRAINING[NUMBERS]
    with pytest.raises(UnsupportedModelError, match="BisectingKMeans is not supported"):
        from_sklearn(BisectingKMeans(2).fit(rows))
    with pytest.raises(UsageError, match="KMeans is not fitted"):
        from_sklearn(make_pipeline(StandardScaler(), KMeans()))
    with pytest.raises(UsageError, match="StandardScaler is not fitted"):
        from_sklearn(make_pipeline(StandardScaler(), KMeans(2).fit(rows)))
    with pytest.raises(UsageError, match="not str"):
        from_sklearn("model.pkl")


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_special_lambdas_give_the_same_bits_in_every_runtime(method):
    lambdas = [0.0, 2.0, 1.0, 1e-17, -1e-9, 2 + 1e-15, -1.5]
    values = np.random.default_rng(0).normal(0, 3, (12, len(lambdas)))
    values[:3] = [[1.0], [-1.0], [1e-30]]
    rows = pd.DataFrame(abs(values) if method == "box-cox" else values, columns=list("abcdefg"))
    rows["g"] += 1
    step = PowerTransformer(method, standardize=False).fit(rows[3:])
    step.lambdas_ = np.array(lambdas)
    pipeline = make_pipeline(step, KMeans(3, n_init=1, random_state=0).fit(step.transform(rows)))

    model, table = from_sklearn(pipeline), pl.from_pandas(rows)
    expected = score_by_definition(model, table)
    assert expected.ids == [str(each) for each in pipeline.predict(rows)]
    np.testing.assert_allclose(expected.distances, pipeline.transform(rows).min(axis=1), 1e-9, 1e-6)
    for runtime, format in OUTSIDE.items():
        content = serialize(model, format)
        assert load(content).model == model
        assert_identical(score_in(runtime, content, table), expected)
    jpmml_evaluator(serialize(model, "pmml")).verify()


def test_box_cox_refuses_what_is_not_positive():
    pipeline = make_pipeline(PowerTransformer("box-cox"), KMeans(2, n_init=1)).fit(TRAINING[["b"]][1:])
    ids = score_by_definition(from_sklearn(pipeline), pl.DataFrame({"b": [0.0, -1.0, None, 1e-200]})).ids
    assert [each is None for each in ids] == [True, True, True, False]
