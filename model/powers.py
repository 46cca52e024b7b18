"""The Box-Cox and Yeo-Johnson transforms, which every runtime computes to the same bits, and how to find them again."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import expressions as ex
from .expressions import Expression, choose
from .formulas import absolute, portable_expm1, portable_log, portable_log1p

_NEGLIGIBLE_POWER = 2.0**-80


class PowerTransform(NamedTuple):
    name: Literal["box_cox", "yeo_johnson"]
    value: Expression
    power: float


def box_cox(value: Expression, power: float) -> Expression:
    """(value ** power - 1) / power, which at the power 0 is ln(value). Invalid at and below 0."""
    logarithm = portable_log(value)
    return portable_expm1(logarithm * _nonzero(power)) / _nonzero(power) if power else logarithm


def yeo_johnson(value: Expression, power: float) -> Expression:
    """Box-Cox of 1 + value. For a negative value, minus Box-Cox of 1 - value with 2 - power."""
    own_power = choose(value, "<", 0.0, _nonzero(2 - power), _nonzero(power))
    size = portable_expm1(portable_log1p(absolute(value)) * own_power) / own_power
    return size * choose(value, "<", 0.0, -1.0, 1.0)


def power_transforms(steps: Sequence[ex.Step]) -> dict[Expression, PowerTransform]:
    """Each step that is what `box_cox` or `yeo_johnson` gives. `steps` is what `ordered_steps` gives."""
    # Each guess is built, and is right if it is among the steps.
    found: dict[Expression, PowerTransform] = {}
    for step in steps:
        match step:
            case ex.Choose(value, "<", ex.Constant(), ex.Constant(ex.INVALID), same) if same == value:
                found[box_cox(value, 0.0)] = PowerTransform("box_cox", value, 0.0)
                found[box_cox(value, 1.0)] = PowerTransform("box_cox", value, 1.0)
            case ex.Arithmetic("*", logarithm, ex.Constant(power)) if logarithm in found:
                value = found[logarithm].value
                found[box_cox(value, power)] = PowerTransform("box_cox", value, power)
            case ex.Arithmetic("/", _, ex.Choose(value, "<", ex.Constant(0.0), ex.Constant(), ex.Constant(power))):
                power = 0.0 if power == _NEGLIGIBLE_POWER else power
                found[yeo_johnson(value, power)] = PowerTransform("yeo_johnson", value, power)
    return {step: found[step] for step in steps if step in found} if found else {}


def _nonzero(power: float) -> float:
    """A power this near 0 gives the logarithm to the last bit, so 0 needs no formula of its own."""
    return power if abs(power) > _NEGLIGIBLE_POWER else _NEGLIGIBLE_POWER
