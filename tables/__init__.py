"""Files and frames to typed batches, and back. Every job reads and writes its tables here."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from .batch import Batch, Places, pick
    from .carried import admit_zones, from_arrow, readable
    from .connections import is_postgres_url, open_duckdb, open_postgres, open_sqlite
    from .decimals import Shown
    from .delimited import DelimitedPart
    from .delta_writer import check_delta_output
    from .folders import is_hidden, warn_of_hidden
    from .formats import TEXT_FORMATS, TableFormat, database_at, format_by_content, format_by_name, is_gzip_name
    from .frames import MemoryTable, as_series, holds_columns, open_frame, ordered_levels, plain_numbers
    from .lakes import check_no_lake, is_delta
    from .names import match_columns, name_key, tidy
    from .opening import open_table
    from .options import OutTableOptions, TableOptions, TrainedOptions
    from .streams import Stream, changed_input
    from .table import Table
    from .text_writers import without_formulas
    from .values import (
        MISSING_NUMBERS,
        PLAIN,
        Notation,
        as_floats,
        category_text,
        moment_text,
        parse_numbers,
        texts_at,
        unnamed,
        value_text,
    )
    from .vectors import (
        ARRAY_COLUMN,
        LONGEST_VECTOR,
        NO_VECTOR,
        NOT_A_VECTOR,
        cell_vector,
        element_type,
        matrix_type,
        vector_columns,
        vector_lengths,
        vector_matrix,
        written_lists,
    )
    from .writing import Writer, open_writer
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
