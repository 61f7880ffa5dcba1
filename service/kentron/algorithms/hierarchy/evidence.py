"""The marginal likelihood of a cluster's rows under a conjugate prior, from their sums.

A cluster's sums are one vector: its count, its column sums, and its sums of products (the lower
triangle for a full Gaussian, the squares for a diagonal one, none for Bernoulli).
"""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.runtime.compiler import inlined

FULL, DIAGONAL, BERNOULLI = range(3)
_WIDEST_FULL = 10
_NONE = np.empty(0)


class Prior(NamedTuple):
    """Gaussian: normal-inverse-Wishart on z-scores, about 0. Bernoulli: Beta(`ones`, `zeros`)."""

    family: int
    width: int
    strength: float  # in rows, on the mean
    freedom: float
    scatter: float
    ones: Floats
    zeros: Floats
    rounding: Floats  # the variance within one rounded value, by column


def gaussian_prior(rounding: Floats, share: float) -> Prior:
    """A cluster is expected to have this share of each column's variance."""
    width = len(rounding)
    family = FULL if width <= _WIDEST_FULL else DIAGONAL
    freedom = 3.0 + (width if family == FULL else 1)
    return Prior(family, width, share, freedom, 2 * share, _NONE, _NONE, rounding)


def bernoulli_prior(means: Floats, strength: float) -> Prior:
    means = means.clip(0.01, 0.99)
    ones, zeros = strength * means, strength * (1 - means)
    return Prior(BERNOULLI, len(means), 0.0, 0.0, 0.0, ones, zeros, _NONE)


def row_sums(rows: Floats, prior: Prior) -> Floats:
    axes = columns = np.arange(prior.width if prior.family == DIAGONAL else 0)
    if prior.family == FULL:
        axes, columns = np.tril_indices(prior.width)
    products = rows[:, axes] * rows[:, columns] + (axes == columns) * prior.rounding[axes]
    return np.ascontiguousarray(np.c_[np.ones(len(rows)), rows, products])


def count_terms(prior: Prior, most: int) -> Floats:
    """What the log evidence owes to the count alone, for each count up to `most`."""
    from scipy.special import gammaln

    counts, width = np.arange(most + 1.0), prior.width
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
    """Of the rows of two clusters together."""
    count, width = one[0] + other[0], prior.width
    total: float = terms[int(count)]
    if prior.family == BERNOULLI:
        for column in range(width):
            ones = one[1 + column] + other[1 + column]
            zeros = prior.zeros[column] + count - ones
            total += math.lgamma(prior.ones[column] + ones) + math.lgamma(zeros)
        return total
    # The determinant of the posterior scatter, by an LDLᵀ factorisation.
    shrink, at = 1 / (prior.strength + count), 1 + width
    logs, product = 0.0, 1.0
    for axis in range(width):
        axis_sum = one[1 + axis] + other[1 + axis]
        pull, removed = axis_sum * shrink, 0.0
        for column in range(axis if prior.family == FULL else 0):
            entry = one[at] + other[at] - pull * (one[1 + column] + other[1 + column])
            for earlier in range(column):
                entry -= workspace[earlier, axis] * workspace[column, earlier]
            workspace[column, axis] = entry
            workspace[axis, column] = entry * workspace[column, column]
            removed += entry * workspace[axis, column]
            at += 1
        pivot = prior.scatter + one[at] + other[at] - pull * axis_sum - removed
        if prior.family == FULL:
            workspace[axis, axis] = 1 / pivot
        product *= pivot
        at += 1
        if not 1e-200 < product < 1e200:
            logs, product = logs + np.log(product), 1.0
    return float(total - (prior.freedom + count) / 2 * (logs + np.log(product)))
