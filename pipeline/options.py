"""The options that several jobs share."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from ..model import MissingDependencyError, UsageError, option
from ..model.options import LIST, PYTHON_ONLY, Form, Options, whole_number
from ..scorers import ModelArgument, is_spark_frame
from ..tables import TableOptions, database_at

Progress = Callable[[int, float | None], None]


def _spark_settings(mark: str, given: Any) -> dict[str, Any]:
    """Unlike a column's name, a key holds no `=`, while its value may."""
    if isinstance(given, Mapping):
        return dict(given)
    pairs = [str(each).partition("=") for each in ([given] if isinstance(given, str) else given)]
    if wrong := ["".join(pair) for pair in pairs if not (pair[0] and pair[1])]:
        raise UsageError(f"{mark} takes KEY=VALUE, not {wrong[0]!r}")
    return {key: value for key, _, value in pairs}


def _ignore(_line: str) -> None:
    pass


@dataclass(frozen=True)
class ModelAndData(Options):
    model: Annotated[ModelArgument, Form("MODEL")]
    """A PMML, PFA or ONNX file from any tool, or a training folder.

    It may also be a file's bytes, a Model, a training run or a scorer.
    """
    data: Annotated[Any, Form("DATA")] = field(repr=False)
    """A table: a file, a folder, a glob, a postgresql:// URL, or - for standard input.

    It may also be a pandas, Polars, Arrow or Spark table.
    """


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(Options):
    columns: Annotated[Sequence[str] | None, LIST] = None
    """The table's column for each model input, in the model's order, if their names differ or the model has none."""


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    overwrite: bool = False
    """Replace an existing output. An input is never replaced."""


@dataclass(frozen=True, kw_only=True)
class ProgressOptions(Options):
    progress: Annotated[Progress | None, PYTHON_ONLY] = None
    """Called with the rows done so far, and the fraction of the whole if that is known."""


@dataclass(frozen=True, kw_only=True)
class ThreadOptions(Options):
    threads: Annotated[int | None, whole_number(1)] = None
    """Threads to use. By default, one for every core."""


@dataclass(frozen=True, kw_only=True)
class EngineOptions(ThreadOptions):
    engine: Literal["local", "spark"] = "local"
    """Run in this process, or on Apache Spark."""
    master: Annotated[str | None, Form("URL")] = None
    """The Spark master, or the sc:// address of a Spark Connect server. By default SPARK_REMOTE, or else local[*]."""
    spark_conf: Annotated[Mapping[str, str] | None, Form("K=V", _spark_settings, gather=list)] = None
    """Settings for Spark, by key."""
    notify: Annotated[Callable[[str], None], PYTHON_ONLY] = _ignore
    """Called with each line of news about the work, such as the choice to stream."""

    def uses_spark(self, data: Any) -> bool:
        """Whether these options ask for Spark. If so, its packages are installed."""
        if self.engine == "local" and not is_spark_frame(data):
            if self.master or self.spark_conf:
                raise UsageError(f"{option('master')} and {option('spark_conf')} go with {option('engine', 'spark')}")
            return False
        if isinstance(data, str | os.PathLike) and (kind := database_at(os.fsdecode(data))):
            raise UsageError(f"kferry does not read {kind.value} on Spark. Use {option('engine', 'local')}")
        if isinstance(self, TableOptions):
            self.check_no_database("a table on Spark")
        if absent := [name for name in ("pyspark", "pandas", "pyarrow") if find_spec(name) is None]:
            raise MissingDependencyError(
                f"{option('engine', 'spark')} needs more packages. Run: pip install {' '.join(absent)}"
            )
        # Only Arrow batches pass between kferry and Spark, so PySpark's doubts about pandas 3 do not apply.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        return True


@dataclass(frozen=True, kw_only=True)
class MemoryOptions(EngineOptions):
    memory_limit: Annotated[int | str | None, Form("SIZE")] = None
    """Stream a table that needs more than this, such as 2GB. By default, half of the memory that is available."""
