from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.density import hdbscan as hierarchy
from kentron.algorithms.density.dbscan import dbscan
from kentron.algorithms.density.points import Points
from kentron.algorithms.density.regions import NOISE, Regions
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.matrix.labels import (
    argmin_per_cluster,
    cluster_means,
    first_rows,
    relabel,
    renumbered,
)
from kentron.algorithms.matrix.rows import as_rows, squared_distances
from kentron.algorithms.medoids import approximate_medoids
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, counted
from kentron.methods.distance_input import DistanceInput, prepare_distances
from kentron.models.assigners import WithinReach
from kentron.preprocessing.prepared import Prepared
from kentron.results.cluster_stats import center_codes
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.density import DensityOptions, DensityResult
from kentron.schemas.fields import MAX_CLUSTERS
from kentron.tables.source import TableSource

_DBSCAN_MIN_SAMPLES = 5  # as in scikit-learn
_ROW_BYTES, _CELL_BYTES = 400, 48  # the neighbours, trees and results; six copies of the rows
_BATCH_BYTES = 4096  # for each of `min_samples`: the heaps of the queries that search together
_CLEAR_CONTRAST = 3  # times what chance gives; no sample of noise that was tried came near
_MOSTLY_NOISE = 0.5  # of the rows; the clusters then say little about the table
_WIDE_COLUMNS = 16  # with more, distances are so alike that density is hard to measure


def density(source: TableSource, options: DensityOptions) -> Output[DensityResult]:
    prepared, space, _, _ = data = prepare_distances(source, options)
    prepared.resolved.update(settings := _settings(options, space.count))
    min_samples, min_size = settings["min_samples"], settings.get("min_cluster_size", 1)
    width = space.values.shape[1] if isinstance(space, RowSpace) else 0
    size = space.count * (_ROW_BYTES + _CELL_BYTES * width)
    size += _BATCH_BYTES * min(min_samples, space.count)
    require_memory(size, f"Density clustering of {space.count:,} rows", "Cluster a sample.")

    with stage("indexing", 0.1, 0.2):
        points, contrast = Points.of(space), None
    with stage("clustering", 0.2, 0.9):
        if options.eps:
            regions = dbscan(points, options.eps, min_samples, min_size)
        else:
            selection = settings["selection"]
            regions, contrast = hierarchy.hdbscan(points, min_size, min_samples, selection)
    if (k := len(regions.reaches)) > MAX_CLUSTERS:
        limit = f"The rows form {k:,} clusters, and a result holds at most {MAX_CLUSTERS:,}."
        raise DataError(f"{limit} Raise `min_cluster_size`.")
    with stage("describing", 0.9, 1):
        clustering = _clustering(data, points, regions)
        noise = int(points.counts[regions.labels == NOISE].sum())
        fields = _verdict(contrast, data) | _row_scores(data, points, regions)
        _advise(data, options, noise, width)
        left_out = len(fields["strengths"]) - space.count
        output = summarize(
            prepared, clustering, DensityResult, noise=noise, left_out=left_out, **fields
        )
    if output.model:
        output.model.noise = noise
    for cluster in output.result.profile:  # so that the shares and that of noise add up to 1
        cluster.share = cluster.size / space.count
    return output


def _settings(options: DensityOptions, rows: int) -> dict[str, Any]:
    size, samples = options.min_cluster_size, options.min_samples
    if options.eps:
        sizes = {"min_cluster_size": size} if size else {}
        return sizes | {"min_samples": samples or _DBSCAN_MIN_SAMPLES}
    if (samples or size or 0) > rows:
        name, value = ("min_samples", samples) if samples else ("min_cluster_size", size)
        raise DataError(f"`{name}` is {value:,}, but the data has only {counted(rows, 'row')}.")
    return {
        "min_cluster_size": size or hierarchy.default_min_size(rows),
        "min_samples": samples or size or hierarchy.default_min_samples(rows),
        "selection": options.selection or ("eom" if size else "significant"),
    }


def _clustering(data: DistanceInput, points: Points, regions: Regions) -> Clustering:
    """Number and describe the clusters, from their own rows alone."""
    prepared, space, k = data.prepared, data.space, len(regions.reaches)
    labels, distances = regions.labels[points.of_row], regions.core_distances[points.of_row]
    distances[np.isinf(distances)] = np.nan  # the table has fewer rows than `min_samples`
    typical = points.rows[_typical_points(points, regions.labels, k) if k else []]
    if not (isinstance(prepared, Prepared) and isinstance(space, RowSpace)):
        labels, order = renumbered(labels, None)
        return Clustering(labels, distances, typical=typical[order])
    centers = np.empty((0, len(prepared.preprocessor.features)))
    if k:
        centers = center_codes(prepared.rows, labels, k)
    point_labels, order = renumbered(regions.labels, prepared.preprocessor.sort_keys(centers))
    anchors = np.flatnonzero(regions.is_anchor) if k else np.arange(1)
    rows = space.values.take(points.rows[anchors], axis=0)
    assigner = WithinReach(rows, point_labels[anchors], space.metric, regions.reaches[order])
    labels, usual = relabel(labels, order), distances[labels != NOISE]
    return Clustering(labels, distances, centers[order], assigner, typical[order], usual)


def _typical_points(points: Points, labels: Labels, k: int) -> Indices:
    """The points nearest the means are far quicker to find than medoids."""
    space = points.space
    if not isinstance(space, RowSpace) or not space.params.plain or space.packs_bits:
        members = np.flatnonzero(labels != NOISE)
        return members[approximate_medoids(space.subset(members), labels[members], k)[0]]
    rows, weights = space.coordinates, points.counts.astype(np.float64)
    means = cluster_means(rows, weights, labels, rows[first_rows(labels, k)], has_missing=False)
    return argmin_per_cluster(squared_distances(as_rows(rows), means, labels.clip(0)), labels, k)


def _row_scores(data: DistanceInput, points: Points, regions: Regions) -> dict[str, Any]:
    def for_every_row(values: Floats) -> Floats:
        values, prepared = values[points.of_row], data.prepared
        if isinstance(prepared, Prepared):
            return prepared.rows.for_every_row(values, np.nan)
        return values

    scores = {"strengths": regions.strengths, "outlier_scores": regions.outlier_scores}
    return {name: for_every_row(values) for name, values in scores.items()}


def _verdict(contrast: float | None, data: DistanceInput) -> dict[str, Any]:
    if contrast is None:
        return {}
    if contrast <= 1:
        evidence = "No dip in density between groups is deeper than chance makes in one cloud."
        advice = "`elbow` can find groups that overlap."
        data.prepared.notices.add("no_structure", f"No groups were found. {evidence} {advice}")
        return {"structure": "none", "evidence": evidence}
    evidence = f"The deepest dip in density is {contrast:,.1f} times what chance usually makes."
    if contrast < _CLEAR_CONTRAST:
        message = f"The groups are only just apart, and may be chance. {evidence}"
        data.prepared.notices.add("weak_structure", message)
    return {"structure": "clear" if contrast >= _CLEAR_CONTRAST else "weak", "evidence": evidence}


def _advise(data: DistanceInput, options: DensityOptions, noise: int, width: int) -> None:
    notices, rows = data.prepared.notices, data.space.count
    if options.eps and any(notice.code == "scaled" for notice in notices):
        notices.add("eps_scaled", "`eps` applies to the scaled numbers, and not to your units.")
    is_wide = width > _WIDE_COLUMNS
    if is_wide and isinstance(data.space, RowSpace) and data.space.metric.type.on_codes:
        advice = f"Density is hard to measure in {width:,} columns. For categories, use `kmedoids`."
    elif is_wide:
        advice = (
            f"Density is hard to measure in {width:,} columns. Use `kmeans`, with metric=cosine "
            "for embeddings, or reduce the columns first, as with components=10."
        )
    elif options.eps:
        advice = "Raise `eps`, or leave it out so that each cluster finds its own density."
    else:
        advice = "Lower `min_samples`, or use `kmeans` or `mixture` for groups that overlap."
    if noise > _MOSTLY_NOISE * rows:
        notices.add("mostly_noise", f"{noise / rows:.0%} of the rows are noise. {advice}")
    elif is_wide and not (options.eps or options.min_cluster_size):
        notices.add("wide_rows", f"There may be more groups than were found. {advice}")
