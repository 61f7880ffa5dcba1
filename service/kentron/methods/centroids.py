"""What `kmeans` and `elbow` share: preparing rows, choosing k, and summarizing a fit."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.choice.policy import Choice, Chooser
from kentron.algorithms.choice.search import choose_by_kmeans, settle
from kentron.algorithms.distances.metrics import METRICS
from kentron.algorithms.kmeans.fit import Fit, Fitter, KMeans, nearest_centers
from kentron.algorithms.kmeans.partitioned import PartitionData, PartitionedKMeans
from kentron.algorithms.matrix.labels import (
    Means,
    argmin_per_cluster,
    first_rows,
    merged_means,
    relabel,
)
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.rows import PreparedRows
from kentron.preprocessing.sampling import screened_sample
from kentron.results.cluster_stats import center_codes, mean_codes
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.kmeans import CentroidOptions, KMeansResult
from kentron.schemas.options import Missing
from kentron.tables.source import Partition, TableSource

_ROW_BYTES = 80  # a row's labels, bounds and distances
_CENTER_CELL_BYTES = 150  # the search holds several solutions, each with its sums
_CORESET_CELL_BYTES = 1000  # a coreset has 40 rows for each center, and is copied


def prepare_kmeans(
    source: TableSource,
    options: CentroidOptions,
    max_k: int,
    auto_scale: bool = True,
    earlier: Preprocessor | None = None,
) -> tuple[Prepared, Fitter]:
    metric = options.metric or "euclidean"
    is_cosine = METRICS[metric].unit_rows
    missing: Missing = "knn" if is_cosine else "skip"
    needs = Requirements(metric, missing=missing, auto_scale=auto_scale, accepts_inverse_norms=True)
    prepared = prepare(source, options, needs, earlier=earlier)
    if source.is_partitioned:
        cells = min(max_k, source.height) * sum(prepared.preprocessor.widths())
        advice = "Ask for fewer, or use fewer columns."
        require_memory(_CORESET_CELL_BYTES * cells, f"The sample for {max_k:,} centers", advice)
        return prepared, PartitionedKMeans(partial(source.map, _kmeans_step, is_cosine), is_cosine)
    rows = prepared.rows
    height, width = rows.values.shape
    size = 1.5 * rows.values.nbytes + _ROW_BYTES * height  # with a sketch of half the rows' size
    size += _CENTER_CELL_BYTES * min(max_k, height) * width
    advice = "Send float32, fewer rows, or fewer columns."
    require_memory(size, f"k-means on {height:,} rows", advice)
    return prepared, KMeans(rows.values, rows.weights, is_cosine, rows.inverse_norms)


def _kmeans_step(partition: Partition, cosine: bool, step: Callable[..., Any], *args: Any) -> Any:
    """Run a step of the k-means loop on the rows that `prepare` left in a partition, if any."""
    state = partition.state
    if "rows" in state:
        values, weights = state.pop("rows")
        state["kmeans"] = PartitionData(partition.number, values, weights, cosine)
    return step(state["kmeans"], *args) if "kmeans" in state else None


def choose_k(
    prepared: Prepared, fit_for: Callable[[int], Fit], k_min: int = 1, k_max: int | None = None
) -> tuple[Choice, int]:
    """Return the choice, and the highest k that was worth trying. `fit_for` should be cached."""
    screened, _ = screened_sample(prepared)
    with stage("choosing k", 0, 0.7):
        choice = choose_by_kmeans(chooser := Chooser(screened), k_min, k_max)

    def labels_for(k: int) -> Labels:
        return screened.labels_for(fit_for(k).centers)

    with stage("clustering", 0.7, 1):
        groups = max(choice.chosen.groups, k_min)
        return settle(chooser, choice, labels_for, groups, k_max), chooser.reach()


def summarize_fit[Result: KMeansResult](
    prepared: Prepared, fit: Fit, schema: type[Result], renumber: bool = True, **extra: Any
) -> Output[Result]:
    """With `renumber`, clusters ascend by the centers that the user sees."""
    preprocessor = prepared.preprocessor
    is_cosine = preprocessor.metric_type.unit_rows
    with stage("describing", 0.95, 1):
        codes, order = preprocessor.to_codes(fit.centers)[0], np.arange(fit.k)
        # The fit is sorted by its coordinates, whose order only these can change.
        may_reorder = bool(
            preprocessor.components or preprocessor.places or preprocessor.categorical_columns()
        )
        is_moved = preprocessor.log1p or preprocessor.shifts.any() or preprocessor.components
        if is_cosine and is_moved:
            codes, may_reorder = _mean_centers(prepared, fit), True  # a direction has no units
        if renumber and may_reorder:
            order = np.lexsort(preprocessor.sort_keys(codes).T[::-1])
        assigner = NearestCenter(fit.centers[order], is_cosine)

        labels = distances = breaks = means = None
        if not prepared.source.is_partitioned:
            rows, labels = prepared.rows, fit.label_rows()
            if order.tolist() != list(range(fit.k)):
                labels = relabel(labels, order)
            distances = assigner.distances(rows.values, labels, rows.inverse_norms)
            breaks = _breaks(rows, fit, labels)
            means = _mean_codes(rows, fit, order)
        return summarize(
            prepared,
            Clustering(labels, distances, codes[order], assigner, means=means),
            schema,
            cost=fit.cost,
            cluster_costs=fit.costs[order],
            explained=fit.explained,
            iterations=fit.iterations,
            converged=fit.converged,
            exact=fit.breaks is not None or (fit.k == 1 and fit.converged),
            breaks=breaks,
            **extra,
        )


def _mean_codes(rows: PreparedRows, fit: Fit, order: Indices) -> Means | None:
    """Where the values are linear in the codes, the fit's own sums spare a pass over the rows."""
    steps = rows.args.preprocessor
    if steps.metric_type.unit_rows or steps.components or steps.places or rows.has_missing:
        return None
    means = fit.centers + fit.residuals / fit.weights[:, None]
    return Means(steps.to_codes(means)[0][order], fit.weights[order, None])


def _mean_centers(prepared: Prepared, fit: Fit) -> Floats:
    if not prepared.source.is_partitioned:
        return center_codes(prepared.rows, fit.label_rows(), fit.k)
    return np.asarray(reduce(merged_means, prepared.map(_partition_means, fit.centers)).values)


def _partition_means(_: Partition, rows: PreparedRows, centers: Floats) -> Any:
    if not len(rows.values):
        return None
    labels = nearest_centers(rows.values, centers)
    return mean_codes(rows, labels, first_rows(labels, len(centers)))


def _breaks(rows: PreparedRows, fit: Fit, labels: Labels) -> Floats | None:
    """Breaks are read from the input: undoing a scale would round them, and so misplace rows."""
    feature, *others = rows.args.preprocessor.features
    if fit.breaks is None or others or feature.is_category:
        return None
    if rows.values is rows.codes and rows.weights is None and not rows.args.preprocessor.log1p:
        return fit.breaks
    given = feature.encode(rows.table.columns[rows.args.columns[0]])[0].astype(np.float64)
    given = given if rows.kept is None else given[rows.kept]
    return given[np.r_[given.argmin(), argmin_per_cluster(-given, labels, fit.k)]]
