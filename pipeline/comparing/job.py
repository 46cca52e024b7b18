"""The `compare` function: counts the moves, and lists the movers."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import polars as pl

from ...engine import thread_count
from ...model import UsageError, check_output, option, output_name, user_path, would_join_input
from ...model.options import LIST, Form, parse_list, takes, with_commas
from ...tables import Table, TableOptions, database_at, is_delta, open_table, open_writer
from ..options import OutputOptions, ProgressOptions, ThreadOptions
from .comparison import ClusterId, Comparison
from .pairing import NOT_THERE, Pairing, pair_rows
from .scored import NO_CLUSTER, Codes, ScoredTable

STANDARD_OUTPUT = ("-", "/dev/stdout")
_MOST_THREADS = 2
"""Each holds a batch in memory, and Polars has threads of its own."""


@dataclass(frozen=True, eq=False)
class ComparisonJob(OutputOptions, TableOptions, ThreadOptions, ProgressOptions):
    old: Annotated[Any, Form("OLD_SCORED")] = field(repr=False)
    """The earlier scored table: a file, a folder, a glob, a postgresql:// URL, or - for standard input.

    It may also be a pandas, Polars or Arrow table.
    """
    new: Annotated[Any, Form("NEW_SCORED")] = field(repr=False)
    """The later scored table, in the same format or another."""
    key: Annotated[Sequence[str], LIST] = ()
    """The column that tells which row is which, or several that do so together. Required."""
    _: KW_ONLY
    out: Annotated[str | os.PathLike[str] | None, Form("FILE")] = None
    """List the rows that moved in this file, in the format of its extension. - prints CSV."""
    cluster_column: Annotated[Sequence[str] | None, Form("COL|OLD,NEW", parse_list, gather=with_commas)] = None
    """The column of clusters in both tables, or in each. By default, the one that scoring added."""
    new_table: Annotated[str | None, Form("NAME")] = None
    """The later table in its database, if `table` or `query` is for the earlier one alone."""
    new_query: Annotated[str | None, Form("SQL")] = None
    """The same, as a SELECT."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.key or len(set(self.key)) < len(self.key):
            raise UsageError(
                f"{option('key')} must name the column that tells which row is which, or several different ones"
            )
        if self.cluster_column is not None and len(self.cluster_column) not in (1, 2):
            raise UsageError(f"{option('cluster_column')} takes one column, or the old table's and the new table's")
        if all(isinstance(each, str) and each == "-" for each in (self.old, self.new)):
            raise UsageError("only one of the two tables can come from standard input")


@takes(ComparisonJob)
def compare(job: ComparisonJob) -> Comparison:
    """Count the rows that moved between clusters, from one scored table to another."""
    # No column is read as numbers, so a pass to find the decimal mark would be wasted.
    options = TableOptions.of(job, decimal=job.decimal or ".")
    threads, columns = min(thread_count(job.threads), _MOST_THREADS), job.cluster_column or [None]
    for_old, for_new = _options_of_each(job, options)
    with ExitStack() as stack:
        old = ScoredTable(job.old, "old", job.key, columns[0], for_old, threads)
        stack.enter_context(old.table)
        new = ScoredTable(job.new, "new", job.key, columns[-1], for_new, threads)
        stack.enter_context(new.table)
        if job.out is not None:
            _check_out(job.out, job.overwrite, old.table, new.table)
        pairing = pair_rows(old, new, job.progress)

    numbered = all(re.fullmatch("0|-?[1-9][0-9]{0,17}", id) for id in (*old.ids, *new.ids))
    before, after = (_Clusters(each, numbered) for each in (old, new))
    if job.out is not None:
        movers = pairing.movers([new.ids.get(id, NO_CLUSTER) for id in old.ids])
        _write(movers, before, after, job.out, job.overwrite, [*old.table.paths, *new.table.paths])
    return _comparison(pairing, before, after)


def _options_of_each(job: ComparisonJob, options: TableOptions) -> tuple[TableOptions, TableOptions]:
    """Where only one of the two is a database, `table` and `query` are for that one."""
    if job.new_table is not None or job.new_query is not None:
        try:
            return options, replace(options, table=job.new_table, query=job.new_query)
        except UsageError as error:
            raise error.renamed({"table": "new_table", "query": "new_query"}) from None
    old, new = (isinstance(each, str | os.PathLike) and database_at(os.fsdecode(each)) for each in (job.old, job.new))
    for_file = replace(options, table=None, query=None)
    return for_file if new and not old else options, for_file if old and not new else options


class _Clusters:
    """One table's ids and names, by code."""

    def __init__(self, scored: ScoredTable, numbered: bool) -> None:
        self.ids: list[ClusterId] = [int(id) if numbered else id for id in scored.ids]
        self.names = {id: scored.names[str(id)] for id in sorted(self.ids) if str(id) in scored.names}
        self._columns = {"cluster": pl.Series(self.ids, dtype=pl.Int64 if numbered else pl.String)}
        if self.names:
            self._columns["cluster_name"] = pl.Series([self.names.get(id) for id in self.ids], dtype=pl.String)

    def columns(self, role: str, codes: Codes) -> dict[str, pl.Series]:
        return {f"{role}_{name}": column.gather(codes) for name, column in self._columns.items()}


def _comparison(pairing: Pairing, old: _Clusters, new: _Clusters) -> Comparison:
    moves, left, joined = dict[tuple[ClusterId, ClusterId], int](), dict[ClusterId, int](), dict[ClusterId, int]()
    totals = Counter[str]()
    for before, after, rows in pairing.counts():
        if after == NOT_THERE:
            totals["only_old"] += rows
            left |= {} if before == NO_CLUSTER else {old.ids[before]: rows}
        elif before == NOT_THERE:
            totals["only_new"] += rows
            joined |= {} if after == NO_CLUSTER else {new.ids[after]: rows}
        elif NO_CLUSTER in (before, after):
            totals["no_cluster"] += rows
        else:
            moves[old.ids[before], new.ids[after]] = rows
    table: dict[ClusterId, dict[ClusterId, int]] = {}
    for (old_id, new_id), rows in sorted(moves.items()):
        table.setdefault(old_id, {})[new_id] = rows
    return Comparison(
        rows=sum(moves.values()) + totals["no_cluster"],
        moved=sum(rows for (old_id, new_id), rows in moves.items() if old_id != new_id),
        only_old=totals["only_old"],
        only_new=totals["only_new"],
        no_cluster=totals["no_cluster"],
        table=table,
        left=dict(sorted(left.items())),
        joined=dict(sorted(joined.items())),
        old_names=old.names,
        new_names=new.names,
    )


def _check_out(out: str | os.PathLike[str], overwrite: bool, old: Table, new: Table) -> None:
    """The writer sees only the movers, so the two tables are guarded here, before the work."""
    path = user_path(out)
    if str(out) in STANDARD_OUTPUT or path.is_fifo() or path.is_char_device():
        return
    if is_delta(path):
        from ...tables import check_delta_output

        for table in (old, new):
            check_delta_output(path, table, (), overwrite)
        return
    for table in (old, new):
        if table.would_read(path) and not path.exists():
            raise would_join_input(path, table.name)
        check_output(path, overwrite=True, inputs=[path] if table.would_read(path) else table.paths)
    check_output(path, overwrite=overwrite)


def _write(
    movers: Pairing, old: _Clusters, new: _Clusters, out: str | os.PathLike[str], overwrite: bool, inputs: list[Path]
) -> None:
    table, start = open_table(movers.keys), 0
    with open_writer(out, table, overwrite=overwrite, inputs=inputs) as writer:
        for batch in table.batches():
            rows = slice(start, start + len(batch.frame))
            added = old.columns("old", movers.before[rows]) | new.columns("new", movers.after[rows])
            writer.prepare(batch, pl.DataFrame({output_name(name, table.columns): added[name] for name in added}))()
            start = rows.stop
