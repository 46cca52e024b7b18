"""Numbers and lists as people read them, in the terminal and in the report."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

NO_VALUE = "–"


def number(value: float | None, spread: float | None = None) -> str:
    """Four significant digits. With `spread`, the decimals that give it three, so that like figures line up."""
    if value is None or not math.isfinite(value):
        return NO_VALUE
    if value == 0 and not spread:
        return "0"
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
    return text if len(text) <= length else text[: length - 1] + "…"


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
