"""Finding the header among a table's first rows, and naming its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from ..model import DataError, option, warn
from .names import name_key
from .values import MISSING_NUMBERS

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
            # Data, or numbers as names. Numbers as names may have titles, or keys with values, above them.
            above = max(counts[:index], default=0)
            much_wider = above < count - 1 or (above < count and _are_years(_numbers(row)))
            return index if above <= 2 and much_wider and _could_be_names(row) else 0
        unnamed_index = count == usual - 1 and not row[0].strip()
        mostly_named = 3 * count > 2 * usual and count > 2
        if count >= usual or unnamed_index or mostly_named:
            return index
    return 0


def check_header(rows: Sequence[Row], lines: Sequence[int], index: int, expected: Collection[str], unit: str) -> None:
    """Refuse a header that is in doubt, and tell of any rows above it. `unit` is such as "file.csv, line"."""
    header, body, place = rows[index], rows[index + 1 :], f"{unit} {lines[index]}"
    if not best_match([header], expected)[0]:
        columns = [_Column(name, body, position) for position, name in enumerate(header)]
        if (later := _later_header(columns, lines[index:])) is not None:
            raise DataError(
                f"{place} may not be the header, since the numbers start further down. Pass "
                f"{option('header', later)} if the column names are there, or else {option('header', lines[index])}"
            )
        if _is_data(header, columns):
            raise DataError(
                f"{place} looks like data, not column names. Pass {option('header', 'none')} if the table has no "
                f"header, or give the line of the names, as in {option('header', lines[index])}"
            )
    if index:
        title = next(cell.strip() for cell in rows[0] if cell.strip())
        skipped = "the row" if index == 1 else f"{index} rows"
        warn(f"{place} is the header: skipped {skipped} above it ({title[:40]!r})")


class _Column:
    """A cell of the supposed header, and those below it."""

    def __init__(self, name: str, body: Sequence[Row], position: int) -> None:
        self.name = name.strip()
        self.cells = [row[position].strip() if position < len(row) else "" for row in body]
        self.numbers = _numbers(self.cells)
        self.words = [row for row, cell in enumerate(self.cells) if _is_word(cell)]
        self.is_numeric = len(self.numbers) > len(self.words)

    def could_hold_its_name(self) -> bool:
        (number,), numbers = _numbers([self.name]), self.numbers
        if not numbers:
            return not self.words
        low, high = min(numbers), max(numbers)
        spelled_alike = not self.name.isdigit() or 2 * sum(each.is_integer() for each in numbers) >= len(numbers)
        reach = high - low if len(numbers) >= 10 else max(high - low, abs(high))
        return spelled_alike and low - reach <= number <= high + reach


def _later_header(columns: Sequence[_Column], lines: Sequence[int]) -> int | None:
    """The line of a row of words on top of every column of numbers, as when details above are as wide as the table."""
    ends = {each.words[-1] if each.words else None for each in columns if each.is_numeric}
    if len(ends) != 1 or (row := ends.pop()) is None or _numbers([each.cells[row] for each in columns]):
        return None
    stands_apart = lines[row + 1] > lines[row] + 1
    only_words_above = row > 0 and all(len(each.words) > row for each in columns if each.is_numeric)
    return lines[row + 1] if (stands_apart and len(columns) > 1) or only_words_above else None


def _is_data(header: Row, columns: Sequence[_Column]) -> bool:
    numbered = [each for each in columns if _NUMBER.fullmatch(each.name)]
    worded = [each for each in columns if _is_word(each.name)]
    if any(each.is_numeric for each in worded):
        return 2 * len(numbered) > filled(header) and not _could_be_names(header)
    if numbered:
        many_positions = len(numbered) >= 5 and _are_positions(_numbers(header))
        alike = 2 * sum(each.could_hold_its_name() for each in numbered) > len(numbered)
        if not _could_be_names(header) or (alike and not many_positions):
            return True
    return 2 * sum(each.name in each.cells for each in worded) > len(worded)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_NUMBERS and not _NUMBER.fullmatch(cell)


def _numbers(cells: Row) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]


def _are_positions(numbers: list[float]) -> bool:
    return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


def _are_years(numbers: list[float]) -> bool:
    return all(number.is_integer() and 1900 <= number <= 2100 for number in numbers)


def _could_be_names(row: Row) -> bool:
    """Whether the numbers in a row are positions, years, even steps, or many rising values such as wavelengths."""
    numbers = _numbers(row)
    steps = [after - before for before, after in pairwise(numbers)]
    even = len(steps) >= 2 and len(set(steps)) == 1 and 0 not in steps and all(map(float.is_integer, numbers))
    return _are_positions(numbers) or _are_years(numbers) or even or (len(steps) >= 5 and min(steps) > 0)


def numbered_names(width: int) -> list[str]:
    """For a table with no header."""
    return [f"column_{position}" for position in range(1, width + 1)]


def no_header_at(place: str) -> DataError:
    return DataError(f"{place} holds no column names. {option('header')} counts from 1, and blank lines count too")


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
