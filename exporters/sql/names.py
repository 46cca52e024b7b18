"""The names of the table, its columns and the scores, and the refusal of those that a dialect cannot tell apart."""

import re
from collections.abc import Sequence

from ...model import Model, NumberInput, TextInput, UnsupportedModelError, UsageError, option, output_name
from .dialects import Dialect
from .spelling import TEMPLATE_START

_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`][^.]*'


def table_columns(model: Model) -> list[str]:
    """The columns that the model reads. A vector is one."""
    return list(dict.fromkeys((isinstance(each, NumberInput) and each.vector) or each.name for each in model.inputs))


def score_names(model: Model, prefix: str = "") -> list[str]:
    """The names of the added columns, which give way to the model's inputs in any case."""
    taken = _InAnyCase(table_columns(model))
    roles = ["cluster", "distance", *["cluster_name"] * (model.names is not None)]
    return [output_name(prefix + role, taken) for role in roles]


def table_name(sql: Dialect, table: str) -> str:
    """A dot parts a schema from a table, unless it is in quotes. Each part is then quoted, so it is only a name."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", table):
        raise UsageError(f"{option('table')} takes a name such as customers or sales.customers, not {table!r}")
    parts = [each[1:-1].replace(each[0] * 2, each[0]) if each[0] in '"`' else each for each in re.findall(_PART, table)]
    return ".".join(spelled(sql, each, f"Give another {option('table')}") for each in parts)


def spelled(sql: Dialect, name: str, remedy: str) -> str:
    return _checked(sql, name, sql.name(name), remedy)


def check_inputs(sql: Dialect, model: Model) -> None:
    remedy = f"Rename the column, and give the inputs their new names with {option('columns')}"
    seen: dict[bytes, str] = {}
    for name in table_columns(model):
        _checked(sql, name, sql.column("", name) if sql.column else sql.name(name), remedy)
        read = (name.lower() if sql.ignores_case else name).encode()[: sql.longest_name]
        if (other := seen.setdefault(read, name)) != name:
            raise UnsupportedModelError(f"{sql.title} takes {other!r} and {name!r} for the same column. {remedy}")
    if not sql.holds_nul:
        categories = [text for each in model.inputs if isinstance(each, TextInput) for text in each.vocabulary]
        for text in (*categories, *map(str, model.ids), *(model.names or ())):
            if "\x00" in text:
                raise UnsupportedModelError(f"{sql.title} cannot hold the NUL character in {text!r}")


def _checked(sql: Dialect, name: str, written: str, remedy: str) -> str:
    if re.search(sql.impossible_name, name, re.DOTALL):
        raise UnsupportedModelError(f"nothing in {sql.title} can have the name {name!r}. {remedy}")
    if found := TEMPLATE_START.search(written):
        raise UnsupportedModelError(
            f"{sql.title} cannot escape the {found[0]} in the name {name!r}, which dbt or Spark would act on. {remedy}"
        )
    return written


class _InAnyCase:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = {name.lower() for name in names}

    def __contains__(self, name: object) -> bool:
        return str(name).lower() in self._names
