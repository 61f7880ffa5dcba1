"""One Gaussian, fitted by EM to rows with gaps (Dempster, Laird and Rubin 1977)."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.matrix.linear import scatter_matrix
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for, report

_MAX_ITER = 200
_TOL = 1e-7
_RIDGE = 1e-9
_PARTS = 8


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


def fit_gaussian(values: Floats, weights: Floats | None) -> Gaussian:
    """Columns should have about unit variance, which the ridge and the tolerance assume."""
    width = values.shape[1]
    weights = np.ones(len(values)) if weights is None else weights
    gaps = np.isnan(values).any(axis=1)
    whole, partial = values[~gaps], values[gaps]
    whole_sum = (whole * weights[~gaps, None]).sum(axis=0)
    whole_scatter = scatter_matrix(whole, np.zeros(width), weights[~gaps])
    model, shares = Gaussian(np.zeros(width), np.eye(width)), weights[gaps]
    for iteration in range(_MAX_ITER):
        filled, uncertainty = expect(partial, model, shares)
        mean = (whole_sum + np.einsum("i,ij->j", shares, filled)) / weights.sum()
        scatter = whole_scatter + scatter_matrix(filled, np.zeros(width), shares) + uncertainty
        covariance = scatter / weights.sum() - np.outer(mean, mean) + _RIDGE * np.eye(width)
        previous, model = model, Gaussian(mean, covariance)
        if max(np.abs(new - old).max() for new, old in zip(model, previous, strict=True)) < _TOL:
            break
        report(iteration / _MAX_ITER)
    return model


def expect(values: Floats, model: Gaussian, weights: Floats) -> tuple[Floats, Floats]:
    """The rows with each gap at its conditional mean, and the weighted sum of the gaps'
    conditional covariances.
    """
    width, precision = values.shape[1], np.linalg.inv(model.covariance).astype(np.float64)
    filled, uncertainty = values.copy(), np.zeros((_PARTS, width, width))

    def run(start: int, stop: int) -> None:
        gaps, block = np.empty(width, np.int64), np.empty((width + 1, width))
        for part in range(start, stop):
            rows = slice(len(values) * part // _PARTS, len(values) * (part + 1) // _PARTS)
            total = uncertainty[part]
            _expect(filled[rows], weights[rows], model.mean, precision, total, gaps, block)

    parallel_for(run, _PARTS, 20 * values.size)
    return filled, uncertainty.sum(axis=0)


@kernel
def _expect(
    values: Floats,
    weights: Floats,
    mean: Floats,
    precision: Floats,
    uncertainty: Floats,
    gaps: Indices,
    block: Floats,
) -> None:
    for row in range(len(values)):
        count, _ = condition(values[row], mean, precision, gaps, block)
        add_uncertainty(block, gaps[:count], weights[row], uncertainty)


@inlined
def condition(
    row: Floats, mean: Floats, precision: Floats, gaps: Indices, block: Floats
) -> tuple[int, float]:
    """Fill a row's gaps with their conditional means, in time cubic only in their number.

    With P the precision's block at the gaps, their covariance is P⁻¹, which is left in `block`.
    Returns how many they are, and log det P.
    """
    count, pulls = 0, block[len(row)]
    for column in range(len(row)):
        if np.isnan(row[column]):
            gaps[count], row[column] = column, mean[column]
            count += 1
    for i in range(count):
        pull = 0.0
        for column in range(len(row)):
            pull += precision[gaps[i], column] * (row[column] - mean[column])
        pulls[i] = pull
        for j in range(count):
            block[i, j] = precision[gaps[i], gaps[j]]
    log_determinant = 0.0
    for pivot in range(count):  # Gauss-Jordan, which a positive definite block needs no swaps for
        log_determinant += np.log(block[pivot, pivot])
        inverse, block[pivot, pivot] = 1 / block[pivot, pivot], 1.0
        for j in range(count):
            block[pivot, j] *= inverse
        for i in range(count):
            if i != pivot:
                factor, block[i, pivot] = block[i, pivot], 0.0
                for j in range(count):
                    block[i, j] -= factor * block[pivot, j]
    for i in range(count):
        for j in range(count):
            row[gaps[i]] -= block[i, j] * pulls[j]
    return count, log_determinant


@inlined
def add_uncertainty(block: Floats, gaps: Indices, weight: float, total: Floats) -> None:
    for i in range(len(gaps)):
        for j in range(len(gaps)):
            total[gaps[i], gaps[j]] += weight * block[i, j]
