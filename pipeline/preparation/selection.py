"""Tells from a column's name and profile whether it holds numbers or categories, and whether to cluster it."""

import re
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...tables import MISSING_NUMBERS, Notation, parse_numbers
from .categories import CategoryCounts
from .profiles import ColumnProfile, Numbers, Words

CONSTANT = "constant"
DATES = "dates or times"

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_ID_PARTS = frozenset({"id", "ids", "uid", "uuid", "guid", "identifier", "zip", "zipcode", "postcode"})
_ID_NAME = re.compile(r"index|idx|row ?(names?|num|number)?|unnamed|index level|(postal|post) code")
_THINGS = (
    "account|acct|booking|card|case|claim|client|contract|cust|customer|device|emp|employee|event|invoice|item|loan|"
    "member|order|patient|person|policy|product|receipt|record|row|serial|session|stock|store|student|ticket|"
    "transaction|user|visitor"
)
_THING_ID_NAME = re.compile(rf"(.* )?({_THINGS}) ?(id|no|nr|num|number|key|ref)")
_WORD_IN_ID = r".*(?:paid|bid|oid|acid|lipid|valid|grid|luid|quid|solid|humid|rapid|hybrid|covid)|.?aid|[klm]id"
_POSSIBLE_ID_NAME = re.compile(
    rf"(?:.* )?(?:no|nr|num|number|key|code|serial|ref|account|phone|tag|invoice|ticket|(?!(?:{_WORD_IN_ID})$)\w+id)"
)
_TIMESTAMP_PARTS = frozenset({"time", "timestamp", "ts", "epoch", "at", "seconds", "ms", "us", "ns"})
_WITH_UNIT = re.compile(
    r"[-+]?[$€£¥] ?[-+]?[0-9][0-9.,]*|[-+]?[0-9][0-9.,]*(?: ?[%$€£¥]| [a-zA-Z°]{1,3}|[mck]?[mgl]|lbs?|ms|°[CF]?)"
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m|z|utc|gmt|[+-]\d\d:?(?:\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|(?:19|20)\d\d-(?:0\d|1[012])|\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"(?:[a-z]{{3,9}}, )?(?:{_DAY})(?:[t ]{_TIME})?|{_TIME}", re.IGNORECASE)

_UNNAMED_FIRST = "column_1"  # Where pandas and R write their row numbers.
_USUAL_CATEGORIES = 50
_FREE_TEXT_SPACES = 3
_FEW_LEVELS = 10
"""Up to this many different numbers may be the labels of groups, like sizes or `64 GB`. More are measurements."""
_NEARLY_ALL = 0.8
_FEW_STRAYS = 20


def holds_numbers(column: ColumnProfile, missing: frozenset[str]) -> bool:
    """Whether any words in the column are strays among numbers, which are errors, rather than categories."""
    numbers, words = column.numbers, column.words
    if "category" in column.declared:
        return False
    if "number" in column.declared:
        return True
    if words.rows is None:
        examples = list(words.examples)
        meant_as_numbers = _have_other_marks(examples).any() or all(map(_has_unit, examples))
        return numbers.count >= 9 * words.count or bool(meant_as_numbers)

    strays = _strays(words.rows, missing)
    if not (spellings := list(strays)):
        return True
    if numbers.spelled_days:  # A few terms such as `30 days` and `on receipt` are categories.
        return False
    # 1,5 is a number whose decimal mark is in doubt. The error for it names --decimal.
    doubtful = [spelling for spelling, marked in zip(spellings, _have_other_marks(spellings), strict=True) if marked]
    count = numbers.count + sum(strays.pop(spelling) for spelling in doubtful)
    with_unit = list(filter(_has_unit, strays))
    if count or len(with_unit) > min(_FEW_LEVELS, words.count / 2):
        count += sum(map(strays.pop, with_unit))
    if count >= strays.total():
        # Many different words among whole numbers are codes, such as tickets 113803 and PC 17599.
        return count >= 9 * strays.total() or len(strays) <= _FEW_STRAYS or not numbers.whole
    return count > 0 and len(strays) <= (1 if numbers.whole else 3)


def holds_measurements(words: Words, all_values: Words) -> bool:
    """Whether a few `words`, however common, stand among too many different numbers for those to be categories."""
    if words.rows is None or len(words.rows) > _FEW_STRAYS:
        return False
    return all_values.rows is None or len(all_values.rows) - len(words.rows) > max(_FEW_LEVELS, len(words.rows))


def has_strays(words: Words, missing: frozenset[str]) -> bool:
    return words.rows is None or bool(_strays(words.rows, missing))


def _strays(rows: Counter[str], missing: frozenset[str]) -> Counter[str]:
    """The words that would not be gaps in a column of numbers."""
    gaps = MISSING_NUMBERS | {spelling.lower() for spelling in missing}
    return Counter({spelling: count for spelling, count in rows.items() if spelling.strip().lower() not in gaps})


def _has_unit(spelling: str) -> bool:
    return bool(_WITH_UNIT.fullmatch(spelling.strip()))


def _have_other_marks(spellings: list[str]) -> NDArray[np.bool_]:
    texts = pl.Series(spellings, dtype=pl.String)
    return np.isfinite(parse_numbers(texts, Notation(","), truths=False)) | np.isfinite(
        parse_numbers(texts, Notation("."), truths=False)
    )


def fault_of_numbers(name: str, numbers: Numbers, rows: int) -> str | None:
    """Why a column of numbers is better left out, if it is.

    Being distinct does not make an id: incomes and timestamps are distinct too.
    """
    if numbers.low == numbers.high:
        return CONSTANT
    if not numbers.whole:
        return None
    # A footer or a few nearly empty rows must not change what a column is.
    distinct, rows = numbers.look_distinct and numbers.count >= _NEARLY_ALL * rows, numbers.count
    same_length = numbers.low >= 10_000 and len(f"{numbers.low:.0f}") == len(f"{numbers.high:.0f}")
    if _named_as_id(name, (distinct and rows >= 10) or same_length):
        return "an id, by its name"
    parts = _name_parts(name)
    if "date" in parts and 1900_01_01 <= numbers.low <= numbers.high <= 2100_12_31:
        return DATES
    if not _TIMESTAMP_PARTS.isdisjoint(parts):
        return None
    if numbers.coded:
        return "ids or codes: whole numbers with leading zeros or over 15 digits"
    # Measurements that filled so much of their range would repeat.
    span = numbers.high - numbers.low + 1
    counts_rows = span == rows and numbers.low in (0, 1) and (rows >= 20 or name == _UNNAMED_FIRST)
    if distinct and (counts_rows or (rows >= 100 and rows <= span <= 2 * rows)):
        return "an id: whole numbers that count up without repeating"
    return None


def fault_of_categories(name: str, categories: CategoryCounts, rows: int, most: int) -> str | None:
    """Why a column of categories is better left out, if it is. A model would keep the `most` common."""
    distinct, present = len(categories.rows), categories.rows.total()
    if distinct == 1 and present == rows:
        return CONSTANT
    if _named_as_id(name, distinct == present >= _NEARLY_ALL * rows):
        return "an id, by its name"
    mostly_distinct = distinct == present >= 5 or distinct > max(20, present / 2)
    if mostly_distinct or distinct > _USUAL_CATEGORIES:
        spaces = sum(category.count(" ") * count for category, count in categories.rows.items())
        if spaces >= _FREE_TEXT_SPACES * present:
            return "free text"
    if mostly_distinct:
        return f"ids or names: {distinct:,} different values in {present:,} rows"
    if distinct > 1000 and categories.coverage(max(most, _USUAL_CATEGORIES)) < 0.5:
        return f"ids or names: {distinct:,} different values, most of them rare"
    return None


def fault_of_uncounted(words: Words) -> str:
    """What a column with too many spellings to count seems to hold."""
    if any(example.count(" ") >= _FREE_TEXT_SPACES for example in words.examples):
        return "free text"
    return f"ids or free text: over {words.limit:,} different values"


def holds_dates(column: ColumnProfile, categories: CategoryCounts | None) -> bool:
    if "date" in column.declared:
        return True
    if categories is None:
        return any(_DATE.fullmatch(example.strip()) for example in column.words.examples)
    dates = sum(count for category, count in categories.rows.items() if _DATE.fullmatch(category))
    return dates > 0.8 * categories.rows.total()


def _name_parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PART.findall(name)]


def _named_as_id(name: str, looks_like_id: bool) -> bool:
    """By whole words. `cell_number` may be a measurement, so such a name counts only if the values agree."""
    parts = _name_parts(name)
    phrase = " ".join(parts)
    if parts and (parts[-1] in _ID_PARTS or parts[0] == "id" or _ID_NAME.fullmatch(phrase)):
        return True
    return bool(_THING_ID_NAME.fullmatch(phrase)) or (looks_like_id and bool(_POSSIBLE_ID_NAME.fullmatch(phrase)))
