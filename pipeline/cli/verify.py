"""`kferry verify`."""

from typing import Any

from typer import Exit

from ..verifying import FileCheck, VerificationJob, verify as verify_models
from . import console
from .parameters import CHECK_FAILED, command


@command(VerificationJob)
def verify(**options: Any) -> None:
    """Check that outside runtimes score a model as kferry does.

    PMML runs in pypmml, PFA in Titus and ONNX in onnxruntime, or with --dialect the model's SQL in a database. Each
    gets the same values as kferry: your rows, and generated ones with gaps, unseen categories, and values on both sides
    of a boundary. Exits with 1 if a row differs.

    \b
    Examples:
      kferry verify penguins --data examples/new_penguins.csv
      kferry verify penguins --dialect sqlite
    """

    with console.progress("Verifying") as advance:
        result = verify_models(**options, progress=advance)
    for check in result.checks:
        _print_check(check)
    for note in result.notes():
        console.say(note)
    console.say("OK: no differences." if result.ok else "FAILED: see the differences above.")
    if not result.ok:
        raise Exit(CHECK_FAILED)


def _print_check(check: FileCheck) -> None:
    console.say(check.headline())
    header, *rows = check.table()
    console.table(header, rows)
    for note in check.notes():
        console.say(note)
    if check.differences:
        console.say("The first rows that differ:")
    for difference in check.differences:
        for line in difference.lines(check.runtime):
            console.say("  " + line.replace("\n", "\\n"))
    console.say()
