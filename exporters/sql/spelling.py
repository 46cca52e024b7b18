"""Numbers, text and names, written so that an engine reads exactly what was meant.

Nothing here leaves `{{`, `{%`, `{#` or `${` in the file, which dbt and Spark would replace before the SQL is read.
"""

import math
import re

TEMPLATE_START = re.compile(r"\{[{%#]|\$\{")
_SPECIAL = re.compile(r"[{}\\\x00-\x1f\x7f]")
_LARGEST_SHIFT = 62


def with_exponent(value: float) -> str:
    """Without an exponent, the literal would be a decimal."""
    return repr(value) + "e0" * ("e" not in repr(value))


def from_whole_numbers(value: float) -> str:
    """SQLite's parser misreads the last bit of some literals. Whole numbers and powers of two are safe."""
    top, bottom = value.as_integer_ratio()
    if bottom == 1 and abs(top) < 2**53:
        return f"{top}.0"
    power = (top & -top).bit_length() - bottom.bit_length()
    text = f"{int(math.ldexp(value, -power))}.0"
    while power:
        shift = max(-_LARGEST_SHIFT, min(_LARGEST_SHIFT, power))
        text, power = text + f"{'*' if shift > 0 else '/'}{2 ** abs(shift)}", power - shift
    return f"({text})"


def joined_text(text: str, character: str) -> str:
    """A string in which each special character comes from the function `character`."""
    parts = []
    for part in filter(None, re.split(f"({_SPECIAL.pattern})", text)):
        parts.append(f"{character}({ord(part)})" if _SPECIAL.match(part) else "'" + part.replace("'", "''") + "'")
    while len(parts) > 1:
        parts = [f"({' || '.join(parts[start : start + 50])})" for start in range(0, len(parts), 50)]
    return parts[0] if parts else "''"


def hex_text(text: str, template: str) -> str:
    """A string for an engine whose settings decide what a backslash, a quote or a byte beyond ASCII means."""
    is_plain = text.isascii() and not _SPECIAL.search(text) and "'" not in text
    return f"'{text}'" if is_plain else template.format(f"X'{text.encode().hex()}'")


def quoted_name(name: str, quote: str = "`") -> str:
    return quote + name.replace(quote, quote * 2) + quote


def postgres_name(name: str) -> str:
    escaped = _SPECIAL.sub(lambda found: f"\\{ord(found[0]):04x}", name)
    return "U&" * (escaped != name) + quoted_name(escaped, '"')


def duckdb_column(table: str, name: str) -> str:
    """A name has no escapes, but a pattern that picks the column has."""
    if not _SPECIAL.search(name):
        return f"{table}." + quoted_name(name, '"')
    pattern = "".join(each if each.isalnum() else f"\\x{{{ord(each):x}}}" for each in name)
    return f"COLUMNS('(?i)^{pattern}$')"


def spark_column(table: str, name: str) -> str:
    """A name has no escapes, but it may be given as a string."""
    column = f"{table}.{quoted_name(name)}"
    return f"IDENTIFIER({hex_text(column, 'CAST({} AS STRING)')})" if _SPECIAL.search(name) else column


def in_comment(text: str) -> str:
    """Users' text in quotes, on one line, with nothing that a tool which splits or fills in SQL would act on."""
    shown = (each if each.isprintable() and each not in "{}\\\"';*" else f"<U+{ord(each):04X}>" for each in text)
    return f'"{"".join(shown)}"'
