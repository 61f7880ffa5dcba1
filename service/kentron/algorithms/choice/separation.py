"""Whether the clusters of a fit are groups, or slices of one.

Between two groups the rows thin out. So rows near the line through two neighbouring centers are
counted along it, and a count in between that is below those at both ends is evidence of a valley.
A slice of any bell-shaped or even cloud has none, whatever its shape or dimension.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, kernel
from kentron.algorithms.distances import RowSpace
from kentron.algorithms.metrics import Metric

_NEIGHBOURS = 4
_BINS = 12  # from one center to the other
_MARGIN = 4
_WINDOWS = (4, 6)
_REACH = 0.35  # the tube's squared radius, in standard deviations above its members' mean
_BORDERLAND = 0.35
_MOST_CONFIDENCE = 6
_WIDEST_SLICE = 3.5  # in standard deviations: the halves of an even spread are √12 apart


def separations(
    rows: Floats, weights: Floats, labels: Labels, centers: Floats, sizes: Floats
) -> Floats:
    """For each cluster, the evidence that it stands apart from its least distinct neighbour, in
    standard deviations. `rows` may be a sample; `sizes` count the rows behind each center.
    """
    k = len(centers)
    space = RowSpace(centers, Metric("sqeuclidean"), rows)
    apart, squares = (
        space.between().matrix(),
        np.ascontiguousarray(space.from_visitors().matrix().T),
    )
    near = np.argsort(apart, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    pairs = np.unique(np.sort(np.c_[np.arange(k).repeat(near.shape[1]), near.ravel()]), axis=0)
    evidence = np.empty(len(pairs))
    workspace = np.empty((3, len(rows))), np.empty(_BINS + 2 * _MARGIN + 1)
    _weigh_pairs(squares, weights, labels, sizes, pairs, apart, evidence, *workspace)
    weakest = np.full(k, np.inf)
    np.minimum.at(weakest, pairs.ravel(), evidence.repeat(2))
    return weakest


@kernel
def _weigh_pairs(
    squares: Floats,
    weights: Floats,
    labels: Labels,
    sizes: Floats,
    pairs: Indices,
    apart: Floats,
    evidence: Floats,
    workspace: Floats,
    counts: Floats,
) -> None:
    along, across = workspace[0], workspace[1]
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        members = spread = reach = reach_squared = 0.0
        for row in range(len(labels)):
            near, far = (
                squares[one, row] / apart[one, other],
                squares[other, row] / apart[one, other],
            )
            along[row] = (near - far + 1) / 2
            across[row] = near - along[row] ** 2
            if labels[row] == one:
                along[row] = _left_out(along[row], near, sizes[one])
            elif labels[row] == other:
                along[row] = 1 - _left_out(1 - along[row], far, sizes[other])
            else:
                # A third cluster's edge fills out the tube, but its core would hide a valley.
                if min(near, far) - squares[labels[row], row] / apart[one, other] > _BORDERLAND:
                    across[row] = np.inf
                continue
            members += weights[row]
            spread += weights[row] * (along[row] - (labels[row] == other)) ** 2
            reach += weights[row] * across[row]
            reach_squared += weights[row] * across[row] ** 2
        radius = 1e-9
        if members:
            reach /= members
            radius += reach + _REACH * np.sqrt(max(reach_squared / members - reach**2, 0))
        counts[:] = 0
        for row in range(len(labels)):
            position = along[row] * _BINS + _MARGIN
            if across[row] <= radius and 0 <= position < len(counts) - 1:
                counts[int(position) + 1] += weights[row]
        evidence[pair] = max(_valley(counts), _remoteness(members, spread))


@inlined
def _left_out(along: float, square: float, size: float) -> float:
    """A row's place if its center had not been drawn toward it, as it is in many dimensions."""
    pull = 1 / (size - 1) if size > 2 else 0.0
    return (1 + pull) * (along + pull * square) / (1 + 2 * pull * along + pull * pull * square)


@inlined
def _valley(counts: Floats) -> float:
    for at in range(1, len(counts)):
        counts[at] += counts[at - 1]
    best = -np.inf
    for width in _WINDOWS:
        half = width // 2
        for middle in range(_MARGIN + half + 1, _MARGIN + _BINS - half):
            left = counts[_MARGIN + half] - counts[_MARGIN - half]
            right = counts[_MARGIN + _BINS + half] - counts[_MARGIN + _BINS - half]
            low = counts[middle + half] - counts[middle - half]
            # Square roots of counts have a variance of a quarter.
            best = max(
                best, (np.sqrt(min(left, right) + 0.375) - np.sqrt(low + 0.375)) * np.sqrt(2)
            )
    return best


@inlined
def _remoteness(members: float, spread: float) -> float:
    """Too few rows to show a valley may still lie too far apart to be slices."""
    if members < 5:
        return -np.inf
    deviations = 1 / np.sqrt(max(spread / (members - 2), 1e-12))
    return float(np.log(deviations / _WIDEST_SLICE) * min(np.sqrt(members - 2), _MOST_CONFIDENCE))
