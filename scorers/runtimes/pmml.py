"""What pypmml needs beyond a PMML file's own interface."""

import codecs
from dataclasses import replace

from lxml import etree

from ..readers import Distance, Interface
from ..readers.pmml import find_models, parse, read_measure
from .runtime import RuntimeFailure


def for_pypmml(content: bytes, interface: Interface) -> tuple[bytes, Interface]:
    """The document in plain UTF-8, and the interface with pypmml's own outputs for any that the file lacks."""
    root = parse(content)
    declared = root.element.getroottree().docinfo.encoding or "UTF-8"
    if declared.upper() != "UTF-8" or content.startswith(codecs.BOM_UTF8) or b"\x00" in content:
        content = etree.tostring(root.element, encoding="utf-8")
    *wrappers, clustering = find_models(root)
    methods = {each.child("Segmentation").require("multipleModelMethod") for each in wrappers}
    if votes := methods & {"majorityVote", "weightedMajorityVote"}:
        raise RuntimeFailure(f"it gives no cluster for a {min(votes)}. `kferry convert` writes the model without one")
    if methods - {"modelChain"}:  # pypmml then gives the segment's outputs, and not those that the file declares.
        interface = replace(interface, cluster=None, distance=None)
    distance = None if wrappers else Distance((("distance",),), read_measure(clustering).tag == "squaredEuclidean")
    return content, replace(
        interface,
        feeds=tuple(replace(feed, nullable=True) for feed in interface.feeds),
        cluster=interface.cluster or ("cluster",),
        distance=interface.distance or distance,
    )
