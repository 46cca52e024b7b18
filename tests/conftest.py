import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kferry.scorers import resolve_model
from tests.s3 import aws_settings, s3  # noqa: F401

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PENGUINS = ROOT / "examples" / "penguins.csv"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def read_model(source):
    return resolve_model(source).model


def pytest_collection_modifyitems(config, items):
    if not SHARED.is_dir():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("shared")])
        items[:] = [item for item in items if not item.get_closest_marker("shared")]


@pytest.fixture(scope="session")
def shared():
    return SHARED
