"""Prints expression graphs as DerivedFields, in forms that pypmml and JPMML-Evaluator compute to the same bits."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import assert_never

from ...model import Feature, NumberInput, expressions as ex, output_name
from .elements import NOT_XML, Element, element, number
from .fields import Declarations

_MAX_DEPTH = 24
"""An expression this many nodes deep becomes a field of its own, which keeps the XML shallow."""

_COMPARISONS = {"<": "lessThan", "<=": "lessOrEqual", "==": "equal"}
_FUNCTIONS = {"sqrt": "sqrt", "ln": "ln", "log1p": "ln1p", "exp": "exp", "pow": "pow"}
_FLOAT32_SPLITTER = 2.0**29 + 1


class Transformations:
    """`fields` are the DerivedFields, each after those it uses, and `names` say which field holds an expression."""

    def __init__(self, features: Sequence[Feature], declared: Declarations, taken: Iterable[str]) -> None:
        self.fields: list[Element] = []
        self.names = {each.value: each.name for each in declared.inputs if isinstance(each, NumberInput)}
        self._lookups = declared.lookups
        self._taken = set(taken)
        self._unnamed: dict[ex.Expression, tuple[Element, int]] = {}

        labels = {feature.expression: feature.name for feature in reversed(features)}
        steps = ex.ordered_steps((feature.expression for feature in features), given=self.names)
        uses = Counter(operand for step in steps for operand in (*step.operands, *_repeated(step)))
        for step in steps:
            if isinstance(step, ex.Constant) and step not in labels:
                continue
            depth = 1 + max((self._unnamed[each][1] for each in step.operands if each in self._unnamed), default=0)
            if _extends_sum(step) and step.operands[0] in self._unnamed:
                printed, depth = self._extended_sum(step)
            else:
                printed = self._print(step)
            # To JPMML a lookup is categorical, and cannot be compared, until a field says otherwise.
            if step in labels or uses[step] > 1 or depth >= _MAX_DEPTH or isinstance(step, ex.Lookup):
                self.names[step] = self._define(printed, labels.get(step))
            else:
                self._unnamed[step] = printed, depth

    def _define(self, printed: Element, label: str | None = None, data_type: str = "double") -> str:
        if not label or NOT_XML.search(label):
            label = f"step({len(self.fields) + 1})"
        elif label in self._taken:
            label = f"feature({label})"
        name = output_name(label, self._taken)
        self._taken.add(name)
        self.fields.append(element("DerivedField", printed, name=name, optype="continuous", dataType=data_type))
        return name

    def _use(self, operand: ex.Expression) -> Element:
        if isinstance(operand, ex.Constant):
            return _constant(operand.value)
        return field_ref(self.names[operand]) if operand in self.names else self._unnamed.pop(operand)[0]

    def _print(self, step: ex.Step) -> Element:
        match step:
            case ex.Constant(value):
                return _constant(value)
            case ex.Reference(column):
                return field_ref(column)
            case ex.Lookup():
                return _lookup(self._lookups[step])
            case ex.FillMissing(operand, value):
                return apply("if", apply("isMissing", self._use(operand)), _constant(value), self._use(operand))
            case ex.Arithmetic(symbol, left, right):
                return apply(symbol, self._use(left), self._use(right))
            case ex.Choose(left, comparison, right, then, otherwise):
                test = apply(_COMPARISONS[comparison], self._use(left), self._use(right))
                return self._guarded(apply("if", test, self._use(then), self._use(otherwise)), (left, right))
            case ex.Function("floor", (value,)):
                # Exact, and unlike JPMML's `floor` it is not limited to 32-bit integers.
                return apply("-", self._use(value), apply("modulo", self._use(value), _constant(1.0)))
            case ex.Function("float32", (value,)):
                return self._float32(value)
            case ex.Function(name, arguments):
                return self._guarded(apply(_FUNCTIONS[name], *map(self._use, arguments)), arguments)
        assert_never(step)

    def _guarded(self, printed: Element, operands: Sequence[ex.Expression]) -> Element:
        """Given a missing value, a comparison or function throws in JPMML, and a comparison is false in pypmml."""
        for operand in operands:
            if operand.may_be_missing:
                printed = apply("if", apply("isMissing", self._use(operand)), _constant(ex.MISSING), printed)
        return printed

    def _extended_sum(self, step: ex.Expression) -> tuple[Element, int]:
        """A chain of additions as one `sum`, because JPMML spends stack on every link."""
        printed, depth = self._unnamed.pop(step.operands[0])
        _, term_depth = self._unnamed.get(step.operands[1], (None, 0))
        printed.set("function", "sum")
        printed.append(self._use(step.operands[1]))
        return printed, max(depth, term_depth + 1)

    def _float32(self, value: ex.Expression) -> Element:
        rounded = self._use(value)
        if not isinstance(value, ex.Constant):
            # pypmml ignores dataType="float", so Veltkamp's splitting rounds to 24 bits first.
            wide = self._define(apply("*", rounded, _constant(_FLOAT32_SPLITTER)))
            rounded = apply("-", field_ref(wide), apply("-", field_ref(wide), self._use(value)))
        # Back to double at once, or JPMML would carry on in single precision.
        return field_ref(self._define(field_ref(self._define(rounded, data_type="float"))))


def _repeated(step: ex.Expression) -> Sequence[ex.Expression]:
    """The operands that are printed twice."""
    match step:
        case ex.FillMissing() | ex.Function("floor" | "float32"):
            return step.operands
        case ex.Choose() | ex.Function():
            return [operand for operand in step.operands[:2] if operand.may_be_missing]
    return ()


def _extends_sum(step: ex.Expression) -> bool:
    match step:
        case ex.Arithmetic("+", ex.Arithmetic("+")):
            return not step.may_be_missing  # `sum` would skip a missing term.
    return False


def _lookup(step: ex.Lookup) -> Element:
    column, table = step.column, dict(step.table)
    numbers = {text: value for text, value in step.table if math.isfinite(value)}
    default = step.otherwise if math.isfinite(step.otherwise) else None
    if_missing = step.if_missing if math.isfinite(step.if_missing) else None

    if not numbers:
        printed = _constant(step.otherwise)
    elif list(numbers.values()) == [1.0] and default == 0:
        printed = element("NormDiscrete", field=column, value=next(iter(numbers)), mapMissingTo=if_missing)
    else:
        rows = (
            element("row", element("category", text=text), element("number", text=number(value)))
            for text, value in numbers.items()
        )
        printed = element(
            "MapValues",
            element("FieldColumnPair", field=column, column="category"),
            element("InlineTable", *rows),
            outputColumn="number",
            dataType="double",
            mapMissingTo=if_missing,
            defaultValue=default,
        )

    # A table holds only numbers, so tests around it give the missing and invalid results.
    if numbers and math.isinf(step.otherwise):
        printed = apply("if", _is_in(column, numbers), printed, _constant(ex.INVALID))
    for value, is_such in ((ex.MISSING, math.isnan), (ex.INVALID, math.isinf)):
        if texts := [text for text in table if is_such(table[text])]:
            printed = apply("if", _is_in(column, texts), _constant(value), printed)
    if not numbers or math.isinf(step.otherwise) or math.isinf(step.if_missing):
        printed = apply("if", apply("isMissing", field_ref(column)), _constant(step.if_missing), printed)
    return printed


def _is_in(column: str, texts: Iterable[str]) -> Element:
    return apply("isIn", field_ref(column), *(element("Constant", text=text, dataType="string") for text in texts))


def _constant(value: float) -> Element:
    if math.isnan(value):
        return element("Constant", dataType="double", missing="true")
    if math.isinf(value):
        # PMML has no invalid constant. Whole numbers divided by zero stop JPMML, and leave pypmml with no cluster.
        return apply("/", *(element("Constant", text=digit, dataType="integer") for digit in "10"))
    return element("Constant", text=number(value), dataType="double")


def apply(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)


def field_ref(name: str) -> Element:
    return element("FieldRef", field=name)
