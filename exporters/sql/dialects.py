"""All that the engines differ in. In a template, {0} stands for the value or column at hand."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

from . import spelling

Shape = Literal["chain", "lateral", "correlated", "joined"]
"""How the steps of a query reach the table's row. `statement.py` shows each."""

_LARGEST = repr(sys.float_info.max)
_ABOVE_ZERO = "2.5e-324"  # As a double it is the least above 0, and a smaller decimal rounds to 0.
_NUMBER_PATTERN = "^[-+]?[0-9]+([.][0-9]*)?([eE][-+]?[0-9][0-9]?)?$"


@dataclass(frozen=True)
class Arrays:
    """For vector columns, and for centers that are too many to write out one by one. Positions count from 1."""

    whole: str
    has_length: str
    element: str
    of_numbers: str
    number: Callable[[float], str]
    """An element of `of_numbers`."""
    for_each_center: str
    """An array of {total} for each `c` of the arrays {centers}, with its position `n`."""
    position: str
    """`n`, counted from 1."""
    smallest: str
    position_of: str
    most_written_out: int
    """Clusters times features."""


@dataclass(frozen=True)
class Limits:
    """The largest query that the engine takes, and plans and compiles in seconds with its default settings."""

    operations: int
    center_values: int
    columns: int
    """In one step."""
    steps: int


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    shape: Shape
    step: str
    """A step of the query, fenced so that the optimizer does not paste its columns into each place that reads them."""
    fence: str = "{0}"
    """For an engine whose steps have none. A filter on the cluster would have the whole query pasted into it."""
    double: str
    number: Callable[[float], str] = spelling.with_exponent
    text: Callable[[str], str]
    name: Callable[[str], str] = spelling.quoted_name
    column: Callable[[str, str], str] | None = None
    """From a table and a name, if the engine has a way to reach a column that `name` cannot spell."""
    ignores_case: bool = True
    """In the names of columns."""
    longest_name: int | None = None
    impossible_name: str = "\x00"
    """A pattern for what no table or column can be called."""
    is_finite: str
    """For a result. Where an overflow aborts, guards have already made it NULL."""
    is_gap: str
    read_number: str
    """The rest of a CASE, which gives the double for a column that is no gap, and NULL for what is no number."""
    reads_infinity: bool = False
    """Whether `read_number` lets it through, to be caught with the overflows."""
    as_text: str
    exact: str
    """Text in a form that no collation acts on."""
    exact_literal: str = "{0}"
    without_zeros: str = "TRIM(TRAILING '0' FROM {0})"
    least: str = "LEAST"
    greatest: str = "GREATEST"
    arrays: Arrays | None = None
    holds_nul: bool = True
    overflow_aborts: bool = False
    underflow_aborts: bool = False
    note: str = ""
    limits: Limits


DIALECTS: Mapping[str, Dialect] = {
    "duckdb": Dialect(
        title="DuckDB",
        shape="chain",
        step="SELECT{columns},\n    *\n  FROM {source}",
        fence="unnest([{0}])",
        double="DOUBLE",
        text=partial(spelling.joined_text, character="chr"),
        name=partial(spelling.quoted_name, quote='"'),
        column=spelling.duckdb_column,
        is_finite="isfinite({0})",
        is_gap="{0} IS NULL OR isnan(TRY_CAST({0} AS DOUBLE))",
        read_number="ELSE TRY_CAST({0} AS DOUBLE)",
        reads_infinity=True,
        as_text="CAST({0} AS VARCHAR)",
        exact="encode({0})",
        exact_literal="encode({0})",
        arrays=Arrays(
            whole="{0}",
            has_length="len({0}) = {1}",
            element="{0}[{1}]",
            of_numbers="[{0}]",
            number=spelling.with_exponent,
            for_each_center="list_transform([{centers}], lambda c, n: {total})",
            position="n",
            smallest="list_min({0})",
            position_of="list_position({0}, {1})",
            most_written_out=5_000,
        ),
        limits=Limits(operations=30_000, center_values=100_000, columns=4_000, steps=200),
    ),
    "postgres": Dialect(
        title="PostgreSQL",
        shape="lateral",
        step="SELECT{columns}\n  {source}OFFSET 0",
        double="float8",
        number=lambda value: f"{value!r}::float8",
        text=partial(spelling.joined_text, character="chr"),
        name=spelling.postgres_name,
        ignores_case=False,
        longest_name=63,
        is_finite="{0} IS NOT NULL",
        is_gap="{0} IS NULL OR {0} = 'NaN'::numeric",
        # A numeric that is too large or too small for a double would abort the cast.
        read_number=f"WHEN {{0}} > -{_ABOVE_ZERO} AND {{0}} < {_ABOVE_ZERO} THEN 0 "
        f"WHEN {{0}} BETWEEN -{_LARGEST} AND {_LARGEST} THEN {{0}}::float8",
        as_text='CAST({0} AS text) COLLATE "C"',
        exact="{0}",
        arrays=Arrays(
            whole="{0}[:]",  # A slice counts from 1, wherever the array starts.
            has_length="array_dims({0}) = '[1:{1}]'",
            element="{0}[{1}]",
            of_numbers="ARRAY[{0}]::float8[]",
            number=repr,
            for_each_center="ARRAY(SELECT {total} FROM (VALUES {rows}) AS centers (n, c) ORDER BY n)",
            position="n",
            smallest="(SELECT min(total) FROM unnest({0}) AS total)",
            position_of="array_position({0}, {1})",
            most_written_out=300,
        ),
        overflow_aborts=True,
        underflow_aborts=True,
        holds_nul=False,
        note="No setting is needed. SET jit = off saves the time that PostgreSQL takes to compile the query.",
        # On a large table the JIT compiles the query, at about 4 ms an operation, and nothing can cancel that.
        limits=Limits(operations=3_000, center_values=100_000, columns=1_600, steps=200),
    ),
    "sqlite": Dialect(
        title="SQLite",
        shape="correlated",
        step="SELECT{columns}\n  {source}LIMIT -1 OFFSET 0",
        double="REAL",
        number=spelling.from_whole_numbers,
        text=partial(spelling.joined_text, character="char"),
        is_finite="abs({0}) < 9e999",
        is_gap="{0} IS NULL OR {0} IS '' COLLATE BINARY",
        # Any text casts to some number, but only text that is a number then equals it.
        read_number="WHEN CAST({0} AS NUMERIC) = {0} AND abs(CAST({0} AS REAL)) < 9e999 THEN CAST({0} AS REAL)",
        as_text="CAST({0} AS TEXT)",
        exact="{0} COLLATE BINARY",
        without_zeros="rtrim({0}, '0')",
        least="min",
        greatest="max",
        note="It needs SQLite 3.35 or newer, built with the math functions, as it is by default.",
        limits=Limits(operations=50_000, center_values=6_000, columns=1_000, steps=100),
    ),
    "spark": Dialect(
        title="Spark SQL",
        shape="joined",
        step="LATERAL VIEW inline(array(struct({columns}\n))) {name}",
        double="DOUBLE",
        number=lambda value: f"{value!r}D",
        text=partial(spelling.hex_text, template="CAST({} AS STRING)"),
        column=spelling.spark_column,
        is_finite=f"abs({{0}}) <= {_LARGEST}D",
        is_gap="{0} IS NULL OR isnan(try_cast({0} AS DOUBLE))",
        read_number="ELSE try_cast({0} AS DOUBLE)",
        reads_infinity=True,
        as_text="CAST({0} AS STRING)",
        exact="CAST({0} AS BINARY)",
        exact_literal="CAST({0} AS BINARY)",
        arrays=Arrays(
            whole="{0}",
            has_length="size({0}) = {1}",
            element="try_element_at({0}, {1})",
            of_numbers="array({0})",
            number=lambda value: f"{value!r}D",
            for_each_center="transform(array({centers}), (c, n) -> {total})",
            position="n + 1",
            smallest="array_min({0})",
            position_of="array_position({0}, {1})",
            most_written_out=500,
        ),
        # Its analyzer gives up after 100 rounds, and takes a little over two for each step.
        limits=Limits(operations=10_000, center_values=20_000, columns=1_000, steps=38),
    ),
    "mariadb": Dialect(
        title="MariaDB",
        shape="joined",
        # The one kind of join that may read the row so far. A double keeps every bit on its way through JSON.
        step="CROSS JOIN JSON_TABLE(JSON_ARRAY({values}\n), '$' COLUMNS ({paths})) AS {name}",
        double="DOUBLE",
        text=partial(spelling.hex_text, template="CONVERT({} USING utf8mb4)"),
        impossible_name=r"[\x00\U00010000-\U0010ffff]| $|.{65}",
        is_finite="{0} IS NOT NULL",
        is_gap="{0} IS NULL",
        # Any text casts to some number. A column of numbers has the binary character set.
        read_number=f"WHEN CHARSET({{0}}) = 'binary' OR {{0}} REGEXP '{_NUMBER_PATTERN}' THEN CAST({{0}} AS DOUBLE)",
        as_text="CONVERT({0} USING utf8mb4)",
        exact="CAST({0} AS BINARY)",
        overflow_aborts=True,
        note="It needs MariaDB 10.11 or newer.",
        limits=Limits(operations=50_000, center_values=12_000, columns=1_100, steps=60),
    ),
}
