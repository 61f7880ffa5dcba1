"""The distance kernels on one core, as a share of its measured peak"""

from functools import partial

import numpy as np
from numba import types
from numba.core import cgutils

from benchmarks.harness import header, row
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.distances.tile import accumulate, dot_tile, has_avx512
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import Control, supervised
from kentron.algorithms.runtime.simd import VectorType, intrinsic

_CHAINS = 24 if has_avx512() else 6  # enough to hide the latency, and all in registers
_STEPS = 2_000_000
_TILES = 20_000


@intrinsic(returns=types.void)
def _multiply_add_chains(builder, cells):
    vector = cells.vector_of(VectorType(cells.type.dtype).lanes)
    first = builder.bitcast(cells.as_array().data, vector.as_pointer())
    places = [cgutils.gep(builder, first, at) for at in range(_CHAINS + 1)]
    factor, *starts = (builder.load(place) for place in places)
    totals = [cgutils.alloca_once_value(builder, start) for start in starts]
    with cgutils.for_range(builder, cgutils.intp_t(_STEPS)):
        for total in totals:
            value = builder.load(total)
            builder.store(accumulate(builder, value, value, factor), total)
    for place, total in zip(places, totals, strict=False):
        builder.store(builder.load(total), place)


@kernel
def _spin(cells):
    _multiply_add_chains(cells)


@kernel
def _tiles(rows, listed, panel, products):
    for _ in range(_TILES):
        dot_tile(rows, listed, len(listed), panel, products)


def _peak(bench, words, lanes):
    """Multiplications and additions a second. A word of int32 is a pair of int16."""
    seconds, _ = bench.time(
        partial(_spin, aligned_zeros((16 * (_CHAINS + 1),), words)), warm_up=True
    )
    return 2 * lanes * _CHAINS * _STEPS / seconds


def _cases(bench):
    """A name, the type that it computes in, its operations, and a call."""
    for kind, width in ((np.float32, 16), (np.int16, 128)):
        rows, listed = np.ones((16, width), kind), np.arange(16, dtype=np.uint32)
        panel = aligned_zeros((rows[0].nbytes // 4, 64), np.float32)
        call = partial(_tiles, rows, listed, panel, aligned_zeros((16 * 64,), np.float32))
        yield f"k-means tile, {width} columns", kind, 2 * _TILES * rows.size * 64, call
    for kind, width in ((np.float32, 16), (np.int16, 128), (np.int16, 768)):
        values = bench.overlapping(20_000, width, 256)
        call = partial(Nearest, Points(values), values[:256])
        yield f"Labelling 20,000 × {width}, k=256", kind, 2 * values.size * 256, call
    for width in (8, 64, 768):
        values, block = bench.overlapping(2048, width, 8), np.empty((64, 2048))
        fill = RowSpace(values, Metric()).between().fill

        def call(fill=fill, block=block):
            for top in range(0, 2048, 64):
                fill(top, 0, block)

        # A subtraction takes the place of a multiply-add, so it counts as two.
        yield f"Euclidean matrix, 2,048 × {width}", np.float64, 4 * values.size * 2048, call


def run(bench):
    peaks = {
        np.float64: _peak(bench, np.float64, 8),
        np.float32: _peak(bench, np.float32, 16),
        np.int16: _peak(bench, np.int32, 32),
    }
    header("Work", "Type", "Billion operations a second", "Peak", "Share")
    with supervised(Control(threads=1)):
        for name, kind, operations, call in _cases(bench):
            rate, peak = operations / bench.time(call, warm_up=True)[0], peaks[kind]
            row(name, kind.__name__, f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}", f"{rate / peak:.0%}")
