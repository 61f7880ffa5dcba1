"""The lowest eigenpairs of a graph's normalised Laplacian, L = I - D^(-1/2) W D^(-1/2).

The method is subspace iteration, which unlike Lanczos reliably finds the repeated eigenvalues of a
disconnected graph. It filters with a Chebyshev polynomial (Zhou and Saad 2007). That converges
slowly where eigenvalues are tiny, as on a long, thin graph or one that is nearly in pieces, so
there LOBPCG (Knyazev 2001) takes over, with a multigrid preconditioner.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from kentron.algorithms.arrays import Floats, Singles
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES
from kentron.algorithms.spectral.blocks import each_slice, inner_products
from kentron.algorithms.spectral.graph import Graph
from kentron.algorithms.spectral.laplacian import Laplacian
from kentron.algorithms.spectral.multigrid import Multigrid

_DENSE_ROWS = 200  # up to here, a dense solver costs less than iterating
_SPARE_VECTORS = 4  # extra vectors put the cutoff above the wanted values, which speeds convergence
_MAX_GROWTH = 9  # a filter amplifies by at most cosh(9), about 4000, or low vectors swamp the rest
_MAX_DEGREE, _MAX_ROUNDS = 120, 60  # together they bound the work if convergence stalls
_FIRST_CUTOFF = 0.2  # a guess in the spectrum's range of 0 to 2; later rounds use Ritz values
# Filtering takes about 25 products with the graph, divided by the square root of the cutoff. Below
# this cutoff that is over 600, which is about what LOBPCG costs.
_MIN_CUTOFF = (25 / 600) ** 2
_MAX_ITERATIONS = 200  # of LOBPCG, which usually takes 5 to 30
_UNDERESTIMATE = 10  # about how far a multigrid cycle can fall short of the true inverse
_NEGLIGIBLE = 1e-10  # smaller eigenvalues count as 0; adding this makes the Laplacian invertible
_MAX_CONDITION = 1e10  # a Gram matrix worse than this keeps under 6 digits
_TOLERANCE = 4e-6  # the relative error allowed in an eigenvalue


class Spectrum(NamedTuple):
    values: Floats  # (count,), ascending
    vectors: Floats  # (rows, count)
    converged: bool = True


def lowest_eigenpairs(graph: Graph, count: int, random: np.random.Generator) -> Spectrum:
    laplacian = Laplacian(graph, degrees := graph @ np.ones(size := graph.shape[0]))
    if size <= max(_DENSE_ROWS, 4 * _block_width(count, LANES)):
        values, vectors = linalg.eigh(laplacian.dense(), subset_by_index=(0, count - 1))
        return Spectrum(np.maximum(values, 0), vectors)
    known = _null_vectors(graph, degrees)
    wanted = max(count - known.shape[1], 1)
    min_cutoff = 0 if isinstance(graph, np.ndarray) else _MIN_CUTOFF
    values, vectors, converged = _subspace_iteration(laplacian, known, wanted, min_cutoff, random)
    if not (converged or isinstance(graph, np.ndarray)):
        vectors = np.ascontiguousarray(vectors[:, : _block_width(wanted, WIDE_LANES)])
        multigrid = Multigrid(graph, _NEGLIGIBLE * degrees)
        values, vectors, converged = _lobpcg(laplacian, known, wanted, multigrid, vectors)
    values = np.r_[np.zeros(known.shape[1]), np.maximum(values, 0)]
    vectors = np.hstack([known[:, :count].toarray(), vectors[:, :wanted]])
    return Spectrum(values[:count], vectors[:, :count], converged)


def _null_vectors(graph: Graph, degrees: Floats) -> sparse.csr_array:
    """Return a unit eigenvector of eigenvalue 0 for each component of a sparse graph."""
    if isinstance(graph, np.ndarray):
        return sparse.csr_array((len(graph), 0))
    _, labels = connected_components(graph, connection="strong")
    cells = np.sqrt(degrees / np.bincount(labels, degrees)[labels])
    return sparse.csr_array((cells, labels, np.arange(len(labels) + 1)))


def _deflate(block: Floats, known: sparse.csr_array) -> None:
    """Make the block orthogonal to the `known` vectors, so that it converges to the next ones.

    A row is in one component, so `known` has one entry in each row.
    """
    if known.nnz:
        overlaps = known.T @ block

        def subtract(rows: slice) -> None:
            block[rows] -= known.data[rows, None] * overlaps[known.indices[rows]]

        each_slice(block, subtract)


def _subspace_iteration(
    laplacian: Laplacian,
    known: sparse.csr_array,
    count: int,
    min_cutoff: float,
    random: np.random.Generator,
) -> Spectrum:
    """Return the spare vectors too. Give up once the cutoff is heading below `min_cutoff`."""
    shape = known.shape[0], _block_width(count, LANES)
    block, residuals = aligned_zeros(shape, np.float64), aligned_zeros(shape, np.float64)
    workspace = aligned_zeros((3, *shape), np.float32)
    random.random(out=block)
    block -= 0.5
    _deflate(block, known)
    laplacian.multiply(block, _FIRST_CUTOFF, residuals)
    values, excess = np.full(shape[1], _FIRST_CUTOFF), np.full(count, np.inf)
    for round_ in range(_MAX_ROUNDS):
        last_cutoff = values[-1]
        _filter(laplacian, block, values, residuals, _degree(values, excess), workspace)
        _deflate(block, known)
        block, gram = _well_conditioned(block)
        laplacian.multiply(block, 0, residuals)
        values, lengths = _rayleigh_ritz(block, residuals, gram)
        # An eigenvalue's error is about its squared residual divided by the block's last value.
        allowed = np.abs(_allowed_errors(values) * values[-1]) ** 0.5 + 10 * _NEGLIGIBLE
        excess = (lengths / allowed)[:count]
        # The cutoff is an upper bound, so assume that it falls by the same factor again.
        if excess.max() < 1 or values[-1] ** 2 < min_cutoff * last_cutoff:
            break
        report(round_ / (round_ + 5))
    return Spectrum(values, block, bool(excess.max() < 1))


def _filter(
    laplacian: Laplacian,
    block: Floats,
    values: Floats,
    residuals: Floats,
    degree: int,
    workspace: Singles,
) -> None:
    """Damp the spectrum above the last of `values`. `residuals` is L · block - block · values.

    Only the change to the block is computed. Its rounding error shrinks with the residuals, so
    float32 is enough (Kodali, Ramakrishnan and Motamarri 2025).
    """
    cutoff = values[-1]
    middle, radius = (2 + cutoff) / 2, (2 - cutoff) / 2
    rates = _growth_rates(values, cutoff)
    gains = np.cosh(np.outer(np.arange(degree + 1), rates)).astype(np.float32)
    forcing, previous, change = workspace

    def begin(rows: slice) -> None:
        forcing[rows] = change[rows] = residuals[rows] / -radius
        previous[rows] = 0

    each_slice(block, begin)
    for gain in 2 * gains[1:degree]:
        laplacian.step(change, -2 / radius, middle, forcing, gain, previous)
        previous, change = change, previous

    def end(rows: slice) -> None:
        block[rows] += change[rows] / gains[degree]

    each_slice(block, end)


def _lobpcg(
    laplacian: Laplacian, known: sparse.csr_array, count: int, multigrid: Multigrid, start: Floats
) -> Spectrum:
    """Each iteration takes the best vectors in the span of three blocks: the current vectors,
    their preconditioned residuals, and the step before.
    """
    vectors, width = start, start.shape[1]
    corrections, steps, image = aligned_zeros((3, *start.shape), np.float64)
    blocks = vectors, corrections, steps

    def products_with(right: Floats) -> Floats:
        return np.vstack([inner_products(block, right) for block in blocks])

    def advance(rows: slice) -> None:
        own, corrected, repeated = np.split(rotation, 3)
        steps[rows] = corrections[rows] @ corrected + steps[rows] @ repeated
        vectors[rows] = vectors[rows] @ own + steps[rows]

    def to_residuals(rows: slice) -> None:
        image[rows] -= vectors[rows] * values

    for iteration in range(_MAX_ITERATIONS):
        axes = _orthonormalising(np.hstack([products_with(block) for block in blocks]))
        projected = np.hstack(
            [products_with(laplacian.multiply(each, 0, image)) for each in blocks]
        )
        values, rotation = np.linalg.eigh(axes.T @ projected @ axes)
        values, rotation = values[:width], axes @ rotation[:, :width]
        each_slice(vectors, advance)
        each_slice(laplacian.multiply(vectors, 0, image), to_residuals)
        _deflate(multigrid.solve(image, corrections), known)
        # An eigenvalue's error is about rᵀ L⁻¹ r, where r is its residual.
        errors = _UNDERESTIMATE * np.einsum("ij,ij->j", image, corrections)
        if converged := bool((errors < _allowed_errors(values))[:count].all()):
            break
        report(iteration / (iteration + 10))
    return Spectrum(values, vectors, converged)


def _orthonormalising(gram: Floats) -> Floats:
    """Return the map from a block to an orthonormal basis, less the directions lost to rounding."""
    lengths = np.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** 0.5
    squares, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
    kept = squares * _MAX_CONDITION > squares[-1]
    return np.asarray(axes[:, kept] / np.sqrt(squares[kept]) / lengths[:, None])


def _allowed_errors(values: Floats) -> Floats:
    return _TOLERANCE * values + _NEGLIGIBLE


def _rayleigh_ritz(block: Floats, image: Floats, gram: Floats) -> tuple[Floats, Floats]:
    """Turn the block into Ritz vectors, and its `image` under L into their residuals.

    Return the Ritz values and the lengths of the residuals.
    """
    values, rotation = linalg.eigh(inner_products(block, image), gram, check_finite=False)

    def rotate(rows: slice) -> Floats:
        block[rows] = vectors = block[rows] @ rotation
        residuals = np.subtract(image[rows] @ rotation, vectors * values, out=image[rows])
        return np.asarray(np.einsum("ij,ij->j", residuals, residuals))

    return values, each_slice(block, rotate) ** 0.5


def _well_conditioned(block: Floats) -> tuple[Floats, Floats]:
    """Return a well-conditioned basis of the block's span, and its Gram matrix."""
    gram = inner_products(block, block)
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
