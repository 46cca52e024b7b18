"""Users' own names: how kferry's give way to them, and how messages list them."""

from collections.abc import Container, Sequence

PREFIX = "kferry_"
LISTED_NAMES = 8


def output_name(name: str, taken: Container[str]) -> str:
    """`name`, with the prefix added as often as it takes to differ from every name in `taken`."""
    while name in taken:
        name = PREFIX + name
    return name


def quoted(names: Sequence[str]) -> str:
    """The first few names, as a message lists them."""
    shown = ", ".join(repr(name[:60]) for name in names[:LISTED_NAMES])
    return shown if len(names) <= LISTED_NAMES else f"{shown} and {len(names) - LISTED_NAMES:,} more"
