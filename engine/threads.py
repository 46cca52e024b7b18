"""One pool of threads for kernels that release the GIL, and what a fork does to threads."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..model import UsageError, option

Item = TypeVar("Item")
Result = TypeVar("Result")

_errors = ContextVar[tuple[dict[int, BaseException], ...]]("errors", default=())
"""Those of each `parallel_map` that this thread is working for."""
_THREADS = Path("/proc/self/task")
_POLARS_WORKER = re.compile(rb"polars-[0-9]|async-executor")


class _PolarsThreads:
    """Polars starts its workers once. A child forked after that has none, and would wait for them forever."""

    def __init__(self) -> None:
        self.wanted = self.started = self.lost = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._look, after_in_child=self._lose)

    def _look(self) -> None:
        if not _THREADS.is_dir():  # Only Linux lists them.
            self.started = self.wanted
        for name in _THREADS.glob("*/comm"):
            with suppress(OSError):
                self.started = self.started or bool(_POLARS_WORKER.match(name.read_bytes()))

    def _lose(self) -> None:
        self.lost = self.started


_polars_threads = _PolarsThreads()


def is_forked() -> bool:
    """Whether this process was forked from one in which Polars had run, so that Polars cannot run here."""
    return _polars_threads.lost


def check_not_forked() -> None:
    """Call this before Polars is given any work."""
    _polars_threads.wanted = True
    if is_forked():
        raise UsageError(
            "This process was forked after its parent had used Polars, which reads kferry's tables and would hang "
            'here. Start the workers with multiprocessing.get_context("spawn"), or use threads'
        )


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise UsageError(f"{option('threads')} must be 1 or more, not {threads}")
    return threads


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`work` on each item, with results in order. If items fail, the first one's error is raised.

    The caller works too and never waits for a helper that has not begun, so calls may nest.
    """
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    keep_freed_memory()
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    queue, lock = iter(range(len(items))), threading.Lock()

    enclosing = _errors.get()

    def drain() -> None:
        token = _errors.set((*enclosing, errors))
        try:
            while not errors:
                with lock:
                    index = next(queue, None)
                if index is None:
                    return
                try:
                    results[index] = work(items[index])
                except BaseException as error:
                    errors[index] = error
        finally:
            _errors.reset(token)

    helpers = []
    try:
        helpers += [_pool(os.getpid()).submit(drain) for _ in range(min(threads, len(items)) - 1)]
        drain()
        _wait(helpers)
    except BaseException as error:  # A signal came between two items. The helpers still use the caller's memory.
        errors[-1] = error
        _wait(helpers)
    if errors:
        raise next(iter(_stops(errors)), errors[min(errors)])
    return results


def stop_if_abandoned() -> None:
    """Long work calls this now and then. A signal reaches only the main thread, and this passes it on."""
    for errors in _errors.get():
        for stop in _stops(errors):
            raise stop


def _stops(errors: dict[int, BaseException]) -> list[BaseException]:
    return [error for error in errors.copy().values() if isinstance(error, KeyboardInterrupt | SystemExit)]


def _wait(helpers: Sequence[Future[None]]) -> None:
    for helper in helpers:
        if not helper.cancel():
            helper.result()


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's buffers back to the system, only to fault them in again.

    Its limits follow the largest block freed so far, up to 32 MiB (see mallopt). The block is never touched.
    """
    bytes(31 * 2**20)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    # Keyed by process, because threads do not survive a fork. They start only when needed.
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="kferry")
