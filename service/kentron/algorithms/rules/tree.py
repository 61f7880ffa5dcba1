"""Searches for a decision tree that gives many rows their label with few leaves.

A tree's cost is its wrong rows, plus a price for each leaf. One round of the search grows the tree
past its size by Gini impurity, prunes it to its cheapest subtree, and then chooses each split again
for the subtrees below it (alternating optimisation: Carreira-Perpiñán and Tavallali 2018). No step
raises the cost, and the first grows the tree of CART, so the result is at least as good as that.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, product
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Labels, RowList
from kentron.algorithms.rules.binning import GAP
from kentron.algorithms.rules.splits import BinnedTable, Split, find_splits
from kentron.algorithms.runtime.execution import check_cancelled, report

ANY_ROW = 0.5  # the price at which a leaf pays if it puts one row right

_MAX_DEPTH = 100  # keeps the recursion within Python's limit
_OVERGROWTH = 2  # times the leaves allowed, so that pruning can keep a split that pays only later
_SEARCH_ROWS, _SEARCH_ROWS_PER_LEAF = 8192, 100  # enough to find the shape of the tree
_MIN_THINNING = 4  # a larger sample saves too little time for the rows that it gets wrong
_MAX_ROUNDS, _MIN_GAIN = 4, 0.002  # after a round that gains a smaller share, few gain anything
_MAX_STARTS, _STARTS_WORK = 6, 4e6  # in cells times leaves, which is about 0.1 s
_ROUNDING_LOSS = 0.004  # the share of the rows that all rounder thresholds together may cost


@dataclass(eq=False)
class Node:
    label: int = 0  # of a leaf
    split: Split | None = None
    children: tuple[Node, ...] = ()  # the left and the right, if there is a split


class Leaf(NamedTuple):
    label: int
    rows: RowList
    allowed: dict[int, Flags]  # the bins that lead here, for each column on the path


class _Priced(NamedTuple):
    cost: float
    tree: Node


def fit_tree(
    table: BinnedTable,
    labels: Labels,
    max_leaves: int,
    prices: Floats,
    roundness: Callable[[int], Floats | None],
) -> list[Leaf]:
    """`prices` has the number of wrong rows that a leaf of each label must save.

    `roundness(column)` rates the edges between a column's bins, or is None if they have none.
    """
    rows = sample = np.arange(len(labels), dtype=np.uint32)
    if len(rows) > _MIN_THINNING * (size := max(_SEARCH_ROWS, _SEARCH_ROWS_PER_LEAF * max_leaves)):
        sample = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    search = _Search(table, labels, max_leaves, prices * len(sample) / len(rows))
    starts, found = search.starts(sample), []
    for number, start in enumerate(starts):
        report(0.7 * number / len(starts))
        found.append(search.descend(start, sample))
    tree = min(found, key=lambda each: each.cost).tree

    report(0.7)
    search = _Search(table, labels, max_leaves, prices)
    if prices.min() < prices.max():  # some classes are small
        if len(sample) < len(rows):  # it may have missed them
            tree = search.improve(tree, rows).tree
        tree = _no_worse_than_cart(table, labels, tree, rows)
    search.round_off(tree, rows, roundness, _ROUNDING_LOSS * len(rows) / max_leaves)
    # Only a leaf that rounding has left without any use is dropped now.
    search = _Search(table, labels, max_leaves, np.minimum(prices, ANY_ROW))
    return list(_leaves(table, search.pruned(tree, rows).tree, rows, {}))


def _no_worse_than_cart(table: BinnedTable, labels: Labels, tree: Node, rows: RowList) -> Node:
    """A small class's cheap leaf may have taken the place of one that gets more rows right."""
    leaves = list(_leaves(table, tree, rows, {}))
    search = _Search(table, labels, len(leaves), np.full(labels.max() + 1, ANY_ROW))
    search.grow(cart := Node(), rows, len(leaves))
    if search.pruned(tree, rows).cost <= search.pruned(cart, rows).cost:
        return tree
    found = [search.descend(start, rows) for start in (tree, cart)]
    return min(found, key=lambda each: each.cost).tree


def _leaves(
    table: BinnedTable, node: Node, rows: RowList, allowed: dict[int, Flags]
) -> Iterator[Leaf]:
    if not node.split:
        yield Leaf(node.label, rows, allowed)
        return
    column, goes_left = node.split
    sides = zip(node.children, node.split.divide(table, rows), (goes_left, ~goes_left), strict=True)
    for child, own, bins in sides:
        narrowed = bins[: table.sizes[column]] & allowed.get(column, True)
        yield from _leaves(table, child, own, allowed | {column: narrowed})


class _Search:
    def __init__(self, table: BinnedTable, labels: Labels, max_leaves: int, prices: Floats) -> None:
        self.table, self.labels, self.max_leaves, self.prices = table, labels, max_leaves, prices
        self._predicted = np.empty_like(labels)

    def starts(self, rows: RowList) -> list[Node]:
        """The best first splits on several columns, since the greedy one often is not the best."""
        splits = find_splits(self.table, rows, self.labels[rows], True)
        affordable = _STARTS_WORK // (len(rows) * len(splits.scores) * self.max_leaves)
        columns = np.argsort(-splits.scores, kind="stable")[: int(min(affordable, _MAX_STARTS))]
        others = [int(column) for column in columns[1:] if splits.scores[column] > 0]
        return [Node(), *(Node(0, splits.on(column), (Node(), Node())) for column in others)]

    def descend(self, tree: Node, rows: RowList) -> _Priced:
        best = self.improve(tree, rows)
        for _ in range(_MAX_ROUNDS - 1):
            earlier, best = best, self.improve(best.tree, rows)
            if best.cost >= earlier.cost - _MIN_GAIN * len(rows):
                break
        return best

    def improve(self, tree: Node, rows: RowList) -> _Priced:
        """One round. It uses up `tree`."""
        self.grow(tree, rows, _OVERGROWTH * self.max_leaves)
        tree = self.pruned(tree, rows).tree
        self._refit_splits(tree, rows)
        return self.pruned(tree, rows)

    def pruned(self, tree: Node, rows: RowList) -> _Priced:
        """Return the cheapest subtree that has few enough leaves, with each leaf relabelled."""
        return min(self._subtrees(tree, rows)[1].values(), key=lambda each: each.cost)

    def round_off(
        self, node: Node, rows: RowList, roundness: Callable[[int], Floats | None], loss: float
    ) -> None:
        """Move each threshold to the roundest edge that is within `loss` rows of the best."""
        if not node.split:
            return
        column, goes_left = node.split
        size = self.table.sizes[column]
        if (ratings := roundness(column)) is not None and goes_left[1] != goes_left[size - 1]:
            contested, wants_left = self._contested(node, rows)
            signs = np.where(wants_left == goes_left[1], 1, -1)
            gains = np.bincount(self.table.bins[column][contested], signs, size)[1:-1].cumsum()
            current = np.count_nonzero(goes_left[1:size] == goes_left[1]) - 1
            edges = np.flatnonzero(gains >= gains.max() - loss)
            edge = edges[np.lexsort((np.abs(edges - current), -gains[edges], -ratings[edges]))[0]]
            moved = (np.arange(len(goes_left)) <= edge + 1) == goes_left[1]
            moved[GAP] = goes_left[GAP]
            node.split = Split(column, moved)
        for child, own in self._branches(node, rows):
            self.round_off(child, own, roundness, loss)

    def _branches(self, node: Node, rows: RowList) -> Iterator[tuple[Node, RowList]]:
        parts = node.split.divide(self.table, rows) if node.split else ()
        return zip(node.children, parts, strict=True)

    def grow(self, tree: Node, rows: RowList, leaves: int) -> None:
        """Split the leaf that lowers the impurity most, again and again."""
        waiting: list[tuple[float, int, Node, Split, RowList, int]] = []
        arrivals = count()

        def offer(node: Node, rows: RowList, depth: int) -> int:
            """Queue the best split of each leaf below `node`, and count those leaves."""
            if node.split:
                return sum(offer(*branch, depth + 1) for branch in self._branches(node, rows))
            check_cancelled()
            totals = np.bincount(classes := self.labels[rows], minlength=1)
            # A split adds a leaf, which cannot pay if the wrong rows are too few for any price.
            if depth < _MAX_DEPTH and len(rows) - totals.max() > self.prices.min():
                splits = find_splits(self.table, rows, classes, True)
                if (gain := float(splits.scores.max() - totals @ totals / len(rows))) > -np.inf:
                    heapq.heappush(
                        waiting, (-gain, next(arrivals), node, splits.best(), rows, depth)
                    )
            return 1

        for _ in range(leaves - offer(tree, rows, 0)):
            if waiting:
                *_, node, split, own, depth = heapq.heappop(waiting)
                node.split, node.children = split, (Node(), Node())
                offer(node, own, depth)

    def _subtrees(self, node: Node, rows: RowList) -> tuple[Labels, dict[int, _Priced]]:
        """Return the rows' counts by label, and the cheapest subtree for each number of leaves.

        A subtree is left out if one with fewer leaves is as cheap.
        """
        check_cancelled()
        below = [self._subtrees(*branch) for branch in self._branches(node, rows)]
        if below:
            counts = below[0][0] + below[1][0]
        else:
            counts = np.bincount(self.labels[rows], minlength=len(self.prices)).astype(np.int32)
        label = int(counts.argmax())
        cheapest = float(len(rows) - counts[label] + self.prices[label])
        subtrees = {1: _Priced(cheapest, Node(label))}
        if not below:
            return counts, subtrees
        left, right = below[0][1], below[1][1]
        if not all(side.any() for side, _ in below):  # all the rows go one way
            return counts, left if below[0][0].any() else right
        pairs = sorted((i + j, left[i].cost + right[j].cost, i, j) for i, j in product(left, right))
        for leaves, cost, i, j in pairs:
            if leaves <= self.max_leaves and cost < cheapest:
                cheapest, children = cost, (left[i].tree, right[j].tree)
                subtrees[leaves] = _Priced(cost, replace(node, children=children))
        return counts, subtrees

    def _refit_splits(self, node: Node, rows: RowList) -> None:
        if not node.split:
            return
        check_cancelled()
        contested, wants_left = self._contested(node, rows)

        def satisfied(split: Split) -> int:
            goes_left = split.goes_left[self.table.bins[split.column][contested]]
            return int(np.count_nonzero(goes_left == wants_left))

        if (before := satisfied(node.split)) < len(contested):
            split = find_splits(self.table, contested, wants_left.astype(np.int32), False).best()
            if 2 * (after := satisfied(split)) < len(contested):
                split, after = Split(split.column, ~split.goes_left), len(contested) - after
            if after > before:
                node.split = split
        for child, own in self._branches(node, rows):
            self._refit_splits(child, own)

    def _contested(self, node: Node, rows: RowList) -> tuple[RowList, Flags]:
        """Return the rows that just one child would label rightly, and whether it is the left."""
        truth, are_right = self.labels[rows], []
        for child in node.children:
            self._predict(child, rows)
            are_right.append(self._predicted[rows] == truth)
        differ = np.flatnonzero(are_right[0] != are_right[1])
        return rows[differ], are_right[0][differ]

    def _predict(self, node: Node, rows: RowList) -> None:
        if not node.split:
            self._predicted[rows] = node.label
        elif len(rows):
            for child, own in self._branches(node, rows):
                self._predict(child, own)
