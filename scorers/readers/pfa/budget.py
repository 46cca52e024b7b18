"""Keeps the work of following an action in proportion to the action's size."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ....model import InvalidModelError
from ....model.expressions import Expression, Lookup
from ....model.limits import (
    FREE_PFA_STEPS,
    MAX_EXPRESSION_NODES,
    MAX_PFA_FUNCTION_FORMS,
    MAX_PFA_STEPS,
    MAX_SAVED_PFA_STEPS,
    PFA_STEPS_PER_FORM,
    PFA_STEPS_PER_ITEM,
    check_limit,
)
from .values import Value


class Budget:
    """Code earns steps the first time that it is reached, so only loops and repeated calls can run out."""

    def __init__(self) -> None:
        self._spent, self._allowed = 0, FREE_PFA_STEPS
        self._reached: set[int] = set()
        self._nodes: set[bytes] = set()

    def reach(self, form: object, items: int = 0) -> None:
        if id(form) not in self._reached:
            self._reached.add(id(form))
            earned = self._allowed + PFA_STEPS_PER_FORM + PFA_STEPS_PER_ITEM * items
            self._allowed = min(earned, self._spent + MAX_SAVED_PFA_STEPS, MAX_PFA_STEPS)

    def spend(self, steps: int) -> None:
        self._spent += steps
        if self._spent > self._allowed:
            raise InvalidModelError(
                f"the action's loops and function calls expand past {self._allowed:,} steps, the limit for its size"
            )

    def count(self, result: Value) -> Value:
        """Pay for a value that was just built, and return it."""
        if isinstance(result, Expression):
            self.spend(2 + len(result.table) if isinstance(result, Lookup) else 2)
            self._nodes.add(result.digest)
            check_limit(len(self._nodes), MAX_EXPRESSION_NODES, "expression nodes")
        elif isinstance(result, list | dict | str):
            self.spend(len(result))
        return result


def check_calls(functions: Mapping[str, Any]) -> None:
    """Refuse functions that call each other into a huge expansion, before any time goes into the action."""

    @cache
    def size(name: str) -> int:
        total, pending = 0, [functions[name]]
        while pending:
            if isinstance(form := pending.pop(), dict):
                total += 1 + sum(size(key[2:]) for key in form if key.startswith("u.") and key[2:] in functions)
                pending.extend(form.values())
            elif isinstance(form, list):
                pending.extend(form)
        return total

    for name in functions:
        check_limit(size(name), MAX_PFA_FUNCTION_FORMS, "expressions in one function, with its calls written out")
