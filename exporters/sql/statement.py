"""Joins the steps into one SELECT that gives the table's own columns, whatever they are, and then the scores.

chain       WITH step_1 AS (SELECT ..., * FROM t), ... SELECT * EXCLUDE (helpers), scores FROM step_n
lateral     SELECT t.*, scores.* FROM t CROSS JOIN LATERAL (WITH step_1 AS (...), ... SELECT scores FROM step_n)
correlated  WITH step_1 AS (...), ... SELECT t.*, (SELECT score FROM step_n), ... FROM t
joined      SELECT t.*, scores FROM t, joined to step_1, step_2 and so on

In all but the first, a step is worked out for one row of the table at a time, and sees its columns from outside.
"""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import fill
from typing import assert_never

from .dialects import Dialect
from .inputs import TABLE
from .values import Column, Value

_WIDTH = 116


def statement(sql: Dialect, table: str, steps: Sequence[Sequence[Column]], outputs: Mapping[str, Value]) -> str:
    made = [[each for each in step if each.step == number] for number, step in enumerate(steps, 1)]
    # A step of the table's own name would hide the table.
    stem = "stage" if "step_" in table.lower() and sql.shape != "joined" else "step"
    names, source = [f"{stem}_{number}" for number in range(1, len(steps) + 1)], f"{table} AS {TABLE}"
    scores = [f"{value.text} AS {name}" for name, value in outputs.items()]

    def with_clause(keyword: str = "") -> str:
        parts = []
        for place, name in enumerate(names):
            columns = _definitions(made[place])
            if sql.shape == "chain":
                before = names[place - 1] if place else source
            else:
                before = f"FROM {names[place - 1]} " * bool(place)
                passed = [each.name for each in steps[place] if each.step <= place]
                columns = [_wrapped(passed), *columns] if passed else columns
            parts.append(f"{name} AS {keyword}(\n  {sql.step.format(columns=_lines(columns), source=before)}\n)")
        return "WITH " + ",\n".join(parts)

    match sql.shape:
        case "chain":
            helpers = _wrapped(each.name for step in made for each in step)
            return f"{with_clause()}\nSELECT{_lines([f'* EXCLUDE ({helpers})', *scores])}\nFROM {names[-1]}"
        case "lateral":
            inner = f"{with_clause()}\nSELECT{_lines(scores)}\nFROM {names[-1]}"
            return f"SELECT {TABLE}.*, scores.*\nFROM {source}\nCROSS JOIN LATERAL (\n{inner}\n) AS scores"
        case "correlated":
            scores = [f"(SELECT {value.text} FROM {names[-1]}) AS {name}" for name, value in outputs.items()]
            return f"{with_clause('NOT MATERIALIZED ')}\nSELECT{_lines([f'{TABLE}.*', *scores])}\nFROM {source}"
        case "joined":
            joins = (_join(sql, name, columns) for name, columns in zip(names, made, strict=True))
            return "\n".join([f"SELECT{_lines([f'{TABLE}.*', *scores])}", f"FROM {source}", *joins])
    assert_never(sql.shape)


def _join(sql: Dialect, name: str, columns: Sequence[Column]) -> str:
    paths = (
        f"{each.name} {'INT' if each.is_whole else sql.double} PATH '$[{place}]'" for place, each in enumerate(columns)
    )
    values = _lines(each.value.text for each in columns)
    return sql.step.format(name=name, columns=_lines(_definitions(columns)), values=values, paths=_wrapped(paths))


def _definitions(columns: Iterable[Column]) -> list[str]:
    return [f"{each.value.text} AS {each.name}" for each in columns]


def _lines(items: Iterable[str]) -> str:
    return ",".join(f"\n    {each}" for each in items)


def _wrapped(items: Iterable[str]) -> str:
    return fill(", ".join(items), _WIDTH, subsequent_indent="    ")
