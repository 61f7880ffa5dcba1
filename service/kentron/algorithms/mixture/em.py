"""A mixture, and EM from a given one."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.rows import Rows
from kentron.algorithms.mixture.sweep import Components, Sums, sweep
from kentron.algorithms.runtime.execution import report

Covariance: TypeAlias = Literal["full", "diag", "tied", "spherical"]


class Mixture(NamedTuple):
    proportions: Floats
    means: Floats
    covariances: Floats  # k by d by d, or k by 1 by d for diagonals

    def posteriors(self, rows: Rows, has_missing: bool) -> tuple[Floats, float]:
        """And the log-likelihood."""
        posteriors = np.empty((rows.height, len(self.means)))
        sums = sweep(rows, self.components(has_missing), posteriors)
        return posteriors, float(sums.log_likelihood[0])

    def components(self, has_missing: bool) -> Components:
        _, depth, width = self.covariances.shape
        if depth == 1:
            roots = self.covariances**-0.5
            diagonals = roots[:, 0]
            square = roots * np.eye(width) if has_missing else roots
        else:
            roots = square = np.linalg.inv(np.linalg.cholesky(self.covariances))
            diagonals = roots.diagonal(axis1=1, axis2=2)
        precisions = square.transpose(0, 2, 1) @ square if has_missing else np.empty((0, 0, 0))
        log_volumes = np.log(diagonals).sum(axis=1)
        constants = np.log(self.proportions) + log_volumes - width / 2 * np.log(2 * np.pi)
        parts = self.means, roots, precisions, constants
        return Components(*(np.ascontiguousarray(part, np.float64) for part in parts))


class Run(NamedTuple):
    mixture: Mixture
    log_likelihood: float
    iterations: int
    converged: bool


def run_em(
    rows: Rows,
    has_missing: bool,
    mixture: Mixture,
    kind: Covariance,
    floor: Floats,
    max_iter: int,
    tol: float,
) -> Run:
    """Until a step adds under `tol` to the log-likelihood per unit of weight."""
    previous = -np.inf
    for iteration in range(max_iter + 1):
        sums = sweep(rows, mixture.components(has_missing))
        reached = float(sums.log_likelihood[0])
        converged = bool(abs(reached - previous) < tol * sums.masses.sum())
        if converged or iteration == max_iter:
            break
        mixture, previous = maximise(mixture.means, sums, kind, floor), reached
        report(iteration / (iteration + 20))
    return Run(mixture, reached, iteration, converged)


def maximise(means: Floats, sums: Sums, kind: Covariance, floor: Floats) -> Mixture:
    """`floor` is added to each variance, so that no component can collapse onto a point."""
    masses = sums.masses + 1e-15 * sums.masses.sum()
    shifts, covariances = sums.shifts / masses[:, None], sums.scatters / masses[:, None, None]
    if covariances.shape[1] == 1:
        covariances = np.maximum(covariances - shifts[:, None] ** 2, 0) + floor
    else:
        # The second term keeps a flat component positive definite through rounding.
        ridge = floor + 1e-12 * covariances.diagonal(axis1=1, axis2=2)
        covariances += ridge[:, None] * np.eye(len(floor)) - shifts[:, None] * shifts[:, :, None]
    if kind == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=masses)
    if kind == "spherical":
        covariances[:] = covariances.mean(axis=2, keepdims=True)
    return Mixture(masses / masses.sum(), means + shifts, covariances)


def parameter_count(k: int, width: int, kind: Covariance) -> int:
    triangle = width * (width + 1) // 2
    spreads = {"full": k * triangle, "tied": triangle, "diag": k * width, "spherical": k}[kind]
    return k - 1 + k * width + spreads
