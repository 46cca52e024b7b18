"""Exact sums. Their order cannot matter, so no result depends on threads, batches or row order."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .fixed_point import NO_GROUPS, largest_size
    from .statistics import Moments, Sums, chunks
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
