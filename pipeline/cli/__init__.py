"""The `kferry` command: one module for each subcommand."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .running import main as main
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
