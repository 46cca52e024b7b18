"""The result of a comparison, as figures and as people read it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from heapq import nlargest
from html import escape

from ...model import for_python, option
from ...reporting import counted, percent, shortened

ClusterId = int | str

_WIDEST_GRID = 120
_TALLEST_GRID = 30
_LISTED_MOVES = 20
_NAME_LENGTH = 30


@dataclass(frozen=True, repr=False)
class Comparison:
    """Who moved. Ids are numbers if all those of both tables are whole numbers. No count of 0 is listed."""

    rows: int
    """Those that are in both tables."""
    moved: int
    """Those of `rows` whose cluster id changed."""
    only_old: int
    only_new: int
    no_cluster: int
    """Those of `rows` that lack a cluster in either table. They are in neither `moved` nor `table`."""
    table: dict[ClusterId, dict[ClusterId, int]]
    """Rows by old cluster, and then by new cluster."""
    left: dict[ClusterId, int]
    """The rows that only the old table has, by cluster."""
    joined: dict[ClusterId, int]
    """The rows that only the new table has, by cluster."""
    old_names: dict[ClusterId, str]
    new_names: dict[ClusterId, str]

    def to_json(self) -> str:
        return json.dumps(vars(self), indent=2) + "\n"

    def headline(self) -> str:
        share = f" ({percent(self.moved / self.rows)})" if self.rows else ""
        return (
            f"Of {counted(self.rows, 'row')} in both tables, {self.moved:,} moved{share}. "
            f"Only in the old table: {self.only_old:,}. Only in the new: {self.only_new:,}."
        )

    def cells(self) -> tuple[list[list[str]], int]:
        """A header and rows, and how many columns are labels. Where a grid would not fit, the largest moves."""
        if grid := self._grid(self.new_names) or self._grid({}):
            return grid, 1
        moves = ((old, new, rows) for old, row in self.table.items() for new, rows in row.items() if old != new)
        listed = [
            [
                _label(old, self.old_names),
                _label(new, self.new_names),
                f"{rows:,}",
                percent(rows / sum(self.table[old].values())),
            ]
            for old, new, rows in nlargest(_LISTED_MOVES, moves, key=lambda move: move[2])
        ]
        return [["from", "to", "rows", "of the old cluster"], *listed], 2

    def notes(self) -> list[str]:
        notes = []
        moves = sum(len(row) - (old in row) for old, row in self.table.items())
        if not (bare_grid := self._grid({})) and moves > _LISTED_MOVES:
            notes.append(f"These are the {_LISTED_MOVES} largest of {moves:,} moves between clusters.")
        if bare_grid and not self._grid(self.new_names):
            others = [
                _label(id, self.new_names) for id, name in self.new_names.items() if name != self.old_names.get(id)
            ]
            notes += [f"Names in the new table: {', '.join(others)}."] * bool(others)
        if self.no_cluster:
            notes.append(
                f"Left out of the moves: {counted(self.no_cluster, 'row')} with no cluster in one table or both."
            )
        if self._seems_renumbered():
            notes.append(
                "The two tables may number their clusters differently, and any change of id counts as a move. "
                f"Training with {option('match')} keeps an older model's ids."
            )
        return notes

    def _grid(self, top_names: Mapping[ClusterId, str]) -> list[list[str]] | None:
        """None if it is too large to read."""
        olds, news = sorted({*self.table, *self.left}), sorted(set(self.joined).union(*self.table.values()))
        if max(len(olds), len(news)) > _TALLEST_GRID:
            return None
        grid = [["old \\ new", *(_label(id, top_names) for id in news), *["only old"] * bool(self.left)]]
        for old in olds:
            counts = [self.table.get(old, {}).get(new, 0) for new in news] + [self.left.get(old, 0)] * bool(self.left)
            grid.append([_label(old, self.old_names), *map("{:,}".format, counts)])
        if self.joined:
            grid.append(["only new", *(f"{self.joined.get(new, 0):,}" for new in news), *[""] * bool(self.left)])
        return grid if sum(max(map(len, column)) + 2 for column in zip(*grid, strict=True)) <= _WIDEST_GRID else None

    def _seems_renumbered(self) -> bool:
        """A name has changed its id, or most rows are in clusters that went, mostly whole, to another id."""
        old_ids = {name: id for id, name in self.old_names.items()}
        if any(old_ids.get(name, id) != id for id, name in self.new_names.items()):
            return True
        largest = (max((rows for new, rows in row.items() if new != old), default=0) for old, row in self.table.items())
        return 2 * sum(largest) > self.rows - self.no_cluster

    def __repr__(self) -> str:
        return f"<Comparison: {self.headline()}>"

    def _repr_html_(self) -> str:
        def line(cells: list[str], headings: int) -> str:
            tags = ["th"] * headings + ["td"] * (len(cells) - headings)
            return "".join(f"<{tag}>{escape(cell)}</{tag}>" for tag, cell in zip(tags, cells, strict=True))

        (header, *rows), labels = self.cells()
        body = "".join(f"<tr>{line(row, labels)}</tr>" for row in rows)
        table = f"<table><thead><tr>{line(header, len(header))}</tr></thead><tbody>{body}</tbody></table>" * bool(rows)
        notes = "".join(f"<p>{escape(for_python(note))}</p>" for note in self.notes())
        return f"<div><p><b>{self.headline()}</b></p>{table}{notes}</div>"


def _label(id: ClusterId, names: Mapping[ClusterId, str]) -> str:
    return f"{id} {shortened(names[id], _NAME_LENGTH)}" if id in names else str(id)
