"""Numbers and lists as people read them, in the terminal and in the report."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

NO_VALUE = "–"

_FIRST_YEAR, _LAST_YEAR, _MOST_YEARS_SPREAD = 1800, 2200, 60


def number(value: float | None, spread: float | None = None) -> str:
    """Four significant digits. With `spread`, the decimals that give it three, so that like figures line up."""
    if value is None or not math.isfinite(value):
        return NO_VALUE
    if value == 0 and not spread:
        return "0"
    if spread and 0.1 <= spread < _MOST_YEARS_SPREAD and _FIRST_YEAR <= value <= _LAST_YEAR:
        return f"{value:.1f}"  # Likely a year, which reads badly with a comma or many decimals.
    decimals = 2 - _exponent(spread) if spread else 3 - _exponent(value)
    if decimals > 7 or abs(value) >= 1e12:
        digits = _exponent(value) + decimals + 1 if value else 1
        return f"{value:.{min(max(digits, 1), 16)}g}"
    text = f"{value:z,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text and not spread else text


def exact(value: float) -> str:
    """Every digit, with no needless ones."""
    return format(float(value) + 0.0, "," if abs(value) >= 10_000 else "").removesuffix(".0")


def percent(share: float | None, decimals: int = 1) -> str:
    """Never rounded to none or to all unless it is so."""
    if share is None:
        return NO_VALUE
    least = 10.0 ** -(decimals + 2)
    if 1e-15 < share < least / 2:
        return f"<{least:.{decimals}%}"
    if 1e-15 < 1 - share < least / 2:
        return f">{1 - least:.{decimals}%}"
    return f"{share:.{decimals}%}"


def score(value: float | None) -> str:
    """A figure between -1 and 1."""
    return NO_VALUE if value is None else f"{value:z.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[object], most: int = 10) -> str:
    texts = [str(item) for item in items[:most]]
    if len(items) > most:
        texts.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def shortened(text: str, length: int = 60) -> str:
    """Cut in the middle, since long names often differ only at the end."""
    end = length // 3
    return text if len(text) <= length else f"{text[: length - end - 1]}…{text[len(text) - end :]}"


def told_apart(texts: Iterable[str], length: int = 60) -> dict[str, str]:
    """Each text shortened, and no two alike. Those that would be show where they first differ, or get a number."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[shortened(text, length)].append(text)
    found: dict[str, str] = {}
    taken: set[str] = set()
    for short, group in alike.items():
        start = length // 4
        resume = max(len(os.path.commonprefix(group)) - length // 8, start)  # noqa: RUF071
        for text in group:
            stem = shown = (
                short if len(group) == 1 else f"{text[:start]}…{shortened(text[resume:], length - start - 1)}"
            )
            copy = 1
            while shown in taken:
                shown = f"{stem} ({(copy := copy + 1)})"
            found[text] = shown
            taken.add(shown)
    return found


def setting_texts(settings: dict[str, Any]) -> Iterable[tuple[str, str]]:
    """The settings that have a value, under their names on the command line."""
    for name, value in settings.items():
        if isinstance(value, dict):
            value = [
                f"{key}={','.join(each) if isinstance(each, list | tuple) else each}" for key, each in value.items()
            ]
        text = listed(value, 20) if isinstance(value, list | tuple) else str(value)
        if value is not None and text:
            yield name.replace("_", "-"), text


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
