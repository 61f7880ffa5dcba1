"""Puts nearby centers in the same panel, so that one distance bound can rule them all out."""

import numpy as np

from kentron.algorithms.arrays import Floats, Labels

_POWER_ITERATIONS = 2  # a rough axis is enough: the layout never changes a label


def arrange_centers(centers: Floats, lanes: int) -> Labels:
    """Return the center index at each (panel, lane), or -1 in the last panel's unused lanes.

    The centers are split recursively along their principal axis.
    """
    center_at = np.full(-(-len(centers) // lanes) * lanes, -1, np.int32)
    center_at[: len(centers)] = np.arange(len(centers))
    pending = [(0, len(centers))]
    while pending:
        start, stop = pending.pop()
        if stop - start > lanes:
            members = center_at[start:stop]
            members[:] = members[np.argsort(_principal_scores(centers[members]), kind="stable")]
            middle = start + (stop - start + lanes) // (2 * lanes) * lanes
            pending += [(start, middle), (middle, stop)]
    return center_at.reshape(-1, lanes)


def _principal_scores(centers: Floats) -> Floats:
    # einsum avoids BLAS, which would make the layout, and so the search, depend on thread count.
    centers -= centers.mean(axis=0)
    scores = np.einsum("ij,j->i", centers, centers[0])
    for _ in range(_POWER_ITERATIONS):
        axis = np.einsum("ij,i->j", centers, scores / (np.abs(scores).max() or 1))
        scores = np.einsum("ij,j->i", centers, axis)
    return np.asarray(scores)
