"""What describing clusters needs to know of their rows. Digests of a table's pieces merge."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.labels import (
    Means,
    Pairs,
    count_pairs,
    label_stats,
    merged_means,
    weighed_means,
)
from kentron.algorithms.matrix.rows import missing_counts
from kentron.preprocessing.prepared import Prepared
from kentron.tables.table import Column, level_key


class Exemplar(NamedTuple):
    """A cluster's typical row is its least. One with gaps is near only because it is short."""

    gaps: float
    distance: float
    row: int
    name: str | None


_rank = attrgetter("gaps", "distance", "row")


class CategoryCounts(NamedTuple):
    levels: list[str]
    pairs: Pairs


class Digest(NamedTuple):
    sizes: Indices
    means: Means  # of the codes
    typical: list[Exemplar]
    categories: dict[str, CategoryCounts]


def digest_of(
    rows: Prepared,
    labels: Labels,
    distances: Floats,
    k: int,
    profiled: list[Column],
    first_row: int = 0,
    typical: Indices | None = None,
) -> Digest:
    """By default `distances` say which rows are typical."""
    remoteness, gaps = distances, np.zeros(k)
    if rows.has_missing and typical is None:
        remoteness = distances + missing_counts(rows.codes) * (np.ptp(distances) + 1)
    sizes, first, least = label_stats(remoteness, labels, k)
    typical = least if typical is None else typical
    if rows.has_missing:
        gaps += missing_counts(rows.codes[typical])
    gaps[sizes == 0] = np.inf
    in_table = typical if rows.rows is None else rows.rows[typical]
    exemplars = map(
        Exemplar,
        gaps.tolist(),
        distances[typical].tolist(),
        (in_table + first_row).tolist(),
        rows.id_column.take(in_table).texts() if rows.id_column else [None] * k,
    )
    categories = {column.name: _category_counts(column, rows, labels) for column in profiled}
    return Digest(sizes, mean_codes(rows, labels, first), list(exemplars), categories)


def mean_codes(rows: Prepared, labels: Labels, members: Indices) -> Means:
    """Summed about a member of each cluster, so a column that is constant there comes out exact."""
    origins = rows.codes.take(members, axis=0).astype(np.float64)
    if rows.has_missing:
        np.nan_to_num(origins, copy=False)
    return weighed_means(rows.codes, rows.weights, labels, origins, rows.has_missing)


def merged_digests(one: Digest, other: Digest) -> Digest:
    return Digest(
        one.sizes + other.sizes,
        merged_means(one.means, other.means),
        [min(rivals, key=_rank) for rivals in zip(one.typical, other.typical, strict=True)],
        {name: _merged(counts, other.categories[name]) for name, counts in one.categories.items()},
    )


def _category_counts(column: Column, rows: Prepared, labels: Labels) -> CategoryCounts:
    codes, levels = column.categories
    codes = codes if rows.rows is None else codes[rows.rows]
    seen = codes >= 0
    return CategoryCounts(levels, count_pairs(labels[seen], codes[seen]))


def _merged(one: CategoryCounts, other: CategoryCounts) -> CategoryCounts:
    spellings = {level_key(level): level for level in other.levels + one.levels}
    code_of = {key: code for code, key in enumerate(sorted(spellings))}
    recoded = [
        pairs._replace(
            codes=np.array([code_of[level_key(level)] for level in levels], int)[pairs.codes]
        )
        for levels, pairs in (one, other)
    ]
    pairs = count_pairs(*map(np.concatenate, zip(*recoded, strict=True)))
    return CategoryCounts([spellings[key] for key in code_of], pairs)
