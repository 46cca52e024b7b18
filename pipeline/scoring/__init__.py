"""The scoring job: from a model file and a table to a scored table and a summary."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .job import ScoringJob, score
    from .summary import DriftError as DriftError, ScoringSummary as ScoringSummary
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
