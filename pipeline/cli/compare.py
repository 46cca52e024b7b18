"""`kferry compare`."""

from dataclasses import dataclass
from typing import Any

from ...model import UsageError
from ...reporting import counted
from .. import comparing
from ..comparing import STANDARD_OUTPUT, ComparisonJob
from . import console
from .parameters import command


@dataclass(frozen=True, eq=False, kw_only=True)
class _Arguments(ComparisonJob):
    json: bool = False
    """Print every count as JSON."""


@command(_Arguments)
def compare(json: bool = False, **options: Any) -> None:
    """Count the rows that moved between clusters, from one scored table to another.

    Rows are paired by their key, which must be filled in and must not repeat. A row has moved if its cluster id has
    changed.

    \b
    Example:
      kferry compare march.csv april.parquet --key customer_id --out movers.xlsx
    """
    out = options.get("out")
    if (aside := out in STANDARD_OUTPUT) and json:
        raise UsageError("--json and --out cannot both go to standard output. Give --out a file")
    with console.progress("Comparing") as advance:
        result = comparing.compare(**options, progress=advance)
    if json:
        print(result.to_json(), end="")
        return
    console.say(result.headline(), stderr=aside)
    (header, *rows), labels = result.cells()
    if rows:
        console.say(stderr=aside)
        console.table(header, rows, left=range(labels), stderr=aside)
    notes = result.notes()
    if labels > 1:
        notes.append("There are too many clusters for a grid. --json gives every count.")
    if out is not None and not aside:
        notes.append(f"Wrote the {counted(result.moved, 'row')} that moved to {out}.")
    if notes:
        console.say("\n" + "\n".join(notes), stderr=aside)
