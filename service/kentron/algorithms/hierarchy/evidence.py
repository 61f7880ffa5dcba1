"""The marginal likelihood (evidence) of a cluster's rows under a conjugate prior.

A cluster's sufficient statistics are one vector of sums: its row count, its column sums, and its
sums of products (the lower triangle for a full Gaussian, the squares for a diagonal one, and none
for Bernoulli).
"""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.runtime.compiler import inlined

FULL, DIAGONAL, BERNOULLI = range(3)
_MAX_FULL_COLUMNS = 10  # a full covariance costs cubic time per pair, so wider ones are diagonal
_EMPTY = np.empty(0)


class Prior(NamedTuple):
    """A zero-mean normal-inverse-Wishart prior on z-scores, or Beta(`ones`, `zeros`) on bits."""

    family: int  # FULL, DIAGONAL or BERNOULLI
    width: int
    strength: float  # κ₀: how many rows the prior mean counts for
    freedom: float  # the degrees of freedom
    scatter: float  # the scale matrix is this multiple of the identity
    ones: Floats
    zeros: Floats
    rounding: Floats  # (columns,): the variance that rounding has removed from each value


def gaussian_prior(rounding: Floats, share: float) -> Prior:
    """Return a prior that expects a cluster to have `share` of each column's variance."""
    width = len(rounding)
    family = FULL if width <= _MAX_FULL_COLUMNS else DIAGONAL
    freedom = 3.0 + (width if family == FULL else 1)
    return Prior(family, width, share, freedom, 2 * share, _EMPTY, _EMPTY, rounding)


def bernoulli_prior(means: Floats, strength: float) -> Prior:
    means = means.clip(0.01, 0.99)  # keeps both Beta parameters positive in a constant column
    ones, zeros = strength * means, strength * (1 - means)
    return Prior(BERNOULLI, len(means), 0.0, 0.0, 0.0, ones, zeros, _EMPTY)


def sufficient_stats(rows: Floats, prior: Prior) -> Floats:
    """Return the sufficient statistics of each row, as a cluster of its own."""
    axes = columns = np.arange(prior.width if prior.family == DIAGONAL else 0)
    if prior.family == FULL:
        axes, columns = np.tril_indices(prior.width)
    products = rows[:, axes] * rows[:, columns] + (axes == columns) * prior.rounding[axes]
    return np.ascontiguousarray(np.c_[np.ones(len(rows)), rows, products])


def count_terms(prior: Prior, max_count: int) -> Floats:
    """Tabulate the part of the log evidence that depends only on the number of rows."""
    from scipy.special import gammaln

    counts, width = np.arange(max_count + 1.0), prior.width
    if prior.family == BERNOULLI:
        totals = prior.ones + prior.zeros
        fixed = (gammaln(totals) - gammaln(prior.ones) - gammaln(prior.zeros)).sum()
        return np.asarray(fixed - width * gammaln(totals[0] + counts))
    freedoms = prior.freedom - np.arange(width) * (prior.family == FULL)
    terms = (gammaln((freedoms + counts[:, None]) / 2) - gammaln(freedoms / 2)).sum(axis=1)
    shrinkage = np.log(prior.strength / (prior.strength + counts))
    per_column = prior.freedom * np.log(prior.scatter) + shrinkage - counts * np.log(np.pi)
    return np.asarray(terms + width / 2 * per_column)


@inlined
def log_evidence(
    one: Floats, other: Floats, prior: Prior, terms: Floats, workspace: Floats
) -> float:
    """Return the log evidence of the union of two clusters, given their sufficient statistics."""
    count, width = one[0] + other[0], prior.width
    total: float = terms[int(count)]
    if prior.family == BERNOULLI:
        for column in range(width):
            ones = one[1 + column] + other[1 + column]
            zeros = prior.zeros[column] + count - ones
            total += math.lgamma(prior.ones[column] + ones) + math.lgamma(zeros)
        return total
    # An LDLᵀ factorisation gives the determinant of the posterior scatter matrix.
    shrink, index = 1 / (prior.strength + count), 1 + width
    logs, product = 0.0, 1.0
    for axis in range(width):
        axis_sum = one[1 + axis] + other[1 + axis]
        shrunk_mean, removed = axis_sum * shrink, 0.0
        for column in range(axis if prior.family == FULL else 0):
            entry = one[index] + other[index] - shrunk_mean * (one[1 + column] + other[1 + column])
            for earlier in range(column):
                entry -= workspace[earlier, axis] * workspace[column, earlier]
            workspace[column, axis] = entry
            workspace[axis, column] = entry * workspace[column, column]
            removed += entry * workspace[axis, column]
            index += 1
        pivot = prior.scatter + one[index] + other[index] - shrunk_mean * axis_sum - removed
        if prior.family == FULL:
            workspace[axis, axis] = 1 / pivot
        product *= pivot
        index += 1
        if not 1e-200 < product < 1e200:  # logarithms are slow, so take one only before an overflow
            logs, product = logs + np.log(product), 1.0
    return float(total - (prior.freedom + count) / 2 * (logs + np.log(product)))
