"""The kernel behind every float64 distance between rows. It works on tiles of 2 by 16 pairs.

Cells are subtracted directly, so close rows far from the origin keep their distance, d(x, y) is
exactly d(y, x), and d(x, x) is 0. A pair's "total" is its sum over the columns, before any root.
Targets come in panels of shape (columns, 16), one row to a lane: see `pack_panels`.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.elementary import power
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector

SQUARES, ABSOLUTES, LARGEST, POWERS, JACCARD, COSINE = map(signed, range(6))
_Sums = tuple[Vector, Vector, Vector]  # see `_add_column`


class KernelParams(NamedTuple):
    """A metric in the kernel's terms. The arrays have shape (columns,).

    A column's difference is min(|x - y| · factor, cap), or its missing cost if x or y is missing.
    """

    kind: int  # how differences are combined: SQUARES, ABSOLUTES and so on
    plain: bool  # no missing values, factors or caps, so the difference is just x - y
    order: float  # the exponent of POWERS
    takes_root: bool  # whether a square root follows; only for SQUARES
    multiplier: float  # applied last
    factors: Floats
    caps: Floats
    missing_costs: Floats
    shares: Floats  # the total is divided by the sum of the observed columns' shares
    missing_share: float  # 1 if missing columns count in that sum too, otherwise 0
    total_share: float  # multiplies the total, after that division


@kernel
def fill_distances(
    queries: Floats, panels: Floats, first: int, params: KernelParams, out: Floats
) -> None:
    """Fill `out`, (queries, targets), with the distances to the packed rows from `first` on."""
    kind = params.kind
    # Each call passes constants, so LLVM compiles a copy of the loop without their branches.
    if params.plain and kind == SQUARES:
        _tiles(queries, panels, first, params, out, SQUARES, np.True_)
    elif params.plain and kind == ABSOLUTES:
        _tiles(queries, panels, first, params, out, ABSOLUTES, np.True_)
    elif params.plain and kind == LARGEST:
        _tiles(queries, panels, first, params, out, LARGEST, np.True_)
    elif params.plain and kind == POWERS:
        _tiles(queries, panels, first, params, out, POWERS, np.True_)
    elif kind == SQUARES:
        _tiles(queries, panels, first, params, out, SQUARES, np.False_)
    elif kind == ABSOLUTES:
        _tiles(queries, panels, first, params, out, ABSOLUTES, np.False_)
    else:
        _tiles(queries, panels, first, params, out, kind, np.False_)


@inlined
def _tiles(
    queries: Floats,
    panels: Floats,
    first: int,
    params: KernelParams,
    out: Floats,
    kind: int,
    plain: np.bool_,
) -> None:
    height, width = out.shape
    block_width = max(1, 2048 // (LANES * queries.shape[1])) * LANES  # targets filling 16 KiB of L1
    ones = simd.broadcast(1.0)
    for start in range(0, width, block_width):
        for top in range(0, height, 2):
            bottom = min(top + 1, height - 1)
            upper, lower = queries[top], queries[bottom]
            for left in range(start, min(start + block_width, width), LANES):
                panel = panels[unsigned((first + left) // LANES)]
                scales = ones, ones, ones, ones
                if kind == POWERS:
                    # Dividing by a pair's largest difference keeps high powers in range.
                    a, b, c, d = _tile_sums(upper, lower, panel, params, LARGEST, plain, scales)
                    scales = _inverse(a[0]), _inverse(b[0]), _inverse(c[0]), _inverse(d[0])
                a, b, c, d = _tile_sums(upper, lower, panel, params, kind, plain, scales)
                count, right = min(width - left, LANES), left + WIDE_LANES
                rest = count - WIDE_LANES
                simd.store_wide(out, (top, left), _finish(a, params, kind, plain, scales[0]), count)
                simd.store_wide(out, (top, right), _finish(b, params, kind, plain, scales[1]), rest)
                finished = _finish(c, params, kind, plain, scales[2])
                simd.store_wide(out, (bottom, left), finished, count)
                finished = _finish(d, params, kind, plain, scales[3])
                simd.store_wide(out, (bottom, right), finished, rest)


@inlined
def _inverse(largest: Vector) -> Vector:
    return simd.broadcast(1.0) / simd.maximum(largest, 1e-300)


@inlined
def _tile_sums(
    upper: Floats,
    lower: Floats,
    panel: Floats,
    params: KernelParams,
    kind: int,
    plain: np.bool_,
    scales: tuple[Vector, ...],
) -> tuple[_Sums, _Sums, _Sums, _Sums]:
    zero = simd.broadcast(0.0)
    a = b = c = d = zero, zero, zero
    for column in range(len(upper)):
        left, right = simd.load(panel, (column, 0)), simd.load(panel, (column, WIDE_LANES))
        upper_cell, lower_cell = simd.broadcast(upper[column]), simd.broadcast(lower[column])
        a = _add_column(a, upper_cell, left, params, column, kind, plain, scales[0])
        b = _add_column(b, upper_cell, right, params, column, kind, plain, scales[1])
        c = _add_column(c, lower_cell, left, params, column, kind, plain, scales[2])
        d = _add_column(d, lower_cell, right, params, column, kind, plain, scales[3])
    return a, b, c, d


@inlined
def _add_column(
    sums: _Sums,
    x: Vector,
    y: Vector,
    params: KernelParams,
    column: int,
    kind: int,
    plain: np.bool_,
    scale: Vector,
) -> _Sums:
    """Add one column to the total and to the sum of the observed shares. Cosine keeps x·y, x·x and
    y·y instead. Jaccard keeps the intersection, the observed shares and the union.
    """
    total, shared, other = sums
    difference = x - y
    if not plain:
        seen, share = difference == difference, params.shares[column]  # noqa: PLR0124
        if kind == COSINE:
            x, y = simd.where(seen, x, 0.0), simd.where(seen, y, 0.0)
            total = simd.multiply_add(x, y, total)
            return total, simd.multiply_add(x, x, shared), simd.multiply_add(y, y, other)
        if kind == JACCARD:  # values act as probabilities, so a column's mean can fill one in
            both, either = simd.where(seen, x * y, 0.0), simd.where(seen, x + y - x * y, 0.0)
            shared = simd.where(seen, shared + share, shared)
            total = simd.multiply_add(both, share, total)
            return total, shared, simd.multiply_add(either, share, other)
        difference, counted = weighed(difference, params, column)
        shared = shared + counted
    if kind == POWERS:
        ratio = simd.minimum(simd.absolute(difference) * scale, 1.0)
        return total + power(ratio, params.order), shared, other
    return add_term(total, difference, kind), shared, other


@inlined
def weighed(difference: Vector, params: KernelParams, column: int) -> tuple[Vector, Vector]:
    """Return a column's difference as `KernelParams` defines it, and the share that it counts."""
    seen, share = difference == difference, params.shares[column]  # noqa: PLR0124
    term = simd.where(seen, simd.absolute(difference), 0.0) * params.factors[column]
    term = simd.where(seen, simd.minimum(term, params.caps[column]), params.missing_costs[column])
    return term, simd.where(seen, simd.broadcast(share), share * params.missing_share)


@inlined
def averaged(total: Vector, shared: Vector, params: KernelParams, kind: int) -> Vector:
    if kind == LARGEST:
        return total
    return total * (simd.broadcast(params.total_share) / simd.maximum(shared, 1e-300))


@inlined
def add_term(total: Vector, difference: Vector, kind: int) -> Vector:
    if kind == SQUARES:
        return simd.multiply_add(difference, difference, total)
    if kind == ABSOLUTES:
        return total + simd.absolute(difference)
    return simd.maximum(total, simd.absolute(difference))


@inlined
def _finish(sums: _Sums, params: KernelParams, kind: int, plain: np.bool_, scale: Vector) -> Vector:
    total, shared, other = sums
    if kind == COSINE:
        total = simd.broadcast(1.0) - total / simd.square_root(shared * other)
        return simd.where(total < 0.0, simd.broadcast(0.0), total)
    if kind == JACCARD:
        total = simd.where(other > 0.0, (other - total) / other, 0.0)
    elif not plain:
        total = averaged(total, shared, params, kind)
    if kind == POWERS:
        total = power(total, 1 / params.order) / scale
    total = as_distance(total, params)
    return total if plain else simd.where(shared > 0.0, total, np.nan)


@inlined
def as_distance(total: Vector, params: KernelParams) -> Vector:
    return (simd.square_root(total) if params.takes_root else total) * params.multiplier
