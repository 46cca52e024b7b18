"""Recognizes the nodes that skl2onnx writes for a PowerTransformer.

They cannot be followed one by one. They compute every branch for every value, let the wrong ones come out as NaN, and
impute those away. In a Model, nothing turns an invalid value back into a number.
"""

import math

import numpy as np

from ....model import UnsupportedModelError
from .nodes import Node, Pattern, match


def _zero_for(marker: float, value: Pattern) -> Pattern:
    return ("Imputer", value, {"imputed_value_floats": [0.0], "replaced_value_float": marker})


def _mask(condition: Pattern) -> Pattern:
    return ("Cast", condition, {"to": 1})


def _rising(base: Pattern) -> Pattern:
    quotient = ("Div", ("Sub", ("Pow", base, "lambdas"), _ONE), "divisors")
    return ("Mul", _zero_for(math.inf, quotient), "not 0")


_ONE = ("Div", "x", "x")
_IS_NEGATIVE = ("Less", "x", ("Sub", "x", "x"))
_ABOVE, _BELOW = ("Add", "x", _ONE), ("Sub", _ONE, "x")
_FALLING = ("Div", ("Sub", _ONE, ("Pow", _BELOW, "mirrored")), "mirrored divisors")
_IF_POSITIVE = ("Add", _rising(_ABOVE), ("Mul", ("Log", _ABOVE), "is 0"))
_IF_NEGATIVE = ("Add", ("Mul", _zero_for(math.inf, _FALLING), "not 2"), ("Mul", ("Neg", ("Log", _BELOW)), "is 2"))
_METHODS: dict[str, Pattern] = {
    "box-cox": ("Add", _rising("x"), ("Mul", _zero_for(math.nan, ("Log", "x")), "is 0")),
    "yeo-johnson": (
        "Add",
        ("Mul", _zero_for(math.nan, _IF_POSITIVE), _mask(("Not", _IS_NEGATIVE))),
        ("Mul", _zero_for(math.nan, _IF_NEGATIVE), _mask(_IS_NEGATIVE)),
    ),
}


def as_power_transformer(node: Node) -> Node:
    """One node in place of the many, if `node` is the last of them. Otherwise `node` itself."""
    for method, pattern in _METHODS.items():
        if found := match(pattern, node):
            rows = found.pop("x")
            _check_constants(found)
            return Node("PowerTransformer", node.name, (rows, found["lambdas"]), {"method": method})
    return node


def _check_constants(found: dict[str, Node]) -> None:
    lambdas = found["lambdas"].constant("a PowerTransformer's lambdas", "f", (None,))
    expected = {
        **dict.fromkeys(("lambdas", "divisors"), lambdas),
        **dict.fromkeys(("mirrored", "mirrored divisors"), 2 - lambdas),
        **{f"is {special}": lambdas == special for special in (0, 2)},
        **{f"not {special}": lambdas != special for special in (0, 2)},
    }
    for name, node in found.items():
        values = node.constant("a PowerTransformer's constants", "f", lambdas.shape)
        if not (np.array_equal(values, expected[name]) and np.isfinite(values).all()):
            raise UnsupportedModelError(f"the constant {node.name!r} does not fit the lambdas of its PowerTransformer")
        if name.endswith("divisors") and not values.all():
            raise UnsupportedModelError(
                f"its PowerTransformer has a lambda of exactly {0 if name == 'divisors' else 2}, for which skl2onnx "
                "writes a graph that divides by zero and gives wrong values. Export the pipeline with "
                "kferry.from_sklearn instead"
            )
