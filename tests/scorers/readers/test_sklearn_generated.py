"""Seeded, generated pipelines, scored by kferry and by scikit-learn on round values, markers and gaps."""

import random

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)

from kferry.model import NumberInput, UnsupportedModelError
from kferry.model.graph import columns_behind
from kferry.scorers import Scorer, from_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

COLUMNS = {
    "double": ("float64", [0.0, 0.1, 1.0, 2.5, 9.9, 30.0]),
    "single": ("float32", [0.0, 0.1, 1.0, 2.5, 9.9, 30.0]),
    "code": ("int64", [0, 1, 2, 3, 9]),
    "flag": ("bool", [False, True]),
    "word": ("object", ["a", "b", "?", "missing", "c"]),
    "digits": ("object", ["0", "1", "2", "10", "?"]),
}
TRAINING_ROWS, NEW_ROWS = 24, 8


def tables(rng):
    """The rows to fit on, and others, which also hold values and gaps that those lack."""
    training, new = {}, {}
    for kind in rng.choices(list(COLUMNS), k=rng.choice([1, 2, 3])):
        dtype, values = COLUMNS[kind]
        values = values if dtype in ("int64", "bool") else [*values, np.nan]
        seen = rng.sample(values, rng.randint(2, len(values)))
        name = f"{kind}{len(training)}"
        training[name] = pd.Series((seen + rng.choices(seen, k=TRAINING_ROWS))[:TRAINING_ROWS], dtype=dtype)
        new[name] = pd.Series(rng.choices(seen * 2 + values, k=NEW_ROWS), dtype=dtype)
    return pd.DataFrame(training), pd.DataFrame(new)


def imputer(rng):
    return SimpleImputer(
        missing_values=rng.choice([np.nan] * 5 + [0, 9, 9.9, 0.1, np.float32(9.9), np.float64(9.9), "?"]),
        strategy=rng.choice(["mean", "median", "most_frequent", "constant", "constant"]),
        fill_value=rng.choice([None, 0, 0.1, 7.7, "missing", "0"]),
        add_indicator=rng.random() < 0.3,
        keep_empty_features=rng.random() < 0.5,
    )


def encoder(rng):
    rare = rng.choice([{}, {}, {"min_frequency": 6}, {"max_categories": 2}])
    if rng.random() < 0.6:
        unknown = rng.choice(["error", "ignore", "infrequent_if_exist"])
        drop = rng.choice([None, "first", "if_binary"])
        return OneHotEncoder(handle_unknown=unknown, drop=drop, sparse_output=rng.random() < 0.3, **rare)
    unknown = rng.choice(
        [{}, *({"handle_unknown": "use_encoded_value", "unknown_value": each} for each in (-1, np.nan))]
    )
    return OrdinalEncoder(encoded_missing_value=rng.choice([np.nan, -2]), **unknown, **rare)


def arithmetic(rng):
    either = rng.random() < 0.5
    return rng.choice(
        [
            StandardScaler(with_mean=either),
            MinMaxScaler(clip=either),
            MaxAbsScaler(),
            RobustScaler(with_centering=either),
            Normalizer(rng.choice(["l1", "l2", "max"])),
            make_pipeline(MinMaxScaler(clip=True), FunctionTransformer(np.log1p)),
            PCA(1, whiten=either),
            TruncatedSVD(1, random_state=0),
        ]
    )


def chain(rng):
    usual = [kind for kind in (imputer, encoder, arithmetic) if rng.random() < 0.7] or [imputer]
    kinds = usual if rng.random() < 0.7 else rng.choices([imputer, encoder, arithmetic], k=rng.choice([2, 3]))
    return make_pipeline(*(kind(rng) for kind in kinds))


def preparation(rng, names):
    weights = rng.choice([None, {"first": 0.5}])
    if rng.random() < 0.6:
        return chain(rng)
    if rng.random() < 0.3:
        return FeatureUnion([("first", chain(rng)), ("second", chain(rng))], transformer_weights=weights)
    remainder = rng.choice(["drop", "passthrough", chain(rng)])
    return ColumnTransformer([("first", chain(rng), names[:2])], remainder=remainder, transformer_weights=weights)


def generated(seed):
    """The first pipeline that scikit-learn can fit, and rows for it."""
    rng = random.Random(seed)
    while True:
        training, new = tables(rng)
        pipeline = make_pipeline(preparation(rng, list(training)), KMeans(2, n_init=1, random_state=0))
        try:
            if pipeline.fit(training).transform(training).max() > 0.01:
                return pipeline, new
        except (ValueError, TypeError):
            continue


def distances_or_nan(pipeline, rows):
    try:
        return pipeline.transform(rows).min(axis=1).tolist()
    except (ValueError, TypeError):
        if len(rows) == 1:
            return [np.nan]
        return [each for at in range(len(rows)) for each in distances_or_nan(pipeline, rows[at : at + 1])]


def has_text_marker(pipeline):
    return any(isinstance(each, str) and each == "?" for each in pipeline.get_params().values())


def may_score_more(pipeline, model):
    """kferry does not look at a column that makes no feature, and takes NaN for None where that is not refused."""
    used = columns_behind(each.expression for each in model.features)
    return has_text_marker(pipeline) or len(used) < pipeline.n_features_in_


def check_pipeline(seed):
    """Returns whether the pipeline was compared, and not refused."""
    pipeline, rows = generated(seed)
    try:
        model = from_sklearn(pipeline)
    except UnsupportedModelError:
        return False
    if not has_text_marker(pipeline):  # To kferry alone, "?" is then a gap in a column of numbers.
        numbers = [each.name for each in model.inputs if isinstance(each, NumberInput)]
        rows = rows.replace({name: {"?": "1"} for name in numbers})
    ours = Scorer(model).score(rows, bad_rows="keep")["distance"].to_numpy(float, na_value=np.nan)
    theirs = np.array(distances_or_nan(pipeline, rows))
    if may_score_more(pipeline, model):
        ours, theirs = ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)]
    # scikit-learn expands the square, and may do so in float32.
    error = 1e-5 * (1 + (model.centers**2).sum())
    np.testing.assert_allclose(ours**2, theirs**2, rtol=1e-5, atol=error, err_msg=f"seed {seed}: {pipeline}")
    return True


def test_pipelines():
    assert sum(map(check_pipeline, range(60))) > 45
