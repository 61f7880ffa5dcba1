"""Fitting a preprocessor to a table, and preparing that table's rows with it.

First the columns and types are chosen from the source's sample. Cells then become `codes`, which
hold one unscaled number for each feature. Their ranges show which columns have codes for a missing
value, and which are places. Then the transforms are applied, and unusable rows are dropped. Scales
and the imputer are fitted to statistics of all the rows. Imputing, scaling, one-hot coding, PCA and
normalising for cosine then give the `values` that an algorithm uses.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kentron.algorithms.distances.metrics import METRICS
from kentron.algorithms.matrix.columns import ColumnStats, column_stats, merged_stats
from kentron.algorithms.matrix.linear import principal_components
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory, spillable_copy
from kentron.errors import DataError, OptionError, counted, quoted
from kentron.preprocessing import partition_limits
from kentron.preprocessing.advice import advise
from kentron.preprocessing.features import (
    explain_answers,
    feature_of,
    inherited_feature,
    remember_reading,
)
from kentron.preprocessing.haversine import narrow_to_place
from kentron.preprocessing.missing import IMPUTING, explain_missing, fit_imputer
from kentron.preprocessing.per_column import per_feature
from kentron.preprocessing.place_inference import find_places
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.proximities import refuse_if_proximity_matrix
from kentron.preprocessing.rows import PrepareArgs, PreparedRows, complete, impute_and_expand
from kentron.preprocessing.scales import fit_scales, reason_to_scale
from kentron.preprocessing.selection import Selection, select
from kentron.preprocessing.sentinels import find_sentinels
from kentron.schemas.metrics import MetricName
from kentron.schemas.options import Missing, TableOptions
from kentron.tables.source import Partition, TableSample, TableSource
from kentron.tables.table import Notices, renumber_rows

_PCA_BYTES = 100  # for each cell of the covariance matrix, with its partial sums and LAPACK's work
_MAX_PCA_VALUE = 1e140  # sums of squares of such values still fit float64


@dataclass(frozen=True)
class Requirements:
    """What a method needs of the preparation, and its defaults."""

    metric: MetricName | None = "euclidean"  # None: Gower if there are categories, else Euclidean
    r: float | None = None  # the order of the Minkowski metric
    missing: Missing = "skip"  # "skip" keeps incomplete rows, and ignores their missing values
    euclidean_missing: Missing | None = None  # replaces `missing` if the metric is Euclidean
    auto_scale: bool = True  # whether columns may be scaled when the user gives no `scale`
    keeps_empty_rows: bool = False  # keep rows with no value or, under cosine, with only zeros
    accepts_inverse_norms: bool = False  # for cosine, these spare a normalised copy of the rows
    fits_density: bool = False  # a density needs as many coordinates as the data has dimensions


class _PartitionStats(NamedTuple):
    height: int  # the number of rows kept
    has_nonzero_weight: bool
    notices: Notices
    columns: ColumnStats | None = None
    raw_columns: ColumnStats | None = None  # before any row was dropped or transformed


class Encoded(NamedTuple):
    prepared: Prepared
    selection: Selection
    partitions: list[_PartitionStats]


def prepare(
    source: TableSource,
    options: TableOptions,
    requirements: Requirements,
    progress: float = 0.1,
    earlier: Preprocessor | None = None,
) -> Prepared:
    """`progress` is the fraction of the job that is done when this returns.

    A refit gives the `earlier` preprocessor, so that its columns are understood alike.
    """
    sample = sample_of(source, options)
    with stage("preparing", 0.05, progress):
        prepared, selection, partitions = encode(source, sample, options, requirements, earlier)
        partitions = _check_rows_left(prepared, partitions)
        prepared.stats = _merged(partition.columns for partition in partitions)
        if source.is_partitioned:
            partition_limits.check_values(prepared)

        _fit(prepared, selection, sum(each.height for each in partitions), requirements)
        use_norms = requirements.accepts_inverse_norms and not source.is_partitioned
        _check_rows_left(prepared, prepared.map(_apply_and_cache, use_norms, replay=True))
    prepared.is_fitted = True
    return prepared


def sample_of(source: TableSource, options: TableOptions) -> TableSample:
    if source.is_partitioned:
        partition_limits.check_options(options)
    id_columns = [] if options.id_column is None else [options.id_column]
    return source.sample([*(options.types or ()), *id_columns])


def encode(
    source: TableSource,
    sample: TableSample,
    options: TableOptions,
    requirements: Requirements,
    earlier: Preprocessor | None = None,
) -> Encoded:
    """The first half of `prepare`, after which the columns and their types are final."""
    selection, prepared = _choose_columns(source, sample, options, requirements, earlier)
    partitions = prepared.map(_measure)
    raw_stats = _merged(partition.raw_columns for partition in partitions)
    if _fit_encoding(prepared, selection, raw_stats, requirements, is_refit=bool(earlier)):
        prepared.forget_rows()
        partitions = prepared.map(_measure)
    return Encoded(prepared, selection, partitions)


def _choose_columns(
    source: TableSource,
    sample: TableSample,
    options: TableOptions,
    requirements: Requirements,
    earlier: Preprocessor | None,
) -> tuple[Selection, Prepared]:
    table = sample.table
    if source.is_partitioned:
        partition_limits.check_sample(sample, source.height, options)
    elif options.input is None:
        refuse_if_proximity_matrix(table)
    # Text columns are used by default only under Gower, the metric that is made for mixed types.
    with_text = requirements.metric is not None and METRICS[requirements.metric].by_range
    with renumber_rows(int if sample.rows is None else sample.rows.item):  # for error messages
        selection = select(table, options, with_text, sample.identifiers)
        if requirements.metric and METRICS[requirements.metric].great_circle:
            narrow_to_place(selection, options, table.notices)
        preprocessor = _unfitted_preprocessor(selection, options, requirements, earlier)
    remember_reading(preprocessor.features, list(selection.used), table)
    preprocessor.vectors = table.vectors
    preprocessor.na_values = options.na_values if table.na_values is None else table.na_values
    if source.is_partitioned:
        partition_limits.check_features(preprocessor, sample)
        partition_limits.check_kmeans(preprocessor, options)

    positions = {column: position for position, column in enumerate(table.columns)}
    weights, id_column = selection.weights, selection.id_column
    args = PrepareArgs(
        preprocessor,
        [positions[column] for column in selection.used],
        weights if weights is None or isinstance(weights, list) else positions[weights],
        positions[id_column] if id_column else None,
        requirements.keeps_empty_rows,
        is_training=True,
    )
    return selection, Prepared(source, table, options, args, selection.ignored)


def _unfitted_preprocessor(
    selection: Selection,
    options: TableOptions,
    requirements: Requirements,
    earlier: Preprocessor | None,
) -> Preprocessor:
    before = {feature.name.casefold(): feature for feature in earlier.features} if earlier else {}
    features = [
        inherited_feature(column, declared, before[name])
        if (name := column.name.casefold()) in before
        else feature_of(column, declared)
        for column, declared in selection.used.items()
    ]
    scales = options.scale.values() if isinstance(options.scale, dict) else [options.scale]
    is_rescaled = options.components or any(scale not in (None, "none") for scale in scales)
    suits_gower = not is_rescaled and any(feature.is_category for feature in features)
    metric: MetricName = requirements.metric or ("gower" if suits_gower else "euclidean")
    if METRICS[metric].on_codes and is_rescaled:
        raise OptionError(f"The {metric} metric has its own scale: drop `scale` and `components`.")
    default = (metric == "euclidean" and requirements.euclidean_missing) or requirements.missing
    return Preprocessor(
        features,
        by_position=not any(column.named for column in selection.used),
        metric_name=metric,
        r=requirements.r,
        missing=options.missing or ("knn" if options.components and default == "skip" else default),
        shifts=np.zeros(len(features)),
        divisors=np.ones(len(features)),
        weights=np.array([selection.column_weights.get(column, 1.0) for column in selection.used]),
        table_width=len(selection.used) + len(selection.ignored),
    )


def _measure(partition: Partition, rows: PreparedRows) -> _PartitionStats:
    stats, preprocessor = rows.raw_stats, rows.args.preprocessor
    if len(rows.codes) and (rows.kept is not None or preprocessor.log1p or preprocessor.places):
        stats = column_stats(rows.codes, rows.weights)
    return _count_rows(rows)._replace(columns=stats, raw_columns=rows.raw_stats)


def _merged(parts: Iterable[ColumnStats | None]) -> ColumnStats:
    stats = [part for part in parts if part]
    return stats[0] if len(stats) == 1 else merged_stats(stats)


def _fit_encoding(
    prepared: Prepared,
    selection: Selection,
    raw_stats: ColumnStats,
    requirements: Requirements,
    is_refit: bool,
) -> bool:
    """Settle the sentinels, the places and the transforms. Returns whether any code changes."""
    preprocessor, declared = prepared.preprocessor, list(selection.used.values())
    has_sentinels = find_sentinels(prepared, declared, raw_stats)
    may_infer = [column.named and not (is_refit or kind) for column, kind in selection.used.items()]
    preprocessor.places = find_places(prepared, may_infer, requirements.fits_density)
    if transform := prepared.options.transform:
        transforms = per_feature(prepared, "transform", transform, lambda f: f.type == "ratio")
        for feature, own in zip(preprocessor.features, transforms, strict=True):
            feature.log1p = own == "log1p"
    explain_answers(preprocessor.features, prepared.notices)
    return has_sentinels or bool(preprocessor.places) or preprocessor.log1p


def _apply_and_cache(partition: Partition, rows: PreparedRows, use_norms: bool) -> _PartitionStats:
    """Apply the fitted preprocessor, and cache the values and weights in the partition's state."""
    complete(rows, use_norms)
    if len(rows.codes):
        weights = None if rows.weights is None else spillable_copy(rows.weights)
        partition.state["rows"] = spillable_copy(rows.values), weights
    return _count_rows(rows)


def _count_rows(rows: PreparedRows) -> _PartitionStats:
    has_nonzero_weight = rows.weights is None or bool(rows.weights.any())
    return _PartitionStats(len(rows.codes), has_nonzero_weight, rows.notices)


def _check_rows_left(prepared: Prepared, answers: list[_PartitionStats]) -> list[_PartitionStats]:
    """Add the notices about rows that were left out, and return the partitions that have rows."""
    if any(answer.notices for answer in answers):
        (merged := Notices()).merge(answer.notices for answer in answers)
        prepared.notices.extend(notice for notice in merged if notice not in prepared.notices)
    if not (answers := [answer for answer in answers if answer.height]):
        raise DataError(f"No row is left. {prepared.notices[-1].message}")
    if not any(answer.has_nonzero_weight for answer in answers):
        raise DataError("Every row has a weight of 0.")
    return answers


def _fit(prepared: Prepared, selection: Selection, height: int, requirements: Requirements) -> None:
    """Fit the scales, the imputer and PCA, and note what was decided."""
    preprocessor, options = prepared.preprocessor, prepared.options
    features, stats, notices = preprocessor.features, prepared.stats, prepared.notices
    if (is_empty := stats.missing == height).any():
        name = features[int(is_empty.argmax())].name
        raise DataError(f"Column {quoted(name)} has no values. Leave it out.")

    reason = reason_to_scale(features, stats, height, named=not preprocessor.by_position)
    may_scale = requirements.auto_scale and not preprocessor.metric_type.is_bounded
    scale = fit_scales(prepared, height, reason if may_scale else None)
    if (policy := preprocessor.missing) in IMPUTING:
        codes, weights = prepared.rows.codes, prepared.rows.weights
        preprocessor.imputer = fit_imputer(
            policy, codes, weights, features, stats, options.impute_neighbors, bool(reason), notices
        )
    explain_missing(policy, features, stats.missing, notices)
    if not preprocessor.metric_type.is_bounded:
        inferred = {column.name for column, declared in selection.used.items() if declared is None}
        divisors = preprocessor.divisors / np.sqrt(preprocessor.weights)
        advise(features, stats, divisors, height, inferred, notices)
    if options.components:
        _fit_components(prepared, options.components)

    prepared.resolved = {
        "input": "pattern",  # rows of features, as opposed to a proximity matrix
        "columns": [feature.name for feature in features],
        "missing": policy,
        "scale": scale,
        "id_column": selection.id_column and selection.id_column.name,
    } | ({"metric": preprocessor.metric_name} if hasattr(options, "metric") else {})


def _fit_components(prepared: Prepared, wanted: int | float) -> None:
    impute_and_expand(rows := prepared.rows)
    available = min(rows.values.shape)
    if isinstance(wanted, int) and wanted > available:
        raise OptionError(f"`components` is {wanted}, but the data allows at most {available}.")
    require_memory(_PCA_BYTES * available**2, "PCA of this table", "Use fewer columns.")
    stats = column_stats(rows.values, rows.weights)
    if not np.maximum(stats.high, -stats.low).max() < _MAX_PCA_VALUE:
        raise DataError("The values are too large for PCA. Set scale=zscore.")
    pca = principal_components(rows.values, stats.mean, rows.weights, wanted)
    prepared.preprocessor.components = pca
    kept, share = counted(len(pca.axes), "principal component"), pca.shares.sum()
    prepared.notices.add("components", f"Kept {kept}, with {share:.1%} of the variance.")
