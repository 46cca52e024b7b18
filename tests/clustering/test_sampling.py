import numpy as np
import pytest
from hypothesis import given, strategies as st

from kferry.clustering import Sampler, weighted_quantile
from kferry.clustering.datasets import array_dataset
from kferry.engine import row_hashes


def sample_of(values, size, weights=None, seed=0):
    return Sampler(array_dataset(values, weights, 2), seed).draw(size)


def test_a_small_table_is_its_own_sample_with_repeats_merged():
    sample = sample_of(np.array([[1.0], [0.0], [1.0], [-0.0], [np.nan], [5.0]]), 10, np.array([1, 2, 3, 4, 5, 0.0]))
    assert sample.whole
    assert sorted(zip(np.nan_to_num(sample.values[:, 0], nan=9), sample.weights, strict=True)) == [
        (0, 6),
        (1, 4),
        (9, 5),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_repeated_and_heavy_rows_keep_their_due_weight(seed):
    values = np.r_[np.random.default_rng(seed).random((60_000, 2)), np.full((30_000, 2), 7.0), [[8.0, 8.0]]]
    sample = sample_of(values, 3000, np.r_[np.ones(90_000), 10_000], seed)
    assert not sample.whole and 1500 < len(sample.values) < 2200
    assert sample.weights[sample.values[:, 0] == 7].tolist() == [30_000]
    assert sample.weights[sample.values[:, 0] == 8].tolist() == [10_000]
    assert sample.weights[sample.values[:, 0] < 1].sum() == pytest.approx(60_000, rel=0.1)


def test_hashes_of_small_whole_numbers_are_distinct_and_even():
    hashes = row_hashes(np.indices((40, 40, 40)).reshape(3, -1).T * 1.0, 0)
    assert len(np.unique(hashes)) == 64_000
    for part in (hashes >> np.uint64(60), hashes & np.uint64(15)):
        assert np.abs(np.bincount(part.astype(int)) - 4000).max() < 300


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=1), st.sampled_from([0, 0.25, 0.5, 0.75, 1]))
def test_whole_weights_act_as_repeats_in_a_quantile(pairs, share):
    values, counts = np.transpose(pairs)
    found = weighted_quantile(np.r_[values, np.nan], np.r_[counts, 1.0], share)
    assert found == np.quantile(np.repeat(values, counts), share)


@pytest.mark.parametrize("width", [1, 7, 8, 21, 64])
def test_a_hash_follows_the_values_whatever_their_type_and_order_in_memory(width):
    rows = np.random.default_rng(width).choice([0.0, -0.0, np.nan, -np.nan, 1.5, 0.1], (200, width)).astype(np.float32)
    plain = np.where(np.isnan(rows), np.nan, rows + 0.0).astype(np.float64)
    expected = row_hashes(np.asfortranarray(plain), 5)
    for same in (rows, rows.astype(np.float64), np.asfortranarray(rows)):
        assert (row_hashes(same, 5) == expected).all()
