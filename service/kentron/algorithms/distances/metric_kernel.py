"""The one kernel behind every float64 distance between rows: a tile of 2 rows by 16 others.

Cells are subtracted directly, so near rows far from the origin keep their distance, d(x, y) is
exactly d(y, x), and d(x, x) is 0.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.elementary import power
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    Vector,
    absolute,
    broadcast,
    load,
    maximum,
    minimum,
    multiply_add,
    square_root,
    store_wide,
    where,
)

SQUARES, ABSOLUTES, LARGEST, POWERS, JACCARD, COSINE = map(whole, range(6))
_Sums = tuple[Vector, Vector, Vector]


class KernelParams(NamedTuple):
    """A column's difference is min(|x - y| · factor, cap), or its charge where either is a gap.

    A `plain` recipe has no gaps, factors of 1 and no caps, and skips all that.
    """

    kind: int
    plain: bool
    order: float  # of POWERS
    rooted: bool  # only SQUARES may end with a square root
    multiplier: float
    factors: Floats
    caps: Floats
    missing_costs: Floats
    shares: Floats  # what a column adds to the divisor
    gap_share: float  # 1 if a gap adds that too, otherwise 0
    total_share: float


@kernel
def measure(queries: Floats, panels: Floats, first: int, params: KernelParams, out: Floats) -> None:
    """Fill `out` with the distances from each query to the packed rows from `first` on."""
    kind = params.kind
    # Each call names constants, for which LLVM makes a copy of the loop without their branches.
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
    span = max(1, 2048 // (LANES * queries.shape[1])) * LANES  # others that stay in the L1 cache
    one = broadcast(1.0)
    for start in range(0, width, span):
        for top in range(0, height, 2):
            bottom = min(top + 1, height - 1)
            upper, lower = queries[top], queries[bottom]
            for at in range(start, min(start + span, width), LANES):
                panel = panels[unsigned((first + at) // LANES)]
                units = one, one, one, one
                if kind == POWERS:
                    # Dividing by a pair's largest difference keeps high powers in range.
                    a, b, c, d = _sweep(upper, lower, panel, params, LARGEST, plain, units)
                    units = _inverse(a[0]), _inverse(b[0]), _inverse(c[0]), _inverse(d[0])
                a, b, c, d = _sweep(upper, lower, panel, params, kind, plain, units)
                count, middle = min(width - at, LANES), at + WIDE_LANES
                rest = count - WIDE_LANES
                store_wide(out, (top, at), _finish(a, params, kind, plain, units[0]), count)
                store_wide(out, (top, middle), _finish(b, params, kind, plain, units[1]), rest)
                store_wide(out, (bottom, at), _finish(c, params, kind, plain, units[2]), count)
                store_wide(out, (bottom, middle), _finish(d, params, kind, plain, units[3]), rest)


@inlined
def _inverse(largest: Vector) -> Vector:
    return broadcast(1.0) / maximum(largest, 1e-300)


@inlined
def _sweep(
    upper: Floats,
    lower: Floats,
    panel: Floats,
    params: KernelParams,
    kind: int,
    plain: np.bool_,
    units: tuple[Vector, ...],
) -> tuple[_Sums, _Sums, _Sums, _Sums]:
    zero = broadcast(0.0)
    a = b = c = d = zero, zero, zero
    for column in range(len(upper)):
        left, right = load(panel, (column, 0)), load(panel, (column, WIDE_LANES))
        high, low = broadcast(upper[column]), broadcast(lower[column])
        a = _add(a, high, left, params, column, kind, plain, units[0])
        b = _add(b, high, right, params, column, kind, plain, units[1])
        c = _add(c, low, left, params, column, kind, plain, units[2])
        d = _add(d, low, right, params, column, kind, plain, units[3])
    return a, b, c, d


@inlined
def _add(
    sums: _Sums,
    x: Vector,
    y: Vector,
    params: KernelParams,
    column: int,
    kind: int,
    plain: np.bool_,
    unit: Vector,
) -> _Sums:
    total, shared, other = sums
    difference = x - y
    if not plain:
        seen, share = difference == difference, params.shares[column]  # noqa: PLR0124
        if kind == COSINE:
            x, y = where(seen, x, 0.0), where(seen, y, 0.0)
            return multiply_add(x, y, total), multiply_add(x, x, shared), multiply_add(y, y, other)
        if kind == JACCARD:  # as probabilities, so that a gap can be filled with its column's mean
            both, either = where(seen, x * y, 0.0), where(seen, x + y - x * y, 0.0)
            shared = where(seen, shared + share, shared)
            return multiply_add(both, share, total), shared, multiply_add(either, share, other)
        size = where(seen, absolute(difference), 0.0) * params.factors[column]
        size = minimum(size, params.caps[column])
        difference = where(seen, size, params.missing_costs[column])
        shared = shared + where(seen, broadcast(share), share * params.gap_share)
    if kind == POWERS:
        return total + power(minimum(absolute(difference) * unit, 1.0), params.order), shared, other
    return _with_term(total, difference, kind), shared, other


@inlined
def _with_term(total: Vector, difference: Vector, kind: int) -> Vector:
    if kind == SQUARES:
        return multiply_add(difference, difference, total)
    if kind == ABSOLUTES:
        return total + absolute(difference)
    return maximum(total, absolute(difference))


@inlined
def _finish(sums: _Sums, params: KernelParams, kind: int, plain: np.bool_, unit: Vector) -> Vector:
    total, shared, other = sums
    if kind == COSINE:
        total = broadcast(1.0) - total / square_root(shared * other)
        return where(total < 0.0, broadcast(0.0), total)
    if kind == JACCARD:
        total = where(other > 0.0, (other - total) / other, 0.0)
    elif not plain and kind != LARGEST:
        total = total * (broadcast(params.total_share) / maximum(shared, 1e-300))
    if kind == POWERS:
        total = power(total, 1 / params.order) / unit
    total = as_length(total, params)
    return total if plain else where(shared > 0.0, total, np.nan)


@inlined
def as_length(total: Vector, params: KernelParams) -> Vector:
    return (square_root(total) if params.rooted else total) * params.multiplier


@inlined
def total_beyond(length: float, params: KernelParams) -> float:
    """A total this large has a greater length, however that is rounded. Comparing totals with it
    spares their square roots.
    """
    unscaled = (length + 1e-300) * ((1 + 1e-15) / params.multiplier)
    # A square that underflows would be wrong, and slow.
    return max(unscaled, 1e-150) ** 2 if params.rooted else unscaled + 1e-300


@inlined
def panel_totals(query: Floats, panel: Floats, kind: int) -> tuple[Vector, Vector]:
    """One row against 16. Under a plain recipe, `as_length` makes them the bits of `measure`."""
    left = right = broadcast(0.0)
    for column in range(len(query)):
        cell = broadcast(query[column])
        left = _with_term(left, cell - load(panel, (column, 0)), kind)
        right = _with_term(right, cell - load(panel, (column, WIDE_LANES)), kind)
    return left, right


@inlined
def box_totals(
    low: Floats, high: Floats, lows: Floats, highs: Floats, kind: int
) -> tuple[Vector, Vector]:
    """As `panel_totals`, from one box to 16. Rounding is monotone, so no rows are nearer."""
    left = right = broadcast(0.0)
    for column in range(len(low)):
        left = _with_term(left, _gaps(low, high, lows, highs, column, whole(0)), kind)
        right = _with_term(right, _gaps(low, high, lows, highs, column, whole(WIDE_LANES)), kind)
    return left, right


@inlined
def _gaps(low: Floats, high: Floats, lows: Floats, highs: Floats, column: int, lane: int) -> Vector:
    above = load(lows, (column, lane)) - high[column]
    return maximum(maximum(above, broadcast(low[column]) - load(highs, (column, lane))), 0.0)
