"""Fills the templates. The page is one file, bounded in size, that is not allowed to make a request."""

import base64
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ...model import MissingDependencyError, Model, option
from ..readable import input_kind, measure_text
from ..summary import Summary
from ..templating import TEMPLATES, template
from .handoff import handoff
from .scatter import scatter_data
from .view import View

REPORT_FILE = "report.html"
MAX_BYTES = 7_900_000


def render_report(summary: Summary, model: Model, *, title: str = "", converted_from: str | None = None) -> str:
    """The whole page. `title` names the table, and `converted_from` a model file that came from elsewhere."""
    scripts = [_plotly(), (TEMPLATES / "report.js").read_text(encoding="utf-8")]
    fixed = {
        "summary": summary,
        "title": title,
        "measure": measure_text(model),
        "kinds": {column.name: input_kind(column) for column in model.inputs},
        "handoff": handoff(model, summary, converted_from),
        "scripts": scripts,
        "script_hashes": [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts],
    }
    layout, view = template("report.html"), View.of(summary, model)
    while True:
        page = layout.render(fixed, view=view, scatter=scatter_data(summary, model, view))
        smaller = view.halved()
        if smaller is None or len(page.encode(errors="replace")) <= MAX_BYTES:
            return page
        view = smaller


@cache
def _plotly() -> str:
    # Found without importing the package, whose Python API is slow to load and not needed.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise MissingDependencyError(
            f"the report needs Plotly. Run `pip install plotly`, or pass {option('no_report', True)}"
        )
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
