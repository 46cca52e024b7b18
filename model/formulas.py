"""Common calculations, built from the basic nodes so that every format can carry them."""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from functools import reduce

from .expressions import INVALID, Constant, Expression, Operand, arithmetic, call, choose, fill_missing

# ln 2 in two parts. The first ends in zero bits, so its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_SERIES_TERMS = 10
_EXPONENTIAL_TERMS = 14
_EXPONENT_BITS = (512, 256, 128, 64, 32, 16, 8, 4, 2, 1)
_HALVES_SPLITTER = 2.0**27 + 1
_SMALLEST_POWER_OF_TEN = 1e-307


def minimum(first: Operand, second: Operand) -> Expression:
    return choose(second, "<", first, second, first)


def maximum(first: Operand, second: Operand) -> Expression:
    return choose(first, "<", second, second, first)


def absolute(value: Expression) -> Expression:
    return choose(value, "<", 0.0, arithmetic("-", 0.0, value), value)


def is_missing(value: Expression) -> Expression:
    """1 where `value` is missing, else 0."""
    return fill_missing(value * 0.0, 1.0)


def total(terms: Iterable[Expression]) -> Expression:
    """The sum from left to right."""
    return reduce(operator.add, terms, Constant(0.0))


def squared_length(values: Sequence[Expression]) -> Expression:
    """The sum of squares, adding the second half to the first until one term is left.

    That order keeps the graph shallow, and takes few vector operations.
    """
    terms = [value * value for value in values]
    while len(terms) > 1:
        half = len(terms) // 2
        terms = [terms[index] + terms[half + index] for index in range(half)] + terms[2 * half :]
    return terms[0]


def unit_length(values: Sequence[Expression]) -> list[Expression]:
    """The row divided by its Euclidean length. A zero row is invalid."""
    length = call("sqrt", squared_length(values))
    return [value / length for value in values]


def log10(value: Expression) -> Expression:
    """The nearest whole exponent, plus the logarithm of what is left. Invalid at and below 0.

    At a power of ten nothing is left, so the result is exact. Beside one, the last addition is the only rounding
    that counts, so `floor` of the result steps where it does in a math library.
    """
    rough = call("ln", value) / math.log(10)
    exponent = call("floor", rough + 0.5)
    power = call("pow", 10.0, absolute(exponent))
    # A double holds no negative power of ten. So multiply by the positive one, in halves that lose no bits.
    wide = value * _HALVES_SPLITTER
    high = wide - (wide - value)
    excess = choose(exponent, "<", 0.0, (high * power - 1.0) + (value - high) * power, (value - power) / power)
    return choose(value, "<", _SMALLEST_POWER_OF_TEN, rough, exponent + call("log1p", excess) / math.log(10))


def expm1(value: Expression) -> Expression:
    """exp(value) - 1. Near 0 that loses its digits, and Kahan's quotient brings them back."""
    grown = call("exp", value)
    near_zero = choose(grown, "==", 1.0, value, (grown - 1.0) * value / call("ln", grown))
    return choose(absolute(value), "<", 0.5, near_zero, grown - 1.0)


def portable_log1p(value: Expression) -> Expression:
    """ln(1 + value) from comparisons and + - * / alone, within 2 ulp. Invalid at and below -1."""
    whole = value + 1.0
    whole = whole / choose(whole, ">", 0.0, 1.0, 0.0)
    lost_in_adding_one = (value - (whole - 1.0)) / whole
    return _portable_log(whole, 64, lost_in_adding_one)


def portable_log(value: Expression) -> Expression:
    """ln(value) in the same way, within 2 ulp up to 1e308. Invalid below the smallest normal double."""
    return _portable_log(choose(value, "<", sys.float_info.min, INVALID, value), 1023, 0.0)


def portable_expm1(value: Expression) -> Expression:
    """exp(value) - 1 from comparisons and + - * / alone, within 3 ulp. Invalid above 709, where doubles soon end."""
    value = choose(value, ">", 709.0, INVALID, maximum(value, -40.0))  # From there down, the result is -1.

    # Write value = exponent * ln 2 + reduced, with the nearest whole exponent, and scale = 2**exponent.
    wanted = value / math.log(2) + 0.5
    exponent = choose(wanted, "<", 0.0, -64.0, 0.0)
    scale = choose(wanted, "<", 0.0, 2.0**-64, 1.0)
    for bits in _EXPONENT_BITS:
        raised = exponent + float(bits)
        scale = scale * choose(wanted, "<", raised, 1.0, 2.0**bits)
        exponent = choose(wanted, "<", raised, exponent, raised)
    reduced = (value - exponent * _LN2_HIGH) - exponent * _LN2_LOW

    series: Expression = Constant(0.0)
    for term in range(_EXPONENTIAL_TERMS, 1, -1):
        series = (series + 1 / math.factorial(term)) * reduced
    return scale * (reduced + series * reduced) + (scale - 1.0)


def _portable_log(whole: Expression, lift: int, correction: Operand) -> Expression:
    """ln(whole) + correction, for a whole of at least 2**-lift and a correction below its last bit."""
    # Write whole = reduced * 2**exponent, with reduced between sqrt(1/2) and sqrt(2).
    reduced = whole * choose(whole, "<", math.sqrt(0.5), 2.0**lift, 1.0)
    exponent = choose(whole, "<", math.sqrt(0.5), -float(lift), 0.0)
    for bits in _EXPONENT_BITS:
        limit = math.sqrt(0.5) * 2.0**bits
        exponent = exponent + choose(reduced, "<", limit, 0.0, float(bits))
        reduced = reduced * choose(reduced, "<", limit, 1.0, 2.0**-bits)

    # With f = reduced - 1 and s = f / (f + 2): ln(reduced) = 2s + 2s³/3 + 2s⁵/5 + ..., and 2s = f - sf.
    excess = reduced - 1.0
    ratio = excess / (excess + 2.0)
    square = ratio * ratio
    series: Expression = Constant(0.0)
    for term in range(_SERIES_TERMS, 0, -1):
        series = (series + 2.0 / (2 * term + 1)) * square

    small_parts = exponent * _LN2_LOW + correction - ratio * (excess - series)
    return exponent * _LN2_HIGH + (excess + small_parts)
