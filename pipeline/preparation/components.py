"""Principal components, as features of the model."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from ...engine import Floats
from ...model import Feature, UsageError, option
from ...model.formulas import total

_GRID = 2.0**36
"""Loadings are rounded to this, since their last bits depend on the processor."""


def principal_components(
    features: Sequence[Feature], sampled: Floats, weights: Floats, wanted: float
) -> tuple[list[Feature], float]:
    """The leading components of the sampled features, and their share of the variance.

    `wanted` is their number, or else the share that they must hold. The sample's content decides its order, so with
    one thread the result is the same wherever the rows came from.
    """
    if wanted > len(features):
        raise UsageError(
            f"{option('pca', wanted)} asks for more components than the {len(features):,} features of this table"
        )
    shares = (weights / weights.sum())[:, None]
    means = (sampled * shares).sum(axis=0)
    spread = (sampled - means) * np.sqrt(shares)
    spread /= np.abs(spread).max() or 1.0
    with threadpool_limits(1):
        variances, directions = np.linalg.eigh(spread.T @ spread)
    held = np.cumsum(np.maximum(variances[::-1], 0.0))
    held = held / held[-1] if held[-1] else np.ones(len(held))
    count = int(wanted if wanted >= 1 else np.searchsorted(held, wanted) + 1)

    centered = [feature.expression - mean for feature, mean in zip(features, means.tolist(), strict=True)]
    components = []
    for number, loadings in enumerate(np.rint(directions.T[::-1][:count] * _GRID) / _GRID, 1):
        loadings *= np.sign(loadings[np.abs(loadings).argmax()])
        terms = (value * loading for value, loading in zip(centered, loadings.tolist(), strict=True) if loading)
        components.append(Feature(f"PC{number}", total(terms)))
    return components, float(held[count - 1])
