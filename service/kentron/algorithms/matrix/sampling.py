"""A weighted sample that is unlikely to miss outlying rows (Bachem, Lucic and Krause 2018)."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices


def lightweight_coreset(
    weights: Floats,
    costs: Floats,
    size: int,
    random: np.random.Generator,
    required: Indices | None = None,
) -> tuple[Indices, Floats]:
    """Draw `size` rows, add the `required` ones, and return their indices and new weights.

    Half of the probability is proportional to weight, and half to weight times cost.
    """
    shares = weights / weights.sum()
    probabilities = shares + shares * costs / ((shares * costs).sum() or 1)
    probabilities /= probabilities.sum()
    drawn = random.choice(len(weights), size, p=probabilities)
    if required is not None:
        drawn = np.append(drawn, required)
    rows, draws = np.unique(drawn, return_counts=True)
    return rows, draws * weights[rows] / probabilities[rows] / size
