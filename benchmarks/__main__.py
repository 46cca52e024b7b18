"""Print one table: each job, its fastest peer, and its floor."""

import argparse
import compileall
import os
import platform
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from .measure import HEADER, Bench

GROUPS = (
    "predict",
    "lloyd",
    "fit",
    "vectors",
    "segments",
    "frames",
    "formats",
    "files",
    "compare",
    "streaming",
    "spark",
    "sql",
    "databases",
)
PACKAGES = ("api", "model", "exporters", "engine", "tables", "scorers", "clustering", "reporting", "pipeline")
QUICK_GROUPS = GROUPS[:-4]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; all by default")
parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer repeats, in about two minutes")
arguments = parser.parse_args()
if unknown := set(arguments.groups) - set(GROUPS):
    parser.error(f"unknown group {unknown.pop()}")

warnings.simplefilter("ignore")
for package in PACKAGES:  # As an installer would, and as the peers have had.
    compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n\n{HEADER}", flush=True)
for group in arguments.groups or (QUICK_GROUPS if arguments.quick else GROUPS):
    with tempfile.TemporaryDirectory(prefix="kferry-bench-") as folder:
        import_module(f".{group}", __package__).run(Bench(Path(folder), arguments.quick))
