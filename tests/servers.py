"""Servers of the tests' own: PostgreSQL and MariaDB on a private Unix socket, and Spark on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
_SECONDS_TO_START = 60


@contextmanager
def postgres_server():
    """Gives its URL. The user `kferry` needs no password, and any other does."""
    with _folder() as (folder, owner):
        data = folder / "data"
        create = [_program("initdb"), "-D", data, "-U", "kferry", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **owner)
        (data / "pg_hba.conf").write_text("local all kferry trust\nlocal all all scram-sha-256\n")
        serve = [_program("postgres"), "-D", data, "-k", folder, "-c", "listen_addresses=", "-c", "fsync=off"]
        with _running(serve, folder, owner, "ready to accept connections", signal.SIGQUIT):
            yield f"postgresql://kferry@/postgres?host={folder}"


@contextmanager
def mariadb_server():
    """Gives a connection to an empty database."""
    import pymysql

    with _folder() as (folder, owner):
        socket = folder / "socket"
        serve = [_program("mariadbd"), "--no-defaults", f"--datadir={folder}", f"--socket={socket}"]
        serve += [f"--tmpdir={folder}", "--skip-networking", "--skip-grant-tables", "--innodb-log-file-size=4M"]
        with (
            _running(serve, folder, owner, "ready for connections", signal.SIGKILL),
            pymysql.connect(unix_socket=str(socket), user="kferry", autocommit=True) as connection,
        ):
            connection.query("CREATE DATABASE kferry CHARACTER SET utf8mb4")
            connection.select_db("kferry")
            yield connection


@contextmanager
def spark_session():
    from pyspark.sql import SparkSession

    with (
        patch.dict(os.environ, LOOPBACK),
        SparkSession.Builder().master("local[2,2]").config(map=QUIET).getOrCreate() as session,
    ):
        yield session


def _program(name):
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, versions[-1:])]))
    assert found, f"{name} is not installed. Run `make system-packages`"
    return found


@contextmanager
def _folder():
    """A folder that only its owner can enter, and how to run a program as that owner. No server runs as root."""
    with tempfile.TemporaryDirectory(prefix="kferry-", dir="/tmp") as name:  # A socket's path must be short.
        owner = {"cwd": name}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(name, nobody.pw_uid, nobody.pw_gid)
            owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield Path(name), owner


@contextmanager
def _running(command, folder, owner, ready, stop):
    path, deadline = folder / "log", time.monotonic() + _SECONDS_TO_START
    with path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, **owner) as server:
        try:
            while ready not in (said := path.read_text()):
                assert server.poll() is None and time.monotonic() < deadline, said
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(stop)
