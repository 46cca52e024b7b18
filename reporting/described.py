"""The columns that were not clustered on, such as churn or revenue, as lines of figures for the templates."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .cells import shade
from .figure_texts import NO_VALUE, number, percent, shortened, told_apart
from .records import Cluster, Group
from .wording import share_shift

_MOST_LEADING = 3
_MOST_CATEGORIES = 12
_AFFIRMATIVE = ("true", "yes", "y", "1")


class Line(NamedTuple):
    """A number column's mean, or the share of one category, of the rare ones, or of the gaps."""

    title: str
    column: str
    category: str | None
    overall: float | None
    kind: Literal["value", "rare", "gaps"] = "value"

    @property
    def may_be_rate(self) -> bool:
        """A mean does not tell whether its column held only 0 and 1, so it is never shown as a percentage."""
        return self.category is None and self.overall is not None and 0 <= self.overall <= 1

    def value(self, group: Group) -> float | None:
        found = (group.described_gaps if self.kind == "gaps" else group.described).get(self.column)
        if isinstance(found, dict):
            if self.kind == "rare":
                return _rare_share(found)
            return found.get(self.category or "", 0.0) if found else None
        return found

    def text(self, group: Group) -> str:
        value = self.value(group)
        if self.category is not None:
            return percent(value)
        # The decimals follow the overall figure, so that they line up, unless they would hide a small value.
        scale = abs(self.overall or 0.0)
        return number(value, scale if value is not None and not 0 < abs(value) < scale / 100 else None)

    def ratio(self, group: Group) -> float | None:
        """To the overall figure, where that has a meaning."""
        value = self.value(group)
        return None if value is None or self.overall is None or self.overall <= 0 else value / self.overall

    def shade(self, group: Group) -> str:
        value = self.value(group)
        return "" if self.category is None or value is None else shade(share_shift(value, self.overall or 0.0))


class Lines(NamedTuple):
    leading: list[Line]
    """The first few columns that one figure sums up. They stand in the table of clusters."""
    others: list[Line]
    omitted: int


def described_lines(population: Group, most: int) -> Lines:
    titles = told_apart(population.described)
    leading: list[Line] = []
    others: list[Line] = []
    omitted = 0
    for column, overall in population.described.items():
        found = list(_lines(column, titles[column], overall))
        shown, omitted = found[:_MOST_CATEGORIES], omitted + len(found[_MOST_CATEGORIES:])
        if isinstance(overall, dict) and len(overall) > 1 and (rare := _rare_share(overall)):
            shown.append(Line(f"{titles[column]}: rare values", column, "", rare, "rare"))
        leads = len(shown) == 1 and len(leading) < _MOST_LEADING
        if column in population.described_gaps:
            shown.append(Line(f"{titles[column]}: missing", column, "", population.described_gaps[column], "gaps"))
        (leading if leads else others).extend(shown)
    return Lines(leading, others[:most], omitted + len(others[most:]))


def reaches(lines: Sequence[Line], groups: Sequence[Group]) -> list[float | None]:
    """For each line, the ratio that fills a bar. None where a negative value would make bars and ratios mislead."""
    ratios = ([1.0, *(ratio for each in groups if (ratio := line.ratio(each)) is not None)] for line in lines)
    return [max(each) if min(each) >= 0 else None for each in ratios]


def examples(cluster: Cluster) -> str:
    return ", ".join(NO_VALUE if each is None else shortened(str(each), 80) for each in cluster.examples[:10])


def _rare_share(shares: dict[str, float | None]) -> float | None:
    """Of the values that have no share of their own, since too few rows hold each."""
    return None if None in shares.values() else max(round(1 - sum(filter(None, shares.values())), 12), 0.0)


def _lines(column: str, title: str, overall: float | dict[str, float | None] | None) -> Iterator[Line]:
    if not isinstance(overall, dict) or not overall:
        yield Line(title, column, None, None if isinstance(overall, dict) else overall)
        return
    categories = sorted(overall, key=lambda each: -(overall[each] or 0.0))
    if len(categories) == 2 and not _rare_share(overall):  # One share tells both.
        categories = [next((each for each in categories if each.lower() in _AFFIRMATIVE), categories[1])]
    labels = told_apart(categories, 40)
    for category in categories:
        yield Line(f"{title} = {labels[category]}", column, category, overall[category])
