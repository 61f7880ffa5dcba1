"""A Gaussian mixture, and the EM iterations that improve one."""

from typing import Literal, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.rows import Rows
from kentron.algorithms.mixture.sweep import Densities, Sums, sweep
from kentron.algorithms.runtime.execution import report

type CovarianceType = Literal["full", "diag", "tied", "spherical"]


class Mixture(NamedTuple):
    proportions: Floats  # (k,)
    means: Floats  # (k, columns)
    covariances: Floats  # (k, columns, columns), or (k, 1, columns) if they are diagonal

    def posteriors(self, rows: Rows, has_missing: bool) -> tuple[Floats, float]:
        """Return the posterior probabilities, (rows, k), and the weighted log-likelihood."""
        posteriors = np.empty((rows.height, len(self.means)))
        sums = sweep(rows, self.densities(has_missing), posteriors)
        return posteriors, float(sums.log_likelihood[0])

    def densities(self, has_missing: bool) -> Densities:
        _, cov_rows, width = self.covariances.shape
        if cov_rows == 1:
            whiteners = self.covariances**-0.5
            diagonals = whiteners[:, 0]
            matrices = whiteners * np.eye(width) if has_missing else whiteners
        else:
            whiteners = matrices = np.linalg.inv(np.linalg.cholesky(self.covariances))
            diagonals = whiteners.diagonal(axis1=1, axis2=2)
        precisions = matrices.transpose(0, 2, 1) @ matrices if has_missing else np.empty((0, 0, 0))
        log_dets = np.log(diagonals).sum(axis=1)
        constants = np.log(self.proportions) + log_dets - width / 2 * np.log(2 * np.pi)
        parts = self.means, whiteners, precisions, constants
        return Densities(*(np.ascontiguousarray(part, np.float64) for part in parts))


class EmResult(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    iterations: int
    converged: bool


def run_em(
    rows: Rows,
    has_missing: bool,
    mixture: Mixture,
    kind: CovarianceType,
    ridge: Floats,
    max_iter: int,
    tol: float,
) -> EmResult:
    """Iterate until the log-likelihood per unit of weight changes by less than `tol`."""
    previous = -np.inf
    for iteration in range(max_iter + 1):
        sums = sweep(rows, mixture.densities(has_missing))
        current = float(sums.log_likelihood[0])
        converged = bool(abs(current - previous) < tol * sums.masses.sum())
        if converged or iteration == max_iter:
            break
        mixture, previous = maximise(mixture.means, sums, kind, ridge), current
        report(iteration / (iteration + 20))
    return EmResult(mixture, current, iteration, converged)


def maximise(means: Floats, sums: Sums, kind: CovarianceType, ridge: Floats) -> Mixture:
    """Run the M step. Adding `ridge` to the variances stops components collapsing onto a point."""
    masses = sums.masses + 1e-15 * sums.masses.sum()
    shifts, covariances = sums.shifts / masses[:, None], sums.scatters / masses[:, None, None]
    if covariances.shape[1] == 1:
        covariances = np.maximum(covariances - shifts[:, None] ** 2, 0) + ridge
    else:
        # The second term keeps a nearly singular covariance positive definite despite rounding.
        ridges = ridge + 1e-12 * covariances.diagonal(axis1=1, axis2=2)
        covariances += ridges[:, None] * np.eye(len(ridge)) - shifts[:, None] * shifts[:, :, None]
    if kind == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=masses)
    if kind == "spherical":
        covariances[:] = covariances.mean(axis=2, keepdims=True)
    return Mixture(masses / masses.sum(), means + shifts, covariances)


def parameter_count(k: int, width: int, kind: CovarianceType) -> int:
    triangle = width * (width + 1) // 2
    covariance = {"full": k * triangle, "tied": triangle, "diag": k * width, "spherical": k}[kind]
    return k - 1 + k * width + covariance
