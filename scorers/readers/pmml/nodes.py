"""Parses PMML within the limits, and gives checked access to its elements."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator
from typing import Any, TypeVar, cast

from lxml import etree

from ....model import InvalidModelError, UnsupportedModelError
from ....model.limits import MAX_NESTING, check_xml_size
from .grammar import GRAMMAR

_Choice = TypeVar("_Choice", bound=str)
_PAST_PARSER_LIMIT = (1, 114)
"""libxml2's error code for a limit, before and from its version 2.13."""
_NAMESPACE = re.compile(r"(https?://(www\.)?dmg\.org/.*)?")
_VERSION = re.compile(r"(3\.[0-2]|4\.[0-4])(\.[0-9]+)?")
_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|INF|Inf|Infinity)|NaN")


def parse_number(text: str) -> float | None:
    """None if `text` is not a number."""
    return float(text) if _NUMBER.fullmatch(text.strip()) else None


def quote(text: str) -> str:
    """Text from the file, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Node:
    """An element. What the grammar does not allow on it is refused as soon as it is looked into."""

    def __init__(self, element: etree._Element) -> None:
        self.element = element
        self.namespace, _, self.tag = element.tag.rpartition("}")
        self._content: tuple[dict[str, str], list[Node]] | None = None

    def check(self) -> tuple[dict[str, str], list[Node]]:
        """The attributes, and the children other than Extensions."""
        if self._content is None:
            attributes = {str(name): str(value) for name, value in self.element.items()}
            children = [node for node in map(Node, self.element) if node.tag != "Extension"]
            if self.tag in GRAMMAR:
                known_attributes, known_children = GRAMMAR[self.tag]
                for name in attributes:
                    # An attribute in a namespace, such as xsi:schemaLocation, belongs to another standard.
                    if name not in known_attributes and not name.startswith("{"):
                        raise self.unsupported(f"the attribute {quote(name)}")
                for node in children:
                    if node.tag not in known_children or node.namespace != self.namespace:
                        raise node.unsupported(f"this element in <{self.tag}>")
            self._content = attributes, children
        return self._content

    def children(self, *tags: str) -> list[Node]:
        """The children with one of `tags`, or with none given, all of them."""
        _, nodes = self.check()
        return [node for node in nodes if node.tag in tags] if tags else nodes

    def optional_child(self, *tags: str) -> Node | None:
        found = self.children(*tags)
        if len(found) > 1:
            raise found[1].invalid(f"<{self.tag}> already has <{found[0].tag}>, and takes only one")
        return found[0] if found else None

    def child(self, *tags: str, what: str = "") -> Node:
        found = self.optional_child(*tags)
        if found is None:
            raise self.invalid(f"expected {what or f'<{tags[0]}>'} in it")
        return found

    def grandchildren(self, container: str, *tags: str) -> list[Node]:
        found = self.optional_child(container)
        return found.children(*tags) if found else []

    def mentions(self, attribute: str) -> Iterator[str]:
        """The values of `attribute` anywhere inside, unchecked."""
        return (value for inner in self.element.iter() if (value := inner.get(attribute)) is not None)

    @property
    def text(self) -> str:
        if len(self.element):
            raise self.invalid("expected only text in it")
        return self.element.text or ""

    def get(self, name: str) -> str | None:
        """An attribute, also under the `x-` name that it had before it was standard."""
        attributes, _ = self.check()
        return attributes.get(name, attributes.get("x-" + name))

    def require(self, name: str) -> str:
        value = self.get(name)
        if value is None:
            raise self.invalid(f"the attribute {name} is absent")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        if default is not None and self.get(name) is None:
            return default
        value = parse_number(self.require(name))
        if value is None or math.isnan(value):
            raise self.invalid(f"{name}={quote(self.require(name))} is not a number")
        return value

    def choice(self, name: str, allowed: Collection[_Choice], default: _Choice | None = None) -> _Choice:
        if default is not None and self.get(name) is None:
            return default
        value = self.require(name)
        if value not in allowed:
            raise self.unsupported(f"{name}={quote(value)}")
        return cast(_Choice, value)

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, ("true", "1", "false", "0"), "true" if default else "false") in ("true", "1")

    @property
    def place(self) -> str:
        name = self.element.get("name")
        return f"line {self.element.sourceline}, <{self.tag[:60]}>" + (f" {quote(name)}" if name else "")

    def invalid(self, problem: str) -> InvalidModelError:
        return InvalidModelError(f"{self.place}: {problem}")

    def unsupported(self, what: str) -> UnsupportedModelError:
        return UnsupportedModelError(f"{self.place}: kferry does not support {what}")


def parse(data: bytes) -> Node:
    """The root of a whole, well-formed PMML document. No entity is expanded, and nothing is fetched."""
    check_xml_size(data)
    parser = etree.XMLParser(
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        huge_tree=True,  # Our own limits apply instead.
        remove_blank_text=True,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    too_deep = InvalidModelError(f"the XML is nested more than {MAX_NESTING} levels deep, which is the limit")
    try:
        element = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        if cast(Any, error).code in _PAST_PARSER_LIMIT and b"<!DOCTYPE" not in data:
            raise too_deep from None  # With no entities, only depth is left.
        reason = " ".join(str(error.msg).split())[:200]
        raise InvalidModelError(f"the file is cut off or is not well-formed XML: {reason}") from None
    if element.getroottree().docinfo.internalDTD is not None:
        raise InvalidModelError("the file has a DOCTYPE, and kferry never resolves XML entities. Remove the DOCTYPE")
    if element.xpath(f"boolean({'/*' * (MAX_NESTING + 1)})"):
        raise too_deep

    root = Node(element)
    if root.tag != "PMML" or not _NAMESPACE.fullmatch(root.namespace.lstrip("{")):
        raise InvalidModelError(f"this XML file is not PMML: its root element is {quote(element.tag)}")
    if not _VERSION.fullmatch(version := root.get("version") or "4.4"):
        raise root.unsupported(f"version={quote(version)}. It reads PMML 3 and 4, up to 4.4.1")
    return root
