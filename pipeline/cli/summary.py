"""A summary in the terminal, within 80 columns where names allow."""

import heapq
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...model import RunRecord
from ...reporting import (
    NO_VALUE,
    Cluster,
    Group,
    Summary,
    counted,
    described_lines,
    listed,
    number,
    percent,
    score,
    setting_texts,
    shortened,
)
from . import console

WIDTH = 80
_BRIEF_CLUSTERS, _FEW_OF_MANY = 30, 10
_DESCRIBED_LINES = 30
_BRIEF_COLUMNS = 5
_MOST_LINES = 100


def print_summary(summary: Summary, *, whole: bool = False) -> None:
    """The main figures. `whole` adds the settings, the runs, and the figures of each column."""
    convergence = {True: ", converged", False: ", not converged", None: ""}[summary.converged]
    explained = "" if summary.explained is None else f", {percent(summary.explained)} of variance explained"
    paragraph(
        f"{counted(len(summary.clusters), 'cluster')} in {counted(summary.rows, 'row')} and "
        f"{counted(len(summary.columns), 'column')}{convergence}"
    )
    paragraph(f"WCSS {number(summary.wcss)}, average distance {number(summary.average_distance)}{explained}")
    _print_clusters(
        summary, _MOST_LINES if whole else _BRIEF_CLUSTERS if len(summary.clusters) <= _MOST_LINES else _FEW_OF_MANY
    )
    for remark in summary.remarks:
        console.say()
        paragraph(remark)
    if summary.k_trials:
        _print_trials(summary)
    if summary.matches:
        _print_matches(summary)
    if summary.findings:
        heading("Worth a look")
        for finding in summary.findings:
            paragraph(finding.message, "- ")
    if whole:
        _print_training(summary)
        _print_columns(summary)
    elif len(summary.clusters) > 1 and summary.columns != list(summary.vectors)[:1]:
        _print_separation(summary, _BRIEF_COLUMNS)


def heading(text: str) -> None:
    console.say(f"\n{text}")


def paragraph(text: str, lead: str = "") -> None:
    """`text`, wrapped, with later lines indented to follow `lead`."""
    indent = " " * min(len(lead), WIDTH // 3)
    for place, line in enumerate(text.splitlines() or [""]):
        first = indent if place else lead
        wrapped = textwrap.fill(line, WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
        console.say(wrapped or first.rstrip())


def definitions(pairs: Iterable[tuple[str, str]], separator: str = "  ") -> None:
    """Names with their texts, aligned."""
    pairs = [(shortened(name, 40), text) for name, text in pairs]
    width = min(max((len(name) for name, _ in pairs[:_MOST_LINES]), default=0), 24)
    for name, text in pairs[:_MOST_LINES]:
        paragraph(text, name.ljust(width) + separator)
    _print_rest(len(pairs) - _MOST_LINES)


def grid(corner: str, columns: Sequence[str], names: Sequence[str], cell: Callable[[int, int], str]) -> None:
    """A table with a row per name, in as many parts as it takes to fit the width. `cell` takes a row and a column."""
    shown = [shortened(name, 32) for name in names[:_MOST_LINES]]
    room = WIDTH - max(map(len, [corner, *shown]))
    parts: list[list[list[str]]] = []
    used = WIDTH
    for place, label in enumerate(columns[:_MOST_LINES]):
        cells = [shortened(label, 20), *(cell(row, place) for row in range(len(shown)))]
        width = max(map(len, cells)) + 2
        if used + width > room:
            parts.append([[corner, *shown]])
            used = 0
        parts[-1].append(cells)
        used += width
    for place, part in enumerate(parts):
        if place:
            console.say()
        header, *rows = zip(*part, strict=True)
        console.table(header, rows)
    _print_rest(len(names) - _MOST_LINES, "row")
    _print_rest(len(columns) - _MOST_LINES, "cluster")


def print_runs(runs: Sequence[RunRecord]) -> None:
    heading("Runs")
    console.table(
        ["run", "iterations", "converged", "WCSS", "average distance", ""],
        [
            (
                run.run,
                run.iterations,
                "yes" if run.converged else "no",
                f"{run.wcss:.7g}",
                f"{run.average_distance:.6g}",
                _remarks(run.chosen, run.sampled),
            )
            for run in runs
        ],
        left=(2, 5),
    )


def _remarks(chosen: bool, sampled: bool) -> str:
    return ", ".join(["chosen"] * chosen + ["from a sample"] * sampled)


def print_settings(settings: Mapping[str, Any], notes: str) -> None:
    if notes:
        heading("Notes")
        paragraph(notes)
    heading("Settings")
    definitions(setting_texts(dict(settings)))


def print_rows(header: Sequence[str], rows: Sequence[Sequence[object]], last: Sequence[Sequence[object]] = ()) -> None:
    """A table with a row for each cluster, as far as a terminal is the place for them, and then the `last` rows."""
    console.table(header, [*rows[:_MOST_LINES], *last])
    _print_rest(len(rows) - _MOST_LINES, "cluster")


def _print_rest(count: int, noun: str = "line") -> None:
    if count > 0:
        console.say(f"... and {counted(count, f'more {noun}')}: see summary.json or `kferry inspect --json`")


def _largest(clusters: Sequence[Cluster], most: int) -> list[Cluster]:
    """In the model's order."""
    places = heapq.nlargest(most, range(len(clusters)), key=lambda place: clusters[place].weight)
    return [clusters[place] for place in sorted(places)]


def _print_clusters(summary: Summary, most: int) -> None:
    clusters = _largest(summary.clusters, most)
    columns = {
        "cluster": [shortened(each.label, 16) for each in clusters],
        "rows": [f"{each.size:,}" for each in clusters],
        "share": [percent(each.proportion) for each in clusters],
        "WCSS": [number(each.wcss, summary.wcss / len(summary.clusters)) for each in clusters],
        "avg distance": [number(each.average_distance, summary.average_distance) for each in clusters],
        "silhouette": [score(each.silhouette) for each in clusters],
        "stability": [score(each.stability) for each in clusters],
    }
    known = {name: cells for name, cells in columns.items() if set(cells) != {NO_VALUE}}
    console.say()
    console.table(list(known), zip(*known.values(), strict=True))
    _print_rest(len(summary.clusters) - most, "cluster")
    if 0 < summary.silhouette_rows < summary.rows:
        console.say(f"Silhouettes are from a sample of {counted(summary.silhouette_rows, 'distinct row')}.")
    heading("What sets each apart")
    definitions((each.label, each.description.replace("; ", "\n")) for each in clusters)
    if summary.population.described:
        _print_described(clusters, summary.population)
    if summary.examples_column is not None:
        heading(f"Nearest each center, by {summary.examples_column}")
        definitions((each.label, ", ".join(shortened(str(value), 40) for value in each.examples)) for each in clusters)


def _print_described(clusters: Sequence[Cluster], population: Group) -> None:
    found, groups = described_lines(population, _DESCRIBED_LINES), [*clusters, population]
    lines = [*found.leading, *found.others]
    heading("Means and shares of the described columns" + ", where they have a value" * bool(population.described_gaps))
    labels = [*(each.label for each in clusters), "overall"]
    grid("column", labels, [each.title for each in lines], lambda row, place: lines[row].text(groups[place]))
    if found.omitted:
        console.say(f"This omits {counted(found.omitted, 'line')}, which summary.json has.")


def _print_separation(summary: Summary, most: int) -> None:
    heading("Most telling columns, by the share of their variation that lies between clusters")
    definitions((name, percent(part).rjust(6)) for name, part in list(summary.separation.items())[:most])


def _print_trials(summary: Summary) -> None:
    heading("Choice of k")
    console.table(
        ["k", "WCSS", "silhouette", "Davies-Bouldin", "smallest", ""],
        [
            (
                each.k,
                number(each.wcss, summary.k_trials[-1].wcss),
                score(each.silhouette),
                score(each.davies_bouldin),
                percent(each.smallest_share),
                _remarks(each.k == len(summary.clusters), each.sampled),
            )
            for each in summary.k_trials
        ],
        left=(5,),
    )
    paragraph(summary.k_reason or "")
    if len(summary.k_shortlist) > 1:
        paragraph(f"Worth a look, from coarse to fine: k = {listed(summary.k_shortlist)}.")


def _print_matches(summary: Summary) -> None:
    heading("Since the older model")
    for change in summary.changes or ["The columns and settings are the same."]:
        paragraph(change)
    if summary.rows_moved is not None:
        moved = (
            f"{summary.rows_moved:,} of {counted(summary.rows, 'row')} ({percent(summary.rows_moved / summary.rows)})"
        )
        paragraph(f"The two models place {moved} differently.")
    kept = [each for each in summary.matches if each.id is not None and each.old_id is not None]
    print_rows(["cluster", "was", "center moved"], [(each.id, each.old_id, number(each.moved)) for each in kept])
    changes = {
        "New: ": [each.id for each in summary.matches if each.old_id is None],
        "Gone: ": [each.old_id for each in summary.matches if each.id is None],
    }
    for lead, ids in changes.items():
        if ids:
            paragraph(listed(ids, 30), lead)


def _print_training(summary: Summary) -> None:
    if summary.warnings:
        heading("Warnings")
        for warning in summary.warnings:
            paragraph(warning, "- ")
    if summary.left_out:
        heading("Left out")
        definitions(summary.left_out.items())
    if summary.preparation:
        heading("Preparation")
        definitions(summary.preparation.items())
    print_settings(summary.settings, summary.notes)
    console.say(f"\nFingerprint {summary.fingerprint}")
    print_runs(summary.runs)


def _print_columns(summary: Summary) -> None:
    clusters, everyone = (
        _largest(summary.clusters, _MOST_LINES) if summary.cut else summary.clusters,
        summary.population,
    )
    labels, first = [each.label for each in clusters], clusters[0]
    numbers = [name for name in summary.separation if name in first.center]
    features = list(first.scaled.center)
    categories = [(name, text) for name in summary.separation for text in first.shares.get(name, ())]

    def section(title: str, corner: str, names: Sequence[str], cell: Callable[[Cluster, int], str]) -> None:
        if names:
            heading(title)
            grid(corner, labels, names, lambda row, place: cell(clusters[place], row))

    def in_units(figure: str) -> Callable[[Cluster, int], str]:
        return lambda each, row: number(getattr(each, figure)[numbers[row]], everyone.std[numbers[row]])

    def scaled(figure: str, names: Sequence[str] = features) -> Callable[[Cluster, int], str]:
        return lambda each, row: number(getattr(each.scaled, figure)[names[row]])

    def share(cluster: Cluster, row: int) -> str:
        name, text = categories[row]
        return percent(cluster.shares[name][text])

    gappy = [name for name in summary.separation if name in first.gaps and everyone.gaps[name]]
    centered = [name for name in features if name not in summary.vectors]
    _print_separation(summary, len(summary.columns))
    if cut := summary.cut:
        console.say()
        paragraph(
            "To stay small, "
            f"this summary has figures by column for the {counted(len(cut.clusters), 'largest cluster')} "
            f"and the {counted(len(cut.columns), 'most telling column')}. The model files have every center."
        )
    section("Centers, in original units", "column", numbers, in_units("center"))
    section("Standard deviations, in original units", "column", numbers, in_units("std"))
    section("Variances, in original units", "column", numbers, lambda each, row: number(each.variance[numbers[row]]))
    section("Category shares", "category", [f"{name} = {text}" for name, text in categories], share)
    section("Gaps", "column", gappy, lambda each, row: f"{each.gaps[gappy[row]]:,}")
    section("Centers, on the clustering scale", "feature", centered, scaled("center", centered))
    section("Variances, on the clustering scale", "feature", features, scaled("variance"))
    section("WCSS, on the clustering scale", "feature", features, scaled("wcss"))
    heading("Totals, on the clustering scale")
    print_rows(
        ["cluster", "WCSS", "average squared distance", "nearest", "at distance"],
        [
            (
                shortened(each.label, 20),
                number(each.wcss),
                number(each.average_squared_distance),
                NO_VALUE if each.nearest is None else each.nearest,
                number(each.nearest_distance),
            )
            for each in summary.clusters
        ],
        [("overall", number(summary.wcss), number(summary.average_squared_distance), "", "")],
    )
