"""Operations on doubles that never abort a query.

PostgreSQL and MariaDB abort on an overflow, and PostgreSQL on an underflow too. Each value carries its `Range`, so an
operation gets a guard only if it can do either, and the guard gives what IEEE 754 would: NULL in place of infinity, and
0 for an underflow. Other engines let an infinity run on through sums and products, until `finite` makes it NULL.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import replace

from ...model import expressions as ex
from .values import ANY, BRACKET, DEEPEST, LARGEST, SMALLEST, Columns, Range, Value, built

_ULP = 2.0**-53
# A little inside the logarithms of the largest double, and of half the smallest.
_LARGEST_EXPONENT, _SMALLEST_EXPONENT = 709.782712893, -745.133219101


def last_where(holds: Callable[[float], bool]) -> float:
    """The largest double for which `holds`, given that it does from 0 up to some point."""

    def double(bits: int) -> float:
        return struct.unpack("d", struct.pack("q", bits))[0]

    low, high = 0, 0x7FF << 52
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(double(middle)) else (low, middle)
    return double(low)


class Arithmetic(Columns):
    """A `ceiling` is the largest result that is wanted where an overflow aborts. A term of a sum gets its share."""

    def finite(self, value: Value) -> Value:
        if value.range.size <= LARGEST:
            return value
        value = self.shared(value)
        return self._cases([(self.dialect.is_finite.format(value), value)], value.range.within(-LARGEST, LARGEST))

    def limited(self, value: Value, size: float) -> Value:
        """NULL beyond `size`."""
        if value.range.size <= size:
            return value
        value = self.shared(value)
        text = f"CASE WHEN abs({value}) <= {self.number(size)} THEN {value} END"
        return built(text, value, range=value.range.within(-size, size))

    def plain(self, symbol: ex.Operator, left: Value, right: Value) -> Value:
        """With no guard."""
        left, right = (self.named(each) if each.depth > DEEPEST else each for each in (left, right))
        goes_on = symbol in "+-" and left.constant is None  # Sums run from left to right, and so need no brackets.
        text = f"{left.text if goes_on else left} {symbol} {right}"
        value = built(text, left, right, range=_range_of(symbol, left, right), is_open=True)
        return replace(value, depth=max(left.depth + 1, right.depth + BRACKET)) if goes_on else value

    def add(self, symbol: ex.Operator, left: Value, right: Value) -> Value:
        """A sum or a difference. Neither can underflow."""
        if not self.dialect.overflow_aborts or _range_of(symbol, left, right).size <= LARGEST:
            return self.plain(symbol, left, right)
        if (constant := left.constant if right.constant is None else right.constant) is not None:
            operand = self.shared(right if right.constant is None else left)
            left, right = (left, operand) if right.constant is None else (operand, right)
            last = last_where(lambda size: size + abs(constant) <= LARGEST)
            rises = (constant > 0) == (symbol == "+")
            test = f"{operand} <= {self.number(last)}" if rises else f"{operand} >= {self.number(-last)}"
            result = self.plain(symbol, left, right)
            return self._cases([(test, result)], result.range.within(-LARGEST, LARGEST))
        return self.plain(symbol, self.limited(left, LARGEST / 2), self.limited(right, LARGEST / 2))

    def multiply(self, left: Value, right: Value, ceiling: float = LARGEST, repeats: bool = False) -> Value:
        """With `repeats`, a guard for a constant factor writes `left` again, and makes no column of it."""
        if left.text == right.text:
            return self.square(self.shared(left), ceiling)
        if (factor := right.constant) is not None:
            return self._rising(left, lambda x: self.plain("*", x, right), lambda x: x * abs(factor), ceiling, repeats)
        found = _range_of("*", left, right)
        overflows = self.dialect.overflow_aborts and found.size > ceiling
        underflows = self.dialect.underflow_aborts and left.range.grain * right.range.grain == 0
        if not overflows and not underflows:
            return self.plain("*", left, right)
        x, y, n = self.shared(left), self.shared(right), self.number
        result, cases = self.plain("*", x, y), []
        if underflows:
            scaled = f"(abs({x}) * {n(2.0**538)}) * (abs({y}) * {n(2.0**537)})"
            small = f"abs({x}) < 1 AND abs({y}) < 1 AND LEAST(abs({x}), abs({y})) < {n(2.0**-500)}"
            cases.append((small, self._cases([(f"{scaled} <= 1", n(0.0)), ("TRUE", result)], found)))
        if overflows:
            scaled = f"(abs({x}) * {n(2.0**-512)}) * (abs({y}) * {n(2.0**-512)})"
            fits = self._cases([(f"{scaled} <= {n(math.ldexp(ceiling, -1024))}", result)], found)
            cases.append((f"abs({x}) > 1 AND abs({y}) > 1", fits))
        return self._cases([*cases, ("TRUE", result)], found.within(-LARGEST, LARGEST))

    def square(self, value: Value, ceiling: float = LARGEST) -> Value:
        """`value` is written more than once."""
        return self._rising(value, lambda x: self.plain("*", x, x), lambda x: x * x, ceiling, repeats=True)

    def divide(self, left: Value, right: Value, ceiling: float = LARGEST, known: Range | None = None) -> Value:
        """`known` is the range of the result, if that is narrower than the ranges of the operands show."""
        if divisor := right.constant:
            return self._rising(left, lambda x: self.plain("/", x, right), lambda x: x / abs(divisor), ceiling)
        y, n = self.nonzero(right), self.number
        found = known or _range_of("/", left, y)
        overflows = self.dialect.overflow_aborts and found.size > ceiling
        underflows = self.dialect.underflow_aborts and left.range.grain / max(y.range.size, 1.0) == 0
        if not overflows and not underflows:
            return replace(self.plain("/", left, y), range=found)
        x, y = self.shared(left), self.shared(y)
        result, cases = self.plain("/", x, y), []
        if underflows:
            # The quotient rounds to 0 at 2 ** -1075, so only for a dividend under 2 ** -51.
            vanishes = f"abs({x}) * {n(2.0**538)} * {n(2.0**537)} <= abs({y})"
            cases.append((f"abs({x}) < {n(2.0**-51)}", self._cases([(vanishes, n(0.0)), ("TRUE", result)], found)))
        if overflows:
            fits = self._cases([(f"abs({x}) < abs({y}) * {n(2.0**512)} * {n(2.0**512)}", result)], found)
            cases.append((f"abs({y}) < 1", fits))
        return self._cases([*cases, ("TRUE", result)], found.within(-LARGEST, LARGEST))

    def nonzero(self, value: Value) -> Value:
        value = self.finite(value)
        if value.range.low > 0 or value.range.high < 0:
            return value
        value = self.shared(value)  # Some engines work out the first argument twice.
        return built(f"NULLIF({value}, {self.number(0)})", value, range=value.range)

    def absolute(self, value: Value) -> Value:
        return built(f"abs({value.text})", value, range=replace(value.range, low=0.0, high=value.range.size))

    def raised(self, value: Value, power: float, ceiling: float = LARGEST) -> Value:
        """For a `value` of 0 or more, which is written more than once, and a `power` above 0."""

        def size(base: float) -> float:
            try:  # With room for a math library that rounds in another way.
                result = base**power
                return result * (1 + 8 * _ULP) if result > 2 * SMALLEST else 0.0
            except OverflowError:
                return math.inf

        def write(base: Value) -> Value:
            return built(f"power({base.text}, {self.number(power)})", base, range=Range(0.0, size(base.range.size)))

        return self._rising(value, write, size, ceiling, repeats=True)

    def exp(self, value: Value) -> Value:
        """`value` is written more than once."""
        result = built(f"exp({value.text})", value)
        cases = [
            (f"{value} < {self.number(_SMALLEST_EXPONENT)}", self.number(0.0)),
            (f"{value} <= {self.number(_LARGEST_EXPONENT)}", result),
        ]
        return self._cases(cases, Range(0.0, min(2 * math.exp(min(value.range.high, _LARGEST_EXPONENT)), LARGEST)))

    def function(self, name: ex.FunctionName, x: Value, *others: Value) -> Value:
        x, n = self.finite(x), self.number
        if name == "sqrt":
            high, grain = math.sqrt(max(x.range.high, 0.0)), math.sqrt(x.range.grain) * _ULP
            if x.range.low >= 0:
                return built(f"sqrt({x.text})", x, range=Range(0.0, high, grain))
            x = self.shared(x)
            return built(f"CASE WHEN {x} >= {n(0)} THEN sqrt({x}) END", x, range=Range(0.0, high, grain))
        x, logarithms = self.shared(x), Range(_SMALLEST_EXPONENT, _LARGEST_EXPONENT + 1)
        match name:
            case "floor":
                return self._floor(x)
            case "float32":
                # Veltkamp's split rounds to 24 bits. Below the least normal float32, adding a larger number rounds.
                wide, shift = f"{x} * {n(2.0**29 + 1)}", n(1.5 * 2.0**-97)
                text = (
                    f"CASE WHEN abs({x}) < {n(2.0**-126)} THEN ({x} + {shift}) - {shift} "
                    f"WHEN abs({x}) < {n(2.0**128 - 2.0**103)} THEN {wide} - ({wide} - {x}) END"
                )
                return built(text, x, range=Range(-(2.0**128), 2.0**128, 2.0**-149))
            case "ln":
                return built(f"CASE WHEN {x} > 0 THEN ln({x}) END", x, range=logarithms)
            case "log1p":  # Few engines have it. Kahan's quotient brings back the digits that adding 1 loses.
                text = f"CASE WHEN {x} + 1 = 1 THEN {x} WHEN {x} > -1 THEN ln({x} + 1) * ({x} / (({x} + 1) - 1)) END"
                return built(text, x, range=logarithms)
            case "exp":
                return self.exp(x)
            case "pow":
                return self._pow(x, self.shared(self.finite(others[0])))

    def _floor(self, x: Value) -> Value:
        # Spark's floor is a 64-bit integer.
        whole = f"CAST(floor({x}) AS {self.dialect.double})"
        text = f"CASE WHEN abs({x}) < {self.number(2.0**52)} THEN {whole} ELSE {x} END"
        return built(text, x, range=Range(x.range.low - 1, x.range.high, 1.0))

    def _pow(self, x: Value, y: Value) -> Value:
        n, sql = self.number, self.dialect
        # The logarithm of the result, from a power that is neither too large nor too small to multiply.
        moderate = f"{sql.greatest}({sql.least}(abs({y}), {n(1e300)}), {n(1e-100)})"
        exponent = f"CASE WHEN {y} < 0 THEN -1 ELSE 1 END * {moderate} * ln(abs({x}))"
        text = (
            f"CASE WHEN {x} IS NULL OR {y} IS NULL THEN NULL WHEN {y} = 0 THEN {n(1.0)} "
            f"WHEN {x} = 0 THEN CASE WHEN {y} > 0 THEN {n(0.0)} END WHEN {x} < 0 AND {y} <> {self._floor(y)} THEN NULL "
            f"WHEN {exponent} < {n(_SMALLEST_EXPONENT)} THEN {n(0.0)} "
            f"WHEN {exponent} <= {n(_LARGEST_EXPONENT)} THEN power({x}, {y}) END"
        )
        return built(text, x, y)

    def _rising(
        self,
        value: Value,
        write: Callable[[Value], Value],
        size: Callable[[float], float],
        ceiling: float,
        repeats: bool = False,
    ) -> Value:
        """An operation on one value, where the `size` of the result rises with that of the value."""
        overflows = self.dialect.overflow_aborts and size(value.range.size) > ceiling
        underflows = self.dialect.underflow_aborts and size(value.range.grain) == 0 and size(LARGEST) > 0
        if not overflows and not underflows:
            return write(value)
        value = value if repeats else self.shared(value)
        last = last_where(lambda x: size(x) <= ceiling) if overflows else LARGEST
        result = write(replace(value, range=value.range.within(-last, last)))
        cases = [(f"abs({value.text}) <= {self.number(last)}" if overflows else "TRUE", result)]
        if underflows:
            cases.insert(0, (f"abs({value.text}) <= {self.number(last_where(lambda x: size(x) == 0))}", self.number(0)))
        return self._cases(cases, result.range | Range.of(0.0))

    def _cases(self, cases: list[tuple[str, Value]], range: Range) -> Value:
        """The tests read nothing that the results do not."""
        arms = (f"ELSE {then.text}" if test == "TRUE" else f"WHEN {test} THEN {then.text}" for test, then in cases)
        return built(f"CASE {' '.join(arms)} END", *(then for _, then in cases), range=range)


def _range_of(symbol: ex.Operator, left: Value, right: Value) -> Range:
    """Rounding keeps the order of values, so the ends of a result come from the ends of its operands."""
    first, second = left.range, right.range
    if max(first.size, second.size) > LARGEST:
        return ANY
    divisors = [second.low, second.high]
    if symbol == "/" and second.low <= 0 <= second.high:
        divisors = [-second.grain, second.grain]
    ends = [ex.OPERATORS[symbol](x, y) for x in (first.low, first.high) for y in divisors]
    if symbol in "+-":
        # Beside a number that is far from 0, anything small is rounded away.
        away = max(first.low, -first.high, second.low, -second.high)
        grain = max(min(first.grain, second.grain), away * _ULP / 4)
    elif symbol == "*":
        grain = first.grain * second.grain / 2
    else:
        grain = first.grain / max(second.size, SMALLEST) * _ULP
    low = 0.0 if symbol == "*" and left.text == right.text else min(ends)
    return Range(low, max(ends), min(max(grain, SMALLEST), 1e300))
