"""Measures whether the clusters of a fit are separate groups, or slices of a single group.

The density dips between two groups. So the rows in a cylinder around the line through two
neighboring centers are counted along it. A count in between that is below the counts at both
centers is evidence of a valley. Slices of a bell-shaped or uniform cloud show no such dip.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import squares_between
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned

_NEIGHBORS = 4  # nearest centers tested per cluster; farther ones seldom border it
_BINS = 12  # histogram bins from one center to the other
_MARGIN = 4  # bins beyond each center, enough for half of the widest window
_EDGES = _BINS + 2 * _MARGIN + 1
_WINDOWS = (4, 6)  # widths in bins, for narrow and for wide valleys
_RADIUS_SIGMAS = 0.35  # the cylinder's squared radius, in deviations above the members' mean
_NEARBY_MARGIN = 0.35  # share of the centers' squared distance; see `_list_nearby`
_MAX_CONFIDENCE = 6  # caps √rows, so that many rows do not make a small excess look decisive
_SLICE_DISTANCE = 3.5  # standard deviations; the halves of a uniform cloud are √12 apart


class _Members(NamedTuple):
    labels: Labels
    weights: Floats
    squares: Floats  # (rows,): the squared distance to the row's own center
    sizes: Floats  # (k,)


class PairProjection(NamedTuple):
    """Locates rows relative to the line through two centers, in units of their distance."""

    rows: Indices
    along: Floats  # 0 at the first center and 1 at the second
    across: Floats  # the squared distance from the line


def separations(
    squares: Floats, weights: Floats, labels: Labels, centers: Floats, sizes: Floats
) -> Floats:
    """Return each cluster's evidence of separation from its least separated neighbor, as (k,).

    Evidence is in standard deviations. `squares` are from each center to each row, (k, rows).
    """
    k, count = squares.shape
    between = squares_between(centers, centers)
    near = np.argsort(between, axis=1, kind="stable")[:, 1 : _NEIGHBORS + 1]
    are_near = np.zeros((k, k), bool)
    np.put_along_axis(are_near, near, True, axis=1)
    pairs = np.argwhere(np.triu(are_near | are_near.T)).copy()
    members = _Members(labels, weights, squares[labels, np.arange(count)], sizes)
    line = PairProjection(np.empty(count, np.int64), *np.empty((2, count)))
    evidence = np.empty(len(pairs))
    _score_pairs(squares, members, pairs, between, line, evidence)
    weakest = np.full(k, np.inf)
    np.minimum.at(weakest, pairs.ravel(), evidence.repeat(2))
    return weakest


@kernel
def _score_pairs(
    squares: Floats,
    members: _Members,
    pairs: Indices,
    between: Floats,
    line: PairProjection,
    evidence: Floats,
) -> None:
    labels, weights, counts = members.labels, members.weights, simd.scratch(_EDGES, np.float64)
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        length = between[one, other]
        margin = _NEARBY_MARGIN * length
        found = _list_nearby(squares[one], squares[other], members, margin, line.rows)
        mass = across = across_squared = one_spread = other_spread = 0.0
        for index in range(found):
            row = unsigned(line.rows[index])
            near, far = squares[one, row] / length, squares[other, row] / length
            along = (near - far + 1) / 2
            line.along[index], line.across[index] = along, near - along**2
            if labels[row] == one:
                line.along[index] = _leave_one_out(along, near, members.sizes[one])
                one_spread += weights[row] * line.along[index] ** 2
            elif labels[row] == other:
                line.along[index] = 1 - _leave_one_out(1 - along, far, members.sizes[other])
                other_spread += weights[row] * (1 - line.along[index]) ** 2
            else:
                continue
            mass += weights[row]
            across += weights[row] * line.across[index]
            across_squared += weights[row] * line.across[index] ** 2
        radius = 1e-9
        if mass:
            across /= mass
            radius += across + _RADIUS_SIGMAS * np.sqrt(max(across_squared / mass - across**2, 0))
        counts[:] = 0
        for index in range(found):
            position = line.along[index] * _BINS + _MARGIN
            if line.across[index] <= radius and 0 <= position < len(counts) - 1:
                counts[int(position) + 1] += weights[unsigned(line.rows[index])]
        sizes = members.sizes[one], members.sizes[other]
        by_distance = _distance_evidence(*sizes, one_spread, other_spread)
        evidence[pair] = max(_valley_evidence(counts), by_distance)


@inlined
def _list_nearby(
    one: Floats, other: Floats, members: _Members, margin: float, rows: Indices
) -> int:
    """List and count the rows near a pair. A third cluster's core would hide a valley."""
    found = 0
    for row in range(len(one)):
        rows[unsigned(found)] = row
        found += min(one[row], other[row]) - members.squares[row] <= margin
    return found


@inlined
def _leave_one_out(along: float, square: float, size: float) -> float:
    """Return a row's position had it not pulled its center, which matters in many dimensions."""
    pull = 1 / (size - 1) if size > 2 else 0.0
    return (1 + pull) * (along + pull * square) / (1 + 2 * pull * along + pull * pull * square)


@inlined
def _valley_evidence(counts: Floats) -> float:
    for index in range(1, len(counts)):
        counts[index] += counts[index - 1]
    best = -np.inf
    for width in _WINDOWS:
        half = width // 2
        for middle in range(_MARGIN + half + 1, _MARGIN + _BINS - half):
            left = counts[_MARGIN + half] - counts[_MARGIN - half]
            right = counts[_MARGIN + _BINS + half] - counts[_MARGIN + _BINS - half]
            low = counts[middle + half] - counts[middle - half]
            # The Anscombe transform √(n + 3/8) gives a Poisson count a variance of 1/4.
            dip = np.sqrt(min(left, right) + 0.375) - np.sqrt(low + 0.375)
            best = max(best, dip * np.sqrt(2))
    return best


@inlined
def _distance_evidence(one: float, other: float, one_spread: float, other_spread: float) -> float:
    """Score the centers' distance against the spread, for clusters too small to show a valley.

    The two variances count equally (Ashman's D). Pooled by size, that of a dense core would make
    the few scattered rows of its own tail look far away.
    """
    if min(one, other) <= 1:
        return -np.inf
    variance = (one_spread / (one - 1) + other_spread / (other - 1)) / 2
    deviations = 1 / np.sqrt(max(variance, 1e-12))
    confidence = min(np.sqrt(one + other - 2), 2 * np.sqrt(min(one, other) - 1), _MAX_CONFIDENCE)
    return float(np.log(deviations / _SLICE_DISTANCE) * confidence)
