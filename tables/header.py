"""Finding the header among a table's first rows, and naming its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from ..model import DataError, option, warn
from .names import name_key

Row = Sequence[str]

SAMPLE_ROWS = 100
_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def best_match(rows: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The most expected names in one row, and the first row that has so many."""
    keys, best = set(map(name_key, expected)), (0, 0)
    for index, row in enumerate(rows):
        if best[0] == len(keys):
            break
        if (count := len(keys.intersection(map(name_key, row)))) > best[0]:
            best = count, index
    return best


def find_header(rows: Sequence[Row], expected: Collection[str]) -> int:
    """The row with the expected names. Failing that, the first that is about as full as the data, if it is words."""
    count, index = best_match(rows, expected)
    if 2 * count > len(expected):
        return index
    counts = [filled(row) for row in rows]
    usual = sorted(counts)[len(counts) * 3 // 4]
    for index, (row, count) in enumerate(zip(rows, counts, strict=True)):
        if any(_NUMBER.fullmatch(cell) for cell in row) and count >= usual:
            # Data, or numbers as names. Numbers as names may have a one-cell title above them.
            return index if max(counts[:index], default=0) == 1 < count - 1 and _counts_on(row) else 0
        unnamed_index = count == usual - 1 and not row[0].strip()
        mostly_named = 3 * count > 2 * usual and count > 2
        if count >= usual or unnamed_index or mostly_named:
            return index
    return 0


def check_header(rows: Sequence[Row], index: int, expected: Collection[str], place: str) -> None:
    """Refuse a row of data in the header's place, and tell of any rows above it."""
    header = rows[index]
    numbers = sum(1 for cell in header if _NUMBER.fullmatch(cell))
    if 2 * numbers >= filled(header) and not _counts_on(header) and not best_match([header], expected)[0]:
        raise DataError(f"{place} holds numbers where column names belong. Add a header row above it")
    if any("\0" in cell for cell in header):
        raise DataError(
            f"{place} is not a row of names. If the file is UTF-16 text, pass {option('encoding', 'utf-16-le')}"
        )
    if index:
        title = next(cell.strip() for cell in rows[0] if cell.strip())
        skipped = "the row" if index == 1 else f"{index} rows"
        warn(f"{place} is the header: skipped {skipped} above it ({title[:40]!r})")


def _counts_on(row: Row) -> bool:
    """Whether the numbers in a row could be names: positions, years, or many rising values such as wavelengths."""
    numbers = [float(cell.replace(",", ".")) for cell in row if _NUMBER.fullmatch(cell)]
    steps = [after - before for before, after in pairwise(numbers)]
    if len(steps) >= 5 and min(steps) > 0:
        return True
    whole = all(number.is_integer() for number in numbers)
    return whole and ((len(set(steps)) <= 1 and 0 not in steps) or all(1900 <= number <= 2100 for number in numbers))


def column_names(header: Row, expected: Collection[str], table: str) -> list[str]:
    """Distinct names. A repeated name is an error unless the caller is known not to need it."""
    keys = set(map(name_key, expected))
    for name, count in Counter(header).items():
        if name and count > 1 and (not keys or name_key(name) in keys):
            raise DataError(f"{table} has {count} columns named {name!r}. Rename or drop all but one")
    names: dict[str, None] = {}
    taken = set(header)
    for position, name in enumerate(header, 1):
        if not name or name in names:
            name = f"{name or 'column'}_{position}"
            while name in taken or name_key(name) in keys:
                name += "_"
            taken.add(name)
        names[name] = None
    return list(names)
