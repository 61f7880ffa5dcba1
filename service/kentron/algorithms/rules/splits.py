"""The best split of some rows on each column, from histograms of their classes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, RowList
from kentron.algorithms.rules.binning import GAP, Bins
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for

_MAX_ORDERINGS = 8  # of a category's levels, one for each of the commonest classes
_CELL_CYCLES = 4


class BinnedTable(NamedTuple):
    bins: Bins  # (columns, rows)
    sizes: Indices  # (columns,): the number of bins, with that of the gaps
    nominal: Flags  # (columns,): whether the bins have no order


class Split(NamedTuple):
    column: int
    goes_left: Flags  # for each bin

    def divide(self, table: BinnedTable, rows: RowList) -> tuple[RowList, RowList]:
        left, right = np.empty_like(rows), np.empty_like(rows)
        count = _divide(table.bins[self.column], self.goes_left, rows, left, right)
        return left[:count], right[: len(rows) - count]


class Splits(NamedTuple):
    scores: Floats  # (columns,); minus infinity where all the rows are in one bin
    goes_left: Flags  # (columns, bins)

    def on(self, column: int) -> Split:
        return Split(column, self.goes_left[column].copy())

    def best(self) -> Split:
        return self.on(int(self.scores.argmax()))


class _Problem(NamedTuple):
    rows: RowList
    classes: Labels  # (rows,): numbered from the commonest
    totals: Indices  # (classes,)
    by_gini: bool


class _Scratch(NamedTuple):
    counts: NDArray[np.int32]  # (bins, classes); all zeros between columns
    sizes: Indices  # (bins,)
    order: Indices  # the bins that have rows, in the order in which they are swept
    left: Indices  # (classes,)


def find_splits(table: BinnedTable, rows: RowList, classes: Labels, by_gini: bool) -> Splits:
    """A score is the number of rows that each side's commonest class gets right.

    With `by_gini` it is the number that a class drawn from each side is expected to get right,
    which is the rows less their Gini impurity.
    """
    totals = np.bincount(classes)
    order = np.argsort(-totals, kind="stable")
    present = totals[order[: np.count_nonzero(totals)]]
    problem = _Problem(rows, order.argsort().astype(np.int32)[classes], present, by_gini)
    width, size = len(table.sizes), int(table.sizes.max())
    found = Splits(np.full(width, -np.inf), np.zeros((width, size), bool))

    def search(start: int, stop: int) -> None:
        counts, order = np.zeros((size, len(present)), np.int32), np.empty(size, np.int64)
        scratch = _Scratch(counts, np.empty_like(order), order, np.empty_like(present))
        _search_columns(table, problem, scratch, found, start, stop)

    cells = len(rows) + min(len(rows), size) * len(present)  # counted, and then swept
    parallel_for(search, width, _CELL_CYCLES * width * cells)
    return found


@kernel
def _search_columns(
    table: BinnedTable, problem: _Problem, scratch: _Scratch, found: Splits, start: int, stop: int
) -> None:
    counts, sizes, order = scratch.counts, scratch.sizes, scratch.order
    rows, classes = problem.rows, problem.classes
    for column in range(start, stop):
        bins, size, is_nominal = table.bins[column], table.sizes[column], table.nominal[column]
        for index in range(len(rows)):
            counts[bins[rows[index]], unsigned(classes[index])] += 1
        filled = _list_filled(bins, rows, size, scratch)

        # For two classes the best subset of levels is a prefix in the order of one class's share
        # (Breiman et al. 1984). The gaps of an ordered column go before its bins, or after them.
        orderings = min(counts.shape[1], _MAX_ORDERINGS) if is_nominal else 1 + (sizes[GAP] > 0)
        for ordering in range(orderings):
            if is_nominal:
                _sort_by_share(scratch, filled, ordering)
            elif ordering:
                for index in range(1, filled):
                    order[index - 1], order[index] = order[index], GAP
            score, cut = _best_cut(problem, scratch, filled)
            if score > found.scores[column]:
                found.scores[column] = score
                _mark_sides(scratch, filled, cut, is_nominal, found.goes_left[column])
        for index in range(filled):
            for class_ in range(counts.shape[1]):
                counts[unsigned(order[index]), class_] = 0


@inlined
def _list_filled(bins: Bins, rows: RowList, size: int, scratch: _Scratch) -> int:
    """Count each bin's rows, from the rows or from their histogram, whichever is shorter."""
    counts, sizes, filled = scratch.counts, scratch.sizes, 0
    sizes[:size] = 0
    if len(rows) < size * counts.shape[1]:
        for row in rows:
            sizes[bins[row]] += 1
    else:
        for bin_ in range(size):
            for class_ in range(counts.shape[1]):
                sizes[bin_] += counts[bin_, class_]
    for bin_ in range(size):
        scratch.order[filled] = bin_
        filled += sizes[bin_] > 0
    return filled


@inlined
def _sort_by_share(scratch: _Scratch, filled: int, class_: int) -> None:
    counts, sizes, order = scratch.counts, scratch.sizes, scratch.order
    for index in range(1, filled):
        own, at = order[index], index
        share = counts[own, class_] / sizes[own]
        while at and counts[order[at - 1], class_] / sizes[order[at - 1]] > share:
            order[at] = order[at - 1]
            at -= 1
        order[at] = own


@inlined
def _best_cut(problem: _Problem, scratch: _Scratch, filled: int) -> tuple[float, int]:
    """Return the best score, and how many bins of the order go left for it."""
    counts, left, totals = scratch.counts, scratch.left, problem.totals
    best, cut, size = -np.inf, 0, 0.0
    left[:] = 0
    for index in range(filled - 1):
        bin_ = unsigned(scratch.order[index])
        size += scratch.sizes[bin_]
        one = other = 0
        for class_ in range(len(left)):
            left[class_] += counts[bin_, class_]
            here, there = left[class_], totals[class_] - left[class_]
            if problem.by_gini:
                one, other = one + here * here, other + there * there
            else:
                one, other = max(one, here), max(other, there)
        score = one / size + other / (len(problem.rows) - size) if problem.by_gini else one + other
        if score > best:
            best, cut = score, index + 1
    return best, cut


@inlined
def _mark_sides(
    scratch: _Scratch, filled: int, cut: int, is_nominal: bool, goes_left: Flags
) -> None:
    """A level or a gap that no row has goes with most rows."""
    order, balance = scratch.order, 0.0
    for index in range(filled):
        balance += scratch.sizes[order[index]] * (1 if index < cut else -1)
    for bin_ in range(len(goes_left)):
        goes_left[bin_] = balance > 0 if is_nominal or bin_ == GAP else bin_ <= order[cut - 1]
    for index in range(filled):
        goes_left[order[index]] = index < cut


@kernel
def _divide(bins: Bins, goes_left: Flags, rows: RowList, left: RowList, right: RowList) -> int:
    count = 0
    for index in range(len(rows)):
        left[unsigned(count)] = right[unsigned(index - count)] = rows[index]
        count += goes_left[bins[rows[index]]]
    return count
