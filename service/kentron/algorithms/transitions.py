"""Which clusters split, merged, appeared or vanished between two clusterings.

A cluster's counterpart is the one on the other side that holds most of its rows. Clusters with the
same counterpart are the parts of a split, or of a merge.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Indices

# A cluster has no counterpart if the share of its rows that the other side clustered is this far
# below the usual share. It is relative, since all clusters gain and lose rows as time passes.
_MIN_TRACED = 0.25


class Transitions(NamedTuple):
    split: dict[int, list[int]]  # by the first side's cluster
    merged: dict[int, list[int]]  # by the second side's cluster
    appeared: list[int]
    vanished: list[int]


def transitions(shared: Indices, first_sizes: Indices, second_sizes: Indices) -> Transitions:
    """`shared` counts the rows of each pair of clusters. The sizes count all of their rows."""
    first_traced = _are_traced(shared.sum(axis=1), first_sizes)
    second_traced = _are_traced(shared.sum(axis=0), second_sizes)
    traced = shared * first_traced[:, None] * second_traced
    goes_to = 2 * traced > shared.sum(axis=1, keepdims=True)
    comes_from = 2 * traced > shared.sum(axis=0)
    linked = goes_to | comes_from
    return Transitions(
        _with_several(comes_from),
        _with_several(goes_to.T),
        np.flatnonzero(~linked.any(axis=0)).tolist(),
        np.flatnonzero(~linked.any(axis=1)).tolist(),
    )


def _are_traced(found: Indices, sizes: Indices) -> Flags:
    return np.asarray(found >= _MIN_TRACED * sizes * found.sum() / max(sizes.sum(), 1))


def _with_several(links: Flags) -> dict[int, list[int]]:
    wholes = np.flatnonzero(links.sum(axis=1) > 1).tolist()
    return {whole: np.flatnonzero(links[whole]).tolist() for whole in wholes}
