"""From the spellings counted in a column to its categories."""

import re
from collections import Counter
from collections.abc import Collection, Container
from dataclasses import dataclass

from ...model import TextInput, boolean_aliases
from ...tables import tidy
from .profiles import Words

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+)?")


@dataclass(frozen=True)
class CategoryCounts:
    """Every category of one column."""

    rows: Counter[str]
    shares: dict[str, float]
    """Of the weight of the rows that have a value. The most common comes first."""
    aliases: dict[str, str]

    def as_input(self, name: str, most: int) -> TextInput:
        """The `most` common categories, in an order that does not change when their counts do."""
        kept = set(list(self.shares)[:most])
        aliases = sorted(pair for pair in self.aliases.items() if pair[1] in kept)
        return TextInput(name, tuple(sorted(kept, key=_natural_order)), tuple(aliases))

    def coverage(self, most: int) -> float:
        return sum(list(self.shares.values())[:most])


def categories_of(words: Words, missing: Container[str]) -> CategoryCounts | None:
    """None if there were too many spellings to count."""
    if words.rows is None:
        return None
    tidied = {spelling: text for spelling in words.rows if (text := tidy(spelling)) and text not in missing}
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
    return CategoryCounts(rows, {category: masses[category] / total for category in ranked}, aliases)


def _standard_spellings(texts: Collection[str]) -> dict[str, str]:
    """For booleans and whole numbers, the category behind each spelling.

    The usual spellings are listed whether they occur or not. They depend on the program that wrote the table, and
    the model should not.
    """
    if all(text.lower() in ("true", "false") for text in texts):
        return boolean_aliases(texts)
    numbers = [found for text in texts if (found := _WHOLE_NUMBER.fullmatch(text))]
    if len(numbers) == len(texts):
        return {form: found[1] for found in numbers for form in (found[0], f"{found[1]}.0")}
    return {}


def _natural_order(category: str) -> tuple[int, str]:
    """Sorts 2 before 10."""
    return (len(category) if category.isdecimal() else 0), category
