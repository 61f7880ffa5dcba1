import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.stats import multivariate_t

from kentron.algorithms.hierarchy.bayesian import build_tree
from kentron.algorithms.hierarchy.evidence import (
    BERNOULLI,
    DIAGONAL,
    bernoulli_prior,
    gaussian_prior,
)
from tests.samples import seeds

ALPHA = 0.7


def likelihood(rows, prior):
    """Multiply each row's predictive density given the rows before it (the chain rule)."""
    if prior.family == BERNOULLI:
        probabilities = [
            (prior.ones + rows[:row].sum(axis=0)) / (prior.ones + prior.zeros + row)
            for row in range(len(rows))
        ]
        return np.where(rows, probabilities, 1 - np.array(probabilities)).prod()
    if prior.family == DIAGONAL and rows.shape[1] > 1:
        return math.prod(likelihood(column[:, None], prior) for column in rows.T)
    width, total = rows.shape[1], 1
    mean, scatter = np.zeros(width), prior.scatter * np.eye(width)
    strength, freedom = prior.strength, prior.freedom - width + 1
    for row in rows:
        total *= multivariate_t.pdf(
            row, mean, scatter * (strength + 1) / (strength * freedom), freedom
        )
        scatter = scatter + np.outer(row - mean, row - mean) * strength / (strength + 1)
        mean, strength, freedom = mean + (row - mean) / (strength + 1), strength + 1, freedom + 1
    return total


@pytest.mark.parametrize("family", ["full", "diagonal", "bernoulli"])
@settings(max_examples=4)
@given(seeds)
def test_each_merge_and_the_evidence_equal_an_enumeration_of_partitions(family, random):
    rows = random.normal(size=(6, 11 if family == "diagonal" else 4))
    prior = gaussian_prior(np.zeros(rows.shape[1]), 0.3)
    if family == "bernoulli":
        rows, prior = (rows > 0) * 1.0, bernoulli_prior(random.random(4), 2)
    known = {}

    def mass(partition):
        return math.prod(ALPHA * math.gamma(len(cluster)) for cluster in partition)

    def joint(partition):
        for cluster in set(partition) - set(known):
            known[cluster] = likelihood(rows[list(cluster)], prior)
        return mass(partition) * math.prod(known[cluster] for cluster in partition)

    def merged(left, right):
        """List every partition that the merged tree allows, with the single cluster first."""
        return [[left[0][0] + right[0][0]], *(one + other for one in left for other in right)]

    def probability(partitions):
        return joint(partitions[0]) / sum(map(joint, partitions))

    tree, roots = build_tree(rows, prior, ALPHA), {row: [[(row,)]] for row in range(6)}
    for step, (left, right, *_) in enumerate(tree.merges):
        best = max(probability(merged(*pair)) for pair in combinations(roots.values(), 2))
        root = roots[6 + step] = merged(roots.pop(left), roots.pop(right))
        assert tree.probabilities[step] == pytest.approx(probability(root))
        assert tree.probabilities[step] == pytest.approx(best)
    assert tree.log_evidence == pytest.approx(np.log(sum(map(joint, root)) / sum(map(mass, root))))
