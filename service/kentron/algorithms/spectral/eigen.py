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

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.compiler import kernel, unsigned
from kentron.algorithms.execution import report, spread
from kentron.algorithms.vectors import WIDE_LANES, broadcast, load, multiply_add, store

_DENSE_ROWS = 200
_SPARE_VECTORS = 4
_GROWTH, _HIGHEST_DEGREE = 9, 120
_WIDEST_FRONT = 4000
_MOST_ROUNDS = 60
_FIRST_CUTOFF = 0.2
# Work is counted in products with the graph.
_CHEBYSHEV_STEPS = 25  # over the root of the cutoff
_SOLVING_STEPS = 300
_FACTORING_RATE = 12
_SHIFT = 1e-10
_TOLERANCE = 1e-3


class Spectrum(NamedTuple):
    values: Floats
    vectors: Floats  # one to a column
    converged: bool = True


def lowest_eigenpairs(
    graph: sparse.csr_array | Floats, count: int, random: np.random.Generator
) -> Spectrum:
    size, roots = graph.shape[0], np.sqrt(graph.sum(axis=1))
    width = -(-(count + _SPARE_VECTORS) // WIDE_LANES) * WIDE_LANES
    walk = graph / roots[:, None] / roots
    if size <= max(_DENSE_ROWS, 4 * width):
        laplacian = np.eye(size) - (walk if isinstance(walk, np.ndarray) else walk.toarray())
        values, vectors = linalg.eigh(laplacian, subset_by_index=(0, count - 1))
        return Spectrum(np.maximum(values, 0), vectors)

    operator = _Laplacian(walk if isinstance(walk, np.ndarray) else sparse.csr_array(walk))
    block, cutoff, converged = random.normal(size=(size, width)), _FIRST_CUTOFF, False
    for round_ in range(_MOST_ROUNDS):
        block = _orthonormal(operator.filtered(block, cutoff))
        image = operator.step(block, block, 1.0, 0.0, 0.0)
        values, rotation = np.linalg.eigh(block.T @ image)
        block, cutoff = block @ rotation, values[-1]
        misfits = image @ rotation[:, :count] - block[:, :count] * values[:count]
        residuals = np.linalg.norm(misfits, axis=0)
        if residuals.max() < _TOLERANCE * values[count - 1] + 10 * _SHIFT:
            converged = True
            break
        report(round_ / (round_ + 5))
    return Spectrum(np.maximum(values[:count], 0), block[:, :count], converged)


def _orthonormal(block: Floats) -> Floats:
    basis, _ = linalg.qr(block, mode="economic", overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(basis)


class _Laplacian:
    def __init__(self, walk: sparse.csr_array | Floats) -> None:
        self._walk, self._last_cutoff, self._solves = walk, _FIRST_CUTOFF, False
        if not isinstance(walk, np.ndarray):
            self._arrays = walk.indptr.astype(np.int64), walk.indices.astype(np.int64), walk.data

    def step(
        self, block: Floats, earlier: Floats, factor: float, shift: float, memory: float
    ) -> Floats:
        """factor · (L - shift) · block - memory · earlier."""
        if isinstance(self._walk, np.ndarray):
            return factor * ((1 - shift) * block - self._walk @ block) - memory * earlier
        result, terms = np.empty_like(block), (factor, shift, memory)
        work = self._walk.nnz * block.shape[1]
        spread(_step, len(block), work, *self._arrays, block, earlier, terms, result)
        return result

    def _is_worth_factoring(self, steps: float) -> bool:
        """The work of that is cubic in the width of a front across the graph."""
        if isinstance(self._walk, np.ndarray) or steps < _SOLVING_STEPS:
            return False
        factoring = self._front**3 / self._walk.nnz / _FACTORING_RATE
        return self._front <= _WIDEST_FRONT and _SOLVING_STEPS + factoring < steps

    @cached_property
    def _front(self) -> int:
        starts, columns, _ = self._arrays
        places = np.argsort(reverse_cuthill_mckee(sparse.csr_array(self._walk), True))
        return int(np.abs(places[columns] - places.repeat(np.diff(starts))).max())

    @cached_property
    def _factors(self) -> Any:
        identity = sparse.eye_array(self._walk.shape[0])
        shifted = sparse.csc_array((1 + _SHIFT) * identity - self._walk)
        return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def filtered(self, block: Floats, cutoff: float) -> Floats:
        """Damp what lies above `cutoff`."""
        # The cutoff is an upper bound, which may fall as much again in the next round.
        expected = max(cutoff * cutoff / self._last_cutoff, _SHIFT)
        self._last_cutoff = max(cutoff, _SHIFT)
        self._solves = self._solves or self._is_worth_factoring(_CHEBYSHEV_STEPS / expected**0.5)
        if self._solves:
            return np.asarray(self._factors.solve(block))
        middle, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
        growth_per_degree = np.arccosh(max(middle / radius, 1.0001))
        degree = int(np.clip(_GROWTH / growth_per_degree, 2, _HIGHEST_DEGREE))
        earlier, block = block, self.step(block, block, 1 / radius, middle, 0.0)
        for _ in range(degree - 1):
            earlier, block = block, self.step(block, earlier, 2 / radius, middle, 1.0)
        return block


@kernel
def _step(
    starts: Indices,
    columns: Indices,
    ties: Floats,
    block: Floats,
    earlier: Floats,
    terms: tuple[float, float, float],
    result: Floats,
    start: int,
    stop: int,
) -> None:
    factor, shift, memory = terms
    for row in range(start, stop):
        for lane in range(0, block.shape[1], WIDE_LANES):
            pulled = broadcast(0.0)
            for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
                pulled = multiply_add(load(block, (columns[entry], lane)), ties[entry], pulled)
            image = (load(block, (row, lane)) * (1 - shift) - pulled) * factor
            store(result, (row, lane), image - load(earlier, (row, lane)) * memory)
