"""A scikit-learn estimator on kferry's engine."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..clustering import Labels, Lloyd, Sampler, Settings, Space, TooFewRowsError, cluster
from ..clustering.datasets import Block, MemoryDataset, array_dataset
from ..engine import BAD_ROW, LARGEST, Engine, Floats, thread_count
from ..engine.sums import Moments, largest_size
from ..model import DataError, Feature, Model, NumberInput, NumberRules, UsageError, option, positional_names
from ..model.expressions import INVALID
from ..model.options import whole_number

_PARAMETERS = {"k": "n_clusters", "runs": "n_init", "seed": "random_state", "threads": "n_jobs"}


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means with the parameters and attributes of `sklearn.cluster.KMeans`. It does no scaling of its own.

    The result is the same for any thread count and row order, and clusters are numbered largest first.

    init          "k-means++" or "random"; or centers (or a callable that gives them), from which plain Lloyd
                  steps run, in that order.
    n_init        The number of runs, of which the one with the least inertia is kept. "auto" is 4, or 1 if
                  the search is quick, costly or none.
    random_state  None is the same as 0.
    search        "swap" escapes local optima, "quick" trades a little inertia for the least time, and "none" is
                  textbook Lloyd.
    n_jobs        Threads. None and -1 use every core.

    `verbose`, `copy_x` and `algorithm` are accepted and change nothing. Sparse input is made dense.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        search: str = "swap",
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.search = search
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        settings = self._settings()
        values = self._values(X, reset=True)
        if len(values) < self.n_clusters:
            raise UsageError(f"n_samples={len(values)} should be >= n_clusters={self.n_clusters}")
        weights = _weights(sample_weight, len(values))
        blocks = array_dataset(values, weights, thread_count(settings.threads))
        heaviest = 1.0 if weights is None else max(weights.max(), 1.0)
        if max(blocks.map(lambda block: largest_size(block.values))) >= LARGEST / np.sqrt(heaviest):
            _refuse(values)

        labels = Labels.for_rows(len(values)) if isinstance(self.init, str) else None
        try:
            centers, self.n_iter_ = self._centers(values, blocks, settings, labels)
        except TooFewRowsError as error:
            found = f"Number of distinct clusters ({error.distinct}) found smaller than n_clusters ({self.n_clusters})."
            warnings.warn(f"{found} Possibly due to duplicate points in X.", ConvergenceWarning, stacklevel=2)
            fewer = cluster(
                Sampler(blocks, settings.seed),
                Space.plain(values.shape[1], "euclidean"),
                replace(settings, k=error.distinct),
                labels=labels,
            )
            centers, self.n_iter_ = (
                np.resize(fewer.centers, (self.n_clusters, values.shape[1])),
                max(fewer.iterations, 1),
            )

        self.cluster_centers_ = centers
        self._n_features_out = self.n_clusters
        self._engines: list[Engine] = []
        self.labels_, distances = (
            (labels.positions, np.sqrt(labels.totals)) if labels else self._engine().assign(values)
        )
        self.inertia_ = _inertia(distances, weights)
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        engine, values = self._engine(), self._values(X)
        positions = engine.positions(values)
        if positions.min() == BAD_ROW:
            _refuse(values)
        return positions

    def transform(self, X: Any) -> NDArray[Any]:
        """The distance from each row to each center."""
        engine, values = self._engine(), self._values(X)
        distances = engine.all_distances(values)
        if distances.max() == np.inf:
            _refuse(values)
        return distances.astype(values.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`."""
        engine, values = self._engine(), self._values(X)
        positions, distances = engine.assign(values)
        if positions.min() == BAD_ROW:
            _refuse(values)
        return -_inertia(distances, _weights(sample_weight, len(values)))

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _settings(self) -> Settings:
        seed = 0 if self.random_state is None else self.random_state
        given: dict[str, Any] = {
            "init": self.init if isinstance(self.init, str) else "k-means++",
            "search": self.search,
            "runs": None if self.n_init == "auto" else self.n_init,
            "seed": seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
            "threads": None if self.n_jobs == -1 else self.n_jobs,
        }
        try:
            k = whole_number(1).parse(option("k"), self.n_clusters)
            return Settings(k, max_iter=self.max_iter, tol=self.tol, select="wcss", **given)
        except UsageError as error:
            raise error.renamed(_PARAMETERS) from None

    def _centers(
        self, values: Floats, blocks: MemoryDataset[Block], settings: Settings, labels: Labels | None
    ) -> tuple[Floats, int]:
        space = Space.plain(values.shape[1], "euclidean")
        if isinstance(self.init, str):
            found = cluster(Sampler(blocks, settings.seed), space, settings, labels=labels)
            return found.centers, max(found.iterations, 1)
        given = self.init
        if callable(given):
            given = given(values, self.n_clusters, random_state=check_random_state(settings.seed))
        start = np.array(check_array(given), np.float64)
        if start.shape != (self.n_clusters, space.width):
            raise UsageError(f"init has shape {start.shape}, expected {(self.n_clusters, space.width)}")
        variance = blocks.reduce(lambda block: Moments.of(block.values)).variance().mean() if self.tol else 0.0
        outcome = Lloyd(blocks, space, self.tol * variance).run(start, self.max_iter)
        return outcome.centers, outcome.iterations

    def _values(self, X: Any, reset: bool = False) -> NDArray[Any]:
        """The engine notices values that are not finite, so no pass is spent on that here."""
        if not reset and self._is_plain(X):
            return X
        if isinstance(X, str):  # scikit-learn would quote it, and a URL may hold a password.
            raise UsageError("X must be an array or a frame. For a file or a database, use kferry.train")
        checks: Any = {"accept_sparse": True, "dtype": [np.float64, np.float32], "ensure_all_finite": False}
        values: Any = validate_data(self, X, reset=reset, **checks)
        return values.toarray() if sparse.issparse(values) else values

    def _is_plain(self, X: Any) -> bool:
        """Whether scikit-learn's checks would pass `X` unchanged. They take longer than scoring a thousand rows."""
        is_matrix = type(X) is np.ndarray and X.dtype in (np.float64, np.float32) and X.size > 0
        return is_matrix and X.shape[1:] == self.cluster_centers_.shape[1:] and not hasattr(self, "feature_names_in_")

    def _engine(self) -> Engine:
        """Built when it is first needed, and again if a user has assigned to `cluster_centers_`."""
        kept = getattr(self, "_engines", [])
        if kept and np.array_equal((engine := kept[0]).model.centers, self.cluster_centers_):
            return engine
        check_is_fitted(self)
        kept[:] = [engine := _engine_for(self.cluster_centers_, self._settings().threads)]
        return engine


def _engine_for(centers: Floats, threads: int | None) -> Engine:
    inputs = [NumberInput(name, NumberRules(replacement=INVALID)) for name in positional_names(len(centers[0]))]
    return Engine(Model(inputs, [Feature(each.name, each.value) for each in inputs], centers), threads)


def _weights(given: Any, rows: int) -> Floats | None:
    if given is None:
        return None
    weights = np.array(np.full(rows, given) if np.isscalar(given) else given, np.float64)
    if weights.shape != (rows,):
        raise UsageError(f"sample_weight has shape {weights.shape}, expected {(rows,)}")
    if not ((weights >= 0) & (weights < np.inf)).all() or not weights.any():
        raise UsageError("sample_weight needs finite weights of 0 or more, and at least one non-zero weight")
    return weights


def _inertia(distances: Floats, weights: Floats | None) -> float:
    squares = np.square(distances, out=distances)
    return float((squares if weights is None else squares * weights).sum())


def _refuse(values: NDArray[Any]) -> None:
    assert_all_finite(values, input_name="X")
    row, column = np.unravel_index(np.argmax(np.abs(values)), values.shape)
    raise DataError(
        f"X[{row}, {column}] is {values[row, column]:g}, too large to square and weigh. Scale the data first"
    )
