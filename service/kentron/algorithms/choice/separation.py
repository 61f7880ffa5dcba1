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
    rows: Floats, weights: Floats, labels: Labels, centers: Floats, sizes: Floats
) -> Floats:
    """Return each cluster's evidence of separation from its least separated neighbor, as (k,).

    Evidence is in standard deviations. `rows` may be a sample; `sizes` count all the rows.
    """
    k = len(centers)
    squares, between = squares_between(centers, rows), squares_between(centers, centers)
    near = np.argsort(between, axis=1, kind="stable")[:, 1 : _NEIGHBORS + 1]
    are_near = np.zeros((k, k), bool)
    np.put_along_axis(are_near, near, True, axis=1)
    pairs = np.argwhere(np.triu(are_near | are_near.T)).copy()
    members = _Members(labels, weights, squares[labels, np.arange(len(rows))], sizes)
    line = PairProjection(np.empty(len(rows), np.int64), *np.empty((2, len(rows))))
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
        mass = spread = across = across_squared = 0.0
        for index in range(found):
            row = unsigned(line.rows[index])
            near, far = squares[one, row] / length, squares[other, row] / length
            along = (near - far + 1) / 2
            line.along[index], line.across[index] = along, near - along**2
            if labels[row] == one:
                line.along[index] = _leave_one_out(along, near, members.sizes[one])
            elif labels[row] == other:
                line.along[index] = 1 - _leave_one_out(1 - along, far, members.sizes[other])
            else:
                continue
            mass += weights[row]
            spread += weights[row] * (line.along[index] - (labels[row] == other)) ** 2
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
        evidence[pair] = max(_valley_evidence(counts), _distance_evidence(mass, spread))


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
def _distance_evidence(members: float, spread: float) -> float:
    """Score the centers' distance against the spread, for clusters too small to show a valley."""
    if members < 5:
        return -np.inf
    deviations = 1 / np.sqrt(max(spread / (members - 2), 1e-12))
    return float(np.log(deviations / _SLICE_DISTANCE) * min(np.sqrt(members - 2), _MAX_CONFIDENCE))
