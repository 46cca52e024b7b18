"""From a table or an array to checked blocks of rows, and the features that a model derives from them."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .arrays import array_rows, as_array
    from .choosing import Known, choose_inputs, profile_table
    from .features import Preparation, prepare, refuse_bad_rows
    from .options import PreparationOptions, find_column, find_columns, is_pattern
    from .rows import RawPart, TrainingRows, empty_rows
    from .tables import table_rows
    from .validity import range_problems, row_weights
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
