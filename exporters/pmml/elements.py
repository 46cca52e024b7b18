"""Builds XML elements, and spells the text and numbers in them."""

import re

from lxml import etree

from ...model import UnsupportedModelError

Element = etree._Element

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
"""The characters that XML 1.0 cannot hold, even escaped."""


def element(tag: str, /, *children: Element, text: str | None = None, **attributes: str | float | None) -> Element:
    """An attribute that is None is left out."""
    given = {key: value for key, value in attributes.items() if value is not None}
    node = etree.Element(tag, {key: value if isinstance(value, str) else number(value) for key, value in given.items()})
    node.text = text
    node.extend(children)
    return node


def number(value: float) -> str:
    """The shortest text that reads back as the same double."""
    return repr(float(value))


def check_text(text: str, what: str) -> None:
    if found := NOT_XML.search(text):
        raise UnsupportedModelError(
            f"PMML cannot hold {what} {text!r}, because XML has no character U+{ord(found[0]):04X}. "
            "Remove the character"
        )
