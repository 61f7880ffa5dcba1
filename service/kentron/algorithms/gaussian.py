"""One Gaussian, fitted by EM to rows with missing values (Dempster, Laird and Rubin 1977)."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.matrix.linear import scatter_matrix
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import MAX_CALL_WORK, parallel_for, report

_MAX_ITER = 200  # bounds the time when many values are missing, which slows EM's convergence
_TOL = 1e-7  # EM stops once no entry of the mean or covariance changes by this much
_RIDGE = 1e-9  # added to each variance, so that collinear columns leave the covariance invertible
_PARTS = 8  # fixed, so threads cannot change a sum; few, because each holds a covariance matrix
_Scratch = tuple[Indices, Floats]  # the `missing` and `block` of `condition`


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


def fit_gaussian(values: Floats, weights: Floats | None) -> Gaussian:
    """Columns should have about unit variance, which the ridge and the tolerance assume."""
    width = values.shape[1]
    weights = np.ones(len(values)) if weights is None else weights
    has_missing = np.isnan(values).any(axis=1)
    complete, incomplete = values[~has_missing], values[has_missing]
    complete_sum = (complete * weights[~has_missing, None]).sum(axis=0)
    complete_scatter = scatter_matrix(complete, np.zeros(width), weights[~has_missing])
    model, row_weights = Gaussian(np.zeros(width), np.eye(width)), weights[has_missing]
    for iteration in range(_MAX_ITER):
        filled, missing_cov = impute_expected(incomplete, model, row_weights)
        mean = (complete_sum + np.einsum("i,ij->j", row_weights, filled)) / weights.sum()
        filled_scatter = scatter_matrix(filled, np.zeros(width), row_weights)
        scatter = complete_scatter + filled_scatter + missing_cov
        covariance = scatter / weights.sum() - np.outer(mean, mean) + _RIDGE * np.eye(width)
        previous, model = model, Gaussian(mean, covariance)
        if max(np.abs(new - old).max() for new, old in zip(model, previous, strict=True)) < _TOL:
            break
        report(iteration / _MAX_ITER)
    return model


def impute_expected(values: Floats, model: Gaussian, weights: Floats) -> tuple[Floats, Floats]:
    """Run the E step. Return the rows with each missing value replaced by its conditional mean, and
    the weighted sum of the missing values' conditional covariances, (columns, columns).
    """
    width, mean = values.shape[1], model.mean
    precision = np.linalg.inv(model.covariance).astype(np.float64)
    filled, missing_cov = values.copy(), np.zeros((_PARTS, width, width))
    bounds = [len(values) * part // _PARTS for part in range(_PARTS + 1)]
    cursors, ends = bounds[:-1], bounds[1:]

    def run(start: int, stop: int) -> None:
        scratch = np.empty(width, np.int64), np.empty((width + 1, width))
        for part in range(start, stop):
            rows, total = slice(cursors[part], ends[part]), missing_cov[part]
            cursors[part] += _expect(filled[rows], weights[rows], mean, precision, total, scratch)

    while cursors != ends:
        parallel_for(run, _PARTS, 20 * values.size)
    return filled, missing_cov.sum(axis=0)


@kernel
def _expect(
    values: Floats, weights: Floats, mean: Floats, precision: Floats, cov: Floats, scratch: _Scratch
) -> int:
    """Fill rows and add to `cov` until `MAX_CALL_WORK` is spent. Return how many were filled."""
    missing, block = scratch
    row = work = 0
    while row < len(values) and work < MAX_CALL_WORK:
        count, _ = condition(values[row], mean, precision, missing, block)
        add_covariance(block, missing[:count], weights[row], cov)
        row, work = row + 1, work + conditioning_work(count, len(mean))
    return row


@inlined
def conditioning_work(missing_count: int, width: int) -> int:
    return missing_count**3 + (missing_count + 1) * width


@inlined
def condition(
    row: Floats, mean: Floats, precision: Floats, missing: Indices, block: Floats
) -> tuple[int, float]:
    """Fill a row's missing values with their conditional means, in time cubic in their number.

    Let P be the precision matrix restricted to those columns. Return their number and log det P.
    Their indices are left in `missing`, and P⁻¹, their covariance, in `block` (width + 1, width).
    """
    count, gradient = 0, block[len(row)]
    for column in range(len(row)):
        if np.isnan(row[column]):
            missing[count], row[column] = column, mean[column]
            count += 1
    for i in range(count):
        slope = 0.0
        for column in range(len(row)):
            slope += precision[missing[i], column] * (row[column] - mean[column])
        gradient[i] = slope
        for j in range(count):
            block[i, j] = precision[missing[i], missing[j]]
    log_determinant = 0.0
    for pivot in range(count):  # Gauss-Jordan; a positive definite block needs no row swaps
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
            row[missing[i]] -= block[i, j] * gradient[j]
    return count, log_determinant


@inlined
def add_covariance(block: Floats, missing: Indices, weight: float, total: Floats) -> None:
    for i in range(len(missing)):
        for j in range(len(missing)):
            total[missing[i], missing[j]] += weight * block[i, j]
