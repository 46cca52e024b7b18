"""An S3 server on the loopback address, and the settings that keep every client of every test away from any other."""

import logging
import os
import socket
import threading
from itertools import count

import pytest

ACCESS_KEY, SECRET_KEY = "AKIAKFERRYTESTKEY000", "kferry/test+secret"
_BUCKET_NUMBERS = count()


@pytest.fixture(scope="session", autouse=True)
def aws_settings():
    """Without the `s3` fixture, the endpoint is a port that the tests hold, and that refuses every connection."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {
            "ENDPOINT_URL": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "REGION": "us-east-1",
            "DEFAULT_REGION": "us-east-1",
            "ACCESS_KEY_ID": ACCESS_KEY,
            "SECRET_ACCESS_KEY": SECRET_KEY,
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "MAX_ATTEMPTS": "1",
        }
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        yield


class Bucket:
    """A new bucket, on a server of its own. `before(method, key and query)` is called ahead of each request."""

    def __init__(self):
        from botocore.session import Session
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._app, self.before, self.is_down = create_backend_app("s3"), lambda method, target: None, False
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.name = f"bucket{next(_BUCKET_NUMBERS)}"
        self.endpoint, self.url = f"http://127.0.0.1:{self._server.port}", f"s3://{self.name}"
        self.client = Session().create_client("s3", endpoint_url=self.endpoint)
        self.client.create_bucket(Bucket=self.name)

    def _answer(self, request, respond):
        key = request["PATH_INFO"].removeprefix(f"/{self.name}/")
        self.before(request["REQUEST_METHOD"], f"{key}?{request['QUERY_STRING']}".rstrip("?"))
        if self.is_down:  # To a client, this is a server that has been stopped.
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError
        return self._app(request, respond)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def put_folder(self, key, folder):
        for path in filter(lambda each: each.is_file(), folder.rglob("*")):
            self.put(f"{key}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{key}"

    def objects(self, start=""):
        listed = self.client.list_objects_v2(Bucket=self.name, Prefix=start).get("Contents", [])
        return {
            each["Key"].removeprefix(start): self.client.get_object(Bucket=self.name, Key=each["Key"])["Body"].read()
            for each in listed
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def s3(monkeypatch):
    bucket = Bucket()
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
    yield bucket
    bucket.close()
