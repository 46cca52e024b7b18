"""Keeps the expressions built from one file within the limit."""

from ....model.limits import MAX_EXPRESSION_NODES, check_limit


class Budget:
    """Expression nodes and lookup entries are paid for before they are built."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, nodes: int) -> None:
        self._spent += nodes
        check_limit(self._spent, MAX_EXPRESSION_NODES, "expression nodes and lookup entries")
