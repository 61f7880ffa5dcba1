"""The clusters of Ward's linkage, and the one that another would cost least to merge with.

That cost is the squared distance over the sum of the two lightnesses, 1 / size. Near centroids
share a panel, which is passed over if the nearest and lightest point of its box costs too much.
Among wide rows it seldom would, so their boxes have no sides and their panels are kept full.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.metric_kernel import SQUARES, box_totals, panel_totals
from kentron.algorithms.distances.spaces import packed
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.neighbors.cells import cell_order, enclose
from kentron.algorithms.neighbors.heap import NOBODY
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    lane_numbers,
    least_lane,
    load,
    lowest_bit,
    where,
)

_WIDEST_BOX = 16


class Centroids(NamedTuple):
    """A cluster is known by one of its rows. Seat s is lane s % 16 of panel s // 16."""

    panels: Floats  # panel, column, lane; column 0 is the lightness. Vacant seats are at infinity
    lows: Floats  # of the panels' boxes, in panels likewise
    highs: Floats
    seat_of: Indices
    seated: Indices
    query: Floats


def seat_rows(values: Floats) -> Centroids:
    count = len(values)
    return _seated(np.c_[np.ones(count), values], np.arange(count), np.empty(count, np.int64))


def reseated(centroids: Centroids) -> Centroids:
    """Without the seats that merges have vacated."""
    panel, lane = np.nonzero(centroids.panels[:, 0] < np.inf)
    clusters = centroids.seated[panel * LANES + lane]
    return _seated(centroids.panels[panel, :, lane], clusters, centroids.seat_of)


def _seated(cells: Floats, clusters: Indices, seat_of: Indices) -> Centroids:
    sides = cells.shape[1] - 1 if cells.shape[1] - 1 <= _WIDEST_BOX else 0
    order = cell_order(cells[:, 1:].copy()) if sides else np.arange(len(cells))
    panels, seated = packed(cells.take(order, axis=0)), clusters[order]
    seat_of[seated] = np.arange(len(seated))
    lows, highs = aligned((2, -(-len(panels) // LANES), 1 + sides, LANES), np.float64)
    lows[:], highs[:] = np.inf, -np.inf
    centroids = Centroids(panels, lows, highs, seat_of, seated, np.empty(cells.shape[1]))
    _draw_boxes(centroids)
    return centroids


@kernel
def _draw_boxes(centroids: Centroids) -> None:
    for panel in range(len(centroids.panels)):
        _draw_box(centroids, panel)


@inlined
def _draw_box(centroids: Centroids, panel: int) -> None:
    cells, (node, lane) = centroids.panels[panel], divmod(panel, LANES)
    enclose(cells, cells, centroids.lows[node, :, lane], centroids.highs[node, :, lane])


@inlined
def cheapest_partner(centroids: Centroids, cluster: int, limit: float) -> tuple[float, int]:
    """The rise in the sum of squares, and the partner; NOBODY unless it is below `limit`."""
    seat, query = centroids.seat_of[cluster], centroids.query
    home, place = seat // LANES, query[1 : centroids.lows.shape[1]]
    for column in range(len(query)):
        query[column] = centroids.panels[home, column, seat % LANES]
    least, chosen = _cheapest_in(centroids, home, seat, limit, whole(NOBODY))
    for step in range(len(centroids.lows)):
        node = _outward(home // LANES, step, len(centroids.lows))
        lows, highs = centroids.lows[node], centroids.highs[node]
        left, right = box_totals(place, place, lows[1:], highs[1:], SQUARES)
        lanes = bits(left < (load(highs, (0, 0)) + query[0]) * least)
        lanes |= bits(right < (load(highs, (0, WIDE_LANES)) + query[0]) * least) << WIDE_LANES
        while lanes:
            least, chosen = _cheapest_in(
                centroids, node * LANES + lowest_bit(lanes), seat, least, chosen
            )
            lanes &= lanes - 1
    return least, NOBODY if chosen == NOBODY else centroids.seated[chosen]


@inlined
def _outward(start: int, step: int, count: int) -> int:
    """Visits all of `range(count)` by turns on either side of `start`, where near seats are."""
    return (start + (-(step + 1) // 2 if step & 1 else step // 2)) % count


@inlined
def _cheapest_in(
    centroids: Centroids, panel: int, own_seat: int, least: float, chosen: int
) -> tuple[float, int]:
    cells, query = centroids.panels[unsigned(panel)], centroids.query
    left, right = panel_totals(query[1:], cells[1:], SQUARES)
    for lane, squares in ((0, left), (WIDE_LANES, right)):
        lightness, seats = (
            load(cells, (0, lane)) + query[0],
            lane_numbers() + (panel * LANES + lane),
        )
        better = (squares < lightness * least) & (seats != own_seat)
        if bits(better):
            least, chosen = least_lane(where(better, squares / lightness, np.inf), seats)
    return least, chosen


@inlined
def merge_centroids(
    centroids: Centroids, kept: int, gone: int, share: float, size: float, live: int
) -> None:
    """`share` of the new `size` comes from the `spillable_copy` cluster. `live` clusters remain."""
    seat, freed = centroids.seat_of[kept], centroids.seat_of[gone]
    if share < 0.5:  # the heavier one's seat is nearer to where they meet
        seat, freed, share = freed, seat, 1 - share
    panels = centroids.panels
    own, other = panels[seat // LANES, :, seat % LANES], panels[freed // LANES, :, freed % LANES]
    for column in range(1, len(own)):
        own[column] += (other[column] - own[column]) * (1 - share)
    own[0], centroids.seat_of[kept], centroids.seated[seat] = 1 / size, seat, kept
    vacated = freed if centroids.lows.shape[1] > 1 else live
    last = panels[vacated // LANES, :, vacated % LANES]
    for column in range(len(own)):
        other[column], last[column] = last[column], np.inf
    if vacated != freed:
        centroids.seated[freed] = centroids.seated[vacated]
        centroids.seat_of[centroids.seated[freed]] = freed
    for changed in (seat, freed, vacated):
        _draw_box(centroids, changed // LANES)
