"""What `kmeans` and `elbow` share."""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.fit import Fit, KMeans
from kentron.algorithms.labels import renumbered
from kentron.algorithms.memory import require_memory
from kentron.schemas.kmeans import CentroidOptions
from kentron.tables.preparation import Fitted, Purpose, prepare
from kentron.tasks.clustering import describe
from kentron.tasks.rules import NearestCenter
from kentron.tasks.work import Work

_BYTES_A_ROW = 80
_BYTES_A_CENTER_CELL = 150


def prepare_rows(
    work: Work, options: CentroidOptions, k: int, scales_unasked: bool = True
) -> tuple[Fitted, KMeans]:
    table = work.table()
    metric = options.metric or "euclidean"
    with stage("preparing", 0.05, 0.1):
        fitted = prepare(
            table,
            options,
            Purpose(
                metric,
                missing="knn" if metric == "cosine" else "skip",
                scales_unasked=scales_unasked,
            ),
        )
    values = fitted.values
    size = (
        1.5 * values.nbytes
        + _BYTES_A_ROW * len(values)
        + _BYTES_A_CENTER_CELL * min(k, len(values)) * values.shape[1]
    )
    require_memory(
        size, f"k-means on {len(values):,} rows", "Send float32, fewer rows, or fewer columns."
    )
    work.resolved["metric"] = metric
    return fitted, KMeans(values, fitted.weights, spherical=metric == "cosine")


def count_steps(fitted: Fitted) -> Floats | None:
    """How far apart one whole number and the next lie in each coordinate of counts or ratings."""
    mapping, stats = fitted.mapping, fitted.stats
    if mapping.components or mapping.metric_name == "cosine":
        return None
    counts = (
        stats.whole
        & (stats.high - stats.low > 1)
        & [feature.is_scaled for feature in mapping.features]
    )
    return np.repeat(counts * np.sqrt(mapping.weights) / mapping.divisors, mapping.widths())


def kmeans_fields(
    work: Work, options: CentroidOptions, fitted: Fitted, fit: Fit, renumber: bool = True
) -> dict[str, Any]:
    mapping = fitted.mapping
    with stage("describing", 0.95, 1):
        labels, codes, order = fit.label_rows(), mapping.to_codes(fit.centers)[0], np.arange(fit.k)
        if renumber and (mapping.components or mapping.widths() != [1] * len(mapping.features)):
            labels, order = renumbered(labels, codes)  # ascending in the user's terms
        rule = NearestCenter(fit.centers[order], cosine=options.metric == "cosine")
        fields = describe(
            work, options, fitted, labels, rule.distances(fitted.values, labels), codes[order], rule
        )
    return fields | {
        "cost": fit.cost,
        "cluster_costs": fit.costs[order],
        "explained": fit.explained,
        "iterations": fit.iterations,
        "converged": fit.converged,
        "exact": fit.breaks is not None or (fit.k == 1 and fit.converged),
        "breaks": _breaks(fitted, fit),
    }


def _breaks(fitted: Fitted, fit: Fit) -> Floats | None:
    """The user's own values: undoing a scale would round them, and so move rows across a break."""
    feature, *others = fitted.mapping.features
    if fit.breaks is None or others or feature.is_category:
        return None
    if fitted.values is fitted.codes and not fitted.mapping.log1p:
        return fit.breaks
    given = feature.encode(fitted.table.find(feature.name, "columns"))[0]
    given = given if fitted.rows is None else given[fitted.rows]
    return np.sort(given)[np.sort(fitted.values[:, 0]).searchsorted(fit.breaks)].astype(np.float64)
