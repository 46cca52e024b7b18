"""When two rows have the same key, and how to find one key among millions in little memory.

Keys are compared as text, so that formats can be mixed. A hash only says where to look: the keys themselves decide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...tables import category_text, unnamed

Hashes = NDArray[np.uint64]

ABSENT = -1
_SLICE_ROWS = 2**18

_FRACTION = [(r"^(-?[0-9]+\.[0-9]*?)0*$", "${1}"), (r"^(-?[0-9]+)\.$", "${1}")]
_DAY = "^([0-9]{4}-[0-9]{2}-[0-9]{2})"
_MOMENT = [
    (rf"{_DAY}[T ]([0-9:]{{8}})(?:\.0*|(\.[0-9]*[1-9])0*)?(Z|[-+][0-9:]+)?$", "${1} ${2}${3}${4}"),
    (r"^(.{10} [0-9:.]+)Z$", "${1}+00:00"),
    (r"^(.{10} [0-9:.]+[-+][0-9]{2})([0-9]{2})$", "${1}:${2}"),
    (rf"{_DAY} 00:00:00$", "${1}"),
]


@dataclass(frozen=True)
class Spelling:
    """Turns the key columns of both tables into text.

    Text stays as it is, unless it is to meet fractions or timestamps, which each format writes in its own way.
    """

    rewrites: Sequence[Sequence[tuple[str, str]]]
    """For each column, patterns and their replacements."""

    @classmethod
    def between(cls, old: Sequence[pl.DataType], new: Sequence[pl.DataType]) -> "Spelling":
        def rewrites(*types: pl.DataType) -> Sequence[tuple[str, str]]:
            if any(each.is_float() or each.is_decimal() for each in types):
                return _FRACTION
            return _MOMENT if pl.Datetime in types else ()

        return cls(list(map(rewrites, old, new)))

    def __call__(self, keys: pl.DataFrame) -> pl.DataFrame:
        texts = {}
        for position, (column, rewrites) in enumerate(zip(keys, self.rewrites, strict=True)):
            text = _text(column)
            for pattern, replacement in rewrites:
                text = text.str.replace(pattern, replacement)
            texts[str(position)] = text
        return pl.DataFrame(texts)


def _text(column: pl.Series) -> pl.Series:
    """`category_text` does Python work for each distinct fraction or time, and keys are all distinct."""
    values = unnamed(column)
    if values.dtype.is_float():
        whole = values.cast(pl.Int64, strict=False)
        return whole.cast(pl.String).zip_with((whole == values).fill_null(False), values.fill_nan(None).cast(pl.String))
    return values.cast(pl.String) if values.dtype in (pl.Decimal, pl.Datetime) else unnamed(category_text(column))


def hashed(texts: pl.DataFrame) -> Hashes:
    return texts.hash_rows().to_numpy()


def among(hashes: Hashes, wanted: Hashes) -> NDArray[np.intp]:
    """The positions of those of `hashes` that are in `wanted`, which is sorted and not empty."""
    return np.flatnonzero(wanted.take(wanted.searchsorted(hashes), mode="clip") == hashes)


def shared_hashes(batches: Sequence[Hashes]) -> Hashes:
    """Those that several rows have, in the order of the rows."""
    ordered = np.concatenate(batches)
    ordered.sort()
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.concatenate([hashes[among(hashes, shared)] for hashes in batches]) if shared.size else shared


class KeyIndex:
    """The keys of one table, with 8 bytes a row to find them by. A join would hold both tables, and much besides.

    An entry is a key's hash, with its row in place of the lowest bits. Sorted, the entries of one hash are neighbors.
    """

    def __init__(self, keys: pl.DataFrame, spelling: Spelling) -> None:
        self._keys, self._spelling, self._row_mask = keys, spelling, np.uint64(2 ** len(keys).bit_length() - 1)
        self._entries = np.arange(len(keys), dtype=np.uint64)
        for start in range(0, len(keys), _SLICE_ROWS):
            hashes = hashed(spelling(keys.slice(start, _SLICE_ROWS)))
            self._entries[start : start + _SLICE_ROWS] |= hashes & ~self._row_mask
        self._entries.sort()

    def find(self, texts: pl.DataFrame, hashes: Hashes) -> NDArray[np.intp]:
        """The row that has each key, or ABSENT."""
        found, starts = np.full(len(hashes), ABSENT), hashes & ~self._row_mask
        sought = np.argsort(starts)  # A search in rising order stays in the processor's cache.
        places = self._entries.searchsorted(starts[sought])
        while True:
            alike = places < len(self._entries)
            alike[alike] = (self._entries[places[alike]] & ~self._row_mask) == starts[sought[alike]]
            sought, places = sought[alike], places[alike]
            if not sought.size:
                return found
            rows = (self._entries[places] & self._row_mask).astype(np.intp)
            same = (self._spelling(self._keys[rows]) == texts[sought]).to_numpy().all(axis=1)
            found[sought[same]] = rows[same]
            sought, places = sought[~same], places[~same] + 1
