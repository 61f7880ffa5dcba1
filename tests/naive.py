"""Slow, obvious reference implementations, which the tests compare the kernels with."""

from itertools import combinations, compress, pairwise

import numpy as np


def squared_distances(rows, centers):
    return np.nansum((rows.astype(float)[:, None] - centers[None]) ** 2, axis=2)


def nearest(rows, centers):
    """Ties go to the center whose coordinates sort first."""
    order = np.lexsort(centers.T[::-1])
    return order[squared_distances(rows, centers[order]).argmin(axis=1)]


def means(rows, weights, labels, centers):
    result = centers.copy()
    for cluster, column in np.ndindex(centers.shape):
        seen = (labels == cluster) & ~np.isnan(rows[:, column])
        if weights[seen].sum() > 0:
            result[cluster, column] = np.average(
                rows[seen, column].astype(float), weights=weights[seen]
            )
    return result


def lloyd(rows, weights, centers, iterations):
    """Return the centers and labels, or None if a cluster empties: implementations differ there."""
    labels = nearest(rows, centers)
    for _ in range(iterations + 1):
        if len(set(labels[weights > 0])) < len(centers):
            return None
        result = centers, labels
        centers = means(rows, weights, labels, centers)
        labels = nearest(rows, centers)
    return result


def run_cost(values, weights):
    offsets = values - values[0]
    return float(weights @ (offsets - np.average(offsets, weights=weights)) ** 2)


def best_cut_by_enumeration(values, weights, k):
    return min(
        sum(run_cost(values[a:b], weights[a:b]) for a, b in pairwise([0, *cuts, len(values)]))
        for cuts in combinations(range(1, len(values)), k - 1)
    )


def best_cuts_by_table(values, weights):
    """Return the optimal cost for each k from 1 on, by the textbook cubic recurrence."""
    count = len(values)
    runs = np.full((count + 1, count + 1), np.inf)
    for start, stop in combinations(range(count + 1), 2):
        runs[start, stop] = run_cost(values[start:stop], weights[start:stop])
    best, costs = runs[0], []
    for _ in range(count):
        costs.append(best[-1])
        best = (best[:, None] + runs).min(axis=0)
    return costs


def pair_cost(rows, labels):
    return squared_distances(rows, rows.astype(float))[labels[:, None] == labels].sum()


def distance(x, y, metric, r=None, ranges=None, weights=None):
    """Use the columns that both rows have. `ranges` are Gower's, with None for a nominal column."""
    weights = np.ones(len(x)) if weights is None else weights
    seen = ~np.isnan(x - y)
    if not seen.any():
        return np.nan
    upscale, x, y, weights = len(x) / seen.sum(), x[seen], y[seen], weights[seen]
    differences = np.abs(x - y)

    def power_sum(order):
        return upscale * weights @ differences**order

    def gower():
        pairs = zip(differences, compress(ranges, seen), strict=True)
        return np.average([d / span if span else d > 0 for d, span in pairs], weights=weights)

    formulas = {
        "euclidean": lambda: power_sum(2) ** 0.5,
        "sqeuclidean": lambda: power_sum(2),
        "manhattan": lambda: power_sum(1),
        "minkowski": lambda: power_sum(r) ** (1 / r),
        "chebyshev": lambda: np.max(weights * differences),
        "cosine": lambda: 1 - x @ y / np.sqrt((x @ x) * (y @ y)),
        "matching": lambda: np.average(differences > 0, weights=weights),
        "jaccard": lambda: weights @ differences / (weights @ np.maximum(x, y) or 1),
        "gower": gower,
    }
    return formulas[metric]()


def genie_labels(distances, k, threshold=0.3):
    labels = np.arange(len(distances))
    while len(sizes := np.unique(labels, return_counts=True)[1]) > k:
        allowed = labels[:, None] != labels
        if np.abs(sizes[:, None] - sizes).sum() / 2 > threshold * (len(sizes) - 1) * len(labels):
            allowed &= (np.bincount(labels)[labels] == sizes.min())[:, None]
        one, other = np.unravel_index(np.where(allowed, distances, np.inf).argmin(), allowed.shape)
        labels[labels == labels[other]] = labels[one]
    return labels


def similarity_graph(neighbors, dists, params):
    sparsity = dists.mean(axis=1)
    damping = np.clip(sparsity / np.median(sparsity), 0.1, 10) ** (-params.contrast / 2)
    scales, graph = dists[:, : params.scale_rank].mean(axis=1), np.zeros((len(dists),) * 2)
    for row, entry in np.ndindex(len(dists), params.neighbors):
        other = neighbors[row, entry]
        weight = max(np.exp(-(dists[row, entry] ** 2) / scales[row] / scales[other]), 1e-9)
        graph[row, other] = weight * damping[row] * damping[other]
    return graph + graph.T


def normalised_cut(graph, labels):
    return sum(
        graph[labels == c][:, labels != c].sum() / graph[labels == c].sum() for c in set(labels)
    )


def one_hot(codes, widths, hot_values):
    parts = [
        cells if np.isnan(hot) else np.where(np.isnan(cells), np.nan, hot * (cells == range(width)))
        for cells, width, hot in zip(codes.T[:, :, None], widths, hot_values, strict=True)
    ]
    return np.hstack(parts)
