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
_DIGITS = re.compile(r"(^[-+\u2212])?((\d{1,3}([.,'’\s]\d{3}(?!\d))+|\d+)([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GAP, _WORD, _TRUTH, _QUANTITY = "", "word", "truth", "0"


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def has_number(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row))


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
        if has_number(row) and count >= usual:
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
        if _is_data(columns):
            raise DataError(
                f"{place} looks like data, not column names. Pass {option('header', 'none')} if the table has no "
                f"header, or give the line of the names, as in {option('header', lines[index])}"
            )
        if len(_numbers(header)) == len(header) and _are_positions(_numbers(header)) and _blend_in(columns):
            warn(
                f"{place} is taken for the header, since it counts the columns. Pass {option('header', 'none')} if "
                f"it is data, or {option('header', lines[index])} to confirm it"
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
        kinds = list(map(_kind, self.cells))
        self.words = [row for row, kind in enumerate(kinds) if kind not in (_GAP, _QUANTITY)]
        self.name_kind = _kind(self.name)
        self.kind = Counter([kind for kind in kinds if kind != _GAP] or [_GAP]).most_common(1)[0][0]
        self.is_numeric = kinds.count(_QUANTITY) > len(self.words)

    def has_few_values(self) -> bool:
        return 4 * len(set(self.cells)) <= len(self.cells)

    def could_hold_its_name(self) -> bool:
        (number,), numbers = _numbers([self.name]), self.numbers
        if not numbers:
            return self.is_numeric or not self.words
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


def _is_data(columns: Sequence[_Column]) -> bool:
    """Whether the cells that are of one kind with their columns outweigh those that stand out as names."""
    numbered = [each for each in columns if _NUMBER.fullmatch(each.name)]
    others = [each for each in columns if each.name_kind != _GAP and not _NUMBER.fullmatch(each.name)]
    names = [each for each in others if each.kind not in (each.name_kind, _WORD, _GAP)]
    words = [each for each in others if each.name_kind == each.kind == _WORD]
    values = sum(each.name_kind == each.kind != _WORD for each in others)
    if numbered and not _numbers_are_names(columns, numbered, beside_names=bool(names)):
        values += len(numbered)
    repeating = [each for each in words if each.name in each.cells]
    # In a table of baskets, each cell is its column's name or a gap.
    are_ticks = {cell for each in repeating for cell in each.cells if cell != each.name} == {""}
    repeats = 0 if are_ticks else len(repeating)
    if values:
        return values + repeats >= len(names)
    if any(each.name in each.cells for each in names):  # The header comes again, as when files were joined.
        return False
    return repeats > len(names) + sum(each.has_few_values() and each.name not in each.cells for each in words)


def _numbers_are_names(columns: Sequence[_Column], numbered: Sequence[_Column], beside_names: bool) -> bool:
    """Positions and runs of years are names. Weaker patterns must also differ from the values below them."""
    row = [each.name for each in columns]
    numbers, start = _numbers(row), columns.index(numbered[0])
    side_by_side = numbered == columns[start : start + len(numbers)]
    counts_up = len(numbers) >= 3 and side_by_side and all(after == before + 1 for before, after in pairwise(numbers))
    if _are_positions(numbers):
        under_index = not row[0] and len(columns[0].numbers) > 1 and _are_positions(columns[0].numbers)
        if counts_up or under_index:
            return True
        if len(numbers) == 1 and (numbers != [0] or filled(row) > 1):
            return False
    elif _are_years(numbers):
        below = [number for each in numbered for number in each.numbers]
        share = sum(_are_years([number]) for number in below) / max(len(below), 1)
        if share > 0.5:
            return False
        if counts_up or (share < 0.1 and len(set(numbers)) == len(numbers) > 1):
            return True
    return _could_be_names(row) and (beside_names or not _blend_in(numbered))


def _blend_in(numbered: Sequence[_Column]) -> bool:
    return 2 * sum(each.could_hold_its_name() for each in numbered) > len(numbered)


def _kind(cell: str) -> str:
    """A gap, a truth, a word, or the start of a value with its numbers as zeros: `0`, `$0`, `0-0` or `0 d`."""
    if (lower := cell.lower()) in MISSING_NUMBERS:
        return _GAP
    if _NUMBER.fullmatch(cell):
        return _QUANTITY
    if cell[0].isalpha():
        return _TRUTH if lower in ("true", "false") else _WORD
    shape = _DIGITS.sub("0", cell)
    return shape[:3] if "0" in shape[:3] and sum(map(str.isalpha, shape)) <= len("days") else _WORD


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
