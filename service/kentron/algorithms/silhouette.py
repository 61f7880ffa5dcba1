"""Silhouettes (Rousseeuw 1987) of many labellings, from one pass over the distances."""

from collections.abc import Sequence

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space, Strip
from kentron.algorithms.matrix.rows import add_scaled, aligned_zeros
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import WIDE_LANES

_STRIP = 64  # rows scored together; a multiple of 16, as `Distances.fill` requires


def silhouettes(
    space: Space, labellings: Sequence[Labels], weights: Floats | None = None
) -> Floats:
    """Return the silhouettes, (labellings, rows). A row that is alone in its cluster scores 0."""
    distances, count = space.between(), space.count
    weights = np.ones(count) if weights is None else np.array(weights)
    bounds = np.cumsum([0, *(labels.max() + 1 for labels in labellings)])
    # The clusters of all the labellings are numbered consecutively, to share one table of sums.
    clusters = np.array(labellings, np.int32) + bounds[:-1, None].astype(np.int32)
    sizes = np.bincount(clusters.ravel(), np.tile(weights, len(clusters))).astype(np.float64)
    scores = np.empty(clusters.shape)

    def run(first_strip: int, last_strip: int) -> None:
        sums = aligned_zeros((len(sizes), _STRIP), np.float64)
        for first in range(first_strip * _STRIP, min(last_strip * _STRIP, count), _STRIP):
            sums[:] = 0
            for strip in distances.strips(first, min(_STRIP, count - first)):
                _add_rows(strip, clusters, weights, sums)
            _score(sums, first, clusters, bounds, weights, sizes, scores)

    parallel_for(run, -(-count // _STRIP), count**2 * (distances.cost + len(clusters) / 2))
    return scores


def mean_silhouettes(
    space: Space, labellings: Sequence[Labels], weights: Floats | None = None
) -> Floats:
    return np.asarray(np.average(silhouettes(space, labellings, weights), axis=1, weights=weights))


@kernel
def _add_rows(strip: Strip, clusters: Labels, weights: Floats, sums: Floats) -> None:
    """Add to `sums`, (clusters, scored rows), the weighted distances from the strip's rows."""
    for entry in range(len(strip.cells)):
        row = unsigned(strip.top + entry)
        for labelling in range(len(clusters)):
            cluster, weight = clusters[labelling, row], weights[row]
            for lane in range(0, strip.width, WIDE_LANES):
                dists = simd.load_wide(strip.cells, (entry, strip.first + lane), strip.width - lane)
                add_scaled(sums, (cluster, lane), dists, weight)


@kernel
def _score(
    sums: Floats,
    first: int,
    clusters: Labels,
    bounds: Indices,
    weights: Floats,
    sizes: Floats,
    scores: Floats,
) -> None:
    for labelling in range(len(clusters)):
        for row in range(first, min(first + _STRIP, clusters.shape[1])):
            own, outside = clusters[labelling, row], np.inf
            for cluster in range(bounds[labelling], bounds[labelling + 1]):
                if cluster != own and sizes[cluster] > 0:
                    outside = min(outside, sums[cluster, row - first] / sizes[cluster])
            peers = sizes[own] - weights[row]
            inside = sums[own, row - first] / peers if peers > 1e-12 * sizes[own] else outside
            larger = max(inside, outside)
            scores[labelling, row] = (outside - inside) / larger if larger > 0 else 0.0
