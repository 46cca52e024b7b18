"""Finds or starts a Spark session, and turns its failures into kferry's errors."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from ...clustering.datasets import memory_budget
from ...model import DataError, KferryError, MissingDependencyError, RowError, UsageError, option
from ...scorers import ERROR_MARK, Task, is_spark_frame
from .connect import check_answers, connected, default_address, given_address, grpc_details, is_connect


def _spark_errors() -> tuple[type[Exception], ...]:
    try:
        from py4j.protocol import Py4JJavaError
    except ImportError:  # The package pyspark-client has no Java side.
        return (PySparkException,)
    return PySparkException, Py4JJavaError


SPARK_ERRORS = _spark_errors()
_SENT_ERRORS = {kind.__name__: kind for kind in (RowError, MissingDependencyError, UsageError)}
_CHATTER = ("WARNING", "Picked up", "NOTE")
_LEAST_HEAP, _MOST_HEAP = 2**30, 2**33


@contextmanager
def open_session(data: Any, master: str | None, settings: Mapping[str, str] | None) -> Iterator[SparkSession]:
    """A Spark DataFrame's session, or the active one, or else a new one that ends with the context."""
    settings = dict(settings or {})
    session, address = _choose(data, master, settings)
    with plain_errors():
        if address is not None:
            settings = {key: value for key, value in settings.items() if key not in ("spark.master", "spark.remote")}
            with connected(address) as session, configured(session, settings):
                yield session
        elif session is not None:
            if is_connect(session):
                check_answers(session)
            with configured(session, settings):
                yield session
        else:
            with _start(master, settings) as session:
                yield session


def uses_connect(data: Any, master: str | None, settings: Mapping[str, str] | None) -> bool:
    session, address = _choose(data, master, settings or {})
    return address is not None if session is None else is_connect(session)


def _choose(data: Any, master: str | None, settings: Mapping[str, str]) -> tuple[SparkSession | None, str | None]:
    """The session to use, or the Spark Connect address to reach, or neither if Spark has to be started."""
    address = given_address(master, settings)
    if address is not None and not is_spark_frame(data):
        return None, address
    session = data.sparkSession if is_spark_frame(data) else SparkSession.getActiveSession()
    if session is None:
        return None, default_address(master, settings)
    running = "Spark Connect" if is_connect(session) else session.sparkContext.master
    if address is not None or master not in (None, running):
        raise UsageError(f"a Spark session is running on {running}. Stop it, or drop {option('master')}")
    return session, None


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except SPARK_ERRORS as error:
        text = str(error)
        raise _plain(text, getattr(error, "_stackTrace", None) or "") from None


def sending_errors(task: Task) -> Task:
    """Only text comes back from a task that fails, so kferry's errors travel as a line that `plain_errors` unpacks."""

    def run(batches: Any) -> Any:
        try:
            yield from task(batches)
        except KferryError as error:
            raise RuntimeError(f"{ERROR_MARK}{type(error).__name__} {json.dumps(error.message)}") from None

    return run


@contextmanager
def configured(session: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """The session may be the user's, so its settings are put back."""
    before = {key: session.conf.get(key, None) for key in settings}
    changed = [key for key in settings if str(settings[key]) != before[key]]
    try:
        for key in changed:
            session.conf.set(key, str(settings[key]))
        yield
    finally:
        for key in changed:
            if (value := before[key]) is None:
                session.conf.unset(key)
            else:
                session.conf.set(key, value)


def _start(master: str | None, settings: dict[str, str]) -> SparkSession:
    defaults = {"spark.app.name": "kferry", "spark.ui.showConsoleProgress": "false"}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # Under spark-submit, its options decide.
        _require_java()
        master = master or settings.get("spark.master") or "local[*]"
        quiet = Path(__file__).with_name("log4j2.properties").as_uri()
        defaults["spark.driver.extraJavaOptions"] = f"-Dlog4j2.configurationFile={quiet}"
    if master and master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        heap = min(max(memory_budget(None) // 2, _LEAST_HEAP), _MOST_HEAP)
        defaults |= {"spark.driver.memory": f"{heap >> 20}m", "spark.ui.enabled": "false"}
        defaults |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
    chosen = defaults | settings | ({"spark.master": master} if master else {})
    builder = SparkSession.Builder().config(map=dict(chosen))
    if "spark.log.level" in settings:
        return builder.getOrCreate()
    with tempfile.TemporaryFile() as log:
        try:
            with _standard_error_to(log):
                return builder.getOrCreate()
        except SPARK_ERRORS as error:
            log.seek(0)
            said = [line for line in log.read().decode(errors="replace").splitlines() if not line.startswith(_CHATTER)]
            exited = isinstance(error, PySparkException) and error.getCondition() == "JAVA_GATEWAY_EXITED"
            reason = said[0] if said and exited else cause_of(str(error))
            reason = re.sub(r'^Exception in thread "main" [\w.$]+: ', "", reason)
            raise UsageError(
                f"Spark did not start: {reason}\nCheck {option('master')} and {option('spark_conf')}"
            ) from None


@contextmanager
def _standard_error_to(log: IO[bytes]) -> Iterator[None]:
    """A JVM started meanwhile keeps writing there, so its stacks and notices never reach the terminal."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        os.dup2(log.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home, "bin") if home else None):
        where = f"JAVA_HOME is {home}, which has no bin/java" if home else "there is none on PATH"
        raise MissingDependencyError(
            f"Spark needs Java 17 or newer, and {where}. "
            "Install one (apt-get install default-jre-headless), or set JAVA_HOME"
        )


def _plain(text: str, java_stack: str) -> KferryError:
    if sent := re.search(rf'^\S*Error: {ERROR_MARK}(\w+) (".*")$', text, re.MULTILINE):
        return _SENT_ERRORS.get(sent[1], DataError)(json.loads(sent[2]))
    if details := grpc_details(text):
        return DataError(f"the connection to Spark failed: {details}")
    return DataError(f"Spark failed: {cause_of(text, java_stack)}")


def cause_of(text: str, java_stack: str = "") -> str:
    """The lines that matter, out of a Java or Python stack."""
    causes = re.findall(r"^(?:Caused by)?: [\w.$]+: (.*)", f"{text}\n{java_stack}", re.MULTILINE)
    own = text.strip().splitlines()
    lines = list(dict.fromkeys([*causes[:1], *causes[-1:]])) or (own[-1:] if "Traceback" in text else own[:1])
    return "\n".join(line[:400] for line in lines)
