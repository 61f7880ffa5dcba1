"""The mean silhouette (Rousseeuw 1987) of many labellings, from one pass over the distances."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space, Strip
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import WIDE_LANES, load, load_wide, multiply_add, store

_STRIP = 64
_AFFORDABLE_WORK = 4e8


def sample_for_silhouettes(count: int, cost: float, seed: int) -> Indices | None:
    """The rows to score on, if there are too many to score on all."""
    size = max(2000, int((_AFFORDABLE_WORK / (cost + 2)) ** 0.5))
    if count <= size:
        return None
    return np.sort(np.random.default_rng(seed).choice(count, size, replace=False))


def silhouettes(
    space: Space, labellings: Sequence[Labels], weights: Floats | None = None
) -> Floats:
    """Each row's silhouette under each labelling. It is 0 for a row alone in its cluster."""
    distances, count = space.between(), space.count
    weights = np.ones(count) if weights is None else np.array(weights)
    starts = np.cumsum([0, *(labels.max() + 1 for labels in labellings)])
    # Every labelling's clusters get lines of their own in one table of sums.
    lines = np.array(labellings, np.int32) + starts[:-1, None].astype(np.int32)
    masses = np.bincount(lines.ravel(), np.tile(weights, len(lines))).astype(np.float64)
    scores = np.empty(lines.shape)

    def run(first_strip: int, last_strip: int) -> None:
        sums = aligned((len(masses), _STRIP), np.float64)
        for first in range(first_strip * _STRIP, min(last_strip * _STRIP, count), _STRIP):
            sums[:] = 0
            for strip in distances.down(first, min(_STRIP, count - first)):
                _add_rows(strip, lines, weights, sums)
            _score(sums, first, lines, starts, weights, masses, scores)

    parallel_for(run, -(-count // _STRIP), count**2 * (distances.cost + len(lines) / 2))
    return scores


def mean_silhouettes(
    space: Space, labellings: Sequence[Labels], weights: Floats | None = None
) -> Floats:
    return np.asarray(np.average(silhouettes(space, labellings, weights), axis=1, weights=weights))


@kernel
def _add_rows(strip: Strip, lines: Labels, weights: Floats, sums: Floats) -> None:
    """By symmetry a row of the strip is one member's distance to each row that is being scored."""
    for entry in range(len(strip.cells)):
        row = unsigned(strip.top + entry)
        for labelling in range(len(lines)):
            line, weight = lines[labelling, row], weights[row]
            for at in range(0, strip.width, WIDE_LANES):
                reach = load_wide(strip.cells, (entry, strip.first + at), strip.width - at)
                store(sums, (line, at), multiply_add(reach, weight, load(sums, (line, at))))


@kernel
def _score(
    sums: Floats,
    first: int,
    lines: Labels,
    starts: Indices,
    weights: Floats,
    masses: Floats,
    scores: Floats,
) -> None:
    for labelling in range(len(lines)):
        for row in range(first, min(first + _STRIP, lines.shape[1])):
            own, outside = lines[labelling, row], np.inf
            for line in range(starts[labelling], starts[labelling + 1]):
                if line != own and masses[line] > 0:
                    outside = min(outside, sums[line, row - first] / masses[line])
            company = masses[own] - weights[row]
            inside = sums[own, row - first] / company if company > 1e-12 * masses[own] else outside
            larger = max(inside, outside)
            scores[labelling, row] = (outside - inside) / larger if larger > 0 else 0.0
