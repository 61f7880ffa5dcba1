"""What the tasks that work from distances share, whether they got rows or a proximity matrix."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace, Space
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.medoids import central_rows
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.silhouette import mean_silhouettes, sample_for_silhouettes
from kentron.errors import OptionError, TooFewRowsError
from kentron.models.assigners import NearestRow
from kentron.preprocessing.preparation import Fitted, Requirements, prepare
from kentron.preprocessing.proximities import Form, read_proximities
from kentron.preprocessing.selection import row_weights
from kentron.schemas.metrics import MetricOptions
from kentron.tables.table import Table
from kentron.tasks.clustering import center_codes, describe
from kentron.tasks.profiles import profiles
from kentron.tasks.work import Work

_LARGEST_UNPROMPTED_K = 100
_K_AT_ONCE = 8
_SPACING_SAMPLE = 1000


@dataclass
class Measured:
    work: Work
    options: MetricOptions
    table: Table
    space: Space
    weights: Floats | None = None
    fitted: Fitted | None = None  # of rows
    names: list[str] | None = None  # of a matrix
    similarities: Floats | None = None

    @property
    def count(self) -> int:
        return self.space.count

    def best_by_silhouette(
        self, cluster: Callable[[int], Labels], most: int, at_once: int = _K_AT_ONCE
    ) -> int:
        """Try k from 2 upward, until a whole batch of them brings nothing better."""
        most = min(most, self.count - 1, _LARGEST_UNPROMPTED_K)
        sample = sample_for_silhouettes(self.count, self.space.cost, self.options.seed)
        space = self.space if sample is None else self.space.subset(sample)
        rows = slice(None) if sample is None else sample
        weights = None
        if self.weights is not None and self.weights[rows].any():
            weights = self.weights[rows]
        best, score, first = 1, -np.inf, 2
        while first <= most and first <= best + at_once:
            labellings = []
            with suppress(TooFewRowsError):
                for k in range(first, min(first + at_once, most + 1)):
                    labellings.append(cluster(k)[rows])
            scores = mean_silhouettes(space, labellings, weights) if labellings else ()
            for k, found in enumerate(scores, first):
                if found > score:
                    best, score = k, found
            first += at_once
        basis = "" if sample is None else f" on a sample of {len(sample):,} rows"
        reason = f"it has the best silhouette{basis}, {score:.2f}"
        if best == 1:
            reason = "there are too few distinct rows to compare others"
        self.table.notices.add("k_chosen", f"No `k` was given, so {best} was chosen: {reason}.")
        return best

    def describe_groups(self, labels: Labels, spacings: Floats | None = None) -> dict[str, Any]:
        """For clusters without centers of their own. New rows will join their nearest row's.

        `spacings` say how far each row is from its nearest other, if that is known.
        """
        k, codes = int(labels.max()) + 1, None
        with stage("describing", 0.95, 1):
            if self.fitted:
                codes = self.fitted.preprocessor.as_shown(center_codes(self.fitted, labels, k))
            labels, order = renumbered(labels, codes)
            typical, distances = central_rows(self.space, labels, k)
            if self.fitted is None or codes is None or not isinstance(self.space, RowSpace):
                return self.describe_matrix(labels, typical, distances)
            rule = NearestRow(self.space.values, labels, self.space.metric)
            return describe(
                self.work,
                self.options,
                self.fitted,
                labels,
                distances,
                codes[order],
                rule,
                typical,
                self._spacings() if spacings is None else spacings,
            )

    def describe_matrix(
        self, labels: Labels, typical: Indices, distances: Floats
    ) -> dict[str, Any]:
        k, sizes = len(typical), np.bincount(labels)
        self.work.resolved["k"] = k
        self.work.write_array("rows/distances", distances)
        return {
            "k": k,
            "labels": labels,
            "sizes": sizes,
            "columns": [],
            "ignored": {},
            "notices": self.table.notices,
            "row_names": self.names,
            "profile": profiles(sizes, typical, self.names, [[]] * k, [{}] * k),
        }

    def _spacings(self) -> Floats:
        """How far some training rows are from their nearest other."""
        rows = np.random.default_rng(0).permutation(self.count)[:_SPACING_SAMPLE]
        distances = self.space.between(rows)
        _, lengths = nearest_neighbors(distances, min(2, self.count), skip_self=False)
        return lengths[:, -1]


def measure(
    work: Work,
    options: MetricOptions,
    requirements: Requirements | None = None,
    keep_similarities: bool = False,
) -> Measured:
    table = work.table()
    with stage("preparing", 0.05, 0.1):
        if options.input == "dissimilarity" or options.input == "similarity":
            return _from_matrix(work, options, table, options.input, keep_similarities)
        requirements = requirements or Requirements(
            "minkowski" if options.r else options.metric, options.r
        )
        fitted = prepare(table, options, requirements)
        work.resolved["metric"] = fitted.preprocessor.metric_name
        metric = fitted.preprocessor.metric().fitted_to(fitted.values, with_missing_costs=True)
        space = RowSpace(fitted.values, metric)
        return Measured(work, options, table, space, fitted.weights, fitted)


def _from_matrix(
    work: Work, options: MetricOptions, table: Table, form: Form, keep_similarities: bool
) -> Measured:
    given, similarities = read_proximities(table, form), None
    if keep_similarities and form == "similarity":
        similarities = given.matrix.copy()
    space = MatrixSpace(given.matrix if form == "dissimilarity" else given.dissimilarities())
    weights = getattr(options, "weights", None)
    if isinstance(weights, str | int):
        raise OptionError("With a proximity matrix, `weights` is a list.")
    weights = row_weights(space.count, weights)
    return Measured(work, options, table, space, weights, None, given.names, similarities)
