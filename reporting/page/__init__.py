"""report.html: one file that shows a model and its summary."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .rendering import REPORT_FILE, render_report, rerendered
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
