"""Products of a graph's normalised Laplacian with blocks of vectors."""

import numpy as np
from scipy import sparse

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES
from kentron.algorithms.spectral.graph import Csr, Graph, csr_arrays

_Step = tuple[Csr, Matrix, tuple[float, float], Matrix, Matrix, Matrix]  # see `_sparse_step`


class Laplacian:
    """L = I - D^(-1/2) W D^(-1/2). A block has shape (rows, vectors), and 8 divides `vectors`."""

    def __init__(self, graph: Graph, degrees: Floats) -> None:
        factors = degrees**-0.5
        self._adjacency: Graph
        if isinstance(graph, np.ndarray):
            self._adjacency = graph * factors[:, None] * factors
            return
        weights = graph.data * factors.repeat(np.diff(graph.indptr)) * factors.take(graph.indices)
        self._adjacency = sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)
        self._starts, self._columns, data = csr_arrays(self._adjacency)
        self._weights = {np.float64: data, np.float32: data.astype(np.float32)}

    def dense(self) -> Floats:
        adjacency = self._adjacency
        matrix = adjacency if isinstance(adjacency, np.ndarray) else adjacency.toarray()
        return np.asarray(np.eye(len(matrix)) - matrix)

    def multiply(self, block: Floats, shift: float, out: Floats) -> Floats:
        """Replace `out` by (L - shift) · block. As its own forcing term, the old `out` cancels."""
        self.step(block, 1, shift, out, np.ones(block.shape[1]), out)
        return out

    def step(
        self, block: Matrix, scale: float, shift: float, forcing: Matrix, gains: Matrix, out: Matrix
    ) -> None:
        """Replace `out` by scale · (L - shift) · block + forcing · gains - out."""
        if isinstance(self._adjacency, np.ndarray):
            rest = forcing * gains - out
            out[:] = scale * ((1 - shift) * block - self._adjacency @ block) + rest
            return
        entries = self._starts, self._columns, self._weights[block.dtype.type]
        terms, work = (float(scale), float(shift)), len(self._columns) * block[0].nbytes / 20
        parallel_for(_sparse_step, len(block), work, entries, block, terms, forcing, gains, out)


@kernel
def _sparse_step(
    graph: Csr,
    block: Matrix,
    terms: tuple[float, float],
    forcing: Matrix,
    gains: Matrix,
    out: Matrix,
    start: int,
    stop: int,
) -> None:
    step = graph, block, terms, forcing, gains, out
    for row in range(start, stop):
        # Wide passes keep several sums in flight, and walk the row's edges fewer times.
        lane = _step_lanes(step, row, signed(0), 64)
        lane = _step_lanes(step, row, lane, 32)
        lane = _step_lanes(step, row, lane, LANES)
        _step_lanes(step, row, lane, WIDE_LANES)


@inlined
def _step_lanes(step: _Step, row: int, lane: int, lanes: int) -> int:
    """Compute a row from `lane` on, `lanes` at a time. Return where too few were left."""
    (starts, columns, weights), block, (scale, shift), forcing, gains, out = step
    while lane + lanes <= block.shape[1]:
        product = simd.load_lanes(block, (row, lane), lanes) * (shift - 1)
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            neighbor = simd.load_lanes(block, (columns[entry], lane), lanes)
            product = simd.multiply_add(neighbor, weights[entry], product)
        forced = simd.load_lanes(forcing, (row, lane), lanes) * simd.load_lanes(gains, lane, lanes)
        rest = forced - simd.load_lanes(out, (row, lane), lanes)
        simd.store(out, (row, lane), simd.multiply_add(product, -scale, rest))
        lane += lanes
    return lane
