"""The ModelVerification block: made-up rows with kferry's answers, on which the receiving engine checks itself."""

import math
from collections.abc import Iterator

from ...engine import Engine, Floats
from ...model import UNSEEN, Input, Model, TextInput, output_name
from .elements import Element, element, number
from .made_up_rows import made_up_rows

_MOST_CLUSTERS = 28
_ODD_ROWS = 4
"""Rows with gaps and unknown categories, beside one row for each cluster."""
_MOST_CELLS = 4096
_MOST_TRIED_ROWS = 256
_TRIAL_WORK = 4_000_000
"""Rows tried x values in the centers."""

_PRECISION = 1e-9
"""Lets an engine add in its own order, and use its own math library, but not work in single precision."""
_CLEAR_LEAD = 1e-6


def model_verification(model: Model) -> list[Element]:
    """The block, or nothing if the model refuses every made-up row."""
    answers = _answered_rows(model)
    if not answers:
        return []
    # A cell is an element named after its column, and few of users' names are valid there.
    tags = [f"x{place}" for place in range(1, len(model.inputs) + 1)]
    unknown = [_unknown_category(column) for column in model.inputs]

    def cells(values: Floats, position: int, distance: float) -> Iterator[Element]:
        for tag, column, other, value in zip(tags, model.inputs, unknown, values.tolist(), strict=True):
            if isinstance(column, TextInput) and not math.isnan(value):
                yield element(tag, text=other if value == UNSEEN else column.vocabulary[int(value)])
            elif not math.isnan(value):
                yield element(tag, text=number(value))
        yield element("cluster", text=str(model.ids[position]))
        yield element("distance", text=f"{distance:.12g}")  # Short of the digits in which math libraries differ.

    cluster, distance = (output_name(role, model.input_names) for role in ("cluster", "distance"))
    fields = element(
        "VerificationFields",
        *(
            element("VerificationField", field=name, column=tag)
            for name, tag in zip(model.input_names, tags, strict=True)
        ),
        # At the default precision, a large id would pass for its neighbor.
        element("VerificationField", field=cluster, column="cluster", precision=0.0),
        element("VerificationField", field=distance, column="distance", precision=_PRECISION, zeroThreshold=0.0),
    )
    table = element("InlineTable", *(element("row", *cells(*answer)) for answer in answers))
    return [element("ModelVerification", fields, table, recordCount=str(len(table)), fieldCount=str(len(fields)))]


def _answered_rows(model: Model) -> list[tuple[Floats, int, float]]:
    """Rows in as many clusters as there is room for, each with the position of its center and its distance."""
    wanted = max(2, min(min(model.k, _MOST_CLUSTERS) + _ODD_ROWS, _MOST_CELLS // len(model.inputs)))
    plain = wanted - min(_ODD_ROWS, wanted // 2)
    affordable = _TRIAL_WORK // max(model.centers.size, 16 * len(model.inputs), len(model.steps))
    rows = made_up_rows(model, max(2 * wanted, min(affordable, _MOST_TRIED_ROWS)), min(model.k, plain))
    distances = Engine(model, threads=1, compiled=False).all_distances(rows)
    positions = distances.argmin(axis=1).tolist()

    def is_clear(row: int) -> bool:
        """No engine's rounding can change the cluster. Among equal centers, the first wins."""
        least = distances[row, positions[row]]
        rivals = model.centers[distances[row] <= least * (1 + _CLEAR_LEAD)]
        return math.isfinite(least) and bool((rivals == model.centers[positions[row]]).all())

    distinct = {values.tobytes(): row for row, values in enumerate(rows)}
    clear = list(filter(is_clear, distinct.values()))
    first_in_cluster = {positions[row]: row for row in reversed(clear)}
    chosen = list(dict.fromkeys([*sorted(first_in_cluster.values())[:plain], *reversed(clear)]))[:wanted]
    return [(rows[row], positions[row], distances[row, positions[row]]) for row in chosen]


def _unknown_category(column: Input) -> str:
    return output_name("kferry_unknown", column.codes) if isinstance(column, TextInput) else ""
