"""Scores rows with a model from any file."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from . import readers, runtimes
    from .binding import Binder, Bound
    from .blame import all_problems
    from .outputs import ScoreOptions
    from .problems import Locate, Problem, first_error, problems_of, row_in_memory
    from .readers import from_sklearn as from_sklearn
    from .resolving import ModelArgument, resolve_model
    from .scorer import Scorer as Scorer, load as load
    from .spark import (
        ERROR_MARK,
        Task,
        batch_rows,
        by_position,
        count_setting,
        is_spark_frame,
        map_batches,
        on_task_cores,
        partition_name,
        regrouped,
        scored_frame,
        spark_vectors,
        with_columns,
    )
    from .step import ScoringStep
    from .tally import ScoringTally, TextTally, deviation_unit
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
