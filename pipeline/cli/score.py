"""kferry score"""

from typing import Any

from typer import Exit

from .. import scoring
from ..scoring import ScoringJob, ScoringSummary
from . import console
from .parameters import CHECK_FAILED, command

_LISTED_COLUMNS = 30
_LISTED_VALUES = 3


@command(ScoringJob)
def score(**options: Any) -> None:
    """Give each row of a table its cluster.

    Every row is written in order with its columns unchanged, then cluster, distance and flags. Past --max-drift,
    or if it has no row to judge, the exit status is 1.

    \b
    Example:
      kferry score penguins/model.onnx examples/new_penguins.csv --out scored.csv
    """

    out = options["out"]
    table_on_stdout = out in ("-", "/dev/stdout")
    if "out_table" in options:  # A URL is never shown, since it may hold a password.
        out = f"table {options['out_table']!r}" + ("" if "://" in out else f" of {out}")
    try:
        with console.progress("Scoring") as advance:
            result = scoring.score(**options, progress=advance, notify=console.notice)
    except scoring.DriftError as error:
        _print_summary(error.summary, "", table_on_stdout)
        console.error(error.message if table_on_stdout else f"{error.message}\n{out} was not written.")
        raise Exit(CHECK_FAILED) from None
    _print_summary(result, "" if table_on_stdout else f" into {out}", table_on_stdout)


def _print_summary(summary: ScoringSummary, destination: str, stderr: bool) -> None:
    rows = f"{summary.rows:,} row" + "s" * (summary.rows != 1)
    console.say(f"Scored {rows}{destination}", stderr=stderr)
    facts = {
        "Fingerprint": summary.fingerprint,
        "Runtime": summary.runtime != "kferry" and summary.runtime,
        "Bad rows, with no cluster": summary.bad_rows and f"{summary.bad_rows:,}",
        "Blank rows, skipped": summary.blank_rows and f"{summary.blank_rows:,}",
        "Rows far from their center": summary.far_rows and f"{summary.far_rows:,}",
        "Drift": summary.drift is not None and f"{summary.drift:.2f}",
    }
    for label, fact in facts.items():
        if fact:
            console.say(f"{label}: {fact}", stderr=stderr)
    _print_columns(summary, stderr)
    _print_clusters(summary, stderr)


def _print_columns(summary: ScoringSummary, stderr: bool) -> None:
    notable = [(name, each) for name, each in summary.columns.items() if each.gaps or each.unseen or each.tidied]
    if not notable:
        return
    rows = [
        (name, f"{each.gaps:,}", f"{each.unseen:,}", f"{each.tidied:,}", _examples(each.unseen_values))
        for name, each in notable[:_LISTED_COLUMNS]
    ]
    console.say(stderr=stderr)
    console.table(["column", "missing", "unseen", "tidied", "unseen values"], rows, left=(0, 4), stderr=stderr)
    if len(notable) > len(rows):
        console.say(f"... and {len(notable) - len(rows):,} more. --summary FILE lists them all.", stderr=stderr)
    if any(each.tidied for _, each in notable):
        console.say("Tidied values matched a category here. Other runtimes would treat them as unseen.", stderr=stderr)


def _examples(values: list[str]) -> str:
    return ", ".join(map(repr, values[:_LISTED_VALUES])) + ", ..." * (len(values) > _LISTED_VALUES)


def _print_clusters(summary: ScoringSummary, stderr: bool) -> None:
    clusters = summary.clusters
    columns = {"cluster": [str(each.id) for each in clusters]}
    if clusters[0].name is not None:
        columns["name"] = [str(each.name) for each in clusters]
    left = range(len(columns))
    columns |= {"rows": [f"{each.size:,}" for each in clusters], "share": [f"{each.share:.1%}" for each in clusters]}
    if clusters[0].training_share is not None:
        columns["in training"] = [f"{each.training_share:.1%}" for each in clusters]
    console.say(stderr=stderr)
    console.table(list(columns), zip(*columns.values(), strict=True), left=left, stderr=stderr)
