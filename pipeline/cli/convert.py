"""`kferry convert`."""

from typing import Any

from ..converting import ConversionJob, convert as convert_model
from . import console
from .parameters import command


@command(ConversionJob)
def convert(**options: Any) -> None:
    """Write a model in another format, keeping its cluster ids and names.

    \b
    Examples:
      kferry convert penguins/model.pmml --out named.onnx --names small,medium,large
      kferry convert penguins --out segments.sql --dialect postgres --table zoo.penguins
    """
    written = convert_model(**options)
    console.say(f"Wrote {options['out']} (clusters: {written.k:,}, inputs: {len(written.inputs):,}).")
    if "names" in options:
        console.table(["cluster", "name"], zip(written.ids, written.names or (), strict=True), left=(0, 1))
