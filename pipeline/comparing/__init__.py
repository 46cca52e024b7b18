"""Who moved between clusters, from one scored table to another."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .job import STANDARD_OUTPUT, ComparisonJob, compare
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
