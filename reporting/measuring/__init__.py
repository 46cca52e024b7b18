"""The figures that describe a clustering, computed once on all rows."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .cutting import MOST_CLUSTERS, largest_clusters
    from .outline import Outline
    from .separation import SAMPLED_POINTS, center_distances, thinned
    from .space import centers_in_units, feature_engine, filled_features, observed, weight_factors
    from .states import CategoryStates
    from .summarizing import TrainingFacts, summarize
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
