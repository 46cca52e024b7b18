"""Rows made to test a model: ordinary ones, gaps, unseen categories, and both sides of a boundary.

Ordinary rows hide a difference in the last bit. Two rows that are one double apart, in different clusters, show it.
"""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...engine import BAD_ROW, Engine, Floats
from ...model import UNSEEN, Model, TextInput
from ...scorers.readers import Feed
from ...scorers.runtimes import raw_rows
from .prototypes import prototypes, thresholds

RowKind = Literal["ordinary", "gaps", "unseen", "boundary"]
Steps = NDArray[np.uint64]

_MOST_PROTOTYPES = 32
_FAN = 8
"""Bisection cuts each range into this many parts at once, because a call costs more than a row."""
_SIGN = np.uint64(1 << 63)


def generate_rows(model: Model, count: int, feeds: Iterable[Feed] = (), seed: int = 0) -> dict[RowKind, pl.DataFrame]:
    """About `count` raw rows in all, by kind. Numbers are ones that the types of `feeds` can hold."""
    maker = _RowMaker(model, feeds, np.random.default_rng(seed))
    ordinary = maker.ordinary(max(2, count * 3 // 10))
    few = ordinary[: max(1, count // 10)]
    rows: dict[RowKind, Floats] = {
        "ordinary": ordinary,
        "gaps": maker.overwritten(few, maker.takes_gaps, np.nan),
        "unseen": maker.overwritten(few, maker.is_text & (maker.types != "boolean"), UNSEEN),
        "boundary": maker.boundary(ordinary, max(1, count // 4)),
    }
    return {kind: raw_rows(model, values.T) for kind, values in rows.items() if len(values)}


class _RowMaker:
    """Rows here are an engine's matrix, with shape (rows, inputs)."""

    def __init__(self, model: Model, feeds: Iterable[Feed], random: np.random.Generator) -> None:
        self.model, self.random, self.engine = model, random, Engine(model)
        declared = {name: feed for feed in feeds for name in feed.columns}
        fed = [declared.get(name, Feed((name,), (name,))) for name in model.input_names]
        self.types = np.array([feed.type for feed in fed])
        self.takes_gaps = np.array([feed.nullable or feed.type in ("double", "float", "string") for feed in fed])
        self.is_text = np.array([isinstance(column, TextInput) for column in model.inputs])

    def ordinary(self, count: int) -> Floats:
        """Rows around the centers and between them, with every category, and a few on each limit in the rules."""
        model, random = self.model, self.random
        centers = prototypes(model, random.permutation(model.k)[:_MOST_PROTOTYPES], random)
        spread = np.ptp(centers, axis=0) / 2
        spread = np.where(spread > 0, spread, np.where(centers[0] == 0, 1.0, np.abs(centers[0]) / 8))
        start, end = centers[np.arange(count) % len(centers)], random.choice(centers, count)
        noise = random.normal(size=start.shape) * random.choice([0.03, 0.3, 1.0], (count, 1))
        between = start + (end - start) * random.random((count, 1)) ** 2
        rows = between + noise * spread

        limits = thresholds(model)
        for column, cells in zip(model.inputs, rows.T, strict=True):
            if isinstance(column, TextInput):
                codes = random.permutation(len(column.vocabulary)) if column.vocabulary else [UNSEEN]
                cells[:] = random.permutation(np.resize(codes, count))
            elif marks := limits[column.name]:
                cells[random.choice(count, count // 20)] = random.choice(marks, count // 20)

        # Noise can push a value out of its valid range. Most such rows are worth more without it.
        retried = (self.engine.positions(self.representable(rows)) == BAD_ROW) & (np.arange(count) % 8 > 0)
        return self.representable(np.where(retried[:, None] & ~self.is_text, between, rows))

    def overwritten(self, rows: Floats, columns: NDArray[np.bool_], value: float) -> Floats:
        """`rows` with `value` in one of `columns` each, in turn. Later rows get it in more, and the last in all."""
        if not columns.any():
            return rows[:0]
        shares = np.linspace(-1, 1, len(rows))[:, None]
        hit = (self.random.random(rows.shape) < shares) & columns
        hit[np.arange(len(rows)), np.resize(self.random.permutation(np.flatnonzero(columns)), len(rows))] = True
        return np.where(hit, value, rows)

    def boundary(self, rows: Floats, pairs: int) -> Floats:
        """Pairs of rows in different clusters, which differ in one column and by the least that it can hold."""
        # Head from one row toward another, and sometimes far past it, changing only numbers.
        start, toward = self.random.choice(rows, (2, 6 * pairs))
        stretch = self.random.choice([1.0, 1.0, 1.0, 16.0], (len(start), 1))
        end = self.representable(np.where(self.is_text, start, start + (toward - start) * stretch))
        home, away = self.engine.positions(start), self.engine.positions(end)
        apart = (home != away) & (np.minimum(home, away) != BAD_ROW)
        start, end = start[apart][:pairs], end[apart][:pairs]
        if not len(start):
            return start

        # Take the columns from `end` one by one, to find the one that changes the cluster.
        turn = np.argsort(self.random.random(start.shape), axis=1)
        none, width = np.zeros(len(start), np.uint64), np.uint64(rows.shape[1])
        before, after = self._bisect(lambda taken: np.where(turn < taken[..., None], end, start), none, none + width)
        changed = before != after

        def with_value(steps: Steps) -> Floats:
            return self.representable(np.where(changed, _from_steps(steps)[..., None], before))

        low, high = np.sort([_to_steps(before[changed]), _to_steps(after[changed])], axis=0)
        return np.stack(self._bisect(with_value, low, high), axis=1).reshape(-1, rows.shape[1])

    def _bisect(self, rows_at: Callable[[Steps], Floats], low: Steps, high: Steps) -> tuple[Floats, Floats]:
        """The rows at two consecutive steps with different clusters, given that those at `low` and `high` differ."""
        home, pairs = self.engine.positions(rows_at(low)), np.arange(len(low))
        while (high - low > 1).any():
            stride = np.maximum((high - low) // _FAN, 1)
            inner = np.minimum(low + stride * np.arange(1, _FAN, dtype=np.uint64)[:, None], high)
            positions = self.engine.positions(rows_at(inner).reshape(inner.size, -1)).reshape(inner.shape)
            crossing = np.vstack([positions != home, np.ones(len(low), bool)]).argmax(axis=0)
            steps = np.vstack([low, inner, high])
            low, high = steps[crossing, pairs], steps[crossing + 1, pairs]
        return rows_at(low), rows_at(high)

    @np.errstate(over="ignore")
    def representable(self, rows: Floats) -> Floats:
        rows = rows.copy()
        single, whole, truth = (
            np.isin(self.types, types) & ~self.is_text for types in (["float"], ["long", "int"], ["boolean"])
        )
        rows[..., single] = rows[..., single].astype(np.float32)
        rows[..., whole] = np.rint(rows[..., whole])
        rows[..., truth] = rows[..., truth] > 0.5
        return rows


def _to_steps(values: Floats) -> Steps:
    """Number the doubles in order, so that adjacent doubles are one step apart."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _from_steps(steps: Steps) -> Floats:
    return np.where(steps & _SIGN, steps ^ _SIGN, ~steps).view(np.float64)
