"""How far two labellings of the same rows agree, from their contingency table."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import parallel_for

_NEGLIGIBLE = 1e-18  # of the likeliest count's probability; less cannot change a float64 sum
_TERM_CYCLES = 50


class Information(NamedTuple):
    mutual: float  # in nats
    normalized: float  # by the mean of the two entropies
    adjusted: float  # for chance (Vinh, Epps and Bailey 2010)


def contingency(first: Labels, second: Labels, shape: tuple[int, int]) -> Indices:
    """Count the rows that have each pair of labels, which are not negative."""
    pairs = first.astype(np.int64) * shape[1] + second
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def jaccard_overlaps(table: Indices) -> Floats:
    """Return, for each pair of clusters, the rows in both as a share of the rows in either."""
    unions = table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table
    return np.asarray(table / np.maximum(unions, 1))


def adjusted_rand(table: Indices) -> float:
    """Hubert and Arabie (1985). The products exceed 64 bits, so they are Python's integers."""
    both, first, second, every = (
        int((counts * (counts - 1) // 2).sum())
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    if both == first == second:
        return 1.0
    return 2 * (both * every - first * second) / ((first + second) * every - 2 * first * second)


def information(table: Indices) -> Information:
    first, second = (sizes[sizes > 0] for sizes in (table.sum(axis=1), table.sum(axis=0)))
    entropies = _entropy(first) + _entropy(second)
    if np.count_nonzero(table) == len(first) == len(second):  # the labellings are the same
        return Information(entropies / 2, 1.0, 1.0)
    if min(len(first), len(second)) == 1:
        return Information(0.0, 0.0, 0.0)
    mutual, chance = max(entropies - _entropy(table[table > 0]), 0.0), _expected(first, second)
    return Information(mutual, 2 * mutual / entropies, (mutual - chance) / (entropies / 2 - chance))


def _entropy(sizes: Indices) -> float:
    shares = sizes / sizes.sum()
    return float((shares * np.log(1 / shares)).sum())


def _expected(first: Indices, second: Indices) -> float:
    """The mean mutual information of all labellings with these sizes. Equal sizes count once."""
    (sizes, repeats), (others, other_repeats) = (
        np.unique(each.astype(np.float64), return_counts=True) for each in (first, second)
    )
    terms, total = np.empty((len(sizes), len(others))), float(first.sum())
    work = _TERM_CYCLES * (terms.size + (terms.size * total) ** 0.5) * 16  # ±8 deviations
    parallel_for(_expected_terms, len(sizes), work, sizes, others, total, terms)
    return float((terms * repeats[:, None] * other_repeats).sum())


@kernel
def _expected_terms(
    sizes: Floats, others: Floats, total: float, terms: Floats, start: int, stop: int
) -> None:
    """Two clusters share a hypergeometric number of rows. Its probabilities follow from each other,
    so they are summed outward from the likeliest count, without factorials, until they vanish.
    """
    for row in range(start, stop):
        for column in range(len(others)):
            one, other = sizes[row], others[column]
            rest, mode = total - one - other, np.floor((one + 1) * (other + 1) / (total + 2))
            mass = weighted = 0.0
            for step in (1, -1):
                shared, odds = mode, 1.0
                while odds > _NEGLIGIBLE:
                    if step > 0 or shared < mode:
                        mass += odds
                        weighted += odds * shared * np.log(max(shared, 1) * total / (one * other))
                    if step > 0:
                        odds *= (one - shared) * (other - shared)
                        odds /= (shared + 1) * (rest + shared + 1)
                    else:
                        odds *= shared * (rest + shared)
                        odds /= (one - shared + 1) * (other - shared + 1)
                    shared += step
            terms[row, column] = weighted / mass / total
