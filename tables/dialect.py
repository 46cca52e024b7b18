"""The layout of a delimited file: its delimiter, its header and its width."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from ..model import DataError
from .header import SAMPLE_ROWS, best_match, check_header, filled, find_header
from .options import TableOptions

# A comma comes last, because it also occurs within numbers and names, and so loses a tie.
_DELIMITERS = "\t;|,"
_SAMPLE_CELLS = 20_000
_PEEK_CHARACTERS = 2**15
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]
    """One name, perhaps empty, for each field of a row."""
    declared: int
    """How many fields the header line has. Rows may all end with further, empty ones."""
    lines: int
    """Lines up to the end of the header."""


def find_dialect(text: str, name: str, options: TableOptions, expected: Collection[str], usual: str) -> Dialect:
    """`text` is the start of the file, and `usual` is the delimiter that its extension suggests."""
    told = re.match(r'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', text, re.IGNORECASE)
    text = text[told.end() :] if told else text
    delimiter = options.delimiter or (told[1] if told else _find_delimiter(text, options, expected, usual))
    rows, spans = _sample(text, delimiter)
    if not rows:
        raise DataError(f"{name} is empty: it has no header row")
    index = find_header(rows, expected)
    first, last = (line + bool(told) for line in spans[index])
    check_header(rows, index, expected, f"{name}, line {first}")
    header, body = rows[index], rows[index + 1 :]
    if header[-1].endswith(("\n", "\r")) and not body and text.count('"') % 2:
        raise DataError(f"{name}, line {first}: a quote opens and is never closed")
    width = _width(header, body)
    return Dialect(delimiter, [*header, *[""] * width][:width], min(len(header), width), last)


def _width(header: list[str], body: list[list[str]]) -> int:
    """The header's width, or that of the rows if the two differ only by empty columns at the end."""
    widths = Counter(map(len, body))
    if not body or len(header) in widths:
        return len(header)
    width = widths.most_common(1)[0][0]
    surplus = [filled(row[len(header) :]) > 0 for row in body]
    return len(header) if filled(header[width:]) or 2 * sum(surplus) > len(body) else width


def _find_delimiter(text: str, options: TableOptions, expected: Collection[str], usual: str) -> str:
    def evidence(delimiter: str) -> tuple[int, int]:
        rows, _ = _sample(text, delimiter)
        if not rows or len(header := rows[find_header(rows, expected)]) == 1:
            return best_match(rows, expected)[0], 0
        return best_match(rows, expected)[0], sum(len(row) >= len(header) for row in rows)

    scores = {delimiter: evidence(delimiter) for delimiter in _DELIMITERS if delimiter in text or delimiter == usual}
    best = max(scores, key=scores.__getitem__)
    if scores[best][1]:
        return best
    # One column, so no delimiter that the values hold.
    return ";" if usual == "," == options.decimal else usual


def _sample(text: str, delimiter: str) -> tuple[list[list[str]], list[tuple[int, int]]]:
    """The first rows that are not blank, and the first and last line of each."""
    padded_quotes = delimiter != " " and re.search(
        f'(^|{re.escape(delimiter)}) +"', text[:_PEEK_CHARACTERS], re.MULTILINE
    )
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=bool(padded_quotes))
    rows, spans, line = [], [], 0
    with suppress(csv.Error):  # A field past the module's size limit only ends the sample.
        for row in reader:
            if filled(row):
                rows.append(row)
                spans.append((line + 1, reader.line_num))
            line = reader.line_num
            if len(rows) == SAMPLE_ROWS or (len(rows) > 10 and len(rows) * len(row) > _SAMPLE_CELLS):
                break
    return rows, spans
