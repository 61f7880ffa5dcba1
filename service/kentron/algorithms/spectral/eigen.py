"""The lowest eigenpairs of a graph's normalised Laplacian, L = I - D^(-1/2) W D^(-1/2).

The method is subspace iteration, which unlike Lanczos reliably finds the repeated eigenvalues of a
disconnected graph. It filters with a Chebyshev polynomial (Zhou and Saad 2007). That converges
slowly on long, thin graphs, but those are cheap to factorise, so they use inverse iteration.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES
from kentron.algorithms.spectral.graph import Csr, Graph, csr_arrays

_DENSE_ROWS = 200  # up to here, a dense solver costs less than iterating
_SPARE_VECTORS = 4  # extra vectors put the cutoff above the wanted values, which speeds convergence
_MAX_GROWTH = 9  # a filter amplifies by at most cosh(9), about 4000, or low vectors swamp the rest
_MAX_DEGREE, _MAX_ROUNDS = 120, 60  # together they bound the work if convergence stalls
_FIRST_CUTOFF = 0.2  # a guess in the spectrum's range of 0 to 2; later rounds use Ritz values
_MAX_BANDWIDTH = 4000  # rows; bounds the memory of the LU factors
# The next three estimate work, in products with the graph, to choose between the two methods.
_CHEBYSHEV_STEPS = 25  # filtering takes this many, divided by the square root of the cutoff
_SOLVING_STEPS = 600  # inverse iteration takes about this many, after factoring
_FACTORING_RATE = 8  # operations of a factorisation in the time of one edge of a product
_SHIFT = 1e-10  # makes the singular Laplacian invertible; smaller eigenvalues count as 0
_MAX_CONDITION = 1e10  # a Gram matrix worse than this keeps under 6 digits, so QR is used instead
_TOLERANCE = 4e-6  # the relative error allowed in an eigenvalue


class Spectrum(NamedTuple):
    values: Floats  # (count,), ascending
    vectors: Floats  # (rows, count)
    converged: bool = True


def lowest_eigenpairs(graph: Graph, count: int, random: np.random.Generator) -> Spectrum:
    size, adjacency = graph.shape[0], _normalised(graph)
    width = _block_width(count, LANES)
    if size <= max(_DENSE_ROWS, 4 * width):
        dense = adjacency if isinstance(adjacency, np.ndarray) else adjacency.toarray()
        values, vectors = linalg.eigh(np.eye(size) - dense, subset_by_index=(0, count - 1))
        return Spectrum(np.maximum(values, 0), vectors)

    laplacian, values = _Laplacian(adjacency), np.full(width, _FIRST_CUTOFF)
    block = random.random((size, width)) - 0.5
    residuals, excess = laplacian.times(block) - block * values, np.full(count, np.inf)
    for round_ in range(_MAX_ROUNDS):
        if laplacian.prefers_solving(values[-1]):
            block = laplacian.solved(block[:, : _block_width(count, WIDE_LANES)])
        else:
            block = laplacian.filtered(block, values, residuals, _degree(values, excess))
        block, gram = _well_conditioned(block)
        image = laplacian.times(block)
        values, rotation = linalg.eigh(block.T @ image, gram, check_finite=False)
        block = block @ rotation
        residuals = image @ rotation - block * values
        # An eigenvalue's error is about its squared residual divided by the block's last value.
        allowed = np.abs((_TOLERANCE * values + _SHIFT) * values[-1]) ** 0.5 + 10 * _SHIFT
        excess = (np.einsum("ij,ij->j", residuals, residuals) ** 0.5 / allowed)[:count]
        if converged := bool(excess.max() < 1):
            break
        report(round_ / (round_ + 5))
    return Spectrum(np.maximum(values[:count], 0), block[:, :count], converged)


def _well_conditioned(block: Floats) -> tuple[Floats, Floats]:
    """Return a well-conditioned basis of the block's span, and its Gram matrix."""
    gram = block.T @ block
    eigenvalues = np.linalg.eigvalsh(gram)
    if eigenvalues[0] * _MAX_CONDITION > eigenvalues[-1]:
        return block, gram
    basis, _ = linalg.qr(block, mode="economic", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(basis), np.eye(len(gram))


def _block_width(count: int, lanes: int) -> int:
    return -(-(count + _SPARE_VECTORS) // lanes) * lanes


def _growth_rates(values: Floats, cutoff: float) -> Floats:
    """The Chebyshev polynomial that damps from `cutoff` to 2 is cosh(degree · rate) at a value."""
    return np.arccosh(np.maximum(1 + 2 * (cutoff - values) / (2 - cutoff), 1))


def _degree(values: Floats, excess: Floats) -> int:
    """Return the degree that shrinks the residuals by their `excess` over the tolerance."""
    rates = _growth_rates(np.append(0, values[: len(excess)]), values[-1]) + 1e-9
    needed = (np.log1p(4 * excess) / rates[1:]).max()
    return int(np.clip(min(needed, _MAX_GROWTH / rates[0]), 2, _MAX_DEGREE))


def _normalised(graph: Graph) -> Graph:
    """Return D^(-1/2) W D^(-1/2)."""
    factors = (graph @ np.ones(graph.shape[0])) ** -0.5
    if isinstance(graph, np.ndarray):
        return graph * factors[:, None] * factors
    weights = graph.data * factors.repeat(np.diff(graph.indptr)) * factors.take(graph.indices)
    return sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)


class _Laplacian:
    def __init__(self, adjacency: Graph) -> None:
        self._adjacency, self._last_cutoff, self._solves = adjacency, _FIRST_CUTOFF, False
        if not isinstance(adjacency, np.ndarray):
            self._starts, self._columns, weights = csr_arrays(adjacency)
            self._weights = {np.float64: weights, np.float32: weights.astype(np.float32)}

    def times(self, block: Floats) -> Floats:
        image = np.zeros_like(block)
        self._step(block, 1, 0, block, np.zeros(block.shape[1]), image)
        return image

    def filtered(self, block: Floats, values: Floats, residuals: Floats, degree: int) -> Floats:
        """Damp the spectrum above the last of `values`. `residuals` is L · block - block · values.

        Only the change to the block is computed. Its rounding error shrinks with the residuals, so
        float32 is enough (Kodali, Ramakrishnan and Motamarri 2025).
        """
        cutoff = values[-1]
        middle, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
        rates = _growth_rates(values, cutoff)
        gains = np.cosh(np.outer(np.arange(degree + 1), rates)).astype(np.float32)
        forcing, previous, change = aligned_zeros((3, *block.shape), np.float32)
        forcing[:] = change[:] = residuals / -radius
        for gain in 2 * gains[1:degree]:
            self._step(change, -2 / radius, middle, forcing, gain, previous)
            previous, change = change, previous
        return np.asarray(block + change / gains[degree])

    def _step(
        self, block: Matrix, scale: float, shift: float, forcing: Matrix, gains: Matrix, out: Matrix
    ) -> None:
        """Replace `out` by scale · (L - shift) · block + forcing · gains - out."""
        if isinstance(self._adjacency, np.ndarray):
            out[:] = scale * ((1 - shift) * block - self._adjacency @ block) + forcing * gains - out
            return
        entries = self._starts, self._columns, self._weights[block.dtype.type]
        terms, work = (float(scale), float(shift)), len(self._columns) * block[0].nbytes / 20
        parallel_for(_sparse_step, len(block), work, entries, block, terms, forcing, gains, out)

    def prefers_solving(self, cutoff: float) -> bool:
        """Whether to use inverse iteration from now on. Factoring is cubic in the bandwidth."""
        # The cutoff is an upper bound, so assume that it falls by the same factor again.
        steps = _CHEBYSHEV_STEPS / max(cutoff * cutoff / self._last_cutoff, _SHIFT) ** 0.5
        self._last_cutoff = max(cutoff, _SHIFT)
        if not (self._solves or isinstance(self._adjacency, np.ndarray) or steps < _SOLVING_STEPS):
            factoring = self._bandwidth**3 / self._adjacency.nnz / _FACTORING_RATE
            self._solves = self._bandwidth <= _MAX_BANDWIDTH and _SOLVING_STEPS + factoring < steps
        return self._solves

    def solved(self, block: Floats) -> Floats:
        return np.ascontiguousarray(self._lu.solve(block))

    @cached_property
    def _bandwidth(self) -> int:
        positions = np.argsort(reverse_cuthill_mckee(sparse.csr_array(self._adjacency), True))
        return int(np.abs(positions[self._columns] - positions.repeat(np.diff(self._starts))).max())

    @cached_property
    def _lu(self) -> Any:
        identity = sparse.eye_array(self._adjacency.shape[0])
        shifted = sparse.csc_array((1 + _SHIFT) * identity - self._adjacency)
        return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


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
    starts, columns, weights = graph
    scale, shift = terms
    for row in range(start, stop):
        for lane in range(0, block.shape[1], 64 // block.itemsize):
            product = simd.load(block, (row, lane)) * (shift - 1)
            for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                neighbor = simd.load(block, (columns[entry], lane))
                product = simd.multiply_add(neighbor, weights[entry], product)
            forced = simd.load(forcing, (row, lane)) * simd.load(gains, lane)
            rest = forced - simd.load(out, (row, lane))
            simd.store(out, (row, lane), simd.multiply_add(product, -scale, rest))
