import numpy as np

from kferry.exporters.numbers import number_texts


def test_numbers_are_spelled_as_python_spells_them():
    random = np.random.default_rng(0)
    any_bits = random.integers(2**64, size=5000, dtype=np.uint64).view(np.float64)
    usual = random.normal(size=20_000) * 10.0 ** random.integers(-6, 18, 20_000)
    values = [
        *any_bits,
        *usual,
        *usual.round(2),
        *usual.astype(np.float32),
        *2.0 ** np.arange(-20, 60),
        0.0,
        -0.0,
        1e-4,
    ]
    assert number_texts(values) == [repr(float(each)) for each in values]
    assert number_texts([]) == []
