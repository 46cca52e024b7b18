"""Limits on model files, far above real models. A reader refuses a file as soon as it passes one.

The exporters hold each file that they write to the same limits, so whatever kferry writes, it reads.
"""

from .errors import InvalidModelError

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 200
"""Levels of XML elements, JSON values, subgraphs or function calls."""
MAX_EXPRESSION_NODES = 1_000_000
"""Expression nodes and lookup entries that a reader builds, once functions and vectors are expanded."""
MAX_CENTERS = 500_000
MAX_CENTER_VALUES = MAX_FILE_BYTES // 16

MAX_XML_ELEMENTS = 1_000_000
MAX_XML_ATTRIBUTES = 1_500_000

MAX_JSON_CONTAINERS = 800_000
"""Objects, and also arrays. Each operation that PFA writes out is an object."""
MAX_JSON_VALUES = MAX_CENTER_VALUES
MAX_PFA_FUNCTION_FORMS = 50_000
"""In one function, with the functions that it calls written out."""
FREE_PFA_STEPS = 250_000
PFA_STEPS_PER_FORM = 30
PFA_STEPS_PER_ITEM = 150
"""Earned by an input field or an item of a written-out array, for its way through the loops of a distance."""
MAX_SAVED_PFA_STEPS = 3_000_000
"""Earned and not yet spent, so that padding cannot pay for a long loop."""
MAX_PFA_STEPS = 5_000_000


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InvalidModelError(f"the file has more than {limit:,} {what}, the limit for a model")


def check_xml_size(data: bytes) -> None:
    """Counted in the bytes, because a tree past the limits would take too long and too much memory to build."""
    check_limit(len(data), MAX_FILE_BYTES, "bytes")
    check_limit(data.count(b"<") - data.count(b"</"), MAX_XML_ELEMENTS, "XML elements")
    check_limit(data.count(b"="), MAX_XML_ATTRIBUTES, "XML attributes")
    check_limit(data.count(b"<Apply"), MAX_EXPRESSION_NODES, "expression nodes")


def check_json_size(data: bytes) -> None:
    """Counted in the bytes, before any time or memory goes into them."""
    check_limit(data.count(b"{"), MAX_JSON_CONTAINERS, "JSON objects")
    check_limit(data.count(b"["), MAX_JSON_CONTAINERS, "JSON arrays")
    check_limit(data.count(b","), MAX_JSON_VALUES, "JSON values")


def check_centers(clusters: int, values: int) -> None:
    check_limit(clusters, MAX_CENTERS, "centers")
    check_limit(values, MAX_CENTER_VALUES, "values in its centers")
