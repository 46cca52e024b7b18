"""kferry train"""

from typing import Any

from ...model import user_path, watching
from ...reporting import Summary, listed
from ..training import TrainingJob
from . import console
from .parameters import command
from .summary import definitions, paragraph, print_summary


@command(TrainingJob)
def train(**options: Any) -> None:
    """Fit k-means on a table, and write the model as PMML, PFA and ONNX.

    DIR gets model.pmml, model.pfa, model.onnx, summary.json and report.html.

    \b
    Example:
      kferry train examples/penguins.csv --out penguins -k 3 --exclude year
    """
    from ..training import FILES, train as train_model

    with console.stages() as watcher, watching(watcher):
        run, out = train_model(**options, notify=console.notice), options["out"]
    _print_preparation(run.summary)
    print_summary(run.summary)
    written = [name for name in FILES if (user_path(out) / name).exists()]
    console.say(f"\nWrote to {out}: {', '.join(written)}")


def _print_preparation(summary: Summary) -> None:
    if summary.left_out:
        console.say("Left out")
        definitions(summary.left_out.items())
        console.say()
    by_steps: dict[str, list[str]] = {}
    for name, steps in summary.preparation.items():
        by_steps.setdefault(steps, []).append(name)
    console.say("Preparation")
    definitions((names[0], steps) for steps, names in by_steps.items() if len(names) == 1)
    for steps, names in by_steps.items():
        if len(names) > 1:
            paragraph(f"{listed(names, 12)}: {steps}")
    console.say()
    if gaps := {name: count for name, count in summary.population.gaps.items() if count}:
        console.say(f"Missing values: {sum(gaps.values()):,}")
        definitions((name, f"{count:,}") for name, count in gaps.items())
        console.say()
