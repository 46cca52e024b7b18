import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from kferry.exporters import DIALECTS
from kferry.scorers import resolve_model
from tests.databases import open_engine
from tests.servers import mariadb_server, postgres_server, spark_session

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


@pytest.fixture(scope="module")
def spark():
    """It ends with its module, so that no other test finds an active session. The JVM stays, for the next module."""
    with spark_session() as session:
        yield session


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as connection:
        yield connection


@pytest.fixture(params=DIALECTS)
def database(request):
    """Each engine in turn. A test may name fewer, by an indirect parameter."""
    server = {"postgres": "postgres_url", "mariadb": "mariadb", "spark": "spark"}.get(request.param)
    with open_engine(request.param, server and request.getfixturevalue(server)) as opened:
        yield opened
