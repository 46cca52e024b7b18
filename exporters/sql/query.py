"""The whole file: a comment, and one SELECT."""

import re
from collections.abc import Iterator, Sequence
from textwrap import wrap

from ...model import Model, TextInput, UnsupportedModelError, option
from ...model.graph import is_portable
from .arithmetic import Arithmetic
from .dialects import DIALECTS, Dialect
from .distances import Distances
from .features import Features
from .inputs import Inputs
from .names import check_inputs, score_names, spelled, table_columns, table_name
from .spelling import in_comment
from .statement import statement
from .values import Column, Value, built

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
_OPERATION = re.compile(r" [-+*/<>=]+ |\bWHEN\b|\bAND\b|\bOR\b|[a-z]\(|[a-z0-9]\[\w")


def to_sql(model: Model, dialect: str, table: str, prefix: str = "") -> bytes:
    sql = DIALECTS[dialect]
    source = table_name(sql, table)
    names = [spelled(sql, each, f"Give another {option('prefix')}") for each in score_names(model, prefix)]
    check_inputs(sql, model)
    _check_size(sql, model.centers.size, sql.limits.center_values, "numbers in its centers")
    _check_size(sql, len(model.steps) // 4, sql.limits.operations, "operations")  # A huge graph is refused at once.

    math = Arithmetic(sql)
    inputs = Inputs(model, math)
    position, distance = Distances(model, math, Features(model, math, inputs), inputs.checks).nearest()
    outputs = [_labeled(sql, position, model.ids), distance]
    outputs += [_labeled(sql, position, model.names)] if model.names is not None else []

    steps = math.steps(position.reads | distance.reads)
    _check_size(sql, operations(steps, outputs), sql.limits.operations, "operations")
    _check_size(sql, max(map(len, steps)), sql.limits.columns, "columns in one step")
    _check_size(sql, len(steps), sql.limits.steps, "steps")
    comment = "".join(f"-- {line}".rstrip() + "\n" for line in _comment(model, sql))
    return f"{comment}{statement(sql, source, steps, dict(zip(names, outputs, strict=True)))}\n".encode()


def operations(steps: Sequence[Sequence[Column]], outputs: Sequence[Value]) -> int:
    """About how many an engine must plan and compile."""
    values = [each.value for number, step in enumerate(steps, 1) for each in step if each.step == number]
    return sum(len(_OPERATION.findall(_QUOTED.sub("", each.text))) for each in [*values, *outputs])


def _check_size(sql: Dialect, count: int, most: int, what: str) -> None:
    if count > most:
        raise UnsupportedModelError(
            f"the query would be too large for {sql.title}, with more than {most:,} {what}. "
            f"Score the rows with `kferry score` instead, and add {option('engine', 'spark')} for a very large table"
        )


def _labeled(sql: Dialect, position: Value, labels: Sequence[int] | Sequence[str]) -> Value:
    if list(labels) == list(range(len(labels))):
        return position
    literals = (sql.text(each) if isinstance(each, str) else each for each in labels)
    return built(
        f"CASE {position} {' '.join(f'WHEN {n} THEN {each}' for n, each in enumerate(literals))} END", position
    )


def _comment(model: Model, sql: Dialect) -> Iterator[str]:
    yield f"A k-means model for {sql.title}, written by kferry. Clusters: {model.k:,}."
    yield f"Fingerprint: {model.fingerprint}"
    yield ""
    yield "It gives the columns of the table, and then the nearest cluster and the distance to its center."
    yield "These are NULL for a row that cannot be scored."
    if model.has_portable_measure and is_portable(model.steps):
        yield "The order of the arithmetic decides the last bit, so do not simplify it."
    else:
        yield "The model takes logarithms or powers, whose last bit depends on the engine."
    yield from wrap(sql.note, 110)
    yield ""
    yield "Inputs:"
    kinds = {each.name: "text" if isinstance(each, TextInput) else "number" for each in model.inputs}
    kinds |= {name: f"array of {span.stop - span.start:,} numbers" for name, span in model.vectors.items()}
    yield from (f"  {in_comment(name)}: {kinds[name]}" for name in table_columns(model))
