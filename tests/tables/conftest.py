import pytest

from kferry.tables import streams, typed


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a file, exactly."""

    def write(content, name="t.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 256)
    monkeypatch.setattr(typed, "_BATCH_ROWS", 7)
