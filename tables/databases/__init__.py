"""Tables in PostgreSQL, DuckDB and SQLite. Each of those has a module with a `Source` and a `Target`."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .kinds import database_part, database_writer
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
