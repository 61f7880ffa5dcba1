"""What every estimator shares: scikit-learn's validation, and the fitted attributes."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kentron import library
from kentron.errors import DataError, OptionError

try:
    from sklearn.base import BaseEstimator, ClusterMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    error.add_note("Kentron's estimators need scikit-learn: install its `estimators` extra.")
    raise

type Array = NDArray[Any]

# The library's options, as the estimators call them.
_PARAMETERS = {
    "k": "n_clusters",
    "r": "p",
    "height": "distance_threshold",
    "seed": "random_state",
    "weights": "sample_weight",
    "selection": "cluster_selection_method",
    "covariance": "covariance_type",
}


class Clusterer(ClusterMixin, BaseEstimator):
    """As in scikit-learn, `X` is numeric and every column is used as it is. NaN is missing.

    After `fit` there are `labels_`, `n_clusters_`, `cluster_centers_` (None for a precomputed
    matrix), and `result_`, which is the library's whole result.
    """

    labels_: Array

    def predict(self, X: Any) -> Array:
        labels: Array = self._assign(X).labels
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._input() != "pattern"
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags

    def _input(self) -> str:
        return "pattern"

    def _fit(
        self, task: Callable[..., Any], X: Any, sample_weight: Any = None, **options: Any
    ) -> Any:
        rows = self._validated(X, reset=True)
        if self._input() == "pattern":  # naming every column keeps one that looks like a counter
            options["columns"] = list(range(rows.shape[1]))
        elif self._input() == "similarity" and len(rows) == rows.shape[1]:
            # scikit-learn ignores the diagonal, where Kentron needs each row's largest entry.
            rows = np.where(np.eye(len(rows)), rows.max(), rows)
        if sample_weight is not None:
            options["weights"] = weights_of(sample_weight, len(rows))
        state = getattr(self, "random_state", None)
        if state is not None:
            is_seed = isinstance(state, Integral)
            options["seed"] = state if is_seed else check_random_state(state).randint(2**31)
        self.result_ = result = call(task, rows, input=self._input(), **options)
        self.labels_, self.cluster_centers_ = result.labels, result.centers
        self.n_clusters_ = result.k
        return result

    def _assign(self, X: Any) -> Any:
        rows = self._validated(X)
        if self._input() != "pattern":
            raise ValueError(
                "A model that was fitted to a precomputed matrix cannot label new rows."
            )
        return call(library.predict, rows, job=self.result_)

    def _validated(self, X: Any, reset: bool = False) -> Array:
        if not reset:
            check_is_fitted(self)
        finite = "allow-nan" if self._input() == "pattern" else True
        rows: Array = validate_data(
            self, X, reset=reset, dtype=[np.float64, np.float32], ensure_all_finite=finite
        )
        return rows


def call(task: Callable[..., Any], rows: Array, **options: Any) -> Any:
    """scikit-learn's callers expect `ValueError` for bad data or parameters."""
    try:
        return task(rows, **options)
    except (DataError, OptionError) as error:
        message = str(error)
        for option, parameter in _PARAMETERS.items():
            message = message.replace(f"`{option}`", f"`{parameter}`")
        raise ValueError(message) from error


def weights_of(sample_weight: Any, count: int) -> Array:
    """A single number stands for that weight on every row."""
    given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Array = check_array(
        given, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (count,):
        raise ValueError(f"`sample_weight` has the shape {weights.shape}, not ({count},).")
    if not weights.any():
        raise ValueError("Every weight in `sample_weight` is zero.")
    return weights


def total(values: Array, sample_weight: Any) -> float:
    """The weighted sum over the rows that could be assigned."""
    weights = 1 if sample_weight is None else weights_of(sample_weight, len(values))
    return float(np.nansum(values * weights))
