"""The layout of a delimited file: its delimiter, its header and its width."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ..model import DataError, option
from .header import SAMPLE_ROWS, best_match, check_header, filled, find_header, has_number, no_header_at, numbered_names
from .options import WHITESPACE, TableOptions

# A comma comes last, because it also occurs within numbers and names, and so loses a tie.
_DELIMITERS = "\t;|,"
_SAMPLE_CELLS = 20_000
_PEEK_CHARACTERS = 2**15
_SPACED_NUMBERS = re.compile(r"\s*([-+]?[0-9.]+\s+){2,}[-+]?[0-9.]+\s*")
_NAMED_DELIMITED = re.compile(r"\.[ct]sv(\.\w+)?$", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]
    """One name, perhaps empty, for each field of a row."""
    declared: int
    """How many fields the header line has. Rows may all end with further, empty ones."""
    lines: int
    """Lines above the first row."""


def find_dialect(text: str, name: str, options: TableOptions, expected: Collection[str], usual: str) -> Dialect:
    """`text` is the start of the file, and `usual` is the delimiter that its extension suggests.

    Fields that whitespace separated must already have tabs between them.
    """
    told = re.match(r'"?sep=([ -~\t])"?[,;\t]*(\r\n?|\n)', text, re.IGNORECASE)
    above = options.header - 1 if isinstance(options.header, int) else int(bool(told))
    text = text[sum(len(line[0]) for line in islice(_LINE.finditer(text), above)) :]
    given = "\t" if options.delimiter == WHITESPACE else options.delimiter or (told and told[1])
    delimiter = given or _find_delimiter(text, options, expected, usual)
    rows, spans = _sample(text, delimiter, above)
    if isinstance(options.header, int) and (not rows or spans[0][0] != options.header):
        raise no_header_at(f"{name}, line {options.header}")
    if not rows:
        raise DataError(f"{name} is empty: it has no header row")
    index = 0 if options.header else find_header(rows, expected)
    if not given and not best_match([rows[index]], expected)[0] and _is_spaced(rows, index, name):
        raise DataError(
            f"{name} seems to have spaces between its columns. Pass {option('delimiter', WHITESPACE)}, "
            f"or {option('delimiter', delimiter.replace(chr(9), 'tab'))} if the spaces are part of the values"
        )
    if options.header == "none":
        width = Counter(map(len, rows)).most_common(1)[0][0]
        return Dialect(delimiter, numbered_names(width), width, above)
    if options.header is None:
        check_header(rows, [first for first, _ in spans], index, expected, f"{name}, line")
    header, body, (first, last) = rows[index], rows[index + 1 :], spans[index]
    if header[-1].endswith(("\n", "\r")) and not body and text.count('"') % 2:
        raise DataError(f"{name}, line {first}: a quote opens and is never closed")
    if options.delimiter == WHITESPACE and {len(row) for row in body} == {len(header) + 1}:
        header = ["", *header]  # R gives its column of row names no name.
    width = _width(header, body)
    return Dialect(delimiter, [*header, *[""] * width][:width], min(len(header), width), last)


def _is_spaced(rows: list[list[str]], index: int, name: str) -> bool:
    """Whether the header is one cell of several words, as most rows are, or has a cell of several numbers."""
    if len(rows[index]) > 1:
        return any(_SPACED_NUMBERS.fullmatch(cell) for cell in rows[index])
    # A list in brackets is one value, whatever spaces it has.
    words = [[text] if (text := " ".join(row))[:1] + text[-1:] == "[]" else text.split() for row in rows]
    if len(words[find_header(words, ())]) < 2 or 2 * sum(len(row) > 1 for row in words[1:]) < len(words):
        return False
    # A file that calls itself CSV may be one column of phrases. Numbers, or an even grid of words, say otherwise.
    widths = {len(row) for row in words[1:]}
    is_grid = len(widths) == 1 and min(widths) > 2
    return not _NAMED_DELIMITED.search(name) or is_grid or 2 * sum(map(has_number, words[1:])) >= len(words)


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
        if not rows or len(header := rows[0 if options.header else find_header(rows, expected)]) == 1:
            return best_match(rows, expected)[0], 0
        return best_match(rows, expected)[0], sum(len(row) >= len(header) for row in rows)

    scores = {delimiter: evidence(delimiter) for delimiter in _DELIMITERS if delimiter in text or delimiter == usual}
    best = max(scores, key=scores.__getitem__)
    if scores[best][1]:
        return best
    # One column, so no delimiter that the values hold.
    return ";" if usual == "," == options.decimal else usual


def _sample(text: str, delimiter: str, above: int = 0) -> tuple[list[list[str]], list[tuple[int, int]]]:
    """The first rows that are not blank, and the first and last line of each, given the lines `above` the text."""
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
                spans.append((above + line + 1, above + reader.line_num))
            line = reader.line_num
            if len(rows) == SAMPLE_ROWS or (len(rows) > 10 and len(rows) * len(row) > _SAMPLE_CELLS):
                break
    return rows, spans
