"""Outputs that appear whole or not at all.

Files are written in a private scratch folder on the output's file system. One file, or a new folder, then appears by
one rename. Several files in an existing folder cannot, so each name first becomes a link through one more link,
`current`, which leads to the old files. One rename points `current` at the new files, and the links then give way to
the files that they lead to. A process killed at any moment leaves all the old files or all the new ones.

An output on S3 is written in a scratch folder too, and `s3_outputs` puts it in place.
"""

import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from .errors import OutputError, UsageError, already_exists, is_an_input, would_join_input

_SCRATCH = ".kferry-partial-"
# One slash is enough, since that is what `Path` leaves of two. One letter is a Windows drive.
_URL_SCHEME = re.compile(r"(?:jdbc:)?[a-z][a-z0-9+._-]+:(?=/)|jdbc:", re.IGNORECASE)
_ACCESS_LIST = "system.posix_acl_access"

Alongside = Callable[[], AbstractContextManager[object]]
"""Puts a job's other outputs in place around the last step of its main one, and takes them back if that fails."""


def user_location(name: str | os.PathLike[str]) -> str:
    """With a leading ~ expanded, and a URL left whole. Path.expanduser would raise for a name such as ~draft.csv."""
    return os.path.expanduser(name)  # noqa: PTH111


def is_s3(name: str | os.PathLike[str]) -> bool:
    """Asking loads nothing. `user_path` makes an `S3Path` of such a name."""
    return os.fspath(name)[:4].lower() == "s3:/"


def user_path(name: str | os.PathLike[str]) -> Path:
    """A local path, or one on S3. The error for another URL shows only its scheme: the rest may hold a password."""
    location = user_location(name)
    if is_s3(location):
        from .s3 import S3Path

        return S3Path.parse(location)
    if scheme := _URL_SCHEME.match(location):
        raise UsageError(
            f"{scheme[0]}//... is a URL, and only a local or s3:// path works here. "
            "Use a local file, and copy it yourself. "
            "For a local folder whose name ends in a colon, give the full path"
        )
    return Path(location)


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work starts, an output that cannot or must not be written."""
    with output_errors(path):
        _check_outside(path, inputs := list(inputs))
        if is_s3(path):
            from .s3_outputs import check_object

            check_object(path, overwrite, inputs)
            return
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
def staged_file(
    path: Path, *, overwrite: bool, inputs: Iterable[Path] = (), alongside: Alongside = nullcontext
) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block ends well. Its folder is free for temporary files."""
    check_output(path, overwrite=overwrite, inputs=inputs)
    with output_errors(path), scratch_for(path) as scratch:
        written = scratch / "output.partial"
        written.touch()
        with _private(written):
            yield written
        if is_s3(path):
            from .s3_outputs import upload

            upload(written, path, overwrite, alongside)
            return
        _check_name(path, overwrite)
        target = _real(path)
        _keep_access(target, written)
        with alongside():
            target.parent.mkdir(parents=True, exist_ok=True)
            written.replace(target)


@contextmanager
def provisional_file(path: Path, content: bytes, *, overwrite: bool) -> Iterator[None]:
    """Write a small file now, and put back what was there if the block fails."""
    if is_s3(path):
        from .s3_outputs import provisional_object

        with ExitStack() as stack:
            with output_errors(path):
                stack.enter_context(provisional_object(path, content, overwrite))
            yield
        return
    with ExitStack() as stack:
        with output_errors(path):
            check_output(path, overwrite=overwrite)
            target = _real(path)
            old = stack.enter_context(_scratch(target.parent)) / "old"
            new_folders = [each for each in target.parents if not each.exists()]
            if existed := target.exists():
                try:
                    old.hardlink_to(target)
                except OSError:
                    shutil.copy2(target, old)
                    _keep_access(target, old)
        with staged_file(path, overwrite=overwrite) as staged:
            staged.write_bytes(content)
        try:
            yield
        except BaseException:
            with suppress(OSError):
                if existed:
                    old.replace(target)
                else:
                    target.unlink()
                for folder in new_folders:
                    folder.rmdir()
            raise


@contextmanager
def staged_files(folder: Path, names: Sequence[str], *, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace the set `names` in `folder` if the block ends well.

    A name that is not written is removed, so that no file of an earlier set remains. Other files are not touched.
    """
    inputs = list(inputs)
    for name in names:
        check_output(folder / name, overwrite=overwrite, inputs=inputs)
    if is_s3(folder):
        from .s3_outputs import replace_objects

        with output_errors(folder), scratch_for(folder) as scratch:
            yield scratch
            replace_objects(scratch, folder, names, overwrite)
        return
    target = _real(folder)
    with output_errors(folder), _scratch(target) as scratch:
        new = scratch / "new"
        new.mkdir()
        with _private(new):
            yield new
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            new.rename(target)
            return
        with _lock(target):
            for name in names:
                _check_name(folder / name, overwrite)
                _keep_access(target / name, new / name)
            with suppress(OSError):
                scratch.chmod(0o711)  # Whoever may read the files must be able to follow the links to them.
            _replace_set(target, names, scratch)
            _clear(scratch)


def scratch_for(path: Path) -> AbstractContextManager[Path]:
    """A private folder on the file system of `path`, or under TMPDIR for S3. Those of killed runs are cleared."""
    return _scratch(Path(tempfile.gettempdir()) if is_s3(path) else _real(path).parent)


def _check_outside(path: Path, inputs: Sequence[Path]) -> None:
    """An input that is a folder, as a Delta table is, owns every file in it."""
    above = set((path if is_s3(path) else _real(path)).parents)
    for each in inputs:
        if each in above if is_s3(each) else each.is_dir() and _real(each) in above:
            raise would_join_input(path, each)


def _check_name(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    if not (parent := _nearest_folder(path.parent)).is_dir():
        raise OutputError(f"Cannot write {path}: {parent} is a file, not a folder")
    if not path.exists():
        return
    if any(not is_s3(each) and each.exists() and path.samefile(each) for each in inputs):
        raise is_an_input(path)
    if not path.is_file():
        raise OutputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}. Name a file to write")
    if not overwrite:
        raise already_exists(path)
    if not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only. Choose another output, or make it writable")


def _real(path: Path) -> Path:
    """Where the user's links lead. A link left by a killed run stands for a file, so it is not followed."""
    real = Path(os.path.realpath(path))
    return _real(path.parent) / path.name if path.is_symlink() and _SCRATCH in str(path.readlink()) else real


def _nearest_folder(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


@contextmanager
def _private(path: Path) -> Iterator[None]:
    """For its owner alone until the block ends, and then with the mode that the system gave it."""
    usual = stat.S_IMODE(path.stat().st_mode)
    with suppress(OSError):  # Some file systems have no modes.
        path.chmod(usual & ~0o077)
    yield
    with suppress(OSError):
        path.chmod(usual)


def _keep_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group and permissions of `old`, as far as this user may."""
    if not (old.exists() and new.exists()):
        return
    before = old.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    mode = stat.S_IMODE(before.st_mode)
    if new.stat().st_gid != before.st_gid:
        mode &= ~0o070 | (mode & 0o007) << 3  # Another group gets no more than everyone had.
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    with suppress(OSError):
        new.chmod(mode)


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
                scratch.mkdir(0o700)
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
