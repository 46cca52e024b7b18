"""From the spellings counted in a column to its categories."""

import re
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass

from ...model import TextInput, boolean_aliases
from ...tables import moment_text, tidy
from .profiles import Words

_LEAST_ROWS, _LEAST_SHARE = 5, 0.01
_TRUTHS = {"true", "false", "yes", "no", "y", "n", "t", "f"}
_CODE = re.compile("(?!(?:YES|NO|TRUE|FALSE|MALE|LOW|MED|HIGH|ON|OFF|GOOD|BAD|PASS|FAIL)$)[A-Z]{2,5}")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")


@dataclass(frozen=True)
class CategoryCounts:
    """Every category of one column."""

    rows: Counter[str]
    shares: dict[str, float]
    """Of the weight of the rows that have a value. The most common comes first."""
    aliases: dict[str, str]

    def common(self, rows: int) -> list[str]:
        """All but those that so few of the table's `rows` hold that they could point at a person."""
        least = min(_LEAST_ROWS, _LEAST_SHARE * rows)
        return [each for each in self.shares if self.rows[each] >= least or each.lower() in _TRUTHS]

    def as_input(self, name: str, kept: Sequence[str], ordered: bool = False) -> TextInput:
        """Unless they are `ordered`, the categories take an order that does not change when their counts do."""
        known = set(kept)
        aliases = sorted(pair for pair in self.aliases.items() if pair[1] in known)
        return TextInput(name, tuple(kept if ordered else sorted(kept, key=_natural_order)), tuple(aliases))

    def coverage(self, most: int) -> float:
        return sum(list(self.shares.values())[:most])


def categories_of(words: Words, missing: Container[str], na_is_code: bool | None) -> CategoryCounts | None:
    """None if there were too many spellings to count."""
    if words.rows is None:
        return None
    tidied = {spelling: text for spelling in words.rows if (text := tidy(spelling)) and text not in missing}
    if "NA" in words.rows and (_are_codes(words.rows, tidied) if na_is_code is None else na_is_code):
        tidied["NA"] = "NA"
    standard = _standard_spellings(set(tidied.values()))
    meanings = standard | {spelling: standard.get(text, text) for spelling, text in tidied.items()}

    rows: Counter[str] = Counter()
    masses: Counter[str] = Counter()
    for spelling in tidied:
        rows[meanings[spelling]] += words.rows[spelling]
        masses[meanings[spelling]] += (words.masses or words.rows)[spelling]
    total = masses.total()
    ranked = sorted(masses, key=lambda category: (-masses[category], category))
    aliases = {spelling: category for spelling, category in meanings.items() if spelling != category}
    if standard and all(map(moment_text, standard)):  # There are too many ways to write a date to list them all.
        aliases = {each: day for day in masses for each in _usual_moments(day)}
    return CategoryCounts(rows, {category: masses[category] / total for category in ranked}, aliases)


def _standard_spellings(texts: Collection[str]) -> dict[str, str]:
    """For booleans, whole numbers and dates, the category behind each spelling.

    The usual spellings are listed whether they occur or not. They depend on the program that wrote the table, and
    the model should not.
    """
    if all(text.lower() in ("true", "false") for text in texts):
        return boolean_aliases(texts)
    numbers = [found for text in texts if (found := _WHOLE_NUMBER.fullmatch(text))]
    if len(numbers) == len(texts):
        return {form: found[1] for found in numbers for form in (found[0], f"{found[1]}.0")}
    moments = {text: moment for text in texts if (moment := moment_text(text))}
    return moments if len(moments) == len(texts) else {}


def _usual_moments(moment: str) -> list[str]:
    return [moment.replace(" ", "T")] if " " in moment else [f"{moment} 00:00:00", f"{moment}T00:00:00"]


def _are_codes(rows: Counter[str], tidied: Mapping[str, str]) -> bool:
    """Whether most rows hold capital-letter codes such as EU and AS, among which NA is North America or Namibia."""
    codes = sum(rows[spelling] for spelling, text in tidied.items() if _CODE.fullmatch(text))
    return codes > 0.75 * sum(rows[spelling] for spelling in tidied)


def _natural_order(category: str) -> tuple[int, str]:
    """Sorts 2 before 10."""
    return (len(category) if category.isdecimal() else 0), category
