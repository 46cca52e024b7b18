"""Models x SQL engines: the same cluster, and the same bits of distance."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kferry.exporters import DIALECTS
from kferry.model import UnsupportedModelError
from kferry.model.graph import is_portable
from kferry.scorers import from_sklearn
from tests.conftest import PENGUINS, read_model
from tests.roundtrip.test_foreign import FILES
from tests.roundtrip.test_matrix import case, every_case
from tests.zoo import Case

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
REFUSED = {"wide": ("postgres", "sqlite", "spark", "mariadb"), "odd_names": ("mariadb",)}
"""2,000 columns are past the limits, and no column in MariaDB can have an emoji in its name."""


@every_case
def test_an_engine_gives_the_same_bits(name, database):
    has_no_arrays = case(name).model.vectors and not DIALECTS[database.dialect].arrays
    if has_no_arrays or database.dialect in REFUSED.get(name, ()):
        with pytest.raises(UnsupportedModelError):
            database.query(case(name).model)
        return
    found, expected = database.score(case(name).model, case(name).rows), case(name).expected
    assert found.ids == expected.ids
    np.testing.assert_array_equal(found.distances, expected.distances)


@pytest.mark.shared
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("database", ["duckdb", "postgres", "sqlite", "mariadb"], indirect=True)
def test_another_tools_model_gives_the_same_bits(name, database):
    foreign = foreign_case(name)
    found = database.score(foreign.model, foreign.rows)
    assert found.ids == foreign.expected.ids
    is_exact = foreign.model.has_portable_measure and is_portable(foreign.model.steps)
    np.testing.assert_allclose(found.distances, foreign.expected.distances, rtol=0 if is_exact else 1e-12)


@cache
def foreign_case(name):
    return Case(read_model(FILES[name]))


def test_a_scikit_learn_pipeline_gives_its_own_labels(database):
    birds = pd.read_csv(PENGUINS).drop(columns=["species", "sex"])
    numbers = make_pipeline(SimpleImputer(), StandardScaler(), PCA(3))
    columns = make_column_transformer((OneHotEncoder(), ["island"]), remainder=numbers)
    fitted = make_pipeline(columns, KMeans(4, random_state=0)).fit(birds)
    found = database.score(from_sklearn(fitted), pl.from_pandas(birds))
    assert found.ids == list(map(str, fitted.predict(birds)))
    np.testing.assert_allclose(found.distances, fitted.transform(birds).min(axis=1), rtol=1e-9)
