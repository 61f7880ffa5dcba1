from functools import partial

from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace, Space
from kentron.algorithms.hierarchy import chains
from kentron.algorithms.hierarchy.genie import genie
from kentron.algorithms.hierarchy.spanning import spanning_tree
from kentron.algorithms.hierarchy.tree import Edges, cut, linkage_matrix
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import too_few_distinct
from kentron.preprocessing.preparation import Requirements
from kentron.schemas.hierarchical import HierarchicalOptions, HierarchicalResult
from kentron.tasks.measured import measure
from kentron.tasks.work import Work

_SPANNING = ("single", "genie")


def run(work: Work) -> HierarchicalResult:
    options = work.options(HierarchicalOptions)
    metric = "minkowski" if options.r else options.metric
    if options.linkage == "ward" and not options.r:
        metric = "euclidean"
    may_be_ward = options.linkage in (None, "ward") and options.missing != "skip"
    requirements = Requirements(metric, options.r, euclidean_missing="knn" if may_be_ward else None)
    measured = measure(work, options, requirements)
    euclidean = (
        measured.fitted is not None and measured.fitted.preprocessor.metric_name == "euclidean"
    )
    usual_linkage = "ward" if euclidean and may_be_ward else "average"
    linkage = work.resolved["linkage"] = options.linkage or usual_linkage

    with stage("merging", 0.1, 0.9):
        edges, spacings = _edges(measured.space, linkage), None
        if linkage in _SPANNING:
            spacings = edges.shortest_at_each_row()
        merges = linkage_matrix(genie(edges) if linkage == "genie" else edges)
    distinct = 1 + int((merges[:, 2] > 0).sum())
    if options.height is not None:
        k = 1 + int((merges[:, 2] > options.height).sum())
    else:
        k = options.k or measured.best_by_silhouette(partial(cut, merges), distinct, at_once=20)
    if k > distinct:
        raise too_few_distinct(k, distinct)
    return HierarchicalResult(**measured.describe_groups(cut(merges, k), spacings), merges=merges)


def _edges(space: Space, linkage: str) -> Edges:
    if linkage == "ward" and isinstance(space, RowSpace):
        return chains.ward(space.values)
    if linkage in _SPANNING:
        return spanning_tree(space)
    size = (16 if isinstance(space, MatrixSpace) else 8) * space.count**2
    advice = "Ward, single and genie linkage need no matrix."
    require_memory(size, f"{linkage.capitalize()} linkage of {space.count:,} rows", advice)
    return chains.from_matrix(space.between().matrix(), complete=linkage == "complete")
