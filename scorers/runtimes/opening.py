"""Finds and starts the runtime for a model file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import metadata

from ...model import FORMATS, MissingDependencyError, UnsupportedModelError, UsageError
from ..readers import ModelFile
from .child import Child
from .records import score_records
from .runtime import Runtime, RuntimeFailure
from .tensors import Session

_INSTALL_JAVA = "Install it with `apt-get install default-jre-headless` or `brew install openjdk`, or set JAVA_HOME"


@contextmanager
def open_runtime(file: ModelFile, name: str | None = None) -> Iterator[Runtime]:
    """Load a model file in the runtime for its format. If `name` is given, it must be that runtime's."""
    expected = FORMATS[file.format].runtime
    if name not in (None, expected):
        raise UsageError(f"{file.name} is {file.format.upper()}, which runs in {expected} and not in {name}")
    with Runtimes() as runtimes:
        yield runtimes.open(file)


def installed_version(format: str) -> str:
    """The version of the runtime for `format`. If there is none, the error says how to install it."""
    runtime, distribution = FORMATS[format].runtime, FORMATS[format].runtime_package
    if distribution is None:
        raise UnsupportedModelError(f"kferry knows no outside runtime for {format.upper()}")
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        raise MissingDependencyError(f"{runtime} is not installed. {_install_advice(format)}") from None


class Runtimes(ExitStack):
    """Opens any number of files, starting each runtime once. Leaving the `with` block ends their processes."""

    def __init__(self) -> None:
        super().__init__()
        self._children: dict[str, Child] = {}

    def open(self, file: ModelFile) -> Runtime:
        name, version = str(FORMATS[file.format].runtime), installed_version(file.format)
        content, declared = file.content, file.interface()
        interface = declared
        problem = f"{file.name}: kferry reads this file, but {name} cannot run it"
        if file.format == "pmml":
            from .pmml import for_pypmml

            with _refusal(problem):
                content, interface = for_pypmml(content, declared)
        if interface.cluster is None:
            raise UnsupportedModelError(f"{file.name}: no output holds the cluster, so {name} cannot give one")

        with _refusal(problem):
            if file.format == "onnx":
                try:
                    score = Session(file, interface).score
                except ImportError as error:
                    raise _cannot_start("onnx", RuntimeFailure(error)) from None
            else:
                child = self._child(file.format)
                has_outputs = (interface.cluster, interface.distance) == (declared.cluster, declared.distance)
                model = child.load(content, default_outputs=not has_outputs)
                score = partial(score_records, file, interface, partial(child.score, model))
        return Runtime(name, version, file, interface, _refusal(problem)(score))

    def _child(self, format: str) -> Child:
        if format not in self._children:
            child = Child(str(FORMATS[format].runtime))
            self.callback(child.close)
            try:
                child.start()
            except RuntimeFailure as failure:
                raise _cannot_start(format, failure) from None
            self._children[format] = child
        return self._children[format]


@contextmanager
def _refusal(problem: str) -> Iterator[None]:
    try:
        yield
    except RuntimeFailure as failure:
        raise UnsupportedModelError(f"{problem}: {failure}") from None


def _cannot_start(format: str, failure: RuntimeFailure) -> MissingDependencyError:
    if format == "pmml" and not failure.in_import:
        return MissingDependencyError(f"pypmml needs Java, which did not start ({failure}).\n{_INSTALL_JAVA}")
    return MissingDependencyError(f"{FORMATS[format].runtime} did not start ({failure}).\n{_install_advice(format)}")


def _install_advice(format: str) -> str:
    return f"Run `pip install {FORMATS[format].runtime_package}`, or `pip install '.[verify]'` in kferry's folder"
