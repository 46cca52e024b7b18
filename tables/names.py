"""Finds a table's column by a name that may be spelled a little differently."""

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from ..model import LISTED_NAMES, DataError, option, quoted


def tidy(text: str) -> str:
    """`text` with accents composed, no spaces around it, and single plain spaces within it."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    """What is left of a column's name without its letter case, stray spaces and way of writing accents."""
    return tidy(name.lstrip("\ufeff").casefold())


def match_columns(wanted: Sequence[str], available: Sequence[str], chosen: bool = True) -> list[str]:
    """The name in `available` for each name in `wanted`: the same one, or else the one with the same `name_key`.

    Unless the user has `chosen` the names for this table, the same name and a variant of it are two matches.
    """
    exact: dict[str, list[str]] = {}
    loose: dict[str, list[str]] = {}
    claimed = set(wanted)
    for name in available:
        if name in claimed:
            exact.setdefault(name, []).append(name)
        else:
            loose.setdefault(name_key(name), []).append(name)

    matches = {name: exact.get(name, []) + loose.get(name_key(name), []) for name in wanted}
    if chosen:
        matches |= exact
    if absent := [name for name, found in matches.items() if not found]:
        used = {found[0] for found in matches.values() if found}
        raise DataError(_absence(absent, [name for name in available if name not in used], available))
    users: dict[str, str] = {}
    for name, found in matches.items():
        if len(found) > 1:
            raise DataError(
                f"{len(found)} columns match {name!r}: {quoted(found)}. Keep one, or choose with {option('columns')}"
            )
        if users.setdefault(found[0], name) != name:
            raise DataError(f"column {found[0]!r} matches both {users[found[0]]!r} and {name!r}. Give each its own")
    return [matches[name][0] for name in wanted]


def _absence(absent: list[str], unused: list[str], available: Sequence[str]) -> str:
    problem = f"there is no column {quoted(absent)}" if len(absent) == 1 else f"there are no columns {quoted(absent)}"
    candidates = {name_key(name)[:100]: name for name in unused}
    for name in absent[:LISTED_NAMES]:
        if near := get_close_matches(name_key(name)[:100], candidates, n=1):
            return f"{problem}. Is {candidates[near[0]]!r} meant to be {name!r}?"
    return f"{problem}. The table has {quoted(available) or 'no columns'}"
