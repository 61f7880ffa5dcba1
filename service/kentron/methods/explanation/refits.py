"""Clusters some of the explained rows again, with the method and the options of the model."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Flags, Indices, Labels
from kentron.methods import method_of
from kentron.models.assigners import NearestCenter
from kentron.models.model import Model
from kentron.preprocessing.features import encode_columns
from kentron.preprocessing.rows import PreparedRows
from kentron.schemas.registry import TASKS
from kentron.tables.source import MemorySource
from kentron.tables.table import Table

# The rows to resample from, at which a refit takes a fraction of a second. Most methods take time
# that grows faster than the rows.
_MAX_ROWS, _USUAL_MAX_ROWS = {"kmeans": math.inf, "mixture": 20_000, "bhc": 1000}, 5000
_MIN_ROWS_PER_CLUSTER = 30
_FEW_ROWS = 10_000  # up to here a refit's time goes to the search, not to passes over the rows
_FLOAT32_RANGE = 1e-15, 1e15  # of a spread whose square is an ordinary float32
_MAX_SPREADS = 100  # from zero; float32 then rounds by under a 100,000th of the spread
# The options that count rows, which shrink with the rows: how each is rounded, and its least value.
_ROW_COUNTS: dict[str, tuple[Callable[[float], int], int]] = {
    "min_size": (math.floor, 1),
    "max_size": (math.ceil, 1),
    "min_cluster_size": (round, 2),
    "min_samples": (round, 1),
}


def refitting_task(model: Model) -> str | None:
    """`elbow` is k-means once k is chosen. A model from an earlier release names no task."""
    if (task := model.fitting.get("task")) in (None, "elbow"):
        return "kmeans" if isinstance(model.assigner, NearestCenter) else None
    return str(task) if task in TASKS else None


class Refitter:
    """The method gets the used columns as unnamed numbers, with every choice about them stated.

    So it fits its scales and filling anew, but infers nothing, which could differ among resamples.
    """

    def __init__(self, task: str, model: Model, rows: PreparedRows, k: int) -> None:
        self._task, self._training_rows = task, sum(model.sizes) or len(rows.codes)
        self._weights = None if rows.weights is None else rows.weights / rows.weights.mean()
        known = TASKS[task].options.model_fields
        cells = encode_columns(rows.table, model.preprocessor.features, rows.args.columns)[0]
        if task == "kmeans" and _fits_float32(rows):
            cells = cells.astype(np.float32, copy=False)  # its time goes to reading the rows
        # A height would cut the tree of fewer rows elsewhere.
        given = model.fitting.get("options", {}) | _preparation(model) | {"k": k, "height": None}
        if rows.weights is not None and "weights" in known:
            given["weights"], cells = cells.shape[1], np.column_stack([cells, rows.weights])
        self._cells, self._buffers = cells, threading.local()
        self._options = {name: value for name, value in given.items() if name in known}
        self._counts = {name: given[name] for name in _ROW_COUNTS if self._options.get(name)}
        # A count of a few rows has no counterpart in a much smaller sample.
        limit = math.inf if self._counts else _MAX_ROWS.get(task, _USUAL_MAX_ROWS)
        self.max_rows = max(limit, _MIN_ROWS_PER_CLUSTER * k)

    def labels(self, rows: Indices, is_clustered: Flags, seed: int) -> Labels:
        """`is_clustered` marks those of the `rows` that the model has in a cluster."""
        given, weights = self._options | {"seed": seed}, self._weights
        for name, count in self._counts.items():
            if weights is None:
                rounded, least = _ROW_COUNTS[name]
                scaled = count * np.count_nonzero(is_clustered) / self._training_rows
                given[name] = max(rounded(float(scaled)), least)
            else:  # it limits a total weight
                given[name] = count * float(weights[rows].sum()) / self._training_rows
        if not hasattr(self._buffers, "cells"):  # fresh pages would cost more than the copying
            self._buffers.cells = np.empty(self._cells.shape, self._cells.dtype)
        cells = self._cells.take(rows, axis=0, out=self._buffers.cells[: len(rows)], mode="clip")
        source = MemorySource(Table.from_matrix(cells))
        output = method_of(self._task)(source, TASKS[self._task].options.parse(given))
        return np.asarray(output.result.labels)


def _fits_float32(rows: PreparedRows) -> bool:
    """Whether the rows are many, and rounding them would move none by much of a column's spread."""
    stats = rows.raw_stats
    largest, spreads = np.maximum(stats.high, -stats.low), stats.deviation
    is_in_range = (_FLOAT32_RANGE[0] < spreads) & (spreads < _FLOAT32_RANGE[1])
    return len(rows.codes) > _FEW_ROWS and bool(
        (is_in_range & (largest < _MAX_SPREADS * spreads)).all()
    )


def _preparation(model: Model) -> dict[str, Any]:
    """The options that prepare a table of codes as the model's own rows were prepared."""
    preprocessor = model.preprocessor
    features = {str(at): feature for at, feature in enumerate(preprocessor.features)}
    weights = preprocessor.weights.copy()
    for place in preprocessor.places:  # under Gower, one axis has been given less
        weights[place.columns] = weights[place.columns].max()
    if isinstance(scale := model.options.get("scale"), dict):
        scale = {at: scale[each.name] for at, each in features.items() if each.name in scale}
    typed = ("nominal", "binary", "latitude", "longitude")  # ranks and dates are numbers by now
    return {
        "input": "pattern",
        "types": {at: each.type for at, each in features.items() if each.type in typed} or None,
        "transform": {at: "log1p" for at, each in features.items() if each.log1p} or None,
        "column_weights": {str(at): w for at, w in enumerate(weights.tolist()) if w != 1} or None,
        "scale": scale,
        "metric": preprocessor.metric_name,
        "missing": preprocessor.missing,
    } | {name: model.options.get(name) for name in ("components", "impute_neighbors")}
