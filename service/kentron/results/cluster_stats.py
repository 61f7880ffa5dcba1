"""The statistics from which clusters are described. Those of a table's partitions can be merged."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.labels import (
    CodeCounts,
    Means,
    cluster_means,
    count_pairs,
    first_rows,
    label_stats,
    means_with_weights,
    merged_means,
)
from kentron.algorithms.matrix.rows import missing_counts
from kentron.preprocessing.places import map_to_vectors, vectors_to_map
from kentron.preprocessing.rows import PreparedRows
from kentron.results.averages import AveragesPlan, PartAverages, part_averages
from kentron.results.topics import PartTopics, TopicsPlan, part_topics
from kentron.tables.table import Column, level_key

_MAX_LEVELS = 1000  # a column with more is free text
_MAX_DISTINCT_SHARE = 0.7  # where more of the values are distinct, they are names


class TypicalRow(NamedTuple):
    """A candidate for a cluster's typical row. The one that sorts first wins."""

    missing: float  # complete rows are preferred: skipping missing cells understates distance
    distance: float
    row: int
    name: str | None


class CategoryCounts(NamedTuple):
    levels: list[str]
    pairs: CodeCounts


class ProfilePlan(NamedTuple):
    """What is gathered from columns other than through their codes."""

    averages: AveragesPlan | None
    topics: TopicsPlan | None


class ClusterStats(NamedTuple):
    sizes: Indices
    means: Means  # of the codes
    typical: list[TypicalRow]
    categories: dict[str, CategoryCounts]
    uncounted: set[str]  # the columns that have values, but are not in `categories`
    averages: list[PartAverages]  # these two have an entry for each partition, if they are planned
    topics: list[PartTopics]


def cluster_stats(
    rows: PreparedRows,
    first_row: int,
    labels: Labels,
    distances: Floats,
    k: int,
    typical: Indices | None,
    means: Means | None,
    plan: ProfilePlan,
) -> ClusterStats:
    """Unless `typical` is given, each cluster's typical row is the one at the least distance."""
    scores, missing = distances, np.zeros(k)
    if rows.has_missing and typical is None:
        scores = distances + missing_counts(rows.codes) * (np.ptp(distances) + 1)
    sizes, first, nearest = label_stats(scores, labels, k)
    typical = nearest if typical is None else typical
    if rows.has_missing:
        missing += missing_counts(rows.codes[typical])
    missing[sizes == 0] = np.inf
    in_table = rows.in_table(typical)
    names = rows.id_column.take(in_table).texts() if rows.id_column else [None] * k
    facts = missing.tolist(), distances[typical].tolist(), (in_table + first_row).tolist(), names
    counted = _categorical(rows, plan.topics.column if plan.topics else None)
    categories = {each.name: _count_categories(each, rows, labels) for each in counted}
    uncounted = {each.name for each in rows.table.columns if each.kind != "empty"} - {*categories}
    means = means or mean_codes(rows, labels, first)
    averages = (
        [part_averages(plan.averages, rows, labels, sizes, first_row)] if plan.averages else []
    )
    topics = [part_topics(plan.topics, rows, labels, scores, first_row)] if plan.topics else []
    typical_rows = list(map(TypicalRow, *facts, strict=True))
    return ClusterStats(sizes, means, typical_rows, categories, uncounted, averages, topics)


def merged_cluster_stats(one: ClusterStats, other: ClusterStats) -> ClusterStats:
    uncounted, categories = one.uncounted | other.uncounted, one.categories | other.categories
    for name in one.categories.keys() & other.categories.keys():
        categories[name] = _merged_counts(one.categories[name], other.categories[name])
    categories = {name: counts for name, counts in categories.items() if name not in uncounted}
    rivals = zip(one.typical, other.typical, strict=True)
    typical = [min(pair, key=lambda candidate: candidate[:3]) for pair in rivals]
    means = merged_means(one.means, other.means)
    parts = one.averages + other.averages, one.topics + other.topics
    return ClusterStats(one.sizes + other.sizes, means, typical, categories, uncounted, *parts)


def mean_codes(rows: PreparedRows, labels: Labels, members: Indices) -> Means:
    """Sums are taken about one member of each cluster, so a column constant there stays exact."""
    origins = rows.codes.take(members, axis=0).astype(np.float64)
    if rows.has_missing:
        np.nan_to_num(origins, copy=False)
    return means_with_weights(rows.codes, rows.weights, labels, origins, rows.has_missing)


def center_codes(rows: PreparedRows, labels: Labels, k: int) -> Floats:
    """Each cluster's mean code, or for a nominal feature its commonest level: k by features."""
    centers = mean_codes(rows, labels, first_rows(labels, k)).values
    for place in rows.args.preprocessor.places:  # their mean is taken on the sphere, not the map
        vectors = map_to_vectors(rows.codes[:, place.columns])
        means = cluster_means(vectors, rows.weights, labels, np.zeros((k, 3)), rows.has_missing)
        centers[:, place.columns] = vectors_to_map(means)
    for column, feature in enumerate(rows.args.preprocessor.features):
        if feature.type == "nominal":
            seen = ~np.isnan(rows.codes[:, column])
            pairs = count_pairs(labels[seen], rows.codes[seen, column].astype(np.int32))
            clusters, codes, _ = pairs.most_common(1)
            centers[clusters, column] = codes
    return centers


def _categorical(rows: PreparedRows, text: int | None) -> list[Column]:
    """The columns whose top categories are shown, whether or not they were used."""
    features = rows.args.preprocessor.features
    coded = {feature.name for feature in features if feature.type in ("nominal", "ordinal")}
    columns = rows.table.columns
    others = rows.id_column, None if text is None else columns[text]
    return [c for c in columns if c.name in coded or (_repeats(c) and c not in others)]


def _repeats(column: Column) -> bool:
    """Whether it holds text or booleans that repeat. Names and free text describe no cluster."""
    if column.kind not in ("text", "boolean") or column.cells is None:
        return column.kind in ("text", "boolean")
    sample = column.cells.drop_nulls().head(10 * _MAX_LEVELS)
    return sample.n_unique() <= min(_MAX_LEVELS, max(len(sample) * _MAX_DISTINCT_SHARE, 2))


def _count_categories(column: Column, rows: PreparedRows, labels: Labels) -> CategoryCounts:
    if column.kind == "boolean" and column.numbers is not None and not column.error:
        # `categories` would sort the column to find these two levels.
        codes, levels = np.fmax(column.numbers, -1).astype(np.int32), ["false", "true"]
    else:
        codes, levels = column.categories
    codes = codes if rows.kept is None else codes[rows.kept]
    seen = codes >= 0
    return CategoryCounts(levels, count_pairs(labels[seen], codes[seen]))


def _merged_counts(one: CategoryCounts, other: CategoryCounts) -> CategoryCounts:
    """Each partition numbers its own levels, so both are recoded to the union."""
    spellings = {level_key(level): level for level in other.levels + one.levels}
    code_of = {key: code for code, key in enumerate(sorted(spellings))}
    recoded = []
    for levels, pairs in (one, other):
        new_codes = np.array([code_of[level_key(level)] for level in levels], int)
        recoded.append(pairs._replace(codes=new_codes[pairs.codes]))
    pairs = count_pairs(*map(np.concatenate, zip(*recoded, strict=True)))
    return CategoryCounts([spellings[key] for key in code_of], pairs)
