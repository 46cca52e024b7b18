"""Declares the inputs, with as many of their rules as the DataDictionary and MiningSchema can state.

A Model's expressions already hold every rule. So a rule is declared only where the expressions prove to be built
on it. Otherwise the field is left bare, and the transformations spell the rule out.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from ...model import Input, Interval, Model, NumberInput, NumberRules, TextInput, TextRules, expressions as ex
from ...model.graph import columns_behind
from .elements import Element, check_text, element

_INVALID = {"as_is": "asIs", "as_missing": "asMissing", "as_value": "asValue", "return_invalid": "returnInvalid"}
_OUTLIERS = {"as_missing": "asMissingValues", "as_extreme": "asExtremeValues"}


@dataclass(frozen=True)
class Declarations:
    inputs: list[Input]
    """The model's inputs, with only the rules that the file declares."""
    lookups: dict[ex.Expression, ex.Lookup]
    """For each lookup of raw text, the one that gives the same result after the declared rules."""


def declare(model: Model) -> Declarations:
    always_used = {feature.expression for feature in model.features}
    for step in reversed(model.steps):
        if step in always_used:
            always_used.update(step.operands[:2])  # Not the branches of a choice.

    numbers = _declare_numbers(model, always_used)
    lookups: dict[str, list[ex.Lookup]] = defaultdict(list)
    for step in model.steps:
        if isinstance(step, ex.Lookup):
            lookups[step.column].append(step)

    declared = Declarations([], {})
    for column in model.inputs:
        check_input_text(column)
        if isinstance(column, TextInput):
            raw = lookups[column.name]
            column, treated = _declare_text(column, raw, may_refuse=not always_used.isdisjoint(raw))
            declared.lookups.update(zip(raw, treated, strict=True))
        else:
            # No expression holds these, so they are declared even where the other rules are not.
            words = column.rules.missing_words
            for word in words:
                check_text(word, f"this missing value of {column.name!r}:")
            column = NumberInput(column.name, replace(numbers[column.name].rules, missing_words=words))
        declared.inputs.append(column)
    return declared


def check_input_text(column: Input) -> None:
    check_text(column.name, "the column name")
    for text in column.vocabulary if isinstance(column, TextInput) else ():
        check_text(text, f"this category of {column.name!r}:")


def _declare_numbers(model: Model, always_used: set[ex.Expression]) -> dict[str, NumberInput]:
    # A model read from PFA or ONNX has bare inputs, but its imputation still belongs in the MiningSchema.
    fills = {step.operand: step.value for step in model.steps if isinstance(step, ex.FillMissing)}
    candidates = []
    for column in model.inputs:
        if isinstance(column, NumberInput):
            if column.rules == NumberRules() and column.value in fills:
                column = NumberInput(column.name, NumberRules(replacement=fills[column.value]))
            rules = column.rules
            # A declared rule refuses a row even when the features would not have looked at the value.
            refuses = rules.invalid == "return_invalid" or math.isinf(rules.replacement)
            fits = _can_state(rules) and (column.value in always_used or not refuses)
            candidates.append(column if fits else NumberInput(column.name))

    results = (feature.expression for feature in model.features)
    used_raw = columns_behind(results, given={column.value for column in candidates})
    return {each.name: NumberInput(each.name) if each.name in used_raw else each for each in candidates}


def _can_state(rules: NumberRules) -> bool:
    numbers = [*rules.missing_values, *rules.invalid_values]
    if rules.outliers != "as_is":
        numbers += [rules.low, rules.high]  # pypmml fails without both.
    if rules.invalid == "as_value":
        numbers.append(rules.invalid_replacement)
    proper = all(each.low < each.high or each == Interval(each.low, each.low) for each in rules.valid)
    bounded = all(math.isfinite(each.low) or math.isfinite(each.high) for each in rules.valid)
    return proper and bounded and rules.low <= rules.high and all(map(math.isfinite, numbers))


def _declare_text(column: TextInput, raw: list[ex.Lookup], may_refuse: bool) -> tuple[TextInput, list[ex.Lookup]]:
    # To a runtime, an alias is one more category, which the lookups give the same number.
    spellings = tuple(filter(None, dict.fromkeys([*column.categories, *(alias for alias, _ in column.aliases)])))
    rules = column.rules
    ruled = TextInput(column.name, spellings, rules=replace(rules, closed=rules.closed and bool(spellings)))
    refuses = rules.required or rules.invalid == "return_invalid"
    complete = rules.replacement != "" and (rules.invalid != "as_value" or rules.invalid_replacement)
    if rules != TextRules() and complete and (may_refuse or not refuses):
        for text in filter(None, (rules.replacement, rules.invalid_replacement)):
            check_text(text, f"this replacement for {column.name!r}:")
        treated = [_after_rules(ruled, each) for each in raw]
        if raw == [ruled.lookup(dict(each.table), each.otherwise, each.if_missing) for each in treated]:
            return ruled, treated
    return TextInput(column.name, spellings), raw


def _after_rules(column: TextInput, raw: ex.Lookup) -> ex.Lookup:
    rules = column.rules
    table, otherwise, if_missing = dict(raw.table), raw.otherwise, raw.if_missing
    if _is_closed(column):
        table, otherwise = {text: table.get(text, otherwise) for text in column.categories}, 0.0
        if rules.invalid_replacement:
            table.setdefault(rules.invalid_replacement, raw.otherwise)
    for text in (*rules.missing_values, *(rules.invalid_values if rules.invalid != "as_is" else ())):
        table.pop(text, None)
    if rules.required:
        if_missing = ex.MISSING
    elif rules.replacement:
        table.setdefault(rules.replacement, if_missing)
        if_missing = ex.MISSING
    treated = ex.lookup(raw.column, table, otherwise, if_missing)
    assert isinstance(treated, ex.Lookup)
    return treated


def _is_closed(column: TextInput) -> bool:
    return column.rules.closed and column.rules.invalid != "as_is"


def data_field(column: Input) -> Element:
    rules = column.rules
    missing, invalid = rules.missing_values, rules.invalid_values if rules.invalid != "as_is" else ()
    if isinstance(column, TextInput):
        # Listing the categories makes any other text invalid, which is harmless only when it passes as it is.
        listed = column.categories if _is_closed(column) or rules.invalid == "as_is" else ()
        valid = [element("Value", value=text) for text in listed if text not in missing and text not in invalid]
        missing, types = dict.fromkeys(("", *missing)), {"optype": "categorical", "dataType": "string"}
    else:
        valid = [_interval(each) for each in column.rules.valid if rules.invalid != "as_is"]
        missing, types = (*missing, *column.rules.missing_words), {"optype": "continuous", "dataType": "double"}
    return element(
        "DataField",
        *valid,
        *(element("Value", value=value, property="missing") for value in missing),
        *(element("Value", value=value, property="invalid") for value in invalid),
        name=column.name,
        **types,
    )


def _interval(interval: Interval) -> Element:
    return element(
        "Interval",
        closure=("closed" if interval.low_closed else "open") + ("Closed" if interval.high_closed else "Open"),
        leftMargin=_finite(interval.low),
        rightMargin=_finite(interval.high),
    )


def mining_field(column: Input) -> Element:
    rules = column.rules
    outliers = {}
    if isinstance(rules, TextRules):
        required, replacement = rules.required, None if rules.required else rules.replacement
    else:
        required, replacement = math.isinf(rules.replacement), _finite(rules.replacement)
        if rules.outliers != "as_is":
            outliers = {"outliers": _OUTLIERS[rules.outliers], "lowValue": rules.low, "highValue": rules.high}
    # With no invalid numbers declared, PMML's default treatment is left to refuse text in a number field.
    all_valid = isinstance(rules, NumberRules) and rules.invalid == "as_is"
    return element(
        "MiningField",
        name=column.name,
        **outliers,
        missingValueReplacement=replacement,
        missingValueTreatment="returnInvalid" if required else None,
        invalidValueTreatment=None if all_valid else _INVALID[rules.invalid],
        invalidValueReplacement=rules.invalid_replacement if rules.invalid == "as_value" else None,
    )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
