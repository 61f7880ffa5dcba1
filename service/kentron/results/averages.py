"""The means and medians of each cluster's rows, from the table's own numbers.

Centers are no substitute: they are averaged after transforms and filling, in used columns only.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.averages import cluster_averages
from kentron.algorithms.matrix.labels import Means, merged_means
from kentron.errors import counted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.rows import PreparedRows
from kentron.results.sampling import sample_by_cluster
from kentron.tables.table import Column

_MAX_CELLS = 250_000  # clusters times columns, which keeps a result to about 15 MB
_SAMPLE_CELLS = 1 << 22  # that all the partitions together send for the medians
_SAMPLE_ROWS = 1000, 50_000  # of a cluster; these put a median within 1.6 and 0.2 percentiles


class AveragesPlan(NamedTuple):
    columns: dict[int, Feature | None]  # by position, with the feature if the column is used
    sample_share: float | None  # on partitions: a cluster's sample, as a share of the table's rows


class PartAverages(NamedTuple):
    """One partition's answer. It has the medians if it is the only one, or else a sample."""

    means: Means
    medians: Floats  # (k, columns)
    unreadable: set[int]  # the positions of the columns that hold more than numbers
    sample: tuple[Floats, Floats, Labels] | None = None  # (columns, rows) values, weights, labels
    is_whole: bool = True


class TrueAverages(NamedTuple):
    columns: dict[int, int]  # from a position in the table to the column of these arrays
    means: Floats  # (k, columns)
    overall: Floats  # (columns,)
    shown_means: list[dict[str, float | None]]
    shown_medians: list[dict[str, float | None]]


def plan_averages(prepared: Prepared, k: int) -> AveragesPlan | None:
    """Choose the named numeric columns, and any whose center a logarithm makes no mean."""
    table, preprocessor = prepared.sample, prepared.preprocessor
    if not (preprocessor.log1p or any(column.named for column in table.columns)):
        return None
    features = dict(zip(prepared.args.columns, preprocessor.features, strict=True))
    entries, columns = vector_entries(table.vectors), {}
    for at, column in enumerate(table.columns):
        feature = features.get(at)
        is_listed = column.named and column.name not in entries and at != prepared.args.id_column
        is_measure = column.kind in ("number", "boolean") and not (
            feature and feature.type == "nominal"
        )
        if is_measure and (is_listed or (feature and feature.log1p)):
            columns[at] = feature
    if len(columns) * k > _MAX_CELLS:
        kept = sorted(columns, key=lambda at: at not in features)[: _MAX_CELLS // k]
        message = f"`means` and `medians` cover only {counted(len(kept), 'column')}"
        prepared.notices.add("profile_cut", f"{message}, which keeps the result small.")
        columns = {at: columns[at] for at in sorted(kept)}
    if not columns:
        return None
    rows = min(max(_SAMPLE_CELLS // (k * len(columns)), _SAMPLE_ROWS[0]), _SAMPLE_ROWS[1])
    source = prepared.source
    return AveragesPlan(columns, rows / source.height if source.is_partitioned else None)


def vector_entries(vectors: dict[str, int]) -> set[str]:
    """The names of the columns into which these columns of vectors were split."""
    return {f"{name}_{at}" for name, length in vectors.items() for at in range(length)}


def part_averages(
    plan: AveragesPlan, rows: PreparedRows, labels: Labels, sizes: Indices, seed: int
) -> PartAverages:
    table = rows.table
    unreadable = {at for at in plan.columns if not _is_readable(table.columns[at])}
    columns = [_numbers(table.columns[at], table.height, plan.columns[at]) for at in plan.columns]
    labels = rows.for_every_row(labels.astype(np.int32, copy=False), -1)
    weights = None if rows.weights is None else rows.for_every_row(rows.weights, 0)
    found = cluster_averages(columns, weights, labels, sizes)
    part = PartAverages(Means(found.means.T, found.weights.T), found.medians.T, unreadable)
    if plan.sample_share is None:
        return part
    drawn = sample_by_cluster(labels, weights, math.ceil(plan.sample_share * table.height), seed)
    values = np.array([column[drawn.rows] for column in columns], np.float64)
    sample = values, drawn.weights, labels[drawn.rows]
    return part._replace(sample=sample, is_whole=drawn.is_whole)


def true_averages(
    prepared: Prepared, plan: AveragesPlan, parts: list[PartAverages]
) -> TrueAverages:
    means, weights = reduce(merged_means, (part.means for part in parts))
    medians, table = parts[0].medians, prepared.sample
    if samples := [part.sample for part in parts if part.sample]:
        values, amounts, labels = (np.hstack(each) for each in zip(*samples, strict=True))
        sizes = np.bincount(labels, minlength=len(means))
        medians = cluster_averages(list(values), amounts, labels, sizes).medians.T
    if not all(part.is_whole for part in parts):
        drawn = f"a sample of {len(labels):,} rows"
        prepared.notices.add("sampled_medians", f"`medians` come from {drawn}. `means` are exact.")
    with np.errstate(all="ignore"):
        overall = (means * (weights / weights.sum(axis=0))).sum(axis=0, where=weights > 0)

    unreadable = set.union(*(part.unreadable for part in parts))
    columns = {at: index for index, at in enumerate(plan.columns) if at not in unreadable}
    entries = vector_entries(table.vectors)
    shown = {
        column.name: index
        for at, index in columns.items()
        if (column := table.columns[at]).named and column.name not in entries
    }
    return TrueAverages(columns, means, overall, _by_name(means, shown), _by_name(medians, shown))


def _is_readable(column: Column) -> bool:
    return column.kind == "empty" or (column.numbers is not None and not column.error)


def _numbers(column: Column, height: int, feature: Feature | None) -> Matrix:
    if (numbers := column.numbers) is None:
        return np.full(height, np.nan)
    return feature.without_sentinels(numbers) if feature else numbers


def _by_name(values: Floats, columns: dict[str, int]) -> list[dict[str, float | None]]:
    return [
        {name: row[index] if math.isfinite(row[index]) else None for name, index in columns.items()}
        for row in values.tolist()
    ]
