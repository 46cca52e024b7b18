"""Talks to a runtime in a child process, which keeps Java and Titus's patches out of the caller's own."""

import base64
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .records import Reply
from .runtime import RuntimeFailure


class Child:
    """One process, which can hold many models. Safe to call from many threads."""

    def __init__(self, runtime: str) -> None:
        # The child imports from where this process does. -P keeps the script's own folder out of that.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), runtime]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        )
        self._lock = threading.Lock()

    def start(self) -> None:
        self._ask("start")

    def load(self, content: bytes, default_outputs: bool) -> int:
        """The number by which `score` knows the model. `default_outputs` adds the runtime's own to the file's."""
        return self._ask("load", base64.b64encode(content).decode(), default_outputs)

    def score(self, model: int, records: list[Any]) -> list[Reply]:
        return [Reply(**reply) for reply in self._ask("score", model, records)]

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:  # Leaving the block closes the pipes and waits.
            pass

    def _ask(self, *request: Any) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with self._lock:
            with suppress(BrokenPipeError):
                requests.write(json.dumps(request).encode() + b"\n")
                requests.flush()
            line = replies.readline()
        if not line:
            raise RuntimeFailure(f"its process ended with status {self._process.wait()}")
        reply = Reply(**json.loads(line))
        if reply.error is not None:
            raise RuntimeFailure(reply.error, reply.in_import)
        return reply.value
