"""Writes a Model as a PMML 4.4 ClusteringModel, laid out around its fields and transformations."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version

import numpy as np
from lxml import etree
from numpy.typing import NDArray

from ...model import METADATA_KEY, Feature, Model, UnsupportedModelError, dump_metadata, output_name
from ...model.limits import check_xml_size
from ..numbers import number_texts
from .elements import NOT_XML, Element, check_text, element, number
from .fields import check_input_text, data_field, declare, mining_field
from .transformations import Transformations, apply, field_ref
from .verification import model_verification

__all__ = ["check_input_text", "to_pmml"]

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
# Not <euclidean/>: a root taken before the comparison turns near misses into ties.
_MEASURES = {
    "euclidean": "squaredEuclidean",
    "manhattan": "cityBlock",
    "chebyshev": "chebychev",
    "minkowski": "minkowski",
}
_COMPARE_FUNCTIONS = {"difference": None, "delta": "delta", "equal": "equal", "gaussian": "gaussSim"}


def to_pmml(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    declared = declare(model)
    outputs = list(_outputs(model))
    taken = [*model.input_names, *(output.get("name", "") for output in outputs)]
    transformations = Transformations(model.features, declared, taken)
    weights = [feature.missing_weight for feature in model.features]
    clustering = element(
        "ClusteringModel",
        element("MiningSchema", *map(mining_field, declared.inputs)),
        element("Output", *outputs),
        *([element("LocalTransformations", *transformations.fields)] if transformations.fields else []),
        _comparison_measure(model),
        *(_clustering_field(feature, transformations.names[feature.expression]) for feature in model.features),
        *([element("MissingValueWeights", _array(weights))] if model.may_miss_features and set(weights) != {1} else []),
        *_clusters(model),
        *model_verification(model),
        functionName="clustering",
        algorithmName="k-means",
        modelClass="centerBased",
        numberOfClusters=str(model.k),
    )
    metadata = NOT_XML.sub(lambda found: f"\\u{ord(found[0]):04x}", dump_metadata(model))  # JSON's own escape.
    document = element(
        "PMML",
        element("Header", element("Application", name="kferry", version=version("kferry"))),
        element("DataDictionary", *map(data_field, declared.inputs), numberOfFields=str(len(model.inputs))),
        clustering,
        element("Extension", text=metadata, extender="kferry", name=METADATA_KEY),
        xmlns=_NAMESPACE,
        version="4.4",
    )
    content = etree.tostring(document, encoding="UTF-8", xml_declaration=True, pretty_print=True)
    check_xml_size(content)
    return content


def _outputs(model: Model) -> Iterator[Element]:
    def output(role: str, feature: str, data_type: str, *expression: Element, final: bool = True) -> Element:
        return element(
            "OutputField",
            *expression,
            name=output_name(role, model.input_names),
            optype="continuous" if data_type == "double" else "categorical",
            dataType=data_type,
            feature=feature,
            isFinalResult=None if final else "false",
        )

    small_integers = all(isinstance(each, int) and abs(each) < 2**31 for each in model.ids)  # JPMML's range.
    yield output("cluster", "predictedValue", "integer" if small_integers else "string")
    if model.measure == "euclidean":
        squared = output("squared_distance", "affinity", "double", final=False)
        yield squared
        yield output("distance", "transformedValue", "double", apply("sqrt", field_ref(squared.get("name", ""))))
    else:
        yield output("distance", "affinity", "double")
    if model.names is not None:
        yield output("cluster_name", "predictedDisplayValue", "string")


def _comparison_measure(model: Model) -> Element:
    measure = element(_MEASURES[model.measure])
    if model.measure == "minkowski":
        measure.set("p-parameter", number(model.power))
    return element("ComparisonMeasure", measure, kind="distance", compareFunction="absDiff")


def _clustering_field(feature: Feature, field: str) -> Element:
    return element(
        "ClusteringField",
        field=field,
        fieldWeight=None if feature.weight == 1 else feature.weight,
        compareFunction=_COMPARE_FUNCTIONS[feature.compare],
        similarityScale=feature.similarity_scale if feature.compare == "gaussian" else None,
    )


def _clusters(model: Model) -> Iterator[Element]:
    for position, center in enumerate(model.centers):
        id, name = str(model.ids[position]), model.names[position] if model.names else None
        if not id:
            raise UnsupportedModelError("PMML cannot hold an empty cluster id")
        check_text(id, "the cluster id")
        check_text(name or "", "the cluster name")
        size = str(model.training.sizes[position]) if model.training else None
        yield element("Cluster", _array(center), id=id, name=name, size=size)


def _array(values: Sequence[float] | NDArray[np.float64]) -> Element:
    texts = number_texts(values)
    return element("Array", text=" ".join(texts), n=str(len(texts)), type="real")
