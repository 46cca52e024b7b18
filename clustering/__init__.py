"""k-means itself, on any data set."""

from typing import TYPE_CHECKING

from ..model import public_names

if TYPE_CHECKING:
    from . import datasets
    from .fitting import Fit, cluster, fit
    from .labeling import COSTLY_LABEL, Labels
    from .lloyd import Lloyd, TooFewRowsError
    from .quality import SILHOUETTE_ROWS, silhouettes
    from .sampling import SAMPLE_ROWS, Sample, Sampler, usual_size, weighted_quantile
    from .search_sample import SearchSample
    from .settings import CLUSTER_COUNT, SearchOptions, Settings, tiny_share
    from .space import Space
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
