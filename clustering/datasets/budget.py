"""How much memory training may use."""

import re
from pathlib import Path

from ...model import UsageError, option

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SIZE = re.compile(r"([0-9]+(?:\.[0-9]*)?) *([kmgt]?)(i?)b?")
_CGROUPS = Path("/sys/fs/cgroup")


def memory_budget(limit: str | int | None) -> int:
    """Bytes, from a size like 500MB. The default is half of what is available, within any container's limit."""
    if limit is None:
        import psutil

        return min([psutil.virtual_memory().available, *_container_limits()]) // 2
    size = 0
    if match := _SIZE.fullmatch(str(limit).strip().lower()):
        size = int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])
    if size < 1:
        raise UsageError(f"{option('memory_limit')} must be a size like 500MB or 2GB, not {limit!r}")
    return size


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def _container_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = _CGROUPS) -> list[int]:
    """Those of this process's control group and its ancestors, in either version of the interface."""
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in _text(membership).splitlines()]
    folders = {folder for group in groups for folder in (group, *group.parents)}
    files = (path for each in folders for path in (each / "memory.max", "memory" / each / "memory.limit_in_bytes"))
    return [int(text) for file in files if (text := _text(root / file).strip()).isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
