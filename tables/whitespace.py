"""Text with runs of spaces and tabs between its fields, as R and many instruments write it."""

from collections.abc import Iterable, Iterator

import polars as pl

from .records import unclosed_quote
from .streams import check_utf8

_QUOTED = r'"(?:[^"\\]|\\.|"")*"'


def with_tabs(blocks: Iterable[tuple[bytes, float]], name: str, first_row: int) -> Iterator[tuple[bytes, float]]:
    """The same lines, with one tab between fields. From line `first_row` on, a quote must close on its own line."""
    line, field = 1, pl.element()
    for block, progress in blocks:
        check_utf8(block, name, line)
        text = block.decode().replace("\r\n", "\n").replace("\r", "\n")
        fields = pl.Series(text.split("\n")).str.extract_all(rf"{_QUOTED}[^ \t]*|[^ \t]+")
        if '"' in text:
            opens = field.str.starts_with('"')
            for row in fields.list.eval(opens & ~field.str.contains(f"^{_QUOTED}")).list.any().arg_true():
                if line + row >= first_row:
                    raise unclosed_quote(name, line + row)
            # R writes a quote within quotes as \".
            fields = fields.list.eval(pl.when(opens).then(field.str.replace_all(r'\\"', '""')).otherwise(field))
        yield fields.list.join("\t").str.join("\n").item().encode(), progress
        line += len(fields) - 1
