"""The columns that scoring adds, and the words in `flags`."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import polars as pl

from ..model import Model, for_shell, option, output_name, warn
from ..model.options import TEXT, Options
from .problems import NO_ROWS, Problem, Rows

BadRows = Literal["stop", "keep"]

MISSING_FLAG = "missing:"
UNSEEN_FLAG = "unseen:"
BAD_FLAG = "bad:"
FAR_FLAG = "far"
FLAG_SEPARATOR = "; "
KEEP_BAD_ROWS = f"pass {option('bad_rows', 'keep')}"


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(Options):
    bad_rows: BadRows = "stop"
    """Stop at a row that cannot be scored, or write it with no cluster."""
    all_distances: bool = False
    """Add the distance to each center."""
    explain: bool = False
    """Add the runner-up, the margin to it, and the column that most favors the winner."""
    prefix: Annotated[str, TEXT] = ""
    """Put this before the name of each added column."""


def output_types(model: Model, options: ScoreOptions) -> dict[str, pl.DataType]:
    """The added columns in order, under their plain names."""
    cluster = pl.Int64() if isinstance(model.ids[0], int) else pl.String()
    types: dict[str, pl.DataType] = {"cluster": cluster, "distance": pl.Float64(), "flags": pl.String()}
    if model.names is not None:
        types["cluster_name"] = pl.String()
    if options.explain:
        types |= {"runner_up": cluster, "margin": pl.Float64(), "deciding_column": pl.String()}
    if options.all_distances:
        types |= {f"distance_{cluster_id}": pl.Float64() for cluster_id in model.ids}
    return types


def output_names(plain: Sequence[str], prefix: str, taken: Container[str]) -> list[str]:
    """The names under which columns are added to a table that has the names `taken`. A change brings a warning."""
    names = [output_name(prefix + name, taken) for name in plain]
    changes = [f"{prefix + old!r} as {new!r}" for old, new in zip(plain, names, strict=True) if prefix + old != new]
    if changes:
        message = f"the table's own columns keep their names, so kferry adds {', '.join(changes[:6])}"
        warn(message + (" and so on" if changes[6:] else ""))
    return names


def flag_column(height: int, flags: Mapping[str, Rows], problems: Sequence[Problem]) -> pl.Series:
    """For a bad row its reasons, and for any other its `flags`, in the order given. Only flagged rows cost work."""
    lists = [*flags.values(), *(problem.rows for problem in problems)]
    rows = np.concatenate([NO_ROWS, *lists])
    if not rows.size:
        return pl.repeat("", height, eager=True)
    which = np.repeat(np.arange(len(flags)), [len(each) for each in flags.values()])
    texts = pl.concat([pl.Series(list(flags), dtype=pl.String).gather(which), *map(_bad_flags, problems)])

    # Each row picks from: the empty text, the single flags, and the joined ones.
    choices, choice = [pl.Series([""]), texts], np.zeros(height, dtype=np.uint32)
    choice[rows] = places = np.arange(1, len(rows) + 1)
    if (choice[rows] != places).any():  # A row was named twice.
        several = pl.DataFrame({"row": rows, "text": texts}).filter(pl.Series(np.bincount(rows)[rows] > 1))
        joined = several.group_by("row").agg(pl.col("text").str.join(FLAG_SEPARATOR))
        choice[joined["row"].to_numpy()] = np.arange(len(joined)) + len(rows) + 1
        choices.append(joined["text"])
    return pl.concat(choices, rechunk=True).gather(choice)


def _bad_flags(problem: Problem) -> pl.Series:
    return (
        BAD_FLAG
        + ("" if problem.source is None else f"{problem.source.name} ")
        + replace(problem, reason=for_shell(problem.reason)).descriptions()
    )
