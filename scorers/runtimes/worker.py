"""The child process that hosts pypmml or Titus. It is run as a script, and imports nothing of kferry.

Each line of standard input is a JSON request, and gets one line in reply. JSON as Python writes it keeps every bit
of a double. The process ends when its input does, so it cannot outlive its parent.
"""

import base64
import inspect
import json
import os
import sys
from collections.abc import Callable
from typing import Any

Predict = Callable[[Any], Any]
Load = Callable[[bytes, bool], Predict]


def start_pypmml() -> Load:
    from pypmml import Model, PMMLContext

    # JPype runs Java inside this process. Py4J, the default, would open a port that any local user could reach.
    PMMLContext.getOrCreate(gateway="jpype", java_opts=["-Xss64m", "-XX:-UsePerfData", "-XX:+UseSerialGC"])

    def plain(value: Any) -> Any:
        kind = next((kind for kind in (float, int) if isinstance(value, kind)), str)
        return None if value is None else kind(value)

    def load(content: bytes, default_outputs: bool) -> Predict:
        model = Model.fromBytes(content).setSupplementOutput(default_outputs)
        # One dict a row: a DataFrame would be rounded to ten digits on its way to Java.
        return lambda record: {str(name): plain(value) for name, value in dict(model.predict(record)).items()}

    return load


def start_titus() -> Load:
    import numpy

    # Titus uses two names that NumPy 2 and Python 3.11 removed.
    numpy.__dict__["float_"] = numpy.float64
    inspect.__dict__["getargspec"] = inspect.getfullargspec
    sys.setrecursionlimit(20_000)
    from titus.genpy import PFAEngine

    def load(content: bytes, _default_outputs: bool) -> Predict:
        (engine,) = PFAEngine.fromJson(json.loads(content))
        engine.begin()
        return engine.action

    return load


def attempt(action: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    try:
        return {"value": action(*arguments)}
    except Exception as error:  # Whatever the runtime raises is its answer, and the parent reports it.
        return {"error": f"{type(error).__name__}: {error}", "in_import": isinstance(error, ImportError)}


def serve(start: Callable[[], Load]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the runtime prints must stay out of the replies.
    loaders: list[Load] = []
    models: list[Predict] = []

    def load(content: str, default_outputs: bool) -> int:
        models.append(loaders[0](base64.b64decode(content), default_outputs))
        return len(models) - 1

    actions = {
        "start": lambda: loaders.append(start()),
        "load": load,
        "score": lambda model, records: [attempt(models[model], record) for record in records],
    }
    for line in sys.stdin:
        action, *arguments = json.loads(line)
        print(json.dumps(attempt(actions[action], *arguments), default=str), file=replies, flush=True)


if __name__ == "__main__":
    serve({"pypmml": start_pypmml, "titus": start_titus}[sys.argv[1]])
