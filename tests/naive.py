"""Slow, obvious twins of the fast code."""

from itertools import combinations, pairwise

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
    """None if a cluster empties, where implementations may differ."""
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
    """The optimal cost for each k from 1 on, by the textbook cubic recurrence."""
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
    """Over the columns that both rows have. `ranges` are Gower's, None for a nominal column."""
    weights = np.ones(len(x)) if weights is None else weights
    seen = ~np.isnan(x - y)
    if not seen.any():
        return np.nan
    stretch, x, y, shares = len(x) / seen.sum(), x[seen], y[seen], weights[seen]
    sizes = np.abs(x - y)
    if metric == "gower":
        spans = [span for span, kept in zip(ranges, seen, strict=True) if kept]
        return np.average(
            [
                size > 0 if not span else size / span
                for size, span in zip(sizes, spans, strict=True)
            ],
            weights=shares,
        )
    if metric == "matching":
        return np.average(sizes > 0, weights=shares)
    if metric == "jaccard":
        return shares @ sizes / (shares @ np.maximum(x, y) or 1)
    if metric == "cosine":
        return 1 - x @ y / np.sqrt((x @ x) * (y @ y))
    if metric == "chebyshev":
        return (shares * sizes).max()
    order = r or (1 if metric == "manhattan" else 2)
    return (stretch * shares @ sizes**order) ** (1 if metric == "sqeuclidean" else 1 / order)


def genie_labels(distances, k, threshold=0.3):
    labels = np.arange(len(distances))
    while len(sizes := np.unique(labels, return_counts=True)[1]) > k:
        allowed = labels[:, None] != labels
        if np.abs(sizes[:, None] - sizes).sum() / 2 > threshold * (len(sizes) - 1) * len(labels):
            allowed &= (np.bincount(labels)[labels] == sizes.min())[:, None]
        one, other = np.unravel_index(np.where(allowed, distances, np.inf).argmin(), allowed.shape)
        labels[labels == labels[other]] = labels[one]
    return labels


def similarity_graph(neighbors, lengths, lens):
    sparsity = lengths.mean(axis=1)
    faintness = np.clip(sparsity / np.median(sparsity), 0.1, 10) ** (-lens.contrast / 2)
    scales, graph = lengths[:, : lens.scale_rank].mean(axis=1), np.zeros((len(lengths),) * 2)
    for row, entry in np.ndindex(len(lengths), lens.neighbors):
        other = neighbors[row, entry]
        tie = max(np.exp(-(lengths[row, entry] ** 2) / scales[row] / scales[other]), 1e-9)
        graph[row, other] = tie * faintness[row] * faintness[other]
    return graph + graph.T


def normalised_cut(graph, labels):
    return sum(
        graph[labels == c][:, labels != c].sum() / graph[labels == c].sum() for c in set(labels)
    )
