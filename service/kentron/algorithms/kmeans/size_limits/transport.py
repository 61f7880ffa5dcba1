"""The cheapest assignment of rows to given centers, within limits on each cluster's weight.

Each cluster has a price, and each row is where its squared distance plus the price is least. Weight
then flows from the clusters that have too much to those that have too little, along shortest paths
in a graph whose nodes are the k clusters (Tokuyama and Nakano 1995). An arc's length is the least
that a row would lose by crossing it. The prices follow the paths' lengths, so every row stays where
it is cheapest, and the assignment is optimal as soon as it is within the limits.

A cluster passes its quota, any weight within the limits, to one more node: the sink. A row's weight
may be split into pieces, but whole weights and limits give whole pieces.
"""

import math
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import pack_panels
from kentron.algorithms.kmeans.size_limits.limits import ROUNDING, Limits
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import Rows, cell_of, squared_distance
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import MAX_CALL_WORK, check_cancelled, parallel_for
from kentron.algorithms.runtime.simd import LANES, Vector

_ARC_BYTES = 20  # its length, head and floor
_MAX_CELLS = 1 << 24  # 128 MB, in each of the tables that spare computing a square again
_LOSSES_PER_ROW = 32  # a large input may keep more, in proportion
_FRONTIER_FACTOR = 5
_MAX_NARROW = 3  # columns, up to which a square is computed as quickly as it is fetched
_YES, _NO = cast(tuple[bool, bool], (np.True_, np.False_))  # literals would each compile a callee
_EXPONENTS, _BIAS = 2048, 1023  # of a float64


class Pieces(NamedTuple):
    """Shares of the rows' weights. A piece that is not in use has the cluster -1."""

    rows: Labels
    clusters: Labels
    amounts: Floats


class _Market(NamedTuple):
    rows: Rows
    centers: Floats
    panels: Floats  # the centers, 16 to a vector
    prices: Floats  # of each cluster and of the sink, padded to whole vectors
    numbers: Floats  # 0, 1, 2 and so on, as long as `prices`
    margins: NDArray[np.int16]  # for each row, the exponent of its loss in the second best cluster
    squares: Floats  # (rows, padded k), or empty if they are computed as they are needed


class _Arcs(NamedTuple):
    """A cluster's frontier is its pieces of least margin. When the head of an arc has left, the
    next is nearly always among those, which spares a look at all the cluster's rows.
    """

    lengths: Floats  # (k, padded k), without prices; only a lower bound if the head has left
    heads: Labels  # the piece that would cross each arc first; -1 if it is not known
    floors: Floats  # a lower bound on each arc's length among the pieces outside the frontier
    frontiers: Labels  # (k, capacity)
    frontier_sizes: Indices
    losses: Floats  # (k, k, capacity): what each piece of a frontier would lose in each cluster


class _Flow(NamedTuple):
    low: float
    high: float
    negligible: float
    quotas: Floats  # (k,)
    excess: Floats  # (k + 1,): the weight that a node holds and does not pass on


class _Search(NamedTuple):
    """Dijkstra's state, with an entry for each node."""

    distances: Floats  # of the settled nodes
    tentative: Floats  # infinite once the node is settled
    open_prices: Floats  # likewise
    parents: Labels
    settled: Labels  # in order


class Transport:
    """Starts with each of the weighted `rows` in its cheapest cluster under `prices`."""

    def __init__(self, rows: Rows, centers: Floats, prices: Floats, limits: Limits) -> None:
        k, count = len(centers), rows.height
        padded = np.zeros(_whole_vectors(k + 1))
        padded[:k], numbers = prices, np.arange(len(padded), dtype=np.float64)
        keeps = _keeps_squares(count, rows.width, k)
        per_row = np.empty(count, np.int16), np.empty((count * keeps, _whole_vectors(k)))
        self._market = _Market(rows, centers, pack_panels(centers), padded, numbers, *per_row)
        self._pieces = Pieces(np.empty(count, np.int32), np.empty(count, np.int32), rows.weights)
        work = count * (k * (rows.width + 2) / 4 + 60)
        parallel_for(_place_rows, count, work, self._market, self._pieces)

        loads = cluster_weights(self._pieces.clusters, rows.weights, k)
        quotas = np.where(prices > 0, limits.high, np.where(prices < 0, limits.low, loads))
        quotas, total = quotas.clip(*limits), loads.sum()
        excess = np.append(loads - quotas, quotas.sum() - total)
        self._flow = _Flow(*limits, ROUNDING * total, quotas, excess)
        self.misplaced_share = float(np.abs(excess).sum() / total / 2)

    def solve(self) -> tuple[Pieces, Floats]:
        """Return the optimal pieces, and the prices that prove them so."""
        market, flow, pieces = self._market, self._flow, self._pieces
        rows, k, used = market.rows, len(market.centers), market.rows.height
        pieces = _extended(pieces, used + 4 * k)
        if flow.excess.max() > flow.negligible:
            frontier = _frontier_size(rows.height, k)
            shape, nodes = (k, _whole_vectors(k)), len(market.prices)
            tables = np.empty(shape), np.empty(shape, np.int32), np.empty(shape)
            lists = np.empty((k, 2 * frontier), np.int32), np.empty(k, np.int64)
            arcs = _Arcs(*tables, *lists, np.empty((k, k, 2 * frontier)))
            parallel_for(_outline_clusters, k, k * (used / 8 + frontier * k), market, pieces, arcs)
            search = _Search(*np.empty((3, nodes)), *np.empty((2, nodes), np.int32))
            paths = int(MAX_CALL_WORK / (k * (k + frontier) + used * rows.width / frontier)) + 1
            while flow.excess.max() > flow.negligible:
                check_cancelled()
                if used + k > len(pieces.rows):
                    pieces = _extended(pieces, 2 * used - rows.height + 4 * k)
                used = _balance(market, pieces, arcs, flow, search, used, paths)
        # Rounding must not leave a price on a cluster that is not at its limit.
        prices = market.prices[:k] - market.prices[k]
        prices[np.where(prices > 0, flow.quotas < flow.high, flow.quotas > flow.low)] = 0
        return Pieces._make(each[:used] for each in pieces), prices


def memory_for(count: int, width: int, k: int) -> int:
    """Estimate the bytes that a solution needs beside its pieces."""
    arcs = k * _whole_vectors(k) * (_ARC_BYTES + 2 * 8 * _frontier_size(count, k))
    return arcs + 8 * count * _whole_vectors(k) * _keeps_squares(count, width, k)


def _keeps_squares(count: int, width: int, k: int) -> bool:
    return width > _MAX_NARROW and count * _whole_vectors(k) <= _MAX_CELLS


def _frontier_size(count: int, k: int) -> int:
    """Several times the rows that a sample's prices misplace, about the root of a cluster's."""
    affordable = max(_MAX_CELLS, _LOSSES_PER_ROW * count) / (2 * k * k)
    return int(min(_FRONTIER_FACTOR * (count / k) ** 0.5, count / k, affordable)) + 1


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _extended(pieces: Pieces, capacity: int) -> Pieces:
    spare = np.full(_whole_vectors(capacity) - len(pieces.rows), -1, np.int32)
    return Pieces._make(np.concatenate([each, spare]) for each in pieces)


@inlined
def _measure(market: _Market, row: int, panel: int) -> Vector:
    """Return a row's squared distances from 16 centers, skipping its missing values."""
    squares = simd.repeat(0.0, LANES)
    for column in range(market.rows.width):
        cell = cell_of(market.rows, unsigned(row), unsigned(column))
        if not np.isnan(cell):
            offsets = simd.load_lanes(market.panels, (panel, column, 0), LANES) - cell
            squares = simd.multiply_add(offsets, offsets, squares)
    return squares


@inlined
def _squares(market: _Market, row: int, panel: int) -> Vector:
    if len(market.squares):
        return simd.load_lanes(market.squares, (row, panel * LANES), LANES)
    return _measure(market, row, panel)


@inlined
def _square(market: _Market, row: int, cluster: int) -> float:
    if len(market.squares):
        return float(market.squares[unsigned(row), unsigned(cluster)])
    return squared_distance(market.rows, row, market.centers, cluster)


@inlined
def _rank_clusters(market: _Market, row: int) -> int:
    """Record a row's margin, and return its cheapest cluster."""
    best = second = numbers = simd.repeat(np.inf, LANES)
    for panel in range(len(market.panels)):
        costs = _squares(market, row, panel) + simd.load_lanes(market.prices, panel * LANES, LANES)
        own_numbers = simd.load_lanes(market.numbers, panel * LANES, LANES)
        numbers = simd.where(costs < best, own_numbers, numbers)
        second, best = simd.minimum(second, simd.maximum(best, costs)), simd.minimum(best, costs)
    least, cluster = simd.lane_argmin(best, numbers)
    margin = simd.lane_minimum(simd.where(numbers == cluster, second, best)) - least
    market.margins[row] = np.float64(abs(margin)).view(np.int64) >> 52
    return cluster


@kernel
def _place_rows(market: _Market, pieces: Pieces, start: int, stop: int) -> None:
    for row in range(start, stop):
        for panel in range(len(market.panels) if len(market.squares) else 0):
            simd.store(market.squares, (row, panel * LANES), _measure(market, row, panel))
        pieces.rows[row], pieces.clusters[row] = row, _rank_clusters(market, row)


@inlined
def _members(pieces: Pieces, first: int, cluster: int) -> int:
    """Return a bit mask of the cluster's pieces among the 16 from `first` on."""
    mask: int = simd.bits(simd.load(pieces.clusters, first) == cluster)
    return mask


@inlined
def _offer(
    market: _Market, pieces: Pieces, arcs: _Arcs, piece: int, cluster: int, in_frontier: bool
) -> None:
    """Let a piece shorten the arcs from its cluster."""
    row, slot, lanes = (
        pieces.rows[piece],
        arcs.frontier_sizes[cluster],
        simd.scratch(LANES, np.float64),
    )
    own = _square(market, row, cluster)
    for panel in range(len(market.panels)):
        losses, at = _squares(market, row, panel) - own, (cluster, panel * LANES)
        lengths, heads = simd.load_lanes(arcs.lengths, at, LANES), simd.load(arcs.heads, at)
        heads = simd.where(losses < lengths, simd.broadcast(np.int32(piece)), heads)
        simd.store(arcs.heads, at, heads)
        simd.store(arcs.lengths, at, simd.minimum(lengths, losses))
        if in_frontier:
            simd.store(lanes, 0, losses)
            for lane in range(min(LANES, len(market.centers) - panel * LANES)):
                arcs.losses[unsigned(cluster), unsigned(panel * LANES + lane), unsigned(slot)] = (
                    lanes[lane]
                )
        else:
            floors = simd.load_lanes(arcs.floors, at, LANES)
            simd.store(arcs.floors, at, simd.minimum(floors, losses))
    if in_frontier:
        arcs.frontiers[cluster, slot], arcs.frontier_sizes[cluster] = piece, slot + 1


@kernel
def _survey(market: _Market, pieces: Pieces, arcs: _Arcs, cluster: int, in_full: bool) -> None:
    """Choose a cluster's frontier, and measure its arcs.

    Unless this is done `in_full`, the margins must be current. They then bound the other pieces'
    losses, which is enough for as long as the prices change little.
    """
    counts = simd.scratch(_EXPONENTS, np.int32)
    counts[:], members = 0, 0
    for first in range(0, len(pieces.rows), LANES):
        mask = _members(pieces, first, cluster)
        while mask:
            row, mask = pieces.rows[first + simd.lowest_bit(mask)], mask & (mask - 1)
            if in_full:
                _rank_clusters(market, row)
            counts[market.margins[row]] += 1
            members += 1
    room = arcs.frontiers.shape[1] // 2  # the other half is for pieces that arrive
    cut = 0 if members > room else _EXPONENTS
    while cut < _EXPONENTS and counts[cut] < room:
        room -= counts[cut]
        cut += 1
    arcs.lengths[cluster], arcs.floors[cluster], arcs.frontier_sizes[cluster] = np.inf, np.inf, 0
    for first in range(0, len(pieces.rows), LANES):
        mask = _members(pieces, first, cluster)
        while mask:
            piece, mask = first + simd.lowest_bit(mask), mask & (mask - 1)
            margin = market.margins[pieces.rows[piece]]
            room -= margin == cut
            in_frontier = (margin < cut) | ((margin == cut) & (room >= 0))
            if in_frontier | in_full:
                _offer(market, pieces, arcs, piece, cluster, in_frontier)
    if cut < _EXPONENTS and not in_full:
        least = (math.ldexp(1.0, cut - _BIAS) if cut else 0.0) + market.prices[cluster]
        for target in range(len(market.centers)):
            arcs.floors[cluster, target] = floor = least - market.prices[target]
            if floor < arcs.lengths[cluster, target]:
                arcs.lengths[cluster, target], arcs.heads[cluster, target] = floor, -1


@kernel
def _outline_clusters(market: _Market, pieces: Pieces, arcs: _Arcs, start: int, stop: int) -> None:
    for cluster in range(start, stop):
        _survey(market, pieces, arcs, cluster, _NO)


@inlined
def _renew_arc(market: _Market, pieces: Pieces, arcs: _Arcs, origin: int, target: int) -> None:
    """Find an arc's next head."""
    frontier, losses, head, length = arcs.frontiers[origin], arcs.losses[origin, target], -1, np.inf
    for slot in range(arcs.frontier_sizes[origin]):
        if losses[slot] < length:
            if pieces.clusters[frontier[slot]] == origin:
                head, length = frontier[slot], losses[slot]
            else:
                losses[slot] = np.inf
    arcs.heads[origin, target], arcs.lengths[origin, target] = head, length
    if length > arcs.floors[origin, target]:
        _survey(market, pieces, arcs, signed(origin), _YES)


@inlined
def _reach(
    market: _Market, arcs: _Arcs, flow: _Flow, search: _Search, origin: int, target: int
) -> float:
    """Return the distance of `target` by way of the settled node `origin`."""
    sink = len(flow.quotas)
    if target == sink:
        length = 0.0 if flow.quotas[origin] < flow.high else np.inf
    elif origin == sink:
        length = 0.0 if flow.quotas[target] > flow.low else np.inf
    else:
        length = arcs.lengths[origin, target]
    base = search.distances[origin] - market.prices[origin]
    return float(length + search.open_prices[target] + base)


@inlined
def _relax(market: _Market, arcs: _Arcs, flow: _Flow, search: _Search, origin: int) -> None:
    sink = len(flow.quotas)
    for target in range(0 if origin == sink else sink, sink + (origin != sink)):
        distance = _reach(market, arcs, flow, search, origin, target)
        if distance < search.tentative[target]:
            search.tentative[target], search.parents[target] = distance, origin
    base = search.distances[origin] - market.prices[origin]
    for first in range(0, 0 if origin == sink else sink, LANES):
        lengths = simd.load_lanes(arcs.lengths, (origin, first), LANES)
        distances = lengths + simd.load_lanes(search.open_prices, first, LANES) + base
        known = simd.load_lanes(search.tentative, first, LANES)
        parents = simd.load(search.parents, first)
        parents = simd.where(distances < known, simd.broadcast(np.int32(origin)), parents)
        simd.store(search.parents, first, parents)
        simd.store(search.tentative, first, simd.minimum(distances, known))


@inlined
def _nearest_open(market: _Market, search: _Search) -> int:
    """Return the node of least tentative distance, or -1 if none is in reach."""
    best, numbers = simd.repeat(np.inf, LANES), simd.repeat(-1.0, LANES)
    for first in range(0, len(search.tentative), LANES):
        distances = simd.load_lanes(search.tentative, first, LANES)
        own_numbers = simd.load_lanes(market.numbers, first, LANES)
        numbers = simd.where(distances < best, own_numbers, numbers)
        best = simd.minimum(best, distances)
    return simd.lane_argmin(best, numbers)[1]


@inlined
def _confirm(
    market: _Market,
    pieces: Pieces,
    arcs: _Arcs,
    flow: _Flow,
    search: _Search,
    node: int,
    count: int,
) -> bool:
    """Return whether a node's tentative distance is true, and otherwise correct it.

    An arc whose head has left is measured again only now, when the search is about to rely on it.
    """
    parent = search.parents[node]
    if max(parent, node) < len(flow.quotas) and arcs.lengths[parent, node] < np.inf:
        head = arcs.heads[parent, node]
        if head < 0 or pieces.clusters[head] != parent:
            _renew_arc(market, pieces, arcs, parent, node)
    if _reach(market, arcs, flow, search, parent, node) <= search.tentative[node]:
        return True
    search.tentative[node] = np.inf
    for origin in search.settled[:count]:
        reach = _reach(market, arcs, flow, search, origin, node)
        if reach < search.tentative[node]:
            search.tentative[node], search.parents[node] = reach, origin
    return False


@inlined
def _shortest_path(
    market: _Market, pieces: Pieces, arcs: _Arcs, flow: _Flow, search: _Search, source: int
) -> int:
    """Return the nearest node that lacks weight, or -1. Set the prices that make its path free."""
    count, node, distance = signed(0), source, 0.0
    for each in range(len(market.prices)):
        search.tentative[each], search.open_prices[each] = np.inf, market.prices[each]
    while flow.excess[node] >= 0:
        search.settled[count], search.distances[node] = node, distance
        search.tentative[node] = search.open_prices[node] = np.inf
        count += 1
        _relax(market, arcs, flow, search, node)
        node = _nearest_open(market, search)
        while node >= 0 and not _confirm(market, pieces, arcs, flow, search, node, count):
            node = _nearest_open(market, search)
        if node < 0:
            return -1
        distance = max(distance, search.tentative[node])
    for each in search.settled[:count]:
        market.prices[each] += distance - search.distances[each]
    return node


@inlined
def _move(
    market: _Market, pieces: Pieces, arcs: _Arcs, piece: int, target: int, amount: float, used: int
) -> int:
    """Move all or part of a piece, and return the new number of pieces."""
    row, size = pieces.rows[piece], arcs.frontier_sizes[target]
    pieces.amounts[piece] -= amount
    if pieces.amounts[piece] == 0:
        pieces.clusters[piece] = -1
    if amount < market.rows.weights[row]:  # another piece of the row may be there already
        for other in arcs.frontiers[target, :size]:
            if pieces.rows[other] == row and pieces.clusters[other] == target:
                pieces.amounts[other] += amount
                return used
    if pieces.amounts[piece] > 0:
        piece, used = used, used + 1
    pieces.rows[piece], pieces.clusters[piece], pieces.amounts[piece] = row, target, amount
    if size < arcs.frontiers.shape[1]:
        _offer(market, pieces, arcs, piece, target, _YES)
    else:
        _survey(market, pieces, arcs, signed(target), _YES)
    return used


@inlined
def _capacity(
    pieces: Pieces, arcs: _Arcs, flow: _Flow, search: _Search, source: int, end: int
) -> float:
    """Return the weight that the path can carry, once its needless stops are cut out.

    A row that would enter a cluster and leave it again goes directly. Otherwise its piece there,
    however small, would limit this path and be replaced to limit the next.
    """
    sink, amount, node = len(flow.quotas), min(flow.excess[source], -flow.excess[end]), end
    while node != source:
        parent = search.parents[node]
        if node == sink:
            amount = min(amount, flow.high - flow.quotas[parent])
        elif parent == sink:
            amount = min(amount, flow.quotas[node] - flow.low)
        else:
            head = arcs.heads[parent, node]
            if parent != source and search.parents[parent] != sink:
                earlier = search.parents[parent]
                if pieces.rows[arcs.heads[earlier, parent]] == pieces.rows[head]:
                    search.parents[node] = earlier
                    arcs.heads[earlier, node] = arcs.heads[earlier, parent]
                    continue
            amount = min(amount, pieces.amounts[head])
        node = parent
    return float(amount)


@kernel
def _balance(
    market: _Market,
    pieces: Pieces,
    arcs: _Arcs,
    flow: _Flow,
    search: _Search,
    used: int,
    paths: int,
) -> int:
    """Send weight along up to so many shortest paths. Return the new number of pieces."""
    sink = len(flow.quotas)
    for _ in range(paths):
        source = signed(0)
        for node in range(sink + 1):
            source = node if flow.excess[node] > flow.excess[source] else source
        if flow.excess[source] <= flow.negligible or used + sink > len(pieces.rows):
            break
        end = _shortest_path(market, pieces, arcs, flow, search, source)
        if end < 0:
            flow.excess[source] = 0  # the limits can be met, so this was a rounding error
            continue
        amount = _capacity(pieces, arcs, flow, search, source, end)
        flow.excess[source] -= amount
        flow.excess[end] += amount
        node = end
        while node != source:  # backwards, so that no arrival displaces a head that is yet to move
            parent = search.parents[node]
            if node == sink:
                flow.quotas[parent] += amount
            elif parent == sink:
                flow.quotas[node] -= amount
            else:
                head = arcs.heads[parent, node]
                # A crumb of rounding must not split a piece, or it would block later paths too.
                if amount > flow.negligible or amount == pieces.amounts[head]:
                    used = _move(market, pieces, arcs, head, node, amount, used)
            node = parent
    return used
