"""`kferry rename`."""

from typing import Any

from ...reporting import counted
from .. import renaming
from . import console
from .parameters import command


@command(renaming.RenamingJob)
def rename(**options: Any) -> None:
    """Name the clusters in all of a training folder's files, with no retraining.

    The model files, the summary and the report change together or not at all. Every row keeps its cluster.

    \b
    Example:
      kferry rename penguins --names small,medium,large
    """
    model = renaming.rename(**options)
    console.say(f"Named {counted(model.k, 'cluster')} in {options['folder']}.")
    console.table(["cluster", "name"], zip(model.ids, model.names or (), strict=True), left=(0, 1))
