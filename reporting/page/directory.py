"""A line for every cluster, for a page that has room for the details of only the largest."""

import msgspec

from ..described import examples
from ..figure_texts import NO_VALUE, number, shortened
from ..summary import Summary

LEAST_BYTES = 300_000
"""The room that the rest of the page leaves for it."""

_OPENING = '<script type="application/json" id="lines">'


def with_directory(page: str, summary: Summary, room: int) -> str:
    """Largest first, and as many as fit in `room` bytes. Descriptions make way for examples, which tell more."""
    lines = [
        (
            shortened(each.label),
            each.size,
            number(each.average_distance, summary.average_distance),
            NO_VALUE if each.nearest is None else shortened(str(each.nearest), 20),
            each.description,
            examples(each),
        )
        for each in sorted(summary.clusters, key=lambda each: -each.weight)
    ]
    if len(content := _embedded(lines)) > room and summary.examples_column is not None:
        content = _embedded(lines := [(*line[:4], "" if line[5] else line[4], line[5]) for line in lines])
    while lines and len(content) > room:
        content = _embedded(lines := lines[: len(lines) * max(room, 0) // len(content)])
    return page.replace(f"{_OPENING}[]", _OPENING + content.decode(), 1)


def _embedded(lines: object) -> bytes:
    """JSON that cannot end its script element."""
    return msgspec.json.encode(lines).replace(b"<", b"\\u003c")
