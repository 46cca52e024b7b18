"""The jobs that join the other packages, on one machine or on Spark, and the command line."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from .comparing import compare as compare
    from .converting import convert as convert
    from .estimator import KMeans as KMeans
    from .renaming import rename as rename
    from .reporting import report as report
    from .scoring import score as score
    from .training import TrainingRun as TrainingRun, train as train
    from .verifying import verify as verify
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
