"""What `kmeans` and `elbow` share."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.kmeans.fit import Fit, Fitter, KMeans
from kentron.algorithms.matrix.labels import in_order, least_in_each
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.preparation import Fitted, Requirements, prepare
from kentron.schemas.kmeans import CentroidOptions
from kentron.schemas.options import Missing
from kentron.tasks.clustering import center_codes, describe
from kentron.tasks.partitioned import in_partitions
from kentron.tasks.work import Work

if TYPE_CHECKING:
    from kentron.tasks.partitioned.table import PartitionedTable

_BYTES_A_ROW = 80
_BYTES_A_CENTER_CELL = 150


class Rows(Protocol):
    """Prepared for k-means, in this process or in partitions."""

    @property
    def fitted(self) -> Fitted: ...

    @property
    def kmeans(self) -> Fitter: ...

    def center_codes(self, fit: Fit) -> Floats: ...

    def describe(
        self, fit: Fit, order: Indices, centers: Floats, rule: NearestCenter
    ) -> dict[str, Any]:
        """`centers` and `rule` have the fit's clusters in the given order."""


def prepare_rows(work: Work, options: CentroidOptions, k: int, scales_unasked: bool = True) -> Rows:
    metric = work.resolved["metric"] = options.metric or "euclidean"
    missing: Missing = "knn" if metric == "cosine" else "skip"
    requirements = Requirements(
        metric, missing=missing, scales_unasked=scales_unasked, takes_factors=True
    )

    def partitioned(table: "PartitionedTable") -> Rows:
        from kentron.tasks.partitioned.rows import PartitionedRows

        return PartitionedRows(work, options, requirements, k, table)

    typed = [*(options.types or ()), *([] if options.id_column is None else [options.id_column])]
    return in_partitions(work, partitioned, typed) or _WholeRows(work, options, requirements, k)


class _WholeRows:
    def __init__(
        self, work: Work, options: CentroidOptions, requirements: Requirements, k: int
    ) -> None:
        self._work, self._options = work, options
        table = work.table()
        with stage("preparing", 0.05, 0.1):
            self.fitted = prepare(table, options, requirements)
        values = self.fitted.values
        height, width = values.shape
        require_memory(
            1.5 * values.nbytes
            + _BYTES_A_ROW * height
            + _BYTES_A_CENTER_CELL * min(k, height) * width,
            f"k-means on {height:,} rows",
            "Send float32, fewer rows, or fewer columns.",
        )
        self.kmeans = KMeans(
            values, self.fitted.weights, requirements.metric == "cosine", self.fitted.factors
        )

    def center_codes(self, fit: Fit) -> Floats:
        return center_codes(self.fitted, fit.label_rows(), fit.k)

    def describe(
        self, fit: Fit, order: Indices, centers: Floats, rule: NearestCenter
    ) -> dict[str, Any]:
        labels = fit.label_rows()
        if order.tolist() != list(range(fit.k)):
            labels = in_order(labels, order)
        distances = rule.distances(self.fitted.values, labels, self.fitted.factors)
        fields = describe(self._work, self._options, self.fitted, labels, distances, centers, rule)
        return fields | {"breaks": _breaks(self.fitted, fit, labels)}


def count_steps(fitted: Fitted) -> Floats | None:
    """How far apart one whole number and the next lie in each coordinate of counts or ratings."""
    preprocessor, stats = fitted.preprocessor, fitted.stats
    if preprocessor.components or preprocessor.metric_name == "cosine":
        return None
    counts = (
        stats.whole
        & (stats.high - stats.low > 1)
        & [feature.is_scaled for feature in preprocessor.features]
    )
    return np.repeat(
        counts * np.sqrt(preprocessor.weights) / preprocessor.divisors, preprocessor.widths()
    )


def kmeans_fields(rows: Rows, fit: Fit, renumber: bool = True) -> dict[str, Any]:
    preprocessor, cosine = rows.fitted.preprocessor, rows.kmeans.spherical
    with stage("describing", 0.95, 1):
        codes, order = preprocessor.to_codes(fit.centers)[0], np.arange(fit.k)
        reshaped = preprocessor.components or any(
            feature.is_category for feature in preprocessor.features
        )
        if cosine and (preprocessor.log1p or preprocessor.shifts.any() or preprocessor.components):
            codes, reshaped = rows.center_codes(fit), True  # a direction has no units to restore
        if renumber and reshaped:
            order = np.lexsort(preprocessor.as_shown(codes).T[::-1])
        fields = rows.describe(fit, order, codes[order], NearestCenter(fit.centers[order], cosine))
    return fields | {
        "cost": fit.cost,
        "cluster_costs": fit.costs[order],
        "explained": fit.explained,
        "iterations": fit.iterations,
        "converged": fit.converged,
        "exact": fit.breaks is not None or (fit.k == 1 and fit.converged),
    }


def _breaks(fitted: Fitted, fit: Fit, labels: Labels) -> Floats | None:
    """The user's own values: undoing a scale would round them, and so move rows across a break."""
    feature, *others = fitted.preprocessor.features
    if fit.breaks is None or others or feature.is_category:
        return None
    if fitted.values is fitted.codes and fitted.weights is None and not fitted.preprocessor.log1p:
        return fit.breaks
    given = feature.encode(fitted.table.find(feature.name, "columns"))[0].astype(np.float64)
    given = given if fitted.rows is None else given[fitted.rows]
    return given[np.r_[given.argmin(), least_in_each(-given, labels, fit.k)]]
