"""Writes a Model as PMML, PFA or ONNX."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from .pfa import avro_names
    from .sql import DIALECTS, score_names, table_columns
    from .writing import SqlOptions, check_writable, export as export, serialize as serialize
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
