"""Models x SQL engines: the same cluster, and the same bits of distance."""

import numpy as np
import pytest

from tests.roundtrip.test_matrix import case, every_case

pytestmark = pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")


@every_case
def test_an_engine_gives_the_same_bits(name, database):
    found, expected = database.score(case(name).model, case(name).rows), case(name).expected
    assert found.ids == expected.ids
    np.testing.assert_array_equal(found.distances, expected.distances)
