"""Exact k-means on one column, in memory linear in n at any k.

The optimal cost is convex in k, so some penalty per cluster makes k clusters the cheapest of all
partitions (Grønlund et al. 2017). A binned copy guesses that penalty, another proves that most
bins hold no cut, and usually one pass over what is left confirms the guess.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.penalised import cheapest_cuts
from kentron.algorithms.matrix.rows import Rows, as_rows, cell_of
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    Vector,
    broadcast,
    lane_sum,
    load_wide,
    multiply_add,
    where,
)

_FEWEST_BINS = 2048
_BINS_PER_CLUSTER = 48
_WORTH_BINNING = 16
_VALUES_PER_BIN = 128
_ROUNDING = 1e-9
# A penalty far above the cost would round away the differences between partitions.
_LARGEST_PENALTY_RATIO = 1e3


class Partition(NamedTuple):
    edges: Indices
    centers: Floats
    costs: Floats
    weights: Floats
    rounding: Floats  # from each center, as float64 holds it, to the true mean that costs are about

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float(self.costs.sum())


class SortedValues:
    """Distinct values in ascending order, each with a positive weight."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights = values, weights

    @classmethod
    def of(cls, column: Matrix, weights: Floats | None) -> "SortedValues":
        if weights is None:
            values, merged = np.sort(column).astype(np.float64, copy=False), np.ones(len(column))
        else:
            order = np.argsort(column)
            order = order[weights[order] > 0]
            values, merged = column[order].astype(np.float64, copy=False), weights[order]
        count = _merge_repeats(values, merged)
        return cls(values[:count], merged[:count])

    def optimum(self, k: int) -> Partition:
        count = len(self.values)
        if k in (1, count):
            return self.described(np.array([0, count]) if k == 1 else np.arange(count + 1))
        # The nearest answers so far with too few and too many clusters, and their penalties.
        few: Partition | None = None
        many: Partition | None = None
        high, low = np.inf, 0.0
        penalty, on_chord, passes = self._guess(k), False, 0
        while True:
            found = self.described(self._cut(penalty))
            passes += 1
            report(passes / (passes + 2))
            if 0 < found.cost * _LARGEST_PENALTY_RATIO < penalty:
                # Any penalty from the cost up to this one gives as many clusters.
                penalty = 2 * found.cost
                continue
            if found.k == k:
                return found
            few = few or self.optimum(1)
            if on_chord and not _improves(found, few if found.k < k else many, k, count):
                return self.described(_spliced(few, many or self.optimum(count), k))
            if found.k < k:
                few, high = found, penalty
            else:
                many, low = found, penalty
            # Costs fall about as 1/k², so penalties as 1/k³. The chord is slower, but cannot miss.
            penalty *= (found.k / k) ** 3
            on_chord = not low < penalty < high or (passes > 2 and not on_chord)
            if on_chord:
                most, least = (many.k, many.cost) if many else (count, 0.0)
                penalty = (few.cost - least) / (most - few.k)

    def labels(self, column: Matrix, partition: Partition) -> Labels:
        centers, inner = partition.centers, partition.edges[1:-1]
        midpoints = centers[:-1] + np.diff(centers) / 2
        cuts = midpoints.clip(self.values[inner - 1], np.nextafter(self.values[inner], -np.inf))
        padded = np.full(1 << len(cuts).bit_length(), np.inf)
        padded[: len(cuts)] = cuts
        labels = np.empty(len(column), np.int32)
        rows = as_rows(column[:, None])
        parallel_for(_count_cuts_below, rows.height, 20 * rows.height, rows, padded, labels)
        return labels

    def breaks(self, partition: Partition) -> Floats:
        """The least value, then each cluster's greatest."""
        return self.values[np.r_[0, partition.edges[1:] - 1]]

    def _cut(self, penalty: float) -> Indices:
        """The edges of the cheapest partition when each run also pays `penalty`."""
        if len(self.values) < _WORTH_BINNING * _FEWEST_BINS:
            return cheapest_cuts(self.values, self.weights, penalty).edges
        places, weights = self._outline.thinned(penalty)
        edges = cheapest_cuts(self.values[places], weights, penalty).edges
        return np.append(places[edges[:-1]], len(self.values))

    @cached_property
    def _outline(self) -> "BinnedValues":
        even_bins = np.arange(0, len(self.values), _VALUES_PER_BIN)
        return BinnedValues(self, _union(self._rough_bins(_FEWEST_BINS), even_bins))

    def described(self, edges: Indices) -> Partition:
        partition = Partition(edges, *np.empty((4, len(edges) - 1)))
        _describe(self.values, self.weights, partition)
        return partition

    def _guess(self, k: int) -> float:
        values, bins = self.values, max(_FEWEST_BINS, _BINS_PER_CLUSTER * k)
        if len(values) < _WORTH_BINNING * bins:
            return 2 * self.optimum(1).cost / k**3
        edges = self._rough_bins(bins)
        binned = self.described(edges)
        # Then finer bins, shared equally among the clusters that those suggest.
        rough = SortedValues(binned.centers, binned.weights).optimum(k).edges
        ends = values[np.minimum(edges[rough], len(values) - 1)]
        fine = values.searchsorted(np.linspace(ends[:-1], ends[1:], bins // k, axis=1).ravel())
        binned = self.described(_union(edges[rough], edges[::2], fine))
        coarse = SortedValues(binned.centers, binned.weights)
        before, at, after = (coarse.optimum(near).cost for near in (k - 1, k, k + 1))
        between = np.sqrt(abs(before - at)) * np.sqrt(abs(at - after))
        return float(min(between, 2 * (at + binned.cost)))

    def _rough_bins(self, bins: int) -> Indices:
        values = self.values
        equal_counts = np.linspace(0, len(values), bins // 4).astype(np.int64)
        equal_widths = values.searchsorted(np.linspace(values[0], values[-1], bins // 4))
        tail = np.geomspace(1, len(values) // 8, bins // 4).astype(np.int64)
        return _union(equal_counts, equal_widths, tail, len(values) - tail)


class BinnedValues:
    """A line with each bin's weight spread to its first and last value, keeping its mean.

    The least (x - c)² over centers c is x² plus a concave function. So by Jensen's inequality,
    spreading a bin adds a constant to the cost if one center has all of it, and otherwise less.
    A cut inside a bin is ruled out if even here it costs more than some partition of whole bins.
    """

    def __init__(self, line: SortedValues, bins: Indices) -> None:
        self._weights, self._sizes = line.weights, np.diff(bins)
        shares = np.empty((len(self._sizes), 2))
        _spread_to_ends(line.values, line.weights, bins, shares)
        self._places, ends = np.unique(np.c_[bins[:-1], bins[1:] - 1], return_inverse=True)
        self._firsts, self._lasts = ends.T
        weights = np.bincount(ends.ravel(), shares.ravel()).astype(np.float64)
        self._line = SortedValues(line.values[self._places], weights)

    def thinned(self, penalty: float) -> tuple[Indices, Floats]:
        """The places and weights of values with the same cheapest cuts as all of them."""
        is_open = self._may_be_cut(penalty)
        kept = np.repeat(is_open, self._sizes)
        kept[self._places] = True
        places = np.flatnonzero(kept)
        weights, closed = (
            self._weights[places],
            np.r_[self._firsts[~is_open], self._lasts[~is_open]],
        )
        weights[places.searchsorted(self._places[closed])] = self._line.weights[closed]
        return places, weights

    def _may_be_cut(self, penalty: float) -> Flags:
        values, weights = self._line.values, self._line.weights
        edges, before = cheapest_cuts(values, weights, penalty)
        after = cheapest_cuts(-values[::-1], weights[::-1].copy(), penalty).best[::-1]
        between_bins = np.r_[self._firsts, len(values)]
        known = self._line.described(np.unique(between_bins[between_bins.searchsorted(edges)]))
        bound = (known.cost + known.k * penalty) * (1 + _ROUNDING)
        may_be_cut: Flags = (before + after)[self._lasts] <= bound
        return may_be_cut


def _union(*places: Indices) -> Indices:
    """`np.unique` would hash them, which is slower than sorting."""
    ascending = np.sort(np.concatenate(places))
    return np.compress(np.append(True, ascending[1:] > ascending[:-1]), ascending)


def _improves(found: Partition, known: Partition | None, k: int, count: int) -> bool:
    """Whether `found` is nearer to k than what is known on its side, or as near and cheaper."""
    size, cost = (known.k, known.cost) if known else (count, 0.0)
    return (abs(found.k - k), found.cost) < (abs(size - k), cost)


def _spliced(few: Partition, many: Partition, k: int) -> Indices:
    """Join two partitions that tie at one penalty into one of k clusters that ties with them.

    They can cross over where a run of one lies within a run of the other (Aggarwal, Schieber
    and Tokuyama 1994).
    """
    extra = k - few.k
    run = np.argmax(many.edges[extra + 1 : k + 1] <= few.edges[1:])
    return np.concatenate([many.edges[: run + extra + 1], few.edges[run + 1 :]])


@kernel
def _merge_repeats(values: Floats, weights: Floats) -> int:
    last = 0
    for at in range(1, len(values)):
        if values[at] == values[last]:
            weights[last] += weights[at]
        else:
            last += 1
            values[last], weights[last] = values[at], weights[at]
    return last + 1


@kernel
def _describe(values: Floats, weights: Floats, partition: Partition) -> None:
    for run in range(len(partition.centers)):
        start, stop = partition.edges[run], partition.edges[run + 1]
        masses = moments = costs = broadcast(0.0)
        for at in range(start, stop, WIDE_LANES):
            shares, offsets = _stretch(values, weights, start, at, stop)
            masses, moments = masses + shares, multiply_add(shares, offsets, moments)
        weight = lane_sum(masses)
        mean = lane_sum(moments) / weight
        for at in range(start, stop, WIDE_LANES):
            shares, offsets = _stretch(values, weights, start, at, stop)
            costs = multiply_add(shares * (offsets - mean), offsets - mean, costs)
        cost = lane_sum(costs)
        partition.centers[run], partition.costs[run] = values[start] + mean, cost
        partition.weights[run] = weight
        partition.rounding[run] = mean - (partition.centers[run] - values[start])


@inlined
def _stretch(
    values: Floats, weights: Floats, start: int, at: int, stop: int
) -> tuple[Vector, Vector]:
    """Eight weights, zero from `stop` on, and their values' offsets from the one at `start`."""
    shares = load_wide(weights, at, stop - at)
    return shares, where(shares > 0.0, load_wide(values, at, stop - at) - values[start], 0.0)


@kernel
def _spread_to_ends(values: Floats, weights: Floats, bins: Indices, shares: Floats) -> None:
    for bin_ in range(len(shares)):
        first, last = unsigned(bins[bin_]), unsigned(bins[bin_ + 1] - 1)
        low, high = weights[first], 0.0
        length = values[last] - values[first]
        for at in range(first + 1, last + 1):
            low += weights[at] * ((values[last] - values[at]) / length)
            high += weights[at] * ((values[at] - values[first]) / length)
        shares[bin_, 0], shares[bin_, 1] = low, high


@kernel
def _count_cuts_below(rows: Rows, cuts: Floats, labels: Labels, start: int, stop: int) -> None:
    for row in range(start, stop):
        value, below, step = cell_of(rows, row, 0), 0, len(cuts) // 2
        while step:
            below += step & -int(cuts[unsigned(below + step - 1)] < value)
            step //= 2
        labels[unsigned(row)] = below
