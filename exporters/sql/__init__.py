"""Writes a Model as one SELECT, which gives kferry's cluster and distance to the last bit."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .dialects import DIALECTS
    from .names import score_names, table_columns
    from .query import to_sql
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
