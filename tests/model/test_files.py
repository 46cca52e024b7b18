import itertools
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from kferry.model import OutputError, UsageError, check_output, staged_file, staged_files, user_path

NAMES = ["a", "b", "dropped", "added"]
OLD = {"a": "old", "b": "old", "dropped": "old"}
NEW = {"a": "new", "b": "new", "added": "new"}

# Saves NEW in a forked child that is stopped just before its nth change to the file system, for n read from stdin.
STOPPED_SAVES = f"""
import os, signal, sys
from pathlib import Path
from kferry.model.files import staged_files

for line in sys.stdin:
    folder, how, steps = line.rstrip().rsplit(" ", 2)
    if child := os.fork():
        print(os.waitpid(child, 0)[1], flush=True)
        continue
    left = int(steps)

    def stop(event, _):
        global left
        if event in ("os.rename", "os.remove", "os.link", "os.symlink", "os.mkdir", "os.rmdir", "os.chmod"):
            left -= 1
            if left == -1:
                signal.raise_signal(int(how))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(stop)
    try:
        with staged_files(Path(folder), {NAMES}, overwrite=True) as scratch:
            for name, text in {NEW}.items():
                (scratch / name).write_text(text)
    except KeyboardInterrupt:
        os._exit(130)
    os._exit(0)
"""


def save(folder, files, overwrite=True):
    with staged_files(folder, NAMES, overwrite=overwrite) as scratch:
        for name, text in files.items():
            (scratch / name).write_text(text)


def visible(folder):
    return {name: (folder / name).read_text() for name in NAMES if (folder / name).exists()}


def listing(folder):
    assert not any(path.is_symlink() for path in folder.iterdir())
    return {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("signal", [9, 2], ids=["kill -9", "Ctrl-C"])
@pytest.mark.parametrize("before", [OLD, {}, None], ids=["earlier run", "only the user's files", "no folder"])
def test_a_set_is_all_old_or_all_new_wherever_the_run_stops(tmp_path, before, signal):
    seen = []
    command = [sys.executable, "-c", STOPPED_SAVES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as saver:
        for step in itertools.count():
            (home := tmp_path / str(step)).mkdir()
            folder = home / "out"
            if before is not None:
                save(folder, before)
                (folder / "notes").write_text("mine")
            print(folder, signal, step, file=saver.stdin, flush=True)
            if int(saver.stdout.readline()) == 0:
                break
            seen.append(visible(folder))
            assert seen[-1] in (before or {}, NEW)
            if signal == 2 and folder.exists():
                assert listing(folder) - {"notes"} == set(seen[-1])
            save(folder, {"a": "next"})
            assert visible(folder) == {"a": "next"}
            assert listing(folder) == ({"a"} if before is None else {"a", "notes"})
    assert (before or {}) in seen
    assert NEW in seen


def test_a_set_on_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    save(tmp_path, OLD)
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    save(tmp_path, NEW)
    assert (visible(tmp_path), listing(tmp_path)) == (NEW, set(NEW))


def test_a_failure_leaves_no_file_and_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged_file(tmp_path / "x" / "y" / "o.csv", overwrite=False) as scratch:
        scratch.write_text("half")
        assert not list(tmp_path.rglob("*.csv"))
        raise KeyboardInterrupt
    with pytest.raises(OutputError, match="No space left"), staged_files(tmp_path / "x", NAMES, overwrite=False):
        raise OSError(28, "No space left on device")
    assert not listing(tmp_path)


def test_a_running_job_is_not_cleared_and_its_output_is_not_replaced_unasked(tmp_path):
    with pytest.raises(OutputError, match="overwrite=True"), staged_file(tmp_path / "o", overwrite=False) as slow:
        slow.write_text("slow")
        with staged_file(tmp_path / "o", overwrite=False) as quick:
            quick.write_text("quick")
        assert slow.read_text() == "slow"
    assert (tmp_path / "o").read_text() == "quick"


def test_permissions_are_normal_or_kept(tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain" / "a").touch()
    save(tmp_path / "out", OLD)
    for name in ("", "a"):
        assert (tmp_path / "out" / name).stat().st_mode == (tmp_path / "plain" / name).stat().st_mode
    (tmp_path / "out" / "a").chmod(0o600)
    save(tmp_path / "out", NEW)
    assert stat.S_IMODE((tmp_path / "out" / "a").stat().st_mode) == 0o600


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    with staged_file(tmp_path / "link", overwrite=False) as scratch:
        scratch.write_text("new")
    assert (tmp_path / "real").read_text() == "new"


def test_refusals(tmp_path):
    (data := tmp_path / "data").touch()
    (tmp_path / "link").symlink_to(data)
    os.mkfifo(tmp_path / "pipe")
    for name, message in [
        ("link", "an input is never replaced"),
        ("", "is a folder"),
        ("pipe", "not a regular file"),
        ("data/o.csv", "is a file, not a folder"),
        ("x" * 300, "too long"),
    ]:
        with pytest.raises(OutputError, match=message):
            check_output(tmp_path / name, overwrite=True, inputs=[data])
    with pytest.raises(OutputError, match="overwrite=True"):
        check_output(data, overwrite=False)


def test_scratch_is_private_and_the_output_has_the_usual_mode(tmp_path):
    before = os.umask(0o027)
    try:
        with staged_file(tmp_path / "one", overwrite=False) as file:
            file.write_text("new")
            assert (mode(file), mode(file.parent)) == (0o600, 0o700)
        with staged_files(tmp_path / "set", NAMES, overwrite=False) as folder:
            (folder / "a").write_text("new")
            assert (mode(folder), mode(folder.parent)) == (0o700, 0o700)
    finally:
        os.umask(before)
    assert [mode(tmp_path / name) for name in ("one", "set", "set/a")] == [0o640, 0o750, 0o640]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_owner_and_group_are_kept(tmp_path):
    """Only root can give a file away. Anyone else can choose among their own groups."""
    owner = (4321, 8765) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=os.getegid()))
    save(tmp_path, OLD)
    for name in "ab":
        os.chown(tmp_path / name, *owner)
    save(tmp_path, NEW)
    with staged_file(tmp_path / "b", overwrite=True) as file:
        file.write_text("newer")
    assert {((tmp_path / name).stat().st_uid, (tmp_path / name).stat().st_gid) for name in "ab"} == {owner}


@pytest.mark.parametrize("url", ["s3://key:secret@bucket/x", Path("hdfs://secret/x"), "jdbc:oracle:thin:a/secret@b"])
def test_a_url_is_refused_without_its_password(url):
    with pytest.raises(UsageError, match="is a URL") as refusal:
        user_path(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("name", ["C:/data.csv", "12:30/a.csv", "run:1.csv", "/data/s3:/a.csv"])
def test_a_colon_alone_makes_no_url(name):
    assert user_path(name) == Path(name)
