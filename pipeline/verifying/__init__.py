"""Checks that outside runtimes score a model file as kferry does."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .results import FileCheck
    from .verifier import VerificationJob, verify
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
