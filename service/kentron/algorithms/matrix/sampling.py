"""A weighted sample that is unlikely to miss far rows (Bachem, Lucic and Krause 2018)."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices


def far_reaching_sample(
    weights: Floats,
    costs: Floats,
    size: int,
    random: np.random.Generator,
    certain: Indices | None = None,
) -> tuple[Indices, Floats]:
    """The rows of `size` draws and the `certain` ones, and the weight that each stands for.

    Half the draws go by weight, and half by weight times cost.
    """
    shares = weights / weights.sum()
    chances = shares + shares * costs / ((shares * costs).sum() or 1)
    chances /= chances.sum()
    drawn = random.choice(len(weights), size, p=chances)
    rows, draws = np.unique(
        drawn if certain is None else np.append(drawn, certain), return_counts=True
    )
    return rows, draws * weights[rows] / chances[rows] / size
