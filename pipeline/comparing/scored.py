"""Reads the keys and clusters of a scored table, and refuses keys that do not tell its rows apart."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...model import DataError, RowError, option, warn
from ...reporting import shortened
from ...tables import Batch, TableOptions, category_text, match_columns, open_table, pick
from .columns import cluster_column, name_column
from .keys import Hashes, Spelling, among, hashed, shared_hashes

Result = TypeVar("Result")
Codes = NDArray[np.int32]
"""For each row, the position of its cluster in `ScoredTable.ids`."""

NO_CLUSTER = -1
MOST_CLUSTERS = 100_000
_SUSPECTS_A_PASS = 1000
_NEEDLESS_DECIMALS = re.compile(r"^(-?[0-9]+)\.0+$")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[-=+@]|[\t\r])")


@dataclass(frozen=True)
class KeyedRows:
    batch: Batch
    keys: pl.DataFrame
    """With the types that they have in the table."""
    texts: pl.DataFrame
    hashes: Hashes


class ScoredTable:
    def __init__(
        self, data: Any, role: str, key: Sequence[str], cluster: str | None, options: TableOptions, threads: int
    ) -> None:
        """`role` is "old" or "new"."""
        self.table = table = open_table(data, options, [*key, cluster] if cluster else key)
        self.name = table.name if table.paths or isinstance(data, str) else f"the {role} table"
        self._threads = threads
        try:
            self.key = match_columns(key, table.columns)
            named = cluster and match_columns([cluster], table.columns)[0]
        except DataError as error:
            raise error.within(self.name) from None
        self.cluster = named or cluster_column(self.name, table.columns)
        self._labels = [self.cluster, *filter(None, [name_column(table.columns, self.cluster)])]
        self.ids: dict[str, int] = {}
        """Those read so far, each with its code."""
        self.names: dict[str, str] = {}
        self._renamed = False
        self.first_keys = next(self._map(lambda batch: pick(batch.frame, self.key).head(1), threads=1))

    def read(self, spelling: Spelling, work: Callable[[KeyedRows], Result]) -> Iterator[tuple[Result, Codes]]:
        """`work` on each batch, with its rows' clusters. A repeated key is refused after the last batch."""

        def run(batch: Batch) -> tuple[Result, KeyedRows]:
            rows = self._keyed(batch, spelling)
            return work(rows), rows

        hashes = []
        for result, rows in self._map(run, self._threads):
            hashes.append(rows.hashes)
            yield result, self._codes(pick(rows.batch.frame, self._labels), rows.batch.notation.missing)
        self._check_repeats(shared_hashes(hashes), spelling)

    def _check_repeats(self, suspects: Hashes, spelling: Spelling) -> None:
        """Only where rows share a hash is the table read again, to see if they share a key."""
        for start in range(0, len(suspects), _SUSPECTS_A_PASS):
            wanted, seen = np.sort(suspects[start : start + _SUSPECTS_A_PASS]), dict[tuple[str, ...], str]()
            for rows in self._map(lambda batch: self._keyed(batch, spelling), self._threads):
                for row in map(int, among(rows.hashes, wanted)):
                    if (key := rows.texts.row(row)) in seen:
                        raise RowError(
                            f"{self._locate(rows.batch, row)}: the key {self.told(key)} is repeated from {seen[key]}. "
                            f"Remove one of the rows, or name more columns in {option('key')}"
                        )
                    seen[key] = self._locate(rows.batch, row)

    def told(self, key: Sequence[str]) -> str:
        return ", ".join(f"{name} = {shortened(text)!r}" for name, text in zip(self.key, key, strict=True))

    def _map(self, work: Callable[[Batch], Result], threads: int) -> Iterator[Result]:
        return self.table.map(work, [*self.key, *self._labels], threads=threads, whole=False)

    def _locate(self, batch: Batch, row: int) -> str:
        return batch.locate(row).replace(self.table.name, self.name, 1)

    def _keyed(self, batch: Batch, spelling: Spelling) -> KeyedRows:
        keys = pick(batch.frame, self.key)
        try:
            texts = spelling(keys)
        except DataError as error:
            raise error.within(self.name) from None
        for name, text in zip(self.key, texts, strict=True):
            cells = text if keys[name].dtype.is_numeric() else text.str.strip_chars()
            if (gaps := cells.is_in(["", *batch.notation.missing]).fill_null(True)).any():
                row: int = gaps.arg_true()[0]
                remedy = "Fill it in, or remove the row"
                if cells[row]:
                    remedy += f". If {cells[row]!r} is a real key, pass {option('missing', '')}"
                raise RowError(f"{self._locate(batch, row)}: the key {name!r} is missing. {remedy}")
        return KeyedRows(batch, keys, texts, hashed(texts))

    def _codes(self, labels: pl.DataFrame, gaps: Sequence[str]) -> Codes:
        texts = pl.DataFrame({str(at): category_text(column) for at, column in enumerate(labels)})
        codes: dict[str, int] = {}
        for text, *name in texts.unique(maintain_order=True).iter_rows():
            if text is None or text.strip() in ("", "NaN", *gaps):
                continue
            # A gap makes floats of a pandas column of whole numbers.
            id = _NEEDLESS_DECIMALS.sub(r"\1", self._unguarded(text))
            codes[text] = self.ids.setdefault(id, len(self.ids))
            if len(self.ids) > MOST_CLUSTERS:
                raise DataError(
                    f"{self.name}: column {self.cluster!r} has more than {MOST_CLUSTERS:,} different values, which is "
                    f"the limit for clusters. Name another with {option('cluster_column')}"
                )
            if any(name):
                self._learn_name(id, self._unguarded(name[0]))
        return texts["0"].replace_strict(codes, default=NO_CLUSTER, return_dtype=pl.Int32).to_numpy()

    def _unguarded(self, text: str) -> str:
        """Scoring puts an apostrophe before an id or a name that a spreadsheet would run, but only in CSV."""
        return _FORMULA_GUARD.sub("", text) if self.table.delimiter else text

    def _learn_name(self, id: str, name: str) -> None:
        if (first := self.names.setdefault(id, name)) != name and not self._renamed:
            self._renamed = True
            warn(
                f"{self.name} calls cluster {id} both {first!r} and {name!r}, so two models may have scored it. "
                "Each cluster is shown by its first name"
            )
