"""Exact k-means on one column, with memory linear in the rows at any k.

The optimal cost is convex in k, so at some penalty per cluster the cheapest segmentation has k
clusters (Grønlund et al. 2017). One binned copy of the values estimates that penalty, and another
proves that most bins contain no cut. One pass over the rest usually confirms the estimate.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.penalized import cheapest_cuts
from kentron.algorithms.matrix.rows import Rows, as_rows, cell_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

# Binning affects the speed only, never the optimal cost.
_MIN_BINS, _BINS_PER_CLUSTER = 2048, 48  # quick to solve, yet fine enough to find the penalty
_MIN_BINNING_RATIO = 16  # values per bin below which binning saves too little
_VALUES_PER_BIN = 128  # when pruning; larger bins are quicker to solve but prune less
_ROUNDING = 1e-9  # relative margin, so that rounding cannot prune an optimal cut
_MAX_PENALTY_RATIO = 1e3  # penalty / cost; more would round away differences between solutions


class Segmentation(NamedTuple):
    """Divides sorted values into k consecutive segments, which are the clusters."""

    edges: Indices  # (k + 1,): the start of each segment, then the number of values
    centers: Floats
    costs: Floats
    weights: Floats
    rounding: Floats  # the true mean, about which `costs` are taken, minus the float64 center

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


class SortedValues:
    """Holds distinct values in ascending order, each with a positive weight."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights = values, weights

    @classmethod
    def of(cls, column: Matrix, weights: Floats | None) -> SortedValues:
        if weights is None:
            values, merged = np.sort(column).astype(np.float64, copy=False), np.ones(len(column))
        else:
            order = np.argsort(column)
            order = order[weights[order] > 0]
            values, merged = column[order].astype(np.float64, copy=False), weights[order]
        count = _merge_repeats(values, merged)
        return cls(values[:count], merged[:count])

    def optimum(self, k: int) -> Segmentation:
        """Return the cheapest segmentation into k clusters, by searching for its penalty."""
        count = len(self.values)
        if k in (1, count):
            return self.describe(np.array([0, count]) if k == 1 else np.arange(count + 1))
        # The closest results with too few and too many clusters bracket the penalty.
        few: Segmentation | None = None
        many: Segmentation | None = None
        high, low = np.inf, 0.0
        penalty, on_chord, passes = self._guess_penalty(k), False, 0
        while True:
            found = self.describe(self._cut(penalty))
            passes += 1
            report(passes / (passes + 2))
            if 0 < found.cost * _MAX_PENALTY_RATIO < penalty:
                # Every penalty from the cost up to this one gives the same number of clusters.
                penalty = 2 * found.cost
                continue
            if found.k == k:
                return found
            few = few or self.optimum(1)
            if on_chord and not _is_closer(found, few if found.k < k else many, k, count):
                return self.describe(_spliced(few, many or self.optimum(count), k))
            if found.k < k:
                few, high = found, penalty
            else:
                many, low = found, penalty
            # Costs fall about as 1/k², so penalties fall as 1/k³. The fallback, the slope of the
            # chord between `few` and `many`, converges more slowly but stays in the bracket.
            penalty *= (found.k / k) ** 3
            on_chord = not low < penalty < high or (passes > 2 and not on_chord)
            if on_chord:
                many_k, many_cost = (many.k, many.cost) if many else (count, 0.0)
                penalty = (few.cost - many_cost) / (many_k - few.k)

    def labels(self, column: Matrix, segments: Segmentation) -> Labels:
        centers, inner = segments.centers, segments.edges[1:-1]
        midpoints = centers[:-1] + np.diff(centers) / 2
        cuts = midpoints.clip(self.values[inner - 1], np.nextafter(self.values[inner], -np.inf))
        padded = np.full(1 << len(cuts).bit_length(), np.inf)
        padded[: len(cuts)] = cuts
        labels = np.empty(len(column), np.int32)
        rows = as_rows(column[:, None])
        parallel_for(_count_cuts_below, rows.height, 20 * rows.height, rows, padded, labels)
        return labels

    def breaks(self, segments: Segmentation) -> Floats:
        """Return the minimum value, followed by each cluster's maximum."""
        return self.values[np.r_[0, segments.edges[1:] - 1]]

    def _cut(self, penalty: float) -> Indices:
        """Return the edges of the cheapest segmentation if each segment also costs `penalty`."""
        if len(self.values) < _MIN_BINNING_RATIO * _MIN_BINS:
            return cheapest_cuts(self.values, self.weights, penalty).edges
        indices, weights = self._binned.pruned(penalty)
        edges = cheapest_cuts(self.values[indices], weights, penalty).edges
        return np.append(indices[edges[:-1]], len(self.values))

    @cached_property
    def _binned(self) -> BinnedValues:
        even_bins = np.arange(0, len(self.values), _VALUES_PER_BIN)
        return BinnedValues(self, _union(self._rough_bins(_MIN_BINS), even_bins))

    def describe(self, edges: Indices) -> Segmentation:
        segments = Segmentation(edges, *np.empty((4, len(edges) - 1)))
        _describe(self.values, self.weights, segments)
        return segments

    def _guess_penalty(self, k: int) -> float:
        values, bins = self.values, max(_MIN_BINS, _BINS_PER_CLUSTER * k)
        if len(values) < _MIN_BINNING_RATIO * bins:
            return 2 * self.optimum(1).cost / k**3
        edges = self._rough_bins(bins)
        binned = self.describe(edges)
        # Refine the bins, giving an equal number to each cluster of the rough solution.
        rough = SortedValues(binned.centers, binned.weights).optimum(k).edges
        ends = values[np.minimum(edges[rough], len(values) - 1)]
        fine = values.searchsorted(np.linspace(ends[:-1], ends[1:], bins // k, axis=1).ravel())
        binned = self.describe(_union(edges[rough], edges[::2], fine))
        coarse = SortedValues(binned.centers, binned.weights)
        before, cost, after = (coarse.optimum(near).cost for near in (k - 1, k, k + 1))
        between = np.sqrt(abs(before - cost)) * np.sqrt(abs(cost - after))
        return float(min(between, 2 * (cost + binned.cost)))

    def _rough_bins(self, bins: int) -> Indices:
        values = self.values
        equal_counts = np.linspace(0, len(values), bins // 4).astype(np.int64)
        equal_widths = values.searchsorted(np.linspace(values[0], values[-1], bins // 4))
        tail = np.geomspace(1, len(values) // 8, bins // 4).astype(np.int64)
        return _union(equal_counts, equal_widths, tail, len(values) - tail)


class BinnedValues:
    """Moves each bin's weight to its first and last value, keeping its mean, to rule out cuts.

    The minimum of (x - c)² over centers c is x² plus a concave function. So by Jensen's inequality,
    spreading a bin adds a constant to the cost if one center serves all of it, and otherwise less.
    A cut inside a bin is ruled out if even then it costs more than some segmentation of whole bins.
    """

    def __init__(self, column: SortedValues, bins: Indices) -> None:
        self._weights, self._sizes = column.weights, np.diff(bins)
        shares = np.empty((len(self._sizes), 2))
        _spread_to_ends(column.values, column.weights, bins, shares)
        self._indices, ends = np.unique(np.c_[bins[:-1], bins[1:] - 1], return_inverse=True)
        self._firsts, self._lasts = ends.T
        weights = np.bincount(ends.ravel(), shares.ravel()).astype(np.float64)
        self._ends = SortedValues(column.values[self._indices], weights)

    def pruned(self, penalty: float) -> tuple[Indices, Floats]:
        """Return the indices and weights of a subset of the values with the same optimal cuts."""
        is_open = self._may_be_cut(penalty)
        kept = np.repeat(is_open, self._sizes)
        kept[self._indices] = True
        indices = np.flatnonzero(kept)
        weights = self._weights[indices]
        closed = np.r_[self._firsts[~is_open], self._lasts[~is_open]]
        weights[indices.searchsorted(self._indices[closed])] = self._ends.weights[closed]
        return indices, weights

    def _may_be_cut(self, penalty: float) -> Flags:
        values, weights = self._ends.values, self._ends.weights
        edges, before = cheapest_cuts(values, weights, penalty)
        after = cheapest_cuts(-values[::-1], weights[::-1].copy(), penalty).best[::-1]
        between_bins = np.r_[self._firsts, len(values)]
        known = self._ends.describe(np.unique(between_bins[between_bins.searchsorted(edges)]))
        bound = (known.cost + known.k * penalty) * (1 + _ROUNDING)
        may_be_cut: Flags = (before + after)[self._lasts] <= bound
        return may_be_cut


def _union(*indices: Indices) -> Indices:
    """Return the sorted distinct indices. `np.unique` would hash them, which is slower."""
    ascending = np.sort(np.concatenate(indices))
    return np.compress(np.append(True, ascending[1:] > ascending[:-1]), ascending)


def _is_closer(found: Segmentation, known: Segmentation | None, k: int, count: int) -> bool:
    """Return whether `found` is closer to k clusters than `known`, or as close and cheaper."""
    size, cost = (known.k, known.cost) if known else (count, 0.0)
    return (abs(found.k - k), found.cost) < (abs(size - k), cost)


def _spliced(few: Segmentation, many: Segmentation, k: int) -> Indices:
    """Splice two segmentations that tie at one penalty into an equally good one with k clusters.

    They can be joined where a segment of one lies within a segment of the other (Aggarwal, Schieber
    and Tokuyama 1994).
    """
    extra = k - few.k
    segment = np.argmax(many.edges[extra + 1 : k + 1] <= few.edges[1:])
    return np.concatenate([many.edges[: segment + extra + 1], few.edges[segment + 1 :]])


@kernel
def _merge_repeats(values: Floats, weights: Floats) -> int:
    last = 0
    for index in range(1, len(values)):
        if values[index] == values[last]:
            weights[last] += weights[index]
        else:
            last += 1
            values[last], weights[last] = values[index], weights[index]
    return last + 1


@kernel
def _describe(values: Floats, weights: Floats, segments: Segmentation) -> None:
    for segment in range(len(segments.centers)):
        start, stop = segments.edges[segment], segments.edges[segment + 1]
        masses = moments = costs = simd.broadcast(0.0)
        for index in range(start, stop, WIDE_LANES):
            shares, offsets = _load_offsets(values, weights, start, index, stop)
            masses, moments = masses + shares, simd.multiply_add(shares, offsets, moments)
        weight = simd.lane_sum(masses)
        mean = simd.lane_sum(moments) / weight
        for index in range(start, stop, WIDE_LANES):
            shares, offsets = _load_offsets(values, weights, start, index, stop)
            costs = simd.multiply_add(shares * (offsets - mean), offsets - mean, costs)
        cost = simd.lane_sum(costs)
        segments.centers[segment], segments.costs[segment] = values[start] + mean, cost
        segments.weights[segment] = weight
        segments.rounding[segment] = mean - (segments.centers[segment] - values[start])


@inlined
def _load_offsets(
    values: Floats, weights: Floats, start: int, index: int, stop: int
) -> tuple[Vector, Vector]:
    """Load eight weights (0 from `stop` on), and their values minus the value at `start`."""
    shares = simd.load_wide(weights, index, stop - index)
    offsets = simd.load_wide(values, index, stop - index) - values[start]
    return shares, simd.where(shares > 0.0, offsets, 0.0)


@kernel
def _spread_to_ends(values: Floats, weights: Floats, bins: Indices, shares: Floats) -> None:
    for bin_ in range(len(shares)):
        first, last = unsigned(bins[bin_]), unsigned(bins[bin_ + 1] - 1)
        low, high = weights[first], 0.0
        length = values[last] - values[first]
        for index in range(first + 1, last + 1):
            low += weights[index] * ((values[last] - values[index]) / length)
            high += weights[index] * ((values[index] - values[first]) / length)
        shares[bin_, 0], shares[bin_, 1] = low, high


@kernel
def _count_cuts_below(rows: Rows, cuts: Floats, labels: Labels, start: int, stop: int) -> None:
    """Label rows by a branch-free binary search. `cuts` is padded to a power of two with inf."""
    for row in range(start, stop):
        value, below, step = cell_of(rows, row, 0), 0, len(cuts) // 2
        while step:
            below += step & -int(cuts[unsigned(below + step - 1)] < value)
            step //= 2
        labels[unsigned(row)] = below
