"""What `kmeans` and `elbow` share."""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.fit import Fit, KMeans
from kentron.algorithms.labels import least_in_each, renumbered
from kentron.algorithms.memory import require_memory
from kentron.schemas.kmeans import CentroidOptions
from kentron.tables.preparation import Fitted, Purpose, prepare
from kentron.tasks.clustering import center_codes, describe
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
        reshaped = bool(
            mapping.components or any(feature.is_category for feature in mapping.features)
        )
        if options.metric == "cosine" and (
            mapping.log1p or mapping.shifts.any() or mapping.components
        ):
            codes, reshaped = (
                center_codes(fitted, labels, fit.k),
                True,
            )  # a direction has no units to restore
        if renumber and reshaped:
            labels, order = renumbered(labels, mapping.as_shown(codes))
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
        "breaks": _breaks(fitted, fit, labels),
    }


def _breaks(fitted: Fitted, fit: Fit, labels: Labels) -> Floats | None:
    """The user's own values: undoing a scale would round them, and so move rows across a break."""
    feature, *others = fitted.mapping.features
    if fit.breaks is None or others or feature.is_category:
        return None
    if fitted.values is fitted.codes and fitted.weights is None and not fitted.mapping.log1p:
        return fit.breaks
    given = feature.encode(fitted.table.find(feature.name, "columns"))[0].astype(np.float64)
    given = given if fitted.rows is None else given[fitted.rows]
    return given[np.r_[given.argmin(), least_in_each(-given, labels, fit.k)]]
