"""The figures about a clustering, and their words and page."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from .described import described_lines
    from .figure_texts import NO_VALUE, counted, exact, listed, number, percent, score, setting_texts, shortened
    from .measuring import (
        CategoryStates,
        Outline,
        TrainingFacts,
        center_distances,
        centers_in_units,
        feature_engine,
        summarize,
        weight_factors,
    )
    from .options import ReportOptions
    from .page import REPORT_FILE, render_report, rerendered
    from .readable import feature_notes, formulas, input_kind, measure_text, rule_texts
    from .records import Cluster, Group, Match, figures
    from .summary import SUMMARY_FILE, Summary, summary_json
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
