"""A long training run, as a terminal sees it."""

import os
import pty
import select
import signal
import subprocess

import numpy as np
import polars as pl
import pytest

from tests.pipeline.cli.test_score import KFERRY


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_the_stage_and_a_signal_ends_the_run(tmp_path, sent):
    pl.DataFrame(np.random.default_rng(0).normal(size=(50_000, 10))).write_parquet(tmp_path / "rows.parquet")
    endless = ["-k", "10000", "--runs", "10000", "--out", "out"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*KFERRY, "train", "rows.parquet", *endless],
        stderr=terminal,
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100"},
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),
    ) as process:
        try:
            shown = b""
            while b"Swapping centers" not in shown:
                assert select.select([screen], [], [], 120)[0]
                shown += os.read(screen, 4096)
            process.send_signal(sent)
            assert process.wait(60) == 128 + sent
        finally:
            process.kill()
    shown += os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert b"Traceback" not in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # The cursor is shown again.
    assert not (tmp_path / "out").exists()
