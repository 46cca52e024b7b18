"""The data behind the Scatter tab: sampled rows and the centers, by column and on two principal components."""

import math
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ...engine import Engine, Floats
from ...model import Model, TextInput
from ...model.graph import columns_behind, missing_markers
from ..cells import commonest_state, state_labels
from ..figure_texts import percent, told_apart
from ..measuring import SAMPLED_POINTS, CategoryStates, filled_features, observed, thinned, weight_factors
from ..records import Points, figures
from ..summary import Summary
from ..wording import number_shift
from .view import View

_MOST_VALUES = 100_000
_MOST_PROJECTED_VALUES = 1_600_000
_LEAST_POINTS = 250
_GRID_STEPS = 30
_SEARCH_WIDTH = 32
_SEARCH_ROUNDS = 4


@dataclass(frozen=True)
class Axis:
    title: str
    values: list[int | float | None]
    centers: list[int | float | None]
    jitter: bool
    labels: list[str] | None = None
    """For a text column, what each value stands for."""


@dataclass(frozen=True)
class Scatter:
    """Holds no cluster's name, so that it can be read back from a page and shown under other names."""

    members: list[int]
    """For each row, the place of its cluster among those shown, or -1."""
    columns: list[Axis]
    opening: list[int]
    components: list[Axis]

    def suits(self, view: View) -> bool:
        sizes = {(len(axis.values), len(axis.centers)) for axis in self.columns + self.components}
        places = range(-1, len(view.clusters))
        return sizes == {(len(self.members), len(view.clusters))} and all(each in places for each in self.members)


def drawn_columns(model: Model, view: View) -> list[str]:
    clustered = columns_behind(feature.expression for feature in model.features)
    return [name for name in view.columns if name in clustered]


def scatter_data(summary: Summary, model: Model, view: View) -> Scatter:
    drawn = set(columns := drawn_columns(model, view))
    most = min(_MOST_VALUES // max(len(columns), 1), _MOST_PROJECTED_VALUES // len(model.features))
    points = _points(summary, model, max(most, _LEAST_POINTS))
    places = [place for place, name in enumerate(model.input_names) if name in drawn]
    seen = observed(points.values, model, missing_markers(model.steps), places)
    values = {model.input_names[place]: each for place, each in zip(places, seen.T, strict=True)}
    inputs = dict(zip(model.input_names, model.inputs, strict=True))
    axes, titles = [], told_apart(columns, 48)
    for name in columns:
        if isinstance(column := inputs[name], TextInput):
            axes.append(_text_axis(titles[name], summary, view, column, values[name]))
        else:
            centers = np.array([each.cluster.center[name] for each in view.clusters], dtype=float)
            axes.append(_number_axis(titles[name], values[name], centers, summary.population.std[name]))

    shown = np.full(model.k, -1)
    shown[[each.position for each in view.clusters]] = range(len(view.clusters))
    with threadpool_limits(1):  # On matrices this small, a busy machine's threads spend seconds waiting for each other.
        components = _component_axes(summary, model, view, points)
    return Scatter(shown[points.positions].tolist(), axes, _opening_pair(summary, columns, axes), components)


def _opening_pair(summary: Summary, columns: list[str], axes: list[Axis]) -> list[int]:
    """The most telling number column, and the one that adds most to it. The second most telling often repeats it."""
    numbers = [place for place, name in enumerate(columns) if name in summary.population.center]
    if len(numbers) < 2:
        return [*numbers, *(place for place in range(len(columns)) if place not in numbers), 0, 0][:2]
    varied = [place for place in numbers if not axes[place].jitter]
    numbers = varied if len(varied) >= 2 else numbers  # A column of few values draws only stripes.
    clusters = [each for each in summary.clusters if each.mean]
    shifts = [
        [number_shift(each.mean[columns[place]], summary.population, columns[place]) for each in clusters]
        for place in numbers
    ]
    first, *others = np.array(shifts) * np.sqrt([each.proportion for each in clusters])
    added = [np.linalg.norm(each - first * (each @ first) / (first @ first or 1.0)) for each in others]
    return [numbers[0], numbers[1 + int(np.argmax(np.round(added, 2)))]]


def _points(summary: Summary, model: Model, most: int) -> Points:
    if summary.points is None:
        return Points(np.empty((0, len(model.inputs))), np.empty(0, dtype=np.int32), np.empty(0))
    points = thinned(summary.points, np.array([each.weight for each in summary.clusters]), most, seed=0)
    # That keeps a row of every cluster, which is too many if there are thousands.
    step = len(points.values) // min(most, SAMPLED_POINTS) + 1 if len(points.values) > min(most, SAMPLED_POINTS) else 1
    return Points(points.values[::step], points.positions[::step], points.weights[::step])


def _number_axis(title: str, values: Floats, centers: Floats, spread: float | None) -> Axis:
    # Far finer than a screen can show, and no finer, to keep the page small.
    decimals = 4 - math.floor(math.log10(spread)) if spread else 6

    def rounded(numbers: Floats) -> list[float | None]:
        return [None if value is None else round(value, decimals) + 0.0 for value in figures(numbers)]

    seen = values[np.isfinite(values)]
    on_grid = len(seen) > _GRID_STEPS and (seen % 1 == 0).all() and np.ptp(seen) <= _GRID_STEPS
    return Axis(title, rounded(values), rounded(centers), bool(on_grid))


def _text_axis(title: str, summary: Summary, view: View, column: TextInput, codes: Floats) -> Axis:
    """Categories become places on the axis. A center is drawn at its cluster's commonest state, as in Center Points."""
    categories, states = CategoryStates.of(column), summary.states[column.name]
    places = {state: place for place, state in enumerate(states)}
    values = [places[categories.states[state]] for state in categories.classify(codes)]
    centers = [commonest_state(each.cluster, column.name) for each in view.clusters]
    labels = state_labels(states, 30)
    used = {
        place: turn for turn, place in enumerate(sorted({*values, *(each for each in centers if each is not None)}))
    }
    return Axis(
        title,
        [used[place] for place in values],
        [None if place is None else used[place] for place in centers],
        jitter=True,
        labels=[labels[place] for place in used],
    )


def _component_axes(summary: Summary, model: Model, view: View, points: Points) -> list[Axis]:
    """The two directions of most variance among the points, or among the centers if there are no points."""
    centers = model.centers * weight_factors(model)
    if len(points.values):
        engine = Engine(model, threads=1)
        rows, weights = filled_features(engine, points.values, points.positions), points.weights
    else:
        rows, weights = centers, np.array([each.weight for each in summary.clusters])
    mean = weights @ rows / weights.sum()
    rows = rows - mean
    spread = rows * np.sqrt(weights / weights.sum())[:, None]
    axes = []
    for order, direction in enumerate(_directions(spread), 1):
        std, title = float(np.linalg.norm(spread @ direction)), f"Component {order}"
        if len(points.values) and std:
            title += f" ({percent((std / float(np.linalg.norm(spread))) ** 2, 0)} of variance)"
        shown = (centers[[each.position for each in view.clusters]] - mean) @ direction
        axes.append(_number_axis(title, rows[: len(points.values)] @ direction, shown, std))
    return axes


def _directions(spread: Floats) -> Floats:
    """The first two right singular vectors, by subspace iteration, which is linear in the width. Zero if absent."""
    spread = spread / (max(spread.max(), -spread.min()) or 1.0)
    basis = np.random.default_rng(0).standard_normal((spread.shape[1], _SEARCH_WIDTH))
    for _ in range(_SEARCH_ROUNDS):
        basis = np.linalg.qr(spread.T @ (spread @ basis)).Q
    _, strengths, turned = np.linalg.svd(spread @ basis, full_matrices=False)
    directions = np.zeros((2, spread.shape[1]))
    for direction, found, strength in zip(directions, turned @ basis.T, strengths, strict=False):
        if strength > 1e-9 * strengths[0]:
            direction[:] = found * np.sign(found[np.abs(found).round(9).argmax()])
    return directions
