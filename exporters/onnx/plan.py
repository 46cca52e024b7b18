"""Sorts a model's steps into groups that each become one vector operation.

IEEE arithmetic does not keep *missing* and *invalid* apart as the Model does: 0 / 0 is NaN, 1 / inf is 0, and a
comparison swallows both. The graph keeps this rule, and the plan says which steps need guards to do so:

- in a step that may be missing, NaN means missing and infinity means invalid;
- in any other step, NaN and infinity both mean invalid.
"""

import math
from collections import defaultdict
from typing import NamedTuple, assert_never

from ...model import Model, expressions as ex
from ..reading_cost import MOST_COMPARED_ENTRIES


class Recipe(NamedTuple):
    """How a step is written. Apart from `entries`, the tuples hold positions among its operands."""

    kind: str
    may_be_missing: bool
    inline: tuple[int, ...] = ()
    """Constants that need no value per row."""
    missing_guards: tuple[int, ...] = ()
    invalid_guards: tuple[int, ...] = ()
    entries: int = 0


def grouped_steps(model: Model) -> list[tuple[Recipe, list[ex.Expression]]]:
    """Groups of like steps, each after those that it uses. Inputs and inline constants are left out."""
    fatal = _fatal_steps(model)
    per_row = {feature.expression for feature in model.features}
    depths: dict[ex.Expression, int] = {}
    recipes: dict[ex.Expression, Recipe] = {}
    for step in model.steps:
        depths[step] = max((depths[operand] + 1 for operand in step.operands), default=0)
        recipes[step] = recipe = _recipe(step, fatal)
        per_row.update(operand for position, operand in enumerate(step.operands) if position not in recipe.inline)

    groups: dict[tuple[int, Recipe], list[ex.Expression]] = defaultdict(list)
    for step, recipe in recipes.items():
        if step in per_row and not isinstance(step, ex.Reference):
            groups[depths[step], recipe].append(step)
    return [(recipe, groups[depth, recipe]) for depth, recipe in sorted(groups)]


def lookup_entries(step: ex.Lookup) -> tuple[tuple[str, float], ...]:
    """The texts whose value is not `otherwise`, with empty text for a missing value. There is at least one."""
    return step.table if step.table and step.if_missing == step.otherwise else (("", step.if_missing), *step.table)


def _recipe(step: ex.Step, fatal: set[ex.Expression]) -> Recipe:
    match step:
        case ex.Reference():
            return Recipe("input", True)
        case ex.Constant():
            return Recipe("constant", step.may_be_missing)
        case ex.FillMissing():
            return Recipe("fill", False)
        case ex.Lookup():
            entries = lookup_entries(step)
            if len(entries) > MOST_COMPARED_ENTRIES:
                return Recipe("table", step.may_be_missing)
            if len(entries) == 1 and (entries[0][1], step.otherwise) == (1, 0):
                return Recipe("indicator", False, entries=1)
            return Recipe("cases", step.may_be_missing, entries=len(entries))
        case ex.Arithmetic(kind) | ex.Choose(_, kind) | ex.Function(kind):
            return _guarded_recipe(kind, step, fatal)
    assert_never(step)


def _guarded_recipe(kind: str, step: ex.Expression, fatal: set[ex.Expression]) -> Recipe:
    # The branches of a choice are not among the deciding operands, since the one not taken has no effect.
    deciding = range(2 if isinstance(step, ex.Choose) else len(step.operands))
    constants = {at: each.value for at, each in enumerate(step.operands) if isinstance(each, ex.Constant)}
    varying = [at for at in deciding if not math.isfinite(constants.get(at, math.nan))] or [0]
    inline = tuple(at for at in constants if at not in varying)

    missing = tuple(at for at in varying if step.operands[at].may_be_missing)
    if not missing:
        swallowed = (at for at in varying if at not in _spreading_operands(step))
        return Recipe(
            kind, step.may_be_missing, inline, (), tuple(at for at in swallowed if step.operands[at] not in fatal)
        )
    shifts = kind in ("+", "-") and bool(inline)
    scales = kind in ("*", "/") and inline == (1,) and constants[1] != 0
    if shifts or scales or kind in ("floor", "float32"):
        return Recipe(kind, True, inline)
    return Recipe(kind, True, inline, missing, tuple(varying))


def _spreading_operands(step: ex.Expression) -> tuple[int, ...]:
    """The operands whose NaN or infinity always makes the IEEE result NaN or infinite."""
    match step:
        case ex.Arithmetic(symbol):
            return (0,) if symbol == "/" else (0, 1)
        case ex.Function(name) if name not in ("exp", "pow"):
            return (0,)
    return ()


def _fatal_steps(model: Model) -> set[ex.Expression]:
    """The steps that, when invalid, spoil a feature with no help. Their other users need no guard."""
    fatal = {feature.expression for feature in model.features}
    for step in reversed(model.steps):
        if step in fatal and not step.may_be_missing:
            fatal.update(step.operands[at] for at in _spreading_operands(step))
    return fatal
