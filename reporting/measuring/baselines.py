"""What scoring later compares a batch with. Rows count alike here, because a batch has no weights."""

import numpy as np

from ...engine import Floats
from ...model import ColumnBaseline
from ..records import figures
from .groups import Breakdown, Spread
from .tally import ClusterTally

_REACH_DEVIATIONS = 8.0
_REACH_MARGIN = 1.25
_REACH_ROWS = 30


def baselines(tally: ClusterTally, by_state: dict[str, Breakdown]) -> dict[str, ColumnBaseline]:
    rows, pooled = int(tally.sizes.sum()), tally.unweighted.numbers.pooled()
    numbers = zip(figures(pooled.mean()[0]), figures(np.sqrt(pooled.variance()[0])), strict=True)
    found = {}
    for name, column in by_state.items():
        missing = int(column.gaps[-1]) / rows
        if not column.is_text:
            found[name] = ColumnBaseline(missing, *next(numbers))
            continue
        shares = list(zip(column.states, (column.rows[-1] / rows).tolist(), strict=True))
        found[name] = ColumnBaseline(
            missing,
            shares={state.label: share for state, share in shares if state.kind == "category"},
            unseen_share=sum((share for state, share in shares if state.kind == "other"), 0.0),
        )
    for name, vector in tally.vectors.items():
        mean, std = figures(np.append(vector.lengths.mean(), np.sqrt(vector.lengths.variance())))
        found[name] = ColumnBaseline(int(vector.gaps.sum()) / rows, mean, std)
    return found


def reaches(tally: ClusterTally) -> Floats:
    """A margin past the farthest row that is no gross outlier. Few rows show too little, so they borrow from all."""
    distances = Spread.of(tally.unweighted.distances)
    farthest = np.append(tally.farthest, tally.farthest.max())
    limit = distances.mean[:, 0] + _REACH_DEVIATIONS * np.sqrt(distances.variance[:, 0])
    reach = _REACH_MARGIN * np.fmin(farthest, limit)
    return np.where(tally.sizes < _REACH_ROWS, np.maximum(reach[:-1], reach[-1]), reach[:-1])
