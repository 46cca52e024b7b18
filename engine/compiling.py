"""How kernels are compiled and cached. Numba is imported only when a kernel is defined.

The disk cache, and the options that trim a kernel's overhead, use Numba's private names. Each use is guarded, so a
Numba without them costs only time.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

on_compile: list[Callable[[], None]] = []
"""Called whenever a kernel is not in the disk cache and has to be compiled."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point that releases the GIL, keeps strict IEEE arithmetic and allocates nothing."""
    dispatcher = _dispatcher(function, nogil=True)
    with suppress(AttributeError):
        dispatcher._cache = _KernelCache(function, dispatcher._cache)
    return dispatcher


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return _dispatcher(function, **_if_known(no_cpython_wrapper=True), forceinline=True)


@cache
def cpu_features() -> str:
    """Those that Numba compiles for, such as "+avx2,+fma"."""
    from llvmlite.binding import get_host_cpu_features
    from numba import config

    if (chosen := getattr(config, "CPU_FEATURES", None)) is not None:
        return str(chosen)
    with suppress(RuntimeError):  # LLVM cannot ask every processor.
        features = get_host_cpu_features().flatten()
        return features if getattr(config, "ENABLE_AVX", True) else features.replace("+avx", "-avx")
    return ""


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    from numba import njit

    return njit(**options, **_if_known(_nrt=False, no_cfunc_wrapper=True), error_model="numpy")(function)


def _if_known(**options: bool) -> dict[str, Any]:
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


class _KernelCache:
    """Numba's disk cache, but whatever goes wrong with it, a damaged file included, costs only the time to compile."""

    def __init__(self, function: Callable[..., Any], no_cache: Any) -> None:
        self._disk = self._no_cache = no_cache
        with suppress(Exception):
            from numba.core.caching import FunctionCache, IndexDataCacheFile

            class CheckedFiles(IndexDataCacheFile):
                """Stores code under zlib's checksum. Numba has none, and would run damaged machine code."""

                def save(self, key: Any, data: Any) -> None:
                    super().save(key, zlib.compress(self._dump(data), level=0))

                def load(self, key: Any) -> Any:
                    return (stored := super().load(key)) and pickle.loads(zlib.decompress(stored))

            disk: Any = FunctionCache(function)
            # Numba watches only a kernel's own file, but kernels inline code from this whole package. And with
            # files of their own, machines that share an install cannot write over each other's code.
            name, stamp = f"{disk._impl.filename_base}.{_edition()}", disk._impl.locator.get_source_stamp()
            # Code that counts references would crash if loaded, as below, without Numba's runtime.
            if isinstance(disk._cache_file, IndexDataCacheFile) and _if_known(_nrt=False):
                disk._cache_file, self._disk = CheckedFiles(disk.cache_path, name, stamp), disk

    def __getattr__(self, name: str) -> Any:
        return getattr(self._no_cache, name)

    def load_overload(self, *arguments: Any) -> Any:
        try:
            # The public method first loads Numba's whole compiler, which cached kernels do not need.
            if found := self._disk._load_overload(*arguments):
                return found
        except Exception:
            with suppress(Exception):
                self._disk.flush()  # A damaged index would also stop the new code from being saved.
        for listener in on_compile:
            listener()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            self._disk.save_overload(*arguments)


@cache
def _edition() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return sha256(sources + cpu_features().encode()).hexdigest()[:12]
