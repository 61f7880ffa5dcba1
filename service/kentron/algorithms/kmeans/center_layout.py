"""Which centers share a panel. Bounds prune best when neighbours do."""

import numpy as np

from kentron.algorithms.arrays import Floats, Labels

_POWER_ITERATIONS = 2


def seat(centers: Floats, lanes: int) -> Labels:
    """Center numbers by panel and lane, -1 in the vacant lanes of the last panel.

    The centers are halved again and again along their principal axis.
    """
    seats = np.full(-(-len(centers) // lanes) * lanes, -1, np.int32)
    seats[: len(centers)] = np.arange(len(centers))
    pending = [(0, len(centers))]
    while pending:
        start, stop = pending.pop()
        if stop - start > lanes:
            members = seats[start:stop]
            members[:] = members[np.argsort(_positions(centers[members]), kind="stable")]
            middle = start + (stop - start + lanes) // (2 * lanes) * lanes
            pending += [(start, middle), (middle, stop)]
    return seats.reshape(-1, lanes)


def _positions(centers: Floats) -> Floats:
    # einsum, since BLAS would make the order, and so the search, depend on the thread count.
    centers -= centers.mean(axis=0)
    positions = np.einsum("ij,j->i", centers, centers[0])
    for _ in range(_POWER_ITERATIONS):
        axis = np.einsum("ij,i->j", centers, positions / (np.abs(positions).max() or 1))
        positions = np.einsum("ij,j->i", centers, axis)
    return np.asarray(positions)
