"""Exact quantiles of values that may be spread over partitions."""

from collections.abc import Iterable

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.matrix.ranks import Keys, sorted_keys, values_at_ranks
from kentron.algorithms.runtime.memory import spillable_copy
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.rows import PreparedRows
from kentron.tables.source import Partition, TableSource

_QUARTILES = (0.25, 0.5, 0.75)


def quartiles(prepared: Prepared, height: int) -> Floats:
    """Of each feature's codes over the `height` kept rows, as 3 by features."""
    if not prepared.source.is_partitioned:
        columns = prepared.rows.codes.T
        return np.array([np.nanquantile(each.astype(np.float64), _QUARTILES) for each in columns]).T
    prepared.map(_sort_codes, replay=True)
    positions = ((height - prepared.stats.missing)[:, None] - 1) * _QUARTILES
    ranks = np.stack([np.floor(positions), np.ceil(positions)], axis=-1).astype(np.int64)
    below, above = order_statistics(prepared.source, ranks).T
    return np.asarray(below + (above - below) * (positions % 1).T)


def keep_sorted(partition: Partition, columns: Iterable[Matrix]) -> None:
    partition.state["sorted"] = [spillable_copy(sorted_keys(column)) for column in columns]


def order_statistics(source: TableSource, ranks: Indices) -> Floats:
    """`ranks[i]` are 0-based ranks within column i of those last given to `keep_sorted`."""
    return values_at_ranks(ranks, lambda keys: np.sum(source.map(_count_up_to, keys), 0))


def _sort_codes(partition: Partition, rows: PreparedRows) -> None:
    keep_sorted(partition, rows.codes.T)


def _count_up_to(partition: Partition, ceilings: Keys) -> Indices:
    pairs = zip(partition.state["sorted"], ceilings, strict=True)
    return np.array([keys.searchsorted(limits, "right") for keys, limits in pairs])
