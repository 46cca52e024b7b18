"""Outputs that appear whole or not at all.

Files are written in a hidden scratch folder on the output's file system. One file, or a new folder, then appears by
one rename. Several files in an existing folder cannot, so each name first becomes a link through one more link,
`current`, which leads to the old files. One rename points `current` at the new files, and the links then give way to
the files that they lead to. A process killed at any moment leaves all the old files or all the new ones.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import OutputError, option

_SCRATCH = ".kferry-partial-"


def user_location(name: str | os.PathLike[str]) -> str:
    """With a leading ~ expanded, and a URL left whole. Path.expanduser would raise for a name such as ~draft.csv."""
    return os.path.expanduser(name)  # noqa: PTH111


def user_path(name: str | os.PathLike[str]) -> Path:
    return Path(user_location(name))


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work starts, an output that cannot or must not be written."""
    with output_errors(path):
        _check_name(path, overwrite, inputs)
        # Only a trial tells: permissions say nothing of a read-only mount, nor of what root may do.
        with tempfile.TemporaryFile(prefix=_SCRATCH, dir=_nearest_folder(_real(path).parent)):
            pass


@contextmanager
def output_errors(name: Path | str) -> Iterator[None]:
    """Tell a failure of the operating system as an OutputError. A closed pipe is left for the caller."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {name}: {error.strerror or error}") from error


@contextmanager
def staged_file(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block ends well. Its folder is free for temporary files."""
    check_output(path, overwrite=overwrite, inputs=inputs)
    with output_errors(path), _scratch(_real(path).parent) as scratch:
        written = scratch / "output.partial"
        yield written
        _check_name(path, overwrite)
        target = _real(path)
        _keep_mode(target, written)
        target.parent.mkdir(parents=True, exist_ok=True)
        written.replace(target)


@contextmanager
def staged_files(folder: Path, names: Sequence[str], *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace the set `names` in `folder` if the block ends well.

    A name that is not written is removed, so that no file of an earlier set remains. Other files are not touched.
    """
    inputs = list(inputs)
    for name in names:
        check_output(folder / name, overwrite=overwrite, inputs=inputs)
    target = _real(folder)
    with output_errors(folder), _scratch(target) as scratch:
        new = scratch / "new"
        new.mkdir()
        yield new
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            new.rename(target)
            return
        with _lock(target):
            for name in names:
                _check_name(folder / name, overwrite)
                _keep_mode(target / name, new / name)
            _replace_set(target, names, scratch)
            _clear(scratch)


def _check_name(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    if not (parent := _nearest_folder(path.parent)).is_dir():
        raise OutputError(f"Cannot write {path}: {parent} is a file, not a folder")
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise OutputError(f"{path} is an input, and an input is never replaced. Choose another output")
    if not path.is_file():
        raise OutputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}. Name a file to write")
    if not overwrite:
        raise OutputError(f"{path} already exists. Pass {option('overwrite', True)} to replace it")
    if not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only. Choose another output, or make it writable")


def _real(path: Path) -> Path:
    """Where the user's links lead. A link left by a killed run stands for a file, so it is not followed."""
    real = Path(os.path.realpath(path))
    return _real(path.parent) / path.name if path.is_symlink() and _SCRATCH in str(path.readlink()) else real


def _nearest_folder(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


def _keep_mode(old: Path, new: Path) -> None:
    """A private file stays private when it is replaced."""
    with suppress(FileNotFoundError, PermissionError):
        shutil.copymode(old, new)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder in `folder`, or above it if that is yet to be made. Clears those of killed runs first."""
    home = _nearest_folder(folder)
    for stale in home.glob(_SCRATCH + "*"):
        with suppress(OSError), _lock(stale, tries=1) as abandoned:
            if abandoned and not stale.is_symlink():
                _clear(stale)
    scratch = home / (_SCRATCH + os.urandom(6).hex())
    with ExitStack() as held:
        try:
            while not scratch.exists():  # Until it is locked, another run may clear it as abandoned.
                scratch.mkdir()
                held.enter_context(_lock(scratch))
            yield scratch
        finally:
            held.callback(_clear, scratch)  # Again, in case Ctrl-C breaks into the next line.
            _clear(scratch)


def _clear(scratch: Path) -> None:
    """Turn the links into `scratch` back into files, old or new as `current` says, and remove it."""
    if (scratch / "current").is_symlink():
        for link in scratch.parent.iterdir():
            through = Path(scratch.name, "current", link.name)
            if link.is_symlink() and link.readlink() == through:
                if link.exists():
                    (scratch.parent / through).replace(link)
                else:
                    link.unlink()
    shutil.rmtree(scratch, ignore_errors=True)


def _replace_set(folder: Path, names: Sequence[str], scratch: Path) -> None:
    present = [name for name in names if (folder / name).exists()]
    if scratch.parent != folder or not _link_old(folder, present, scratch):
        # Without links, a kill can leave some files absent, but never a mix of two sets.
        for name in present:
            (folder / name).unlink()
        for name in names:
            with suppress(FileNotFoundError):
                (scratch / "new" / name).replace(folder / name)
        return
    for name in names:
        _point(folder / name, Path(scratch.name, "current", name), scratch)
    _point(scratch / "current", Path("new"), scratch)


def _link_old(folder: Path, present: Sequence[str], scratch: Path) -> bool:
    """Make `current` lead to the old files, if the file system has links."""
    try:
        (scratch / "old").mkdir()
        for name in present:
            (scratch / "old" / name).hardlink_to((folder / name).resolve())
        (scratch / "current").symlink_to("old")
    except OSError:
        return False
    return True


def _point(link: Path, target: Path, scratch: Path) -> None:
    (scratch / "link").symlink_to(target)
    (scratch / "link").replace(link)


@contextmanager
def _lock(folder: Path, tries: int = 100) -> Iterator[bool]:
    """Yield whether this process now holds `folder`. The system lets go when a process dies.

    The wait is short, since the holder may be the user's own `flock`, around this very run.
    """
    with ExitStack() as stack:
        held = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                for attempt in range(tries):
                    time.sleep(0.02 if attempt else 0)
                    with suppress(BlockingIOError):
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        held = True
                        break
        yield held
