"""An approximate inverse of a graph's normalised Laplacian, by aggregation multigrid.

Jacobi steps remove the part of the error that varies between neighbours. The rest is nearly
constant along heavy edges, so it is solved on a smaller graph, in which each row has merged with
its heaviest neighbour (after Koutis, Miller and Tolliver 2011).
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.spectral.graph import Csr, csr_arrays
from kentron.algorithms.spectral.laplacian import Laplacian

_DIRECT_ROWS = 300  # a graph this small is inverted, which costs less than another level
_DAMPING = 0.9  # of a Jacobi step; eigenvalues reach 2, so it must stay below 1


class Multigrid:
    def __init__(self, graph: sparse.csr_array, shifts: Floats) -> None:
        """`shifts` are added to the rows' degrees, which makes the Laplacian invertible."""
        degrees = graph @ np.ones(len(shifts)) + shifts
        self.degrees, self._laplacian = degrees, Laplacian(graph, degrees)
        self._coarser: Multigrid | None = None
        if len(degrees) <= _DIRECT_ROWS or not graph.nnz:
            self._inverse = np.linalg.inv(self._laplacian.dense())
            return
        count, groups = _aggregates(graph)
        self._coarser = Multigrid(_contracted(graph, groups, count), np.bincount(groups, shifts))
        factors = np.sqrt(degrees / self._coarser.degrees[groups])
        starts = np.arange(len(groups) + 1)
        self._to_fine = sparse.csr_array((factors, groups, starts), (len(groups), count))

    def solve(self, block: Floats, out: Floats) -> Floats:
        """Run one V-cycle from 0, which is a symmetric and positive definite map of the block."""
        if self._coarser is None:
            return np.matmul(self._inverse, block, out=out)
        # A Jacobi step from 0 is damping · block, and leaves this residual.
        ones, out[:] = np.ones(block.shape[1]), 0
        self._laplacian.step(block, -_DAMPING, 0, block, ones, out)
        coarse = self._to_fine.T @ out
        solution = self._to_fine @ self._coarser.solve(coarse, np.empty_like(coarse))
        solution += np.multiply(block, _DAMPING, out=out)
        # The second Jacobi step is solution + damping · (block - L · solution).
        out[:] = 0
        self._laplacian.step(solution, -_DAMPING, 1 / _DAMPING, block, _DAMPING * ones, out)
        return out


def _aggregates(graph: sparse.csr_array) -> tuple[int, Labels]:
    """Join each row to its heaviest neighbour. Return the number of groups, and each row's."""
    size = graph.shape[0]
    heaviest = np.arange(size)
    _find_heaviest(csr_arrays(graph), heaviest)
    links = sparse.coo_array((np.ones(size), (np.arange(size), heaviest)), shape=(size, size))
    return connected_components(links, directed=False)


def _contracted(graph: sparse.csr_array, groups: Labels, count: int) -> sparse.csr_array:
    """Return the graph of the groups, with the total weight between each two."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    weights = np.where(groups.repeat(np.diff(graph.indptr)) == groups[graph.indices], 0, graph.data)
    to_groups = sparse.csr_array(
        (weights, groups[graph.indices], graph.indptr), (len(groups), count)
    )
    return sparse.csr_array(members @ to_groups)


@kernel
def _find_heaviest(graph: Csr, heaviest: Indices) -> None:
    starts, columns, weights = graph
    for row in range(len(heaviest)):
        most = 0.0
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            if weights[entry] > most:
                most, heaviest[row] = weights[entry], columns[entry]
