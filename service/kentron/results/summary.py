"""Builds the result and the model from a clustering. Every clustering method calls `summarize`."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.labels import Means
from kentron.models.assigners import Assigner, assign
from kentron.models.model import Model
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.proximities import PreparedMatrix
from kentron.preprocessing.quantiles import keep_sorted, order_statistics
from kentron.preprocessing.rows import PreparedRows
from kentron.results.averages import plan_averages, true_averages
from kentron.results.cluster_stats import (
    ClusterStats,
    ProfilePlan,
    cluster_stats,
    merged_cluster_stats,
)
from kentron.results.output import Output
from kentron.results.profiles import matrix_profiles, table_profiles
from kentron.results.topics import plan_topics, topics
from kentron.schemas.results import ClusteringResult
from kentron.tables.source import Partition

_USUAL_QUANTILE = 0.99  # of training distances; `predict` marks a row beyond it as unusual
_GUESS_QUANTILE, _GUESS_ROWS = 0.97, 1000  # such a guess is almost always below that quantile
_INHERITED = {"types", "column_weights", "impute_neighbors", "transform", "components", "metric"}


class Clustering(NamedTuple):
    """What a method found. Per-row arrays omit the rows that were dropped. No cluster is empty.

    Noise has the label -1. A method that finds noise gives `typical`, and may find no cluster.
    """

    labels: Labels | None  # None: each partition labels its own rows with the assigner
    distances: Floats | None  # from each row to its cluster; None if `labels` is None
    centers: Floats | None = None  # (k, features), unscaled; None for a proximity matrix
    assigner: Assigner | None = None  # None for a proximity matrix
    typical: Indices | None = None  # each cluster's representative row; by default its nearest
    # If new rows go by their nearest training row, the threshold for unusual ones comes from these
    # nearest-neighbour distances instead of `distances`. They may cover only a sample of the rows.
    neighbor_distances: Floats | None = None
    means: Means | None = None  # of each cluster's codes, if the method has them


def summarize[Result: ClusteringResult](
    prepared: Prepared | PreparedMatrix, clustering: Clustering, schema: type[Result], **extra: Any
) -> Output[Result]:
    """Describe the clusters. `extra` are the fields that `schema` adds to `ClusteringResult`."""
    if isinstance(prepared, PreparedMatrix):
        return _summarize_proximity_input(prepared, clustering, schema, extra)
    centers, assigner = clustering.centers, clustering.assigner
    assert centers is not None
    assert assigner is not None
    plan = ProfilePlan(None, None)
    if k := len(centers):
        plan = ProfilePlan(plan_averages(prepared, k), plan_topics(prepared, k))
    answers = prepared.map(_summarize_partition, clustering, k, plan, replay=True)
    arrays = prepared.source.join([stored for stored, _ in answers])
    if not k:
        return _summarize_noise(prepared, assigner, arrays, schema, extra)
    stats = reduce(merged_cluster_stats, (stats for _, stats in answers if stats))
    averages = true_averages(prepared, plan.averages, stats.averages) if plan.averages else None
    about = topics(prepared, stats.topics, k) if plan.topics else None
    result = schema(
        columns=prepared.resolved["columns"],
        ignored=prepared.ignored,
        notices=prepared.notices,
        row_names=arrays.get("row_names"),
        k=k,
        labels=arrays["labels"],
        sizes=stats.sizes,
        centers=prepared.preprocessor.decode(centers),
        profile=table_profiles(prepared, stats, centers, averages, about),
        **extra,
    )
    usual = _unusual_threshold(prepared, clustering, stats)
    model = Model(
        prepared.preprocessor, assigner, usual, _inherited_options(prepared), stats.sizes.tolist()
    )
    return Output(result, prepared.resolved | {"k": result.k}, model, arrays["distances"])


def _summarize_partition(
    partition: Partition, rows: PreparedRows, clustering: Clustering, k: int, plan: ProfilePlan
) -> tuple[dict[str, Any], ClusterStats | None]:
    labels, distances = clustering.labels, clustering.distances
    if labels is None or distances is None:
        assert clustering.assigner is not None
        labels, distances = assign(clustering.assigner, rows.values)
        keep_sorted(partition, [distances])  # for `_unusual_threshold`
    arrays = rows.assignments(labels, distances)
    stats, typical = None, clustering.typical
    if typical is not None and labels.min(initial=0) < 0:  # noise describes no cluster
        members = np.flatnonzero(labels >= 0)
        rows, labels, distances = rows.subset(members), labels[members], distances[members]
        typical = members.searchsorted(typical)
    if len(labels):
        known = typical, clustering.means
        stats = cluster_stats(rows, partition.first_row, labels, distances, k, *known, plan)
    return partition.store(arrays | ({"row_names": rows.names()} if rows.id_column else {})), stats


def _summarize_noise[Result: ClusteringResult](
    prepared: Prepared,
    assigner: Assigner,
    arrays: dict[str, Any],
    schema: type[Result],
    extra: dict[str, Any],
) -> Output[Result]:
    """For a clustering that has no cluster."""
    result = schema(
        columns=prepared.resolved["columns"],
        ignored=prepared.ignored,
        notices=prepared.notices,
        row_names=arrays.get("row_names"),
        k=0,
        labels=arrays["labels"],
        sizes=np.empty(0, np.int64),
        profile=[],
        **extra,
    )
    model = Model(prepared.preprocessor, assigner, 0.0, _inherited_options(prepared), [])
    return Output(result, prepared.resolved, model, arrays["distances"])


def _unusual_threshold(prepared: Prepared, clustering: Clustering, stats: ClusterStats) -> float:
    distances = clustering.neighbor_distances
    distances = clustering.distances if distances is None else distances
    count = stats.sizes.sum() if distances is None else len(distances)
    rank = math.ceil(_USUAL_QUANTILE * count) - 1
    if distances is None:
        return float(order_statistics(prepared.source, np.array([[rank]])).item())
    # Selecting among the few distances above a sample's guess spares a copy of them all.
    sample = np.sort(distances[:: count // _GUESS_ROWS + 1])
    top = distances[distances >= sample[int(_GUESS_QUANTILE * len(sample))]]
    top = top if len(top) >= count - rank else distances
    return float(np.partition(top, rank - count)[rank - count])


def _inherited_options(prepared: Prepared) -> dict[str, Any]:
    """The options that a refit takes over from this fit, so that it prepares its rows alike."""
    inherited = prepared.options.model_dump(include=_INHERITED, exclude_none=True)
    if isinstance(weights := getattr(prepared.options, "weights", None), str | int):
        inherited["weights"] = weights
    return inherited | {name: prepared.resolved[name] for name in ("columns", "missing", "scale")}


def _summarize_proximity_input[Result: ClusteringResult](
    prepared: PreparedMatrix, clustering: Clustering, schema: type[Result], extra: dict[str, Any]
) -> Output[Result]:
    assert clustering.labels is not None
    assert clustering.typical is not None
    sizes = np.bincount(clustering.labels[clustering.labels >= 0])
    k = len(typical := clustering.typical.tolist())
    result = schema(
        columns=[],
        ignored={},
        notices=prepared.notices,
        row_names=prepared.names,
        k=k,
        labels=clustering.labels,
        sizes=sizes,
        profile=matrix_profiles(sizes, typical, prepared.names),
        **extra,
    )
    return Output(result, prepared.resolved | {"k": k}, distances=clustering.distances)


def unclustered_fields(prepared: Prepared, has_every_row: bool = False) -> dict[str, Any]:
    """The common fields of `preprocess` and `proximity`, whose matrices omit the dropped rows."""
    rows, names = prepared.rows, prepared.rows.names()
    if names and rows.kept is not None and not has_every_row:
        names = [names[row] for row in rows.kept]
    return {
        "columns": prepared.resolved["columns"],
        "ignored": prepared.ignored,
        "notices": prepared.notices,
        "row_names": names,
        "dropped_rows": None if has_every_row else rows.dropped(),
    }
