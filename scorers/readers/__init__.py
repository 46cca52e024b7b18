"""Rebuilds a Model from the part of a PMML, PFA or ONNX file that a runtime would execute."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from . import pmml
    from .files import ModelFile, model_files_in, read_file
    from .interface import Distance, Feed, Interface, Path, ValueType
    from .sklearn import from_sklearn
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
