"""The lowest eigenpairs of a graph's normalised Laplacian, I - D^(-1/2) W D^(-1/2).

Subspace iteration, which unlike Lanczos is sure to find repeated eigenvalues: a graph in several
pieces has them. Its filter is a Chebyshev polynomial while that makes headway (Zhou and Saad
2007). It does not on long thin graphs, and those are just the ones that are cheap to factorise.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from kentron.algorithms.arrays import Floats, Indices, Listed, Matrix
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.vectors import LANES, WIDE_LANES, load, multiply_add, store
from kentron.algorithms.spectral.graph import Graph, entries_of

_DENSE_ROWS = 200
_SPARE_VECTORS = 4
_GROWTH, _HIGHEST_DEGREE = 9, 120
_WIDEST_FRONT = 4000
_MOST_ROUNDS = 60
_FIRST_CUTOFF = 0.2
# Work is counted in products with the graph.
_CHEBYSHEV_STEPS = 25  # over the root of the cutoff
_SOLVING_STEPS = 600
_FACTORING_RATE = 8
_SHIFT = 1e-10
_WORST_CONDITION = 1e10
_TOLERANCE = 4e-6  # of an eigenvalue


class Spectrum(NamedTuple):
    values: Floats
    vectors: Floats  # one to a column
    converged: bool = True


def lowest_eigenpairs(graph: Graph, count: int, random: np.random.Generator) -> Spectrum:
    size, walk = graph.shape[0], _normalised(graph)
    width = _block_width(count, LANES)
    if size <= max(_DENSE_ROWS, 4 * width):
        whole = np.eye(size) - (walk if isinstance(walk, np.ndarray) else walk.toarray())
        values, vectors = linalg.eigh(whole, subset_by_index=(0, count - 1))
        return Spectrum(np.maximum(values, 0), vectors)

    laplacian, values = _Laplacian(walk), np.full(width, _FIRST_CUTOFF)
    block = random.random((size, width)) - 0.5
    misfits, excess = laplacian.times(block) - block * values, np.full(count, np.inf)
    for round_ in range(_MOST_ROUNDS):
        if laplacian.prefers_solving(values[-1]):
            block = laplacian.solved(block[:, : _block_width(count, WIDE_LANES)])
        else:
            block = laplacian.filtered(block, values, misfits, _degree(values, excess))
        block, overlaps = _independent(block)
        image = laplacian.times(block)
        values, rotation = linalg.eigh(block.T @ image, overlaps, check_finite=False)
        block = block @ rotation
        misfits = image @ rotation - block * values
        # A value's error is about the square of its misfit over the last value.
        allowed = np.abs((_TOLERANCE * values + _SHIFT) * values[-1]) ** 0.5 + 10 * _SHIFT
        excess = (np.einsum("ij,ij->j", misfits, misfits) ** 0.5 / allowed)[:count]
        if converged := bool(excess.max() < 1):
            break
        report(round_ / (round_ + 5))
    return Spectrum(np.maximum(values[:count], 0), block[:, :count], converged)


def _independent(block: Floats) -> tuple[Floats, Floats]:
    """A basis of the block's span that is far from singular, and its Gram matrix."""
    overlaps = block.T @ block
    sizes = np.linalg.eigvalsh(overlaps)
    if sizes[0] * _WORST_CONDITION > sizes[-1]:
        return block, overlaps
    basis, _ = linalg.qr(block, mode="economic", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(basis), np.eye(len(overlaps))


def _block_width(count: int, lanes: int) -> int:
    return -(-(count + _SPARE_VECTORS) // lanes) * lanes


def _growth_rates(values: Floats, cutoff: float) -> Floats:
    """The Chebyshev polynomial that damps from `cutoff` to 2 is cosh(degree · rate) at a value."""
    return np.arccosh(np.maximum(1 + 2 * (cutoff - values) / (2 - cutoff), 1))


def _degree(values: Floats, excess: Floats) -> int:
    """Enough to take the `excess` from the first values' misfits, unless the lowest vectors would
    swamp the rest.
    """
    rates = _growth_rates(np.append(0, values[: len(excess)]), values[-1]) + 1e-9
    needed = (np.log1p(4 * excess) / rates[1:]).max()
    return int(np.clip(min(needed, _GROWTH / rates[0]), 2, _HIGHEST_DEGREE))


def _normalised(graph: Graph) -> Graph:
    """D^(-1/2) W D^(-1/2)."""
    factors = (graph @ np.ones(graph.shape[0])) ** -0.5
    if isinstance(graph, np.ndarray):
        return graph * factors[:, None] * factors
    ties = graph.data * factors.repeat(np.diff(graph.indptr)) * factors.take(graph.indices)
    return sparse.csr_array((ties, graph.indices, graph.indptr), graph.shape)


class _Laplacian:
    def __init__(self, walk: Graph) -> None:
        self._walk, self._last_cutoff, self._solves = walk, _FIRST_CUTOFF, False
        if not isinstance(walk, np.ndarray):
            self._starts, self._columns, ties = entries_of(walk)
            self._ties = {np.float64: ties, np.float32: ties.astype(np.float32)}

    def times(self, block: Floats) -> Floats:
        image = np.zeros_like(block)
        self._step(block, 1, 0, block, np.zeros(block.shape[1]), image)
        return image

    def filtered(self, block: Floats, values: Floats, misfits: Floats, degree: int) -> Floats:
        """Damp what lies above the last of `values`. `misfits` are L · block - block · values.

        Only the change to the block is computed. The misfits drive it, so its rounding shrinks
        with them and float32 is enough (Kodali, Ramakrishnan and Motamarri 2025).
        """
        cutoff = values[-1]
        middle, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
        rates = _growth_rates(values, cutoff)
        gains = np.cosh(np.outer(np.arange(degree + 1), rates)).astype(np.float32)
        pushes, earlier, change = aligned((3, *block.shape), np.float32)
        pushes[:] = change[:] = misfits / -radius
        for gain in 2 * gains[1:degree]:
            self._step(change, -2 / radius, middle, pushes, gain, earlier)
            earlier, change = change, earlier
        return np.asarray(block + change / gains[degree])

    def _step(
        self, block: Matrix, factor: float, shift: float, pushes: Matrix, gains: Matrix, out: Matrix
    ) -> None:
        """Replace `out` by factor · (L - shift) · block + pushes · gains - out."""
        if isinstance(self._walk, np.ndarray):
            out[:] = factor * ((1 - shift) * block - self._walk @ block) + pushes * gains - out
            return
        entries = self._starts, self._columns, self._ties[block.dtype.type]
        terms, work = (float(factor), float(shift)), len(self._columns) * block[0].nbytes / 20
        parallel_for(_sparse_step, len(block), work, *entries, block, terms, pushes, gains, out)

    def prefers_solving(self, cutoff: float) -> bool:
        """From now on. The work of factoring is cubic in the width of a front across the graph."""
        # The cutoff is an upper bound, which may fall as much again in the next round.
        steps = _CHEBYSHEV_STEPS / max(cutoff * cutoff / self._last_cutoff, _SHIFT) ** 0.5
        self._last_cutoff = max(cutoff, _SHIFT)
        if not (self._solves or isinstance(self._walk, np.ndarray) or steps < _SOLVING_STEPS):
            factoring = self._front**3 / self._walk.nnz / _FACTORING_RATE
            self._solves = self._front <= _WIDEST_FRONT and _SOLVING_STEPS + factoring < steps
        return self._solves

    def solved(self, block: Floats) -> Floats:
        return np.ascontiguousarray(self._factors.solve(block))

    @cached_property
    def _front(self) -> int:
        places = np.argsort(reverse_cuthill_mckee(sparse.csr_array(self._walk), True))
        return int(np.abs(places[self._columns] - places.repeat(np.diff(self._starts))).max())

    @cached_property
    def _factors(self) -> Any:
        identity = sparse.eye_array(self._walk.shape[0])
        shifted = sparse.csc_array((1 + _SHIFT) * identity - self._walk)
        return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})


@kernel
def _sparse_step(
    starts: Indices,
    columns: Listed,
    ties: Matrix,
    block: Matrix,
    terms: tuple[float, float],
    pushes: Matrix,
    gains: Matrix,
    out: Matrix,
    start: int,
    stop: int,
) -> None:
    factor, shift = terms
    for row in range(start, stop):
        for lane in range(0, block.shape[1], 64 // block.itemsize):
            pulled = load(block, (row, lane)) * (shift - 1)
            for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                pulled = multiply_add(load(block, (columns[entry], lane)), ties[entry], pulled)
            rest = load(pushes, (row, lane)) * load(gains, lane) - load(out, (row, lane))
            store(out, (row, lane), multiply_add(pulled, -factor, rest))
