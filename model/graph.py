"""What can be asked of a graph of expressions, and the shapes in it that stand for something.

`steps` is always what `ordered_steps` gives, such as `Model.steps`.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from . import expressions as ex
from .expressions import Expression, Step
from .formulas import portable_log1p


def columns_behind(results: Iterable[Expression], given: Container[Expression] = ()) -> set[str]:
    """The inputs that any of `results` is computed from, other than through the steps in `given`."""
    return {step.column for step in ex.ordered_steps(results, given) if isinstance(step, ex.Reference | ex.Lookup)}


def columns_by_step(steps: Sequence[Step], past_lengths: bool = False) -> dict[Expression, frozenset[str]]:
    """The inputs behind each step. Two are enough to tell that there are several, so no more are kept.

    With `past_lengths`, a value that is divided by a figure of the whole row, such as its length, stays its column's.
    """
    behind: dict[Expression, frozenset[str]] = {}
    for step in steps:
        match step:
            case ex.Reference(name) | ex.Lookup(name):
                behind[step] = frozenset([name])
            case ex.Arithmetic("/", dividend, divisor) if past_lengths and len(behind[divisor]) > 1:
                behind[step] = behind[dividend]
            case _:
                behind[step] = frozenset(sorted({name for each in step.operands for name in behind[each]})[:2])
    return behind


def fed_by(steps: Sequence[Step], columns: Container[str]) -> set[Expression]:
    """The steps that are computed from any of `columns`."""
    fed: set[Expression] = set()
    for step in steps:
        if step.column in columns if isinstance(step, ex.Reference | ex.Lookup) else not fed.isdisjoint(step.operands):
            fed.add(step)
    return fed


def gap_rule(step: Expression) -> tuple[Expression, float] | None:
    """The value and the number, if `step` turns that number into a gap and passes any other."""
    match step:
        case ex.Choose(value, "==", ex.Constant(marker), ex.Constant(then), otherwise) if value == otherwise:
            return (value, marker) if math.isnan(then) else None
    return None


def missing_markers(steps: Sequence[Step]) -> dict[str, list[float]]:
    """By input, the numbers that mean missing. PFA and ONNX have no words for that rule, and carry only its steps."""
    columns: dict[Expression, str] = {}
    markers: dict[str, list[float]] = {}
    for step in steps:
        if isinstance(step, ex.Reference):
            columns[step] = step.column
        elif (rule := gap_rule(step)) and rule[0] in columns:
            columns[step] = columns[rule[0]]
            markers.setdefault(columns[step], []).append(rule[1])
    return markers


def logged_value(step: Expression) -> Expression | None:
    """The x, if `step` is where `portable_log1p(x)` refuses a value at or below -1."""
    match step:
        case ex.Arithmetic("/", ex.Arithmetic("+", value, ex.Constant(1.0)) as whole, divisor):
            return value if divisor == ex.choose(whole, ">", 0.0, 1.0, 0.0) else None
    return None


def logarithms(steps: Sequence[Step]) -> dict[Expression, Expression]:
    """Each step that is ln(1 + x), portable or not, with its x."""
    found: dict[Expression, Expression] = {}
    for step in steps:
        if isinstance(step, ex.Function) and step.name == "log1p":
            found[step] = step.arguments[0]
        elif (value := logged_value(step)) is not None:
            found[portable_log1p(value)] = value
    return found


def divides_by_length(step: Expression) -> bool:
    """Whether `step` is a division by a root, as each result of `unit_length` is."""
    match step:
        case ex.Arithmetic("/", _, ex.Function("sqrt")):
            return True
    return False


def with_columns_renamed(steps: Sequence[Step], names: Mapping[str, str]) -> dict[Expression, Expression]:
    """For each step, the same one on inputs with other names."""
    new: dict[Expression, Expression] = {}
    for step in steps:
        match step:
            case ex.Reference(column) | ex.Lookup(column):
                new[step] = replace(step, column=names[column])
            case ex.Constant():
                new[step] = step
            case ex.FillMissing(operand, value):
                new[step] = ex.FillMissing(new[operand], value)
            case ex.Arithmetic(symbol, left, right):
                new[step] = ex.Arithmetic(symbol, new[left], new[right])
            case ex.Choose(left, comparison, right, then, otherwise):
                new[step] = ex.Choose(new[left], comparison, new[right], new[then], new[otherwise])
            case ex.Function(name, arguments):
                new[step] = ex.Function(name, tuple(new[each] for each in arguments))
            case _:
                assert_never(step)
    return new


def is_portable(steps: Sequence[Step]) -> bool:
    """False if they use a function whose last bit depends on the math library."""
    return all(step.name in ("sqrt", "floor", "float32") for step in steps if isinstance(step, ex.Function))


def prepared_values(steps: Sequence[Step], features: Sequence[Expression]) -> dict[str, Expression]:
    """For each number input, the last step that depends on it alone, such as its scaled logarithm."""
    sources = columns_by_step(steps)
    mixed_in = [operand for step in steps if len(sources[step]) > 1 for operand in step.operands]

    # Walk back from the steps that are mixed with other inputs, to the last one that they all come from.
    open_steps: defaultdict[frozenset[str], set[Expression]] = defaultdict(set)
    for step in mixed_in:
        open_steps[sources[step]].add(step)
    for step in reversed(steps):
        branches = open_steps[sources[step]]
        if len(sources[step]) == 1 and len(branches) > 1 and step in branches and step.operands:
            branches.remove(step)
            branches.update(operand for operand in step.operands if sources[operand])

    shared = [step for branches in open_steps.values() if len(branches) == 1 for step in branches]
    numbers = {step.column for step in steps if isinstance(step, ex.Reference)}
    # Later entries win, so an input's first feature of its own comes before anything else.
    alone = (step for step in [*shared, *reversed(features)] if len(sources[step]) == 1)
    return {name: step for step in alone for name in sources[step] & numbers}
