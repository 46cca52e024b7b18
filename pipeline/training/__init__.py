"""`train`: from a table to a model, its summary and its files."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .job import train
    from .options import TrainingJob
    from .run import FILES, TrainingRun
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
