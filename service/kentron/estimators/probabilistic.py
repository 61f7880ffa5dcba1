"""The estimators that fit a probability model."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from kentron import library
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.mixture.em import Mixture, parameter_count
from kentron.estimators.base import Array, Clusterer
from kentron.library.limits import limited


class GaussianMixture(Clusterer):
    """A Gaussian mixture, fitted by EM. Without `n_components`, their number is chosen by BIC.

    Fitting adds `weights_`, `means_`, `covariances_`, `converged_` and `n_iter_`, in
    scikit-learn's shapes.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        covariance_type: Literal["full", "diag", "tied", "spherical"] = "full",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.covariance_type = n_components, covariance_type
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = {"covariance": self.covariance_type, "max_iter": self.max_iter, "tol": self.tol}
        result = self._fit(library.mixture, X, sample_weight, k=self.n_components, **options)
        self.weights_, self.means_, full = result.proportions, result.centers, result.covariances
        variances = (full[:, 0] if full.shape[1] == 1 else full.diagonal(0, 1, 2)).copy()
        shaped = {"full": full, "tied": full[0], "diag": variances, "spherical": variances[:, 0]}
        self.covariances_ = shaped[self.covariance_type]
        self.converged_, self.n_iter_ = result.converged, result.iterations
        return self

    def predict_proba(self, X: Any) -> Array:
        return self._posteriors(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        posteriors, log_likelihood = self._posteriors(X)
        return log_likelihood / len(posteriors)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        return self._penalized(X, np.log)

    def aic(self, X: Any) -> float:
        """The Akaike information criterion on `X`. Lower is better."""
        return self._penalized(X, lambda rows: 2)

    def _penalized(self, X: Any, penalty: Callable[[int], Any]) -> float:
        posteriors, log_likelihood = self._posteriors(X)
        k, width = self.means_.shape
        parameters = parameter_count(k, width, self.covariance_type)
        return float(parameters * penalty(len(posteriors)) - 2 * log_likelihood)

    def _posteriors(self, X: Any) -> tuple[Array, float]:
        rows = np.ascontiguousarray(self._validated(X))
        mixture = Mixture(self.weights_, self.means_, self.result_.covariances)
        with limited("mixture"):
            return mixture.posteriors(as_rows(rows), bool(np.isnan(rows).any()))


class BayesianHierarchicalClustering(Clusterer):
    """Bayesian hierarchical clustering, which finds k itself. Fitting adds `log_evidence_`."""

    def __init__(
        self, *, alpha: float | None = None, likelihood: str | None = None, random_state: Any = None
    ) -> None:
        self.alpha, self.likelihood, self.random_state = alpha, likelihood, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        result = self._fit(library.bhc, X, alpha=self.alpha, likelihood=self.likelihood)
        self.log_evidence_ = result.log_evidence
        return self
