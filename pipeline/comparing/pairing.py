"""Pairs the rows of two tables by key. It holds the old table's keys, and streams the new table past them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...model import warn
from ..options import Progress
from .keys import ABSENT, KeyIndex, Spelling
from .scored import NO_CLUSTER, Codes, ScoredTable

NOT_THERE = -2
"""In place of a cluster's code, for a row that the table lacks."""


@dataclass(frozen=True)
class Pairing:
    """`keys`, `before` and `after` have an entry for each row of the old table."""

    keys: pl.DataFrame
    before: Codes
    after: Codes
    arrivals: Codes
    """The clusters of the rows that only the new table has."""

    def counts(self) -> Iterator[tuple[int, int, int]]:
        """Each old code and new code that go together, with the number of rows."""
        yield from pl.DataFrame({"old": self.before, "new": self.after}).group_by("old", "new").len().iter_rows()
        for code, rows in pl.Series(self.arrivals).value_counts().iter_rows():
            yield NOT_THERE, code, rows

    def movers(self, staying: Sequence[int]) -> "Pairing":
        """`staying` has the new code of each old code's cluster."""
        stayed = np.array([*staying, NO_CLUSTER], np.int32)[self.before] == self.after
        moved = (self.before >= 0) & (self.after >= 0) & ~stayed
        return Pairing(self.keys.filter(moved), self.before[moved], self.after[moved], self.arrivals[:0])


def pair_rows(old: ScoredTable, new: ScoredTable, progress: Progress | None) -> Pairing:
    spelling, done = Spelling.between(old.first_keys.dtypes, new.first_keys.dtypes), 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        if progress:
            progress(done, (old.table.progress + new.table.progress) / 2)

    key_parts, code_parts = [], []
    for keys, codes in old.read(spelling, lambda rows: rows.keys):
        key_parts.append(keys)
        code_parts.append(codes)
        advance(len(codes))
    keys, before = pl.concat(key_parts, rechunk=True), np.concatenate(code_parts)
    del key_parts, code_parts

    index, after, arrivals = KeyIndex(keys, spelling), np.full(len(before), NOT_THERE, np.int32), []
    for found, codes in new.read(spelling, lambda rows: index.find(rows.texts, rows.hashes)):
        is_old = found != ABSENT
        after[found[is_old]] = codes[is_old]
        arrivals.append(codes[~is_old])
        advance(len(codes))

    if len(old.first_keys) and len(new.first_keys) and (after == NOT_THERE).all():
        first_old, first_new = (each.told(spelling(each.first_keys).row(0)) for each in (old, new))
        warn(f"no key is in both tables: {old.name} starts with {first_old}, and {new.name} with {first_new}")
    return Pairing(keys, before, after, np.concatenate(arrivals))
