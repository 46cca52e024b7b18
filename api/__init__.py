"""Fit k-means on a table, write it as PMML, PFA and ONNX, and get the same cluster everywhere.

    run = kferry.train("customers.csv", k=5, out="segments")
    kferry.score("segments", "new_customers.csv", out="scored.csv")

Each name is loaded on first use. `help(kferry.train)` and its like list the options.
"""
# This folder installs as `kferry` itself, with the other packages inside it, which a checkout does not show.
# pyright: reportMissingImports=false

from typing import TYPE_CHECKING

from .model import public_names

if TYPE_CHECKING:
    from .exporters import export as export
    from .pipeline import (
        KMeans as KMeans,
        compare as compare,
        convert as convert,
        rename as rename,
        report as report,
        score as score,
        train as train,
        verify as verify,
    )
    from .scorers import from_sklearn as from_sklearn, load as load
else:
    __all__, __getattr__, __dir__ = public_names(__name__)

__version__ = "0.1.0"
