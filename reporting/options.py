"""What the user asks of the figures and the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..model.options import COLUMN, LIST, Options, whole_number

DEFAULT_SPLITS = 5


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Options):
    splits: Annotated[int, whole_number(1, 50)] = DEFAULT_SPLITS
    """The ranges of a number column in the cluster profiles."""
    no_points: bool = False
    """Keep sampled rows out of the report."""
    describe: Annotated[Sequence[str], LIST] = ()
    """Profile the clusters by these columns, such as churn or revenue, without clustering on them."""
    examples: Annotated[str | None, COLUMN] = None
    """Show this column for the few rows nearest each center. That reveals those rows."""
