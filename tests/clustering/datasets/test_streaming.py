import resource
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from kferry.clustering.datasets import Block, memory_budget
from kferry.clustering.datasets.budget import _container_limits
from kferry.model import UsageError
from kferry.pipeline import train
from tests.clustering.datasets.tables import SETTINGS, large_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(large_table().iter_slices(17_000)):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_streaming_gives_the_files_of_training_in_memory(folder, tmp_path, monkeypatch, settings):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    news = []
    streamed = train(folder, memory_limit="1MB", notify=news.append, **settings)
    held = train(large_table(), threads=1, **settings)
    assert "scratch copy" in news[-1] and list(tmp_path.iterdir()) == []
    assert streamed.model == held.model
    assert streamed.summary.to_json() == held.summary.to_json()


def test_manhattan_is_refused_when_the_rows_do_not_fit(folder):
    with pytest.raises(UsageError, match="exact medians"):
        train(folder, memory_limit="1MB", distance="manhattan")


def test_a_full_scratch_disk_names_the_remedy(folder, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    command = [
        sys.executable,
        "-m",
        "kferry.pipeline",
        "train",
        folder,
        "--out",
        tmp_path / "out",
        "--memory-limit=1MB",
    ]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, text=True)
    assert done.returncode == 2 and "Set TMPDIR" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("weights", [None, np.array([0.5, 2.0])])
def test_a_block_survives_as_bytes(weights):
    block = Block.from_bytes(Block(np.array([[1, np.nan, 3], [4, 5, 6]]), weights).to_bytes())
    np.testing.assert_array_equal(block.values, [[1, np.nan, 3], [4, 5, 6]])
    np.testing.assert_equal(block.weights, weights)


@pytest.mark.parametrize(("text", "size"), [("500MB", 5e8), ("1.5 gb", 1.5e9), ("2GiB", 2**31), (4096, 4096)])
def test_sizes(text, size):
    assert memory_budget(text) == size


@pytest.mark.parametrize("text", ["lots", "0", "-1GB", "2XB"])
def test_wrong_sizes(text):
    with pytest.raises(UsageError, match="like 500MB"):
        memory_budget(text)


def test_container_limits_come_from_every_level(tmp_path):
    files = {"a/b/memory.max": "max", "a/memory.max": "700", "memory/memory.limit_in_bytes": "900", "c/memory.max": "1"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    (tmp_path / "cgroup").write_text("0::/a/b\n")
    assert sorted(_container_limits(tmp_path / "cgroup", tmp_path)) == [700, 900]
