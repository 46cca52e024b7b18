"""Runs a model file in the outside runtime for its format: pypmml, Titus, onnxruntime or a database.

Only files that kferry's own reader has accepted get this far. That matters most for PFA, which Titus compiles to
Python.
"""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .databases import open_database
    from .opening import Runtimes, installed_version, open_runtime
    from .runtime import Runtime, Scores, raw_rows
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
