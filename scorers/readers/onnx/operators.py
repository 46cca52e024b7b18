"""Every operator and attribute that the reader accepts. Anything else is refused by name."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from . import computing, moving, preparing
from .tensors import Tensor


class Operator(NamedTuple):
    evaluate: Callable[..., Tensor] | None = None
    """Takes the Work, the inputs and the attributes. None if the operator has no place among the features."""
    defaults: Mapping[str, Any] = {}


_REDUCTION = {"axes": None, "keepdims": 1, "noop_with_empty_axes": 0}

OPERATORS: Mapping[str, Operator] = {
    "Add": Operator(partial(computing.arithmetic, "+")),
    "Sub": Operator(partial(computing.arithmetic, "-")),
    "Mul": Operator(partial(computing.arithmetic, "*")),
    "Div": Operator(partial(computing.arithmetic, "/")),
    "Sqrt": Operator(partial(computing.function, "sqrt")),
    "Floor": Operator(partial(computing.function, "floor")),
    "Log": Operator(partial(computing.function, "ln")),
    "Exp": Operator(partial(computing.function, "exp")),
    "Pow": Operator(partial(computing.function, "pow")),
    "Neg": Operator(computing.negative),
    "Abs": Operator(computing.magnitude),
    "Clip": Operator(computing.clip),
    "Equal": Operator(partial(computing.compare, "==")),
    "Less": Operator(partial(computing.compare, "<")),
    "LessOrEqual": Operator(partial(computing.compare, "<=")),
    "Greater": Operator(partial(computing.compare_reversed, "<")),
    "GreaterOrEqual": Operator(partial(computing.compare_reversed, "<=")),
    "IsNaN": Operator(computing.is_nan),
    "IsInf": Operator(computing.is_inf, {"detect_negative": 1, "detect_positive": 1}),
    "Or": Operator(computing.logical_or),
    "Where": Operator(computing.where),
    "Cast": Operator(computing.cast, {"to": None, "saturate": 1}),
    "CastLike": Operator(computing.cast_like, {"saturate": 1}),
    "ReduceSum": Operator(computing.reduce_sum, _REDUCTION),
    "ReduceSumSquare": Operator(computing.reduce_sum_square, _REDUCTION),
    "MatMul": Operator(computing.matmul),
    "Concat": Operator(moving.concat, {"axis": None}),
    "Reshape": Operator(moving.reshape, {"allowzero": 0}),
    "Squeeze": Operator(moving.squeeze, {"axes": None}),
    "Unsqueeze": Operator(moving.unsqueeze, {"axes": None}),
    "Transpose": Operator(moving.transpose, {"perm": None}),
    "Gather": Operator(moving.gather, {"axis": 0}),
    "Split": Operator(moving.split, {"axis": 0, "split": None, "num_outputs": None}),
    "Shape": Operator(moving.shape, {"start": 0, "end": None}),
    "Expand": Operator(moving.expand),
    # The ai.onnx.ml domain.
    "ArrayFeatureExtractor": Operator(moving.array_feature_extractor),
    "Binarizer": Operator(preparing.binarizer, {"threshold": 0.0}),
    "FeatureVectorizer": Operator(preparing.feature_vectorizer, {"inputdimensions": []}),
    "Normalizer": Operator(preparing.normalizer, {"norm": "MAX"}),
    "Scaler": Operator(preparing.scaler, {"offset": [], "scale": []}),
    "OneHotEncoder": Operator(preparing.one_hot_encoder, {"cats_int64s": [], "cats_strings": [], "zeros": 1}),
    "Imputer": Operator(
        preparing.imputer,
        {"imputed_value_floats": [], "imputed_value_int64s": [], "replaced_value_float": 0, "replaced_value_int64": 0},
    ),
    "LabelEncoder": Operator(
        preparing.label_encoder,
        {
            "keys_strings": [],
            "values_strings": [],
            "default_string": "_Unused",
            "keys_int64s": [],
            "values_int64s": [],
            "default_int64": -1,
            "keys_floats": [],
            "values_floats": [],
            "default_float": 0.0,
        },
    ),
    # Stands for the many nodes that skl2onnx writes. The ONNX checker keeps this name out of files.
    "PowerTransformer": Operator(preparing.power_transformer, {"method": None}),
    # Resolved while linking.
    "Constant": Operator(None, {"value": None}),
    "Identity": Operator(),
    "ReduceL2": Operator(None, _REDUCTION),
    # Matched as part of the search for the nearest center.
    "ArgMin": Operator(None, {"axis": 0, "keepdims": 1, "select_last_index": 0}),
    "ArgMax": Operator(None, {"axis": 0, "keepdims": 1, "select_last_index": 0}),
    "Gemm": Operator(None, {"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0}),
    "GatherElements": Operator(None, {"axis": 0}),
    "If": Operator(None, {"then_branch": None, "else_branch": None}),
    "Loop": Operator(None, {"body": None}),
    "Scan": Operator(None, {"body": None, "num_scan_inputs": None}),
    "ReduceMax": Operator(None, _REDUCTION),
    "ReduceMin": Operator(None, _REDUCTION),
    "Max": Operator(),
    "Not": Operator(),
    "Slice": Operator(),
}
