"""Reads a center-based ClusteringModel from PMML 3 or 4, whoever wrote it."""

from .clustering import read_measure, read_pmml
from .document import find_models
from .nodes import parse
from .outputs import read_interface

__all__ = ["find_models", "parse", "read_interface", "read_measure", "read_pmml"]
