"""Applies the DataDictionary's and MiningSchema's rules for missing, invalid and outlying values."""

import math
from dataclasses import replace
from functools import cache

from ....model import (
    Input,
    Interval,
    InvalidTreatment,
    NumberInput,
    NumberRules,
    OutlierTreatment,
    TextInput,
    TextRules,
    boolean_aliases,
    expressions as ex,
)
from ....model.expressions import INVALID, MISSING, Expression
from ....model.formulas import is_missing
from .budget import Budget
from .nodes import Node, parse_number
from .values import DATA_TYPES, DataType, Number, Table, Text, Value, as_number, float32, located, parse, whole

_USAGES = ("active", "predicted", "target", "supplementary", "group", "order", "frequencyWeight", "analysisWeight")
_OPTYPES = ("continuous", "categorical", "ordinal")
_MISSING_TREATMENTS = ("asIs", "asMean", "asMode", "asMedian", "asValue", "returnInvalid")
_INVALID_TREATMENTS: dict[str, InvalidTreatment] = {
    "returnInvalid": "return_invalid",
    "asIs": "as_is",
    "asMissing": "as_missing",
    "asValue": "as_value",
}
_OUTLIER_TREATMENTS: dict[str, OutlierTreatment] = {
    "asIs": "as_is",
    "asMissingValues": "as_missing",
    "asExtremeValues": "as_extreme",
}
_NODES_PER_RULE = 4
_CLOSURES = ("openOpen", "openClosed", "closedOpen", "closedClosed")
_FEW_CATEGORIES = 32
_BOOLEAN_ALIASES = (*boolean_aliases().items(), ("1", "true"), ("0", "false"))


def by_name(nodes: list[Node]) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in nodes:
        # Not `require`: a definition that nothing uses is not checked.
        if found.setdefault(node.element.get("name") or node.require("name"), node) is not node:
            raise node.invalid("this name is already taken")
    return found


def active_fields(model: Node) -> dict[str, Node]:
    listed = by_name(model.child("MiningSchema").children())
    return {name: node for name, node in listed.items() if node.choice("usageType", _USAGES, "active") == "active"}


def read_interval(node: Node) -> Interval:
    closure = node.choice("closure", _CLOSURES)
    low, high = node.number("leftMargin", -math.inf), node.number("rightMargin", math.inf)
    if low > high or low == math.inf or high == -math.inf:
        raise node.invalid("it holds no number")
    return Interval(low, high, closure.startswith("closed"), closure.endswith("Closed"))


def read_input(mining: Node, data: Node, budget: Budget) -> tuple[Input, Value]:
    """A column, and its value after the rules."""
    name, data_type = data.require("name"), declared_type(data)
    if data.flag("isCyclic", False):
        raise data.unsupported("isCyclic='1'")
    with located(mining):
        if data_type == "string":
            column = _text_input(mining, data)
            return column, _text_after_rules(column, None, budget)
        if data_type == "boolean":
            column = _boolean_input(mining, data)
            return column, as_number(_text_after_rules(column, None, budget), "boolean")
        rules = _number_rules(mining, data, data_type, budget)
        raw = ex.Reference(name)
        if data_type == "integer":
            value = _integer_after_rules(raw, rules)
        else:
            value = _number_after_rules(float32(raw) if data_type == "float" else raw, rules)
        if data_type == "float":  # A table may hold a marker in either precision, and both are flagged as gaps.
            written = _number_rules(mining, data, "double", budget).missing_values
            rules = replace(rules, missing_values=tuple(dict.fromkeys(written + rules.missing_values)))
        return NumberInput(name, replace(rules, missing_words=_missing_words(data))), Number(value, data_type)


def treat_again(value: Value, mining: Node, data: Node | None, budget: Budget) -> Value:
    """`value` as a segment sees it. A MiningField that states no rule takes it as the enclosing model left it."""
    stated = (
        mining.choice("invalidValueTreatment", _INVALID_TREATMENTS, "returnInvalid") != "returnInvalid",
        mining.choice("outliers", _OUTLIER_TREATMENTS, "asIs") != "asIs",
        mining.get("missingValueReplacement") is not None,
        _is_required(mining),
    )
    if not any(stated):
        return value
    with located(mining):
        if isinstance(value, Text):
            return _text_after_rules(_text_input(mining, data), value, budget)
        return Number(
            _number_after_rules(value.expression, _number_rules(mining, data, value.type, budget)), value.type
        )


def declared_type(data: Node) -> DataType:
    implied = "double" if data.choice("optype", _OPTYPES) == "continuous" else "string"
    return data.choice("dataType", DATA_TYPES, implied)  # Some producers of PMML 3 leave it out.


def _listed(data: Node | None, kind: str) -> tuple[str, ...]:
    values = data.children("Value") if data else []
    kinds = ("valid", "invalid", "missing")
    return tuple(each.require("value") for each in values if each.choice("property", kinds, "valid") == kind)


def _is_required(mining: Node) -> bool:
    mining.choice("optype", _OPTYPES, "continuous")
    required = mining.choice("missingValueTreatment", _MISSING_TREATMENTS, "asIs") == "returnInvalid"
    if required and mining.get("missingValueReplacement") is not None:
        raise mining.invalid("missingValueTreatment='returnInvalid' contradicts missingValueReplacement")
    return required


def _invalid_treatment(mining: Node) -> tuple[InvalidTreatment, str | None]:
    treatment = _INVALID_TREATMENTS[mining.choice("invalidValueTreatment", _INVALID_TREATMENTS, "returnInvalid")]
    replacement = mining.get("invalidValueReplacement")
    if treatment == "as_is" and replacement is not None:  # How it was said before PMML 4.4.
        treatment = "as_value"
    if (treatment == "as_value") != (replacement is not None):
        raise mining.invalid("invalidValueTreatment='asValue' and invalidValueReplacement go together")
    return treatment, replacement


def _text_input(mining: Node, data: Node | None) -> TextInput:
    if mining.choice("outliers", _OUTLIER_TREATMENTS, "asIs") != "asIs" or (data and data.children("Interval")):
        raise mining.unsupported("an Interval or outliers on a field that is not a number")
    valid = _listed(data, "valid")
    invalid, invalid_replacement = _invalid_treatment(mining)
    rules = TextRules(
        missing_values=tuple(filter(None, _listed(data, "missing"))),
        invalid_values=_listed(data, "invalid"),
        closed=bool(valid),
        invalid=invalid,
        invalid_replacement=invalid_replacement,
        replacement=mining.get("missingValueReplacement"),
        required=_is_required(mining),
    )
    return TextInput(mining.require("name"), tuple(filter(None, dict.fromkeys(valid))), rules=rules)


def _boolean_input(mining: Node, data: Node) -> TextInput:
    def spelled(text: str | None) -> str | None:
        return text and ("true" if parse(text, "boolean") else "false")

    column = _text_input(mining, data)
    categories = tuple(filter(None, dict.fromkeys(map(spelled, column.categories)))) or ("false", "true")
    rules = replace(
        column.rules,
        closed=True,
        invalid="return_invalid" if column.rules.invalid == "as_is" else column.rules.invalid,
        invalid_replacement=spelled(column.rules.invalid_replacement),
        replacement=spelled(column.rules.replacement),
    )
    aliases = tuple(pair for pair in _BOOLEAN_ALIASES if pair[1] in set(categories) - set(rules.invalid_values))
    return TextInput(column.name, categories, aliases, rules)


def _text_after_rules(column: TextInput, source: Text | None, budget: Budget) -> Text:
    """The rules of `column`, applied to `source` or else to the raw column."""
    rules = column.rules
    closed = rules.closed and rules.invalid != "as_is"
    opened = replace(column, rules=replace(rules, closed=False))
    markers = len(rules.missing_values) + len(rules.invalid_values)

    def of_source(raw: Expression) -> Expression:
        assert isinstance(raw, ex.Lookup)
        return source.lookup(dict(raw.table), raw.otherwise, raw.if_missing) if source else raw

    @cache
    def is_listed() -> Expression:
        budget.spend(len(column.vocabulary))
        listed = of_source(ex.lookup(column.name, dict.fromkeys(column.vocabulary, 1.0), 0.0, 1.0))
        return ex.choose(listed, "==", 1.0, 1.0, 0.0)  # Unlike a lookup, this is never merged into its users.

    def lookup(table: Table, otherwise: float, if_missing: float) -> Expression:
        budget.spend(len(table) + markers)
        if closed and len(column.categories) > len(table) + _FEW_CATEGORIES:
            # One-hot features share one test of validity. With a list in each, their size would be quadratic.
            unlisted = column.if_invalid(table, otherwise, if_missing)
            return ex.choose(is_listed(), "==", 1.0, of_source(opened.lookup(table, otherwise, if_missing)), unlisted)
        budget.spend(len(column.categories) if closed else 0)
        return of_source(column.lookup(table, otherwise, if_missing))

    labels = column.categories if closed else source.labels if source else None
    replacements = (text for text in (rules.replacement, rules.invalid_replacement) if text is not None)
    return Text(lookup, None if labels is None else (*labels, *replacements))


def _number_rules(mining: Node, data: Node | None, data_type: DataType, budget: Budget) -> NumberRules:
    def typed(value: float) -> float:
        return parse(repr(value), data_type) if math.isfinite(value) else value

    def listed(kind: str) -> tuple[float, ...]:
        # A marker such as "NA" or "NaN" never reaches the model as a number.
        numbers = map(parse_number, _listed(data, kind))
        return tuple(typed(number) for number in numbers if number is not None and math.isfinite(number))

    budget.spend(_NODES_PER_RULE * len(data.children()) if data else 0)
    # Unlike the other numbers here, the margins of an Interval are doubles to JPMML even on a float field.
    valid = [read_interval(each) for each in data.children("Interval")] if data else []
    points = (parse(text, data_type) for text in _listed(data, "valid"))
    valid += [Interval(point, point) for point in points if math.isfinite(point)]
    invalid, invalid_replacement = _invalid_treatment(mining)
    replacement = mining.get("missingValueReplacement")
    rules = NumberRules(
        missing_values=listed("missing"),
        invalid_values=listed("invalid"),
        valid=tuple(valid),
        invalid=invalid,
        invalid_replacement=parse(invalid_replacement, data_type),
        replacement=INVALID
        if _is_required(mining)
        else parse(None if replacement == "NaN" else replacement, data_type),
    )
    outliers = _OUTLIER_TREATMENTS[mining.choice("outliers", _OUTLIER_TREATMENTS, "asIs")]
    if outliers == "as_is":
        return rules
    low, high = mining.number("lowValue", -math.inf), mining.number("highValue", math.inf)
    if low > high or (math.isinf(low) and math.isinf(high)):
        raise mining.invalid("outliers needs a lowValue or a highValue, and lowValue may not be the greater")
    return replace(rules, outliers=outliers, low=typed(low), high=typed(high))


def _missing_words(data: Node) -> tuple[str, ...]:
    words: list[str] = []
    for text in filter(None, map(str.strip, _listed(data, "missing"))):
        if (number := parse_number(text)) is None:
            words.append(text)
        elif math.isinf(number):  # A table may hold it as a number, which has its own spelling.
            words += [text, str(number)]
    return tuple(dict.fromkeys(words))


def _integer_after_rules(raw: Expression, rules: NumberRules) -> Expression:
    """A fraction is invalid, unless it is declared to be missing."""
    for marker in rules.missing_values:
        if not marker.is_integer():
            raw = ex.choose(raw, "==", marker, MISSING, raw)
    outcome = {"as_missing": MISSING, "as_value": rules.invalid_replacement}.get(rules.invalid, INVALID)
    if math.isfinite(outcome) and (outcome in rules.missing_values or not rules.low <= outcome <= rules.high):
        # The rules would change this replacement, but it is final.
        value = ex.choose(ex.call("floor", raw), "==", raw, _number_after_rules(raw, rules), outcome)
        return ex.fill_missing(value, rules.replacement)
    return _number_after_rules(whole(raw, outcome), rules)


def _number_after_rules(raw: Expression, rules: NumberRules) -> Expression:
    def applied(rules: NumberRules) -> Expression:
        return _substituted(NumberInput("raw", rules).value, raw)

    if rules.invalid != "as_is" or rules.outliers == "as_is" or not (rules.valid or rules.invalid_values):
        return applied(rules)
    # Only a valid value can be an outlier, so an invalid one that passes as it is escapes that rule.
    unfilled = replace(rules, replacement=MISSING)
    plain = replace(unfilled, outliers="as_is")
    valid_only = applied(replace(plain, invalid="as_missing"))
    value = ex.choose(is_missing(valid_only), "==", 1.0, applied(plain), applied(unfilled))
    return ex.fill_missing(value, rules.replacement)


def _substituted(expression: Expression, raw: Expression) -> Expression:
    """`expression` with `raw` in the place of its one Reference."""
    new: dict[Expression, Expression] = {}
    for step in ex.ordered_steps([expression]):
        match step:
            case ex.Reference():
                new[step] = raw
            case ex.FillMissing(operand, value):
                new[step] = ex.fill_missing(new[operand], value)
            case ex.Arithmetic(symbol, left, right):
                new[step] = ex.arithmetic(symbol, new[left], new[right])
            case ex.Choose(left, comparison, right, then, otherwise):
                new[step] = ex.choose(new[left], comparison, new[right], new[then], new[otherwise])
            case _:
                assert isinstance(step, ex.Constant)
                new[step] = step
    return new[expression]
