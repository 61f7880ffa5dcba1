"""Whether the clusters of a fit are groups, or slices of one.

Between two groups the rows thin out. So rows near the line through two neighbouring centers are
counted along it, and a count in between that is below those at both ends is evidence of a valley.
A slice of any bell-shaped or even cloud has none, whatever its shape or dimension.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import squares_between
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.vectors import scratch

_NEIGHBOURS = 4
_BINS = 12  # from one center to the other
_MARGIN = 4
_EDGES = _BINS + 2 * _MARGIN + 1
_WINDOWS = (4, 6)
_REACH = 0.35  # the tube's squared radius, in standard deviations above its members' mean
_BORDERLAND = 0.35
_MOST_CONFIDENCE = 6
_WIDEST_SLICE = 3.5  # in standard deviations: the halves of an even spread are √12 apart


class _Members(NamedTuple):
    labels: Labels
    weights: Floats
    squares: Floats  # from each row to its own center
    sizes: Floats  # of the clusters


class PairProjection(NamedTuple):
    """The rows about the line through two centers, in units of its length."""

    rows: Indices
    along: Floats
    across: Floats  # squared


def separations(
    rows: Floats, weights: Floats, labels: Labels, centers: Floats, sizes: Floats
) -> Floats:
    """For each cluster, the evidence that it stands apart from its least distinct neighbour, in
    standard deviations. `rows` may be a sample; `sizes` count the rows behind each center.
    """
    k = len(centers)
    squares, apart = squares_between(centers, rows), squares_between(centers, centers)
    near = np.argsort(apart, axis=1, kind="stable")[:, 1 : _NEIGHBOURS + 1]
    are_near = np.zeros((k, k), bool)
    np.put_along_axis(are_near, near, True, axis=1)
    pairs = np.argwhere(np.triu(are_near | are_near.T)).copy()
    members = _Members(labels, weights, squares[labels, np.arange(len(rows))], sizes)
    tube = PairProjection(np.empty(len(rows), np.int64), np.empty(len(rows)), np.empty(len(rows)))
    evidence = np.empty(len(pairs))
    _weigh_pairs(squares, members, pairs, apart, tube, evidence)
    weakest = np.full(k, np.inf)
    np.minimum.at(weakest, pairs.ravel(), evidence.repeat(2))
    return weakest


@kernel
def _weigh_pairs(
    squares: Floats,
    members: _Members,
    pairs: Indices,
    apart: Floats,
    tube: PairProjection,
    evidence: Floats,
) -> None:
    labels, weights, counts = members.labels, members.weights, scratch(_EDGES, np.float64)
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        length = apart[one, other]
        found = _list_nearby(squares[one], squares[other], members, _BORDERLAND * length, tube.rows)
        mass = spread = reach = reach_squared = 0.0
        for at in range(found):
            row = unsigned(tube.rows[at])
            near, far = squares[one, row] / length, squares[other, row] / length
            along = (near - far + 1) / 2
            tube.along[at], tube.across[at] = along, near - along**2
            if labels[row] == one:
                tube.along[at] = _left_out(along, near, members.sizes[one])
            elif labels[row] == other:
                tube.along[at] = 1 - _left_out(1 - along, far, members.sizes[other])
            else:
                continue
            mass += weights[row]
            spread += weights[row] * (tube.along[at] - (labels[row] == other)) ** 2
            reach += weights[row] * tube.across[at]
            reach_squared += weights[row] * tube.across[at] ** 2
        radius = 1e-9
        if mass:
            reach /= mass
            radius += reach + _REACH * np.sqrt(max(reach_squared / mass - reach**2, 0))
        counts[:] = 0
        for at in range(found):
            position = tube.along[at] * _BINS + _MARGIN
            if tube.across[at] <= radius and 0 <= position < len(counts) - 1:
                counts[int(position) + 1] += weights[unsigned(tube.rows[at])]
        evidence[pair] = max(_valley(counts), _remoteness(mass, spread))


@inlined
def _list_nearby(
    one: Floats, other: Floats, members: _Members, margin: float, rows: Indices
) -> int:
    """A third cluster's edge fills out the tube, but its core would hide a valley."""
    found = 0
    for row in range(len(one)):
        rows[unsigned(found)] = row
        found += min(one[row], other[row]) - members.squares[row] <= margin
    return found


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
            dip = np.sqrt(min(left, right) + 0.375) - np.sqrt(low + 0.375)
            best = max(best, dip * np.sqrt(2))
    return best


@inlined
def _remoteness(members: float, spread: float) -> float:
    """Too few rows to show a valley may still lie too far apart to be slices."""
    if members < 5:
        return -np.inf
    deviations = 1 / np.sqrt(max(spread / (members - 2), 1e-12))
    return float(np.log(deviations / _WIDEST_SLICE) * min(np.sqrt(members - 2), _MOST_CONFIDENCE))
