"""The attributes and children that kferry understands on each element that bears on a score.

Anything else on these elements is refused by name. An element with no entry here is never looked into: it
describes the model, as statistics do, or the code that meets it refuses it.
"""

EXPRESSIONS = "Constant FieldRef NormContinuous NormDiscrete Discretize MapValues Apply"
MODELS = (
    "AnomalyDetectionModel AssociationModel BaselineModel BayesianNetworkModel ClusteringModel DeepNetwork "
    "GaussianProcessModel GeneralRegressionModel MiningModel NaiveBayesModel NearestNeighborModel NeuralNetwork "
    "RegressionModel RuleSetModel Scorecard SequenceModel SupportVectorMachineModel TextModel TimeSeriesModel TreeModel"
)
# Nyoka writes taskType, and the JPMML converters write x-mathContext.
_MODEL_ATTRIBUTES = "modelName functionName algorithmName isScorable taskType x-mathContext"
_MODEL_PARTS = "MiningSchema Output ModelStats ModelExplanation Targets LocalTransformations ModelVerification"

_GRAMMAR = {
    "PMML": ("version x-baseVersion", f"Header MiningBuildTask DataDictionary TransformationDictionary {MODELS}"),
    "DataDictionary": ("numberOfFields", "DataField Taxonomy"),
    "DataField": ("name displayName optype dataType taxonomy isCyclic", "Interval Value"),
    "Interval": ("closure leftMargin rightMargin", ""),
    "Value": ("value displayValue property", ""),
    "MiningModel": (_MODEL_ATTRIBUTES, f"{_MODEL_PARTS} Segmentation"),
    "Segmentation": (
        "multipleModelMethod missingPredictionTreatment missingThreshold x-missingPredictionTreatment",
        "Segment",
    ),
    "Segment": ("id weight", f"True {MODELS}"),
    "ClusteringModel": (
        f"{_MODEL_ATTRIBUTES} modelClass numberOfClusters",
        f"{_MODEL_PARTS} ComparisonMeasure ClusteringField MissingValueWeights Cluster",
    ),
    "MiningSchema": ("", "MiningField"),
    "MiningField": (
        "name usageType optype importance outliers lowValue highValue missingValueReplacement missingValueTreatment "
        "invalidValueTreatment invalidValueReplacement x-invalidValueReplacement",
        "",
    ),
    "Targets": ("", "Target"),
    "Target": ("field optype", "TargetValue"),
    "ComparisonMeasure": (
        "kind compareFunction minimum maximum",
        "euclidean squaredEuclidean cityBlock chebychev minkowski",
    ),
    "euclidean": ("", ""),
    "squaredEuclidean": ("", ""),
    "cityBlock": ("", ""),
    "chebychev": ("", ""),
    "minkowski": ("p-parameter", ""),
    "ClusteringField": ("field isCenterField fieldWeight similarityScale compareFunction", "Comparisons"),
    "MissingValueWeights": ("", "Array REAL-SparseArray INT-SparseArray"),
    "Cluster": ("id name size", "Array REAL-SparseArray INT-SparseArray KohonenMap Partition Covariances"),
    "Array": ("n type", ""),
    "REAL-SparseArray": ("n defaultValue", "Indices REAL-Entries"),
    "INT-SparseArray": ("n defaultValue", "Indices INT-Entries"),
    "TransformationDictionary": ("", "DefineFunction DerivedField"),
    "LocalTransformations": ("", "DerivedField"),
    "DefineFunction": ("name optype dataType", f"ParameterField {EXPRESSIONS}"),
    "ParameterField": ("name displayName optype dataType", ""),
    "DerivedField": ("name displayName optype dataType", f"{EXPRESSIONS} Interval Value"),
    "Constant": ("dataType missing x-missing", ""),
    "FieldRef": ("field mapMissingTo", ""),
    "NormContinuous": ("field mapMissingTo outliers", "LinearNorm"),
    "LinearNorm": ("orig norm", ""),
    "NormDiscrete": ("field value mapMissingTo method", ""),
    "Discretize": ("field mapMissingTo defaultValue dataType", "DiscretizeBin"),
    "DiscretizeBin": ("binValue", "Interval"),
    "MapValues": ("outputColumn mapMissingTo defaultValue dataType", "FieldColumnPair InlineTable"),
    "FieldColumnPair": ("field column", ""),
    "InlineTable": ("", "row"),
    "Apply": ("function mapMissingTo defaultValue invalidValueTreatment", EXPRESSIONS),
}

GRAMMAR = {tag: [frozenset(names.split()) for names in shape] for tag, shape in _GRAMMAR.items()}
"""For each element, its attributes and its children."""
