"""Training and scoring on Apache Spark."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .scoring import open_spark_job
    from .source import SparkSource
    from .tables import open_spark_table
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
