"""Fits a Gaussian mixture from several starts, and chooses the number of components by BIC."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.choice.policy import MAX_AUTO_K
from kentron.algorithms.kmeans.search import Effort
from kentron.algorithms.matrix.rows import Rows, as_rows, distinct_rows
from kentron.algorithms.mixture.em import CovarianceType, EmResult, Mixture, parameter_count, run_em
from kentron.algorithms.mixture.starts import Starts
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import TooFewRowsError

_RESTART_WORK, _MAX_STARTS = 1.5e6, 8  # starts are added while a pass of each fits in these cycles
_TRIAL_ITERATIONS = 4  # EM steps before costly starts are compared; the losers' steps are wasted
_PATIENCE = 4  # values of k tried past the best, because local optima make BIC uneven


@dataclass(frozen=True)
class MixtureProblem:
    values: Matrix
    weights: Floats | None
    has_missing: bool
    kind: CovarianceType
    max_iter: int
    tol: float
    seed: int

    @cached_property
    def rows(self) -> Rows:
        return as_rows(self.values, self.weights)

    def fit(self, k: int, max_starts: int = _MAX_STARTS) -> EmResult:
        """Start from k-means on the raw and the sphered rows, and more often if that is cheap."""
        height, width = self.values.shape
        cov_rows = width if self.kind in ("full", "tied") or self.has_missing else 1
        size = 8 * k * (2 * height + 30 * cov_rows * width)
        work = f"A mixture of {k:,} in {width:,} columns"
        require_memory(size, work, "Use covariance=diag, or `components`.")
        affordable = _RESTART_WORK / (height * k * (cov_rows * width / 4 + width + 4))
        starts = int(np.clip(affordable, 2, max_starts)) if k > 1 else 1
        # When passes are costly, each start gets only a few, and only the best one continues.
        trial_iter = min(self.max_iter, _TRIAL_ITERATIONS) if affordable < 2 else self.max_iter
        source, trials, ridge = self._starts.sampled(k, self.seed), list[EmResult](), None
        for start in range(starts):
            is_thorough = start == 0 or (start == 1 and affordable > 2)
            effort: Effort = "balanced" if is_thorough else "fast"
            with stage("starting", start / starts / 2, (start + 1) / starts / 2):
                mixture, start_ridge = source.mixture(k, effort, start % 2 == 1, self.seed + start)
                ridge = start_ridge if ridge is None else ridge  # shared, so likelihoods compare
                trials.append(self._run_em(mixture, ridge, trial_iter))
        assert ridge is not None
        best = max(trials, key=lambda run: (self._is_supported(run), run.log_likelihood))
        if best.converged or trial_iter == self.max_iter:
            return best
        with stage("fitting", 0.5, 1):
            rest = self._run_em(best.mixture, ridge, self.max_iter - trial_iter)
        return rest._replace(iterations=rest.iterations + trial_iter)

    def bic(self, run: EmResult) -> float:
        k, width = run.mixture.means.shape
        penalty = parameter_count(k, width, self.kind) * np.log(self._sample_size)
        return float(penalty - 2 * run.log_likelihood * self._sample_size / self._total_weight)

    def best_k(self) -> int:
        """Return the k with the lowest BIC."""
        best, best_bic = 1, np.inf
        for k in range(1, len(distinct_rows(self.rows, MAX_AUTO_K)) + 1):
            if k > best + max(_PATIENCE, best // 4):
                break
            try:
                with stage("choosing k", k / (k + 8), (k + 1) / (k + 9)):
                    run = self.fit(k, max_starts=2)
            except TooFewRowsError:
                break
            if (k == 1 or self._is_supported(run)) and self.bic(run) < best_bic:
                best, best_bic = k, self.bic(run)
        return best

    @cached_property
    def _total_weight(self) -> float:
        return float(len(self.values) if self.weights is None else self.weights.sum())

    @cached_property
    def _sample_size(self) -> float:
        """BIC's n. Weights count as repeated rows, but n is never less than the number of rows."""
        return max(self._total_weight, len(self._weighted_rows))

    @cached_property
    def _weighted_rows(self) -> Indices:
        return np.arange(len(self.values)) if self.weights is None else np.flatnonzero(self.weights)

    def _is_supported(self, run: EmResult) -> bool:
        """Whether each component has enough rows that its variance is not just the ridge."""
        needed = {"full": self.values.shape[1] + 1.5, "tied": 0.5}.get(self.kind, 2.5)
        return bool(run.mixture.proportions.min() * self._sample_size >= needed)

    def _run_em(self, mixture: Mixture, ridge: Floats, max_iter: int) -> EmResult:
        return run_em(self.rows, self.has_missing, mixture, self.kind, ridge, max_iter, self.tol)

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.values, self.weights, self.has_missing, self.kind)
