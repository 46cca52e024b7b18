"""Finds each row's nearest center, always with the answer of `definition`."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from . import sums
    from .compiled import EUCLIDEAN, MANHATTAN, Finder, choose_rescaling, derive
    from .compiling import on_compile
    from .definition import BAD_ROW, LARGEST, Floats, Positions, evaluate, lookup_table, root, term_of
    from .descent import fill_medians
    from .engine import Assignment, Engine
    from .exact import Metric
    from .hashing import Hashes, row_hashes
    from .packed_rows import PackedRows
    from .packed_sample import PackedSample, own_squares
    from .program import Program, identity_program, translate
    from .rough import Coder, RoughClusters, RoughRows
    from .screen import Rescaling
    from .threads import check_not_forked, is_forked, keep_freed_memory, parallel_map, thread_count
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
