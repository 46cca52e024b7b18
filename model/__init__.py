"""The Model and its parts. This package imports no other part of kferry."""

from typing import TYPE_CHECKING

from . import exports

if TYPE_CHECKING:
    from . import expressions, formulas, graph, limits, options
    from .errors import (
        DataError as DataError,
        InvalidModelError as InvalidModelError,
        KferryError as KferryError,
        KferryWarning as KferryWarning,
        MissingDependencyError as MissingDependencyError,
        OutputError as OutputError,
        RowError,
        UnsupportedModelError as UnsupportedModelError,
        UsageError as UsageError,
        flag_name,
        for_python,
        for_shell,
        is_an_input,
        missing_lake,
        option,
        warn,
        would_join_input,
    )
    from .exports import public_names
    from .files import (
        Alongside,
        check_output,
        is_s3,
        output_errors,
        provisional_file,
        scratch_for,
        staged_file,
        staged_files,
        user_location,
        user_path,
    )
    from .formats import FOLDER_FORMATS, FORMATS, WRITTEN_FORMATS, format_for
    from .inputs import (
        UNSEEN,
        Input as Input,
        Interval as Interval,
        InvalidTreatment,
        NumberInput as NumberInput,
        NumberRules as NumberRules,
        OutlierTreatment,
        TextInput as TextInput,
        TextRules as TextRules,
        boolean_aliases,
        column_of,
        column_spans,
        element_name,
        positional_names,
        vector_inputs,
        vector_spans,
        with_vectors,
    )
    from .metadata import METADATA_KEY, decode_versioned, dump_metadata, with_metadata
    from .model import Compare, Feature as Feature, Layout, Measure, Model as Model, model_of
    from .naming import LISTED_NAMES, PREFIX, output_name, quoted
    from .onnx_limits import check_onnx_fields, counted_onnx_nodes, onnx_graphs
    from .powers import PowerTransform, box_cox, power_transforms, yeo_johnson
    from .progress import Watcher, stage, watching
    from .s3 import S3Error, S3Path
    from .taming import Taming, taming_of
    from .training import (
        ColumnBaseline as ColumnBaseline,
        ColumnLimits,
        RunRecord as RunRecord,
        TrainingRecord as TrainingRecord,
    )
else:
    __all__, __getattr__, __dir__ = exports.public_names(__name__)
