import numpy as np

from kentron.algorithms.choice.search import choose_among_cuts
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace, Space
from kentron.algorithms.hierarchy import chains
from kentron.algorithms.hierarchy.closest_pairs import centroid_linkage
from kentron.algorithms.hierarchy.genie import genie
from kentron.algorithms.hierarchy.spanning import spanning_tree
from kentron.algorithms.hierarchy.tree import Edges, cut, linkage_matrix
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import too_few_distinct
from kentron.methods import distance_input
from kentron.methods.choice_of_k import chooser_for_distances, report_choice
from kentron.preprocessing.preparation import Requirements
from kentron.results.output import Output
from kentron.results.summary import summarize
from kentron.schemas.hierarchical import FROM_CENTROIDS, HierarchicalOptions, HierarchicalResult
from kentron.tables.source import TableSource

_FROM_SPANNING_TREE = ("single", "genie")


def hierarchical(source: TableSource, options: HierarchicalOptions) -> Output[HierarchicalResult]:
    metric = "euclidean" if options.linkage in FROM_CENTROIDS else options.metric_name
    may_use_means = options.linkage in (None, *FROM_CENTROIDS) and options.missing != "skip"
    requirements = Requirements(
        metric, options.r, euclidean_missing="knn" if may_use_means else None
    )
    data = distance_input.prepare_distances(source, options, requirements)
    resolved = data.prepared.resolved
    default = "ward" if may_use_means and resolved.get("metric") == "euclidean" else "average"
    linkage = resolved["linkage"] = options.linkage or default

    with stage("merging", 0.1, 0.9):
        edges = _edges(data.space, linkage)
        shortest = edges.nearest_distances() if linkage in _FROM_SPANNING_TREE else None
        merges = linkage_matrix(genie(edges) if linkage == "genie" else edges)
    # Under centroid and median linkage a merge may be lower than one that it depends on.
    heights = np.maximum.accumulate(merges[:, 2])
    k, distinct = options.k, 1 + int((heights > 0).sum())
    if options.height is not None:
        k = 1 + int((heights > options.height).sum())
    fields = {}
    if k is None:
        with stage("choosing k", 0.9, 0.95):
            chooser, sample = chooser_for_distances(data)
            choice = choose_among_cuts(chooser, lambda k: cut(merges, k)[sample], distinct)
        k, fields = choice.k, report_choice(choice, data.prepared.notices)
    if k > distinct:
        raise too_few_distinct(k, distinct)
    clustering = distance_input.clustering_from_labels(data, cut(merges, k), shortest)
    return summarize(data.prepared, clustering, HierarchicalResult, merges=merges, **fields)


def _edges(space: Space, linkage: str) -> Edges:
    if linkage in FROM_CENTROIDS and isinstance(space, RowSpace):
        if linkage == "ward":
            return chains.ward(space.values)
        return centroid_linkage(space.values, median=linkage == "median")
    if linkage in _FROM_SPANNING_TREE:
        return spanning_tree(space)
    size = (16 if isinstance(space, MatrixSpace) else 8) * space.count**2  # a given one is copied
    advice = "Ward, centroid, median, single and genie linkage need no matrix."
    require_memory(size, f"{linkage.capitalize()} linkage of {space.count:,} rows", advice)
    return chains.matrix_linkage(
        space.between().matrix(), linkage == "complete", linkage == "weighted"
    )
