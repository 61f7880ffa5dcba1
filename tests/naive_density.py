"""DBSCAN and HDBSCAN straight from their definitions, on a matrix of distances."""

import numpy as np
from scipy.sparse.csgraph import connected_components


def core_distances(matrix, min_samples):
    return np.sort(matrix)[:, min_samples - 1]


def reachability(matrix, min_samples):
    cores = core_distances(matrix, min_samples)
    return np.maximum(matrix, np.maximum.outer(cores, cores))


def dbscan(matrix, eps, min_samples):
    """Return which rows are core, and the labels that each row may have: ties allow several."""
    is_core = (matrix <= eps).sum(axis=1) >= min_samples
    components = connected_components((matrix <= eps) & is_core & is_core[:, None])[1]
    to_core = np.where(is_core & (matrix <= eps), matrix, np.inf)
    nearest = (to_core == to_core.min(axis=1, keepdims=True)) & (to_core < np.inf)
    return is_core, [set(components[row]) or {-1} for row in nearest]


def hdbscan(matrix, min_size, min_samples, leaf=False):
    """Shrink the radius, and remove all the edges of each length at once."""
    lengths = reachability(matrix, min_samples)

    def chosen_under(rows, birth, is_root=False):
        """Return the best clusters among `rows`, and their total stability."""
        alive, stability, parts = rows, 0.0, []
        for radius in np.unique(lengths[np.ix_(rows, rows)])[::-1]:
            pieces = connected_components(lengths[np.ix_(alive, alive)] < radius)[1]
            parts = [alive[pieces == at] for at in np.flatnonzero(np.bincount(pieces) >= min_size)]
            density = 1 / radius if radius else np.inf
            if leaving := len(alive) - (len(parts[0]) if len(parts) == 1 else 0):
                stability += leaving * (density - birth)
            if len(parts) != 1:
                break
            alive = parts[0]
        below = [chosen_under(part, density) for part in parts]
        total = sum(own for _, own in below)
        if is_root or (below and (leaf or total > stability)):
            return [cluster for clusters, _ in below for cluster in clusters], total
        return [rows], stability

    labels = np.full(len(matrix), -1)
    for number, rows in enumerate(chosen_under(np.arange(len(matrix)), 0, is_root=True)[0]):
        labels[rows] = number
    return labels
