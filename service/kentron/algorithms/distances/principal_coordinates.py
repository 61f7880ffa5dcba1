"""Places the items of any space in a Euclidean one, by classical scaling of a few landmarks.

The other items are located by their distances to those (de Silva and Tenenbaum 2004).
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.spaces import Space

_LANDMARKS = 300  # the eigenproblem takes cubic time; this many take a few milliseconds
_MAX_AXES = 32  # bounds the time of what is done with the coordinates
_MIN_SHARE = 1e-3  # of the first axis's variance; less is mostly the distances' rounding


def principal_coordinates(space: Space, items: Indices) -> Floats:
    """Return coordinates for `items`, in an arbitrary unit."""
    landmarks = np.random.default_rng(0).permutation(len(items))[:_LANDMARKS]
    distances = space.between(items, items[landmarks]).matrix()
    squares = np.square(distances / (distances.max() or 1))
    products = (squares[landmarks].mean(axis=0) - squares) / 2
    products -= products.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(products[landmarks])
    # A far item takes the first axis for itself, so the least variance is set by the second.
    least = max(_MIN_SHARE * variances[-2:][0], 1e-12 * variances[-1])
    if not len(used := np.flatnonzero(variances > least)[::-1][:_MAX_AXES]):
        return np.zeros((len(items), 1))
    return np.asarray(products @ (axes[:, used] / np.sqrt(variances[used])))
