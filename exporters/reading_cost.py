"""Upper bounds on the work that the readers spend on a model, held against the limits at which they give up.

The readers count as they go, so a writer cannot use their code. tests/exporters/test_limits.py reads every kind
of model with the limits lowered to these bounds.
"""

from typing import NamedTuple, assert_never

from ..model import Model, TextInput, expressions as ex
from ..model.limits import FREE_PFA_STEPS, MAX_PFA_STEPS, MAX_SAVED_PFA_STEPS, PFA_STEPS_PER_ITEM, check_limit

MOST_COMPARED_ENTRIES = 4
"""In ONNX, a lookup with more entries is written as a table, which has a slot for every category."""


def expanded_nodes(model: Model) -> int:
    """The expression nodes and lookup entries that any reader builds, with the guards that a format adds."""
    spellings = {each.name: len(each.vocabulary) for each in model.inputs if isinstance(each, TextInput)}

    def nodes(step: ex.Step) -> int:
        match step:
            case ex.Reference() | ex.Constant():
                return 0
            case ex.Lookup(column, table):
                compared = len(table) + (step.if_missing != step.otherwise)
                return 3 + 5 * compared + (spellings[column] if compared > MOST_COMPARED_ENTRIES else 0)
            case ex.FillMissing():
                return 4
            case ex.Arithmetic(symbol):
                return 12 if step.may_be_missing else 4 if symbol == "/" else 1
            case ex.Choose() | ex.Function():
                return 16 if step.may_be_missing else 8
        assert_never(step)

    # An operation on a lookup goes through its entries again.
    reused = sum(len(each.table) for step in model.steps for each in step.operands if isinstance(each, ex.Lookup))
    ends = 4 * len(model.inputs) + 4 * len(model.features)
    return ends + sum(spellings.values()) + sum(map(nodes, model.steps)) + 2 * reused


class PfaSteps(NamedTuple):
    """The steps that following kferry's action takes, by what pays for them."""

    preparing: int
    """Deriving the features, where each expression earns more than it takes."""
    measuring: int
    """The loops over the features, which spend what those have earned."""
    choosing: int
    """Going through the centers, which earn nothing."""


def pfa_steps(model: Model, objects: int) -> PfaSteps:
    entries = sum(len(step.table) for step in model.steps if isinstance(step, ex.Lookup))
    plain = all((each.weight, each.compare) == (1, "difference") for each in model.features)
    per_feature = 50 if plain and not model.may_miss_features else PFA_STEPS_PER_ITEM
    return PfaSteps(
        preparing=6 * objects + 8 * entries + 30 * len(model.inputs),
        measuring=per_feature * len(model.features),
        choosing=model.k + model.centers.size // 60,
    )


def check_pfa_steps(model: Model, objects: int) -> None:
    steps = pfa_steps(model, objects)
    check_limit(steps.choosing, FREE_PFA_STEPS, "steps in going through its centers")
    check_limit(steps.measuring + steps.choosing, MAX_SAVED_PFA_STEPS, "steps in measuring its features")
    check_limit(sum(steps), MAX_PFA_STEPS, "steps in its action")
