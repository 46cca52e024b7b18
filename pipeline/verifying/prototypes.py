"""Finds raw values that land near a model's centers, for a model that comes with no data.

Each number input has a *probe*: the last step that depends on it alone, such as its scaled logarithm. A search for
the raw value that gives the probe a center's coordinate undoes any preparation, with no need to know what it was.
"""

from collections import defaultdict

import numpy as np

from ...engine import Floats, evaluate
from ...model import Model
from ...model.expressions import Choose, Constant, Expression, Reference
from ...model.graph import columns_by_step

_POWERS = 2.0 ** np.concatenate([np.arange(-500, -64, 4), np.arange(-64, 64), np.arange(64, 501, 4)])
_LADDER = np.concatenate([[0.0], np.column_stack([_POWERS, -_POWERS]).ravel()])
_OFFSETS = np.array([0, *(sign * step / 8 for step in range(1, 9) for sign in (1, -1))])
_ROUNDS = 13
_MOST_THRESHOLDS = 32


def prototypes(model: Model, clusters: np.ndarray, random: np.random.Generator) -> Floats:
    """A row for each of `clusters`, with shape (clusters, inputs). Text inputs, and unused ones, are 0."""
    rows = np.zeros((len(clusters), len(model.inputs)))
    probes = _probes(model)
    if not probes:
        return rows
    places = [place for place, name in enumerate(model.input_names) if name in probes]
    nodes = [probes[model.input_names[place]] for place in places]
    targets = _targets(model, nodes, clusters, random)

    def probe(values: Floats) -> Floats:
        """From raw values (probes, ...), the probes' values in the same shape."""
        columns = np.zeros((len(model.inputs), values[0].size))
        columns[places] = values.reshape(len(places), -1)
        return np.nan_to_num(evaluate(model.inputs, nodes, list(columns)), nan=np.inf).reshape(values.shape)

    def closest(candidates: Floats, results: Floats, target: Floats) -> Floats:
        with np.errstate(over="ignore"):
            best = np.abs(results - target[..., None]).argmin(axis=-1, keepdims=True)
        return np.take_along_axis(candidates, best, axis=-1)[..., 0]

    marks = thresholds(model)
    ladder = np.array([[*np.resize(marks[model.input_names[at]], _MOST_THRESHOLDS), *_LADDER] for at in places])
    results = probe(ladder)
    found = np.column_stack([closest(ladder, results, target) for target in targets.T])
    radius = np.where(found == 0, 1.0, 4 * np.abs(found))
    for _ in range(_ROUNDS):
        candidates = found[..., None] + radius[..., None] * _OFFSETS
        found, radius = closest(candidates, probe(candidates), targets), radius / 8
    rows[:, places] = found.T
    return rows


def thresholds(model: Model) -> defaultdict[str, list[float]]:
    """By input, the constants that its raw value is compared with: limits, knots and markers for missing values."""
    found = defaultdict(list)
    for step in model.steps:
        match step:
            case Choose(Reference(name), _, Constant(at)) | Choose(Constant(at), _, Reference(name)) if np.isfinite(at):
                found[name].append(at)
    return found


def _probes(model: Model) -> dict[str, Expression]:
    sources = columns_by_step(model.steps)
    features = [feature.expression for feature in model.features]
    mixed_in = [operand for step in model.steps if len(sources[step]) > 1 for operand in step.operands]

    # Walk back from the steps that are mixed with other inputs, to the last one that they all come from.
    open_steps: defaultdict[frozenset[str], set[Expression]] = defaultdict(set)
    for step in mixed_in:
        open_steps[sources[step]].add(step)
    for step in reversed(model.steps):
        branches = open_steps[sources[step]]
        if len(sources[step]) == 1 and len(branches) > 1 and step in branches and step.operands:
            branches.remove(step)
            branches.update(operand for operand in step.operands if sources[operand])

    shared = [step for branches in open_steps.values() if len(branches) == 1 for step in branches]
    numbers = {step.column for step in model.steps if isinstance(step, Reference)}
    # Later entries win, so an input's first feature of its own comes before anything else.
    alone = (step for step in [*shared, *reversed(features)] if len(sources[step]) == 1)
    return {name: step for step in alone for name in sources[step] & numbers}


def _targets(model: Model, probes: list[Expression], clusters: np.ndarray, random: np.random.Generator) -> Floats:
    """Shape (probes, clusters). A probe that feeds many features, as before PCA, gets values of their usual size."""
    expressions = [feature.expression for feature in model.features]
    owners = {each.operands[0]: place for place, each in enumerate(expressions) if each.operands}
    owners |= {each: place for place, each in enumerate(expressions)}
    usual = random.choice(model.centers.ravel(), (len(probes), len(clusters))) / np.sqrt(len(probes))
    for row, probe in enumerate(probes):
        if probe in owners:
            usual[row] = model.centers[clusters, owners[probe]]
    return usual
