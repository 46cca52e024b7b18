"""Fills the templates. The page is one file, bounded in size, that is not allowed to make a request."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from ...model import DataError, MissingDependencyError, Model, option
from ..cells import is_weighted
from ..figure_texts import told_apart
from ..measuring import MOST_CLUSTERS, centers_in_units
from ..readable import input_kind, measure_text
from ..summary import SUMMARY_FILE, Summary
from ..templating import TEMPLATES, template
from .directory import LEAST_BYTES, with_directory
from .handoff import accepted_texts, handoff
from .scatter import Scatter, drawn_columns, scatter_data
from .view import View

REPORT_FILE = "report.html"
MAX_BYTES = 7_900_000

_NAME_BYTES = 6000
"""The most that one cluster's name adds to the page, over all the places where it stands."""
_TITLED_BY_TABLE = re.compile("<title>[0-9,]+ clusters? in ")
_DATA = re.compile('<script type="application/json" id="data">([^<]*)</script>')


@dataclass(frozen=True)
class _Embedded:
    scatter: Scatter


def render_report(summary: Summary, model: Model, *, title: str = "", converted_from: str | None = None) -> str:
    """The whole page. `title` names the table, and `converted_from` a model file that came from elsewhere."""
    choices = ((view, scatter_data(summary, model, view)) for view in View.of(summary, model).halvings())
    return _fitted(summary, model, choices, title, converted_from)


def rerendered(page: str, summary: Summary, model: Model) -> str:
    """A run's `page` under the names in `summary` and `model`. It keeps its sampled rows, which `summary` lacks."""
    if _TITLED_BY_TABLE.search(page):
        raise DataError(
            f"{REPORT_FILE} was made by `kferry report`, from figures that {SUMMARY_FILE} lacks. "
            "Move it out of the folder, and make it again after renaming"
        )
    found, largest = _DATA.search(page), View.of(summary, model)
    try:
        scatter = msgspec.json.decode(found[1] if found else "", type=_Embedded).scatter
    except msgspec.DecodeError:
        scatter = None
    if scatter is None or not scatter.suits(largest) or f"<code>{summary.fingerprint}</code>" not in page:
        raise DataError(
            f"{REPORT_FILE} is damaged, or is the report of another model. "
            "Move it out of the folder, and run `kferry report` to make a new one"
        )
    # A view with more columns than the page draws was too large when the page was made.
    views = [view for view in largest.halvings() if len(drawn_columns(model, view)) <= len(scatter.columns)]
    return _fitted(summary, model, ((view, scatter) for view in views or largest.halvings()), "", None)


def _fitted(
    summary: Summary, model: Model, choices: Iterable[tuple[View, Scatter]], title: str, converted_from: str | None
) -> str:
    """The page for the first choice that leaves room for any names, so that renaming never changes what is shown."""
    has_directory = model.k > MOST_CLUSTERS
    room = MAX_BYTES - LEAST_BYTES * has_directory
    named = _renderer(summary, model, title, converted_from)
    nameless = named
    if model.names is not None:
        settings = {name: value for name, value in summary.settings.items() if name != "names"}
        bare = replace(summary, clusters=[replace(each, name=None) for each in summary.clusters], settings=settings)
        nameless = _renderer(bare, replace(model, names=None), title, converted_from)
    for view, scatter in choices:
        page = nameless(view, scatter)
        if _size(page) + _NAME_BYTES * len(view.clusters) <= room or not view.halved():
            page = page if nameless is named else named(view, scatter)
            return with_directory(page, summary, MAX_BYTES - _size(page)) if has_directory else page
    raise AssertionError("the last view cannot be halved")


def _size(page: str) -> int:
    return len(page.encode(errors="replace"))


def _renderer(summary: Summary, model: Model, title: str, converted_from: str | None) -> Callable[[View, Scatter], str]:
    scripts = [_plotly(), (TEMPLATES / "report.js").read_text(encoding="utf-8")]
    fixed = {
        "summary": summary,
        "title": title,
        "measure": measure_text(model),
        "weighted": is_weighted(summary.clusters),
        "titles": told_apart([*summary.columns, *summary.population.scaled.center, *summary.left_out], 120),
        "accepted": accepted_texts(model),
        "kinds": {column.name: input_kind(column) for column in model.inputs}
        | {name: f"vector of {length:,} numbers" for name, length in summary.vectors.items()},
        "handoff": handoff(model, _with_typical_row(summary, model), converted_from),
        "scripts": scripts,
        "script_hashes": [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts],
    }

    def render(view: View, scatter: Scatter) -> str:
        view = replace(
            view, clusters=[replace(each, cluster=summary.clusters[each.position]) for each in view.clusters]
        )
        return template("report.html").render(fixed, view=view, scatter=msgspec.to_builtins(scatter))

    return render


def _with_typical_row(summary: Summary, model: Model) -> Summary:
    """With only the largest cluster, and a value of every input for it, which is what the handoff's example needs."""
    place = max(range(model.k), key=lambda place: summary.clusters[place].weight)
    largest, everyone = summary.clusters[place], summary.population
    elements = [name for span in model.vectors.values() for name in model.input_names[span]]
    in_units = centers_in_units(model) if elements else {}
    # Any numbers serve where the preparation cannot be undone, but not all zeros, which have no direction.
    vectors = {name: float(in_units[name][place]) if name in in_units else 0.1 for name in elements}
    center, shares = everyone.center | largest.center | vectors, everyone.shares | largest.shares
    return replace(summary, clusters=[replace(largest, center=center, shares=shares)])


@cache
def _plotly() -> str:
    # Found without importing the package, whose Python API is slow to load and not needed.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise MissingDependencyError(
            f"the report needs Plotly. Run `pip install plotly`, or pass {option('no_report', True)}"
        )
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
