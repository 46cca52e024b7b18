"""The statements that turn the input record into features.

A missing value is null, and an invalid one is any double that is not finite. Nothing here raises an error, so a
value on a branch that is not taken has no effect.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import assert_never

from ...model import Model, expressions as ex
from .syntax import NULLABLE_DOUBLE, Json, array_of, function, if_else, if_not_null, let

_MAX_INLINE_DEPTH = 8
"""Titus compiles nested calls to nested Python, whose parser has a limit."""

_MISSING = {"upcast": None, "as": NULLABLE_DOUBLE}
_INVALID = {"/": [0.0, 0.0]}

READ_NUMBER = function(
    {"field": NULLABLE_DOUBLE},
    NULLABLE_DOUBLE,
    if_not_null({"value": "field"}, if_else({"impute.isnan": ["value"]}, _MISSING, "value"), _MISSING),
)


def _single_precision(value: Json) -> Json:
    # Titus's cast.float does not round, but its trip through four bytes does.
    packed = {"pack": [{"float": {"cast.float": [value]}}]}
    return {"unpack": packed, "format": [{"single": "float"}], "then": {"cast.double": ["single"]}, "else": _INVALID}


_FUNCTIONS: Mapping[str, Callable[..., Json]] = {
    "sqrt": lambda value: {"m.sqrt": [value]},
    "floor": lambda value: {"cast.double": [{"m.floor": [value]}]},  # Titus would go on in whole numbers.
    "float32": _single_precision,
    "ln": lambda value: {"m.ln": [value]},
    "log1p": lambda value: {"m.ln1p": [value]},
    "exp": lambda value: {"m.exp": [value]},
    "pow": lambda base, exponent: {"**": [base, exponent]},
}


def is_valid(value: Json, nullable: bool) -> Json:
    return {"impute.isnum": [{"impute.defaultOnNull": [value, 0.0]} if nullable else value]}


def feature_code(model: Model, fields: Mapping[str, str]) -> tuple[list[Json], list[Json]]:
    """The `let` statements, and then an expression for each feature. `fields` gives each input's path in the record."""
    results = [feature.expression for feature in model.features]
    uses = Counter(results)
    for step in model.steps:
        uses.update(step.operands)
        if _checked_operands(step) or _nullable_operands(step):
            uses.update(step.operands)  # These are written twice, or inside a scope of their own.

    statements: list[Json] = []
    code: dict[ex.Expression, Json] = {}
    depths: dict[ex.Expression, int] = {}
    for step in model.steps:
        code[step] = _step(step, code, fields)
        depths[step] = 1 + max((depths[operand] for operand in step.operands), default=0)
        if not isinstance(step, ex.Constant) and (uses[step] > 1 or depths[step] >= _MAX_INLINE_DEPTH):
            name = f"step{len(statements) + 1}"
            statements.append(let(name, code[step]))
            code[step], depths[step] = name, 0
    return statements, [code[result] for result in results]


def _step(step: ex.Step, code: Mapping[ex.Expression, Json], fields: Mapping[str, str]) -> Json:
    match step:
        case ex.Constant(value):
            return _number(value)
        case ex.Reference(column):
            return {"u.readNumber": [f"input.{fields[column]}"]}
        case ex.Lookup(column):
            return _lookup(step, {"impute.defaultOnNull": [f"input.{fields[column]}", {"string": ""}]})
        case ex.FillMissing(operand, value):
            return {"impute.defaultOnNull": [code[operand], _number(value)]}

    present = dict(zip(_nullable_operands(step), ("first", "second"), strict=False))
    deciding = [present.get(operand, code[operand]) for operand in step.operands[:2]]
    result = _operation(step, [*deciding, *(code[branch] for branch in step.operands[2:])])
    if present:
        result = if_not_null({name: code[operand] for operand, name in present.items()}, result, _MISSING)
    for operand in _checked_operands(step):
        result = if_else(is_valid(code[operand], operand.may_be_missing), result, _INVALID)
    return result


def _operation(step: ex.Arithmetic | ex.Choose | ex.Function, operands: list[Json]) -> Json:
    match step:
        case ex.Arithmetic(symbol):
            return {symbol: operands}
        case ex.Choose(_, comparison):
            return if_else({comparison: operands[:2]}, *operands[2:])
        case ex.Function(name):
            return _FUNCTIONS[name](*operands)
    assert_never(step)


def _deciding_operands(step: ex.Expression) -> list[ex.Expression]:
    """The distinct operands that pass on being missing or invalid: all but the branches of a choice."""
    return [] if isinstance(step, ex.FillMissing) else list(dict.fromkeys(step.operands[:2]))


def _nullable_operands(step: ex.Expression) -> list[ex.Expression]:
    return [operand for operand in _deciding_operands(step) if operand.may_be_missing]


def _checked_operands(step: ex.Expression) -> list[ex.Expression]:
    """The operands whose being invalid would be lost: to a null beside them, or as in 1 / infinity."""
    doubtful = [
        operand
        for operand in _deciding_operands(step)
        if not (isinstance(operand, ex.Constant) and math.isfinite(operand.value))
    ]
    match step:
        case ex.Choose() | ex.Function("exp" | "pow"):
            return doubtful
        case _ if len(doubtful) > 1 and _nullable_operands(step):
            return doubtful
        case ex.Arithmetic("/", _, divisor) if divisor in doubtful:
            return [divisor]
    return []


def _lookup(step: ex.Lookup, text: Json) -> Json:
    if len(step.table) == 1 and step.if_missing == step.otherwise:
        ((key, value),) = step.table
        return if_else({"==": [text, {"string": key}]}, _number(value), _number(step.otherwise))

    # Two arrays, since a map cannot hold the key "@", which PFA keeps for locator marks.
    keys = {"type": array_of("string"), "value": ["", *(key for key, _ in step.table)]}
    values = [step.otherwise, step.if_missing, *(value for _, value in step.table)]
    items = NULLABLE_DOUBLE if step.may_be_missing else "double"
    return {
        "attr": {"type": array_of(items), "new": [_number(value) for value in values]},
        "path": [{"+": [{"a.index": [keys, text]}, 1]}],
    }


def _number(value: float) -> Json:
    if math.isfinite(value):
        return value
    return _MISSING if math.isnan(value) else _INVALID
