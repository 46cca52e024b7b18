"""Reaches a Spark Connect server. Its address may hold a token, so no message shows more than the host and port."""

import math
import os
import re
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from ...model import MissingDependencyError, UsageError, option

_ADDRESS = re.compile(r"sc://(?:[\w.-]+|\[[\w:.]+\])(?::(?P<port>\d{1,5}))?(?:/(?:;[\w.-]+=[^\s;=/?#]*)*)?", re.ASCII)
_FIRST_PATIENCE, _LATER_PATIENCE = 1, 20
"""Seconds for which a server may be out of reach. PySpark by itself tries each call for over ten minutes."""
_SAME_OUTAGE_SECONDS = 30


def is_connect(session: SparkSession) -> bool:
    return any(kind.__module__.startswith("pyspark.sql.connect") for kind in type(session).__mro__)


def given_address(master: str | None, settings: Mapping[str, str]) -> str | None:
    """A mistyped address counts too, since Spark would repeat it in full as a master that it does not know."""
    master = master or settings.get("spark.master")
    if master and re.search("^sc:|token=", master, re.IGNORECASE):
        return master
    if master and "spark.remote" in settings:
        raise UsageError(f"{option('master')} and spark.remote each name a Spark to run on. Drop one")
    return settings.get("spark.remote")


def default_address(master: str | None, settings: Mapping[str, str]) -> str | None:
    address = os.environ.get("SPARK_REMOTE")
    if address is not None and (master or "spark.master" in settings):
        raise UsageError(f"{option('master')} and SPARK_REMOTE each name a Spark to run on. Drop one")
    return address


@contextmanager
def connected(address: str) -> Iterator[SparkSession]:
    """A session of kferry's own. PySpark's builder would turn the whole process over to Spark Connect."""
    if not (parts := _ADDRESS.fullmatch(address)) or int(parts["port"] or 0) > 65535:
        raise UsageError(
            "a Spark Connect address looks like sc://HOST:PORT or sc://HOST:PORT/;token=TOKEN;use_ssl=true, and this "
            "one does not. In a value, write signs such as = and / as %3D and %2F"
        )
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Or it logs each failed try, beside our one line.
    try:
        import_module("grpc_status.rpc_status")  # Without gRPC, PySpark may end the process and raise nothing.
        from pyspark.sql.connect.session import SparkSession as ConnectSession
    except ImportError:
        raise MissingDependencyError("Spark Connect needs more packages. Run: pip install 'pyspark[connect]'") from None

    class OwnSession(ConnectSession):
        def __del__(self) -> None:
            """It is closed below. PySpark 4.0 closes it again in whichever thread collects it, and can deadlock."""

    session: Any = OwnSession(address)
    with closing(session.client), _retrying(session, _LATER_PATIENCE):
        check_answers(session)
        try:
            yield session
        finally:
            # This ends its jobs and frees its cache. `stop` would also end a local server that the user has started.
            with _retrying(session, 0), suppress(PySparkException):
                session.client.release_session()


def check_answers(session: Any) -> None:
    try:
        with _retrying(session, _FIRST_PATIENCE):
            session.version  # noqa: B018
    except PySparkException as error:
        reason = grpc_details(str(error)) or str(error).strip().partition("\n")[0]
        if token := session.client.token:
            reason = reason.replace(token, "...")
        raise UsageError(
            f"cannot connect to Spark at {session.client.host}: {reason.rstrip('.')}. "
            "Check the address and its token, and that the server is running"
        ) from None


def grpc_details(text: str) -> str | None:
    """The one line that matters in gRPC's account of a failed call."""
    details = re.search(r'^\s*details = "(.*)"$', text, re.MULTILINE)
    return details[1] if details else None


@contextmanager
def _retrying(session: Any, seconds: float) -> Iterator[None]:
    from pyspark.sql.connect.client.retries import DefaultPolicy

    class WhileOutageIsShort(DefaultPolicy):
        """Calls share one clock, so those that tidy up after a failure do not each wait again."""

        first = last = -math.inf

        def can_retry(self, e: BaseException) -> bool:
            if not super().can_retry(e):
                return False
            now = time.monotonic()
            self.first, self.last = now if now - self.last > _SAME_OUTAGE_SECONDS else self.first, now
            return now - self.first < seconds

    before = session.client.get_retry_policies()
    warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]")  # An error follows, and says why.
    session.client.set_retry_policies([WhileOutageIsShort(max_backoff=2000)])
    try:
        yield
    finally:
        session.client.set_retry_policies(before)
