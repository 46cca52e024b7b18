"""How a long job says what it is doing, to whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float | None], None]

_watcher = ContextVar[Watcher | None]("watcher", default=None)


def stage(doing: str, fraction: float | None = None) -> None:
    """`fraction` is how much of this stage is done, if that is known."""
    if watcher := _watcher.get():
        watcher(doing, fraction)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Tell `watcher` of the stages of whatever this thread runs."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
