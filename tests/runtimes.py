"""Every runtime behind one call: `score_in(runtime, content, rows)`. Each is started once per test process.

`rows` is a Polars frame with a column per input: Float64 for numbers, String for text, null where missing. The
result has `ids` (text, or None for a refused row), plain `distances` and `errors`. The file must be one that
kferry reads, because its reader says which output plays which role.
"""

import atexit
import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from kferry.engine import BAD_ROW, definition
from kferry.model import UNSEEN, TextInput
from kferry.scorers.readers import read_file
from kferry.scorers.runtimes import Runtimes, Scores
from kferry.scorers.runtimes.records import Reply, score_records

OUTSIDE = {"pypmml": "pmml", "jpmml": "pmml", "titus": "pfa", "onnxruntime": "onnx"}
"""Each outside runtime, with the format that it runs."""


def score_in(runtime, content, rows):
    """`content` is a model file's bytes or path."""
    file = read_file(content)
    assert file.format == OUTSIDE[runtime]
    return _score_in_jpmml(file, rows) if runtime == "jpmml" else shared_runtimes().open(file).score(rows)


def score_by_definition(model, rows):
    """What the plain NumPy definition gives, in the same form."""
    columns = [_engine_column(column, rows[column.name]) for column in model.inputs]
    features = definition.evaluate(model.inputs, [feature.expression for feature in model.features], columns)
    positions, totals = definition.nearest(definition.totals(model, features))
    ids = [None if position == BAD_ROW else str(model.ids[position]) for position in positions]
    return Scores(ids, definition.root(model, totals), {})


def assert_identical(found, expected):
    """On every row that `expected` scores, the same cluster and the same bits of distance."""
    scored = [row for row, id in enumerate(expected.ids) if id is not None]
    assert len(scored) > len(expected.ids) / 4, "too few rows can be scored to prove anything"
    assert {row: found.errors[row] for row in scored if row in found.errors} == {}
    assert [found.ids[row] for row in scored] == [expected.ids[row] for row in scored]
    np.testing.assert_array_equal(found.distances[scored], expected.distances[scored])


@cache
def shared_runtimes():
    runtimes = Runtimes()
    atexit.register(runtimes.close)
    return runtimes


def jpmml_evaluator(content, lax=False):
    """A JPMML-Evaluator for any PMML bytes, whether or not kferry reads them."""
    from jpmml_evaluator import make_evaluator
    from py4j import java_gateway, protocol

    # A Spark session replaces this for the whole process, and then takes every Java error for one of its own.
    java_gateway.get_return_value = protocol.get_return_value
    return make_evaluator(content, backend=_jpmml_backend(), lax=lax)


@cache
def _jpmml_backend():
    import jpmml_evaluator
    from jpmml_evaluator.py4j import Py4JBackend
    from py4j.java_gateway import JavaGateway

    jars = os.pathsep.join(map(str, sorted(Path(jpmml_evaluator.__file__).parent.glob("*/*.jar"))))
    options = ["-Xss64m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    return Py4JBackend(JavaGateway.launch_gateway(classpath=jars, javaopts=options, die_on_exit=True, enable_auth=True))


def _score_in_jpmml(file, rows):
    from jpmml_evaluator import JavaError

    # JPMML's sanity check of the schema refuses any model with more than 1,000 inputs.
    evaluator, interface = jpmml_evaluator(file.content, lax=len(file.model.inputs) > 1000), file.interface()
    if interface.cluster is None:
        interface = replace(interface, cluster=(evaluator.getTargetFields()[0].javaModelField.getName(),))

    def predict(record):
        try:
            return Reply(evaluator.evaluate(record))
        except JavaError as error:
            return Reply(error=str(error))

    return score_records(file, interface, lambda records: list(map(predict, records)), rows)


def _engine_column(column, values):
    if not isinstance(column, TextInput):
        return values.to_numpy().astype(np.float64)
    codes = {text: code for code, text in enumerate(column.vocabulary)}
    return np.array([codes.get(text, UNSEEN) if text else np.nan for text in values], dtype=np.float64)
